//! Finds the first rows of a sort without keeping the others.
//!
//! The *cutoff* is a key that at least `limit` rows do not exceed. A row beyond it is dropped by its key alone. Each
//! worker gathers the other rows, and lowers the cutoff whenever it has twice the limit. Only if `limit` rows are too
//! many for memory do they go to the sorter early; a histogram of what went there then lowers the cutoff instead.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Mutex;

use clinker_plan::schema::SortKey;

use super::batch_sorter::put_row;
use super::{BatchSorter, KeyEncoder, SortedBatches};
use crate::batch::Batch;
use crate::error::Result;
use crate::memory::{BlockRows, Holder, Memory, Reservation, put_ordered};
use crate::sync::lock;

/// However low the memory limit, a worker may gather this much.
const SMALLEST_BUFFER: usize = 256 << 10;
/// The histogram has about this many buckets, and so keeps about one row in this many too much.
const BUCKETS: usize = 256;

/// A stable sort that needs to give only its first `limit` rows.
pub struct TopSorter {
    sorter: BatchSorter,
    limit: usize,
    holder: Holder,
    cutoff: Mutex<Cutoff>,
    /// By worker.
    buffers: Vec<Mutex<Candidates>>,
}

#[derive(Default)]
struct Cutoff {
    key: Option<Vec<u8>>,
    /// The rows in the sorter, in buckets: the greatest key of each, and its number of rows.
    buckets: BinaryHeap<(Vec<u8>, usize)>,
    /// The rows in those buckets.
    counted: usize,
}

/// Rows that may be among the first, in no order.
#[derive(Default)]
struct Candidates {
    bytes: Vec<u8>,
    /// Where each row's key starts, where its payload does, and where that ends.
    rows: Vec<[usize; 3]>,
    reservation: Option<Reservation>,
}

impl TopSorter {
    pub fn new(memory: &Memory, keys: &[SortKey], limit: u64, threads: usize) -> Self {
        Self {
            sorter: BatchSorter::new(memory, keys),
            limit: usize::try_from(limit).unwrap_or(usize::MAX),
            holder: memory.budget().holder(),
            cutoff: Mutex::default(),
            buffers: (0..threads).map(|_| Mutex::default()).collect(),
        }
    }

    /// Workers push at once. The rows have the ordinals from `first` on, by which equal ones come back.
    pub fn push(&self, worker: usize, first: u64, batch: &Batch) -> Result<()> {
        if self.limit == 0 {
            return Ok(());
        }
        let shape = self.sorter.shape(&batch.carried);
        // The rest is for the copies that growing and pruning make.
        let room = (self.holder.share() / self.buffers.len() / 3).max(SMALLEST_BUFFER);
        let (keys, rows) = self.screen(first, batch);
        let mut own = lock(&self.buffers[worker]);
        for (row, key) in rows {
            let start = own.bytes.len();
            own.bytes.extend_from_slice(&keys[key]);
            let middle = own.bytes.len();
            put_row(batch, shape, row, &mut own.bytes);
            let end = own.bytes.len();
            own.rows.push([start, middle, end]);
            let is_full = own.weight() > room;
            if is_full || own.rows.len() / 2 >= self.limit {
                self.prune(&mut own);
                if is_full && own.weight() > room / 4 * 3 {
                    self.overflow(&mut own, worker)?;
                }
            }
        }
        own.reservation = Some(self.holder.reserve(own.weight()));
        Ok(())
    }

    /// The rows of `batch` that may be among the first, each with the place of its key in the bytes.
    fn screen(&self, first: u64, batch: &Batch) -> (Vec<u8>, Vec<(usize, Range<usize>)>) {
        let (encoder, cutoff) = (KeyEncoder::new(&self.sorter.keys, batch), lock(&self.cutoff).key.clone());
        let (mut keys, mut rows) = (Vec::new(), Vec::new());
        for row in 0..batch.len() {
            let start = keys.len();
            encoder.write(row, &mut keys);
            put_ordered(first + row as u64, &mut keys);
            if cutoff.as_ref().is_some_and(|cutoff| keys[start..] > cutoff[..]) {
                keys.truncate(start);
            } else {
                rows.push((row, start..keys.len()));
            }
        }
        // Input that comes in the reverse order beats the cutoff with every row.
        if rows.len() > self.limit {
            rows.select_nth_unstable_by_key(self.limit, |(_, key)| &keys[key.clone()]);
            rows.truncate(self.limit);
        }
        (keys, rows)
    }

