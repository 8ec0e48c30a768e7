//! Gathers one block's fields by column, whatever the file's layout.
//!
//! A field that the ordinary typing would convert as its [`DataType`] does is left to that, as a range of the block.
//! Any other is converted here.

use std::ops::Range;

use clinker_plan::Value;
use clinker_plan::seatunnel::{DataType, DateFormats, FileReading, Misfit};

use crate::batch::{Buffer, Carried};
use crate::dead_letters::Category;
use crate::documents::Found;
use crate::error::{Result, RunError};
use crate::formats::bytes;
use crate::formats::chunks::{Chunks, Pending, Pool};
use crate::formats::reader::{AsRead, Input, Kind, RawColumn, Reading, Records, Rejection};

pub struct Columns<'a, 't> {
    reading: Reading<'a>,
    file: &'a FileReading,
    pool: Pool<'t>,
    columns: Vec<RawColumn>,
    /// Where each row starts in the block.
    starts: Vec<u32>,
    iso_dates: bool,
    iso_timestamps: bool,
}

/// A block's columns, once they no longer borrow its text.
pub struct Gathered {
    columns: Vec<RawColumn>,
    starts: Vec<u32>,
    added: String,
}

impl<'a, 't> Columns<'a, 't> {
    pub fn new(reading: Reading<'a>, file: &'a FileReading, block: &'t str) -> Self {
        let usual = DateFormats::default();
        Self {
            reading,
            file,
            pool: Pool::new(block),
            columns: file.columns.iter().map(|_| RawColumn::default()).collect(),
            starts: Vec::new(),
            iso_dates: file.dates.date == usual.date,
            iso_timestamps: file.dates.timestamp == usual.timestamp,
        }
    }

    /// To be called once each column has its field.
    pub fn end_row(&mut self, start: usize) {
        self.starts.push(start as u32);
    }

    /// A cell of a text or CSV file.
    #[inline]
    pub fn cell(&mut self, column: usize, text: &str) {
        let FileReading { columns, dates, null, .. } = self.file;
        if text.is_empty() || null.as_deref() == Some(text) {
            self.null(column);
        } else if !self.place(column, text) {
            self.converted(column, text, columns[column].1.cell(text, dates, null.as_deref(), 0));
        }
    }

    #[inline]
    pub fn null(&mut self, column: usize) {
        if self.reading.source.columns[column].conversion.nullable {
            self.columns[column].push(Kind::Null, Default::default());
        } else {
            self.refuse(column, None, "the column has `nullable = false`".to_owned());
        }
    }

    /// Whether `text` could be left to the ordinary typing.
    #[inline]
    pub fn place(&mut self, column: usize, text: &str) -> bool {
        let is_usual = self.is_usual(&self.file.columns[column].1, text.as_bytes());
        if is_usual {
            self.columns[column].push(Kind::Text, self.pool.place(text));
        }
        is_usual
    }

    pub fn converted(&mut self, column: usize, text: &str, converted: Result<Value, Misfit>) {
        match converted {
            Ok(Value::Null) => self.null(column),
            Ok(value) => self.columns[column].push_other(Input::Converted(Ok(value))),
            Err(cause) => self.refuse(column, Some(text.to_owned()), cause),
        }
    }

    #[cold]
    fn refuse(&mut self, column: usize, value: Option<String>, cause: String) {
        let rejection = Rejection { category: Category::TypeCoercionFailure, value, cause, stops: false };
        self.columns[column].push_other(Input::Converted(Err(rejection.into())));
    }

