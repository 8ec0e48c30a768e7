//! The static type of a column or an expression.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};
use std::hash::Hash;
use std::ops::{Deref, RangeInclusive};
use std::sync::{LazyLock, Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize};

/// A value has only the [erased](Self::erased) form of its type. The parameters say what fits a column, and how it
/// is stored and printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Null,
    Bool,
    Int,
    Float,
    Decimal(Digits),
    String,
    Date,
    DateTime,
    /// With the declared type of its elements.
    Array(Interned<Self>),
    /// With the types of its keys, which are held as their text, and of its values.
    Map(Interned<Self>, Interned<Self>),
    /// Not known until the run, and so accepted everywhere.
    Any,
    /// An int that fits this many bits, fewer than 64.
    NarrowInt(u8),
    /// Declared with 32 bits, but held as any other float.
    Float32,
    /// A time of day.
    Time,
    Bytes,
    /// An instant, where a `DateTime` is what some clock shows.
    Timestamp,
    /// Held as a map that has every field, in order.
    Struct(Interned<Vec<(Name, Self)>>),
}

/// What is declared of a decimal's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digits {
    pub precision: Option<u32>,
    pub scale: Option<u32>,
}

impl Digits {
    pub const ANY: Self = Self { precision: None, scale: None };

    pub fn new(precision: u32, scale: u32) -> Result<Self, &'static str> {
        match (precision, scale) {
            (0 | 39.., _) => Err("a decimal's precision is from 1 to 38"),
            _ if scale > precision => Err("a decimal's scale is at most its precision"),
            _ => Ok(Self { precision: Some(precision), scale: Some(scale) }),
        }
    }

    /// The precision and the scale, if both are declared.
    pub fn fixed(self) -> Option<(u32, u32)> {
        self.precision.zip(self.scale)
    }
}

impl Type {
    /// A decimal of any size.
    pub const DECIMAL: Self = Self::Decimal(Digits::ANY);
    /// An array of anything.
    pub const ARRAY: Self = Self::Array(Interned(&Self::Any));
    /// An array of strings.
    pub const STRINGS: Self = Self::Array(Interned(&Self::String));
    /// A map from text to anything.
    pub const MAP: Self = Self::Map(Interned(&Self::String), Interned(&Self::Any));

    /// Every type that has no parameters.
    pub const ERASED: [Self; 14] = {
        use Type::{Any, Bool, Bytes, Date, DateTime, Float, Int, Null, String, Time, Timestamp};
        let (decimal, array, map) = (Self::DECIMAL, Self::ARRAY, Self::MAP);
        [String, Int, Float, decimal, Bool, Date, DateTime, Timestamp, Time, Bytes, array, map, Any, Null]
    };

