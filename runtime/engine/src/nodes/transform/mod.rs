//! A transform: runs a program on each record, validates what it gives, and logs events.
//!
//! Blocks go through side by side. Only what depends on earlier records (`distinct`, variables, the counting of
//! records for events) waits for the block's turn.

mod distinct;
mod events;
mod execution;
mod keys;
mod program;
mod records;
mod single;
#[cfg(test)]
mod tests;
mod validations;

use std::cell::LazyCell;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_plan::analysis::barriers::has_barrier;
use clinker_plan::node::Transform;
use clinker_plan::{Name, Node, Schema};

use self::distinct::DistinctDecisions;
use self::events::Events;
use self::program::Program;
pub use self::single::run_on_record;
use self::validations::Validations;
use crate::context::TransformStep;
use crate::dead_letters::Failure;
use crate::eval::{Abort, Report, Selection};
use crate::failures;
use crate::run::Run;
use crate::scheduler::{Flow, PendingColumns, Stage};

/// Expanded records go on in parts of the input's length, which bounds the text that they repeat; but in parts
/// of no fewer than this.
const MIN_PART_ROWS: usize = 64;

/// A transform at run time.
pub struct TransformStage<'r> {
    run: &'r Run<'r>,
    input: &'r Schema,
    stage: Name,
    program: Program<'r>,
    validations: Validations<'r>,
    events: Events<'r>,
    /// Whether a validation or an event reads a variable that the program writes, and so must see each record
    /// before the program has the next.
    in_lockstep: bool,
    /// Whether rows may be withdrawn later, so that `distinct` must keep the duplicates that they displace.
    keeps_duplicates: bool,
}

/// A batch on its way through the stage.
struct Input<'b> {
    batch: &'b Batch,
    /// The columns that it lacks, of which the program reads none.
    pending: PendingColumns,
    /// How many records came before it, if events need to know.
    preceding: u64,
    decisions: DistinctDecisions,
    /// The rows that have failed before the program runs.
    failed: Report,
}

impl<'r> TransformStage<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, transform: &'r Transform) -> Self {
        let input = run.plan.input_schema(node);
        let checks = transform.validations.iter().map(|validation| &validation.check);
        let mut conditions = checks.chain(transform.log_conditions());
        let program = Program::new(run, transform, &node.schema);
        Self {
            run,
            input,
            stage: format!("transform:{}", node.own_name()).into(),
            keeps_duplicates: !program.distincts.is_empty() && has_barrier(run.plan, node),
            program,
            validations: Validations::new(run, node, &transform.validations),
            events: Events::new(run, node, &transform.log),
            in_lockstep: conditions.any(|each| program::reads_own_variable(&each.arena, transform)),
        }
    }

    /// Takes a batch of which the rows in `failed` are only to be rejected.
    pub fn push_failing(&self, batch: Batch, failed: Report, flow: &mut Flow<'_>) -> Result<()> {
        self.take(batch, PendingColumns::default(), failed, flow)
    }

    fn take(&self, batch: Batch, pending: PendingColumns, failed: Report, flow: &mut Flow<'_>) -> Result<()> {
        self.events.begin();
        if self.program.is_sequential() || self.in_lockstep || self.events.counts_records() {
            flow.wait_turn()?;
        }
        let preceding = self.events.count(batch.len());
        if !self.program.needs_turn() && !self.in_lockstep {
            flow.end_turn();
        }
        let groups = self.keeps_duplicates.then(|| failures::groups_of(self.run, self.input, &batch));
        let mut input =
            Input { batch: &batch, pending, preceding, decisions: DistinctDecisions::new(groups), failed };
        let mut process = |rows: &Selection| self.process(&mut input, rows, flow);
        if self.in_lockstep {
            (0..batch.len() as u32).try_for_each(|row| Selection::from_iter([row]).in_parts(&mut process))?;
        } else {
            Selection::all(batch.len()).in_parts(&mut process)?;
        }
        let (rows, causes): (Vec<u32>, Vec<_>) = input.decisions.displaced.into_iter().unzip();
        if rows.is_empty() {
            Ok(())
        } else {
            flow.note_dropped(batch.take(&rows), causes.into_iter().collect())
        }
    }

    fn process(&self, input: &mut Input<'_>, rows: &Selection, flow: &mut Flow<'_>) -> Result<(), Abort> {
        let (batch, worker) = (input.batch, flow.worker());
        let notes = self.events.per_record(batch, rows, input.preceding, worker)?;
        let mut report = Report { notes, ..Report::default() };
        let valid = rows.without_failed(&input.failed);
        let executed =
            self.program.execute(batch, &valid, worker, &mut input.decisions, &mut || flow.wait_turn())?;
        for (&row, fault) in input.failed.faults.range(rows[0]..=rows[rows.len() - 1]) {
            report.fail(row, fault.clone());
        }
        if !executed.writes.is_empty() {
            flow.wait_turn()?;
            executed.writes.commit(self.run);
        }
        let ends_batch = rows.last() == Some(&(batch.len() as u32 - 1));
        if ends_batch && !self.in_lockstep {
            flow.end_turn();
        }
        report.absorb(executed.report);
        let (mut pending, hints) = (input.pending.clone(), flow.hints());
        let mut output = self.program.assemble_lazily(batch, &mut pending, &executed.records, hints);
        let stays_pending = hints.fuses_with_next && ends_batch;
        if !stays_pending {
            output = std::mem::take(&mut pending).complete(output);
        }
        let output = self.validations.apply(output, executed.records.parents(), worker, &mut report)?;
        if let Some(observer) = self.run.observer {
            let valid = executed.records.parents().iter().copied().filter(|&row| !report.has_failed(row));
            let (parents, dropped) = (&Vec::from_iter(valid), &report.dropped);
            let step = TransformStep { input: batch, output: &output, parents, dropped };
            observer.transformed(self.run, flow.node(), step);
        }
        self.events.on_error(batch, &mut report);
        let whole = LazyCell::new(|| input.pending.clone().complete(batch.clone()));
        report.deliver(flow, |row, fault| {
            let record = Some(whole.record(self.input, row));
            Failure::of_fault(fault, self.run.plan, &self.stage, batch.origins.get(row), record)
        })?;
        if stays_pending {
            return Ok(flow.send_pending(output, pending)?);
        }
        Ok(send(output, batch.len().max(MIN_PART_ROWS), ends_batch, flow)?)
    }
}

impl Stage for TransformStage<'_> {
    fn copies_rows(&self) -> bool {
        !self.program.distincts.is_empty()
    }

    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        self.push_failing(batch, Report::default(), flow)
    }

    fn push_pending(&self, mut batch: Batch, mut pending: PendingColumns, flow: &mut Flow<'_>) -> Result<()> {
        pending.gather(&mut batch, |slot| self.program.reads(slot));
        self.take(batch, pending, Report::default(), flow)
    }

    fn finish(&self) -> Result<()> {
        self.program.release();
        self.events.end();
        self.validations.warn();
        Ok(())
    }
}

fn send(output: Batch, part_rows: usize, ends_batch: bool, flow: &mut Flow<'_>) -> Result<()> {
    if output.len() <= part_rows {
        return if ends_batch { flow.send(0, output) } else { flow.send_part(0, output) };
    }
    Selection::all(output.len()).chunks(part_rows).try_for_each(|rows| flow.send_part(0, output.take(rows)))
}
