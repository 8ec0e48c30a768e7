//! What a stage can do with the block that it is working on.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_columns::usage::Charge;
use clinker_plan::{Level, NodeId, NodeKind, Value};

use super::pass::Pass;
use super::steps::{Edge, Passage, Step};
use super::{Job, PendingColumns};
use crate::context::{BlockId, NodeHints, RowSet};
use crate::dead_letters::{Entries, Failure};

pub struct Flow<'a> {
    pass: &'a Pass<'a>,
    worker: usize,
    block: u64,
    step: usize,
    /// Whether the block will bring this step nothing after the present batch.
    last: bool,
    entries: Entries,
    lines: Vec<(Level, String)>,
    line_bytes: usize,
    reached: RowSet,
}

impl<'a> Flow<'a> {
    /// Takes one block through the pass.
    pub(super) fn run(pass: &'a Pass<'a>, worker: usize, block: u64, job: Job<'_>) -> Result<()> {
        let (entries, lines, line_bytes, reached) = Default::default();
        let mut flow = Self { pass, worker, block, step: 0, last: true, entries, lines, line_bytes, reached };
        let _charge = pass.run.charge(flow.node());
        let result = job(&mut flow);
        let committed = flow.commit();
        result.and(committed)
    }

    /// This block's place in the order of the whole run. It ascends from pass to pass too.
    pub fn block(&self) -> u64 {
        self.block
    }

    pub fn id(&self) -> BlockId {
        BlockId { number: self.block, worker: self.worker }
    }

    /// Which of the run's threads this is, from 0.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// Sends the last, or only, batch that this call has for `port`. Ports are finished in ascending order.
    /// This ends the stage's turn.
    pub fn send(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.report_sent(port, &batch);
        self.deliver(port, batch, self.last)
    }

    /// Like [`send`](Self::send) on port 0, for a batch that was sent before and has waited in a spool.
    pub(super) fn resend(&mut self, batch: Batch) -> Result<()> {
        self.deliver(0, batch, self.last)
    }

    /// Sends a batch with more to follow, so that a large result need not be held at once.
    pub fn send_part(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.report_sent(port, &batch);
        self.deliver(port, batch, false)
    }

    /// Does `work` for one part of what this call of the stage has. Unless that `is_last`, nothing in it ends the turn.
    pub fn in_part<T>(&mut self, is_last: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let whole = self.last;
        self.last &= is_last;
        let result = work(self);
        self.last = whole;
        result
    }

    /// Like [`send`](Self::send) on port 0, for a batch that lacks the columns in `pending`. A stage that is fused
    /// with this one gets them as they are.
    pub fn send_pending(&mut self, batch: Batch, pending: PendingColumns) -> Result<()> {
        let pass = self.pass;
        match *self.readers(0) {
            [reader]
                if self.hints().fuses_with_next
                    && pass.steps.get(reader).passage == Passage::Stream
                    && !batch.is_empty() =>
            {
                let stage = &pass.stages[pass.steps.get(reader).edge.node.index()];
                self.note_sent(&batch);
                self.report_sent(0, &batch);
                self.at_step(reader, self.last, |flow| stage.push_pending(batch, pending, flow))
            }
            _ => self.send(0, pending.complete(batch)),
        }
    }

