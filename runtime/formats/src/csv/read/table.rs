//! Turns the rows of a block into columns, setting aside the rows that are blank or malformed.

use std::borrow::Cow;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Carried, Data, TextRange, Texts};
use clinker_columns::error::Result;
use clinker_plan::Value;

use super::header::Layout;
use super::rows::{Row, Rows};
use crate::document::Found;
use crate::reader::{AsRead, Malformed, RawColumn, Records};

pub fn records<'a>(mut rows: Rows<'a>, layout: Arc<Layout>) -> Records<'a> {
    let mut lines = rows.lines;
    let mut sorted =
        ClassifiedRows { firsts: Vec::with_capacity(rows.remaining()), ..ClassifiedRows::default() };
    let stop = sorted.sort(&mut rows, &layout).err().or(rows.stop.take());
    let ClassifiedRows { firsts, mended_rows, mended_cells, unescaped, malformed } = sorted;
    let Rows { mut text, mut bounds, punctuation, reading, is_last, .. } = rows;
    let block_len = text.len();
    text.push_str(&unescaped);
    // A short row at the end of the block is read as if it were whole, before it is mended.
    bounds.resize(bounds.len() + layout.names.len(), 0);
    let (buffer, width) = (Buffer::new(text), layout.names.len());
    let table = CellIndex {
        buffer: buffer.clone(),
        bounds,
        quote: punctuation.quote,
        width,
        firsts,
        mended_rows,
        mended_cells,
    };

    let len = table.firsts.len();
    let wanted: Vec<usize> = layout.bound.iter().flatten().chain(&layout.carried).copied().collect();
    let mut found = table.columns(&wanted);
    if layout.is_spaced {
        let declared = reading.source.columns.iter().zip(&layout.bound).filter(|(_, cell)| cell.is_some());
        let keeps_spaces = declared.map(|(column, _)| column.keeps_spaces).chain(std::iter::repeat(false));
        for (ranges, _) in found.iter_mut().zip(keeps_spaces).filter(|(_, keeps)| !keeps) {
            drop_space(ranges, &buffer.padded()[..block_len], punctuation.delimiter);
        }
    }
    let mut found = found.into_iter();
    let column = |(cell, declared): (&Option<usize>, _)| match cell.and_then(|_| found.next()) {
        Some(ranges) => RawColumn { ranges, ..RawColumn::default() },
        None => crate::typing::absent_column(declared, len),
    };
    let columns = layout.bound.iter().zip(&reading.source.columns).map(column).collect();
    let carry = |(&cell, ranges): (&usize, _)| {
        let texts = Texts { buffer: buffer.clone(), ranges };
        (layout.names[cell].clone(), Arc::new(Data::String(texts).into()))
    };
    let carried = layout.carried.iter().zip(found).map(carry).collect();
    let ends_table = is_last && !layout.verbatim;
    let as_read = move |row: usize| {
        let value = |cell| Value::from(table.buffer.get(table.cell(row, cell)));
        let start = table.bounds[table.firsts[row] as usize].wrapping_add(1) as usize;
        let fields =
            layout.names.iter().enumerate().map(|(cell, name)| (name.clone(), value(cell))).collect();
        AsRead { line: lines.of(table.buffer.text(), start), fields }
    };
    Records {
        skipped: 0,
        found: Found { ends_table, ..Found::default() },
        len,
        buffer,
        columns,
        carried: Carried::Columns(carried),
        malformed,
        as_read: Box::new(as_read),
        stop,
        rest: None,
    }
}

/// Takes one space off each unquoted cell of `block` that follows a delimiter.
fn drop_space(ranges: &mut [TextRange], block: &[u8], delimiter: u8) {
    for range in ranges.iter_mut().filter(|range| range.start > 0 && range.len > 0) {
        if block.get(range.start as usize - 1..=range.start as usize) == Some(&[delimiter, b' ']) {
            *range = TextRange { start: range.start + 1, len: range.len - 1 };
        }
    }
}

/// The rows of a block, sorted into records and others.
#[derive(Default)]
struct ClassifiedRows {
    /// For each record, the index of its first cell.
    firsts: Vec<u32>,
    /// The records that needed more than their quotes taken off, and all their cells.
    mended_rows: Vec<u32>,
    mended_cells: Vec<TextRange>,
    /// Values that are no slice of the block. They are appended to it.
    unescaped: String,
    malformed: Vec<Malformed>,
}

