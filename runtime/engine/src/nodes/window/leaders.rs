//! Drops, as they stream by, the rows that cannot be among the first of their partition.
//!
//! Each worker keeps a heap for each partition, with the heads of the least sort keys that it has met. A row that
//! comes after all of a full heap is too far down. The rows that are left include all of the true leaders, so the window
//! gives those their true numbers, and the transform's own filter drops the rest.

use std::collections::BinaryHeap;
use std::sync::Mutex;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::cpu::prefetch;
use clinker_columns::memory::{Holder, Reservation};
use clinker_columns::sync::{Counter, lock};
use clinker_plan::operators::Window;
use clinker_plan::schema::{NullOrder, SortKey};
use clinker_plan::{Cell, Node, Place, Schema, Type};

use super::resident::ordered_bits;
use crate::context::RankLimit;
use crate::eval::{Report, Selection};
use crate::grouping::{KeyTable, Keys, screen_keys};
use crate::run::Run;

/// What all the heaps may take. With more partitions than fit in this, few rows could be dropped.
const MOST_BYTES: usize = 64 << 20;
/// However low the memory limit, a worker's heaps may take this much.
const LEAST_BYTES: usize = 16 << 10;
/// A heap's vector may be half empty.
const HEAD_BYTES: usize = 2 * size_of::<u128>();
const HEAP_BYTES: usize = size_of::<BinaryHeap<u128>>() + 2 * HEAD_BYTES;

/// Finds the rows that may be within a [`RankLimit`].
pub struct Leaders<'r> {
    input: &'r Schema,
    place: Place,
    window: &'r Window,
    limit: RankLimit,
    /// The first sort key, if it can only be a float, whose bits are much quicker to order than its key is to write.
    float_key: Option<&'r SortKey>,
    holder: Holder,
    /// By worker.
    heaps: Vec<Mutex<Heaps>>,
    dropped: Counter,
}

#[derive(Default)]
#[repr(align(128))]
struct Heaps {
    partitions: KeyTable,
    /// By partition: the greatest head of its heap, once that is full.
    cutoffs: Vec<u128>,
    heaps: Vec<BinaryHeap<u128>>,
    heads: usize,
    reservation: Option<Reservation>,
}

impl<'r> Leaders<'r> {
    pub fn new(run: &Run<'r>, node: &Node, window: &'r Window, limit: RankLimit) -> Self {
        let types = &run.plan.node(node.inputs[0].node).column_types;
        let is_float = |key: &&SortKey| types[key.slot.index()].iter().all(|ty| ty == Type::Float);
        Self {
            input: run.plan.input_schema(node),
            place: node.place,
            window,
            limit,
            float_key: window.order.first().filter(is_float),
            holder: run.memory.budget().capped_holder(MOST_BYTES),
            heaps: (0..run.threads).map(|_| Mutex::default()).collect(),
            dropped: Counter::default(),
        }
    }

    /// The rows of `batch` that may be leaders. It arrived after all others that `worker` has brought.
    pub fn keep(&self, batch: Batch, worker: usize) -> Batch {
        // A row whose key is no key must go on to fail.
        let (all, mut unkeyed) = (Selection::all(batch.len()), Report::default());
        screen_keys(&batch, self.input, &self.window.partition, &all, self.place, &mut unkeyed);
        if !unkeyed.faults.is_empty() {
            return batch;
        }
        let rows = self.candidates(&batch, worker);
        self.dropped.add((batch.len() - rows.len()) as u64);
        batch.keep(&rows)
    }

    /// How many rows it has dropped.
    pub fn dropped(&self) -> u64 {
        self.dropped.get()
    }

    fn candidates(&self, batch: &Batch, worker: usize) -> Vec<u32> {
        let Some(key) = self.float_key else {
            let keys = Keys::sorting(batch, &self.window.order);
            return self.sift(batch, worker, |row| keys.head(row), |row| keys.is_short(row));
        };
        let column = batch.column(key.slot);
        self.sift(batch, worker, |row| float_head(column, row, key), |_| self.window.order.len() == 1)
    }

