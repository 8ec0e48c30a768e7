//! Timestamps and times of day, read from text and from counts.

use std::borrow::Borrow;
use std::fmt::Write;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use clinker_plan::conversion::{Conversion, DateForms};
use clinker_plan::{EpochUnit, Timestamp, Type};

use super::mismatch::Cause;
use super::{date, pattern};
use crate::zone::{NoInstant, Zone};

/// What a text says of an instant.
pub enum Moment {
    /// It has an offset, and this is its time in UTC.
    Utc(NaiveDateTime),
    Local(NaiveDateTime),
}

impl Moment {
    /// The year-first forms of a datetime.
    pub fn read(text: &str) -> Option<Self> {
        let (moment, has_offset) = date::year_first(text)?;
        Some(if has_offset { Self::Utc(moment) } else { Self::Local(moment) })
    }

    /// A strftime pattern may spell out the `Z`, and its `%z` takes one too.
    pub fn read_by<'a>(text: &str, items: impl Iterator<Item: Borrow<Item<'a>>> + Clone) -> Option<Self> {
        let with_offset = || pattern::parse(&format!("{}+00:00", text.strip_suffix('Z')?), items.clone());
        let parsed = pattern::parse(text, items.clone()).or_else(with_offset)?;
        if parsed.offset().is_some() || parsed.timestamp().is_some() || names_utc(text) {
            return pattern::in_utc(&parsed).map(Self::Utc);
        }
        parsed.to_naive_datetime_with_offset(0).ok().map(Self::Local)
    }

    /// The instant, if the text had an offset.
    pub fn instant(self) -> Option<Timestamp> {
        if let Self::Utc(utc) = self { Timestamp::from_utc(utc) } else { None }
    }
}

fn names_utc(text: &str) -> bool {
    ["Z", "z", "UTC", "GMT"].iter().any(|name| text.ends_with(name))
}

/// The unit of a column that reads counts.
pub(super) fn epoch_unit(conversion: &Conversion) -> Option<EpochUnit> {
    match &conversion.dates {
        DateForms::Only(format) if conversion.ty == Type::Timestamp => EpochUnit::of_format(format),
        _ => None,
    }
}

pub(super) fn timestamp(conversion: &Conversion, text: &str) -> Result<Timestamp, Cause> {
    let moment = match &conversion.dates {
        _ if let Some(unit) = epoch_unit(conversion) => return counted(text, unit),
        DateForms::Only(format) => {
            Moment::read_by(text, StrftimeItems::new(format)).ok_or_else(|| Cause::Pattern(format.clone()))?
        }
        DateForms::BuiltIn { .. } => Moment::read(text).ok_or_else(|| unreadable(text))?,
    };
    match moment {
        Moment::Utc(utc) => Timestamp::from_utc(utc).ok_or_else(out_of_range),
        Moment::Local(local) => placed(conversion, local),
    }
}

/// The instant of a wall clock, in the column's zone.
pub(super) fn placed(conversion: &Conversion, local: NaiveDateTime) -> Result<Timestamp, Cause> {
    let Some((name, policy)) = &conversion.zone else {
        return Err(Cause::Explained(
            "it has no offset, so its instant is unknown; give the column the `zone` of its clocks, such as \
             `zone: UTC`, or declare it `date_time`"
                .into(),
        ));
    };
    let zone = Zone::named(name).ok_or_else(|| Cause::Explained(Zone::unknown(name)))?;
    zone.instant(local, *policy).map_err(|problem| match problem {
        NoInstant::OutOfRange => out_of_range(),
        _ => Cause::Explained(format!(
            "{}; to choose an instant, give the column `zone_policy: earlier` or `later`",
            problem.describe(local, name)
        )),
    })
}

#[cold]
pub(super) fn unreadable(text: &str) -> Cause {
    let advice = match text.parse::<f64>() {
        Ok(_) => "for a count from 1970, give the column `format: epoch_s`, `epoch_ms` or `epoch_us`",
        Err(_) => "describe another form with a strftime `format` on the column",
    };
    Cause::Explained(format!("it is not a timestamp such as 2031-03-04T05:06:07Z; {advice}"))
}

fn out_of_range() -> Cause {
    Cause::Explained("it is outside the years 1 to 9999".into())
}

pub(super) fn counted(number: &str, unit: EpochUnit) -> Result<Timestamp, Cause> {
    let nanos = nanos(number, unit).ok_or_else(|| {
        Cause::Explained("it is not a count from 1970 in plain digits, exact to the nanosecond".into())
    })?;
    Timestamp::from_epoch_nanos(nanos).ok_or_else(out_of_range)
}

