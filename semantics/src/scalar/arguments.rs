//! The rule that methods share: an operand that is null, or of the wrong type, makes the result null.

use chrono::{NaiveDate, NaiveTime};
use clinker_plan::{Cell, Map, Timestamp, Value};

use crate::fault::Fault;

/// The result of a method, unless it ends early with a null or a fault.
pub type Partial<T> = Result<T, NoValue>;

/// How a method ends early.
pub enum NoValue {
    Null,
    Fault(Box<Fault>),
}

impl From<Box<Fault>> for NoValue {
    fn from(fault: Box<Fault>) -> Self {
        Self::Fault(fault)
    }
}

/// The operands of one method call.
#[derive(Clone, Copy)]
pub struct Arguments<'a, 'list> {
    pub receiver: Cell<'a>,
    pub rest: &'list [Cell<'a>],
}

impl<'a> Arguments<'a, '_> {
    /// Null if it was left out.
    pub fn get(self, index: usize) -> Cell<'a> {
        self.rest.get(index).copied().unwrap_or(Cell::Null)
    }

    pub fn text(self, index: usize) -> Partial<&'a str> {
        text(self.get(index))
    }

    pub fn int(self, index: usize) -> Partial<i64> {
        int(self.get(index))
    }

    /// An int that may not be negative.
    pub fn count(self, index: usize) -> Partial<usize> {
        usize::try_from(self.int(index)?).map_err(|_| NoValue::Null)
    }

    pub fn date(self, index: usize) -> Partial<NaiveDate> {
        date(self.get(index))
    }

    pub fn optional_text(self, index: usize) -> Partial<Option<&'a str>> {
        self.optional(index, text)
    }

    pub fn optional_int(self, index: usize) -> Partial<Option<i64>> {
        self.optional(index, int)
    }

    pub fn optional_number(self, index: usize) -> Partial<Option<Cell<'a>>> {
        self.optional(index, number)
    }

    fn optional<T>(self, index: usize, read: impl FnOnce(Cell<'a>) -> Partial<T>) -> Partial<Option<T>> {
        match self.get(index) {
            Cell::Null => Ok(None),
            cell => read(cell).map(Some),
        }
    }
}

pub fn text(cell: Cell<'_>) -> Partial<&str> {
    if let Cell::String(text) = cell { Ok(text) } else { Err(NoValue::Null) }
}

/// A number beyond the range of an int counts as the nearest int: no length or position is that large.
pub fn int(cell: Cell<'_>) -> Partial<i64> {
    match cell.approximated() {
        Cell::Int(value) => Ok(value),
        Cell::Float(value) if value.is_finite() && value.fract() != 0.0 => Err(fraction(cell)),
        Cell::Decimal(value) if !value.is_integer() => Err(fraction(cell)),
        Cell::Float(value) if !value.is_nan() => Ok(value as i64),
        Cell::Decimal(value) => Ok(value.trunc().mantissa().clamp(i64::MIN.into(), i64::MAX.into()) as i64),
        _ => Err(NoValue::Null),
    }
}

#[cold]
fn fraction(cell: Cell<'_>) -> NoValue {
    let value = Value::from(cell).to_string();
    let mut fault = Fault::new(format!(
        "an argument must be a whole number, but is {value}; call `round()`, `floor()` or `ceil()` on it"
    ));
    fault.value = value;
    fault.into()
}

pub fn number(cell: Cell<'_>) -> Partial<Cell<'_>> {
    let cell = cell.approximated();
    if let Cell::Int(_) | Cell::Float(_) | Cell::Decimal(_) = cell { Ok(cell) } else { Err(NoValue::Null) }
}

pub fn date(cell: Cell<'_>) -> Partial<NaiveDate> {
    match cell {
        Cell::Date(date) => Ok(date),
        Cell::DateTime(moment) => Ok(moment.date()),
        _ => Err(NoValue::Null),
    }
}

pub fn time(cell: Cell<'_>) -> Partial<NaiveTime> {
    match cell {
        Cell::DateTime(moment) => Ok(moment.time()),
        Cell::Time(time) => Ok(time),
        _ => Err(NoValue::Null),
    }
}

pub fn timestamp(cell: Cell<'_>) -> Partial<Timestamp> {
    if let Cell::Timestamp(instant) = cell { Ok(instant) } else { Err(NoValue::Null) }
}

/// Bytes, or the UTF-8 of a string.
pub fn bytes(cell: Cell<'_>) -> Partial<&[u8]> {
    if let Cell::Bytes(bytes) = cell { Ok(bytes) } else { text(cell).map(str::as_bytes) }
}

/// The receiver and the argument of `min` or `max`: two numbers, or two values of one date or time type.
pub fn ordered<'a>(call: Arguments<'a, '_>) -> Partial<(Cell<'a>, Cell<'a>)> {
    match (call.receiver, call.get(0)) {
        pair @ ((Cell::Date(_), Cell::Date(_))
        | (Cell::DateTime(_), Cell::DateTime(_))
        | (Cell::Timestamp(_), Cell::Timestamp(_))
        | (Cell::Time(_), Cell::Time(_))) => Ok(pair),
        (one, other) => Ok((number(one)?, number(other)?)),
    }
}

pub fn array(cell: Cell<'_>) -> Partial<&[Value]> {
    if let Cell::Array(items) = cell { Ok(items) } else { Err(NoValue::Null) }
}

pub fn map(cell: Cell<'_>) -> Partial<&Map> {
    if let Cell::Map(map) = cell { Ok(map) } else { Err(NoValue::Null) }
}
