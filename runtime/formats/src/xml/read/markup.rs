//! Checks that tokens are well formed, and decodes their text.

use std::borrow::Cow;
use std::ops::Range;

use clinker_columns::error::RunError;
use clinker_semantics::convert::json::MAX_DEPTH;
use clinker_semantics::nesting::{is_xml_character, is_xml_name};
use clinker_semantics::text::excerpt;

use super::token::{self, Token, TokenKind, is_blank, name_len};
use crate::reader::Reading;

/// Why a document cannot be read, and the offset that shows it.
pub enum XmlError {
    IllFormed { at: usize, cause: String },
    Truncated { at: usize, inside: String },
    TooDeep { at: usize },
    TooLong { at: usize },
}

impl XmlError {
    pub fn ill_formed(at: usize, cause: impl Into<String>) -> Self {
        Self::IllFormed { at, cause: cause.into() }
    }

    pub fn mismatch(at: usize, closed: &str, open: Option<&str>) -> Self {
        let open = open.map_or("no element".into(), |open| format!("`<{}>`", excerpt(open)));
        Self::ill_formed(at, format!("`</{}>` comes where {open} is open", excerpt(closed)))
    }

    pub fn misplaced_declaration(at: usize) -> Self {
        Self::ill_formed(
            at,
            "`<!` starts no comment or CDATA section, nor a DOCTYPE before the document element",
        )
    }

    pub fn late_xml_declaration(at: usize) -> Self {
        Self::ill_formed(at, "`<?xml` may stand only at the start; give each document a file of its own")
    }

    pub fn offset(&self) -> usize {
        let (Self::IllFormed { at, .. }
        | Self::Truncated { at, .. }
        | Self::TooDeep { at }
        | Self::TooLong { at }) = self;
        *at
    }

    pub fn error(&self, reading: Reading<'_>, line: u64) -> RunError {
        match self {
            Self::IllFormed { cause, .. } => reading.stop(line, format_args!("ill-formed XML: {cause}")),
            Self::Truncated { inside, .. } => reading
                .stop(line, format_args!("the XML is truncated: it ends with `<{}>` open", excerpt(inside))),
            Self::TooDeep { .. } => {
                reading.stop(line, format_args!("elements nest deeper than the limit of {MAX_DEPTH} levels"))
            }
            Self::TooLong { .. } => reading.record_too_long(line),
        }
    }
}

/// Checks the tokens of `range`, which are outside any record. How they nest has been checked.
pub fn check_skipped(block: &str, range: Range<usize>, whole: bool) -> Result<(), XmlError> {
    let (bytes, mut at) = (&block.as_bytes()[..range.end], range.start);
    let mut attributes = Vec::new();
    while let Some(token) = token::at(bytes, at, whole || range.end < block.len()) {
        match token.kind {
            TokenKind::Open | TokenKind::Empty => drop(tag(block, &token, &mut attributes)?),
            TokenKind::Text => text(block, token.content.clone(), |_| ())?,
            TokenKind::Comment | TokenKind::Instruction => check_remark(block, &token)?,
            TokenKind::CData => drop(character_data(block, token.content.clone())?),
            TokenKind::Declaration
                if !block[token.content.clone()].to_ascii_uppercase().starts_with("DOCTYPE") =>
            {
                return Err(XmlError::misplaced_declaration(at));
            }
            _ => {}
        }
        at = token.end;
    }
    Ok(())
}

/// Checks a comment or a processing instruction.
pub fn check_remark(block: &str, token: &Token) -> Result<(), XmlError> {
    let (content, start) = (&block[token.content.clone()], token.content.start);
    character_data(block, token.content.clone())?;
    if token.kind == TokenKind::Instruction {
        let is_named = is_xml_name(&content[..name_len(content.as_bytes())]);
        return is_named
            .then_some(())
            .ok_or_else(|| XmlError::ill_formed(start, "`<?` is not followed by a name"));
    }
    match content.find("--").or(content.strip_suffix('-').map(str::len)) {
        Some(at) => Err(XmlError::ill_formed(start + at, "a comment holds `--`, which may only end it")),
        None => Ok(()),
    }
}

/// The names and decoded values of a tag's attributes.
pub type Attributes<'t> = Vec<(&'t str, Cow<'t, str>)>;

/// The name of an opening tag. Its attributes replace those in `attributes`.
pub fn tag<'t>(block: &'t str, token: &Token, attributes: &mut Attributes<'t>) -> Result<&'t str, XmlError> {
    let (content, end) = (&block[token.content.clone()], token.content.end);
    let (name, mut rest) = content.split_at(name_len(content.as_bytes()));
    if !is_xml_name(name) {
        let cause = format!("`<{}` starts no element; in text, write `<` as `&lt;`", excerpt(name));
        return Err(XmlError::ill_formed(token.content.start, cause));
    }
    attributes.clear();
    while let trimmed = rest.trim_start_matches(is_blank)
        && !trimmed.is_empty()
    {
        let Some((key, value, after)) = attribute(trimmed).filter(|_| trimmed.len() < rest.len()) else {
            let cause = format!("an attribute of `<{}>` is not of the form name=\"value\"", excerpt(name));
            return Err(XmlError::ill_formed(end - trimmed.len(), cause));
        };
        let value_end = end - after.len() - 1;
        attributes.push((key, attribute_value(block, value_end - value.len()..value_end)?));
        rest = after;
    }
    match repeated(attributes) {
        Some(key) => {
            let cause = format!("`<{}>` has the attribute `{}` twice", excerpt(name), excerpt(key));
            Err(XmlError::ill_formed(token.content.start, cause))
        }
        None => Ok(name),
    }
}

