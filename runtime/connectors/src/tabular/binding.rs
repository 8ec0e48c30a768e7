//! Binds a source's columns to the named columns of a file, by the rules of a CSV header.

use clinker_columns::error::Result;
use clinker_formats::binding::unfit;
use clinker_formats::csv::read::header::Layout;
use clinker_formats::reader::Reading;
use clinker_plan::source::CsvOptions;

/// If columns that are needed are not among `names`, `option` may know one that would find them.
pub fn layout(
    reading: Reading<'_>,
    names: &[String],
    has_header: bool,
    row: u64,
    option: impl FnOnce() -> Option<String>,
) -> Result<Layout> {
    let layout = Layout::new(names, reading, &CsvOptions { has_header, ..CsvOptions::default() }, row)?;
    layout.ok_or_else(|| unfit(reading, row, names, &names.join(", "), option()))
}
