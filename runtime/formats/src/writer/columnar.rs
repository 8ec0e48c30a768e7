//! The interface between a sink and a format that stores columns, such as Parquet: row groups in, a file out.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::{Memory, SpooledBatch};
use clinker_plan::parquet::ParquetType;
use clinker_plan::{Cell, Name, Value};
use indexmap::IndexMap;

use super::Problem;

/// Writes the files of one sink, which all have the same schema.
pub trait ColumnarWriter: Sync {
    /// Converts `column` to the form in which a row group takes values of `ty`, and adds to `sizes` roughly how many
    /// bytes each has beyond a null. The error has the first row that does not fit.
    fn prepare(
        &self,
        column: &mut Arc<Column>,
        ty: ParquetType,
        sizes: &mut [i64],
    ) -> Result<(), (usize, Box<Problem>)>;

    /// The most rows in one row group.
    fn group_rows(&self) -> u64;

    /// Starts a file, whose row groups are encoded side by side as far as `memory` allows. `owner` is the sink, for a
    /// message.
    fn begin(&self, schema: &FileSchema, owner: &str, memory: &Memory) -> Result<Box<dyn ColumnarFile>>;
}

/// The columns of a file, in order.
pub type FileSchema = IndexMap<Name, ParquetType>;

/// Takes the next bytes of a file.
pub type Append<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// A file that is being written.
pub trait ColumnarFile: Send {
    /// Starts to encode `group`, and appends any earlier ones that it had to wait for.
    fn add(&mut self, group: RowGroup, append: Append<'_>) -> Result<()>;

    /// Appends the rest of the file, with its `last` group if that has not been added.
    fn finish(self: Box<Self>, last: Option<RowGroup>, append: Append<'_>) -> Result<()>;
}

/// Consecutive rows of a file. They stay in the spool until they are read, which any thread may do.
pub struct RowGroup {
    /// The columns of the file. Each batch has the first of them by position, and carries some of the others.
    pub schema: Arc<FileSchema>,
    pub slices: Vec<(Arc<SpooledBatch>, Range<usize>)>,
    /// Roughly the size of its values.
    pub bytes: u64,
}

impl RowGroup {
    /// Gives `take` the number of one of the `wanted` columns of the file, some values, and which of those are that
    /// column's next rows. Only one batch is in memory at a time.
    pub fn read(
        &self,
        wanted: Range<usize>,
        mut take: impl FnMut(usize, &Column, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        for (batch, rows) in &self.slices {
            let batch = batch.read()?;
            let column = self.columns(&batch);
            wanted.clone().try_for_each(|number| take(number, &column(number), rows.clone()))?;
        }
        Ok(())
    }

    /// Gives any column of the file, for the rows of `batch`. A row that does not carry it has a null there.
    fn columns<'b>(&self, batch: &'b Batch) -> Box<dyn Fn(usize) -> Arc<Column> + 'b> {
        let (listed, carried) = (&batch.columns, self.schema.len() - batch.columns.len());
        let place = |name: &Name| {
            self.schema.get_index_of(name).expect("the file has every carried column") - batch.columns.len()
        };
        match &batch.carried {
            Carried::Columns(columns) => {
                let mut all = clinker_columns::batch::null_columns(carried, batch.len());
                columns.iter().for_each(|(name, column)| all[place(name)] = column.clone());
                Box::new(move |number| {
                    listed.get(number).unwrap_or_else(|| &all[number - listed.len()]).clone()
                })
            }
            Carried::Rows(rows) => {
                let mut sparse: Vec<Vec<(usize, &Value)>> = vec![Vec::new(); carried];
                for (row, fields) in rows.iter().enumerate() {
                    fields.iter().for_each(|(name, value)| sparse[place(name)].push((row, value)));
                }
                Box::new(move |number| {
                    listed.get(number).cloned().unwrap_or_else(|| {
                        let mut cells = vec![Cell::Null; rows.len()];
                        sparse[number - listed.len()]
                            .iter()
                            .for_each(|&(row, value)| cells[row] = value.into());
                        Arc::new(cells.into_iter().collect())
                    })
                })
            }
        }
    }
}