/// The name and undecoded value that `text` starts with, and what follows.
fn attribute(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = text.split_once('=')?;
    let (key, rest) = (key.trim_end_matches(is_blank), rest.trim_start_matches(is_blank));
    let quote = rest.chars().next().filter(|quote| matches!(quote, '"' | '\''))?;
    let (value, after) = rest[1..].split_once(quote)?;
    (is_xml_name(key) && !value.contains('<')).then_some((key, value, after))
}

/// The names and undecoded values of the attributes that follow a tag's name, as far as they are well formed.
pub fn raw_attributes(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (key, value, rest) = attribute(text.trim_start_matches(is_blank))?;
        text = rest;
        Some((key, value))
    })
}

fn repeated<'t>(attributes: &Attributes<'t>) -> Option<&'t str> {
    let mut keys = attributes.iter().map(|&(key, _)| key);
    if attributes.len() <= 16 {
        let mut numbered = keys.enumerate();
        return numbered
            .find(|&(index, key)| attributes[..index].iter().any(|other| other.0 == key))
            .map(|found| found.1);
    }
    let mut seen = foldhash::HashSet::default();
    keys.find(|key| !seen.insert(*key))
}

fn attribute_value(block: &str, range: Range<usize>) -> Result<Cow<'_, str>, XmlError> {
    let mut value = Cow::Borrowed("");
    pieces(block, range, |piece| match piece {
        Piece::Literal(text) if text.contains(['\t', '\n']) => {
            value.to_mut().push_str(&text.replace(['\t', '\n'], " "))
        }
        Piece::Literal(text) => value += text,
        Piece::Reference(character) => value.to_mut().push(character),
    })?;
    Ok(value)
}

/// A part of decoded text: as it was written, or from a reference.
pub enum Piece<'t> {
    Literal(Cow<'t, str>),
    Reference(char),
}

/// Decodes the text between tags.
pub fn text<'t>(block: &'t str, range: Range<usize>, take: impl FnMut(Piece<'t>)) -> Result<(), XmlError> {
    let bytes = &block.as_bytes()[range.clone()];
    match memchr::memchr_iter(b'>', bytes).find(|&at| bytes[..at].ends_with(b"]]")) {
        Some(at) => Err(XmlError::ill_formed(
            range.start + at,
            "`]]>` ends no CDATA section; in text, write `]]&gt;`",
        )),
        None => pieces(block, range, take),
    }
}

/// Decodes text, keeping apart what was written as it is and what by reference.
fn pieces<'t>(block: &'t str, range: Range<usize>, mut take: impl FnMut(Piece<'t>)) -> Result<(), XmlError> {
    let mut at = range.start;
    while let Some(ampersand) = block[at..range.end].find('&').map(|offset| at + offset) {
        take(Piece::Literal(character_data(block, at..ampersand)?));
        let (character, len) = reference(&block[ampersand + 1..range.end])
            .map_err(|cause| XmlError::ill_formed(ampersand, cause))?;
        take(Piece::Reference(character));
        at = ampersand + len;
    }
    take(Piece::Literal(character_data(block, at..range.end)?));
    Ok(())
}

/// Text in which nothing is markup. As XML requires, every line end becomes LF.
pub fn character_data(block: &str, range: Range<usize>) -> Result<Cow<'_, str>, XmlError> {
    let text = &block[range.clone()];
    // U+FFFE and U+FFFF start with the byte 0xEF.
    if text.bytes().all(|byte| (byte >= b' ' && byte != 0xef) || matches!(byte, b'\n' | b'\t')) {
        return Ok(text.into());
    }
    match text.char_indices().find(|&(_, character)| !is_xml_character(character)) {
        Some((at, character)) => {
            let kind = if character < ' ' { "control character" } else { "noncharacter" };
            Err(XmlError::ill_formed(
                range.start + at,
                format!("it holds the {kind} U+{:04X}", u32::from(character)),
            ))
        }
        None => Ok(text.replace("\r\n", "\n").replace('\r', "\n").into()),
    }
}

/// The character that the text after an `&` names, and the length of the reference.
fn reference(text: &str) -> Result<(char, usize), String> {
    let len = text.find(|character: char| !(character.is_alphanumeric() || "#_-.:".contains(character)));
    let Some(name) = len.filter(|&len| len > 0 && text[len..].starts_with(';')).map(|len| &text[..len])
    else {
        return Err("`&` starts no reference; write it as `&amp;`".into());
    };
    let character = match name {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        _ => {
            let digits = name.strip_prefix('#').ok_or_else(|| {
                format!(
                    "`&{};` is not one of the five built-in entities, and a DTD is never expanded; write the \
                     character itself, or a numeric reference",
                    excerpt(name)
                )
            })?;
            let code =
                digits.strip_prefix('x').map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16));
            let is_allowed = |character: &char| is_xml_character(*character);
            let character = code.ok().and_then(char::from_u32).filter(is_allowed);
            character.ok_or_else(|| format!("`&{};` names no character that XML allows", excerpt(name)))?
        }
    };
    Ok((character, name.len() + 2))
}
