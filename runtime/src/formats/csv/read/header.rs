//! Binds the declared columns to the cells of one file.

use std::borrow::Cow;

use clinker_plan::source::{CsvOptions, OnUnmapped, SourceColumn};
use clinker_plan::{Name, Type};
use foldhash::{HashMap, HashSet};

use crate::error::{Result, excerpt};
use crate::formats::reader::{Reading, positional_name};

/// What the rows of one file hold.
#[derive(Debug)]
pub struct Layout {
    /// One for each cell of a row.
    pub names: Vec<Name>,
    /// How many cells without a name end the header. Rows may omit them.
    pub unnamed: usize,
    /// For each declared column, its cell.
    pub bound: Vec<Option<usize>>,
    pub carried: Vec<usize>,
    /// Whether `,,` is passed over, because it could not be a record.
    pub skips_empty_cells: bool,
    allow_ragged_rows: bool,
    drops_undeclared: bool,
    has_header: bool,
}

/// The cell of each column, or the two cells between which a column cannot choose.
pub type Binding = Result<Vec<Option<usize>>, (usize, [usize; 2])>;

impl Layout {
    /// From a file's first row. `None` if columns that are needed cannot be found in it.
    pub fn new(
        first_row: &[String],
        reading: Reading<'_>,
        options: &CsvOptions,
        line: u64,
    ) -> Result<Option<Self>> {
        let columns = &reading.source.columns;
        let (names, bound) = if options.has_header {
            let named = first_row.iter().rposition(|cell| !cell.trim().is_empty()).map_or(1, |last| last + 1);
            let names = number_repeats(&first_row[..named], reading, line)?;
            let bound = bind(columns, &names).map_err(|(column, cells)| {
                let [a, b] = cells.map(|cell| excerpt(&names[cell]));
                let cause = format!(
                    "the column `{}` could be the header's `{a}` or its `{b}`",
                    columns[column].input
                );
                reading.stop(line, cause).help(format!("choose with `source_name: {a:?}` on the column"))
            })?;
            (names, bound)
        } else {
            let names: Vec<Name> = (0..first_row.len()).map(positional_name).collect();
            let bound = bind_without_header(columns, names.len());
            (names, bound)
        };
        if !is_enough(columns, &bound) {
            return Ok(None);
        }
        for (column, _) in
            columns.iter().zip(&bound).filter(|(column, cell)| cell.is_none() && column.default.is_none())
        {
            reading.warn(format_args!(
                "the file has no column `{}`, so it is null in every record",
                column.input
            ));
        }
        let read: HashSet<usize> = bound.iter().flatten().copied().collect();
        let mut carried = Vec::new();
        for cell in (0..names.len()).filter(|cell| !read.contains(cell)) {
            if reading.carries(&names[cell], line)? {
                carried.push(cell);
            }
        }
        Ok(Some(Self {
            unnamed: first_row.len() - names.len(),
            skips_empty_cells: columns
                .iter()
                .zip(&bound)
                .any(|(column, cell)| cell.is_some() && !may_be_empty(column)),
            allow_ragged_rows: options.allow_ragged_rows,
            drops_undeclared: reading.source.on_unmapped == OnUnmapped::Drop,
            has_header: options.has_header,
            names,
            bound,
            carried,
        }))
    }

