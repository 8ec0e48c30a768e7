//! Puts the rows of one bucket into their partitions by sorting their numbers.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, Data};
use clinker_plan::Slot;
use clinker_plan::schema::SortKey;

use crate::grouping::{Bucket, KeyTable, Keys, Stretch, unknown_origins};

/// The partitions of `bucket`, whose first `keys` columns choose one, and the row of the bucket at each position.
pub fn partitioned(bucket: Bucket<'_>, keys: usize, order: &[SortKey]) -> (Stretch, Vec<u32>) {
    let batch =
        Batch { columns: bucket.columns, carried: Carried::default(), origins: unknown_origins(bucket.len) };
    let mut table = KeyTable::default();
    let groups = table.insert(&Keys::of_slots(&batch, (0..keys as u32).map(Slot)));
    let mut bounds = vec![0; table.count() + 1];
    drop(table);
    groups.iter().for_each(|&group| bounds[group as usize + 1] += 1);
    (1..bounds.len()).for_each(|group| bounds[group] += bounds[group - 1]);

    let keys = sort_keys(&batch, order);
    let (mut entries, mut next) = (vec![(0, 0); groups.len()], bounds.clone());
    for (row, &group) in groups.iter().enumerate() {
        entries[next[group as usize]] = (keys.head(row), row);
        next[group as usize] += 1;
    }
    for group in bounds.windows(2) {
        entries[group[0]..group[1]].sort_unstable_by(|&(head, row), &(other_head, other)| {
            head.cmp(&other_head).then_with(|| (keys.get(row), row).cmp(&(keys.get(other), other)))
        });
    }
    let rows: Vec<u32> = entries.iter().map(|&(_, row)| row as u32).collect();
    (Stretch::resident(batch.take(&rows), bounds), rows)
}

/// Keys that order the rows of this one batch. Floats stand as ints, whose keys are much quicker to write.
fn sort_keys(batch: &Batch, order: &[SortKey]) -> Keys {
    let mut batch = batch.clone();
    for key in order {
        let column = &mut batch.columns[key.slot.index()];
        if let Data::Float(values) = &column.data {
            let ints = values.iter().map(|&value| (ordered_bits(value) ^ (1 << 63)) as i64).collect();
            *column = Arc::new(Column { data: Data::Int(ints), nulls: column.nulls.clone() });
        }
    }
    Keys::sorting(&batch, order)
}

/// A number that orders floats as their keys do. Both zeros are one value, and NaN is the greatest.
#[inline]
pub fn ordered_bits(value: f64) -> u64 {
    match (value + 0.0).to_bits() {
        _ if value.is_nan() => u64::MAX,
        bits if value < 0.0 => !bits,
        bits => bits | 1 << 63,
    }
}
