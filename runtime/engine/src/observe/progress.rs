//! Tells the host how far a long run has come.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Instant;

use crate::context::{Context, Event, Progress};

/// Does `work`, and meanwhile sends progress as often as the host asks.
pub fn during<T>(run: &Context<'_>, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    let report = move |interval| {
        let (started, mut size) = (Instant::now(), None);
        while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            run.host.event(Event::Progress(Progress {
                bytes: run.watch.bytes.get(),
                size: *size.get_or_insert_with(|| input_size(run)),
                rows: run.counters.total(),
                elapsed: started.elapsed(),
            }));
        }
    };
    let result = thread::scope(|scope| {
        if let Some(interval) = run.host.progress_interval() {
            // A run that can start no thread for this goes on unseen.
            let _ = thread::Builder::new().spawn_scoped(scope, move || report(interval));
        }
        let _until_done = working;
        work()
    });
    run.host.event(Event::Executed);
    result
}

/// `None` if an input is no regular file.
fn input_size(run: &Context<'_>) -> Option<u64> {
    let sizes = run.inputs.all().map(|(_, file)| file.regular_size().ok().flatten());
    sizes.sum::<Option<u64>>().filter(|&size| size > 0)
}
