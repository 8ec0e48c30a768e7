//! Methods on numbers.

use std::cmp::Ordering;

use rust_decimal::Decimal;

use super::convert;
use super::operators::{compare, overflow};
use crate::batch::Cell;
use crate::eval::{Fault, Outcome};

pub fn abs(number: Cell<'_>) -> Outcome<Cell<'static>> {
    Ok(match number {
        Cell::Int(value) => {
            Cell::Int(value.checked_abs().ok_or_else(|| overflow("int", format!("({value}).abs()")))?)
        }
        Cell::Float(value) => Cell::Float(value.abs()),
        Cell::Decimal(value) => Cell::Decimal(value.abs()),
        _ => Cell::Null,
    })
}

/// `ceil` or `floor`.
pub fn whole(
    number: Cell<'_>,
    of_float: fn(f64) -> f64,
    of_decimal: fn(&Decimal) -> Decimal,
) -> Outcome<Cell<'static>> {
    Ok(match number {
        Cell::Int(value) => Cell::Int(value),
        Cell::Float(value) => convert::int(Cell::Float(of_float(value)))
            .ok_or_else(|| Fault::new(format!("the float {value:?} is beyond the range of int")))?,
        Cell::Decimal(value) => Cell::Decimal(of_decimal(&value)),
        _ => Cell::Null,
    })
}

pub fn round(number: Cell<'_>, places: i64) -> Cell<'static> {
    match number {
        Cell::Int(value) => Cell::Int(value),
        Cell::Float(value) => {
            let factor = 10_f64.powi(places.clamp(-400, 400) as i32);
            Cell::Float(match value * factor {
                scaled if !scaled.is_finite() => value,
                zero if factor == 0.0 => zero,
                scaled => scaled.round() / factor,
            })
        }
        Cell::Decimal(value) => {
            Cell::Decimal(value.round_dp(places.clamp(0, Decimal::MAX_SCALE.into()) as u32))
        }
        _ => Cell::Null,
    }
}

pub fn min<'a>(number: Cell<'a>, other: Cell<'a>) -> Outcome<Cell<'a>> {
    Ok(if compare(number, other)? == Some(Ordering::Less) { number } else { other })
}

pub fn max<'a>(number: Cell<'a>, other: Cell<'a>) -> Outcome<Cell<'a>> {
    Ok(if compare(number, other)? == Some(Ordering::Greater) { number } else { other })
}

pub fn clamp<'a>(number: Cell<'a>, low: Option<Cell<'a>>, high: Option<Cell<'a>>) -> Outcome<Cell<'a>> {
    let crossed = |bound: Option<Cell<'a>>, side| -> Outcome<_> {
        Ok(match bound {
            Some(bound) if compare(number, bound)? == Some(side) => Some(bound),
            _ => None,
        })
    };
    Ok(crossed(low, Ordering::Less)?.or(crossed(high, Ordering::Greater)?).unwrap_or(number))
}
