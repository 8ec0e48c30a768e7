//! Static types, and the columns that a stream is known to have.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Null,
    Bool,
    Int,
    Float,
    Decimal,
    String,
    Date,
    DateTime,
    Array,
    Map,
    /// Not known until the run, and so accepted everywhere.
    Any,
}

impl Type {
    /// The name by which a schema declares it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float",
            Self::Decimal => "decimal",
            Self::String => "string",
            Self::Date => "date",
            Self::DateTime => "date_time",
            Self::Array => "array",
            Self::Map => "map",
            Self::Any => "any",
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float | Self::Decimal)
    }

    /// The type under which values of both may meet, if there is one.
    pub fn unify(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            (Self::Null, ty) | (ty, Self::Null) | (Self::Any, ty) | (ty, Self::Any) => Some(ty),
            (Self::Int, ty @ (Self::Float | Self::Decimal))
            | (ty @ (Self::Float | Self::Decimal), Self::Int) => Some(ty),
            _ => None,
        }
    }

    /// The type of a choice between the two, as in the branches of an `if`.
    pub fn either(self, other: Self) -> Self {
        Self::common([self, other])
    }

    /// The same for any number of them. It is `Any` if one of them is, or if two do not unify.
    pub fn common(types: impl IntoIterator<Item = Self>) -> Self {
        types
            .into_iter()
            .try_fold(Self::Null, |common, ty| common.unify(ty).filter(|_| ty != Self::Any))
            .unwrap_or(Self::Any)
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// The position of a known column in its [`Schema`], and so in a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot(pub u32);

impl Slot {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The columns that every record of a stream has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema {
    pub fields: Vec<Field>,
    /// Whether a record may also have carried columns, which nothing declares.
    pub open: bool,
}

/// A known column. Its type is what CXL is checked against; a value of the run keeps its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: Name,
    pub ty: Type,
    pub nullable: bool,
    /// It travels with its record but is no column to the user: the variable `$record.x`, say.
    pub hidden: bool,
}

impl Schema {
    /// The columns that a user can name, in order.
    pub fn visible(&self) -> impl Iterator<Item = (Slot, &Field)> + Clone {
        self.slots().filter(|(_, field)| !field.hidden)
    }

    pub fn slots(&self) -> impl Iterator<Item = (Slot, &Field)> + Clone {
        self.fields.iter().enumerate().map(|(index, field)| (Slot(index as u32), field))
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        self.visible().find(|(_, field)| &*field.name == name).map(|(slot, _)| slot)
    }

    pub fn find_hidden(&self, name: &str) -> Option<Slot> {
        self.slots().find(|(_, field)| field.hidden && &*field.name == name).map(|(slot, _)| slot)
    }

    pub fn field(&self, slot: Slot) -> &Field {
        &self.fields[slot.index()]
    }
}
