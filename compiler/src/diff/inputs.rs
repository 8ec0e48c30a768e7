//! What changes for the supplier of an input.

use clinker_plan::source::{Files, Origin, ReadFormat, Source, SourceColumn};
use clinker_plan::{Deferred, Location, Node, NodeKind};

use super::{Changes, Class};

/// The paths or the table that `source` reads.
pub fn place(source: &Source) -> String {
    match &source.origin {
        Origin::Bytes { location, .. } => match &**location {
            Location::Files(files) => format!("{:?}", files.matcher),
            Location::StandardStream => "-".to_owned(),
        },
        Origin::Database(rows) => format!("{:?}", rows.rows),
        Origin::Rest { api, .. } => format!("{:?}", (&api.request.url, &api.datasource)),
        Origin::Generated(_) => String::new(),
    }
}

pub fn compare(old: Option<&Node>, new: Option<&Node>, changes: &mut Changes<'_>) {
    let mut add = |is_required, field| match is_required {
        true => changes.add(Class::Breaking, "input_required", field),
        false => changes.add(Class::Compatible, "input_relaxed", field),
    };
    let (Some(NodeKind::Source(old)), Some(NodeKind::Source(new))) =
        (old.map(|node| &node.kind), new.map(|node| &node.kind))
    else {
        return add(new.is_some(), None);
    };
    let has_moved = place(old) != place(new) || server(old) != server(new);
    if has_moved || layout(old) != layout(new) || moves_a_field(old, new) {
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

/// Whether `new` refuses a value that `old` takes, by its presence, its type, its place or its `enum`.
fn is_stricter(new: &SourceColumn, old: &SourceColumn) -> bool {
    let takes_null = |column: &SourceColumn| column.conversion.nullable && !column.required;
    let drops_a_member = new.allowed.as_ref().is_some_and(|members| {
        old.allowed.as_ref().is_none_or(|earlier| earlier.iter().any(|member| !members.contains(member)))
    });
    (old.may_be_absent() && !new.may_be_absent())
        || (takes_null(old) && !takes_null(new))
        || (new.conversion.ty, new.multiple, &new.bytes) != (old.conversion.ty, old.multiple, &old.bytes)
        || drops_a_member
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
