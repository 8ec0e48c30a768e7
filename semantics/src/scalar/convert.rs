//! The `to_` and `try_` methods. A conversion gives `None` for what it cannot take, null included.

use std::fmt::Write;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use clinker_plan::{Cell, Decimal, Type, Value};

use super::compiled::Compiled;
use super::{Output, text, type_name};
use crate::convert::pattern;
use crate::fault::{Fault, Outcome};
use crate::text::excerpt;

type Converted = Option<Cell<'static>>;

pub fn or_null(converted: Converted) -> Cell<'static> {
    converted.unwrap_or(Cell::Null)
}

/// The converted value. A null stays null, and any other value that did not convert is a fault.
#[inline]
pub fn or_fail(from: Cell<'_>, to: Type, converted: Converted) -> Outcome<Cell<'static>> {
    match (converted, from) {
        (Some(cell), _) => Ok(cell),
        (None, Cell::Null) => Ok(Cell::Null),
        (None, _) => Err(failure(from, to)),
    }
}

#[cold]
fn failure(from: Cell<'_>, to: Type) -> Box<Fault> {
    let value = Value::from(from).to_string();
    let advice = match (from, to) {
        (Cell::Timestamp(_), Type::Date | Type::DateTime | Type::Time) => "call `in_zone(ZONE)` first, or ",
        (Cell::Date(_) | Cell::DateTime(_), Type::Timestamp) => "call `at_zone(ZONE)` instead, or ",
        (Cell::String(_), Type::Timestamp) => "it needs a date, a time, and `Z` or an offset, or else ",
        _ => "",
    };
    let to = if to == Type::DateTime { "datetime" } else { to.name() };
    let (from, shown) = (type_name(from), excerpt(&value));
    let mut fault = Fault::new(format!(
        "cannot convert the {from} `{shown}` to {to}; {advice}`try_{to}()` would give null"
    ));
    fault.value = value;
    fault
}

pub fn int(from: Cell<'_>) -> Converted {
    const LIMIT: f64 = -(i64::MIN as f64);
    let value = match from {
        Cell::Int(value) => value,
        Cell::Bool(value) => value.into(),
        Cell::Float(value) if (-LIMIT..LIMIT).contains(&value) => value as i64,
        Cell::Numeral(digits) => return int(Cell::Decimal(read_decimal(digits)?)),
        Cell::Decimal(value) => value.trunc().mantissa().try_into().ok()?,
        Cell::String(text) => text.parse().ok()?,
        _ => return None,
    };
    Some(Cell::Int(value))
}

pub fn float(from: Cell<'_>) -> Converted {
    let value = match from {
        Cell::Float(value) => value,
        Cell::Int(value) => value as f64,
        // Both operands are exact doubles, so the one division gives the nearest.
        Cell::Decimal(value) if value.mantissa().unsigned_abs() < 1 << 53 && value.scale() <= 18 => {
            value.mantissa() as i64 as f64 / 10_i64.pow(value.scale()) as f64
        }
        Cell::Decimal(value) => format!("{}e-{}", value.mantissa(), value.scale()).parse().ok()?,
        Cell::String(text) | Cell::Numeral(text) => text.parse().ok()?,
        _ => return None,
    };
    Some(Cell::Float(value))
}

pub fn decimal(from: Cell<'_>) -> Converted {
    let value = match from {
        Cell::Decimal(value) => value,
        Cell::Int(value) => value.into(),
        Cell::Float(value) => Decimal::from_f64_retain(value)?,
        Cell::String(text) | Cell::Numeral(text) => read_decimal(text)?,
        _ => return None,
    };
    Some(Cell::Decimal(value))
}

/// `to_decimal(precision, scale)`. `buffer` is room for a float's digits.
pub fn sized_decimal(from: Cell<'_>, precision: u32, scale: u32, buffer: &mut String) -> Converted {
    let read = |text: &str| {
        let (digits, whole) = decimal_digits(text)?;
        Decimal::from_digits(text.starts_with('-'), digits.clone(), digits.count() as i64 - whole, scale)
    };
    let value = match from {
        Cell::Decimal(value) => value.with_scale(scale)?,
        Cell::Int(value) => Decimal::from(value).with_scale(scale)?,
        Cell::Float(value) => read(shortest_digits(value, buffer))?,
        Cell::String(text) | Cell::Numeral(text) => read(text)?,
        _ => return None,
    };
    value.fits_precision(precision).then_some(Cell::Decimal(value))
}

#[cold]
pub fn does_not_fit(from: Cell<'_>, precision: u32, scale: u32) -> Box<Fault> {
    let value = Value::from(from).to_string();
    let mut fault = Fault::new(format!(
        "cannot convert the {} `{}` to a decimal of {precision} digits, {scale} of them places; \
         `try_decimal({precision}, {scale})` would give null",
        type_name(from),
        excerpt(&value)
    ));
    fault.value = value;
    fault
}

/// The digits of a float's text form, with an exponent: `-1.005e0`.
pub fn shortest_digits(value: f64, buffer: &mut String) -> &str {
    buffer.clear();
    write!(buffer, "{value:e}").expect("a float formats into memory");
    buffer
}

/// Text that is narrow once it has lost some places is rounded so. Any other keeps as many as fit 38 digits.
fn read_decimal(text: &str) -> Option<Decimal> {
    let (digits, whole) = decimal_digits(text)?;
    let negative = text.starts_with('-');
    if let Some((size, scale)) = fit_narrow(digits.clone(), -whole) {
        return Some(Decimal::from_i128_with_scale(if negative { -size } else { size }, scale));
    }
    let places = digits.clone().count() as i64 - whole;
    let mut scales = (0..=places.clamp(0, Decimal::MAX_SCALE.into()) as u32).rev();
    scales.find_map(|scale| Decimal::from_digits(negative, digits.clone(), places, scale))
}

/// The digits of a number, and how many of them come before the point.
fn decimal_digits(text: &str) -> Option<(impl Iterator<Item = u8> + Clone, i64)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (number, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i32>().ok()?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut written = whole.bytes().chain(fraction.bytes());
    if !(written.next()?.is_ascii_digit() && written.all(|byte| byte.is_ascii_digit() || byte == b'_')) {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit).map(|digit| digit - b'0');
    let before_point = whole.bytes().filter(u8::is_ascii_digit).count() as i64 + i64::from(exponent);
    Some((digits, before_point))
}

/// The mantissa and scale of as many `digits` as fit 96 bits and 28 places, rounded half up. Each digit taken
/// adds one to `scale`.
fn fit_narrow(digits: impl Iterator<Item = u8>, mut scale: i64) -> Option<(i128, u32)> {
    const MAX_MANTISSA: i128 = (1 << 96) - 1;
    const MAX_SCALE: i64 = Decimal::NARROW_SCALE as i64;
    let mut mantissa = 0;
    for digit in digits {
        let longer = mantissa * 10 + i128::from(digit);
        if scale >= MAX_SCALE || longer > MAX_MANTISSA {
            if scale < 0 {
                return None;
            }
            mantissa += i128::from(digit >= 5 && scale <= MAX_SCALE);
            if mantissa > MAX_MANTISSA && scale > 0 {
                (mantissa, scale) = ((mantissa + 5) / 10, scale - 1);
            }
            break;
        }
        (mantissa, scale) = (longer, scale + 1);
    }
    // Any but a zero is too large long before 38 more places.
    let zeros = (-scale).clamp(0, 38) as u32;
    let mantissa = mantissa.checked_mul(10_i128.pow(zeros)).filter(|&mantissa| mantissa <= MAX_MANTISSA)?;
    Some((mantissa, scale.clamp(0, MAX_SCALE) as u32))
}

pub fn boolean(from: Cell<'_>) -> Converted {
    let among = |text: &str, words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let value = match from {
        Cell::Bool(value) => value,
        Cell::Int(value) => value != 0,
        Cell::String(text) if among(text, ["true", "yes", "1"]) => true,
        Cell::String(text) if among(text, ["false", "no", "0"]) => false,
        _ => return None,
    };
    Some(Cell::Bool(value))
}

/// A format that is not valid fails the record, even under `try_date`.
pub fn date(from: Cell<'_>, format: Option<&str>, compiled: &mut Compiled) -> Outcome<Converted> {
    Ok(match (from, format) {
        (Cell::Date(date), _) => Some(Cell::Date(date)),
        (Cell::DateTime(moment), _) => Some(Cell::Date(moment.date())),
        (Cell::String(text), None) => {
            plain_date(text).or_else(|| text.parse().ok().filter(|_| has_whole_year(text))).map(Cell::Date)
        }
        (Cell::String(text), Some(format)) => read_by(text, format, Type::Date, compiled)?,
        _ => None,
    })
}

pub fn date_time(from: Cell<'_>, format: Option<&str>, compiled: &mut Compiled) -> Outcome<Converted> {
    Ok(match (from, format) {
        (Cell::DateTime(moment), _) => Some(Cell::DateTime(moment)),
        (Cell::Date(date), _) => Some(Cell::DateTime(date.and_time(NaiveTime::MIN))),
        (Cell::String(text), None) if has_whole_year(text) => {
            text.parse().ok().or_else(|| with_offset(text)).map(Cell::DateTime)
        }
        (Cell::String(text), Some(format)) => read_by(text, format, Type::DateTime, compiled)?,
        _ => None,
    })
}

/// chrono would read `31-04-09` as a day of the year 31. A year beyond four digits is written with a sign.
fn has_whole_year(text: &str) -> bool {
    pattern::starts_with_year(text.trim_start().trim_start_matches(['+', '-']))
}

/// In UTC. chrono would also take a space for the `T`.
fn with_offset(text: &str) -> Option<NaiveDateTime> {
    let moment: DateTime<FixedOffset> = text.parse().ok()?;
    (text.contains('T') && !text.contains("UTC")).then(|| moment.naive_utc())
}

/// `2031-04-09`, which chrono's parser takes ten times as long to read.
fn plain_date(text: &str) -> Option<NaiveDate> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text.as_bytes() else { return None };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
    };
    NaiveDate::from_ymd_opt(number(&[a, b, c, d])? as i32, number(&[e, f])?, number(&[g, h])?)
}

