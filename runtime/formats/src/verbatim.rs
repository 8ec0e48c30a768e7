//! Copies chosen records out of a CSV, fixed-width or NDJSON file, with the bytes that they have there.
//!
//! The file's own reader says on which line each record starts, so that no second rule decides what is a record. A
//! second reading of the bytes then follows it line by line.

use std::io::{self, BufRead, BufReader, Read};
use std::iter;

use clinker_columns::error::{Result, RunError};
use clinker_plan::source::{LineSeparator, ReadFormat};
use clinker_semantics::charset::Charset;

use crate::bytes::{self, Saved};
use crate::csv::read::OpenQuotes;
use crate::fixed_width;
use crate::reader::{Reading, Records};
use crate::store::Bytes;

const CTRL_Z: u8 = 0x1a;

/// The chosen records of one file, in order.
pub struct Verbatim<'a> {
    reading: Reading<'a>,
    /// The line on which each record still to come starts.
    starts: Box<dyn Iterator<Item = Result<u64>> + 'a>,
    input: BufReader<Bytes>,
    /// The file's own encoding. UTF-16 is read as UTF-8 and encoded again, and any other is left as it is.
    charset: Charset,
    ending: Ending,
    quotes: Option<OpenQuotes>,
    /// The number of the next line.
    number: u64,
    line: Vec<u8>,
}

/// What ends a line, as the format's reader counts them.
#[derive(Clone, Copy)]
enum Ending {
    LineFeed,
    /// LF, CRLF or CR.
    Any,
    /// It has this many bytes.
    Width(usize),
}

impl<'a> Verbatim<'a> {
    /// `rows` are the places of the wanted records in the file, ascending from 0. Also returns all that precedes the
    /// file's first record.
    pub fn open(reading: Reading<'a>, rows: impl Iterator<Item = u64> + 'a) -> Result<(Self, Vec<u8>)> {
        // The first record is asked for twice if it is wanted too.
        let mut starts = start_lines(reading, iter::once(0).chain(rows))?;
        let first = starts.next().expect("a row was asked for")?;
        let reading = reading.settled();
        let Saved { mark, charset, mut text } = bytes::open_saved(reading)?;
        let (ending, quotes) = match reading.source.format() {
            Some(ReadFormat::Csv { options, .. }) => {
                (Ending::Any, Some(OpenQuotes::new(reading, options, &mut text)?))
            }
            Some(ReadFormat::FixedWidth { options, .. }) if options.separator == LineSeparator::None => {
                (Ending::Width(fixed_width::read::width(&reading.source.columns)), None)
            }
            Some(ReadFormat::FixedWidth { .. }) => (Ending::Any, None),
            _ => (Ending::LineFeed, None),
        };
        let (starts, input) = (Box::new(starts), BufReader::with_capacity(64 << 10, text));
        let mut this = Self { reading, starts, input, charset, ending, quotes, number: 1, line: Vec::new() };
        let mut preamble = mark;
        while this.number < first {
            this.read_line()?;
            this.copy_line(&mut preamble);
        }
        Ok((this, preamble))
    }

