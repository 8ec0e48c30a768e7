//! HOCON text to a spanned tree, as it was written: repeated keys are all there, and nothing is substituted.
//!
//! Every text gives a tree. A value with a mistake in it has a [`PartKind::Broken`] part.

mod lexemes;
mod parser;
#[cfg(test)]
mod tests;

pub use parser::{parse, parse_value};

use crate::Span;
use crate::yaml::{Error, Scalar};

/// The syntax tree of a HOCON text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    pub root: Value,
    pub errors: Vec<Error>,
    /// Whether every bracket found its partner. If not, entries may stand in the wrong object.
    pub balanced: bool,
}

/// A value concatenation: the parts that stand side by side on one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub parts: Vec<Part>,
    pub span: Span,
}

/// One piece of a [`Value`], and its span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub kind: PartKind,
    pub span: Span,
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PartKind {
    /// A `"""` string has the style `Block`, and its span leaves out the quotes.
    Text(Scalar),
    /// The blanks between two parts.
    Space(Box<str>),
    Substitution {
        name: Box<str>,
        optional: bool,
    },
    Object(Vec<Entry>),
    List(Vec<Value>),
    Broken,
}

/// A key and its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The whole key, not split at its dots.
    pub key: Scalar,
    pub key_span: Span,
    /// Whether it is written with `+=`.
    pub appends: bool,
    pub value: Value,
}

/// Writes `text` as a HOCON key or string, quoted if it must be.
pub fn spell(text: &str) -> String {
    let is_word = |character: char| character.is_alphanumeric() || matches!(character, '_' | '-' | '.');
    if !matches!(text, "" | "null") && text.chars().all(is_word) {
        return text.to_owned();
    }
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
