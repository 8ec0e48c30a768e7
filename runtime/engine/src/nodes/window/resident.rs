//! Puts the rows of one bucket into their partitions by sorting their numbers.

use clinker_columns::batch::{Batch, Carried};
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

    let keys = Keys::sorting(&batch, order);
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
