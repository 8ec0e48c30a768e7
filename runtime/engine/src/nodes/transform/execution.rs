//! Runs a program's statements, each for all the rows that reach it.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::error::Result;
use clinker_plan::errors::Category;
use clinker_plan::expr::{Action, ExprId, Local, Statement, has_block};
use clinker_plan::{Cell, Name, Value};
use clinker_semantics::fault::{Fault, FaultSite, Outcome};
use clinker_semantics::scalar::type_name;

use super::distinct::DistinctDecisions;
use super::keys;
use super::program::Program;
use super::records::{OutputRecords, YieldedRecords};
use crate::eval::{Abort, Elements, Evaluation, Report, SelectedColumn, Selection, Writes};

/// What a column of one expanded record is taken to cost, besides any new text.
const CELL_BYTES: usize = 16;

/// Returns once every earlier block is done with the stage.
pub type WaitTurn<'a> = dyn FnMut() -> Result<()> + 'a;

/// The records, errors and variable writes of one run of a program.
pub struct ProgramOutput {
    pub records: OutputRecords,
    pub report: Report,
    pub writes: Writes,
}

/// One run of a program over some rows of a batch.
pub struct Execution<'e, 'w> {
    program: &'e Program<'e>,
    batch: &'e Batch,
    evaluation: Evaluation<'e>,
    decisions: &'e mut DistinctDecisions,
    wait_turn: &'e mut WaitTurn<'w>,
    yields: YieldedRecords,
    first_row: u32,
    /// How many records each row from the first has yielded; empty until one has.
    expansions: Vec<u64>,
    /// How many `distinct` statements the present rows have passed.
    distincts_passed: usize,
    filtered: usize,
    duplicates: usize,
    /// Roughly the memory of `yields`.
    yielded_bytes: usize,
}

impl<'e, 'w> Execution<'e, 'w> {
    pub fn new(
        program: &'e Program<'e>,
        batch: &'e Batch,
        rows: &Selection,
        worker: usize,
        decisions: &'e mut DistinctDecisions,
        wait_turn: &'e mut WaitTurn<'w>,
    ) -> Self {
        Self {
            program,
            batch,
            evaluation: Evaluation::new(&program.evaluator, batch, rows, worker),
            decisions,
            wait_turn,
            yields: YieldedRecords::new(program.changed.len()),
            first_row: rows.first().copied().unwrap_or_default(),
            expansions: Vec::new(),
            distincts_passed: 0,
            filtered: 0,
            duplicates: 0,
            yielded_bytes: 0,
        }
    }

    pub fn run(mut self, rows: &Selection) -> Result<ProgramOutput, Abort> {
        let statements = &self.program.transform.program.statements;
        let expands = self.program.expands;
        let initial = self.initial_columns(rows);
        let records = if self.program.is_sequential() {
            let mut survived = Vec::new();
            for &row in rows.iter() {
                self.evaluation.emitted.clone_from(&initial);
                self.distincts_passed = 0;
                let row = self.statements(statements, Selection::from_iter([row]))?;
                if !expands {
                    self.yield_records(&row)?;
                }
                survived.extend_from_slice(&row);
            }
            self.yields.finish(&survived.into_iter().collect())
        } else {
            self.evaluation.emitted = initial;
            let survived = self.statements(statements, rows.clone())?;
            if expands {
                self.yields.finish(&survived)
            } else {
                OutputRecords::new(&survived, self.changed_columns(&survived))
            }
        };
        self.program.run.counters.filtered.add(self.filtered as u64);
        self.program.run.counters.duplicates.add(self.duplicates as u64);
        Ok(ProgramOutput { records, report: self.evaluation.report, writes: self.evaluation.writes })
    }

    fn initial_columns(&self, rows: &Selection) -> Vec<Option<SelectedColumn>> {
        let new = self.program.transform.new_columns.iter().map(|value| {
            Some(SelectedColumn {
                rows: rows.clone(),
                column: Arc::new(Column::constant(value.clone(), rows.len())),
            })
        });
        std::iter::repeat_n(None, self.program.input_width()).chain(new).collect()
    }

    /// Returns the rows that came through them all.
    fn statements(&mut self, statements: &[Statement], mut rows: Selection) -> Result<Selection, Abort> {
        for statement in statements {
            if rows.is_empty() {
                break;
            }
            self.evaluation.blame =
                FaultSite { place: statement.site.place, field: self.field(&statement.action) };
            let passed =
                self.statement(&statement.action, rows.clone())?.without_failed(&self.evaluation.report);
            self.evaluation.observe_statement(statement, &rows, &passed);
            rows = passed;
        }
        Ok(rows)
    }

    fn field(&self, action: &Action) -> Option<Name> {
        match action {
            Action::Emit(slot, _) => Some(self.program.output.field(*slot).name.clone()),
            Action::Assign(_, name, _) => Some(name.clone()),
            _ => None,
        }
    }

