//! The walk over an expression.
//!
//! A row that fails gets a null and stays in the selection until the expression ends. That is harmless: later
//! faults do not replace its first, and it logs nothing more.

use std::cell::{OnceCell, RefCell};
use std::sync::{Arc, MutexGuard};

use clinker_columns::batch::{Batch, Column, Data};
use clinker_columns::sync::lock;
use clinker_plan::expr::{BinaryOp, Expr, ExprId, FunctionId, Local, Step};
use clinker_plan::{Level, Slot, Value};
use clinker_semantics::fault::{Fault, FaultSite};
use clinker_semantics::scalar::Scratch;
use clinker_semantics::text::escaped;

use super::{Abort, Evaluator, LogLine, Report, SelectedColumn, Selection, Writes};
use crate::documents::Cursor;

pub(super) type Values = Result<Arc<Column>, Abort>;

/// The state of some rows of a batch while expressions are evaluated for them.
pub struct Evaluation<'e> {
    pub(super) evaluator: &'e Evaluator<'e>,
    pub(super) batch: &'e Batch,
    /// Every selection is a subset of this.
    pub(super) rows: Selection,
    pub(super) scratch: MutexGuard<'e, Scratch>,
    /// By slot: the input column as it was last read.
    inputs: Vec<Option<SelectedColumn>>,
    locals: Vec<Option<SelectedColumn>>,
    /// By slot of the output, for those that the caller has set.
    pub emitted: Vec<Option<SelectedColumn>>,
    pub writes: Writes,
    /// Finds the rows' messages, once a `document` variable is used.
    pub(super) messages: OnceCell<Box<RefCell<Cursor<'e>>>>,
    /// The site that a fault gets if it arises now.
    pub blame: FaultSite,
    pub report: Report,
    /// What literals have built for each row from the first; empty until there is one.
    pub(super) built: Vec<usize>,
    produced: usize,
}

impl<'e> Evaluation<'e> {
    pub fn new(evaluator: &'e Evaluator<'e>, batch: &'e Batch, rows: &Selection, worker: usize) -> Self {
        Self {
            evaluator,
            batch,
            rows: rows.clone(),
            scratch: lock(&evaluator.scratch[worker]),
            inputs: vec![None; batch.columns.len()],
            locals: vec![None; evaluator.arena.locals as usize],
            emitted: Vec::new(),
            writes: Writes::default(),
            messages: OnceCell::new(),
            blame: FaultSite::default(),
            report: Report::default(),
            built: Vec::new(),
            produced: 0,
        }
    }

