//! Arithmetic in 256 bits, which hold the exact sum or product of any two decimals. A result is rounded once.

use std::cmp::Ordering;

use ethnum::{I256, U256};

use super::{Decimal, POWERS, Rounding};

const MAX: u32 = Decimal::MAX_DIGITS;

#[inline(never)]
pub fn add(a: Decimal, b: Decimal) -> Option<Decimal> {
    let (a, b, scale) = aligned(a, b);
    let sum = a + b;
    rounded(sum.is_negative(), sum.unsigned_abs(), scale, false)
}

pub fn multiply(a: Decimal, b: Decimal) -> Option<Decimal> {
    let size = U256::new(a.magnitude()) * U256::new(b.magnitude());
    rounded(a.is_sign_negative() != b.is_sign_negative(), size, a.scale() + b.scale(), false)
}

/// An exact quotient has the least scale that is at least the dividend's less the divisor's.
pub fn divide(a: Decimal, b: Decimal) -> Option<Decimal> {
    let divisor = U256::new(b.magnitude());
    let mut size = U256::new(a.magnitude().checked_div(b.magnitude())?);
    let mut rest = U256::new(a.magnitude() % b.magnitude());
    let mut scale = a.scale() as i32 - b.scale() as i32;
    let least = scale.max(0) as u32;
    // Long division, 38 digits at a time, until it is exact or has a digit to round by.
    while (rest != U256::ZERO || scale < 0) && scale <= MAX as i32 && size < power(MAX) {
        let (digits, left) = (rest * power(MAX)).div_rem(divisor);
        (size, rest, scale) = (size * power(MAX) + digits, left, scale + MAX as i32);
    }
    let mut scale = u32::try_from(scale).ok()?;
    if rest == U256::ZERO {
        for zeros in [32, 16, 8, 4, 2, 1] {
            while scale >= least + zeros && size % power(zeros) == U256::ZERO {
                (size, scale) = (size / power(zeros), scale - zeros);
            }
        }
    }
    rounded(a.is_sign_negative() != b.is_sign_negative(), size, scale, rest != U256::ZERO)
}

pub fn remainder(a: Decimal, b: Decimal) -> Option<Decimal> {
    let (a, b, scale) = aligned(a, b);
    rounded(a.is_negative(), a.unsigned_abs().checked_rem(b.unsigned_abs())?, scale, false)
}

/// The two mantissas at the larger scale, and that scale.
fn aligned(a: Decimal, b: Decimal) -> (I256, I256, u32) {
    let scale = a.scale().max(b.scale());
    let widen = |value: Decimal| I256::new(value.mantissa()) * power(scale - value.scale()).as_i256();
    (widen(a), widen(b), scale)
}

/// `size` at the largest scale that fits, rounded half to even. `has_more` says that further digits follow it.
fn rounded(negative: bool, size: U256, scale: u32, has_more: bool) -> Option<Decimal> {
    let excess = if size < power(MAX) { 0 } else { (size / power(MAX)).as_u128().ilog10() + 1 };
    let cut = excess.max(scale.saturating_sub(MAX));
    let (mut kept, mut scale) = (size.as_u128(), scale.checked_sub(cut)?);
    if cut > 0 {
        let (whole, dropped) = size.div_rem(power(cut));
        let tail = if has_more { Ordering::Greater } else { Ordering::Equal };
        let against_half = (dropped + dropped).cmp(&power(cut)).then(tail);
        kept = whole.as_u128();
        kept += u128::from(Rounding::HalfEven.goes_up(negative, kept % 2 == 1, against_half));
    }
    if kept == POWERS[MAX as usize] {
        (kept, scale) = (kept / 10, scale.checked_sub(1)?);
    }
    Some(Decimal { mantissa: if negative { -(kept as i128) } else { kept as i128 }, scale })
}

/// Ten to the power of at most 76.
fn power(exponent: u32) -> U256 {
    match POWERS.get(exponent as usize) {
        Some(&power) => U256::new(power),
        None => power(MAX) * power(exponent - MAX),
    }
}
