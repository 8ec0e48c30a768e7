//! Rows laid end to end, with an entry for each that says where it comes in the order.
//!
//! A row is a header, the caller's key, the arrival position and the payload. The header is the lengths of
//! the last three in 8, 8 and 16 bits. If one does not fit, the first is `LONG` and two 64-bit lengths follow.

use super::radix::{self, Entry};
use crate::cpu;

const HEADER: usize = 4;
const LONG_HEADER: usize = HEADER + 16;
const LONG: u8 = u8::MAX;

/// What ordering a row takes beside its bytes: its entry, twice over.
pub const ROW_OVERHEAD: usize = 2 * size_of::<Entry>();

/// How many rows ahead of use their bytes are asked for. It covers the latency of the outer cache.
const PREFETCH_ROWS: usize = 12;

/// One row, borrowed.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// All of it, as it is stored.
    pub bytes: &'a [u8],
    key_start: usize,
    key_end: usize,
    payload_start: usize,
}

impl<'a> Row<'a> {
    /// The row with which `bytes` begin.
    #[inline]
    fn first_of(bytes: &'a [u8]) -> Self {
        let [key, position, low, high] = bytes[..HEADER].as_chunks().0[0];
        let (key_start, key_len, payload_len) = if key == LONG {
            let lengths = bytes[HEADER..LONG_HEADER].as_chunks().0;
            (LONG_HEADER, u64::from_le_bytes(lengths[0]) as usize, u64::from_le_bytes(lengths[1]) as usize)
        } else {
            (HEADER, key.into(), u16::from_le_bytes([low, high]).into())
        };
        let key_end = key_start + key_len;
        let payload_start = key_end + usize::from(position);
        Self { bytes: &bytes[..payload_start + payload_len], key_start, key_end, payload_start }
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        &self.bytes[self.key_start..self.key_end]
    }

    /// The key and the arrival position, which no other row has.
    #[inline]
    pub fn unique_key(self) -> &'a [u8] {
        &self.bytes[self.key_start..self.payload_start]
    }

    #[inline]
    pub fn payload(self) -> &'a [u8] {
        &self.bytes[self.payload_start..]
    }
}

/// The rows that a sort has in memory.
#[derive(Default)]
pub struct RowBuffer {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    scratch: Vec<Entry>,
}

impl RowBuffer {
    /// A buffer that grew by doubling would leave the allocator as much again in pieces.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub fn is_allocated(&self) -> bool {
        self.bytes.capacity() > 0
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that these rows take while they are sorted.
    #[inline]
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.entries.len() * ROW_OVERHEAD
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }

    #[inline]
    pub fn push(&mut self, write_key: impl FnOnce(&mut Vec<u8>), position: [u64; 2], payload: &[u8]) {
        let bytes = &mut self.bytes;
        let start = bytes.len();
        bytes.extend_from_slice(&[0; HEADER]);
        write_key(bytes);
        let key_len = bytes.len() - start - HEADER;
        position.into_iter().for_each(|part| put_ordered(part, bytes));
        let unique_len = bytes.len() - start - HEADER;
        let position_len = (unique_len - key_len) as u8;
        if key_len < LONG.into() && payload.len() <= u16::MAX.into() {
            let [low, high] = (payload.len() as u16).to_le_bytes();
            bytes[start..start + HEADER].copy_from_slice(&[key_len as u8, position_len, low, high]);
        } else {
            let lengths = [key_len, payload.len()].map(|len| (len as u64).to_le_bytes());
            let header = [LONG, position_len, 0, 0].into_iter().chain(lengths.into_iter().flatten());
            bytes.splice(start..start + HEADER, header);
        }
        bytes.extend_from_slice(payload);
        self.entries.push(Entry::new(start));
    }

    /// Room at the end for rows that are already laid out. They count once they are [`admit`](Self::admit)ted.
    pub fn raw(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Of the ascending rows from byte `start` on, admits those whose unique keys are in `low..high`.
    pub fn admit(&mut self, mut start: usize, low: &[u8], high: Option<&[u8]>) {
        let Self { bytes, entries, .. } = self;
        let first = entries.len();
        while start < bytes.len() {
            entries.push(Entry::new(start));
            start += Row::first_of(&bytes[start..]).bytes.len();
        }
        let below = |bound| entries[first..].partition_point(|entry| unique_key(bytes, entry.row) < bound);
        let (skip, keep) = (below(low), high.map_or(entries.len() - first, below));
        entries.truncate(first + keep);
        entries.drain(first..first + skip);
    }

    pub fn sort(&mut self) {
        let len = self.bytes.len();
        self.bytes.extend_from_slice(&[0; radix::PADDING]);
        let bytes = &self.bytes[..];
        radix::sort(&mut self.entries, &mut self.scratch, Padded(bytes));
        self.bytes.truncate(len);
    }

    /// The rows in the order of their entries, from entry `first` on.
    #[inline]
    pub fn iter_from(&self, first: usize) -> impl ExactSizeIterator<Item = Row<'_>> {
        let entries = &self.entries[first..];
        entries.iter().enumerate().map(|(index, entry)| {
            if let Some(ahead) = entries.get(index + PREFETCH_ROWS) {
                prefetch(&self.bytes[ahead.row..], 128);
            }
            Row::first_of(&self.bytes[entry.row..])
        })
    }
}

/// Rows that are followed by [`radix::PADDING`].
#[derive(Clone, Copy)]
struct Padded<'a>(&'a [u8]);

impl radix::Keys for Padded<'_> {
    #[inline]
    fn key(&self, row: usize) -> radix::Key<'_> {
        let bytes = &self.0[row..];
        match *bytes {
            [key, position, _, _, ref padded @ ..] if key != LONG => {
                radix::Key { padded, len: usize::from(key) + usize::from(position) }
            }
            _ => radix::Key { padded: &bytes[LONG_HEADER..], len: unique_key(self.0, row).len() },
        }
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        prefetch(&self.0[row..], 32);
    }
}

fn unique_key(bytes: &[u8], row: usize) -> &[u8] {
    Row::first_of(&bytes[row..]).unique_key()
}

/// Appends `number` so that the bytes ascend with it and say where they end.
#[inline]
pub fn put_ordered(number: u64, out: &mut Vec<u8>) {
    if number < 1 << 15 {
        out.extend_from_slice(&(number as u16).to_be_bytes());
    } else if number < 1 << 30 {
        out.extend_from_slice(&(number as u32 | 1 << 31).to_be_bytes());
    } else {
        out.push(u8::MAX);
        out.extend_from_slice(&number.to_be_bytes());
    }
}

/// Asks for the cache lines of the first `len` of `bytes`.
#[inline]
fn prefetch(bytes: &[u8], len: usize) {
    (0..=len.div_ceil(64)).for_each(|line| cpu::prefetch(bytes.as_ptr().wrapping_add(len.min(line * 64))));
}
