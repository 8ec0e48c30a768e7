//! Writes CSV.

use std::io::{self, BufRead};
use std::ops::Range;

use clinker_columns::batch::{Column, Data};
use clinker_plan::sink::{CsvFormat, Join};
use clinker_plan::{Cell, Name, Type, Value};
use clinker_semantics::text::{self, excerpt};

use crate::json_writer::Values;
use crate::writer::cells::{CellEncoder, EncodedCells, nulls_are_empty};
use crate::writer::simd_copy::{Padded, SpecialBytes, interleave_columns};
use crate::writer::{Encoded, Fault, Grid, NamedColumns, Problem, Writer, Written};

/// Stands for a row that would be an empty line, which readers skip.
const EMPTY_CELL: &[u8] = b"\"\"";

/// Appends `text` as a cell, quoted if it must be.
pub fn cell(out: &mut Vec<u8>, text: &[u8], delimiter: u8) {
    quote_if_needed(out, text.into(), specials(delimiter));
}

/// Encodes records as CSV.
pub struct CsvWriter<'p> {
    format: &'p CsvFormat,
    /// For a column that holds no array, in a row of several.
    usual: CsvCellEncoder,
    line_end: &'static [u8],
}

impl<'p> CsvWriter<'p> {
    pub fn new(format: &'p CsvFormat) -> Self {
        let usual = CsvCellEncoder {
            specials: specials(format.delimiter),
            guard: format.escape_formulas,
            quote_all: format.style.quote_all,
            check_scalars: format.style.quote_all
                || format.delimiter.is_ascii_alphanumeric()
                || b"+-.:".contains(&format.delimiter),
            quote_empty: false,
            join: None,
        };
        Self { format, usual, line_end: if format.style.crlf { b"\r\n" } else { b"\n" } }
    }

    fn encoder(&self, width: usize) -> CsvCellEncoder {
        CsvCellEncoder { quote_empty: width == 1 || self.usual.quote_all, ..self.usual }
    }
}

impl Writer for CsvWriter<'_> {
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>> {
        let mut faults = Vec::new();
        let columns = table.columns.iter().map(|(name, column)| {
            let join = self.format.arrays.get(name).copied();
            CsvCellEncoder { join, ..self.encoder(table.columns.len()) }.column(name, column, &mut faults)
        });
        let columns: Vec<EncodedCells<'_>> = columns.collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        let delimiter = [self.format.delimiter];
        let slices = columns.iter().enumerate().map(|(index, cells)| cells.after(&delimiter[..index.min(1)]));
        let end = [if columns.is_empty() { EMPTY_CELL } else { b"" }, self.line_end].concat();
        Ok(interleave_columns(&slices.collect::<Vec<_>>(), &end, table.len))
    }

    fn grid(&self) -> Option<&dyn Grid> {
        Some(self)
    }
}

impl Grid for CsvWriter<'_> {
    fn mark(&self) -> &[u8] {
        if self.format.style.bom { "\u{feff}".as_bytes() } else { b"" }
    }

    fn header(&self, names: &[Name]) -> Vec<u8> {
        let mut line = Vec::new();
        for name in names.iter().filter(|_| self.format.header) {
            self.encoder(names.len()).string(&mut line, name.as_bytes().into());
            line.push(self.format.delimiter);
        }
        if line.pop().is_some() {
            line.extend_from_slice(self.line_end);
        }
        line
    }

    fn rearrange(
        &self,
        record: &[u8],
        picks: &[Option<usize>],
        cells: &mut Vec<Range<usize>>,
        out: &mut Vec<u8>,
    ) {
        let line = Some(&record[..record.len() - self.line_end.len()])
            .filter(|&line| line != EMPTY_CELL)
            .unwrap_or_default();
        let (mut start, mut quoted) = (0, false);
        cells.clear();
        for (at, &byte) in line.iter().enumerate() {
            quoted ^= byte == b'"';
            if byte == self.format.delimiter && !quoted {
                cells.push(start..at);
                start = at + 1;
            }
        }
        cells.push(start..line.len());

        let row_start = out.len();
        for (index, pick) in picks.iter().enumerate() {
            if index > 0 {
                out.push(self.format.delimiter);
            }
            match pick.and_then(|pick| cells.get(pick)).filter(|cell| !cell.is_empty()) {
                Some(cell) => out.extend_from_slice(&line[cell.clone()]),
                None if self.usual.quote_all => out.extend_from_slice(EMPTY_CELL),
                None => {}
            }
        }
        if out.len() == row_start {
            out.extend_from_slice(EMPTY_CELL);
        }
        out.extend_from_slice(self.line_end);
    }

    fn read_record(&self, input: &mut dyn BufRead, record: &mut Vec<u8>) -> io::Result<()> {
        let mut quotes = 0;
        loop {
            let read = input.read_until(b'\n', record)?;
            quotes += memchr::memchr_iter(b'"', &record[record.len() - read..]).count();
            if read == 0 || quotes.is_multiple_of(2) {
                return Ok(());
            }
        }
    }
}

#[derive(Clone, Copy)]
struct CsvCellEncoder {
    specials: SpecialBytes<4, false>,
    /// Whether formulas are defused.
    guard: bool,
    quote_all: bool,
    /// Whether a number, a date or a bool may need quotes.
    check_scalars: bool,
    /// Whether an empty cell has quotes, as a row's only cell must.
    quote_empty: bool,
    join: Option<Join>,
}

