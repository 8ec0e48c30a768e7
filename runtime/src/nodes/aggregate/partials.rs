//! Each worker's totals of the rows that it has had, within its part of the memory.

use std::sync::{Arc, Mutex};

use clinker_plan::operators::Call;
use clinker_plan::{Node, Schema};

use super::merging::{Groups, Merger};
use super::units::Units;
use crate::batch::{Batch, Column, Origin, Origins};
use crate::engine::{Feed, Flow, Job};
use crate::error::Result;
use crate::grouping::{KeyTable, Keys, Totals};
use crate::memory::wire::{put_bytes, put_cell, put_count, put_fields, put_origin};
use crate::memory::{Holder, Reservation, Sorter};
use crate::run::{Run, lock};

/// How many empty groups are made at a time.
const SEED_ROWS: usize = 4096;

/// Some rows of a batch, each for one group. All but `batch` have an item for each.
pub struct Rows<'b> {
    pub batch: &'b Batch,
    pub rows: Vec<u32>,
    /// Never descending.
    pub ordinals: Vec<u64>,
    /// The keys, and then what else tells groups apart.
    pub identity: Vec<Arc<Column>>,
    pub arguments: Vec<Arc<Column>>,
}

impl Rows<'_> {
    /// The items at `positions`, which may repeat.
    pub fn take(&self, positions: &[u32]) -> Self {
        let columns =
            |columns: &[Arc<Column>]| columns.iter().map(|column| Arc::new(column.take(positions))).collect();
        Self {
            batch: self.batch,
            rows: positions.iter().map(|&at| self.rows[at as usize]).collect(),
            ordinals: positions.iter().map(|&at| self.ordinals[at as usize]).collect(),
            identity: columns(&self.identity),
            arguments: columns(&self.arguments),
        }
    }
}

pub struct Partials<'r> {
    run: &'r Run<'r>,
    calls: &'r [Call],
    /// The columns of a group's first row, if a dead letter would show them.
    shown: Option<&'r Schema>,
    /// Given up, with the tables, when the input has ended.
    holder: Mutex<Option<Holder>>,
    tables: Vec<Mutex<Table<'r>>>,
    sorter: Sorter,
    merger: Merger<'r>,
}

#[repr(align(128))]
struct Table<'r> {
    keys: KeyTable,
    totals: Totals<'r>,
    /// For each group, what [`First`](super::merging::First) reads, end to end.
    firsts: Vec<u8>,
    ends: Vec<usize>,
    reservation: Option<Reservation>,
}

impl<'r> Partials<'r> {
    /// `width` is the number of columns in a group's identity.
    pub fn new(run: &'r Run<'r>, node: &'r Node, calls: &'r [Call], width: usize) -> Self {
        let carries_on = run.plan.errors.strategy == clinker_plan::errors::Strategy::Continue;
        Self {
            run,
            calls,
            shown: Some(run.plan.input_schema(node))
                .filter(|input| carries_on && run.needs_failed_records(input)),
            holder: Mutex::new(Some(run.memory.budget().holder())),
            tables: (0..run.threads).map(|_| Mutex::new(Table::new(calls))).collect(),
            sorter: Sorter::new(&run.memory),
            merger: Merger::new(run, node, calls, width),
        }
    }

    pub fn add(&self, rows: &Rows<'_>, flow: &Flow<'_>) -> Result<()> {
        let mut table = lock(&self.tables[flow.worker()]);
        let mut record = Vec::new();
        let groups = table.groups(&rows.identity, rows.rows.len(), |at, out| {
            let row = rows.rows[at] as usize;
            record.clear();
            self.shown.inspect(|schema| put_fields(&rows.batch.record(schema, row), &mut record));
            put_first(rows.ordinals[at], rows.batch.origins.get(row), &record, out);
        });
        table.totals.add(&rows.arguments, &groups, &rows.ordinals);

        let holder = lock(&self.holder).clone().expect("no row comes after the tables are given up");
        // The rest is for the vectors' growth, during which each is there twice.
        if table.weight() > holder.share() / self.run.threads / 3 * 2 {
            table.write(&self.sorter, flow)?;
        }
        table.reservation = Some(holder.reserve(table.weight()));
        Ok(())
    }