    /// Such a text cannot fail, so no message speaks of a pipeline's options.
    #[inline]
    fn is_usual(&self, ty: &DataType, text: &[u8]) -> bool {
        let digits = |text: &[u8], most: usize| {
            (1..=most).contains(&text.len()) && text.iter().all(u8::is_ascii_digit)
        };
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let number = |whole: usize, fraction: usize| match unsigned.iter().position(|&byte| byte == b'.') {
            Some(point) => digits(&unsigned[..point], whole) && digits(&unsigned[point + 1..], fraction),
            None => digits(unsigned, whole),
        };
        match ty {
            DataType::String => true,
            DataType::Boolean => matches!(text, b"true" | b"false"),
            DataType::Int { bits } => digits(unsigned, usize::from(*bits - 1) * 3 / 10),
            DataType::Float | DataType::Double => number(30, 30),
            DataType::Decimal(Some(declared)) => number(
                declared.precision.min(28).saturating_sub(declared.scale) as usize,
                declared.scale as usize,
            ),
            DataType::Date => self.iso_dates && is_plain_date(text),
            DataType::Timestamp if self.iso_timestamps => match text.split_at_checked(10) {
                Some((
                    date,
                    [b' ' | b'T', hour @ .., b':', b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9'],
                )) => is_plain_date(date) && matches!(hour, [b'0' | b'1', b'0'..=b'9'] | [b'2', b'0'..=b'3']),
                _ => false,
            },
            _ => false,
        }
    }

    pub fn finish(self) -> Gathered {
        Gathered { columns: self.columns, starts: self.starts, added: self.pool.added }
    }
}

#[inline]
fn is_plain_date(text: &[u8]) -> bool {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return false };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
    };
    let date =
        || chrono::NaiveDate::from_ymd_opt(number(&[a, b, c, d])? as i32, number(&[e, f])?, number(&[g, h])?);
    date().is_some()
}

impl Gathered {
    /// `block` is the text that was gathered from.
    pub fn records<'a>(self, block: String, first_line: u64, stop: Option<RunError>) -> Records<'a> {
        let (buffer, starts) = (Buffer::new(block + &self.added), self.starts);
        let text = buffer.clone();
        Records {
            len: starts.len(),
            buffer,
            columns: self.columns,
            carried: Carried::default(),
            malformed: Vec::new(),
            found: Found::default(),
            // A job has no dead letters, so the first failure is the last.
            as_read: Box::new(move |row| {
                let line =
                    line_of(text.text(), first_line, starts.get(row).map_or(0, |&start| start as usize));
                AsRead { line, fields: Vec::new() }
            }),
            stop,
        }
    }
}

pub fn line_of(block: &str, first_line: u64, offset: usize) -> u64 {
    first_line + memchr::memchr_iter(b'\n', &block.as_bytes()[..offset]).count() as u64
}

/// The lines of `block` without their ends, each with its offset.
pub fn lines(block: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let line = line(block.as_bytes().get(start..).filter(|rest| !rest.is_empty())?);
        let (at, text) = (start, &block[start..start + line.start]);
        start += line.end;
        Some((at, text))
    })
}

/// The end of the first line of `bytes`: LF, CRLF or CR, or nothing at their end.
pub fn line(bytes: &[u8]) -> Range<usize> {
    match memchr::memchr2(b'\n', b'\r', bytes) {
        Some(at) => at..at + 1 + usize::from(bytes[at..].starts_with(b"\r\n")),
        None => bytes.len()..bytes.len(),
    }
}

/// The length of the first line, unless more must be read to know it.
pub fn line_length(bytes: &[u8]) -> Option<usize> {
    let end = line(bytes);
    (end.end < bytes.len() || bytes.ends_with(b"\n")).then_some(end.end)
}

/// A file, from the first line that is not skipped.
pub fn open(reading: Reading<'_>) -> Result<Chunks<'_>> {
    let (mut chunks, mut skip) = (Chunks::new(reading, bytes::open(reading)?), reading.source.text.skip_rows);
    while skip > 0 && chunks.next(|pending| cut(reading, pending, line_length, &mut skip))?.is_some() {}
    let wanted = reading.source.text.skip_rows;
    if (1..wanted).contains(&skip) {
        let cause = format!("the file ends within the {wanted} lines that `skip_header_row_number` skips");
        return Err(reading
            .stop(wanted - skip, cause)
            .help("lower it, or leave this file out with `file_filter_pattern`"));
    }
    Ok(chunks)
}

/// How many of the pending bytes are whole records, of which `most` may be taken.
pub fn cut(
    reading: Reading<'_>,
    pending: Pending<'_>,
    measure: impl Fn(&[u8]) -> Option<usize>,
    most: &mut u64,
) -> Result<usize> {
    pending.walk(|at| {
        let Some(record) = pending.record(at, &measure).filter(|record| !record.is_empty() && *most > 0)
        else {
            return Ok(None);
        };
        let limit = reading.source.text.max_record_bytes;
        if record.len() as u64 > limit {
            let cause = format!("the row that starts here is longer than the limit of {} MiB", limit >> 20);
            return Err(reading.stop(pending.line_at(at), cause));
        }
        *most -= 1;
        Ok(Some(record.end))
    })
}
