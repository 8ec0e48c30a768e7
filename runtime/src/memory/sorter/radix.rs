//! Orders entries by byte keys: a most-significant-digit radix sort over eight cached key bytes at a time.
//!
//! A digit is the top of the range that the cached bytes really span, so bytes that a group shares cost no
//! pass. The keys themselves are read again only when a group's cached bytes are all the same.

use std::cmp::Ordering;
use std::ops::Range;

/// How many bytes must be readable after every key.
pub const PADDING: usize = 8;

/// Groups up to this size are quicker to order by insertion.
const SMALL_GROUP: usize = 20;
/// The counts of a wider digit would not stay in the first-level cache.
const MOST_DIGIT_BITS: u32 = 12;

#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// Eight bytes of the key, from the depth at which its group is being sorted.
    cached: u64,
    pub row: usize,
}

impl Entry {
    #[inline]
    pub fn new(row: usize) -> Self {
        Self { cached: 0, row }
    }
}

/// The first `len` bytes of `padded`.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub padded: &'a [u8],
    pub len: usize,
}

impl Key<'_> {
    /// Eight bytes from `depth` on, with zeros for those past the end.
    #[inline]
    fn word(self, depth: usize) -> u64 {
        let depth = depth.min(self.len);
        let word = u64::from_be_bytes(self.padded[depth..depth + 8].as_chunks().0[0]);
        word & !u64::MAX.unbounded_shr((self.len - depth).min(8) as u32 * 8)
    }

    #[inline]
    fn compare_from(self, other: Self, mut depth: usize) -> Ordering {
        while depth < self.len.max(other.len) {
            match self.word(depth).cmp(&other.word(depth)) {
                Ordering::Equal => depth += 8,
                order => return order,
            }
        }
        Ordering::Equal
    }
}

/// Entries whose keys agree before `depth`, and which have the bytes from there cached.
struct Group {
    entries: Range<usize>,
    depth: usize,
}

/// Sorts by the keys that `key` gives for rows. None may be a prefix of another.
pub fn sort<'a>(entries: &mut [Entry], scratch: &mut Vec<Entry>, key: impl Fn(usize) -> Key<'a> + Copy) {
    if scratch.len() < entries.len() {
        scratch.resize(entries.len(), Entry::default());
    }
    let mut ends = Vec::new();
    cache(entries, 0, key);
    let mut pending = vec![Group { entries: 0..entries.len(), depth: 0 }];
    while let Some(Group { entries: range, depth }) = pending.pop() {
        let group = &mut entries[range.clone()];
        if group.len() <= SMALL_GROUP {
            insertion_sort(group, depth, key);
            continue;
        }
        let (least, greatest) = group.iter().fold((u64::MAX, 0), |(least, greatest), entry| {
            (entry.cached.min(least), entry.cached.max(greatest))
        });
        if least == greatest {
            if cache(group, depth + 8, key) {
                pending.push(Group { entries: range, depth: depth + 8 });
            }
            continue;
        }
        distribute(group, &mut scratch[..range.len()], least..greatest, &mut ends);
        // Neighbouring small buckets are finished together: no entry has to move out of its own.
        let (mut unsorted, mut start) = (0, 0);
        for end in ends.iter().map(|&end| end as usize) {
            if end - start > SMALL_GROUP {
                insertion_sort(&mut group[unsorted..start], depth, key);
                pending.push(Group { entries: range.start + start..range.start + end, depth });
                unsorted = end;
            }
            start = end;
        }
        insertion_sort(&mut group[unsorted..], depth, key);
    }
}

/// Caches the key bytes from `depth` on. False if no key has any.
fn cache<'a>(entries: &mut [Entry], depth: usize, key: impl Fn(usize) -> Key<'a>) -> bool {
    let mut longest = 0;
    for entry in entries {
        let key = key(entry.row);
        entry.cached = key.word(depth);
        longest = longest.max(key.len);
    }
    longest > depth
}

/// Orders `group` by one digit, and leaves in `ends` where the bucket of each digit ends.
fn distribute(group: &mut [Entry], scratch: &mut [Entry], span: Range<u64>, ends: &mut Vec<u32>) {
    let bits = (group.len().ilog2() + 1).min(MOST_DIGIT_BITS);
    let shift = ((span.end - span.start).ilog2() + 1).saturating_sub(bits);
    let digit = |cached: u64| ((cached - span.start) >> shift) as usize;
    ends.clear();
    ends.resize(digit(span.end) + 1, 0);
    scratch.copy_from_slice(group);
    scratch.iter().for_each(|entry| ends[digit(entry.cached)] += 1);
    let mut total = 0;
    for count in ends.iter_mut() {
        (*count, total) = (total, total + *count);
    }
    for entry in scratch.iter() {
        let next = &mut ends[digit(entry.cached)];
        group[*next as usize] = *entry;
        *next += 1;
    }
}

#[inline]
fn insertion_sort<'a>(entries: &mut [Entry], depth: usize, key: impl Fn(usize) -> Key<'a>) {
    let precedes = |a: Entry, b: Entry| {
        a.cached < b.cached || a.cached == b.cached && key(a.row).compare_from(key(b.row), depth + 8).is_lt()
    };
    for index in 1..entries.len() {
        let entry = entries[index];
        let mut place = index;
        while place > 0 && precedes(entry, entries[place - 1]) {
            entries[place] = entries[place - 1];
            place -= 1;
        }
        entries[place] = entry;
    }
}
