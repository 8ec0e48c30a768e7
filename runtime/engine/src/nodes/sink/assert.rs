//! A sink of assertions, which writes nothing and stops the run at the first row that breaks a rule.

use clinker_columns::batch::Batch;
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::Counter;
use clinker_plan::assertions::{Assertions, FieldRule};
use clinker_plan::{Cell, Node};
use clinker_semantics::dialect::text;
use clinker_semantics::text::excerpt;

use crate::eval::{ExpressionEvaluator, Selection, ZeroDivisor, equals_bool};
use crate::run::Run;
use crate::scheduler::{Flow, Stage};

pub struct AssertStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    rules: &'r Assertions,
    checks: Vec<ExpressionEvaluator<'r>>,
    rows: Counter,
}

impl<'r> AssertStage<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, rules: &'r Assertions) -> Self {
        let checks =
            rules.fields.iter().map(|rule| ExpressionEvaluator::new(run, &rule.check, ZeroDivisor::Fails));
        Self { run, node, rules, checks: checks.collect(), rows: Counter::default() }
    }

    /// The earliest row that breaks a rule, and the first rule that it breaks.
    fn first_breach(&self, batch: &Batch, worker: usize) -> Result<Option<(usize, &'r FieldRule)>> {
        let mut breaches = Vec::new();
        for (rule, check) in self.rules.fields.iter().zip(&self.checks) {
            let (results, report) = check.evaluate(batch, &Selection::all(batch.len()), worker)?;
            let refused = equals_bool(&results, false).into_iter().position(|refused| refused);
            breaches.extend(
                refused
                    .into_iter()
                    .chain(report.faults.keys().next().map(|&row| row as usize))
                    .map(|row| (row, rule)),
            );
        }
        Ok(breaches.into_iter().min_by_key(|(row, _)| *row))
    }
}

impl Stage for AssertStage<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let breach = self.first_breach(&batch, flow.worker())?;
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);
        flow.wait_turn()?;
        let before = self.rows.add(batch.len() as u64);
        let Some((row, rule)) = breach else { return Ok(()) };
        let value = match batch.column(rule.slot).cell(row) {
            Cell::Null => "null".to_owned(),
            cell => format!("`{}`", excerpt(&text::to_string(cell, &rule.ty))),
        };
        let (sink, column, row) =
            (&self.node.name, &self.node.schema.field(rule.slot).name, before + row as u64 + 1);
        let place = self.run.plan.locate(rule.check.site.place);
        Err(RunError::data(format!(
            "sink `{sink}`: row {row} breaks the rule {} (at {place}): its `{column}` is {value}",
            rule.name
        )))
    }

    fn finish(&self) -> Result<()> {
        let (rows, Assertions { min_rows, max_rows, .. }) = (self.rows.get(), self.rules);
        let rule = match max_rows {
            Some(most) if rows > *most => format!("MAX_ROW {most}"),
            // A preview does not read them all.
            _ if rows < *min_rows && self.run.options.preview.is_none() => format!("MIN_ROW {min_rows}"),
            _ => return Ok(()),
        };
        let (sink, place) = (&self.node.name, self.run.plan.locate(self.node.place));
        Err(RunError::data(format!("sink `{sink}` (at {place}): {rows} row(s) break the rule {rule}")))
    }
}
