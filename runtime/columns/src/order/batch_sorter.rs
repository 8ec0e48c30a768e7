//! Sorts whole records: batches go into a [`Sorter`] a row at a time, and batches come back.

use std::sync::{Arc, Mutex};

use clinker_plan::Name;
use clinker_plan::schema::SortKey;
use indexmap::IndexSet;

use super::KeyEncoder;
use crate::batch::{Batch, Carried, Column, ColumnBuilder, Fields, RowOrigin};
use crate::error::Result;
use crate::memory::wire::{Reader, put_cell, put_count, put_fields, put_origin};
use crate::memory::{Chunk, Memory, Rows, Sorter};
use crate::sync::lock;

/// A row names its list of carried columns by number. Past this many lists it spells out its own names.
const MOST_SHAPES: usize = 1024;
const OWN_NAMES: usize = 0;

/// A batch that comes back has about this much payload, as one from a source has.
const BATCH_BYTES: usize = 128 << 10;

type Shapes = IndexSet<Vec<Name>>;

/// A stable sort of batches that all have one schema. It drops no row, whatever the keys' `nulls` say.
pub struct BatchSorter {
    pub(super) sorter: Sorter,
    pub(super) keys: Vec<SortKey>,
    shapes: Mutex<Shapes>,
}

impl BatchSorter {
    pub fn new(memory: &Memory, keys: &[SortKey]) -> Self {
        Self { sorter: Sorter::new(memory), keys: keys.to_vec(), shapes: Mutex::default() }
    }

    /// Workers push at once. Equal rows come back by `block`, and then as they were pushed.
    pub fn push(&self, worker: usize, block: u64, batch: &Batch) -> Result<()> {
        self.push_with(worker, block, batch, |_, _| {})
    }

    /// Like [`push`](Self::push), but what `write_prefix` appends for a row counts before its sort keys.
    pub fn push_with(
        &self,
        worker: usize,
        block: u64,
        batch: &Batch,
        mut write_prefix: impl FnMut(usize, &mut Vec<u8>),
    ) -> Result<()> {
        let encoder = KeyEncoder::new(&self.keys, batch);
        let shape = self.shape(&batch.carried);
        let mut rows = self.sorter.block(worker, block);
        let mut payload = Vec::new();
        for row in 0..batch.len() {
            payload.clear();
            put_row(batch, shape, row, &mut payload);
            let write_key = |key: &mut Vec<u8>| {
                write_prefix(row, key);
                encoder.write(row, key);
            };
            rows.push(write_key, &payload)?;
        }
        Ok(())
    }

    /// Takes out every row pushed so far. Advancing is cheap, and the work is in [`SortedBatches::load`].
    pub fn finish(&self) -> Result<impl Iterator<Item = Result<SortedBatches>> + Send + use<>> {
        let shapes = Arc::new(std::mem::take(&mut *lock(&self.shapes)));
        Ok(self
            .sorter
            .finish()?
            .map(move |chunk| Ok(SortedBatches { chunk: chunk?, shapes: shapes.clone() })))
    }

    pub(super) fn shape(&self, carried: &Carried) -> usize {
        let Carried::Columns(columns) = carried else { return OWN_NAMES };
        let names: Vec<Name> = columns.iter().map(|(name, _)| name.clone()).collect();
        let mut shapes = lock(&self.shapes);
        let known = shapes.get_index_of(&names);
        let index = known.or_else(|| (shapes.len() < MOST_SHAPES).then(|| shapes.insert_full(names).0));
        index.map_or(OWN_NAMES, |index| index + 1)
    }
}

pub(super) fn put_row(batch: &Batch, shape: usize, row: usize, out: &mut Vec<u8>) {
    put_count(shape as u64, out);
    put_count(batch.columns.len() as u64, out);
    put_origin(batch.origins.get(row), out);
    batch.columns.iter().for_each(|column| put_cell(column.cell(row), out));
    match &batch.carried {
        Carried::Rows(rows) => put_fields(&rows[row], out),
        Carried::Columns(_) if shape == OWN_NAMES => put_fields(&batch.carried.fields(row), out),
        Carried::Columns(columns) => columns.iter().for_each(|(_, column)| put_cell(column.cell(row), out)),
    }
}

/// Some consecutive sorted rows, which any worker can read.
pub struct SortedBatches {
    chunk: Chunk,
    shapes: Arc<Shapes>,
}

impl SortedBatches {
    /// The rows in order, in batches that are never empty.
    pub fn load(self) -> Result<impl Iterator<Item = Batch>> {
        let (rows, shapes) = (self.chunk.load()?, self.shapes);
        let mut done = 0;
        Ok(std::iter::from_fn(move || {
            let batch = (done < rows.len()).then(|| read_batch(next_payloads(&rows, done), &shapes))?;
            done += batch.len();
            Some(batch)
        }))
    }

    /// The rows as one batch, if there are any.
    pub fn whole(self) -> Result<Option<Batch>> {
        let rows = self.chunk.load()?;
        let payloads = rows.iter().map(|(_, payload)| Reader(payload));
        Ok((!rows.is_empty()).then(|| read_batch(payloads.collect(), &self.shapes)))
    }
}

fn next_payloads(rows: &Rows, first: usize) -> Vec<Reader<'_>> {
    let mut bytes = 0;
    let has_room = |payload: &&[u8]| {
        bytes += payload.len();
        bytes - payload.len() < BATCH_BYTES
    };
    rows.iter_from(first).map(|(_, payload)| payload).take_while(has_room).map(Reader).collect()
}

fn read_batch(mut rows: Vec<Reader<'_>>, shapes: &Shapes) -> Batch {
    let heads: Vec<(usize, usize, RowOrigin)> =
        rows.iter_mut().map(|row| (row.size(), row.size(), row.origin())).collect();
    let (first_shape, width, _) = heads[0];
    let columns = (0..width).map(|_| read_column(&mut rows)).collect();
    let carried = if first_shape != OWN_NAMES && heads.iter().all(|&(shape, ..)| shape == first_shape) {
        Carried::Columns(
            shapes[first_shape - 1].iter().map(|name| (name.clone(), read_column(&mut rows))).collect(),
        )
    } else {
        let mut all: Vec<Fields> = Vec::with_capacity(rows.len());
        for (row, &(shape, ..)) in rows.iter_mut().zip(&heads) {
            all.push(match shape {
                OWN_NAMES => row.fields(all.last().map_or(&[], Vec::as_slice)),
                _ => shapes[shape - 1].iter().map(|name| (name.clone(), row.value())).collect(),
            });
        }
        Carried::from_rows(all)
    };
    Batch { columns, carried, origins: heads.into_iter().map(|(.., origin)| origin).collect() }
}

/// The next value of every row.
fn read_column(rows: &mut [Reader<'_>]) -> Arc<Column> {
    let mut builder = ColumnBuilder::with_capacity(rows.len());
    rows.iter_mut().for_each(|row| row.cell(|cell| builder.push(cell)));
    Arc::new(builder.finish())
}
