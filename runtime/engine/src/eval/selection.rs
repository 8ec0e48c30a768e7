//! The rows of a batch that an expression is evaluated for.
//!
//! A result has one value for each selected row, so its cost follows the selection and not the batch. A *row*
//! is an index into the batch, and a *position* is an index into a selection or its result.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, Data, flagged, partition};
use clinker_columns::error::Result;
use clinker_semantics::scalar::operators::truth;

use super::{Abort, Report};
use crate::scheduler::Flow;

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

    /// Calls `attempt` on these rows or, while it finds them too many, on half as many at a time.
    pub fn in_parts(&self, attempt: &mut impl FnMut(&Self) -> Result<(), Abort>) -> Result<()> {
        /// The parts double again after this many have fitted, since the large rows may have been few.
        const FITTED: usize = 8;
        let (mut start, mut most, mut fitted) = (0, self.len(), 0);
        loop {
            let rows = &self[start..self.len().min(start + most)];
            match attempt(&if rows.len() == self.len() { self.clone() } else { Self(Rc::new(rows.to_vec())) })
            {
                Ok(()) if start + rows.len() == self.len() => return Ok(()),
                Ok(()) => {
                    (start, fitted) = (start + rows.len(), fitted + 1);
                    most <<= usize::from(fitted % FITTED == 0 && most < self.len());
                }
                Err(Abort::TooMany) => (most, fitted) = (rows.len().div_ceil(2), 0),
                Err(Abort::Stop(error)) => return Err(error),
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

/// Gives `attempt` the whole of `batch` or, while it finds the rows too many, some at a time. An attempt that gives up
/// must have had no effect. It is also told the first of its rows.
pub fn batch_in_parts(
    batch: &Batch,
    flow: &mut Flow<'_>,
    mut attempt: impl FnMut(&Batch, usize, &mut Flow<'_>) -> Result<(), Abort>,
) -> Result<()> {
    Selection::all(batch.len()).in_parts(&mut |rows| match rows[..] {
        [first, .., last] | [first @ last] if rows.len() < batch.len() => {
            let is_last = last as usize + 1 == batch.len();
            flow.in_part(is_last, |flow| attempt(&batch.take(rows), first as usize, flow))
        }
        _ => attempt(batch, 0, flow),
    })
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
