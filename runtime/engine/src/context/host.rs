//! What a run takes from the program around it.

use std::fmt::Debug;
use std::io::{self, Write};
use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::platform;

/// The clock, ids, environment and standard output of a run, and the receiver of its events. Each method defaults to
/// the process's own.
pub trait Host: Debug + Send + Sync {
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    /// A new id, for a run, a batch or a dead letter.
    fn new_id(&self) -> Uuid {
        Uuid::now_v7()
    }

    /// The value of an environment variable.
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    /// Where console sinks and previews write.
    fn standard_output(&self) -> io::Result<Box<dyn Write + Send>> {
        platform::check_standard_output().map(|()| Box::new(io::stdout()) as _)
    }

    /// How often to send [`Event::Progress`], if at all.
    fn progress_interval(&self) -> Option<Duration> {
        None
    }

    /// It may be called on any thread.
    fn event(&self, _event: Event) {}
}

/// A [`Host`] that changes no default.
#[derive(Debug)]
pub struct SystemHost;

impl Host for SystemHost {}

/// What a run tells its host. Warnings and other lines go to the `log` facade instead.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Progress(Progress),
    /// Every output is written but not yet published, or the run has failed. No progress follows.
    Executed,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// How much of the input files has been read, as they are stored.
    pub bytes: u64,
    /// The size of the input files, if all are regular files.
    pub size: Option<u64>,
    pub rows: u64,
    pub elapsed: Duration,
}
