//! A combine: pairs each row of its driver with the rows of its other inputs that match it.
//!
//! The other inputs are taken in first, each as a `side`. The driver then streams through one `step` for each,
//! which looks its rows up in that side's `index`. What passes from step to step is `combinations` of rows, in
//! their final order, and the `selector` picks those that `match` and `on_miss` ask for and runs the `body`.
//!
//! A side that outgrows its memory becomes an `overflow` of `segments`. Its step is then done by sorting, and
//! gives the same combinations in the same order.
//!
//! In a chain, a `reduction` first drops the rows of each side that later steps would only find no match for. One that
//! has spilled and wants a single match may go in `rounds`.
//!
//! Under `keep_unmatched` the rows that no driver row took, which `unmatched` remembers, come last.

mod bitmap;
mod body;
mod combinations;
mod cutter;
mod index;
mod ladder;
mod overflow;
mod prefilter;
mod ranges;
mod reduction;
mod rounds;
mod segments;
mod selector;
mod side;
mod step;
mod unmatched;

use std::sync::{Arc, OnceLock};

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::Spool;
use clinker_plan::combine::{Combine, CombineColumn, JoinStep, Matching};
use clinker_plan::errors::Strategy;
use clinker_plan::{Node, NodeId, Schema, Slot, Value};

use self::body::Body;
use self::combinations::{Combinations, MatchState};
use self::overflow::SpilledJoin;
use self::reduction::Reduction;
use self::rounds::Rounds;
use self::selector::MatchSelector;
use self::side::BuildSide;
use self::step::Step;
use self::unmatched::UnmatchedRows;
use crate::grouping::{Ordinals, Passes};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage, replay_to};

/// To try this many matches of a key costs less than to reduce its table, or to go in rounds.
const FEW_MATCHES: usize = 16;

/// The stage that runs a combine.
pub struct CombineStage<'r> {
    join: Arc<Join<'r>>,
    steps: Vec<(Step<'r>, BuildSide<'r>)>,
    body: Body<'r>,
    reduction: Reduction,
    /// Decided once the sides that have spilled are cut.
    rounds: OnceLock<Option<Rounds>>,
    ordinals: Ordinals,
    /// The driver's rows, if a side has overflowed.
    held: Spool,
    passes: Passes,
}

/// What every part of the node knows of it.
struct Join<'r> {
    run: &'r Run<'r>,
    id: NodeId,
    node: &'r Node,
    combine: &'r Combine,
    /// The inputs as they are joined, the driver first.
    order: Vec<usize>,
    /// Whether a dead letter may have to show a whole row.
    keeps_records: bool,
    /// By column of the wide row: whether anything reads it once its side has its link values.
    needed: Vec<bool>,
    unmatched: Option<UnmatchedRows>,
}

/// A pass that joins an overflow, or prepares for that.
#[derive(Clone, Copy)]
enum SpillPass<'a, 'r> {
    Rank(&'a SpilledJoin<'r>),
    Cut(usize, &'a SpilledJoin<'r>),
    /// For a side that has not spilled.
    Reduce(usize),
    Drive,
    Pair(usize, &'a SpilledJoin<'r>),
    Resume(usize, &'a SpilledJoin<'r>),
    Conclude(&'a Rounds),
}

impl<'r> CombineStage<'r> {
    pub fn new(run: &'r Run<'r>, id: NodeId, node: &'r Node, combine: &'r Combine) -> Self {
        run.memory.expect_tables();
        let join = Arc::new(Join::new(run, id, node, combine));
        let steps =
            (0..combine.steps.len()).map(|step| (Step::new(&join, step), BuildSide::new(&join, step)));
        Self {
            steps: steps.collect(),
            body: Body::new(&join),
            join,
            reduction: Reduction::default(),
            rounds: OnceLock::new(),
            ordinals: Ordinals::new(run),
            held: Spool::new(&run.memory),
            passes: Passes::default(),
        }
    }

    fn drive(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let first = self.ordinals.take(flow, batch.len());
        self.join.unmatched.iter().for_each(|unmatched| unmatched.note_driver(&batch, first));
        self.start(Combinations::of_driver(batch, first), flow)
    }

    /// Takes some driver rows through all the steps.
    fn start(&self, drivers: Combinations, flow: &mut Flow<'_>) -> Result<()> {
        self.advance(0, drivers, true, &mut MatchSelector::new(&self.body, self.rounds()), flow)
    }

    fn rounds(&self) -> Option<&Rounds> {
        self.rounds.get()?.as_ref()
    }

