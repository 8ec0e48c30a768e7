//! The long arrays of `collect` and `distinct`. Every row of a partition has the same one, so it is kept once, and
//! the rows carry its number.

use std::sync::{Arc, Mutex};

use clinker_columns::batch::Column;
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_cell};
use clinker_columns::memory::{Frame, Holder, Memory};
use clinker_columns::sync::lock;
use clinker_plan::{Cell, Value};
use foldhash::HashMap;

use crate::grouping::weight;

/// An array up to this heavy travels with each row.
const CARRIED_BYTES: usize = 1 << 10;
const RESIDENT_BYTES: usize = 16 << 20;

/// Keeps each partition's long array once, in memory or on disk.
pub struct ArrayStore {
    memory: Memory,
    holder: Holder,
    frames: Mutex<Vec<Arc<Frame>>>,
    /// The arrays that the latest batch needed, since the next is likely to as well.
    recent: Mutex<HashMap<i64, Value>>,
}

impl ArrayStore {
    pub fn new(memory: &Memory) -> Self {
        let holder = memory.budget().capped_holder(RESIDENT_BYTES);
        Self { memory: memory.clone(), holder, frames: Mutex::default(), recent: Mutex::default() }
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

    /// The arrays that `stored` stands for.
    pub fn fetch(&self, stored: &Column) -> Result<Arc<Column>> {
        let mut needed = HashMap::<i64, Value>::default();
        let array = |row| {
            let Cell::Int(number) = stored.cell(row) else { return Ok(stored.value(row)) };
            if let Some(array) = needed.get(&number) {
                return Ok(array.clone());
            }
            let recent = lock(&self.recent).get(&number).cloned();
            let array = recent.map_or_else(|| self.read(number), Ok)?;
            needed.insert(number, array.clone());
            Ok(array)
        };
        let arrays = (0..stored.len()).map(array).collect::<Result<Column>>()?;
        *lock(&self.recent) = needed;
        Ok(Arc::new(arrays))
    }

    fn read(&self, number: i64) -> Result<Value> {
        let frame = lock(&self.frames)[number as usize].clone();
        Ok(Reader(&frame.read()?).value())
    }

    pub fn clear(&self) {
        lock(&self.frames).clear();
        lock(&self.recent).clear();
    }
}
