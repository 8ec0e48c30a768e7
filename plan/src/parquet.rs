//! The options of a Parquet sink, and the types of its columns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Decimal, Digits, Name, NodeId, Type};

/// The options of a Parquet sink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParquetFormat {
    pub codec: ParquetCodec,
    /// The most rows in one row group.
    pub group_rows: u64,
    /// The entries of the sink's `schema`, by output name.
    pub declared: BTreeMap<Name, DeclaredColumn>,
    /// The type of each known or declared column, by output name. It and `carried_from` are empty until
    /// [`choose_types`](crate::analysis::parquet::choose_types) has seen the plan.
    pub columns: BTreeMap<Name, ParquetType>,
    /// The sources whose undeclared columns can be written.
    pub carried_from: Vec<NodeId>,
}

/// The compression of Parquet pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParquetCodec {
    None,
    Snappy,
    Gzip,
    Zstd,
}

/// What a sink's `schema` says of one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredColumn {
    pub ty: Type,
    pub digits: Digits,
    pub unit: Option<TimeUnit>,
}

/// The type of a column in a file: a scalar, inside some levels of `LIST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParquetType {
    pub leaf: LeafType,
    pub lists: u8,
    /// Whether the sink's `schema` gives the type, so that any value is converted to it.
    pub is_declared: bool,
    /// Whether that also gives the `scale` or the `unit`, so that surplus digits may be dropped.
    pub rounds: bool,
}

/// The Parquet type of a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LeafType {
    Bool,
    Int {
        bits: u8,
        signed: bool,
    },
    Float32,
    Float,
    /// If the scale `is_default`, the file also records the most places of any value.
    Decimal {
        precision: u32,
        scale: u32,
        is_default: bool,
    },
    Text,
    Bytes,
    Date,
    DateTime(TimeUnit),
    Timestamp(TimeUnit),
    Time(TimeUnit),
    Json,
}

/// What the number of a stored time counts, from the coarsest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TimeUnit {
    Millis,
    #[default]
    Micros,
    Nanos,
}

impl TimeUnit {
    /// The name of each, in order.
    pub const NAMES: [&str; 3] = ["ms", "us", "ns"];

    pub fn named(name: &str) -> Option<Self> {
        Some([Self::Millis, Self::Micros, Self::Nanos][Self::NAMES.iter().position(|own| *own == name)?])
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// How many nanoseconds one has.
    pub fn nanos(self) -> u32 {
        [1_000_000, 1000, 1][self as usize]
    }
}

impl LeafType {
    pub const INT: Self = Self::Int { bits: 64, signed: true };
    /// The scale of a decimal of which the plan knows none.
    pub const DEFAULT_SCALE: u32 = 18;
}

impl From<LeafType> for ParquetType {
    fn from(leaf: LeafType) -> Self {
        Self { leaf, lists: 0, is_declared: false, rounds: false }
    }
}

impl ParquetType {
    /// The type of a carried column that two files declare.
    pub fn widened(self, other: Self) -> Self {
        use LeafType::{DateTime, Float, Float32, Int, Json, Time, Timestamp};
        let leaf = match (self.leaf, other.leaf) {
            _ if self.lists != other.lists => Json,
            (a, b) if a == b => a,
            (Int { .. }, Int { .. }) => LeafType::INT,
            (Float | Float32, Float | Float32) => Float,
            (LeafType::Decimal { scale: a, .. }, LeafType::Decimal { scale: b, .. }) => {
                LeafType::Decimal { precision: Decimal::MAX_DIGITS, scale: a.max(b), is_default: false }
            }
            (DateTime(a), DateTime(b)) => DateTime(a.max(b)),
            (Timestamp(a), Timestamp(b)) => Timestamp(a.max(b)),
            (Time(a), Time(b)) => Time(a.max(b)),
            _ => Json,
        };
        Self { leaf, lists: self.lists.min(other.lists), ..self }
    }
}
