//! Edits of a list of columns.

use clinker_grammar::yaml::Item;
use clinker_semantics::paths::confine;

use super::draft::{Attempt, Draft, known};
use super::fragment::Fragment;
use super::keys::COLUMN_EDIT;
use crate::composition::Composition;
use crate::config::Setting;
use crate::diagnostic::Code;
use crate::model::{Body, Check, Globals, Report};
use crate::nodes::columns::{COLUMN, with_schema};
use crate::nodes::source::KEYS;
use crate::nodes::{self, NODE};

/// Makes `edits` to the columns of the node `source`, which may be in the body of `composition`.
pub fn edit_schema<'a>(
    draft: &mut Draft<'a, '_>,
    source: &mut Fragment<'a>,
    composition: Option<&Composition<'_>>,
    edits: Setting<'_>,
) -> Attempt {
    let list = inline_schema(draft, source, composition)?
        .filter(|&schema| matches!(source.items[schema], Item::List(_)));
    let list = list.ok_or_else(|| {
        edits
            .key_diagnostic(Code::E237, "the source's schema is no list of columns")
            .help("edit a multi-record schema under `records`, or set `config.schema` whole")
    })?;
    edit_list(draft, source, list, edits);
    Ok(())
}

/// The `schema` of the node `source`. If that names a file, the file's content takes its place.
pub fn inline_schema<'a>(
    draft: &mut Draft<'a, '_>,
    source: &mut Fragment<'a>,
    composition: Option<&Composition<'_>>,
) -> Attempt<Option<usize>> {
    let Some(schema) = source.get(0, "config").and_then(|config| source.given(config, KEYS::schema.name))
    else {
        return Ok(None);
    };
    let Some(name) = source.text_at(schema) else { return Ok(Some(schema)) };
    let (db, unit) = (draft.db, draft.unit);
    // The ordinary passes report a file that cannot be used, since its name then stays.
    known(confine(&name, &unit.options(db).input_base, unit.options(db).allow_absolute_paths).ok())?;
    let body = composition.map(|Composition { path, stored, .. }| Body {
        prefix: String::new(),
        path: path.clone(),
        stored: stored.clone(),
        parameters: Vec::new(),
        resources: Vec::new(),
        withheld: Vec::new(),
    });
    let globals = &Globals { body, ..Globals::default() };
    let mut check =
        Check { db, unit, globals, name: "", inputs: &[], placeholders: &[], report: Report::default() };
    let content = {
        let document = source.document();
        let setting = nodes::config(document.root(&NODE)).get(KEYS::schema);
        with_schema(&mut check, setting, |_, content| Some(draft.copy_verbatim(content)))
    };
    source.replace(schema, known(content.filter(|_| !check.report.has_errors()))?);
    draft.report.files.extend(check.report.files);
    Ok(Some(schema))
}

/// Makes each of `edits` to the columns at `list` of `tree`.
pub fn edit_list<'a>(draft: &mut Draft<'a, '_>, tree: &mut Fragment<'a>, list: usize, edits: Setting<'_>) {
    for (key, edit) in edits.pairs() {
        let attempt = edit_column(draft, tree, list, key, edit);
        if draft.settle(&[key, edit], attempt).is_some() {
            draft.note_edit(
                key.loc(),
                [key, edit.get(COLUMN_EDIT::rename)].into_iter().filter_map(Setting::raw_text),
            );
        }
    }
}

fn edit_column<'a>(
    draft: &mut Draft<'a, '_>,
    tree: &mut Fragment<'a>,
    list: usize,
    key: Setting<'_>,
    edit: Setting<'_>,
) -> Attempt {
    let (name, added, renamed) =
        (known(key.raw_text())?, edit.get(COLUMN_EDIT::add), edit.get(COLUMN_EDIT::rename));
    let named = tree.children(list).into_iter().filter_map(|column| {
        let name = tree.get(column, COLUMN::name.name)?;
        Some((column, name, tree.text_at(name)?.into_owned()))
    });
    let columns = Vec::from_iter(named);
    let find =
        |name: &str| columns.iter().find(|(.., own)| own == name).map(|&(column, name, _)| (column, name));
    if let Some(alone) = [added, renamed].into_iter().find(|each| each.is_written())
        && (edit.pairs().count() > 1 || !alone.is_given())
    {
        draft.require_sound(edit)?;
        let message =
            format!("the edit of `{name}` must be just one of `add`, `rename` and a change of keys");
        let help = "give `add` its keys, or `rename` the new name; change a renamed column in a later `patch_schema`";
        return Err(alone.key_diagnostic(Code::E504, message).help(help).into());
    }
    if added.is_given() {
        draft.require_sound(edit)?;
        if let Some((_, taken)) = find(name) {
            let diagnostic = key.diagnostic(Code::E232, format!("there is a column `{name}` already"));
            let diagnostic = diagnostic.label(tree.origins[taken].loc(draft.db), "declared here");
            return Err(diagnostic.help("to change it, give its keys without `add`").into());
        }
        let mut column = draft.map(key);
        column.set(0, COLUMN::name.name, draft.copy(key));
        draft.merge(&mut column, 0, added, &[]);
        tree.push(list, column);
        return Ok(());
    }
    let (column, old_name) = find(name).ok_or_else(|| {
        let diagnostic = key.diagnostic(Code::E231, format!("there is no column `{name}` to edit"));
        diagnostic.choices(name, "the columns are", columns.iter().map(|(.., name)| &**name))
    })?;
    draft.note_reference(key.loc(), tree.origins[old_name]);
    draft.require_sound(edit)?;
    if let Some(new) = renamed.text() {
        if let Some((_, taken)) = find(new) {
            let diagnostic = renamed
                .diagnostic(Code::E233, format!("`{name}` cannot be renamed, as there is a column `{new}`"));
            return Err(diagnostic
                .label(tree.origins[taken].loc(draft.db), "declared here")
                .help("choose another name")
                .into());
        }
        let field = tree.part(old_name);
        tree.replace(old_name, draft.copy(renamed));
        if tree.given(column, COLUMN::source_name.name).is_none() {
            tree.set(column, COLUMN::source_name.name, field);
        }
    } else if edit.is_map() {
        draft.merge(tree, column, edit, &[]);
    } else {
        tree.remove(column);
    }
    Ok(())
}
