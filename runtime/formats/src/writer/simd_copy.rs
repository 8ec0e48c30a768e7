//! Searching and copying short text a vector at a time. All of the writers' `unsafe` is here.
//!
//! Most cells are a few bytes long, so a call to `memcpy` or `memchr` costs more than the work. Text lies
//! in padded buffers, which lets a load of fixed size run past a cell's end.

use std::hint::select_unpredictable;

use clinker_columns::batch::{TextRange, Texts};
use clinker_columns::cpu::{self, prefetch};
use clinker_semantics::text::push_prefix;

use super::Encoded;

/// Far enough to cover the latency of memory, in which the strings that a join has picked lie at random.
const PREFETCH_ROWS: usize = 16;

/// The size of the largest move, and the padding that a buffer needs to be copied from quickly.
pub const MOVE: usize = 64;

/// Some text, and whatever may be read after it.
#[derive(Clone, Copy, Debug)]
pub struct Padded<'a> {
    rest: &'a [u8],
    len: usize,
}

impl<'a> Padded<'a> {
    #[inline(always)]
    pub fn within(buffer: &'a [u8], range: TextRange) -> Self {
        Self { rest: &buffer[range.start as usize..], len: range.len as usize }
    }

    #[inline(always)]
    pub fn of(texts: &'a Texts, row: usize) -> Self {
        Self::within(texts.buffer.padded(), texts.ranges[row])
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.len]
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The text before the byte at `at`, that byte, and the text after it.
    #[inline(always)]
    pub fn around(self, at: usize) -> (Self, u8, Self) {
        (Self { len: at, ..self }, self.rest[at], Self { rest: &self.rest[at + 1..], len: self.len - at - 1 })
    }

    #[inline(always)]
    pub fn append_to(self, out: &mut Vec<u8>) {
        match self.rest.first_chunk::<MOVE>() {
            Some(chunk) if self.len <= chunk.len() => push_prefix(out, chunk, self.len),
            _ => out.extend_from_slice(self.bytes()),
        }
    }
}

impl<'a> From<&'a [u8]> for Padded<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, len: bytes.len() }
    }
}

/// Bytes that a format cannot write as they are: these, and with `CONTROLS` all below a space.
#[derive(Clone, Copy, Debug)]
pub struct SpecialBytes<const N: usize, const CONTROLS: bool>(pub [u8; N]);

impl<const N: usize, const CONTROLS: bool> SpecialBytes<N, CONTROLS> {
    /// The position of the first in `text`.
    #[inline(always)]
    pub fn find(self, text: Padded<'_>) -> Option<usize> {
        let mut at = 0;
        while let Some(chunk) = text.rest[at..].first_chunk::<16>() {
            let next = at + self.marks(chunk).trailing_zeros() as usize;
            if next >= text.len {
                return None;
            }
            if next < at + 16 {
                return Some(next);
            }
            at = next;
        }
        self.find_plainly(&text.bytes()[at..]).map(|found| at + found)
    }

    /// The rows of `texts` that hold any.
    pub fn rows_in(self, texts: &Texts) -> Vec<u32> {
        cpu::with_best_simd(
            #[inline(always)]
            || match texts.ranges.iter().fold(0, |most, range| range.len.max(most)) {
                0..=16 => self.rows_by::<16>(texts),
                17..=32 => self.rows_by::<32>(texts),
                33..=48 => self.rows_by::<48>(texts),
                _ => self.rows_by::<MOVE>(texts),
            },
        )
    }

    /// Searches `WIDTH` bytes of each string however short it is, since a branch on its length would mispredict.
    #[inline(always)]
    fn rows_by<const WIDTH: usize>(self, texts: &Texts) -> Vec<u32> {
        let (buffer, mut rows, mut count) = (texts.buffer.padded(), vec![0; texts.ranges.len() + 1], 0);
        for (row, &range) in texts.ranges.iter().enumerate() {
            if let Some(ahead) = texts.ranges.get(row + PREFETCH_ROWS) {
                prefetch(&buffer[ahead.start as usize]);
                prefetch(&buffer[ahead.start as usize + WIDTH - 1]);
            }
            let text = Padded::within(buffer, range);
            let head = text.rest.first_chunk::<WIDTH>().expect("a buffer is padded");
            let mut marks = 0;
            for (index, chunk) in head.as_chunks().0.iter().enumerate() {
                marks |= u64::from(self.marks(chunk)) << (16 * index);
            }
            let holds = match text.len {
                len if len <= WIDTH => (marks.trailing_zeros() as usize) < len,
                _ => self.find(text).is_some(),
            };
            rows[count] = row as u32;
            count += usize::from(holds);
        }
        rows.truncate(count);
        rows
    }

    fn find_plainly(self, text: &[u8]) -> Option<usize> {
        text.iter().position(|&byte| self.0.contains(&byte) || (CONTROLS && byte < b' '))
    }

