//! The built-in forms of dates and datetimes, and the order in which forms are tried.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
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
    let parts = Parts::parse(text, compact).ok_or(Cause::Syntax)?;
    let date = match (parts.dates(), order) {
        ([Some(day_first), Some(month_first)], None) if day_first != month_first => {
            return Err(Cause::DayOrder);
        }
        ([_, Some(date)], Some(DayOrder::MonthFirst)) | ([Some(date), _] | [_, Some(date)], _) => date,
        ([None, None], _) => return Err(Cause::NoSuchDate),
    };
    parts.value(date, ty)
}

/// What `text` shows about whether the day or the month comes first.
pub fn day_clue(text: &str, ty: Type, forms: &DateForms) -> Option<DayClue> {
    let DateForms::BuiltIn { first, .. } = forms else { return None };
    let parts = Parts::parse(text, false).filter(|parts| parts.may_swap)?;
    let clue = match parts.dates() {
        [Some(day_first), Some(month_first)] if day_first != month_first => DayClue::Ambiguous,
        [Some(_), None] => DayClue::Proves(DayOrder::DayFirst),
        [None, Some(_)] => DayClue::Proves(DayOrder::MonthFirst),
        _ => return None,
    };
    let converts = parts.dates().into_iter().flatten().any(|date| parts.value(date, ty).is_ok());
    (converts && first.iter().all(|declared| pattern::read(text, declared, ty).is_none())).then_some(clue)
}

