//! The errors and log lines of an evaluation.

use std::collections::BTreeMap;

use clinker_columns::error::{Result, RunError};
use clinker_plan::{Level, Place};
use clinker_semantics::fault::Fault;

use crate::dead_letters::Failure;
use crate::scheduler::Flow;

/// A line to log for one row.
#[derive(Clone, Debug, PartialEq)]
pub struct LogLine {
    pub row: u32,
    pub level: Level,
    pub line: String,
}

/// The rows of a batch that failed, and the lines that its rows logged.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub faults: BTreeMap<u32, Box<Fault>>,
    /// The notes of any one row are in order.
    pub notes: Vec<LogLine>,
    /// The rows that a `filter` or a `distinct` has dropped, with its place. Only an observed run lists them.
    pub dropped: Vec<(u32, Place)>,
}

impl Report {
    #[inline]
    pub fn has_failed(&self, row: u32) -> bool {
        self.faults.contains_key(&row)
    }

    /// A row keeps its first fault.
    pub fn fail(&mut self, row: u32, fault: Box<Fault>) {
        self.faults.entry(row).or_insert(fault);
    }

    /// Adds what happened later.
    pub fn absorb(&mut self, later: Self) {
        later.faults.into_iter().for_each(|(row, fault)| self.fail(row, fault));
        self.notes.extend(later.notes);
        self.dropped.extend(later.dropped);
    }

    /// Logs the notes and rejects the failed rows, all in the order of the rows.
    pub fn deliver(mut self, flow: &mut Flow<'_>, failure: impl Fn(usize, Fault) -> Failure) -> Result<()> {
        self.notes.sort_by_key(|note| note.row);
        let mut notes = self.notes.into_iter().peekable();
        for (row, fault) in self.faults {
            while let Some(note) = notes.next_if(|note| note.row <= row) {
                flow.log(note.level, note.line);
            }
            flow.reject(failure(row as usize, *fault))?;
        }
        notes.for_each(|note| flow.log(note.level, note.line));
        Ok(())
    }
}

/// Why an evaluation gave up on all its rows.
#[derive(Debug)]
pub enum Abort {
    /// Together they need too much memory, and are to be taken fewer at a time.
    TooMany,
    Stop(RunError),
}

impl From<RunError> for Abort {
    fn from(error: RunError) -> Self {
        Self::Stop(error)
    }
}
