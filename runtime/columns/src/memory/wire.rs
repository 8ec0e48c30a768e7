//! Numbers, text and values as the bytes of held data.
//!
//! A reader sees only what this process wrote and a checksum has vouched for, so it does not fail.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use clinker_plan::{Cell, Decimal, Map, Name, Timestamp, Value};
use clinker_semantics::sum::{ExactSum, SumParts};

use crate::batch::{Fields, FileId, RowOrigin, View};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const DECIMAL: u8 = 5;
const STRING: u8 = 6;
const DATE: u8 = 7;
const DATE_TIME: u8 = 8;
const TIMESTAMP: u8 = 20;
const TIME: u8 = 21;
const BYTES: u8 = 22;
const SMALL_DECIMAL: u8 = 23;
const ARRAY: u8 = 9;
const MAP: u8 = 10;
const NUMERAL: u8 = 11;

/// A type whose values all take `N` bytes.
pub trait Fixed<const N: usize>: Copy {
    fn to_bytes(self) -> [u8; N];
    fn from_bytes(bytes: [u8; N]) -> Self;
}

macro_rules! fixed {
    ($($ty:ty, $width:literal, $to:expr, $from:expr;)*) => {$(
        impl Fixed<$width> for $ty {
            #[inline]
            fn to_bytes(self) -> [u8; $width] {
                $to(self)
            }

            #[inline]
            fn from_bytes(bytes: [u8; $width]) -> Self {
                $from(bytes)
            }
        }
    )*};
}

fixed! {
    bool, 1, |value| [u8::from(value)], |bytes| bytes != [0];
    u32, 4, u32::to_le_bytes, u32::from_le_bytes;
    i64, 8, i64::to_le_bytes, i64::from_le_bytes;
    f64, 8, f64::to_le_bytes, f64::from_le_bytes;
    Decimal, 17, decimal_to_bytes, decimal_from_bytes;
    NaiveDate, 4, date_to_bytes, date_from_bytes;
    NaiveDateTime, 12, date_time_to_bytes, date_time_from_bytes;
    Timestamp, 12, |value| date_time_to_bytes(Timestamp::utc(value)), timestamp_from_bytes;
    NaiveTime, 8, time_to_bytes, time_from_bytes;
}

#[inline]
fn decimal_to_bytes(value: Decimal) -> [u8; 17] {
    let mut bytes = [value.scale() as u8; 17];
    bytes[1..].copy_from_slice(&value.mantissa().to_le_bytes());
    bytes
}

#[inline]
fn decimal_from_bytes([scale, mantissa @ ..]: [u8; 17]) -> Decimal {
    Decimal::from_i128_with_scale(i128::from_le_bytes(mantissa), scale.into())
}

fn date_to_bytes(date: NaiveDate) -> [u8; 4] {
    (date.year() << 9 | date.ordinal() as i32).to_le_bytes()
}

fn date_from_bytes(bytes: [u8; 4]) -> NaiveDate {
    let packed = i32::from_le_bytes(bytes);
    NaiveDate::from_yo_opt(packed >> 9, packed as u32 & 511).expect("a date was written")
}

fn date_time_to_bytes(value: NaiveDateTime) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&value.and_utc().timestamp().to_le_bytes());
    bytes[8..].copy_from_slice(&value.and_utc().timestamp_subsec_nanos().to_le_bytes());
    bytes
}

fn date_time_from_bytes(bytes: [u8; 12]) -> NaiveDateTime {
    let mut input = Reader(&bytes);
    DateTime::from_timestamp(input.fixed(), input.fixed()).expect("a datetime was written").naive_utc()
}

fn timestamp_from_bytes(bytes: [u8; 12]) -> Timestamp {
    Timestamp::from_utc(date_time_from_bytes(bytes)).expect("a timestamp was written")
}

