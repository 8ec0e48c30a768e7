//! What a run takes from the program around it.

use std::fmt::Debug;
use std::io::{self, Write};
use std::time::Duration;

use chrono::{DateTime, Utc};
use clinker_columns::error::Result;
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

    /// The run is entering `phase`, perhaps not for the first time. An error stops it. `progress` gives the figures,
    /// which are worked out only for a host that asks.
    fn enter(&self, _phase: Phase, _progress: &dyn Fn() -> Progress) -> Result<()> {
        Ok(())
    }

    /// The run has ended, well or badly. `outcome` says what it has done.
    fn conclude(&self, _outcome: &dyn Fn() -> Outcome) {}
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
    pub files_done: u64,
    /// How many input files there are, if all are regular files.
    pub files: Option<u64>,
    pub rows: u64,
    pub elapsed: Duration,
}

/// The parts of a run, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Until the inputs are found and the outputs reserved.
    Planning,
    Executing,
    /// All input is read.
    Finalizing,
    /// The results are being committed, which no cancellation stops.
    Publishing,
}

/// What a run has counted and written, however it ended.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub total: u64,
    pub ok: u64,
    pub written: u64,
    pub dead_letters: u64,
    /// The files that were complete, in the order of their publication.
    pub artifacts: Vec<Artifact>,
    /// How many of them have left a hidden file behind.
    pub cleanup_debt: usize,
}

/// One output file.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub kind: ArtifactKind,
    pub state: ArtifactState,
    pub path: String,
    /// `None` for a dead-letter or reject file.
    pub sink: Option<String>,
    /// `None` for a sidecar.
    pub records: Option<u64>,
}

/// Why an output file exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArtifactKind {
    Primary,
    FanOut,
    Split,
    /// A dead-letter or reject file.
    DeadLetters,
    Sidecar,
}

/// How far the publication of one file got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArtifactState {
    Published,
    /// It has its name, which a crash of the machine could still undo.
    VisibleUnsynchronized,
    Unpublished,
}
