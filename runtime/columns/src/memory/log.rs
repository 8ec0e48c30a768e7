//! Bytes and batches that are put aside now and read back later, in order.

use std::mem;
use std::sync::Mutex;

use super::{Frame, Holder, Memory, batch_codec};
use crate::batch::Batch;
use crate::error::Result;
use crate::sync::lock;

/// Writing and reading in sequence costs little more on disk than in memory, so a log keeps only enough
/// resident for small jobs never to touch the disk.
const RESIDENT_BYTES: usize = 4 << 20;

/// Frames of bytes, which workers add at once and in any order.
pub struct ByteLog {
    memory: Memory,
    holder: Holder,
    frames: Mutex<Vec<(u64, Frame)>>,
}

impl ByteLog {
    pub fn new(memory: &Memory) -> Self {
        Self::with_holder(memory, memory.budget().capped_holder(RESIDENT_BYTES))
    }

    fn with_holder(memory: &Memory, holder: Holder) -> Self {
        Self { memory: memory.clone(), holder, frames: Mutex::default() }
    }

    /// A frame costs a system call and a few words of memory, so it should hold a block's worth, not a row.
    pub fn push(&self, order: u64, bytes: &[u8]) -> Result<()> {
        let frame = self.memory.store(&self.holder, bytes)?;
        lock(&self.frames).push((order, frame));
        Ok(())
    }

    /// Empties the log. The frames ascend by `order`, and equal ones come as they were pushed.
    pub fn drain(&self) -> Vec<Frame> {
        let mut frames = mem::take(&mut *lock(&self.frames));
        frames.sort_by_key(|&(order, _)| order);
        frames.into_iter().map(|(_, frame)| frame).collect()
    }
}

/// A [`ByteLog`] of batches. It copies what it keeps, so a few rows do not pin the block that they came from.
pub struct Spool(ByteLog);

impl Spool {
    pub fn new(memory: &Memory) -> Self {
        Self(ByteLog::new(memory))
    }

    /// A spool that takes a whole share of the memory before it goes to disk.
    pub fn sharing(memory: &Memory) -> Self {
        Self(ByteLog::with_holder(memory, memory.budget().holder()))
    }

    pub fn push(&self, order: u64, batch: &Batch) -> Result<()> {
        self.0.push(order, &batch_codec::encode(batch))
    }

    /// Stores a batch within the spool's share of memory, for a caller that keeps the order itself.
    pub fn store(&self, batch: &Batch) -> Result<SpooledBatch> {
        self.0.memory.store(&self.0.holder, &batch_codec::encode(batch)).map(SpooledBatch)
    }

    /// Empties the spool. The batches ascend by `order`, and equal ones come as they were pushed.
    pub fn drain(&self) -> Vec<SpooledBatch> {
        self.0.drain().into_iter().map(SpooledBatch).collect()
    }
}

/// A batch that any worker can read back.
pub struct SpooledBatch(Frame);

impl SpooledBatch {
    pub fn read(&self) -> Result<Batch> {
        Ok(batch_codec::decode(&self.0.read()?))
    }
}
