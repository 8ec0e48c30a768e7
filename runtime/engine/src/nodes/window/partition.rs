//! Computes the results of a window's calls for the rows of some whole partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, ColumnBuilder, column_of_numbers, number};
use clinker_columns::error::Result;
use clinker_plan::operators::{Window, WindowFunction};
use clinker_plan::{Cell, Node, Slot, Value};
use clinker_semantics::fault::{Fault, Outcome};
use clinker_semantics::scalar::type_name;

use super::array_store::ArrayStore;
use super::functions::{Fold, collects};
use crate::eval::{self, blend};
use crate::grouping::{Keys, Ordered, Piece, Stretch, check_collected};
use crate::run::Run;
use crate::scheduler::Flow;

/// Values, and their faults.
type Pair = [Arc<Column>; 2];

/// The columns of a row in a partition: its keys, its sort fields, its ordinal, and for each call a [`Pair`] for the
/// argument and one for the distance. A row of another source has no ordinal, since it needs no results.
#[derive(Clone, Copy)]
pub struct Layout {
    pub keys: usize,
    pub order: usize,
}

impl Layout {
    pub fn order_slots(self) -> impl Iterator<Item = Slot> {
        (self.keys as u32..(self.keys + self.order) as u32).map(Slot)
    }

    fn ordinals(self, batch: &Batch) -> &Column {
        &batch.columns[self.keys + self.order]
    }

    /// The argument, its fault, the distance, and its fault.
    fn operands(self, batch: &Batch, call: usize) -> [&Column; 4] {
        [0, 1, 2, 3].map(|index| &*batch.columns[self.keys + self.order + 1 + 4 * call + index])
    }
}

/// Computes a window's calls, and sends their results to be sorted back into arrival order.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    pub run: &'a Run<'a>,
    pub node: &'a Node,
    pub window: &'a Window,
    pub layout: Layout,
    pub array_store: &'a ArrayStore,
    pub out: &'a Ordered,
}

/// What a call keeps from one piece to the next.
enum CallState {
    /// The call's one result for each partition.
    Whole(Pair),
    Running(Fold),
    /// The sort key of the row before, and that row's rank.
    Ranking(Vec<u8>, u64),
    Positional,
}

#[derive(Default)]
struct PairBuilder([ColumnBuilder; 2]);

impl PairBuilder {
    fn push(&mut self, outcome: Outcome<Value>) {
        let pair = outcome.map_or_else(|fault| [Value::Null, fault.to_value()], |value| [value, Value::Null]);
        self.0.iter_mut().zip(&pair).for_each(|(builder, value)| builder.push(value.into()));
    }

    fn finish(self) -> Pair {
        self.0.map(|builder| Arc::new(builder.finish()))
    }
}

