//! Finds a header below a title.

use clinker_columns::error::RunError;
use clinker_plan::conversion::{DayOrder, Separators};
use clinker_plan::source::SourceColumn;

use crate::binding::{Wanted, fit_of};
use crate::dialect::Dialect;
use crate::reader::{Input, Reading};
use crate::typing;

/// How many lines may stand above a header that is sought.
pub const MOST_TITLE_LINES: u64 = 100;

/// Picks the fitting candidate whose cells bind most columns. A tie goes to the earliest.
pub fn best_header<T>(
    columns: &[SourceColumn],
    candidates: impl Iterator<Item = (T, Vec<String>)>,
) -> Option<(T, Vec<String>)> {
    let (wanted, mut best, mut most) = (Wanted::all(columns), None, 0);
    for (candidate, cells) in candidates {
        if let Some(count) = fit_of(&wanted, &cells).filter(|&count| count > most) {
            (best, most) = (Some((candidate, cells)), count);
        }
        if most == wanted.len() {
            break;
        }
    }
    best
}

/// Whether `column` could take `input`, in any dialect that the file may turn out to have.
pub fn would_convert(reading: Reading<'_>, column: &SourceColumn, input: &Input) -> bool {
    let mut column = typing::in_order(column.clone(), DayOrder::DayFirst);
    let declared = [column.conversion.separators];
    let conventions = if reading.source.text.settles_separators { &Separators::ALL[..] } else { &declared };
    conventions.iter().any(|&separators| {
        column.conversion.separators = separators;
        typing::convert(&column, Some(input)).is_ok()
    })
}

/// The error for a `line` that would be dropped as a title, though it reads as a record.
pub fn record_above_header(reading: Reading<'_>, line: u64, header_line: u64) -> RunError {
    let unit = reading.source.position_unit();
    let cause =
        format!("this reads as a record, but stands above the header, which is on {unit} {header_line}");
    let help = format!("if it is a title, add `skip_rows: {}` to the source's `options`", header_line - 1);
    reading.stop(line, cause).help(help)
}

/// The advice for a header that fits only in `dialect`, which the source's options rule out.
pub fn found_with(reading: Reading<'_>, dialect: &Dialect) -> String {
    format!("the columns are found with {} in the source's `options`", dialect.options(reading.source))
}
