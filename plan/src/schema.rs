//! The columns that a stream is known to have.

use serde::{Deserialize, Serialize};

use crate::{Name, Type, Value};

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

/// A known column. Its type is what CXL is checked against; the types that its values can have are in
/// [`Node::column_types`](crate::Node::column_types).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: Name,
    pub ty: Type,
    pub nullable: bool,
    /// Whether it travels with its record but is no column to the user: the variable `$record.x`, say.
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

/// A named value of a declared type: one of `$vars`, or one that a transform declares.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    pub name: Name,
    pub ty: Type,
    pub default: Value,
    /// Whether a run must set it. Only an entry of `pipeline.vars` with no `default` is.
    pub required: bool,
}

/// One field of a sort order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    pub slot: Slot,
    pub descending: bool,
    pub nulls: NullOrder,
}

/// Where a sort puts the rows whose key is null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NullOrder {
    First,
    Last,
    /// Only in a sink's order.
    Drop,
}
