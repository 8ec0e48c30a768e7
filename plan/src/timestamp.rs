//! An instant, and the units in which one is counted from 1970.

use std::fmt::{self, Display, Formatter};

use chrono::{DateTime, Datelike, NaiveDateTime, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

const SECOND: u32 = 1_000_000_000;

/// An instant in the years 1 to 9999, to the nanosecond. The default is the start of 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(NaiveDateTime);

impl Timestamp {
    /// The instant at which UTC shows `utc`, if that is in range. A leap second counts as the second after it.
    #[inline]
    pub fn from_utc(mut utc: NaiveDateTime) -> Option<Self> {
        if let Some(part) = utc.nanosecond().checked_sub(SECOND) {
            utc = utc.with_nanosecond(part)?.checked_add_signed(TimeDelta::seconds(1))?;
        }
        (1..=9999).contains(&utc.year()).then_some(Self(utc))
    }

    /// The instant that is so many nanoseconds after 1970 began, if that is in range.
    #[inline]
    pub fn from_epoch_nanos(nanos: i128) -> Option<Self> {
        let seconds = nanos.div_euclid(SECOND.into()).try_into().ok()?;
        Self::from_utc(DateTime::from_timestamp(seconds, nanos.rem_euclid(SECOND.into()) as u32)?.naive_utc())
    }

    /// What the clocks of UTC show.
    #[inline]
    pub fn utc(self) -> NaiveDateTime {
        self.0
    }

    /// The whole `unit`s since 1970 began, rounded down.
    #[inline]
    pub fn to_epoch(self, unit: EpochUnit) -> i64 {
        let per_second = i64::from(SECOND / unit.nanos());
        self.0.and_utc().timestamp() * per_second + i64::from(self.0.nanosecond() / unit.nanos())
    }
}

/// RFC 3339, in UTC.
impl Display for Timestamp {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}T{}Z", self.0.date(), self.0.time())
    }
}

/// What a count from the start of 1970 counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochUnit {
    Seconds,
    Millis,
    Micros,
}

impl EpochUnit {
    /// The name of each, in order.
    pub const NAMES: [&str; 3] = ["s", "ms", "us"];

    /// The unit that is written `name`.
    #[inline]
    pub fn named(name: &str) -> Option<Self> {
        Some([Self::Seconds, Self::Millis, Self::Micros][Self::NAMES.iter().position(|own| *own == name)?])
    }

    /// The unit of a column's `format`, if that is such as `epoch_ms`.
    #[inline]
    pub fn of_format(format: &str) -> Option<Self> {
        Self::named(format.strip_prefix("epoch_")?)
    }

    /// How many nanoseconds one has.
    #[inline]
    pub fn nanos(self) -> u32 {
        SECOND / 1000_u32.pow(self as u32)
    }
}

/// What becomes of a local time that the clocks skip or repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ZonePolicy {
    #[default]
    Error,
    Earlier,
    Later,
    Null,
}

impl ZonePolicy {
    /// The name of each, in order.
    pub const NAMES: [&str; 4] = ["error", "earlier", "later", "null"];

    /// The policy that is written `name`.
    #[inline]
    pub fn named(name: &str) -> Option<Self> {
        let index = Self::NAMES.iter().position(|own| *own == name)?;
        Some([Self::Error, Self::Earlier, Self::Later, Self::Null][index])
    }
}
