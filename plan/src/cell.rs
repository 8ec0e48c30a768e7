//! A borrowed value.

use std::sync::Arc;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

use crate::{Decimal, Map, Timestamp, Value};

/// A borrowed [`Value`].
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal(Decimal),
    String(&'a str),
    Date(NaiveDate),
    DateTime(NaiveDateTime),
    Timestamp(Timestamp),
    Time(NaiveTime),
    Bytes(&'a [u8]),
    Array(&'a Arc<Vec<Value>>),
    Map(&'a Arc<Map>),
    Numeral(&'a str),
}

impl Cell<'_> {
    /// The value that arithmetic sees: a numeral becomes the nearest float.
    #[inline]
    pub fn approximated(self) -> Self {
        match self {
            Self::Numeral(digits) => Self::Float(digits.parse().unwrap_or(f64::NAN)),
            other => other,
        }
    }
}

impl<'a> From<&'a Value> for Cell<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Int(value) => Self::Int(*value),
            Value::Float(value) => Self::Float(*value),
            Value::Decimal(value) => Self::Decimal(*value),
            Value::String(value) => Self::String(value),
            Value::Date(value) => Self::Date(*value),
            Value::DateTime(value) => Self::DateTime(*value),
            Value::Timestamp(value) => Self::Timestamp(*value),
            Value::Time(value) => Self::Time(*value),
            Value::Bytes(value) => Self::Bytes(value),
            Value::Array(value) => Self::Array(value),
            Value::Map(value) => Self::Map(value),
            Value::Numeral(digits) => Self::Numeral(digits),
        }
    }
}

impl From<Cell<'_>> for Value {
    #[inline]
    fn from(cell: Cell<'_>) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Bool(value) => Self::Bool(value),
            Cell::Int(value) => Self::Int(value),
            Cell::Float(value) => Self::Float(value),
            Cell::Decimal(value) => Self::Decimal(value),
            Cell::String(value) => Self::String(value.into()),
            Cell::Date(value) => Self::Date(value),
            Cell::DateTime(value) => Self::DateTime(value),
            Cell::Timestamp(value) => Self::Timestamp(value),
            Cell::Time(value) => Self::Time(value),
            Cell::Bytes(value) => Self::Bytes(value.into()),
            Cell::Array(value) => Self::Array(value.clone()),
            Cell::Map(value) => Self::Map(value.clone()),
            Cell::Numeral(digits) => Self::Numeral(digits.into()),
        }
    }
}
