//! Merges rows under `newest_by` or `delete_when`. SQLite holds decimals and times as text, which it would not compare
//! by value, so a stored row's version is fetched and compared here.

use std::cmp::Ordering;

use clinker_engine::database::Rows;
use clinker_plan::conversion::Conversion;
use clinker_plan::database::Engine;
use clinker_plan::{Cell, Type};
use clinker_semantics::convert::Convert;
use clinker_semantics::order::compare;
use clinker_semantics::text::excerpt;
use rusqlite::types::Value;

use super::keys::Spellings;
use super::{Prepared, Sqlite};
use crate::database::iso::Moment;
use crate::database::session::{Blocks, DbResult, Insert, Merging, at_row};

impl Sqlite {
    pub(super) fn merge(
        &mut self,
        insert: &Insert<'_>,
        merging: &Merging,
        blocks: Blocks<'_>,
    ) -> DbResult<()> {
        let engine = Engine::Sqlite;
        let look_up = merging.newest_by.map(|(column, _)| (column, insert.select(engine, column)));
        let (update, add, delete) = (insert.update(engine), insert.insert(engine), insert.delete(engine));
        let mut spellings = Spellings::new(insert);
        for rows in blocks {
            let rows = rows?;
            insert.key_log.iter().try_for_each(|log| log.record(self, insert, &rows))?;
            let (prepare, may_vary) =
                (|step| Prepared::new(&self.connection, step), spellings.may_vary(&rows));
            let mut look_up = look_up
                .as_ref()
                .map(|(column, step)| prepare(step).map(|step| (*column, step)))
                .transpose()?;
            let (mut update, mut add, mut delete) = (prepare(&update)?, prepare(&add)?, prepare(&delete)?);
            for row in 0..rows.table.len {
                let mut finds = |step: &mut Prepared<'_>| -> DbResult<bool> {
                    step.bind(&rows, row)?;
                    Ok(step.run(&rows, row)? || (may_vary && spellings.try_others(step, &rows, row)?))
                };
                let mut may_exist = true;
                if let Some((column, look_up)) = &mut look_up {
                    may_exist = finds(look_up)?;
                    if may_exist && is_newer(&look_up.found, &rows, *column, row)? {
                        continue;
                    }
                }
                let is_deletion = rows.is_deletion(row);
                let is_applied = may_exist && finds(if is_deletion { &mut delete } else { &mut update })?;
                if !is_applied && !is_deletion {
                    add.bind(&rows, row)?;
                    add.run(&rows, row)?;
                }
            }
        }
        Ok(())
    }
}

/// Whether the `stored` version is greater than the one in `column` of `row`.
fn is_newer(stored: &Value, rows: &Rows, column: usize, row: usize) -> DbResult<bool> {
    let (name, values) = &rows.table.columns[column];
    let incoming = values.cell(row);
    let time = match incoming {
        Cell::Date(date) => Some(date.into()),
        Cell::DateTime(time) => Some(time),
        Cell::Timestamp(instant) => Some(instant.utc()),
        Cell::String(text) => Moment::parse(text).map(|moment| moment.utc()),
        _ => None,
    };
    let number = |text: &str| Conversion::to(Type::DECIMAL).text(text).ok();
    // The value may have been put in the form that its column needs.
    let spelt = if let Cell::String(text) = incoming { number(text) } else { None };
    let incoming = spelt.as_ref().map_or(incoming, Cell::from);
    let order = match (stored, time) {
        (Value::Null, _) => Some(Ordering::Less),
        (Value::Text(text), Some(time)) => Moment::parse(text).map(|moment| moment.utc().cmp(&time)),
        (Value::Text(text), None) => number(text).map(|stored| compare((&stored).into(), incoming)),
        (&Value::Integer(stored), None) => Some(compare(Cell::Int(stored), incoming)),
        // A decimal is stored as the double that prints as it does.
        (Value::Real(stored), None) => {
            let printed = number(&stored.to_string());
            Some(compare(printed.as_ref().map_or(Cell::Float(*stored), Cell::from), incoming))
        }
        _ => None,
    };
    order.map(Ordering::is_gt).ok_or_else(|| {
        let stored = if let Value::Text(text) = stored {
            format!("`{}`", excerpt(text))
        } else {
            "of another type".to_owned()
        };
        at_row(
            rows,
            row,
            format_args!(
                "the stored row's `{name}` is {stored}, which `newest_by` cannot compare with the new one"
            ),
        )
    })
}
