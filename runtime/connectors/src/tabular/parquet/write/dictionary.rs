//! The distinct values of a column chunk, numbered in the order in which they came.

use std::hash::BuildHasher;

use clinker_columns::cpu::{bytes_equal, prefetch};
use foldhash::fast::RandomState;
use parquet::basic::Type as Physical;

use super::extremes::Extremes;
use super::values::{ValueBuffer, put_bytes, put_word};

/// The lowest byte of the tag of a byte array that is too long to lie in its tag. That of any other is its length.
const HASHED: u64 = 0xff;
/// A table of fewer entries stays in the nearest caches.
const CACHED_ENTRIES: usize = 2048;
/// Far enough to cover the latency of memory.
const PREFETCH_ROWS: usize = 16;

/// A hash table that is small enough to stay in the cache, and compares most values as one word.
#[derive(Default)]
pub struct Dictionary {
    /// Open addressing, a power of two long and at most half full. A slot is zero, or one more than an entry's number.
    slots: Vec<u32>,
    /// For each entry: the bits of a number, a short byte array, or the hash of a longer one.
    tags: Vec<u64>,
    /// Where each byte array starts and ends in `plain`.
    spans: Vec<(u32, u32)>,
    /// The entries as their page holds them.
    pub plain: Vec<u8>,
    /// Seeded afresh, so that no input can be made to collide. No output depends on it.
    hasher: RandomState,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    /// Appends the index of each of `values`. Each new byte array is shown to `extremes`.
    pub fn index(
        &mut self,
        values: &ValueBuffer,
        physical: Physical,
        indices: &mut Vec<u32>,
        extremes: &mut Extremes,
    ) {
        self.make_room(self.len() + values.len());
        let mut tags = Vec::with_capacity(values.len());
        values.words(|word| tags.push(word));
        indices.extend(tags.iter().map(|&word| {
            self.find(word, |_| true).unwrap_or_else(|free| {
                put_word(word, physical, &mut self.plain);
                self.add(word, free)
            })
        }));
        let tag = |(bytes, head): (&[u8], u64)| match bytes.len() {
            len @ ..8 => (head & ((1 << (8 * len)) - 1)) << 8 | len as u64,
            _ => self.hasher.hash_one(bytes) | HASHED,
        };
        let tags: Vec<u64> = values.byte_arrays().zip(values.heads()).map(tag).collect();
        let guesses = self.guesses(&tags);
        indices.extend(values.byte_arrays().zip(tags).enumerate().map(|(row, (bytes, tag))| {
            let holds =
                |(start, end): (u32, u32)| bytes_equal(&self.plain[start as usize..end as usize], bytes);
            if let Some(Some((_, ahead))) = guesses.get(row + PREFETCH_ROWS) {
                prefetch(self.plain.as_ptr().wrapping_add(ahead.0 as usize));
            }
            if let Some(&Some((entry, span))) = guesses.get(row)
                && holds(span)
            {
                return entry;
            }
            let is_equal = |entry: usize| holds(self.spans[entry]);
            let found = self.find(tag, |entry| tag & HASHED != HASHED || is_equal(entry));
            found.unwrap_or_else(|free| {
                put_bytes(bytes, physical, &mut self.plain);
                self.spans.push(((self.plain.len() - bytes.len()) as u32, self.plain.len() as u32));
                extremes.add_bytes(bytes, physical);
                self.add(tag, free)
            })
        }));
    }

    /// The entry that each byte array probably has, and its span; or nothing if they are short or the table is small. A long
    /// one costs four cache misses in a row, so each of those is taken in a loop of its own, which waits for many at once.
    fn guesses(&self, tags: &[u64]) -> Vec<Option<(u32, (u32, u32))>> {
        if self.len() < CACHED_ENTRIES || tags.first().is_none_or(|tag| tag & HASHED != HASHED) {
            return Vec::new();
        }
        let home = |tag: &u64| self.slots[self.hasher.hash_one(tag) as usize & (self.slots.len() - 1)];
        let firsts = Vec::from_iter(tags.iter().map(home));
        let find = |(row, &tag): (usize, &u64)| {
            if let Some(ahead) = firsts.get(row + PREFETCH_ROWS) {
                let entry = ahead.saturating_sub(1) as usize;
                prefetch(&self.tags[entry]);
                prefetch(&self.spans[entry]);
            }
            self.find(tag, |_| true).ok().map(|entry| (entry, self.spans[entry as usize]))
        };
        tags.iter().enumerate().map(find).collect()
    }

    /// The number of the entry that has `tag` and passes `is_equal`, or else the free slot where it belongs.
    #[inline(always)]
    fn find(&self, tag: u64, is_equal: impl Fn(usize) -> bool) -> Result<u32, usize> {
        let mut at = self.hasher.hash_one(tag) as usize;
        loop {
            at &= self.slots.len() - 1;
            let Some(entry) = self.slots[at].checked_sub(1) else { return Err(at) };
            if self.tags[entry as usize] == tag && is_equal(entry as usize) {
                return Ok(entry);
            }
            at += 1;
        }
    }

    fn add(&mut self, tag: u64, free: usize) -> u32 {
        self.tags.push(tag);
        self.slots[free] = self.tags.len() as u32;
        self.slots[free] - 1
    }

    fn make_room(&mut self, entries: usize) {
        if 2 * entries > self.slots.len() {
            self.slots = vec![0; (4 * entries).next_power_of_two()];
            for entry in 0..self.len() {
                let free = self.find(self.tags[entry], |_| false).expect_err("no entry is accepted");
                self.slots[free] = entry as u32 + 1;
            }
        }
    }
}