/// A date and time that start with the year, in UTC, and whether an offset was written.
pub fn year_first(text: &str) -> Option<(NaiveDateTime, bool)> {
    let parts = Parts::parse(text, false).filter(|_| pattern::starts_with_year(text))?;
    Some((parts.in_utc(parts.dates()[0]?)?, parts.offset.is_some()))
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The numbers written, which may name no real moment.
#[derive(Clone, Copy, Default)]
struct Parts {
    /// Counted from Monday as 0.
    weekday: Option<u32>,
    year: u32,
    month: u32,
    day: u32,
    /// Whether the text does not say which of `day` and `month` is which.
    may_swap: bool,
    clock: Clock,
    /// The offset from UTC in seconds, if one is written.
    offset: Option<i32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Clock {
    hour: u32,
    minute: u32,
    second: u32,
    nanosecond: u32,
}

impl Parts {
    /// An optional weekday, a date, and an optional time with an optional zone. `compact` admits 14 digits in a row.
    fn parse(text: &str, compact: bool) -> Option<Self> {
        let mut text = Scanner(text.as_bytes());
        let weekday = text.name_of(&WEEKDAYS).inspect(|_| _ = text.skip(b"., "));
        let is_packed = text.digits_ahead() >= 8;
        let mut parts = Self { weekday, ..text.date()? };
        if text.0.is_empty() {
            return Some(parts);
        }
        let has_gap = text.one_of(b"Tt").is_some() || text.skip(b",").one_of(b" ").is_some();
        parts.clock = match text.skip(b" ").digits_ahead() {
            6 if is_packed && (has_gap || compact) => text.packed_clock()?,
            _ => text.clock().filter(|_| has_gap)?,
        };
        if !text.0.is_empty() {
            parts.offset = Some(text.skip(b" ").zone()?);
        }
        text.0.is_empty().then_some(parts)
    }

    /// The date with the day first, and with the month first.
    fn dates(self) -> [Option<NaiveDate>; 2] {
        let date = |month, day| NaiveDate::from_ymd_opt(self.year as i32, month, day);
        let as_written = date(self.month, self.day);
        [as_written, if self.may_swap { date(self.day, self.month) } else { as_written }]
    }

    fn value(self, date: NaiveDate, ty: Type) -> Result<Value, Cause> {
        let moment = self.in_utc(date).ok_or(Cause::NoSuchDate)?;
        match ty {
            Type::Date if self.clock != Clock::default() || moment != date.into() => Err(Cause::TimeOfDay),
            Type::Date => Ok(date.into()),
            _ => Ok(Value::DateTime(moment)),
        }
    }

    fn in_utc(self, date: NaiveDate) -> Option<NaiveDateTime> {
        let Clock { hour, minute, second, nanosecond } = self.clock;
        let time = match second {
            60 => NaiveTime::from_hms_nano_opt(hour, minute, 59, 1_000_000_000 + nanosecond),
            _ => NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond),
        };
        let is_that_day = self.weekday.is_none_or(|weekday| weekday == date.weekday().num_days_from_monday());
        let local = NaiveDateTime::new(date, time.filter(|_| is_that_day)?);
        local.checked_sub_offset(FixedOffset::east_opt(self.offset.unwrap_or(0))?)
    }
}

/// The nanoseconds that the leading digits of `text` give as a fraction of a second, and how many they are.
pub fn fraction(text: &[u8]) -> Option<(u32, usize)> {
    let count = Scanner(text).digits_ahead();
    let kept = count.min(9);
    (count > 0).then_some((Scanner(text).exactly(kept)? * 10_u32.pow(9 - kept as u32), count))
}

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn date(&mut self) -> Option<Parts> {
        let date = |year, month, day| Some(Parts { year, month, day, ..Parts::default() });
        if let Some(month) = self.month() {
            let day = self.skip(b" -/.").day()?;
            self.one_of(b" ,-/.")?;
            return date(self.skip(b" ").exactly(4)?, month, day);
        }
        match self.digits_ahead() {
            8.. => date(self.exactly(4)?, self.exactly(2)?, self.exactly(2)?),
            4 => {
                let (year, separator) = (self.exactly(4)?, self.one_of(b"-/. ")?);
                let month = self.month().or_else(|| self.short().filter(|_| separator != b' '))?;
                date(year, month, self.short_after(separator)?)
            }
            _ => {
                let (day, separator) = (self.day()?, self.one_of(b"-/. "));
                if let Some(month) = self.attempt(|text| text.skip(b" ").month()) {
                    return date(self.skip(b" ,-/.").exactly(4)?, month, day);
                }
                let (separator, month) = (separator.filter(|&mark| mark != b' ')?, self.short()?);
                self.one_of(&[separator])?;
                Some(Parts { may_swap: true, ..date(self.exactly(4)?, month, day)? })
            }
        }
    }

    fn month(&mut self) -> Option<u32> {
        self.name_of(&MONTHS).map(|index| index + 1)
    }

    /// `4` or `4th`.
    fn day(&mut self) -> Option<u32> {
        self.short().inspect(|_| _ = ["st", "nd", "rd", "th"].into_iter().any(|ending| self.word(ending)))
    }

    /// `5:06`, with optional seconds, fraction, and `AM` or `PM`.
    fn clock(&mut self) -> Option<Clock> {
        let mut clock = Clock { hour: self.short()?, minute: self.short_after(b':')?, ..Clock::default() };
        if self.one_of(b":").is_some() {
            (clock.second, clock.nanosecond) = (self.short()?, self.nanoseconds()?);
        }
        let half_day =
            |text: &mut Self| [("am", 0), ("pm", 12)].into_iter().find(|(word, _)| text.word(word));
        if let Some((_, start)) = self.attempt(|text| half_day(text.skip(b" "))) {
            clock.hour = (1..=12).contains(&clock.hour).then_some(start + clock.hour % 12)?;
        }
        Some(clock)
    }

    /// `050607`, with an optional fraction.
    fn packed_clock(&mut self) -> Option<Clock> {
        let (hour, minute, second) = (self.exactly(2)?, self.exactly(2)?, self.exactly(2)?);
        Some(Clock { hour, minute, second, nanosecond: self.nanoseconds()? })
    }

    fn nanoseconds(&mut self) -> Option<u32> {
        let Some(_) = self.one_of(b".,") else { return Some(0) };
        let (nanosecond, count) = fraction(self.0)?;
        self.0 = &self.0[count..];
        Some(nanosecond)
    }

    /// The offset from UTC, in seconds.
    fn zone(&mut self) -> Option<i32> {
        if ["z", "utc", "gmt"].into_iter().any(|name| self.word(name)) {
            return Some(0);
        }
        let (sign, is_packed, hours) = (self.one_of(b"+-")?, self.digits_ahead() == 4, self.short()?);
        let minutes = match self.0 {
            _ if is_packed => self.exactly(2)?,
            [] => 0,
            _ => self.short_after(b':')?,
        };
        let seconds = (minutes < 60).then_some(hours * 3600 + minutes * 60)? as i32;
        Some(if sign == b'-' { -seconds } else { seconds })
    }

    /// The place in `names` of the word that follows, which may be cut to three letters or more.
    fn name_of(&mut self, names: &[&str]) -> Option<u32> {
        let (word, rest) =
            self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let starts = |name: &&str| {
            name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let index = (word.len() >= 3).then(|| names.iter().position(starts))??;
        self.0 = rest;
        Some(index as u32)
    }

    /// Takes `word` in any case, if it follows.
    fn word(&mut self, word: &str) -> bool {
        let found = self
            .0
            .split_at_checked(word.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// Takes nothing unless `take` succeeds.
    fn attempt<T>(&mut self, take: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = Scanner(self.0);
        take(&mut ahead).inspect(|_| self.0 = ahead.0)
    }

    fn skip(&mut self, bytes: &[u8]) -> &mut Self {
        while self.one_of(bytes).is_some() {}
        self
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
