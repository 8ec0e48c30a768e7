//! The text dialect of Hive and other JVM tools: dates by Java's patterns, an empty cell as null, and nested values
//! joined by control characters.

pub mod dates;

use serde::{Deserialize, Serialize};

pub use self::dates::{DateFormats, DatePattern};
use crate::Type;

/// How a column is read in this dialect, in place of the rules of its [`Conversion`](crate::conversion::Conversion).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextDialect {
    pub ty: Type,
    pub dates: DateFormats,
    /// A text that stands for null.
    pub null: Option<String>,
    pub nesting: Nesting,
}

/// How a file spells arrays, maps and rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Nesting {
    /// Within one cell, joined by control characters. An empty cell is null.
    Delimited,
    /// As JSON text within one cell or element.
    JsonText,
    /// The format has its own, so no text is one.
    Native,
}

impl TextDialect {
    /// Whether it reads plain numbers, `true`, `false` and ISO dates as a `Conversion` does.
    pub fn reads_usual_forms(&self) -> bool {
        match self.ty {
            Type::String | Type::Bool | Type::Int | Type::NarrowInt(_) | Type::Float32 | Type::Float => true,
            Type::Decimal(digits) => digits.fixed().is_some(),
            Type::Date => self.dates.date == DateFormats::default().date,
            Type::DateTime => self.dates.timestamp == DateFormats::default().timestamp,
            _ => false,
        }
    }
}
