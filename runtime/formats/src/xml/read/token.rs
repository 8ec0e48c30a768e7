//! Divides XML into tokens by their delimiters alone.

use std::ops::Range;

use memchr::{memchr, memchr3, memmem};

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Text,
    Open,
    /// An element that closes itself.
    Empty,
    Close,
    CData,
    Comment,
    Instruction,
    /// Anything else that starts with `<!`, as a DOCTYPE does.
    Declaration,
}

/// A tag, a text or other markup, by its place in the bytes.
#[derive(Clone, Debug)]
pub struct Token {
    pub kind: TokenKind,
    /// What lies between its delimiters.
    pub content: Range<usize>,
    pub end: usize,
}

/// The token at `start`, unless the bytes end first. If they are `whole`, their end also ends a text.
#[inline]
pub fn at(bytes: &[u8], start: usize, whole: bool) -> Option<Token> {
    let rest = &bytes[start..];
    let token = |kind, opener: usize, end: usize, closer: usize| {
        Some(Token { kind, content: start + opener..start + end - closer, end: start + end })
    };
    let delimited = |kind, opener: usize, closer: &[u8]| {
        token(kind, opener, opener + memmem::find(&rest[opener..], closer)? + closer.len(), closer.len())
    };
    match rest {
        [] => None,
        [b'<', b'/', ..] => token(TokenKind::Close, 2, memchr(b'>', rest)? + 1, 1),
        [b'<', b'?', ..] => delimited(TokenKind::Instruction, 2, b"?>"),
        [b'<', b'!', b'-', b'-', ..] => delimited(TokenKind::Comment, 4, b"-->"),
        [b'<', b'!', ..] if rest.starts_with(b"<![CDATA[") => delimited(TokenKind::CData, 9, b"]]>"),
        [b'<', b'!', ..] => token(TokenKind::Declaration, 2, declaration_len(rest)?, 1),
        [b'<', ..] => match tag_len(rest)? {
            len if rest[len - 2] == b'/' => token(TokenKind::Empty, 1, len, 2),
            len => token(TokenKind::Open, 1, len, 1),
        },
        _ => token(TokenKind::Text, 0, memchr(b'<', rest).or(whole.then_some(rest.len()))?, 0),
    }
}

/// The length of the element that `bytes` start with, judged by counting tags.
pub fn element_len(bytes: &[u8]) -> Option<usize> {
    let (mut end, mut depth) = (0, 0);
    loop {
        let token = at(bytes, end, false)?;
        end = token.end;
        depth += i64::from(token.kind == TokenKind::Open) - i64::from(token.kind == TokenKind::Close);
        if depth == 0 {
            return Some(end);
        }
    }
}

/// The name that a tag's content starts with.
pub fn name_len(content: &[u8]) -> usize {
    content.iter().position(|&byte| is_blank(byte.into())).unwrap_or(content.len())
}

/// Whether a processing instruction with this content is `<?xml ...?>`.
pub fn is_xml_declaration(content: &[u8]) -> bool {
    content[..name_len(content)].eq_ignore_ascii_case(b"xml")
}

pub fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\r' | '\n')
}

fn tag_len(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr3(b'>', b'"', b'\'', &bytes[at..])?;
        match bytes[at] {
            b'>' => return Some(at + 1),
            quote => at += memchr(quote, &bytes[at + 1..])? + 2,
        }
    }
}

/// A DOCTYPE may hold declarations of its own in brackets, and quoted text and comments among them.
fn declaration_len(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut in_brackets) = (2, false);
    loop {
        let rest = &bytes[at..];
        at += match rest {
            [] => return None,
            [b'>', ..] if !in_brackets => return Some(at + 1),
            [quote @ (b'"' | b'\''), quoted @ ..] => memchr(*quote, quoted)? + 2,
            [b'<', b'!', b'-', b'-', comment @ ..] => memmem::find(comment, b"-->")? + 7,
            [b'<', b'?', instruction @ ..] => memmem::find(instruction, b"?>")? + 4,
            [bracket @ (b'[' | b']'), ..] => {
                in_brackets = *bracket == b'[';
                1
            }
            _ => 1,
        };
    }
}
