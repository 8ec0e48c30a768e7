//! The keys of `distinct`, as bytes that are equal when the values are. They are made outside the block's turn.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::memory::HashedKeys;
use clinker_columns::order::KeyEncoder;
use clinker_plan::{Cell, Field};
use clinker_semantics::order::write_key;

/// Keys made of `columns`, of which there is at least one.
pub fn of_values(columns: &[Arc<Column>]) -> HashedKeys {
    let encoder = KeyEncoder::ascending(&columns.iter().map(|column| &**column).collect::<Vec<_>>());
    HashedKeys::new(0..columns[0].len(), |position, out| encoder.write(position, out))
}

/// Keys made of every input column. The order of the carried ones plays no part.
pub fn of_records(batch: &Batch, input: &[Field], rows: &[u32]) -> HashedKeys {
    let known = input.iter().zip(&batch.columns).filter(|(field, _)| !field.hidden);
    let encoder = KeyEncoder::ascending(&known.map(|(_, column)| &**column).collect::<Vec<_>>());
    let mut carried: Vec<(&str, Cell<'_>)> = Vec::new();
    HashedKeys::new(rows.iter().map(|&row| row as usize), |row, out| {
        encoder.write(row, out);
        if batch.carried.is_empty() {
            return;
        }
        match &batch.carried {
            Carried::Columns(all) => carried.extend(all.iter().map(|(name, each)| (&**name, each.cell(row)))),
            Carried::Rows(all) => {
                carried.extend(all[row].iter().map(|(name, value)| (&**name, value.into())))
            }
        }
        carried.sort_by_key(|&(name, _)| name);
        for (name, cell) in carried.drain(..) {
            write_key(Cell::String(name), out);
            write_key(cell, out);
        }
    })
}