    /// What the optimiser has proved about the stage's node.
    pub fn hints(&self) -> &'a NodeHints {
        self.pass.run.hints.of(self.node())
    }

    /// Whether any node reads `port`, or the run counts or watches what leaves by it.
    pub fn is_read(&self, port: usize) -> bool {
        let run = self.pass.run;
        !self.readers(port).is_empty() || run.options.meter.is_some() || run.observer.is_some()
    }

    /// Waits until every earlier block is done with this stage. No later block's wait here ends until this
    /// call of the stage does, or it calls `end_turn` or `send`.
    pub fn wait_turn(&mut self) -> Result<()> {
        // The earlier block's error is the one that is reported.
        let abandoned = || RunError::io("an earlier block failed");
        let _waiting = self.pass.run.options.meter.is_some().then(Charge::to_nobody);
        self.pass.turns.wait(self.block, self.step).then_some(()).ok_or_else(abandoned)
    }

    /// Lets the next block in early. The stage must not wait again in this call.
    pub fn end_turn(&mut self) {
        if self.last {
            self.pass.turns.reach(self.worker, self.step + 1);
        }
    }

    /// Whether a failed record stops the run, so that only the earliest need be described.
    pub fn fails_fast(&self) -> bool {
        self.pass.run.plan.errors.strategy == clinker_plan::errors::Strategy::FailFast
    }

    /// Takes a record out of the flow; call it in input order. The error is the end of the run.
    pub fn reject(&mut self, failure: Failure) -> Result<()> {
        let (run, node) = (self.pass.run, self.node());
        let alone = match &run.failures {
            Some(failures) => failures.fail(run, node, failure, self.id())?,
            None => Some(failure),
        };
        if let Some(failure) = alone
            && let Some(report) = self.entries.add(run, &run.dead_letters, node, failure)?
        {
            self.log(Level::Warn, report);
        }
        run.dead_letters.relieve(run, self.block, &mut self.entries)
    }

    /// Hands over rows that the node drops because of other rows: see
    /// [`FailureTracker::note_dropped`](crate::failures::FailureTracker::note_dropped).
    pub fn note_dropped(&self, batch: Batch, causes: Column) -> Result<()> {
        let run = self.pass.run;
        run.failures
            .as_ref()
            .map_or(Ok(()), |failures| failures.note_dropped(run, self.node(), batch, causes, self.id()))
    }

    /// Prints a line on standard error, in block order.
    pub fn log(&mut self, level: Level, line: String) {
        if self.pass.run.log.shows(level) {
            self.line_bytes += size_of::<(Level, String)>() + line.len();
            self.lines.push((level, line));
        }
    }

    /// Counts these records as having reached a sink.
    pub fn reached_sink(&mut self, origins: &RowOrigins) {
        self.reached.insert(origins);
        let run = self.pass.run;
        run.meter(self.node()).inspect(|meter| meter.note_sent(0, origins.len()));
        run.observer.inspect(|observer| observer.written(run, self.node(), origins));
    }

    fn report_sent(&self, port: usize, batch: &Batch) {
        let run = self.pass.run;
        run.meter(self.node()).inspect(|meter| meter.note_sent(port, batch.len()));
        run.observer
            .filter(|_| !batch.is_empty())
            .inspect(|observer| observer.sent(run, self.node(), port, batch));
    }

    /// The node whose stage has the block.
    pub fn node(&self) -> NodeId {
        self.pass.steps.get(self.step).edge.node
    }

    fn readers(&self, port: usize) -> &'a [usize] {
        self.pass.steps.get(self.step).ports.get(port).map_or(&[], Vec::as_slice)
    }

    fn deliver(&mut self, port: usize, mut batch: Batch, last: bool) -> Result<()> {
        if !last {
            self.between_parts()?;
        }
        let Some((&final_reader, others)) = self.readers(port).split_last().filter(|_| !batch.is_empty())
        else {
            return Ok(());
        };
        self.note_sent(&batch);
        self.drop_dead_columns(&mut batch);
        for &reader in others {
            self.visit(reader, batch.clone(), last)?;
        }
        self.visit(final_reader, batch, last)
    }

    fn note_sent(&self, batch: &Batch) {
        let node = self.pass.run.plan.node(self.node());
        for ((column, &types), field) in batch.columns.iter().zip(&node.column_types).zip(&node.schema.fields)
        {
            column.debug_assert_types(types, || format!("the column `{}` of `{}`", field.name, node.name));
        }
        self.pass.run.inputs.note_sent(self.node(), batch.origins.get(batch.len() - 1).file);
    }

    fn drop_dead_columns(&self, batch: &mut Batch) {
        let NodeHints { dead, dead_carried, .. } = self.hints();
        if !dead.is_empty() {
            let nulls = Arc::new(Column::constant(Value::Null, batch.len()));
            dead.iter().for_each(|slot| batch.columns[slot.index()] = nulls.clone());
        }
        if *dead_carried {
            batch.carried = Carried::default();
        }
    }

    /// A block that comes in parts has no bound on its time, nor on the lines that it logs.
    fn between_parts(&mut self) -> Result<()> {
        self.pass.run.check_cancelled()?;
        if self.line_bytes > self.pass.run.memory.part_bytes() { self.print_lines() } else { Ok(()) }
    }

    /// Waits until every earlier block has ended, and prints this one's lines so far.
    fn print_lines(&mut self) -> Result<()> {
        let step = std::mem::replace(&mut self.step, self.pass.steps.count());
        let waited = self.wait_turn();
        (self.step, self.line_bytes) = (step, 0);
        waited.map(|()| self.lines.drain(..).for_each(|(level, line)| self.pass.run.log.line(level, &line)))
    }

    fn visit(&mut self, step: usize, batch: Batch, last: bool) -> Result<()> {
        let (pass, Step { edge, passage, .. }) = (self.pass, self.pass.steps.get(step));
        let copies = *passage != Passage::Stream || pass.stages[edge.node.index()].copies_rows();
        let Some(slices) = copies.then(|| batch.slices(pass.run.memory.part_bytes())).flatten() else {
            return self.enter(step, batch, last);
        };
        slices.into_iter().try_for_each(|rows| {
            self.between_parts()?;
            let ends_batch = rows.end as usize == batch.len();
            self.enter(step, batch.take(&Vec::from_iter(rows)), last && ends_batch)
        })
    }

    fn enter(&mut self, step: usize, batch: Batch, last: bool) -> Result<()> {
        let (pass, edge) = (self.pass, self.pass.steps.get(step).edge);
        self.at_step(step, last, |flow| match pass.steps.get(step).passage {
            Passage::Spool => pass.spools[&edge].push(flow.block, &batch),
            Passage::Withhold => flow.withhold(edge, batch),
            Passage::Stream | Passage::Hold => flow.push(edge, batch),
        })
    }

    fn at_step(&mut self, step: usize, last: bool, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let caller = (self.step, self.last);
        (self.step, self.last) = (step, last);
        if last {
            self.pass.turns.reach(self.worker, step);
        }
        let _charge = self.pass.run.charge(self.node());
        let result = work(self).map_err(|error| error.in_node(self.node()));
        (self.step, self.last) = caller;
        result
    }

    fn withhold(&mut self, edge: Edge, batch: Batch) -> Result<()> {
        // A sink only looks keys up in its further inputs, so it can neither reject their rows nor count them.
        if edge.input > 0 && matches!(self.pass.run.plan.node(edge.node).kind, NodeKind::Sink(_)) {
            return self.pass.spools[&edge].push(self.block, &batch);
        }
        let (run, batch) = (self.pass.run, self.pass.stages[edge.node.index()].screen(batch, self)?);
        if batch.is_empty() {
            return Ok(());
        }
        run.failures
            .iter()
            .try_for_each(|failures| failures.note_arrival(run, edge.node, &batch, self.id()))?;
        self.pass.spools[&edge].push(self.block, &batch)
    }

    fn push(&mut self, Edge { node, input }: Edge, mut batch: Batch) -> Result<()> {
        let run = self.pass.run;
        if let Some(failures) =
            run.failures.as_ref().filter(|failures| failures.barrier(node, input).is_some())
        {
            batch = failures.admit(run, node, input, batch, self.id())?;
        }
        if batch.is_empty() { Ok(()) } else { self.pass.stages[node.index()].push(input, batch, self) }
    }

    /// Hands over what the block has gathered, in a step of its own after all the others.
    fn commit(mut self) -> Result<()> {
        let run = self.pass.run;
        if self.pass.finishes_records {
            run.counters.ok.add(self.reached.count());
        } else {
            run.counters.remember_ok(&self.reached);
        }
        if self.entries.is_empty() && self.lines.is_empty() {
            return Ok(());
        }
        self.print_lines()?;
        run.dead_letters.append(run, self.block, self.entries)
    }
}
