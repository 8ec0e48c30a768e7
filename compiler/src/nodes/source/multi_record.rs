//! The schema of a file whose lines are of several record types.

use clinker_plan::Type;
use clinker_plan::conversion::Conversion;
use clinker_plan::source::{Discriminator, MultiRecord, RecordType, SourceColumn};
use indexmap::IndexMap;

use super::schema::{self, DeclaredSchema};
use crate::config::{Setting, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Report};
use crate::nodes::columns::{COLUMN, COLUMNS, layout};
use crate::nodes::order::refuse_repeats;

const RECORD_TYPE: &str = "record_type";

keys! { pub SCHEMA:
    discriminator: Record(&[DISCRIMINATOR]), "Where a line says which type it is.";
    records: List(&Record(&[RECORD])), "The record types.";
    structure: List(&Record(&[TRAILER])), "The types that are trailers.";
    generated: Record(&[]), "`{}` stands for every column of a message format.";
}

keys! { pub DISCRIMINATOR:
    field: Text, "CSV: the column that holds the tag.";
    start: layout::OFFSET, "Fixed-width: the tag's first byte.";
    width: layout::WIDTH, default("1"), "Fixed-width: how many bytes the tag has.";
}

keys! { pub RECORD:
    id: Text, required, "The value of `record_type` for these lines.";
    tag: Text, required, "What the discriminator holds on these lines.";
    columns: COLUMNS, required, "The columns of these lines.";
    description: Text, "Has no effect.";
    parent: Anything, "Has no effect.";
    join_key: Anything, "Has no effect.";
}

keys! { TRAILER:
    record: Text, required, "The `id` of the trailer's type.";
    count: Text, required, "Its column that counts the file's records.";
}

fn mistake(at: Loc, message: impl Into<String>) -> Diagnostic<Loc> {
    Diagnostic::new(Code::E552, at, message)
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>, schema: Setting<'_>) -> Option<DeclaredSchema> {
    let records = schema.get(SCHEMA::records);
    if !schema.get(SCHEMA::discriminator).is_given() || records.items().next().is_none() {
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
    for key in [RECORD::id, RECORD::tag] {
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
    for entry in schema.get(SCHEMA::structure).items() {
        mark_trailer(entry, &mut types, report);
    }
    let columns = all_columns(&types, records, report);
    let discriminator = discriminator(schema.get(SCHEMA::discriminator), config.variant()?, &types, report)?;
    Some(DeclaredSchema { columns, records: Some(MultiRecord { discriminator, types }) })
}

fn record_type(check: &mut Check<'_>, config: Setting<'_>, record: Setting<'_>) -> Option<RecordType> {
    let columns = schema::list(check, config, record.get(RECORD::columns), true);
    let tag = record.get(RECORD::tag).text()?.trim();
    if tag.is_empty() {
        return check
            .report
            .fail(mistake(record.get(RECORD::tag).loc(), "a record type's `tag` must not be empty"));
    }
    Some(RecordType {
        id: record.get(RECORD::id).text()?.into(),
        tag: tag.to_owned(),
        columns: columns?,
        count: None,
    })
}

fn mark_trailer(entry: Setting<'_>, types: &mut [RecordType], report: &mut Report) -> Option<()> {
    let (id, count) = (entry.get(TRAILER::record).text()?, entry.get(TRAILER::count).text()?);
    let Some(trailer) = types.iter_mut().find(|ty| &*ty.id == id) else {
        let diagnostic = mistake(
            entry.get(TRAILER::record).loc(),
            format!("`structure` names `{id}`, which is no record type"),
        );
        return report.fail(diagnostic.choices(id, "the types are", types.iter().map(|ty| &*ty.id)));
    };
    trailer.count = trailer.columns.iter().position(|column| &*column.name == count).or_else(|| {
        let diagnostic = mistake(
            entry.get(TRAILER::count).loc(),
            format!("the record type `{id}` has no column `{count}`"),
        );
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
        for (column, setting) in ty.columns.iter().zip(record.get(RECORD::columns).items()) {
            let (name, own) = (&*column.name, column.conversion.ty);
            let known = all.entry(name).or_insert_with(|| SourceColumn {
                multiple: column.multiple,
                ..SourceColumn::plain(
                    name,
                    Conversion { nullable: true, medium: column.conversion.medium, ..Conversion::to(own) },
                )
            });
            match known.conversion.ty.unify(own) {
                _ if name == RECORD_TYPE => report.add(
                    mistake(
                        setting.get(COLUMN::name).loc(),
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
                        mistake(setting.get(COLUMN::type_).loc(), message)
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
    let (needed, other) = if format == "csv" {
        (DISCRIMINATOR::field, DISCRIMINATOR::start)
    } else {
        (DISCRIMINATOR::start, DISCRIMINATOR::field)
    };
    if !setting.get(needed).is_given() || setting.get(other).is_given() {
        return report.fail(mistake(
            setting.loc(),
            format!("the `discriminator` of a {format} file takes `{needed}`, not `{other}`"),
        ));
    }
    let Some(field) = setting.get(DISCRIMINATOR::field).text() else {
        let start = setting.get(DISCRIMINATOR::start).count()? as usize;
        return Some(Discriminator::Bytes {
            start,
            end: start + setting.get(DISCRIMINATOR::width).count()? as usize,
        });
    };
    let position = |ty: &RecordType| {
        ty.columns.iter().position(|column| &*column.name == field || &*column.input == field)
    };
    let first = position(&types[0]);
    match types.iter().find(|ty| first.is_none() || position(ty) != first) {
        None => first.map(Discriminator::Cell),
        Some(ty) => report.fail(mistake(
            setting.get(DISCRIMINATOR::field).loc(),
            format!("the discriminator `{field}` must be a column at the same position in every type, but is not in `{}`", ty.id),
        )),
    }
}
