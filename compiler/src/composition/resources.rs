//! A composition's resource slots, and the files of the catalogue that one call binds to them.

use std::path::Path;

use clinker_grammar::Span;
use clinker_semantics::manifest::{FILE_NAME, Written};
use clinker_semantics::paths::refuse_url;

use super::{Composition, REQUIRED, SIGNATURE};
use crate::config::Setting;
use crate::db::{self, Db, Unit, portable};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::model::Report;
use crate::nodes::source::files;
use crate::nodes::{self, COMMON, NODE, call};

/// Each slot of `composition`, and the path that `call` binds to it.
pub fn bind(
    db: &dyn Db,
    unit: Unit,
    call: Setting<'_>,
    composition: &Composition<'_>,
    report: &mut Report,
) -> Vec<(String, Option<String>)> {
    let (slots, given) =
        (composition.signature().get(SIGNATURE::resources_schema), call.get(call::NODE_KEYS::resources));
    let names = || slots.pairs().filter_map(|(name, _)| name.raw_text());
    let mut misspelt = Vec::new();
    for (key, name) in given.pairs().filter_map(|(key, _)| Some((key, key.raw_text()?))) {
        if !names().any(|known| known == name) {
            misspelt.extend(clinker_plan::suggest::nearest(name, names()));
            let diagnostic = key.diagnostic(Code::E103, format!("there is no resource slot `{name}`"));
            report.add(diagnostic.label(slots.key_loc(), "not declared here").choices(
                name,
                "the slots are",
                names(),
            ));
        }
    }
    let is_harness = unit.options(db).alone.is_some() && call.document().owner == Owner::Pipeline;
    let bind = |(key, slot): (Setting<'_>, Setting<'_>)| {
        let name = key.raw_text()?;
        let reader = composition
            .nodes()
            .items()
            .map(|node| nodes::config(node.read_as(&NODE)).get(files::KEYS::resource));
        let needed = reader.filter(|read| read.text() == Some(name)).map(|read| (read.loc(), "read here"));
        let mut needed = needed.chain(slot.get(REQUIRED).flag().then(|| (key.loc(), "required")));
        let path = match given.pairs().find(|(own, _)| own.raw_text() == Some(name)) {
            Some((_, id)) => path_of(db, unit, id, report),
            // Alone, a composition is only checked or tested, and reads no file.
            None if is_harness => Some(name.to_owned()),
            None => needed.next().filter(|_| !misspelt.contains(&name)).and_then(|(at, why)| {
                let diagnostic = call
                    .get(COMMON::name)
                    .diagnostic(Code::E103, format!("the resource slot `{name}` is not bound"));
                report.fail(diagnostic.label(at, why).help(format!("bind it: `resources: {{ {name}: ID }}`")))
            }),
        };
        Some((name.to_owned(), path))
    };
    slots.pairs().filter_map(bind).collect()
}

/// The path from the workspace of the resource that `id` names.
pub fn path_of(db: &dyn Db, unit: Unit, id: Setting<'_>, report: &mut Report) -> Option<String> {
    let (name, options) = (id.text()?, unit.options(db));
    // A plan notes the path among its variables, none of which has a space.
    let note = format!("resource {name}");
    let path = match options.stored {
        true => options.environment.get(&note)?.clone(),
        false => in_catalog(db, unit, id, report)?,
    };
    report.variables.insert(note, path.clone());
    Some(path)
}

fn in_catalog(db: &dyn Db, unit: Unit, id: Setting<'_>, report: &mut Report) -> Option<String> {
    let (name, resources) = (id.text()?, &db::settings(db, db::settings_file(db, unit)).0.catalog.resources);
    let Some(resource) = resources.iter().find(|resource| resource.entry.id.text == name) else {
        let ids = resources.iter().map(|resource| &*resource.entry.id.text);
        let diagnostic = id.diagnostic(Code::E103, format!("there is no resource `{name}`"));
        let help = format!("`{FILE_NAME}` declares one under `[catalog.resources.ID]`");
        return report.fail(diagnostic.choices(name, "the resources are", ids).help(help));
    };
    if !resource.is_readable {
        let diagnostic = id.diagnostic(Code::E103, format!("the resource `{name}` cannot be read"));
        let diagnostic =
            diagnostic.label(in_settings(db, unit, &resource.entry.id), "has `access = \"write\"`");
        return report.fail(diagnostic.help("give it `access = \"read\"`, or bind another"));
    }
    let inside = within_workspace(db, unit, &resource.entry.path);
    inside.map_or_else(|escape| report.fail(escape.label(id.loc(), "bound here")), Some)
}

/// Where `clinker.toml` has `written`.
pub fn in_settings(db: &dyn Db, unit: Unit, written: &Written) -> Loc {
    let file = db::settings_file(db, unit).path(db).into();
    Loc::Text { file, span: Span::new(written.span.start, written.span.end) }
}

/// A `path` of `clinker.toml` as it leads from the workspace, or else the error that it leaves that.
pub fn within_workspace(db: &dyn Db, unit: Unit, path: &Written) -> Result<String, Box<Diagnostic<Loc>>> {
    let (root, disk) = (unit.options(db).root(), unit.disk(db));
    let (real, short) = (disk.relative(db, &root.join(&path.text), root), portable(path.text.as_ref()));
    let leaves = |path: &str| Path::new(path).starts_with("..") || Path::new(path).is_absolute();
    if leaves(&real) || refuse_url(&path.text).is_err() {
        let diagnostic =
            Diagnostic::new(Code::Security, in_settings(db, unit, path), "the path leaves the workspace");
        return Err(diagnostic.help(format!("keep it inside the folder of `{FILE_NAME}`")).into());
    }
    Ok(if leaves(&short) { real } else { short })
}
