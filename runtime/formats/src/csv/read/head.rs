//! Settles the delimiter, the title and the surplus cells of a CSV file, from its head.

use std::iter;

use clinker_columns::error::Result;
use clinker_plan::source::CsvOptions;

use super::cut::{CTRL_Z, Cut, stated_delimiter};
use super::header::named_cells;
use super::rows::{Row, Rows};
use super::scan::{Punctuation, scan};
use crate::binding::{Wanted, bind, fit_of, unfit};
use crate::dialect::Dialect;
use crate::evidence::{MOST_TITLE_LINES, best_header, found_with, record_above_header, would_convert};
use crate::reader::{Input, Reading};

/// The delimiters that are tried, in order.
pub const DELIMITERS: [u8; 4] = *b",;\t|";

/// The dialect of a file with a header, whose head is `text`.
pub fn settle(reading: Reading<'_>, options: &CsvOptions, text: &[u8], is_whole: bool) -> Result<Dialect> {
    let (sample, columns) = (Sample { reading, options, text, is_whole }, &reading.source.columns);
    let (stated, skip_rows) = (stated_delimiter(text), reading.source.text.skip_rows);
    let declared = options.delimiter.or(stated);
    let first_line = skip_rows.unwrap_or(0).max(stated.is_some().into());
    let Some(first) = sample.lines().nth(first_line as usize) else { return Ok(Dialect::default()) };
    let usual = Place { line: first, delimiter: declared.unwrap_or(b',') };
    let (mut rows, found) = sample.rows(usual, 2);
    let header = found.first().and_then(|row| rows.cells(row).ok());
    if columns.is_empty()
        || header.as_ref().is_some_and(|cells| fit_of(&Wanted::all(columns), cells).is_some())
    {
        return Ok(Dialect { surplus_cells: sample.surplus_cells(usual, &found), ..Dialect::default() });
    }

    let delimiters = declared.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let last_line = if skip_rows.is_some() { first_line } else { MOST_TITLE_LINES };
    let lines = sample.lines().skip(first_line as usize).take_while(|line| line.index <= last_line);
    if let Some((place, cells)) = sample.best_header(lines, delimiters) {
        sample.check_title(first, place, &cells)?;
        let surplus_cells = sample.surplus_cells(place, &sample.rows(place, 2).1);
        return Ok(Dialect { surplus_cells, ..place.departure_from(usual) });
    }
    // With nothing better to say, the reader reports the header itself.
    let lines = sample.lines().take_while(|line| line.index <= MOST_TITLE_LINES.max(first_line));
    let Some(((place, _), row)) = sample.best_header(lines, &DELIMITERS).zip(found.first()) else {
        return Ok(Dialect::default());
    };
    let option = found_with(reading, &place.departure_from(usual));
    Err(unfit(reading, rows.line(row), &header.unwrap_or_default(), rows.raw(row), Some(option)))
}

struct Sample<'a> {
    reading: Reading<'a>,
    options: &'a CsvOptions,
    text: &'a [u8],
    is_whole: bool,
}

/// A physical line: how many stand above it, and where it starts.
#[derive(Clone, Copy)]
struct Line {
    index: u64,
    start: usize,
}

/// Where a table may start, and how its cells may be divided.
#[derive(Clone, Copy)]
struct Place {
    line: Line,
    delimiter: u8,
}

impl Place {
    fn departure_from(self, usual: Self) -> Dialect {
        Dialect {
            delimiter: Some(self.delimiter).filter(|&delimiter| delimiter != usual.delimiter),
            skip_rows: Some(self.line.index).filter(|&index| index != usual.line.index),
            ..Dialect::default()
        }
    }
}

impl<'a> Sample<'a> {
    fn lines(&self) -> impl Iterator<Item = Line> {
        iter::successors(Some(Line { index: 0, start: 0 }), |line| {
            let end = line.start + memchr::memchr2(b'\n', b'\r', &self.text[line.start..])?;
            Some(Line {
                index: line.index + 1,
                start: end + 1 + usize::from(self.text[end..].starts_with(b"\r\n")),
            })
        })
    }

