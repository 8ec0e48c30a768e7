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
mod kernels;
mod lift;
mod observed;
mod report;
mod script;
mod selection;
mod system;

use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Column};
use clinker_columns::error::Result;
use clinker_plan::expr::{Arena, Expression};
use clinker_semantics::scalar::Scratch;

pub use self::blend::{Piece, blend};
pub use self::elements::Elements;
pub use self::evaluation::Evaluation;
pub use self::lift::shallow_bytes;
pub use self::report::{Abort, LogLine, Report};
pub use self::script::{Evaluated, Script, ScriptOutput};
pub use self::selection::{SelectedColumn, Selection, batch_in_parts, equals_bool};
pub use self::system::Writes;
use crate::run::Run;
pub use clinker_semantics::scalar::operators::ZeroDivisor;

/// The expressions of one arena, ready for any of the run's threads to evaluate.
pub struct Evaluator<'r> {
    run: &'r Run<'r>,
    arena: &'r Arena,
    zero_divisor: ZeroDivisor,
    /// How much the rows of one evaluation may produce together, counting what has been dropped again.
    room: usize,
    /// By worker, so never contended.
    scratch: Vec<Mutex<Scratch>>,
}

impl<'r> Evaluator<'r> {
    pub fn new(run: &'r Run<'r>, arena: &'r Arena, zero_divisor: ZeroDivisor) -> Self {
        let scratch = (0..run.threads).map(|_| Mutex::default()).collect();
        Self { run, arena, zero_divisor, room: run.memory.part_bytes(), scratch }
    }

    /// For one of `count` evaluators whose results a worker may hold at once.
    pub fn one_of(self, count: usize) -> Self {
        /// A block of ordinary records stays below it.
        const SMALLEST_ROOM: usize = 512 << 10;
        Self { room: (self.room / count.max(1)).max(SMALLEST_ROOM), ..self }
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
            let (column, found) = self.attempt(batch, part, worker)?;
            parts.push(column);
            report.absorb(found);
            Ok(())
        })?;
        let column = match parts.as_slice() {
            [only] => only.clone(),
            _ => Arc::new(Column::concat(parts.iter().map(|part| &**part))),
        };
        Ok((column, report))
    }

    /// Like [`evaluate`](Self::evaluate), but gives up if the rows are too many.
    pub fn attempt(
        &self,
        batch: &Batch,
        rows: &Selection,
        worker: usize,
    ) -> Result<(Arc<Column>, Report), Abort> {
        let mut evaluation = Evaluation::new(&self.evaluator, batch, rows, worker);
        evaluation.blame.place = self.expression.site.place;
        Ok((evaluation.evaluate(self.expression.root, rows)?, evaluation.report))
    }
}
