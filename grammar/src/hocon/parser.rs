//! Objects, lists and the values in them. After a mistake, parsing goes on at the next comma or line.

use std::cell::Cell;

use chumsky::prelude::*;

use super::lexemes::{
    Rule, blanks, error, error_with_help, gap, line_end, quoted, span, substitution, text, unquoted,
};
use super::{Entry, Part, PartKind, Tree, Value};
use crate::Span;
use crate::yaml::{Error, MAX_DEPTH, MAX_ITEMS, Scalar, Style};

/// Parses a whole file, whose root braces may be left out.
pub fn parse(source: &str) -> Tree {
    run(source, true)
}

/// Parses a text that is one value.
pub fn parse_value(source: &str) -> Tree {
    run(source, false)
}

fn run(source: &str, is_file: bool) -> Tree {
    if let Some(error) = beyond_limits(source) {
        return Tree { errors: vec![error], ..Tree::default() };
    }
    let balanced = Cell::new(true);
    let value = value(&balanced);
    let bare = entries(value.clone()).map_with(|entries, extra| {
        let span = span(extra.span());
        Value { parts: vec![Part { kind: PartKind::Object(entries), span }], span }
    });
    let root = if is_file { one_of("{[").rewind().ignore_then(value).or(bare).boxed() } else { value };
    let rest = any().repeated().to_slice().validate(|rest: &str, _, errors| {
        if let Some(first) = rest.chars().next() {
            let start = source.len() - rest.len();
            let message = match first {
                '}' | ']' => format!("this `{first}` closes nothing"),
                _ => "nothing may follow the last bracket".to_owned(),
            };
            balanced.set(false);
            errors.emit(error(Span::new(start, start + first.len_utf8()), message));
        }
    });
    let whole = gap().ignore_then(root.or_not()).then_ignore(gap()).then_ignore(rest);
    let (root, mut errors) = whole.parse(source).into_output_errors();
    errors.sort_by_key(|error| error.span);
    Tree { root: root.flatten().unwrap_or_default(), errors, balanced: balanced.get() }
}

/// Counts brackets and values before any recursion, and before a tree of millions is built.
fn beyond_limits(source: &str) -> Option<Error> {
    let (mut depth, mut values, mut rest) = (0_usize, 0, source);
    while let Some(first) = rest.chars().next() {
        let at = Span::new(source.len() - rest.len(), source.len() - rest.len() + first.len_utf8());
        let after =
            |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let line = |from: usize| rest[from..].find(['\n', '\r']).map_or(rest.len(), |at| from + at);
        let length = match first {
            '"' if rest.starts_with("\"\"\"") => {
                rest.len() - rest[after("\"\"\"", 3)..].trim_start_matches('"').len()
            }
            '"' => {
                let mut escaped = false;
                let closes = |character: char| {
                    let was_escaped = std::mem::replace(&mut escaped, character == '\\');
                    escaped &= !was_escaped;
                    matches!(character, '\n' | '\r') || (character == '"' && !was_escaped)
                };
                rest[1..].find(closes).map_or(rest.len(), |at| at + 2)
            }
            '$' if rest.starts_with("${") => rest.find(['}', '\n', '\r']).map_or(rest.len(), |at| at + 1),
            '#' => line(1),
            '/' if rest.starts_with("//") => line(2),
            _ if first.is_alphanumeric() => rest.len() - rest.trim_start_matches(char::is_alphanumeric).len(),
            _ => first.len_utf8(),
        };
        depth = (depth + usize::from(matches!(first, '{' | '[')))
            .saturating_sub(matches!(first, '}' | ']').into());
        values += usize::from(!first.is_whitespace() && first != '#');
        if depth > MAX_DEPTH {
            return Some(error(at, format!("brackets nest deeper than the limit of {MAX_DEPTH}")));
        }
        // A value is seldom more than a few words and marks.
        if values > 8 * MAX_ITEMS {
            return Some(error(at, format!("the file has more than the limit of {MAX_ITEMS} values")));
        }
        rest = &rest[length..];
    }
    None
}

fn value(balanced: &Cell<bool>) -> Rule<'_, Value> {
    let value = recursive(|value| {
        let value: Rule<'_, Value> = value.boxed();
        let object = bracketed(['{', '}'], entries(value.clone()).map(PartKind::Object).boxed(), balanced);
        let list = bracketed(['[', ']'], separated(value).map(PartKind::List).boxed(), balanced);
        let part = choice((quoted(), substitution(), object, list, unquoted(), reserved())).boxed();
        let space = blanks()
            .map_with(|text, extra| Part { kind: PartKind::Space(text.into()), span: span(extra.span()) });
        let others = space.or_not().then(part.clone()).repeated().collect::<Vec<_>>();
        part.then(others).validate(|(first, others), extra, errors| {
            let others = others.into_iter().flat_map(|(space, part)| space.into_iter().chain([part]));
            let mut value =
                Value { parts: [first].into_iter().chain(others).collect(), span: span(extra.span()) };
            if let Some(error) = bad_join(&value.parts) {
                errors.emit(error);
                value
                    .parts
                    .iter_mut()
                    .filter(|part| matches!(part.kind, PartKind::Text(_)))
                    .for_each(|part| part.kind = PartKind::Broken);
            }
            value
        })
    });
    value.boxed()
}

/// A reserved character outside quotes. It becomes a part of its value, so that [`bad_join`] reports it once.
fn reserved<'a>() -> Rule<'a, Part> {
    let mark = one_of("$:=+`^?!@*&\\").to_slice();
    mark.map_with(|mark, extra| Part { kind: text(mark, Style::SingleQuoted), span: span(extra.span()) })
        .boxed()
}

