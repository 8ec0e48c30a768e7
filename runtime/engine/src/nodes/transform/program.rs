//! A transform's program, and what is known of it before any record comes.

use std::sync::Arc;

use clinker_columns::batch::Batch;
use clinker_plan::expr::{Arena, Expr, System, emitted_slots};
use clinker_plan::node::Transform;
use clinker_plan::{Name, Schema, Slot};
use foldhash::HashSet;

use super::distinct::{Distinct, DistinctDecisions};
use super::execution::{Execution, ProgramOutput, WaitTurn};
use super::records::OutputRecords;
use crate::eval::{Abort, Evaluator, Selection, ZeroDivisor};
use crate::run::Run;

/// A transform's program, ready to run on any thread.
pub struct Program<'r> {
    pub run: &'r Run<'r>,
    pub transform: &'r Transform,
    pub output: &'r Schema,
    pub evaluator: Evaluator<'r>,
    /// The slots that are new or that some statement emits, ascending.
    pub changed: Vec<Slot>,
    /// One for each `distinct` statement, in order.
    pub distincts: Vec<Distinct>,
    /// The names that a carried column cannot keep.
    new_names: HashSet<Name>,
    sequential: bool,
}

impl<'r> Program<'r> {
    pub fn new(run: &'r Run<'r>, transform: &'r Transform, output: &'r Schema) -> Self {
        let program = &transform.program;
        let new = || output.slots().skip(output.fields.len() - transform.new_columns.len());
        let mut changed = emitted_slots(&program.statements);
        changed.extend(new().map(|(slot, _)| slot));
        Self {
            run,
            transform,
            output,
            evaluator: Evaluator::new(run, &program.arena, ZeroDivisor::Fails),
            changed: changed.into_iter().collect(),
            distincts: transform.distincts().map(|_| Distinct::new(&run.memory)).collect(),
            new_names: new()
                .filter(|(_, field)| !field.hidden)
                .map(|(_, field)| field.name.clone())
                .collect(),
            sequential: reads_own_variable(&program.arena, transform),
        }
    }

    /// Whether a record may read what the one before it wrote, so that they must be taken one at a time.
    pub fn is_sequential(&self) -> bool {
        self.sequential
    }

    /// A batch may have further columns, for the results of window calls.
    pub fn input_width(&self) -> usize {
        self.output.fields.len() - self.transform.new_columns.len()
    }

    pub fn needs_turn(&self) -> bool {
        !self.distincts.is_empty() || !self.transform.declares.is_empty()
    }

    /// Runs the program for `rows`. If they prove too many it can be run again for fewer, with the same `decisions`.
    pub fn execute(
        &self,
        batch: &Batch,
        rows: &Selection,
        worker: usize,
        decisions: &mut DistinctDecisions,
        wait_turn: &mut WaitTurn<'_>,
    ) -> Result<ProgramOutput, Abort> {
        Execution::new(self, batch, rows, worker, decisions, wait_turn).run(rows)
    }

    /// The output: each record's input, with the changed columns put in.
    pub fn assemble(&self, input: &Batch, records: &OutputRecords) -> Batch {
        let parents = records.parents();
        let is_whole = parents.len() == input.len() && parents.iter().copied().eq(0..input.len() as u32);
        let mut changed = self.changed.iter().zip(records.columns()).peekable();
        let column = |(slot, _)| match changed.next_if(|(changed, _)| **changed == slot) {
            Some((_, column)) => column.clone(),
            None if is_whole => input.column(slot).clone(),
            None => Arc::new(input.column(slot).take(parents)),
        };
        let columns = self.output.slots().map(column).collect();
        let (mut carried, origins) = match is_whole {
            true => (input.carried.clone(), input.origins.clone()),
            false => (input.carried.take(parents), input.origins.take(parents)),
        };
        if !self.new_names.is_empty() {
            carried.retain(|name| !self.new_names.contains(name));
        }
        Batch { columns, carried, origins }
    }

    /// Gives back the memory of the keys seen.
    pub fn release(&self) {
        self.distincts.iter().for_each(Distinct::release);
    }
}

pub fn reads_own_variable(arena: &Arena, transform: &Transform) -> bool {
    arena.exprs.iter().any(|expr| match expr {
        Expr::System(System::Variable(scope, name)) => {
            transform.declares.iter().any(|(own, variable)| own == scope && variable.name == *name)
        }
        _ => false,
    })
}
