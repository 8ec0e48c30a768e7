//! YAML text to a flat tree whose every value keeps its span.
//!
//! Items lie in document order, each collection followed by its descendants, so any subtree is a slice that
//! is valid alone. Spans are kept beside the items, not in them: a subtree that has only moved compares equal.
//! Aliases and `<<` keys are expanded.

mod braces;
mod build;
mod malformed;
mod offsets;
mod reparse;
#[cfg(test)]
mod tests;

pub use build::parse;
pub use malformed::lookalike;
pub use offsets::ScalarOffsets;
pub use reparse::reparse;

use crate::Span;

pub const MAX_BYTES: usize = 32 << 20;
pub const MAX_ITEMS: usize = 100_000;
pub const MAX_DEPTH: usize = 256;

/// A parsed YAML document: its items, and the span of each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    /// The items in document order, the root first. Empty if the text could not be parsed.
    pub items: Vec<Item>,
    pub spans: Vec<Span>,
    /// A repeated key leaves the tree whole; any other error leaves none.
    pub errors: Vec<Error>,
}

/// One node of a YAML tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Scalar(Scalar),
    /// A sequence, with the number of its descendants.
    List(u32),
    /// A mapping, with the number of its descendants. Keys, which are scalars, and values alternate.
    Map(u32),
}

/// A scalar's decoded text, and how it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub text: Box<str>,
    pub style: Style,
    /// A local tag, without its `!`.
    pub tag: Option<Box<str>>,
}

/// How a scalar is quoted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Block,
}

/// A syntax error, or a repeated key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    /// Where a repeated key first stands.
    pub first: Option<Span>,
}

impl Style {
    /// `text` as it must be written inside a scalar of this style.
    pub fn escape(self, text: &str) -> String {
        match self {
            Self::Plain | Self::Block => text.to_owned(),
            Self::SingleQuoted => text.replace('\'', "''"),
            Self::DoubleQuoted => text.replace('\\', "\\\\").replace('"', "\\\""),
        }
    }
}

impl Item {
    /// How many items its subtree has.
    pub fn size(&self) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::List(descendants) | Self::Map(descendants) => 1 + *descendants as usize,
        }
    }
}

/// The positions of the children of `items[parent]`.
pub fn children(items: &[Item], parent: usize) -> impl Iterator<Item = usize> + Clone + use<'_> {
    let end = parent + items[parent].size();
    let within = move |index: usize| (index < end).then_some(index);
    std::iter::successors(within(parent + 1), move |&child| within(child + items[child].size()))
}

/// The edit that adds `entry`, such as `a: 1`, to the map `map` of `text`, before its key `key`: an empty span, and what
/// to put there.
pub fn entry_before(tree: &Tree, text: &str, map: usize, key: usize, entry: &str) -> (Span, String) {
    let start = tree.spans[key].start as usize;
    let column =
        text[..start].chars().rev().take_while(|character| !matches!(character, '\n' | '\r')).count();
    let separator = match text[tree.spans[map].range()].starts_with('{') {
        true => ", ".to_owned(),
        false => format!("\n{:column$}", ""),
    };
    (Span::new(start, start), format!("{entry}{separator}"))
}

/// The positions of each key and value of the map `items[parent]`.
pub fn entries(items: &[Item], parent: usize) -> impl Iterator<Item = (usize, usize)> + Clone + use<'_> {
    children(items, parent).step_by(2).map(|key| (key, key + 1))
}
