//! Reads a remote file from start to end, with as many ranges in flight as the memory limit has room for.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use clinker_columns::error::Result;
use clinker_columns::memory::Reservation;
use clinker_formats::bytes::HEAD_BYTES;
use tokio::sync::{Semaphore, mpsc};

use super::{Fetcher, RANGE_BYTES, RangeSource, Sink, Target};
use crate::remote::runtime::{Task, spawn};

/// How far a range may run ahead of its reader when there is no room for all of it.
pub const WINDOW_BYTES: usize = 512 << 10;

const MAX_RANGES_IN_FLIGHT: usize = 6;

/// A sequential reader.
pub struct Stream<S> {
    fetcher: Arc<Fetcher<S>>,
    in_flight: VecDeque<Transfer>,
    /// Where the next range starts.
    next: u64,
    /// What is left of the latest chunk.
    chunk: Bytes,
    /// How much has been read in all.
    taken: u64,
}

/// One range on its way.
struct Transfer {
    chunks: mpsc::UnboundedReceiver<Bytes>,
    room: Arc<Semaphore>,
    window: usize,
    task: Task<Result<()>>,
    _memory: Reservation,
}

impl<S: RangeSource> Stream<S> {
    pub fn new(fetcher: Arc<Fetcher<S>>, offset: u64) -> Self {
        Self { fetcher, in_flight: VecDeque::new(), next: offset, chunk: Bytes::new(), taken: 0 }
    }

    /// Starts the ranges that there is room for, and one in any case.
    fn start_ranges(&mut self) {
        let buffers = &self.fetcher.transfers.buffers;
        // Many a reader only looks at the head, or leaves the rest for later.
        let reads_on = self.taken > HEAD_BYTES as u64;
        while self.next < self.fetcher.len && self.in_flight.len() < MAX_RANGES_IN_FLIGHT {
            let len = RANGE_BYTES.min(self.fetcher.len - self.next) as usize;
            let (memory, window) = match reads_on.then(|| buffers.try_reserve(len)).flatten() {
                Some(memory) => (memory, len),
                None if self.in_flight.is_empty() => (buffers.reserve(WINDOW_BYTES.min(len)), WINDOW_BYTES),
                None => return,
            };
            let ((sender, chunks), room) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(window)));
            let target = Target::Reader { chunks: sender, room: room.clone(), window, has_waited: false };
            let (mut sink, fetcher) =
                (Sink { missing: self.next..self.next + len as u64, target }, self.fetcher.clone());
            let task = spawn(async move { fetcher.fill(&mut sink).await });
            self.in_flight.push_back(Transfer { chunks, room, window, task, _memory: memory });
            self.next += len as u64;
        }
    }

    /// The next chunk, or `None` at the end of the file.
    fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            // After a failure the next range would leave a gap.
            if let Some(error) = self.fetcher.failure.get() {
                return Err(error.clone().into_io(io::ErrorKind::Other));
            }
            self.start_ranges();
            let Some(Transfer { chunks, room, window, task, .. }) = self.in_flight.front_mut() else {
                return Ok(None);
            };
            let chunk = match chunks.try_recv() {
                Ok(chunk) => Some(chunk),
                Err(_) => self.fetcher.wait(async {
                    match chunks.recv().await {
                        Some(chunk) => Ok(Some(chunk)),
                        None => task.await.map(|()| None),
                    }
                })?,
            };
            if let Some(chunk) = chunk {
                room.add_permits(chunk.len().min(*window));
                return Ok(Some(chunk));
            }
            self.in_flight.pop_front();
        }
    }
}

impl<S: RangeSource> Read for Stream<S> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !out.is_empty() {
            let Some(chunk) = self.next_chunk()? else { return Ok(0) };
            self.chunk = chunk;
        }
        let count = self.chunk.len().min(out.len());
        self.chunk.copy_to_slice(&mut out[..count]);
        self.taken += count as u64;
        Ok(count)
    }
}
