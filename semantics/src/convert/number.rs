//! The text of ints, floats and decimals.

use std::borrow::Cow;
use std::num::IntErrorKind;

use clinker_plan::Decimal;

use super::mismatch::Cause;

pub fn int(text: &str) -> Result<i64, Cause> {
    // Three zeros are refused because `7.000` may well mean seven thousand.
    let digits = text.strip_suffix(".0").or_else(|| text.strip_suffix(".00")).unwrap_or(text);
    digits.parse().map_err(|error: std::num::ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => Cause::Range,
        _ => Cause::Syntax,
    })
}

pub fn float(text: &str) -> Result<f64, Cause> {
    // The standard parser also takes `inf` and `NaN`.
    if !split_sign(text).1.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return Err(Cause::Syntax);
    }
    let value: f64 = text.parse().map_err(|_| Cause::Syntax)?;
    if value.is_finite() { Ok(value) } else { Err(Cause::Range) }
}

pub fn exact_float(int: i64) -> Result<f64, Cause> {
    let float = int as f64;
    if float as i128 == i128::from(int) { Ok(float) } else { Err(Cause::Inexact) }
}

/// The int that a number in any notation equals exactly.
pub fn whole(text: &str) -> Result<i64, Cause> {
    let written = Written::parse(text)?;
    let zeros = written.digits().rev().take_while(|&digit| digit == 0).count();
    let significant = written.digits().count() - zeros;
    if significant == 0 {
        return Ok(0);
    }
    if written.places() > zeros as i64 {
        return Err(Cause::Fraction);
    }
    written.at_scale(0)?.small_mantissa().ok_or(Cause::Range)
}

/// With the places written, or rounded half to even to `scale`.
pub fn decimal(text: &str, scale: Option<u32>) -> Result<Decimal, Cause> {
    let text = without_underscores(text)?;
    let written = Written::parse(&text)?;
    written.at_scale(scale.unwrap_or(written.places().clamp(0, u32::MAX.into()) as u32))
}

/// Digits after an optional sign, of which the last `places` are the fraction.
pub fn implied(text: &str, places: u32) -> Result<Decimal, Cause> {
    let (sign, digits) = split_sign(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Cause::Implied);
    }
    let written =
        Written { negative: sign == "-", whole: digits, fraction: "", exponent: -i64::from(places) };
    written.at_scale(places)
}

/// Brings `value` to `scale` places, rounding half to even, and checks its `precision`.
pub fn fit(value: Decimal, precision: Option<u32>, scale: Option<u32>) -> Result<Decimal, Cause> {
    let value = value.with_scale(scale.unwrap_or(value.scale())).ok_or(Cause::Range)?;
    match precision.filter(|&precision| !value.fits_precision(precision)) {
        Some(precision) => Err(Cause::Precision { digits: value.digits(), precision }),
        None => Ok(value),
    }
}

/// The digits of a number from its first to its last that is not zero, and the power of ten of the last.
pub fn significand(text: &str) -> Option<(Vec<u8>, i64)> {
    let written = Written::parse(text).ok()?;
    let mut digits: Vec<u8> = written.digits().skip_while(|&digit| digit == 0).collect();
    let zeros = digits.iter().rev().take_while(|&&digit| digit == 0).count();
    digits.truncate(digits.len() - zeros);
    let exponent = if digits.is_empty() { 0 } else { zeros as i64 - written.places() };
    Some((digits, exponent))
}

/// A number taken apart: an optional sign, digits around an optional point, an optional exponent.
struct Written<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Written<'a> {
    fn parse(text: &'a str) -> Result<Self, Cause> {
        let (sign, unsigned) = split_sign(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let (exponent_sign, exponent) = split_sign(exponent);
        let all_digits =
            [whole, fraction, exponent].iter().all(|part| part.bytes().all(|b| b.is_ascii_digit()));
        if !all_digits || exponent.is_empty() || (whole.is_empty() && fraction.is_empty()) {
            return Err(Cause::Syntax);
        }
        let exponent = i64::from(exponent.parse().unwrap_or(u32::MAX));
        let exponent = if exponent_sign == "-" { -exponent } else { exponent };
        Ok(Self { negative: sign == "-", whole, fraction, exponent })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + Clone {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// How many of the digits follow the point; negative if zeros are still to be added.
    fn places(&self) -> i64 {
        self.fraction.len() as i64 - self.exponent
    }

    fn at_scale(&self, scale: u32) -> Result<Decimal, Cause> {
        Decimal::from_digits(self.negative, self.digits(), self.places(), scale).ok_or(Cause::Range)
    }
}

fn without_underscores(text: &str) -> Result<Cow<'_, str>, Cause> {
    if !text.contains('_') {
        return Ok(text.into());
    }
    let mut kept = String::with_capacity(text.len());
    for character in text.chars() {
        if character != '_' {
            kept.push(character);
        } else if !kept.ends_with(|last: char| last.is_ascii_digit()) {
            return Err(Cause::Syntax);
        }
    }
    Ok(kept.into())
}

pub fn split_sign(text: &str) -> (&str, &str) {
    text.split_at(usize::from(text.starts_with(['+', '-'])))
}
