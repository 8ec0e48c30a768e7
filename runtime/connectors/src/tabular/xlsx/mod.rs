//! Reads one sheet of an xlsx workbook: `sheet` streams its rows, and this binds them as CSV rows are bound.

mod archive;
mod cell;
mod sheet;

use std::iter;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Carried, Fields};
use clinker_columns::error::{Result, RunError};
use clinker_formats::binding::{Wanted, names_fit};
use clinker_formats::csv::read::header::Layout;
use clinker_formats::reader::{
    AsRead, Block, Malformed, RawColumn, Reader, Reading, Records, positional_name,
};
use clinker_formats::store::FileCursor;
use clinker_plan::source::{OnUnmapped, XlsxOptions};
use clinker_plan::{Name, Value, suggest};
use clinker_semantics::text::excerpt;

use self::sheet::SheetError;
pub use self::sheet::{Row, Workbook};
use crate::tabular::binding;

/// How many rows are searched for a header that is not the first.
const MOST_TITLE_ROWS: usize = 100;

pub fn read<'a>(reading: Reading<'a>, options: &XlsxOptions, file: FileCursor) -> Result<Reader<'a>> {
    let mut workbook = Workbook::open(file, reading.cancellation)
        .map_err(|what| crate::tabular::unopened(reading, &what))?;
    let sheets = workbook.visible_sheets();
    let name = choose_sheet(reading, options, &mut workbook)?;
    let text = &reading.source.text;
    let rows = workbook.rows(name, text.skip_rows, text.max_record_bytes, reading.watch.bytes.clone());
    let mut rows = rows
        .map_err(|cause| reading.io_error(&cause))?
        .map(move |row| row.map_err(|flaw| error(reading, flaw)));
    let Some(first) = rows.next().transpose()? else { return Ok(Box::new(iter::empty())) };

    let places = places(reading, options, &first);
    let names: Vec<String> = places.iter().map(|&place| first.heading(place)).collect();
    let option = || {
        let binds = |row: &Row| is_header(row, reading);
        match rows.by_ref().take(MOST_TITLE_ROWS).map_while(Result::ok).find(binds) {
            Some(row) => Some(format!(
                "the columns are found with `skip_rows: {}` in the source's `options`",
                row.number - 1
            )),
            None if options.sheet.is_none() && sheets.len() > 1 => Some(sheet_choice(&sheets)),
            None => None,
        }
    };
    let layout = binding::layout(reading, &names, options.has_header, first.number, option)?;
    let table = Arc::new(BoundSheet { reading, places, layout });
    let mut rows = (!options.has_header).then_some(Ok(first)).into_iter().chain(rows).fuse();
    let mut is_first = true;
    Ok(Box::new(iter::from_fn(move || {
        let (mut block, mut bytes, mut stop) = (Vec::new(), 0, None);
        while bytes < reading.block_bytes && stop.is_none() {
            match rows.next() {
                Some(Ok(row)) => {
                    bytes += row.bytes.max(8 * table.places.len());
                    block.push(row);
                }
                Some(Err(error)) => stop = Some(error),
                None => break,
            }
        }
        let table = table.clone();
        (std::mem::take(&mut is_first) || !block.is_empty() || stop.is_some())
            .then(|| Ok(Box::new(move || Ok(table.records(block, stop))) as Block<'a>))
    })))
}

fn choose_sheet(reading: Reading<'_>, options: &XlsxOptions, workbook: &mut Workbook) -> Result<String> {
    let (all, visible) = (workbook.sheets(), workbook.visible_sheets());
    let Some(wanted) = &options.sheet else {
        return only_fitting_sheet(reading, options, workbook, &visible);
    };
    // A workbook cannot have two names that differ only in case.
    all.iter().find(|name| name.to_lowercase() == wanted.to_lowercase()).cloned().ok_or_else(|| {
        let near = suggest::nearest(wanted, all.iter().map(String::as_str));
        let fix = near.map_or_else(|| sheet_choice(&all), |near| format!("did you mean `sheet: {near:?}`?"));
        crate::tabular::unopened(reading, &format!("has no sheet `{wanted}`")).help(fix)
    })
}

/// With no header or no declared column to go by, any sheet that has rows fits. If none fits, reading the first shows why.
fn only_fitting_sheet(
    reading: Reading<'_>,
    options: &XlsxOptions,
    workbook: &mut Workbook,
    visible: &[String],
) -> Result<String> {
    let first = visible.first().ok_or_else(|| crate::tabular::unopened(reading, "has no visible sheet"))?;
    if visible.len() == 1 {
        return Ok(first.clone());
    }
    let (mut fitting, mut filled) = (Vec::new(), None);
    for sheet in visible {
        let head =
            workbook.head(sheet, MOST_TITLE_ROWS + 1 + reading.source.text.skip_rows.min(1 << 20) as usize);
        filled = filled.or(head.first().map(|_| sheet));
        let mut rows = head.iter().filter(|row| row.number > reading.source.text.skip_rows);
        if rows.any(|row| !options.has_header || is_header(row, reading)) {
            fitting.push(sheet.clone());
        }
    }
    match &fitting[..] {
        [] => Ok(filled.unwrap_or(first).clone()),
        [only] => Ok(only.clone()),
        _ => {
            let what = format!("has {} sheets that could hold the records", fitting.len());
            Err(crate::tabular::unopened(reading, &what).help(sheet_choice(&fitting)))
        }
    }
}

fn is_header(row: &Row, reading: Reading<'_>) -> bool {
    let names: Vec<String> = row.cells.iter().map(|&(place, _)| row.heading(place)).collect();
    names_fit(&Wanted::all(&reading.source.columns), &names)
}

fn sheet_choice(names: &[String]) -> String {
    format!("set `sheet` in the source's `options` to one of `{}`", names.join("`, `"))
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
}

impl<'a> BoundSheet<'a> {
    fn records(self: Arc<Self>, rows: Vec<Row>, mut stop: Option<RunError>) -> Records<'a> {
        let (mut valid, mut carried, mut malformed) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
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
            let Some(at) = *at else { return RawColumn::absent(valid.len()) };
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
            found: Default::default(),
            as_read: Box::new(move |row| AsRead {
                line: valid[row].number,
                fields: self.as_read(&valid[row]),
            }),
            stop,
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

    /// A row fails for a formula that has no result, which would pass for a blank, and for an error in a carried cell.
    fn malformed(&self, row: &Row, after: usize) -> Option<Malformed> {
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