    fn statement(&mut self, action: &Action, rows: Selection) -> Result<Selection, Abort> {
        match action {
            Action::Let(local, value) => {
                let value = self.bound(*value, &rows)?;
                self.evaluation.bind(*local, value);
            }
            Action::Emit(slot, value) => {
                self.evaluation.emitted[slot.index()] = Some(self.bound(*value, &rows)?)
            }
            Action::Assign(scope, name, value) => {
                let values = self.evaluation.evaluate(*value, &rows)?;
                self.evaluation.assign(*scope, name, &values, &rows)?;
            }
            Action::Each { binding, source, outer, body } => {
                self.each(*binding, *source, *outer, body, &rows)?
            }
            Action::Filter(condition) => {
                let verdicts = self.evaluation.evaluate(*condition, &rows)?;
                let (kept, report) = (rows.filter(&verdicts), &self.evaluation.report);
                self.filtered += rows.without_failed(report).len() - kept.without_failed(report).len();
                return Ok(kept);
            }
            Action::Distinct(keys) => return self.distinct(keys, rows),
            Action::Trace { level, guard, message } => {
                self.evaluation.trace(*level, *guard, *message, &rows)?
            }
            Action::Evaluate(value) => drop(self.evaluation.evaluate(*value, &rows)?),
        }
        Ok(rows)
    }

    fn bound(&mut self, value: ExprId, rows: &Selection) -> Result<SelectedColumn, Abort> {
        self.evaluation.produce(rows.len() * size_of::<i64>())?;
        Ok(SelectedColumn { column: self.evaluation.evaluate(value, rows)?, rows: rows.clone() })
    }

    fn distinct(&mut self, by: &[ExprId], rows: Selection) -> Result<Selection, Abort> {
        let values = by.iter().map(|&key| self.bound(key, &rows)).collect::<Result<Vec<_>, _>>()?;
        let rows = rows.without_failed(&self.evaluation.report);
        let keys = match &values[..] {
            [_, ..] => keys::of_values(&values.iter().map(|key| key.read(&rows)).collect::<Vec<_>>()),
            [] => {
                keys::of_records(self.batch, &self.program.output.fields[..self.program.input_width()], &rows)
            }
        };
        let statement = self.distincts_passed;
        self.distincts_passed += 1;
        (self.wait_turn)()?;
        let firsts = self.program.distincts[statement].firsts(&keys, &rows, statement, self.decisions)?;
        self.duplicates += rows.len() - firsts.len();
        Ok(firsts)
    }

    fn each(
        &mut self,
        binding: Local,
        source: ExprId,
        outer: bool,
        body: &[Statement],
        rows: &Selection,
    ) -> Result<(), Abort> {
        let source = self.evaluation.evaluate(source, rows)?;
        let items =
            |row, cell| self.evaluation.unless_failed(row, elements_of(cell, outer)).unwrap_or_default();
        let mut elements = Elements::new(binding, rows, &source, items);
        let (emitted, blame, innermost) =
            (self.evaluation.emitted.clone(), self.evaluation.blame.clone(), !has_block(body));
        while let Some(round) = elements.next(&mut self.evaluation)? {
            let round = self.statements(body, round)?;
            if innermost {
                self.evaluation.blame = blame.clone();
                let round = self.count_expansion(&round);
                self.yield_records(&round)?;
            }
            self.evaluation.emitted.clone_from(&emitted);
        }
        Ok(())
    }

    /// Counts one more record for each row, and returns the rows that are still within the limit.
    fn count_expansion(&mut self, rows: &Selection) -> Selection {
        let limit = self.program.transform.max_expansion;
        for &row in rows.iter() {
            let index = (row - self.first_row) as usize;
            self.expansions.resize(self.expansions.len().max(index + 1), 0);
            self.expansions[index] += 1;
            if self.expansions[index] > limit {
                self.evaluation.fail(row, too_many_records(limit));
            }
        }
        rows.without_failed(&self.evaluation.report)
    }

    fn yield_records(&mut self, rows: &Selection) -> Result<(), Abort> {
        let columns = self.changed_columns(rows);
        let own = self.yields.push(rows, &columns);
        self.evaluation.produce(own + rows.len() * (self.program.output.fields.len() + 1) * CELL_BYTES)?;
        // The records of one row all wait, since a later failure withdraws them.
        self.yielded_bytes += own + rows.len() * (columns.len() + 1) * CELL_BYTES;
        self.evaluation.check_whole(self.yielded_bytes)
    }

    fn changed_columns(&mut self, rows: &Selection) -> Vec<Arc<Column>> {
        let column = |&slot| match rows.is_empty() {
            true => Arc::new(Column::constant(Value::Null, 0)),
            false => self.evaluation.output(slot, rows),
        };
        self.program.changed.iter().map(column).collect()
    }
}

/// What `emit each` runs its body for.
pub fn elements_of(source: Cell<'_>, outer: bool) -> Outcome<&[Value]> {
    match source {
        Cell::Array(items) if !items.is_empty() => Ok(items),
        Cell::Array(_) | Cell::Null => Ok(if outer { &[Value::Null] } else { &[] }),
        _ => Err(Fault::new(format!("`emit each` needs an array, but got {}", type_name(source)))),
    }
}

pub fn too_many_records(limit: u64) -> Box<Fault> {
    let mut fault = Fault::new(format!("`emit each` makes more records than the `max_expansion` of {limit}"));
    fault.category = Category::ExpansionLimitExceeded;
    fault
}
