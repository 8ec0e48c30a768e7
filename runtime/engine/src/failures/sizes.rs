//! Counts the rows of each correlation group that reach each sink, for `max_group_buffer`.

use clinker_columns::batch::Column;
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_count};
use clinker_columns::memory::{Memory, Sorter, put_ordered};
use clinker_plan::{NodeId, Plan};

use super::groups_in;
use crate::context::{BlockId, Context};

/// The counts mostly come in order, so more memory would gain little.
const RESIDENT_BYTES: usize = 8 << 20;

pub struct Sizes {
    limit: Option<u64>,
    /// A row for each run of one group in a batch, by sink and group.
    runs: Sorter,
}

impl Sizes {
    pub fn new(plan: &Plan, memory: &Memory) -> Self {
        let runs = Sorter::with_holder(memory, memory.budget().capped_holder(RESIDENT_BYTES));
        Self { limit: plan.errors.max_group_rows.map(u64::from), runs }
    }

    pub fn add(&self, sink: NodeId, groups: &Column, block: BlockId) -> Result<()> {
        if self.limit.is_none() {
            return Ok(());
        }
        let mut groups: Vec<u64> = (0..groups.len()).flat_map(|row| groups_in(groups.cell(row))).collect();
        groups.sort_unstable();
        let (mut runs, mut payload) = (self.runs.block(block.worker, block.number), Vec::new());
        groups.chunk_by(u64::eq).try_for_each(|run| {
            payload.clear();
            [run[0], run.len() as u64].into_iter().for_each(|number| put_count(number, &mut payload));
            runs.push(
                |key| [sink.0.into(), run[0]].into_iter().for_each(|number| put_ordered(number, key)),
                &payload,
            )
        })
    }

    /// Once every row has been added. A group may come several times.
    pub fn each_oversize(&self, context: &Context<'_>, mut found: impl FnMut(u64)) -> Result<()> {
        let Some(limit) = self.limit else { return Ok(()) };
        let (mut latest, mut rows) = (Vec::new(), 0);
        for chunk in self.runs.finish()? {
            context.check_cancelled()?;
            for (key, payload) in chunk?.load()?.iter() {
                if key != latest {
                    key.clone_into(&mut latest);
                    rows = 0;
                }
                let mut payload = Reader(payload);
                let group = payload.count();
                rows += payload.count();
                if rows > limit {
                    found(group);
                }
            }
        }
        Ok(())
    }
}
