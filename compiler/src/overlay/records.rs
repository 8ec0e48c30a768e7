//! The `records` and the `discriminator` of a patch, which edit a multi-record schema.

use foldhash::HashMap;

use super::columns;
use super::draft::{Attempt, known};
use super::keys::{PATCH, RECORD_EDIT};
use super::sources::Patcher;
use crate::config::{Key, Setting};
use crate::diagnostic::{Code, Diagnostic};
use crate::nodes::source::multi_record::{DISCRIMINATOR, RECORD, SCHEMA};

/// Applies those two keys of `patch`.
pub fn patch(patcher: &mut Patcher<'_, '_, '_>, patch: Setting<'_>) {
    if let Some(edits) = patch.get(PATCH::records).given() {
        let attempt = record_types(patcher, edits);
        patcher.draft.settle(&[edits], attempt);
    }
    if let Some(changes) = patch.get(PATCH::discriminator).given() {
        let attempt = discriminator(patcher, changes);
        patcher.conclude(changes.key_loc(), &[changes], attempt);
    }
}

/// The source's schema, which the patch's `key` needs to be multi-record.
fn schema(patcher: &mut Patcher<'_, '_, '_>, key: Key, edit: Setting<'_>) -> Attempt<usize> {
    let schema = columns::inline_schema(patcher.draft, patcher.source, patcher.composition)?;
    schema.filter(|&schema| patcher.source.given(schema, SCHEMA::records.name).is_some()).ok_or_else(|| {
        let diagnostic =
            edit.key_diagnostic(Code::E241, format!("`{key}` is for a schema with several record types"));
        diagnostic.help("edit a list of columns under `schema`").into()
    })
}

fn record_types(patcher: &mut Patcher<'_, '_, '_>, edits: Setting<'_>) -> Attempt {
    let schema = schema(patcher, PATCH::records, edits)?;
    let list = known(patcher.source.open(schema, SCHEMA::records.name, patcher.draft.list(edits)))?;
    let before = patcher.source.part(list);
    patcher.each(edits, |patcher, id, edit| record_type(patcher, list, id, edit));
    // Two types may swap their tags, so only the result counts.
    let (source, own, mut seen) = (&*patcher.source, patcher.draft.origin(edits).file, HashMap::default());
    let tags = source.children(list).into_iter().filter_map(|record| source.get(record, RECORD::tag.name));
    let repeat = tags
        .filter_map(|tag| Some((source.text_at(tag)?.trim().to_owned(), source.origins[tag])))
        .find_map(|(text, tag)| {
            let first = seen.insert(text.clone(), tag)?;
            let (edited, other) = if tag.file == own { (tag, first) } else { (first, tag) };
            (edited.file == own).then_some((text, edited, other))
        });
    let Some((text, edited, other)) = repeat else { return Ok(()) };
    patcher.source.replace(list, before);
    let diagnostic = Diagnostic::new(
        Code::E245,
        edited.loc(patcher.draft.db),
        format!("two record types have the tag `{text}`"),
    );
    Err(diagnostic
        .label(other.loc(patcher.draft.db), "the other")
        .help("give each type a tag of its own")
        .into())
}

fn record_type(
    patcher: &mut Patcher<'_, '_, '_>,
    list: usize,
    key: Setting<'_>,
    edit: Setting<'_>,
) -> Attempt {
    let Patcher { draft, source, .. } = patcher;
    let (id, added) = (known(key.raw_text())?, edit.get(RECORD_EDIT::add));
    let records = source.children(list).into_iter();
    let records = Vec::from_iter(
        records.filter_map(|record| Some((record, source.text_of(record, RECORD::id.name)?.into_owned()))),
    );
    let found = records.iter().find(|(_, own)| own == id).map(|&(record, _)| record);
    if added.is_written() {
        draft.require_sound(edit)?;
        if edit.pairs().count() > 1 || !added.is_given() {
            return Err(added
                .key_diagnostic(Code::E504, "`add` stands alone, and holds the new type's keys")
                .into());
        }
        if let Some(record) = found {
            let diagnostic = key.diagnostic(Code::E243, format!("there is a record type `{id}` already"));
            let diagnostic = diagnostic.label(source.origins[record].loc(draft.db), "declared here");
            return Err(diagnostic.help("to change it, give its keys without `add`").into());
        }
        let mut record = draft.map(key);
        record.set(0, RECORD::id.name, draft.copy(key));
        draft.merge(&mut record, 0, added, &[]);
        source.push(list, record);
        return Ok(());
    }
    let record = found.ok_or_else(|| {
        let diagnostic = key.diagnostic(Code::E242, format!("there is no record type `{id}` to edit"));
        diagnostic.choices(id, "the types are", records.iter().map(|(_, id)| &**id))
    })?;
    draft.note_reference(key.loc(), source.origins[record]);
    if let Some(edits) = edit.get(RECORD_EDIT::columns).given() {
        let columns = known(source.open(record, RECORD::columns.name, draft.list(edits)))?;
        columns::edit_list(draft, source, columns, edits);
    }
    draft.require_sound(edit)?;
    if edit.is_map() {
        draft.merge(source, record, edit, &[RECORD_EDIT::columns]);
    } else {
        source.remove(record);
    }
    Ok(())
}

fn discriminator(patcher: &mut Patcher<'_, '_, '_>, changes: Setting<'_>) -> Attempt {
    patcher.draft.require_sound(changes)?;
    let schema = schema(patcher, PATCH::discriminator, changes)?;
    let map = known(patcher.source.open(schema, SCHEMA::discriminator.name, patcher.draft.map(changes)))?;
    let before = patcher.source.part(map);
    patcher.change(map, changes);
    let has = [DISCRIMINATOR::field, DISCRIMINATOR::start, DISCRIMINATOR::width]
        .map(|key| patcher.source.given(map, key.name).is_some());
    if matches!(has, [true, false, false] | [false, true, _]) {
        return Ok(());
    }
    patcher.source.replace(map, before);
    let diagnostic = changes.key_diagnostic(
        Code::E244,
        "the discriminator would be neither a `field` alone nor a byte range alone",
    );
    Err(diagnostic
        .help("it has `field`, or `start` and perhaps `width`; null clears a key of the base")
        .into())
}
