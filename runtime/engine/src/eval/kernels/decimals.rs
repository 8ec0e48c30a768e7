//! Kernels for decimals, and for the ints that meet them. Columns of one scale are worked on as plain integers.

use std::borrow::Cow;

use clinker_columns::batch::{Column, Data, Decimals};
use clinker_columns::cpu;
use clinker_plan::expr::BinaryOp;
use clinker_plan::{Decimal, Value};
use clinker_semantics::scalar::operators::on_decimals;

use super::Operand;
use super::binary::{compare_each, zip, zip_wide};

/// The values of a column of ints or decimals, with anything in the place of a null.
#[derive(Clone, Copy)]
pub enum Amounts<'c> {
    Same(Decimal),
    /// The mantissas, and their scale.
    Scaled(&'c [i64], u32),
    /// The mantissas, their scale, and the places of each value.
    Aligned(&'c [i64], u32, &'c [u8]),
    Each(&'c [Decimal]),
}

impl<'c> Amounts<'c> {
    /// `None` unless `column` has decimals.
    pub fn of(column: &'c Column) -> Option<Self> {
        match &column.data {
            Data::Constant(Value::Decimal(value), _) => Some(Self::Same(*value)),
            Data::Decimal(Decimals::Scaled { scale, mantissas }) => Some(Self::Scaled(mantissas, *scale)),
            Data::Decimal(Decimals::Aligned { scale, mantissas, places }) => {
                Some(Self::Aligned(mantissas, *scale, places))
            }
            Data::Decimal(Decimals::Each(values)) => Some(Self::Each(values)),
            _ => None,
        }
    }

    /// `None` unless the two meet as decimals.
    fn pair(left: &'c Column, right: &'c Column) -> Option<(Self, Self)> {
        let ints = |column: &'c Column| match &column.data {
            Data::Constant(Value::Int(value), _) => Some(Self::Same((*value).into())),
            Data::Int(values) => Some(Self::Scaled(values, 0)),
            _ => None,
        };
        match (Self::of(left), Self::of(right)) {
            (None, None) => None,
            (a, b) => a.or_else(|| ints(left)).zip(b.or_else(|| ints(right))),
        }
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Decimal {
        match self {
            Self::Same(value) => value,
            Self::Scaled(mantissas, scale) => Decimal::new(mantissas[row], scale),
            Self::Aligned(mantissas, scale, places) => {
                Decimals::aligned_value(mantissas[row], scale, places[row])
            }
            Self::Each(values) => values[row],
        }
    }

    /// The mantissas and their scale, if they have one scale and fit 64 bits.
    pub fn scaled(self) -> Option<(Operand<'c, i64>, u32)> {
        match self {
            Self::Same(value) => Some((Operand::Same(value.small_mantissa()?), value.scale())),
            Self::Scaled(mantissas, scale) => Some((Operand::Each(mantissas), scale)),
            Self::Aligned(..) | Self::Each(_) => None,
        }
    }

    /// As [`scaled`](Self::scaled), but a value may have fewer places than the scale.
    fn aligned(self) -> Option<(Operand<'c, i64>, u32)> {
        match self {
            Self::Aligned(mantissas, scale, _) => Some((Operand::Each(mantissas), scale)),
            _ => self.scaled(),
        }
    }

    /// The places of each of `len` values that are [`aligned`](Self::aligned) at `scale`.
    fn places(self, scale: u32, len: usize) -> Cow<'c, [u8]> {
        match self {
            Self::Aligned(.., places) => places.into(),
            _ => vec![scale as u8; len].into(),
        }
    }
}

