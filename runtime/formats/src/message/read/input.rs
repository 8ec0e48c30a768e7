//! The bytes of a message file, read as far as a grammar needs to look.

use std::fmt::Display;
use std::io::Read;

use clinker_columns::error::{Result, RunError};
use clinker_semantics::text::excerpt;
use memchr::{memchr, memchr2, memmem};

use crate::bytes;
use crate::chunks::record_limit;
use crate::document::{Charset, Header, Syntax};
use crate::reader::Reading;
use crate::store::Bytes;

/// How far past the limit a segment's end is looked for: room for a line end and a terminator.
const OVERSHOOT: usize = 8;

/// A message file, with a buffer of the bytes that are read but not yet used.
pub struct Input<'a> {
    reading: Reading<'a>,
    source: Bytes,
    bytes: Vec<u8>,
    /// How many of `bytes` have been consumed.
    at: usize,
    at_end: bool,
    /// Held back until the bytes before it are used up.
    failure: Option<RunError>,
    limit: usize,
    /// Where a message points: the number of the latest segment, or for SWIFT a line.
    pub position: u64,
}

/// How the segments of an EDIFACT or X12 interchange end.
#[derive(Clone, Debug)]
pub struct Ending {
    pub terminator: Vec<u8>,
    pub release: Option<u8>,
    /// Whether every CR and LF is dropped.
    pub unwraps: bool,
}

/// The segment that the unread bytes start with.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub len: usize,
    /// The segment's length with its terminator.
    pub whole: usize,
    pub is_terminated: bool,
}

pub fn is_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Whether `byte` is skipped around segments.
pub fn is_filler(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n' | b' ' | b'\t' | 0 | 0x1a)
}

/// `bytes` without the `unwanted` at their end.
pub fn trim_end(bytes: &[u8], unwanted: impl Fn(u8) -> bool) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| !unwanted(byte)).map_or(0, |last| last + 1)]
}

/// Bytes of the input, for a message.
pub fn shown(bytes: &[u8]) -> String {
    excerpt(&String::from_utf8_lossy(&bytes[..bytes.len().min(24)]))
}

impl<'a> Input<'a> {
    pub fn open(reading: Reading<'a>) -> Result<Self> {
        let (source, limit) = (bytes::open_exact(reading)?, record_limit(reading));
        Ok(Self {
            reading,
            source,
            bytes: Vec::new(),
            at: 0,
            at_end: false,
            failure: None,
            limit,
            position: 0,
        })
    }

