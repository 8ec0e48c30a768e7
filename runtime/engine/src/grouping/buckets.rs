//! Brings the rows of each key together in memory, and their results back into arrival order, without a sort.
//!
//! Each batch is held as columns, rearranged so that its rows lie by *bucket*, which follows from the hash of their
//! key. A worker joins one bucket's slices of all batches, which is little enough to stay in its cache, and computes
//! columns for some of those rows. A batch then finds its results as a slice of each bucket's.
//!
//! Nothing here spills. When the budget refuses room the buckets are *abandoned*, and the node takes its other way.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use clinker_columns::batch::{Column, Data, RowOrigin, RowOrigins};
use clinker_columns::error::Result;
use clinker_columns::memory::{Holder, Reservation};
use clinker_columns::sync::lock;
use clinker_plan::Value;
use foldhash::quality::RandomState;

use super::Keys;
use super::sizes::column_bytes;
use super::splice::{Slice, compacted, splice};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job};

/// More would leave a block's slices too short to be worth copying whole.
const BUCKETS: usize = 64;
/// What a held column takes apart from its values.
const COLUMN_OVERHEAD: usize = 256;

/// Rows that are held in memory by the hash of their key.
pub struct Buckets {
    holder: Holder,
    /// Seeded afresh, so that no input can be made to collide. No output depends on it.
    hasher: RandomState,
    /// By worker, in arrival order.
    held: Vec<Mutex<Vec<Arc<HeldBatch>>>>,
    outputs: Mutex<Vec<Output>>,
    abandoned: AtomicBool,
    /// Shared by the workers that compute a bucket. One that finds no room beside the others takes it alone.
    computing: RwLock<()>,
}

/// One batch, with its rows by bucket. A row's position in that order is its *place*.
pub struct HeldBatch {
    /// The ordinal of the row that arrived first.
    pub first: u64,
    /// By place.
    pub columns: Vec<Arc<Column>>,
    /// By row.
    pub origins: RowOrigins,
    /// The row at each place.
    rows: Vec<u32>,
    /// Where each bucket starts, and where the last one ends.
    bounds: [u32; BUCKETS + 1],
    row_bytes: usize,
    _reservation: Reservation,
}

/// All the rows of some keys, in arrival order.
pub struct Bucket<'a> {
    pub columns: Vec<Arc<Column>>,
    pub len: usize,
    index: usize,
    batches: &'a [Arc<HeldBatch>],
}

/// What a node makes of a bucket.
pub struct BucketResults {
    /// The rows of the bucket that have results, ascending.
    pub rows: Vec<u32>,
    pub columns: Vec<Arc<Column>>,
}

/// A bucket's results, as they wait.
struct Output {
    columns: Vec<Arc<Column>>,
    /// The place of each result's row in its batch.
    places: Vec<u32>,
    /// Where the results of each batch start, and where the last ones end.
    starts: Vec<u32>,
    _reservation: Reservation,
}

/// One batch, and the means to find its results.
pub struct FinishedBatch {
    pub batch: Arc<HeldBatch>,
    index: usize,
    outputs: Arc<Vec<Output>>,
}

impl Buckets {
    /// The node has `idle` shares of the memory that it needs only once the buckets are abandoned.
    pub fn new(run: &Run<'_>, idle: usize) -> Self {
        Self {
            holder: run.memory.budget().borrower(idle),
            hasher: RandomState::default(),
            held: (0..run.threads).map(|_| Mutex::default()).collect(),
            outputs: Mutex::default(),
            abandoned: AtomicBool::new(false),
            computing: RwLock::default(),
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    /// The batches stay until they are [released](Self::release).
    pub fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }

    /// Takes out the batches that `worker` has pushed, and drops any results.
    pub fn release(&self, worker: usize) -> Vec<Arc<HeldBatch>> {
        lock(&self.outputs).clear();
        std::mem::take(&mut *lock(&self.held[worker]))
    }

    pub fn hashes(&self, keys: &Keys) -> Vec<u64> {
        (0..keys.count()).map(|row| self.hasher.hash_one(keys.get(row))).collect()
    }

    /// Holds rows whose ordinals count from `first`. False, with the buckets abandoned, if there is no room.
    pub fn push<'c>(
        &self,
        worker: usize,
        first: u64,
        hashes: &[u64],
        columns: impl Iterator<Item = &'c Arc<Column>>,
        origins: RowOrigins,
    ) -> bool {
        let bucket = |hash: u64| (hash >> (u64::BITS - BUCKETS.ilog2())) as usize;
        let mut bounds = [0; BUCKETS + 1];
        hashes.iter().for_each(|&hash| bounds[bucket(hash) + 1] += 1);
        (0..BUCKETS).for_each(|index| bounds[index + 1] += bounds[index]);
        let (mut rows, mut next) = (vec![0; hashes.len()], bounds);
        for (row, &hash) in (0..).zip(hashes) {
            let place = &mut next[bucket(hash)];
            rows[*place as usize] = row;
            *place += 1;
        }
        let columns: Vec<_> = columns.map(|column| Arc::new(compacted(column.take(&rows)))).collect();
        let origin_bytes = match origins {
            RowOrigins::Run { .. } => 0,
            RowOrigins::Picked { .. } => size_of::<u32>(),
            RowOrigins::Each(_) => size_of::<RowOrigin>(),
        };
        let values = bytes_of(&columns);
        let overhead = 2 * size_of::<HeldBatch>() + columns.len() * COLUMN_OVERHEAD;
        let bytes = values + rows.len() * (size_of::<u32>() + origin_bytes) + overhead;
        let Some(_reservation) = self.reserve(bytes) else { return false };
        let row_bytes = values.div_ceil(rows.len().max(1));
        let batch = HeldBatch { first, columns, origins, rows, bounds, row_bytes, _reservation };
        lock(&self.held[worker]).push(Arc::new(batch));
        true
    }

