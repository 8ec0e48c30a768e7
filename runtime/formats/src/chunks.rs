//! Reads a file in chunks that end where its format says that they may.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use clinker_columns::batch::{Buffer, TextRange};
use clinker_columns::error::{Result, RunError};

use super::reader::Reading;
use super::store::Bytes;

/// How far past the limit a record is read: room for a line end, or the rest of a character.
const OVERSHOOT: usize = 8;

/// Reads one file, a [`Chunk`] at a time.
pub struct Chunks<'a> {
    reading: Reading<'a>,
    input: Bytes,
    pending: Vec<u8>,
    /// The line on which `pending` starts.
    line: u64,
    at_end: bool,
    /// Held back until the records before it are out.
    failure: Option<RunError>,
}

/// What has been read but not handed out.
#[derive(Clone, Copy)]
pub struct Pending<'p> {
    pub bytes: &'p [u8],
    pub at_end: bool,
    first_line: u64,
    limit: usize,
}

/// Consecutive bytes of a file, and the line on which they start.
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub first_line: u64,
}

impl<'a> Chunks<'a> {
    pub fn new(reading: Reading<'a>, input: Bytes) -> Self {
        Self { reading, input, pending: Vec::new(), line: reading.first_line(), at_end: false, failure: None }
    }

    /// `cut` says how many of the pending bytes make a chunk; if none do, it is asked again with more.
    pub fn next(&mut self, mut cut: impl FnMut(Pending<'_>) -> Result<usize>) -> Result<Option<Chunk>> {
        let limit = record_limit(self.reading);
        let mut wanted = self.reading.block_bytes;
        loop {
            self.fill(wanted);
            let end =
                cut(Pending { bytes: &self.pending, at_end: self.at_end, first_line: self.line, limit })?;
            if end > 0 {
                return Ok(Some(self.take(end)));
            }
            if self.at_end || self.failure.is_some() {
                return self.failure.take().map_or(Ok(None), Err);
            }
            // Doubling keeps the scanning of a long record linear.
            let (len, enough) = (self.pending.len(), limit + OVERSHOOT);
            wanted = if len < enough { (len * 2).min(enough) } else { len * 2 };
        }
    }

    /// Passes over the first `skip_rows` lines.
    pub fn skip_rows(&mut self) -> Result<()> {
        let line_length = |bytes: &[u8]| {
            let end = memchr::memchr2(b'\n', b'\r', bytes).filter(|end| end + 1 < bytes.len())?;
            Some(end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")))
        };
        for skipped in 0..self.reading.source.text.skip_rows.unwrap_or(0) {
            if self.next(|pending| Ok(pending.record(0, line_length).map_or(0, |line| line.end)))?.is_none() {
                return if skipped == 0 { Ok(()) } else { Err(self.reading.ends_within_skip_rows(skipped)) };
            }
        }
        Ok(())
    }

    fn fill(&mut self, wanted: usize) {
        let missing = wanted.saturating_sub(self.pending.len());
        if self.at_end || self.failure.is_some() || missing == 0 {
            return;
        }
        self.pending.reserve_exact(room_for(wanted) - self.pending.len());
        match self.input.append(&mut self.pending, missing) {
            Ok(read) => self.at_end = read < missing,
            Err(cause) => self.failure = Some(self.reading.io_error(&cause)),
        }
    }

    fn take(&mut self, end: usize) -> Chunk {
        let mut rest = Vec::with_capacity(if self.at_end { 0 } else { room_for(self.reading.block_bytes) });
        rest.extend_from_slice(&self.pending[end..]);
        let mut bytes = mem::replace(&mut self.pending, rest);
        bytes.truncate(end);
        let first_line = self.line;
        self.line += line_feeds(&bytes);
        Chunk { bytes, first_line }
    }
}

/// Unescaped text is appended to a block.
fn room_for(bytes: usize) -> usize {
    bytes + bytes / 16 + Buffer::PADDING
}

/// The longest record that may be read. Offsets into a block have 32 bits.
pub fn record_limit(reading: Reading<'_>) -> usize {
    reading.max_record_bytes().min(u64::from(u32::MAX / 8)) as usize
}

fn line_feeds(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

impl Pending<'_> {
    pub fn line_at(&self, offset: usize) -> u64 {
        self.first_line + line_feeds(&self.bytes[..offset])
    }

    /// The record at `start`, whose length `measure` gives if it finds the end; `None` if more must be read.
    ///
    /// A record that is too long or never ends is given as far as it was searched. Its parser then finds what
    /// led the search astray, if anything did.
    pub fn record(&self, start: usize, measure: impl FnOnce(&[u8]) -> Option<usize>) -> Option<Range<usize>> {
        let rest = &self.bytes[start..];
        let searched = &rest[..rest.len().min(self.limit + OVERSHOOT)];
        let len = match measure(searched) {
            Some(len) => len,
            None if searched.len() == self.limit + OVERSHOOT => {
                let starts_character = |&at: &usize| searched[at] & 0xc0 != 0x80;
                (self.limit + 1..searched.len()).find(starts_character).unwrap_or(searched.len())
            }
            None if self.at_end => rest.len(),
            None => return None,
        };
        Some(start..start + len)
    }

    /// Cuts after as many steps as can be taken. `step` gives the offset that it reaches from the one given, or
    /// `None` if it needs more. A step that fails must change nothing: it is taken again, and reported, once
    /// the records before it are out.
    pub fn walk(&self, mut step: impl FnMut(usize) -> Result<Option<usize>>) -> Result<usize> {
        let mut at = 0;
        loop {
            match step(at) {
                Ok(Some(next)) => at = next,
                Err(error) if at == 0 => return Err(error),
                Ok(None) | Err(_) => return Ok(at),
            }
        }
    }

    /// Whether `len` bytes outside any record are too many to hold at once. A small limit on records does
    /// not apply to them.
    pub fn is_oversize_token(&self, len: usize) -> bool {
        len > self.limit.max(64 << 20)
    }
}

impl Chunk {
    /// The text as far as it is valid, and the error if that is not to the end.
    pub fn into_text(self, reading: Reading<'_>) -> (String, Option<RunError>) {
        match Buffer::validate(self.bytes) {
            Ok(text) => (text, None),
            Err((bytes, valid)) => {
                let stop = reading.undecodable(self.first_line + line_feeds(&bytes[..valid]));
                (String::from_utf8_lossy(&bytes[..valid]).into_owned(), Some(stop))
            }
        }
    }
}

/// Finds the lines of offsets into a chunk, quickly if each is near the last.
#[derive(Clone, Copy)]
pub struct LineFinder {
    offset: usize,
    line: u64,
}

impl LineFinder {
    pub fn new(first_line: u64) -> Self {
        Self { offset: 0, line: first_line }
    }

    pub fn of(&mut self, text: &str, offset: usize) -> u64 {
        let between = line_feeds(&text.as_bytes()[self.offset.min(offset)..self.offset.max(offset)]);
        self.line = if offset >= self.offset { self.line + between } else { self.line - between };
        self.offset = offset;
        self.line
    }
}

/// The text that a block's fields point into: the block itself, then whatever had to be decoded.
pub struct TextPool<'t> {
    pub block: &'t str,
    pub added: String,
}

impl<'t> TextPool<'t> {
    pub fn new(block: &'t str) -> Self {
        Self { block, added: String::new() }
    }

    /// The range of `text`, which is copied unless it is a slice of the block.
    #[inline]
    pub fn place(&mut self, text: &str) -> TextRange {
        if let Some(offset) = self.offset_of(text) {
            return TextRange::new(offset, offset + text.len());
        }
        let start = self.block.len() + self.added.len();
        self.added.push_str(text);
        TextRange::new(start, start + text.len())
    }

    /// `text` for as long as the block lives, which needs no copy if it is a slice of the block.
    pub fn outliving(&self, text: &str) -> Cow<'t, str> {
        self.offset_of(text)
            .map_or_else(|| text.to_owned().into(), |at| self.block[at..at + text.len()].into())
    }

    #[inline]
    fn offset_of(&self, text: &str) -> Option<usize> {
        Some(text.as_ptr().addr().wrapping_sub(self.block.as_ptr().addr()))
            .filter(|&at| at < self.block.len())
    }

    pub fn get(&self, range: TextRange) -> &str {
        match (range.start as usize).checked_sub(self.block.len()) {
            Some(start) => &self.added[start..start + range.len as usize],
            None => &self.block[range.bytes()],
        }
    }
}
