//! The rows of a batch that an expression is evaluated for.
//!
//! A result has one value for each selected row, so its cost follows the selection and not the batch. A *row*
//! is an index into the batch, and a *position* is an index into a selection or its result.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use clinker_columns::batch::{Column, Data, flagged, partition};
use clinker_columns::error::Result;
use clinker_semantics::scalar::operators::truth;

use super::{Abort, Report};

/// Rows in ascending order. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Selection(Rc<Vec<u32>>);

impl Selection {
    pub fn all(len: usize) -> Self {
        (0..len as u32).collect()
    }

    /// The rows at these ascending `positions`.
    pub fn narrow(&self, positions: &[u32]) -> Self {
        if positions.len() == self.len() {
            return self.clone();
        }
        positions.iter().map(|&position| self[position as usize]).collect()
    }

    pub fn without_failed(&self, report: &Report) -> Self {
        let (Some(&first), Some(&last)) = (self.first(), self.last()) else { return self.clone() };
        if report.faults.range(first..=last).next().is_none() {
            return self.clone();
        }
        self.iter().copied().filter(|&row| !report.has_failed(row)).collect()
    }

    /// The rows at which `column` is true.
    pub fn filter(&self, column: &Column) -> Self {
        Self(Rc::new(match (&column.data, &column.nulls) {
            (Data::Bool(flags), None) => flagged(self, flags),
            _ => flagged(self, &equals_bool(column, true)),
        }))
    }

    /// The rows at which `column` is true, and the others.
    pub fn split(&self, column: &Column) -> (Self, Self) {
        let (yes, no) = partition(self, &equals_bool(column, true));
        (Self(Rc::new(yes)), Self(Rc::new(no)))
    }

    /// Calls `attempt` on these rows or, while it finds them too many, on each half in turn.
    pub fn in_parts(&self, attempt: &mut impl FnMut(&Self) -> Result<(), Abort>) -> Result<()> {
        match attempt(self) {
            Ok(()) => Ok(()),
            Err(Abort::Stop(error)) => Err(error),
            Err(Abort::TooMany) => {
                let (first, second) = self.split_at(self.len() / 2);
                [first, second].iter().try_for_each(|half| Self(Rc::new(half.to_vec())).in_parts(attempt))
            }
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// The position of each of `subset`'s rows.
    fn positions_of(&self, subset: &[u32]) -> Vec<u32> {
        let first = self[0];
        if (self[self.len() - 1] - first) as usize == self.len() - 1 {
            return subset.iter().map(|row| row - first).collect();
        }
        if subset.len() * 16 < self.len() {
            return subset.iter().map(|row| self.partition_point(|own| own < row) as u32).collect();
        }
        let mut position = 0;
        let find = |&row: &u32| {
            while self[position] < row {
                position += 1;
            }
            position as u32
        };
        subset.iter().map(find).collect()
    }
}

impl Deref for Selection {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl FromIterator<u32> for Selection {
    fn from_iter<I: IntoIterator<Item = u32>>(rows: I) -> Self {
        Self(Rc::new(rows.into_iter().collect()))
    }
}

/// A value for each of some rows, to be read for those rows or fewer.
#[derive(Clone, Debug)]
pub struct SelectedColumn {
    pub rows: Selection,
    pub column: Arc<Column>,
}

impl SelectedColumn {
    pub fn read(&self, rows: &Selection) -> Arc<Column> {
        match &self.column.data {
            _ if rows.len() == self.rows.len() => self.column.clone(),
            Data::Constant(value, _) => Arc::new(Column::constant(value.clone(), rows.len())),
            // Each row is its own position.
            _ if self.rows[self.rows.len() - 1] as usize == self.rows.len() - 1 => {
                Arc::new(self.column.take(rows))
            }
            _ => Arc::new(self.column.take(&self.rows.positions_of(rows))),
        }
    }
}

/// For each value, whether it is the bool `wanted`.
pub fn equals_bool(column: &Column, wanted: bool) -> Vec<bool> {
    match (&column.data, &column.nulls) {
        (Data::Bool(values), None) => values.iter().map(|&value| value == wanted).collect(),
        (Data::Bool(values), Some(nulls)) => {
            values.iter().zip(nulls).map(|(&value, &null)| (value == wanted) & !null).collect()
        }
        _ => (0..column.len()).map(|position| truth(column.cell(position)) == Some(wanted)).collect(),
    }
}
