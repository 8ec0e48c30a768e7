//! Where rows enter a task's stage.

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::ByteLog;
use clinker_engine::grouping::{Ordered, Passes};
use clinker_engine::run::Run;
use clinker_engine::scheduler::{Feed, Flow, Job, Stage};

use super::pipes;

/// Sends the blocks of one input. They come by partition, and within one as they were sent.
pub struct ShuffleReader {
    blocks: ByteLog,
    /// If the rows are first to be sorted by rank.
    ordered: Option<Ordered>,
    passes: Passes,
}

impl ShuffleReader {
    pub fn new(run: &Run<'_>, blocks: ByteLog, restores: bool) -> Self {
        Self { blocks, ordered: restores.then(|| Ordered::new(&run.memory)), passes: Passes::default() }
    }

    fn feed<'a>(&'a self, take: impl Fn(Batch, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a) -> Feed<'a> {
        Box::new(self.blocks.drain().into_iter().map(move |block| {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                pipes::batches(&block.read()?).try_for_each(|batch| take(batch, flow))
            }) as Job<'a>)
        }))
    }
}

impl Stage for ShuffleReader {
    fn push(&self, _: usize, _: Batch, _: &mut Flow<'_>) -> Result<()> {
        unreachable!("what it follows in the plan is idle")
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        let ordered = self.ordered.as_ref().filter(|_| self.passes.next() == 0);
        Ok(ordered.map(|ordered| {
            self.feed(move |batch, flow| ordered.push(&batch, flow, |row| [batch.origins.get(row).rank]))
        }))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        Ok(Some(match &self.ordered {
            Some(ordered) => ordered.feed(|mut batch, flow| {
                batch.origins.set_ranks(|_| 0);
                flow.send(0, batch)
            })?,
            None => self.feed(|batch, flow| flow.send_part(0, batch)),
        }))
    }

    fn holds(&self, _: usize) -> bool {
        true
    }
}

/// Follows a source, and drops the records of the head that its range is read after.
pub struct SkipHead {
    pub preceding: u64,
}

impl Stage for SkipHead {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let own = (0..batch.len() as u32).filter(|&row| batch.origins.get(row as usize).row > self.preceding);
        let own: Vec<u32> = own.collect();
        flow.send(0, batch.keep(&own))
    }
}
