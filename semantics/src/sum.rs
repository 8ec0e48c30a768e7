//! A sum with no rounding on the way, so that neither the order of its terms nor their division among threads
//! shows in the result.
//!
//! Every term is an integer times a power of a base: ten for decimals, two for floats. Most sums fit 128 bits at
//! the least exponent met. What does not goes to a big integer.

use clinker_plan::{Cell, Decimal, Value};
use num_bigint::{BigInt, BigUint, Sign};

use crate::fault::{Fault, Outcome};

// What has been met. With neither of the first two, the terms are ints.
const DECIMAL: u8 = 1;
const FLOAT: u8 = 2;
const INFINITY: u8 = 4;
const NEGATIVE_INFINITY: u8 = 8;
const NAN: u8 = INFINITY | NEGATIVE_INFINITY;
/// A decimal that is not narrow.
const WIDE: u8 = 16;

/// An exact running sum.
#[derive(Clone, Default)]
pub struct ExactSum {
    small: i128,
    big: Option<Box<Big>>,
    /// How many terms there were.
    count: u32,
    /// How often `count` has wrapped.
    carries: u8,
    met: u8,
    exponent: i16,
}

#[derive(Clone, Default)]
struct Big {
    mantissa: BigInt,
    exponent: i16,
}

/// The state of an [`ExactSum`], as plain numbers and bytes.
pub struct SumParts {
    /// Flags for the kinds of term.
    pub met: u8,
    pub terms: u64,
    /// A mantissa and its exponent.
    pub small: (i128, i16),
    /// The part that 128 bits could not hold: a mantissa as bytes, and its exponent.
    pub big: Option<(Vec<u8>, i16)>,
}

impl ExactSum {
    /// Anything but a number is skipped.
    #[inline]
    pub fn add(&mut self, cell: Cell<'_>) {
        match cell.approximated() {
            Cell::Int(value) => self.add_integer(value.into()),
            Cell::Decimal(value) => self.add_decimal(value),
            Cell::Float(value) => self.add_float(value),
            _ => {}
        }
    }

    #[inline]
    pub fn add_integer(&mut self, value: i128) {
        self.tally(1);
        self.add_term(value, 0);
    }

    #[inline]
    pub fn add_decimal(&mut self, value: Decimal) {
        self.tally(1);
        self.met |= DECIMAL | (WIDE * u8::from(!value.is_narrow()));
        self.add_term(value.mantissa(), -(value.scale() as i16));
    }

    #[inline]
    pub fn add_float(&mut self, value: f64) {
        self.tally(1);
        self.met |= FLOAT;
        if !value.is_finite() {
            self.met |=
                if value.is_nan() { NAN } else { [NEGATIVE_INFINITY, INFINITY][usize::from(value > 0.0)] };
        } else if value != 0.0 {
            let (bits, biased) = (value.to_bits(), (value.to_bits() >> 52 & 0x7ff) as i16);
            let size = i128::from(bits & ((1 << 52) - 1) | u64::from(biased != 0) << 52);
            self.add_term(if value < 0.0 { -size } else { size }, biased.max(1) - 1075);
        }
    }

    /// Counts further terms, whose values have been added as part of another.
    #[inline]
    pub fn tally(&mut self, terms: u64) {
        let count = self.terms() + terms;
        (self.count, self.carries) = (count as u32, (count >> 32) as u8);
    }

    /// How many terms have been added.
    #[inline]
    pub fn terms(&self) -> u64 {
        u64::from(self.carries) << 32 | u64::from(self.count)
    }

    #[inline]
    fn add_term(&mut self, mantissa: i128, exponent: i16) {
        match self.small.checked_add(mantissa) {
            Some(sum) if exponent == self.exponent => self.small = sum,
            // As for most first terms, there is nothing to align.
            _ if self.small == 0 && exponent < self.exponent => {
                (self.small, self.exponent) = (mantissa, exponent)
            }
            _ => self.align_and_add(mantissa, exponent),
        }
    }