    /// The pass that takes the driver's rows, or those that are still undecided, as far as the first overflow.
    fn begin_round(&self) -> Feed<'_> {
        // The later steps see at once what becomes of their pairs.
        let last = self.steps.iter().rposition(|(_, side)| side.overflow().is_some());
        let blind = &self.steps[..last.map_or(0, |last| last + 1)];
        let may_waste = |(step, side): &(Step<'_>, BuildSide<'_>)| {
            !step.wants_one(MatchState::Complete) && side.has_common_key()
        };
        let gains = || self.join.combine.matching.stops_at_first() && blind.iter().any(may_waste);
        if let Some(rounds) = self.rounds.get_or_init(|| gains().then(|| Rounds::new(&self.join))) {
            blind.iter().for_each(|(step, _)| step.set_most_matches(rounds.most_matches()));
            if rounds.count() > 1 {
                return rounds.redrive(&self.join, move |drivers, flow| self.start(drivers, flow));
            }
        }
        replay_to(&self.held, move |batch, flow| self.drive(batch, flow))
    }

    /// Takes `left` through the steps from `from` on. `last` says that its last driver row has no more to come.
    fn advance(
        &self,
        from: usize,
        left: Combinations,
        last: bool,
        selector: &mut MatchSelector<'_>,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        let Some((step, side)) = self.steps.get(from) else { return selector.take(left, last, flow) };
        if let Some(overflow) = side.overflow() {
            return overflow.route(step, &left, flow);
        }
        let table = side.table();
        step.pair(&left, &table, flow.worker(), &mut |pairs, is_final| {
            self.advance(from + 1, left.extended(pairs, &table.batch), last && is_final, selector, flow)?;
            Ok(selector.settled())
        })
    }

    /// From the last side to the first, each overflow is ordered and cut into segments. In each round there then come the
    /// driver and, for each overflow in turn, its pairing and the steps after it. There are none if every side fits.
    fn spill_passes(&self) -> Vec<SpillPass<'_, 'r>> {
        let overflows =
            || self.steps.iter().enumerate().filter_map(|(at, (_, side))| Some((at, side.overflow()?)));
        let mut passes = Vec::new();
        for (step, (_, side)) in self.steps.iter().enumerate().rev() {
            let Some(overflow) = side.overflow() else {
                passes.extend((self.holds(0) && self.may_reduce()).then_some(SpillPass::Reduce(step)));
                continue;
            };
            let is_ordered = !self.join.combine.steps[step].order.is_empty();
            passes.extend(is_ordered.then_some(SpillPass::Rank(overflow)));
            passes.push(SpillPass::Cut(step, overflow));
        }
        for _ in 0..self.rounds().map_or(1, Rounds::count) {
            passes.extend(overflows().next().map(|_| SpillPass::Drive));
            for (step, overflow) in overflows() {
                let times = if self.steps[step].0.has_conditions() { 2 } else { 1 };
                passes.extend(std::iter::repeat_n(SpillPass::Pair(step, overflow), times));
                passes.push(SpillPass::Resume(step, overflow));
            }
        }
        passes.extend(self.rounds().map(SpillPass::Conclude));
        passes
    }

    fn feed<'a>(&'a self, pass: SpillPass<'a, 'r>) -> Result<Feed<'a>> {
        match pass {
            SpillPass::Rank(overflow) => overflow.rank(),
            SpillPass::Cut(step, overflow) => {
                overflow.cut(move |rows, flow| self.reduce_sorted(step, rows, flow))
            }
            SpillPass::Reduce(step) => {
                let job = move |flow: &mut Flow<'_>| self.reduce_table(step, flow.worker());
                Ok(Box::new(std::iter::once_with(move || Ok(Box::new(job) as Job<'a>))))
            }
            SpillPass::Drive => Ok(self.begin_round()),
            SpillPass::Pair(step, overflow) => overflow.pair(&self.steps[step].0),
            SpillPass::Resume(step, overflow) => self.resume(step, overflow),
            SpillPass::Conclude(rounds) => {
                self.steps.iter().filter_map(|(_, side)| side.overflow()).for_each(SpilledJoin::release);
                rounds.conclude(&self.body)
            }
        }
    }

    /// The pass that takes what an overflowed step has paired through the steps after it.
    fn resume<'a>(&'a self, step: usize, overflow: &'a SpilledJoin<'r>) -> Result<Feed<'a>> {
        if self.rounds().is_none() {
            overflow.release();
        }
        overflow.read(move |stretches, flow| {
            let mut selector = MatchSelector::new(&self.body, self.rounds());
            let mut pieces = stretches.iter().flat_map(|stretch| stretch.pieces(&self.join)).peekable();
            while let Some(piece) = pieces.next() {
                self.advance(step + 1, piece?.into_owned(), pieces.peek().is_none(), &mut selector, flow)?;
            }
            Ok(())
        })
    }
}

