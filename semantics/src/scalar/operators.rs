//! Arithmetic, comparison and logic.

use std::cmp::Ordering;

use clinker_plan::expr::BinaryOp;
use clinker_plan::{Cell, Decimal, Value};

use super::Scratch;
use crate::fault::{Fault, Outcome};

/// What `/` and `%` do with a zero on their right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZeroDivisor {
    Fails,
    GivesNull,
}

#[inline]
pub fn binary<'a>(
    op: BinaryOp,
    left: Cell<'a>,
    right: Cell<'a>,
    zero: ZeroDivisor,
    scratch: &'a mut Scratch,
) -> Outcome<Cell<'a>> {
    use BinaryOp as Op;
    Ok(match (op, left, right) {
        (Op::And | Op::Or, ..) => logic(op, truth(left), truth(right)).map_or(Cell::Null, Cell::Bool),
        (Op::Equal, ..) => Cell::Bool(equal(left, right)?),
        (Op::NotEqual, ..) => Cell::Bool(!equal(left, right)?),
        (_, Cell::Null, _) | (_, _, Cell::Null) => Cell::Null,
        (Op::Less, ..) => Cell::Bool(compare(left, right)?.is_some_and(Ordering::is_lt)),
        (Op::LessOrEqual, ..) => Cell::Bool(compare(left, right)?.is_some_and(Ordering::is_le)),
        (Op::Greater, ..) => Cell::Bool(compare(left, right)?.is_some_and(Ordering::is_gt)),
        (Op::GreaterOrEqual, ..) => Cell::Bool(compare(left, right)?.is_some_and(Ordering::is_ge)),
        (Op::Add, Cell::String(a), Cell::String(b)) => scratch.result.written(|out| out.extend([a, b]))?,
        (Op::Divide | Op::Remainder, ..) if zero == ZeroDivisor::GivesNull && is_zero(right) => Cell::Null,
        (Op::Add | Op::Subtract | Op::Multiply | Op::Divide | Op::Remainder, ..) => {
            arithmetic(op, left, right)?
        }
    })
}

/// `+` or `-` where the plan knows the scale, so that decimals are rounded only beyond 38 digits.
pub fn exact_sum<'a>(
    op: BinaryOp,
    left: Cell<'a>,
    right: Cell<'a>,
    scratch: &'a mut Scratch,
) -> Outcome<Cell<'a>> {
    if let Some(Numbers::Decimals(a, b)) = numbers(left, right)?
        && let Some(sum) = a.exact_add(if op == BinaryOp::Add { b } else { -b })
    {
        return Ok(Cell::Decimal(sum));
    }
    binary(op, left, right, ZeroDivisor::Fails, scratch)
}

/// Anything but a bool is unknown, as null is.
#[inline]
pub fn truth(cell: Cell<'_>) -> Option<bool> {
    if let Cell::Bool(value) = cell { Some(value) } else { None }
}

/// The operand that settles `and` or `or`, whatever the other.
#[inline]
pub fn decider(op: BinaryOp) -> bool {
    op == BinaryOp::Or
}

#[inline]
fn logic(op: BinaryOp, left: Option<bool>, right: Option<bool>) -> Option<bool> {
    let decider = Some(decider(op));
    if left == decider || right == decider { decider } else { left.and(right) }
}

