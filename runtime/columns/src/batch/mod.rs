//! Records in columns: the unit that flows between nodes.

mod builder;
mod carried;
mod column;
mod decimals;
mod mixed;
mod origin;
mod slicing;
mod text;

use std::sync::Arc;

use clinker_plan::{Schema, Slot, Value, hidden};

pub use builder::ColumnBuilder;
pub use carried::{Carried, Fields};
pub use column::{Column, Data, column_of_numbers, number, numbers};
pub use decimals::Decimals;
pub use mixed::{MixedValues, NO_ROW, Parts};
pub use origin::{FileId, RowOrigin, RowOrigins, View};
pub use slicing::value_bytes;
pub use text::{Buffer, TextRange, Texts, TextsBuilder};

/// Some records, in order. Every row is live: dropping rows is a [`take`](Self::take).
#[derive(Clone, Debug)]
pub struct Batch {
    /// The known columns, by slot.
    pub columns: Vec<Arc<Column>>,
    pub carried: Carried,
    pub origins: RowOrigins,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn column(&self, slot: Slot) -> &Arc<Column> {
        &self.columns[slot.index()]
    }

    /// The given rows, which may repeat and come in any order. Text is shared, not copied.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            columns: self.columns.iter().map(|column| Arc::new(column.take(rows))).collect(),
            carried: self.carried.take(rows),
            origins: self.origins.take(rows),
        }
    }

    /// Like [`take`](Self::take) for strictly ascending rows, and free when they are all the rows.
    pub fn keep(self, rows: &[u32]) -> Self {
        if rows.len() == self.len() { self } else { self.take(rows) }
    }

    /// A new batch of `(batch, row)` picks from batches of one schema. It shares no text with them.
    pub fn gather(batches: &[&Self], picks: &[(u32, u32)]) -> Self {
        let width = batches.first().map_or(0, |batch| batch.columns.len());
        let column = |slot: usize| {
            let parts: Vec<&Column> = batches.iter().map(|batch| &*batch.columns[slot]).collect();
            Arc::new(Column::gather(&parts, picks))
        };
        let carried: Vec<&Carried> = batches.iter().map(|batch| &batch.carried).collect();
        Self {
            columns: (0..width).map(column).collect(),
            carried: Carried::gather(&carried, picks),
            origins: picks
                .iter()
                .map(|&(batch, row)| batches[batch as usize].origins.get(row as usize))
                .collect(),
        }
    }

    /// One record for a dead letter: the known columns, those of its correlation among them, then the carried ones.
    pub fn record(&self, schema: &Schema, row: usize) -> Fields {
        let shown = schema.slots().filter(|(_, field)| !field.hidden || hidden::is_correlation(&field.name));
        let known = shown.map(|(slot, field)| (field.name.clone(), self.column(slot).value(row)));
        known.chain(self.carried.fields(row)).collect()
    }
}

/// `width` columns of `len` nulls, which share one allocation.
pub fn null_columns(width: usize, len: usize) -> Vec<Arc<Column>> {
    let nulls = Arc::new(Column::constant(Value::Null, len));
    vec![nulls; width]
}

fn take<T: Clone>(values: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|&row| values[row as usize].clone()).collect()
}

/// The items whose flag is set, and the others. It has no branch, since flags from data defeat prediction.
pub fn partition(items: &[u32], flags: &[bool]) -> (Vec<u32>, Vec<u32>) {
    let (mut yes, mut no) = (vec![0; items.len()], vec![0; items.len()]);
    let mut count = 0;
    for (index, (&item, &flag)) in items.iter().zip(flags).enumerate() {
        yes[count] = item;
        no[index - count] = item;
        count += usize::from(flag);
    }
    yes.truncate(count);
    no.truncate(items.len() - count);
    (yes, no)
}

/// The items whose flag is set. Flags are taken 64 at a time, so that the cost follows the number that are set.
pub fn flagged(items: &[u32], flags: &[bool]) -> Vec<u32> {
    /// Multiplying by this gathers the lowest bit of each byte in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut kept = Vec::with_capacity(items.len());
    let ((item_chunks, last_items), (flag_chunks, last_flags)) =
        (items.as_chunks::<64>(), flags.as_chunks::<64>());
    for (items, flags) in item_chunks.iter().zip(flag_chunks) {
        let bits = |eight: &[bool; 8]| u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(GATHER) >> 56;
        let mut mask: u64 = flags.as_chunks().0.iter().rev().fold(0, |mask, eight| mask << 8 | bits(eight));
        kept.extend((0..mask.count_ones()).map(|_| {
            let item = items[mask.trailing_zeros() as usize % 64];
            mask &= mask - 1;
            item
        }));
    }
    kept.extend(last_items.iter().zip(last_flags).filter_map(|(&item, &flag)| flag.then_some(item)));
    kept
}
