//! The values that a record holds, and their text form in CXL.

use std::fmt::{self, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Decimal, Name, Timestamp, Type};

/// String keys in insertion order.
pub type Map = IndexMap<Name, Value, foldhash::fast::RandomState>;

/// One value. Cloning is cheap whatever it holds.
///
/// `==` means *identical*: the same type, a decimal's scale, a float's bits and a map's order included.
/// CXL's own `==` and the sort order are coarser, and are defined by the runtime.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal(Decimal),
    String(Arc<str>),
    Date(NaiveDate),
    DateTime(NaiveDateTime),
    Timestamp(Timestamp),
    /// Never a leap second.
    Time(NaiveTime),
    Bytes(Arc<[u8]>),
    Array(Arc<Vec<Value>>),
    Map(Arc<Map>),
    /// A JSON number that neither an int nor a float holds, as it was written. It is a float to arithmetic, but is
    /// compared and written by its digits.
    Numeral(Arc<str>),
}

// Arrays, maps and mixed columns hold many of these.
const _: () = assert!(size_of::<Value>() <= 24);

impl Value {
    pub fn ty(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Float(_) | Self::Numeral(_) => Type::Float,
            Self::Decimal(_) => Type::DECIMAL,
            Self::String(_) => Type::String,
            Self::Date(_) => Type::Date,
            Self::DateTime(_) => Type::DateTime,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Time(_) => Type::Time,
            Self::Bytes(_) => Type::Bytes,
            Self::Array(_) => Type::ARRAY,
            Self::Map(_) => Type::MAP,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()),
            (Self::Decimal(a), Self::Decimal(b)) => a == b && a.scale() == b.scale(),
            (Self::String(a), Self::String(b)) | (Self::Numeral(a), Self::Numeral(b)) => a == b,
            (Self::Date(a), Self::Date(b)) => a == b,
            (Self::DateTime(a), Self::DateTime(b)) => a == b,
            (Self::Timestamp(a), Self::Timestamp(b)) => a == b,
            (Self::Time(a), Self::Time(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a.iter().eq(b.iter()),
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.ty(), self.to_string()).hash(state);
    }
}

/// The text form that `to_string`, `join` and `concat` give. Writers have forms of their own.
impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(value) => value.fmt(out),
            Self::Int(value) => value.fmt(out),
            Self::Float(value) => value.fmt(out),
            Self::Decimal(value) => value.fmt(out),
            Self::String(value) | Self::Numeral(value) => value.fmt(out),
            Self::Date(value) => value.fmt(out),
            Self::DateTime(value) => value.fmt(out),
            Self::Timestamp(value) => value.fmt(out),
            Self::Time(value) => value.fmt(out),
            Self::Bytes(value) => Base64Display::new(value, &BASE64_STANDARD).fmt(out),
            Self::Array(items) => {
                out.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", if index > 0 { ", " } else { "" })?;
                }
                out.write_str("]")
            }
            Self::Map(entries) => {
                out.write_str("{")?;
                for (index, (key, value)) in entries.iter().enumerate() {
                    write!(out, "{}{key}: {value}", if index > 0 { ", " } else { "" })?;
                }
                out.write_str("}")
            }
        }
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),* $(,)?) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool, i64 => Int, f64 => Float, Decimal => Decimal, &str => String, String => String,
    Arc<str> => String, NaiveDate => Date, NaiveDateTime => DateTime, Vec<Value> => Array, Map => Map,
    Timestamp => Timestamp, NaiveTime => Time, &[u8] => Bytes,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
