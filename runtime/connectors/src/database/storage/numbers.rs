//! Whether a number column keeps a value. Digits are compared as text, which may be wider than our decimal.

use clinker_plan::{Cell, Type, Value};

use super::{Change, Fit, Storage, change, text_of, times};

const AS_NUMBER: &str =
    "if it is a number, declare or convert it as one first, and otherwise make the column a text column";
const WIDER: &str = "convert it to a float first, or make the column a decimal or text column";

pub fn fit(storage: &Storage, cell: Cell<'_>, buffer: &mut Vec<u8>) -> Fit {
    if let Cell::Bool(flag) = cell {
        let number = Cell::Int(flag.into());
        return fit(storage, number, buffer).map(|sent| sent.or(Some(number.into())));
    }
    let text = text_of(cell, buffer);
    let has_specials = matches!(storage, Storage::Float { .. } | Storage::Decimal { .. });
    match cell {
        Cell::Float(value) if !value.is_finite() && has_specials => return Ok(None),
        Cell::String("NaN" | "Infinity" | "-Infinity") if has_specials => return Ok(None),
        Cell::Int(_) | Cell::Decimal(_) => {}
        Cell::Float(value) if value.is_finite() => {}
        _ if is_plain(text) => {}
        Cell::Numeral(_) => {
            return change("round", "declare it a `decimal` or a `float`, or make the column a text column");
        }
        _ => return change("not keep", AS_NUMBER),
    }
    match *storage {
        Storage::Decimal { scale } => within_scale(text, scale).map(|()| None),
        Storage::Money { scale, point } => {
            within_scale(text, Some(scale))?;
            Ok((point != '.').then(|| text.replace('.', point.encode_utf8(&mut [0; 4])).into()))
        }
        Storage::Float { is_single, scale } => {
            within_scale(text, scale)?;
            match double(cell, text) {
                Some(value) if !is_single || fits_single(value, cell) => Ok(None),
                Some(_) => {
                    change("round", "make it a double or a decimal column, or round the value in a transform")
                }
                None => change("round", WIDER),
            }
        }
        _ => {
            within_scale(text, Some(0))?;
            let whole = text.split('.').next().unwrap_or(text);
            match (storage, whole.parse::<i64>()) {
                (Storage::Year, Ok(1..100)) => change("add a century to", "give the year four digits"),
                (Storage::Integer, _) if whole == text && !matches!(cell, Cell::Float(_)) => Ok(None),
                (_, Ok(value)) => Ok(Some(value.into())),
                _ => Ok(Some(whole.parse().map_or_else(|_| whole.into(), Value::Decimal))),
            }
        }
    }
}

/// We convert a number ourselves, as SQLite may not find the nearest double.
pub fn fit_affinity(is_real: bool, declared: Type, cell: Cell<'_>, buffer: &mut Vec<u8>) -> Fit {
    let text = match cell {
        Cell::String(_) if matches!(declared, Type::Date | Type::DateTime) => {
            return times::moment(cell).map(|_| None);
        }
        Cell::String(text) if !looks_numeric(text) => return Ok(None),
        Cell::String(text) if !is_plain(text) => return change("make a number of", AS_NUMBER),
        Cell::String(text) if !declared.is_number() && significant(text) != text => {
            return change("make a number of", AS_NUMBER);
        }
        Cell::Numeral(digits) if !is_plain(digits) => {
            return change("round", "declare it a `float`, or make the column `TEXT`");
        }
        Cell::String(_) | Cell::Int(_) | Cell::Decimal(_) | Cell::Numeral(_) => text_of(cell, buffer),
        _ => return Ok(None),
    };
    match (significant(text).parse::<i64>(), is_real) {
        (Ok(value), false) => Ok(Some(value.into())),
        _ => double(cell, text).map_or_else(
            || change("round", "convert it to a float first, or make the column `TEXT`"),
            |value| Ok(Some(value.into())),
        ),
    }
}

/// The least scale that holds a plain number: negative for a multiple of ten, and the least of all for zero.
pub fn places(number: &str) -> i32 {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    match (whole.trim_end_matches('0'), fraction.trim_end_matches('0')) {
        ("" | "-", "") => i32::MIN,
        (leading, "") => leading.len() as i32 - whole.len() as i32,
        (_, fraction) => fraction.len() as i32,
    }
}

fn within_scale(number: &str, scale: Option<i32>) -> Result<(), Change> {
    match scale.filter(|&scale| places(number) > scale) {
        Some(scale @ 0..) => change(
            "round",
            format!(
                "to ask for that, round it in a transform, or give a decimal `scale: {scale}` in the sink's `schema`"
            ),
        ),
        Some(_) => change("round", "to ask for that, round it in a transform"),
        None => Ok(()),
    }
}

/// Whether it is spelt as a database prints a number: with no padding, plus sign, exponent or leading zero.
fn is_plain(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let are_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    are_digits(whole) && are_digits(fraction) && (whole == "0" || !whole.starts_with('0')) && text != "-0"
}

/// Whether SQLite's numeric affinity would convert it.
fn looks_numeric(text: &str) -> bool {
    let text = text.trim_matches([' ', '\t', '\n', '\x0B', '\x0C', '\r']);
    text.bytes().any(|byte| byte.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

/// `number` without the zeros that end its fraction.
fn significant(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

/// The double that reads back as `cell`, whose text is `number`.
fn double(cell: Cell<'_>, number: &str) -> Option<f64> {
    let number = significant(number);
    let value: f64 = if let Cell::Float(value) = cell { return Some(value) } else { number.parse().ok()? };
    let is_same = match cell {
        Cell::Int(int) => value as i128 == i128::from(int),
        // A double holds any 15 digits.
        _ => number.len() <= 15 || text_of(Cell::Float(value), &mut Vec::new()) == number,
    };
    is_same.then_some(value)
}

/// A single reads back as its shortest digits, so 0.1 fits. A whole number must be held exactly.
fn fits_single(value: f64, cell: Cell<'_>) -> bool {
    let is_rounded_anyway = matches!(cell, Cell::Float(_)) || value.fract() != 0.0;
    f64::from(value as f32) == value
        || (is_rounded_anyway && zmij::Buffer::new().format(value as f32).parse() == Ok(value))
}

/// Whether each number of a JSON text is a 64-bit integer, or has digits that a double gives back.
pub fn json_fits_doubles(json: &str) -> bool {
    let (mut in_string, mut escaped) = (false, false);
    let ends_number = |character: char| {
        let was_in_string = in_string;
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        was_in_string || !matches!(character, '0'..='9' | '.' | 'e' | 'E' | '+' | '-')
    };
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    json.split(ends_number).filter(|number| number.len() > 15).all(|number| {
        number.parse::<i64>().is_ok()
            || number.parse::<u64>().is_ok()
            || number.parse::<f64>().is_ok_and(|value| digits(&format!("{value:e}")) == digits(number))
    })
}
