//! Whether a date or time column keeps a value.

use chrono::{NaiveTime, Timelike};
use clinker_plan::Cell;
use clinker_plan::database::Engine;

use super::{Change, Fit, Storage, change};
use crate::database::iso::{self, Moment};

pub fn fit(storage: &Storage, engine: Engine, cell: Cell<'_>) -> Fit {
    if matches!(cell, Cell::String("infinity" | "-infinity")) && engine == Engine::Postgres {
        return Ok(None);
    }
    let moment = moment(cell)?;
    match *storage {
        Storage::Date | Storage::DateTime { .. } if moment.offset.is_some_and(|offset| offset != 0) => {
            return change(
                "drop the offset of",
                "declare or convert it as a `date_time` first, which gives UTC",
            );
        }
        Storage::DateTime { places } | Storage::Zoned { places } => {
            within_places(moment.local.nanosecond(), places)?
        }
        _ if moment.local.time() != NaiveTime::MIN => {
            return change("drop the time of", "to ask for that, convert it to a date first");
        }
        _ => {}
    }
    Ok(match (storage, engine) {
        (Storage::Zoned { .. }, Engine::Postgres) => {
            let mut text = Vec::with_capacity(32);
            iso::push(&mut text, moment.utc());
            text.extend(b"+00");
            Some((&*String::from_utf8_lossy(&text)).into())
        }
        (Storage::Zoned { .. }, _) => Some(moment.utc().into()),
        // MySQL reads no `Z`.
        _ => moment.offset.map(|_| moment.local.into()),
    })
}

/// The change that a MySQL statement would make to an instant.
pub fn in_local_zone() -> Fit {
    change(
        "be read in the server's time zone, which is not that of the UTC time",
        "write a `table`, or convert the column with `in_zone`",
    )
}

/// Whether `time` needs at most so many places of a second.
pub fn has_places(time: NaiveTime, places: u32) -> bool {
    within_places(time.nanosecond(), places).is_ok()
}

pub fn moment(cell: Cell<'_>) -> Result<Moment, Change> {
    let moment = match cell {
        Cell::Date(date) => Some(Moment { local: date.into(), offset: None }),
        Cell::DateTime(local) => Some(Moment { local, offset: None }),
        Cell::Timestamp(instant) => Some(Moment { local: instant.utc(), offset: Some(0) }),
        Cell::String(text) => Moment::parse(text),
        _ => None,
    };
    moment.map_or_else(
        || {
            change(
                "have to guess the meaning of",
                "give it in ISO form, or declare it a `date` or `date_time` with its `format`",
            )
        },
        Ok,
    )
}

pub fn fit_clock(text: &str, places: u32, has_zone: bool) -> Fit {
    // MySQL's `time` is also a duration, which may be negative.
    let parts = iso::split_offset(text.strip_prefix('-').unwrap_or(text));
    match parts.and_then(|(clock, offset)| Some((iso::clock_parts(clock)?.3, offset))) {
        Some((_, Some(_))) if !has_zone => change("drop the offset of", "remove the offset first"),
        Some((nanos, _)) => within_places(nanos, places).map(|()| None),
        None => change("not keep", "give it as text of the form `07:08:09`"),
    }
}

fn within_places(nanos: u32, places: u32) -> Result<(), Change> {
    match nanos {
        1_000_000_000.. => change("not keep the leap second", "move it to the second before"),
        _ if nanos.is_multiple_of(10_u32.pow(9 - places.min(9))) => Ok(()),
        _ => change(
            "round the seconds of",
            format!(
                "it keeps {places} places, so format the value as text with no more than those, or widen the column"
            ),
        ),
    }
}
