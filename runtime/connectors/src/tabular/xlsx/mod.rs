//! Reads one sheet of an xlsx workbook: `sheet` streams its rows, and this binds them as CSV rows are bound.

mod archive;
mod cell;
mod head;
mod shared;
mod sheet;
pub mod write;

use std::iter;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Carried, Fields};
use clinker_columns::error::{Result, RunError};
use clinker_formats::bytes::HEAD_BYTES;
use clinker_formats::csv::read::header::Layout;
use clinker_formats::dialect::Dialect;
use clinker_formats::document::Found;
use clinker_formats::reader::{
    AsRead, Block, Malformed, RawColumn, Reader, Reading, Records, positional_name,
};
use clinker_formats::store::FileCursor;
use clinker_formats::typing::absent_column;
use clinker_plan::source::{OnUnmapped, XlsxOptions};
use clinker_plan::{Name, Value};
use clinker_semantics::text::excerpt;

use self::sheet::SheetError;
pub use self::sheet::{Row, Workbook};
use crate::tabular::binding;

pub fn read<'a>(reading: Reading<'a>, options: &XlsxOptions, file: FileCursor) -> Result<Reader<'a>> {
    let mut workbook = Workbook::open(file, reading.cancellation, reading.memory)
        .map_err(|what| crate::tabular::unopened(reading, &what))?;
    let (sheets, text) = (workbook.visible_sheets(), &reading.source.text);
    let sheet = head::choose_sheet(reading, options, &mut workbook)?;
    let skip = text.skip_rows.unwrap_or(0);
    let top = if skip > 0 { workbook.head(&sheet, skip.min(1 << 20) as usize, false) } else { Vec::new() };
    let rows = workbook.rows(sheet.clone(), skip, reading.max_record_bytes(), reading.watch.bytes.clone());
    let mut rows = rows
        .map_err(|cause| reading.io_error(&cause))?
        .map(move |row| row.map_err(|flaw| error(reading, flaw)))
        .fuse();
    let (mut start, stop) = take_rows(&mut rows, HEAD_BYTES, 0);
    if start.is_empty() {
        return stop.map_or(Ok(Box::new(iter::empty())), Err);
    }

    let title = if options.has_header { head::find_header(reading, &start).unwrap_or(0) } else { 0 };
    let first = &start[title];
    head::check_title(reading, &start[..title], first)?;
    let mut places = places(reading, options, first);
    let mut names: Vec<String> = places.iter().map(|&place| first.heading(place)).collect();
    if !options.names.is_empty() {
        (places, names) = (0..).zip(options.names.iter().map(ToString::to_string)).unzip();
    }
    let is_named = options.has_header || !options.names.is_empty();
    let advice = || {
        let top = top.iter().filter(|row| row.number <= skip);
        let sheets = if options.sheet.is_none() { &sheets[..] } else { &[] };
        head::advice(reading, &Vec::from_iter(top.chain(&start).cloned()), sheets)
    };
    let layout = binding::layout(reading, &names, is_named, first.number, advice)?;
    let header = Some(first.cells.clone()).filter(|cells| options.has_header && cells.len() > 1);
    let skip_rows = (title > 0).then(|| first.number - 1);
    start.drain(..title + usize::from(options.has_header));
    let table = BoundSheet { reading, places, layout, has_header: options.has_header, header };
    let dialect = Dialect {
        sheet: Some(sheet)
            .filter(|sheet| options.sheet.is_none() && !text.verbatim && sheets.first() != Some(sheet)),
        skip_rows,
        separators: head::separators(&table, &start)?,
        ..Dialect::default()
    };
    let table = Arc::new(BoundSheet { reading: reading.settle(dialect), ..table });

    let mut rows = start.into_iter().map(Ok).chain(stop.map(Err)).chain(rows).peekable();
    let mut is_first = true;
    Ok(Box::new(iter::from_fn(move || {
        let (block, stop) = take_rows(&mut rows, reading.block_bytes, 8 * table.places.len());
        let (table, is_last) = (table.clone(), stop.is_none() && rows.peek().is_none());
        (std::mem::take(&mut is_first) || !block.is_empty() || stop.is_some())
            .then(|| Ok(Box::new(move || Ok(table.records(block, stop, is_last))) as Block<'a>))
    })))
}

/// Rows of about `bytes` in all, each counting as `least` or more, and any error that follows them.
fn take_rows(
    rows: &mut impl Iterator<Item = Result<Row>>,
    bytes: usize,
    least: usize,
) -> (Vec<Row>, Option<RunError>) {
    let (mut taken, mut size) = (Vec::new(), 0);
    while size < bytes {
        match rows.next() {
            Some(Ok(row)) => {
                size += row.bytes.max(least).max(8 * row.cells.len()).max(1);
                taken.push(row);
            }
            ending => return (taken, ending.and_then(Result::err)),
        }
    }
    (taken, None)
}

fn error(reading: Reading<'_>, flaw: SheetError) -> RunError {
    match flaw {
        SheetError::TooLong { row } => reading.record_too_long(row),
        SheetError::Short { row } => reading.ends_within_skip_rows(row),
        SheetError::Damage { row, cause } => reading.stop(row, format_args!("the sheet is damaged: {cause}")),
    }
}

/// The sheet's columns that have a name. One with no heading has its `col_N`, if the schema reads that.
fn places(reading: Reading<'_>, options: &XlsxOptions, first: &Row) -> Vec<u32> {
    let columns = &reading.source.columns;
    let numbered = columns.iter().filter_map(|column| column.input.strip_prefix("col_")?.parse::<u16>().ok());
    let numbered = numbered.map(u32::from).filter(|&place| {
        first.cells.iter().all(|&(other, _)| {
            !options.has_header || *first.heading(other) != *positional_name(place as usize)
        })
    });
    let mut places: Vec<u32> = first.cells.iter().map(|&(place, _)| place).chain(numbered).collect();
    places.sort_unstable();
    places.dedup();
    let width = places.last().map_or(0, |last| last + 1).max(columns.len() as u32);
    if options.has_header { places } else { (0..width).collect() }
}

/// One sheet, bound to its source.
struct BoundSheet<'a> {
    reading: Reading<'a>,
    /// The sheet's column for each of the layout's names.
    places: Vec<u32>,
    layout: Layout,
    has_header: bool,
    /// The header's cells, if a row that repeats them is passed over.
    header: Option<Vec<(u32, Value)>>,
}

