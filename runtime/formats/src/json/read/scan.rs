//! Finds where JSON strings, numbers and records end. Only a string with an escape is read.

use std::mem;

use clinker_columns::batch::TextRange;
use jiter::Jiter;

use crate::chunks::TextPool;

/// Finds the text of strings, and keeps the room in which it resolves escapes.
#[derive(Default)]
pub struct Strings(Vec<u8>);

impl Strings {
    /// The text of the well-formed string at `start`, and where the string ends.
    #[inline(always)]
    pub fn read(
        &mut self,
        bytes: &[u8],
        start: usize,
        pool: &mut TextPool<'_>,
    ) -> Option<(TextRange, usize)> {
        match next_special(bytes, start + 1)? {
            end if bytes[end] == b'"' => Some((TextRange::new(start + 1, end), end + 1)),
            _ => self.unescape(&bytes[start..], pool).map(|(text, len)| (text, start + len)),
        }
    }

    fn unescape(&mut self, bytes: &[u8], pool: &mut TextPool<'_>) -> Option<(TextRange, usize)> {
        let mut parser = Jiter::with_tape(bytes, mem::take(&mut self.0));
        let text = pool.place(parser.next_str().ok()?);
        let len = parser.current_index();
        self.0 = parser.into_tape();
        Some((text, len))
    }
}

/// The length of the object that `bytes` start with, judged by brackets and quotes alone.
pub fn record_len(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match *bytes.get(at)? {
            b'"' => at = string_end(bytes, at)? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// Just past the quote that closes the string at `start`.
#[inline]
pub fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at = next_special(bytes, at)?;
        match bytes[at] {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// The next quote, backslash or control character.
#[inline(always)]
pub fn next_special(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    while let Some(vector) = bytes.get(at..)?.first_chunk() {
        match specials(vector) {
            0 => at += 16,
            found => return Some(at + found.trailing_zeros() as usize),
        }
    }
    Some(at + bytes[at..].iter().position(|&byte| is_special(byte))?)
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\' | ..0x20)
}

/// Bit `i` is set if byte `i` is special.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn specials(bytes: &[u8; 16]) -> u32 {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 processor has SSE2, and the unaligned load covers exactly the 16 bytes. Most strings
    // end within one vector, where a call to `memchr` costs more than the search.
    unsafe {
        let vector = _mm_loadu_si128(bytes.as_ptr().cast());
        let equals = |byte: u8| _mm_cmpeq_epi8(vector, _mm_set1_epi8(byte as i8));
        let control = _mm_cmpeq_epi8(_mm_min_epu8(vector, _mm_set1_epi8(0x1f)), vector);
        _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(equals(b'"'), equals(b'\\')), control)) as u32
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn specials(bytes: &[u8; 16]) -> u32 {
    bytes.iter().enumerate().fold(0, |mask, (index, &byte)| mask | u32::from(is_special(byte)) << index)
}

/// Just past the well-formed number at `start`. At least eight bytes must follow it.
#[inline(always)]
pub fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let first = start + usize::from(*bytes.get(start)? == b'-');
    let mut at = digits_end(bytes, first)?;
    if bytes[first] == b'0' && at > first + 1 {
        return None;
    }
    if bytes[at] == b'.' {
        at = digits_end(bytes, at + 1)?;
    }
    if bytes[at] | 0x20 == b'e' {
        at = digits_end(bytes, at + 1 + usize::from(matches!(bytes.get(at + 1)?, b'+' | b'-')))?;
    }
    Some(at)
}

/// Just past one or more digits, taken eight at a time so that their number is no branch to mispredict.
#[inline(always)]
fn digits_end(bytes: &[u8], start: usize) -> Option<usize> {
    const fn each(byte: u8) -> u64 {
        u64::from_ne_bytes([byte; 8])
    }
    let mut at = start;
    loop {
        let values = u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?) ^ each(b'0');
        let others = (values.wrapping_add(each(0x80 - 10)) | values) & each(0x80);
        at += others.trailing_zeros() as usize / 8;
        if others != 0 {
            return (at > start).then_some(at);
        }
    }
}

#[inline(always)]
pub fn skip_blanks(bytes: &[u8], start: usize) -> usize {
    let mut at = start;
    while bytes.get(at).is_some_and(|&byte| byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\r' | b'\n')) {
        at += 1;
    }
    at
}
