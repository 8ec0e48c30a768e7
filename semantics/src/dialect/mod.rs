//! Reads and prints values in the text dialect of Hive and other JVM tools.

pub mod decimals;
mod reading;
#[cfg(test)]
mod tests;
pub mod text;

use clinker_plan::dialect::TextDialect;
use clinker_plan::{Type, Value};

pub use self::reading::{FromDialect, MismatchCause, nested_separator};

/// Converts the input values of a column that has a [`TextDialect`].
pub trait ReadDialect {
    /// Converts a cell, or the text of a JSON scalar.
    fn text(&self, text: &str) -> Result<Value, MismatchCause>;

    /// Converts the text of a JSON array or object. A string column takes it as it is written.
    fn json(&self, text: &str) -> Result<Value, MismatchCause>;
}

impl ReadDialect for TextDialect {
    fn text(&self, text: &str) -> Result<Value, MismatchCause> {
        match self.null.as_deref() {
            null if self.is_delimited => self.ty.cell(text, &self.dates, null, 0),
            Some(null) if null == text => Ok(Value::Null),
            _ => self.ty.scalar(text, Some(&self.dates)),
        }
    }

    fn json(&self, text: &str) -> Result<Value, MismatchCause> {
        if self.ty == Type::String {
            return Ok(text.into());
        }
        let literal = crate::convert::json::parse_as_texts(text).map_err(|cause| cause.to_string())?;
        self.ty.literal(&literal, Some(&self.dates), false)
    }
}