fn bad_join(parts: &[Part]) -> Option<Error> {
    let texts = || {
        parts
            .iter()
            .filter_map(|part| if let PartKind::Text(text) = &part.kind { Some((part, text)) } else { None })
    };
    if let Some((part, mark)) = texts().find(|(_, text)| text.style == Style::SingleQuoted) {
        let help = match &*mark.text {
            "=" => {
                "put the value in double quotes; or, if this starts another setting, put a comma or a line break before its key"
            }
            _ => "put the value in double quotes",
        };
        return Some(error_with_help(
            part.span,
            format!("`{}` cannot stand in an unquoted value", mark.text),
            help,
        ));
    }
    parts.iter().find(|part| matches!(part.kind, PartKind::Object(_) | PartKind::List(_)))?;
    let message = "text cannot be joined to an object or a list";
    Some(error_with_help(texts().next()?.0.span, message, "put a comma or a line break between two entries"))
}

fn bracketed<'a>(
    [open, close]: [char; 2],
    inside: Rule<'a, PartKind>,
    balanced: &'a Cell<bool>,
) -> Rule<'a, Part> {
    let whole = just(open).ignore_then(inside).then(just(close).or_not());
    let checked = whole.validate(move |(kind, closed), extra, errors| {
        let span = span(extra.span());
        // Those around the innermost are most likely open for its sake.
        if closed.is_none() && balanced.replace(false) {
            let at = Span { end: span.start + 1, ..span };
            errors.emit(error_with_help(
                at,
                format!("this `{open}` is never closed"),
                format!("a `{close}` is missing"),
            ));
        }
        Part { kind, span }
    });
    checked.boxed()
}

/// Items up to a closing bracket, or the end.
fn separated<'a, T: 'a>(item: Rule<'a, T>) -> Rule<'a, Vec<T>> {
    let stray_comma = just(',').validate(|_, extra, errors| {
        errors.emit(error_with_help(span(extra.span()), "this comma follows no value", "remove it"));
        None
    });
    let item = item.map(Some).then_ignore(gap().then(just(',')).or_not());
    let all = item.or(stray_comma).then_ignore(gap()).repeated().collect::<Vec<_>>();
    gap().ignore_then(all).map(|items| items.into_iter().flatten().collect()).boxed()
}

fn entries<'a>(value: Rule<'a, Value>) -> Rule<'a, Vec<Entry>> {
    let keyless = value.clone().validate(|value, _, errors| {
        let at =
            value.parts.first().map_or(value.span, |part| Span { end: part.span.start + 1, ..part.span });
        errors.emit(error(at, "a key is expected here"));
        None
    });
    let entry = choice((include().to(None), entry(value), keyless));
    separated(entry.boxed()).map(|entries| entries.into_iter().flatten().collect()).boxed()
}

fn include<'a>() -> Rule<'a, ()> {
    let function = choice((just("file("), just("url("), just("classpath("), just("required(")));
    let target = quoted()
        .ignored()
        .or(function.then(quoted().ignored().or(unquoted().ignored()).repeated()).ignored());
    let keyword = just("include").map_with(|_, extra| span(extra.span()));
    let whole = keyword.then_ignore(blanks()).then_ignore(target).validate(|at, _, errors| {
        let help = "copy the other file's settings here, or hand them in with `-i NAME=VALUE`";
        errors.emit(error_with_help(at, "`include` is unsupported", help));
    });
    whole.boxed()
}

fn entry<'a>(value: Rule<'a, Value>) -> Rule<'a, Option<Entry>> {
    let mark = choice((just("+=").to(true), one_of("=:").to(false)));
    // A line that starts another entry is no value for a key that is still being typed.
    let next_entry = blanks()
        .or_not()
        .then(line_end())
        .then(gap())
        .then(key())
        .then(blanks().or_not())
        .then(one_of("=:{"));
    let marked =
        gap().ignore_then(mark).then(next_entry.not().then(gap()).ignore_then(value.clone()).or_not());
    let object = gap().then(just('{').rewind()).ignore_then(value.clone()).map(|value| (false, Some(value)));
    let unmarked = blanks().or_not().then(value).or_not().map(|_| None);
    let whole = key().then(marked.or(object).map(Some).or(unmarked)).validate(|((key, key_span), rest), _, errors| {
        let key: Scalar = key?;
        let (appends, value) = rest.unwrap_or_default();
        let value = value.unwrap_or_else(|| {
            let help = "write `KEY = VALUE`; a value that holds a comma needs double quotes, as in `\"decimal(10, 2)\"`";
            errors.emit(error_with_help(key_span, format!("the key `{}` has no value", key.text), help));
            let span = Span { start: key_span.end, end: key_span.end };
            Value { parts: vec![Part { kind: PartKind::Broken, span }], span }
        });
        Some(Entry { key, key_span, appends, value })
    });
    whole.boxed()
}

/// An entry's key, or `None` if it is malformed, and its span.
fn key<'a>() -> Rule<'a, (Option<Scalar>, Span)> {
    let word = quoted().or(unquoted()).boxed();
    let others = blanks().or_not().then(word.clone()).repeated().collect::<Vec<_>>();
    let whole = word.then(others).map_with(|(first, others), extra| {
        let scalar = |part: Part| if let PartKind::Text(scalar) = part.kind { Some(scalar) } else { None };
        let span = if others.is_empty() { first.span } else { span(extra.span()) };
        let joined = others.into_iter().try_fold(String::new(), |text, (space, part)| {
            Some(text + space.unwrap_or_default() + &scalar(part)?.text)
        });
        let key = scalar(first).zip(joined).map(|(first, rest)| match &*rest {
            "" => first,
            _ => Scalar { text: format!("{}{rest}", first.text).into(), style: Style::Plain, tag: None },
        });
        (key, span)
    });
    whole.boxed()
}
