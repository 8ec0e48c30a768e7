//! Kernels for the binary operators. The operator is chosen outside the loop, so that the loop can vectorise.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use clinker_columns::batch::{Column, Data};
use clinker_plan::Timestamp;
use clinker_plan::expr::BinaryOp;
use clinker_semantics::scalar::operators::{ZeroDivisor, decider, on_decimals, on_floats, on_ints};
use rust_decimal::Decimal;

use super::{Native, Operand, text};
use crate::eval::equals_bool;
use crate::eval::lift::is_constant;

pub fn binary(op: BinaryOp, left: &Column, right: &Column, zero: ZeroDivisor) -> Option<Column> {
    use BinaryOp as Op;
    if left.len() == 1 || (is_constant(left) && is_constant(right)) {
        return None;
    }
    let nulls = match (&left.nulls, &right.nulls) {
        (Some(a), Some(b)) => Some(a.iter().zip(b).map(|(a, b)| a | b).collect()),
        (one, other) => one.as_ref().or(other.as_ref()).cloned(),
    };
    let pair = Pair { op, left, right, nulls: nulls.as_deref() };
    let data = match op {
        Op::And | Op::Or => return Some(logic(op, left, right)),
        Op::Equal | Op::NotEqual => {
            return Some(Data::Bool(pair.with_nulls_compared(pair.compare()?)).into());
        }
        Op::Less | Op::LessOrEqual | Op::Greater | Op::GreaterOrEqual => Data::Bool(pair.compare()?),
        Op::Remainder if zero == ZeroDivisor::GivesNull => return None,
        Op::Add | Op::Subtract | Op::Multiply | Op::Divide | Op::Remainder => pair.arithmetic()?,
    };
    Some(Column { data, nulls })
}

fn logic(op: BinaryOp, left: &Column, right: &Column) -> Column {
    let decider = decider(op);
    let sides = |wanted| equals_bool(left, wanted).into_iter().zip(equals_bool(right, wanted));
    let decided: Vec<bool> = sides(decider).map(|(a, b)| a | b).collect();
    let nulls: Vec<bool> =
        sides(!decider).zip(&decided).map(|((a, b), decided)| !(decided | (a & b))).collect();
    let values = decided.into_iter().map(|decided| decided == decider).collect();
    Column { data: Data::Bool(values), nulls: nulls.contains(&true).then_some(nulls) }
}

struct Pair<'c> {
    op: BinaryOp,
    left: &'c Column,
    right: &'c Column,
    /// Where either side is null.
    nulls: Option<&'c [bool]>,
}