impl Results<'_> {
    pub fn compute(self, stretch: &Stretch, flow: &mut Flow<'_>) -> Result<()> {
        let mut states = self.states(stretch)?;
        for piece in stretch.pieces() {
            let piece = piece?;
            let mut columns = Vec::new();
            for (call, state) in states.iter_mut().enumerate() {
                columns.extend(self.results(call, state, &piece, stretch)?);
            }
            let ordinals = self.layout.ordinals(&piece.batch);
            let askers: Vec<u32> =
                (0..ordinals.len() as u32).filter(|&row| !ordinals.is_null(row as usize)).collect();
            let results =
                Batch { columns, carried: Carried::default(), origins: piece.batch.origins.clone() };
            self.out.push(&results.keep(&askers), flow, |at| [number(ordinals, askers[at] as usize)])?;
        }
        Ok(())
    }

    /// Takes a first look at the rows, for the calls that have one result for a whole partition.
    fn states(self, stretch: &Stretch) -> Result<Vec<CallState>> {
        use WindowFunction::*;
        let (mut states, mut folds) = (Vec::new(), Vec::new());
        for (index, call) in self.window.calls.iter().enumerate() {
            states.push(match call.function {
                CumulativeSum => CallState::Running(Fold::new(call.function)),
                Rank | DenseRank => CallState::Ranking(Vec::new(), 0),
                Lag | Lead | RowNumber => CallState::Positional,
                function => {
                    folds.push((index, function, Fold::new(function), PairBuilder::default()));
                    CallState::Positional
                }
            });
        }
        for piece in stretch.pieces().take(if folds.is_empty() { 0 } else { usize::MAX }) {
            let piece = piece?;
            let ordinals = self.layout.ordinals(&piece.batch);
            for (call, function, fold, results) in &mut folds {
                let [values, faults, ..] = self.layout.operands(&piece.batch, *call);
                for (row, position, group) in piece.rows() {
                    if self.window.on.is_none() || ordinals.is_null(row) {
                        fold.add(values.cell(row), faults.cell(row));
                        check_collected(self.run, self.node, fold.weight)?;
                    }
                    if position + 1 == stretch.rows(group).end {
                        results.push(match std::mem::replace(fold, Fold::new(*function)).result() {
                            Ok(array) if collects(*function) => Ok(self.array_store.store(array)?),
                            other => other,
                        });
                    }
                }
            }
        }
        folds.into_iter().for_each(|(call, .., results)| states[call] = CallState::Whole(results.finish()));
        Ok(states)
    }

    fn results(
        self,
        call: usize,
        state: &mut CallState,
        piece: &Piece<'_>,
        stretch: &Stretch,
    ) -> Result<Pair> {
        let function = self.window.calls[call].function;
        // Each row, and how many come before it in its partition.
        let rows =
            piece.rows().map(|(row, position, group)| (row, (position - stretch.rows(group).start) as u64));
        let faultless = |column| [column, Column::constant(Value::Null, piece.groups.len())].map(Arc::new);
        Ok(match state {
            CallState::Whole(pair) => pair.each_ref().map(|column| Arc::new(column.take(&piece.groups))),
            CallState::Running(fold) => {
                let ([values, faults, ..], mut results) =
                    (self.layout.operands(&piece.batch, call), PairBuilder::default());
                for (row, before) in rows {
                    if before == 0 {
                        *fold = Fold::new(function);
                    }
                    fold.add(values.cell(row), faults.cell(row));
                    results.push(fold.result());
                }
                results.finish()
            }
            CallState::Ranking(previous, rank) => {
                let keys = Keys::of_slots(&piece.batch, self.layout.order_slots());
                faultless(column_of_numbers(rows.map(|(row, before)| {
                    if before == 0 || previous != keys.get(row) {
                        *rank =
                            if before == 0 || function == WindowFunction::Rank { before } else { *rank } + 1;
                        keys.get(row).clone_into(previous);
                    }
                    *rank
                })))
            }
            CallState::Positional if function == WindowFunction::RowNumber => {
                faultless(column_of_numbers(rows.map(|(_, before)| before + 1)))
            }
            CallState::Positional => {
                self.neighbours(call, function == WindowFunction::Lead, piece, stretch)?
            }
        })
    }

    /// `lag` and `lead`. Each piece that some row looks into is read once.
    fn neighbours(self, call: usize, ahead: bool, piece: &Piece<'_>, stretch: &Stretch) -> Result<Pair> {
        let [.., distances, distance_faults] = self.layout.operands(&piece.batch, call);
        let mut wanted = BTreeMap::<usize, (Vec<u32>, Vec<usize>)>::new();
        let (mut failed, mut faults) = (Vec::new(), Vec::new());
        for (row, position, group) in piece.rows() {
            match distance(distances.cell(row), distance_faults.cell(row)) {
                Ok(distance) => {
                    let target =
                        if ahead { position.checked_add(distance) } else { position.checked_sub(distance) };
                    if let Some(target) = target.filter(|target| stretch.rows(group).contains(target)) {
                        let (rows, targets) = wanted.entry(stretch.piece_at(target)).or_default();
                        rows.push(row as u32);
                        targets.push(target);
                    }
                }
                Err(fault) => {
                    failed.push(row as u32);
                    faults.push(fault.to_value());
                }
            }
        }
        let faults = eval::Piece { positions: failed, column: Arc::new(faults.into_iter().collect()) };
        let mut parts = [Vec::new(), vec![faults]];
        for (index, (positions, targets)) in wanted {
            let other = (index != stretch.piece_at(piece.start)).then(|| stretch.piece(index)).transpose()?;
            let holder = other.as_ref().unwrap_or(piece);
            let picks: Vec<_> = targets.iter().map(|target| (0, (target - holder.start) as u32)).collect();
            for (parts, column) in parts.iter_mut().zip(self.layout.operands(&holder.batch, call)) {
                let column = Arc::new(Column::gather(&[column], &picks));
                parts.push(eval::Piece { positions: positions.clone(), column });
            }
        }
        Ok(parts.map(|parts| blend(piece.groups.len(), parts)))
    }
}

fn distance(cell: Cell<'_>, fault: Cell<'_>) -> Outcome<usize> {
    match (cell, Fault::from_cell(fault)) {
        (_, Some(fault)) => Err(fault),
        (Cell::Null, _) => Ok(1),
        (Cell::Int(distance), _) => Ok(usize::try_from(distance.max(0)).unwrap_or(usize::MAX)),
        _ => Err(Fault::new(format!(
            "the distance of `lag` or `lead` must be an int, but is {}",
            type_name(cell)
        ))),
    }
}
