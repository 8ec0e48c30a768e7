//! Sorts batches by byte keys, which follow [`clinker_semantics::order`].

mod batch_sorter;
mod encoder;
#[cfg(test)]
mod tests;
mod top;

use clinker_plan::schema::{NullOrder, SortKey};

pub use batch_sorter::{BatchSorter, SortedBatches};
pub use encoder::KeyEncoder;
pub use top::TopSorter;

use crate::batch::{Batch, Column};

/// The rows that `null_order: drop` leaves, or `None` if it leaves them all.
pub fn undropped_rows(keys: &[SortKey], batch: &Batch) -> Option<Vec<u32>> {
    let dropping = keys.iter().filter(|key| key.nulls == NullOrder::Drop);
    let with_nulls: Vec<&Column> = dropping
        .map(|key| &**batch.column(key.slot))
        .filter(|column| (0..batch.len()).any(|row| column.is_null(row)))
        .collect();
    let stays = |&row: &u32| !with_nulls.iter().any(|column| column.is_null(row as usize));
    (!with_nulls.is_empty()).then(|| (0..batch.len() as u32).filter(stays).collect())
}