fn time_to_bytes(time: NaiveTime) -> [u8; 8] {
    (u64::from(time.num_seconds_from_midnight()) << 32 | u64::from(time.nanosecond())).to_le_bytes()
}

fn time_from_bytes(bytes: [u8; 8]) -> NaiveTime {
    let packed = u64::from_le_bytes(bytes);
    NaiveTime::from_num_seconds_from_midnight_opt((packed >> 32) as u32, packed as u32)
        .expect("a time was written")
}

#[inline]
pub fn put_count(mut count: u64, out: &mut Vec<u8>) {
    while count >= 0x80 {
        out.push(count as u8 | 0x80);
        count >>= 7;
    }
    out.push(count as u8);
}

/// Takes few bytes if `number` is near zero.
#[inline]
pub fn put_signed(number: i128, out: &mut Vec<u8>) {
    let zigzag = (number << 1 ^ number >> 127) as u128;
    put_count(zigzag as u64, out);
    put_count((zigzag >> 64) as u64, out);
}

pub fn put_sum(sum: &ExactSum, out: &mut Vec<u8>) {
    let SumParts { met, terms, small: (mantissa, exponent), big } = sum.to_parts();
    out.extend([met, big.is_some().into()]);
    put_count(terms, out);
    put_signed(mantissa, out);
    put_count((exponent as u16).into(), out);
    if let Some((mantissa, exponent)) = big {
        put_bytes(&mantissa, out);
        put_count((exponent as u16).into(), out);
    }
}

#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_count(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn put_origin(origin: RowOrigin, out: &mut Vec<u8>) {
    put_count(origin.file.0.into(), out);
    put_count(origin.row, out);
    put_count(origin.view.0.into(), out);
    put_count(origin.rank, out);
}

#[inline]
pub fn put_cell(cell: Cell<'_>, out: &mut Vec<u8>) {
    fn tagged<const N: usize>(tag: u8, value: impl Fixed<N>, out: &mut Vec<u8>) {
        out.push(tag);
        out.extend_from_slice(&value.to_bytes());
    }
    match cell {
        Cell::Null => out.push(NULL),
        Cell::Bool(value) => out.push(if value { TRUE } else { FALSE }),
        Cell::Int(value) => {
            out.push(INT);
            put_count((value << 1 ^ value >> 63) as u64, out);
        }
        Cell::Float(value) => tagged(FLOAT, value, out),
        Cell::Decimal(value) if let Some(mantissa) = value.small_mantissa() => {
            tagged(SMALL_DECIMAL, mantissa, out);
            out.push(value.scale() as u8);
        }
        Cell::Decimal(value) => tagged(DECIMAL, value, out),
        Cell::Date(value) => tagged(DATE, value, out),
        Cell::DateTime(value) => tagged(DATE_TIME, value, out),
        Cell::Timestamp(value) => tagged(TIMESTAMP, value, out),
        Cell::Time(value) => tagged(TIME, value, out),
        Cell::Bytes(bytes) => {
            out.push(BYTES);
            put_bytes(bytes, out);
        }
        Cell::String(text) => {
            out.push(STRING);
            put_bytes(text.as_bytes(), out);
        }
        Cell::Numeral(digits) => {
            out.push(NUMERAL);
            put_bytes(digits.as_bytes(), out);
        }
        Cell::Array(items) => {
            out.push(ARRAY);
            put_count(items.len() as u64, out);
            items.iter().for_each(|item| put_cell(item.into(), out));
        }
        Cell::Map(entries) => {
            out.push(MAP);
            put_entries(entries.iter(), out);
        }
    }
}

pub fn put_fields(fields: &Fields, out: &mut Vec<u8>) {
    put_entries(fields.iter().map(|(name, value)| (name, value)), out);
}

fn put_entries<'a>(entries: impl ExactSizeIterator<Item = (&'a Name, &'a Value)>, out: &mut Vec<u8>) {
    put_count(entries.len() as u64, out);
    for (name, value) in entries {
        put_bytes(name.as_bytes(), out);
        put_cell(value.into(), out);
    }
}

