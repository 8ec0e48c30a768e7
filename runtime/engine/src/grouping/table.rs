//! A hash table that numbers keys in the order in which it first meets them.
//!
//! A short key lies in its entry, so that finding it costs one cache miss, and that miss is asked for some rows
//! ahead.

use std::hash::BuildHasher;

use clinker_columns::cpu::{bytes_equal, prefetch};
use clinker_columns::memory::make_room;
use foldhash::fast::RandomState;

use super::Keys;
use super::dense::DenseNumbers;

/// The longest key that an entry holds beside its length.
const INLINE: usize = 11;
/// In place of the length, where the entry holds the hash of a longer key.
const HASHED: u128 = 0xff;
const FIRST_CAPACITY: usize = 1 << 6;
/// A table of fewer keys stays in the nearest caches.
const CACHED_KEYS: usize = 2048;
/// Far enough to cover the latency of memory.
const PREFETCH_ROWS: usize = 16;

/// Gives each distinct key the next number.
pub struct KeyTable {
    /// Open addressing, a power of two long and at most two thirds full. An entry is zero, or a tag of 96 bits
    /// above one more than the key's number.
    entries: Vec<u128>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Seeded afresh, so that no input can be made to collide. No output depends on it.
    hasher: RandomState,
    dense: DenseNumbers,
}

impl Default for KeyTable {
    fn default() -> Self {
        let (bytes, ends, hasher, dense) = Default::default();
        Self { entries: vec![0; FIRST_CAPACITY], bytes, ends, hasher, dense }
    }
}

impl KeyTable {
    pub const ABSENT: u32 = u32::MAX;

    /// A table that need not grow until it has `count` keys.
    pub fn with_capacity(count: usize) -> Self {
        let mut table = Self::default();
        table.make_room(count);
        table
    }

    /// The memory that the entries for `count` keys take.
    pub fn entry_bytes(count: usize) -> usize {
        capacity_for(count) * size_of::<u128>()
    }

    /// How many keys it has.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn key(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    /// The memory that its keys take.
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.dense.bytes() + self.count() * (size_of::<usize>() + 2 * size_of::<u128>())
    }

    pub fn clear(&mut self) {
        self.entries.fill(0);
        self.bytes.clear();
        self.ends.clear();
        self.dense = DenseNumbers::default();
    }

    /// The number of each key. Those that are new get the next ones.
    pub fn insert(&mut self, keys: &Keys) -> Vec<u32> {
        self.make_room(self.count() + keys.count());
        let (count, bytes) = (self.count() + keys.count(), self.bytes.len() + keys.bytes());
        make_room(&mut self.ends, count);
        make_room(&mut self.bytes, bytes);
        let probes = self.probes(keys);
        let known = self.find_long(keys, &probes);
        let insert =
            |row| match known.get(row).copied().flatten().map_or_else(|| self.search(keys, &probes, row), Ok)
            {
                Ok(number) => number,
                Err(free) => {
                    self.bytes.extend_from_slice(keys.get(row));
                    self.ends.push(self.bytes.len());
                    self.entries[free] = probes[row].0 << 32 | self.count() as u128;
                    self.count() as u32 - 1
                }
            };
        (0..keys.count()).map(insert).collect()
    }

    /// As [`insert`](Self::insert), for one or more ints. `None` if they lie too far apart for the shortcut.
    pub(super) fn insert_dense(&mut self, keys: &[i64]) -> Option<Vec<u32>> {
        let mut dense = std::mem::take(&mut self.dense);
        let numbers = dense
            .cover(keys, self.count())
            .then(|| dense.numbers(keys, |new| self.insert(&Keys::new(&[new], new.len()))));
        self.dense = dense;
        numbers
    }

    /// The number of each key, or [`ABSENT`](Self::ABSENT).
    pub fn find(&self, keys: &Keys) -> Vec<u32> {
        let probes = self.probes(keys);
        let known = self.find_long(keys, &probes);
        let find = |row| known.get(row).copied().flatten().or_else(|| self.search(keys, &probes, row).ok());
        (0..keys.count()).map(|row| find(row).unwrap_or(Self::ABSENT)).collect()
    }

    /// The numbers of most of the keys that it has, or nothing if the first is short or the table small. A long key
    /// costs three cache misses in a row, so each of those is taken in a loop of its own, which waits for many at once.
    fn find_long(&self, keys: &Keys, probes: &[(u128, usize)]) -> Vec<Option<u32>> {
        if self.count() < CACHED_KEYS || probes.first().is_none_or(|(tag, _)| tag & 0xff != HASHED) {
            return Vec::new();
        }
        let mut found: Vec<_> =
            (0..probes.len()).map(|row| self.search_by(probes, row, |_| true).ok()).collect();
        let held: Vec<&[u8]> = found.iter().map(|number| self.key(number.unwrap_or(0) as usize)).collect();
        for (row, number) in found.iter_mut().enumerate() {
            held.get(row + PREFETCH_ROWS).inspect(|ahead| prefetch(ahead.as_ptr()));
            number.take_if(|_| !bytes_equal(held[row], keys.get(row)));
        }
        found
    }

    /// Each key's tag, and where the search for it starts.
    fn probes(&self, keys: &Keys) -> Vec<(u128, usize)> {
        let probe = |row| {
            let tag = match keys.load(row) {
                (head, len @ ..=INLINE) => (head & ((1 << (8 * len)) - 1)) << 8 | len as u128,
                _ => u128::from(self.hasher.hash_one(keys.get(row))) << 8 | HASHED,
            };
            (tag, self.home(tag))
        };
        (0..keys.count()).map(probe).collect()
    }

    #[inline]
    fn home(&self, tag: u128) -> usize {
        self.hasher.hash_one(tag) as usize & (self.entries.len() - 1)
    }

    /// The key's number, or else the free entry where it belongs.
    #[inline(always)]
    fn search(&self, keys: &Keys, probes: &[(u128, usize)], row: usize) -> Result<u32, usize> {
        self.search_by(probes, row, |number| bytes_equal(self.key(number as usize), keys.get(row)))
    }

    /// `is_equal` says whether the long key with this number and the right hash is the one that is sought.
    #[inline(always)]
    fn search_by(
        &self,
        probes: &[(u128, usize)],
        row: usize,
        is_equal: impl Fn(u32) -> bool,
    ) -> Result<u32, usize> {
        if let Some(&(_, ahead)) = probes.get(row + PREFETCH_ROWS) {
            prefetch(&self.entries[ahead]);
        }
        let (tag, mut index) = probes[row];
        loop {
            let entry = self.entries[index];
            let Some(number) = (entry as u32).checked_sub(1) else { return Err(index) };
            if entry >> 32 == tag && (tag & 0xff != HASHED || is_equal(number)) {
                return Ok(number);
            }
            index = (index + 1) & (self.entries.len() - 1);
        }
    }

    fn make_room(&mut self, count: usize) {
        let capacity = capacity_for(count);
        if capacity <= self.entries.len() {
            return;
        }
        // Zeros that are really written. A fresh page that is read first faults twice, and the second fault
        // interrupts every other thread.
        let mut empty = Vec::new();
        make_room(&mut empty, capacity);
        empty.resize(capacity, std::hint::black_box(0));
        for entry in std::mem::replace(&mut self.entries, empty) {
            if entry != 0 {
                let mut index = self.home(entry >> 32);
                while self.entries[index] != 0 {
                    index = (index + 1) & (capacity - 1);
                }
                self.entries[index] = entry;
            }
        }
    }
}

fn capacity_for(count: usize) -> usize {
    (count + count / 2 + 1).next_power_of_two()
}
