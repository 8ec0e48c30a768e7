//! The types that a value can have at run time.

use std::fmt::{self, Debug, Formatter};
use std::ops::BitOr;

use serde::{Deserialize, Serialize};

use crate::Type;

/// A union of types, and null. Unlike the [`Type`] that CXL is checked against, it is sound: `if c then 1 else 2.5`
/// is checked as a float, but its set is `int | float`. The empty set has null alone.
///
/// The lowest 16 bits have one for each type. The next 16 have the same for the elements of its arrays, and so on.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeSet(u64);

/// The erased type for which each bit stands.
const MEMBERS: [Type; 12] = [
    Type::Bool,
    Type::Int,
    Type::Float,
    Type::DECIMAL,
    Type::String,
    Type::Date,
    Type::DateTime,
    Type::ARRAY,
    Type::MAP,
    Type::Timestamp,
    Type::Time,
    Type::Bytes,
];
const ALL: u64 = (1 << MEMBERS.len()) - 1;
const ARRAY: u64 = 1 << 7;
const LEVEL: u32 = 16;

impl TypeSet {
    /// Admits every value.
    pub const ANY: Self = Self(ALL | ALL << LEVEL | ALL << (2 * LEVEL) | ALL << (3 * LEVEL));

    /// Whether every value of type `ty` is in the set. An array's elements play no part.
    pub fn admits(self, ty: Type) -> bool {
        Self::from(ty).0 & ALL & !self.0 == 0
    }

    /// The erased types in the set, of which none is `Null` or `Any`.
    pub fn iter(self) -> impl Iterator<Item = Type> + Clone {
        (0..).zip(MEMBERS).filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, ty)| ty)
    }

    /// The arrays whose elements are in this set.
    pub fn in_array(self) -> Self {
        Self(ARRAY | self.0 << LEVEL)
    }

    /// The types of the elements of its arrays. Arrays that lie deeper than the set reaches may hold anything.
    pub fn elements(self) -> Self {
        let elements = self.0 >> LEVEL;
        Self(if elements >> (2 * LEVEL) & ARRAY == 0 { elements } else { elements | ALL << (3 * LEVEL) })
    }

    /// The set without its arrays.
    pub fn without_arrays(self) -> Self {
        Self(self.0 & ALL & !ARRAY)
    }
}

impl From<Type> for TypeSet {
    #[inline]
    fn from(ty: Type) -> Self {
        Self(
            1 << match ty {
                Type::Null => return Self(0),
                Type::Any => return Self::ANY,
                Type::Array(element) => return Self::from(*element).in_array(),
                Type::Bool => 0,
                Type::Int | Type::NarrowInt(_) => 1,
                Type::Float | Type::Float32 => 2,
                Type::Decimal(_) => 3,
                Type::String => 4,
                Type::Date => 5,
                Type::DateTime => 6,
                Type::Map(..) | Type::Struct(_) => 8,
                Type::Timestamp => 9,
                Type::Time => 10,
                Type::Bytes => 11,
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
            _ => {
                let name = |ty: Type| match self.elements() {
                    elements if ty == Type::ARRAY && elements != Self::ANY && !elements.admits(ty) => {
                        format!("array({elements:?})")
                    }
                    _ => ty.name().to_owned(),
                };
                out.write_str(&self.iter().map(name).collect::<Vec<_>>().join(" | "))
            }
        }
    }
}
