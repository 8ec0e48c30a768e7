//! Reads a decimal as a job or a database declares it.

use clinker_plan::{Decimal, Digits};

const TOO_WIDE: &str = "it needs more than a decimal's 38 digits or places";

/// `text` at the declared scale, rounded half to even. With no fixed `digits` it keeps the places that it was written
/// with, but for any trailing zeros that do not fit.
pub fn read(text: &str, digits: Digits) -> Result<Decimal, String> {
    let (significant, places) = parts(text).ok_or("it is not a number")?;
    let at = |scale| Decimal::from_digits(text.starts_with('-'), significant.iter().copied(), places, scale);
    if let Some((precision, scale)) = digits.fixed() {
        return at(scale).filter(|value| value.fits_precision(precision)).ok_or_else(|| {
            format!("it has more than the {} digits before the point that its type allows", precision - scale)
        });
    }
    let whole = if significant.is_empty() { 0 } else { (significant.len() as i64 - places).max(0) };
    let scale = places.min(i64::from(Decimal::MAX_DIGITS) - whole).max(0);
    let is_exact = significant.iter().rev().take((places - scale).max(0) as usize).all(|&digit| digit == 0);
    at(scale as u32).filter(|_| is_exact).ok_or_else(|| TOO_WIDE.to_owned())
}

/// The digits from the first that is not zero, and how many places follow the point.
fn parts(text: &str) -> Option<(Vec<u8>, i64)> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let written = || whole.bytes().chain(fraction.bytes());
    if written().next().is_none() || !written().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = written().map(|byte| byte - b'0').skip_while(|&digit| digit == 0).collect();
    Some((significant, fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?)))
}
