//! Exact numbers of up to 38 digits.
//!
//! A decimal is an integer and a scale, so a column whose values share a scale can hold the integers alone. One that
//! fits 96 bits and 28 places is *narrow*. The results of arithmetic on narrow operands, scales included, are those of
//! `rust_decimal`, and are part of the language.

mod arithmetic;
mod rounding;
mod text;
mod wide;

use std::cmp::Ordering;
use std::ops::Neg;

use serde::{Deserialize, Serialize};

pub use rounding::Rounding;

/// `mantissa / 10^scale`. Equality and order go by value: `2.50 == 2.5`.
///
/// It is packed to 20 bytes, so that it fits beside the tag of a [`Value`](crate::Value).
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(into = "(i128, u32)", try_from = "(i128, u32)")]
#[repr(C, packed(4))]
pub struct Decimal {
    scale: u32,
    mantissa: i128,
}

/// The number has more than 38 digits or places, or the text is no number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InvalidDecimal;

const POWERS: [u128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

impl Decimal {
    pub const MAX_DIGITS: u32 = 38;
    pub const MAX_SCALE: u32 = 38;
    /// The most places of a narrow decimal.
    pub const NARROW_SCALE: u32 = rust_decimal::Decimal::MAX_SCALE;
    pub const ZERO: Self = Self::new(0, 0);
    pub const ONE: Self = Self::new(1, 0);

    /// `scale` is at most [`MAX_SCALE`](Self::MAX_SCALE).
    #[inline(always)]
    pub const fn new(mantissa: i64, scale: u32) -> Self {
        debug_assert!(scale <= Self::MAX_SCALE);
        Self { mantissa: mantissa as i128, scale }
    }

    /// Panics beyond 38 digits or places.
    pub fn from_i128_with_scale(mantissa: i128, scale: u32) -> Self {
        Self::try_from_i128_with_scale(mantissa, scale).expect("the caller has counted the digits")
    }

    #[inline]
    pub fn try_from_i128_with_scale(mantissa: i128, scale: u32) -> Result<Self, InvalidDecimal> {
        let fits = mantissa.unsigned_abs() < POWERS[Self::MAX_DIGITS as usize] && scale <= Self::MAX_SCALE;
        if fits { Ok(Self { mantissa, scale }) } else { Err(InvalidDecimal) }
    }

    /// The binary value of a float, to as many digits as a narrow decimal holds. A larger float is whole, and exact.
    pub fn from_f64_retain(value: f64) -> Option<Self> {
        let wide = || Self::try_from_i128_with_scale(value as i128, 0).ok().filter(|_| value.is_finite());
        rust_decimal::Decimal::from_f64_retain(value).map(Self::from_narrow).or_else(wide)
    }

    #[inline(always)]
    pub const fn mantissa(self) -> i128 {
        self.mantissa
    }

    /// The mantissa, if 64 bits hold it.
    #[inline(always)]
    pub fn small_mantissa(self) -> Option<i64> {
        i64::try_from(self.mantissa()).ok()
    }

    #[inline(always)]
    pub const fn scale(self) -> u32 {
        self.scale
    }

    /// How many digits the mantissa has. Zero has none.
    pub fn digits(self) -> u32 {
        self.magnitude().checked_ilog10().map_or(0, |log| log + 1)
    }

    /// Whether the mantissa has at most `precision` digits.
    #[inline]
    pub fn fits_precision(self, precision: u32) -> bool {
        POWERS.get(precision as usize).is_none_or(|&limit| self.magnitude() < limit)
    }

    /// Whether it fits 96 bits and 28 places.
    #[inline(always)]
    pub fn is_narrow(self) -> bool {
        self.magnitude() >> 96 == 0 && self.scale() <= Self::NARROW_SCALE
    }

    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.mantissa() == 0
    }

    /// Zero has no sign.
    #[inline(always)]
    pub fn is_sign_negative(self) -> bool {
        self.mantissa() < 0
    }

    pub fn is_integer(self) -> bool {
        self.scale() == 0 || self.magnitude().is_multiple_of(POWERS[self.scale() as usize])
    }

    #[inline]
    pub fn abs(self) -> Self {
        Self { mantissa: self.mantissa().abs(), ..self }
    }

    /// The same value with no trailing zeros in its fraction.
    pub fn normalize(self) -> Self {
        let (mut mantissa, mut scale) = (self.mantissa(), self.scale());
        while scale > 0 {
            let tenth = i64::try_from(mantissa).map_or_else(|_| mantissa / 10, |small| (small / 10).into());
            if tenth * 10 != mantissa {
                break;
            }
            (mantissa, scale) = (tenth, scale - 1);
        }
        Self { mantissa, scale }
    }

    #[inline(always)]
    fn magnitude(self) -> u128 {
        self.mantissa().unsigned_abs()
    }

    /// The mantissa with `zeros` more zeros, if that has at most 38 digits.
    #[inline]
    fn shifted(self, zeros: u32) -> Option<i128> {
        let room = Self::MAX_DIGITS.checked_sub(zeros)?;
        self.fits_precision(room).then(|| self.mantissa() * POWERS[zeros as usize] as i128)
    }

    #[inline]
    fn to_narrow(self) -> Option<rust_decimal::Decimal> {
        rust_decimal::Decimal::try_from_i128_with_scale(self.mantissa(), self.scale()).ok()
    }

    #[inline]
    fn from_narrow(value: rust_decimal::Decimal) -> Self {
        Self { mantissa: value.mantissa(), scale: value.scale() }
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // What outgrows 38 digits on the way to the other's scale is the larger in size.
        let against = |short: Self, long: Self| match short.shifted(long.scale() - short.scale()) {
            Some(aligned) => aligned.cmp(&long.mantissa()),
            None => short.mantissa().cmp(&0),
        };
        match self.scale().cmp(&other.scale()) {
            Ordering::Equal => self.mantissa().cmp(&other.mantissa()),
            Ordering::Less => against(*self, *other),
            Ordering::Greater => against(*other, *self).reverse(),
        }
    }
}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Neg for Decimal {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self { mantissa: -self.mantissa(), ..self }
    }
}

macro_rules! decimal_from {
    ($($int:ty),*) => {$(
        impl From<$int> for Decimal {
            #[inline(always)]
            fn from(value: $int) -> Self {
                Self { mantissa: value.into(), scale: 0 }
            }
        }
    )*};
}

decimal_from!(i32, u32, i64, u64);

impl From<Decimal> for (i128, u32) {
    fn from(value: Decimal) -> Self {
        (value.mantissa(), value.scale())
    }
}

impl TryFrom<(i128, u32)> for Decimal {
    type Error = InvalidDecimal;

    fn try_from((mantissa, scale): (i128, u32)) -> Result<Self, InvalidDecimal> {
        Self::try_from_i128_with_scale(mantissa, scale)
    }
}
