//! Variance and correlation, from exact sums of the values and of their products.
//!
//! Nothing is rounded before the last division, so the textbook formulas lose no digit to cancellation, and partial
//! results merge in any order.

use clinker_columns::memory::wire::{Reader, put_count, put_signed};
use clinker_plan::Cell;
use num_bigint::{BigInt, Sign};

use super::scaled::{Number, Scaled};

/// The sums that the variance of one variable needs: of `x`, and of its square.
pub type Variance = Moments<2>;
/// The sums that a correlation needs: of `x`, its square, `y`, its square, and their product.
pub type Correlation = Moments<5>;

/// `N` exact sums over the rows of one group.
pub struct Moments<const N: usize> {
    rows: u64,
    has_non_finite: bool,
    sums: [ProductSum; N],
}

impl<const N: usize> Default for Moments<N> {
    fn default() -> Self {
        Self { rows: 0, has_non_finite: false, sums: std::array::from_fn(|_| ProductSum::default()) }
    }
}

const ONE: Scaled<i128> = Scaled { mantissa: 1, twos: 0, scale: 0 };

impl Variance {
    /// Anything but a number is skipped. `heap` counts the memory that this takes.
    #[inline]
    pub fn add(&mut self, x: Cell<'_>, heap: &mut usize) {
        match Number::of(x) {
            Some(Number::Finite(x)) => self.add_products([(x, ONE), (x, x)], heap),
            Some(Number::NotFinite) => self.add_non_finite(),
            None => {}
        }
    }

    /// The sample variance.
    pub fn finish(&self) -> Option<f64> {
        self.statistic(|count, [x, xx]| Some((count * &xx - &x * &x).over(count * &(self.rows - 1).into())))
    }
}

impl Correlation {
    /// A row that lacks either number is skipped. `heap` counts the memory that this takes.
    #[inline]
    pub fn add(&mut self, x: Cell<'_>, y: Cell<'_>, heap: &mut usize) {
        match Number::of(x).zip(Number::of(y)) {
            Some((Number::Finite(x), Number::Finite(y))) => {
                self.add_products([(x, ONE), (x, x), (y, ONE), (y, y), (x, y)], heap)
            }
            Some(_) => self.add_non_finite(),
            None => {}
        }
    }

    /// Pearson's r.
    pub fn finish(&self) -> Option<f64> {
        self.statistic(|count, [x, xx, y, yy, xy]| {
            let spreads = &(count * &xx - &x * &x) * &(count * &yy - &y * &y);
            let joint = count * &xy - &x * &y;
            let size = (spreads.sign() == Sign::Plus).then(|| (&joint * &joint).over(spreads).sqrt())?;
            Some(if joint.sign() == Sign::Minus { -size } else { size })
        })
    }
}

impl<const N: usize> Moments<N> {
    #[inline(always)]
    fn add_products(&mut self, factors: [(Scaled<i128>, Scaled<i128>); N], heap: &mut usize) {
        self.rows += 1;
        self.sums.iter_mut().zip(factors).for_each(|(sum, (a, b))| sum.add(a, b, heap));
    }

    fn add_non_finite(&mut self) {
        self.rows += 1;
        self.has_non_finite = true;
    }

    /// `formula` is given the number of rows, which is at least two, and the sums.
    fn statistic(&self, formula: impl FnOnce(&Scaled, [Scaled; N]) -> Option<f64>) -> Option<f64> {
        match self.rows {
            0 | 1 => None,
            _ if self.has_non_finite => Some(f64::NAN),
            rows => formula(&rows.into(), self.sums.each_ref().map(ProductSum::total)),
        }
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        put_count(self.rows << 1 | u64::from(self.has_non_finite), out);
        for sum in &self.sums {
            put_count(sum.terms().count() as u64, out);
            for Scaled { mantissa, twos, scale } in sum.terms() {
                put_signed(mantissa, out);
                put_count((twos as u16).into(), out);
                put_count(scale.into(), out);
            }
        }
    }

    /// Adds what [`put`](Self::put) wrote.
    pub fn merge(&mut self, input: &mut Reader<'_>, heap: &mut usize) {
        let head = input.count();
        self.rows += head >> 1;
        self.has_non_finite |= head & 1 == 1;
        for sum in &mut self.sums {
            for _ in 0..input.size() {
                let (mantissa, twos, scale) =
                    (input.signed(), i32::from(input.count() as i16), input.count() as u32);
                sum.add(Scaled { mantissa, twos, scale }, ONE, heap);
            }
        }
    }