impl Stage for CombineStage<'_> {
    fn push(&self, input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        match self.join.part_of(input).checked_sub(1) {
            Some(step) => self.steps[step].1.push(batch, flow),
            None if self.holds(input) => self.held.push(flow.block(), &self.join.pruned(input, batch)),
            None if self.may_reduce() => {
                self.reduce_tables(flow.worker()).and_then(|()| self.drive(batch, flow))
            }
            None => self.drive(batch, flow),
        }
    }

    /// The last of the passes sends rows on, and so is left to `drain`.
    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        let next = self.passes.next();
        if let Some(SpillPass::Conclude(rounds)) = self.spill_passes().get(next) {
            rounds.end_round();
        }
        let mut passes = self.spill_passes();
        passes.pop();
        passes.get(next).map(|&pass| self.feed(pass)).transpose()
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let joined = self.spill_passes().pop().map(|pass| self.feed(pass)).transpose()?;
        let Some(unmatched) = &self.join.unmatched else { return Ok(joined) };
        Ok(Some(Box::new(joined.into_iter().flatten().chain(unmatched.feed(&self.body)?))))
    }

    fn finish(&self) -> Result<()> {
        self.steps.iter().for_each(|(_, side)| side.release());
        self.reduction.release();
        Ok(())
    }

    fn waits_for(&self, input: usize) -> Vec<usize> {
        let Join { combine, order, .. } = &*self.join;
        if input == combine.driver {
            return order[1..].to_vec();
        }
        // Sides whose links can fail are taken one after another, or their failures would mix block by block.
        let can_fail =
            |step: &&JoinStep| step.links.iter().any(|link| combine.condition[link.added].column().is_none());
        let fallible: Vec<usize> = combine.steps.iter().filter(can_fail).map(|step| step.input).collect();
        fallible.iter().copied().filter(|&other| other < input && fallible.contains(&input)).collect()
    }

    fn holds(&self, _: usize) -> bool {
        self.steps.iter().any(|(_, side)| side.overflow().is_some())
    }
}

impl<'r> Join<'r> {
    fn new(run: &'r Run<'r>, id: NodeId, node: &'r Node, combine: &'r Combine) -> Self {
        let keeps_records = run.plan.errors.strategy == Strategy::Continue;
        let mut needed = vec![keeps_records || combine.matching == Matching::Collect; combine.width()];
        let tests = combine.steps.iter().flat_map(|step| {
            step.links.iter().map(|link| link.joined).chain(step.conditions.iter().copied())
        });
        let mut read = combine.condition.columns_of(tests);
        read.extend(combine.body.arena.columns());
        for step in &combine.steps {
            let first = combine.inputs[step.input].slots.start as u32;
            read.extend(step.order.iter().map(|key| Slot(first + key.slot.0)));
        }
        for column in &combine.columns {
            match column {
                CombineColumn::Column(slot) => read.push(*slot),
                CombineColumn::Groups { driver, added, .. } => read.extend(driver.iter().chain(added)),
                CombineColumn::Emitted | CombineColumn::Matches => {}
            }
        }
        read.into_iter().for_each(|slot| needed[slot.index()] = true);
        let order = [combine.driver].into_iter().chain(combine.steps.iter().map(|step| step.input)).collect();
        let unmatched = combine.keeps_unmatched.then(|| UnmatchedRows::new(run));
        Self { run, id, node, combine, order, keeps_records, needed, unmatched }
    }

    /// Whether anything can ask where a row of an input other than the driver was read.
    fn keeps_origins(&self) -> bool {
        self.keeps_records || self.run.failures.is_some()
    }

    /// The position of an input in `order`.
    fn part_of(&self, input: usize) -> usize {
        self.order.iter().position(|&each| each == input).expect("every input is joined")
    }

    /// The part that a column of the wide row is in, and its slot there.
    fn locate(&self, wide: Slot) -> (usize, Slot) {
        let (input, slot) = self.combine.locate(wide);
        (self.part_of(input), slot)
    }

    fn schema(&self, part: usize) -> &'r Schema {
        &self.run.plan.node(self.node.inputs[self.order[part]].node).schema
    }

    /// How many columns of a part go with a combination: its input's, and the number that [`UnmatchedRows`] adds.
    fn width(&self, part: usize) -> usize {
        self.schema(part).fields.len() + usize::from(part > 0 && self.unmatched.is_some())
    }

    /// `batch` with nulls in place of what nothing will read.
    fn pruned(&self, input: usize, mut batch: Batch) -> Batch {
        let nulls = Arc::new(Column::constant(Value::Null, batch.len()));
        let needed = &self.needed[self.combine.inputs[input].slots.clone()];
        for (column, _) in batch.columns.iter_mut().zip(needed).filter(|(_, needed)| !**needed) {
            *column = nulls.clone();
        }
        if input != self.combine.driver && !self.keeps_records {
            batch.carried = Carried::default();
        }
        batch
    }
}
