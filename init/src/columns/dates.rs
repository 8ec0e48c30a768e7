//! Guesses whether a column holds dates, and their `format`.

use chrono::Datelike;
use clinker_plan::conversion::{Conversion, DateForms};
use clinker_plan::{Type, Value};
use clinker_semantics::convert::Convert;

use super::{Guess, mentions};

/// Where day and month could swap, the usual order for that separator comes first.
const DAYS: &[&str] = &[
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%m.%d.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%y",
    "%d-%b-%y",
];

const TIMES: &[&str] = &["", " %H:%M", " %H:%M:%S", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

/// `None` unless all are dates of one form. `words` are those of the column's name.
pub fn guess(values: &[&str], words: &[String]) -> Option<Guess> {
    let reads = |ty, dates| {
        let conversion = Conversion { dates, ..Conversion::to(ty) };
        values.iter().all(|text| match conversion.text(text) {
            Ok(Value::Date(date)) => date.year() >= 1000,
            Ok(Value::DateTime(moment)) => moment.year() >= 1000,
            _ => false,
        })
    };
    let starts_with_year = |text: &&str| matches!(text.as_bytes(), [_, _, b'0'..=b'9', _, b'-' | b'/', ..]);
    let built_in = [Type::Date, Type::DateTime].into_iter().filter(|_| values.iter().all(starts_with_year));
    if let Some(ty) = { built_in }.find(|&ty| reads(ty, Conversion::to(ty).dates)) {
        return Some(Guess::of(ty));
    }
    // Only its name tells such a date from a number, and a short one from a version.
    let is_named = mentions(words, &["date", "datum", "day", "dt"]);
    let compact = (is_named && values.iter().all(|text| text.len() == 8)).then_some(&"%Y%m%d");
    let days = DAYS
        .iter()
        .filter(|day| **day != "%d.%m.%y" || is_named || values.iter().all(|text| text.len() >= 8));
    let formats = days.chain(compact).flat_map(|day| TIMES.iter().map(move |time| (day, time)));
    let formats = formats.map(|(day, time)| {
        (if time.is_empty() { Type::Date } else { Type::DateTime }, format!("{day}{time}"))
    });
    let mut fitting = formats.filter(|(ty, format)| reads(*ty, DateForms::Only(format.clone())));
    let (ty, format) = fitting.next()?;
    let swapped = format.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m");
    let remark = fitting
        .find(|(_, other)| *other == swapped)
        .map(|_| format!("or \"{swapped}\": no value settles it"));
    Some(Guess { ty, format: Some(format), remark: remark.unwrap_or_default() })
}
