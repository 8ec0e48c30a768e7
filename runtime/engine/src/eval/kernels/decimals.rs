//! Kernels for decimals, and for the ints that meet them. Columns of one scale are worked on as plain integers.

use clinker_columns::batch::{Column, Data, Decimals};
use clinker_plan::expr::BinaryOp;
use clinker_plan::{Decimal, Value};
use clinker_semantics::scalar::operators::on_decimals;

use super::Operand;
use super::binary::{compare_each, zip};

/// The values of a column of ints or decimals, with anything in the place of a null.
#[derive(Clone, Copy)]
pub enum Amounts<'c> {
    Same(Decimal),
    /// The mantissas, and their scale.
    Scaled(&'c [i64], u32),
    Each(&'c [Decimal]),
}

impl<'c> Amounts<'c> {
    /// `None` unless `column` has decimals.
    pub fn of(column: &'c Column) -> Option<Self> {
        match &column.data {
            Data::Constant(Value::Decimal(value), _) => Some(Self::Same(*value)),
            Data::Decimal(Decimals::Scaled { scale, mantissas }) => Some(Self::Scaled(mantissas, *scale)),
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
            Self::Each(values) => values[row],
        }
    }

    /// The mantissas and their scale, if they have one scale and fit 64 bits.
    pub fn scaled(self) -> Option<(Operand<'c, i64>, u32)> {
        match self {
            Self::Same(value) => Some((Operand::Same(value.small_mantissa()?), value.scale())),
            Self::Scaled(mantissas, scale) => Some((Operand::Each(mantissas), scale)),
            Self::Each(_) => None,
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
    let values = in_64_bits(op, a, b).or_else(|| match op {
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
    if let Some(((a, a_scale), (b, b_scale))) = a.scaled().zip(b.scaled())
        && let Some((a_factor, b_factor)) = factors(a_scale, b_scale)
    {
        let widen = |mantissa: i64, factor: i64| i128::from(mantissa) * i128::from(factor);
        return Some(match a_scale == b_scale {
            true => compare_each(op, a, b, |a, b| (a, b)),
            false => compare_each(op, a, b, |a, b| (widen(a, a_factor), widen(b, b_factor))),
        });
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

/// `None` unless each operand has one scale, and they and the results fit 64 bits.
fn in_64_bits(op: BinaryOp, a: Amounts<'_>, b: Amounts<'_>) -> Option<Decimals> {
    let ((a, a_scale), (b, b_scale)) = a.scaled().zip(b.scaled())?;
    // A zero operand takes the places from a product, and gives a sum those of the other operand.
    let (scale, mantissas) = match op {
        BinaryOp::Multiply if a_scale + b_scale <= Decimal::NARROW_SCALE => {
            let scale = a_scale + b_scale;
            if scale > 0 && (has_zero(a) || has_zero(b)) {
                let product = |a: i64, b: i64| {
                    let (product, overflowed) = a.overflowing_mul(b);
                    (Decimal::new(product, scale * u32::from(product != 0)), overflowed)
                };
                return unless_overflow(a, b, product).map(Decimals::Each);
            }
            (scale, unless_overflow(a, b, i64::overflowing_mul)?)
        }
        BinaryOp::Add if a_scale == b_scale => (a_scale, unless_overflow(a, b, i64::overflowing_add)?),
        BinaryOp::Subtract if a_scale == b_scale => (a_scale, unless_overflow(a, b, i64::overflowing_sub)?),
        BinaryOp::Add | BinaryOp::Subtract if !has_zero(if a_scale > b_scale { a } else { b }) => {
            let (a_factor, b_factor) = factors(a_scale, b_scale)?;
            let b_factor = if op == BinaryOp::Add { b_factor } else { -b_factor };
            let sum = |a: i64, b: i64| {
                let sum = i128::from(a) * i128::from(a_factor) + i128::from(b) * i128::from(b_factor);
                (sum as i64, i128::from(sum as i64) != sum)
            };
            (a_scale.max(b_scale), unless_overflow(a, b, sum)?)
        }
        _ => return None,
    };
    Some(Decimals::Scaled { scale, mantissas })
}

/// What brings each of two scales to the larger.
fn factors(a: u32, b: u32) -> Option<(i64, i64)> {
    10_i64.checked_pow(a.max(b) - a).zip(10_i64.checked_pow(a.max(b) - b))
}

fn has_zero(mantissas: Operand<'_, i64>) -> bool {
    match mantissas {
        Operand::Same(mantissa) => mantissa == 0,
        Operand::Each(mantissas) => mantissas.contains(&0),
    }
}

#[inline(always)]
fn unless_overflow<R>(
    a: Operand<'_, i64>,
    b: Operand<'_, i64>,
    apply: impl Fn(i64, i64) -> (R, bool),
) -> Option<Vec<R>> {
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
