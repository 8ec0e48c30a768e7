//! `keep_unmatched`: the rows of the other input that no driver row took.
//!
//! Every row of that input is numbered and spooled, beside its place in the table. Its number travels with each
//! combination, and a bit for each number says that the row was taken. The spool is replayed after the last driver row.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, Carried, RowOrigin, column_of_numbers, null_columns, number};
use clinker_columns::error::Result;
use clinker_columns::memory::Spool;
use clinker_columns::sync::{Counter, lock};

use super::Join;
use super::body::Body;
use super::combinations::{Combinations, MatchState, Part};
use crate::nodes::aggregate::units::DocumentScopes;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, replay_to};

/// Remembers the rows of a combine's other input, and which of them have been taken.
pub struct UnmatchedRows {
    rows: Spool,
    count: Counter,
    /// A bit for each row. It is made once that input has ended.
    taken: OnceLock<Vec<AtomicU64>>,
    /// The ordinal and the origin of the latest driver row.
    last_driver: Mutex<Option<(u64, RowOrigin)>>,
}

impl UnmatchedRows {
    pub fn new(run: &Run<'_>) -> Self {
        let (count, taken, last_driver) = Default::default();
        Self { rows: Spool::new(&run.memory), count, taken, last_driver }
    }

    /// Keeps the rows of `batch`, and gives it one more column, of their numbers.
    pub fn enrol(&self, batch: &mut Batch, flow: &Flow<'_>) -> Result<()> {
        let first = self.count.add(batch.len() as u64);
        batch.columns.push(Arc::new(column_of_numbers(first..first + batch.len() as u64)));
        self.rows.push(flow.block(), batch)
    }

    /// Notes driver rows, the first of which has the ordinal `first`.
    pub fn note_driver(&self, batch: &Batch, first: u64) {
        let mut last = lock(&self.last_driver);
        *last = (*last).max(Some((first, batch.origins.get(batch.len() - 1))));
    }

    /// Marks the matches among `chosen` as taken.
    pub fn mark(&self, join: &Join<'_>, chosen: &Combinations) {
        let (Part { batch, rows }, taken) = (&chosen.parts[1], self.taken());
        for (&row, _) in rows.iter().zip(&chosen.states).filter(|(_, state)| **state == MatchState::Complete)
        {
            let (word, bit) = place(number(&batch.columns[join.width(1) - 1], row as usize));
            // Most rows are taken many times, and a read leaves the word in every processor's cache.
            if taken[word].load(Relaxed) & bit == 0 {
                taken[word].fetch_or(bit, Relaxed);
            }
        }
    }

    fn taken(&self) -> &[AtomicU64] {
        self.taken.get_or_init(|| (0..self.count.get().div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    /// The blocks in which `body` runs for the rows that were not taken. They follow all those of the driver.
    pub fn feed<'a>(&'a self, body: &'a Body<'a>) -> Result<Feed<'a>> {
        let join = &*body.join;
        let host = self.host(join)?;
        Ok(replay_to(&self.rows, move |batch, flow| {
            // A spilled join takes its matches in the earlier blocks of this pass.
            flow.wait_turn()?;
            if join.combine.max_output_rows.is_none() {
                flow.end_turn();
            }
            let is_left = |&row: &u32| {
                let (word, bit) = place(number(&batch.columns[join.width(1) - 1], row as usize));
                self.taken()[word].load(Relaxed) & bit == 0
            };
            let rows: Vec<u32> = (0..batch.len() as u32).filter(is_left).collect();
            if rows.is_empty() {
                return Ok(());
            }
            let mut origins = batch.origins.take(&rows);
            join.run.documents.move_to(join.id, host, &mut origins);
            let columns = null_columns(join.width(0), rows.len());
            let mut chosen =
                Combinations::of_driver(Batch { columns, carried: Carried::default(), origins }, 0);
            chosen.states.fill(MatchState::Unmatched);
            chosen.parts.push(Part { batch: Arc::new(batch), rows });
            let mut output = None;
            body.run(&chosen, None, &mut output, flow)?;
            output.map_or(Ok(()), |last| flow.send(0, last))
        }))
    }

    /// A record of the driver's last document.
    fn host(&self, join: &Join<'_>) -> Result<RowOrigin> {
        match *lock(&self.last_driver) {
            Some((_, origin)) => Ok(origin),
            None => {
                let last = DocumentScopes::new(join.run, join.node, true).starts().last().transpose()?;
                Ok(last.and_then(|mut starts| starts.pop()).expect("there is one"))
            }
        }
    }
}

/// The word of a row's bit, and that bit.
fn place(number: u64) -> (usize, u64) {
    ((number / 64) as usize, 1 << (number % 64))
}
