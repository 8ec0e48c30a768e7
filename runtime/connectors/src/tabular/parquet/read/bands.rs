//! Reads a row group of many large columns within the memory limit.
//!
//! A column that is being decoded holds a page and a dictionary. If those of all the columns would take too much, the
//! columns are divided into *bands*. Each band but the last is decoded by itself, and its slices wait in a spool.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::{Memory, Spool, SpooledBatch};
use clinker_engine::grouping::unknown_origins;

/// The most that a column is taken to hold. Writers commonly end a page, and a dictionary, at half of it.
pub const COLUMN_BYTES: u64 = 2 << 20;
/// However low the limit, the columns of a band may hold this much.
const SMALLEST_ROOM: usize = 8 << 20;

/// Some fields of a row group that have been decoded.
pub struct Band {
    pub fields: Vec<usize>,
    /// `None` for a slice that no block asks for.
    slices: Vec<Option<SpooledBatch>>,
}

/// The fields of each band but the last, given what each field holds while it is decoded.
pub fn divide(fields: impl Iterator<Item = (usize, u64)>, memory: &Memory) -> Vec<Vec<usize>> {
    let room = (memory.limit() / 3).max(SMALLEST_ROOM) as u64;
    let (mut bands, mut last, mut held) = (Vec::new(), Vec::new(), 0);
    for (field, bytes) in fields {
        if held + bytes > room && !last.is_empty() {
            bands.push(std::mem::take(&mut last));
            held = 0;
        }
        last.push(field);
        held += bytes;
    }
    bands
}

impl Band {
    pub fn new(fields: Vec<usize>) -> Self {
        Self { fields, slices: Vec::new() }
    }

    /// Keeps the columns of a later slice than any so far. False if its rows share values whose copies would be too large.
    pub fn keep(
        &mut self,
        slice: usize,
        columns: Vec<Arc<Column>>,
        spool: &Spool,
        memory: &Memory,
    ) -> Result<bool> {
        let batch =
            Batch { origins: unknown_origins(columns[0].len()), columns, carried: Carried::default() };
        if batch.slices(memory.part_bytes()).is_some() {
            return Ok(false);
        }
        self.slices.resize_with(slice, || None);
        self.slices.push(Some(spool.store(&batch)?));
        Ok(true)
    }

    /// Each field and its values in `slice`, if that was kept.
    pub fn read(&self, slice: usize) -> Result<impl Iterator<Item = (usize, Arc<Column>)>> {
        let batch = self.slices.get(slice).and_then(Option::as_ref).map(SpooledBatch::read).transpose()?;
        Ok(self.fields.iter().copied().zip(batch.into_iter().flat_map(|batch| batch.columns)))
    }
}
