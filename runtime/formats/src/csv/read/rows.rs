//! The rows and cells of one block.

use std::borrow::Cow;
use std::ops::Range;

use clinker_columns::batch::Buffer;
use clinker_columns::cpu;
use clinker_columns::error::{Result, RunError};

use super::cut::Cut;
use super::scan::{Punctuation, WordMasks, count_lines};
use crate::reader::{MAX_FIELDS, Reading};

/// A block, indexed. It is read row by row, from a cursor.
pub struct Rows<'a> {
    pub reading: Reading<'a>,
    pub punctuation: Punctuation,
    pub text: String,
    /// Cell `i` lies between `bounds[i]` and `bounds[i + 1]`, both excluded. The first is -1.
    pub bounds: Vec<u32>,
    /// For each row, the number of cells up to its end.
    row_ends: Vec<u32>,
    irregular: Vec<u32>,
    cursor: Cursor,
    /// Whether an empty line is a row.
    pub keeps_empty_lines: bool,
    pub lines: Lines,
    /// Whether the file ends in its last row, with no line end.
    pub lacks_line_end: bool,
    /// Whether nothing but blank lines follows it in the file.
    pub is_last: bool,
    /// What follows the last row, if that is not the end of the block.
    pub stop: Option<RunError>,
}

#[derive(Default)]
struct Cursor {
    row: usize,
    cell: usize,
    irregular: usize,
}

/// Where one row's cells and bytes are in its block.
#[derive(Clone, Debug)]
pub struct Row {
    /// Indices into `bounds`.
    pub cells: Range<usize>,
    /// The row's bytes, without the line end.
    pub bytes: Range<usize>,
    /// Whether every cell's value is its text, less the quotes around it.
    pub regular: bool,
}

/// Finds the lines of ascending offsets.
#[derive(Clone, Copy)]
pub struct Lines {
    offset: usize,
    line: u64,
}

impl Lines {
    pub fn of(&mut self, text: &str, offset: usize) -> u64 {
        self.line += count_lines(&text.as_bytes()[self.offset..offset]);
        self.offset = offset;
        self.line
    }
}

/// A quoted cell with text after its closing quote.
pub struct StrayText {
    pub cause: String,
    pub fix: String,
}

impl<'a> Rows<'a> {
    pub fn new(cut: Cut, reading: Reading<'a>, punctuation: Punctuation) -> Self {
        let Cut { bytes, mut structure, first_line, lacks_line_end, is_last } = cut;
        let (text, stop) = match Buffer::validate(bytes) {
            Ok(text) => (text, None),
            Err((bytes, valid)) => {
                structure.truncate(valid);
                let stop = reading.undecodable(first_line + count_lines(&bytes[..valid]));
                (String::from_utf8_lossy(&bytes[..valid]).into_owned(), Some(stop))
            }
        };
        let (bounds, row_ends) = cpu::with_best_simd(
            #[inline(always)]
            || flatten(&structure.words),
        );
        let lines = Lines { offset: 0, line: first_line };
        Self {
            reading,
            punctuation,
            text,
            bounds,
            row_ends,
            irregular: structure.irregular,
            cursor: Cursor::default(),
            keeps_empty_lines: false,
            lines,
            lacks_line_end: lacks_line_end && stop.is_none(),
            is_last: is_last && stop.is_none(),
            stop,
        }
    }

    pub fn remaining(&self) -> usize {
        self.row_ends.len() - self.cursor.row
    }

    /// The next row. Empty lines are passed over, unless they are kept.
    #[inline]
    pub fn next_row(&mut self) -> Option<Row> {
        loop {
            let cells = self.cursor.cell..*self.row_ends.get(self.cursor.row)? as usize;
            let bytes = self.bounds[cells.start].wrapping_add(1) as usize..self.bounds[cells.end] as usize;
            (self.cursor.row, self.cursor.cell) = (self.cursor.row + 1, cells.end);
            let seen = self.cursor.irregular;
            while self.irregular.get(self.cursor.irregular).is_some_and(|&at| (at as usize) < bytes.end) {
                self.cursor.irregular += 1;
            }
            // The LF of a CRLF ends an empty row that is no line.
            let is_line = || !self.text.as_bytes()[..=bytes.end].ends_with(b"\r\n");
            if !bytes.is_empty() || (self.keeps_empty_lines && is_line()) {
                return Some(Row { cells, bytes, regular: seen == self.cursor.irregular });
            }
        }
    }

    /// Makes `row`, which `next` has just given, the next again.
    pub fn put_back(&mut self, row: &Row) {
        let irregular = self.irregular.partition_point(|&at| (at as usize) < row.bytes.start);
        self.cursor = Cursor { row: self.cursor.row - 1, cell: row.cells.start, irregular };
    }

    /// Rows are asked for in order.
    pub fn line(&mut self, row: &Row) -> u64 {
        self.lines.of(&self.text, row.bytes.start)
    }

    pub fn raw(&self, row: &Row) -> &str {
        &self.text[row.bytes.clone()]
    }

    pub fn is_whitespace(&self, row: &Row) -> bool {
        row.cells.len() == 1 && self.raw(row).trim().is_empty()
    }

    /// Whether the row is passed over where a header is due.
    pub fn is_blank(&self, row: &Row) -> bool {
        self.is_whitespace(row) || self.is_empty_cells(row)
    }

    /// Whether the row is delimiters and nothing else.
    pub fn is_empty_cells(&self, row: &Row) -> bool {
        row.bytes.len() + 1 == row.cells.len()
    }

