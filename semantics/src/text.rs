//! The text of scalar values, printed without `fmt` in all but rare cases.

use std::fmt::Arguments;
use std::io::Write;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use clinker_plan::{Cell, Decimal};

use crate::encoding;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const EIGHT_DIGITS: u64 = 100_000_000;

/// Appends a scalar, with `between` between the date and time of a datetime. A null is no text.
/// Returns false, and appends nothing, for an array or a map.
#[inline(always)]
pub fn scalar(out: &mut Vec<u8>, cell: Cell<'_>, between: u8) -> bool {
    match cell {
        Cell::Null => {}
        Cell::Bool(value) => {
            push_prefix(out, if value { b"true " } else { b"false" }, 5 - usize::from(value));
        }
        Cell::Int(value) => int(out, value),
        Cell::Float(value) => float(out, value),
        Cell::Decimal(value) => decimal(out, value),
        Cell::String(value) | Cell::Numeral(value) => out.extend_from_slice(value.as_bytes()),
        Cell::Date(value) => date(out, value),
        Cell::DateTime(value) => date_time(out, value, between),
        Cell::Timestamp(value) => {
            date_time(out, value.utc(), b'T');
            out.push(b'Z');
        }
        Cell::Time(value) => time(out, value),
        Cell::Bytes(value) => encoding::push_base64(out, value),
        Cell::Array(_) | Cell::Map(_) => return false,
    }
    true
}

