//! Asks a run to stop. It does so at its next check, and cleans up as after any failure.
//!
//! Publication has no check, so a cancellation cannot leave half of a set in place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use crate::error::{Result, RunError};

/// How often a thread that waits looks for a cancellation.
pub const POLL: Duration = Duration::from_millis(20);

/// A flag that the caller of a run sets, from any thread or a signal handler. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(pub Arc<AtomicBool>);

impl Cancellation {
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Fails once the run has been cancelled.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) { Err(RunError::interrupted()) } else { Ok(()) }
    }

    /// Does `work`, which may block for ever, on a thread that is left behind if the run is cancelled.
    pub fn abandonable<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || sender.send(work()).is_ok())?;
        loop {
            let received = receiver.recv_timeout(POLL);
            // The same signal often ends the pipe's writer, and that is not the end of the input.
            self.check().map_err(io::Error::other)?;
            match received {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("an I/O thread panicked"));
                }
            }
        }
    }
}