    /// A pass that gives each bucket to `work`, which takes up to `row_bytes` a row beside two copies of the
    /// bucket. It may abandon the buckets by giving `None`, and so must have no other effect.
    pub fn feed<'a>(
        &'a self,
        row_bytes: usize,
        work: impl Fn(Bucket<'_>, &Flow<'_>) -> Result<Option<BucketResults>> + Copy + Send + 'a,
    ) -> Feed<'a> {
        let mut batches: Vec<_> = self.held.iter().flat_map(|held| lock(held).clone()).collect();
        batches.sort_unstable_by_key(|batch| batch.first);
        let batches = Arc::new(batches);
        Box::new((0..BUCKETS).take_while(move |_| !self.is_abandoned()).map(move |index| {
            let batches = batches.clone();
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let needs = |batch: &Arc<HeldBatch>| {
                    batch.places(index).len().saturating_mul(2 * batch.row_bytes + row_bytes)
                };
                let bytes = batches.iter().map(needs).fold(0, usize::saturating_add);
                self.with_workspace(bytes, || {
                    let Some(bucket) = Bucket::new(&batches, index) else { return Ok(()) };
                    match work(bucket, flow)? {
                        Some(results) => self.keep(results, &batches, index, bytes),
                        None => self.abandon(),
                    }
                    Ok(())
                })
            }) as Job<'a>)
        }))
    }

    /// Takes out every batch in arrival order, once all buckets have their results.
    pub fn finish(&self) -> impl Iterator<Item = FinishedBatch> + Send + use<> {
        let outputs = Arc::new(std::mem::take(&mut *lock(&self.outputs)));
        let mut batches: Vec<_> = (0..self.held.len()).flat_map(|worker| self.release(worker)).collect();
        batches.sort_unstable_by_key(|batch| batch.first);
        let finished = move |(index, batch)| FinishedBatch { batch, index, outputs: outputs.clone() };
        batches.into_iter().enumerate().map(finished)
    }

    /// Runs `work` with `bytes` reserved, unless even a worker that is alone is refused them.
    fn with_workspace(&self, bytes: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let shared = self.computing.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(_workspace) = self.holder.try_reserve(bytes) {
            return work();
        }
        drop(shared);
        let _alone = self.computing.write().unwrap_or_else(PoisonError::into_inner);
        let _workspace = self.reserve(bytes);
        if self.is_abandoned() { Ok(()) } else { work() }
    }

    /// The results take the place of the `workspace` bytes in which they were made.
    fn keep(&self, results: BucketResults, batches: &[Arc<HeldBatch>], index: usize, workspace: usize) {
        let BucketResults { rows, columns } = results;
        let (mut places, mut starts) = (Vec::with_capacity(rows.len()), vec![0]);
        for (_, own) in locate(batches, index, &rows) {
            places.extend(own);
            starts.push(places.len() as u32);
        }
        let own = |column| Arc::new(compacted(Arc::unwrap_or_clone(column)));
        let columns: Vec<_> = columns.into_iter().map(own).collect();
        let bytes = bytes_of(&columns) + size_of_val(&places[..]);
        let reservation =
            if bytes <= workspace { Some(self.holder.reserve(bytes)) } else { self.reserve(bytes) };
        if let Some(_reservation) = reservation {
            lock(&self.outputs).push(Output { columns, places, starts, _reservation });
        }
    }

    fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let reservation = self.holder.try_reserve(bytes);
        if reservation.is_none() {
            self.abandon();
        }
        reservation
    }
}

impl HeldBatch {
    /// The columns, with their rows as they arrived.
    pub fn as_arrived(&self) -> Vec<Arc<Column>> {
        let places = inverse(&self.rows);
        self.columns.iter().map(|column| Arc::new(column.take(&places))).collect()
    }

