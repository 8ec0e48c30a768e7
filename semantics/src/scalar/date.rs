//! Calendar arithmetic, and printing by a format.

use chrono::format::Item;
use chrono::{Datelike, Months, NaiveDate, NaiveDateTime, TimeDelta};
use clinker_plan::Cell;

use crate::fault::{Fault, Outcome};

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

pub fn print(moment: NaiveDateTime, format: &[Item<'static>], out: &mut String) -> Outcome<()> {
    let printed = moment.format_with_items(format.iter()).write_to(out);
    printed.map_err(|_| Fault::new(format!("the format cannot print {moment}")))
}
