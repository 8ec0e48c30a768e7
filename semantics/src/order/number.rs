//! One key for ints, decimals and floats, by exact value.
//!
//! The first byte has the sign and the length of what follows: twice the whole part, plus one if there is a
//! fraction. The fraction comes two decimal places to a byte, again doubled and plus one if more follows.
//! What has more than 28 places, or is beyond 2^127, ends with the bits of the float at or below it, and then with its
//! digits unless it is that float.
//! A negative number has all but its first byte inverted.

use std::cmp::Ordering;

use clinker_plan::Decimal;

use super::key::invert;
use crate::convert::significand;
use crate::text::push_prefix;

const ZERO: u8 = 0x40;
/// In place of a length, for a float that no decimal reaches.
const HUGE: u8 = 17;
const NAN: u8 = ZERO + HUGE + 1;

const PLACES: u32 = Decimal::NARROW_SCALE;

#[inline(always)]
pub fn write_int(value: i64, out: &mut Vec<u8>) {
    // What `write_whole` gives, in 64 bits.
    if let 0..0x80_0000_0000_0000 = value {
        let doubled = (value as u64) << 1;
        let len = (u64::BITS - doubled.leading_zeros()).div_ceil(8);
        let key = u64::from(ZERO + len as u8) << 56 | doubled << (56 - 8 * len);
        return push_prefix(out, &key.to_be_bytes(), 1 + len as usize);
    }
    signed(value < 0, out, |out| write_whole(value.unsigned_abs().into(), false, out));
}

#[inline]
pub fn write_decimal(value: Decimal, out: &mut Vec<u8>) {
    let value = if value.scale() > PLACES { value.normalize() } else { value };
    if value.scale() > PLACES {
        return write_numeral(&value.to_string(), out);
    }
    let (mantissa, scale) = (value.mantissa().unsigned_abs(), value.scale());
    signed(value.is_sign_negative(), out, |out| match u64::try_from(mantissa) {
        Ok(mantissa) if scale <= HALF_PLACES => {
            let unit = POWERS[scale as usize];
            let fraction = mantissa % unit * POWERS[(HALF_PLACES - scale) as usize];
            write_parts((mantissa / unit).into(), [fraction, 0], false, out);
        }
        _ => {
            let unit = 10u128.pow(scale);
            write_parts(mantissa / unit, halves(mantissa % unit * 10u128.pow(PLACES - scale)), false, out);
        }
    });
}

pub fn write_float(value: f64, out: &mut Vec<u8>) {
    if value.is_nan() {
        return out.push(NAN);
    }
    let size = value.abs();
    signed(value < 0.0, out, |out| {
        if size >= (1u128 << 127) as f64 {
            out.push(ZERO + HUGE);
            return write_bits(size, false, out);
        }
        let (fraction, cut) = decimal_places(size.fract());
        write_parts(size as u128, halves(fraction), cut, out);
        if cut {
            write_bits(size, false, out);
        }
    });
}

/// `text` is a JSON number of any length.
pub fn write_numeral(text: &str, out: &mut Vec<u8>) {
    let (Some((digits, exponent)), Ok(nearest)) = (significand(text), text.parse::<f64>()) else {
        return out.push(NAN);
    };
    let point = digits.len() as i64 + exponent;
    let digit =
        |at: i64| usize::try_from(at).ok().and_then(|at| digits.get(at)).map_or(0, |&digit| digit.into());
    let number = |places: std::ops::Range<i64>| {
        places.fold(0, |sum: u128, at| sum.saturating_mul(10).saturating_add(digit(at)))
    };
    let whole = (point < 40).then(|| number(0..point)).filter(|&whole| whole < 1 << 127);
    let cut = exponent < -i64::from(PLACES);
    signed(text.starts_with('-'), out, |out| {
        match whole {
            Some(whole) => write_parts(whole, halves(number(point..point + i64::from(PLACES))), cut, out),
            None => out.push(ZERO + HUGE),
        }
        if cut || whole.is_none() {
            let size = nearest.abs();
            let order = compare_digits(&digits, point, size);
            write_bits(if order.is_lt() { size.next_down() } else { size }, order.is_ne(), out);
            if order.is_ne() {
                out.extend_from_slice(&(point ^ i64::MIN).to_be_bytes());
                out.extend(digits.iter().map(|digit| digit + 1).chain([0]));
            }
        }
    });
}

