//! Powers, roots and logarithms. Floats go through `libm`, whose results are the same on every machine.

use clinker_plan::{Cell, Decimal, Value};

use super::convert;
use super::operators::overflow;
use crate::fault::{Fault, Outcome};

/// A decimal is multiplied once for each unit of its power, since each product is rounded. This bounds the time.
const MOST_MULTIPLICATIONS: i64 = 1_000_000;

pub fn pow(base: Cell<'_>, exponent: Cell<'_>) -> Outcome<Cell<'static>> {
    let call = || format!("({}).pow({})", Value::from(base), Value::from(exponent));
    match (base, exponent) {
        (Cell::Int(_) | Cell::Decimal(_), Cell::Int(..0)) => Err(Fault::new(format!(
            "`{}` has a negative power; divide 1 by the positive one, or call `to_float()` first",
            call()
        ))),
        (Cell::Int(base), Cell::Int(exponent)) => {
            // Only 0, 1 and -1 have powers this high, and for those it matters only which are odd.
            let exponent = exponent.min(64 + exponent % 2) as u32;
            base.checked_pow(exponent).map(Cell::Int).ok_or_else(|| overflow("int", call()))
        }
        (Cell::Decimal(base), Cell::Int(exponent)) => decimal_power(base, exponent, call).map(Cell::Decimal),
        _ => Ok(Cell::Float(libm::pow(float(base), float(exponent)))),
    }
}

fn decimal_power(base: Decimal, exponent: i64, call: impl Fn() -> String) -> Outcome<Decimal> {
    let mut size = Decimal::ONE;
    for done in 0..exponent {
        let next = size.checked_mul(base.abs()).ok_or_else(|| overflow("decimal", call()))?;
        if next == size && next.scale() == size.scale() {
            break;
        }
        if done == MOST_MULTIPLICATIONS {
            let cause = format!("`{}` takes over a million multiplications; call `to_float()` first", call());
            return Err(Fault::new(cause));
        }
        size = next;
    }
    Ok(if base.is_sign_negative() && exponent % 2 == 1 { -size } else { size })
}

pub fn sqrt(number: Cell<'_>) -> Outcome<Cell<'static>> {
    match float(number) {
        ..0.0 => Err(Fault::new(format!("the negative number {} has no square root", Value::from(number)))),
        // IEEE 754 fixes this result.
        value => Ok(Cell::Float(value.sqrt())),
    }
}

pub fn ln(number: Cell<'_>) -> Outcome<Cell<'static>> {
    match float(number) {
        ..=0.0 => {
            Err(Fault::new(format!("`ln` needs a number above zero, but is given {}", Value::from(number))))
        }
        value => Ok(Cell::Float(libm::log(value))),
    }
}

pub fn exp(number: Cell<'_>) -> Cell<'static> {
    Cell::Float(libm::exp(float(number)))
}

fn float(number: Cell<'_>) -> f64 {
    if let Some(Cell::Float(value)) = convert::float(number) { value } else { f64::NAN }
}
