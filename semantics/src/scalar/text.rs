//! Methods on strings, and the text form of values.

use std::ffi::OsStr;
use std::fmt::Write;
use std::iter;
use std::path::Path;

use clinker_plan::{Builtin, Cell, Value};

use crate::fault::{Fault, Outcome};

/// The longest result of `repeat`, `pad_left` and `pad_right`.
const MAX_GROWN_BYTES: usize = 10 << 20;

pub fn upper(text: &str, out: &mut String) {
    change_case(text, char::to_ascii_uppercase, char::to_uppercase, out);
}

pub fn lower(text: &str, out: &mut String) {
    // The one letter whose small form depends on its neighbours.
    if text.contains('Σ') {
        out.push_str(&text.to_lowercase());
    } else {
        change_case(text, char::to_ascii_lowercase, char::to_lowercase, out);
    }
}

#[inline]
fn change_case<I: Iterator<Item = char>>(
    text: &str,
    ascii: impl Fn(&char) -> char,
    other: impl Fn(char) -> I,
    out: &mut String,
) {
    for character in text.chars() {
        if character.is_ascii() { out.push(ascii(&character)) } else { out.extend(other(character)) }
    }
}

#[inline]
pub fn length(text: &str) -> usize {
    text.chars().count()
}

#[inline]
pub fn left(text: &str, count: usize) -> &str {
    let head = &text.as_bytes()[..count.min(text.len())];
    if head.is_ascii() {
        return &text[..head.len()];
    }
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

#[inline]
pub fn right(text: &str, count: usize) -> &str {
    text.char_indices().rev().take(count).last().map_or(&text[..0], |(start, _)| &text[start..])
}

#[inline]
pub fn substring(text: &str, start: Option<i64>, length: Option<i64>) -> &str {
    let natural = |number: Option<i64>| usize::try_from(number?).ok();
    let rest = &text[left(text, natural(start).unwrap_or(0)).len()..];
    natural(length).map_or(rest, |length| left(rest, length))
}

pub fn replace(text: &str, from: &str, to: &str, out: &mut String) {
    let mut copied = 0;
    for (start, _) in text.match_indices(from) {
        out.push_str(&text[copied..start]);
        out.push_str(to);
        copied = start + from.len();
        if out.len() > super::MAX_TEXT_BYTES {
            return;
        }
    }
    out.push_str(&text[copied..]);
}

pub fn pad(side: Builtin, text: &str, width: usize, fill: Option<&str>, out: &mut String) -> Outcome<()> {
    let fill = fill.and_then(|fill| fill.chars().next()).unwrap_or(' ');
    let missing = width.saturating_sub(length(text));
    check_growth(side, missing.saturating_mul(fill.len_utf8()).saturating_add(text.len()))?;
    let (before, after) = if side == Builtin::PadLeft { (missing, 0) } else { (0, missing) };
    out.extend(iter::repeat_n(fill, before));
    out.push_str(text);
    out.extend(iter::repeat_n(fill, after));
    Ok(())
}

pub fn repeat(text: &str, count: usize, out: &mut String) -> Outcome<()> {
    let total = text.len().saturating_mul(count);
    check_growth(Builtin::Repeat, total)?;
    out.push_str(&text[..text.len().min(total)]);
    while out.len() < total {
        out.extend_from_within(..out.len().min(total - out.len()));
    }
    Ok(())
}

fn check_growth(method: Builtin, bytes: usize) -> Outcome<()> {
    if bytes > MAX_GROWN_BYTES {
        let name = method.name();
        return Err(Fault::new(format!("`{name}` would give more than its limit of 10 MiB of text")));
    }
    Ok(())
}

pub fn concat(text: &str, others: &[Cell<'_>], out: &mut String) {
    out.push_str(text);
    others.iter().for_each(|&other| write(other, out));
}

pub fn join(items: &[Value], separator: &str, out: &mut String) {
    for (index, item) in items.iter().enumerate() {
        out.push_str(if index > 0 { separator } else { "" });
        write(item.into(), out);
        if out.len() > super::MAX_TEXT_BYTES {
            return;
        }
    }
}

/// Appends the text form of `cell`.
#[inline]
pub fn write(cell: Cell<'_>, out: &mut String) {
    if let Cell::String(text) = cell {
        return out.push_str(text);
    }
    // SAFETY: `scalar` only appends, and for all but a string it appends ASCII. Going by `fmt` instead takes
    // three times as long for a decimal.
    if !crate::text::scalar(unsafe { out.as_mut_vec() }, cell, b' ') {
        write!(out, "{}", Value::from(cell)).expect("a value formats into memory");
    }
}

/// What `debug` logs.
pub fn debug_line(value: Cell<'_>, label: Option<Cell<'_>>) -> String {
    let label = if let Some(Cell::String(label)) = label { label } else { "debug" };
    let mut line = format!("{label} = ");
    write(if let Cell::Null = value { Cell::String("null") } else { value }, &mut line);
    line
}

/// On Unix, `Path` splits text just as CXL does.
pub fn of_path<'a>(text: &'a str, part: impl FnOnce(&'a Path) -> Option<&'a OsStr>) -> Cell<'a> {
    part(Path::new(text)).and_then(OsStr::to_str).map_or(Cell::Null, Cell::String)
}
