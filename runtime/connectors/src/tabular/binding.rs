//! Binds a source's columns to the named columns of a file, by the rules of a CSV header.

use clinker_columns::error::Result;
use clinker_formats::binding::{Wanted, bind, may_be_absent};
use clinker_formats::csv::read::header::Layout;
use clinker_formats::reader::Reading;
use clinker_plan::source::CsvOptions;
use clinker_plan::suggest;
use clinker_semantics::text::excerpt;

/// If columns that are needed are not among `names`, `option` may know one that would find them.
pub fn layout(
    reading: Reading<'_>,
    names: &[String],
    has_header: bool,
    row: u64,
    option: impl FnOnce() -> Option<String>,
) -> Result<Layout> {
    if let Some(layout) =
        Layout::new(names, reading, &CsvOptions { has_header, ..CsvOptions::default() }, row)?
    {
        return Ok(layout);
    }
    let columns = &reading.source.columns;
    let bound = bind(&Wanted::all(columns), names).unwrap_or_else(|_| vec![None; columns.len()]);
    let none_bound = bound.iter().all(Option::is_none);
    let lacking = columns
        .iter()
        .zip(&bound)
        .filter(|(column, at)| at.is_none() && (none_bound || !may_be_absent(column)));
    let lacking: Vec<_> = lacking.map(|(column, _)| column).collect();
    let rename = || {
        let free = || (0..names.len()).filter(|&at| !bound.contains(&Some(at))).map(|at| names[at].as_str());
        let (column, near) =
            lacking.iter().find_map(|column| Some((column, suggest::nearest(&column.input, free())?)))?;
        Some(format!("to read `{}` from `{near}`, add `source_name: {near:?}` to the column", column.name))
    };
    let fix = option().or_else(rename).unwrap_or_else(|| {
        "name the file's column with `source_name`, or give it a nullable type or a `default`".to_owned()
    });
    let quoted: Vec<String> = lacking.iter().map(|column| format!("`{}`", column.input)).collect();
    let cause =
        format!("the file has no column {}; it has `{}`", quoted.join(", "), excerpt(&names.join(", ")));
    Err(reading.stop(row, cause).code("E126").help(fix))
}
