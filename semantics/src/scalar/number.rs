//! Methods on numbers.

use std::cmp::Ordering;
use std::fmt::Write;

use clinker_plan::{Cell, Decimal, Rounding, Value};

use super::compiled::refusal;
use super::convert;
use super::operators::{compare, overflow};
use crate::fault::{Fault, Outcome};
use crate::literal::none_of;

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
    of_decimal: fn(Decimal) -> Decimal,
) -> Outcome<Cell<'static>> {
    Ok(match number {
        Cell::Int(value) => Cell::Int(value),
        Cell::Float(value) => convert::int(Cell::Float(of_float(value)))
            .ok_or_else(|| Fault::new(format!("the float {value:?} is beyond the range of int")))?,
        Cell::Decimal(value) => Cell::Decimal(of_decimal(value)),
        _ => Cell::Null,
    })
}

/// The rounding mode of this name.
pub fn mode(name: &str) -> Outcome<Rounding> {
    Rounding::named(name).ok_or_else(|| refusal(name, &none_of(&Rounding::NAMES)))
}

/// `buffer` is room for a float's digits.
pub fn round(
    number: Cell<'_>,
    places: i64,
    mode: Option<Rounding>,
    buffer: &mut String,
) -> Outcome<Cell<'static>> {
    let exact_mode = mode.unwrap_or(Rounding::HalfEven);
    let too_large = |ty| overflow(ty, format!("({}).round({places})", Value::from(number)));
    Ok(match number {
        Cell::Int(value) => {
            let rounded = Decimal::from(value).round(places, exact_mode);
            Cell::Int(rounded.and_then(Decimal::small_mantissa).ok_or_else(|| too_large("int"))?)
        }
        Cell::Float(value) if let Some(mode) = mode => {
            Cell::Float(round_digits(value, places, mode, buffer).unwrap_or(value))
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
            Cell::Decimal(value.round(places, exact_mode).ok_or_else(|| too_large("decimal"))?)
        }
        _ => Cell::Null,
    })
}

/// Rounds a float as its text form reads. `None` if it is not finite, or has no digit to lose.
fn round_digits(value: f64, places: i64, mode: Rounding, buffer: &mut String) -> Option<f64> {
    let (digits, exponent) = convert::shortest_digits(value, buffer).split_once('e')?;
    let (digits, exponent): (Decimal, i64) = (digits.parse().ok()?, exponent.parse().ok()?);
    let places = places.clamp(-400, 400);
    let count =
        u64::try_from(i64::from(digits.scale()) - exponent - places).ok().filter(|&count| count > 0)?;
    buffer.clear();
    write!(buffer, "{}e{}", mode.cut(digits.mantissa(), count), -places).ok()?;
    Some(buffer.parse::<f64>().ok()?.copysign(value))
}

pub fn sign(number: Cell<'_>) -> Cell<'static> {
    match number {
        Cell::Int(value) => Cell::Int(value.signum()),
        Cell::Float(value) => value.partial_cmp(&0.0).map_or(Cell::Null, |order| Cell::Int(order as i64)),
        Cell::Decimal(value) => Cell::Int(value.mantissa().signum() as i64),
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
