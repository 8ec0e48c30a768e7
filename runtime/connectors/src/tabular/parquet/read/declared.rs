//! The types that a file declares for its columns, which a Parquet sink gives to those that it carries.

use clinker_plan::Decimal;
use clinker_plan::parquet::{LeafType, ParquetType, TimeUnit};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::schema::Node;
use super::values::ValueKind;

/// A map, or a struct that is read whole, becomes JSON.
pub fn parquet_type(node: &Node, schema: &SchemaDescriptor) -> ParquetType {
    match node {
        Node::Leaf { index, kind, .. } => leaf_type(&schema.column(*index), *kind).into(),
        Node::List { item, is_map: false, .. } => {
            let item = parquet_type(item, schema);
            ParquetType { lists: item.lists + 1, ..item }
        }
        _ => LeafType::Json.into(),
    }
}

fn leaf_type(column: &ColumnDescriptor, kind: ValueKind) -> LeafType {
    use ConvertedType as C;
    let unit = |per_second| match per_second {
        1000 => TimeUnit::Millis,
        1_000_000 => TimeUnit::Micros,
        _ => TimeUnit::Nanos,
    };
    let int = |bits, signed| LeafType::Int { bits, signed };
    match (kind, column.converted_type(), column.physical_type()) {
        (ValueKind::Json | ValueKind::Unreadable(_), ..) => LeafType::Json,
        (ValueKind::Bool, ..) => LeafType::Bool,
        (ValueKind::Decimal { scale, places }, ..)
            if let precision @ ..=Decimal::MAX_DIGITS = column.type_precision().unsigned_abs() =>
        {
            LeafType::Decimal { precision, scale, is_default: places.is_some() }
        }
        (ValueKind::Decimal { .. } | ValueKind::Uuid, ..) => LeafType::Text,
        (ValueKind::Date, ..) => LeafType::Date,
        (ValueKind::Time { per_second, .. }, ..) => LeafType::Time(unit(per_second)),
        // Its writers mostly have microseconds, and use years that nanoseconds cannot count.
        (.., Physical::INT96) => LeafType::DateTime(TimeUnit::Micros),
        (ValueKind::Timestamp { per_second, is_utc: true, .. }, ..) => LeafType::Timestamp(unit(per_second)),
        (ValueKind::Timestamp { per_second, .. }, ..) => LeafType::DateTime(unit(per_second)),
        (ValueKind::Binary | ValueKind::Bytes, ..) => LeafType::Bytes,
        (_, C::INT_8, _) => int(8, true),
        (_, C::INT_16, _) => int(16, true),
        (_, C::UINT_8, _) => int(8, false),
        (_, C::UINT_16, _) => int(16, false),
        (_, C::UINT_32, _) => int(32, false),
        (_, C::UINT_64, _) => int(64, false),
        (.., Physical::INT32) => int(32, true),
        (.., Physical::INT64) => LeafType::INT,
        (.., Physical::FLOAT) => LeafType::Float32,
        (.., Physical::DOUBLE) => LeafType::Float,
        _ => LeafType::Text,
    }
}