    pub fn absorb(&mut self, other: &Self, heap: &mut usize) {
        self.rows += other.rows;
        self.has_non_finite |= other.has_non_finite;
        for (own, other) in self.sums.iter_mut().zip(&other.sums) {
            other.terms().for_each(|term| own.add(term, ONE, heap));
        }
    }
}

/// An exact sum of products.
#[derive(Default)]
struct ProductSum {
    /// The sum of the terms that have this scale and no power of two, as far as it fits. For most columns of ints or
    /// decimals that is all of them.
    small: i128,
    scale: u32,
    /// The other terms, by their scale.
    wide: Vec<WideSum>,
}

/// A sum in base 2^64. Each limb has 64 bits to spare, so no carry is ever passed on.
struct WideSum {
    scale: u32,
    /// The power of the base for which the first limb stands.
    first: i32,
    limbs: Vec<i128>,
}

impl ProductSum {
    #[inline(always)]
    fn add(&mut self, a: Scaled<i128>, b: Scaled<i128>, heap: &mut usize) {
        let (twos, scale) = (a.twos + b.twos, a.scale + b.scale);
        if twos == 0
            && (scale == self.scale || self.small == 0)
            && let (Ok(a), Ok(b)) = (i64::try_from(a.mantissa), i64::try_from(b.mantissa))
            && let Some(sum) = self.small.checked_add(i128::from(a) * i128::from(b))
        {
            (self.small, self.scale) = (sum, scale);
        } else {
            self.add_wide([a.mantissa, b.mantissa], twos, scale, heap);
        }
    }

    fn add_wide(&mut self, factors: [i128; 2], twos: i32, scale: u32, heap: &mut usize) {
        let index = self.wide.iter().position(|sum| sum.scale == scale).unwrap_or_else(|| {
            self.wide.reserve_exact(1);
            self.wide.push(WideSum { scale, first: twos >> 6, limbs: Vec::new() });
            *heap += size_of::<WideSum>();
            self.wide.len() - 1
        });
        let sign = factors[0].signum() * factors[1].signum();
        let [[a_low, a_high], [b_low, b_high]] =
            factors.map(i128::unsigned_abs).map(|size| [size as u64, (size >> 64) as u64]);
        for (a, b, more) in
            [(a_low, b_low, 0), (a_low, b_high, 64), (a_high, b_low, 64), (a_high, b_high, 128)]
        {
            if a != 0 && b != 0 {
                self.wide[index].add(sign, u128::from(a) * u128::from(b), twos + more, heap);
            }
        }
    }

    /// Numbers that add up to the sum.
    fn terms(&self) -> impl Iterator<Item = Scaled<i128>> {
        let limbs = self.wide.iter().flat_map(|sum| {
            let limbs = (sum.first..).zip(&sum.limbs);
            limbs.map(|(power, &mantissa)| Scaled { mantissa, twos: 64 * power, scale: sum.scale })
        });
        let small = Scaled { mantissa: self.small, twos: 0, scale: self.scale };
        limbs.chain([small]).filter(|term| term.mantissa != 0)
    }

    fn total(&self) -> Scaled<BigInt> {
        self.terms().map(Scaled::from).reduce(|total, term| total + term).unwrap_or_default()
    }
}

impl WideSum {
    /// Adds `sign * size * 2^twos`.
    #[inline]
    fn add(&mut self, sign: i128, size: u128, twos: i32, heap: &mut usize) {
        let (power, shift) = (twos >> 6, twos as u32 & 63);
        if power < self.first || (power - self.first) as usize + 3 > self.limbs.len() {
            self.grow(power, heap);
        }
        let parts =
            [(size << shift) as u64, (size << shift >> 64) as u64, size.unbounded_shr(128 - shift) as u64];
        for (limb, part) in self.limbs[(power - self.first) as usize..].iter_mut().zip(parts) {
            *limb += if sign < 0 { -i128::from(part) } else { i128::from(part) };
        }
    }

    /// Makes room for three limbs from `power` on.
    #[cold]
    fn grow(&mut self, power: i32, heap: &mut usize) {
        let (before, lower) = (self.limbs.capacity(), (self.first - power).max(0));
        self.limbs.splice(..0, std::iter::repeat_n(0, lower as usize));
        self.first -= lower;
        self.limbs.resize(self.limbs.len().max((power - self.first) as usize + 3), 0);
        *heap += (self.limbs.capacity() - before) * size_of::<i128>();
    }
}