pub fn not(cell: Cell<'_>) -> Cell<'static> {
    truth(cell).map_or(Cell::Null, |value| Cell::Bool(!value))
}

pub fn negate(cell: Cell<'_>) -> Outcome<Cell<'static>> {
    Ok(match cell.approximated() {
        Cell::Int(value) => {
            Cell::Int(value.checked_neg().ok_or_else(|| overflow("int", format!("-({value})")))?)
        }
        Cell::Float(value) => Cell::Float(-value),
        Cell::Decimal(value) => Cell::Decimal(-value),
        _ => Cell::Null,
    })
}

/// `container[index]`.
#[inline]
pub fn index<'a>(container: Cell<'a>, index: Cell<'_>) -> Cell<'a> {
    let found = match (container, index) {
        (Cell::Array(items), Cell::Int(index)) => usize::try_from(index).ok().and_then(|at| items.get(at)),
        (Cell::Map(map), Cell::String(key)) => map.get(key),
        _ => None,
    };
    found.map_or(Cell::Null, Cell::from)
}

pub fn equal(left: Cell<'_>, right: Cell<'_>) -> Outcome<bool> {
    fn all_equal<'a>(pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Outcome<bool> {
        let mut results = pairs.map(|(a, b)| equal(a.into(), b.into()));
        results.find(|result| !matches!(result, Ok(true))).unwrap_or(Ok(true))
    }
    match (left, right) {
        (Cell::Null, Cell::Null) => Ok(true),
        (Cell::Array(a), Cell::Array(b)) => Ok(a.len() == b.len() && all_equal(a.iter().zip(b.iter()))?),
        (Cell::Map(a), Cell::Map(b)) => Ok(a.len() == b.len()
            && a.keys().all(|key| b.contains_key(key))
            && all_equal(a.iter().map(|(key, value)| (value, &b[key])))?),
        _ => Ok(compare(left, right)? == Some(Ordering::Equal)),
    }
}

/// `None` for values that have no order between them.
#[inline]
pub fn compare(left: Cell<'_>, right: Cell<'_>) -> Outcome<Option<Ordering>> {
    Ok(match (left, right) {
        (Cell::Bool(a), Cell::Bool(b)) => Some(a.cmp(&b)),
        (Cell::String(a), Cell::String(b)) => Some(a.cmp(b)),
        (Cell::Date(a), Cell::Date(b)) => Some(a.cmp(&b)),
        (Cell::DateTime(a), Cell::DateTime(b)) => Some(a.cmp(&b)),
        (Cell::Timestamp(a), Cell::Timestamp(b)) => Some(a.cmp(&b)),
        (Cell::Time(a), Cell::Time(b)) => Some(a.cmp(&b)),
        (Cell::Bytes(a), Cell::Bytes(b)) => Some(a.cmp(b)),
        (Cell::Numeral(_), Cell::Int(_) | Cell::Decimal(_) | Cell::Numeral(_))
        | (Cell::Int(_) | Cell::Decimal(_), Cell::Numeral(_)) => Some(crate::order::compare(left, right)),
        _ => numbers(left, right)?.and_then(|pair| match pair {
            Numbers::Ints(a, b) => Some(a.cmp(&b)),
            Numbers::Floats(a, b) => a.partial_cmp(&b),
            Numbers::Decimals(a, b) => Some(a.cmp(&b)),
        }),
    })
}

/// Two numbers in the type under which they meet.
enum Numbers {
    Ints(i64, i64),
    Floats(f64, f64),
    Decimals(Decimal, Decimal),
}

#[inline]
fn numbers(left: Cell<'_>, right: Cell<'_>) -> Outcome<Option<Numbers>> {
    Ok(Some(match (left.approximated(), right.approximated()) {
        (Cell::Int(a), Cell::Int(b)) => Numbers::Ints(a, b),
        (Cell::Float(a), Cell::Float(b)) => Numbers::Floats(a, b),
        (Cell::Float(a), Cell::Int(b)) => Numbers::Floats(a, b as f64),
        (Cell::Int(a), Cell::Float(b)) => Numbers::Floats(a as f64, b),
        (Cell::Decimal(a), Cell::Decimal(b)) => Numbers::Decimals(a, b),
        (Cell::Decimal(a), Cell::Int(b)) => Numbers::Decimals(a, b.into()),
        (Cell::Int(a), Cell::Decimal(b)) => Numbers::Decimals(a.into(), b),
        (Cell::Decimal(decimal), Cell::Float(float)) | (Cell::Float(float), Cell::Decimal(decimal)) => {
            return Err(Fault::new(format!(
                "the decimal {decimal} cannot meet the float {float}; convert the float with `.to_string().to_decimal()`, or the decimal with `.to_float()`"
            )));
        }
        _ => return Ok(None),
    }))
}

fn arithmetic(op: BinaryOp, left: Cell<'_>, right: Cell<'_>) -> Outcome<Cell<'static>> {
    let (ty, result) = match numbers(left, right)? {
        None => return Ok(Cell::Null),
        Some(Numbers::Ints(a, b)) => ("int", on_ints(op, a, b).map(Cell::Int)),
        Some(Numbers::Decimals(a, b)) => ("decimal", on_decimals(op, a, b).map(Cell::Decimal)),
        // The remainder by a float zero is NaN, but that by the int zero is an error.
        Some(Numbers::Floats(..)) if op == BinaryOp::Remainder && matches!(right, Cell::Int(0)) => {
            ("float", None)
        }
        Some(Numbers::Floats(a, b)) => ("float", on_floats(op, a, b).map(Cell::Float)),
    };
    result.ok_or_else(|| {
        let operation = format!("{} {} {}", Value::from(left), symbol(op), Value::from(right));
        if is_zero(right) {
            Fault::new(format!("division by zero in `{operation}`"))
        } else {
            overflow(ty, operation)
        }
    })
}

#[inline(always)]
pub fn on_ints(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Subtract => a.checked_sub(b),
        BinaryOp::Multiply => a.checked_mul(b),
        BinaryOp::Divide => a.checked_div(b),
        _ => a.checked_rem(b),
    }
}

#[inline(always)]
pub fn on_floats(op: BinaryOp, a: f64, b: f64) -> Option<f64> {
    match op {
        BinaryOp::Add => Some(a + b),
        BinaryOp::Subtract => Some(a - b),
        BinaryOp::Multiply => Some(a * b),
        BinaryOp::Divide => (b != 0.0).then(|| a / b),
        _ => Some(a % b),
    }
}

#[inline(always)]
pub fn on_decimals(op: BinaryOp, a: Decimal, b: Decimal) -> Option<Decimal> {
    match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Subtract => a.checked_sub(b),
        BinaryOp::Multiply => a.checked_mul(b),
        BinaryOp::Divide => a.checked_div(b),
        _ => a.checked_rem(b),
    }
}

fn symbol(op: BinaryOp) -> char {
    match op {
        BinaryOp::Add => '+',
        BinaryOp::Subtract => '-',
        BinaryOp::Multiply => '*',
        BinaryOp::Divide => '/',
        _ => '%',
    }
}

fn is_zero(cell: Cell<'_>) -> bool {
    match cell {
        Cell::Int(value) => value == 0,
        Cell::Float(value) => value == 0.0,
        Cell::Decimal(value) => value.is_zero(),
        _ => false,
    }
}

pub(super) fn overflow(ty: &str, operation: String) -> Box<Fault> {
    Fault::new(format!("overflow: `{operation}` is beyond the range of {ty}"))
}
