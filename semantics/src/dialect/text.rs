//! The text of a value, as Java gives it: for the console and expressions, and as JSON.

use std::io::Write;

use chrono::Timelike;
use clinker_plan::{Cell, Type};

use crate::text;

/// A null is no text, except inside a container.
#[inline]
pub fn shown(out: &mut Vec<u8>, cell: Cell<'_>, ty: &Type) {
    match (cell, ty) {
        (Cell::Float(value), _) => float(out, value),
        (Cell::DateTime(moment), _) => {
            text::scalar(out, cell, b'T');
            if moment.second() == 0 && moment.nanosecond() == 0 {
                out.truncate(out.len() - ":00".len());
            }
        }
        (Cell::Bytes(bytes), _) => {
            list(out, bytes.iter().map(|byte| Cell::Int(byte.cast_signed().into())), ty)
        }
        (Cell::Array(items), _) => list(out, items.iter().map(Cell::from), ty),
        (Cell::Map(fields), Type::Struct(_)) => list(out, fields.values().map(Cell::from), ty),
        (Cell::Map(_), _) => json(out, cell),
        _ => _ = text::scalar(out, cell, b'T'),
    }
}

fn list<'a>(out: &mut Vec<u8>, items: impl Iterator<Item = Cell<'a>>, ty: &Type) {
    out.push(b'[');
    joined(out, items, ", ", |out, index, item| match item {
        Cell::Null => out.extend_from_slice(b"null"),
        _ => shown(out, item, &ty.inner(index)),
    });
    out.push(b']');
}

pub fn joined<T>(
    out: &mut Vec<u8>,
    items: impl Iterator<Item = T>,
    separator: &str,
    write: impl Fn(&mut Vec<u8>, usize, T),
) {
    for (index, item) in items.enumerate() {
        out.extend_from_slice(if index > 0 { separator.as_bytes() } else { b"" });
        write(out, index, item);
    }
}

pub fn float(out: &mut Vec<u8>, value: f64) {
    if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        return text::json_float(out, value);
    }
    if !value.is_finite() {
        let word = if value.is_nan() {
            "NaN"
        } else if value > 0.0 {
            "Infinity"
        } else {
            "-Infinity"
        };
        return out.extend_from_slice(word.as_bytes());
    }
    let start = out.len();
    write!(out, "{value:E}").expect("memory takes any text");
    if let Some(at) = memchr::memchr2(b'.', b'E', &out[start..]).filter(|at| out[start + at] == b'E') {
        out.splice(start + at..start + at, *b".0");
    }
}

#[inline]
pub fn json(out: &mut Vec<u8>, cell: Cell<'_>) {
    match cell {
        Cell::Null => out.extend_from_slice(b"null"),
        Cell::String(text) => json_string(out, text),
        Cell::Float(value) if value.is_finite() => float(out, value),
        // JSON has no such number.
        Cell::Float(value) => quoted(out, |out| float(out, value)),
        Cell::Date(_) | Cell::DateTime(_) | Cell::Timestamp(_) | Cell::Time(_) | Cell::Bytes(_) => {
            quoted(out, |out| _ = text::scalar(out, cell, b'T'))
        }
        Cell::Array(items) => {
            out.push(b'[');
            joined(out, items.iter(), ",", |out, _, item| json(out, item.into()));
            out.push(b']');
        }
        Cell::Map(entries) => {
            out.push(b'{');
            joined(out, entries.iter(), ",", |out, _, (key, value)| {
                json_string(out, key);
                out.push(b':');
                json(out, value.into());
            });
            out.push(b'}');
        }
        Cell::Bool(_) | Cell::Int(_) | Cell::Decimal(_) | Cell::Numeral(_) => {
            _ = text::scalar(out, cell, b'T')
        }
    }
}

pub fn json_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("memory takes any text");
}

pub fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

pub fn to_string(cell: Cell<'_>, ty: &Type) -> String {
    let mut out = Vec::new();
    shown(&mut out, cell, ty);
    String::from_utf8(out).expect("the text of a value is UTF-8")
}

#[test]
fn floats_are_printed_as_in_java() {
    let texts = [2.0, -0.0, 0.001, 9999999.5, 1e7, -1.5e7, 1e-4, f64::INFINITY]
        .map(|value| to_string(Cell::Float(value), &Type::Float));
    assert_eq!(texts.join(" "), "2.0 -0.0 0.001 9999999.5 1.0E7 -1.5E7 1.0E-4 Infinity");
}
