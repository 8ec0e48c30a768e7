//! The rows of an xlsx sheet, on their way from a sink to the library that makes the workbook.
//!
//! Each value becomes the cell that will hold it, and each row a record of bytes. So a sheet is sorted, split and given
//! its header by the same code as a CSV file.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::Mutex;

use chrono::{NaiveDate, NaiveDateTime, Timelike};
use clinker_columns::cancel::Cancellation;
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_bytes};
use clinker_columns::memory::{DiskShare, Frame};
use clinker_columns::sync::lock;
use clinker_plan::sink::XlsxFormat;
use clinker_plan::{Cell, Name};
use clinker_semantics::text;

use crate::json_writer::value_text;
use crate::writer::{Encoded, Fault, Grid, NamedColumns, Problem, Writer};

/// The most rows of a sheet, with its header.
pub const MAX_ROWS: u64 = 1 << 20;
pub const MAX_COLUMNS: usize = 1 << 14;
/// The most UTF-16 units of a cell.
const MAX_TEXT: usize = 32_767;
/// A spreadsheet keeps this many digits of a number.
const MAX_DIGITS: usize = 15;
/// In the general format, a number of more characters is shown with an exponent.
const LONGEST_GENERAL: usize = 11;
/// The most places that a number format can show.
const MAX_PLACES: u32 = 30;

/// Days are counted from this one. Excel takes 1900 for a leap year, so the count holds only from `FIRST_DAY` on.
const EPOCH: NaiveDate = NaiveDate::from_ymd_opt(1899, 12, 30).unwrap();
const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(1900, 3, 1).unwrap();
const LAST_DAY: NaiveDate = NaiveDate::from_ymd_opt(9999, 12, 31).unwrap();

// A record is its cells, each after one of these tags, and then `END`.
const EMPTY: u8 = 0;
const TEXT: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const NUMBER: u8 = 4;
const END: u8 = b'\n';

/// One cell of a sheet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SheetCell<'a> {
    Empty,
    Text(&'a str),
    Bool(bool),
    /// `width` is how many characters it shows.
    Number {
        value: f64,
        style: NumberStyle,
        width: u8,
    },
}

/// How a number is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberStyle {
    General,
    Date,
    DateTime,
    Places(u8),
}

/// A complete sheet.
pub struct Sheet {
    /// The sink, for a message.
    pub owner: String,
    pub name: String,
    /// Whether the first row names the columns.
    pub has_header: bool,
    /// Whole records, in order, for [`read_row`].
    pub rows: Vec<Frame>,
}

/// Makes a workbook of sheets.
pub trait WorkbookWriter: Sync {
    /// Writes the file to `out`. It may keep working files in the folder `scratch`, whose size it adds to
    /// `space`.
    fn write(
        &self,
        sheets: &[Sheet],
        scratch: &std::path::Path,
        space: &DiskShare,
        cancellation: &Cancellation,
        out: &mut (dyn Write + Send),
    ) -> Result<()>;
}

/// The cells of the record that `input` starts with.
pub fn read_row<'a>(input: &mut Reader<'a>) -> impl Iterator<Item = SheetCell<'a>> {
    std::iter::from_fn(|| SheetCell::read(input))
}

impl<'a> SheetCell<'a> {
    fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Empty => out.push(EMPTY),
            Self::Bool(value) => out.push(if value { TRUE } else { FALSE }),
            Self::Text(text) => {
                out.push(TEXT);
                put_bytes(text.as_bytes(), out);
            }
            Self::Number { value, style, width } => {
                let style = match style {
                    NumberStyle::General => 0,
                    NumberStyle::Date => 1,
                    NumberStyle::DateTime => 2,
                    NumberStyle::Places(places) => 3 + places,
                };
                out.extend([NUMBER, style, width]);
                out.extend(value.to_le_bytes());
            }
        }
    }

    /// `None` at the end of a record.
    fn read(input: &mut Reader<'a>) -> Option<Self> {
        Some(match input.byte() {
            END => return None,
            EMPTY => Self::Empty,
            TEXT => Self::Text(input.text()),
            NUMBER => {
                let style = match input.byte() {
                    0 => NumberStyle::General,
                    1 => NumberStyle::Date,
                    2 => NumberStyle::DateTime,
                    other => NumberStyle::Places(other - 3),
                };
                let width = input.byte();
                let value = f64::from_le_bytes(input.take(8).try_into().expect("eight bytes were taken"));
                Self::Number { value, style, width }
            }
            flag => Self::Bool(flag == TRUE),
        })
    }

    /// How many characters it shows.
    pub fn width(self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Text(text) => text.chars().count(),
            Self::Bool(value) => if value { "TRUE" } else { "FALSE" }.len(),
            Self::Number { width, .. } => width.into(),
        }
    }
}

/// Encodes records as the rows of a sheet.
pub struct SheetWriter<'p> {
    format: &'p XlsxFormat,
    /// The columns in which a value had to be written as text.
    as_text: Mutex<BTreeSet<Name>>,
}

impl<'p> SheetWriter<'p> {
    pub fn new(format: &'p XlsxFormat) -> Self {
        Self { format, as_text: Mutex::default() }
    }
}

