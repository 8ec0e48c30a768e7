//! Reads CSV: `cut` finds blocks of whole records with `scan`, `header` binds the columns, and `table`
//! turns the `rows` of each block into columns.

mod classify;
mod cut;
pub mod header;
mod rows;
mod scan;
mod table;
#[cfg(test)]
mod tests;
mod unbound;

use std::borrow::Cow;
use std::iter;
use std::sync::Arc;

use clinker_columns::error::Result;
use clinker_plan::source::CsvOptions;

use self::cut::Cutter;
use self::header::Layout;
pub use self::rows::{Row, Rows};
use self::unbound::Head;
use crate::reader::{Block, Reader, Reading};

/// How much of a file is searched for a header that is not on its first line.
const HEAD_BYTES: usize = 1 << 20;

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
    let dialect = cutter.dialect;
    iter::from_fn(move || cutter.next().transpose())
        .map(move |cut| cut.map(|cut| Box::new(move || Rows::new(cut, reading, dialect)) as Indexer<'a>))
}

/// The file's layout, and the block of its first row, ready to give the first record. `None` if it has no row.
fn read_header<'a>(
    cutter: &mut Cutter<'a>,
    reading: Reading<'a>,
    options: &CsvOptions,
) -> Result<Option<(Rows<'a>, Layout)>> {
    while let Some(cut) = cutter.next()? {
        let mut rows = Rows::new(cut, reading, cutter.dialect);
        while let Some(row) = rows.next_row() {
            let is_blank = rows.is_whitespace(&row) || (options.has_header && rows.is_empty_cells(&row));
            if !is_blank {
                let layout = layout_of(&row, &mut rows, cutter, options)?;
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

fn layout_of(
    row: &Row,
    rows: &mut Rows<'_>,
    cutter: &mut Cutter<'_>,
    options: &CsvOptions,
) -> Result<Layout> {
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
    let cells: Result<Vec<String>, _> = if options.has_header {
        rows.values(row).map(|value| value.map(Cow::into_owned)).collect()
    } else {
        Ok(vec![String::new(); row.cells.len()])
    };
    if let Ok(cells) = &cells
        && let Some(layout) = Layout::new(cells, reading, options, line)?
    {
        return Ok(layout);
    }
    let text =
        rows.text[row.bytes.start..].to_owned() + &String::from_utf8_lossy(cutter.look_ahead(HEAD_BYTES));
    let head = Head { reading, options, dialect: rows.dialect, text: &text, line };
    Err(match cells {
        Ok(cells) => head.error(&cells),
        Err(_) if head.option_that_binds().is_some() => head.error(&[rows.raw(row).to_owned()]),
        Err(stray) => reading.stop(line, format_args!("in the header, {}", stray.cause)).help(stray.fix),
    })
}
