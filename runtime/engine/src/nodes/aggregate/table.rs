//! The groups that one worker has met, in the order in which it met them.

use std::sync::Arc;

use clinker_columns::batch::{Column, ColumnBuilder, Fields, RowOrigin};
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_bytes, put_cell, put_count, put_origin};
use clinker_columns::memory::{Reservation, Sorter, make_room};

use crate::grouping::{Calls, KeyTable, Keys, PartWriter, Totals};
use crate::scheduler::Flow;

/// What a [`First`] with short keys takes.
const FIRST_BYTES: usize = 32;

/// A hash table of groups and their partial totals.
#[repr(align(128))]
pub struct GroupTable<'r> {
    pub keys: KeyTable,
    pub totals: Totals<'r>,
    /// For each group, what [`First`] reads, end to end.
    firsts: Vec<u8>,
    ends: Vec<usize>,
    pub reservation: Option<Reservation>,
}

impl<'r> GroupTable<'r> {
    pub fn new(calls: Calls<'r>) -> Self {
        let (keys, firsts, ends, reservation) = Default::default();
        Self { keys, totals: Totals::new(calls), firsts, ends, reservation }
    }

    /// The group of each row. `describe` is called for the rows that start one, to [put](First::put) them.
    pub fn groups(
        &mut self,
        identity: &[Arc<Column>],
        len: usize,
        mut describe: impl FnMut(usize, &mut Vec<u8>),
    ) -> Vec<u32> {
        let groups = match identity {
            [] if len > 0 => vec![self.keys.insert(&Keys::new(&[], 1))[0]; len],
            _ => self.keys.insert_columns(identity, len),
        };
        make_room(&mut self.ends, self.keys.count());
        let room = self.firsts.len() + FIRST_BYTES * (self.keys.count() - self.ends.len());
        make_room(&mut self.firsts, room);
        let mut at = 0;
        while self.ends.len() < self.keys.count() {
            if groups[at] as usize == self.ends.len() {
                describe(at, &mut self.firsts);
                identity.iter().for_each(|column| put_cell(column.cell(at), &mut self.firsts));
                self.ends.push(self.firsts.len());
            }
            at += 1;
        }
        self.totals.resize(self.ends.len());
        groups
    }

    pub fn first(&self, group: usize) -> &[u8] {
        &self.firsts[group.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[group]]
    }

    /// How many groups had begun before the row with this ordinal.
    pub fn count_before(&self, ordinal: u64) -> usize {
        // A group starts where the one before it ends.
        let Some((_, starts)) = self.ends.split_last() else { return 0 };
        let is_before = |&start: &usize| First::ordinal(&self.firsts[start..]) < ordinal;
        usize::from(is_before(&0)) + starts.partition_point(is_before)
    }

    pub fn weight(&self) -> usize {
        self.keys.weight() + self.totals.weight() + self.firsts.len() + size_of_val(&self.ends[..])
    }

    /// Leaves the table empty.
    pub fn write(&mut self, sorter: &Sorter, flow: &Flow<'_>) -> Result<()> {
        let mut parts = PartWriter::new(sorter, flow);
        for group in 0..self.keys.count() {
            let write_totals = |payload: &mut Vec<u8>| {
                put_bytes(self.first(group), payload);
                self.totals.put(group, payload);
            };
            parts.start_group(self.keys.key(group));
            parts.push(|_| {}, write_totals)?;
            self.totals.spill_values(group, &mut parts)?;
        }
        self.keys.clear();
        self.firsts.clear();
        self.ends.clear();
        self.totals.resize(0);
        Ok(())
    }
}

/// A group's first row.
pub struct First<'a> {
    pub ordinal: u64,
    pub origin: RowOrigin,
    /// The encoded record, or nothing if records are not kept.
    record: &'a [u8],
    identity: Reader<'a>,
}

impl<'a> First<'a> {
    pub fn put(ordinal: u64, origin: RowOrigin, record: &[u8], out: &mut Vec<u8>) {
        put_count(ordinal, out);
        put_origin(origin, out);
        put_bytes(record, out);
    }

    pub fn read(bytes: &'a [u8]) -> Self {
        let mut input = Reader(bytes);
        Self { ordinal: input.count(), origin: input.origin(), record: input.bytes(), identity: input }
    }

    /// Reads that alone.
    pub fn ordinal(bytes: &[u8]) -> u64 {
        Reader(bytes).count()
    }

    pub fn record(&self) -> Option<Fields> {
        (!self.record.is_empty()).then(|| Reader(self.record).fields(&[]))
    }
}

/// Whole groups. Each part has a row for each.
pub struct Groups<'a> {
    pub identity: Vec<Arc<Column>>,
    pub totals: Totals<'a>,
    pub firsts: Vec<First<'a>>,
}

impl<'a> Groups<'a> {
    /// `width` is the number of columns in a group's identity.
    pub fn new(width: usize, totals: Totals<'a>, mut firsts: Vec<First<'a>>) -> Self {
        let column = |_| {
            let mut builder = ColumnBuilder::with_capacity(firsts.len());
            firsts.iter_mut().for_each(|first| first.identity.cell(|cell| builder.push(cell)));
            Arc::new(builder.finish())
        };
        Self { identity: (0..width).map(column).collect(), totals, firsts }
    }
}
