//! The records that a program gives: for each, the row that it came from and its changed columns.

use std::sync::Arc;

use clinker_columns::batch::{Column, ColumnBuilder, Data};

use crate::eval::{Selection, shallow_bytes};

/// The records that a program gives, as their input rows and their changed columns.
pub struct OutputRecords {
    /// In order; a row repeats if it was expanded.
    parents: Vec<u32>,
    columns: Vec<Arc<Column>>,
}

impl OutputRecords {
    /// One record for each of `rows`.
    pub fn new(rows: &Selection, columns: Vec<Arc<Column>>) -> Self {
        Self { parents: rows.to_vec(), columns }
    }

    pub fn parents(&self) -> &[u32] {
        &self.parents
    }

    pub fn columns(&self) -> &[Arc<Column>] {
        &self.columns
    }
}

/// Records that come a few at a time, and in order only within each row.
pub struct YieldedRecords {
    parents: Vec<u32>,
    columns: Vec<ColumnBuilder>,
}

impl YieldedRecords {
    pub fn new(width: usize) -> Self {
        Self { parents: Vec::new(), columns: (0..width).map(|_| ColumnBuilder::default()).collect() }
    }

    /// Adds a record for each of `rows`, and returns roughly how many bytes their text and containers take.
    pub fn push(&mut self, rows: &Selection, columns: &[Arc<Column>]) -> usize {
        self.parents.extend_from_slice(rows);
        let mut bytes = 0;
        for (builder, column) in self.columns.iter_mut().zip(columns) {
            builder.extend(column);
            bytes += match &column.data {
                Data::String(texts) => texts.ranges.iter().map(|range| range.len as usize).sum(),
                Data::Constant(..) | Data::Mixed(_) => {
                    (0..rows.len()).map(|at| shallow_bytes(column.cell(at))).sum()
                }
                _ => 0,
            };
        }
        bytes
    }

    /// The records of the rows that `survived`, in the order of those rows.
    pub fn finish(self, survived: &Selection) -> OutputRecords {
        let order = self.in_order(survived);
        OutputRecords {
            parents: order.iter().map(|&record| self.parents[record as usize]).collect(),
            columns: self
                .columns
                .into_iter()
                .map(|builder| Arc::new(builder.finish().take(&order)))
                .collect(),
        }
    }

    /// A counting sort of the records by their rows, which leaves out the rows that have not `survived`.
    fn in_order(&self, survived: &Selection) -> Vec<u32> {
        let (Some(&first), Some(&last)) = (survived.first(), survived.last()) else { return Vec::new() };
        let offset = |parent: u32| parent.wrapping_sub(first) as usize;
        let mut counts = vec![0; offset(last) + 1];
        for &parent in &self.parents {
            counts.get_mut(offset(parent)).into_iter().for_each(|count| *count += 1);
        }
        let (mut places, mut total) = (vec![None; counts.len()], 0u32);
        for &row in survived.iter() {
            places[offset(row)] = Some(total);
            total += counts[offset(row)];
        }
        let mut order = vec![0; total as usize];
        for (record, &parent) in (0..).zip(&self.parents) {
            if let Some(Some(place)) = places.get_mut(offset(parent)) {
                order[*place as usize] = record;
                *place += 1;
            }
        }
        order
    }
}
