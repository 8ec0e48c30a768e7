//! Reads CSV: `head` settles the dialect, `cut` finds blocks of whole records with `scan`, `header` binds the columns, and `table`
//! turns the `rows` of each block into columns.

mod classify;
mod cut;
mod head;
pub mod header;
mod repeat;
mod rows;
mod scan;
mod table;
#[cfg(test)]
mod tests;

use std::iter;
use std::sync::Arc;

use clinker_columns::error::{Result, RunError};
use clinker_plan::parquet::LeafType;
use clinker_plan::source::CsvOptions;

use self::cut::Cutter;
pub use self::cut::{OpenQuotes, stated_delimiter};
pub use self::head::settle;
use self::header::Layout;
use self::repeat::HeaderRow;
pub use self::rows::{Row, Rows};
use crate::binding::unfit;
use crate::reader::{Block, Reader, Reading};

/// Reads a file whose rows all have one schema.
pub fn read<'a>(reading: Reading<'a>, options: &'a CsvOptions) -> Result<Reader<'a>> {
    let mut cutter = Cutter::open(reading, options)?;
    let (first, layout) = match &options.names[..] {
        [] => read_header(&mut cutter, reading, options)?.unzip(),
        names => (
            None,
            Layout::new(&Vec::from_iter(names.iter().map(|name| name.to_string())), reading, options, 1)?,
        ),
    };
    let Some(layout) = layout.map(Arc::new) else { return Ok(Box::new(iter::empty())) };
    let carried = layout.carried.iter().map(|&cell| (layout.names[cell].clone(), LeafType::Text.into()));
    reading.file.carried.get_or_init(|| carried.collect());
    let first = first.map(|first| Ok(Box::new(move || first) as Indexer<'a>));
    Ok(Box::new(first.into_iter().chain(blocks(cutter, reading)).map(move |rows| {
        let (rows, layout) = (rows?, layout.clone());
        Ok(Box::new(move || Ok(table::records(rows(), layout))) as Block<'a>)
    })))
}

/// Indexes one block, which can be done in parallel with others.
pub type Indexer<'a> = Box<dyn FnOnce() -> Rows<'a> + Send + 'a>;

/// The blocks of a file as bare rows, for a reader that gives them a meaning of its own.
pub fn rows<'a>(
    reading: Reading<'a>,
    options: &CsvOptions,
) -> Result<impl Iterator<Item = Result<Indexer<'a>>> + Send + use<'a>> {
    Ok(blocks(Cutter::open(reading, options)?, reading))
}

fn blocks<'a>(
    mut cutter: Cutter<'a>,
    reading: Reading<'a>,
) -> impl Iterator<Item = Result<Indexer<'a>>> + Send {
    let punctuation = cutter.punctuation;
    iter::from_fn(move || cutter.next().transpose())
        .map(move |cut| cut.map(|cut| Box::new(move || Rows::new(cut, reading, punctuation)) as Indexer<'a>))
}

/// The file's layout, and the block of its first row, ready to give the first record. `None` if it has no row.
fn read_header<'a>(
    cutter: &mut Cutter<'a>,
    reading: Reading<'a>,
    options: &CsvOptions,
) -> Result<Option<(Rows<'a>, Layout)>> {
    while let Some(cut) = cutter.next()? {
        let mut rows = Rows::new(cut, reading, cutter.punctuation);
        while let Some(row) = rows.next_row() {
            let is_blank = if options.has_header { rows.is_blank(&row) } else { rows.is_whitespace(&row) };
            if !is_blank {
                let layout = layout_of(&row, &mut rows, options)?;
                if !options.has_header {
                    rows.put_back(&row);
                }
                return Ok(Some((rows, layout)));
            }
        }
        rows.stop.map_or(Ok(()), Err)?;
    }
    Ok(None)
}

fn layout_of(row: &Row, rows: &mut Rows<'_>, options: &CsvOptions) -> Result<Layout> {
    rows.check_limits(row)?;
    let (reading, line) = (rows.reading, rows.line(row));
    if options.has_header && rows.raw(row).contains('\0') {
        return Err(reading
            .stop(line, "the header holds a NUL byte, so the file is probably UTF-16 with no byte-order mark")
            .help(reading.advice(
                "name its `encoding` in the source's `options`, as in `encoding: utf-16le`",
                "convert it to UTF-8",
            )));
    }
    if !options.has_header {
        let layout = Layout::new(&vec![String::new(); row.cells.len()], reading, options, line)?;
        return layout.ok_or_else(|| too_few_cells(rows, row, line));
    }
    let cells = rows.cells(row).map_err(|stray| {
        reading.stop(line, format_args!("in the header, {}", stray.cause)).help(stray.fix)
    })?;
    let is_verbatim = reading.source.text.verbatim;
    let named = row.cells.start + 1..row.cells.start + header::named_cells(&cells).len();
    let is_spaced = !is_verbatim && !named.is_empty() && { named }
        .all(|cell| rows.text[rows.bounds[cell] as usize + 1..].starts_with(' '));
    let unspaced = |(cell, name): (usize, &String)| {
        name.strip_prefix(' ').filter(|_| is_spaced && cell > 0).unwrap_or(name).to_owned()
    };
    let names: Vec<String> = cells.iter().enumerate().map(unspaced).collect();
    let layout = Layout::new(&names, reading, options, line)?;
    let mut layout = layout.ok_or_else(|| unfit(reading, line, &names, rows.raw(row), None))?;
    layout.is_spaced = is_spaced;
    layout.header = (layout.names.len() > 1 && !is_verbatim).then(|| HeaderRow::new(rows, row, &cells));
    Ok(layout)
}

/// The error for a file with no header, whose first row has no cell for some column.
fn too_few_cells(rows: &Rows<'_>, row: &Row, line: u64) -> RunError {
    let (columns, width) = (&rows.reading.source.columns, row.cells.len());
    let lacking = columns
        .iter()
        .enumerate()
        .filter(|(index, column)| *index >= width || column.input.starts_with("col_"));
    let names: Vec<_> = lacking.map(|(_, column)| format!("`{}`", column.name)).collect();
    let divides =
        |delimiter: &u8| rows.raw(row).split(char::from(*delimiter)).count() >= columns.len().max(width + 1);
    let other = head::DELIMITERS
        .into_iter()
        .filter(|&delimiter| delimiter != rows.punctuation.delimiter)
        .find(divides);
    let fix = match other {
        Some(delimiter) => {
            format!("add `delimiter: \"{}\"` to the source's `options`", delimiter.escape_ascii())
        }
        None => format!(
            "without a header, cells bind by position, or all by the names `col_0` to `col_{}`; `skip_rows` passes over a title",
            width - 1
        ),
    };
    let cause = format!("the first row has {width} cell(s), and none for {}", names.join(", "));
    rows.reading.stop(line, cause).code("E126").help(fix)
}
