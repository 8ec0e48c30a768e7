//! An open input that can be looked into before it is read.

use std::fmt::{self, Debug, Formatter};
use std::io::{self, Read};
use std::sync::Arc;

use clinker_columns::sync::Counter;

/// An open input, which adds what is read of it to a counter.
pub struct Bytes {
    input: Box<dyn Read + Send>,
    counter: Arc<Counter>,
    /// What has been looked at. The first `taken` bytes have been read too.
    ahead: Vec<u8>,
    taken: usize,
    is_exhausted: bool,
}

impl Bytes {
    pub fn new(input: Box<dyn Read + Send>, counter: Arc<Counter>) -> Self {
        Self { input, counter, ahead: Vec::new(), taken: 0, is_exhausted: false }
    }

    pub fn uncounted(input: impl Read + Send + 'static) -> Self {
        Self::new(Box::new(input), Arc::default())
    }

    /// The next `len` bytes, or fewer at the end. They are still to be read.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let missing = len.saturating_sub(self.peeked().len());
        let mut ahead = std::mem::take(&mut self.ahead);
        ahead.reserve(missing.min(64 << 10));
        let read = self.read_input(&mut ahead, missing);
        self.ahead = ahead;
        read.map(|_| &self.peeked()[..len.min(self.peeked().len())])
    }

    /// All that has been looked at, and not read.
    pub fn peeked(&self) -> &[u8] {
        &self.ahead[self.taken..]
    }

    /// Passes over `len` bytes that have been looked at.
    pub fn consume(&mut self, len: usize) {
        self.taken += len;
        if self.taken == self.ahead.len() {
            (self.ahead, self.taken) = (Vec::new(), 0);
        }
    }

    /// Appends `wanted` bytes to `out`, or fewer at the end. Unlike `read`, it does not first zero their room.
    pub fn append(&mut self, out: &mut Vec<u8>, wanted: usize) -> io::Result<usize> {
        let held = self.peeked().len().min(wanted);
        out.extend_from_slice(&self.peeked()[..held]);
        self.consume(held);
        Ok(held + self.read_input(out, wanted - held)?)
    }

    fn read_input(&mut self, out: &mut Vec<u8>, wanted: usize) -> io::Result<usize> {
        if wanted == 0 || self.is_exhausted {
            return Ok(0);
        }
        let count = self.input.by_ref().take(wanted as u64).read_to_end(out)?;
        self.counter.add(count as u64);
        self.is_exhausted = count < wanted;
        Ok(count)
    }
}

impl Read for Bytes {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.peeked().is_empty() && !self.is_exhausted {
            return self.input.read(out).inspect(|&count| _ = self.counter.add(count as u64));
        }
        let count = self.peeked().read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl Debug for Bytes {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("Bytes").finish_non_exhaustive()
    }
}
