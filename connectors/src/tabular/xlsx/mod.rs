//! Reads one sheet of an xlsx workbook: `sheet` streams its rows, and this binds them as CSV rows are bound.

mod cell;
mod sheet;

use std::fs::File;
use std::iter;
use std::sync::Arc;

use clinker_plan::source::XlsxOptions;
use clinker_plan::{Name, Value, suggest};
use clinker_runtime::batch::{Buffer, Carried, Fields};
use clinker_runtime::error::{Result, RunError};
use clinker_runtime::formats::binding::{Wanted, names_fit};
use clinker_runtime::formats::csv::read::header::Layout;
use clinker_runtime::formats::reader::{
    AsRead, Block, Malformed, RawColumn, Reader, Reading, Records, positional_name,
};

use self::sheet::Flaw;
pub use self::sheet::{Row, Workbook};
use crate::tabular::binding;

/// How many rows are searched for a header that is not the first.
const MOST_TITLE_ROWS: usize = 100;

pub fn read<'a>(reading: Reading<'a>, options: &XlsxOptions, file: File) -> Result<Reader<'a>> {
    let workbook = Workbook::open(file).map_err(|what| crate::tabular::unopened(reading, &what))?;
    let sheets = workbook.visible_sheets();
    let name = choose_sheet(reading, options, &workbook)?;
    let text = &reading.source.text;
    let rows = workbook.rows(name, text.skip_rows, text.max_record_bytes, reading.watch.bytes.clone());
    let mut rows = rows
        .map_err(|cause| reading.io_error(&cause))?
        .map(move |row| row.map_err(|flaw| error(reading, flaw)));
    let Some(first) = rows.next().transpose()? else { return Ok(Box::new(iter::empty())) };

    let places = places(reading, options, &first);
    let names: Vec<String> = places.iter().map(|&place| first.heading(place)).collect();
    let option = || {
        let binds = |row: &Row| {
            let names: Vec<String> = row.cells.iter().map(|&(place, _)| row.heading(place)).collect();
            names_fit(&Wanted::all(&reading.source.columns), &names)
        };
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
    let table = Arc::new(Table { reading, places, layout });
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

fn choose_sheet(reading: Reading<'_>, options: &XlsxOptions, workbook: &Workbook) -> Result<String> {
    let (all, visible) = (workbook.sheets(), workbook.visible_sheets());
    let Some(wanted) = &options.sheet else {
        let first =
            visible.first().ok_or_else(|| crate::tabular::unopened(reading, "has no visible sheet"))?;
        if visible.len() > 1 {
            reading
                .warn(format_args!("only the first sheet, `{first}`, is read; {}", sheet_choice(&visible)));
        }
        return Ok(first.clone());
    };
    // A workbook cannot have two names that differ only in case.
    all.iter().find(|name| name.to_lowercase() == wanted.to_lowercase()).cloned().ok_or_else(|| {
        let near = suggest::nearest(wanted, all.iter().map(String::as_str));
        let fix = near.map_or_else(|| sheet_choice(&all), |near| format!("did you mean `sheet: {near:?}`?"));
        crate::tabular::unopened(reading, &format!("has no sheet `{wanted}`")).help(fix)
    })
}

fn sheet_choice(names: &[String]) -> String {
    format!("set `sheet` in the source's `options` to one of `{}`", names.join("`, `"))
}

fn error(reading: Reading<'_>, flaw: Flaw) -> RunError {
    match flaw {
        Flaw::TooLong { row } => reading.record_too_long(row),
        Flaw::Damage { row, cause } => reading.stop(row, format_args!("the sheet is damaged: {cause}")),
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

struct Table<'a> {
    reading: Reading<'a>,
    /// The sheet's column for each of the layout's names.
    places: Vec<u32>,
    layout: Layout,
}

impl<'a> Table<'a> {
    fn records(self: Arc<Self>, rows: Vec<Row>, mut stop: Option<RunError>) -> Records<'a> {
        let (mut sound, mut carried, mut malformed) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            if let Some(cause) = self.uncalculated(&row) {
                let text = row.cells.iter().map(|(_, value)| value.to_string()).collect::<Vec<_>>().join(",");
                malformed.push(Malformed { after: sound.len(), line: row.number, text, cause });
                continue;
            }
            match self.carried(&row) {
                Ok(fields) => carried.push(fields),
                Err(error) => {
                    stop = Some(error);
                    break;
                }
            }
            sound.push(row);
        }
        let columns = self.reading.source.columns.iter().zip(&self.layout.bound).map(|(column, at)| {
            let Some(at) = *at else { return RawColumn::absent(sound.len()) };
            let mut raw = RawColumn::default();
            sound.iter().for_each(|row| raw.push_other(cell::input(row.get(self.places[at]), column)));
            raw
        });
        let no_values =
            |&at: &usize| (self.layout.names[at].clone(), Arc::new(iter::empty::<Value>().collect()));
        Records {
            len: sound.len(),
            buffer: Buffer::new(String::new()),
            columns: columns.collect(),
            carried: match sound.is_empty() {
                true => Carried::Columns(self.layout.carried.iter().map(no_values).collect()),
                false => Carried::from_rows(carried),
            },
            malformed,
            found: Default::default(),
            as_read: Box::new(move |row| {
                let named = (0..self.places.len()).map(|at| self.field(&sound[row], at));
                AsRead { line: sound[row].number, fields: named.chain(self.unnamed(&sound[row])).collect() }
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

    /// Programs that write a workbook often leave its formulas without results, which would pass for blanks.
    fn uncalculated(&self, row: &Row) -> Option<String> {
        let is_read = |place: &&u32| {
            let at = self.places.binary_search(place);
            at.is_ok_and(|at| self.layout.bound.contains(&Some(at)) || self.layout.carried.contains(&at))
        };
        let cell = cell::reference(*row.uncalculated.iter().find(is_read)?, row.number);
        Some(format!(
            "the formula in {cell} was saved without its result; open the workbook in a spreadsheet program and save it"
        ))
    }
}
