//! The Parquet sink's options, and what its `schema` declares.

use clinker_plan::parquet::{DeclaredColumn, ParquetCodec, ParquetFormat, TimeUnit};
use clinker_plan::{Digits, Name, Schema, Slot, Type};

use super::{partition, target};
use crate::config::{Setting, Shape, Variant, keys};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::columns::{COLUMN, Column};
use crate::nodes::source::format::options;

pub const VARIANT: Variant = Variant {
    name: "parquet",
    doc: "An Apache Parquet file.",
    keys: &[target::KEYS, partition::KEYS, &[options(&[OPTIONS])]],
};

keys! { OPTIONS:
    compression: Word(&["snappy", "zstd", "gzip", "none"]), default("snappy"),
        "How its pages are compressed.";
    row_group_rows: Shape::POSITIVE, default("131072"), "The most rows in one row group.";
}

/// Lowers the Parquet options. The types of the columns are chosen when the whole plan is known.
pub fn lower(options: Setting<'_>, declared: &[Column<'_>]) -> Option<ParquetFormat> {
    Some(ParquetFormat {
        codec: match options.get(OPTIONS::compression).word()? {
            "zstd" => ParquetCodec::Zstd,
            "gzip" => ParquetCodec::Gzip,
            "none" => ParquetCodec::None,
            _ => ParquetCodec::Snappy,
        },
        group_rows: options.get(OPTIONS::row_group_rows).count()?,
        declared: declared.iter().map(declaration).collect(),
        columns: Default::default(),
        carried_from: Vec::new(),
    })
}

/// Reports the keys of a `schema` entry that its type has no use for. Those of a bare `array` go to whatever elements
/// the plan infers.
pub fn check_keys(column: Column<'_>, report: &mut Report) {
    if column.ty == Type::ARRAY {
        return;
    }
    column.check_type_keys(report);
    let unit = column.setting.get(COLUMN::unit);
    if unit.is_given() && !matches!(column.ty.innermost(), Type::DateTime | Type::Timestamp | Type::Time) {
        let message =
            format!("`unit` is for a time, but the column `{}` is of type {}", column.name, column.ty);
        let help = "declare it a `date_time`, `timestamp` or `time`, or remove the key";
        report.add(unit.key_diagnostic(Code::E613, message).help(help));
    }
}

/// The scalar columns of `output` that a sink converts, because it writes Parquet and its `schema` has their types.
pub fn converted(
    config: Setting<'_>,
    output: &Schema,
    declared: &[Column<'_>],
) -> Vec<(Slot, DeclaredColumn)> {
    let is_parquet = config.variant() == Some(VARIANT.name);
    let stored = declared.iter().filter(|column| is_parquet && !partition::lists(config, column.name));
    let scalars = stored
        .map(declaration)
        .filter(|(_, column)| !column.ty.is_nested() && !matches!(column.ty, Type::Any | Type::Null));
    scalars.filter_map(|(name, column)| Some((output.find(&name)?, column))).collect()
}

fn declaration(column: &Column<'_>) -> (Name, DeclaredColumn) {
    let count = |key| column.setting.get(key).count().map(|count| count as u32);
    let declared = DeclaredColumn {
        ty: if column.is_multiple() { Type::Array(column.ty.into()) } else { column.ty },
        digits: Digits { precision: count(COLUMN::precision), scale: count(COLUMN::scale) },
        unit: column.setting.get(COLUMN::unit).word().and_then(TimeUnit::named),
    };
    (column.name.into(), declared)
}
