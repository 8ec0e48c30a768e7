//! The long arrays of `collect` and `distinct`. Every row of a partition has the same one, so it is kept once, and
//! the rows carry its number.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Column, ColumnBuilder};
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_cell};
use clinker_columns::memory::{Frame, Holder, Memory, Reservation};
use clinker_columns::sync::lock;
use clinker_plan::{Cell, Value};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::grouping::weight;

/// An array up to this heavy travels with each row.
const CARRIED_BYTES: usize = 1 << 10;
const RESIDENT_BYTES: usize = 16 << 20;

/// Keeps each partition's long array once, in memory or on disk.
pub struct ArrayStore {
    memory: Memory,
    holder: Holder,
    frames: Mutex<Vec<Arc<Frame>>>,
    /// The account of the cache. Arrays are read when the sort into partitions no longer needs its share.
    borrower: Holder,
    cache: Mutex<IndexMap<i64, CachedArray, RandomState>>,
}

/// An array that has been read back.
struct CachedArray {
    array: Value,
    weight: usize,
    _reservation: Reservation,
}

impl ArrayStore {
    pub fn new(memory: &Memory) -> Self {
        let holder = memory.budget().capped_holder(RESIDENT_BYTES);
        let (borrower, (frames, cache)) = (memory.budget().borrower(1), Default::default());
        Self { memory: memory.clone(), holder, frames, borrower, cache }
    }

    /// The array itself, or its number.
    pub fn store(&self, array: Value) -> Result<Value> {
        if weight((&array).into()) <= CARRIED_BYTES {
            return Ok(array);
        }
        let mut bytes = Vec::new();
        put_cell((&array).into(), &mut bytes);
        let frame = self.memory.store(&self.holder, &bytes)?;
        let mut frames = lock(&self.frames);
        frames.push(Arc::new(frame));
        Ok(Value::Int(frames.len() as i64 - 1))
    }

    /// The arrays that each of `stored` stands for, from the row `start` on and as far as there is room for them.
    pub fn fetch(&self, stored: &[&Column], start: usize) -> Result<Vec<Column>> {
        let mut columns: Vec<_> = stored.iter().map(|_| ColumnBuilder::default()).collect();
        let (mut needed, mut bytes) = (HashMap::<i64, Value>::default(), 0);
        for row in start..stored[0].len() {
            for (stored, column) in stored.iter().zip(&mut columns) {
                let Cell::Int(number) = stored.cell(row) else {
                    column.push(stored.cell(row));
                    continue;
                };
                let array = match needed.entry(number) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(free) => {
                        let (array, weight) = self.read(number)?;
                        bytes += weight;
                        free.insert(array)
                    }
                };
                column.push((&*array).into());
            }
            // One array, however large, serves any number of rows.
            let is_known = |column: &&Column| match column.cell(row + 1) {
                Cell::Int(number) => needed.contains_key(&number),
                _ => true,
            };
            if bytes >= self.memory.part_bytes() && row + 1 < stored[0].len() && !stored.iter().all(is_known)
            {
                break;
            }
        }
        Ok(columns.into_iter().map(ColumnBuilder::finish).collect())
    }

    /// An array and its weight.
    fn read(&self, number: i64) -> Result<(Value, usize)> {
        if let Some(cached) = lock(&self.cache).get(&number) {
            return Ok((cached.array.clone(), cached.weight));
        }
        let frame = lock(&self.frames)[number as usize].clone();
        let array = Reader(&frame.read()?).value();
        let (weight, mut cache) = (weight((&array).into()), lock(&self.cache));
        let _reservation = loop {
            match self.borrower.try_reserve(weight) {
                Some(reservation) => break reservation,
                None if cache.is_empty() => break self.borrower.reserve(weight),
                // Partitions often take turns, and then the array that has waited longest is the next to be needed.
                None => {
                    let any = cache.hasher().hash_one(number) as usize % cache.len();
                    cache.swap_remove_index(any);
                }
            }
        };
        cache.insert(number, CachedArray { array: array.clone(), weight, _reservation });
        Ok((array, weight))
    }

    pub fn clear(&self) {
        lock(&self.frames).clear();
        lock(&self.cache).clear();
    }
}
