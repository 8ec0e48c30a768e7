//! A time window over files that are rejected whole. A late row rejects its file, which must then count in no
//! window. So a trial run finds the late rows, and the real run has only the files that are left.

use std::sync::atomic::{AtomicBool, Ordering};

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::Spool;
use clinker_plan::NodeId;

use super::AggregateStage;
use crate::failures::FailureTracker;
use crate::scheduler::{Feed, Flow, Stage, replay_to};

/// Runs an aggregate on trial to find the late rows, and then again without their files.
pub struct LatenessCheck<'r> {
    failures: &'r FailureTracker,
    id: NodeId,
    trial: AggregateStage<'r>,
    real: AggregateStage<'r>,
    input: Spool,
    trial_has_ended: AtomicBool,
}

impl<'r> LatenessCheck<'r> {
    pub fn new(failures: &'r FailureTracker, real: AggregateStage<'r>) -> Self {
        let AggregateStage { run, id, node, aggregate, .. } = real;
        let trial = AggregateStage { is_trial: true, ..AggregateStage::new(run, id, node, aggregate) };
        Self { failures, id, trial, real, input: Spool::new(&run.memory), trial_has_ended: false.into() }
    }
}

impl Stage for LatenessCheck<'_> {
    fn push(&self, input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        self.input.push(flow.block(), &batch)?;
        self.trial.push(input, batch, flow)
    }

    fn screen(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        self.real.screen(batch, flow)
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        if self.trial_has_ended.load(Ordering::Relaxed) {
            return self.real.prepare();
        }
        if let Some(feed) = self.trial.prepare()? {
            return Ok(Some(feed));
        }
        self.trial_has_ended.store(true, Ordering::Relaxed);
        self.failures.reopen(self.id);
        Ok(Some(replay_to(&self.input, move |batch, flow| {
            let batch = self.failures.admit(self.real.run, self.id, 0, batch, flow.id())?;
            if batch.is_empty() { Ok(()) } else { self.real.push(0, batch, flow) }
        })))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        self.real.drain()
    }
}
