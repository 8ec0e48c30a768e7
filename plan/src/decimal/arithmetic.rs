//! The five operators. Each tries three ways in turn: a few machine instructions for everyday amounts, then
//! `rust_decimal` for narrow operands, then 256 bits. `None` is a zero divisor, or more than 38 digits before the point.

use super::{Decimal, POWERS, wide};

type Narrow = rust_decimal::Decimal;

impl Decimal {
    /// A sum of narrow operands is rounded to stay narrow, if its whole part can.
    #[inline(always)]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.small_sum(other).or_else(|| self.narrow_or_wide(other, Narrow::checked_add, wide::add))
    }

    #[inline(always)]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    /// The sum for operands whose scale the plan knows, which is rounded only beyond 38 digits.
    #[inline(always)]
    pub fn exact_add(self, other: Self) -> Option<Self> {
        self.small_sum(other).or_else(|| wide::add(self, other))
    }

    #[inline(always)]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        self.small_product(other).or_else(|| self.narrow_or_wide(other, Narrow::checked_mul, wide::multiply))
    }

    #[inline]
    pub fn checked_div(self, other: Self) -> Option<Self> {
        self.narrow_or_wide(other, Narrow::checked_div, wide::divide)
    }

    #[inline]
    pub fn checked_rem(self, other: Self) -> Option<Self> {
        self.narrow_or_wide(other, Narrow::checked_rem, wide::remainder)
    }

    /// The sum, where it is plainly exact.
    #[inline(always)]
    fn small_sum(self, other: Self) -> Option<Self> {
        if self.scale() == other.scale() {
            // A sum that wraps is still far from narrow.
            let sum = Self { mantissa: self.mantissa().wrapping_add(other.mantissa()), ..self };
            return sum.is_narrow().then_some(sum);
        }
        // A narrow zero leaves the other operand's scale as it is.
        if (self.is_zero() || other.is_zero()) && self.is_narrow() && other.is_narrow() {
            return Some(if self.is_zero() { other } else { self });
        }
        let (short, long) = if self.scale() < other.scale() { (self, other) } else { (other, self) };
        let zeros = Some(long.scale() - short.scale()).filter(|&zeros| zeros <= 9)?;
        let aligned = i128::from(short.small_mantissa()?) * i128::from(POWERS[zeros as usize] as i64);
        Some(Self { mantissa: aligned + i128::from(long.small_mantissa()?), ..long })
    }

    /// The product, where it is one machine multiplication.
    #[inline(always)]
    fn small_product(self, other: Self) -> Option<Self> {
        let mantissa = i128::from(self.small_mantissa()?) * i128::from(other.small_mantissa()?);
        let product = Self { mantissa, scale: self.scale() + other.scale() };
        // A narrow zero product has no places.
        product.is_narrow().then_some(Self { mantissa, scale: product.scale() * u32::from(mantissa != 0) })
    }

    #[inline(never)]
    fn narrow_or_wide(
        self,
        other: Self,
        narrow: impl FnOnce(Narrow, Narrow) -> Option<Narrow>,
        wide: impl FnOnce(Self, Self) -> Option<Self>,
    ) -> Option<Self> {
        let result = self.to_narrow().zip(other.to_narrow()).and_then(|(a, b)| narrow(a, b));
        result.map(Self::from_narrow).or_else(|| wide(self, other))
    }
}
