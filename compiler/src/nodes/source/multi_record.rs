//! The schema of a file whose lines are of several record types.

use clinker_plan::Type;
use clinker_plan::source::{Conversion, Discriminator, MultiRecord, RecordType, SourceColumn};
use indexmap::IndexMap;

use super::schema::{self, DeclaredSchema};
use crate::config::{Key, Setting, Shape};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Report};
use crate::nodes::columns::{COLUMNS, layout};
use crate::nodes::order::refuse_repeats;

const RECORD_TYPE: &str = "record_type";

pub const SCHEMA: Shape = Shape::Record(&[&[
    Key::new("discriminator", Shape::Record(&[DISCRIMINATOR]), "Where a line says which type it is."),
    Key::new("records", Shape::List(&Shape::Record(&[RECORD])), "The record types."),
    Key::new("structure", Shape::List(&Shape::Record(&[TRAILER])), "The types that are trailers."),
    Key::new("generated", Shape::Record(&[]), "`{}` stands for every column of a message format."),
]]);

const DISCRIMINATOR: &[Key] = &[
    Key::new("field", Shape::Text, "CSV: the column that holds the tag."),
    Key::new("start", layout::OFFSET, "Fixed-width: the tag's first byte."),
    Key::new("width", layout::WIDTH, "Fixed-width: how many bytes the tag has.").default("1"),
];

const RECORD: &[Key] = &[
    Key::new("id", Shape::Text, "The value of `record_type` for these lines.").required(),
    Key::new("tag", Shape::Text, "What the discriminator holds on these lines.").required(),
    Key::new("columns", COLUMNS, "The columns of these lines.").required(),
    Key::new("description", Shape::Text, "Has no effect."),
    Key::new("parent", Shape::Anything, "Has no effect."),
    Key::new("join_key", Shape::Anything, "Has no effect."),
];

const TRAILER: &[Key] = &[
    Key::new("record", Shape::Text, "The `id` of the trailer's type.").required(),
    Key::new("count", Shape::Text, "Its column that counts the file's records.").required(),
];

fn mistake(at: Loc, message: impl Into<String>) -> Diagnostic<Loc> {
    Diagnostic::new(Code::E552, at, message)
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>, schema: Setting<'_>) -> Option<DeclaredSchema> {
    let records = schema.get("records");
    if !schema.get("discriminator").is_given() || records.items().next().is_none() {
        let diagnostic =
            mistake(schema.key_loc(), "a `schema` that is a map needs `discriminator` and `records`");
        return check
            .report
            .fail(diagnostic.help("for one type of record, list the columns: `- { name: id, type: int }`"));
    }
    if !matches!(config.variant(), None | Some("csv" | "fixed_width")) {
        return check.report.fail(mistake(
            schema.key_loc(),
            "only `csv` and `fixed_width` files can have several record types",
        ));
    }
    for key in ["id", "tag"] {
        refuse_repeats(
            records.items().map(|record| record.get(key)),
            "records",
            Code::E552,
            &mut check.report,
        );
    }
    let types: Vec<_> = records.items().map(|record| record_type(check, config, record)).collect();
    let mut types: Vec<RecordType> = types.into_iter().collect::<Option<_>>()?;
    let report = &mut check.report;
    for entry in schema.get("structure").items() {
        mark_trailer(entry, &mut types, report);
    }
    let columns = all_columns(&types, records, report);
    let discriminator = discriminator(schema.get("discriminator"), config.variant()?, &types, report)?;
    Some(DeclaredSchema { columns, records: Some(MultiRecord { discriminator, types }) })
}

fn record_type(check: &mut Check<'_>, config: Setting<'_>, record: Setting<'_>) -> Option<RecordType> {
    let columns = schema::list(check, config, record.get("columns"), true);
    let tag = record.get("tag").text()?.trim();
    if tag.is_empty() {
        return check
            .report
            .fail(mistake(record.get("tag").loc(), "a record type's `tag` must not be empty"));
    }
    Some(RecordType {
        id: record.get("id").text()?.into(),
        tag: tag.to_owned(),
        columns: columns?,
        count: None,
    })
}

fn mark_trailer(entry: Setting<'_>, types: &mut [RecordType], report: &mut Report) -> Option<()> {
    let (id, count) = (entry.get("record").text()?, entry.get("count").text()?);
    let Some(trailer) = types.iter_mut().find(|ty| &*ty.id == id) else {
        let diagnostic =
            mistake(entry.get("record").loc(), format!("`structure` names `{id}`, which is no record type"));
        return report.fail(diagnostic.choices(id, "the types are", types.iter().map(|ty| &*ty.id)));
    };
    trailer.count = trailer.columns.iter().position(|column| &*column.name == count).or_else(|| {
        let diagnostic =
            mistake(entry.get("count").loc(), format!("the record type `{id}` has no column `{count}`"));
        report.fail(diagnostic.choices(
            count,
            "its columns are",
            trailer.columns.iter().map(|column| &*column.name),
        ))
    });
    Some(())
}

/// `record_type`, then the columns of every type as first seen. Each is null on the lines of other types.
fn all_columns(types: &[RecordType], records: Setting<'_>, report: &mut Report) -> Vec<SourceColumn> {
    let mut all: IndexMap<&str, SourceColumn> =
        IndexMap::from([(RECORD_TYPE, SourceColumn::plain(RECORD_TYPE, Conversion::to(Type::String)))]);
    for (ty, record) in types.iter().zip(records.items()) {
        for (column, setting) in ty.columns.iter().zip(record.get("columns").items()) {
            let (name, own) = (&*column.name, column.conversion.ty);
            let known = all.entry(name).or_insert_with(|| SourceColumn {
                multiple: column.multiple,
                ..SourceColumn::plain(name, Conversion { nullable: true, ..Conversion::to(own) })
            });
            match known.conversion.ty.unify(own) {
                _ if name == RECORD_TYPE => report.add(
                    mistake(
                        setting.get("name").loc(),
                        "`record_type` is the column that names each record's type",
                    )
                    .help("choose another name"),
                ),
                Some(unified) => known.conversion.ty = unified,
                None => {
                    let message = format!(
                        "the column `{name}` is {own} in `{}`, but {} in an earlier type",
                        ty.id, known.conversion.ty
                    );
                    report.add(
                        mistake(setting.get("type").loc(), message)
                            .help("give them one type, or different names"),
                    );
                }
            }
        }
    }
    all.into_values().collect()
}

fn discriminator(
    setting: Setting<'_>,
    format: &str,
    types: &[RecordType],
    report: &mut Report,
) -> Option<Discriminator> {
    let (needed, other) = if format == "csv" { ("field", "start") } else { ("start", "field") };
    if !setting.get(needed).is_given() || setting.get(other).is_given() {
        return report.fail(mistake(
            setting.loc(),
            format!("the `discriminator` of a {format} file takes `{needed}`, not `{other}`"),
        ));
    }
    let Some(field) = setting.get("field").text() else {
        let start = setting.get("start").count()? as usize;
        return Some(Discriminator::Bytes { start, end: start + setting.get("width").count()? as usize });
    };
    let position = |ty: &RecordType| {
        ty.columns.iter().position(|column| &*column.name == field || &*column.input == field)
    };
    let first = position(&types[0]);
    match types.iter().find(|ty| first.is_none() || position(ty) != first) {
        None => first.map(Discriminator::Cell),
        Some(ty) => report.fail(mistake(
            setting.get("field").loc(),
            format!("the discriminator `{field}` must be a column at the same position in every type, but is not in `{}`", ty.id),
        )),
    }
}
