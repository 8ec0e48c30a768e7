//! Explains why a file's header lacks the declared columns, and finds the option that would mend it.

use clinker_columns::error::RunError;
use clinker_plan::source::{CsvOptions, SourceColumn};
use clinker_plan::suggest;
use clinker_semantics::text::excerpt;

use super::scan::Dialect;
use crate::binding::{Wanted, bind, may_be_absent, names_fit};
use crate::reader::Reading;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_LINES: u64 = 100;

/// The start of a file whose first row does not bind.
pub struct Head<'a> {
    pub reading: Reading<'a>,
    pub options: &'a CsvOptions,
    pub dialect: Dialect,
    /// The file's text from its first row on.
    pub text: &'a str,
    pub line: u64,
}

impl Head<'_> {
    pub fn error(&self, cells: &[String]) -> RunError {
        let columns = &self.reading.source.columns;
        if !self.options.has_header {
            return self.headerless_error(cells.len());
        }
        let bound = bind(&Wanted::all(columns), cells).unwrap_or_else(|_| vec![None; columns.len()]);
        let none_bound = bound.iter().all(Option::is_none);
        let lacking = columns
            .iter()
            .zip(&bound)
            .filter(|(column, cell)| cell.is_none() && (none_bound || !may_be_absent(column)));
        let lacking: Vec<&SourceColumn> = lacking.map(|(column, _)| column).collect();
        let cause = format!(
            "the header has no column {}; it reads `{}`",
            quoted(lacking.iter().map(|column| &*column.input)),
            excerpt(self.text.split(['\r', '\n']).next().unwrap_or_default())
        );
        let for_job =
            "call the columns as the header does, or correct `field_delimiter` or `skip_header_row_number`";
        let free =
            || (0..cells.len()).filter(|&cell| !bound.contains(&Some(cell))).map(|cell| cells[cell].as_str());
        let fix = self.option_that_binds().unwrap_or_else(|| {
            let near =
                lacking.iter().find_map(|column| Some((column, suggest::nearest(&column.input, free())?)));
            let rename = match near {
                Some((column, cell)) => format!(
                    "to read `{}` from `{cell}`, add `source_name: {cell:?}` to the column",
                    column.name
                ),
                None => {
                    "name each column's cell with `source_name`, or give it a nullable type or a `default`"
                        .to_owned()
                }
            };
            let headerless = "; if the file has no header, add `has_header: false` to the source's `options`";
            rename + if none_bound { headerless } else { "" }
        });
        self.reading.stop(self.line, cause).code("E126").help(self.reading.advice(&*fix, for_job))
    }

    fn headerless_error(&self, width: usize) -> RunError {
        let columns = &self.reading.source.columns;
        let lacking = columns
            .iter()
            .enumerate()
            .filter(|(index, column)| *index >= width || column.input.starts_with("col_"));
        let names = quoted(lacking.map(|(_, column)| &*column.name));
        let first_line = self.lines().next().unwrap_or_default();
        let delimiter = DELIMITERS.into_iter().find(|&delimiter| {
            delimiter != self.dialect.delimiter
                && self.split(first_line, delimiter).len() >= columns.len().max(width + 1)
        });
        let fix = match delimiter {
            Some(delimiter) => format!("add `{}` to the source's `options`", delimiter_option(delimiter)),
            None => format!(
                "without a header, cells bind by position, or all by the names `col_0` to `col_{}`; `skip_rows` passes over a title",
                width - 1
            ),
        };
        self.reading
            .stop(self.line, format_args!("the first row has {width} cell(s), and none for {names}"))
            .code("E126")
            .help(fix)
    }

    /// Another delimiter, else some lines to skip, else both.
    pub fn option_that_binds(&self) -> Option<String> {
        let own = self.dialect.delimiter;
        let others = || DELIMITERS.into_iter().filter(move |&delimiter| delimiter != own);
        let lines = || (self.line - 1..=MOST_TITLE_LINES.max(self.line)).zip(self.lines());
        let wanted = Wanted::all(&self.reading.source.columns);
        let binds =
            |line: &str, delimiter| !wanted.is_empty() && names_fit(&wanted, &self.split(line, delimiter));
        let first_line = self.lines().next()?;
        let options = if let Some(delimiter) = others().find(|&delimiter| binds(first_line, delimiter)) {
            format!("`{}`", delimiter_option(delimiter))
        } else if let Some((skip, _)) = lines().skip(1).find(|(_, line)| binds(line, own)) {
            format!("`skip_rows: {skip}`")
        } else {
            let (skip, delimiter) = lines()
                .find_map(|(skip, line)| Some((skip, others().find(|&delimiter| binds(line, delimiter))?)))?;
            format!("`skip_rows: {skip}` and `{}`", delimiter_option(delimiter))
        };
        Some(format!("the columns are found with {options} in the source's `options`"))
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.split("\r\n").flat_map(|part| part.split(['\r', '\n']))
    }

    fn split(&self, line: &str, delimiter: u8) -> Vec<String> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).delimiter(delimiter).escape(self.dialect.escape);
        builder.quoting(self.dialect.quote.is_some()).quote(self.dialect.quote.unwrap_or(b'"'));
        let record = builder.from_reader(line.as_bytes()).into_records().next().and_then(Result::ok);
        record.iter().flatten().map(str::to_owned).collect()
    }
}

fn delimiter_option(delimiter: u8) -> String {
    format!("delimiter: \"{}\"", delimiter.escape_ascii())
}

fn quoted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
