//! Exact arithmetic on ints, decimals and floats together. Each is an integer times powers of two and of ten, and so
//! are their sums and products. Only a final quotient is rounded.

use std::ops::{Add, Mul, Sub};

use clinker_plan::Cell;
use num_bigint::{BigInt, Sign};

/// The number `mantissa * 2^twos / 10^scale`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scaled<M = BigInt> {
    pub mantissa: M,
    pub twos: i32,
    pub scale: u32,
}

/// One value, as the statistical functions see it.
#[derive(Clone, Copy)]
pub enum Number {
    Finite(Scaled<i128>),
    /// NaN, or an infinity.
    NotFinite,
}

impl Number {
    /// `None` for anything but a number.
    #[inline]
    pub fn of(cell: Cell<'_>) -> Option<Self> {
        let (mantissa, twos, scale) = match cell.approximated() {
            Cell::Int(value) => (value.into(), 0, 0),
            Cell::Decimal(value) => (value.mantissa(), 0, value.scale()),
            Cell::Float(value) if !value.is_finite() => return Some(Self::NotFinite),
            Cell::Float(0.0) => (0, 0, 0),
            Cell::Float(value) => {
                let (bits, biased) = (value.to_bits(), (value.to_bits() >> 52 & 0x7ff) as i32);
                let size = i128::from(bits & ((1 << 52) - 1) | u64::from(biased != 0) << 52);
                (if value < 0.0 { -size } else { size }, biased.max(1) - 1075, 0)
            }
            _ => return None,
        };
        Some(Self::Finite(Scaled { mantissa, twos, scale }))
    }
}

impl Scaled {
    pub fn sign(&self) -> Sign {
        self.mantissa.sign()
    }

    /// The mantissa that this number has at lower exponents.
    fn aligned(self, twos: i32, scale: u32) -> BigInt {
        let shifted = self.mantissa << (self.twos - twos) as u32;
        if scale == self.scale { shifted } else { shifted * BigInt::from(10).pow(scale - self.scale) }
    }

    /// The float nearest to this number over a positive `divisor`. A tie goes to the even one.
    pub fn over(self, divisor: Self) -> f64 {
        let (sign, twos, scale) = (self.sign(), self.twos - divisor.twos, self.scale.max(divisor.scale));
        let [above, below] =
            [self, divisor].map(|each| Self { twos: 0, ..each }.aligned(0, scale).into_parts().1);
        if sign == Sign::NoSign {
            return 0.0;
        }
        // The quotient gets 66 or 67 bits. The lowest stands for the remainder too, which is enough to round by.
        let shift = 66 + below.bits() as i32 - above.bits() as i32;
        let (above, below) = (above << shift.max(0) as u32, below << (-shift).max(0) as u32);
        let quotient = &above / &below;
        let bits = u128::try_from(&quotient).expect("it has 67 bits") | u128::from(quotient * below != above);
        let size = nearest_float(bits, twos - shift);
        if sign == Sign::Minus { -size } else { size }
    }
}

/// Rounds `bits * 2^twos`, where `bits` has more than a float can keep.
fn nearest_float(bits: u128, twos: i32) -> f64 {
    // A subnormal float keeps fewer than 53.
    let cut = (bits.ilog2() as i32 + 1 - 53).max(-1074 - twos);
    if cut >= 128 {
        return 0.0;
    }
    let (kept, rest, half) = (bits >> cut, bits & ((1 << cut) - 1), 1 << (cut - 1));
    let rounded = kept + u128::from(rest > half || (rest == half && kept & 1 == 1));
    let (twos, power) = ((twos + cut).min(2000), |twos: i32| f64::from_bits(((twos + 1023) as u64) << 52));
    rounded as f64 * power(twos / 2) * power(twos - twos / 2)
}

impl From<Scaled<i128>> for Scaled {
    fn from(Scaled { mantissa, twos, scale }: Scaled<i128>) -> Self {
        Self { mantissa: mantissa.into(), twos, scale }
    }
}

impl From<u64> for Scaled {
    fn from(count: u64) -> Self {
        Self { mantissa: count.into(), twos: 0, scale: 0 }
    }
}

impl Add for Scaled {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (twos, scale) = (self.twos.min(other.twos), self.scale.max(other.scale));
        Self { mantissa: self.aligned(twos, scale) + other.aligned(twos, scale), twos, scale }
    }
}

impl Sub for Scaled {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(Self { mantissa: -other.mantissa, ..other })
    }
}

impl Mul for &Scaled {
    type Output = Scaled;

    fn mul(self, other: Self) -> Scaled {
        Scaled {
            mantissa: &self.mantissa * &other.mantissa,
            twos: self.twos + other.twos,
            scale: self.scale + other.scale,
        }
    }
}
