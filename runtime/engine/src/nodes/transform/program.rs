//! A transform's program, and what is known of it before any record comes.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_plan::expr::{Arena, Expr, System, emitted_slots, has_block};
use clinker_plan::node::Transform;
use clinker_plan::{Name, NodeKind, Schema, Slot, Value};
use foldhash::HashSet;

use super::distinct::{Distinct, DistinctDecisions};
use super::execution::{Execution, ProgramOutput, WaitTurn};
use super::records::OutputRecords;
use crate::context::NodeHints;
use crate::eval::{Abort, Evaluator, Selection, ZeroDivisor};
use crate::run::Run;
use crate::scheduler::PendingColumns;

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
    read: HashSet<Slot>,
    sequential: bool,
    /// Whether it has an `emit each`.
    pub expands: bool,
}

impl<'r> Program<'r> {
    pub fn new(run: &'r Run<'r>, transform: &'r Transform, output: &'r Schema) -> Self {
        let program = &transform.program;
        let new = || output.slots().skip(output.fields.len() - transform.new_columns.len());
        let mut changed = emitted_slots(&program.statements);
        changed.extend(new().map(|(slot, _)| slot));
        // A block goes down a chain of them by nested calls.
        let transforms = run.plan.nodes.iter().filter(|node| matches!(node.kind, NodeKind::Transform(_)));
        Self {
            run,
            transform,
            output,
            evaluator: Evaluator::new(run, &program.arena, ZeroDivisor::Fails).one_of(transforms.count()),
            changed: changed.into_iter().collect(),
            distincts: transform.distincts().map(|_| Distinct::new(&run.memory)).collect(),
            new_names: new()
                .filter(|(_, field)| !field.hidden)
                .map(|(_, field)| field.name.clone())
                .collect(),
            read: program.arena.exprs.iter().filter_map(Expr::slot).collect(),
            expands: has_block(&program.statements),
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

    /// Whether the program reads the column `slot` of its input.
    pub fn reads(&self, slot: Slot) -> bool {
        self.read.contains(&slot)
    }

    /// The output: each record's input, with the changed columns put in.
    pub fn assemble(&self, input: &Batch, records: &OutputRecords) -> Batch {
        let mut pending = PendingColumns::default();
        let output = self.assemble_lazily(input, &mut pending, records, &NodeHints::default());
        pending.complete(output)
    }

    /// Like [`assemble`](Self::assemble), but it gathers nothing. `pending` has what `input` lacks, and then what the
    /// output does.
    pub fn assemble_lazily(
        &self,
        input: &Batch,
        pending: &mut PendingColumns,
        records: &OutputRecords,
        hints: &NodeHints,
    ) -> Batch {
        let parents = records.parents();
        let is_whole = parents.len() == input.len()
            && (!self.expands || parents.iter().copied().eq(0..input.len() as u32));
        let nulls = Arc::new(Column::constant(Value::Null, parents.len()));
        let (mut changed, mut ungathered) =
            (self.changed.iter().zip(records.columns()).peekable(), Vec::new());
        let column = |(slot, _)| match changed.next_if(|(changed, _)| **changed == slot) {
            _ if hints.is_dead(slot) => nulls.clone(),
            Some((_, column)) => column.clone(),
            None if is_whole => input.column(slot).clone(),
            None => {
                ungathered.extend((!pending.contains(slot)).then(|| (slot, input.column(slot).clone())));
                nulls.clone()
            }
        };
        let columns = self.output.slots().map(column).collect();
        let mut carried = input.carried.clone();
        for carried in pending.carried_mut().chain([&mut carried]) {
            if hints.dead_carried {
                *carried = Carried::default();
            } else if !self.new_names.is_empty() {
                carried.retain(|name| !self.new_names.contains(name));
            }
        }
        pending.retain(|slot| !hints.is_dead(slot) && self.changed.binary_search(&slot).is_err());
        if is_whole {
            return Batch { columns, carried, origins: input.origins.clone() };
        }
        pending.take(parents);
        pending.add(ungathered, carried, parents);
        Batch { columns, carried: Carried::default(), origins: input.origins.take(parents) }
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
