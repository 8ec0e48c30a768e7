//! Rows that a source makes up, the same on every run.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::{Name, Type, Value};

/// `rows` rows, all given `rounds` times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GeneratedRows {
    pub rows: u64,
    pub rounds: u64,
    /// One for each column.
    pub columns: Vec<Generator>,
}

/// How the values of one column are made up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Generator {
    /// A value for each row.
    Listed(Vec<Value>),
    /// Never empty.
    Pick(Vec<Value>),
    Int {
        min: i64,
        max: i64,
    },
    Float {
        min: f64,
        max: f64,
    },
    Decimal {
        digits: u32,
        scale: u32,
    },
    Letters(u64),
    Bytes(u64),
    Date(Calendar),
    Time(Clock),
    Timestamp(Calendar, Clock),
    Array(u64, Box<Self>),
    /// With the type of its keys, which are held as their text.
    Map(u64, Type, Box<Self>, Box<Self>),
    Row(Vec<(Name, Self)>),
}

/// The years, months and days to pick from. At least one choice is a date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar(pub [Vec<u32>; 3]);

/// The hours, minutes and seconds to pick from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock(pub [Vec<u32>; 3]);

impl Calendar {
    pub fn has_a_date(&self) -> bool {
        let [years, months, days] = &self.0;
        let exists = |year: u32, month| {
            days.iter().any(|&day| NaiveDate::from_ymd_opt(year as i32, month, day).is_some())
        };
        years.iter().any(|&year| months.iter().any(|&month| exists(year, month)))
    }
}

impl Generator {
    /// Roughly the most memory that one of its values takes.
    pub fn bytes(&self) -> u64 {
        const VALUE: u64 = 32;
        VALUE.saturating_add(match self {
            Self::Listed(values) | Self::Pick(values) => {
                values.iter().map(|value| value.to_string().len() as u64).max().unwrap_or(0)
            }
            Self::Letters(length) | Self::Bytes(length) => *length,
            Self::Array(size, item) => size.saturating_mul(item.bytes()),
            Self::Map(size, _, key, value) => size.saturating_mul(key.bytes().saturating_add(value.bytes())),
            Self::Row(fields) => {
                fields.iter().fold(0, |sum: u64, (_, field)| sum.saturating_add(field.bytes()))
            }
            _ => 0,
        })
    }
}
