//! One step of the chain: pairs combinations with the rows of a table that match them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use clinker_columns::error::Result;
use clinker_plan::Slot;
use clinker_plan::combine::{JoinPredicate, JoinStep, Matching, OnMiss};
use clinker_plan::expr::BinaryOp;
use clinker_semantics::fault::Fault;

use super::Join;
use super::combinations::{Combinations, MatchState, NO_ROW, Pairs};
use super::index::LinkValues;
use super::prefilter::{JoinPrefilter, Side};
use super::side::BuildTable;
use crate::eval::{Abort, Evaluated, Script, Selection};
use crate::grouping::widest_row;

/// How much one lot of pairs may come to, however long the rows that it repeats.
const LOT_BYTES: usize = 8 << 20;
const MOST_PAIRS: usize = 16 << 10;
/// Under `match: first`, a row's candidates are tested once it has this many, then twice as many, and so on. A
/// key with a million rows then costs little more than the rows before its first match.
const FIRST_QUOTA: usize = 32;

/// Probes one build side with the combinations so far.
pub struct Step<'r> {
    join: Arc<Join<'r>>,
    step: &'r JoinStep,
    link_values: Script<'r>,
    prefilter: JoinPrefilter<'r>,
    /// What the links and the prefilter read.
    link_columns: Vec<Slot>,
    /// The conditions that the prefilters leave open, if any.
    conditions: Option<Script<'r>>,
    condition_columns: Vec<Slot>,
    /// Whether a later step finds a match after this one's first if it does after any. So it is if none reads this
    /// one's input.
    first_serves: AtomicBool,
    /// How many matches it tries for one combination, if the join goes in rounds.
    most_matches: AtomicUsize,
}

/// Takes a lot of pairs, and whether it is the last. Returns a driver row that needs no more of them.
pub type Consumer<'a> = dyn FnMut(Pairs, bool) -> Result<Option<u64>> + 'a;

/// The pairing of some combinations, on its way.
struct Pairing<'a> {
    step: &'a Step<'a>,
    left: &'a Combinations,
    table: &'a BuildTable,
    worker: usize,
    /// The faults in evaluating the link values, by row.
    faults: BTreeMap<u32, Box<Fault>>,
    /// Pairs whose links hold. `NO_ROW` ends a combination that may still turn out to have no match.
    candidates: Pairs,
    /// The last combination that has had a match, and the last that needs no more.
    matched: Option<u32>,
    finished: Option<u32>,
    settled_driver: Option<u64>,
}

impl<'r> Step<'r> {
    pub fn new(join: &Arc<Join<'r>>, index: usize) -> Self {
        let Join { run, id, combine, .. } = **join;
        let (step, arena, site) = (&combine.steps[index], &combine.condition, combine.site);
        let joined = |step: &'r JoinStep| step.links.iter().map(|link| link.joined);
        let conditions = |step: &'r JoinStep| step.conditions.iter().copied();
        let later = combine.steps[index + 1..].iter().flat_map(|step| joined(step).chain(conditions(step)));
        let prefilter = JoinPrefilter::new(join, index, Side::Probe);
        let open: Vec<_> =
            conditions(step).filter(|test| !run.hints.of(id).one_sided.contains(test)).collect();
        Self {
            join: join.clone(),
            step,
            link_values: Script::values(run, arena, joined(step), site.place),
            link_columns: [&arena.columns_of(joined(step))[..], &prefilter.columns].concat(),
            prefilter,
            conditions: (!open.is_empty()).then(|| Script::filters(run, arena, &open, site)),
            condition_columns: arena.columns_of(open),
            most_matches: usize::MAX.into(),
            first_serves: arena
                .columns_of(later)
                .into_iter()
                .all(|slot| combine.locate(slot).0 != step.input)
                .into(),
        }
    }