    fn align_and_add(&mut self, mantissa: i128, exponent: i16) {
        let (binary, least) = (self.met & FLOAT != 0, self.exponent.min(exponent));
        let widen = |value: i128, from: i16| {
            let places = (from - least) as u32;
            match binary {
                true => (places < value.unsigned_abs().leading_zeros()).then(|| value << places),
                false => value.checked_mul(10i128.checked_pow(places)?),
            }
        };
        let sum = widen(self.small, self.exponent).zip(widen(mantissa, exponent));
        (self.small, self.exponent) = match sum.and_then(|(own, term)| own.checked_add(term)) {
            Some(sum) => (sum, least),
            None => {
                // A decimal zero still counts for the scale.
                if self.small != 0 || !binary {
                    self.add_big(self.small.into(), self.exponent);
                }
                (mantissa, exponent)
            }
        };
    }

    #[cold]
    fn add_big(&mut self, mantissa: BigInt, exponent: i16) {
        if self.is_mixed() {
            return;
        }
        let (binary, big) = (self.met & FLOAT != 0, self.big.get_or_insert_default());
        let least = big.exponent.min(exponent);
        let widen = |value: BigInt, from: i16| match (from - least) as u32 {
            places if binary => value << places,
            places => value * BigInt::from(10).pow(places),
        };
        big.mantissa = widen(std::mem::take(&mut big.mantissa), big.exponent) + widen(mantissa, exponent);
        big.exponent = least;
    }

    /// Its state, to be stored.
    #[inline]
    pub fn to_parts(&self) -> SumParts {
        let big = self.big.as_ref().map(|big| (big.mantissa.to_signed_bytes_le(), big.exponent));
        SumParts { met: self.met, terms: self.terms(), small: (self.small, self.exponent), big }
    }

    /// The sum of which [`to_parts`](Self::to_parts) gave these.
    #[inline]
    pub fn from_parts(SumParts { met, terms, small: (small, exponent), big }: SumParts) -> Self {
        let big = big.map(|(bytes, exponent)| {
            Box::new(Big { mantissa: BigInt::from_signed_bytes_le(&bytes), exponent })
        });
        let mut sum = Self { small, big, met, exponent, ..Self::default() };
        sum.tally(terms);
        sum
    }

    /// Adds all the terms of `other`.
    #[inline]
    pub fn absorb(&mut self, other: &Self) {
        self.met |= other.met;
        self.tally(other.terms());
        self.add_term(other.small, other.exponent);
        if let Some(big) = &other.big {
            self.add_big(big.mantissa.clone(), big.exponent);
        }
    }

    fn is_mixed(&self) -> bool {
        self.met & (DECIMAL | FLOAT) == DECIMAL | FLOAT
    }

    /// Null if there was no term.
    pub fn sum(&self) -> Outcome<Value> {
        match self.met & !WIDE {
            _ if self.terms() == 0 => Ok(Value::Null),
            _ if self.is_mixed() => Err(mixed()),
            0 => {
                let sum = self.compact().and_then(|(sum, _)| i64::try_from(sum).ok());
                sum.map(Value::Int).ok_or_else(|| overflow("int"))
            }
            DECIMAL => self.decimal().map(Value::Decimal),
            _ => Ok(Value::Float(self.float())),
        }
    }

    /// [`sum`](Self::sum), but if the plan knows the terms' scale, decimals are rounded only beyond 38 digits.
    pub fn total(&self, has_known_scale: bool) -> Outcome<Value> {
        match self.met & !WIDE {
            DECIMAL if has_known_scale && self.terms() > 0 => {
                self.rounded(|_| true).map(Value::Decimal).ok_or_else(|| overflow("decimal"))
            }
            _ => self.sum(),
        }
    }

    pub fn average(&self) -> Outcome<Value> {
        self.over(&Self { small: self.terms().into(), ..Self::default() })
    }

