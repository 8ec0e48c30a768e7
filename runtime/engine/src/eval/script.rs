//! Statements that keep no state between records, and values to take after them.

use std::borrow::Cow;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::error::Result;
use clinker_plan::expr::{Action, Arena, ExprId, Site, Statement};
use clinker_plan::{Place, Schema, Slot, Value};
use clinker_semantics::fault::FaultSite;

use super::{Abort, Evaluation, Evaluator, Report, SelectedColumn, Selection, ZeroDivisor};
use crate::run::Run;

/// Runs statements that keep no state between records, and gives chosen values after them.
pub struct Script<'r> {
    evaluator: Evaluator<'r>,
    statements: Cow<'r, [Statement]>,
    /// What the emits set, for naming the column at fault.
    output: Option<&'r Schema>,
    wanted: Vec<ScriptOutput>,
}

/// A column of a script's result.
#[derive(Clone, Copy)]
pub enum ScriptOutput {
    Value(ExprId, Place),
    Emitted(Slot),
}

/// What a [`Script`] gives for a batch.
pub struct Evaluated {
    /// The rows that neither failed nor were filtered out.
    pub rows: Selection,
    /// Each wanted column, for those rows.
    pub columns: Vec<Arc<Column>>,
    pub report: Report,
}

impl<'r> Script<'r> {
    pub fn new(
        run: &'r Run<'r>,
        arena: &'r Arena,
        statements: impl Into<Cow<'r, [Statement]>>,
        wanted: Vec<ScriptOutput>,
        zero_divisor: ZeroDivisor,
    ) -> Self {
        let (evaluator, statements) = (Evaluator::new(run, arena, zero_divisor), statements.into());
        Self { evaluator, statements, output: None, wanted }
    }

    /// A script of no statements.
    pub fn values(
        run: &'r Run<'r>,
        arena: &'r Arena,
        ids: impl Iterator<Item = ExprId>,
        place: Place,
    ) -> Self {
        Self::new(
            run,
            arena,
            Vec::new(),
            ids.map(|id| ScriptOutput::Value(id, place)).collect(),
            ZeroDivisor::Fails,
        )
    }

    /// A script that keeps the rows which pass each of `tests` in turn.
    pub fn filters(run: &'r Run<'r>, arena: &'r Arena, tests: &[ExprId], site: Site) -> Self {
        let filters: Vec<_> =
            tests.iter().map(|&id| Statement { action: Action::Filter(id), site }).collect();
        Self::new(run, arena, filters, Vec::new(), ZeroDivisor::Fails)
    }

    /// Makes a fault in an emit name its column of `output`.
    pub fn naming(self, output: &'r Schema) -> Self {
        Self { output: Some(output), ..self }
    }

    /// The results for all of `rows` at once. Where they are values that may be large, [`attempt`](Self::attempt) lets
    /// the caller be done with some before it makes the next.
    pub fn run(&self, batch: &Batch, rows: &Selection, worker: usize) -> Result<Evaluated> {
        let mut parts = Vec::new();
        rows.in_parts(&mut |part| self.attempt(batch, part, worker).map(|done| parts.push(done)))?;
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let column = |index: usize| Arc::new(Column::concat(parts.iter().map(|part| &*part.columns[index])));
        let columns = (0..self.wanted.len()).map(column).collect();
        let rows = parts.iter().flat_map(|part| part.rows.iter().copied()).collect();
        let mut report = Report::default();
        parts.into_iter().for_each(|part| report.absorb(part.report));
        Ok(Evaluated { rows, columns, report })
    }

    /// Like [`run`](Self::run), but gives up if the rows are too many.
    pub fn attempt(&self, batch: &Batch, rows: &Selection, worker: usize) -> Result<Evaluated, Abort> {
        let mut evaluation = Evaluation::new(&self.evaluator, batch, rows, worker);
        let mut rows = rows.clone();
        for statement @ Statement { action, site } in &*self.statements {
            let field = match (action, self.output) {
                (Action::Emit(slot, _), Some(output)) => Some(output.field(*slot).name.clone()),
                _ => None,
            };
            evaluation.blame = FaultSite { place: site.place, field };
            let passed = perform(&mut evaluation, action, rows.clone())?.without_failed(&evaluation.report);
            evaluation.observe_statement(statement, &rows, &passed);
            rows = passed;
        }
        let mut values = Vec::with_capacity(self.wanted.len());
        for wanted in &self.wanted {
            let column = match *wanted {
                _ if rows.is_empty() => Arc::new(Column::constant(Value::Null, 0)),
                ScriptOutput::Value(id, place) => {
                    evaluation.blame = FaultSite { place, field: None };
                    evaluation.evaluate(id, &rows)?
                }
                ScriptOutput::Emitted(slot) => evaluation.output(slot, &rows),
            };
            values.push(SelectedColumn { rows: rows.clone(), column });
        }
        let rows = rows.without_failed(&evaluation.report);
        let columns = values.iter().map(|value| value.read(&rows)).collect();
        Ok(Evaluated { rows, columns, report: evaluation.report })
    }
}

/// Returns the rows that go on.
fn perform(evaluation: &mut Evaluation<'_>, action: &Action, rows: Selection) -> Result<Selection, Abort> {
    let mut bound =
        |id| Ok::<_, Abort>(SelectedColumn { column: evaluation.evaluate(id, &rows)?, rows: rows.clone() });
    match action {
        Action::Let(local, value) => {
            let value = bound(*value)?;
            evaluation.bind(*local, value);
        }
        Action::Emit(slot, value) => {
            let value = bound(*value)?;
            evaluation.emitted.resize(evaluation.emitted.len().max(slot.index() + 1), None);
            evaluation.emitted[slot.index()] = Some(value);
        }
        Action::Filter(condition) => return Ok(rows.filter(&bound(*condition)?.column)),
        Action::Trace { level, guard, message } => evaluation.trace(*level, *guard, *message, &rows)?,
        Action::Evaluate(value) => drop(bound(*value)?),
        Action::Assign(..) | Action::Each { .. } | Action::Distinct(_) => {
            unreachable!("the compiler allows these only in a transform")
        }
    }
    Ok(rows)
}