    /// What has been read from the file, but not consumed.
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.at..]
    }

    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.at += len;
    }

    /// The next `len` bytes, or as many as the file has.
    #[inline]
    pub fn peek(&mut self, len: usize) -> Result<&[u8]> {
        while self.rest().len() < len && self.read_more()? {}
        Ok(&self.rest()[..len.min(self.rest().len())])
    }

    /// Consumes the bytes that `skips` accepts. Returns whether another follows.
    #[inline]
    pub fn skip(&mut self, mut skips: impl FnMut(u8) -> bool) -> Result<bool> {
        loop {
            if let Some(len) = self.rest().iter().position(|&byte| !skips(byte)) {
                self.consume(len);
                return Ok(true);
            }
            self.at = self.bytes.len();
            if !self.read_more()? {
                return Ok(false);
            }
        }
    }

    /// What `search` finds in the unread bytes, of which it is given more until it does. `None` if the file ends.
    #[inline]
    pub fn find<T>(&mut self, mut search: impl FnMut(&[u8]) -> Option<T>) -> Result<Option<T>> {
        loop {
            if let Some(found) = search(self.rest()) {
                return Ok(Some(found));
            }
            self.check_len(self.rest().len().saturating_sub(OVERSHOOT))?;
            if !self.read_more()? {
                return Ok(None);
            }
        }
    }

    /// Fails if a segment or block of `len` bytes is too long.
    #[inline]
    pub fn check_len(&self, len: usize) -> Result<()> {
        if len > self.limit { Err(self.reading.record_too_long(self.position)) } else { Ok(()) }
    }

    fn read_more(&mut self) -> Result<bool> {
        if self.at_end {
            return self.failure.take().map_or(Ok(false), Err);
        }
        self.bytes.drain(..self.at);
        self.at = 0;
        // Doubling keeps the searching of a long segment linear.
        let wanted = self.reading.block_bytes.min(64 << 10).max(self.bytes.len());
        self.bytes.reserve(wanted);
        match self.source.by_ref().take(wanted as u64).read_to_end(&mut self.bytes) {
            Ok(read) => self.at_end = read < wanted,
            Err(cause) => (self.at_end, self.failure) = (true, Some(self.reading.io_error(&cause))),
        }
        Ok(true)
    }

    /// Goes past filler and empty segments to the next segment, if there is one.
    #[inline]
    pub fn next_segment(&mut self, terminator: &[u8]) -> Result<bool> {
        while self.skip(is_filler)? {
            if self.rest()[0] != terminator[0] || self.peek(terminator.len())? != terminator {
                self.position += 1;
                return Ok(true);
            }
            self.consume(terminator.len());
        }
        Ok(false)
    }

    /// How many of the next bytes it takes to have `count` of them, line breaks not counting if they are `dropped`.
    pub fn span(&mut self, count: usize, dropped: bool) -> Result<Option<usize>> {
        let Some(last) = count.checked_sub(1) else { return Ok(Some(0)) };
        self.find(|bytes| match dropped {
            true => Some(bytes.iter().enumerate().filter(|(_, byte)| !is_break(**byte)).nth(last)?.0 + 1),
            false => (bytes.len() >= count).then_some(count),
        })
    }

    /// The next `count` bytes that are no line break, or as many as the file has.
    pub fn unfolded(&mut self, count: usize) -> Result<Vec<u8>> {
        let len = self.span(count, true)?.unwrap_or(self.rest().len());
        Ok(self.rest()[..len].iter().copied().filter(|&byte| !is_break(byte)).collect())
    }

    /// Measures the next segment, whose first `opaque` bytes are data whatever they hold.
    #[inline]
    pub fn extent(&mut self, ending: &Ending, opaque: usize) -> Result<Extent> {
        let extent = match self.find(|bytes| ending.find(bytes, opaque))? {
            Some(end) => {
                let mut len = opaque + trim_end(&self.rest()[opaque..end], is_break).len();
                if len < end && !ending.unwraps && ending.is_released(&self.rest()[..len]) {
                    len += 1;
                }
                Extent { len, whole: end + ending.terminator.len(), is_terminated: true }
            }
            None => Extent {
                len: trim_end(self.rest(), is_filler).len(),
                whole: self.rest().len(),
                is_terminated: false,
            },
        };
        self.check_len(extent.len).map(|()| extent)
    }

    /// The bytes of the segment at `extent`. `scratch` holds them if line breaks must be dropped.
    #[inline]
    pub fn segment<'s>(&'s self, extent: Extent, ending: &Ending, scratch: &'s mut Vec<u8>) -> &'s [u8] {
        let bytes = &self.rest()[..extent.len];
        if !ending.unwraps || memchr2(b'\r', b'\n', bytes).is_none() {
            return bytes;
        }
        scratch.clear();
        scratch.extend(bytes.iter().filter(|&&byte| !is_break(byte)));
        scratch
    }

    /// The tag of `segment`, which `separator` ends.
    #[inline]
    pub fn tag<'s>(&self, segment: &'s [u8], separator: &[u8]) -> Result<&'s [u8]> {
        let ends = |&at: &usize| segment[at] == separator[0] && segment[at..].starts_with(separator);
        let tag = &segment[..(0..segment.len()).find(ends).unwrap_or(segment.len())];
        if tag.is_empty() {
            return Err(self.stop(format_args!("the segment `{}` has no tag", shown(segment))));
        }
        if tag.iter().any(|&byte| is_break(byte)) {
            let help =
                "if the file is folded at a fixed width, set `unwrap_lines: true` in the source's `options`";
            return Err(self.stop(format_args!("the tag `{}` holds a line break", shown(tag))).help(help));
        }
        Ok(tag)
    }

    /// A header or trailer, decoded.
    pub fn header(&self, segment: &[u8], syntax: Syntax) -> Result<Header> {
        let text = syntax.charset.decode(segment).ok_or_else(|| self.undecodable(segment, syntax.charset))?;
        Ok(Header { syntax, text })
    }

    pub fn undecodable(&self, segment: &[u8], charset: Charset) -> RunError {
        undecodable(self.reading, self.position, segment, charset)
    }

    pub fn stop(&self, cause: impl Display) -> RunError {
        self.reading.stop(self.position.max(1), cause)
    }

    /// The segment `tag`, where the trailer or header `expected` should be.
    pub fn misplaced(&self, tag: &[u8], expected: &str) -> RunError {
        self.stop(format_args!("expected {expected}, but found `{}`", shown(tag)))
    }

    pub fn ends_without(&self, trailer: &str) -> RunError {
        self.stop(format_args!("the file ends without its `{trailer}`")).help("the file may be truncated")
    }

    pub fn unterminated(&self, tag: &[u8], terminator: char, trailer: &str) -> RunError {
        let (tag, terminator) = (shown(tag), excerpt(&terminator.to_string()));
        self.stop(format_args!(
            "`{tag}` lacks its terminator `{terminator}`, and the file ends without `{trailer}`"
        ))
        .help("the file may be truncated")
    }
}

pub fn undecodable(reading: Reading<'_>, position: u64, segment: &[u8], charset: Charset) -> RunError {
    let charset = if charset == Charset::Ascii { Charset::Utf8 } else { charset };
    let tag = shown(segment.split(|byte| !byte.is_ascii_alphanumeric()).next().unwrap_or_default());
    reading
        .stop(position, format_args!("`{tag}` holds bytes that are not valid {charset}"))
        .help("name the file's `encoding` in the source's `options`: `utf-8` or `iso-8859-1`")
}

impl Ending {
    /// Where the first terminator from `start` on stands that is not released.
    #[inline]
    fn find(&self, bytes: &[u8], mut start: usize) -> Option<usize> {
        loop {
            let found = start
                + match self.terminator[..] {
                    [byte] => memchr(byte, &bytes[start..]),
                    _ => memmem::find(&bytes[start..], &self.terminator),
                }?;
            if !self.is_released(&bytes[..found]) {
                return Some(found);
            }
            start = found + 1;
        }
    }

    /// Whether the byte that follows `before` is literal.
    #[inline]
    fn is_released(&self, before: &[u8]) -> bool {
        let kept = before.iter().rev().filter(|&&byte| !(self.unwraps && is_break(byte)));
        kept.take_while(|&&byte| Some(byte) == self.release).count() % 2 == 1
    }
}
