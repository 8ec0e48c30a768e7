//! A Bloom filter that sets four bits of one word for each key, and can give up memory at the price of precision.

use super::{HashedKeys, range_of};
use crate::cpu::prefetch;

/// With at least a word for this many keys, it lets through at most about one other key in sixty.
const KEYS_IN_WORD: usize = 6;
const PREFETCH_ROWS: usize = 16;

/// The hashes that a run may have. Its words are a power of two in number.
pub struct Filter(Vec<u64>);

impl Filter {
    /// An empty filter for `count` keys, which takes no more than `bytes_per_key`.
    pub fn new(count: usize, bytes_per_key: f64) -> Self {
        Self(vec![0; words_for(count, bytes_per_key)])
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    #[inline]
    pub fn add(&mut self, hash: u64) {
        let word = range_of(hash, self.0.len());
        self.0[word] |= bits(hash);
    }

    /// Joins neighbouring words until its `count` keys take no more than `bytes_per_key`.
    pub fn shrink(&mut self, count: usize, bytes_per_key: f64) {
        let joined = self.0.len() / words_for(count, bytes_per_key);
        if joined > 1 {
            self.0 =
                self.0.chunks(joined).map(|words| words.iter().fold(0, |all, word| all | word)).collect();
        }
    }

    /// The positions of the `keys` that may have been added.
    pub fn admitted(&self, keys: &HashedKeys) -> Vec<usize> {
        let word = |position| &self.0[range_of(keys.hash(position), self.0.len())];
        let admits = |&position: &usize| {
            prefetch(word((position + PREFETCH_ROWS).min(keys.len() - 1)));
            bits(keys.hash(position)) & !word(position) == 0
        };
        (0..keys.len()).filter(admits).collect()
    }
}

fn words_for(count: usize, bytes_per_key: f64) -> usize {
    let most = (count as f64 * bytes_per_key) as usize / size_of::<u64>();
    (count / KEYS_IN_WORD).next_power_of_two().min(1 << most.max(1).ilog2())
}

#[inline]
fn bits(hash: u64) -> u64 {
    [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63))
}