/// `None` if a row fails that is not among the `nulls`. A sum `is_exact` if the plan knows its scale.
pub fn arithmetic(
    op: BinaryOp,
    left: &Column,
    right: &Column,
    nulls: Option<&[bool]>,
    is_exact: bool,
) -> Option<Data> {
    let (a, b) = Amounts::pair(left, right)?;
    let rows = Rows { a, b, len: left.len(), nulls };
    let values = in_64_bits(op, a, b, left.len()).or_else(|| match op {
        BinaryOp::Add if is_exact => rows.map(Decimal::exact_add),
        BinaryOp::Subtract if is_exact => rows.map(|a, b| a.exact_add(-b)),
        BinaryOp::Add => rows.map(Decimal::checked_add),
        BinaryOp::Subtract => rows.map(Decimal::checked_sub),
        BinaryOp::Multiply => rows.map(Decimal::checked_mul),
        _ => rows.map(|a, b| on_decimals(op, a, b)),
    });
    values.map(Data::Decimal)
}

/// `!=` is answered as `==`.
pub fn compare(op: BinaryOp, left: &Column, right: &Column) -> Option<Vec<bool>> {
    let (a, b) = Amounts::pair(left, right)?;
    if let Some(answers) = at_one_scale(a, b, |a, b| Some(compare_each(op, a, b, |a, b| (a, b)))) {
        return Some(answers);
    }
    let wanted = match op {
        BinaryOp::Less => [true, false, false],
        BinaryOp::LessOrEqual => [true, true, false],
        BinaryOp::Greater => [false, false, true],
        BinaryOp::GreaterOrEqual => [false, true, true],
        _ => [false, true, false],
    };
    Some((0..left.len()).map(|row| wanted[(a.get(row).cmp(&b.get(row)) as i8 + 1) as usize]).collect())
}

/// `None` unless the operands, and the results too, fit 64 bits at one scale.
fn in_64_bits(op: BinaryOp, left: Amounts<'_>, right: Amounts<'_>, len: usize) -> Option<Decimals> {
    let ((a, a_scale), (b, b_scale)) = left.aligned().zip(right.aligned())?;
    let is_product = op == BinaryOp::Multiply;
    let scale = if is_product { a_scale + b_scale } else { a_scale.max(b_scale) };
    let mantissas = match op {
        _ if scale > Decimal::NARROW_SCALE && (is_product || a_scale != b_scale) => None,
        BinaryOp::Multiply => products(a, b),
        BinaryOp::Add => {
            at_one_scale(left, right, |a, b| sums(a, b, i64::wrapping_add, i64::overflowing_add))
        }
        BinaryOp::Subtract => {
            at_one_scale(left, right, |a, b| sums(a, b, i64::wrapping_sub, i64::overflowing_sub))
        }
        _ => None,
    }?;
    let have_all_places = left.scaled().is_some() && right.scaled().is_some();
    if have_all_places && (scale == 0 || (!is_product && a_scale == b_scale)) {
        return Some(Decimals::Scaled { scale, mantissas });
    }
    // A zero operand takes the places from a product, and gives a sum those of the other operand.
    let (a_places, b_places) = (left.places(a_scale, len), right.places(b_scale, len));
    let zeros = zip_wide(a, b, |a, b| u8::from(a == 0) | u8::from(b == 0) << 1);
    let rows = zeros.iter().zip(&*a_places).zip(&*b_places);
    let places: Vec<u8> = if is_product {
        rows.map(|((&zeros, &a), &b)| if zeros == 0 { a + b } else { 0 }).collect()
    } else {
        let of_nonzero_left = |zeros: u8, a: u8, b: u8| if zeros == 0 { a.max(b) } else { a };
        rows.map(|((&zeros, &a), &b)| if zeros & 1 == 1 { b } else { of_nonzero_left(zeros, a, b) }).collect()
    };
    Some(if places.iter().fold(true, |all, &own| all & (own == scale as u8)) {
        Decimals::Scaled { scale, mantissas }
    } else {
        Decimals::Aligned { scale, mantissas, places }
    })
}

