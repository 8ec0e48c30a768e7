//! Strings, substitutions, blanks and comments.

use chumsky::error::LabelError;
use chumsky::prelude::*;
use chumsky::util::MaybeRef;

use super::{Part, PartKind};
use crate::Span;
use crate::yaml::{Error, Scalar, Style};

/// A parser of HOCON text that gives a `T`.
pub type Rule<'a, T> = Boxed<'a, 'a, &'a str, T, extra::Err<Error>>;

/// What an unquoted string cannot hold.
pub const RESERVED: &str = "$\"{}[]:=,+#`^?!@*&\\";

/// The grammar accepts any text and writes its own errors, so a failed alternative carries no information.
impl<'a, L> LabelError<'a, &'a str, L> for Error {
    fn expected_found<E>(_: E, _: Option<MaybeRef<'a, char>>, at: SimpleSpan) -> Self {
        error(span(at), "")
    }
}

impl<'a> chumsky::error::Error<'a, &'a str> for Error {}

pub fn error(span: Span, message: impl Into<String>) -> Error {
    Error { span, message: message.into(), help: None, first: None }
}

pub fn error_with_help(span: Span, message: impl Into<String>, help: impl Into<String>) -> Error {
    Error { help: Some(help.into()), ..error(span, message) }
}

pub fn span(at: SimpleSpan) -> Span {
    Span::new(at.start, at.end)
}

pub fn text(text: &str, style: Style) -> PartKind {
    PartKind::Text(Scalar { text: text.into(), style, tag: None })
}

fn is_blank(character: char) -> bool {
    !matches!(character, '\n' | '\r') && (character.is_whitespace() || character == '\u{feff}')
}

/// One or more blanks within a line.
pub fn blanks<'a>() -> Rule<'a, &'a str> {
    any().filter(|&character| is_blank(character)).repeated().at_least(1).to_slice().boxed()
}

pub fn line_end<'a>() -> Rule<'a, ()> {
    let comment = just("#").or(just("//")).then(none_of("\n\r").repeated());
    comment.ignored().or(one_of("\n\r").ignored()).boxed()
}

/// Blanks, comments and line ends, if there are any.
pub fn gap<'a>() -> Rule<'a, ()> {
    blanks().ignored().or(line_end()).repeated().boxed()
}

pub fn unquoted<'a>() -> Rule<'a, Part> {
    let digits = || chumsky::text::digits(10);
    let fraction = just('.').then(digits()).or_not();
    // The one place for a `+` outside quotes.
    let number =
        just('-').or_not().then(digits()).then(fraction).then(one_of("eE")).then(just('+')).then(digits());
    let allowed = |&character: &char| {
        !is_blank(character) && !matches!(character, '\n' | '\r') && !RESERVED.contains(character)
    };
    let word = just("//").not().then(any().filter(allowed)).repeated().at_least(1);
    let whole = number.to_slice().or(word.to_slice());
    whole.map_with(|word, extra| Part { kind: text(word, Style::Plain), span: span(extra.span()) }).boxed()
}

pub fn quoted<'a>() -> Rule<'a, Part> {
    triple_quoted().or(single_line()).boxed()
}

fn triple_quoted<'a>() -> Rule<'a, Part> {
    // Of a longer run of quotes, the last three close the string.
    let closing = just("\"\"\"").then(just('"').not());
    let body =
        closing.not().then(any()).repeated().to_slice().map_with(|body, extra| (body, span(extra.span())));
    let whole = just("\"\"\"").ignore_then(body).then(closing.or_not());
    let checked = whole.validate(|((body, span), closed), _, errors| {
        if closed.is_some() {
            return Part { kind: text(body, Style::Block), span };
        }
        errors.emit(error(
            Span { start: span.start - 3, end: span.start },
            "this `\"\"\"` string is never closed",
        ));
        Part { kind: PartKind::Broken, span }
    });
    checked.boxed()
}

fn single_line<'a>() -> Rule<'a, Part> {
    let character = just('\\').then(none_of("\n\r").or_not()).ignored().or(none_of("\"\n\r").ignored());
    let whole = just('"').ignore_then(character.repeated().to_slice()).then(just('"').or_not());
    let checked = whole.validate(|(body, closed), extra, errors| {
        let span = span(extra.span());
        let unclosed = || {
            error_with_help(
                span,
                "this string is not closed on its line",
                "a string of several lines stands between `\"\"\"`",
            )
        };
        match closed.ok_or_else(unclosed).and_then(|_| unescaped(body, span.start as usize + 1)) {
            Ok(value) => Part { kind: text(&value, Style::DoubleQuoted), span },
            Err(error) => {
                errors.emit(error);
                Part { kind: PartKind::Broken, span }
            }
        }
    });
    checked.boxed()
}

/// The value of a quoted string's `body`, which starts at the offset `start`.
fn unescaped(body: &str, start: usize) -> Result<String, Error> {
    let (mut value, mut rest) = (String::new(), body);
    while let Some((before, after)) = rest.split_once('\\') {
        let Some((character, length)) = escape(after) else {
            let (at, shown) = (start + body.len() - after.len(), &after[..after.ceil_char_boundary(1)]);
            let help = r#"write a backslash as `\\`, and any character as `\u0001`; between `"""` nothing is an escape"#;
            return Err(error_with_help(
                Span::new(at - 1, at + shown.len()),
                format!("`\\{shown}` is not a valid escape"),
                help,
            ));
        };
        value.push_str(before);
        value.push(character);
        rest = &after[length..];
    }
    Ok(value + rest)
}

/// The character that follows a backslash, and how many bytes spell it.
fn escape(text: &str) -> Option<(char, usize)> {
    let unit = |text: &str| {
        let digits = text.strip_prefix('u')?.get(..4).filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let simple = match text.chars().next()? {
        same @ ('"' | '\\' | '/') => same,
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        _ => {
            let (first, second) = (unit(text)?, text[5..].strip_prefix('\\').and_then(unit));
            let character = char::decode_utf16([first].into_iter().chain(second)).next()?.ok()?;
            return Some((character, 6 * character.len_utf16() - 1));
        }
    };
    Some((simple, 1))
}

pub fn substitution<'a>() -> Rule<'a, Part> {
    let name = none_of("}\n\r").repeated().to_slice();
    let whole = just("${").ignore_then(just('?').or_not()).then(name).then(just('}').or_not());
    let checked = whole.validate(|((optional, name), closed): ((_, &str), _), extra, errors| {
        let (span, name) = (span(extra.span()), name.trim().replace('"', ""));
        if closed.is_none() {
            errors.emit(error(span, "this substitution lacks its `}`"));
        } else if name.contains(':') {
            let help = format!("write `\"${{{name}}}\"`");
            errors.emit(error_with_help(span, "a substitution takes a default only between quotes", help));
        } else if name.is_empty() {
            errors.emit(error(span, "this substitution has no name"));
        } else {
            return Part {
                kind: PartKind::Substitution { name: name.into(), optional: optional.is_some() },
                span,
            };
        }
        Part { kind: PartKind::Broken, span }
    });
    checked.boxed()
}
