//! Parallel work on one file's bytes, which can only be cut into pieces once they are in order.

use std::collections::VecDeque;
use std::io;
use std::thread::{self, JoinHandle};

/// Runs each piece of work on a thread of its own, and gives the results in the order of the pieces.
pub struct Helpers<T> {
    running: VecDeque<JoinHandle<io::Result<T>>>,
    threads: usize,
}

impl<T: Send + 'static> Helpers<T> {
    pub fn new(threads: usize) -> Self {
        Self { running: VecDeque::new(), threads }
    }

    /// If every thread is busy, this first waits for the earliest result, which it returns.
    pub fn start(&mut self, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<Option<T>> {
        if self.threads <= 1 {
            return work().map(Some);
        }
        let earliest = if self.running.len() < self.threads { None } else { self.earliest()? };
        self.running.push_back(thread::Builder::new().spawn(work)?);
        Ok(earliest)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// `None` when no work is left.
    pub fn earliest(&mut self) -> io::Result<Option<T>> {
        let wait = |work: JoinHandle<_>| work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.running.pop_front().map(wait).transpose()
    }
}
