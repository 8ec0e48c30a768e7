//! Puts the rows that a node has made out of order into the order that it promises.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::{Memory, put_ordered};
use clinker_columns::order::{BatchSorter, SortedBatches};

use super::column_bytes;
use crate::scheduler::{Feed, Flow, Job};

/// Takes rows in any order, and gives them back sorted.
pub struct Ordered(BatchSorter);

impl Ordered {
    pub fn new(memory: &Memory) -> Self {
        Self(BatchSorter::new(memory, &[]))
    }

    /// `place` gives the numbers by which a row is ordered.
    pub fn push<const N: usize>(
        &self,
        batch: &Batch,
        flow: &Flow<'_>,
        place: impl Fn(usize) -> [u64; N],
    ) -> Result<()> {
        self.push_keyed(batch, flow, |row, key| {
            place(row).into_iter().for_each(|number| put_ordered(number, key))
        })
    }

    /// `write_key` appends the bytes by which a row is ordered.
    pub fn push_keyed(
        &self,
        batch: &Batch,
        flow: &Flow<'_>,
        write_key: impl FnMut(usize, &mut Vec<u8>),
    ) -> Result<()> {
        self.0.push_with(flow.worker(), flow.block(), batch, write_key)
    }

    /// A pass that gives the rows to `take` in order, one batch in each block.
    pub fn feed<'a>(
        &self,
        take: impl Fn(Batch, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Result<Feed<'a>> {
        Ok(Box::new(self.0.finish()?.map(move |sorted| {
            let sorted = sorted?;
            Ok(Box::new(move |flow: &mut Flow<'_>| sorted.whole()?.map_or(Ok(()), |batch| take(batch, flow)))
                as Job<'a>)
        })))
    }

    /// The rows in order, for a caller that chooses how many to take at a time.
    pub fn rereader(&self) -> Result<OrderedReader> {
        Ok(OrderedReader { chunks: Box::new(self.0.finish()?), rest: None })
    }
}

/// Reads the rows of an [`Ordered`] back, some at a time.
pub struct OrderedReader {
    chunks: Box<dyn Iterator<Item = Result<SortedBatches>> + Send>,
    /// The latest chunk, and how many of its rows have been taken.
    rest: Option<(Batch, usize)>,
}

impl OrderedReader {
    /// How many rows can be taken without reading further, which is at least one. There must be a row left.
    fn loaded(&mut self) -> Result<usize> {
        loop {
            if let Some((batch, taken)) = self.rest.as_ref().filter(|(batch, taken)| *taken < batch.len()) {
                return Ok(batch.len() - taken);
            }
            let chunk = self.chunks.next().expect("no more rows are taken than were pushed")?;
            self.rest = chunk.whole()?.map(|batch| (batch, 0));
        }
    }

    /// The columns of the next `count` rows, of which there must be so many; or of fewer, once they take `most_bytes`.
    pub fn next_columns(&mut self, mut count: usize, most_bytes: usize) -> Result<Vec<Arc<Column>>> {
        let (mut parts, mut bytes) = (Vec::<Vec<Column>>::new(), 0);
        while count > 0 && bytes < most_bytes {
            let len = self.loaded()?.min(count);
            let (batch, taken) = self.rest.as_mut().expect("a chunk has been loaded");
            let rows: Vec<u32> = (*taken as u32..).take(len).collect();
            parts.resize_with(batch.columns.len(), Vec::new);
            parts.iter_mut().zip(&batch.columns).for_each(|(part, column)| part.push(column.take(&rows)));
            bytes += parts.iter().filter_map(|part| part.last()).map(column_bytes).sum::<usize>();
            *taken += rows.len();
            count -= rows.len();
        }
        let whole =
            |mut part: Vec<Column>| if part.len() == 1 { part.remove(0) } else { Column::concat(&part) };
        Ok(parts.into_iter().map(whole).map(Arc::new).collect())
    }
}
