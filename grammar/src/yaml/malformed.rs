//! Turns the parser's complaint into an error that points at the likely cause and says how to mend it.

use super::Error;
use super::build::{TOO_DEEP, error};
use crate::Span;

/// The error for a parser that stopped at the offset `at`, saying `cause`.
pub fn syntax_error(source: &str, at: usize, cause: &str) -> Error {
    let place = Span::new(at, source.ceil_char_boundary(at + 1));
    if cause.contains("recursion limit") {
        return error(place, TOO_DEEP);
    }
    let message = format!("this is not valid YAML: {cause}");
    if source[line_start(source, at)..].trim_start_matches(' ').starts_with("```") {
        return error(place, message).with_help("this is a Markdown fence; remove the lines of backticks");
    }
    // The parser blames a tab on the value before it.
    let tab = source[at..].find('\t').filter(|_| cause.contains("found a tab"));
    match lookalike_near(source, at + tab.unwrap_or(0)) {
        Some((span, help)) => error(span, message).with_help(help),
        None => Error { help: quoting(source, at, cause), ..error(place, message) },
    }
}

/// What to do about a character that editors and word processors slip into YAML.
pub fn lookalike(character: char) -> Option<&'static str> {
    match character {
        '\t' => Some("there is a tab here; YAML indents with spaces only"),
        '\u{a0}' => Some("there is a no-break space (U+00A0) here; replace it with an ordinary space"),
        '“' | '”' | '‘' | '’' => {
            Some("there is a curly quote here; YAML knows only the straight quotes \" and '")
        }
        _ => None,
    }
}

/// The last invisible or look-alike character in the line of `at` or the one before.
fn lookalike_near(source: &str, at: usize) -> Option<(Span, &'static str)> {
    let start = line_start(source, source[..line_start(source, at)].trim_end_matches(['\n', '\r']).len());
    source[start..line_end(source, at)].char_indices().rev().find_map(|(offset, character)| {
        let offset = start + offset;
        let is_indent = || source[..offset].trim_end_matches([' ', '\t']).len() == line_start(source, offset);
        let help = lookalike(character).filter(|_| character != '\t' || is_indent())?;
        Some((Span::new(offset, offset + character.len_utf8()), help))
    })
}

/// Help for a value that was meant as text, but that YAML reads as its own syntax.
fn quoting(source: &str, at: usize, cause: &str) -> Option<String> {
    let line = source[line_start(source, at)..line_end(source, at)].trim_start_matches([' ', '-']);
    let (key, value) = line.split_once(": ").filter(|(key, _)| !key.contains(['{', '[', '"', '\'']))?;
    let value = value.trim();
    if let Some(text) = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        let help = || format!("in double quotes a backslash starts an escape; write `{key}: '{text}'`");
        return (text.contains('\\') && (cause.contains("escape") || cause.contains("hexadecimal")))
            .then(help);
    }
    let is_syntax = match value.chars().next()? {
        '*' | '&' | '!' | '%' | '@' | '`' | ',' => true,
        '{' => !value.contains(": ") && value.contains('}'),
        '[' | '"' | '\'' | '|' | '>' => false,
        _ => value.contains(": "),
    };
    is_syntax.then(|| format!("if this value is text, quote it: `{key}: '{}'`", value.replace('\'', "''")))
}

fn line_start(source: &str, offset: usize) -> usize {
    source[..offset].rfind(['\n', '\r']).map_or(0, |end| end + 1)
}

fn line_end(source: &str, offset: usize) -> usize {
    source[offset..].find(['\n', '\r']).map_or(source.len(), |length| offset + length)
}
