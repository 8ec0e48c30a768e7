//! A stable external sort of `(key, payload)` rows, parallel both going in and coming out.
//!
//! Each worker fills a buffer, sorts it and stores it as a *run*, resident or spilled. A row's arrival
//! position is appended to its key, so no two keys are equal and no step has to be stable. The output is cut
//! by key into *chunks*, each of which one worker reads from all runs and orders on its own.

mod buffer;
mod merge;
mod radix;
mod run;
#[cfg(test)]
mod tests;

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

pub use buffer::put_ordered;
pub use merge::{Chunk, Chunks, Rows};

use super::{Holder, Memory, Reservation};
use crate::error::Result;
use crate::sync::lock;
use buffer::RowBuffer;
use run::{RunWriter, SortedRun};

/// Below this, a smaller buffer saves no memory that matters and only multiplies the runs.
const SMALLEST_BUFFER: usize = 128 << 10;
/// A larger buffer leaves the cache, which costs more than the further runs do.
const LARGEST_BUFFER: usize = 8 << 20;
/// Half this many runs merge in one pass, which is worth more than the small index of large pages.
const PAGES_IN_BUFFER: usize = 1024;
const SMALLEST_PAGE: usize = 1 << 10;
const LARGEST_PAGE: usize = 4 << 10;

/// Sorts rows by byte keys, and spills what does not fit its share of memory.
pub struct Sorter {
    memory: Memory,
    holder: Holder,
    /// Made at the first row, when every holder is known and so this one's share is.
    workspace: OnceLock<Arc<Workspace>>,
    worker_buffers: Vec<Mutex<WorkerBuffer>>,
}

/// What the runs and chunks of one sort have in common.
struct Workspace {
    memory: Memory,
    holder: Holder,
    /// What one worker may use to order rows.
    buffer_bytes: usize,
    page_bytes: usize,
    spare_buffers: Mutex<Vec<RowBuffer>>,
    _reservation: Reservation,
}

/// One worker's rows.
#[derive(Default)]
#[repr(align(128))]
struct WorkerBuffer {
    buffer: RowBuffer,
    runs: Vec<SortedRun>,
    block: u64,
    rows_in_block: u64,
}

impl Sorter {
    pub fn new(memory: &Memory) -> Self {
        Self::with_holder(memory, memory.budget().holder())
    }

    /// A sort that keeps no more than `holder` may have.
    pub fn with_holder(memory: &Memory, holder: Holder) -> Self {
        Self {
            memory: memory.clone(),
            holder,
            workspace: OnceLock::new(),
            worker_buffers: (0..memory.threads).map(|_| Mutex::default()).collect(),
        }
    }

    /// Where `worker` adds the rows of `block`. It may ask again for the same block, until it moves to
    /// another. Rows with equal keys come out by block, and then as they were pushed.
    pub fn block(&self, worker: usize, block: u64) -> BlockRows<'_> {
        let mut worker_buffer = lock(&self.worker_buffers[worker]);
        if worker_buffer.block != block {
            (worker_buffer.block, worker_buffer.rows_in_block) = (block, 0);
        }
        let workspace = self.workspace();
        if !worker_buffer.buffer.is_allocated() {
            worker_buffer.buffer = workspace.buffer();
        }
        BlockRows { workspace, worker_buffer }
    }

    /// Whether any block has been asked for.
    pub fn is_started(&self) -> bool {
        self.workspace.get().is_some()
    }

    /// Takes out every row added so far.
    pub fn finish(&self) -> Result<Chunks> {
        let workspace = self.workspace();
        let mut worker_buffers: Vec<WorkerBuffer> =
            self.worker_buffers.iter().map(|worker_buffer| mem::take(&mut *lock(worker_buffer))).collect();
        worker_buffers
            .retain(|worker_buffer| !worker_buffer.buffer.is_empty() || !worker_buffer.runs.is_empty());
        let runs = in_parallel(worker_buffers, self.memory.threads, |mut worker_buffer| {
            worker_buffer.store_run(workspace)?;
            workspace.recycle(worker_buffer.buffer);
            Ok(worker_buffer.runs)
        })?;
        merge::merge(workspace, runs.into_iter().flatten().collect())
    }

    fn workspace(&self) -> &Arc<Workspace> {
        self.workspace.get_or_init(|| {
            let most = (self.holder.share() / self.memory.threads / 3).clamp(SMALLEST_BUFFER, LARGEST_BUFFER);
            // The allocator rounds other sizes up.
            let buffer_bytes: usize = 1 << most.ilog2();
            self.workspace_of(
                buffer_bytes,
                (buffer_bytes / PAGES_IN_BUFFER).clamp(SMALLEST_PAGE, LARGEST_PAGE),
            )
        })
    }

    fn workspace_of(&self, buffer_bytes: usize, page_bytes: usize) -> Arc<Workspace> {
        Arc::new(Workspace {
            memory: self.memory.clone(),
            holder: self.holder.clone(),
            buffer_bytes,
            page_bytes,
            spare_buffers: Mutex::default(),
            // Beside its buffer a worker has a run's segment, or what its caller makes of a chunk.
            _reservation: self.holder.reserve(self.memory.threads * buffer_bytes * 2),
        })
    }
}

/// Adds the rows of one block to a [`Sorter`].
pub struct BlockRows<'a> {
    workspace: &'a Arc<Workspace>,
    worker_buffer: MutexGuard<'a, WorkerBuffer>,
}

impl BlockRows<'_> {
    /// `write_key` appends the key to bytes that it must leave alone. No key may be a proper prefix of another.
    #[inline]
    pub fn push(&mut self, write_key: impl FnOnce(&mut Vec<u8>), payload: &[u8]) -> Result<()> {
        let worker_buffer = &mut *self.worker_buffer;
        worker_buffer.buffer.push(write_key, [worker_buffer.block, worker_buffer.rows_in_block], payload);
        worker_buffer.rows_in_block += 1;
        if worker_buffer.buffer.weight() >= self.workspace.buffer_bytes {
            worker_buffer.store_run(self.workspace)
        } else {
            Ok(())
        }
    }
}

impl WorkerBuffer {
    #[cold]
    fn store_run(&mut self, workspace: &Workspace) -> Result<()> {
        if !self.buffer.is_empty() {
            self.buffer.sort();
            let mut writer = RunWriter::new(workspace);
            writer.extend(&self.buffer)?;
            self.runs.push(writer.finish()?);
            self.buffer.clear();
        }
        Ok(())
    }
}

impl Workspace {
    fn buffer(&self) -> RowBuffer {
        lock(&self.spare_buffers).pop().unwrap_or_else(|| RowBuffer::with_capacity(self.buffer_bytes))
    }

    fn recycle(&self, mut buffer: RowBuffer) {
        buffer.clear();
        lock(&self.spare_buffers).push(buffer);
    }
}

/// Maps `tasks` on up to `threads` threads, this one included. The results come in any order.
fn in_parallel<T: Send, R: Send>(
    tasks: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let helpers = threads.min(tasks.len()).saturating_sub(1);
    let (tasks, results) = (Mutex::new(tasks), Mutex::new(Vec::new()));
    let next = || lock(&tasks).pop();
    let drain = || {
        while let Some(task) = next() {
            let result = work(task);
            if result.is_err() {
                lock(&tasks).clear();
            }
            lock(&results).push(result);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // The other threads do the work of one that cannot start.
            let _ = std::thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    mem::take(&mut *lock(&results)).into_iter().collect()
}