    /// A pass that gives each of these units a group, whether or not a row has.
    pub fn seed<'a>(&'a self, starts: Vec<Origin>, units: &'a Units<'_>) -> Feed<'a> {
        let batches: Vec<Origins> =
            starts.chunks(SEED_ROWS).map(|some| Origins::Each(some.to_vec())).collect();
        Box::new(batches.into_iter().map(move |origins| {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let identity = units.of(&origins, &(0..origins.len() as u32).collect::<Vec<_>>())?;
                let mut table = Table::new(self.calls);
                table.groups(&identity, origins.len(), |at, out| {
                    put_first(u64::MAX, origins.get(at), &[], out)
                });
                table.write(&self.sorter, flow)
            }) as Job<'a>)
        }))
    }

    /// Moves the groups of one table to the sort.
    pub fn empty(&self, table: usize, flow: &Flow<'_>) -> Result<()> {
        std::mem::replace(&mut *lock(&self.tables[table]), Table::new(self.calls)).write(&self.sorter, flow)
    }

    /// A pass that does so for all.
    pub fn empty_all(&self) -> Feed<'_> {
        *lock(&self.holder) = None;
        let job = move |table| Ok(Box::new(move |flow: &mut Flow<'_>| self.empty(table, flow)) as Job<'_>);
        Box::new((0..self.tables.len()).map(job))
    }

    /// A pass that gives every group, whole, to `finish`.
    pub fn merge<'a>(
        &'a self,
        finish: impl Fn(Groups<'_>, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Result<Feed<'a>> {
        Ok(self.merger.feed(self.sorter.finish()?, finish))
    }
}

fn put_first(ordinal: u64, origin: Origin, record: &[u8], out: &mut Vec<u8>) {
    put_count(ordinal, out);
    put_origin(origin, out);
    put_bytes(record, out);
}

impl<'r> Table<'r> {
    fn new(calls: &'r [Call]) -> Self {
        let (keys, firsts, ends, reservation) = Default::default();
        Self { keys, totals: Totals::new(calls), firsts, ends, reservation }
    }

    /// The group of each row. `describe` is called for the rows that start one.
    fn groups(
        &mut self,
        identity: &[Arc<Column>],
        len: usize,
        mut describe: impl FnMut(usize, &mut Vec<u8>),
    ) -> Vec<u32> {
        let groups = match identity {
            [] if len > 0 => vec![self.keys.insert(&Keys::new(&[], 1))[0]; len],
            _ => self.keys.insert(&Keys::of_columns(identity, len)),
        };
        for (at, &group) in groups.iter().enumerate() {
            if group as usize == self.ends.len() {
                describe(at, &mut self.firsts);
                identity.iter().for_each(|column| put_cell(column.cell(at), &mut self.firsts));
                self.ends.push(self.firsts.len());
            }
        }
        self.totals.resize(self.ends.len());
        groups
    }

    fn weight(&self) -> usize {
        self.keys.weight() + self.totals.weight() + self.firsts.len() + size_of_val(&self.ends[..])
    }

    /// Leaves the table empty.
    fn write(&mut self, sorter: &Sorter, flow: &Flow<'_>) -> Result<()> {
        let (mut sorted, mut payload, mut start) = (sorter.block(flow.worker(), flow.block()), Vec::new(), 0);
        for (group, end) in self.ends.drain(..).enumerate() {
            payload.clear();
            put_bytes(&self.firsts[std::mem::replace(&mut start, end)..end], &mut payload);
            self.totals.put(group, &mut payload);
            sorted.push(|key| key.extend_from_slice(self.keys.key(group)), &payload)?;
        }
        self.keys.clear();
        self.firsts.clear();
        self.totals.resize(0);
        Ok(())
    }
}
