//! Binds the declared columns to the cells of one file.

use std::borrow::Cow;

use clinker_columns::error::Result;
use clinker_plan::Name;
use clinker_plan::source::{CsvOptions, OnUnmapped, SourceColumn};
use foldhash::HashSet;

use super::repeat::HeaderRow;
use crate::binding::{Binding, Wanted, bind_header, fits};
use crate::reader::{Reading, positional_name};

/// What the rows of one file hold.
#[derive(Debug)]
pub struct Layout {
    /// The name of each cell of a row.
    pub names: Vec<Name>,
    /// How many cells without a name end the header. Rows may omit them.
    unnamed: usize,
    /// How many empty cells a row may have beyond the header's.
    surplus: usize,
    /// For each declared column, its cell.
    pub bound: Vec<Option<usize>>,
    pub carried: Vec<usize>,
    /// Whether `,,` is passed over, because it could not be a record.
    pub skips_empty_cells: bool,
    /// Whether every line is a row, which may be short but not long.
    pub verbatim: bool,
    /// Whether one space after a delimiter belongs to it, as the header shows.
    pub(super) is_spaced: bool,
    /// The header, if a row that repeats it is passed over.
    pub(super) header: Option<HeaderRow>,
    allow_ragged_rows: bool,
    drops_undeclared: bool,
    has_header: bool,
}

impl Layout {
    /// From a file's first row. `None` if columns that are needed cannot be found in it.
    pub fn new(
        first_row: &[String],
        reading: Reading<'_>,
        options: &CsvOptions,
        line: u64,
    ) -> Result<Option<Self>> {
        let columns = &reading.source.columns;
        let wanted = Wanted::all(columns);
        let (names, bound) = if options.has_header || !options.names.is_empty() {
            let Binding { names, cells } = bind_header(reading, line, &wanted, named_cells(first_row))?;
            (names, cells)
        } else {
            let names: Vec<Name> = (0..first_row.len()).map(positional_name).collect();
            let bound = bind_without_header(columns, names.len());
            (names, bound)
        };
        if !fits(&wanted, &bound) {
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
        let (mut carried, declared) =
            (Vec::new(), HashSet::from_iter(columns.iter().map(|column| &column.name)));
        for cell in (0..names.len()).filter(|cell| !read.contains(cell)) {
            let carries =
                if declared.contains(&names[cell]) { Reading::carries } else { Reading::carries_undeclared };
            if carries(&reading, &names[cell], line)? {
                carried.push(cell);
            }
        }
        Ok(Some(Self {
            unnamed: first_row.len() - names.len(),
            surplus: options.surplus_cells,
            is_spaced: false,
            header: None,
            skips_empty_cells: columns
                .iter()
                .zip(&bound)
                .any(|(column, cell)| cell.is_some() && !may_be_empty(column)),
            verbatim: reading.source.text.verbatim,
            allow_ragged_rows: options.allow_ragged_rows,
            drops_undeclared: reading.source.on_unmapped == OnUnmapped::Drop,
            has_header: options.has_header,
            names,
            bound,
            carried,
        }))
    }

    /// Whether a row may have so many empty cells after the named ones.
    #[inline]
    pub(super) fn allows_empty_cells(&self, count: usize) -> bool {
        count <= self.unnamed || count == self.unnamed + self.surplus
    }

    /// Why a row with these cells is ragged, if it is.
    pub fn misfit(&self, cells: &[Cow<'_, str>], lacks_line_end: bool) -> Option<String> {
        let width = self.names.len();
        let ignored = if self.drops_undeclared { width + self.unnamed } else { width };
        if self.verbatim {
            let (count, expected) =
                (cells.len(), if self.has_header { "the header names" } else { "the schema has" });
            let fix = "quote a value that holds the delimiter; to leave cells out, declare them all and list the others in `read_columns`";
            return (count > ignored)
                .then(|| format!("the row has {count} cells, but {expected} {width}; {fix}"));
        }
        let would_mend =
            cells.iter().skip(ignored).all(|cell| cell.is_empty() || (self.is_spaced && cell == " "));
        if would_mend && (self.allow_ragged_rows || self.allows_empty_cells(cells.len().wrapping_sub(width)))
        {
            return None;
        }
        let plural = if cells.len() == 1 { "" } else { "s" };
        let first = if self.has_header { "the header names" } else { "the first row has" };
        let fix = if lacks_line_end && cells.len() < width {
            "it is the last and has no line end, so the file may be truncated; if it is whole, add \
             `allow_ragged_rows: true` to the source's `options`"
        } else if would_mend {
            "to accept such rows, add `allow_ragged_rows: true` to the source's `options`"
        } else {
            "a value that holds the delimiter must be quoted"
        };
        Some(format!("the row has {} cell{plural}, but {first} {width}; {fix}", cells.len()))
    }
}

/// `header` without the unnamed cells that end it.
pub(super) fn named_cells(header: &[String]) -> &[String] {
    &header[..header.iter().rposition(|cell| !cell.trim().is_empty()).map_or(1, |last| last + 1)]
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

fn may_be_empty(column: &SourceColumn) -> bool {
    crate::typing::convert_text(column, "").is_ok()
}
