//! Loops over arrays, in rounds: round `n` takes element `n` of every row that still has one.
//!
//! Each row so meets its elements in order, and stops at its first error or when it has its answer.

use std::sync::Arc;

use clinker_columns::batch::Column;
use clinker_plan::expr::{ExprId, Local};
use clinker_plan::{Builtin, Cell, Value};
use clinker_semantics::scalar::container::{ELEMENT_BYTES, Fold};

use super::evaluation::{Values, constant};
use super::{Abort, Evaluation, SelectedColumn, Selection, shallow_bytes};

/// A loop over an array for each of some rows.
pub struct Elements<'c> {
    binding: Local,
    rows: &'c Selection,
    /// By position: the elements to come, after that of the present round.
    remaining: Vec<&'c [Value]>,
    /// The positions in the present round, and the element of each.
    round: Vec<(u32, &'c Value)>,
}

impl<'c> Elements<'c> {
    pub fn new(binding: Local, rows: &'c Selection, arrays: Vec<&'c [Value]>) -> Self {
        let round = (0..rows.len() as u32).map(|position| (position, &Value::Null)).collect();
        Self { binding, rows, remaining: arrays, round }
    }

    /// Binds the next element of each row, and returns the rows that had one.
    pub fn next(&mut self, evaluation: &mut Evaluation<'_>) -> Result<Option<Selection>, Abort> {
        evaluation.check_cancelled()?;
        self.round.retain_mut(|(position, element)| {
            let next = self.remaining[*position as usize].split_off_first();
            let next = next.filter(|_| !evaluation.report.has_failed(self.rows[*position as usize]));
            next.map(|next| *element = next).is_some()
        });
        let Some(&(_, first)) = self.round.first() else { return Ok(None) };
        let rows: Selection = self.round.iter().map(|&(position, _)| self.rows[position as usize]).collect();
        let column = if self.round.iter().all(|&(_, element)| std::ptr::eq(element, first)) {
            constant(first.clone(), &rows)
        } else {
            Arc::new(self.round.iter().map(|&(_, element)| Cell::from(element)).collect())
        };
        evaluation.bind(self.binding, SelectedColumn { rows: rows.clone(), column });
        Ok(Some(rows))
    }

    /// For each row of the present round, its position among all the rows.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.round.iter().map(|&(position, _)| position as usize)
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
        let start = |position| match receiver.cell(position) {
            Cell::Array(items) => (items.as_slice(), Some(Fold::new(method))),
            _ => (&[][..], None),
        };
        let (arrays, mut folds): (Vec<_>, Vec<_>) = (0..rows.len()).map(start).unzip();
        let mut elements = Elements::new(it, rows, arrays);
        while let Some(round) = elements.next(self)? {
            let results = self.evaluate(body, &round)?;
            for (at, &(position, element)) in elements.round.iter().enumerate() {
                let (position, result) = (position as usize, results.value(at));
                self.produce(ELEMENT_BYTES + shallow_bytes((&result).into()))?;
                match folds[position].as_mut().map(|fold| fold.step(element, result)) {
                    Some(Ok(flow)) if flow.is_break() => elements.remaining[position] = &[],
                    Some(Err(fault)) => self.fail(rows[position], fault),
                    _ => {}
                }
            }
        }
        Ok(Arc::new(folds.into_iter().map(|fold| fold.map_or(Value::Null, Fold::finish)).collect()))
    }
}
