//! Maps positions in a scalar's value back to the file, through its quotes, escapes, indentation and folding.

use super::{Scalar, Style};
use crate::Span;

/// For each byte of a scalar's value, the span of the text that gave its character.
pub struct ScalarOffsets {
    bytes: Vec<Span>,
    /// Where the value would start if it had a first character.
    start: u32,
}

impl ScalarOffsets {
    /// Aligns the value of `scalar` with its text, which is `span` of `source`.
    pub fn new(scalar: &Scalar, span: Span, source: &str) -> Self {
        let quote = usize::from(matches!(scalar.style, Style::SingleQuoted | Style::DoubleQuoted));
        let (start, end) = (span.start as usize + quote, span.end as usize - quote);
        let (mut at, mut bytes) = (start, Vec::with_capacity(scalar.text.len()));
        let is_blank = |character: char| matches!(character, ' ' | '\t' | '\r' | '\n');
        for wanted in scalar.text.chars() {
            // Only blanks are ever added or dropped, so the other characters keep the two texts in step.
            let length = loop {
                let rest = source.get(at..end).unwrap_or_default();
                let Some(found) = rest.chars().next() else { break 0 };
                match (found, scalar.style) {
                    ('\\', Style::DoubleQuoted) if rest[1..].starts_with(['\r', '\n']) => {
                        at = end - rest[1..].trim_start_matches(is_blank).len();
                    }
                    ('\\', Style::DoubleQuoted) => break escape_length(rest),
                    _ if is_blank(found) && !is_blank(wanted) => at += 1,
                    _ if is_blank(wanted) && !is_blank(found) => break 0,
                    ('\'', Style::SingleQuoted) => break 2,
                    _ => break found.len_utf8(),
                }
            };
            bytes.extend(std::iter::repeat_n(Span::new(at, at + length), wanted.len_utf8()));
            at += length;
        }
        Self { bytes, start: start as u32 }
    }

    /// Where `inner`, a span of the value, lies in the file.
    pub fn in_file(&self, inner: Span) -> Span {
        let after = |offset: u32| {
            self.bytes[..self.bytes.len().min(offset as usize)].last().map_or(self.start, |span| span.end)
        };
        let start =
            self.bytes.get(inner.start as usize).map_or_else(|| after(inner.start), |span| span.start);
        Span { start, end: after(inner.end).max(start) }
    }
}

fn escape_length(escape: &str) -> usize {
    match escape[1..].chars().next() {
        Some('x') => 4,
        Some('u') => 6,
        Some('U') => 10,
        other => 1 + other.map_or(0, char::len_utf8),
    }
}
