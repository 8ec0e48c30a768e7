//! Moves batches through the graph, on all cores and in order.
//!
//! A run is a series of *passes*. Each has one [`Feed`] (a source, or what a node held back), which is cut
//! into numbered blocks. One worker takes a block through every [`Stage`] that streams from the feed. A
//! stage that needs order takes its turn with [`Flow::wait_turn`].

mod flow;
mod pass;
mod pending;
mod schedule;
mod steps;
mod turns;

pub use flow::Flow;
pub use pending::PendingColumns;
pub use schedule::{execute, replay, replay_to};

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;

/// The parallel part of one block's work: make batches and send them on.
pub type Job<'a> = Box<dyn FnOnce(&mut Flow<'_>) -> Result<()> + 'a>;

/// The blocks of one pass. Workers advance it one at a time, so `next` does only what must be sequential.
pub type Feed<'a> = Box<dyn Iterator<Item = Result<Job<'a>>> + Send + 'a>;

/// A node at run time. Workers call `push` at once, each with a batch of its own block.
pub trait Stage: Sync {
    /// Takes a batch, never an empty one, on the node's input number `input`.
    fn push(&self, input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()>;

    /// Whether `push` may give each row a copy of a value that the rows share, as a writer or a sorter does. A batch
    /// that would then be too large comes in [slices](Batch::slices).
    fn copies_rows(&self) -> bool {
        true
    }

    /// Like `push` on the first input, for a batch from a fused transform, which lacks the columns in `pending`.
    fn push_pending(&self, batch: Batch, pending: PendingColumns, flow: &mut Flow<'_>) -> Result<()> {
        self.push(0, pending.complete(batch), flow)
    }

    /// Rejects the rows for which `push` would fail by their own values, and gives the others. It is asked of a
    /// batch that is withheld, so that these failures too are known before any row is let through.
    fn screen(&self, batch: Batch, _flow: &mut Flow<'_>) -> Result<Batch> {
        Ok(batch)
    }

    /// Called when every input has ended, and again after each feed that it returns has had its pass. Such
    /// a pass sends nothing: it is for work that the node wants done in parallel before it drains.
    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        Ok(None)
    }

    /// Called once, after `prepare`. What the node still has to do in blocks (read its files, send on what
    /// it held, write what it sorted) it returns as a feed, which gets a pass of its own.
    fn drain(&self) -> Result<Option<Feed<'_>>> {
        Ok(None)
    }

    /// Called once, after that pass.
    fn finish(&self) -> Result<()> {
        Ok(())
    }

    /// The other inputs that must have ended before `input` may be pushed. Until then the engine spools it.
    fn waits_for(&self, _input: usize) -> Vec<usize> {
        Vec::new()
    }

    /// Whether `push` on this input keeps records for a later pass to send on, though the plan does not say
    /// that it [is blocking](clinker_plan::analysis::buffering::is_blocking).
    fn holds(&self, _input: usize) -> bool {
        false
    }
}