    /// A mask whose lowest bit is at the position of the first in `chunk`.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn marks(self, chunk: &[u8; 16]) -> u16 {
        use std::arch::x86_64::*;
        // SAFETY: every x86-64 processor has SSE2, and the load is of the 16 bytes of `chunk`.
        let mask = unsafe {
            let bytes = _mm_loadu_si128(chunk.as_ptr().cast());
            let mut found = _mm_setzero_si128();
            if CONTROLS {
                found = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1F)), bytes);
            }
            for special in self.0 {
                found = _mm_or_si128(found, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(special as i8)));
            }
            _mm_movemask_epi8(found)
        };
        mask as u16
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    fn marks(self, chunk: &[u8; 16]) -> u16 {
        (1_u32 << self.first_in_word(chunk)) as u16
    }

    /// A borrow can mark bytes falsely, but only after one that is marked rightly.
    #[cfg(any(test, not(target_arch = "x86_64")))]
    #[inline(always)]
    fn first_in_word(self, chunk: &[u8; 16]) -> usize {
        const ONES: u128 = u128::MAX / 0xFF;
        let below = |word: u128, limit: u128| word.wrapping_sub(ONES * limit) & !word & (ONES * 0x80);
        let word = u128::from_le_bytes(*chunk);
        let controls = if CONTROLS { below(word, 0x20) } else { 0 };
        let mark = |found, &special| found | below(word ^ (ONES * u128::from(special)), 1);
        self.0.iter().fold(controls, mark).trailing_zeros() as usize / 8
    }
}

/// A part of every record: literal text, then the record's own range of `buffer`.
#[derive(Clone, Copy, Debug)]
pub struct ColumnSlices<'a> {
    pub before: &'a [u8],
    pub buffer: &'a [u8],
    /// Continues `buffer`: it has the ranges that start past its end.
    pub side_buffer: &'a [u8],
    pub ranges: &'a [TextRange],
}

/// A column whose every move stays within its buffers.
struct CheckedSlices<'a> {
    before: Vec<u8>,
    before_len: usize,
    ranges: &'a [TextRange],
    buffer: &'a [u8],
    /// Where the side buffer would start if it had the buffer before it.
    side_buffer: *const u8,
    /// Choosing the move by column, not by cell, makes a branch that is always predicted.
    size: MoveSize,
}

#[derive(Clone, Copy)]
enum MoveSize {
    /// No cell is longer than 16 bytes, and none is in a side buffer.
    Short,
    /// No cell is longer than 32 bytes, and none is in a side buffer.
    Medium,
    Any,
}

impl<'a> CheckedSlices<'a> {
    /// With the sum of its ranges' lengths. Panics unless each range is followed by [`MOVE`] bytes.
    #[inline(always)]
    fn new(ColumnSlices { before, buffer, side_buffer, ranges }: ColumnSlices<'a>) -> (Self, usize) {
        let (mut sum, mut longest, mut overruns) = (0, 0, false);
        for &TextRange { start, len } in ranges {
            let (start, own) = (u64::from(start), buffer.len() as u64);
            let limit = if start < own { own } else { own + side_buffer.len() as u64 };
            overruns |= (start + u64::from(len) + MOVE as u64) as i64 > limit as i64;
            sum += len as usize;
            longest = len.max(longest);
        }
        assert!(!overruns, "a column's buffers are padded");
        let size = match (longest, side_buffer) {
            (..=16, []) => MoveSize::Short,
            (..=32, []) => MoveSize::Medium,
            _ => MoveSize::Any,
        };
        let side_buffer = side_buffer.as_ptr().wrapping_sub(buffer.len());
        (Self { before: padded(before), before_len: before.len(), ranges, buffer, side_buffer, size }, sum)
    }
}

fn padded(text: &[u8]) -> Vec<u8> {
    [text, &[0; MOVE]].concat()
}

