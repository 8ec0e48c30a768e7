//! Reads `csv` and `text` files, and files whose every line is one value.

use std::borrow::Cow;
use std::iter;
use std::sync::Arc;

use clinker_plan::seatunnel::{FileReading, Layout};
use clinker_plan::suggest;
use memchr::memmem;

use super::columns::{self, Columns, line, line_length, line_of};
use crate::error::{Result, RunError, excerpt};
use crate::formats::chunks::Chunk;
use crate::formats::reader::{Block, Reader, Reading, Records};

/// One file.
struct Table<'a> {
    reading: Reading<'a>,
    file: &'a FileReading,
    /// Empty if a line is one cell.
    delimiter: &'a [u8],
    has_quotes: bool,
    /// For each column, its cell.
    bound: Vec<Option<usize>>,
    /// How many cells a row is expected to have at most.
    width: usize,
}

pub fn read<'a>(reading: Reading<'a>, file: &'a FileReading) -> Result<Reader<'a>> {
    let (delimiter, has_quotes) = match &file.layout {
        Layout::Csv(delimiter) => (delimiter.as_bytes(), true),
        Layout::Text(delimiter) => (delimiter.as_bytes(), false),
        Layout::Json | Layout::Lines => (&[][..], false),
    };
    let bound = file.columns.iter().map(|(cell, _)| Some(*cell)).collect();
    let mut table = Table { reading, file, delimiter, has_quotes, bound, width: file.width };
    let mut chunks = columns::open(reading)?;
    if file.has_header
        && let Some(header) =
            chunks.next(|pending| columns::cut(reading, pending, |bytes| table.measure(bytes), &mut 1))?
    {
        table.bind(header)?;
    }
    let table = Arc::new(table);
    Ok(Box::new(iter::from_fn(move || {
        let cut = chunks.next(|pending| {
            // With no quote in sight, the last line end is as good as a walk to it.
            let is_plain = !has_quotes || memchr::memchr(b'"', pending.bytes).is_none();
            match memchr::memrchr(b'\n', pending.bytes).filter(|_| is_plain) {
                Some(last) => Ok(last + 1),
                None => columns::cut(reading, pending, |bytes| table.measure(bytes), &mut { u64::MAX }),
            }
        });
        let table = table.clone();
        Some(cut.transpose()?.map(|chunk| Box::new(move || Ok(table.records(chunk))) as Block<'a>))
    })))
}

/// Why a row cannot be split.
enum Flaw {
    Unclosed,
    TextAfterQuote(usize),
}

impl<'a> Table<'a> {
    /// The length of the first row, unless more must be read to know it.
    fn measure(&self, bytes: &[u8]) -> Option<usize> {
        if !self.has_quotes {
            return line_length(bytes);
        }
        let mut at = 0;
        loop {
            let found = at + memchr::memchr3(b'"', b'\n', b'\r', &bytes[at..])?;
            if bytes[found] != b'"' {
                return Some(found + line_length(&bytes[found..])?);
            }
            let opens = found == 0 || bytes[at..found].ends_with(self.delimiter);
            at = if opens { found + quoted_length(&bytes[found..])? } else { found + 1 };
        }
    }

    /// Splits the first row of `text` into `cells`, and returns its length.
    #[inline]
    fn split<'t>(&self, text: &'t str, cells: &mut Vec<Cow<'t, str>>) -> Result<usize, Flaw> {
        cells.clear();
        let (bytes, mut at) = (text.as_bytes(), 0);
        let mut end = line(bytes);
        loop {
            let cell_end = if self.has_quotes && bytes.get(at) == Some(&b'"') {
                let cell_end = at + quoted_length(&bytes[at..]).ok_or(Flaw::Unclosed)?;
                let inside = &text[at + 1..cell_end - 1];
                cells.push(if inside.contains('"') {
                    inside.replace("\"\"", "\"").into()
                } else {
                    inside.into()
                });
                if cell_end > end.start {
                    let rest = line(&bytes[cell_end..]);
                    end = cell_end + rest.start..cell_end + rest.end;
                }
                if cell_end < end.start && !bytes[cell_end..end.start].starts_with(self.delimiter) {
                    return Err(Flaw::TextAfterQuote(cells.len()));
                }
                cell_end
            } else {
                let rest = &bytes[at..end.start];
                let found = match self.delimiter {
                    [] => None,
                    // Cells are too short for a vector search to pay.
                    [only] => rest.iter().position(|byte| byte == only),
                    several => memmem::find(rest, several),
                };
                let cell_end = at + found.unwrap_or(rest.len());
                cells.push(text[at..cell_end].into());
                cell_end
            };
            if cell_end == end.start {
                return Ok(end.end);
            }
            at = cell_end + self.delimiter.len();
        }
    }

    fn refusal(&self, flaw: Flaw, line: u64) -> RunError {
        let cause = match flaw {
            Flaw::Unclosed => "a quote in the row that starts here is never closed".to_owned(),
            Flaw::TextAfterQuote(cell) => format!("cell {cell} has text after its closing quote"),
        };
        let help = "double each quote inside a quoted cell; if quotes are ordinary text here, set `file_format_type = text`";
        self.reading.stop(line, cause).help(help)
    }

    fn bind(&mut self, header: Chunk) -> Result<()> {
        let (reading, line) = (self.reading, header.first_line);
        let ((text, stop), mut names) = (header.into_text(reading), Vec::new());
        stop.map_or(Ok(()), Err)?;
        self.split(&text, &mut names).map_err(|flaw| self.refusal(flaw, line))?;
        for (bound, column) in self.bound.iter_mut().zip(&reading.source.columns) {
            let mut cells = (0..names.len()).filter(|&cell| names[cell].trim() == &*column.name);
            *bound = cells.next();
            if cells.next().is_some() {
                return Err(
                    reading.stop(line, format_args!("the header has `{}` more than once", column.name))
                );
            }
            if bound.is_none() {
                let near = suggest::nearest(&column.name, names.iter().map(|name| &**name));
                let near = near.map(|near| format!(" (it has `{}`)", excerpt(near))).unwrap_or_default();
                reading.warn(format_args!(
                    "the header has no `{}`{near}, so that column is null in every row",
                    column.name
                ));
            }
        }
        self.width = names.len();
        Ok(())
    }

    fn records(&self, chunk: Chunk) -> Records<'a> {
        let first_line = chunk.first_line;
        let (text, mut stop) = chunk.into_text(self.reading);
        // A row that bad bytes cut short is not read at all.
        let whole = if stop.is_some() { text.rfind('\n').map_or(0, |last| last + 1) } else { text.len() };
        let (mut columns, mut cells, mut at) = (Columns::new(self.reading, self.file, &text), Vec::new(), 0);
        while at < whole {
            let length = match self.split(&text[at..whole], &mut cells) {
                Ok(length) => length,
                Err(flaw) => {
                    stop = stop.or_else(|| Some(self.refusal(flaw, line_of(&text, first_line, at))));
                    break;
                }
            };
            if cells.len() > self.width {
                let expected = if self.file.has_header { "the header names" } else { "the schema has" };
                let cause = format!("the row has {} cells, but {expected} {}", cells.len(), self.width);
                let help = "quote a value that holds the delimiter; to leave cells out, declare them all and list the others in `read_columns`";
                stop = Some(self.reading.stop(line_of(&text, first_line, at), cause).help(help));
                break;
            }
            // An empty line is a row only where a row is one cell.
            if self.width == 1 || !matches!(text.as_bytes()[at], b'\n' | b'\r') {
                for (column, cell) in self.bound.iter().enumerate() {
                    columns.cell(column, cell.and_then(|cell| cells.get(cell)).map_or("", |cell| cell));
                }
                columns.end_row(at);
            }
            at += length;
        }
        drop(cells);
        columns.finish().records(text, first_line, stop)
    }
}

/// The length of the quoted cell that `bytes` start with.
fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr(b'"', &bytes[at..])? + 1;
        if bytes.get(at) != Some(&b'"') {
            return Some(at);
        }
        at += 1;
    }
}
