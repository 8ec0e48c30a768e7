//! Methods on numbers.

use std::cmp::Ordering;

use clinker_plan::{Cell, Value};
use rust_decimal::Decimal;

use super::convert;
use super::operators::{compare, overflow};
use crate::fault::{Fault, Outcome};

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

pub fn round(number: Cell<'_>, places: i64) -> Outcome<Cell<'static>> {
    let too_large = |ty| overflow(ty, format!("({}).round({places})", Value::from(number)));
    Ok(match number {
        Cell::Int(value) if places < 0 => {
            let rounded = round_off_digits(value.into(), false, places.unsigned_abs());
            Cell::Int(rounded.try_into().map_err(|_| too_large("int"))?)
        }
        Cell::Int(value) => Cell::Int(value),
        Cell::Decimal(value) if places < 0 => {
            let rounded =
                round_off_digits(value.trunc().mantissa(), !value.fract().is_zero(), places.unsigned_abs());
            Cell::Decimal(Decimal::try_from_i128_with_scale(rounded, 0).map_err(|_| too_large("decimal"))?)
        }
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
    })
}

/// The nearest number that ends in `count` zeros. A tie goes to the even digit, unless a fraction breaks it.
fn round_off_digits(whole: i128, has_fraction: bool, count: u64) -> i128 {
    let unit = 10_i128.pow(count.min(37) as u32);
    let (kept, dropped) = (whole.abs() / unit, whole.abs() % unit);
    let rounds_up = dropped * 2 > unit || (dropped * 2 == unit && (has_fraction || kept % 2 == 1));
    whole.signum() * (kept + i128::from(rounds_up)) * unit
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
