//! Reads a decimal of up to 38 digits, as far as ours can hold it.

use clinker_plan::Digits;
use rust_decimal::Decimal;

const TOO_WIDE: &str =
    "it needs more than the 96 bits (about 28 digits) and 28 places that a decimal holds here";

/// `text` at the declared scale, rounded half to even; or with as many of its trailing zeros dropped as it takes
/// to fit. With no fixed `digits` it keeps the places that it was written with.
pub fn read(text: &str, digits: Digits) -> Result<Decimal, String> {
    let digits = digits.fixed();
    let (significant, places) = parts(text).ok_or("it is not a number")?;
    let scale = digits.map_or(places.clamp(0, 38), |(_, scale)| scale.into());
    let too_long = || match digits {
        Some((precision, scale)) => {
            format!("it has more than the {} digits before the point that its type allows", precision - scale)
        }
        None => TOO_WIDE.to_owned(),
    };
    let kept = if significant.is_empty() { 0 } else { significant.len() as i64 + scale - places };
    if kept > 38 {
        return Err(too_long());
    }
    let digit =
        |index: i64| usize::try_from(index).ok().and_then(|at| significant.get(at)).copied().unwrap_or(0);
    let mut mantissa = (0..kept).fold(0_i128, |sum, index| sum * 10 + i128::from(digit(index)));
    let beyond = significant.iter().skip((kept + 1).max(0) as usize).any(|&digit| digit > 0);
    mantissa += i128::from(digit(kept) > 5 || (digit(kept) == 5 && (beyond || mantissa % 2 == 1)));
    if digits.is_some_and(|(precision, _)| mantissa >= 10_i128.pow(precision)) {
        return Err(too_long());
    }
    let (mut mantissa, mut scale) = (if text.starts_with('-') { -mantissa } else { mantissa }, scale as u32);
    loop {
        match Decimal::try_from_i128_with_scale(mantissa, scale) {
            Ok(value) if digits.is_some() || places <= 38 => return Ok(value),
            Err(_) if scale > 0 && mantissa % 10 == 0 => (mantissa, scale) = (mantissa / 10, scale - 1),
            _ => return Err(TOO_WIDE.to_owned()),
        }
    }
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