impl ClassifiedRows {
    fn sort(&mut self, rows: &mut Rows<'_>, layout: &Layout) -> Result<()> {
        let (width, longest) = (layout.names.len(), rows.reading.max_record_bytes() as usize);
        rows.keeps_empty_lines = layout.verbatim && width == 1;
        // The rest of a long delimiter must be taken off each cell.
        let longest = if rows.punctuation.delimiter_lead > 0 { 0 } else { longest };
        while let Some(row) = rows.next_row() {
            if layout.header.as_ref().is_some_and(|header| header.is_repeated_by(rows, &row)) {
                continue;
            }
            let fits = row.cells.len() == width || {
                let surplus = row.cells.len().wrapping_sub(width);
                layout.allows_empty_cells(surplus)
                    && rows.bounds[row.cells.start + width] as usize + surplus == row.bytes.end
            };
            let plain = row.regular && (row.cells.len()..=longest).contains(&row.bytes.len());
            if (fits && plain) || self.mend(rows, &row, layout)? {
                self.firsts.push(row.cells.start as u32);
            }
        }
        Ok(())
    }

    /// Deals with any row. Returns whether it is a record.
    #[cold]
    fn mend(&mut self, rows: &mut Rows<'_>, row: &Row, layout: &Layout) -> Result<bool> {
        rows.check_limits(row)?;
        let width = layout.names.len();
        let is_blank =
            (width > 1 && rows.is_whitespace(row)) || (layout.skips_empty_cells && rows.is_empty_cells(row));
        if is_blank && !layout.verbatim {
            return Ok(false);
        }
        let cause = match rows.values(row).collect::<Result<Vec<_>, _>>() {
            Ok(values) => match layout.misfit(&values, rows.lacks_line_end && rows.remaining() == 0) {
                None => {
                    self.keep(&rows.text, values, width);
                    return Ok(true);
                }
                Some(cause) => cause,
            },
            // Where such a record ends is anyone's guess.
            Err(stray) if rows.raw(row).contains(['\r', '\n']) => {
                let line = rows.line(row);
                return Err(rows
                    .reading
                    .stop(line, format_args!("{}, in a record that spans lines", stray.cause))
                    .help(stray.fix));
            }
            Err(stray) => format!("{}; {}", stray.cause, stray.fix),
        };
        let (after, text) = (self.firsts.len(), rows.raw(row).to_owned());
        self.malformed.push(Malformed { after, line: rows.line(row), text, cause, culprit: None });
        Ok(false)
    }

    fn keep(&mut self, text: &str, mut values: Vec<Cow<'_, str>>, width: usize) {
        values.resize(width, Cow::Borrowed(""));
        self.mended_rows.push(self.firsts.len() as u32);
        self.mended_cells.extend(values.iter().map(|value| {
            let start = match value {
                _ if value.is_empty() => 0,
                Cow::Borrowed(slice) => slice.as_ptr().addr() - text.as_ptr().addr(),
                Cow::Owned(value) => {
                    self.unescaped.push_str(value);
                    text.len() + self.unescaped.len() - value.len()
                }
            };
            TextRange::new(start, start + value.len())
        }));
    }
}

/// Where the cells of a block's records are.
struct CellIndex {
    buffer: Buffer,
    bounds: Vec<u32>,
    quote: Option<u8>,
    width: usize,
    firsts: Vec<u32>,
    mended_rows: Vec<u32>,
    mended_cells: Vec<TextRange>,
}

impl CellIndex {
    /// The column of each of these cells of a row.
    fn columns(&self, wanted: &[usize]) -> Vec<Vec<TextRange>> {
        /// Rows are taken this many at a time, so that their text stays cached from one column to the next.
        const TILE_ROWS: usize = 128;
        let (text, quote) = (self.buffer.padded(), self.quote_or_never());
        let mut columns: Vec<_> = wanted.iter().map(|_| Vec::with_capacity(self.firsts.len())).collect();
        for firsts in self.firsts.chunks(TILE_ROWS) {
            for (ranges, &cell) in columns.iter_mut().zip(wanted) {
                let bounds = &self.bounds[cell..];
                ranges.extend(firsts.iter().map(move |&first| between(text, bounds, first, quote)));
            }
        }
        for (&row, cells) in self.mended_rows.iter().zip(self.mended_cells.chunks(self.width)) {
            columns.iter_mut().zip(wanted).for_each(|(ranges, &cell)| ranges[row as usize] = cells[cell]);
        }
        columns
    }

    fn cell(&self, row: usize, cell: usize) -> TextRange {
        match self.mended_rows.binary_search(&(row as u32)) {
            Ok(mended) => self.mended_cells[mended * self.width + cell],
            Err(_) => {
                between(self.buffer.padded(), &self.bounds[cell..], self.firsts[row], self.quote_or_never())
            }
        }
    }

    /// The quote character, or else 0xff, which no UTF-8 text holds.
    fn quote_or_never(&self) -> u8 {
        self.quote.unwrap_or(0xff)
    }
}

/// The value of a regular cell. For any other the result is nonsense, but no panic.
#[inline(always)]
fn between(text: &[u8], bounds: &[u32], index: u32, quote: u8) -> TextRange {
    let pair = &bounds[index as usize..index as usize + 2];
    let start = pair[0].wrapping_add(1);
    let quoted = u32::from(text[start as usize] == quote);
    TextRange { start: start + quoted, len: pair[1].wrapping_sub(start + 2 * quoted) }
}
