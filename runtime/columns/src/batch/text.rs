//! Strings as ranges of one shared buffer, which is usually the block of input that they were read from.

use std::ops::Range;
use std::sync::Arc;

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

    /// Points equal strings at one copy, so that reading rows at random stays in the cache. It gives up once it
    /// has met more than a few different ones.
    pub fn share_repeats(&mut self) {
        const FEW: usize = 1024;
        let mut firsts = foldhash::HashMap::default();
        for range in &mut self.ranges {
            *range = *firsts.entry(&self.buffer.padded()[range.bytes()]).or_insert(*range);
            if firsts.len() > FEW {
                break;
            }
        }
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
