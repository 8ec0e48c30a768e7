//! Methods on timestamps and times of day, and those that all the date and time types share.

use chrono::{NaiveTime, TimeDelta, Timelike};
use clinker_plan::{Cell, EpochUnit, TIME_UNITS, Timestamp, Type, Value, ZonePolicy};

use super::arguments::{self, Arguments, NoValue, Partial};
use super::compiled::{Compiled, refusal};
use super::{Output, date, type_name};
use crate::convert::time::{Moment, from_count, plain_time, time_by};
use crate::convert::unpadded;
use crate::fault::{Fault, Outcome};
use crate::literal::none_of;
use crate::zone::{NoInstant, Zone};

fn zone(name: &str) -> Outcome<Zone> {
    Zone::named(name).ok_or_else(|| Fault::new(Zone::unknown(name)))
}

fn epoch_unit(name: &str) -> Outcome<EpochUnit> {
    EpochUnit::named(name).ok_or_else(|| refusal(name, &none_of(&EpochUnit::NAMES)))
}

pub fn in_zone(call: Arguments<'_, '_>) -> Partial<Cell<'static>> {
    let instant = arguments::timestamp(call.receiver)?;
    Ok(Cell::DateTime(zone(call.text(0)?)?.local(instant)))
}

pub fn at_zone(call: Arguments<'_, '_>) -> Partial<Cell<'static>> {
    let local = arguments::date(call.receiver)?.and_time(arguments::time(call.receiver).unwrap_or_default());
    let (name, policy) = (call.text(0)?, call.optional_text(1)?.unwrap_or("error"));
    let policy = ZonePolicy::named(policy).ok_or_else(|| refusal(policy, &none_of(&ZonePolicy::NAMES)))?;
    zone(name)?.instant(local, policy).map(Cell::Timestamp).map_err(|problem| {
        let advice = match (problem, policy) {
            (NoInstant::OutOfRange, _) => "",
            (_, ZonePolicy::Null) => return NoValue::Null,
            _ => r#"; give `at_zone` the policy `"earlier"`, `"later"` or `"null"`"#,
        };
        let mut fault = Fault::new(problem.describe(local, name) + advice);
        fault.value = Value::from(call.receiver).to_string();
        fault.into()
    })
}

pub fn from_epoch(call: Arguments<'_, '_>) -> Partial<Cell<'static>> {
    let (name, count) = (call.text(0)?, arguments::int(call.receiver)?);
    let instant = Timestamp::from_epoch_nanos(i128::from(count) * i128::from(epoch_unit(name)?.nanos()));
    instant.map(Cell::Timestamp).ok_or_else(|| {
        let count = Value::from(call.receiver).to_string();
        let mut fault =
            Fault::new(format!("{count} {name} from 1970 is outside the years 1 to 9999; check the unit"));
        fault.value = count;
        fault.into()
    })
}

pub fn to_epoch(call: Arguments<'_, '_>) -> Partial<Cell<'static>> {
    Ok(Cell::Int(arguments::timestamp(call.receiver)?.to_epoch(epoch_unit(call.text(0)?)?)))
}

/// The receiver, later by so many units of `unit_seconds`.
pub fn add(call: Arguments<'_, '_>, unit_seconds: i64) -> Partial<Cell<'static>> {
    const DAY: i64 = 86_400;
    let count = || call.int(0);
    let later = |moment: chrono::NaiveDateTime, count: i64| {
        moment.checked_add_signed(TimeDelta::try_seconds(count.checked_mul(unit_seconds)?)?)
    };
    let moved = match call.receiver {
        Cell::Time(time) => Some(Cell::Time(time + TimeDelta::seconds(count()? % DAY * unit_seconds))),
        Cell::DateTime(moment) => later(moment, count()?).map(Cell::DateTime),
        Cell::Timestamp(instant) => {
            later(instant.utc(), count()?).and_then(Timestamp::from_utc).map(Cell::Timestamp)
        }
        _ => None,
    };
    moved.ok_or(NoValue::Null)
}

/// The receiver minus the argument.
pub fn difference(call: Arguments<'_, '_>) -> Partial<TimeDelta> {
    match (call.receiver, call.get(0)) {
        (Cell::Timestamp(end), Cell::Timestamp(start)) => Ok(end.utc() - start.utc()),
        (Cell::DateTime(end), Cell::DateTime(start)) => Ok(end - start),
        (Cell::Time(end), Cell::Time(start)) => Ok(end - start),
        _ => Err(NoValue::Null),
    }
}

/// The units to which a value of type `ty` can be truncated.
pub fn units_of(ty: Type) -> &'static [&'static str] {
    match ty {
        Type::Date => &TIME_UNITS[..5],
        Type::Time | Type::Timestamp => &TIME_UNITS[5..],
        _ => &TIME_UNITS,
    }
}