    pub fn links(&self) -> &'r [JoinPredicate] {
        &self.step.links
    }

    /// Whether a combination in this state has no use for a second match.
    pub fn wants_one(&self, state: MatchState) -> bool {
        self.join.combine.matching.stops_at_first()
            && (self.first_serves.load(Relaxed) || state != MatchState::Complete)
    }

    /// Says whether every row of its side is known to have matches in the steps that read it.
    pub fn set_first_serves(&self, serves: bool) {
        self.first_serves.store(serves, Relaxed);
    }

    /// After how many matches a combination in this state is cut short, if it is.
    pub fn most_matches(&self, state: MatchState) -> Option<usize> {
        Some(self.most_matches.load(Relaxed)).filter(|&most| most < usize::MAX && !self.wants_one(state))
    }

    /// Says how many matches it tries in the next round.
    pub fn set_most_matches(&self, most: usize) {
        self.most_matches.store(most, Relaxed);
    }

    /// Whether rows that have one key match the same combinations.
    pub fn matches_by_key(&self) -> bool {
        !self.has_conditions() && self.links().iter().all(|link| link.op == BinaryOp::Equal)
    }

    pub fn has_conditions(&self) -> bool {
        self.conditions.is_some()
    }

    /// Gives `take` as many of `left` at a time as fit, the position of the first, and the values to look up for those
    /// that can still give a row.
    pub fn with_link_values(
        &self,
        left: &Combinations,
        worker: usize,
        mut take: impl FnMut(&Combinations, u32, Evaluated) -> Result<()>,
    ) -> Result<()> {
        Selection::all(left.len()).in_parts(&mut |rows| {
            let part =
                if rows.len() == left.len() { Cow::Borrowed(left) } else { Cow::Owned(left.take(rows)) };
            Ok(take(&part, rows.first().copied().unwrap_or(0), self.link_values(&part, worker)?)?)
        })
    }

    fn link_values(&self, left: &Combinations, worker: usize) -> Result<Evaluated, Abort> {
        let pads = self.join.combine.on_miss == OnMiss::NullFields;
        let is_live = |&at: &u32| match left.states[at as usize] {
            MatchState::Complete => true,
            MatchState::Padded => pads,
            MatchState::Failed | MatchState::Unmatched => false,
        };
        let live = match left.parts.len() {
            1 => Selection::all(left.len()),
            _ => (0..left.len() as u32).filter(is_live).collect(),
        };
        let wide = left.wide(&self.join, &self.link_columns);
        Ok(self.prefilter.apply(&wide, self.link_values.attempt(&wide, &live, worker)?, worker)?)
    }

    /// Gives `consume` the pairs of each of `left`, in order, until its driver row needs no more. One that has no match
    /// is paired with `NO_ROW`, unless misses are skipped.
    pub fn pair(
        &self,
        left: &Combinations,
        table: &BuildTable,
        worker: usize,
        consume: &mut Consumer<'_>,
    ) -> Result<()> {
        self.with_link_values(left, worker, |part, first, values| {
            let ends_left = first as usize + part.len() == left.len();
            self.pair_part(part, values, table, worker, &mut |mut pairs, is_last| {
                pairs.lefts.iter_mut().for_each(|at| *at += first);
                consume(pairs, is_last && ends_left)
            })
        })
    }

    fn pair_part(
        &self,
        left: &Combinations,
        Evaluated { rows, columns, report }: Evaluated,
        table: &BuildTable,
        worker: usize,
        consume: &mut Consumer<'_>,
    ) -> Result<()> {
        let mut probe = table.index.probe(LinkValues { links: self.links(), columns: &columns });
        let most = self.lot_size(left, table);
        let is_lazy = self.join.combine.matching.stops_at_first();
        let mut pairing = Pairing {
            step: self,
            left,
            table,
            worker,
            faults: report.faults,
            candidates: Pairs::default(),
            matched: None,
            finished: None,
            settled_driver: None,
        };
        let takes_one = self.wants_one(MatchState::Complete) || table.index.is_unique();
        if takes_one && !self.has_conditions() && left.len() <= most {
            let (mut lefts, mut rights) = (rows.to_vec(), probe.firsts());
            // The rows that looked nothing up are misses.
            if rows.len() < left.len() && (rows.is_empty() || !pairing.skips_misses()) {
                let found = mem::replace(&mut rights, vec![NO_ROW; left.len()]);
                lefts.iter().zip(found).for_each(|(&at, row)| rights[at as usize] = row);
                lefts = (0..left.len() as u32).collect();
            }
            pairing.candidates = Pairs { lefts, rights, ..Pairs::default() };
            return pairing.flush(consume, true);
        }

        let mut live = rows.iter().enumerate().peekable();
        for at in 0..left.len() as u32 {
            let (mut count, mut quota) = (0, FIRST_QUOTA);
            let takes_any = self.wants_one(left.states[at as usize]) && !self.has_conditions();
            if let Some((position, _)) = live.next_if(|(_, row)| **row == at) {
                let most_matches = self.most_matches(left.states[at as usize]);
                probe.seek(position);
                while !pairing.is_done(at)
                    && (count == 0 || !takes_any)
                    && let Some(row) = probe.next()
                {
                    if Some(count) == most_matches {
                        pairing.candidates.cut_short(at, row);
                        break;
                    }
                    pairing.push(at, row);
                    count += 1;
                    if pairing.candidates.lefts.len() >= most || (is_lazy && count == quota) {
                        pairing.flush(consume, false)?;
                        quota = count * 2;
                    }
                }
            }
            if (count == 0 || self.has_conditions()) && !pairing.is_done(at) {
                pairing.push(at, NO_ROW);
            }
        }
        pairing.flush(consume, true)
    }

    fn lot_size(&self, left: &Combinations, table: &BuildTable) -> usize {
        let repeats_left = self.join.combine.matching == Matching::All;
        let parts = left.parts.iter().filter(|_| repeats_left);
        let parts = parts.map(|part| match part.batch.len() <= part.rows.len() {
            true => widest_row(&part.batch),
            false => widest_row(&part.batch.take(&part.present())),
        });
        let bytes = LOT_BYTES.min(2 * self.join.run.memory.part_bytes());
        (bytes / (1 + table.widest_row + parts.sum::<usize>())).clamp(1, MOST_PAIRS)
    }
}

