//! What readers tell whoever watches them, besides their records.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::Counter;

#[derive(Debug, Default)]
pub struct Watch {
    /// How much of the input files has been read, as they are saved.
    pub bytes: Arc<Counter>,
    /// If this is given, warnings are kept here and not printed.
    pub warnings: Option<Mutex<Vec<String>>>,
}

impl Watch {
    /// `input`, with what is read of it added to `bytes`.
    pub fn counted<R: Read>(&self, input: R) -> impl Read + use<R> {
        Counted(input, self.bytes.clone())
    }
}

struct Counted<R>(R, Arc<Counter>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        self.1.add(count as u64);
        Ok(count)
    }
}