    /// This total divided by another. Null if there was no term, or the other is zero.
    pub fn over(&self, divisor: &Self) -> Outcome<Value> {
        match (self.met | divisor.met) & (DECIMAL | FLOAT) {
            _ if self.terms() == 0 => Ok(Value::Null),
            0 | FLOAT => {
                let divisor = divisor.float();
                Ok((divisor != 0.0).then(|| self.float() / divisor).into())
            }
            DECIMAL => match (self.decimal(), divisor.decimal()) {
                (_, Ok(divisor)) if divisor.is_zero() => Ok(Value::Null),
                (Ok(total), Ok(divisor)) => {
                    total.checked_div(divisor).map(Value::from).ok_or_else(|| overflow("decimal"))
                }
                _ => quotient(self.whole(), divisor.whole()).map(Value::from),
            },
            _ => Err(mixed()),
        }
    }

    fn whole(&self) -> Big {
        let mut all = self.clone();
        all.add_big(self.small.into(), self.exponent);
        *all.big.unwrap_or_default()
    }

    /// The mantissa and the exponent, if 128 bits hold them.
    fn compact(&self) -> Option<(i128, i16)> {
        if self.big.is_none() {
            return Some((self.small, self.exponent));
        }
        let whole = self.whole();
        Some((i128::try_from(whole.mantissa).ok()?, whole.exponent))
    }

    /// A total of narrow terms is rounded to stay narrow, if its whole part can.
    fn decimal(&self) -> Outcome<Decimal> {
        let narrow = if self.met & WIDE == 0 { self.rounded(Decimal::is_narrow) } else { None };
        narrow.or_else(|| self.rounded(|_| true)).ok_or_else(|| overflow("decimal"))
    }

    /// Rounded once, half to even, to the largest scale at which it is a decimal that `fits`.
    fn rounded(&self, fits: impl Fn(Decimal) -> bool) -> Option<Decimal> {
        if let Some((mantissa, exponent)) = self.compact()
            && let Ok(exact) = Decimal::try_from_i128_with_scale(mantissa, -exponent as u32)
            && fits(exact)
        {
            return Some(exact);
        }
        let Big { mantissa, exponent } = self.whole();
        largest_scale(mantissa, -exponent as u32, fits)
    }

    /// The nearest double.
    fn float(&self) -> f64 {
        match self.met & NAN {
            NAN => return f64::NAN,
            INFINITY => return f64::INFINITY,
            NEGATIVE_INFINITY => return f64::NEG_INFINITY,
            _ => {}
        }
        let (mantissa, exponent) = self.compact().unwrap_or_else(|| {
            // The lowest bit stands for all that is cut, which is enough to round by.
            let Big { mantissa, exponent } = self.whole();
            let cut = mantissa.bits() - 120;
            let kept = i128::try_from(mantissa.magnitude() >> cut).expect("120 bits are left");
            let size = kept | i128::from(mantissa.trailing_zeros() < Some(cut));
            (if mantissa.sign() == Sign::Minus { -size } else { size }, exponent + cut as i16)
        });
        // The cast is the one rounding. A sum of doubles that is subnormal is exact, so scaling adds none.
        let power = |exponent: i16| f64::from_bits(((exponent + 1023) as u64) << 52);
        mantissa as f64 * power(exponent / 2) * power(exponent - exponent / 2)
    }
}

/// `mantissa / 10^scale`, rounded once, half to even, to the largest scale that fits.
pub fn rounded_decimal(mantissa: BigInt, scale: u32) -> Outcome<Decimal> {
    largest_scale(mantissa, scale, |_| true).ok_or_else(|| overflow("decimal"))
}

/// Divides totals of decimals that no decimal holds, by the rule for wide decimals. `divisor` is not zero.
fn quotient(dividend: Big, divisor: Big) -> Outcome<Decimal> {
    let (above, below) = (-dividend.exponent as u32, -divisor.exponent as u32);
    let (ten, mut scale) = (BigInt::from(10), Decimal::MAX_SCALE + 1);
    let (dividend, divisor) = (dividend.mantissa * ten.pow(scale + below), divisor.mantissa * ten.pow(above));
    let mut digits = &dividend / &divisor;
    if &digits * &divisor != dividend {
        // One more digit stands for all that is cut, which is enough to round by.
        let tail = if dividend.sign() == divisor.sign() { 1 } else { -1 };
        return rounded_decimal(digits * ten + BigInt::from(tail), scale + 1);
    }
    while scale > above.saturating_sub(below) && (&digits % &ten).sign() == Sign::NoSign {
        (digits, scale) = (digits / &ten, scale - 1);
    }
    rounded_decimal(digits, scale)
}

