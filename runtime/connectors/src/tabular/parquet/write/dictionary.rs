//! The distinct values of a column chunk, numbered in the order in which they came.

use std::hash::BuildHasher;

use clinker_columns::cpu::bytes_equal;
use foldhash::fast::RandomState;
use parquet::basic::Type as Physical;

use super::extremes::Extremes;
use super::values::{ValueBuffer, put_bytes, put_word};

/// The lowest byte of the tag of a byte array that is too long to lie in its tag. That of any other is its length.
const HASHED: u64 = 0xff;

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
        indices.extend(values.byte_arrays().zip(tags).map(|(bytes, tag)| {
            let is_equal = |entry: usize| {
                let (start, end) = self.spans[entry];
                bytes_equal(&self.plain[start as usize..end as usize], bytes)
            };
            let found = self.find(tag, |entry| tag & HASHED != HASHED || is_equal(entry));
            found.unwrap_or_else(|free| {
                put_bytes(bytes, physical, &mut self.plain);
                self.spans.push(((self.plain.len() - bytes.len()) as u32, self.plain.len() as u32));
                extremes.add_bytes(bytes, physical);
                self.add(tag, free)
            })
        }));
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
