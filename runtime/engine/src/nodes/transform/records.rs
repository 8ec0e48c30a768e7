//! The records that a program gives: for each, the row that it came from and its changed columns.

use std::sync::Arc;

use clinker_columns::batch::{Column, ColumnBuilder};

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
            for cell in (0..rows.len()).map(|position| column.cell(position)) {
                bytes += shallow_bytes(cell);
                builder.push(cell);
            }
        }
        bytes
    }

    /// The records of the rows that `survived`, in the order of those rows.
    pub fn finish(self, survived: &Selection) -> OutputRecords {
        let parent = |&record: &u32| self.parents[record as usize];
        let records = 0..self.parents.len() as u32;
        let mut order: Vec<u32> =
            records.filter(|record| survived.binary_search(&parent(record)).is_ok()).collect();
        order.sort_by_key(parent);
        OutputRecords {
            parents: order.iter().map(parent).collect(),
            columns: self
                .columns
                .into_iter()
                .map(|builder| Arc::new(builder.finish().take(&order)))
                .collect(),
        }
    }
}
