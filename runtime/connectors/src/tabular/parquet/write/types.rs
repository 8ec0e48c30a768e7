//! Declares the columns of a file. Everything is optional, so that a schema does not depend on whether there is a null.

use std::sync::Arc;

use clinker_formats::writer::columnar::FileSchema;
use clinker_plan::parquet::{LeafType, TimeUnit};
use parquet::basic::{LogicalType, Repetition, TimeUnit as StoredUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type as Declared};

/// The most digits of a decimal that is stored in 64 bits.
pub const SMALL_DIGITS: u32 = 18;

pub fn schema(columns: &FileSchema) -> Result<SchemaDescriptor> {
    let fields = columns.iter().map(|(name, ty)| field(name, ty.leaf, ty.lists).map(Arc::new));
    let root = Declared::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

fn field(name: &str, leaf: LeafType, lists: u8) -> Result<Declared> {
    let Some(inner_lists) = lists.checked_sub(1) else { return scalar(name, leaf) };
    let items = Declared::group_type_builder("list")
        .with_repetition(Repetition::REPEATED)
        .with_fields(vec![Arc::new(field("element", leaf, inner_lists)?)]);
    let list = Declared::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
    list.with_logical_type(Some(LogicalType::List)).with_fields(vec![Arc::new(items.build()?)]).build()
}

fn scalar(name: &str, ty: LeafType) -> Result<Declared> {
    let leaf = |physical, logical| {
        Declared::primitive_type_builder(name, physical)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(logical)
    };
    let int = |is_short| if is_short { Physical::INT32 } else { Physical::INT64 };
    let builder = match ty {
        LeafType::Bool => leaf(Physical::BOOLEAN, None),
        LeafType::Int { bits: bits @ (32 | 64), signed: true } => leaf(int(bits == 32), None),
        LeafType::Int { bits, signed } => {
            leaf(int(bits < 64), Some(LogicalType::integer(bits as i8, signed)))
        }
        LeafType::Float32 => leaf(Physical::FLOAT, None),
        LeafType::Float => leaf(Physical::DOUBLE, None),
        LeafType::Decimal { precision, scale, .. } => {
            let logical = Some(LogicalType::decimal(scale as i32, precision as i32));
            let builder = match precision {
                ..=SMALL_DIGITS => leaf(Physical::INT64, logical),
                _ => leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(16),
            };
            builder.with_precision(precision as i32).with_scale(scale as i32)
        }
        LeafType::Text => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        LeafType::Bytes => leaf(Physical::BYTE_ARRAY, None),
        LeafType::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
        LeafType::DateTime(unit) => leaf(Physical::INT64, Some(LogicalType::timestamp(false, stored(unit)))),
        LeafType::Timestamp(unit) => leaf(Physical::INT64, Some(LogicalType::timestamp(true, stored(unit)))),
        LeafType::Time(unit) => {
            leaf(int(unit == TimeUnit::Millis), Some(LogicalType::time(false, stored(unit))))
        }
        LeafType::Json => leaf(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
    };
    builder.build()
}

fn stored(unit: TimeUnit) -> StoredUnit {
    match unit {
        TimeUnit::Millis => StoredUnit::MILLIS,
        TimeUnit::Micros => StoredUnit::MICROS,
        TimeUnit::Nanos => StoredUnit::NANOS,
    }
}
