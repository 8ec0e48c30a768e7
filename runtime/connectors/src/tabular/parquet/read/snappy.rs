//! Decompresses the Snappy pages of 8-byte numbers. Each number is mostly a short literal and then a copy, and taking
//! both from one load is a third quicker than the library, on which TPC-H queries spend a third of their time.
//!
//! It answers or declines: the library decodes what it declines, and reports the errors.

use std::hint::{black_box, select_unpredictable};
use std::ptr;

use parquet::column::page::Page;

/// More than a short literal and the longest copy take, in whole words.
const MARGIN: usize = 80;
/// The most that one byte of input can stand for: a copy of 64 bytes takes three.
const MAX_RATIO: usize = 22;

/// `page`, as it is stored, with its bytes decompressed.
pub fn decompressed(mut page: Page) -> Option<Page> {
    let (bytes, levels) = match &mut page {
        Page::DataPageV2 { is_compressed: false, .. } => return Some(page),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, def_levels_byte_len.checked_add(*rep_levels_byte_len)? as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    let (levels, values) = bytes.split_at_checked(levels)?;
    let mut whole = levels.to_vec();
    if !values.is_empty() {
        decompress(values, &mut whole)?;
    }
    *bytes = whole.into();
    Some(page)
}

/// Appends what `input` stands for to `out`.
fn decompress(input: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let header = input.iter().take(5).position(|&byte| byte < 0x80)? + 1;
    let size = input[..header].iter().rev().fold(0, |sum: u64, &byte| sum << 7 | u64::from(byte & 0x7f));
    let size = usize::try_from(size).ok().filter(|&size| size / MAX_RATIO <= input.len())?;
    out.reserve_exact(size + MARGIN);
    let (first, end, mut at) = (out.len(), out.len() + size, header);
    while at < input.len() {
        at = usual_elements(input, at, out, first, end);
        at = any_element(input, at, out, first, end)?;
    }
    (out.len() == end).then_some(())
}

/// Decodes from `at` for as long as a copy from a word back or more follows each literal of up to four bytes. Returns
/// where it stopped, which is before the end. The output began at `first`, and is to end at `end`.
#[inline(always)]
fn usual_elements(input: &[u8], mut at: usize, out: &mut Vec<u8>, first: usize, end: usize) -> usize {
    assert!(first <= out.len() && end + MARGIN <= out.capacity());
    let (mut done, size, last) = (out.len() - first, end - first, input.len().saturating_sub(MARGIN));
    // SAFETY: a round reads one word at `at < last`, and writes less than `MARGIN` bytes from `done < size`. Each word
    // that a copy reads starts at most `done` bytes back and ends before the word that it writes, so it lies in `out`
    // and has been written.
    unsafe {
        let (source, target) = (input.as_ptr(), out.as_mut_ptr().add(first));
        while at < last && done < size {
            let mut word = u64::from_le_bytes(*source.add(at).cast());
            if word & 0xf3 == 0 {
                let len = usize::from(word as u8 >> 2) + 1;
                *target.add(done).cast() = (word >> 8).to_le_bytes();
                word = (word >> 16) >> (word << 1 & 0x3f);
                (at, done) = (at + 1 + len, done + len);
            }
            let (header, bits, next) =
                (word as usize & 3, usize::from(word as u8 >> 2), (word >> 8) as usize);
            let len = select_unpredictable(header == 1, bits % 8 + 4, bits + 1);
            let offset = select_unpredictable(header == 1, bits / 8 * 256 + (next & 0xff), next & 0xffff);
            if !matches!(header, 1 | 2) || offset < 8 || offset > done {
                break;
            }
            let copy = |to: *mut u8| ptr::copy_nonoverlapping(to.sub(offset), to, 8);
            copy(target.add(done));
            let mut copied = 8;
            while copied < len {
                copy(target.add(done + copied));
                copied += 8;
                // Vectorised, this short loop would cost more to enter than to run.
                black_box(());
            }
            (at, done) = (at + 1 + header, done + len);
        }
        out.set_len(first + done);
    }
    at
}

/// Decodes the element at `at`, and returns its end.
fn any_element(input: &[u8], at: usize, out: &mut Vec<u8>, first: usize, end: usize) -> Option<usize> {
    let (tag, rest) = (usize::from(input[at]), &input[at + 1..]);
    let number =
        |len: usize| Some(rest.get(..len)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)));
    let room = end.checked_sub(out.len())?;
    let (len, header, offset) = match tag & 3 {
        0 => {
            let header = (tag / 4).saturating_sub(59);
            let len = if header == 0 { tag / 4 } else { number(header)? }.checked_add(1)?;
            out.extend_from_slice(rest[header..].get(..len).filter(|_| len <= room)?);
            return Some(at + 1 + header + len);
        }
        1 => (tag / 4 % 8 + 4, 1, tag / 32 * 256 + number(1)?),
        2 => (tag / 4 + 1, 2, number(2)?),
        _ => (tag / 4 + 1, 4, number(4)?),
    };
    let from = out.len().checked_sub(offset).filter(|&from| from >= first && offset > 0 && len <= room)?;
    let goal = out.len() + len;
    while out.len() < goal {
        out.extend_from_within(from..out.len().min(from + goal - out.len()));
    }
    Some(at + 1 + header)
}

#[cfg(test)]
mod tests {
    use super::decompress;

    #[test]
    fn it_gives_what_the_library_gives_for_whole_and_damaged_input() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (bits, repeats) = (rng.u32(1..64), rng.usize(1..12));
            let numbers =
                (0..rng.usize(..200)).flat_map(|_| vec![rng.u64(..1 << bits); rng.usize(1..=repeats)]);
            let plain: Vec<u8> = numbers.flat_map(u64::to_le_bytes).collect();
            let mut packed = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
            for _ in 0..4 {
                let mut found = vec![7];
                let found = decompress(&packed, &mut found).map(|()| found[1..].to_vec());
                assert_eq!(found, snap::raw::Decoder::new().decompress_vec(&packed).ok());
                let at = rng.usize(..packed.len());
                packed[at] = rng.u8(..);
            }
        }
    }
}
