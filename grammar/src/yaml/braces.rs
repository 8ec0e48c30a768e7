//! Hides `${NAME:-text}` from the YAML parser, to which its braces would be structure inside `{ }` or `[ ]`.
//!
//! Each structural character of a placeholder is swapped for a Unicode noncharacter, and swapped back in the
//! scalar that comes out.

use std::borrow::Cow;

const HIDDEN: [char; 7] = ['{', '}', '[', ']', ',', '#', ':'];
const FIRST_STAND_IN: u32 = 0xfdd0;
/// A stand-in takes three bytes in place of one.
const GROWTH: usize = 2;

/// A text in which stand-ins hide some characters from the YAML parser.
pub struct Masked<'a> {
    pub text: Cow<'a, str>,
    /// Where each stand-in starts in `text`.
    stand_ins: Vec<usize>,
}

impl<'a> Masked<'a> {
    pub fn new(source: &'a str) -> Self {
        let (mut text, mut stand_ins, mut copied, mut searched) = (String::new(), Vec::new(), 0, 0);
        while let Some(start) = source[searched..].find("${").map(|at| searched + at) {
            searched = match placeholder_length(&source[start..]) {
                Ok(length) => start + length,
                Err(skip) => {
                    searched = start + skip;
                    continue;
                }
            };
            text.push_str(&source[copied..start]);
            for character in source[start..searched].chars() {
                let hidden = HIDDEN.iter().position(|&hidden| hidden == character);
                stand_ins.extend(hidden.map(|_| text.len()));
                text.push(
                    hidden
                        .and_then(|index| char::from_u32(FIRST_STAND_IN + index as u32))
                        .unwrap_or(character),
                );
            }
            copied = searched;
        }
        let text = if copied == 0 { source.into() } else { (text + &source[copied..]).into() };
        Self { text, stand_ins }
    }

    pub fn source_offset(&self, offset: usize) -> usize {
        offset - GROWTH * self.stand_ins.partition_point(|&at| at < offset)
    }

    /// Puts the hidden characters back into a parsed scalar.
    pub fn restore(&self, scalar: &str) -> Box<str> {
        if self.stand_ins.is_empty() {
            return scalar.into();
        }
        let restore = |character: char| {
            HIDDEN
                .get(u32::from(character).wrapping_sub(FIRST_STAND_IN) as usize)
                .copied()
                .unwrap_or(character)
        };
        scalar.chars().map(restore).collect()
    }
}

/// The length of the placeholder that `text` starts with, or else how much of it cannot start one.
fn placeholder_length(text: &str) -> Result<usize, usize> {
    let after_name =
        text[2..].trim_start_matches(|character: char| character.is_alphanumeric() || character == '_');
    let name_end = text.len() - after_name.len();
    if name_end == 2 || !(after_name.starts_with('}') || after_name.starts_with(":-")) {
        return Err(name_end);
    }
    let end = after_name.find(['}', '\n', '\r']).map_or(text.len(), |at| name_end + at);
    if text[end..].starts_with('}') { Ok(end + 1) } else { Err(end) }
}
