//! The time, memory and disk that one node of a run uses.
//!
//! Each thread has a node that it is working for, so the budget and the spill files need not be told. In a run that
//! is not measured no thread ever has one.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What one node has used so far.
#[derive(Debug, Default)]
pub struct Usage {
    nanoseconds: AtomicU64,
    held: AtomicU64,
    peak: AtomicU64,
    spilled: AtomicU64,
}

thread_local! {
    /// Whom this thread is working for, and since when.
    static CURRENT: RefCell<Option<(Arc<Usage>, Instant)>> = const { RefCell::new(None) };
}

/// While this lives, the thread's work is charged to one node. Afterwards it is charged as it was before.
#[must_use]
pub struct Charge(Option<Arc<Usage>>);

impl Charge {
    pub fn to(usage: &Arc<Usage>) -> Self {
        Self(switch(Some(usage.clone())))
    }

    /// For time that is spent waiting.
    pub fn to_nobody() -> Self {
        Self(switch(None))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        switch(self.0.take());
    }
}

/// Starts to work for `next`, and returns whom the thread has worked for until now.
fn switch(next: Option<Arc<Usage>>) -> Option<Arc<Usage>> {
    let now = Instant::now();
    let (usage, since) = CURRENT.replace(next.map(|next| (next, now)))?;
    usage.nanoseconds.fetch_add((now - since).as_nanos() as u64, Relaxed);
    Some(usage)
}

impl Usage {
    /// The node that this thread is working for.
    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(|current| current.as_ref().map(|(usage, _)| usage.clone()))
    }

    /// The time spent on the node, summed over threads.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    /// The most bytes of the memory budget that the node has held at once.
    pub fn peak_bytes(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    pub(crate) fn hold(&self, bytes: usize) {
        self.peak.fetch_max(self.held.fetch_add(bytes as u64, Relaxed) + bytes as u64, Relaxed);
    }

    pub(crate) fn release(&self, bytes: usize) {
        self.held.fetch_sub(bytes as u64, Relaxed);
    }

    pub(crate) fn spill(&self, bytes: usize) {
        self.spilled.fetch_add(bytes as u64, Relaxed);
    }
}
