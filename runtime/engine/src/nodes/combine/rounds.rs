//! Iterative deepening, for a chain that wants one match and has spilled.
//!
//! In memory, a driver row's search stops at its first complete combination. On disk a step learns too late what became
//! of its pairs, and would make them all. So each step tries only a few matches, and then makes a pair that is
//! *cut short*. That counts as a failure, and so is chosen unless a complete combination precedes it.
//! A driver row for which it is chosen goes round again, with four times as many matches.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, put_ordered};

use super::Join;
use super::body::Body;
use super::combinations::{Combinations, MatchState};
use super::overflow::Sorting;
use crate::scheduler::{Feed, Flow, replay_to};

const FIRST_MATCHES: usize = 4;
const GROWTH: usize = 4;

/// What the rounds so far have made of the driver's rows.
pub struct Rounds {
    count: AtomicUsize,
    /// The driver rows of the next round.
    undecided: Spool,
    has_undecided: AtomicBool,
    /// The combination that was chosen for each other row, by the row's ordinal.
    decided: Sorting,
}

impl Rounds {
    pub fn new(join: &Join<'_>) -> Self {
        let (has_undecided, decided) = <(AtomicBool, Sorting)>::default();
        // The sorter is there from the start, so that the others leave room for it.
        decided.get(join);
        Self { count: 1.into(), undecided: Spool::new(&join.run.memory), has_undecided, decided }
    }

    /// How many have begun.
    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// How many matches a step tries for one combination in this round.
    pub fn most_matches(&self) -> usize {
        FIRST_MATCHES.saturating_mul(GROWTH.saturating_pow(self.count() as u32 - 1))
    }

    /// Ends a round, and begins another if a row is undecided.
    pub fn end_round(&self) {
        self.count.fetch_add(usize::from(self.has_undecided.swap(false, Relaxed)), Relaxed);
    }

    /// Takes what the selector has chosen in this round.
    pub fn take(&self, join: &Join<'_>, chosen: &Combinations, flow: &Flow<'_>) -> Result<()> {
        let (open, settled): (Vec<u32>, Vec<u32>) =
            (0..chosen.len() as u32).partition(|&at| chosen.is_cut_short(at));
        if !open.is_empty() {
            let mut drivers = chosen.take(&open);
            drivers.parts.truncate(1);
            drivers.states.fill(MatchState::Complete);
            drivers.faults.clear();
            self.has_undecided.store(true, Relaxed);
            self.undecided.push(flow.block(), &drivers.flatten(join))?;
        }
        if settled.is_empty() {
            return Ok(());
        }
        let settled = chosen.take(&settled);
        self.decided.get(join).push_with(flow.worker(), flow.block(), &settled.flatten(join), |row, key| {
            put_ordered(settled.drivers[row], key)
        })
    }

    /// The pass that gives `drive` the rows that the last round left undecided.
    pub fn redrive<'a>(
        &self,
        join: &'a Join<'_>,
        drive: impl Fn(Combinations, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Feed<'a> {
        replay_to(&self.undecided, move |flat, flow| drive(Combinations::unflatten(flat, join), flow))
    }

    /// The pass that runs the body on all the chosen combinations, in their order.
    pub fn conclude<'a>(&self, body: &'a Body<'_>) -> Result<Feed<'a>> {
        self.decided.feed(&body.join, move |batches, flow| {
            let mut output = None;
            for flat in batches {
                body.run(&Combinations::unflatten(flat, &body.join), None, &mut output, flow)?;
            }
            output.map_or(Ok(()), |last| flow.send(0, last))
        })
    }
}
