//! Computes the results of a window's calls for the rows of some whole partitions.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, column_of_numbers, number};
use clinker_columns::error::Result;
use clinker_plan::expr::Arena;
use clinker_plan::operators::{Window, WindowFrame, WindowFunction};
use clinker_plan::{Node, Value};

use super::array_store::ArrayStore;
use super::collection::{Collection, collects};
use super::functions::Fold;
use super::layout::{Arguments, Layout, Operand, Pair, PairBuilder};
use super::positions::{bucket, neighbours};
use super::sliding::SlidingFold;
use crate::grouping::{Keys, Ordered, Piece, Stretch, check_collected};
use crate::run::Run;
use crate::scheduler::Flow;

/// Where each row has an array of its own, results are sent on once the arrays weigh this much.
const ARRAY_BYTES: usize = 1 << 20;

/// Computes a window's calls, and sends their results to be sorted back into arrival order.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    pub run: &'a Run<'a>,
    pub node: &'a Node,
    pub window: &'a Window,
    /// Has the calls' arguments.
    pub arena: &'a Arena,
    pub layout: &'a Layout,
    pub array_store: &'a ArrayStore,
    pub out: &'a Ordered,
}

/// What a call keeps from one piece to the next.
enum CallState<'a> {
    /// The call's one result for each partition.
    Whole(Pair),
    Running(Fold),
    Sliding(WindowFrame, Box<SlidingFold<'a>>),
    /// The sort key of the row before, and that row's rank.
    Ranking(Vec<u8>, u64),
    Stateless,
}

/// A `collect` or a `distinct` whose frame moves.
struct SlidingArray<'a> {
    call: usize,
    frame: WindowFrame,
    arguments: Arguments<'a>,
    collection: Collection,
    /// Where the latest frame ended.
    end: usize,
    results: PairBuilder,
}

/// What a call that has one result for a whole partition has made of its rows so far.
enum Accumulator {
    Fold(Fold),
    Array(Collection),
}

/// The frame of a call of `function`, if that differs from row to row.
fn moving_frame(window: &Window, function: WindowFunction) -> Option<WindowFrame> {
    window.frame.filter(|frame| function.follows_frame() && !frame.is_unbounded())
}

impl<'a> Results<'a> {
    pub fn compute(self, stretch: &'a Stretch, flow: &mut Flow<'_>) -> Result<()> {
        let (mut states, mut arrays) = self.states(stretch);
        self.fold_partitions(stretch, &mut states)?;
        for piece in stretch.pieces() {
            let piece = piece?;
            let columns = self.all_results(&mut states, &piece, stretch)?;
            let results =
                Batch { columns, carried: Carried::default(), origins: piece.batch.origins.clone() };
            let ordinals = self.layout.ordinals(&piece.batch);
            let mut start = 0;
            while start < results.len() {
                self.run.check_cancelled()?;
                let end = self.collect_from(start, &mut arrays, &piece, stretch)?;
                let askers: Vec<u32> =
                    (start as u32..end as u32).filter(|&row| !ordinals.is_null(row as usize)).collect();
                let mut part = results.clone().keep(&askers);
                for array in &mut arrays {
                    let pair = std::mem::take(&mut array.results).finish();
                    part.columns[2 * array.call..][..2].clone_from_slice(&pair);
                }
                self.out.push(&part, flow, |at| [number(ordinals, askers[at] as usize)])?;
                start = end;
            }
        }
        Ok(())
    }

    /// The results for a stretch of one piece, in its order. No call may collect an array.
    pub fn columns(self, stretch: &'a Stretch) -> Result<Vec<Arc<Column>>> {
        let (mut states, _) = self.states(stretch);
        self.fold_partitions(stretch, &mut states)?;
        self.all_results(&mut states, &stretch.piece(0)?, stretch)
    }

