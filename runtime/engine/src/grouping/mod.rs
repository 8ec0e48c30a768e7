//! What the nodes that look at several rows together have in common.
//!
//! Each row gets an *ordinal*, its place in the arrival order. Rows are then brought together by key, in a
//! [`KeyTable`] while they fit in memory and through the sorter ([`Partitions`]) whether or not they do. A
//! second sort, by ordinal, gives the results their promised order ([`Ordered`]). [`Buckets`] do the work of both sorts
//! for as long as the rows themselves fit.

mod buckets;
pub mod dense;
mod few;
mod holistic;
mod keys;
mod large_group;
mod moments;
mod ordered;
mod partitions;
mod parts;
mod picks;
mod rejections;
mod scaled;
mod sizes;
mod splice;
mod summary;
mod table;
mod totals;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Column, column_of_numbers};
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_plan::Node;

pub use self::buckets::{Bucket, BucketResults, Buckets, FinishedBatch, inverse};
pub use self::keys::{Keys, ascending, canonical, screen_keys};
pub use self::large_group::ValueSpill;
pub use self::ordered::{Ordered, OrderedReader};
pub use self::partitions::{Partitions, Piece, Stretch};
pub use self::parts::{Part, PartWriter};
pub use self::rejections::Rejections;
pub use self::sizes::{batch_bytes, column_bytes, widest_cell, widest_row};
pub use self::splice::{is_all_null, splice, unknown_origins};
pub use self::summary::Summarizer;
pub use self::table::KeyTable;
pub use self::totals::{Calls, Totals, weight};
use crate::run::Run;
use crate::scheduler::Flow;

/// An ordinal is a block's number, then this many bits for the rows that the block brings.
const ROW_BITS: u32 = 36;

/// Numbers rows in their arrival order, with gaps, and without waiting for a turn.
pub struct Ordinals(Vec<Mutex<u64>>);

impl Ordinals {
    pub fn new(run: &Run<'_>) -> Self {
        Self((0..run.threads).map(|_| Mutex::default()).collect())
    }

    /// The first of `count` consecutive ordinals.
    pub fn take(&self, flow: &Flow<'_>, count: usize) -> u64 {
        let mut next = lock(&self.0[flow.worker()]);
        let first = (*next).max(flow.block() << ROW_BITS);
        *next = first + count as u64;
        first
    }

    pub fn column(&self, flow: &Flow<'_>, count: usize) -> Arc<Column> {
        let first = self.take(flow, count);
        Arc::new(column_of_numbers(first..first + count as u64))
    }
}

/// Fails if what `node` has collected for one group, which is one value, weighs more than the run may hold.
pub fn check_collected(run: &Run<'_>, node: &Node, weight: usize) -> Result<()> {
    if weight <= run.memory.largest_whole() {
        return Ok(());
    }
    let what =
        format!("{} `{}`: the array or text that it collects for one group", node.kind.name(), node.name);
    Err(run.memory.refusal(what, "group by more columns"))
}

/// Counts the calls of a stage's `prepare`.
#[derive(Default)]
pub struct Passes(AtomicUsize);

impl Passes {
    /// The number of this call, from 0.
    pub fn next(&self) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}
