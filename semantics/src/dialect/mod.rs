//! Reads and prints values in the text dialect of Hive and other JVM tools.

pub mod decimals;
mod reading;
#[cfg(test)]
mod tests;
pub mod text;

use clinker_plan::dialect::{Nesting, TextDialect};
use clinker_plan::{Type, Value};

pub use self::reading::{FromDialect, MismatchCause, nested_separator};

/// Converts the input values of a column that has a [`TextDialect`].
pub trait ReadDialect {
    /// Converts a cell, or the text of a JSON scalar.
    fn text(&self, text: &str) -> Result<Value, MismatchCause>;

    /// Converts the text of a JSON array or object. A string column takes it as it is written.
    fn json(&self, text: &str) -> Result<Value, MismatchCause>;

    /// Converts a value of a format that has types of its own.
    fn value(&self, value: &Value) -> Result<Value, MismatchCause>;
}

impl ReadDialect for TextDialect {
    fn text(&self, text: &str) -> Result<Value, MismatchCause> {
        match self.null.as_deref() {
            null if self.nesting == Nesting::Delimited => self.ty.cell(text, &self.dates, null, 0),
            Some(null) if null == text => Ok(Value::Null),
            _ if self.nesting == Nesting::JsonText && self.ty.is_nested() => self.json(text),
            _ => self.ty.scalar(text, Some(&self.dates)),
        }
    }

    fn json(&self, text: &str) -> Result<Value, MismatchCause> {
        if self.ty == Type::String {
            return Ok(text.into());
        }
        let literal = crate::convert::json::parse_as_texts(text).map_err(|cause| cause.to_string())?;
        self.value(&literal)
    }

    fn value(&self, value: &Value) -> Result<Value, MismatchCause> {
        if self.ty == Type::String && value.ty().is_nested() {
            let mut json = Vec::new();
            text::json(&mut json, value.into());
            return Ok(String::from_utf8_lossy(&json).as_ref().into());
        }
        self.ty.literal(value, Some(&self.dates), false)
    }
}