    /// A value for each of `rows`.
    pub fn evaluate(&mut self, id: ExprId, rows: &Selection) -> Values {
        if rows.is_empty() {
            return Ok(constant(Value::Null, rows));
        }
        let arena = self.evaluator.arena;
        let values = match &arena[id] {
            Expr::Literal(value) => Ok(constant(value.clone(), rows)),
            Expr::Column(slot) => Ok(self.input(*slot, rows)),
            Expr::Emitted(slot) => Ok(self.output(*slot, rows)),
            Expr::Windowed(slot) => Ok(self.windowed(*slot, rows)),
            Expr::Local(local) => Ok(self.local(*local, rows)),
            Expr::System(system) => Ok(self.system(system, rows)?),
            Expr::Negate(operand) => {
                self.evaluate(*operand, rows).and_then(|value| self.negate(&value, rows))
            }
            Expr::Not(operand) => self.evaluate(*operand, rows).and_then(|value| self.not(&value, rows)),
            Expr::Chain { first, steps } => {
                let first = self.evaluate(*first, rows)?;
                steps.iter().enumerate().try_fold(first, |value, (index, step)| {
                    let value = match step {
                        Step::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract), right)
                            if arena.has_known_scale_after(id, index) =>
                        {
                            let right = self.evaluate(*right, rows)?;
                            self.exact_sum(*op, &value, &right, rows)?
                        }
                        _ => self.step(value, step, rows)?,
                    };
                    value.debug_assert_types(arena.type_after(id, index), || format!("{step:?}"));
                    Ok(value)
                })
            }
            Expr::Coalesce(choices) => self.coalesce(choices, rows),
            Expr::Choose { subject, arms, otherwise } => self.choose(*subject, arms, *otherwise, rows),
            Expr::Array(items) => self.array(items, rows),
            Expr::Map(entries) => self.map(entries, rows),
            Expr::Comprehension { binding, source, condition, item } => {
                self.comprehension(*binding, *source, *condition, *item, rows)
            }
            Expr::Call { function, arguments } => self.call(*function, arguments, rows),
        }?;
        values.debug_assert_types(arena.type_of(id), || format!("{:?}", arena[id]));
        Ok(values)
    }

    fn step(&mut self, value: Arc<Column>, step: &Step, rows: &Selection) -> Values {
        match step {
            Step::Binary(op @ (BinaryOp::And | BinaryOp::Or), right) => self.logic(*op, value, *right, rows),
            Step::Binary(op, right) => {
                let right = self.evaluate(*right, rows)?;
                self.binary(*op, &value, &right, rows)
            }
            Step::Index(index) => self.index(value, *index, rows),
            Step::Method(builtin, arguments) => {
                let arguments = self.evaluate_all(arguments, rows)?;
                self.method(*builtin, value, &arguments, rows)
            }
            Step::Intrinsic(operation, arguments) => {
                let arguments = self.evaluate_all(arguments, rows)?;
                let operands: Vec<&Column> =
                    [&value].into_iter().chain(&arguments).map(|column| &**column).collect();
                self.lift(&operands, rows, |cells, scratch| {
                    clinker_semantics::scalar::intrinsics::apply(operation, cells, scratch)
                })
            }
            Step::Closure { method, it, body } => self.closure(*method, &value, *it, *body, rows),
        }
    }

    fn evaluate_all(&mut self, ids: &[ExprId], rows: &Selection) -> Result<Vec<Arc<Column>>, Abort> {
        ids.iter().map(|&id| self.evaluate(id, rows)).collect()
    }

    fn call(&mut self, function: FunctionId, arguments: &[ExprId], rows: &Selection) -> Values {
        self.check_cancelled()?;
        let function = &self.evaluator.arena.functions[function.0 as usize];
        for (&parameter, column) in function.parameters.iter().zip(self.evaluate_all(arguments, rows)?) {
            self.bind(parameter, SelectedColumn { rows: rows.clone(), column });
        }
        self.evaluate(function.body, rows)
    }

    fn input(&mut self, slot: Slot, rows: &Selection) -> Arc<Column> {
        let latest = &mut self.inputs[slot.index()];
        if let Some(latest) = latest.as_ref().filter(|latest| latest.rows.is(rows)) {
            return latest.column.clone();
        }
        let whole = self.batch.column(slot);
        let mut column = if rows.len() == whole.len() { whole.clone() } else { Arc::new(whole.take(rows)) };
        if let Data::Printed(..) = column.data {
            column = Arc::new(column.converted().into_owned());
        }
        latest.insert(SelectedColumn { rows: rows.clone(), column }).column.clone()
    }

    fn windowed(&mut self, slot: Slot, rows: &Selection) -> Arc<Column> {
        let faults = self.batch.column(Slot(slot.0 + 1));
        for &row in rows.iter() {
            if let Some(fault) = Fault::from_cell(faults.cell(row as usize)) {
                self.fail(row, fault);
            }
        }
        self.input(slot, rows)
    }

    pub fn trace(
        &mut self,
        level: Level,
        guard: Option<ExprId>,
        message: ExprId,
        rows: &Selection,
    ) -> Result<(), Abort> {
        let rows = match guard {
            Some(guard) => rows.split(&*self.evaluate(guard, rows)?).0,
            None => rows.clone(),
        };
        let messages = self.evaluate(message, &rows)?;
        if self.shows(level) {
            for (position, &row) in rows.iter().enumerate() {
                self.note(row, level, &messages.value(position).to_string());
            }
        }
        Ok(())
    }

    /// A column of the output: as it was emitted, or else as it came in.
    pub fn output(&mut self, slot: Slot, rows: &Selection) -> Arc<Column> {
        match self.emitted.get(slot.index()) {
            Some(Some(emitted)) => emitted.read(rows),
            _ => self.input(slot, rows),
        }
    }

    pub(super) fn local(&self, local: Local, rows: &Selection) -> Arc<Column> {
        self.locals[local.0 as usize].as_ref().expect("a local is bound before its use").read(rows)
    }

    pub fn bind(&mut self, local: Local, value: SelectedColumn) {
        self.locals[local.0 as usize] = Some(value);
    }

    #[cold]
    pub fn fail(&mut self, row: u32, mut fault: Box<Fault>) {
        fault.blame = self.blame.clone();
        self.report.fail(row, fault);
    }

    pub fn shows(&self, level: Level) -> bool {
        self.evaluator.run.log.shows(level)
    }

    /// Logs `message` with the place of the row's record.
    pub fn note(&mut self, row: u32, level: Level, message: &str) {
        if !self.report.has_failed(row) {
            let origin = self.batch.origins.get(row as usize);
            let file = self.evaluator.run.file_name(origin);
            let line = escaped(&format!("{}: {file}, row {}: {message}", level.name(), origin.row));
            self.report.notes.push(LogLine { row, level, line });
        }
    }

    /// Counts memory that the rows have called for. One row alone is never too many.
    #[inline]
    pub fn produce(&mut self, bytes: usize) -> Result<(), Abort> {
        self.produced = self.produced.saturating_add(bytes);
        match self.produced > self.evaluator.room {
            false => Ok(()),
            true if self.rows.len() > 1 => Err(Abort::TooMany),
            true => self.check_whole(bytes),
        }
    }

    /// Fails if `bytes`, which one row needs all at once, are more than the run may hold.
    pub fn check_whole(&self, bytes: usize) -> Result<(), Abort> {
        let run = self.evaluator.run;
        if bytes <= run.memory.largest_whole() {
            return self.check_cancelled();
        }
        let (origin, place) =
            (self.batch.origins.get(self.rows[0] as usize), run.plan.locate(self.blame.place));
        let what =
            format!("{}, row {}: what the CXL at {place} makes of it", run.file_name(origin), origin.row);
        Err(run.memory.refusal(what, "make less of one record").into())
    }

    pub(super) fn check_cancelled(&self) -> Result<(), Abort> {
        Ok(self.evaluator.run.check_cancelled()?)
    }
}

pub(super) fn constant(value: impl Into<Value>, rows: &[u32]) -> Arc<Column> {
    Arc::new(Column::constant(value.into(), rows.len()))
}
