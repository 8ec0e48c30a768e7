//! The failures and log lines of a node that finds some only after its input has ended, put back in the order of that input.

use clinker_columns::error::Result;
use clinker_columns::memory::{Memory, Sorter, put_ordered};
use clinker_plan::Level;
use clinker_semantics::fault::Fault;

use crate::dead_letters::Failure;
use crate::eval::Report;
use crate::scheduler::{Feed, Flow, Job};

/// Most runs have few failures, so they take no share of the limit.
const RESIDENT_BYTES: usize = 8 << 20;

/// A payload starts with the position of a log line's level in [`Level::ALL`], or with this byte.
const FAILURE: u8 = u8::MAX;

/// Holds a node's failures until they can be reported in order.
pub struct Rejections(Sorter);

impl Rejections {
    pub fn new(memory: &Memory) -> Self {
        Self(Sorter::with_holder(memory, memory.budget().capped_holder(RESIDENT_BYTES)))
    }

    /// Failures are reported in the order of their `place`: an ordinal, and a position among those that share it.
    pub fn push(&self, place: [u64; 2], failure: &Failure, flow: &Flow<'_>) -> Result<()> {
        let mut payload = vec![FAILURE];
        failure.put(&mut payload);
        self.store(place, &payload, flow)
    }

    /// Keeps a line to log, for a node whose own order of work depends on the memory limit.
    pub fn push_line(&self, place: [u64; 2], level: Level, line: &str, flow: &Flow<'_>) -> Result<()> {
        self.store(place, &[&[level as u8], line.as_bytes()].concat(), flow)
    }

    fn store(&self, place: [u64; 2], payload: &[u8], flow: &Flow<'_>) -> Result<()> {
        let write_key = |key: &mut Vec<u8>| place.into_iter().for_each(|number| put_ordered(number, key));
        self.0.block(flow.worker(), flow.block()).push(write_key, payload)
    }

    /// Logs the report's notes, and keeps its faults. `describe` gives a row's ordinal and its failure.
    pub fn push_report(
        &self,
        mut report: Report,
        flow: &mut Flow<'_>,
        describe: impl Fn(usize, Fault) -> (u64, Failure),
    ) -> Result<()> {
        report.notes.sort_by_key(|note| note.row);
        report.notes.into_iter().for_each(|note| flow.log(note.level, note.line));
        report.faults.into_iter().try_for_each(|(row, fault)| {
            let (ordinal, failure) = describe(row as usize, *fault);
            self.push([ordinal, 0], &failure, flow)
        })
    }

    /// A pass that reports them.
    pub fn feed(&self) -> Result<Feed<'_>> {
        Ok(Box::new(self.0.finish()?.map(|chunk| {
            let chunk = chunk?;
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                chunk.load()?.iter().try_for_each(|(_, payload)| match payload[0] {
                    FAILURE => flow.reject(Failure::read(&payload[1..])),
                    level => {
                        flow.log(
                            Level::ALL[usize::from(level)],
                            String::from_utf8_lossy(&payload[1..]).into_owned(),
                        );
                        Ok(())
                    }
                })
            }) as Job<'_>)
        })))
    }
}
