//! The keys that are in memory. An entry has only eight bytes, so that a new key costs one cache miss and no more.

use super::{HashedKeys, Record, range_of};
use crate::cpu::prefetch;
use crate::error::Result;
use crate::memory::make_room;
use crate::memory::wire::Reader;

/// Records lie in chunks of this size, which never move. A longer record has one to itself.
const CHUNK_BYTES: usize = 1 << OFFSET_BITS;
const OFFSET_BITS: u32 = 18;
/// Half of those that an entry can number. No one batch of keys fills the other half.
const MOST_CHUNKS: usize = 1 << (31 - OFFSET_BITS);
/// The most that the two lengths of a record take.
const LENGTH_BYTES: usize = 10;
const FIRST_CAPACITY: usize = 1 << 6;
/// Far enough to cover the latency of memory.
const PREFETCH_ROWS: usize = 16;

/// A hash table of records.
pub struct Table {
    /// Open addressing, a power of two long and at most three quarters full. An entry is zero, or the upper half of a
    /// hash above one more than the place of a record.
    entries: Vec<u64>,
    len: usize,
    chunks: Vec<Vec<u8>>,
    /// The length of all the chunks but the last.
    closed_bytes: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self { entries: vec![0; FIRST_CAPACITY], len: 0, chunks: vec![Vec::new()], closed_bytes: 0 }
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn record_bytes(&self) -> usize {
        self.closed_bytes + self.chunks.last().map_or(0, Vec::len)
    }

    /// Whether it must take no further batch.
    pub fn is_full(&self) -> bool {
        self.chunks.len() >= MOST_CHUNKS
    }

    /// The most memory that it takes while `keys` are added, apart from their values.
    pub fn bytes_with(&self, keys: &HashedKeys) -> usize {
        let grown = Some(capacity_for(self.len + keys.len())).filter(|&grown| grown > self.entries.len());
        (self.entries.len() + grown.unwrap_or(0)) * size_of::<u64>() + self.record_bytes() + keys.bytes.len()
    }

    /// Makes room for `count` more entries.
    pub fn reserve(&mut self, count: usize) {
        let capacity = capacity_for(self.len + count);
        if capacity <= self.entries.len() {
            return;
        }
        // Zeros that are really written, since a fresh page that is read first faults twice.
        let mut larger = Vec::new();
        make_room(&mut larger, capacity);
        larger.resize(capacity, std::hint::black_box(0));
        // Entries lie nearly in the order of their hashes, so both tables are passed from start to end.
        for &entry in self.entries.iter().filter(|&&entry| entry != 0) {
            let mut index = range_of(entry, capacity);
            while larger[index] != 0 {
                index = (index + 1) & (capacity - 1);
            }
            larger[index] = entry;
        }
        self.entries = larger;
    }

    /// Asks for the memory that later keys will need: the entry of one, and the likely record of a nearer one.
    #[inline]
    pub fn look_ahead(&self, keys: &HashedKeys, position: usize) {
        if position + 2 * PREFETCH_ROWS < keys.len() {
            prefetch(&self.entries[range_of(keys.hash(position + 2 * PREFETCH_ROWS), self.entries.len())]);
            let hash = keys.hash(position + PREFETCH_ROWS);
            for &entry in self.entries[range_of(hash, self.entries.len())..].iter().take(2) {
                if entry != 0 && entry >> 32 == hash >> 32 {
                    prefetch(self.record(entry).as_ptr());
                }
            }
        }
    }

    /// The value of `key`, or else the free entry where it belongs.
    #[inline]
    pub fn search(&self, key: &[u8], hash: u64) -> Result<&[u8], usize> {
        let mut index = range_of(hash, self.entries.len());
        loop {
            let entry = self.entries[index];
            if entry == 0 {
                return Err(index);
            }
            if entry >> 32 == hash >> 32 {
                let record = Record::read(&mut Reader(self.record(entry)));
                if record.key == key {
                    return Ok(record.value);
                }
            }
            index = (index + 1) & (self.entries.len() - 1);
        }
    }

    /// Fills the `free` entry that a search for `key` gave.
    #[inline]
    pub fn insert(&mut self, free: usize, key: &[u8], hash: u64, value: &[u8]) {
        let bytes = key.len() + value.len() + LENGTH_BYTES;
        let mut last = self.chunks.len() - 1;
        if self.chunks[last].len() + bytes > CHUNK_BYTES {
            self.closed_bytes += self.chunks[last].len();
            self.chunks.push(Vec::with_capacity(bytes.max(CHUNK_BYTES)));
            last += 1;
        }
        let place = last << OFFSET_BITS | self.chunks[last].len();
        let place = u32::try_from(place + 1).expect("a full table is spilled before the next batch");
        self.entries[free] = hash >> 32 << 32 | u64::from(place);
        self.len += 1;
        Record { key, value }.put(&mut self.chunks[last]);
    }

    /// Gives `take` bytes that begin with each record, in the order of the upper halves of their hashes.
    pub fn drain(mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.entries.retain(|&entry| entry != 0);
        self.entries.sort_unstable();
        self.entries.iter().enumerate().try_for_each(|(index, &entry)| {
            self.entries.get(index + PREFETCH_ROWS).inspect(|&&ahead| prefetch(self.record(ahead).as_ptr()));
            take(self.record(entry))
        })
    }

    /// Bytes that begin with the record of `entry`.
    #[inline]
    fn record(&self, entry: u64) -> &[u8] {
        let place = (entry as u32 - 1) as usize;
        &self.chunks[place >> OFFSET_BITS][place % CHUNK_BYTES..]
    }
}

fn capacity_for(count: usize) -> usize {
    (count + count / 3 + 1).next_power_of_two()
}
