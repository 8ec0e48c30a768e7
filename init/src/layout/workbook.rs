//! Finds the sheet of a workbook that holds a table, and the table in it.

use clinker_columns::error::Result;
use clinker_connectors::tabular::xlsx::{self, Workbook};
use clinker_plan::Value;

use super::table::{self, Row, find_header};
use super::{declare, mend, seekable};
use crate::columns::{Fields, TextKind};
use crate::draft::{Draft, scalar};
use crate::trial::Trial;

pub fn guess(draft: &mut Draft, trial: &Trial) -> Result<()> {
    let mut workbook = Workbook::open(seekable(trial)?, &trial.options.cancellation, &trial.memory())
        .map_err(|what| trial.refusal(what).help("if it is another kind of zip archive, unpack it first"))?;
    let sheets = workbook.visible_sheets();
    // A cover or a page of notes may come before the table, which is much larger.
    let heads: Vec<_> =
        sheets.iter().take(8).map(|sheet| (sheet, workbook.head(sheet, table::HEAD_ROWS, true))).collect();
    let size = |rows: &[xlsx::Row]| rows.iter().map(|row| row.cells.len().pow(2)).sum::<usize>();
    let largest = heads.iter().map(|(_, rows)| size(rows)).max().unwrap_or(0);
    let best = heads.into_iter().find(|(_, rows)| 2 * size(rows) >= largest);
    let (sheet, rows) = best.ok_or_else(|| trial.refusal("has no visible sheet"))?;
    draft.format = "xlsx";
    if sheets.len() > 1 {
        draft.set("sheet", scalar(sheet), &format!("of {}", sheets.join(", ")));
    }
    let header = find_in_sheet(&rows, draft).map_or_else(xlsx::Row::default, |at| rows[at].clone());
    let mut fields = Fields::carried(mend(draft, trial, &[])?, false);
    for row in rows.iter().filter(|row| row.number > header.number) {
        for &(place, width) in &row.padded {
            if let &Value::Int(code) = row.get(place) {
                fields.add_spelling(&header.heading(place), format!("{code:0width$}"));
            }
        }
    }
    declare(draft, trial, fields, TextKind::Untyped { decimal_comma: false })
}

fn find_in_sheet(rows: &[xlsx::Row], draft: &mut Draft) -> Option<usize> {
    let width = rows.iter().filter_map(|row| row.cells.last()).map(|(place, _)| place + 1).max().unwrap_or(0);
    let row = |row: &xlsx::Row| {
        let text = |place| Some(row.get(place)).filter(|value| !value.is_null()).map(ToString::to_string);
        Row { line: row.number, cells: (0..width).map(|place| text(place).unwrap_or_default()).collect() }
    };
    find_header(&rows.iter().map(row).collect::<Vec<_>>(), |_| true, draft)
}
