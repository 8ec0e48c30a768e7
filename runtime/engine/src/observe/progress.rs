//! Tells the host how far a long run has come.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use crate::context::{Context, Event};

/// Does `work`, and meanwhile sends progress as often as the host asks.
pub fn during<T>(run: &Context<'_>, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    let report = move |interval| {
        while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            run.host.event(Event::Progress(run.progress()));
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
