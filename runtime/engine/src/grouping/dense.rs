//! A shortcut for int keys that lie close together, as most ids do: a key's number is found by its value, unhashed.

use std::sync::Arc;

use clinker_columns::batch::{Column, Data};
use clinker_columns::cpu;

/// The most places that the list may have for each key and row, which keeps it as small as the hash table.
const MAX_SPREAD: usize = 8;
/// Far enough to cover the latency of memory.
const PREFETCH_ROWS: usize = 64;

/// Remembers the numbers that a hash table has given to ints.
#[derive(Default)]
pub struct DenseNumbers {
    least: i64,
    /// By key, from `least`. Keys that are not known have [`UNKNOWN`](Self::UNKNOWN).
    numbers: Vec<u32>,
}

impl DenseNumbers {
    const UNKNOWN: u32 = u32::MAX;

    pub fn bytes(&self) -> usize {
        size_of_val(&self.numbers[..])
    }

    /// Makes room for `keys`, unless they lie too far apart for a table that has `count` keys. Says whether it did.
    pub fn cover(&mut self, keys: &[i64], count: usize) -> bool {
        let (least, greatest) = extremes(keys);
        let (mut start, mut end) = (i128::from(least), i128::from(greatest) + 1);
        let own = i128::from(self.least)..i128::from(self.least) + self.numbers.len() as i128;
        if own.start <= start && end <= own.end {
            return true;
        }
        if !own.is_empty() {
            // Growing by half as much again keeps the copying linear.
            let spare = self.numbers.len() as i128 / 2;
            start =
                if start < own.start { start.min(own.start - spare).max(i64::MIN.into()) } else { own.start };
            end = if end > own.end { end.max(own.end + spare) } else { own.end };
        }
        if end - start > (MAX_SPREAD * (count + keys.len())) as i128 {
            return false;
        }
        let mut numbers = vec![Self::UNKNOWN; (end - start) as usize];
        if !own.is_empty() {
            numbers[(own.start - start) as usize..][..self.numbers.len()].copy_from_slice(&self.numbers);
        }
        *self = Self { least: start as i64, numbers };
        true
    }

    /// The number of each of `keys`, which it [covers](Self::cover). `insert` numbers those that are not known.
    pub fn numbers(&mut self, keys: &[i64], insert: impl FnOnce(&Column) -> Vec<u32>) -> Vec<u32> {
        let least = self.least;
        let place = move |key: i64| key.wrapping_sub(least) as usize;
        let known = &self.numbers[..];
        let look_up = |(row, &key): (usize, &i64)| {
            keys.get(row + PREFETCH_ROWS)
                .inspect(|&&ahead| cpu::prefetch(known.as_ptr().wrapping_add(place(ahead))));
            known[place(key)]
        };
        let mut numbers: Vec<u32> = keys.iter().enumerate().map(look_up).collect();
        if numbers.contains(&Self::UNKNOWN) {
            let rows: Vec<usize> = (0..keys.len()).filter(|&row| numbers[row] == Self::UNKNOWN).collect();
            let new = insert(&Data::Int(rows.iter().map(|&row| keys[row]).collect()).into());
            for (row, number) in rows.into_iter().zip(new) {
                (numbers[row], self.numbers[place(keys[row])]) = (number, number);
            }
        }
        numbers
    }
}

/// The keys, if they are one column of ints with no null.
pub fn int_keys(columns: &[Arc<Column>]) -> Option<&[i64]> {
    match columns {
        [column] if let Column { data: Data::Int(keys), nulls: None } = &**column => Some(keys),
        _ => None,
    }
}

/// The least and the greatest of some keys.
pub fn extremes(keys: &[i64]) -> (i64, i64) {
    cpu::with_best_simd(
        #[inline(always)]
        || {
            let (mut least, mut greatest) = (i64::MAX, i64::MIN);
            for &key in keys {
                (least, greatest) = (least.min(key), greatest.max(key));
            }
            (least, greatest)
        },
    )
}
