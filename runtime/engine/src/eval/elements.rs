//! Loops over arrays, in rounds: round `n` takes element `n` of every row that still has one.
//!
//! Each row so meets its elements in order, and stops at its first error or when it has its answer.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use clinker_columns::batch::{Column, NO_ROW, Parts};
use clinker_plan::expr::{ExprId, Local};
use clinker_plan::{Builtin, Cell, Value};
use clinker_semantics::scalar::container::{ELEMENT_BYTES, Fold};

use super::evaluation::{Values, constant};
use super::kernels::nested;
use super::{Abort, Evaluation, SelectedColumn, Selection, shallow_bytes};

/// A loop over an array for each of some rows.
pub struct Elements<'c> {
    binding: Local,
    rows: &'c Selection,
    arrays: Arrays<'c>,
    /// By position: the indices of the elements to come, after that of the present round.
    remaining: Vec<Range<u32>>,
    /// The positions in the present round, and the index of each one's element.
    round: Vec<(u32, u32)>,
}

enum Arrays<'c> {
    /// By position.
    Whole(Vec<&'c [Value]>),
    /// The elements of them all. An index past the end stands for a null.
    Shredded(&'c Column),
}

impl<'c> Elements<'c> {
    /// A loop over the arrays of `source`. `items` gives what to loop over for a row's value; for an array that is not
    /// empty, that must be its elements, and for an empty one or a null, nothing or one null.
    pub fn new(
        binding: Local,
        rows: &'c Selection,
        source: &'c Column,
        mut items: impl FnMut(u32, Cell<'c>) -> &'c [Value],
    ) -> Self {
        static EMPTY: LazyLock<Arc<Vec<Value>>> = LazyLock::new(Arc::default);
        let (arrays, remaining) = match nested::parts(source) {
            Some((Parts::Arrays { ranges, elements }, picks)) => {
                let end = elements.len() as u32;
                let range = |(&row, &pick): (&u32, &u32)| match ranges.get(pick as usize) {
                    Some(range) if !range.is_empty() => range.clone(),
                    Some(_) => end..end + items(row, Cell::Array(&EMPTY)).len() as u32,
                    None => end..end + items(row, Cell::Null).len() as u32,
                };
                (Arrays::Shredded(elements), rows.iter().zip(picks).map(range).collect())
            }
            _ => {
                let arrays =
                    Vec::from_iter(rows.iter().enumerate().map(|(at, &row)| items(row, source.cell(at))));
                let remaining = arrays.iter().map(|array| 0..array.len() as u32).collect();
                (Arrays::Whole(arrays), remaining)
            }
        };
        let round = (0..rows.len() as u32).map(|position| (position, 0)).collect();
        Self { binding, rows, arrays, remaining, round }
    }

    /// Binds the next element of each row, and returns the rows that had one.
    pub fn next(&mut self, evaluation: &mut Evaluation<'_>) -> Result<Option<Selection>, Abort> {
        evaluation.check_cancelled()?;
        let mut kept = 0;
        // No branch asks whether a row goes on, since the lengths of arrays defeat prediction.
        for at in 0..self.round.len() {
            let position = self.round[at].0;
            let Range { start, end } = &mut self.remaining[position as usize];
            self.round[kept] = (position, *start);
            kept += usize::from((start < end) & !evaluation.report.has_failed(self.rows[position as usize]));
            *start += 1;
        }
        self.round.truncate(kept);
        if self.round.is_empty() {
            return Ok(None);
        }
        let rows: Selection = self.positions().map(|position| self.rows[position]).collect();
        let column = match &self.arrays {
            Arrays::Shredded(elements) => {
                let row = |&(_, index): &(u32, u32)| {
                    if (index as usize) < elements.len() { index } else { NO_ROW }
                };
                Arc::new(elements.take_or_null(&Vec::from_iter(self.round.iter().map(row))))
            }
            Arrays::Whole(arrays) => {
                let element = |&(position, index): &(u32, u32)| &arrays[position as usize][index as usize];
                let first = element(&self.round[0]);
                match self.round.iter().all(|each| std::ptr::eq(element(each), first)) {
                    true => constant(first.clone(), &rows),
                    false => Arc::new(self.round.iter().map(|each| Cell::from(element(each))).collect()),
                }
            }
        };
        evaluation.bind(self.binding, SelectedColumn { rows: rows.clone(), column });
        Ok(Some(rows))
    }

    /// For each row of the present round, its position among all the rows.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.round.iter().map(|&(position, _)| position as usize)
    }

    fn element(&self, position: u32, index: u32) -> Value {
        match &self.arrays {
            Arrays::Whole(arrays) => arrays[position as usize][index as usize].clone(),
            Arrays::Shredded(elements) => elements.value(index as usize),
        }
    }
}

impl Evaluation<'_> {
    pub(super) fn closure(
        &mut self,
        method: Builtin,
        receiver: &Column,
        it: Local,
        body: ExprId,
        rows: &Selection,
    ) -> Values {
        let is_shredded = matches!(nested::parts(receiver), Some((Parts::Arrays { .. }, _)));
        let is_array = |position| match is_shredded {
            true => !receiver.is_null(position),
            false => matches!(receiver.cell(position), Cell::Array(_)),
        };
        let mut folds =
            Vec::from_iter((0..rows.len()).map(|position| is_array(position).then(|| Fold::new(method))));
        let items = |_, cell| if let Cell::Array(items) = cell { items.as_slice() } else { &[] };
        let mut elements = Elements::new(it, rows, receiver, items);
        let gives_elements = matches!(method, Builtin::Filter | Builtin::FindItem);
        while let Some(round) = elements.next(self)? {
            let results = self.evaluate(body, &round)?;
            for (at, &(position, index)) in elements.round.iter().enumerate() {
                let element = if gives_elements { elements.element(position, index) } else { Value::Null };
                let (position, result) = (position as usize, results.value(at));
                self.produce(ELEMENT_BYTES + shallow_bytes((&result).into()))?;
                match folds[position].as_mut().map(|fold| fold.step(&element, result)) {
                    Some(Ok(flow)) if flow.is_break() => elements.remaining[position] = 0..0,
                    Some(Err(fault)) => self.fail(rows[position], fault),
                    _ => {}
                }
            }
        }
        Ok(Arc::new(folds.into_iter().map(|fold| fold.map_or(Value::Null, Fold::finish)).collect()))
    }
}
