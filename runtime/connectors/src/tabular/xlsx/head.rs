//! Settles a workbook's sheet, the title above its header and the separators of its texts, from the heads of its sheets.

use clinker_columns::error::Result;
use clinker_formats::binding::{Wanted, bind, fit_of};
use clinker_formats::dialect::Dialect;
use clinker_formats::evidence::{
    MOST_TITLE_LINES, NumberEvidence, best_header, found_with, record_above_header, would_convert,
};
use clinker_formats::reader::Reading;
use clinker_plan::conversion::Separators;
use clinker_plan::source::XlsxOptions;
use clinker_plan::suggest;

use super::{BoundSheet, Row, Workbook, cell};
use crate::tabular::unopened;

pub fn choose_sheet(reading: Reading<'_>, options: &XlsxOptions, workbook: &mut Workbook) -> Result<String> {
    let all = workbook.sheets();
    let Some(wanted) = options.sheet.as_ref().or(all.first().filter(|_| reading.source.text.verbatim)) else {
        return only_fitting_sheet(reading, options, workbook);
    };
    // A workbook cannot have two names that differ only in case.
    all.iter().find(|name| name.to_lowercase() == wanted.to_lowercase()).cloned().ok_or_else(|| {
        let near = suggest::nearest(wanted, all.iter().map(String::as_str));
        let fix = near.map_or_else(|| sheet_choice(&all), |near| format!("did you mean `sheet: {near:?}`?"));
        let fix = reading.advice(fix, format!("set `sheet_name` to one of `{}`", all.join("`, `")));
        unopened(reading, &format!("has no sheet `{wanted}`")).help(fix)
    })
}

/// With no header or no declared column to go by, any sheet that has rows fits. If none fits, reading one shows why.
fn only_fitting_sheet(
    reading: Reading<'_>,
    options: &XlsxOptions,
    workbook: &mut Workbook,
) -> Result<String> {
    let (visible, skip_rows) = (workbook.visible_sheets(), reading.source.text.skip_rows);
    let first = visible.first().ok_or_else(|| unopened(reading, "has no visible sheet"))?;
    if visible.len() == 1 {
        return Ok(first.clone());
    }
    let (mut fitting, mut misplaced, mut filled) = (Vec::new(), None, None);
    for sheet in &visible {
        let head = workbook.head(
            sheet,
            (MOST_TITLE_LINES + 1 + skip_rows.unwrap_or(0).min(1 << 20)) as usize,
            false,
        );
        let rows = &head[head.partition_point(|row| row.number <= skip_rows.unwrap_or(0))..];
        filled = filled.or(head.first().map(|_| sheet));
        misplaced = misplaced.or_else(|| best_row(reading, &head).map(|_| sheet));
        if !rows.is_empty() && (!options.has_header || find_header(reading, rows).is_some()) {
            fitting.push(sheet.clone());
        }
    }
    match &fitting[..] {
        [] => Ok(misplaced.or(filled).unwrap_or(first).clone()),
        [only] => Ok(only.clone()),
        _ => {
            let what = format!("has {} sheets that could hold the records", fitting.len());
            Err(unopened(reading, &what).help(sheet_choice(&fitting)))
        }
    }
}

/// Which of `rows`, the first after any `skip_rows`, is the header, if one fits.
pub fn find_header(reading: Reading<'_>, rows: &[Row]) -> Option<usize> {
    match fit_of(&Wanted::all(&reading.source.columns), &rows.first()?.headings()) {
        Some(_) => Some(0),
        None => best_row(reading, rows).filter(|_| reading.source.text.skip_rows.is_none()),
    }
}

fn best_row(reading: Reading<'_>, rows: &[Row]) -> Option<usize> {
    let candidates = rows.iter().take_while(|row| row.number <= MOST_TITLE_LINES + 1).map(Row::headings);
    best_header(&reading.source.columns, candidates.enumerate()).map(|(index, _)| index)
}

/// Stops if a row of `title` could be a record under `header`.
pub fn check_title(reading: Reading<'_>, title: &[Row], header: &Row) -> Result<()> {
    let columns = &reading.source.columns;
    let bound = bind(&Wanted::all(columns), &header.headings()).unwrap_or_default();
    let is_record = |row: &&Row| {
        let converts = |(column, at): (_, &Option<usize>)| {
            at.is_none_or(|at| would_convert(reading, column, &cell::input(row, header.cells[at].0, column)))
        };
        header.cells.iter().all(|&(place, _)| !row.get(place).is_null())
            && columns.iter().zip(&bound).all(converts)
    };
    title
        .iter()
        .find(is_record)
        .map_or(Ok(()), |row| Err(record_above_header(reading, row.number, header.number)))
}

/// The option that would find the columns, which the first row to be read lacks. `rows` start at the top of the sheet.
pub fn advice(reading: Reading<'_>, rows: &[Row], sheets: &[String]) -> Option<String> {
    match best_row(reading, rows) {
        Some(index) => Some(found_with(
            reading,
            &Dialect { skip_rows: Some(rows[index].number - 1), ..Dialect::default() },
        )),
        None => (sheets.len() > 1).then(|| sheet_choice(sheets)),
    }
}

/// The separators that the texts in the number columns of `rows` show.
pub fn separators(table: &BoundSheet<'_>, rows: &[Row]) -> Result<Option<Separators>> {
    let (source, mut evidence) = (table.reading.source, NumberEvidence::default());
    let columns = source
        .columns
        .iter()
        .zip(&table.layout.bound)
        .filter_map(|(column, at)| Some((column, table.places[(*at)?])));
    let columns: Vec<_> = columns
        .filter(|(column, _)| source.text.settles_separators && NumberEvidence::comes_from(column))
        .collect();
    for row in rows {
        for &(column, place) in columns.iter().filter(|(_, place)| row.get(*place).as_str().is_some()) {
            evidence.note_input(column, &cell::input(row, place, column));
        }
        evidence.end_record(|| row.number);
    }
    evidence.separators(table.reading)
}

fn sheet_choice(names: &[String]) -> String {
    format!("set `sheet` in the source's `options` to one of `{}`", names.join("`, `"))
}
