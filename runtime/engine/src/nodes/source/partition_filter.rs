//! Evaluates a source's `partition_filter`, while the run is still finding its files.

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_plan::Plan;
use clinker_plan::expr::Expression;

use crate::context::Options;
use crate::eval::{ExpressionEvaluator, Selection, ZeroDivisor, equals_bool};
use crate::run::Run;

/// A [`FilterEvaluator`](crate::discover::FilterEvaluator). A filter reads nothing of a run but its `$vars`, so a run of
/// its own serves, and leaves the real one free to take the files.
pub fn filter_evaluator<'p>(
    plan: &'p Plan,
    options: &'p Options,
) -> impl Fn(&Expression, &Batch) -> Result<Vec<Result<bool, String>>> + 'p {
    move |filter, batch| {
        let run = Run::new(plan, options)?;
        let evaluator = ExpressionEvaluator::new(&run, filter, ZeroDivisor::Fails);
        let (results, report) = evaluator.evaluate(batch, &Selection::all(batch.len()), 0)?;
        let verdict =
            |(row, is_true)| report.faults.get(&row).map_or(Ok(is_true), |fault| Err(fault.describe()));
        Ok((0..).zip(equals_bool(&results, true)).map(verdict).collect())
    }
}