impl CsvCellEncoder {
    fn column<'c>(&self, name: &Name, column: &'c Column, faults: &mut Vec<Fault>) -> EncodedCells<'c> {
        match &column.data {
            Data::Printed(_, texts) if !self.quote_empty && !self.check_scalars => {
                EncodedCells::borrowed(texts)
            }
            Data::String(texts)
                if !self.quote_empty
                    && !self.guard
                    && nulls_are_empty(column, texts)
                    && let Some(cells) =
                        EncodedCells::amended(texts, &self.specials.rows_in(texts), quoted) =>
            {
                cells
            }
            _ => EncodedCells::encode(name, column, self, faults),
        }
    }

    fn array(&self, out: &mut Vec<u8>, array: Cell<'_>, items: &[Value]) -> Written {
        let start = out.len();
        match self.join.ok_or_else(|| Problem::undeclared_array("CSV"))? {
            Join::Json => Values::COMPACT.write(out, array, 0)?,
            Join::Plain { delimiter } => join(out, items, delimiter, None)?,
            Join::Escaped { delimiter, escape } => join(out, items, delimiter, Some(escape))?,
        }
        let starts_with_number = items.first().is_some_and(|first| first.ty().is_number());
        Self { guard: self.guard && !starts_with_number, ..*self }.respell(out, start);
        Ok(())
    }

    #[inline(always)]
    fn quote(&self, out: &mut Vec<u8>, text: Padded<'_>) {
        if self.quote_all { quoted(out, text) } else { quote_if_needed(out, text, self.specials) }
    }

    /// Treats what `out` has from `start` on as a string.
    fn respell(&self, out: &mut Vec<u8>, start: usize) {
        let text = &out[start..];
        if self.quote_all
            || text.is_empty()
            || (self.guard && is_formula(text))
            || self.specials.find(text.into()).is_some()
        {
            let text = out.split_off(start);
            self.string(out, text.as_slice().into());
        }
    }
}

impl CellEncoder for CsvCellEncoder {
    #[inline(always)]
    fn cell(&self, out: &mut Vec<u8>, cell: Cell<'_>) -> Written {
        let start = out.len();
        match cell {
            Cell::Null if self.quote_empty => out.extend_from_slice(EMPTY_CELL),
            Cell::String(text) => self.string(out, text.as_bytes().into()),
            Cell::Array(items) => self.array(out, cell, items)?,
            _ if !text::scalar(out, cell, b'T') => {
                let help = "emit its entries as columns of their own, or `exclude` it";
                return Err(Problem::new("it holds a map, which does not fit a CSV cell", help));
            }
            _ if self.check_scalars => Self { guard: false, ..*self }.respell(out, start),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn string(&self, out: &mut Vec<u8>, text: Padded<'_>) {
        if self.quote_empty && text.is_empty() {
            out.extend_from_slice(EMPTY_CELL);
        } else if self.guard && is_formula(text.bytes()) {
            self.quote(out, [b"'", text.bytes()].concat().as_slice().into());
        } else {
            self.quote(out, text);
        }
    }

    #[inline(always)]
    fn printed(&self, out: &mut Vec<u8>, _: Type, text: Padded<'_>) {
        self.quote(out, text);
    }
}

fn specials(delimiter: u8) -> SpecialBytes<4, false> {
    SpecialBytes([delimiter, b'"', b'\r', b'\n'])
}

#[inline(always)]
fn quote_if_needed(out: &mut Vec<u8>, text: Padded<'_>, specials: SpecialBytes<4, false>) {
    if specials.find(text).is_none() { text.append_to(out) } else { quoted(out, text) }
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, mut text: Padded<'_>) {
    out.push(b'"');
    while let Some(at) = SpecialBytes::<1, false>([b'"']).find(text) {
        let (before, _, after) = text.around(at);
        before.append_to(out);
        out.extend_from_slice(b"\"\"");
        text = after;
    }
    text.append_to(out);
    out.push(b'"');
}

/// Whether a spreadsheet would evaluate `text`. A signed number, however grouped, is harmless, as are mere dashes.
pub fn is_formula(text: &[u8]) -> bool {
    match text {
        [b'-', rest @ ..] if rest.iter().all(|&byte| byte == b'-') => false,
        [b'+' | b'-', rest @ ..] => {
            let is_digits = |group: &[u8]| !group.is_empty() && group.iter().all(u8::is_ascii_digit);
            !rest.split(|byte| matches!(byte, b'.' | b',')).all(is_digits)
        }
        _ => matches!(text, [b'=' | b'@' | b'\t' | b'\r', ..]),
    }
}

/// Appends the texts of `items`. Without an `escape`, one that holds the delimiter is a conflict.
fn join(out: &mut Vec<u8>, items: &[Value], delimiter: char, escape: Option<char>) -> Written {
    let push = |out: &mut Vec<u8>, character: char| out.extend(character.encode_utf8(&mut [0; 4]).bytes());
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            push(out, delimiter);
        }
        let start = out.len();
        if !text::scalar(out, item.into(), b'T') {
            let cause = format!("an element of its array is itself of type {}", item.ty());
            return Err(Problem::new(cause, "give the column `on_conflict: encode_json` in `join_values`"));
        }
        let element = String::from_utf8_lossy(&out[start..]);
        if !element.contains([delimiter, escape.unwrap_or(delimiter)]) {
            continue;
        }
        let element = element.into_owned();
        let Some(escape) = escape else { return Err(conflict(element, delimiter)) };
        out.truncate(start);
        for character in element.chars() {
            if character == delimiter || character == escape {
                push(out, escape);
            }
            push(out, character);
        }
    }
    Ok(())
}

fn conflict(element: String, delimiter: char) -> Box<Problem> {
    Box::new(Problem {
        cause: format!(
            "the element `{}` holds the delimiter `{delimiter}` that joins the array",
            excerpt(&element)
        ),
        help:
            "in `join_values`, choose another `delimiter`, or set `on_conflict` to `escape` or `encode_json`"
                .into(),
        code: None,
        conflict: Some(element),
    })
}