/// The instant that is `number` of `unit` after 1970 began.
pub fn from_count(number: &str, unit: EpochUnit) -> Option<Timestamp> {
    Timestamp::from_epoch_nanos(nanos(number, unit)?)
}

/// The nanoseconds in `number` of `unit`, if they are whole. Too many to hold count as the most.
fn nanos(number: &str, unit: EpochUnit) -> Option<i128> {
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (digits, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((digits, exponent)) => (digits, exponent.parse::<i16>().ok()?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut places = whole.len() as i64 + i64::from(exponent) + i64::from(unit.nanos().ilog10());
    let mut sum = 0_i128;
    for digit in whole.chars().chain(fraction.chars()) {
        match digit.to_digit(10)? {
            digit if places > 0 => sum = sum.saturating_mul(10).saturating_add(digit.into()),
            0 => {}
            _ => return None,
        }
        places -= 1;
    }
    sum = sum.saturating_mul(10_i128.pow(places.clamp(0, 38) as u32));
    (!whole.is_empty()).then_some(if number.starts_with('-') { -sum } else { sum })
}

/// Appends the count that reads back as `instant`.
pub fn write_count(instant: Timestamp, unit: EpochUnit, out: &mut String) {
    let (per_unit, part) = (i128::from(unit.nanos()), instant.utc().nanosecond() % unit.nanos());
    let nanos = i128::from(instant.to_epoch(unit)) * per_unit + i128::from(part);
    let (sign, places) = (if nanos < 0 { "-" } else { "" }, per_unit.ilog10() as usize);
    let text = format!("{sign}{}.{:0places$}", nanos.abs() / per_unit, nanos.abs() % per_unit);
    out.push_str(text.trim_end_matches('0').trim_end_matches('.'));
}

pub(super) fn time(conversion: &Conversion, text: &str) -> Result<NaiveTime, Cause> {
    match &conversion.dates {
        DateForms::Only(format) => {
            time_by(text, StrftimeItems::new(format)).ok_or_else(|| Cause::Pattern(format.clone()))
        }
        DateForms::BuiltIn { .. } => plain_time(text).ok_or_else(|| {
            Cause::Explained(
                "it is not a time of day from 00:00 to 23:59:59; describe another form with a strftime `format` \
                 on the column, or declare it a `string`"
                    .into(),
            )
        }),
    }
}

/// `H:M`, with optional seconds and their fraction.
pub fn plain_time(text: &str) -> Option<NaiveTime> {
    let number = |digits: &str| match *digits.as_bytes() {
        [ones @ b'0'..=b'9'] => Some(u32::from(ones - b'0')),
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
            Some(u32::from(tens - b'0') * 10 + u32::from(ones - b'0'))
        }
        _ => None,
    };
    let (hour, rest) = text.split_once(':')?;
    let (minute, rest) = rest.split_once(':').unwrap_or((rest, "0"));
    let (second, fraction) = rest.split_once('.').unwrap_or((rest, "0"));
    let (nanos, _) = date::fraction(fraction.as_bytes()).filter(|&(_, count)| count == fraction.len())?;
    NaiveTime::from_hms_nano_opt(number(hour)?, number(minute)?, number(second)?, nanos)
}

/// A time in a strftime pattern. It has nowhere to keep an offset or a leap second.
pub fn time_by<'a>(text: &str, items: impl Iterator<Item: Borrow<Item<'a>>>) -> Option<NaiveTime> {
    let fits = |parsed: &Parsed| parsed.offset().unwrap_or(0) == 0 && parsed.second() != Some(60);
    pattern::parse(text, items).filter(fits)?.to_naive_time().ok()
}

/// Whether `format` can read a value of `ty`, a timestamp or a time. The error says why not.
pub(super) fn check_format(format: &str, ty: Type) -> Result<(), String> {
    match ty {
        Type::Timestamp if EpochUnit::of_format(format).is_some() => return Ok(()),
        Type::Timestamp if format.starts_with("epoch") => {
            return Err(format!("`{format}` is none of `epoch_s`, `epoch_ms` and `epoch_us`"));
        }
        Type::Timestamp => return pattern::check(format, Type::DateTime),
        _ => {}
    }
    let items = pattern::compile(format).map_err(|cause| format!("`{format}` is {cause}"))?;
    let sample = NaiveDate::from_ymd_opt(2031, 11, 23).and_then(|date| date.and_hms_opt(17, 45, 0));
    let (sample, mut printed) = (sample.expect("the sample is a real moment"), String::new());
    let read =
        write!(printed, "{}", sample.format(format)).ok().and_then(|()| time_by(&printed, items.iter()));
    read.filter(|&time| time == sample.time()).map(drop).ok_or_else(|| {
        format!("`{format}` does not give a time: it needs the hour and the minute (and `%p` with `%I`), and no offset")
    })
}
