//! Holds a block of rows against the columns that they fill, before any of them is sent.

use std::sync::Arc;

use clinker_columns::batch::Column;
use clinker_engine::database::{Loading, Rows};
use clinker_plan::database::Engine;
use clinker_plan::{Cell, Type, Value};
use clinker_semantics::text::excerpt;

use super::session::{DbResult, TableColumn, at_row};
use super::storage::{Change, Storage, change, in_local_zone, text_of};

/// Fails on a value that its column would change. Puts the others in the form that the engine needs. Of a row that
/// deletes its key, only the `deciding` columns count.
pub fn conform(
    engine: Engine,
    sink: &Loading,
    columns: &[&TableColumn],
    deciding: &[usize],
    mut rows: Rows,
) -> DbResult<Rows> {
    for (index, target) in columns.iter().enumerate() {
        let (name, values) = &rows.table.columns[index];
        let is_instant = sink.columns.iter().any(|(own, column)| own == name && column.ty == Type::Timestamp);
        let is_unused = |row| rows.is_deletion(row) && !deciding.contains(&index);
        let sent = fit_column(engine, target, values, is_instant, is_unused)
            .map_err(|(row, change)| refusal(target, &rows, index, row, change))?;
        if let Some(sent) = sent {
            rows.table.columns[index].1 = Arc::new(sent);
            rows.encoded.clear();
        }
    }
    Ok(rows)
}

/// The message for the `change` that `target` would make to the value at `row` of the column `index`.
pub fn refusal(target: &TableColumn, rows: &Rows, index: usize, row: usize, change: Change) -> String {
    let value = match rows.table.columns[index].1.cell(row) {
        Cell::Null => "null".to_owned(),
        cell => format!("`{}`", excerpt(text_of(cell, &mut Vec::new()))),
    };
    let ty = if target.type_name.is_empty() { String::new() } else { format!(" ({})", target.type_name) };
    let cause = format!("the column `{}`{ty} would {} {value}", target.name, change.verb);
    format!("{}; {}", at_row(rows, row, cause), change.advice)
}

/// The values to send, if they differ from `values`. The error has the first row that does not fit.
fn fit_column(
    engine: Engine,
    target: &TableColumn,
    values: &Column,
    is_instant: bool,
    is_unused: impl Fn(usize) -> bool,
) -> Result<Option<Column>, (usize, Change)> {
    let storage = &target.storage;
    let has_nulls_to_fill = target.fills_null && (0..values.len()).any(|row| values.is_null(row));
    let lacks_zone = is_instant && *storage == Storage::LocalParameter;
    if !lacks_zone && !has_nulls_to_fill && storage.keeps_all(engine, values) {
        return Ok(None);
    }
    let (mut replaced, mut buffer) = (Vec::new(), Vec::new());
    for row in 0..values.len() {
        let fit = match values.cell(row) {
            _ if is_unused(row) => Ok(Some(Value::Null)),
            Cell::Null if target.fills_null => {
                change("make up a value for", "to ask for that, leave the column out of the sink")
            }
            Cell::DateTime(_) if lacks_zone => in_local_zone(),
            cell => storage.fit(engine, cell, &mut buffer),
        };
        replaced.extend(fit.map_err(|change| (row, change))?.map(|value| (row, value)));
    }
    let mut next = replaced.iter().peekable();
    let sent =
        |row| next.next_if(|(at, _)| *at == row).map_or_else(|| values.cell(row), |(_, value)| value.into());
    Ok((!replaced.is_empty()).then(|| (0..values.len()).map(sent).collect()))
}