    /// The first `count` rows at `place` that are neither blank nor repeats of the first, or as many as the head has.
    fn rows(&self, place: Place, count: usize) -> (Rows<'a>, Vec<Row>) {
        let (rest, punctuation) =
            (&self.text[place.line.start..], Punctuation::new(self.options, place.delimiter, true));
        let mut len = count.saturating_mul(128);
        loop {
            let mut bytes = rest[..len.min(rest.len())].to_vec();
            if len >= rest.len() && self.is_whole {
                bytes.pop_if(|last| *last == CTRL_Z);
                bytes.push(b'\n');
            }
            let (structure, first_line) = (scan(&bytes, punctuation), place.line.index + 1);
            let cut = Cut { bytes, structure, first_line, lacks_line_end: false, is_last: false };
            let (mut rows, mut found) = (Rows::new(cut, self.reading, punctuation), Vec::<Row>::new());
            while found.len() < count
                && let Some(row) = rows.next_row()
            {
                let repeats = |first: &Row| rows.raw(&row).trim_start_matches('\u{feff}') == rows.raw(first);
                if !rows.is_blank(&row) && !found.first().is_some_and(repeats) {
                    found.push(row);
                }
            }
            if found.len() == count || len >= rest.len() {
                return (rows, found);
            }
            len *= 4;
        }
    }

    /// The cells of the first row at `place`, and its line from 1.
    fn first_row(&self, place: Place) -> Option<(Vec<String>, u64)> {
        let (mut rows, found) = self.rows(place, 1);
        Some((rows.cells(found.first()?).ok()?, rows.line(found.first()?)))
    }

    /// A header is reached over blank lines only from the first of `lines`, so that a `skip_rows` leads right to it.
    fn best_header(
        &self,
        lines: impl Iterator<Item = Line>,
        delimiters: &[u8],
    ) -> Option<(Place, Vec<String>)> {
        let is_free =
            |delimiter: &&u8| ![self.options.quote, self.options.escape].contains(&Some(**delimiter));
        let places = lines.enumerate().flat_map(|(tried, line)| {
            delimiters.iter().filter(is_free).map(move |&delimiter| (tried, Place { line, delimiter }))
        });
        let candidates = places.filter_map(|(tried, place)| {
            let (cells, line) = self.first_row(place)?;
            (tried == 0 || line == place.line.index + 1).then_some((place, cells))
        });
        best_header(&self.reading.source.columns, candidates)
    }

    /// Stops if a line from `first` down to the header at `place` could be a record.
    fn check_title(&self, first: Line, place: Place, header: &[String]) -> Result<()> {
        let (columns, header) = (&self.reading.source.columns, named_cells(header));
        let bound = bind(&Wanted::all(columns), header).unwrap_or_default();
        let is_record = |cells: &[String]| {
            let converts = |(column, cell): (_, &Option<usize>)| {
                cell.is_none_or(|cell| would_convert(self.reading, column, &Input::Text(cells[cell].clone())))
            };
            named_cells(cells).len() == header.len()
                && cells[..header.len()].iter().all(|cell| !cell.trim().is_empty())
                && columns.iter().zip(&bound).all(converts)
        };
        let title = self.lines().skip(first.index as usize).take_while(|line| line.index < place.line.index);
        let mut rows = title.filter_map(|line| self.first_row(Place { line, ..place }));
        match rows.find(|(cells, line)| *line <= place.line.index && is_record(cells)) {
            Some((_, line)) => Err(record_above_header(self.reading, line, place.line.index + 1)),
            None => Ok(()),
        }
    }

    /// How many empty cells every row has beyond the header at `place`. `start` is that header, and the row below it.
    fn surplus_cells(&self, place: Place, start: &[Row]) -> usize {
        let [header, first] = start else { return 0 };
        let (width, len) = (header.cells.len(), first.cells.len());
        if len <= width {
            return 0;
        }
        let (rows, all) = self.rows(place, usize::MAX);
        let agrees = |row: &Row| {
            let is_empty = |row| {
                rows.values(row).skip(width).all(|cell| cell.is_ok_and(|cell| matches!(&*cell, "" | " ")))
            };
            row.cells.len() == len && is_empty(row)
        };
        if all.iter().skip(1).all(agrees) { len - width } else { 0 }
    }
}
