//! Totals rows of which few share a group.
//!
//! A table in each worker would then gain nothing on the rows, and be read at random. So the rows themselves are held
//! in [`Buckets`], and each bucket is totalled in a small table when the input has ended. A group's keys are held once,
//! in its rows. The rows move on to the workers' tables as soon as their keys prove to repeat, if they outgrow the
//! memory, or if a group has something to report.

use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_plan::operators::AggregateCall;

use super::AggregateStage;
use super::partials::Rows;
use super::runs::collapsed;
use crate::eval::Evaluated;
use crate::grouping::dense::{extremes, int_keys};
use crate::grouping::{Bucket, BucketResults, Buckets, FinishedBatch, KeyTable, Keys, canonical};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job};

/// The shares of the memory that the tables and their sorter leave unused meanwhile.
const IDLE_SHARES: usize = 2;
/// What a bucket's table, a group's origin and the rows' numbers take for each row.
const TABLE_ROW_BYTES: usize = 160;

/// A sketch is half full at about 180,000 keys, which is more than a table keeps in the cache.
const SKETCH_BITS: usize = 1 << 18;
/// Keys repeat once fewer than one row in this many brings a new one.
const REPEATS: usize = 8;
/// The fewest rows by which that is judged.
const SAMPLE_ROWS: usize = 256;

/// The rows that an aggregate holds, as their keys and then their arguments.
pub struct HeldRows {
    buckets: Buckets,
    /// By worker.
    sketches: Vec<Mutex<Sketch>>,
}

/// Estimates how often a key is new, from a bit for each hash.
#[derive(Default)]
struct Sketch {
    bits: Vec<u64>,
    set: usize,
    /// The rows since the last verdict, and how many of them set a bit.
    rows: usize,
    new: usize,
}

impl HeldRows {
    pub fn new(run: &Run<'_>) -> Self {
        let sketches = (0..run.threads).map(|_| Mutex::default()).collect();
        Self { buckets: Buckets::new(run, IDLE_SHARES), sketches }
    }

    fn push(&self, rows: &Rows<'_>, calls: &[AggregateCall], worker: usize) -> bool {
        if self.buckets.is_abandoned()
            || rows.rows.len() < rows.batch.len()
            || is_narrow_sample(&rows.identity)
        {
            return false;
        }
        let runs = collapsed(rows, calls);
        let (rows, origins) = match &runs {
            Some(runs) => (runs, runs.batch.origins.take(&runs.rows)),
            None => (rows, rows.batch.origins.clone()),
        };
        let hashes = self.buckets.hashes(&Keys::of_columns(&rows.identity, rows.rows.len()));
        let columns = rows.identity.iter().chain(&rows.arguments);
        !lock(&self.sketches[worker]).finds_repeats(&hashes)
            && self.buckets.push(worker, rows.ordinals[0], &hashes, columns, origins)
    }
}

/// Whether `keys` look like a sample of ints from a range that has no more than a table keeps in the cache. Ids that
/// climb with the input lie closer together than a sample does.
fn is_narrow_sample(keys: &[Arc<Column>]) -> bool {
    int_keys(keys).filter(|keys| keys.len() >= SAMPLE_ROWS && !keys.is_sorted()).is_some_and(|keys| {
        let (least, greatest) = extremes(keys);
        (REPEATS * keys.len()..SKETCH_BITS).contains(&(greatest.abs_diff(least) as usize))
    })
}

impl Sketch {
    fn finds_repeats(&mut self, hashes: &[u64]) -> bool {
        if self.set > SKETCH_BITS / 2 {
            return false;
        }
        self.bits.resize(SKETCH_BITS / 64, 0);
        for bit in hashes.iter().map(|&hash| hash as usize % SKETCH_BITS) {
            let (word, mask) = (&mut self.bits[bit / 64], 1 << (bit % 64));
            self.new += usize::from(*word & mask == 0);
            *word |= mask;
        }
        self.rows += hashes.len();
        if self.rows < SAMPLE_ROWS {
            return false;
        }
        let (rows, new) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.new));
        self.set += new;
        // A new key shows only if its bit was still clear.
        new * REPEATS * SKETCH_BITS < rows * (SKETCH_BITS - self.set)
    }
}

