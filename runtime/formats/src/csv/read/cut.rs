//! Cuts a CSV file into blocks of whole records. This is the sequential part of reading.

use std::mem;

use clinker_columns::batch::Buffer;
use clinker_columns::error::{Result, RunError};
use clinker_plan::source::CsvOptions;

use super::rows::without_quoting;
use super::scan::{Punctuation, Structure, count_lines, scan};
use crate::bytes;
use crate::reader::{FileRange, Reading};
use crate::store::Bytes;

pub const CTRL_Z: u8 = 0x1a;

/// Whole records, the last with its line end.
pub struct Cut {
    pub bytes: Vec<u8>,
    /// The structure of the records. It may describe more than `bytes`, but has no cell end beyond them.
    pub structure: Structure,
    pub first_line: u64,
    /// Whether its last line end was added, because the file has none.
    pub lacks_line_end: bool,
    /// Whether nothing but blank lines follows it in the file.
    pub is_last: bool,
}

/// The delimiter that a first line such as `sep=;` names.
pub fn stated_delimiter(text: &[u8]) -> Option<u8> {
    let &[b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n', ..] = text else {
        return None;
    };
    (delimiter.is_ascii() && !matches!(delimiter, b'\r' | b'\n')).then_some(delimiter)
}

/// The punctuation of the file that `input` is at the start of, and whether its first line states a delimiter.
fn punctuation(reading: Reading<'_>, options: &CsvOptions, input: &mut Bytes) -> Result<(Punctuation, bool)> {
    let is_verbatim = reading.source.text.verbatim;
    let start = input.peek(b"sep=;\n".len()).map_err(|cause| reading.io_error(&cause))?;
    let stated = stated_delimiter(start).filter(|_| !is_verbatim);
    let has_one_schema = reading.source.format().is_some_and(|format| format.records().is_none());
    let delimiter = options.delimiter.or(stated).unwrap_or(b',');
    Ok((Punctuation::new(options, delimiter, has_one_schema && !is_verbatim), stated.is_some()))
}

/// Follows the quotes of records that are given line by line, to tell where each ends.
pub struct OpenQuotes {
    punctuation: Punctuation,
    is_open: bool,
}

impl OpenQuotes {
    /// `input` is at the start of the file, and stays there.
    pub fn new(reading: Reading<'_>, options: &CsvOptions, input: &mut Bytes) -> Result<Self> {
        Ok(Self { punctuation: punctuation(reading, options, input)?.0, is_open: false })
    }

    /// Takes the next line, and returns whether its record goes on.
    pub fn stay_open_after(&mut self, line: &[u8]) -> bool {
        let opening = self.punctuation.quote.filter(|_| self.is_open);
        self.is_open = scan(&[opening.as_slice(), line].concat(), self.punctuation).ends_in_quotes;
        self.is_open
    }
}

/// Reads one CSV file, a [`Cut`] at a time.
pub struct Cutter<'a> {
    reading: Reading<'a>,
    input: Bytes,
    pub punctuation: Punctuation,
    long_delimiter: String,
    /// Read but not yet handed out. It starts at a record.
    pending: Vec<u8>,
    /// The line on which `pending` starts.
    line: u64,
    at_end: bool,
    lacks_line_end: bool,
}

impl<'a> Cutter<'a> {
    /// Opens the file, and passes over a `sep=` line and `skip_rows`.
    pub fn open(reading: Reading<'a>, options: &CsvOptions) -> Result<Self> {
        let (text, mut input) = (&reading.source.text, bytes::open(reading)?);
        let (punctuation, states_delimiter) = punctuation(reading, options, &mut input)?;
        let mut cutter = Self {
            reading,
            input,
            punctuation,
            long_delimiter: options.long_delimiter.clone().unwrap_or_default(),
            pending: Vec::new(),
            line: reading.first_line(),
            at_end: false,
            lacks_line_end: false,
        };
        cutter.skip_lines(text.skip_rows.unwrap_or(0).max(states_delimiter.into()))?;
        Ok(cutter)
    }

    pub fn next(&mut self) -> Result<Option<Cut>> {
        let mut wanted = self.reading.block_bytes;
        loop {
            self.fill(wanted)?;
            if self.pending.is_empty() {
                return Ok(None);
            }
            let mut structure = self.scan();
            if let Some(end) = self.last_record_end(&structure) {
                let mut rest =
                    Vec::with_capacity(self.room_for(self.reading.block_bytes.max(self.pending.len() - end)));
                rest.extend_from_slice(&self.pending[end..]);
                let mut bytes = mem::replace(&mut self.pending, rest);
                bytes.truncate(end);
                structure.truncate(end);
                let first_line = self.line;
                self.line += structure.lines - count_lines(&self.pending);
                let lacks_line_end = self.lacks_line_end && self.pending.is_empty();
                return Ok(Some(Cut {
                    bytes,
                    structure,
                    first_line,
                    lacks_line_end,
                    is_last: self.has_only_blanks_left()?,
                }));
            }
            if self.at_end {
                return Err(self.unclosed_quote(&structure));
            }
            // Doubling keeps the scanning of a long record linear. The 2 is for its line end.
            let limit = self.reading.max_record_bytes().min(u64::from(u32::MAX / 4)) as usize + 2;
            if self.pending.len() >= limit {
                return Err(self.too_long(&structure));
            }
            wanted = (self.pending.len() * 2).min(limit);
        }
    }

