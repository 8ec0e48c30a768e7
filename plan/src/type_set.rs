//! The types that a value can have at run time.

use std::fmt::{self, Debug, Formatter};
use std::ops::BitOr;

use serde::{Deserialize, Serialize};

use crate::Type;

/// A union of types, and null. Unlike the [`Type`] that CXL is checked against, it is sound: `if c then 1 else 2.5`
/// is checked as a float, but its set is `int | float`. The empty set has null alone.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeSet(u16);

/// The erased type for which each bit stands.
const MEMBERS: [Type; 9] = [
    Type::Bool,
    Type::Int,
    Type::Float,
    Type::DECIMAL,
    Type::String,
    Type::Date,
    Type::DateTime,
    Type::ARRAY,
    Type::MAP,
];

impl TypeSet {
    /// Admits every value.
    pub const ANY: Self = Self((1 << MEMBERS.len()) - 1);

    /// Whether every value of type `ty` is in the set.
    pub fn admits(self, ty: Type) -> bool {
        self | ty.into() == self
    }

    /// The types in the set, of which none is `Null` or `Any`.
    pub fn iter(self) -> impl Iterator<Item = Type> + Clone {
        (0..).zip(MEMBERS).filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, ty)| ty)
    }
}

impl From<Type> for TypeSet {
    #[inline]
    fn from(ty: Type) -> Self {
        Self(
            1 << match ty {
                Type::Null => return Self(0),
                Type::Any => return Self::ANY,
                Type::Bool => 0,
                Type::Int | Type::NarrowInt(_) => 1,
                Type::Float | Type::Float32 => 2,
                Type::Decimal(_) => 3,
                Type::String | Type::Time | Type::Bytes => 4,
                Type::Date => 5,
                Type::DateTime => 6,
                Type::Array(_) => 7,
                Type::Map(..) | Type::Struct(_) => 8,
            },
        )
    }
}

/// The union.
impl<T: Into<Self>> FromIterator<T> for TypeSet {
    fn from_iter<I: IntoIterator<Item = T>>(types: I) -> Self {
        types.into_iter().fold(Self(0), |all, ty| all | ty.into())
    }
}

impl BitOr for TypeSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Debug for TypeSet {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self(0) => out.write_str("null"),
            Self::ANY => out.write_str("any"),
            _ => out.write_str(&self.iter().map(Type::name).collect::<Vec<_>>().join(" | ")),
        }
    }
}
