//! An encoded record on its way from a task to the coordinator, with what decides its place in the output.

use clinker_columns::memory::wire::{Reader, put_bytes, put_count};
use clinker_engine::nodes::sink::{OutputId, Records, Shape};
use indexmap::IndexSet;

/// `shape` is its number among the task's.
pub fn put(records: &Records, row: usize, shape: usize, out: &mut Vec<u8>) {
    put_count(shape as u64, out);
    put_count(records.outputs.get(row).map_or(0, |output| u64::from(output.0) + 1), out);
    put_bytes(if records.groups.is_empty() { &[] } else { records.groups.row(row) }, out);
    out.extend_from_slice(records.encoded.row(row));
}

/// Makes [`Records`] of what [`put`] wrote.
#[derive(Default)]
pub struct RecordsBuilder {
    pub records: Records,
    /// The partition and the number there of each of their shapes.
    shapes: IndexSet<(usize, usize)>,
    latest: Option<((usize, usize), u32)>,
}

impl RecordsBuilder {
    /// `shapes` are those of the task of `partition`.
    pub fn add(&mut self, partition: usize, shapes: &[Shape], payload: &[u8]) {
        let (mut input, records) = (Reader(payload), &mut self.records);
        let shape = (partition, input.size());
        let (_, place) =
            *self.latest.insert(self.latest.filter(|(latest, _)| *latest == shape).unwrap_or_else(|| {
                let (place, is_new) = self.shapes.insert_full(shape);
                records.shapes.extend(is_new.then(|| shapes[shape.1].clone()));
                (shape, place as u32)
            }));
        records.shape_of.push(place);
        records.outputs.extend(input.count().checked_sub(1).map(|output| OutputId(output as u32)));
        records.groups.push(input.bytes());
        records.encoded.push(input.0);
    }
}
