//! The Parquet sink's options, and the types that its columns are known to have.

use clinker_plan::sink::{Incoming, OutputColumn, ParquetCodec, ParquetFormat};
use clinker_plan::{Digits, Type};

use super::projection::Written;
use super::target;
use crate::config::{Setting, Shape, Variant, keys};
use crate::model::Stream;
use crate::nodes::columns;
use crate::nodes::columns::Column;
use crate::nodes::source::format::options;

pub const VARIANT: Variant = Variant {
    name: "parquet",
    doc: "An Apache Parquet file.",
    keys: &[target::KEYS, &[options(&[OPTIONS])]],
};

keys! { OPTIONS:
    compression: Word(&["snappy", "zstd", "gzip", "none"]), default("snappy"),
        "How its pages are compressed.";
    row_group_rows: Shape::POSITIVE, default("131072"), "The most rows in one row group.";
}

/// Lowers the Parquet options. A column's type comes from the sink's `schema` or, failing that, from the input.
pub fn lower(
    options: Setting<'_>,
    input: &Stream,
    written: &Written,
    declared: &[Column<'_>],
) -> Option<ParquetFormat> {
    let incoming = |column: &OutputColumn| {
        let Incoming::Known(slot) = column.from else { return None };
        Some((column.name.clone(), input.schema.field(slot).ty))
    };
    let own = |column: &Column<'_>| {
        let precision = column.setting.get(columns::COLUMN::precision).count().map(|digits| digits as u32);
        let ty = match column.ty {
            Type::Decimal(_) => Type::Decimal(Digits { precision, scale: column.scale() }),
            other => other,
        };
        (column.name.into(), if column.is_multiple() { Type::Array(ty.into()) } else { ty })
    };
    Some(ParquetFormat {
        codec: match options.get(OPTIONS::compression).word()? {
            "zstd" => ParquetCodec::Zstd,
            "gzip" => ParquetCodec::Gzip,
            "none" => ParquetCodec::None,
            _ => ParquetCodec::Snappy,
        },
        group_rows: options.get(OPTIONS::row_group_rows).count()?,
        columns: written
            .projection
            .columns
            .iter()
            .filter_map(incoming)
            .chain(declared.iter().map(own))
            .collect(),
    })
}
