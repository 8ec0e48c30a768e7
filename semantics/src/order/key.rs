//! A value as bytes that compare as the value does.
//!
//! Equal values have equal keys, and no key is a prefix of another. So keys can be joined end to end, and
//! inverting a key's bytes reverses its order.

use chrono::{Datelike, NaiveDateTime, Timelike};
use clinker_plan::Cell;

use super::number;

// A key's first byte. `number` has those between `TRUE` and `STRING`. None is 0 or 255, even inverted, which
// leaves those two to place the nulls of a sort field.
const END: u8 = 1;
const NULL: u8 = 2;
const FALSE: u8 = 3;
const TRUE: u8 = 4;
pub const STRING: u8 = 0x80;
const BYTES: u8 = 0x81;
const DATE: u8 = 0x82;
const TIME: u8 = 0x83;
const DATE_TIME: u8 = 0x84;
const TIMESTAMP: u8 = 0x85;
const ARRAY: u8 = 0x86;
const MAP: u8 = 0x87;

/// Appends the key of `cell`. A null has the least key.
#[inline]
pub fn write_key(cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => out.push(NULL),
        Cell::Bool(value) => out.push(if value { TRUE } else { FALSE }),
        Cell::Int(value) => number::write_int(value, out),
        Cell::Float(value) => number::write_float(value, out),
        Cell::Decimal(value) => number::write_decimal(value, out),
        Cell::Numeral(digits) => number::write_numeral(digits, out),
        Cell::String(text) => write_text(text.as_bytes(), out),
        Cell::Date(date) => write_date(date.year(), date.month(), date.day(), out),
        Cell::Bytes(bytes) => write_bytes(bytes, out),
        Cell::Time(time) => {
            out.push(TIME);
            out.extend_from_slice(&time.num_seconds_from_midnight().to_be_bytes()[1..]);
            out.extend_from_slice(&time.nanosecond().to_be_bytes());
        }
        Cell::DateTime(value) => write_moment(DATE_TIME, value, out),
        Cell::Timestamp(value) => write_moment(TIMESTAMP, value.utc(), out),
        Cell::Array(items) => {
            out.push(ARRAY);
            items.iter().for_each(|item| write_key(item.into(), out));
            out.push(END);
        }
        Cell::Map(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_unstable_by_key(|&(name, _)| name);
            out.push(MAP);
            for (name, value) in entries {
                write_text(name.as_bytes(), out);
                write_key(value.into(), out);
            }
            out.push(END);
        }
    }
}

/// UTF-8 has no byte 255, so adding one to each frees 0 to end the text, with no escapes.
#[inline]
pub fn write_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(STRING);
    out.extend(text.iter().map(|byte| byte + 1));
    out.push(0);
}

/// A zero byte is followed by 255, which frees two zeros to end the bytes.
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(BYTES);
    for part in bytes.split_inclusive(|&byte| byte == 0) {
        out.extend_from_slice(part);
        out.extend(part.ends_with(&[0]).then_some(255));
    }
    out.extend_from_slice(&[0, 0]);
}

#[inline]
fn write_moment(tag: u8, value: NaiveDateTime, out: &mut Vec<u8>) {
    // The calendar's range is within 2^44 seconds of the epoch.
    let (seconds, nanoseconds) = instant(value);
    out.push(tag);
    out.extend_from_slice(&(seconds + (1 << 47)).to_be_bytes()[2..]);
    out.extend_from_slice(&nanoseconds.to_be_bytes());
}

#[inline]
pub fn write_date(year: i32, month: u32, day: u32, out: &mut Vec<u8>) {
    let [a, b, c, d] = (((year + (1 << 20)) as u32) << 9 | month << 5 | day).to_be_bytes();
    out.extend_from_slice(&[DATE, a, b, c, d]);
}

/// Seconds and nanoseconds since the epoch. A leap second counts as the second that follows it.
#[inline]
pub fn instant(value: NaiveDateTime) -> (i64, u32) {
    const SECOND: u32 = 1_000_000_000;
    let nanoseconds = value.and_utc().timestamp_subsec_nanos();
    (value.and_utc().timestamp() + i64::from(nanoseconds / SECOND), nanoseconds % SECOND)
}

/// Flips every bit of a sort key, which reverses its order.
#[inline]
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}
