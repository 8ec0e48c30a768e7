//! A map from keys to bytes that keeps to its share of memory, and still answers each batch of keys at once.
//!
//! The latest keys are in a hash `table`. When that has no more room it is written to disk as a `run`, and runs of
//! one size are merged, so that their number grows with the logarithm of the keys'. Each run has a Bloom `filter`,
//! which spares nearly every new key a read.

mod filter;
mod run;
mod table;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use self::filter::Filter;
use self::run::{Run, RunWriter};
use self::table::Table;
use super::wire::Reader;
use super::{Holder, Memory, Reservation};
use crate::error::Result;

/// Seeded afresh by each process, so that no input can be made to collide. No output depends on it.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// However low the memory limit, the table may hold this much, and so may the filters.
const SMALLEST_ROOM: usize = 128 << 10;
/// This many runs of one level are merged into one of the next.
const MERGED_RUNS: usize = 4;

/// Some keys, with their hashes.
#[derive(Default)]
pub struct HashedKeys {
    bytes: Vec<u8>,
    /// Where each key ends, and its hash.
    entries: Vec<(usize, u64)>,
}

impl HashedKeys {
    /// A key for each of `items`: what `write` appends for it.
    pub fn new<T>(items: impl Iterator<Item = T>, mut write: impl FnMut(T, &mut Vec<u8>)) -> Self {
        let count = items.size_hint().0;
        let (mut bytes, mut entries) = (Vec::with_capacity(count * 16), Vec::with_capacity(count));
        for item in items {
            write(item, &mut bytes);
            entries.push((bytes.len(), 0));
        }
        // A key that was only just written could not yet be loaded whole.
        let (hasher, mut start) = (&*HASHER, 0);
        for (end, hash) in &mut entries {
            *hash = hasher.hash_one(&bytes[std::mem::replace(&mut start, *end)..*end]);
        }
        Self { bytes, entries }
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn hash(&self, position: usize) -> u64 {
        self.entries[position].1
    }

    #[inline]
    fn key(&self, position: usize) -> &[u8] {
        let start = position.checked_sub(1).map_or(0, |before| self.entries[before].0);
        &self.bytes[start..self.entries[position].0]
    }
}

/// Keeps the first value that each key is given.
pub struct KeyMap {
    memory: Memory,
    holder: Holder,
    table: Table,
    /// No two have a key in common, and their levels never ascend.
    runs: Vec<Run>,
    reservation: Option<Reservation>,
}

impl KeyMap {
    /// A map that keeps no more in memory than `holder` may have.
    pub fn new(memory: &Memory, holder: Holder) -> Self {
        Self { memory: memory.clone(), holder, table: Table::default(), runs: Vec::new(), reservation: None }
    }

    /// Adds each of `keys` that is new, with the bytes that `value` appends for its position. For any other, `found`
    /// gets its position and the value that it has. Those calls come in no promised order.
    pub fn insert(
        &mut self,
        keys: &HashedKeys,
        mut value: impl FnMut(usize, &mut Vec<u8>),
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        self.make_room(keys)?;
        let is_spilled = self.search_runs(keys, &mut found)?;
        let mut bytes = Vec::new();
        for position in 0..keys.len() {
            self.table.look_ahead(keys, position);
            if is_spilled.get(position) == Some(&true) {
                continue;
            }
            let (key, hash) = (keys.key(position), keys.hash(position));
            match self.table.search(key, hash) {
                Ok(stored) => found(position, stored),
                Err(free) => {
                    bytes.clear();
                    value(position, &mut bytes);
                    self.table.insert(free, key, hash, &bytes);
                }
            }
        }
        Ok(())
    }

    /// Gives `found` the position and the value of each of `keys` that it has, in no promised order.
    pub fn find(&self, keys: &HashedKeys, mut found: impl FnMut(usize, &[u8])) -> Result<()> {
        for position in 0..keys.len() {
            self.table.look_ahead(keys, position);
            if let Ok(stored) = self.table.search(keys.key(position), keys.hash(position)) {
                found(position, stored);
            }
        }
        self.search_runs(keys, &mut found).map(drop)
    }

    /// Returns whether a run has each key, or nothing if there is no run.
    fn search_runs(&self, keys: &HashedKeys, found: &mut impl FnMut(usize, &[u8])) -> Result<Vec<bool>> {
        let mut is_found = vec![false; if self.runs.is_empty() { 0 } else { keys.len() }];
        for run in &self.runs {
            let mut likely = run.filter.admitted(keys);
            likely.retain(|&position| !is_found[position]);
            run.search(keys, likely, |position, value| {
                is_found[position] = true;
                found(position, value);
            })?;
        }
        Ok(is_found)
    }

    /// Prepares for all of `keys` being new.
    fn make_room(&mut self, keys: &HashedKeys) -> Result<()> {
        self.reservation = None;
        let needed = |map: &Self| {
            map.table.bytes_with(keys) + map.runs.iter().map(|run| run.filter.bytes()).sum::<usize>()
        };
        let is_refused = || self.holder.try_reserve(needed(self)).is_none();
        if self.table.is_full() || (self.table.record_bytes() > SMALLEST_ROOM && is_refused()) {
            self.spill()?;
        }
        self.table.reserve(keys.len());
        self.reservation = Some(self.holder.reserve(needed(self)));
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let table = std::mem::take(&mut self.table);
        // The filters share half the room by their keys.
        let total = table.len() + self.runs.iter().map(|run| run.count).sum::<usize>();
        let bytes_per_key = (self.holder.share() / 2).max(SMALLEST_ROOM) as f64 / total as f64;
        self.runs.iter_mut().for_each(|run| run.filter.shrink(run.count, bytes_per_key));
        let writer = |count, bytes, level| {
            RunWriter::new(&self.memory, Filter::new(count, bytes_per_key), count, bytes, level)
        };

        let mut run = writer(table.len(), table.record_bytes(), 0);
        table.drain(|record| run.push(Record::read(&mut Reader(record))))?;
        self.runs.push(run.finish()?);
        while let Some(first) = self.runs.len().checked_sub(MERGED_RUNS)
            && self.runs[first].level == self.runs[first + MERGED_RUNS - 1].level
        {
            let mut old = self.runs.split_off(first);
            old.iter_mut().for_each(|run| run.filter = Filter::new(0, 0.0));
            let (count, bytes) =
                old.iter().fold((0, 0), |sums, run| (sums.0 + run.count, sums.1 + run.bytes));
            self.runs.push(writer(count, bytes, old[0].level + 1).merge(&old)?);
        }
        Ok(())
    }
}

/// A key and its value, as they are stored: each after its length.
#[derive(Clone, Copy)]
struct Record<'a> {
    key: &'a [u8],
    value: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    fn read(input: &mut Reader<'a>) -> Self {
        Self { key: input.bytes(), value: input.bytes() }
    }

    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        super::wire::put_bytes(self.key, out);
        super::wire::put_bytes(self.value, out);
    }

    fn hash(self) -> u64 {
        HASHER.hash_one(self.key)
    }
}

/// Which of `count` equal ranges of hashes has `hash`. It depends on the upper 32 bits alone, and ascends with them.
#[inline]
fn range_of(hash: u64, count: usize) -> usize {
    (((hash >> 32) * count as u64) >> 32) as usize
}
