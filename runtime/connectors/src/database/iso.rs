//! Dates and times in ISO 8601 form, which every engine reads alike.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use clinker_plan::Cell;
use clinker_semantics::text;

/// A date and time, with its offset from UTC in seconds if it has one. A date alone is its midnight.
pub struct Moment {
    pub local: NaiveDateTime,
    pub offset: Option<i64>,
}

impl Moment {
    pub fn parse(text: &str) -> Option<Self> {
        let [_, _, _, _, b'-', _, _, b'-', _, _, rest @ ..] = text.as_bytes() else { return None };
        let part = |from, to| number(text.get(from..to)?);
        let date = NaiveDate::from_ymd_opt(part(0, 4)? as i32, part(5, 7)?, part(8, 10)?)?;
        let (time, offset) = match rest {
            [] => (NaiveTime::MIN, None),
            [b' ' | b'T', ..] => {
                let (clock, offset) = split_offset(&text[11..])?;
                let (hour, minute, second, nanos) =
                    clock_parts(clock).filter(|_| clock.find(':') == Some(2))?;
                (NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?, offset)
            }
            _ => return None,
        };
        Some(Self { local: date.and_time(time), offset })
    }

    /// This time in UTC. One without an offset is taken to be in UTC already.
    pub fn utc(&self) -> NaiveDateTime {
        self.local - TimeDelta::seconds(self.offset.unwrap_or(0))
    }
}

/// A time of day, and the seconds of the `Z` or `+HH[:MM[:SS]]` that follows it.
pub fn split_offset(text: &str) -> Option<(&str, Option<i64>)> {
    let (clock, zone) = text.split_at(text.find(['Z', '+', '-']).unwrap_or(text.len()));
    let sign = match zone.as_bytes() {
        [] => return Some((clock, None)),
        [b'Z'] => return Some((clock, Some(0))),
        [b'+', _, ..] => 1,
        [b'-', _, ..] => -1,
        _ => return None,
    };
    let (mut rest, mut seconds) = (&zone[1..], 0);
    for unit in [3600, 60, 1] {
        let Some((digits, after)) = rest.split_at_checked(2) else { break };
        seconds += unit * i64::from(number(digits)?);
        rest = after.strip_prefix(':').unwrap_or(after);
    }
    rest.is_empty().then_some((clock, Some(sign * seconds)))
}

/// The hours, minutes, seconds and nanoseconds of `H:MM[:SS[.F]]`.
pub fn clock_parts(text: &str) -> Option<(u32, u32, u32, u32)> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "00"));
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let nanos = match fraction.trim_end_matches('0') {
        "" => 0,
        digits => number(digits)?.checked_mul(10_u32.pow(9_u32.checked_sub(digits.len() as u32)?))?,
    };
    let sixtieths = |digits: &str| number(digits).filter(|&value| digits.len() == 2 && value < 60);
    Some((number(hours)?, sixtieths(minutes)?, sixtieths(seconds)?, nanos))
}

fn number(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

/// Appends a date and time as the servers print it, with no zeros at the end of its fraction.
pub fn push(out: &mut Vec<u8>, value: NaiveDateTime) {
    let start = out.len();
    text::scalar(out, Cell::DateTime(value), b' ');
    while out[start..].contains(&b'.') && out.ends_with(b"0") {
        out.pop();
    }
}