impl<'a> BoundSheet<'a> {
    fn records(self: Arc<Self>, rows: Vec<Row>, mut stop: Option<RunError>, is_last: bool) -> Records<'a> {
        let (mut valid, mut carried, mut malformed) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows.into_iter().filter(|row| Some(&row.cells) != self.header.as_ref()) {
            if let Some(flawed) = self.malformed(&row, valid.len()) {
                malformed.push(flawed);
                continue;
            }
            match self.carried(&row) {
                Ok(fields) => carried.push(fields),
                Err(error) => {
                    stop = Some(error);
                    break;
                }
            }
            valid.push(row);
        }
        let columns = self.reading.source.columns.iter().zip(&self.layout.bound).map(|(column, at)| {
            let Some(at) = *at else { return absent_column(column, valid.len()) };
            let mut raw = RawColumn::default();
            valid.iter().for_each(|row| raw.push_other(cell::input(row, self.places[at], column)));
            raw
        });
        let no_values =
            |&at: &usize| (self.layout.names[at].clone(), Arc::new(iter::empty::<Value>().collect()));
        Records {
            len: valid.len(),
            buffer: Buffer::new(String::new()),
            columns: columns.collect(),
            carried: match valid.is_empty() {
                true => Carried::Columns(self.layout.carried.iter().map(no_values).collect()),
                false => Carried::from_rows(carried),
            },
            malformed,
            skipped: 0,
            found: Found { ends_table: is_last && stop.is_none(), ..Found::default() },
            as_read: Box::new(move |row| AsRead {
                line: valid[row].number,
                fields: self.as_read(&valid[row]),
            }),
            stop,
            rest: None,
        }
    }

    fn field(&self, row: &Row, at: usize) -> (Name, Value) {
        (self.layout.names[at].clone(), cell::shown(row.get(self.places[at])))
    }

    /// The values that stand under no heading.
    fn unnamed(&self, row: &Row) -> impl Iterator<Item = (Name, Value)> {
        let cells = row.cells.iter().filter(|(place, _)| self.places.binary_search(place).is_err());
        cells.map(|(place, value)| (positional_name(*place as usize), cell::shown(value)))
    }

    fn carried(&self, row: &Row) -> Result<Fields> {
        let mut fields: Fields = self.layout.carried.iter().map(|&at| self.field(row, at)).collect();
        for (name, value) in self.unnamed(row) {
            if self.layout.names.contains(&name) {
                let cause =
                    format!("a value has no heading, and its name, `{name}`, is that of another column");
                return Err(self.reading.stop(row.number, cause).help("give its column a heading"));
            }
            if self.reading.carries(&name, row.number)? {
                fields.push((name, value));
            }
        }
        Ok(fields)
    }

    fn as_read(&self, row: &Row) -> Fields {
        (0..self.places.len()).map(|at| self.field(row, at)).chain(self.unnamed(row)).collect()
    }

    /// A row fails for a value beyond the header, for a formula that has no result, which would pass for a blank, and for
    /// an error in a carried cell.
    fn malformed(&self, row: &Row, after: usize) -> Option<Malformed> {
        let is_beyond_header =
            |place: &u32| self.has_header && self.places.last().is_some_and(|last| place > last);
        let surplus = row.cells.last().filter(|(place, _)| {
            is_beyond_header(place) && self.reading.source.on_unmapped != OnUnmapped::Drop
        });
        if let Some((place, value)) = surplus {
            let (cell, name) = (cell::reference(*place, row.number), positional_name(*place as usize));
            let cause = format!(
                "the cell {cell} lies beyond the header; give its column a heading, declare it as `{name}`, or set `on_unmapped: drop`"
            );
            return Some(Malformed {
                after,
                line: row.number,
                text: cell::text(value),
                cause,
                culprit: Some((name, self.as_read(row))),
            });
        }
        let declared = |place: u32| {
            let at = self.places.binary_search(&place).ok()?;
            let column = self.layout.bound.iter().position(|&bound| bound == Some(at))?;
            Some(self.reading.source.columns[column].name.clone())
        };
        let carried = |place: u32| match self.places.binary_search(&place) {
            Ok(at) => self.layout.carried.contains(&at).then(|| self.layout.names[at].clone()),
            Err(_) => (self.reading.source.on_unmapped == OnUnmapped::Carry)
                .then(|| positional_name(place as usize)),
        };
        let uncalculated = row
            .uncalculated
            .iter()
            .filter_map(|&place| Some((place, declared(place).or_else(|| carried(place))?)));
        let errors = row.errors.iter().filter_map(|&place| Some((place, carried(place)?)));
        let (place, name) = uncalculated.chain(errors).next()?;
        let (cell, text) = (cell::reference(place, row.number), row.get(place).to_string());
        let cause = match text.is_empty() {
            true => format!(
                "the formula in {cell} was saved without its result; open the workbook in a spreadsheet program and save it"
            ),
            false => cell::error_cause(&text, &cell),
        };
        let cause = format!("in the column `{}`, {cause}", excerpt(&name));
        Some(Malformed { after, line: row.number, text, cause, culprit: Some((name, self.as_read(row))) })
    }
}
