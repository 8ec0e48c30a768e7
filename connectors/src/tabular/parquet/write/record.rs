//! The form in which a record waits for its row group.
//!
//! A record is its length in four bytes, then each cell as a tag and a value, then LF, by which the sink knows
//! a record that has no tag of its own. Cells that are missing at the end are null.

use std::cell::RefCell;
use std::io::{self, BufRead};
use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDate};
use clinker_plan::{Type, Value};
use clinker_runtime::batch::Cell;
use clinker_runtime::formats::json::write::compact;
use clinker_runtime::formats::writer::cells::{Cells, Spelling};
use clinker_runtime::formats::writer::moves::{self, Padded};
use clinker_runtime::formats::writer::{Encoded, Written};
use rust_decimal::Decimal;

use super::types::{Contents, Seen};
use crate::tabular::parquet::EPOCH_DAYS;

const NULL: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const DECIMAL: u8 = 4;
const DATE: u8 = 5;
const MOMENT: u8 = 6;
const TEXT: u8 = 7;
const JSON: u8 = 8;
const LIST: u8 = 9;
const END: u8 = b'\n';

const LENGTH_BYTES: usize = 4;

/// A cell as it is read back.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal(Decimal),
    /// Days since 1970.
    Date(i32),
    /// Seconds since 1970, and nanoseconds.
    Moment(i64, u32),
    Text(&'a [u8]),
    /// A map, or an array that holds more than scalars.
    Json(&'a [u8]),
    /// The cells of its items.
    List(&'a [u8]),
}

/// Encodes the cells of one column, and notes what they are.
#[derive(Default)]
pub struct Speller(RefCell<Contents>);

impl Speller {
    pub fn contents(self) -> Contents {
        self.0.into_inner()
    }
}

impl Spelling for Speller {
    #[inline(always)]
    fn cell(&self, out: &mut Vec<u8>, cell: Cell<'_>) -> Written {
        let Contents { values, items } = &mut *self.0.borrow_mut();
        match cell {
            Cell::Array(array)
                if !array.iter().any(|item| matches!(item, Value::Array(_) | Value::Map(_))) =>
            {
                values.add(Type::ARRAY);
                sized(out, LIST, |out| array.iter().for_each(|item| push(out, item.into(), items)));
            }
            _ => push(out, cell, values),
        }
        Ok(())
    }

    #[inline(always)]
    fn string(&self, out: &mut Vec<u8>, text: Padded<'_>) {
        self.0.borrow_mut().values.add(Type::String);
        tagged(out, TEXT, (text.bytes().len() as u32).to_le_bytes());
        text.append_to(out);
    }

    fn printed(&self, _: &mut Vec<u8>, _: Type, _: Padded<'_>) {
        unreachable!("a column is converted before it is spelt")
    }
}

#[inline(always)]
fn push(out: &mut Vec<u8>, cell: Cell<'_>, seen: &mut Seen) {
    seen.note(cell);
    match cell {
        Cell::Null => out.push(NULL),
        Cell::Bool(flag) => tagged(out, BOOL, [flag.into()]),
        Cell::Int(int) => tagged(out, INT, int.to_le_bytes()),
        Cell::Float(float) => tagged(out, FLOAT, float.to_le_bytes()),
        Cell::Decimal(decimal) => tagged(out, DECIMAL, decimal.serialize()),
        Cell::Date(date) => tagged(out, DATE, (date.num_days_from_ce() - EPOCH_DAYS).to_le_bytes()),
        Cell::DateTime(moment) => {
            tagged(out, MOMENT, moment.and_utc().timestamp().to_le_bytes());
            out.extend_from_slice(&moment.and_utc().timestamp_subsec_nanos().to_le_bytes());
        }
        Cell::String(text) | Cell::Numeral(text) => {
            sized(out, TEXT, |out| out.extend_from_slice(text.as_bytes()))
        }
        Cell::Array(_) | Cell::Map(_) => sized(out, JSON, |out| compact(out, &cell.into())),
    }
}

#[inline(always)]
fn tagged<const N: usize>(out: &mut Vec<u8>, tag: u8, value: [u8; N]) {
    out.push(tag);
    out.extend_from_slice(&value);
}

fn sized(out: &mut Vec<u8>, tag: u8, write: impl FnOnce(&mut Vec<u8>)) {
    tagged(out, tag, [0; LENGTH_BYTES]);
    let start = out.len();
    write(out);
    set_length(&mut out[start - LENGTH_BYTES..]);
}

/// Starts `whole` with the length of the rest of it.
#[inline]
fn set_length(whole: &mut [u8]) {
    let (length, rest) = whole.split_at_mut(LENGTH_BYTES);
    length.copy_from_slice(&(rest.len() as u32).to_le_bytes());
}

pub fn weave(columns: &[Cells<'_>], rows: usize) -> Encoded {
    let before = |index| if index == 0 { &[0; LENGTH_BYTES][..] } else { &[] };
    let strands: Vec<_> =
        columns.iter().enumerate().map(|(index, cells)| cells.after(before(index))).collect();
    let end: &[u8] = if columns.is_empty() { &[0, 0, 0, 0, END] } else { &[END] };
    let mut encoded = moves::weave(&strands, end, rows);
    let mut start = 0;
    for &end in &encoded.ends {
        set_length(&mut encoded.bytes[start..end]);
        start = end;
    }
    encoded
}

pub fn rearrange(record: &[u8], picks: &[Option<usize>], cells: &mut Vec<Range<usize>>, out: &mut Vec<u8>) {
    let (mut items, start) = (Items(&record[LENGTH_BYTES..]), out.len());
    let mut at = LENGTH_BYTES;
    cells.clear();
    while items.next().is_some() {
        cells.push(at..record.len() - items.0.len());
        at = record.len() - items.0.len();
    }
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    for pick in picks {
        out.extend_from_slice(
            pick.and_then(|pick| cells.get(pick)).map_or(&[NULL], |cell| &record[cell.clone()]),
        );
    }
    out.push(END);
    set_length(&mut out[start..]);
}

/// Appends the next record of `input`, if there is one.
pub fn read(input: &mut (impl BufRead + ?Sized), out: &mut Vec<u8>) -> io::Result<()> {
    if input.fill_buf()?.is_empty() {
        return Ok(());
    }
    let mut length = [0; LENGTH_BYTES];
    input.read_exact(&mut length)?;
    out.extend_from_slice(&length);
    let start = out.len();
    out.resize(start + u32::from_le_bytes(length) as usize, 0);
    input.read_exact(&mut out[start..])
}

/// The cells of each of the records in `bytes`.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Items<'_>> {
    std::iter::from_fn(move || {
        let mut rest = Items(bytes);
        let record = (!bytes.is_empty()).then(|| Items(rest.sized()));
        bytes = rest.0;
        record
    })
}

/// The cells of a record or a list.
pub struct Items<'a>(pub &'a [u8]);

impl<'a> Items<'a> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (first, rest) = self.0.split_first_chunk().expect("a value follows its tag");
        self.0 = rest;
        *first
    }

    #[inline(always)]
    fn sized(&mut self) -> &'a [u8] {
        let length = u32::from_le_bytes(self.take()) as usize;
        self.0.split_off(..length).expect("a value follows its length")
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        Some(match *self.0.split_off_first()? {
            NULL => Item::Null,
            BOOL => Item::Bool(self.take() == [1]),
            INT => Item::Int(i64::from_le_bytes(self.take())),
            FLOAT => Item::Float(f64::from_le_bytes(self.take())),
            DECIMAL => Item::Decimal(Decimal::deserialize(self.take())),
            DATE => Item::Date(i32::from_le_bytes(self.take())),
            MOMENT => Item::Moment(i64::from_le_bytes(self.take()), u32::from_le_bytes(self.take())),
            TEXT => Item::Text(self.sized()),
            JSON => Item::Json(self.sized()),
            LIST => Item::List(self.sized()),
            _ => return None,
        })
    }
}

impl Item<'_> {
    /// JSON comes back as its text.
    pub fn value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Int(int) => int.into(),
            Self::Float(float) => float.into(),
            Self::Decimal(decimal) => decimal.into(),
            Self::Date(days) => NaiveDate::from_num_days_from_ce_opt(days + EPOCH_DAYS).into(),
            Self::Moment(seconds, nanoseconds) => {
                DateTime::from_timestamp(seconds, nanoseconds).map(|moment| moment.naive_utc()).into()
            }
            Self::Text(text) | Self::Json(text) => (&*String::from_utf8_lossy(text)).into(),
            Self::List(items) => Items(items).map(Self::value).collect::<Vec<_>>().into(),
        }
    }
}
