//! The one tokio runtime, on which all network I/O runs, and the ways in which a run's threads wait for it.
//!
//! It starts on first use, so a run without a URL has none of its threads.

use std::panic::resume_unwind;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use clinker_columns::cancel::{Cancellation, POLL};
use clinker_columns::error::{Result, RunError};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// The threads only move and decrypt bytes, so a few keep a fast network busy.
const MAX_THREADS: usize = 4;

/// How long [`block_with_grace`] goes on after a cancellation.
const GRACE: Duration = Duration::from_secs(3);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    let built =
        Builder::new_multi_thread().worker_threads(threads).thread_name("network").enable_all().build();
    built.expect("the system has room for a few threads and an event queue")
});

/// Waits for `work`. If the run is cancelled first, `work` is dropped, which ends its requests and pauses.
pub fn block_on<T>(cancellation: &Cancellation, work: impl Future<Output = T>) -> Result<T> {
    block_to_end(async {
        let mut work = pin!(work);
        loop {
            cancellation.check()?;
            if let Ok(done) = tokio::time::timeout(POLL, &mut work).await {
                return Ok(done);
            }
        }
    })
}

/// Waits for `work`, which must not stop halfway, as publishing and cleaning up must not. A cancellation ends the
/// wait only if `work` is still not done some seconds later.
pub fn block_with_grace<T>(cancellation: &Cancellation, work: impl Future<Output = T>) -> Result<T> {
    let mut work = pin!(work);
    block_on(cancellation, &mut work).or_else(|_| {
        let late = block_to_end(async { tokio::time::timeout(GRACE, work).await });
        late.map_err(|_| RunError::io("a signal ended the wait for the server's answer"))
    })
}

/// Waits for `work` even if the run is cancelled, as cleaning up must.
pub fn block_to_end<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

/// Starts `work` in the background.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Task<T> {
    Task(RUNTIME.spawn(work))
}

/// Work in the background. Awaiting it gives its result, and dropping it stops it.
#[derive(Debug)]
pub struct Task<T>(JoinHandle<T>);

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Only dropping aborts a task, so one that is awaited can only have panicked.
        Pin::new(&mut self.0)
            .poll(context)
            .map(|ended| ended.unwrap_or_else(|error| resume_unwind(error.into_panic())))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
