//! The built-in forms of dates and datetimes, and the order in which forms are tried.

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use clinker_plan::conversion::{DateForms, DayOrder};
use clinker_plan::{Type, Value};

use super::mismatch::Cause;
use super::pattern;

/// What a text that ends in its year shows about the order of day and month.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DayClue {
    /// It is a date in this order only.
    Proves(DayOrder),
    /// It is a different date in each order.
    Ambiguous,
}

pub fn read(text: &str, ty: Type, forms: &DateForms, order: Option<DayOrder>) -> Result<Value, Cause> {
    let (first, compact) = match forms {
        DateForms::Only(only) => {
            return pattern::read(text, only, ty).ok_or_else(|| Cause::Pattern(only.clone()));
        }
        DateForms::BuiltIn { first, compact } => (first, *compact),
    };
    if let Some(value) = first.iter().find_map(|declared| pattern::read(text, declared, ty)) {
        return Ok(value);
    }
    if let Some(readings) = readings(text, ty) {
        return match (readings, order) {
            ([Some(day_first), Some(month_first)], None) if day_first != month_first => Err(Cause::DayOrder),
            ([_, Some(value)], Some(DayOrder::MonthFirst)) | ([Some(value), _] | [_, Some(value)], _) => {
                Ok(value)
            }
            ([None, None], _) => Err(Cause::NoSuchDate),
        };
    }
    let parts = year_first(text, ty).or_else(|| compact.then(|| packed(text, ty))?).ok_or(Cause::Syntax)?;
    parts.value(ty).ok_or(Cause::NoSuchDate)
}

pub fn day_clue(text: &str, ty: Type, forms: &DateForms) -> Option<DayClue> {
    let DateForms::BuiltIn { first, .. } = forms else { return None };
    let clue = match readings(text, ty)? {
        [Some(day_first), Some(month_first)] if day_first != month_first => DayClue::Ambiguous,
        [Some(_), None] => DayClue::Proves(DayOrder::DayFirst),
        [None, Some(_)] => DayClue::Proves(DayOrder::MonthFirst),
        _ => return None,
    };
    first.iter().all(|declared| pattern::read(text, declared, ty).is_none()).then_some(clue)
}

/// The values of a text that ends in its year, with the day first and with the month first.
fn readings(text: &str, ty: Type) -> Option<[Option<Value>; 2]> {
    let parts = month_first(text, ty)?;
    Some([Parts { month: parts.day, day: parts.month, ..parts }.value(ty), parts.value(ty)])
}

/// The numbers written, which may name no real moment.
#[derive(Clone, Copy, Default)]
struct Parts {
    year: u32,
    month: u32,
    day: u32,
    clock: Clock,
    seconds_east: i32,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Clock {
    hour: u32,
    minute: u32,
    second: u32,
    nanosecond: u32,
}

impl Parts {
    fn value(self, ty: Type) -> Option<Value> {
        let date = NaiveDate::from_ymd_opt(self.year as i32, self.month, self.day)?;
        if ty == Type::Date {
            return Some(date.into());
        }
        let Clock { hour, minute, second, nanosecond } = self.clock;
        let time = match second {
            60 => NaiveTime::from_hms_nano_opt(hour, minute, 59, 1_000_000_000 + nanosecond),
            _ => NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond),
        };
        let local = NaiveDateTime::new(date, time?);
        local.checked_sub_offset(FixedOffset::east_opt(self.seconds_east)?).map(Value::DateTime)
    }
}

fn year_first(text: &str, ty: Type) -> Option<Parts> {
    let mut text = Scanner(text.as_bytes());
    let year = text.exactly(4)?;
    let separator = text.one_of(b"-/")?;
    let (month, day) = (text.short()?, text.short_after(separator)?);
    let mut parts = Parts { year, month, day, ..Parts::default() };
    if ty == Type::DateTime {
        text.one_of(b"Tt ")?;
        parts.clock = text.clock(true)?;
        parts.seconds_east = text.zone()?;
    } else if text.one_of(b"T ").is_some() {
        let clock = [text.short()?, text.short_after(b':')?, text.short_after(b':')?];
        (clock == [0; 3]).then_some(())?;
    }
    text.0.is_empty().then_some(parts)
}

fn month_first(text: &str, ty: Type) -> Option<Parts> {
    let mut text = Scanner(text.as_bytes());
    let month = text.short()?;
    let separator = text.one_of(b"/-.")?;
    let day = text.short()?;
    text.one_of(&[separator])?;
    let mut parts = Parts { year: text.exactly(4)?, month, day, ..Parts::default() };
    if ty == Type::DateTime {
        text.one_of(b" ")?;
        parts.clock = text.clock(false)?;
    }
    text.0.is_empty().then_some(parts)
}

/// The forms that a fixed-width writer gives.
fn packed(text: &str, ty: Type) -> Option<Parts> {
    let mut text = Scanner(text.as_bytes());
    let (year, month, day) = (text.exactly(4)?, text.exactly(2)?, text.exactly(2)?);
    let mut parts = Parts { year, month, day, ..Parts::default() };
    if ty == Type::DateTime {
        let (hour, minute, second) = (text.exactly(2)?, text.exactly(2)?, text.exactly(2)?);
        parts.clock = Clock { hour, minute, second, nanosecond: 0 };
    }
    text.0.is_empty().then_some(parts)
}

/// The nanoseconds that the leading digits of `text` give as a fraction of a second, and how many they are.
pub fn fraction(text: &[u8]) -> Option<(u32, usize)> {
    let count = Scanner(text).digits_ahead();
    let kept = count.min(9);
    (count > 0).then_some((Scanner(text).exactly(kept)? * 10_u32.pow(9 - kept as u32), count))
}

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn clock(&mut self, with_fraction: bool) -> Option<Clock> {
        let mut clock = Clock { hour: self.short()?, minute: self.short_after(b':')?, ..Clock::default() };
        if self.one_of(b":").is_some() {
            clock.second = self.short()?;
            if with_fraction && self.one_of(b".").is_some() {
                let (nanosecond, count) = fraction(self.0)?;
                clock.nanosecond = nanosecond;
                self.0 = &self.0[count..];
            }
        }
        Some(clock)
    }

    fn zone(&mut self) -> Option<i32> {
        let Some(sign @ (b'+' | b'-')) = self.one_of(b"Zz+-") else { return Some(0) };
        let (hours, minutes) = (self.short()?, self.short_after(b':').filter(|&minutes| minutes < 60)?);
        let seconds = (hours * 3600 + minutes * 60) as i32;
        Some(if sign == b'-' { -seconds } else { seconds })
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn digits_ahead(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn exactly(&mut self, count: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        digits.iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
    }

    /// One or two digits.
    fn short(&mut self) -> Option<u32> {
        self.exactly(self.digits_ahead().clamp(1, 2))
    }

    fn short_after(&mut self, separator: u8) -> Option<u32> {
        self.one_of(&[separator])?;
        self.short()
    }
}
