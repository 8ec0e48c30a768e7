//! A semi-join reduction: drops the rows of a side that cannot count, before any row is paired with them.
//!
//! In a chain of three inputs or more, a row is *complete* if each later step that reads it finds it a match that is
//! complete too. Without knowing that, every driver row would try every match of a common key, only to miss in the next
//! step. So the sides are reduced from the last to the first:
//!
//! - Where misses are skipped, only complete rows stay.
//! - Under `match: first`, a key needs only its first complete row and, to pad a miss, its very first.
//!
//! A row whose link fails always stays, and no earlier side is then reduced by its own.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, flagged};
use clinker_columns::error::Result;
use clinker_columns::memory::{HashedKeys, KeyMap};
use clinker_columns::sync::lock;
use clinker_plan::combine::OnMiss;

use super::CombineStage;
use super::combinations::{Combinations, MatchState, NO_ROW, Part};
use super::index::LinkValues;
use super::side::link_values;
use crate::eval::Evaluated;
use crate::scheduler::Flow;

/// How many rows of a table are looked up at a time.
const LOOKED_UP_ROWS: usize = 4096;

/// How far the reduction of a combine's sides has come.
#[derive(Default)]
pub struct Reduction {
    /// By step. It is planned once the sides have ended.
    sides: OnceLock<Vec<SideReduction>>,
    /// How it has ended, if no side has spilled.
    resident: OnceLock<Result<()>>,
}

#[derive(Default)]
struct SideReduction {
    /// The steps that read this side, if it is to be reduced.
    readers: Vec<usize>,
    /// The keys of its complete rows, if an earlier side needs them and cannot ask its index.
    keys: Mutex<Option<KeyMap>>,
    has_failed_link: AtomicBool,
    /// The key with which the sorted rows so far have ended, and whether a complete row has it.
    open: Mutex<Option<(Vec<u8>, bool)>>,
}

/// What the later steps make of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outlook {
    Complete,
    Miss,
    Failure,
}

impl Reduction {
    pub fn release(&self) {
        self.sides.get().into_iter().flatten().for_each(|side| *lock(&side.keys) = None);
    }
}