    /// The types that SQL names with one word.
    pub const SQL_WORDS: [(&'static str, Self); 13] = [
        ("string", Self::String),
        ("boolean", Self::Bool),
        ("tinyint", Self::NarrowInt(8)),
        ("smallint", Self::NarrowInt(16)),
        ("int", Self::NarrowInt(32)),
        ("bigint", Self::Int),
        ("float", Self::Float32),
        ("double", Self::Float),
        ("date", Self::Date),
        ("timestamp", Self::DateTime),
        ("time", Self::Time),
        ("bytes", Self::Bytes),
        ("null", Self::Null),
    ];

    /// The type that its values have during a run, which has no parameters.
    #[inline]
    pub fn erased(self) -> Self {
        match self {
            Self::NarrowInt(_) => Self::Int,
            Self::Float32 => Self::Float,
            Self::Decimal(_) => Self::DECIMAL,
            Self::Array(_) => Self::ARRAY,
            Self::Map(..) | Self::Struct(_) => Self::MAP,
            plain => plain,
        }
    }

    /// Whether its values hold others.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// The erased type of a column that is declared so. A column of nulls stands in for any other.
    pub fn held_as(self) -> Self {
        if self == Self::Null { Self::Any } else { self.erased() }
    }

    /// The name by which a pipeline's schema declares its erased type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int | Self::NarrowInt(_) => "int",
            Self::Float | Self::Float32 => "float",
            Self::Decimal(_) => "decimal",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Date => "date",
            Self::DateTime => "date_time",
            Self::Timestamp => "timestamp",
            Self::Time => "time",
            Self::Array(_) => "array",
            Self::Map(..) | Self::Struct(_) => "map",
            Self::Any => "any",
        }
    }

    /// As a job declares it, with its parameters.
    pub fn sql(self) -> String {
        match self {
            Self::Decimal(digits) if let Some((precision, scale)) = digits.fixed() => {
                format!("decimal({precision}, {scale})")
            }
            Self::Timestamp => "timestamp with time zone".to_owned(),
            Self::Array(item) => format!("array<{}>", item.sql()),
            Self::Map(key, value) => format!("map<{}, {}>", key.sql(), value.sql()),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, ty)| format!("{name} = {}", ty.sql())).collect();
                format!("{{ {} }}", fields.join(", "))
            }
            _ => Self::SQL_WORDS
                .iter()
                .find(|(_, ty)| *ty == self)
                .map_or(self.name(), |(word, _)| word)
                .to_owned(),
        }
    }

    /// The size of a decimal. Any other type declares none.
    pub fn digits(self) -> Digits {
        if let Self::Decimal(digits) = self { digits } else { Digits::ANY }
    }

    /// The values of an integer type.
    pub fn int_range(self) -> RangeInclusive<i64> {
        let spare = if let Self::NarrowInt(bits) = self { 64 - bits } else { 0 };
        i64::MIN >> spare..=i64::MAX >> spare
    }

    /// The type of an array's elements or a map's values, or of a struct's field number `index`.
    pub fn inner(self, index: usize) -> Self {
        match self {
            Self::Array(inner) | Self::Map(_, inner) => *inner,
            Self::Struct(fields) if index < fields.len() => fields[index].1,
            _ => Self::Any,
        }
    }

    /// The declared type of an array's elements. For any other type it is `Any`.
    pub fn element(self) -> Self {
        if let Self::Array(item) = self { *item } else { Self::Any }
    }

    /// What lies inside all the levels of an `array(T)`. For any other type it is that type.
    #[inline]
    pub fn innermost(mut self) -> Self {
        while self.element() != Self::Any {
            self = self.element();
        }
        self
    }

    /// Whether it is a date, a time of day, a datetime or a timestamp.
    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::DateTime | Self::Timestamp)
    }

    /// Whether one of the two is an instant and the other a wall clock, so that only a zone can relate them.
    pub fn needs_zone_to_meet(self, other: Self) -> bool {
        let is_local = |ty| matches!(ty, Self::Date | Self::DateTime);
        (self == Self::Timestamp && is_local(other)) || (other == Self::Timestamp && is_local(self))
    }

    /// If a choice among `types` is only between instants and wall clocks, the position of the first wall clock.
    /// Beside a third kind of value they are taken to be mixed on purpose.
    pub fn wall_clock_among_instants(types: &[Self]) -> Option<usize> {
        let is_moment = |ty: &Self| matches!(ty, Self::Null | Self::Date | Self::DateTime | Self::Timestamp);
        let wall_clock = types.iter().position(|ty| ty.needs_zone_to_meet(Self::Timestamp));
        wall_clock.filter(|_| types.contains(&Self::Timestamp) && types.iter().all(is_moment))
    }

    pub fn is_number(self) -> bool {
        matches!(self.erased(), Self::Int | Self::Float | Self::Decimal(_))
    }

    /// The type under which values of both may meet, if there is one.
    pub fn unify(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            (Self::Null, ty) | (ty, Self::Null) | (Self::Any, ty) | (ty, Self::Any) => Some(ty),
            (Self::Int, ty @ (Self::Float | Self::Decimal(_)))
            | (ty @ (Self::Float | Self::Decimal(_)), Self::Int) => Some(ty),
            (Self::Array(_), Self::Array(_)) => Some(Self::ARRAY),
            _ => None,
        }
    }

    /// The type of a choice between the two, as in the branches of an `if`.
    pub fn either(self, other: Self) -> Self {
        Self::common([self, other])
    }

    /// The type of a choice among `types`. It is `Any` if one of them is, or if two do not unify.
    pub fn common(types: impl IntoIterator<Item = Self>) -> Self {
        types
            .into_iter()
            .try_fold(Self::Null, |common, ty| common.unify(ty).filter(|_| ty != Self::Any))
            .unwrap_or(Self::Any)
    }
}

/// As a pipeline's schema declares it.
impl Display for Type {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.element() {
            Self::Any => out.write_str(self.name()),
            element => write!(out, "array({element})"),
        }
    }
}

/// A type's parameter. Each distinct one is allocated once and never freed, so that a [`Type`] is `Copy`.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Interned<T: 'static>(&'static T);

type Pool<T> = LazyLock<Mutex<HashSet<&'static T>>>;

impl<T: Eq + Hash> Interned<T> {
    fn new(value: T, pool: &Pool<T>) -> Self {
        let mut pool = pool.lock().unwrap_or_else(PoisonError::into_inner);
        let interned = pool.get(&value).copied().unwrap_or_else(|| &*Box::leak(Box::new(value)));
        pool.insert(interned);
        Self(interned)
    }
}

impl From<Type> for Interned<Type> {
    fn from(ty: Type) -> Self {
        static POOL: Pool<Type> = LazyLock::new(Mutex::default);
        Self::new(ty, &POOL)
    }
}

impl From<Vec<(Name, Type)>> for Interned<Vec<(Name, Type)>> {
    fn from(fields: Vec<(Name, Type)>) -> Self {
        static POOL: Pool<Vec<(Name, Type)>> = LazyLock::new(Mutex::default);
        Self::new(fields, &POOL)
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Interned<T> {}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<'de, T: Deserialize<'de> + Into<Self>> Deserialize<'de> for Interned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Into::into)
    }
}

/// The name of a column, or a key of a map.
pub type Name = std::sync::Arc<str>;
