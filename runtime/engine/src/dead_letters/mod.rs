//! Records that failed: whether they stop the run, and the files that list them.

mod ceilings;
mod entries;
mod failure;
mod file;
mod rejects;

use std::collections::BTreeMap;
use std::sync::Mutex;

use clinker_columns::error::Result;
use clinker_columns::memory::ByteLog;
use clinker_columns::sync::lock;
use clinker_plan::NodeId;

use self::ceilings::FirstReasons;
use self::entries::{DeadLetterFile, Group, Shapes};
pub use self::entries::{Entries, check};
pub use self::failure::{Failure, FailureKind};
pub use self::rejects::record_pipes;
use crate::context::{Context, RowSet};

/// The entries of a whole run. A file's header depends on all of them, so they are held until the end.
#[derive(Default)]
pub struct DeadLetters {
    /// A file lists them node by node, an order that does not depend on where blocks were cut.
    logs: Mutex<BTreeMap<(DeadLetterFile, NodeId), Log>>,
    tally: Mutex<Tally>,
    reasons: Mutex<FirstReasons>,
    /// The records that go to a reject file.
    rejected: Mutex<RowSet>,
    diverted: Option<Box<Diversion>>,
    /// Whether the run has set the pipeline's own `error_handling` aside, and only reports failed records.
    pub(crate) passes_over: bool,
}

type Diversion = dyn Fn(&Context<'_>, NodeId, Failure) -> Result<()> + Send + Sync;

struct Log {
    frames: ByteLog,
    shapes: Shapes,
}

/// How many entries there are.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub total: u64,
    pub type_failures: u64,
    pub by_source: BTreeMap<NodeId, u64>,
}

impl DeadLetters {
    /// Gives every failure to `take` instead, in a run that is only a part of another.
    pub fn divert(
        &mut self,
        take: impl Fn(&Context<'_>, NodeId, Failure) -> Result<()> + Send + Sync + 'static,
    ) {
        self.diverted = Some(Box::new(take));
    }

    /// Takes over the entries of one block, in the block's turn.
    pub fn append(&self, context: &Context<'_>, block: u64, entries: Entries) -> Result<()> {
        lock(&self.rejected).absorb(&entries.rejected);
        let (groups, tally, reasons) = entries.into_parts();
        context.counters.dead_letters.add(tally.total);
        lock(&self.tally).add(tally);
        lock(&self.reasons).absorb(reasons);
        let mut logs = lock(&self.logs);
        for (key, Group { bytes, shapes }) in groups {
            let log = logs.entry(key).or_insert_with(|| Log::new(context));
            log.frames.push(block, &bytes)?;
            log.shapes.absorb(shapes);
        }
        Ok(())
    }

    /// Stores the bytes of a block's entries ahead of its turn, if they have grown large.
    pub fn relieve(&self, context: &Context<'_>, block: u64, entries: &mut Entries) -> Result<()> {
        for (key, bytes) in entries.take_larger_than(context.memory.part_bytes() / 4) {
            lock(&self.logs).entry(key).or_insert_with(|| Log::new(context)).frames.push(block, &bytes)?;
        }
        Ok(())
    }

    pub fn tally(&self) -> Tally {
        lock(&self.tally).clone()
    }
}

impl Log {
    fn new(context: &Context<'_>) -> Self {
        Self { frames: ByteLog::new(&context.memory), shapes: Shapes::default() }
    }
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.total += other.total;
        self.type_failures += other.type_failures;
        for (source, count) in other.by_source {
            *self.by_source.entry(source).or_default() += count;
        }
    }
}