/// How the positive number with `point` of its `digits` before the point compares with a float.
fn compare_digits(digits: &[u8], point: i64, float: f64) -> Ordering {
    // No float has more significant digits than these.
    match significand(&format!("{float:.767e}")) {
        Some((own, _)) if own.is_empty() => Ordering::Greater,
        Some((own, exponent)) => (point, digits).cmp(&(own.len() as i64 + exponent, &own[..])),
        None => Ordering::Less,
    }
}

/// The bits of a float without its sign, and then a bit that says whether digits follow.
fn write_bits(size: f64, has_digits: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(&(size.to_bits() << 1 | u64::from(has_digits)).to_be_bytes());
}

/// The key of an int or a decimal from its plain text, without converting it. False if the text is too long.
#[inline]
pub fn write_printed(text: &[u8], out: &mut Vec<u8>) -> bool {
    if text.len() > 19 {
        return false;
    }
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let (mut whole, mut fraction) = (0u64, digits);
    while let Some(&digit @ b'0'..=b'9') = fraction.split_off_first() {
        whole = whole * 10 + u64::from(digit - b'0');
    }
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    signed(digits.len() < text.len(), out, |out| {
        write_whole(whole.into(), !fraction.is_empty(), out);
        while let Some(tens) = fraction.split_off_first() {
            let units = fraction.split_off_first().map_or(0, |units| units - b'0');
            out.push(((tens - b'0') * 10 + units) * 2 + u8::from(!fraction.is_empty()));
        }
    });
    true
}

/// Lets `write` append the key of a number's size, and mirrors that around zero if the number is negative.
#[inline]
fn signed(negative: bool, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    if negative {
        out[start] = 2 * ZERO - out[start];
        invert(&mut out[start + 1..]);
    }
}

/// `whole` is below 2^127.
#[inline]
fn write_whole(whole: u128, has_fraction: bool, out: &mut Vec<u8>) {
    let doubled = whole << 1 | u128::from(has_fraction);
    let len = (u128::BITS - doubled.leading_zeros()).div_ceil(8);
    if len == 16 {
        out.push(ZERO + 16);
        return out.extend_from_slice(&doubled.to_be_bytes());
    }
    let key = u128::from(ZERO + len as u8) << 120 | doubled << (120 - 8 * len);
    push_prefix(out, &key.to_be_bytes(), 1 + len as usize);
}

/// A fraction is kept as two numbers of this many places, for which 64-bit arithmetic is enough.
const HALF_PLACES: u32 = PLACES / 2;

const POWERS: [u64; HALF_PLACES as usize + 1] = {
    let mut powers = [1; HALF_PLACES as usize + 1];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

fn halves(places: u128) -> [u64; 2] {
    let unit = u128::from(POWERS[HALF_PLACES as usize]);
    [(places / unit) as u64, (places % unit) as u64]
}

/// `cut` says that the number has further places.
#[inline]
fn write_parts(whole: u128, [high, low]: [u64; 2], cut: bool, out: &mut Vec<u8>) {
    const LEADING_PAIR: u64 = POWERS[HALF_PLACES as usize - 2];
    write_whole(whole, high != 0 || low != 0 || cut, out);
    for (mut places, continues) in [(high, low != 0 || cut), (low, cut)] {
        for _ in 0..HALF_PLACES / 2 {
            if places == 0 && !continues {
                return;
            }
            let pair = (places / LEADING_PAIR) as u8;
            places = places % LEADING_PAIR * 100;
            out.push(pair * 2 + u8::from(places != 0 || continues));
        }
    }
}

/// The first 28 decimal places of a float in `0..1`, and whether it has more.
fn decimal_places(fraction: f64) -> (u128, bool) {
    if !fraction.is_normal() {
        return (0, fraction != 0.0);
    }
    // The float is `mantissa / 2^(1075 - exponent)`, and 10^28 is `5^28 * 2^28`. The product has 119 bits.
    let bits = fraction.to_bits();
    let (mantissa, exponent) = (bits & ((1 << 52) - 1) | 1 << 52, (bits >> 52) as u32);
    let scaled = u128::from(mantissa) * 5u128.pow(PLACES);
    let shift = 1075 - exponent - PLACES;
    (scaled.unbounded_shr(shift), scaled.trailing_zeros() < shift)
}
