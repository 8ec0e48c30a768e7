//! The text dialect of Hive and other JVM tools: dates by Java's patterns, an empty cell as null, and nested values
//! joined by control characters.

mod dates;
pub mod decimals;
mod reading;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::dates::{DateFormats, DatePattern};
pub use self::reading::{Misfit, nested_separator};
use crate::{Type, Value};

/// How a column is read in this dialect, in place of the rules of its [`Conversion`](crate::source::Conversion).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextDialect {
    pub ty: Type,
    pub dates: DateFormats,
    /// A text that stands for null.
    pub null: Option<String>,
    /// Whether the texts are cells of a delimited file, and not JSON scalars.
    pub is_delimited: bool,
}

impl TextDialect {
    /// Converts a cell, or the text of a JSON scalar.
    pub fn text(&self, text: &str) -> Result<Value, Misfit> {
        match self.null.as_deref() {
            null if self.is_delimited => self.ty.cell(text, &self.dates, null, 0),
            Some(null) if null == text => Ok(Value::Null),
            _ => self.ty.scalar(text, Some(&self.dates)),
        }
    }

    /// Converts the text of a JSON array or object. A string column takes it as it is written.
    pub fn json(&self, text: &str) -> Result<Value, Misfit> {
        if self.ty == Type::String {
            return Ok(text.into());
        }
        let literal = crate::convert::json::parse_as_texts(text).map_err(|cause| cause.to_string())?;
        self.ty.literal(&literal, Some(&self.dates), false)
    }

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
