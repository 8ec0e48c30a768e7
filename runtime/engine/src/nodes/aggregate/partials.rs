//! Each worker's totals of the rows that it has had, within its part of the memory.

use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Column, RowOrigin, RowOrigins};
use clinker_columns::error::Result;
use clinker_columns::memory::wire::put_fields;
use clinker_columns::memory::{Holder, Sorter};
use clinker_columns::sync::lock;
use clinker_plan::{Node, Schema};

use super::merging::Merger;
use super::resident::Resident;
use super::table::{First, GroupTable, Groups};
use super::units::DocumentScopes;
use crate::grouping::Calls;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job};

/// Some rows of a batch, each for one group. All but `batch` have an item for each.
pub struct Rows<'b> {
    pub batch: &'b Batch,
    pub rows: Vec<u32>,
    /// Each row's ordinal. They never descend.
    pub ordinals: Vec<u64>,
    /// The keys, and then what else tells groups apart.
    pub identity: Vec<Arc<Column>>,
    pub arguments: Vec<Arc<Column>>,
    /// For a pivot, the lane of its group in which each row counts.
    pub lanes: Option<Vec<u32>>,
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
            lanes: self.lanes.as_ref().map(|lanes| positions.iter().map(|&at| lanes[at as usize]).collect()),
        }
    }
}

/// A table of partial totals for each worker, and the sorter that they spill to.
pub struct Partials<'r> {
    run: &'r Run<'r>,
    calls: Calls<'r>,
    width: usize,
    /// The columns of a group's first row, if a dead letter would show them.
    shown: Option<&'r Schema>,
    /// Given up, with the tables, when the input has ended.
    holder: Mutex<Option<Holder>>,
    tables: Vec<Mutex<GroupTable<'r>>>,
    sorter: Sorter,
    merger: Merger<'r>,
}

impl<'r> Partials<'r> {
    /// `width` is the number of columns in a group's identity.
    pub fn new(run: &'r Run<'r>, node: &'r Node, calls: Calls<'r>, width: usize) -> Self {
        run.memory.expect_tables();
        let carries_on = run.plan.errors.strategy == clinker_plan::errors::Strategy::Continue;
        Self {
            run,
            calls,
            width,
            shown: Some(run.plan.input_schema(node))
                .filter(|input| carries_on && run.needs_failed_records(input)),
            holder: Mutex::new(Some(run.memory.budget().holder())),
            tables: (0..run.threads).map(|_| Mutex::new(GroupTable::new(calls))).collect(),
            sorter: Sorter::new(&run.memory),
            merger: Merger::new(run, node, calls, width),
        }
    }

    pub fn add(&self, rows: &Rows<'_>, flow: &Flow<'_>) -> Result<()> {
        let most = self.calls.groups_at_once();
        if rows.lanes.is_none() || rows.rows.len() <= most {
            return self.add_to(flow.worker(), rows, flow);
        }
        let positions: Vec<u32> = (0..rows.rows.len() as u32).collect();
        positions.chunks(most).try_for_each(|some| self.add_to(flow.worker(), &rows.take(some), flow))
    }

    /// Whether a group keeps the whole of its first row.
    pub fn keeps_records(&self) -> bool {
        self.shown.is_some()
    }

    /// Adds rows to one table, which has had none that arrived after them.
    pub fn add_to(&self, table: usize, rows: &Rows<'_>, flow: &Flow<'_>) -> Result<()> {
        let mut table = lock(&self.tables[table]);
        let mut record = Vec::new();
        let mut groups = table.groups(&rows.identity, rows.rows.len(), |at, out| {
            let row = rows.rows[at] as usize;
            record.clear();
            self.shown.inspect(|schema| put_fields(&rows.batch.record(schema, row), &mut record));
            First::put(rows.ordinals[at], rows.batch.origins.get(row), &record, out);
        });
        for (group, lane) in groups.iter_mut().zip(rows.lanes.iter().flatten()) {
            *group = *group * self.calls.lanes as u32 + lane;
        }
        table.totals.add(&rows.arguments, &groups, &rows.ordinals);

        let holder = lock(&self.holder).clone().expect("no row comes after the tables are given up");
        // The rest is for the vectors' growth, during which each is there twice.
        let room = holder.share() / self.run.threads / 3 * 2;
        // Rows that are still held elsewhere may have borrowed this share.
        if table.weight() > if self.run.memory.budget().is_overdrawn() { room / 4 } else { room } {
            table.write(&self.sorter, flow)?;
        }
        table.reservation = Some(holder.reserve(table.weight()));
        Ok(())
    }

    /// A pass that gives each of these units a group, whether or not a row has.
    pub fn seed<'a>(
        &'a self,
        starts: impl Iterator<Item = Result<Vec<RowOrigin>>> + Send + 'a,
        units: &'a DocumentScopes<'_>,
    ) -> Feed<'a> {
        // A seed goes to the sort, and every group would follow it there.
        if self.width == 0 && self.tables.iter().any(|table| lock(table).keys.count() > 0) {
            return Box::new(std::iter::empty());
        }
        Box::new(starts.map(move |starts| {
            let origins = RowOrigins::Each(starts?);
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let identity = units.of(&origins, &(0..origins.len() as u32).collect::<Vec<_>>())?;
                let mut table = GroupTable::new(self.calls);
                table.groups(&identity, origins.len(), |at, out| {
                    First::put(u64::MAX, origins.get(at), &[], out)
                });
                table.write(&self.sorter, flow)
            }) as Job<'a>)
        }))
    }

    /// Moves the groups of one table to the sort.
    pub fn empty(&self, table: usize, flow: &Flow<'_>) -> Result<()> {
        self.take(table).write(&self.sorter, flow)
    }

    fn take(&self, table: usize) -> GroupTable<'r> {
        std::mem::replace(&mut *lock(&self.tables[table]), GroupTable::new(self.calls))
    }

    /// Whether every group is still in the tables.
    pub fn is_resident(&self) -> bool {
        !self.sorter.is_started()
    }

    /// A pass for when the input has ended. If any group has gone to the sort, all the others follow.
    pub fn settle(&self) -> Feed<'_> {
        *lock(&self.holder) = None;
        let job = move |table| Ok(Box::new(move |flow: &mut Flow<'_>| self.empty(table, flow)) as Job<'_>);
        Box::new((0..if self.is_resident() { 0 } else { self.tables.len() }).map(job))
    }

    /// A pass that gives every group, whole, to `finish`: by first row if they are resident, and otherwise by key.
    pub fn merge<'a>(
        &'a self,
        finish: impl Fn(Groups<'_>, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Result<Feed<'a>> {
        if !self.is_resident() {
            return Ok(self.merger.feed(self.sorter.finish()?, finish));
        }
        let tables = (0..self.tables.len()).map(|table| self.take(table)).collect();
        Ok(Resident { calls: self.calls, width: self.width, tables }.feed(finish))
    }
}
