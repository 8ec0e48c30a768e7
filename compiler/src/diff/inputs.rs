//! What changes for the supplier of an input.

use clinker_plan::conversion::{Conversion, DateForms};
use clinker_plan::database::Selection;
use clinker_plan::source::{Files, Matcher, OnUnmapped, Origin, ReadFormat, Source, SourceColumn};
use clinker_plan::{Deferred, Location, Plan};

use super::{Changes, Class, with_defaults};

/// The paths or the table that `source` reads.
pub fn place(plan: &Plan, source: &Source) -> String {
    let filled = |place: &Deferred| with_defaults(plan, place);
    match &source.origin {
        Origin::Bytes { location, .. } => match &**location {
            Location::Files(Files { matcher: Matcher::Regex { pattern, recursive }, .. }) => {
                format!("{} {recursive}", filled(pattern))
            }
            Location::Files(files) => {
                format!("{:?}", Vec::from_iter(files.matcher.paths().iter().map(filled)))
            }
            Location::StandardStream => "-".to_owned(),
        },
        Origin::Database(rows) => match &rows.rows {
            Selection::Table(text) | Selection::Query(text) => filled(text),
        },
        Origin::Rest { api, .. } => format!("{:?}", (&api.request.url, &api.datasource)),
        Origin::Generated(_) => String::new(),
    }
}

pub fn compare(old: Option<(&Plan, &Source)>, new: Option<(&Plan, &Source)>, changes: &mut Changes<'_>) {
    let mut add = |is_required, field| match is_required {
        true => changes.add(Class::Breaking, "input_required", field),
        false => changes.add(Class::Compatible, "input_relaxed", field),
    };
    let (Some((old_plan, old)), Some((new_plan, new))) = (old, new) else {
        return add(new.is_some(), None);
    };
    let has_moved = place(old_plan, old) != place(new_plan, new) || server(old) != server(new);
    let rejects_more = new.on_unmapped == OnUnmapped::Reject && old.on_unmapped != OnUnmapped::Reject;
    if has_moved || rejects_more || layout(old) != layout(new) || moves_a_field(old, new) {
        add(true, None);
    } else if settings(old) != settings(new) {
        add(false, None);
    }
    let mut fields = Vec::from_iter(old.columns.iter().chain(&new.columns).map(|column| &*column.input));
    fields.sort_unstable();
    fields.dedup();
    for field in fields {
        // Several columns may read one field.
        let [before, after] = [old, new].map(|source| {
            let readers = source.columns.iter().filter(|column| &*column.input == field);
            Vec::from_iter(readers.map(|column| SourceColumn {
                name: "".into(),
                computed: false,
                ..column.clone()
            }))
        });
        let asks_more = |column: &SourceColumn| match before.is_empty() {
            true => !column.may_be_absent(),
            false => before.iter().all(|earlier| is_stricter(column, earlier)),
        };
        if before != after {
            add(after.iter().any(asks_more), Some(field));
        }
    }
}

/// Whether `new` refuses a value that `old` takes, by its presence, its type, its place or its `enum`, or reads it otherwise.
fn is_stricter(new: &SourceColumn, old: &SourceColumn) -> bool {
    let takes_null = |column: &SourceColumn| column.conversion.nullable && !column.required;
    let drops_a_member = new.allowed.as_ref().is_some_and(|members| {
        old.allowed.as_ref().is_none_or(|earlier| earlier.iter().any(|member| !members.contains(member)))
    });
    (old.may_be_absent() && !new.may_be_absent())
        || (takes_null(old) && !takes_null(new))
        || (new.conversion.ty, new.multiple, &new.bytes) != (old.conversion.ty, old.multiple, &old.bytes)
        || drops_a_member
        || notation(&new.conversion) != notation(&old.conversion)
        || (old.default.is_some() && new.default.is_some() && new.default != old.default)
}

/// What decides which value a text stands for.
fn notation(conversion: &Conversion) -> impl PartialEq {
    let Conversion { zone, dates, day_order, scale, implied_decimals, separators, .. } = conversion;
    let format = if let DateForms::Only(format) = dates { Some(format) } else { None };
    (zone, format, day_order, scale, implied_decimals, separators)
}

/// Which database `source` reads, if it reads one.
fn server(source: &Source) -> Option<[&Option<Deferred>; 3]> {
    let Origin::Database(rows) = &source.origin else { return None };
    Some([&rows.connection.url, &rows.connection.database, &rows.connection.datasource])
}

/// How the input's bytes must be laid out.
fn layout(source: &Source) -> (Option<&ReadFormat>, &Option<String>) {
    (source.format(), &source.text.encoding)
}

/// Whether a field that is known by its position has another.
fn moves_a_field(old: &Source, new: &Source) -> bool {
    let is_positional = matches!(new.format(), Some(ReadFormat::Csv { options, .. }) if !options.has_header)
        || matches!(new.format(), Some(ReadFormat::Xlsx(options)) if !options.has_header);
    is_positional && old.columns.iter().zip(&new.columns).any(|(old, new)| old.input != new.input)
}

/// All that `source` says of its input, but for its columns and for what chooses rows by them.
fn settings(source: &Source) -> Source {
    let mut rest = Source {
        columns: Vec::new(),
        split_to_rows: Vec::new(),
        order: None,
        watermark: None,
        correlation: None,
        ..source.clone()
    };
    match &mut rest.origin {
        Origin::Bytes { location, .. } => {
            if let Location::Files(Files { path_columns, .. }) = &mut **location {
                *path_columns = Default::default();
            }
        }
        Origin::Database(rows) => rows.cursor = rows.cursor.map(|_| clinker_plan::Slot(0)),
        Origin::Rest { .. } | Origin::Generated(_) => {}
    }
    rest
}