/// Makes `rows` records, each from its slice of every column and then `end`.
pub fn interleave_columns(columns: &[ColumnSlices<'_>], end: &[u8], rows: usize) -> Encoded {
    cpu::with_best_simd(
        #[inline(always)]
        || interleave_inline(columns, end, rows),
    )
}

#[inline(always)]
fn interleave_inline(columns: &[ColumnSlices<'_>], end: &[u8], rows: usize) -> Encoded {
    let (end, end_len, mut checked) = (padded(end), end.len(), Vec::new());
    let mut total = end_len * rows;
    for &slices in columns {
        assert_eq!(slices.ranges.len(), rows, "a column has a range for each row");
        let (slices, sum) = CheckedSlices::new(slices);
        total += sum + slices.before_len * rows;
        checked.push(slices);
    }

    let mut bytes = Vec::<u8>::with_capacity(total + MOVE);
    let mut ends = vec![0; rows];
    // Plain loops keep `at` in a register; a closure would reload it after every store.
    let (out, mut at) = (bytes.as_mut_ptr(), 0);
    // SAFETY: every source has `MOVE` readable bytes after its text, by `padded` and the assertions above,
    // which also keep `row` within each column. The lengths copied add up to `total`, so no move ends past
    // `total + MOVE`, and each byte below `total` is written.
    unsafe {
        for (row, row_end) in ends.iter_mut().enumerate() {
            for slices in &checked {
                let TextRange { start, len } = *slices.ranges.get_unchecked(row);
                let (start, len, buffer) = (start as usize, len as usize, slices.buffer.as_ptr());
                at += copy::<16>(slices.before.as_ptr(), out.add(at), slices.before_len);
                match slices.size {
                    MoveSize::Short => copy::<16>(buffer.add(start), out.add(at), 0),
                    MoveSize::Medium => copy::<32>(buffer.add(start), out.add(at), 0),
                    MoveSize::Any => {
                        let base =
                            select_unpredictable(start < slices.buffer.len(), buffer, slices.side_buffer);
                        copy::<MOVE>(base.wrapping_add(start), out.add(at), len)
                    }
                };
                at += len;
            }
            at += copy::<16>(end.as_ptr(), out.add(at), end_len);
            *row_end = at;
        }
        bytes.set_len(total);
    }
    Encoded { bytes, ends }
}

/// Copies `N` bytes in one move, or `len` if that is more, and returns `len`.
///
/// # Safety
/// `from` is readable and `to` writable for `len + N` bytes, and they do not overlap.
#[inline(always)]
unsafe fn copy<const N: usize>(from: *const u8, to: *mut u8, len: usize) -> usize {
    // SAFETY: the first move is of `N` bytes, and the second of `len`.
    unsafe {
        to.cast::<[u8; N]>().write(from.cast::<[u8; N]>().read());
        if len > N {
            std::ptr::copy_nonoverlapping(from, to, len);
        }
    }
    len
}

#[cfg(test)]
mod tests {
    use super::super::cells::EncodedCells;
    use super::*;

    fn random_texts(rng: &mut fastrand::Rng, rows: usize) -> Texts {
        let mut text = || {
            let character = |rng: &mut fastrand::Rng| match rng.u8(..24) {
                0 => rng.char('\0'..'\u{100}'),
                1 => rng.choice([',', '"', '\\', '\n', ' ']).unwrap(),
                _ => rng.alphanumeric(),
            };
            (0..rng.usize(..90) >> rng.usize(..4)).map(|_| character(rng)).collect::<String>()
        };
        (0..rows).map(|_| text()).collect()
    }

    fn check_search<const N: usize, const CONTROLS: bool>(
        specials: SpecialBytes<N, CONTROLS>,
        text: Padded<'_>,
    ) {
        let expected = specials.find_plainly(text.bytes());
        assert_eq!(specials.find(text), expected);
        assert_eq!(specials.find(text.bytes().into()), expected);
        let chunk = text.rest.first_chunk().unwrap();
        assert_eq!(specials.first_in_word(chunk), specials.find_plainly(chunk).unwrap_or(16));
    }

    #[test]
    fn vector_searches_agree_with_the_plain_one() {
        let texts = random_texts(&mut fastrand::Rng::with_seed(2), 3000);
        for row in 0..3000 {
            check_search(SpecialBytes::<4, false>(*b",\"\r\n"), Padded::of(&texts, row));
            check_search(SpecialBytes::<2, true>(*b"\"\\"), Padded::of(&texts, row));
        }
        for longest in [16, 32, 48, 64, 200] {
            let (mut texts, specials) = (texts.clone(), SpecialBytes::<2, true>(*b"\"\\"));
            texts.ranges.retain(|range| range.len <= longest);
            let holds = |&row: &u32| specials.find_plainly(texts.bytes(row as usize)).is_some();
            assert_eq!(
                specials.rows_in(&texts),
                Vec::from_iter((0..texts.ranges.len() as u32).filter(holds))
            );
        }
    }

    #[test]
    fn interleaving_agrees_with_plain_concatenation() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let (rows, width) = (rng.usize(..9), rng.usize(..5));
            let literals = random_texts(&mut rng, width + 1);
            let columns: Vec<Texts> = (0..width).map(|_| random_texts(&mut rng, rows)).collect();
            let amend = |texts| {
                let moved: Vec<u32> = (0..rows as u32).filter(|_| rng.u8(..8) == 0).collect();
                EncodedCells::amended(texts, &moved, |out, text| text.append_to(out)).unwrap()
            };
            let cells: Vec<EncodedCells<'_>> = columns.iter().map(amend).collect();
            let slices = cells.iter().enumerate().map(|(index, cells)| cells.after(literals.bytes(index)));
            let mut expected = Encoded::default();
            for row in 0..rows {
                for (index, texts) in columns.iter().enumerate() {
                    expected.bytes.extend([literals.bytes(index), texts.bytes(row)].concat());
                }
                expected.push(literals.bytes(width));
            }
            assert_eq!(
                interleave_columns(&slices.collect::<Vec<_>>(), literals.bytes(width), rows),
                expected
            );
        }
    }
}