    fn has_only_blanks_left(&mut self) -> Result<bool> {
        /// No file that ends in a total has more blank lines below it than fit in this.
        const BLANK_BYTES: usize = 1024;
        let is_blank = |bytes: &[u8]| bytes.iter().all(|&byte| byte.is_ascii_whitespace() || byte == CTRL_Z);
        let ends_early =
            |range: FileRange| !matches!(self.reading.file.regular_size(), Ok(Some(len)) if len <= range.end);
        if !is_blank(&self.pending) || self.reading.range.is_some_and(ends_early) {
            return Ok(false);
        }
        let rest = self.input.peek(BLANK_BYTES).map_err(|cause| self.reading.io_error(&cause))?;
        Ok(rest.len() < BLANK_BYTES && is_blank(rest))
    }

    fn scan(&self) -> Structure {
        if self.long_delimiter.is_empty() {
            return scan(&self.pending, self.punctuation);
        }
        let mut marked = self.pending.clone();
        for at in memchr::memmem::find_iter(&self.pending, &self.long_delimiter) {
            marked[at + self.punctuation.delimiter_lead] = Punctuation::LONG_DELIMITER;
        }
        scan(&marked, self.punctuation)
    }

    fn room_for(&self, bytes: usize) -> usize {
        // Unescaped cells are appended to the block.
        bytes + bytes / 16 + Buffer::PADDING
    }

    /// Reads until `wanted` bytes are pending. The end of the file always ends a line.
    fn fill(&mut self, wanted: usize) -> Result<()> {
        let missing = wanted.saturating_sub(self.pending.len());
        if self.at_end || missing == 0 {
            return Ok(());
        }
        self.pending.reserve_exact(self.room_for(wanted) - self.pending.len());
        let read = self.input.append(&mut self.pending, missing);
        self.at_end = read.map_err(|cause| self.reading.io_error(&cause))? < missing;
        if self.at_end {
            self.pending.pop_if(|last| *last == CTRL_Z && !self.reading.source.text.verbatim);
            if self.pending.last().is_some_and(|last| !matches!(last, b'\n' | b'\r')) {
                self.pending.push(b'\n');
                self.lacks_line_end = true;
            }
        }
        Ok(())
    }

    /// Just past the last line end outside quotes. A final CR may be half of one.
    fn last_record_end(&self, structure: &Structure) -> Option<usize> {
        let undecided = (!self.at_end && self.pending.ends_with(b"\r")).then_some(self.pending.len());
        structure.row_ends_backwards().map(|at| at + 1).find(|&end| Some(end) != undecided)
    }

    fn skip_lines(&mut self, mut count: u64) -> Result<()> {
        let mut start = 0;
        while count > 0 && !(self.at_end && start == self.pending.len()) {
            match memchr::memchr2(b'\n', b'\r', &self.pending[start..]).map(|at| start + at) {
                Some(at) if at + 1 < self.pending.len() || self.at_end => {
                    start = at + if self.pending[at..].starts_with(b"\r\n") { 2 } else { 1 };
                    self.line += 1;
                    count -= 1;
                }
                undecided => {
                    // The last byte of an unfinished line stays, so that the end of the file still ends it.
                    let kept = undecided.unwrap_or(self.pending.len().saturating_sub(1).max(start));
                    self.pending.drain(..kept);
                    start = 0;
                    self.fill(self.reading.block_bytes.max(2))?;
                }
            }
        }
        if count > 0 && self.line > self.reading.first_line() {
            return Err(self.reading.ends_within_skip_rows(self.line - 1));
        }
        self.pending.drain(..start);
        Ok(())
    }

    /// The line on which the last cell of `pending` starts.
    fn last_cell_line(&self, structure: &Structure) -> u64 {
        let last_word = structure.words.iter().enumerate().rfind(|(_, word)| word.cell_ends != 0);
        let start =
            last_word.map_or(0, |(index, word)| (index + 1) * 64 - word.cell_ends.leading_zeros() as usize);
        self.line + count_lines(&self.pending[..start])
    }

    fn unclosed_quote(&self, structure: &Structure) -> RunError {
        self.reading
            .stop(self.last_cell_line(structure), "the quote that opens a cell here is never closed")
            .help(format!("close it; or, {}", without_quoting(self.reading)))
    }

    fn too_long(&self, structure: &Structure) -> RunError {
        let error = self.reading.record_too_long(self.line);
        if !structure.ends_in_quotes {
            return error;
        }
        let line = self.last_cell_line(structure);
        let otherwise =
            error.help.as_ref().filter(|_| error.code.is_some() || self.reading.advice(true, false));
        let otherwise = otherwise.map_or_else(String::new, |help| format!("; {help}"));
        error.help(format!("the quote that opens a cell on line {line} may never be closed{otherwise}"))
    }
}

impl Structure {
    fn row_ends_backwards(&self) -> impl Iterator<Item = usize> {
        let words = self.words.iter().enumerate().rev().filter(|(_, word)| word.row_ends != 0);
        words.flat_map(|(index, word)| {
            (0..64).rev().filter(|bit| word.row_ends >> bit & 1 != 0).map(move |bit| index * 64 + bit)
        })
    }

    /// Forgets the cell ends from `end` on.
    pub fn truncate(&mut self, end: usize) {
        self.words.truncate(end / 64 + 1);
        let (last, kept) = (&mut self.words[end / 64], (1 << (end % 64)) - 1);
        last.cell_ends &= kept;
        last.row_ends &= kept;
    }
}