/// Appends the first `len` of `bytes`. A copy of fixed size is a move or two; any other is a call.
#[inline(always)]
pub fn push_prefix<const N: usize>(out: &mut Vec<u8>, bytes: &[u8; N], len: usize) {
    let end = out.len() + len;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

/// The eight digits of `value`, one to a byte, with the most significant in the lowest byte.
#[inline(always)]
fn digits(value: u64) -> u64 {
    // Each step halves every lane, dividing by multiplication.
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((twos - 10 * tens) << 8)
}

/// Appends digits `from..to` of the eight.
#[inline(always)]
fn push_digits(out: &mut Vec<u8>, digits: u64, from: u32, to: u32) {
    push_prefix(out, &((digits | ZEROS) >> (8 * from)).to_le_bytes(), (to - from) as usize);
}

#[inline(always)]
fn leading_zeros(digits: u64) -> u32 {
    digits.trailing_zeros() / 8
}

#[inline(always)]
fn int(out: &mut Vec<u8>, value: i64) {
    if !(0..EIGHT_DIGITS as i64).contains(&value) {
        return out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }
    let digits = digits(value as u64);
    push_digits(out, digits, leading_zeros(digits).min(7), 8);
}

#[inline(always)]
fn decimal(out: &mut Vec<u8>, value: Decimal) {
    let (size, scale) = (value.mantissa().unsigned_abs(), value.scale());
    if value.is_sign_negative() {
        out.push(b'-');
    }
    if size >= u128::from(EIGHT_DIGITS) || scale > 7 {
        return long_decimal(out, size, scale as usize);
    }
    let (digits, point) = (digits(size as u64), 8 - scale);
    push_digits(out, digits, leading_zeros(digits).min(point - 1), point);
    if scale > 0 {
        out.push(b'.');
        push_digits(out, digits, point, 8);
    }
}

fn long_decimal(out: &mut Vec<u8>, mantissa: u128, scale: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(mantissa) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(mantissa),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// The shortest digits that read back, with no exponent and no `.0`.
fn float(out: &mut Vec<u8>, value: f64) {
    if is_plain(value) {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(value);
        let text = text.strip_suffix(".0").unwrap_or(text);
        if text.len() < 16 || !can_tie(value) {
            return out.extend_from_slice(text.as_bytes());
        }
    }
    formatted(out, format_args!("{value}"));
}

/// A finite float as JSON has it: with a fraction, or else with a signed exponent.
pub fn json_float(out: &mut Vec<u8>, value: f64) {
    let start = out.len();
    if is_plain(value) {
        float(out, value);
        if !out[start..].contains(&b'.') {
            out.extend_from_slice(b".0");
        }
        return;
    }
    formatted(out, format_args!("{value:e}"));
    if let Some(at) = memchr::memrchr(b'e', &out[start..]).filter(|_| value.abs() > 1.0) {
        out.insert(start + at + 1, b'+');
    }
}

fn is_plain(value: f64) -> bool {
    value == 0.0 || (1e-5..1e16).contains(&value.abs())
}

/// Whether `value` can lie halfway between two shortest texts, where zmij and `Display` round differently.
/// That takes an exact expansion of at most 18 digits, and 27 binary places give at least 19.
fn can_tie(value: f64) -> bool {
    let bits = value.to_bits();
    let lowest_bit = ((bits >> 52) & 0x7FF) as i32 - 1075 + (bits | (1 << 52)).trailing_zeros() as i32;
    lowest_bit > -27
}

#[inline(always)]
fn date(out: &mut Vec<u8>, value: NaiveDate) {
    let Ok(year @ 0..=9999) = u32::try_from(value.year()) else {
        return formatted(out, format_args!("{value}"));
    };
    let [a, b, c, d, e, f, g, h] = ascii(year * 10_000 + value.month() * 100 + value.day());
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}

fn date_time(out: &mut Vec<u8>, value: NaiveDateTime, between: u8) {
    date(out, value.date());
    out.push(between);
    time(out, value.time());
}

#[inline]
fn time(out: &mut Vec<u8>, value: NaiveTime) {
    let [_, _, a, b, c, d, e, f] = clock(value);
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    let nanos = value.nanosecond() % 1_000_000_000;
    if nanos > 0 {
        let places = [(1_000_000, 3), (1_000, 6)].into_iter().find(|&(unit, _)| nanos.is_multiple_of(unit));
        out.extend_from_slice(&[b'.', b'0' + (nanos / 100_000_000) as u8]);
        push_prefix(out, &ascii(nanos % 100_000_000), places.map_or(9, |(_, places)| places) - 1);
    }
}

/// `20310304`.
pub fn compact_date(out: &mut Vec<u8>, value: NaiveDate) {
    match u32::try_from(value.year()) {
        Ok(year @ 0..=9999) => {
            out.extend_from_slice(&ascii(year * 10_000 + value.month() * 100 + value.day()))
        }
        _ => formatted(out, format_args!("{}", value.format("%Y%m%d"))),
    }
}

/// `20310304050607`.
pub fn compact_date_time(out: &mut Vec<u8>, value: NaiveDateTime) {
    compact_date(out, value.date());
    out.extend_from_slice(&clock(value.time())[2..]);
}

/// `00HHMMSS`. chrono holds a leap second as a second's worth of extra nanoseconds.
fn clock(value: NaiveTime) -> [u8; 8] {
    ascii(value.hour() * 10_000 + value.minute() * 100 + value.second() + value.nanosecond() / 1_000_000_000)
}

#[inline(always)]
fn ascii(value: u32) -> [u8; 8] {
    (digits(value.into()) | ZEROS).to_le_bytes()
}

#[cold]
fn formatted(out: &mut Vec<u8>, text: Arguments<'_>) {
    out.write_fmt(text).expect("a number or a date formats into memory");
}

/// A value from the data, fit for a message: on one line, and cut at 256 bytes.
pub fn excerpt(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(256)];
    let mut shown = escaped(kept);
    if kept.len() < text.len() {
        shown.push('…');
    }
    shown
}

/// `text` on one line, with nothing that a terminal would act on.
pub fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use clinker_plan::Value;

    use super::*;

    fn text(value: &Value) -> String {
        let mut out = Vec::new();
        assert!(scalar(&mut out, value.into(), b' '));
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn direct_printers_agree_with_display() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let int = rng.i64(..) >> rng.u32(..64);
            let nanos = rng.u32(..1_000_000_000);
            let moment = DateTime::from_timestamp(rng.i64(-70_000_000_000..270_000_000_000), 0).unwrap();
            let moment =
                moment.with_nanosecond(nanos - nanos % 10_u32.pow(rng.u32(..10))).unwrap().naive_utc();
            let values: [Value; 11] = [
                rng.bool().into(),
                int.into(),
                (int as f64 / 2_f64.powi(rng.i32(0..70))).into(),
                (int as f64 / 10_f64.powi(rng.i32(0..12))).into(),
                f64::from_bits(rng.u64(..)).into(),
                Decimal::from_i128_with_scale(rng.i128(..) >> rng.u32(1..128), rng.u32(..39) >> rng.u32(..3))
                    .into(),
                moment.date().into(),
                moment.into(),
                moment.time().into(),
                clinker_plan::Timestamp::from_utc(moment).into(),
                int.to_le_bytes()[..rng.usize(..9)].into(),
            ];
            for value in &values {
                assert_eq!(text(value), value.to_string());
            }
        }
    }

    #[test]
    fn a_leap_second_is_sixty() {
        let leap: NaiveDateTime = "2016-12-31T23:59:60.25".parse().unwrap();
        assert_eq!(text(&leap.into()), "2016-12-31 23:59:60.250");
    }

    #[test]
    fn json_floats_have_a_fraction_or_an_exponent() {
        let mut out = Vec::new();
        for value in [2.0, -0.0, 0.00001, 1.2e-6, 1e15, 1e16, -1.5e300] {
            json_float(&mut out, value);
            out.push(b' ');
        }
        assert_eq!(out, b"2.0 -0.0 0.00001 1.2e-6 1000000000000000.0 1e+16 -1.5e+300 ");
    }
}
