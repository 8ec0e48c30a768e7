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
/// Reading a key takes so little time that this many are needed to cover a cache miss.
const PREFETCH_KEYS: usize = 32;
/// The counts of a wider digit would not stay in the first-level cache.
const MOST_DIGIT_BITS: u32 = 12;

/// A row to be sorted, with eight cached bytes of its key.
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

/// Where the keys of rows are.
pub trait Keys: Copy {
    fn key(&self, row: usize) -> Key<'_>;
    /// Says that the key of `row` will soon be needed.
    fn prefetch(&self, row: usize);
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

/// Sorts by the rows' keys. None may be a prefix of another.
pub fn sort(entries: &mut [Entry], scratch: &mut Vec<Entry>, keys: impl Keys) {
    if scratch.len() < entries.len() {
        scratch.resize(entries.len(), Entry::default());
    }
    let mut ends = Vec::new();
    cache(entries, 0, keys);
    let mut pending = vec![Group { entries: 0..entries.len(), depth: 0 }];
    while let Some(Group { entries: range, depth }) = pending.pop() {
        let group = &mut entries[range.clone()];
        if group.len() <= SMALL_GROUP {
            insertion_sort(group, depth, keys);
            continue;
        }
        let (least, greatest) = group.iter().fold((u64::MAX, 0), |(least, greatest), entry| {
            (entry.cached.min(least), entry.cached.max(greatest))
        });
        if least == greatest {
            if cache(group, depth + 8, keys) {
                pending.push(Group { entries: range, depth: depth + 8 });
            }
            continue;
        }
        distribute(group, &mut scratch[..range.len()], least..greatest, &mut ends);
        // Neighbouring small buckets are finished together: no entry has to move out of its own.
        let (mut unsorted, mut start) = (0, 0);
        for end in ends.iter().map(|&end| end as usize) {
            if end - start > SMALL_GROUP {
                insertion_sort(&mut group[unsorted..start], depth, keys);
                pending.push(Group { entries: range.start + start..range.start + end, depth });
                unsorted = end;
            }
            start = end;
        }
        insertion_sort(&mut group[unsorted..], depth, keys);
    }
}

/// Caches the key bytes from `depth` on. False if no key has any.
fn cache(entries: &mut [Entry], depth: usize, keys: impl Keys) -> bool {
    let mut longest = 0;
    for index in 0..entries.len() {
        if let Some(ahead) = entries.get(index + PREFETCH_KEYS) {
            keys.prefetch(ahead.row);
        }
        let key = keys.key(entries[index].row);
        entries[index].cached = key.word(depth);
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
fn insertion_sort(entries: &mut [Entry], depth: usize, keys: impl Keys) {
    let precedes = |a: Entry, b: Entry| {
        a.cached < b.cached
            || a.cached == b.cached && keys.key(a.row).compare_from(keys.key(b.row), depth + 8).is_lt()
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
