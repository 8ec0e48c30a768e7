//! Writes events to standard output on a thread of its own, so that a slow reader holds up nothing.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use clinker::{Cancellation, Result, RunError};
use clinker_columns::sync::lock;
use clinker_engine::check_standard_output;
use serde_json::Value;

/// The events that are still to be written.
#[derive(Clone, Debug)]
pub struct Stream(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    /// Set once standard output is found closed.
    cancellation: Cancellation,
}

#[derive(Debug, Default)]
struct Queue {
    /// Each event as a line. The first is being written.
    lines: VecDeque<Arc<str>>,
    next_seq: u64,
    /// Why no more can be written.
    failure: Option<String>,
}

impl Stream {
    pub fn open(cancellation: Cancellation) -> Result<Self> {
        let stream =
            Self(Arc::new(Shared { queue: Mutex::default(), changed: Condvar::new(), cancellation }));
        let writer = stream.clone();
        spawn(move || writer.write_lines()).map(|()| stream)
    }

    /// Gives `event` its `seq`, and queues it.
    pub fn send(&self, mut event: Value) {
        let mut queue = lock(&self.0.queue);
        event["seq"] = queue.next_seq.into();
        queue.next_seq += 1;
        queue.lines.push_back(format!("{event}\n").into());
        self.0.changed.notify_all();
    }

    /// Drops `event` if an earlier one is still waiting.
    pub fn send_unless_busy(&self, event: Value) {
        if lock(&self.0.queue).lines.is_empty() {
            self.send(event);
        }
    }

    /// Waits until every event is written, or `patience` has run out. The error says why one could not be written.
    pub fn flush(&self, patience: Option<Duration>) -> Result<(), String> {
        let is_busy = |queue: &mut Queue| !queue.lines.is_empty() && queue.failure.is_none();
        let waited = self.0.changed.wait_timeout_while(
            lock(&self.0.queue),
            patience.unwrap_or(Duration::MAX),
            is_busy,
        );
        waited.unwrap_or_else(PoisonError::into_inner).0.failure.clone().map_or(Ok(()), Err)
    }

    /// Cancels the run if the events so far show, within `patience`, that standard output is closed.
    pub fn check_reader(&self, patience: Duration) {
        if self.flush(Some(patience)).is_err() {
            self.0.cancellation.cancel();
        }
    }

    fn write_lines(&self) {
        let Shared { queue, changed, cancellation } = &*self.0;
        let failure = loop {
            let waiting = changed.wait_while(lock(queue), |queue| queue.lines.is_empty());
            let line = waiting.unwrap_or_else(PoisonError::into_inner).lines[0].clone();
            let mut out = io::stdout().lock();
            let written = check_standard_output()
                .and_then(|()| out.write_all(line.as_bytes()))
                .and_then(|()| out.flush());
            if let Err(cause) = written {
                break cause.to_string();
            }
            lock(queue).lines.pop_front();
            changed.notify_all();
        };
        cancellation.cancel();
        lock(queue).failure = Some(failure);
        changed.notify_all();
    }
}

/// Starts a thread that ends with the process.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().name("events".to_owned()).spawn(work);
    spawned
        .map(drop)
        .map_err(|cause| RunError::transient(format!("cannot start a thread for events: {cause}")))
}