fn read_by(text: &str, format: &str, ty: Type, compiled: &mut Compiled) -> Outcome<Converted> {
    Ok(match pattern::read_items(text, compiled.parse_format(format)?.iter(), ty) {
        Some(Value::Date(date)) => Some(Cell::Date(date)),
        Some(Value::DateTime(moment)) => Some(Cell::DateTime(moment)),
        _ => None,
    })
}

pub fn string<'a>(from: Cell<'a>, out: &'a mut Output) -> Outcome<Cell<'a>> {
    match from {
        Cell::Null | Cell::String(_) => Ok(from),
        _ => out.written(|out| text::write(from, out)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_the_scale_written() {
        let cases = [
            ("1.50", "1.50"),
            ("-1.50e1", "-15.0"),
            ("+1_000e3", "1000000"),
            (".5", "0.5"),
            ("5.", "5"),
            ("15E-3", "0.015"),
            ("0e2000000000", "0"),
            ("5e-29", "0.0000000000000000000000000001"),
            ("5e-30", "0.0000000000000000000000000000"),
            ("7922816251426433759354395033.56", "7922816251426433759354395034"),
            ("79228162514264337593543950336.50", "79228162514264337593543950336.50"),
        ];
        for (text, expected) in cases {
            assert_eq!(
                read_decimal(text).map(|value| value.to_string()).as_deref(),
                Some(expected),
                "{text}"
            );
        }
        for text in ["", ".", "_1", "1e", "e1", " 1", "--1", "1.2.3", "1e38"] {
            assert_eq!(read_decimal(text), None, "{text}");
        }
    }
}
