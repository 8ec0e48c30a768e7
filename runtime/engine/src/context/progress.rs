//! How far a run has come, for its host.

use std::sync::OnceLock;
use std::time::Instant;

use clinker_columns::error::Result;
use clinker_columns::sync::Counter;
use clinker_plan::NodeKind;

use super::{Context, Phase, Progress};

/// What a run counts only to show its progress.
#[derive(Default)]
pub struct Gauges {
    pub files_done: Counter,
    sources_done: Counter,
    /// When execution began.
    began: OnceLock<Instant>,
    /// The size of all inputs, if they are regular files.
    size: OnceLock<Option<u64>>,
}

impl Context<'_> {
    /// Tells the host, which may stop the run.
    pub fn enter(&self, phase: Phase) -> Result<()> {
        self.gauges.began.get_or_init(Instant::now);
        self.host.enter(phase, &|| self.progress())
    }

    /// Notes that one more source has given its last record.
    pub fn note_source_read(&self) -> Result<()> {
        let sources = self.plan.nodes.iter().filter(|node| matches!(node.kind, NodeKind::Source(_))).count();
        if self.gauges.sources_done.add(1) + 1 == sources as u64 {
            self.enter(Phase::Finalizing)
        } else {
            Ok(())
        }
    }

    /// To be called once the inputs are found.
    pub fn progress(&self) -> Progress {
        let sizes = || self.inputs.all().map(|(_, file)| file.regular_size().ok().flatten()).sum();
        let size: Option<u64> = *self.gauges.size.get_or_init(sizes);
        Progress {
            bytes: self.watch.bytes.get(),
            size: size.filter(|&size| size > 0),
            files_done: self.gauges.files_done.get(),
            files: size.map(|_| self.inputs.sources().len() as u64),
            rows: self.counters.total(),
            elapsed: self.gauges.began.get().map(Instant::elapsed).unwrap_or_default(),
        }
    }
}
