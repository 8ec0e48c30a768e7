//! The one order of values, as a comparison and as byte keys.
//!
//! Booleans come first, then numbers by exact value with NaN last, strings, bytes, dates, times, datetimes,
//! timestamps, arrays and maps.

pub mod key;
pub mod number;

use std::cmp::Ordering;

use clinker_plan::Cell;

pub use self::key::write_key;
pub use self::number::write_int;

/// Compares as the keys of the two values do. A null comes before everything, as it does inside an array.
///
/// Values of different types, and nested ones, cost an allocation: for many rows use a `KeyEncoder`.
#[inline]
pub fn compare(a: Cell<'_>, b: Cell<'_>) -> Ordering {
    match (a, b) {
        (Cell::Null, Cell::Null) => Ordering::Equal,
        (Cell::Null, _) => Ordering::Less,
        (_, Cell::Null) => Ordering::Greater,
        (Cell::Bool(a), Cell::Bool(b)) => a.cmp(&b),
        (Cell::Int(a), Cell::Int(b)) => a.cmp(&b),
        (Cell::Float(a), Cell::Float(b)) => a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
        (Cell::Decimal(a), Cell::Decimal(b)) => a.cmp(&b),
        (Cell::String(a), Cell::String(b)) => a.cmp(b),
        (Cell::Date(a), Cell::Date(b)) => a.cmp(&b),
        (Cell::Timestamp(a), Cell::Timestamp(b)) => a.cmp(&b),
        (Cell::Time(a), Cell::Time(b)) => a.cmp(&b),
        (Cell::Bytes(a), Cell::Bytes(b)) => a.cmp(b),
        (Cell::DateTime(a), Cell::DateTime(b)) => key::instant(a).cmp(&key::instant(b)),
        _ => {
            let mut keys = Vec::with_capacity(64);
            write_key(a, &mut keys);
            let middle = keys.len();
            write_key(b, &mut keys);
            keys[..middle].cmp(&keys[middle..])
        }
    }
}
