//! A hash for each row that goes to a keyed node, which is equal for rows that must meet there.

use clinker_columns::batch::{Batch, null_columns};
use clinker_columns::error::Result;
use clinker_engine::eval::{Script, ScriptOutput, Selection, ZeroDivisor};
use clinker_engine::run::Run;
use clinker_plan::analysis::partitioning::shared_key;
use clinker_plan::expr::{Action, Statement};
use clinker_plan::{Cell, Node, NodeKind, Slot};
use clinker_semantics::order::write_key;

/// Computes the hash by which a row is sent to a partition.
pub enum KeyHasher<'r> {
    Columns(Vec<Slot>),
    /// What a program has computed when it comes to its `distinct`.
    Distinct(Script<'r>),
    /// The sides of equalities, over a row with this many columns before the input's and in all.
    Links(Script<'r>, usize, usize),
}

impl<'r> KeyHasher<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, input: usize) -> Self {
        Self::Columns(match &node.kind {
            NodeKind::Aggregate(aggregate) => aggregate.keys.iter().map(|&(slot, _)| slot).collect(),
            NodeKind::Reshape(reshape) => reshape.partition.clone(),
            NodeKind::Cull(cull) => cull.partition.clone(),
            NodeKind::Combine(combine) => {
                let keys =
                    shared_key(combine).expect("only such a combine is distributed").swap_remove(input);
                let script = Script::values(run, &combine.condition, keys.into_iter(), node.place);
                return Self::Links(script, combine.inputs[input].slots.start, combine.width());
            }
            NodeKind::Transform(transform) => match (&transform.window, transform.distincts().next()) {
                (Some(window), _) => {
                    window.on.as_ref().filter(|_| input == 0).unwrap_or(&window.partition).clone()
                }
                (None, Some((before, keys @ [_, ..]))) => {
                    let is_quiet = |statement: &&Statement| !matches!(statement.action, Action::Trace { .. });
                    let before: Vec<_> = before.iter().filter(is_quiet).cloned().collect();
                    let wanted = keys.iter().map(|&key| ScriptOutput::Value(key, node.place)).collect();
                    return Self::Distinct(Script::new(
                        run,
                        &transform.program.arena,
                        before,
                        wanted,
                        ZeroDivisor::Fails,
                    ));
                }
                (None, _) => run.plan.input_schema(node).visible().map(|(slot, _)| slot).collect(),
            },
            _ => unreachable!("no other node has a key"),
        })
    }

    /// A row whose key cannot be computed, or can match nothing, may go anywhere. The node deals with it there.
    pub fn hashes(&self, batch: &Batch) -> Result<Vec<u32>> {
        let all = Selection::all(batch.len());
        let evaluated = |script: &Script<'_>, batch: &Batch| {
            script.run(batch, &all, 0).map(|done| (done.rows, done.columns))
        };
        let (rows, columns) = match self {
            Self::Columns(slots) => {
                (all.clone(), slots.iter().map(|&slot| batch.column(slot).clone()).collect())
            }
            Self::Distinct(script) => evaluated(script, batch)?,
            Self::Links(script, start, width) => {
                let mut columns = null_columns(*width, batch.len());
                columns[*start..][..batch.columns.len()].clone_from_slice(&batch.columns);
                evaluated(script, &Batch { columns, ..batch.clone() })?
            }
        };
        let (mut hashes, mut key): (Vec<u32>, _) =
            (batch.origins.iter().map(|origin| origin.rank as u32).collect(), Vec::new());
        for (at, &row) in rows.iter().enumerate() {
            let cells = || columns.iter().map(|column| column.cell(at));
            if !matches!(self, Self::Links(..)) || !cells().any(|cell| matches!(cell, Cell::Null)) {
                key.clear();
                cells().for_each(|cell| write_key(cell, &mut key));
                hashes[row as usize] = crc32fast::hash(&key);
            }
        }
        // The golden ratio spreads neighbouring numbers over the high bits, which choose the partition.
        Ok(hashes.into_iter().map(|hash| hash.wrapping_mul(0x9e37_79b9)).collect())
    }
}
