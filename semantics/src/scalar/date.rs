//! Calendar arithmetic.

use chrono::{Datelike, Months, NaiveDate, TimeDelta};
use clinker_plan::Cell;

/// The date or datetime `moment`, moved to `day`.
pub fn on_day(moment: Cell<'_>, day: Option<NaiveDate>) -> Cell<'static> {
    match (moment, day) {
        (_, None) => Cell::Null,
        (Cell::DateTime(moment), Some(day)) => Cell::DateTime(day.and_time(moment.time())),
        (_, Some(day)) => Cell::Date(day),
    }
}

pub fn add_days(day: NaiveDate, count: i64) -> Option<NaiveDate> {
    day.checked_add_signed(TimeDelta::try_days(count)?)
}

pub fn add_months(day: NaiveDate, count: i64) -> Option<NaiveDate> {
    let months = Months::new(count.unsigned_abs().try_into().ok()?);
    if count < 0 { day.checked_sub_months(months) } else { day.checked_add_months(months) }
}

pub fn months_between(start: NaiveDate, end: NaiveDate) -> i64 {
    if end < start {
        return -months_between(end, start);
    }
    let months =
        i64::from(end.year() - start.year()) * 12 + i64::from(end.month()) - i64::from(start.month());
    months - i64::from(add_months(start, months) > Some(end))
}

/// The last day of the month that `day` is in.
pub fn end_of_month(day: NaiveDate) -> Option<NaiveDate> {
    day.with_day(day.num_days_in_month().into())
}

/// The first day of the `unit` that `day` is in. Any unit below a week leaves the day as it is.
pub fn start_of(unit: &str, day: NaiveDate) -> Option<NaiveDate> {
    match unit {
        "year" => day.with_ordinal(1),
        "quarter" => NaiveDate::from_ymd_opt(day.year(), day.month0() / 3 * 3 + 1, 1),
        "month" => day.with_day(1),
        "week" => add_days(day, -i64::from(day.weekday().num_days_from_monday())),
        _ => Some(day),
    }
}
