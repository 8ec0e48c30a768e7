//! The types that a job declares. Several are held as one of ours, and differ in what fits and how it is printed.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::{Name, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    String,
    Boolean,
    Int {
        bits: u8,
    },
    Float,
    Double,
    /// The result of arithmetic has no declared digits.
    Decimal(Option<Digits>),
    Date,
    Timestamp,
    /// Held as its ISO text.
    Time,
    /// Held as base64.
    Bytes,
    Array(Box<Self>),
    Map(Box<Self>, Box<Self>),
    /// Held as a map that has every field, in order.
    Row(Vec<(Name, Self)>),
    Null,
    /// What a database does not say more of.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digits {
    pub precision: u32,
    pub scale: u32,
}

impl Digits {
    pub fn new(precision: u32, scale: u32) -> Result<Self, &'static str> {
        match (precision, scale) {
            (0 | 39.., _) => Err("a decimal's precision is from 1 to 38"),
            _ if scale > precision => Err("a decimal's scale is at most its precision"),
            _ => Ok(Self { precision, scale }),
        }
    }
}

impl DataType {
    pub const BIGINT: Self = Self::Int { bits: 64 };

    /// Those that one word names.
    pub const SIMPLE: [(&'static str, Self); 13] = [
        ("string", Self::String),
        ("boolean", Self::Boolean),
        ("tinyint", Self::Int { bits: 8 }),
        ("smallint", Self::Int { bits: 16 }),
        ("int", Self::Int { bits: 32 }),
        ("bigint", Self::BIGINT),
        ("float", Self::Float),
        ("double", Self::Double),
        ("date", Self::Date),
        ("timestamp", Self::Timestamp),
        ("time", Self::Time),
        ("bytes", Self::Bytes),
        ("null", Self::Null),
    ];

    pub fn ours(&self) -> Type {
        match self {
            Self::String | Self::Time | Self::Bytes => Type::String,
            Self::Boolean => Type::Bool,
            Self::Int { .. } => Type::Int,
            Self::Float | Self::Double => Type::Float,
            Self::Decimal(_) => Type::Decimal,
            Self::Date => Type::Date,
            Self::Timestamp => Type::DateTime,
            Self::Array(_) => Type::Array,
            Self::Map(..) | Self::Row(_) => Type::Map,
            Self::Null | Self::Any => Type::Any,
        }
    }

    /// The widest that is held as `ty`.
    pub fn holding(ty: Type) -> Self {
        match ty {
            Type::String => Self::String,
            Type::Bool => Self::Boolean,
            Type::Int => Self::BIGINT,
            Type::Float => Self::Double,
            Type::Decimal => Self::Decimal(None),
            Type::Date => Self::Date,
            Type::DateTime => Self::Timestamp,
            Type::Array => Self::Array(Self::Any.into()),
            Type::Map => Self::Map(Self::String.into(), Self::Any.into()),
            Type::Null => Self::Null,
            Type::Any => Self::Any,
        }
    }

    /// The values of an integer type.
    pub fn range(bits: u8) -> std::ops::RangeInclusive<i64> {
        i64::MIN >> (64 - bits)..=i64::MAX >> (64 - bits)
    }

    /// The type of an array's items or a map's values, or of a row's field number `index`.
    pub fn inner(&self, index: usize) -> &Self {
        match self {
            Self::Array(inner) | Self::Map(_, inner) => inner,
            Self::Row(fields) if index < fields.len() => &fields[index].1,
            _ => &Self::Any,
        }
    }
}

/// As a job would declare it.
impl Display for DataType {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(Some(Digits { precision, scale })) => write!(out, "decimal({precision}, {scale})"),
            Self::Decimal(None) => out.write_str("decimal"),
            Self::Array(item) => write!(out, "array<{item}>"),
            Self::Map(key, value) => write!(out, "map<{key}, {value}>"),
            Self::Row(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, ty)| format!("{name} = {ty}")).collect();
                write!(out, "{{ {} }}", fields.join(", "))
            }
            _ => {
                out.write_str(Self::SIMPLE.iter().find(|(_, ty)| ty == self).map_or("any", |(name, _)| name))
            }
        }
    }
}
