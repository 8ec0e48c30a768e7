//! Finds the table in a CSV file or a sheet: its delimiter, the title above it, and whether it has a header.

use std::collections::BTreeMap;

use clinker_formats::bytes::HEAD_BYTES;
use clinker_formats::csv::read::stated_delimiter;

use crate::draft::Draft;

/// Enough to see past the longest title that a reader would look under.
pub const HEAD_ROWS: usize = 200;

/// The delimiters to try. A tie goes to the earlier, since text has commas more often than tabs.
const DELIMITERS: [u8; 4] = *b"\t;|,";

/// A row that is not blank.
pub struct Row {
    /// The row's line, counted from 1.
    pub line: u64,
    pub cells: Vec<String>,
}

/// Returns the delimiter.
pub fn find_csv(text: &str, draft: &mut Draft) -> u8 {
    let text = text[..text.floor_char_boundary(HEAD_BYTES)].replace("\r\n", "\n").replace('\r', "\n");
    let stated = stated_delimiter(text.as_bytes());
    let fit = |&delimiter: &u8| {
        let rows = split(&text, delimiter);
        let width = usual(rows.iter().map(|row| row.cells.len()));
        let count = rows.iter().filter(|row| row.cells.len() == width).count();
        // Commas that only the rows below the first have are decimal commas, or prose.
        let divides = width > 1 && (2 * count > rows.len() || rows[0].cells.len() > 1 || count > 1);
        Some((count, rows.first()?.cells.len() == width)).filter(|_| divides)
    };
    let best = DELIMITERS.into_iter().rev().filter(|delimiter| fit(delimiter).is_some()).max_by_key(fit);
    // One heading above numbers like `2,5` is one column.
    let is_amount = |line: &str| {
        line.matches(',').count() == 1
            && line.bytes().all(|byte| byte.is_ascii_digit() || b",.-".contains(&byte))
    };
    let is_one_column = best == Some(b',')
        && text
            .lines()
            .enumerate()
            .all(|(index, line)| if index == 0 { !line.contains(',') } else { is_amount(line) });
    let delimiter = stated.or(is_one_column.then_some(b';')).or(best).unwrap_or(b',');
    if delimiter != b',' {
        draft.set("delimiter", format_args!("\"{}\"", delimiter.escape_ascii()), "");
    }
    let rows = split(&text, delimiter);
    let rows = &rows[usize::from(stated.is_some()).min(rows.len())..];
    let width = usual(rows.iter().map(|row| row.cells.len()));
    find_header(rows, |row| row.cells.len() >= width, draft);
    delimiter
}

/// The rows that are not blank.
fn split(text: &str, delimiter: u8) -> Vec<Row> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().map_while(Result::ok).filter_map(|record| {
        // A record's position is where the search for it began, before any empty lines.
        let position = record.position()?;
        let blank = text[position.byte() as usize..].bytes().take_while(|&byte| byte == b'\n').count();
        Some(Row { line: position.line() + blank as u64, cells: record.iter().map(str::to_owned).collect() })
    });
    rows.filter(|row| row.filled() > 0).take(HEAD_ROWS).collect()
}

/// Which of `rows` is the header, if there is one. `is_wide` says whether a row has room for all the columns.
pub fn find_header(rows: &[Row], is_wide: impl Fn(&Row) -> bool, draft: &mut Draft) -> Option<usize> {
    let filled = usual(rows.iter().filter(|row| is_wide(row)).map(Row::filled));
    let is_title =
        |row: &Row| !is_wide(row) || (filled > 1 && row.filled() == 1) || 2 * row.filled() < filled;
    let mut start = rows.iter().position(|row| !is_title(row))?;
    // A header may be narrower than its rows, as when those end in a delimiter.
    if let [.., above, first] = &rows[..=start]
        && above.line + 1 == first.line
        && above.filled() > 1
        && (above.filled() >= filled
            || (2 * above.filled() > filled && !is_header(first, &rows[start + 1..])))
    {
        start -= 1;
    }
    start += (start..rows.len()).take_while(|&at| is_outdone(&rows[at], &rows[at + 1..])).count();
    if start > 0 {
        draft.set("skip_rows", rows[start].line - 1, "a title stands above the table");
    }
    if !is_header(&rows[start], &rows[start + 1..]) {
        draft.set("has_header", false, "the first row looks like data");
        return None;
    }
    Some(start)
}

/// Whether a later row of only text has more filled cells than `first`, which is no header with unnamed cells.
fn is_outdone(first: &Row, later: &[Row]) -> bool {
    let is_text = |row: &Row| !row.cells.iter().any(|cell| is_figure(cell));
    later.iter().filter(|row| row.filled() > first.filled() && is_text(row)).any(|row| {
        !(first.cells.len() >= row.cells.len() && is_text(first) && 2 * first.filled() > row.cells.len())
    })
}

/// Whether `cell` looks like a number or a date.
fn is_figure(cell: &str) -> bool {
    let letters = cell.chars().filter(|character| character.is_alphabetic()).count();
    cell.trim().trim_start_matches(['-', '+']).starts_with(|first: char| first.is_ascii_digit())
        && letters <= 2
}

/// A first row is data if, in every column of numbers or dates, it has one too. Years may be headings.
fn is_header(first: &Row, body: &[Row]) -> bool {
    let has_figures = |&at: &usize| {
        let mut cells =
            body.iter().filter_map(|row| row.cells.get(at)).filter(|cell| !cell.trim().is_empty()).peekable();
        cells.peek().is_some() && cells.all(|cell| is_figure(cell))
    };
    let above = (0..first.cells.len()).filter(has_figures).map(|at| first.cells[at].trim());
    let above: Vec<&str> = above.filter(|cell| !cell.is_empty()).collect();
    let is_year = |cell: &&str| cell.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    let are_years = above.len() > 1 && above.iter().all(is_year);
    above.is_empty() || are_years || !above.into_iter().all(is_figure)
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// The most common, and of several the greatest.
fn usual(numbers: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    numbers.for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(number, _)| number)
}