fn largest_scale(mantissa: BigInt, scale: u32, fits: impl Fn(Decimal) -> bool) -> Option<Decimal> {
    let (sign, size) = mantissa.into_parts();
    (0..=scale).find_map(|cut| {
        let unit = BigUint::from(10u8).pow(cut);
        let (kept, twice_rest) = (&size / &unit, (&size % &unit) << 1u8);
        let up = twice_rest > unit || (twice_rest == unit && kept.bit(0));
        let mantissa = i128::try_from(BigInt::from_biguint(sign, kept + u8::from(up))).ok()?;
        Decimal::try_from_i128_with_scale(mantissa, scale - cut).ok().filter(|&value| fits(value))
    })
}

fn mixed() -> Box<Fault> {
    Fault::new(
        "the total is of both decimals and floats; convert with `.to_string().to_decimal()` or `.to_float()`",
    )
}

fn overflow(ty: &str) -> Box<Fault> {
    Fault::new(format!("overflow: the total is beyond the range of {ty}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds each term to a total of its own, and merges those.
    fn merged(terms: &[Cell<'_>]) -> Outcome<Value> {
        let [mut whole, mut absorbed, mut direct] = <[ExactSum; 3]>::default();
        for pair in terms.chunks(2) {
            let mut part = ExactSum::default();
            pair.iter().for_each(|&term| part.add(term));
            pair.iter().for_each(|&term| direct.add(term));
            whole.absorb(&ExactSum::from_parts(part.to_parts()));
            absorbed.absorb(&part);
        }
        assert_eq!(absorbed.sum(), direct.sum());
        assert_eq!(whole.sum(), direct.sum());
        whole.sum()
    }

    #[test]
    fn floats_are_rounded_once() {
        let cases: [(&[f64], f64); 8] = [
            (&[0.1, 0.2, 0.3], 0.6),
            (&[1e16, 1.0, -1e16], 1.0),
            (&[1e308, 1e308, -1e308], 1e308),
            (&[1e308, 1e308], f64::INFINITY),
            (&[1e300, 5e-324, -1e300], 5e-324),
            (&[9007199254740992.0, 1.0], 9007199254740992.0),
            (&[9007199254740992.0, 1.0, 1e-300], 9007199254740994.0),
            (&[-0.0, -2.5, 2.5], 0.0),
        ];
        for (terms, sum) in cases {
            let terms: Vec<_> = terms.iter().map(|&term| Cell::Float(term)).collect();
            assert_eq!(merged(&terms), Ok(Value::Float(sum)), "{terms:?}");
        }
    }

    #[test]
    fn terms_that_cancel_leave_the_rest_in_any_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut finite =
                || std::iter::repeat_with(|| f64::from_bits(rng.u64(..))).find(|x| x.is_normal());
            let [a, b, x, y, z] = [(); 5].map(|()| finite().unwrap());
            let mut terms = [a, b, x, -x, y, -y, z, -z].map(Cell::Float);
            rng.shuffle(&mut terms);
            assert_eq!(merged(&terms), Ok(Value::Float(a + b)));
        }
    }

    #[test]
    fn decimals_keep_the_widest_scale_that_fits() {
        let sum = |terms: &[&str]| {
            let terms: Vec<_> = terms.iter().map(|term| Cell::Decimal(term.parse().unwrap())).collect();
            merged(&terms).map(|sum| sum.to_string()).ok()
        };
        let most = "79228162514264337593543950335";
        assert_eq!(sum(&["1.50", "-1.5", "0.000"]).unwrap(), "0.000");
        assert_eq!(
            sum(&[most, "0.0000000000000000000000000001", "-1.5"]).unwrap(),
            "79228162514264337593543950334"
        );
        assert_eq!(sum(&[most, most, &format!("-{most}")]).unwrap(), most);
        assert_eq!(sum(&[most, "0.5"]).unwrap(), format!("{most}.5"));
        assert_eq!(sum(&[&"9".repeat(38), "0.5"]), None);
    }
}
