//! Evaluates CXL expressions over the columns of a batch.
//!
//! `scalar` defines each operation on single values. An [`Evaluation`] walks an expression once for many rows,
//! and applies those definitions (`lift`) or a typed kernel that gives the same (`kernels`). Each row meets its
//! operations in the order that it would alone, so its first error is the same at any block size.

mod blend;
mod branches;
mod containers;
mod elements;
mod evaluation;
mod fault;
mod kernels;
mod lift;
pub(crate) mod scalar;
mod script;
mod selection;
mod system;

use std::sync::{Arc, Mutex};

use clinker_plan::expr::{Arena, Expression};

pub use self::blend::{Piece, blend};
pub use self::elements::Elements;
pub use self::evaluation::Evaluation;
pub use self::fault::{Abort, Fault, FaultSite, LogLine, Outcome, Report};
pub use self::lift::shallow_bytes;
use self::scalar::Scratch;
pub use self::scalar::operators::ZeroDivisor;
pub use self::script::{Evaluated, Script, ScriptOutput};
pub use self::selection::{SelectedColumn, Selection, equals_bool, partition};
pub use self::system::Writes;
use crate::batch::{Batch, Column};
use crate::error::Result;
use crate::run::Run;

/// The expressions of one arena, ready for any of the run's threads to evaluate.
pub struct Evaluator<'r> {
    run: &'r Run<'r>,
    arena: &'r Arena,
    zero_divisor: ZeroDivisor,
    /// By worker, so never contended.
    scratch: Vec<Mutex<Scratch>>,
}

impl<'r> Evaluator<'r> {
    pub fn new(run: &'r Run<'r>, arena: &'r Arena, zero_divisor: ZeroDivisor) -> Self {
        Self { run, arena, zero_divisor, scratch: (0..run.threads).map(|_| Mutex::default()).collect() }
    }
}

/// Evaluates one expression over a record, such as a route's condition.
pub struct ExpressionEvaluator<'r> {
    evaluator: Evaluator<'r>,
    expression: &'r Expression,
}

impl<'r> ExpressionEvaluator<'r> {
    pub fn new(run: &'r Run<'r>, expression: &'r Expression, zero_divisor: ZeroDivisor) -> Self {
        Self { evaluator: Evaluator::new(run, &expression.arena, zero_divisor), expression }
    }

    /// A value for each of `rows`. The value of a row that the report lists as failed means nothing.
    pub fn evaluate(&self, batch: &Batch, rows: &Selection, worker: usize) -> Result<(Arc<Column>, Report)> {
        let (mut parts, mut report) = (Vec::new(), Report::default());
        rows.in_parts(&mut |part| {
            let mut evaluation = Evaluation::new(&self.evaluator, batch, part, worker);
            evaluation.blame.place = self.expression.site.place;
            parts.push(evaluation.evaluate(self.expression.root, part)?);
            report.absorb(evaluation.report);
            Ok(())
        })?;
        let column = match parts.as_slice() {
            [only] => only.clone(),
            _ => Arc::new(Column::concat(parts.iter().map(|part| &**part))),
        };
        Ok((column, report))
    }
}