    pub fn origins_at(&self, places: &[u32]) -> RowOrigins {
        self.origins.take(&places.iter().map(|&place| self.rows[place as usize]).collect::<Vec<_>>())
    }

    fn places(&self, bucket: usize) -> Range<usize> {
        self.bounds[bucket] as usize..self.bounds[bucket + 1] as usize
    }
}

impl<'a> Bucket<'a> {
    /// `None` if it has no rows.
    fn new(batches: &'a [Arc<HeldBatch>], index: usize) -> Option<Self> {
        let parts = batches.iter().map(|batch| (&batch.columns[..], batch.places(index)));
        let (columns, len) = splice_all(parts)?;
        Some(Self { columns: columns.into_iter().map(Arc::new).collect(), len, index, batches })
    }

    /// The origins of some rows, which ascend.
    pub fn origins(&self, rows: &[u32]) -> RowOrigins {
        let mut origins = Vec::with_capacity(rows.len());
        for (batch, places) in locate(self.batches, self.index, rows) {
            origins.extend(places.map(|place| batch.origins.get(batch.rows[place as usize] as usize)));
        }
        RowOrigins::Each(origins)
    }
}

impl FinishedBatch {
    /// The places of the rows that have results, and those results, both in arrival order. `None` if no row has.
    pub fn results(&self) -> Option<(Vec<u32>, Vec<Arc<Column>>)> {
        const NONE: u32 = u32::MAX;
        let own =
            |output: &Output| output.starts[self.index] as usize..output.starts[self.index + 1] as usize;
        let (columns, _) = splice_all(self.outputs.iter().map(|output| (&output.columns[..], own(output))))?;
        let places: Vec<u32> =
            self.outputs.iter().flat_map(|output| &output.places[own(output)]).copied().collect();
        let mut order = vec![NONE; self.batch.rows.len()];
        (0..).zip(&places).for_each(|(at, &place)| order[self.batch.rows[place as usize] as usize] = at);
        order.retain(|&at| at != NONE);
        let columns = columns.iter().map(|column| Arc::new(column.take(&order))).collect();
        Some((order.iter().map(|&at| places[at as usize]).collect(), columns))
    }
}

/// The permutation that undoes `order`.
pub fn inverse(order: &[u32]) -> Vec<u32> {
    let mut inverse = vec![0; order.len()];
    (0..).zip(order).for_each(|(at, &row)| inverse[row as usize] = at);
    inverse
}

/// Each batch, with the places there of those of `rows` that it gave to the bucket. `rows` ascend.
fn locate<'a>(
    batches: &'a [Arc<HeldBatch>],
    bucket: usize,
    mut rows: &'a [u32],
) -> impl Iterator<Item = (&'a HeldBatch, impl Iterator<Item = u32> + 'a)> + 'a {
    let mut end = 0;
    batches.iter().map(move |batch| {
        let (start, first) = (end, batch.bounds[bucket]);
        end += batch.places(bucket).len() as u32;
        let own;
        (own, rows) = rows.split_at(rows.iter().take_while(|&&row| row < end).count());
        (&**batch, own.iter().map(move |row| row - start + first))
    })
}

/// The given rows of each set of columns, end to end, and how many they are. `None` if there are none.
fn splice_all<'a>(
    parts: impl Iterator<Item = (&'a [Arc<Column>], Range<usize>)>,
) -> Option<(Vec<Column>, usize)> {
    let parts: Vec<_> = parts.filter(|(_, rows)| !rows.is_empty()).collect();
    let len: usize = parts.iter().map(|(_, rows)| rows.len()).sum();
    let column = |slot: usize| {
        let slices: Vec<Slice<'_>> =
            parts.iter().map(|(columns, rows)| (&*columns[slot], rows.clone())).collect();
        same_int(&slices).map_or_else(|| splice(&slices), |value| Column::constant(Value::Int(value), len))
    };
    Some(((0..parts.first()?.0.len()).map(column).collect(), len))
}

/// The int that all the slices have as their constant, as the distance of a `lag` usually is.
fn same_int(slices: &[Slice<'_>]) -> Option<i64> {
    let mut ints = slices.iter().map(|(column, _)| match column.data {
        Data::Constant(Value::Int(value), _) => Some(value),
        _ => None,
    });
    ints.next()?.filter(|&first| ints.all(|other| other == Some(first)))
}

/// A constant counts in full if it is large, since a bucket or a batch may repeat it for each row.
fn bytes_of(columns: &[Arc<Column>]) -> usize {
    let bytes = |column: &Arc<Column>| match &column.data {
        Data::Constant(value @ (Value::String(_) | Value::Array(_) | Value::Map(_)), len) => {
            len * super::weight(value.into())
        }
        _ => column_bytes(column),
    };
    columns.iter().map(bytes).sum()
}
