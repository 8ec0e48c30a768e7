//! Keeps the totals of one group within memory, for a node that adds all its rows on one thread.

use clinker_columns::error::Result;
use clinker_columns::memory::Sorter;

use super::{Part, PartWriter, Totals};
use crate::run::Run;
use crate::scheduler::Flow;

/// Each worker may keep its share of this part of the memory limit in values, and as much again in a sort.
const PARTS_OF_LIMIT: usize = 16;
/// However low the memory limit, it may keep this much.
const SMALLEST_ROOM: usize = 64 << 10;

/// Where the values of a group's holistic calls go when they are too many.
pub struct ValueSpill<'r> {
    run: &'r Run<'r>,
    room: usize,
    sorter: Option<Sorter>,
}

impl<'r> ValueSpill<'r> {
    pub fn new(run: &'r Run<'r>) -> Self {
        Self {
            run,
            room: (run.memory.limit() / run.threads / PARTS_OF_LIMIT).max(SMALLEST_ROOM),
            sorter: None,
        }
    }

    /// Spills the values of `totals`, which have one group, if they have outgrown their room.
    pub fn relieve(&mut self, totals: &mut Totals<'_>, flow: &Flow<'_>) -> Result<()> {
        if totals.spillable_bytes() <= self.room {
            return Ok(());
        }
        let memory = &self.run.memory;
        let new = || Sorter::with_holder(memory, memory.budget().capped_holder(self.room));
        spill(totals, self.sorter.get_or_insert_with(new), flow)
    }

    /// Gives `totals` what was spilled, once every row has been added.
    pub fn restore(self, totals: &mut Totals<'_>, flow: &Flow<'_>) -> Result<()> {
        let Some(sorter) = self.sorter else { return Ok(()) };
        spill(totals, &sorter, flow)?;
        for chunk in sorter.finish()? {
            self.run.check_cancelled()?;
            chunk?.load()?.iter().for_each(|row| totals.take_sorted(0, &Part::read(row)));
        }
        Ok(())
    }
}

fn spill(totals: &mut Totals<'_>, sorter: &Sorter, flow: &Flow<'_>) -> Result<()> {
    totals.spill_values(0, &mut PartWriter::new(sorter, flow))?;
    totals.forget_values();
    Ok(())
}