    /// Appends the next wanted record with its line end, and returns whether there was one.
    pub fn next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let Some(start) = self.starts.next().transpose()? else { return Ok(false) };
        while self.number < start {
            self.read_line()?;
        }
        loop {
            self.read_line()?;
            if !matches!(self.ending, Ending::Width(_)) && !self.has_line_end() {
                self.line.pop_if(|last| *last == CTRL_Z);
                self.line.push(b'\n');
            }
            self.copy_line(out);
            let text = if let Charset::Other(_) = self.charset { self.charset } else { Charset::Utf8 }
                .decode(&self.line);
            if !self.quotes.as_mut().is_some_and(|quotes| quotes.stay_open_after(text.as_bytes())) {
                return Ok(true);
            }
        }
    }

    fn has_line_end(&self) -> bool {
        self.line.ends_with(b"\n") || (matches!(self.ending, Ending::Any) && self.line.ends_with(b"\r"))
    }

    fn copy_line(&self, out: &mut Vec<u8>) {
        match self.charset {
            Charset::Utf16 { .. } => self
                .charset
                .encode(&String::from_utf8_lossy(&self.line), out)
                .expect("UTF-16 has every character"),
            _ => out.extend_from_slice(&self.line),
        }
    }

    fn read_line(&mut self) -> Result<()> {
        self.line.clear();
        let is_skipped = self.number <= self.reading.source.text.skip_rows.unwrap_or(0);
        let read = match self.ending {
            Ending::Width(_) if is_skipped => read_any_line(&mut self.input, &mut self.line),
            Ending::LineFeed => self.input.read_until(b'\n', &mut self.line).map(drop),
            Ending::Any => read_any_line(&mut self.input, &mut self.line),
            Ending::Width(width) => {
                self.input.by_ref().take(width as u64).read_to_end(&mut self.line).map(drop)
            }
        };
        read.map_err(|cause| self.reading.io_error(&cause))?;
        self.number += 1;
        if self.line.is_empty() { Err(shorter(self.reading)) } else { Ok(()) }
    }
}

fn read_any_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let bytes = input.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', bytes);
        let len = end.map_or(bytes.len(), |end| end + 1);
        line.extend_from_slice(&bytes[..len]);
        input.consume(len);
        if end.is_some() || len == 0 {
            break;
        }
    }
    if line.ends_with(b"\r") && input.fill_buf()?.starts_with(b"\n") {
        input.consume(1);
        line.push(b'\n');
    }
    Ok(())
}

/// The line on which each of `rows` starts. They ascend, but may repeat. No block after the last is read.
fn start_lines<'a>(
    reading: Reading<'a>,
    rows: impl Iterator<Item = u64> + 'a,
) -> Result<impl Iterator<Item = Result<u64>> + 'a> {
    let mut blocks = crate::read(reading).expect("only a text format has a reject file")?;
    let (mut rows, mut before) = (rows.peekable(), 0);
    // The lines of the rows in the next block, or `None` after the last row.
    let mut in_next_block = move || -> Result<Option<Vec<u64>>> {
        if rows.peek().is_none() {
            return Ok(None);
        }
        reading.cancellation.check()?;
        let mut lines = Vec::new();
        blocks.next().ok_or_else(|| shorter(reading))??()?.each_part(|mut records, _| {
            let end = before + (records.len + records.malformed.len()) as u64;
            while let Some(row) = rows.next_if(|&row| row < end) {
                // A reader describes each row only once.
                let times = 1 + iter::from_fn(|| rows.next_if_eq(&row)).count();
                lines.extend(iter::repeat_n(start_line(&mut records, (row - before) as usize), times));
            }
            before = end;
            Ok(rows.peek().is_some())
        })?;
        Ok(Some(lines))
    };
    Ok(iter::from_fn(move || in_next_block().transpose()).flat_map(|lines| match lines {
        Ok(lines) => Vec::from_iter(lines.into_iter().map(Ok)),
        Err(error) => vec![Err(error)],
    }))
}

/// The line of the record at `place` among all of a block's, malformed or not.
fn start_line(records: &mut Records<'_>, place: usize) -> u64 {
    // The place of each malformed record is its own index, plus the well-formed ones before it.
    let (mut earlier, mut end) = (0, records.malformed.len());
    while earlier < end {
        let middle = earlier.midpoint(end);
        if middle + records.malformed[middle].after < place { earlier = middle + 1 } else { end = middle }
    }
    match records.malformed.get(earlier).filter(|record| earlier + record.after == place) {
        Some(record) => record.line,
        None => (records.as_read)(place - earlier).line,
    }
}

fn shorter(reading: Reading<'_>) -> RunError {
    reading.io_error(&io::Error::other("it has fewer records than when it was first read"))
}