/// Gives `apply` the mantissas of both sides at the larger scale. `None` unless they all fit 64 bits.
fn at_one_scale<R>(
    a: Amounts<'_>,
    b: Amounts<'_>,
    apply: impl FnOnce(Operand<'_, i64>, Operand<'_, i64>) -> Option<R>,
) -> Option<R> {
    let ((a, a_scale), (b, b_scale)) = a.aligned().zip(b.aligned())?;
    let (scale, mut a_room, mut b_room) = (a_scale.max(b_scale), Vec::new(), Vec::new());
    apply(with_zeros(a, scale - a_scale, &mut a_room)?, with_zeros(b, scale - b_scale, &mut b_room)?)
}

/// Appends `zeros` to each mantissa. `room` takes the results.
fn with_zeros<'a>(
    mantissas: Operand<'a, i64>,
    zeros: u32,
    room: &'a mut Vec<i64>,
) -> Option<Operand<'a, i64>> {
    Some(match (mantissas, 10_i64.checked_pow(zeros)?) {
        (_, 1) => mantissas,
        (Operand::Same(mantissa), factor) => Operand::Same(mantissa.checked_mul(factor)?),
        (Operand::Each(_), factor) => {
            *room = products(mantissas, Operand::Same(factor))?;
            Operand::Each(room)
        }
    })
}

/// `None` if one overflows. Where the sizes of the operands rule that out, the loop has no test and is vectorised.
fn products(a: Operand<'_, i64>, b: Operand<'_, i64>) -> Option<Vec<i64>> {
    match (width(a), width(b)) {
        (..32, ..32) => Some(zip_wide(a, b, |a, b| i64::from(a as i32) * i64::from(b as i32))),
        (left, right) if left + right < 63 => Some(zip_wide(a, b, i64::wrapping_mul)),
        _ => unless_overflow(a, b, i64::overflowing_mul),
    }
}

/// As [`products`], for an addition or a subtraction in its `quick` and its `checked` form.
fn sums(
    a: Operand<'_, i64>,
    b: Operand<'_, i64>,
    quick: impl Fn(i64, i64) -> i64,
    checked: impl Fn(i64, i64) -> (i64, bool),
) -> Option<Vec<i64>> {
    if width(a).max(width(b)) < 62 { Some(zip_wide(a, b, quick)) } else { unless_overflow(a, b, checked) }
}

/// The most bits that any of `mantissas` needs, besides its sign.
fn width(mantissas: Operand<'_, i64>) -> u32 {
    let magnitude = |mantissa: i64| mantissa ^ (mantissa >> 63);
    let all = match mantissas {
        Operand::Same(mantissa) => magnitude(mantissa),
        Operand::Each(mantissas) => cpu::with_best_simd(
            #[inline(always)]
            || mantissas.iter().fold(0, |all, &mantissa| all | magnitude(mantissa)),
        ),
    };
    i64::BITS - all.leading_zeros()
}

#[inline(always)]
fn unless_overflow(
    a: Operand<'_, i64>,
    b: Operand<'_, i64>,
    apply: impl Fn(i64, i64) -> (i64, bool),
) -> Option<Vec<i64>> {
    let mut any_overflowed = false;
    let results = zip(a, b, |a, b| {
        let (result, overflowed) = apply(a, b);
        any_overflowed |= overflowed;
        result
    });
    (!any_overflowed).then_some(results)
}

/// Two operands of any form.
struct Rows<'c> {
    a: Amounts<'c>,
    b: Amounts<'c>,
    len: usize,
    nulls: Option<&'c [bool]>,
}

impl Rows<'_> {
    #[inline]
    fn map(&self, apply: impl Fn(Decimal, Decimal) -> Option<Decimal>) -> Option<Decimals> {
        let mut failed = false;
        let result = |row| {
            apply(self.a.get(row), self.b.get(row)).unwrap_or_else(|| {
                failed |= !self.nulls.is_some_and(|nulls| nulls[row]);
                Decimal::ZERO
            })
        };
        let values = (0..self.len).map(result).collect();
        (!failed).then_some(Decimals::Each(values))
    }
}
