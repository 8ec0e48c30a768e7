//! The columns that a row has while it is in a partition.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, ColumnBuilder};
use clinker_columns::error::Result;
use clinker_plan::expr::ExprId;
use clinker_plan::operators::{Window, WindowCall};
use clinker_plan::{Cell, Slot, Value};
use clinker_semantics::fault::Outcome;

use crate::grouping::Stretch;

/// Values, and their faults.
pub type Pair = [Arc<Column>; 2];

/// What a call evaluates on each row.
#[derive(Clone, Copy)]
pub enum Operand {
    Argument,
    Distance,
    Default,
}

/// The expression of each [`Operand`] of `call`.
pub fn operands(call: &WindowCall) -> [Option<ExprId>; 3] {
    [call.argument, call.distance, call.default]
}

/// A row has its keys, its sort fields, its ordinal, and a [`Pair`] for each operand that a call has. A row of another
/// source has no ordinal, since it needs no results.
pub struct Layout {
    pub keys: usize,
    order: usize,
    /// By call and operand: where its pair starts.
    pairs: Vec<[Option<usize>; 3]>,
    /// Stands for an operand that a call lacks.
    nulls: Arc<Column>,
}

impl Layout {
    pub fn new(window: &Window) -> Self {
        let (keys, order) = (window.partition.len(), window.order.len());
        let mut starts = (keys + order + 1..).step_by(2);
        let pairs = window.calls.iter().map(|call| operands(call).map(|id| id.and_then(|_| starts.next())));
        Self {
            keys,
            order,
            pairs: pairs.collect(),
            nulls: Arc::new(Column::constant(Value::Null, usize::MAX)),
        }
    }

    pub fn order_slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (self.keys as u32..(self.keys + self.order) as u32).map(Slot)
    }

    pub fn ordinals<'b>(&self, batch: &'b Batch) -> &'b Column {
        &batch.columns[self.keys + self.order]
    }

    /// The columns of every [`Pair`].
    pub fn operands<'b>(&self, batch: &'b Batch) -> &'b [Arc<Column>] {
        &batch.columns[self.keys + self.order + 1..]
    }

    pub fn pair(&self, batch: &Batch, call: usize, operand: Operand) -> Pair {
        let start = self.pairs[call][operand as usize];
        [0, 1].map(|index| start.map_or(&self.nulls, |start| &batch.columns[start + index]).clone())
    }
}

/// Builds a [`Pair`], row by row.
#[derive(Default)]
pub struct PairBuilder([ColumnBuilder; 2]);

impl PairBuilder {
    pub fn push(&mut self, outcome: Outcome<Value>) {
        let pair = outcome.map_or_else(|fault| [Value::Null, fault.to_value()], |value| [value, Value::Null]);
        self.0.iter_mut().zip(&pair).for_each(|(builder, value)| builder.push(value.into()));
    }

    pub fn finish(self) -> Pair {
        self.0.map(|builder| Arc::new(builder.finish()))
    }
}

/// Reads one call's argument at any position of a stretch. It holds only the piece that it read last.
#[derive(Clone)]
pub struct Arguments<'a> {
    stretch: &'a Stretch,
    layout: &'a Layout,
    call: usize,
    held: std::ops::Range<usize>,
    pair: Pair,
}

impl<'a> Arguments<'a> {
    pub fn new(stretch: &'a Stretch, layout: &'a Layout, call: usize) -> Self {
        Self { stretch, layout, call, held: 0..0, pair: [layout.nulls.clone(), layout.nulls.clone()] }
    }

    /// The argument, and its fault.
    #[inline]
    pub fn at(&mut self, position: usize) -> Result<(Cell<'_>, Cell<'_>)> {
        if !self.held.contains(&position) {
            self.load(position)?;
        }
        let row = position - self.held.start;
        Ok((self.pair[0].cell(row), self.pair[1].cell(row)))
    }

    #[cold]
    fn load(&mut self, position: usize) -> Result<()> {
        let piece = self.stretch.piece(self.stretch.piece_at(position))?;
        self.held = piece.start..piece.start + piece.batch.len();
        self.pair = self.layout.pair(&piece.batch, self.call, Operand::Argument);
        Ok(())
    }
}
