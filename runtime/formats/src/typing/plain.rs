//! Every rule that a declared column applies to one field.

use clinker_plan::Value;
use clinker_plan::errors::Category;
use clinker_plan::source::{SourceColumn, SplitValues};
use clinker_semantics::convert::{Convert, Mismatch, Part, SplitText, Unpad};
use clinker_semantics::dialect::ReadDialect;
use clinker_semantics::text::excerpt;

use crate::reader::{Input, Rejection};

/// A field's typed value, or why it does not fit its column.
pub type Converted = Result<Value, Box<Rejection>>;

/// `None` is an absent field.
pub fn convert(column: &SourceColumn, input: Option<&Input>) -> Converted {
    match input {
        Some(Input::Converted(converted)) => converted.clone(),
        Some(Input::Text(text)) => convert_text(column, text),
        Some(Input::Value(flag @ Value::Bool(_))) if column.conversion.dialect.is_some() => {
            convert_text(column, &flag.to_string())
        }
        Some(Input::Value(value)) if let Some(dialect) = &column.conversion.dialect => {
            match dialect.value(value) {
                Ok(value) => by_dialect(column, "", Ok(value)),
                mismatch => by_dialect(column, &crate::json_writer::cell_text(value), mismatch),
            }
        }
        None | Some(Input::Null) if column.conversion.dialect.is_some() => {
            by_dialect(column, "", Ok(Value::Null))
        }
        None if let Some(default) = &column.default => constrain(column, default.clone()),
        None | Some(Input::Null) if column.multiple => constrain(column, Value::Null),
        Some(input) if column.multiple => {
            let mut elements = Vec::new();
            add_elements(column, input, &mut elements)?;
            constrain(column, elements.into())
        }
        input => constrain(column, scalar(column, input.unwrap_or(&Input::Null))?),
    }
}

pub fn convert_text(column: &SourceColumn, text: &str) -> Converted {
    if let Some(dialect) = &column.conversion.dialect {
        return by_dialect(column, text, dialect.text(text));
    }
    let trimmed = trim(column, text);
    let value = if column.multiple {
        parts(column, trimmed).map(Value::from)
    } else {
        column.conversion.text(trimmed).map_err(|mismatch| rejection(Some(trimmed), &mismatch))
    };
    constrain(column, value?)
}

pub fn convert_number(column: &SourceColumn, digits: &str) -> Converted {
    if column.conversion.dialect.is_some() {
        return convert_text(column, digits);
    }
    let value = column.conversion.number(digits).map_err(|mismatch| rejection(Some(digits), &mismatch))?;
    constrain(column, if column.multiple { vec![value].into() } else { value })
}

/// Converts the text of a JSON array or object.
pub fn convert_json(column: &SourceColumn, text: &str) -> Converted {
    match &column.conversion.dialect {
        Some(dialect) => by_dialect(column, text, dialect.json(text)),
        None => convert_text(column, text),
    }
}

/// Finishes what the column's text dialect made of `text`.
fn by_dialect(column: &SourceColumn, text: &str, converted: Result<Value, String>) -> Converted {
    match converted {
        Ok(Value::Null) if !column.conversion.nullable => {
            Err(rejection(None, &"the column has `nullable = false`"))
        }
        converted => converted.map_err(|cause| rejection(Some(text), &cause)),
    }
}

/// `text` without the padding that its column trims.
#[inline]
pub fn trim<'t>(column: &SourceColumn, text: &'t str) -> &'t str {
    column.trim.map_or(text, |padding| padding.strip(text, column.conversion.ty))
}

fn scalar(column: &SourceColumn, input: &Input) -> Converted {
    let conversion = &column.conversion;
    let (converted, text) = match input {
        Input::Converted(converted) => return converted.clone(),
        Input::Text(text) => (conversion.text(text), Some(text)),
        Input::Number(digits) => (conversion.number(digits), Some(digits)),
        Input::Null => (conversion.value(&Value::Null), None),
        Input::Value(value) => return whole_value(column, value),
        Input::Many(items) if conversion.has_elements() => {
            let converted = conversion.array(&Vec::from_iter(items.iter().map(Input::as_part)));
            let shown = || crate::json_writer::cell_text(&input.to_value());
            return converted.map_err(|mismatch| rejection(Some(&shown()), &mismatch));
        }
        Input::Many(items) => {
            return whole_value(column, &items.iter().map(Input::to_value).collect::<Vec<_>>().into());
        }
    };
    converted.map_err(|mismatch| rejection(text.map(String::as_str), &mismatch))
}

