//! The types that a file declares for its columns, which a Parquet sink gives to those that it carries, and a job
//! learns where it has no `schema`.

use clinker_plan::parquet::{LeafType, ParquetType, TimeUnit};
use clinker_plan::{Decimal, Digits, Type};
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

/// The type that a job's `schema` would give it. `None` if it cannot be read.
pub fn job_type(node: &Node, schema: &SchemaDescriptor) -> Option<Type> {
    Some(match node {
        Node::Leaf { kind: ValueKind::Unreadable(_), .. } => return None,
        Node::Leaf { index, kind, .. } => match leaf_type(&schema.column(*index), *kind) {
            LeafType::Bool => Type::Bool,
            LeafType::Int { bits, signed } => match u32::from(bits) << u32::from(!signed) {
                bits @ ..64 => Type::NarrowInt(bits as u8),
                64 => Type::Int,
                _ => Type::Decimal(Digits::new(20, 0).ok()?),
            },
            LeafType::Float32 => Type::Float32,
            LeafType::Float => Type::Float,
            LeafType::Decimal { precision, scale, .. } => Type::Decimal(Digits::new(precision, scale).ok()?),
            LeafType::Text | LeafType::Json => Type::String,
            LeafType::Bytes => Type::Bytes,
            LeafType::Date => Type::Date,
            LeafType::DateTime(_) | LeafType::Timestamp(_) => Type::DateTime,
            LeafType::Time(_) => Type::Time,
        },
        Node::Struct { members, .. } => {
            let fields = members.iter().map(|(name, member)| Some((name.clone(), job_type(member, schema)?)));
            Type::Struct(fields.collect::<Option<Vec<_>>>()?.into())
        }
        Node::List { item, is_map, .. } => match job_type(item, schema)? {
            Type::Struct(pair) if *is_map => Type::Map(pair.first()?.1.into(), pair.get(1)?.1.into()),
            item => Type::Array(item.into()),
        },
    })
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
