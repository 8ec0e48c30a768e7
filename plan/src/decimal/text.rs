//! A decimal from its digits, and as text.

use std::fmt::{self, Debug, Display, Formatter};
use std::str::FromStr;

use super::{Decimal, InvalidDecimal, POWERS, Rounding};

impl Decimal {
    /// The number whose `digits`, any number of them and each from 0 to 9, end `places` after the point; rounded half to
    /// even to exactly `scale` places. `None` if that takes more than 38 digits or places.
    pub fn from_digits(
        negative: bool,
        mut digits: impl Iterator<Item = u8> + Clone,
        places: i64,
        scale: u32,
    ) -> Option<Self> {
        let surplus = places - i64::from(scale);
        let count = if surplus > 0 { digits.clone().count() as i64 - surplus } else { i64::MAX };
        let mut size: u128 = 0;
        for digit in digits.by_ref().take(count.max(0) as usize) {
            size = Some(size).filter(|&size| size < POWERS[37])? * 10 + u128::from(digit);
        }
        if let Some(next) = digits.next().filter(|_| count >= 0) {
            let against_half = next.cmp(&5).then_with(|| digits.max().unwrap_or(0).cmp(&0));
            size += u128::from(Rounding::HalfEven.goes_up(negative, size % 2 == 1, against_half));
        }
        let value = Self::try_from_i128_with_scale(size as i128, scale).ok()?;
        let zeros = if value.is_zero() { 0 } else { u32::try_from((-surplus).max(0)).ok()? };
        let value = Self { mantissa: value.shifted(zeros)?, scale };
        Some(if negative { -value } else { value })
    }
}

/// An optional sign, and digits around an optional point. Nothing is rounded.
impl FromStr for Decimal {
    type Err = InvalidDecimal;

    #[inline]
    fn from_str(text: &str) -> Result<Self, InvalidDecimal> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes();
        let (mut size, mut point) = (0_u128, None);
        for (at, &byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' if size < POWERS[37] => size = size * 10 + u128::from(byte - b'0'),
                b'.' if point.is_none() => point = Some(at),
                _ => return Err(InvalidDecimal),
            }
        }
        let places = point.map_or(0, |at| unsigned.len() - at - 1);
        if unsigned.len() == usize::from(point.is_some()) || places > Self::MAX_SCALE as usize {
            return Err(InvalidDecimal);
        }
        let value = Self { mantissa: size as i128, scale: places as u32 };
        Ok(if text.starts_with('-') { -value } else { value })
    }
}

/// With exactly `scale` places.
impl Display for Decimal {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (size, places) = (self.magnitude(), self.scale() as usize);
        write!(out, "{}{}", if self.is_sign_negative() { "-" } else { "" }, size / POWERS[places])?;
        if places > 0 { write!(out, ".{:0places$}", size % POWERS[places]) } else { Ok(()) }
    }
}

impl Debug for Decimal {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, out)
    }
}

impl Display for InvalidDecimal {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str("not a decimal of at most 38 digits")
    }
}
