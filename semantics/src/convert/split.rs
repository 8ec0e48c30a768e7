//! What is done to a field's text before it converts: removing its padding, and splitting it.

use std::borrow::Cow;

use clinker_plan::source::{Justify, Padding, SplitValues};
use clinker_plan::{Type, Value};
use jiter::{Jiter, Peek};

use super::json;

/// Removes a [`Padding`].
pub trait Unpad {
    /// The text of a field of type `ty`, without its padding or surrounding white space.
    fn strip<'a>(&self, text: &'a str, ty: Type) -> &'a str;
}

impl Unpad for Padding {
    #[inline]
    fn strip<'a>(&self, text: &'a str, ty: Type) -> &'a str {
        let pad = char::from(self.pad);
        let stripped = match self.justify {
            _ if pad == ' ' || (pad == '0' && ty.is_number()) => return text.trim(),
            // No zero of these can be told from padding.
            _ if pad == '0' && matches!(ty, Type::Time | Type::Timestamp | Type::Bytes) => {
                return text.trim();
            }
            Justify::Left => text.trim_end_matches(pad),
            Justify::Right => text.trim_start_matches(pad),
        };
        let kept = match ty {
            Type::Date if pad == '0' => with_own_zeros(self, text, stripped, 8),
            Type::DateTime if pad == '0' => with_own_zeros(self, text, stripped, 14),
            _ => stripped,
        };
        kept.trim()
    }
}

/// A date may begin or end with zeros of its own, and would be another date without them.
fn with_own_zeros<'a>(padding: &Padding, text: &'a str, stripped: &'a str, compact_len: usize) -> &'a str {
    let last_number = stripped.bytes().rev().take_while(u8::is_ascii_digit).count();
    let wanted = match padding.justify {
        _ if stripped.is_empty() => 0,
        _ if last_number == stripped.len() => compact_len,
        Justify::Left => stripped.len() + last_number % 2,
        Justify::Right => 0,
    };
    let len = wanted.clamp(stripped.len(), text.len());
    match padding.justify {
        Justify::Left => &text[..len],
        Justify::Right => &text[text.len() - len..],
    }
}

/// One element of a text that was split. Only a JSON array has others than `Text`.
#[derive(Clone, Debug, PartialEq)]
pub enum Part<'a> {
    Text(Cow<'a, str>),
    Number(&'a str),
    Value(Value),
}

/// Cuts a text into the elements of a `multiple` column.
pub trait SplitText {
    /// An empty text has no parts. The error says why the text is not a JSON array.
    fn split<'a>(&self, text: &'a str) -> Result<Vec<Part<'a>>, String>;
}

impl SplitText for SplitValues {
    fn split<'a>(&self, text: &'a str) -> Result<Vec<Part<'a>>, String> {
        match self {
            _ if text.is_empty() => Ok(Vec::new()),
            Self::Delimited(delimiter) => {
                Ok(text.split(delimiter.as_str()).map(|part| Part::Text(part.into())).collect())
            }
            Self::Escaped { delimiter, escape } => Ok(escaped_parts(text, *delimiter, *escape)),
            Self::Json => json_parts(text).map_err(|cause| format!("it is not a JSON array ({cause})")),
        }
    }
}

fn escaped_parts(text: &str, delimiter: char, escape: char) -> Vec<Part<'static>> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character == delimiter {
            parts.push(Part::Text(std::mem::take(&mut part).into()));
        } else if character == escape {
            part.push(characters.next().unwrap_or(escape));
        } else {
            part.push(character);
        }
    }
    parts.push(Part::Text(part.into()));
    parts
}

fn json_parts(text: &str) -> Result<Vec<Part<'_>>, json::Error> {
    let mut parser = Jiter::new(text.as_bytes());
    let mut parts = Vec::new();
    let mut next = parser.next_array()?;
    while let Some(peek) = next {
        parts.push(match peek {
            Peek::String => Part::Text(parser.known_str()?.to_owned().into()),
            _ if peek.is_num() => Part::Number(json::digits(&mut parser, peek)?),
            _ => Part::Value(json::value(&mut parser, peek, 1)?),
        });
        next = parser.array_step()?;
    }
    parser.finish()?;
    Ok(parts)
}