    fn all_results(
        self,
        states: &mut [CallState<'_>],
        piece: &Piece<'_>,
        stretch: &Stretch,
    ) -> Result<Vec<Arc<Column>>> {
        let mut columns = Vec::new();
        for (call, state) in states.iter_mut().enumerate() {
            columns.extend(self.results(call, state, piece, stretch)?);
        }
        Ok(columns)
    }

    fn states(self, stretch: &'a Stretch) -> (Vec<CallState<'a>>, Vec<SlidingArray<'a>>) {
        let mut arrays = Vec::new();
        let states =
            self.window.calls.iter().map(|call| call.function).enumerate().map(|(call, function)| {
                let arguments = Arguments::new(stretch, self.layout, call);
                match moving_frame(self.window, function) {
                    Some(frame) if collects(function) => {
                        let (collection, results) =
                            (Collection::new(function, frame.preceding.is_some()), PairBuilder::default());
                        arrays.push(SlidingArray { call, frame, arguments, collection, end: 0, results });
                        CallState::Stateless
                    }
                    Some(frame) => CallState::Sliding(
                        frame,
                        Box::new(SlidingFold::new(self.empty_fold(call), arguments)),
                    ),
                    None if function.is_running() => CallState::Running(self.empty_fold(call)),
                    None if matches!(function, WindowFunction::Rank | WindowFunction::DenseRank) => {
                        CallState::Ranking(Vec::new(), 0)
                    }
                    None => CallState::Stateless,
                }
            });
        (states.collect(), arrays)
    }

    fn empty_fold(self, call: usize) -> Fold {
        let call = &self.window.calls[call];
        let is_framed = self.window.frame.is_some() && call.function.follows_frame();
        Fold::new(call.function, is_framed, call.argument.is_some_and(|id| self.arena.has_known_scale(id)))
    }

    /// Takes a first look at the rows, for the calls that have one result for a whole partition.
    fn fold_partitions(self, stretch: &Stretch, states: &mut [CallState<'_>]) -> Result<()> {
        let begin = |call, function| match collects(function) {
            true => Accumulator::Array(Collection::new(function, false)),
            false => Accumulator::Fold(self.empty_fold(call)),
        };
        let functions = self.window.calls.iter().map(|call| call.function).enumerate();
        let mut folds: Vec<_> = functions
            .filter(|&(_, function)| {
                !function.needs_position() && moving_frame(self.window, function).is_none()
            })
            .map(|(call, function)| (call, function, begin(call, function), PairBuilder::default()))
            .collect();
        for piece in stretch.pieces().take(if folds.is_empty() { 0 } else { usize::MAX }) {
            let piece = piece?;
            let ordinals = self.layout.ordinals(&piece.batch);
            for (call, function, accumulator, results) in &mut folds {
                let [values, faults] = self.layout.pair(&piece.batch, *call, Operand::Argument);
                for (row, position, group) in piece.rows() {
                    match accumulator {
                        _ if self.window.on.is_some() && !ordinals.is_null(row) => {}
                        Accumulator::Fold(fold) => fold.add(values.cell(row), faults.cell(row)),
                        Accumulator::Array(collection) => {
                            collection.add(position, values.cell(row), faults.cell(row));
                            check_collected(self.run, self.node, collection.weight)?;
                        }
                    }
                    if position + 1 == stretch.rows(group).end {
                        results.push(match std::mem::replace(accumulator, begin(*call, *function)) {
                            Accumulator::Fold(fold) => fold.result(),
                            Accumulator::Array(collection) => match collection.result() {
                                Ok(array) => Ok(self.array_store.store(array)?),
                                failed => failed,
                            },
                        });
                    }
                }
            }
        }
        folds.into_iter().for_each(|(call, .., results)| states[call] = CallState::Whole(results.finish()));
        Ok(())
    }

    /// A call's results for the rows of `piece`. They are null for a [`SlidingArray`].
    fn results(
        self,
        call: usize,
        state: &mut CallState<'_>,
        piece: &Piece<'_>,
        stretch: &Stretch,
    ) -> Result<Pair> {
        let function = self.window.calls[call].function;
        let [values, faults] = self.layout.pair(&piece.batch, call, Operand::Argument);
        // Each row, and how many come before it in its partition.
        let rows =
            piece.rows().map(|(row, position, group)| (row, (position - stretch.rows(group).start) as u64));
        let nulls = || Column::constant(Value::Null, piece.groups.len());
        let faultless = |column| [column, nulls()].map(Arc::new);
        let mut results = PairBuilder::default();
        Ok(match (state, function) {
            (CallState::Whole(pair), _) => pair.each_ref().map(|column| Arc::new(column.take(&piece.groups))),
            (CallState::Running(fold), _) => {
                for (row, before) in rows {
                    if before == 0 {
                        *fold = self.empty_fold(call);
                    }
                    fold.add(values.cell(row), faults.cell(row));
                    results.push(fold.result());
                }
                results.finish()
            }
            (CallState::Sliding(frame, fold), _) => {
                for (_, position, group) in piece.rows() {
                    results.push(fold.over(frame.around(position, stretch.rows(group)))?);
                }
                results.finish()
            }
            (CallState::Ranking(previous, rank), _) => {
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
            (_, WindowFunction::RowNumber) => {
                faultless(column_of_numbers(rows.map(|(_, before)| before + 1)))
            }
            (_, WindowFunction::Ntile) => faultless(column_of_numbers(rows.map(|(row, before)| {
                bucket(before, stretch.rows(piece.groups[row] as usize).len() as u64, number(&values, row))
            }))),
            (_, WindowFunction::Lag | WindowFunction::Lead) => {
                neighbours(self.layout, call, function == WindowFunction::Lead, piece, stretch)?
            }
            (CallState::Stateless, _) => faultless(nulls()),
        })
    }

    /// Makes the arrays of the rows of `piece` from `start` on, until they are heavy. Returns the row that is next.
    fn collect_from(
        self,
        start: usize,
        arrays: &mut [SlidingArray<'_>],
        piece: &Piece<'_>,
        stretch: &Stretch,
    ) -> Result<usize> {
        let (mut row, mut bytes) = (if arrays.is_empty() { piece.groups.len() } else { start }, 0);
        while row < piece.groups.len() && bytes < ARRAY_BYTES {
            for array in &mut *arrays {
                let frame = array.frame.around(piece.start + row, stretch.rows(piece.groups[row] as usize));
                self.slide(array, frame)?;
                bytes += array.collection.weight;
            }
            row += 1;
        }
        Ok(row)
    }

    fn slide(self, array: &mut SlidingArray<'_>, frame: Range<usize>) -> Result<()> {
        array.collection.start_at(frame.start);
        for position in std::mem::replace(&mut array.end, frame.end)..frame.end {
            let (value, fault) = array.arguments.at(position)?;
            array.collection.add(position, value, fault);
            check_collected(self.run, self.node, array.collection.weight)?;
        }
        array.results.push(array.collection.result());
        Ok(())
    }
}