/// The bytes that are still to be read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> &'a [u8] {
        self.0.split_off(..len).expect("no more is read than was written")
    }

    #[inline]
    pub fn byte(&mut self) -> u8 {
        self.take(1)[0]
    }

    #[inline]
    pub fn fixed<const N: usize, T: Fixed<N>>(&mut self) -> T {
        T::from_bytes(self.take(N).as_chunks().0[0])
    }

    #[inline]
    pub fn count(&mut self) -> u64 {
        let (mut count, mut shift) = (0, 0);
        loop {
            let byte = self.byte();
            count |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return count;
            }
            shift += 7;
        }
    }

    #[inline]
    pub fn signed(&mut self) -> i128 {
        let zigzag = u128::from(self.count()) | u128::from(self.count()) << 64;
        (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128)
    }

    pub fn sum(&mut self) -> ExactSum {
        let (met, has_big, terms): (_, bool, _) = (self.byte(), self.fixed(), self.count());
        let small = (self.signed(), self.count() as i16);
        let big = has_big.then(|| (self.bytes().to_vec(), self.count() as i16));
        ExactSum::from_parts(SumParts { met, terms, small, big })
    }

    #[inline]
    pub fn size(&mut self) -> usize {
        self.count() as usize
    }

    #[inline]
    pub fn bytes(&mut self) -> &'a [u8] {
        let len = self.size();
        self.take(len)
    }

    #[inline]
    pub fn text(&mut self) -> &'a str {
        simdutf8::basic::from_utf8(self.bytes()).expect("text was written")
    }

    #[inline]
    pub fn origin(&mut self) -> RowOrigin {
        RowOrigin {
            file: FileId(self.count() as u32),
            row: self.count(),
            view: View(self.count() as u32),
            rank: self.count(),
        }
    }

    /// Lends the next value to `consume`. Only an array or a map allocates.
    #[inline]
    pub fn cell<R>(&mut self, consume: impl FnOnce(Cell<'_>) -> R) -> R {
        let nested;
        consume(match self.byte() {
            NULL => Cell::Null,
            FALSE => Cell::Bool(false),
            TRUE => Cell::Bool(true),
            INT => {
                let zigzag = self.count();
                Cell::Int((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
            }
            FLOAT => Cell::Float(self.fixed()),
            SMALL_DECIMAL => Cell::Decimal(Decimal::new(self.fixed(), self.byte().into())),
            DECIMAL => Cell::Decimal(self.fixed()),
            STRING => Cell::String(self.text()),
            BYTES => Cell::Bytes(self.bytes()),
            NUMERAL => Cell::Numeral(self.text()),
            DATE => Cell::Date(self.fixed()),
            DATE_TIME => Cell::DateTime(self.fixed()),
            TIMESTAMP => Cell::Timestamp(self.fixed()),
            TIME => Cell::Time(self.fixed()),
            tag => {
                nested = self.nested(tag);
                (&nested).into()
            }
        })
    }

    pub fn value(&mut self) -> Value {
        self.cell(|cell| cell.into())
    }

    /// The next fields. Neighbouring records mostly have the same names, so it shares those of `previous`.
    pub fn fields(&mut self, previous: &[(Name, Value)]) -> Fields {
        (0..self.size())
            .map(|index| {
                let text = self.text();
                let shared = previous.get(index).map(|(name, _)| name).filter(|&name| &**name == text);
                (shared.cloned().unwrap_or_else(|| text.into()), self.value())
            })
            .collect()
    }

    fn nested(&mut self, tag: u8) -> Value {
        let len = self.size();
        match tag {
            ARRAY => (0..len).map(|_| self.value()).collect::<Vec<_>>().into(),
            _ => (0..len).map(|_| (self.text().into(), self.value())).collect::<Map>().into(),
        }
    }
}