    /// A row with a lesser `head` comes earlier. One with an equal head ties, if `is_whole` says so.
    fn sift(
        &self,
        batch: &Batch,
        worker: usize,
        head: impl Fn(usize) -> u128,
        is_whole: impl Fn(usize) -> bool,
    ) -> Vec<u32> {
        let own = &mut *lock(&self.heaps[worker]);
        let has_room = own.weight() < (self.holder.share() / self.heaps.len()).max(LEAST_BYTES);
        let partitions = own.partitions_of(batch, self.window, has_room);
        // The cutoffs as the batch found them rule out most rows, with no branch. The others' heaps are then fetched together.
        let (mut kept, mut count) = (vec![0; partitions.len()], 0);
        for (row, &partition) in partitions.iter().enumerate() {
            kept[count] = row as u32;
            count +=
                usize::from(head(row) <= own.cutoffs.get(partition as usize).copied().unwrap_or(u128::MAX));
        }
        kept.truncate(count);
        let heaps = kept.iter().filter_map(|&row| own.heaps.get(partitions[row as usize] as usize));
        heaps.for_each(|heap| prefetch(heap.as_slice().as_ptr()));
        kept.retain(|&row| {
            let (row, partition) = (row as usize, partitions[row as usize] as usize);
            let head = head(row);
            match own.cutoffs.get(partition) {
                None => true,
                Some(&cutoff) if head > cutoff => false,
                Some(_) => {
                    own.offer(partition, head, self.limit.rows, has_room)
                        || self.limit.keeps_ties
                        || !is_whole(row)
                }
            }
        });
        own.reservation = Some(self.holder.reserve(own.weight()));
        kept
    }

    /// Gives back the memory of the heaps.
    pub fn release(&self) {
        self.heaps.iter().for_each(|heaps| *lock(heaps) = Heaps::default());
    }
}

impl Heaps {
    /// Without room, a new partition gets no heap.
    fn partitions_of(&mut self, batch: &Batch, window: &Window, has_room: bool) -> Vec<u32> {
        let keys = || Keys::of_slots(batch, window.partition.iter().copied());
        let partitions = match window.partition[..] {
            [] => vec![self.partitions.insert(&Keys::new(&[], 1))[0]; batch.len()],
            _ if has_room => self.partitions.insert(&keys()),
            _ => self.partitions.find(&keys()),
        };
        self.cutoffs.resize(self.partitions.count(), u128::MAX);
        self.heaps.resize_with(self.partitions.count(), BinaryHeap::new);
        partitions
    }

    /// Takes a head that is not beyond the cutoff. False if the heap is full, and its greatest head is the same.
    fn offer(&mut self, partition: usize, head: u128, limit: usize, has_room: bool) -> bool {
        let heap = &mut self.heaps[partition];
        if heap.len() == limit {
            match heap.peek_mut() {
                Some(mut greatest) if head < *greatest => *greatest = head,
                _ => return false,
            }
        } else if has_room {
            heap.push(head);
            self.heads += 1;
        }
        if let Some(&greatest) = heap.peek().filter(|_| heap.len() == limit) {
            self.cutoffs[partition] = greatest;
        }
        true
    }

    fn weight(&self) -> usize {
        self.partitions.weight() + self.heaps.len() * HEAP_BYTES + self.heads * HEAD_BYTES
    }
}

/// A number that orders a float or a null as its sort key does.
#[inline]
fn float_head(column: &Column, row: usize, key: &SortKey) -> u128 {
    let Cell::Float(value) = column.cell(row) else {
        return if key.nulls == NullOrder::First { u128::MIN } else { u128::MAX };
    };
    let ascending = ordered_bits(value);
    1 + u128::from(if key.descending { !ascending } else { ascending })
}
