//! How an input value becomes a value of its column's declared type.
//!
//! These are the plain definitions. The compiler uses them for defaults, and the runtime for whatever its
//! kernels do not recognise.

mod date;
pub mod json;
mod mismatch;
mod number;
pub mod pattern;
mod spelling;
mod split;
#[cfg(test)]
mod tests;
pub mod time;

pub use date::DayClue;
pub use mismatch::Mismatch;
pub use number::significand;
pub use spelling::{Conventions, is_point_or_group};
pub use split::{Part, SplitText, Unpad};

use clinker_plan::conversion::Conversion;
use clinker_plan::{Type, Value};

use crate::encoding;
use mismatch::Cause;

/// Carries out a [`Conversion`].
pub trait Convert {
    /// Converts a CSV cell, a JSON string or the like.
    fn text(&self, text: &str) -> Result<Value, Mismatch>;

    /// Converts a well-formed JSON number, by the digits written.
    fn number(&self, digits: &str) -> Result<Value, Mismatch>;

    /// Converts a value that has a type already. `Null` also stands for an absent field.
    fn value(&self, value: &Value) -> Result<Value, Mismatch>;

    /// Converts one element of a text that was split.
    fn part(&self, part: &Part<'_>) -> Result<Value, Mismatch>;

    /// Converts the elements of an `array(T)`.
    fn array(&self, parts: &[Part<'_>]) -> Result<Value, Mismatch>;

    /// Whether `text` is a word for null in this column.
    fn is_null_word(&self, text: &str) -> bool;

    /// What `text` shows about the order of day and month, if only a built-in form could read it.
    fn day_clue(&self, text: &str) -> Option<DayClue>;

    /// Whether `pattern` can read a whole value of `ty`, a date or time type. The error says why not.
    fn check_format(pattern: &str, ty: Type) -> Result<(), String>;
}

impl Convert for Conversion {
    fn text(&self, text: &str) -> Result<Value, Mismatch> {
        if self.is_null_word(text) {
            return Ok(Value::Null);
        }
        if matches!(self.ty, Type::String | Type::Any) {
            return Ok(text.into());
        }
        let text = unpadded(text);
        if self.ty == Type::Bytes && text.is_empty() && !self.nullable {
            return Ok(Value::Bytes([].into()));
        }
        if self.is_null_word(text) || (text.is_empty() && self.nullable) {
            return Ok(Value::Null);
        }
        unpadded_text(self, text).map_err(|cause| Mismatch::of_text(self, text, cause))
    }

    fn number(&self, digits: &str) -> Result<Value, Mismatch> {
        let is_integer = !digits.contains(['.', 'e', 'E']);
        let converted = match self.ty {
            _ if self.is_null_word(digits) => Ok(Value::Null),
            Type::String => Ok(digits.into()),
            Type::Int => number::whole(digits).map(Value::Int),
            Type::Float => match digits.parse() {
                Ok(int) => number::exact_float(int).map(|float| match digits {
                    "-0" => Value::Float(-0.0),
                    _ => Value::Float(float),
                }),
                Err(_) => number::float(digits).map(Value::Float),
            },
            Type::Decimal(_) => decimal(self, digits),
            Type::Bool if is_integer => Ok(Value::Bool(!matches!(digits, "0" | "-0"))),
            Type::Any => Ok(json::number(digits)),
            Type::Timestamp => match time::epoch_unit(self) {
                Some(unit) => time::counted(digits, unit).map(Value::from),
                None => Err(time::unreadable(digits)),
            },
            _ => Err(Cause::Kind(if is_integer { Type::Int } else { Type::Float })),
        };
        converted.map_err(|cause| Mismatch::new(self.ty, cause))
    }

    fn value(&self, value: &Value) -> Result<Value, Mismatch> {
        match (value, self.ty) {
            (Value::String(text), _) => self.text(text),
            (Value::Numeral(digits), _) => self.number(digits),
            (Value::Null, ty) if self.nullable || matches!(ty, Type::Any | Type::Null) => Ok(Value::Null),
            (Value::Null, ty) => Err(Mismatch::new(ty, Cause::Missing)),
            (Value::Decimal(decimal), Type::Decimal(_)) => self.number(&decimal.to_string()),
            (Value::Array(items), _) if self.has_elements() => {
                self.array(&Vec::from_iter(items.iter().cloned().map(Part::Value)))
            }
            (Value::Float(_) | Value::Decimal(_), Type::Timestamp) => self.number(&value.to_string()),
            (&Value::Date(date), Type::Timestamp) => self.value(&Value::DateTime(date.into())),
            (&Value::DateTime(local), ty @ Type::Timestamp) => {
                time::placed(self, local).map(Value::from).map_err(|cause| Mismatch::new(ty, cause))
            }
            (_, ty) if ty == Type::Any || ty == value.ty() => Ok(value.clone()),
            (Value::Date(date), Type::DateTime) => Ok(Value::DateTime((*date).into())),
            (Value::DateTime(moment), Type::Date) if *moment == moment.date().into() => {
                Ok(moment.date().into())
            }
            (Value::Bool(flag), Type::String) => self.text(&flag.to_string()),
            (Value::Decimal(whole), Type::String) if whole.scale() == 0 => self.text(&whole.to_string()),
            (Value::Bool(flag), Type::Int) => Ok(Value::Int(i64::from(*flag))),
            (Value::Bool(flag), Type::Float) => Ok(Value::Float(f64::from(*flag))),
            (Value::Int(int), _) => self.number(&int.to_string()),
            (Value::Float(float), ty) if ty.is_number() && float.is_finite() => {
                self.number(&float.to_string())
            }
            (Value::Decimal(decimal), ty) if ty.is_number() => self.number(&decimal.to_string()),
            (_, ty) => Err(Mismatch::new(ty, Cause::Kind(value.ty()))),
        }
    }

    fn part(&self, part: &Part<'_>) -> Result<Value, Mismatch> {
        match part {
            Part::Text(text) => self.text(text),
            Part::Number(digits) => self.number(digits),
            Part::Value(value) => self.value(value),
        }
    }

    fn is_null_word(&self, text: &str) -> bool {
        self.nullable
            && (self.null_values.iter().any(|word| word == text)
                || (self.usual_nulls && spelling::is_usual_null(text, self.ty, self.medium)))
    }

    fn array(&self, parts: &[Part<'_>]) -> Result<Value, Mismatch> {
        let element = self.of_elements();
        let convert = |(index, part)| element.part(part).map_err(|cause| cause.in_element(self.ty, index));
        parts.iter().enumerate().map(convert).collect::<Result<Vec<_>, _>>().map(Value::from)
    }

    fn day_clue(&self, text: &str) -> Option<DayClue> {
        if !matches!(self.ty.innermost(), Type::Date | Type::DateTime)
            || self.is_null_word(text)
            || self.dialect.is_some()
        {
            return None;
        }
        let text = unpadded(text);
        date::day_clue(text, self.ty.innermost(), &self.dates).filter(|_| !self.is_null_word(text))
    }

    fn check_format(pattern: &str, ty: Type) -> Result<(), String> {
        match ty {
            Type::Timestamp | Type::Time => time::check_format(pattern, ty),
            _ => pattern::check(pattern, ty),
        }
    }
}

fn unpadded_text(conversion: &Conversion, text: &str) -> Result<Value, Cause> {
    let plain = || spelling::plain_number(text, conversion.separators, conversion.medium);
    match conversion.ty {
        _ if text.is_empty() => Err(Cause::Empty),
        Type::Int => number::int(&plain()?).map(Value::Int),
        Type::Float => number::float(&plain()?).map(Value::Float),
        Type::Decimal(_) if let Some(places) = conversion.implied_decimals => number::fit(
            number::implied(&spelling::plain_digits(text, conversion.medium), places)?,
            conversion.precision,
            conversion.scale,
        )
        .map(Value::Decimal),
        Type::Decimal(_) => decimal(conversion, &plain()?),
        Type::Bool => boolean(text).map(Value::Bool).ok_or(Cause::Syntax),
        Type::Date | Type::DateTime => {
            date::read(text, conversion.ty, &conversion.dates, conversion.day_order)
        }
        Type::Timestamp => time::timestamp(conversion, text).map(Value::from),
        Type::Time => time::time(conversion, text).map(Value::from),
        Type::Bytes => bytes(text),
        _ => Err(Cause::Kind(Type::String)),
    }
}

fn bytes(base64: &str) -> Result<Value, Cause> {
    let mut bytes = Vec::new();
    encoding::from_base64(base64, &mut bytes).map(|()| Value::Bytes(bytes.into())).ok_or_else(|| {
        Cause::Explained(
            "it is not standard Base64; for another form, declare a `string` and convert it in CXL".into(),
        )
    })
}

fn decimal(conversion: &Conversion, text: &str) -> Result<Value, Cause> {
    number::fit(number::decimal(text, conversion.scale)?, conversion.precision, None).map(Value::Decimal)
}

pub(crate) fn unpadded(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\u{a0}'])
}

fn boolean(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_one_of(["true", "yes", "on", "t", "y", "1"]) {
        Some(true)
    } else {
        is_one_of(["false", "no", "off", "f", "n", "0"]).then_some(false)
    }
}