impl Pairing<'_> {
    #[inline]
    fn is_done(&self, at: u32) -> bool {
        self.finished == Some(at) || self.settled_driver == Some(self.left.drivers[at as usize])
    }

    #[inline]
    fn push(&mut self, left: u32, right: u32) {
        self.candidates.lefts.push(left);
        self.candidates.rights.push(right);
    }

    /// Whether the table is a filter on the rows that probe it, since a miss can give neither a row nor a failure.
    fn skips_misses(&self) -> bool {
        self.step.join.combine.on_miss == OnMiss::Skip
            && self.faults.is_empty()
            && self.left.faults.is_empty()
    }

    fn flush(&mut self, consume: &mut Consumer<'_>, last: bool) -> Result<()> {
        self.step.join.run.check_cancelled()?;
        let mut pairs = mem::take(&mut self.candidates);
        if let Some(conditions) = &self.step.conditions {
            pairs = self.test(conditions, pairs)?;
        }
        if self.skips_misses() && pairs.faults.is_empty() {
            pairs.drop_misses();
        }
        let states = pairs.lefts.iter().zip(&pairs.rights).map(|(&left, &right)| {
            match self.left.states[left as usize] {
                MatchState::Complete if right == NO_ROW => MatchState::Padded,
                state => state,
            }
        });
        pairs.states = states.collect();
        if !self.faults.is_empty() || !self.left.faults.is_empty() {
            let fault = |left| self.left.faults.get(left).or(self.faults.get(left)).cloned();
            pairs.faults.extend((0..).zip(&pairs.lefts).filter_map(|(at, left)| Some((at, fault(left)?))));
        }
        pairs.faults.keys().for_each(|&at| pairs.states[at as usize] = MatchState::Failed);
        self.settled_driver = consume(pairs, last)?;
        Ok(())
    }

    /// The candidates that meet the other conditions. A combination has none after one that fails.
    fn test(&mut self, conditions: &Script<'_>, candidates: Pairs) -> Result<Pairs> {
        let (step, lefts) = (self.step, candidates.lefts.clone());
        let combined = self.left.extended(candidates, &self.table.batch);
        let rights = &combined.parts[combined.parts.len() - 1].rows;
        let real: Selection =
            (0..).zip(rights).filter(|(_, right)| **right != NO_ROW).map(|(at, _)| at).collect();
        let Evaluated { rows, mut report, .. } =
            conditions.run(&combined.wide(&step.join, &step.condition_columns), &real, self.worker)?;

        let (mut passed, mut pairs) = (rows.iter().peekable(), Pairs::default());
        for (at, (&left, &right)) in (0..).zip(lefts.iter().zip(rights)) {
            let fault = combined.faults.get(&at).cloned().or(report.faults.remove(&at));
            let passes = passed.next_if_eq(&&at).is_some();
            let pads = right == NO_ROW && self.matched != Some(left);
            if self.finished == Some(left) || !(passes || pads || fault.is_some()) {
                continue;
            }
            if fault.is_some() || step.wants_one(self.left.states[left as usize]) {
                self.finished = Some(left);
            }
            self.matched = Some(left);
            pairs.faults.extend(fault.map(|fault| (pairs.lefts.len() as u32, fault)));
            pairs.lefts.push(left);
            pairs.rights.push(right);
        }
        Ok(pairs)
    }
}
