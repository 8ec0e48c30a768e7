//! What a stage can do with the block that it is working on.

use clinker_plan::Level;

use crate::batch::{Batch, Origins};
use crate::dead_letters::Failure;
use crate::error::Result;

pub struct Flow<'a> {
    marker: std::marker::PhantomData<&'a ()>,
}

#[expect(unused_variables, reason = "the scheduler lands next")]
impl Flow<'_> {
    /// This block's place in the order of the whole run. It ascends from pass to pass too.
    pub fn block(&self) -> u64 {
        unimplemented!()
    }

    /// Which of the run's threads this is, from 0.
    pub fn worker(&self) -> usize {
        unimplemented!()
    }

    /// Sends the last, or only, batch that this call has for `port`. Ports are finished in ascending order.
    /// This ends the stage's turn.
    pub fn send(&mut self, port: usize, batch: Batch) -> Result<()> {
        unimplemented!()
    }

    /// Sends a batch with more to follow, so that a large result need not be held at once.
    pub fn send_part(&mut self, port: usize, batch: Batch) -> Result<()> {
        unimplemented!()
    }

    /// Waits until every earlier block is done with this stage. No later block's wait here ends until this
    /// call of the stage does, or it calls `end_turn` or `send`.
    pub fn wait_turn(&mut self) -> Result<()> {
        unimplemented!()
    }

    /// Lets the next block in early. The stage must not wait again in this call.
    pub fn end_turn(&mut self) {
        unimplemented!()
    }

    /// Whether a failed record stops the run, so that only the earliest need be described.
    pub fn fails_fast(&self) -> bool {
        unimplemented!()
    }

    /// Takes a record out of the flow; call it in input order. The error is the end of the run.
    pub fn reject(&mut self, failure: Failure) -> Result<()> {
        unimplemented!()
    }

    /// Prints a line on standard error, in block order.
    pub fn log(&mut self, level: Level, line: String) {
        unimplemented!()
    }

    /// Counts these records as having reached a sink.
    pub fn reached_sink(&mut self, origins: &Origins) {
        unimplemented!()
    }
}
