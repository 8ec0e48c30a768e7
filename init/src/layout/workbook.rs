//! Finds the sheet of a workbook that holds a table, and the table in it.

use clinker_columns::error::Result;
use clinker_connectors::tabular::xlsx::{self, Workbook};

use super::table::{self, Row, find_header};
use super::{declare, mend, seekable};
use crate::columns::{Fields, TextKind};
use crate::draft::{Draft, scalar};
use crate::trial::Trial;

pub fn guess(draft: &mut Draft, trial: &Trial) -> Result<()> {
    let mut workbook = Workbook::open(seekable(trial)?, &trial.options.cancellation)
        .map_err(|what| trial.refusal(what).help("if it is another kind of zip archive, unpack it first"))?;
    let sheets = workbook.visible_sheets();
    // A cover or a page of notes may come before the table.
    let mut heads = Vec::new();
    for sheet in sheets.iter().take(8) {
        let rows = workbook.head(sheet, table::HEAD_ROWS);
        let is_table = rows.iter().filter(|row| row.cells.len() > 1).count() > 1;
        heads.push((is_table, !rows.is_empty(), sheet, rows));
        if is_table {
            break;
        }
    }
    let best = heads.into_iter().rev().max_by_key(|&(is_table, has_rows, ..)| (is_table, has_rows));
    let (.., sheet, rows) = best.ok_or_else(|| trial.refusal("has no visible sheet"))?;
    draft.format = "xlsx";
    if sheets.len() > 1 {
        draft.set("sheet", scalar(sheet), &format!("of {}", sheets.join(", ")));
    }
    find_in_sheet(&rows, draft);
    let fields = Fields::carried(mend(draft, trial, &[])?, false);
    declare(draft, trial, fields, TextKind::Spelt { decimal_comma: false })
}

fn find_in_sheet(rows: &[xlsx::Row], draft: &mut Draft) {
    let width = rows.iter().filter_map(|row| row.cells.last()).map(|(place, _)| place + 1).max().unwrap_or(0);
    let row = |row: &xlsx::Row| {
        let text = |place| Some(row.get(place)).filter(|value| !value.is_null()).map(ToString::to_string);
        Row { line: row.number, cells: (0..width).map(|place| text(place).unwrap_or_default()).collect() }
    };
    find_header(&rows.iter().map(row).collect::<Vec<_>>(), |_| true, draft);
}