impl Pair<'_> {
    fn arithmetic(&self) -> Option<Data> {
        // An int zero on the right of `%` is an error, which a float zero is not.
        let float_by_int =
            |op, a, b| if op == BinaryOp::Remainder && b == 0 { None } else { on_floats(op, a, b as f64) };
        (self.compute(on_ints).map(Data::Int))
            .or_else(|| self.compute(on_floats).map(Data::Float))
            .or_else(|| self.compute::<f64, i64, _>(float_by_int).map(Data::Float))
            .or_else(|| self.compute(|op, a: i64, b| on_floats(op, a as f64, b)).map(Data::Float))
            .or_else(|| self.decimals::<Decimal, Decimal>())
            .or_else(|| self.decimals::<Decimal, i64>())
            .or_else(|| self.decimals::<i64, Decimal>())
            .or_else(|| (self.op == BinaryOp::Add).then(|| text::join(self.left, self.right))?)
    }

    fn decimals<A: Amount, B: Amount>(&self) -> Option<Data> {
        let (left, right) = (A::operand(self.left)?, B::operand(self.right)?);
        if self.op == BinaryOp::Multiply {
            let mut all_small = true;
            let products = zip(
                left,
                right,
                #[inline(always)]
                |a, b| {
                    let product = small_product(a, b);
                    all_small &= product.is_some();
                    product.unwrap_or_default()
                },
            );
            if all_small {
                return Some(Data::Decimal(products));
            }
        }
        self.checked(left, right, |a, b| on_decimals(self.op, a.into(), b.into())).map(Data::Decimal)
    }

    fn compute<A: Native, B: Native, R: Native>(
        &self,
        apply: impl Fn(BinaryOp, A, B) -> Option<R>,
    ) -> Option<Vec<R>> {
        let (left, right) = (A::operand(self.left)?, B::operand(self.right)?);
        match self.op {
            BinaryOp::Add => self.checked(left, right, |a, b| apply(BinaryOp::Add, a, b)),
            BinaryOp::Subtract => self.checked(left, right, |a, b| apply(BinaryOp::Subtract, a, b)),
            BinaryOp::Multiply => self.checked(left, right, |a, b| apply(BinaryOp::Multiply, a, b)),
            op => self.checked(left, right, |a, b| apply(op, a, b)),
        }
    }

    /// `None` if a row fails that is not null anyway.
    #[inline]
    fn checked<A: Copy, B: Copy, R: Default>(
        &self,
        left: Operand<'_, A>,
        right: Operand<'_, B>,
        apply: impl Fn(A, B) -> Option<R>,
    ) -> Option<Vec<R>> {
        let (mut position, mut failed) = (0, false);
        let results = zip(left, right, |a, b| {
            position += 1;
            apply(a, b).unwrap_or_else(|| {
                failed |= !self.nulls.is_some_and(|nulls| nulls[position - 1]);
                R::default()
            })
        });
        (!failed).then_some(results)
    }

    fn compare(&self) -> Option<Vec<bool>> {
        text::compare(self.op, self.left, self.right)
            .or_else(|| self.compare_as(|a: i64, b: i64| (a, b)))
            .or_else(|| self.compare_as(|a: f64, b: f64| (a, b)))
            .or_else(|| self.compare_as(|a: f64, b: i64| (a, b as f64)))
            .or_else(|| self.compare_as(|a: i64, b: f64| (a as f64, b)))
            .or_else(|| self.compare_as(|a: Decimal, b: Decimal| (a, b)))
            .or_else(|| self.compare_as(|a: Decimal, b: i64| (a, b.into())))
            .or_else(|| self.compare_as(|a: i64, b: Decimal| (a.into(), b)))
            .or_else(|| self.compare_as(|a: NaiveDate, b: NaiveDate| (a, b)))
            .or_else(|| self.compare_as(|a: NaiveDateTime, b: NaiveDateTime| (a, b)))
            .or_else(|| self.compare_as(|a: Timestamp, b: Timestamp| (a, b)))
            .or_else(|| self.compare_as(|a: NaiveTime, b: NaiveTime| (a, b)))
    }

    /// `!=` is answered as `==`.
    fn compare_as<A: Native, B: Native, T: PartialOrd>(
        &self,
        meet: impl Fn(A, B) -> (T, T),
    ) -> Option<Vec<bool>> {
        let (left, right) = (A::operand(self.left)?, B::operand(self.right)?);
        let test = |holds: fn(&T, &T) -> bool, (a, b): (T, T)| holds(&a, &b);
        Some(match self.op {
            BinaryOp::Less => zip(left, right, |a, b| test(T::lt, meet(a, b))),
            BinaryOp::LessOrEqual => zip(left, right, |a, b| test(T::le, meet(a, b))),
            BinaryOp::Greater => zip(left, right, |a, b| test(T::gt, meet(a, b))),
            BinaryOp::GreaterOrEqual => zip(left, right, |a, b| test(T::ge, meet(a, b))),
            _ => zip(left, right, |a, b| test(T::eq, meet(a, b))),
        })
    }

    /// The result of `==` or `!=`, from whether the rows without a null are `equal`.
    fn with_nulls_compared(&self, mut equal: Vec<bool>) -> Vec<bool> {
        match (&self.left.nulls, &self.right.nulls) {
            (Some(left), Some(right)) => {
                let rows = equal.iter_mut().zip(left).zip(right);
                rows.for_each(|((equal, &a), &b)| *equal = (a == b) & (a | *equal));
            }
            (Some(nulls), None) | (None, Some(nulls)) => {
                equal.iter_mut().zip(nulls).for_each(|(equal, null)| *equal &= !null);
            }
            (None, None) => {}
        }
        if self.op == BinaryOp::NotEqual {
            equal.iter_mut().for_each(|equal| *equal = !*equal);
        }
        equal
    }
}

/// A number that meets others as a decimal.
trait Amount: Native + Into<Decimal> {
    /// Its magnitude, which is `u64::MAX` if that is less, its scale, and whether it is negative.
    fn parts(self) -> (u64, u32, bool);
}

impl Amount for i64 {
    #[inline(always)]
    fn parts(self) -> (u64, u32, bool) {
        (self.unsigned_abs(), 0, self < 0)
    }
}

impl Amount for Decimal {
    #[inline(always)]
    fn parts(self) -> (u64, u32, bool) {
        let parts = self.unpack();
        let magnitude = u64::from(parts.mid) << 32 | u64::from(parts.lo);
        (if parts.hi == 0 { magnitude } else { u64::MAX }, parts.scale, parts.negative)
    }
}

/// The product of two amounts of everyday size is one machine multiplication. `None` for any others.
#[inline(always)]
fn small_product(a: impl Amount, b: impl Amount) -> Option<Decimal> {
    let ((a, a_scale, a_negative), (b, b_scale, b_negative)) = (a.parts(), b.parts());
    let product = a.checked_mul(b).filter(|&product| product < u64::MAX)?;
    // The library's zero product has no places.
    let scale =
        Some((a_scale + b_scale) * u32::from(product != 0)).filter(|&all| all <= Decimal::MAX_SCALE)?;
    Some(Decimal::from_parts(product as u32, (product >> 32) as u32, 0, a_negative != b_negative, scale))
}

#[inline(always)]
fn zip<A: Copy, B: Copy, R>(
    left: Operand<'_, A>,
    right: Operand<'_, B>,
    mut apply: impl FnMut(A, B) -> R,
) -> Vec<R> {
    match (left, right) {
        (Operand::Each(left), Operand::Each(right)) => {
            left.iter().zip(right).map(|(&a, &b)| apply(a, b)).collect()
        }
        (Operand::Each(left), Operand::Same(b)) => left.iter().map(|&a| apply(a, b)).collect(),
        (Operand::Same(a), Operand::Each(right)) => right.iter().map(|&b| apply(a, b)).collect(),
        (Operand::Same(_), Operand::Same(_)) => unreachable!("two constants are left to the definition"),
    }
}
