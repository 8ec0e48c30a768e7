//! Strings as ranges of one shared buffer, which is usually the block of input that they were read from.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::cpu::prefetch;

/// Text followed by [`PADDING`](Self::PADDING) bytes, so that code may load a whole vector at any cell.
#[derive(Clone, Debug)]
pub struct Buffer(Arc<String>);

impl Buffer {
    pub const PADDING: usize = 64;

    /// Reserve `PADDING` spare bytes in `text` to avoid a copy.
    pub fn new(mut text: String) -> Self {
        const FILL: &str = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\
                            \0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
        const { assert!(FILL.len() == Buffer::PADDING) };
        text.reserve_exact(Self::PADDING);
        text.push_str(FILL);
        Self(Arc::new(text))
    }

    /// `bytes` as a string, or else `bytes` again with the length of their valid prefix.
    pub fn validate(bytes: Vec<u8>) -> Result<String, (Vec<u8>, usize)> {
        match simdutf8::compat::from_utf8(&bytes) {
            // SAFETY: just validated. `String::from_utf8` would do it again, at a tenth of the speed on
            // text that is not pure ASCII.
            Ok(_) => Ok(unsafe { String::from_utf8_unchecked(bytes) }),
            Err(error) => Err((bytes, error.valid_up_to())),
        }
    }

    /// The text without its padding.
    #[inline]
    pub fn text(&self) -> &str {
        &self.0[..self.0.len() - Self::PADDING]
    }

    /// The text and its padding.
    #[inline]
    pub fn padded(&self) -> &[u8] {
        self.0.as_bytes()
    }

    #[inline]
    pub fn get(&self, range: TextRange) -> &str {
        &self.0[range.bytes()]
    }

    /// Whether anything else holds it too.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Where a string lies in its [`Buffer`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextRange {
    pub start: u32,
    pub len: u32,
}

impl TextRange {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, len: (end - start) as u32 }
    }

    #[inline]
    pub fn bytes(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// A string for each row.
#[derive(Clone, Debug)]
pub struct Texts {
    pub buffer: Buffer,
    pub ranges: Vec<TextRange>,
}

impl Texts {
    #[inline]
    pub fn get(&self, row: usize) -> &str {
        self.buffer.get(self.ranges[row])
    }

    /// Quicker than [`get`](Self::get), which checks character boundaries.
    #[inline]
    pub fn bytes(&self, row: usize) -> &[u8] {
        &self.buffer.padded()[self.ranges[row].bytes()]
    }

    /// The range of `part`, which is a slice of one of these strings.
    #[inline]
    pub fn range_of(&self, part: &str) -> TextRange {
        let start = part.as_ptr().addr() - self.buffer.padded().as_ptr().addr();
        TextRange::new(start, start + part.len())
    }

    /// Keeps one copy of equal strings, so that reading rows at random stays in the cache. It gives up once it has met
    /// more than a few different ones.
    pub fn share_repeats(&mut self) {
        const FEW: usize = 1024;
        let (mut short, mut long) = (HashMap::default(), HashMap::default());
        let (mut text, mut ranges) = (String::new(), Vec::with_capacity(self.ranges.len()));
        for &range in &self.ranges {
            let copy = || {
                text.push_str(self.buffer.get(range));
                TextRange::new(text.len() - range.len as usize, text.len())
            };
            let rest = &self.buffer.padded()[range.start as usize..];
            ranges.push(*match (range.len, rest.first_chunk()) {
                // A number is hashed and compared several times as fast as a slice.
                (len @ ..16, Some(&head)) => {
                    let key = (u128::from_le_bytes(head) & ((1 << (8 * len)) - 1)) << 8 | u128::from(len);
                    short.entry(key).or_insert_with(copy)
                }
                (len, _) => long.entry(&rest[..len as usize]).or_insert_with(copy),
            });
            if short.len() + long.len() > FEW || text.len() > self.buffer.padded().len() / 2 {
                return;
            }
        }
        *self = Self { buffer: Buffer::new(text), ranges };
    }

    /// Copies short strings that lie at random in a large buffer into one of their own. Each then costs one cache miss,
    /// which is asked for in time, and not one in every later step.
    pub fn gather(&mut self) {
        const AHEAD: usize = 32;
        const SHORT: u32 = 64;
        let bytes: usize = self.ranges.iter().map(|range| range.len as usize).sum();
        if u32::try_from(bytes).is_err() || self.ranges.iter().any(|range| range.len > SHORT) {
            return;
        }
        let (source, mut text) = (self.buffer.padded(), String::with_capacity(bytes + Buffer::PADDING));
        for row in 0..self.ranges.len() {
            if let Some(ahead) = self.ranges.get(row + AHEAD) {
                prefetch(source.as_ptr().wrapping_add(ahead.bytes().start));
                prefetch(source.as_ptr().wrapping_add(ahead.bytes().end));
            }
            let start = text.len();
            text.push_str(self.get(row));
            self.ranges[row] = TextRange::new(start, text.len());
        }
        self.buffer = Buffer::new(text);
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        Self { buffer: self.buffer.clone(), ranges: super::take(&self.ranges, rows) }
    }
}

/// Builds [`Texts`] over a buffer of their own.
#[derive(Debug, Default)]
pub struct TextsBuilder {
    text: String,
    ranges: Vec<TextRange>,
}

impl TextsBuilder {
    pub fn with_capacity(rows: usize) -> Self {
        Self { text: String::with_capacity(rows * 8 + Buffer::PADDING), ranges: Vec::with_capacity(rows) }
    }

    /// Whether `bytes` more can be added. Offsets have 32 bits, so code that can multiply text asks first.
    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.text.len() + bytes <= u32::MAX as usize
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.push_with(|out| out.push_str(text));
    }

    /// Adds the string that `write` appends.
    #[inline]
    pub fn push_with<R>(&mut self, write: impl FnOnce(&mut String) -> R) -> R {
        let start = self.text.len();
        let result = write(&mut self.text);
        self.ranges.push(TextRange::new(start, self.text.len()));
        result
    }

    pub fn finish(self) -> Texts {
        assert!(self.has_room(0), "a column's text fits 32-bit offsets");
        Texts { buffer: Buffer::new(self.text), ranges: self.ranges }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Texts {
    fn from_iter<I: IntoIterator<Item = S>>(texts: I) -> Self {
        let texts = texts.into_iter();
        let mut builder = TextsBuilder::with_capacity(texts.size_hint().0);
        texts.for_each(|text| builder.push(text.as_ref()));
        builder.finish()
    }
}
