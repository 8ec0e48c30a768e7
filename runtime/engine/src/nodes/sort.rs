//! A sort: all its rows in one stable order, or only the first of them.

use std::sync::atomic::{AtomicU64, Ordering};

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::order::{BatchSorter, SortedBatches, TopSorter};
use clinker_plan::NodeId;
use clinker_plan::operators::Sort;

use crate::grouping::Ordinals;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

pub struct SortStage<'r> {
    run: &'r Run<'r>,
    id: NodeId,
    held: Held,
}

enum Held {
    All(BatchSorter),
    Top {
        sorter: Box<TopSorter>,
        ordinals: Ordinals,
        /// How many rows may still be sent.
        remaining: AtomicU64,
    },
}

impl<'r> SortStage<'r> {
    pub fn new(run: &'r Run<'r>, id: NodeId, sort: &Sort) -> Self {
        let held = match sort.limit {
            None => Held::All(BatchSorter::new(&run.memory, &sort.order)),
            Some(limit) => Held::Top {
                sorter: Box::new(TopSorter::new(&run.memory, &sort.order, limit, run.threads)),
                ordinals: Ordinals::new(run),
                remaining: limit.into(),
            },
        };
        Self { run, id, held }
    }

    fn job(&self, sorted: SortedBatches) -> Job<'_> {
        Box::new(move |flow: &mut Flow<'_>| {
            let Some(mut batch) = sorted.whole()? else { return Ok(()) };
            if let Held::Top { remaining, .. } = &self.held {
                flow.wait_turn()?;
                let count = remaining.load(Ordering::Relaxed).min(batch.len() as u64);
                remaining.fetch_sub(count, Ordering::Relaxed);
                batch = batch.keep(&(0..count as u32).collect::<Vec<_>>());
            }
            self.run.documents.join_units(self.id, &mut batch.origins);
            flow.send(0, batch)
        })
    }
}

impl Stage for SortStage<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        match &self.held {
            Held::All(sorter) => sorter.push(flow.worker(), flow.block(), &batch),
            Held::Top { sorter, ordinals, .. } => {
                sorter.push(flow.worker(), ordinals.take(flow, batch.len()), &batch)
            }
        }
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let job = move |sorted: Result<SortedBatches>| sorted.map(|sorted| self.job(sorted));
        let feed: Feed<'_> = match &self.held {
            Held::All(sorter) => Box::new(sorter.finish()?.map(job)),
            Held::Top { sorter, remaining, .. } => {
                Box::new(sorter.finish()?.take_while(move |_| remaining.load(Ordering::Relaxed) > 0).map(job))
            }
        };
        Ok(Some(feed))
    }
}
