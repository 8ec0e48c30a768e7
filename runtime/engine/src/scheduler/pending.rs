//! Columns whose surviving rows are not gathered yet, as they pass between fused transforms.

use std::rc::Rc;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_plan::Slot;

/// What a batch still lacks. It has nulls in the place of these columns, and none of these carried ones.
#[derive(Clone, Default)]
pub struct PendingColumns(Vec<Gather>);

/// Columns of one length, and the row of them that each row of the batch is.
#[derive(Clone)]
struct Gather {
    columns: Vec<(Slot, Arc<Column>)>,
    carried: Carried,
    rows: Rc<[u32]>,
}

impl PendingColumns {
    pub fn contains(&self, slot: Slot) -> bool {
        self.0.iter().flat_map(|gather| &gather.columns).any(|(own, _)| *own == slot)
    }

    /// Adds the `rows` of `columns` and of `carried`.
    pub fn add(&mut self, columns: Vec<(Slot, Arc<Column>)>, carried: Carried, rows: &[u32]) {
        if !(columns.is_empty() && carried.is_empty()) {
            self.0.push(Gather { columns, carried, rows: rows.into() });
        }
    }

    /// Forgets the columns that `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(Slot) -> bool) {
        self.0.retain_mut(|gather| {
            gather.columns.retain(|&(slot, _)| keep(slot));
            !(gather.columns.is_empty() && gather.carried.is_empty())
        });
    }

    /// The carried columns, for a caller that drops some.
    pub fn carried_mut(&mut self) -> impl Iterator<Item = &mut Carried> {
        self.0.iter_mut().map(|gather| &mut gather.carried)
    }

    /// Follows a [`Batch::take`] of `rows`.
    pub fn take(&mut self, rows: &[u32]) {
        for gather in &mut self.0 {
            gather.rows = rows.iter().map(|&row| gather.rows[row as usize]).collect();
        }
    }

    /// Puts the columns that are `wanted` into `batch`.
    pub fn gather(&mut self, batch: &mut Batch, wanted: impl Fn(Slot) -> bool) {
        for Gather { columns, rows, .. } in &self.0 {
            for (slot, column) in columns.iter().filter(|(slot, _)| wanted(*slot)) {
                batch.columns[slot.index()] = Arc::new(column.take(rows));
            }
        }
        self.retain(|slot| !wanted(slot));
    }

    /// `batch` with all that it lacks.
    pub fn complete(mut self, mut batch: Batch) -> Batch {
        self.gather(&mut batch, |_| true);
        if let Some(Gather { carried, rows, .. }) = self.0.first() {
            batch.carried = carried.take(rows);
        }
        batch
    }
}
