//! Kernels for the binary operators. The operator is chosen outside the loop, so that the loop can vectorise.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use clinker_columns::batch::{Column, Data};
use clinker_columns::cpu;
use clinker_plan::Timestamp;
use clinker_plan::expr::BinaryOp;
use clinker_semantics::scalar::operators::{ZeroDivisor, decider, on_floats, on_ints};

use super::{Native, Operand, decimals, text};
use crate::eval::equals_bool;
use crate::eval::lift::is_constant;

pub fn binary(op: BinaryOp, left: &Column, right: &Column, zero: ZeroDivisor) -> Option<Column> {
    apply(op, left, right, zero, false)
}

/// `+` or `-`, where the plan knows the scale.
pub fn exact_sum(op: BinaryOp, left: &Column, right: &Column) -> Option<Column> {
    apply(op, left, right, ZeroDivisor::Fails, true)
}

fn apply(op: BinaryOp, left: &Column, right: &Column, zero: ZeroDivisor, is_exact: bool) -> Option<Column> {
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
        Op::Add | Op::Subtract | Op::Multiply | Op::Divide | Op::Remainder => pair.arithmetic(is_exact)?,
    };
    Some(Column { data, nulls })
}

fn logic(op: BinaryOp, left: &Column, right: &Column) -> Column {
    if let (Data::Bool(a), None, Data::Bool(b), None) = (&left.data, &left.nulls, &right.data, &right.nulls) {
        let (a, b) = (Operand::Each(&a[..]), Operand::Each(&b[..]));
        let values = if op == BinaryOp::And { zip(a, b, |a, b| a & b) } else { zip(a, b, |a, b| a | b) };
        return Data::Bool(values).into();
    }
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
    fn arithmetic(&self, is_exact: bool) -> Option<Data> {
        // An int zero on the right of `%` is an error, which a float zero is not.
        let float_by_int =
            |op, a, b| if op == BinaryOp::Remainder && b == 0 { None } else { on_floats(op, a, b as f64) };
        (self.small_remainders().or_else(|| self.compute(on_ints)).map(Data::Int))
            .or_else(|| self.compute(on_floats).map(Data::Float))
            .or_else(|| self.compute::<f64, i64, _>(float_by_int).map(Data::Float))
            .or_else(|| self.compute(|op, a: i64, b| on_floats(op, a as f64, b)).map(Data::Float))
            .or_else(|| decimals::arithmetic(self.op, self.left, self.right, self.nulls, is_exact))
            .or_else(|| (self.op == BinaryOp::Add).then(|| text::join(self.left, self.right))?)
    }

    /// `%` by a constant, where all the operands fit 32 bits: two multiplications in place of a division (Lemire,
    /// Kaser and Kurz, "Faster remainder by direct computation").
    fn small_remainders(&self) -> Option<Vec<i64>> {
        let (BinaryOp::Remainder, Operand::Each(values), Operand::Same(divisor @ 1..=0xFFFF_FFFF)) =
            (self.op, i64::operand(self.left)?, i64::operand(self.right)?)
        else {
            return None;
        };
        let inverse = (u64::MAX / divisor as u64).wrapping_add(1);
        let remainder = |&value: &i64| {
            ((u128::from(inverse.wrapping_mul(value as u64)) * u128::from(divisor as u64)) >> 64) as i64
        };
        let all_bits = values.iter().fold(0, |bits, value| bits | value);
        (all_bits >> 32 == 0).then(|| values.iter().map(remainder).collect())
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
            .or_else(|| decimals::compare(self.op, self.left, self.right))
            .or_else(|| self.compare_as(|a: NaiveDate, b: NaiveDate| (a, b)))
            .or_else(|| self.compare_as(|a: NaiveDateTime, b: NaiveDateTime| (a, b)))
            .or_else(|| self.compare_as(|a: Timestamp, b: Timestamp| (a, b)))
            .or_else(|| self.compare_as(|a: NaiveTime, b: NaiveTime| (a, b)))
    }

    fn compare_as<A: Native, B: Native, T: PartialOrd>(
        &self,
        meet: impl Fn(A, B) -> (T, T),
    ) -> Option<Vec<bool>> {
        Some(compare_each(self.op, A::operand(self.left)?, B::operand(self.right)?, meet))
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

/// `!=` is answered as `==`.
pub(super) fn compare_each<A: Copy, B: Copy, T: PartialOrd>(
    op: BinaryOp,
    left: Operand<'_, A>,
    right: Operand<'_, B>,
    meet: impl Fn(A, B) -> (T, T),
) -> Vec<bool> {
    macro_rules! test {
        ($operator:tt) => {
            zip_wide(left, right, |a, b| {
                let (a, b) = meet(a, b);
                a $operator b
            })
        };
    }
    match op {
        BinaryOp::Less => test!(<),
        BinaryOp::LessOrEqual => test!(<=),
        BinaryOp::Greater => test!(>),
        BinaryOp::GreaterOrEqual => test!(>=),
        _ => test!(==),
    }
}

/// [`zip`] with the widest vectors that the processor has. The narrowest cannot compare 64 bits.
#[inline]
pub(super) fn zip_wide<A: Copy, B: Copy, R: Clone + Default>(
    left: Operand<'_, A>,
    right: Operand<'_, B>,
    apply: impl Fn(A, B) -> R,
) -> Vec<R> {
    #[inline(always)]
    fn fill<R: Clone + Default>(values: impl ExactSizeIterator<Item = R>) -> Vec<R> {
        let mut results = vec![R::default(); values.len()];
        for (result, value) in results.iter_mut().zip(values) {
            *result = value;
        }
        results
    }
    cpu::with_best_simd(
        #[inline(always)]
        || match (left, right) {
            (Operand::Each(left), Operand::Each(right)) => {
                fill(left.iter().zip(right).map(|(&a, &b)| apply(a, b)))
            }
            (Operand::Each(left), Operand::Same(b)) => fill(left.iter().map(|&a| apply(a, b))),
            (Operand::Same(a), Operand::Each(right)) => fill(right.iter().map(|&b| apply(a, b))),
            (Operand::Same(_), Operand::Same(_)) => unreachable!("two constants are left to the definition"),
        },
    )
}

#[inline(always)]
pub(super) fn zip<A: Copy, B: Copy, R>(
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