fn whole_value(column: &SourceColumn, value: &Value) -> Converted {
    column.conversion.value(value).map_err(|mismatch| {
        rejection((!value.is_null()).then(|| crate::json_writer::cell_text(value)).as_deref(), &mismatch)
    })
}

/// Adds the elements that the field of a `multiple` column gives.
fn add_elements(
    column: &SourceColumn,
    field: &Input,
    elements: &mut Vec<Value>,
) -> Result<(), Box<Rejection>> {
    let listed: Vec<Input>;
    let occurrences = match field {
        Input::Many(occurrences) => occurrences,
        Input::Value(Value::Array(values)) => {
            listed = values.iter().cloned().map(Input::Value).collect();
            &listed
        }
        one => std::slice::from_ref(one),
    };
    for occurrence in occurrences {
        match occurrence {
            Input::Text(text) => elements.extend(parts(column, text)?),
            Input::Value(Value::String(text)) => elements.extend(parts(column, text)?),
            other => elements.push(scalar(column, other)?),
        }
    }
    Ok(())
}

fn parts(column: &SourceColumn, text: &str) -> Result<Vec<Value>, Box<Rejection>> {
    let reject = |cause: &dyn ToString| rejection(Some(text), cause);
    let Some(split) = &column.split else {
        return column.conversion.text(text).map(|value| vec![value]).map_err(|mismatch| reject(&mismatch));
    };
    let parts = split.split(text).map_err(|cause| Rejection { stops: true, ..*reject(&cause) })?;
    let converted = parts.iter().enumerate().map(|(index, part)| {
        column
            .conversion
            .part(part)
            .map_err(|mismatch: Mismatch| reject(&format!("in element {}, {mismatch}", index + 1)))
    });
    converted.collect()
}

fn rejection(value: Option<&str>, cause: &dyn ToString) -> Box<Rejection> {
    refusal(Category::TypeCoercionFailure, value.map(str::to_owned), cause.to_string())
}

fn refusal(category: Category, value: Option<String>, cause: String) -> Box<Rejection> {
    Box::new(Rejection { category, value, cause, stops: false })
}

/// Applies `required` and `enum`.
fn constrain(column: &SourceColumn, value: Value) -> Converted {
    if column.required && value.is_null() {
        let cause = "it is null, and the column is `required`".to_owned();
        return Err(refusal(Category::MissingRequiredField, None, cause));
    }
    let Some(allowed) = &column.allowed else { return Ok(value) };
    let values = match &value {
        Value::Array(elements) if column.multiple || column.conversion.has_elements() => elements.as_slice(),
        one => std::slice::from_ref(one),
    };
    let mut texts = values.iter().filter(|value| !value.is_null()).map(Value::to_string);
    match texts.find(|text| !allowed.contains(text)) {
        None => Ok(value),
        Some(text) => {
            // An excerpt has room for no more.
            let first: Vec<&str> = allowed.iter().take(200).map(String::as_str).collect();
            let cause = format!("the column's `enum` allows only: {}", excerpt(&first.join(", ")));
            Err(refusal(Category::ValidationFailure, Some(text), cause))
        }
    }
}

impl Input {
    /// The elements of the JSON array that `text` holds, with their numbers as written.
    pub fn json_array(text: &str) -> Option<Self> {
        let input = |part| match part {
            Part::Text(text) => Self::Text(text.into_owned()),
            Part::Number(digits) => Self::Number(digits.to_owned()),
            Part::Value(value) => Self::Value(value),
        };
        let parts = SplitValues::Json.split(text).ok().filter(|_| !text.is_empty())?;
        Some(Self::Many(parts.into_iter().map(input).collect()))
    }

    fn as_part(&self) -> Part<'_> {
        match self {
            Self::Text(text) => Part::Text(text.into()),
            Self::Number(digits) => Part::Number(digits),
            other => Part::Value(other.to_value()),
        }
    }

    /// The field as an undeclared one would be carried.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null | Self::Converted(Err(_)) => Value::Null,
            Self::Text(text) => text.as_str().into(),
            Self::Number(digits) => clinker_semantics::convert::json::number(digits),
            Self::Value(value) | Self::Converted(Ok(value)) => value.clone(),
            Self::Many(items) => items.iter().map(Self::to_value).collect::<Vec<_>>().into(),
        }
    }
}