pub fn trunc(call: Arguments<'_, '_>) -> Partial<Cell<'static>> {
    let unit = call.text(0)?;
    let check = |ty: Type| match units_of(ty) {
        units if units.contains(&unit) => Ok(()),
        units => Err(refusal(unit, &format!("{}, the units of a {ty}", none_of(units)))),
    };
    let clock = |time: NaiveTime| match unit {
        "second" => time.with_nanosecond(0),
        "minute" => NaiveTime::from_hms_opt(time.hour(), time.minute(), 0),
        "hour" => NaiveTime::from_hms_opt(time.hour(), 0, 0),
        _ => Some(NaiveTime::MIN),
    };
    let both = |moment: chrono::NaiveDateTime| {
        Some(date::start_of(unit, moment.date())?.and_time(clock(moment.time())?))
    };
    let start = match call.receiver {
        Cell::Date(day) => check(Type::Date).map(|()| date::start_of(unit, day).map(Cell::Date))?,
        Cell::Time(time) => check(Type::Time).map(|()| clock(time).map(Cell::Time))?,
        Cell::DateTime(moment) => check(Type::DateTime).map(|()| both(moment).map(Cell::DateTime))?,
        Cell::Timestamp(instant) => {
            check(Type::Timestamp)?;
            both(instant.utc()).and_then(Timestamp::from_utc).map(Cell::Timestamp)
        }
        _ => None,
    };
    start.ok_or(NoValue::Null)
}

/// Whether `cell` has one of the date and time types.
pub fn is_temporal(cell: Cell<'_>) -> bool {
    matches!(cell, Cell::Date(_) | Cell::DateTime(_) | Cell::Timestamp(_) | Cell::Time(_))
}

/// `format_date`.
pub fn print<'a>(call: Arguments<'_, '_>, compiled: &mut Compiled, out: &'a mut Output) -> Partial<Cell<'a>> {
    let value = Some(call.receiver).filter(|&value| is_temporal(value)).ok_or(NoValue::Null)?;
    let (format, zone_name) = (call.text(0)?, call.optional_text(1)?);
    let time = arguments::time(value).unwrap_or_default();
    Ok(out.text(|out| {
        let printed = match (value, arguments::date(value)) {
            (Cell::Timestamp(instant), _) => {
                zone_name.map_or(Ok(Zone::Utc), zone)?.print(instant, compiled.zoned_format(format)?, out)
            }
            _ if zone_name.is_some() => {
                let found = type_name(value);
                return Err(Fault::new(format!(
                    "only a timestamp can be printed in a zone, and this is a {found}"
                )));
            }
            (_, Ok(day)) => {
                day.and_time(time).format_with_items(compiled.print_format(format)?.iter()).write_to(out)
            }
            _ => time.format_with_items(compiled.print_format(format)?.iter()).write_to(out),
        };
        printed.map_err(|_| Fault::new(format!("the format cannot print {}", Value::from(value))))
    })?)
}

/// `to_timestamp`. A format that is not valid fails the record, even under `try_timestamp`.
pub fn timestamp(
    from: Cell<'_>,
    format: Option<&str>,
    compiled: &mut Compiled,
) -> Outcome<Option<Cell<'static>>> {
    let instant = match (from, format, format.and_then(EpochUnit::of_format)) {
        (Cell::Timestamp(instant), ..) => Some(instant),
        (Cell::String(text), _, Some(unit)) => from_count(unpadded(text), unit),
        (Cell::Int(_) | Cell::Float(_) | Cell::Decimal(_) | Cell::Numeral(_), _, Some(unit)) => {
            from_count(&Value::from(from).to_string(), unit)
        }
        (Cell::String(text), Some(format), _) => {
            Moment::read_by(unpadded(text), compiled.parse_format(format)?.iter()).and_then(Moment::instant)
        }
        (Cell::String(text), None, _) => Moment::read(unpadded(text)).and_then(Moment::instant),
        _ => None,
    };
    Ok(instant.map(Cell::Timestamp))
}

/// `to_time`.
pub fn time(from: Cell<'_>, format: Option<&str>, compiled: &mut Compiled) -> Outcome<Option<Cell<'static>>> {
    let time = match (from, format) {
        (Cell::Time(time), _) => Some(time),
        // A leap second counts as second 59, as it does for `second()`.
        (Cell::DateTime(moment), _) => moment.time().with_nanosecond(moment.nanosecond() % 1_000_000_000),
        (Cell::String(text), Some(format)) => time_by(unpadded(text), compiled.parse_format(format)?.iter()),
        (Cell::String(text), None) => plain_time(unpadded(text)),
        _ => None,
    };
    Ok(time.map(Cell::Time))
}