    /// Why a row with these cells is ragged, if it is.
    pub fn misfit(&self, cells: &[Cow<'_, str>]) -> Option<String> {
        let width = self.names.len();
        let ignored = if self.drops_undeclared { width + self.unnamed } else { width };
        let would_mend = cells.iter().skip(ignored).all(|cell| cell.is_empty());
        if would_mend && (self.allow_ragged_rows || (width..=width + self.unnamed).contains(&cells.len())) {
            return None;
        }
        let plural = if cells.len() == 1 { "" } else { "s" };
        let first = if self.has_header { "the header names" } else { "the first row has" };
        let fix = if would_mend {
            "to accept such rows, add `allow_ragged_rows: true` to the source's `options`"
        } else {
            "a value that holds the delimiter must be quoted"
        };
        Some(format!("the row has {} cell{plural}, but {first} {width}; {fix}", cells.len()))
    }
}

/// Exact names first, then names that differ only in case and surrounding spaces.
pub fn bind(columns: &[SourceColumn], names: &[impl AsRef<str>]) -> Binding {
    let names = || names.iter().map(AsRef::as_ref).enumerate();
    let exact: HashMap<&str, usize> = names().map(|(cell, name)| (name, cell)).collect();
    let mut bound: Vec<_> = columns.iter().map(|column| exact.get(&*column.input).copied()).collect();
    if bound.iter().all(Option::is_some) {
        return Ok(bound);
    }
    let taken: HashSet<usize> = bound.iter().flatten().copied().collect();
    let mut free: HashMap<String, Vec<usize>> = HashMap::default();
    for (cell, name) in names().filter(|(cell, _)| !taken.contains(cell)) {
        free.entry(name.trim().to_lowercase()).or_default().push(cell);
    }
    let mut chosen: HashMap<&str, usize> = HashMap::default();
    for (index, column) in columns.iter().enumerate() {
        if bound[index].is_none() {
            match free.remove(&column.input.trim().to_lowercase()).as_deref() {
                Some(&[cell]) => drop(chosen.insert(&column.input, cell)),
                Some(&[first, second, ..]) => return Err((index, [first, second])),
                _ => {}
            }
            bound[index] = chosen.get(&*column.input).copied();
        }
    }
    Ok(bound)
}

fn bind_without_header(columns: &[SourceColumn], width: usize) -> Vec<Option<usize>> {
    let position = |column: &SourceColumn| {
        let cell = column.input.strip_prefix("col_")?.parse().ok()?;
        (positional_name(cell) == column.input).then_some(cell)
    };
    let by_name = columns.iter().any(|column| position(column).is_some());
    let cells = columns
        .iter()
        .enumerate()
        .map(|(index, column)| if by_name { position(column) } else { Some(index) });
    cells.map(|cell| cell.filter(|&cell| cell < width)).collect()
}

/// Whether records can be made with only these columns found.
pub fn is_enough(columns: &[SourceColumn], bound: &[Option<usize>]) -> bool {
    let any = columns.is_empty() || bound.iter().any(Option::is_some);
    any && columns.iter().zip(bound).all(|(column, cell)| cell.is_some() || may_be_absent(column))
}

pub fn may_be_absent(column: &SourceColumn) -> bool {
    let nullable = column.conversion.nullable
        || column.multiple
        || matches!(column.conversion.ty, Type::Any | Type::Null);
    column.default.is_some() || (nullable && !column.required)
}

fn may_be_empty(column: &SourceColumn) -> bool {
    crate::formats::typing::convert_text(column, "").is_ok()
}

/// A second `x` becomes `x_2`, or the next name that is free.
fn number_repeats(header: &[String], reading: Reading<'_>, line: u64) -> Result<Vec<Name>> {
    let mut used: HashSet<Name> = header.iter().map(|cell| cell.as_str().into()).collect();
    let mut next_number: HashMap<&str, usize> = HashMap::default();
    let columns = &reading.source.columns;
    let reads = |name: &str| {
        columns.iter().any(|column| column.input.trim().to_lowercase() == name.trim().to_lowercase())
    };
    let name_of = header.iter().map(|cell| {
        let Some(number) = next_number.get_mut(cell.as_str()) else {
            next_number.insert(cell, 2);
            return Ok(cell.as_str().into());
        };
        let renamed = loop {
            let candidate: Name = format!("{cell}_{number}").into();
            *number += 1;
            if used.insert(candidate.clone()) {
                break candidate;
            }
        };
        let (shown, shown_renamed) = (excerpt(cell), excerpt(&renamed));
        if reads(cell) && !reads(&renamed) {
            let cause = format!(
                "the header has `{shown}` more than once, and the schema does not say which it means"
            );
            return Err(reading
                .stop(line, cause)
                .help(format!("the repeat is called `{shown_renamed}`: declare that column too")));
        }
        reading.warn(format_args!("the header repeats `{shown}`; the repeat is called `{shown_renamed}`"));
        Ok(renamed)
    });
    name_of.collect()
}