    pub fn check_limits(&mut self, row: &Row) -> Result<()> {
        if row.bytes.len() as u64 > self.reading.max_record_bytes() {
            Err(self.reading.record_too_long(self.lines.of(&self.text, row.bytes.start)))
        } else if row.cells.len() > MAX_FIELDS {
            Err(self.reading.too_many_fields(self.lines.of(&self.text, row.bytes.start)))
        } else {
            Ok(())
        }
    }

    /// The row's values, with quotes and escapes undone.
    pub fn values(&self, row: &Row) -> impl Iterator<Item = Result<Cow<'_, str>, StrayText>> {
        let last = row.cells.end - 1;
        row.cells.clone().enumerate().map(move |(position, cell)| {
            let end = self.bounds[cell + 1] as usize
                - if cell < last { self.punctuation.delimiter_lead } else { 0 };
            let text = &self.text[self.bounds[cell].wrapping_add(1) as usize..end];
            self.unquote(text, position)
        })
    }

    /// The row's [`values`](Self::values), copied.
    pub fn cells(&self, row: &Row) -> Result<Vec<String>, StrayText> {
        self.values(row).map(|value| value.map(Cow::into_owned)).collect()
    }

    fn unquote<'t>(&self, cell: &'t str, position: usize) -> Result<Cow<'t, str>, StrayText> {
        let indent = cell.len() - cell.trim_start_matches(' ').len();
        let is_indented =
            cell.as_bytes().get(indent).copied().is_some_and(|first| Some(first) == self.punctuation.quote)
                && self.punctuation.opens_after_spaces(cell.as_bytes(), indent);
        let cell = if is_indented { &cell[indent..] } else { cell };
        let Some(quote) = self.punctuation.quote.filter(|quote| cell.as_bytes().first() == Some(quote))
        else {
            return Ok(cell.into());
        };
        let (mut value, mut rest) = (Cow::Borrowed(""), &cell[1..]);
        // The scanner has seen this cell's closing quote, so the loop ends there.
        while let Some(at) = memchr::memchr2(quote, self.punctuation.escape.unwrap_or(quote), rest.as_bytes())
        {
            value += &rest[..at];
            let (special, after) = (rest.as_bytes()[at], &rest[at + 1..]);
            if special == quote && after.as_bytes().first() != Some(&quote) {
                if after.bytes().all(|byte| byte == b' ') {
                    break;
                }
                return Err(StrayText::new(self.reading, position, value.ends_with('\\')));
            }
            let (literal, after) = after.split_at(after.ceil_char_boundary(1));
            value += literal;
            rest = after;
        }
        Ok(value)
    }
}

impl StrayText {
    fn new(reading: Reading<'_>, position: usize, after_backslash: bool) -> Self {
        let fix = if reading.advice(after_backslash, false) {
            "if a backslash escapes quotes in this file, add `escape_char: '\\'` to the source's `options`"
                .to_owned()
        } else {
            format!("double each quote inside a quoted cell or, {}", without_quoting(reading))
        };
        Self { cause: format!("cell {} has text after its closing quote", position + 1), fix }
    }
}

/// The advice for a file whose quotes may be ordinary text.
pub fn without_quoting(reading: Reading<'_>) -> String {
    let option =
        reading.advice("add `quote_char: none` to the source's `options`", "set `file_format_type = text`");
    format!("if quotes are ordinary text in this file, {option}")
}

/// The bounds of every cell, and the ends of rows among them.
///
/// The number of bits in a word varies at random, so a loop over just those would mispredict its end. Bits
/// are taken in fixed batches instead, and the surplus is overwritten by the next word's.
#[inline(always)]
fn flatten(words: &[WordMasks]) -> (Vec<u32>, Vec<u32>) {
    const CELL_BATCH: usize = 10;
    const ROW_BATCH: usize = 2;
    let count = |bits: fn(&WordMasks) -> u64| {
        words.iter().map(|word| bits(word).count_ones() as usize).sum::<usize>()
    };
    let mut bounds = vec![u32::MAX; 1 + count(|word| word.cell_ends) + CELL_BATCH];
    let mut row_ends = vec![0; count(|word| word.row_ends) + ROW_BATCH];
    let (mut cells, mut rows) = (0, 0);
    for (index, word) in words.iter().enumerate() {
        let position = |bits: u64| index as u32 * 64 + bits.trailing_zeros();
        let cells_through =
            |bits: u64| cells as u32 + (word.cell_ends & (bits ^ bits.wrapping_sub(1))).count_ones();
        rows += expand::<ROW_BATCH>(word.row_ends, &mut row_ends[rows..], cells_through);
        cells += expand::<CELL_BATCH>(word.cell_ends, &mut bounds[1 + cells..], position);
    }
    bounds.truncate(1 + cells);
    row_ends.truncate(rows);
    (bounds, row_ends)
}

/// Writes `value` of `bits`, of `bits` less its lowest one, and so on. Returns how many bits there were.
#[inline(always)]
fn expand<const BATCH: usize>(mut bits: u64, out: &mut [u32], value: impl Fn(u64) -> u32) -> usize {
    let (count, mut written) = (bits.count_ones() as usize, 0);
    loop {
        for slot in &mut out[written..written + BATCH] {
            *slot = value(bits);
            bits &= bits.wrapping_sub(1);
        }
        written += BATCH;
        if bits == 0 {
            return count;
        }
    }
}
