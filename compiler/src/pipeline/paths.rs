//! Checks the data paths that are known before the run: none leaves its folder, no two outputs are one file, and
//! none replaces a file of the user's own.

use std::path::Path;

use clinker_semantics::paths::{OutputKind, OutputPaths, ProtectedFiles, Protection, confine};

use super::settings::{METRICS, PIPELINE};
use super::{ROOT, error_handling};
use crate::config::Setting;
use crate::db::{Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Graph, Need, Report};
use crate::nodes::source::files::check_local;

struct OutputFile {
    owner: String,
    path: String,
    at: Loc,
    is_sink: bool,
}

/// Checks the paths that a pipeline writes, which must not replace a file that it uses.
pub fn check(db: &dyn Db, unit: Unit, root: Setting<'_>, graph: &Graph, report: &mut Report) {
    unit.disk(db).depend(db);
    let options = unit.options(db);
    let mut protected = ProtectedFiles::default();
    let reports = graph.reports().map(|(_, report)| report);
    let used = reports.chain([&*report]).flat_map(|report| report.files.values().map(|path| &**path));
    used.chain([unit.file(db).path(db), &options.workspace.join("clinker.toml")])
        .for_each(|path| protected.add_definition(path));
    for setting in error_handling::paths(root.get(ROOT::error_handling)).map(|(_, setting)| setting) {
        check_local(setting, report);
    }
    let spool = root.get(ROOT::pipeline).get(PIPELINE::metrics).get(METRICS::spool_dir);
    check_local(spool, report);

    let mut is_confined = |owner: &str, path: &str, base: &Path, at: &Loc| {
        if clinker_semantics::paths::refuse_url(path).is_err() {
            return false;
        }
        let escape = confine(path, base, options.allow_absolute_paths).err();
        let diagnostic = escape.map(|escape| {
            Diagnostic::new(Code::Security, at.clone(), format!("{owner}: {}", escape.message))
                .help(escape.help)
        });
        diagnostic.map(|diagnostic| report.add(diagnostic)).is_none()
    };
    let mut outputs = Vec::new();
    for (id, found) in graph.reports() {
        for (need, at) in &found.needs {
            let (owner, at) = (graph[id].title(), graph[id].place(at));
            match need {
                Need::InputPath(path) if is_confined(&owner, path, &options.input_base, &at) => {
                    protected.add(
                        &options.input_base.join(path),
                        Protection::Input,
                        format!("the file of {owner}"),
                    );
                }
                Need::OutputPath { path, exact }
                    if is_confined(&owner, path, &options.output_base, &at) && *exact =>
                {
                    outputs.push(OutputFile { owner, path: path.clone(), at, is_sink: true });
                }
                _ => {}
            }
        }
    }
    for (owner, setting) in error_handling::paths(root.get(ROOT::error_handling)) {
        let (path, at) = (setting.deferred().and_then(|path| path.literal()), setting.loc());
        let path = path.filter(|path| is_confined(&owner, path, &options.output_base, &at));
        outputs.extend(path.map(|path| OutputFile { owner, path, at, is_sink: false }));
    }
    if let Some(path) = spool.deferred().and_then(|path| path.literal()) {
        is_confined("`spool_dir`", &path, &options.output_base, &spool.loc());
    }

    let mut destinations = OutputPaths::default();
    for output in outputs {
        let path = options.output_base.join(&output.path);
        let kind = if output.is_sink { OutputKind::Records } else { OutputKind::Auxiliary };
        // A stored plan's files are not on disk, and a run checks every path again.
        if !options.stored
            && let Err(conflict) = protected.check(&output.owner, kind, &path, &output.path)
        {
            report.add(Diagnostic::new(Code::E530, output.at.clone(), conflict.message).help(conflict.help));
        }
        match destinations.get(&path) {
            Some(first) => report.add(collision(first, &output)),
            None => destinations.insert(&path, output),
        }
    }
}

fn collision(first: &OutputFile, second: &OutputFile) -> Diagnostic<Loc> {
    let code = if first.is_sink || second.is_sink { Code::E322 } else { Code::E318 };
    let file = if first.path == second.path {
        format!("`{}`", first.path)
    } else {
        format!("`{}` and `{}` name it both", first.path, second.path)
    };
    Diagnostic::new(
        code,
        second.at.clone(),
        format!("{} and {} write the same file: {file}", first.owner, second.owner),
    )
    .here(format!("{} writes it", second.owner))
    .label(first.at.clone(), format!("{} writes it too", first.owner))
    .help("give one of them another `path`")
}