impl CombineStage<'_> {
    /// Whether the optimiser has found a side that may be reduced.
    pub(super) fn may_reduce(&self) -> bool {
        !self.join.run.hints.of(self.join.id).reducible.is_empty()
    }

    /// Reduces the tables of a combine that has not spilled, unless that has been done.
    pub(super) fn reduce_tables(&self, worker: usize) -> Result<()> {
        let reduce = || (0..self.steps.len()).rev().try_for_each(|step| self.reduce_table(step, worker));
        self.reduction.resident.get_or_init(reduce).clone()
    }

    /// Reduces a side that is in memory. All later ones have been.
    pub(super) fn reduce_table(&self, step: usize, worker: usize) -> Result<()> {
        let (own, side) = &self.steps[step];
        if !self.begin_reduction(step) {
            return Ok(());
        }
        let table = side.table();
        let (all, mut outlooks) = (Vec::from_iter(0..table.batch.len() as u32), Vec::new());
        for rows in all.chunks(LOOKED_UP_ROWS) {
            self.join.run.check_cancelled()?;
            outlooks.extend(self.outlooks(step, &table.batch, rows, worker)?);
        }
        let firsts = self
            .keeps_firsts(step)
            .then(|| table.index.probe(link_values(&table.batch, own.links())).firsts());
        let mut has_complete = vec![false; firsts.as_ref().map_or(0, Vec::len)];
        let stays =
            |(row, outlook): (usize, Outlook)| match firsts.as_ref().map(|firsts| firsts[row] as usize) {
                Some(first) => self.stays_in_key(outlook, first == row, &mut has_complete[first]),
                None => self.stays(outlook),
            };
        let kept = flagged(&all, &Vec::from_iter(outlooks.into_iter().enumerate().map(stays)));
        drop(table);
        if kept.len() < all.len() {
            side.keep_rows(&kept);
        }
        Ok(())
    }

    /// Which of the next rows of a spilled side stay. They come by key, and the rows of a key in their order.
    pub(super) fn reduce_sorted(
        &self,
        step: usize,
        sorted: &Arc<Batch>,
        flow: &mut Flow<'_>,
    ) -> Result<Vec<u32>> {
        let all = Vec::from_iter(0..sorted.len() as u32);
        if !self.begin_reduction(step) {
            return Ok(all);
        }
        let outlooks = self.outlooks(step, sorted, &all, flow.worker())?.into_iter();
        if !self.keeps_firsts(step) {
            return Ok(flagged(&all, &Vec::from_iter(outlooks.map(|outlook| self.stays(outlook)))));
        }
        let keys = link_values(sorted, self.steps[step].0.links()).group_keys();
        flow.wait_turn()?;
        let mut open = lock(&self.reduced_sides()[step].open);
        let stays = |(row, outlook)| {
            open.take_if(|(key, _)| key != keys.get(row));
            let is_first = open.is_none();
            self.stays_in_key(
                outlook,
                is_first,
                &mut open.get_or_insert_with(|| (keys.get(row).to_vec(), false)).1,
            )
        };
        Ok(flagged(&all, &Vec::from_iter(outlooks.enumerate().map(stays))))
    }

    fn keeps_firsts(&self, step: usize) -> bool {
        self.join.combine.matching.stops_at_first() && self.steps[step].0.matches_by_key()
    }

    fn stays(&self, outlook: Outlook) -> bool {
        outlook != Outlook::Miss || self.join.combine.on_miss != OnMiss::Skip
    }

    /// `has_complete` says whether an earlier row of the same key is complete.
    fn stays_in_key(&self, outlook: Outlook, is_first: bool, has_complete: &mut bool) -> bool {
        match outlook {
            Outlook::Complete => !std::mem::replace(has_complete, true),
            Outlook::Miss => is_first && self.stays(outlook),
            Outlook::Failure => true,
        }
    }

    /// Whether the rows of the side are to be looked at.
    fn begin_reduction(&self, step: usize) -> bool {
        let (sides, own) = (self.reduced_sides(), &self.reduced_sides()[step]);
        if own.readers.iter().any(|&reader| sides[reader].has_failed_link.load(Relaxed)) {
            self.note_failed_link(step);
            return false;
        }
        !own.readers.is_empty() || lock(&own.keys).is_some()
    }

    fn note_failed_link(&self, step: usize) {
        self.reduced_sides()[step].has_failed_link.store(true, Relaxed);
        self.steps[step].0.set_first_serves(false);
    }

    /// The outlook of some `rows` of the side of `step`. The keys of the complete ones are noted.
    fn outlooks(&self, step: usize, batch: &Arc<Batch>, rows: &[u32], worker: usize) -> Result<Vec<Outlook>> {
        let (sides, len) = (self.reduced_sides(), rows.len());
        // The readers look at no other part, so this one may stand in for all those before it.
        let left = Combinations {
            parts: vec![Part { batch: batch.clone(), rows: rows.to_vec() }; step + 2],
            drivers: vec![0; len],
            states: vec![MatchState::Complete; len],
            faults: Default::default(),
        };
        let (mut matches, mut has_failed) = (vec![0; len], vec![false; len]);
        for &reader in &sides[step].readers {
            let (later, side) = &self.steps[reader];
            later.with_link_values(&left, worker, |_, first, Evaluated { rows, columns, report }| {
                report.faults.keys().for_each(|&at| has_failed[(first + at) as usize] = true);
                let values = LinkValues { links: later.links(), columns: &columns };
                let mut found = |at: usize| matches[(first + rows[at]) as usize] += 1;
                match &*lock(&sides[reader].keys) {
                    _ if rows.is_empty() => {}
                    Some(keys) => keys.find(&hashed_keys(values), |at, _| found(at))?,
                    None => {
                        let firsts = side.table().index.probe(values).firsts();
                        (0..rows.len()).filter(|&at| firsts[at] != NO_ROW).for_each(found);
                    }
                }
                Ok(())
            })?;
        }
        if has_failed.contains(&true) {
            self.note_failed_link(step);
        }
        let is_complete: Vec<bool> =
            matches.iter().map(|&count| count == sides[step].readers.len()).collect();
        if let Some(keys) = &mut *lock(&sides[step].keys) {
            let (values, complete) =
                (link_values(batch, self.steps[step].0.links()), flagged(rows, &is_complete));
            let columns: Vec<_> =
                values.columns.iter().map(|column| Arc::new(column.take(&complete))).collect();
            if !complete.is_empty() {
                keys.insert(&hashed_keys(LinkValues { columns: &columns, ..values }), |_, _| {}, |_, _| {})?;
            }
        }
        let outlook = |(is_complete, has_failed)| match (is_complete, has_failed) {
            (_, true) => Outlook::Failure,
            (true, _) => Outlook::Complete,
            _ => Outlook::Miss,
        };
        Ok(is_complete.into_iter().zip(has_failed).map(outlook).collect())
    }

    fn reduced_sides(&self) -> &[SideReduction] {
        self.reduction.sides.get_or_init(|| self.plan_reduction())
    }

    /// Chooses the sides that can be reduced and that gain by it, and those that they rely on.
    fn plan_reduction(&self) -> Vec<SideReduction> {
        let (run, count) = (self.join.run, self.steps.len());
        let readers = |step| run.hints.of(self.join.id).reducible.get(&step).map_or(&[][..], Vec::as_slice);
        let has_index = |step: usize| readers(step).is_empty() && self.steps[step].1.overflow().is_none();
        let mut is_possible = vec![false; count];
        for step in (0..count).rev() {
            let answers = |&reader: &usize| match has_index(reader) {
                true => !self.steps[reader].0.has_conditions(),
                false => is_possible[reader] && self.steps[reader].0.matches_by_key(),
            };
            is_possible[step] = readers(step).iter().all(answers);
        }
        let mut sides: Vec<SideReduction> = (0..count).map(|_| SideReduction::default()).collect();
        let skips = self.join.combine.on_miss == OnMiss::Skip;
        for (step, (own, side)) in self.steps.iter().enumerate() {
            let gains =
                || (skips || self.keeps_firsts(step)) && (side.overflow().is_some() || side.has_common_key());
            if !readers(step).is_empty()
                && is_possible[step]
                && (lock(&sides[step].keys).is_some() || gains())
            {
                sides[step].readers = readers(step).to_vec();
                own.set_first_serves(skips);
                for &reader in readers(step).iter().filter(|&&reader| !has_index(reader)) {
                    let holder = run.memory.budget().capped_holder(usize::MAX);
                    *lock(&sides[reader].keys) = Some(KeyMap::new(&run.memory, holder));
                }
            }
        }
        sides
    }
}

fn hashed_keys(values: LinkValues<'_>) -> HashedKeys {
    let keys = values.group_keys();
    HashedKeys::new(0..keys.count(), |row, out| out.extend_from_slice(keys.get(row)))
}
