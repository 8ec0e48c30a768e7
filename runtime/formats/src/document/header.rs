//! A header segment, or a SWIFT header block, as it was read.

use std::borrow::Cow;

use clinker_plan::document::Section;
use clinker_plan::message::Standard;
use clinker_plan::{Map, Value};

use super::{Syntax, convert_text};

/// The text of a header, and the delimiters that it was read with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub syntax: Syntax,
    /// With its tag, which for SWIFT is the block's number and a colon. Empty if nothing reads the header.
    pub text: String,
}

impl Header {
    /// The decoded elements after the tag.
    pub fn values(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.syntax.elements(&self.text).skip(1).map(|element| self.syntax.decode(element))
    }

    /// The element at `position`, from 1. One that is absent is empty.
    pub fn value(&self, position: usize) -> Cow<'_, str> {
        let element = self.syntax.elements(&self.text).nth(position);
        element.map(|element| self.syntax.decode(element)).unwrap_or_default()
    }

    /// The elements up to the last that is not empty.
    pub fn significant_values(&self) -> Vec<Cow<'_, str>> {
        let mut values: Vec<_> = self.values().collect();
        values.truncate(values.iter().rposition(|value| !value.is_empty()).map_or(0, |last| last + 1));
        values
    }

    /// The fields that it has as `section`. The error says which does not convert.
    pub fn fields(&self, section: &Section) -> Result<Map, String> {
        let (standard, values) = (self.syntax.standard, self.significant_values());
        let Some(declared) = &section.fields else {
            let text = |value: &str| Value::from((!value.is_empty()).then_some(value));
            let named = values.iter().zip(1..).map(|(value, at)| (standard.position_name(at), text(value)));
            return Ok(named.collect());
        };
        let converted = declared.iter().map(|(name, conversion)| {
            let text = field_position(standard, name).and_then(|position| values.get(position - 1));
            Ok((name.clone(), convert_text(&section.name, name, conversion, text.map_or("", |text| text))?))
        });
        converted.collect()
    }
}

/// The position in a header that the section field `name` stands for.
pub fn field_position(standard: Standard, name: &str) -> Option<usize> {
    if standard == Standard::Swift { (name == "body").then_some(1) } else { standard.position(name) }
}

/// Where the control reference stands among the `values` of a `UNB`: its proper place, and then another that a
/// reader accepts.
pub fn control_references(values: &[impl AsRef<str>]) -> impl Iterator<Item = usize> {
    let text = move |index: usize| values.get(index).map_or("", AsRef::as_ref);
    let has_digits = |index, lengths: [usize; 2]| {
        lengths.contains(&text(index).len()) && text(index).bytes().all(|byte| byte.is_ascii_digit())
    };
    let first = if has_digits(3, [6, 8]) && has_digits(4, [4, 6]) { 5 } else { 4 };
    let candidates = if text(3).is_empty() { 2 } else { 1 };
    (first..values.len()).filter(move |&index| !text(index).is_empty()).take(candidates)
}
