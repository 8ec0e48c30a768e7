//! The keys of `distinct`, as bytes that are equal when the values are. They are made outside the block's turn.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::order::KeyEncoder;
use clinker_plan::{Cell, Field};
use clinker_semantics::order::write_key;
use foldhash::quality::RandomState;

/// Seeded afresh by each process, so that no input can be made to collide. No output depends on it.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// The key of each of some rows, with its hash.
#[derive(Default)]
pub struct DistinctKeys {
    bytes: Vec<u8>,
    /// Where each key ends, and its hash.
    entries: Vec<(usize, u64)>,
}

impl DistinctKeys {
    /// Keys made of `columns`, of which there is at least one.
    pub fn of_values(columns: &[Arc<Column>]) -> Self {
        let encoder = KeyEncoder::ascending(&columns.iter().map(|column| &**column).collect::<Vec<_>>());
        Self::build(0..columns[0].len(), |position, out| encoder.write(position, out))
    }

    /// Keys made of every input column. The order of the carried ones plays no part.
    pub fn of_records(batch: &Batch, input: &[Field], rows: &[u32]) -> Self {
        let known: Vec<_> = input
            .iter()
            .zip(&batch.columns)
            .filter(|(field, _)| !field.hidden)
            .map(|(_, column)| &**column)
            .collect();
        let encoder = KeyEncoder::ascending(&known);
        let mut carried: Vec<(&str, Cell<'_>)> = Vec::new();
        Self::build(rows.iter().map(|&row| row as usize), |row, out| {
            encoder.write(row, out);
            if batch.carried.is_empty() {
                return;
            }
            match &batch.carried {
                Carried::Columns(all) => {
                    carried.extend(all.iter().map(|(name, each)| (&**name, each.cell(row))))
                }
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

    fn build(indexes: impl Iterator<Item = usize>, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let (mut keys, hasher) = (Self::default(), &*HASHER);
        for index in indexes {
            let start = keys.bytes.len();
            write(index, &mut keys.bytes);
            keys.entries.push((keys.bytes.len(), hasher.hash_one(&keys.bytes[start..])));
        }
        keys
    }

    #[inline]
    pub fn hash(&self, position: usize) -> u64 {
        self.entries[position].1
    }

    /// A key and its hash.
    #[inline]
    pub fn get(&self, position: usize) -> (&[u8], u64) {
        let start = position.checked_sub(1).map_or(0, |before| self.entries[before].0);
        let (end, hash) = self.entries[position];
        (&self.bytes[start..end], hash)
    }
}