impl AggregateStage<'_> {
    /// Holds `rows`, or else adds them to the worker's table, after any that it has held.
    pub(super) fn hold_or_add(&self, rows: &Rows<'_>, flow: &Flow<'_>) -> Result<()> {
        if let Some(held) = &self.held {
            if held.push(rows, &self.aggregate.summary.calls, flow.worker()) {
                return Ok(());
            }
            held.buckets.abandon();
            self.move_to_table(&held.buckets, flow.worker(), flow)?;
        }
        self.partials.add(rows, flow)
    }

    /// The pass that totals each bucket, if the rows are still held.
    pub(super) fn total_buckets(&self) -> Feed<'_> {
        let Some(held) = &self.held else { return Box::new(std::iter::empty()) };
        let mut one = self.summarizer.totals();
        one.resize(1);
        let row_bytes = TABLE_ROW_BYTES + 2 * one.weight();
        held.buckets.feed(row_bytes, move |bucket, flow| self.total_bucket(&bucket, flow))
    }

    /// The pass that moves the rows of abandoned buckets to the tables.
    pub(super) fn release_buckets(&self) -> Feed<'_> {
        let abandoned = self.held.iter().map(|held| &held.buckets).filter(|buckets| buckets.is_abandoned());
        Box::new(abandoned.flat_map(move |buckets| {
            (0..self.run.threads).map(move |table| {
                Ok(Box::new(move |flow: &mut Flow<'_>| self.move_to_table(buckets, table, flow)) as Job<'_>)
            })
        }))
    }

    /// The pass that sends the groups, if the buckets have totalled them.
    pub(super) fn drain_buckets(&self) -> Option<Feed<'_>> {
        let held = self.held.as_ref().filter(|held| !held.buckets.is_abandoned())?;
        Some(Box::new(held.buckets.finish().map(move |finished| {
            Ok(Box::new(move |flow: &mut Flow<'_>| self.send_groups(&finished, flow)) as Job<'_>)
        })))
    }

    fn move_to_table(&self, buckets: &Buckets, table: usize, flow: &Flow<'_>) -> Result<()> {
        for held in buckets.release(table) {
            self.run.check_cancelled()?;
            let (mut identity, len) = (held.as_arrived(), held.origins.len());
            let rows = Rows {
                batch: &Batch {
                    columns: Vec::new(),
                    carried: Carried::default(),
                    origins: held.origins.clone(),
                },
                rows: (0..len as u32).collect(),
                ordinals: (held.first..held.first + len as u64).collect(),
                arguments: identity.split_off(self.keys.len()),
                identity,
                lanes: None,
            };
            self.partials.add_to(table, &rows, flow)?;
        }
        Ok(())
    }

    /// The emitted columns, as the results of each group's first row. `None` if a group has something to report, or if
    /// they are too large to be made at once.
    fn total_bucket(&self, bucket: &Bucket<'_>, flow: &Flow<'_>) -> Result<Option<BucketResults>> {
        let (keys, arguments) = bucket.columns.split_at(self.keys.len());
        let groups = group_numbers(keys, bucket.len);
        let mut firsts = Vec::new();
        for (row, &group) in (0..).zip(&groups) {
            if group as usize == firsts.len() {
                firsts.push(row);
            }
        }
        let mut totals = self.summarizer.totals();
        totals.resize(firsts.len());
        totals.add(arguments, &groups, &(0..bucket.len as u64).collect::<Vec<_>>());

        let mut origins = bucket.origins(&firsts);
        self.run.documents.join_documents(self.id, &mut origins);
        let keys = self.keys.iter().copied().zip(keys_at(keys, &firsts));
        let mut whole = None;
        self.summarizer.emits_in_parts((totals, 1), keys, origins, flow.worker(), |emitted, groups| {
            whole = (groups.len() == firsts.len()).then_some(emitted);
            Ok(false)
        })?;
        let Some(Evaluated { rows, columns, report }) = whole else { return Ok(None) };
        let is_quiet =
            report.faults.is_empty() && !report.notes.iter().any(|note| self.run.log.shows(note.level));
        let rows = rows.iter().map(|&group| firsts[group as usize]).collect();
        Ok(is_quiet.then_some(BucketResults { rows, columns }))
    }

    /// Sends the groups whose first rows are in one batch.
    fn send_groups(&self, finished: &FinishedBatch, flow: &mut Flow<'_>) -> Result<()> {
        let Some((places, emitted)) = finished.results() else { return Ok(()) };
        let mut origins = finished.batch.origins_at(&places);
        self.run.documents.join_documents(self.id, &mut origins);
        let mut batch = self.keyed(keys_at(&finished.batch.columns[..self.keys.len()], &places), origins);
        self.put_emitted(&mut batch, emitted);
        self.send(batch, flow)
    }
}

/// The group of each of `len` rows, numbered by first appearance. Ints that come in order need no table.
fn group_numbers(keys: &[Arc<Column>], len: usize) -> Vec<u32> {
    if let Some(ints) = int_keys(keys).filter(|ints| ints.is_sorted()) {
        let (mut previous, mut group) = (ints[0], 0);
        let number = |&int: &i64| {
            group += u32::from(std::mem::replace(&mut previous, int) != int);
            group
        };
        return ints.iter().map(number).collect();
    }
    KeyTable::default().insert(&Keys::of_columns(keys, len))
}

fn keys_at(keys: &[Arc<Column>], rows: &[u32]) -> Vec<Arc<Column>> {
    keys.iter().map(|key| canonical(&Arc::new(key.take(rows)))).collect()
}