    /// Takes out the first `limit` rows in order. More may follow them, if they did not fit in memory.
    pub fn finish(&self) -> Result<impl Iterator<Item = Result<SortedBatches>> + Send + use<>> {
        let buffers: Vec<Candidates> =
            self.buffers.iter().map(|own| std::mem::take(&mut *lock(own))).collect();
        let mut rows: Vec<_> = buffers.iter().flat_map(Candidates::iter).collect();
        if rows.len() > self.limit {
            rows.select_nth_unstable(self.limit);
            rows.truncate(self.limit);
        }
        store(self.sorter.sorter.block(0, 0), rows.into_iter())?;
        drop(buffers);
        self.sorter.finish()
    }

    /// Drops the candidates that cannot be among the first.
    fn prune(&self, own: &mut Candidates) {
        let Candidates { bytes, rows, .. } = own;
        let key = |&[start, middle, _]: &[usize; 3]| &bytes[start..middle];
        let last = (rows.len() >= self.limit)
            .then(|| key(rows.select_nth_unstable_by_key(self.limit - 1, key).1).to_vec());
        let Some(cutoff) = lock(&self.cutoff).lower_to(last) else { return };
        rows.retain(|row| key(row) <= &cutoff[..]);
        let mut kept = Vec::with_capacity(rows.iter().map(|[start, _, end]| end - start).sum());
        for row in rows {
            let [start, middle, end] = *row;
            *row = [kept.len(), kept.len() + middle - start, kept.len() + end - start];
            kept.extend_from_slice(&bytes[start..end]);
        }
        *bytes = kept;
    }

    /// Moves the candidates to the sorter.
    fn overflow(&self, own: &mut Candidates, worker: usize) -> Result<()> {
        let Candidates { bytes, rows, .. } = own;
        let key = |&[start, middle, _]: &[usize; 3]| &bytes[start..middle];
        rows.sort_unstable_by_key(key);
        let mut cutoff = lock(&self.cutoff);
        for bucket in rows.chunks(self.limit.div_ceil(BUCKETS)) {
            cutoff.add_bucket(key(&bucket[bucket.len() - 1]), bucket.len(), self.limit);
        }
        drop(cutoff);
        store(self.sorter.sorter.block(worker, 0), own.iter())?;
        own.bytes.clear();
        own.rows.clear();
        Ok(())
    }
}

/// Each key ends in its row's ordinal, so the block in which it is stored plays no part.
fn store<'a>(mut sorted: BlockRows<'_>, mut rows: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
    rows.try_for_each(|(key, payload)| sorted.push(|out| out.extend_from_slice(key), payload))
}

impl Cutoff {
    /// Gives the cutoff that results.
    fn lower_to(&mut self, key: Option<Vec<u8>>) -> Option<Vec<u8>> {
        self.key = self.key.take().into_iter().chain(key).min();
        self.key.clone()
    }

    fn add_bucket(&mut self, last: &[u8], rows: usize, limit: usize) {
        self.buckets.push((last.to_vec(), rows));
        self.counted += rows;
        while let Some(&(_, rows)) = self.buckets.peek().filter(|(_, rows)| self.counted - rows >= limit) {
            self.counted -= rows;
            self.buckets.pop();
        }
        if self.counted >= limit {
            self.lower_to(self.buckets.peek().map(|(last, _)| last.clone()));
        }
    }
}

impl Candidates {
    /// Each row's key and payload.
    fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.rows.iter().map(|&[start, middle, end]| (&self.bytes[start..middle], &self.bytes[middle..end]))
    }

    fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(&self.rows[..])
    }
}