impl Writer for SheetWriter<'_> {
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>> {
        let (mut encoded, mut text, mut as_text) =
            (Encoded::default(), Vec::new(), vec![false; table.columns.len()]);
        for row in 0..table.len {
            for ((name, column), as_text) in table.columns.iter().zip(&mut as_text) {
                let cell = convert(column.cell(row), &mut text, as_text);
                cell.map_err(|problem| vec![Fault { row, column: name.clone(), problem }])?
                    .put(&mut encoded.bytes);
            }
            encoded.bytes.push(END);
            encoded.end_row();
        }
        let names = table.columns.iter().zip(as_text).filter(|(_, as_text)| *as_text);
        lock(&self.as_text).extend(names.map(|((name, _), _)| name.clone()));
        Ok(encoded)
    }

    fn grid(&self) -> Option<&dyn Grid> {
        Some(self)
    }

    fn warnings(&self) -> Vec<String> {
        let warning = |name| {
            format!(
                "the column `{name}` has values that a cell cannot hold exactly (over {MAX_DIGITS} digits, before March \
                 1900, or finer than a millisecond), which are written as text"
            )
        };
        lock(&self.as_text).iter().map(warning).collect()
    }
}

impl Grid for SheetWriter<'_> {
    fn header(&self, names: &[Name]) -> Vec<u8> {
        let mut record = Vec::new();
        if self.format.header {
            names.iter().for_each(|name| SheetCell::Text(name).put(&mut record));
            record.push(END);
        }
        record
    }

    fn rearrange(
        &self,
        record: &[u8],
        picks: &[Option<usize>],
        cells: &mut Vec<Range<usize>>,
        out: &mut Vec<u8>,
    ) {
        let (mut input, mut start) = (Reader(record), 0);
        cells.clear();
        while SheetCell::read(&mut input).is_some() {
            let end = record.len() - input.0.len();
            cells.push(std::mem::replace(&mut start, end)..end);
        }
        for pick in picks {
            out.extend_from_slice(
                pick.and_then(|cell| cells.get(cell)).map_or(&[EMPTY], |cell| &record[cell.clone()]),
            );
        }
        out.push(END);
    }

    fn read_record(&self, _: &mut dyn BufRead, _: &mut Vec<u8>) -> io::Result<()> {
        unreachable!("the rows of a sheet wait for their final header")
    }
}

/// The cell for `value`. `text` is scratch space. `as_text` is set if only text can hold a number or a date exactly.
fn convert<'a>(
    value: Cell<'a>,
    text: &'a mut Vec<u8>,
    as_text: &mut bool,
) -> Result<SheetCell<'a>, Box<Problem>> {
    match value {
        Cell::Null => return Ok(SheetCell::Empty),
        Cell::Bool(value) => return Ok(SheetCell::Bool(value)),
        Cell::String(text) => return text_cell(text),
        Cell::Float(value) if !value.is_finite() => {
            let cause = format!("it is {value}, and a cell holds only finite numbers");
            return Err(Problem::new(cause, "replace it with null in a transform"));
        }
        _ => {}
    }
    text.clear();
    if !text::scalar(text, value, b'T') {
        value_text(text, &value.into());
    }
    let text = str::from_utf8(text).expect("a value's text is UTF-8");
    let number = match value {
        Cell::Float(value) => Some((value, NumberStyle::General)),
        Cell::Int(_) if text.len() > LONGEST_GENERAL => {
            exact(text).map(|value| (value, NumberStyle::Places(0)))
        }
        Cell::Int(value) => Some((value as f64, NumberStyle::General)),
        Cell::Numeral(_) => exact(text).map(|value| (value, NumberStyle::General)),
        Cell::Decimal(_) => {
            let places =
                text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u32).min(MAX_PLACES);
            exact(text).map(|value| (value, NumberStyle::Places(places as u8)))
        }
        Cell::Date(date) => serial(date.into()).map(|days| (days, NumberStyle::Date)),
        Cell::DateTime(moment) => serial(moment).map(|days| (days, NumberStyle::DateTime)),
        _ => return text_cell(text),
    };
    *as_text |= number.is_none();
    let Some((value, style)) = number else { return text_cell(text) };
    let width = if style == NumberStyle::DateTime { "yyyy-mm-dd hh:mm:ss" } else { text }.len();
    Ok(SheetCell::Number { value, style, width: width.try_into().unwrap_or(u8::MAX) })
}

fn text_cell(text: &str) -> Result<SheetCell<'_>, Box<Problem>> {
    if text.len() <= MAX_TEXT || text.encode_utf16().count() <= MAX_TEXT {
        return Ok(SheetCell::Text(text));
    }
    let cause =
        format!("it has {} UTF-16 units, and the limit of a cell is {MAX_TEXT}", text.encode_utf16().count());
    Err(Problem::new(cause, "shorten it in a transform, or `exclude` the column"))
}

/// The number that `text` spells, unless a spreadsheet would round it.
fn exact(text: &str) -> Option<f64> {
    let significant = text.split(['e', 'E']).next()?.trim_matches(['-', '0', '.']);
    let value: f64 = text.parse().ok()?;
    let is_in_range = value.is_normal() || significant.is_empty();
    (significant.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS && is_in_range).then_some(value)
}

/// The days since the [`EPOCH`], unless a cell cannot hold `moment`. A leap second has a billion nanoseconds or more.
fn serial(moment: NaiveDateTime) -> Option<f64> {
    let (day, nanoseconds) = (moment.date(), moment.nanosecond());
    let fits =
        (FIRST_DAY..=LAST_DAY).contains(&day) && nanoseconds % 1_000_000 == 0 && nanoseconds < 1_000_000_000;
    fits.then(|| (moment - NaiveDateTime::from(EPOCH)).num_milliseconds() as f64 / 86_400_000.0)
}
