//! A pivot: each group has a lane for each listed value, and each lane becomes a column.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, RowOrigins};
use clinker_columns::error::Result;
use clinker_plan::errors::Category;
use clinker_plan::operators::Pivot;
use clinker_plan::{Cell, Node, Schema, Slot};
use clinker_semantics::fault::Fault;
use clinker_semantics::text::excerpt;

use crate::eval::{Evaluated, Report, Selection};
use crate::grouping::{KeyTable, Keys, Summarizer, Totals};

/// The category that tells a row which has no lane from one whose expression fails.
pub const UNLISTED: Category = Category::ValidationFailure;

/// Finds each row's lane, and makes columns of the lanes' results.
pub struct Lanes<'r> {
    node: &'r Node,
    input: &'r Schema,
    pivot: &'r Pivot,
    /// Numbers the lanes by their values.
    values: KeyTable,
    /// The lane of each column. Two columns for equal values share one.
    of_columns: Vec<u32>,
}

impl<'r> Lanes<'r> {
    pub fn new(node: &'r Node, input: &'r Schema, pivot: &'r Pivot) -> Self {
        let listed: Column = pivot.columns.iter().map(|(_, value)| Cell::from(value)).collect();
        let mut values = KeyTable::default();
        let of_columns = values.insert(&Keys::new(&[&listed], listed.len()));
        Self { node, input, pivot, values, of_columns }
    }

    /// How many lanes a group has.
    pub fn count(&self) -> usize {
        self.values.count()
    }

    /// The lane of each row of `batch`, and the rows that have one. The others fail, unless they are skipped.
    pub fn find(&self, batch: &Batch, report: &mut Report) -> (Vec<u32>, Selection) {
        let lanes = self.values.find(&Keys::of_slots(batch, [self.pivot.on]));
        let rows = || (0u32..).zip(&lanes).map(|(row, &lane)| (row, lane != KeyTable::ABSENT));
        if !self.pivot.skips_unlisted {
            for (row, _) in rows().filter(|(_, is_listed)| !is_listed) {
                report.fail(row, self.unlisted(batch.column(self.pivot.on), row as usize));
            }
        }
        let listed = rows().filter_map(|(row, is_listed)| is_listed.then_some(row)).collect();
        (lanes, listed)
    }

    fn unlisted(&self, on: &Column, row: usize) -> Box<Fault> {
        let name = &self.input.field(self.pivot.on).name;
        let mut fault = Fault::new(match on.value(row) {
            value if value.is_null() => {
                format!("`{name}` is null, which gets no column; to drop such rows, set `on_unlisted: skip`")
            }
            value => format!(
                "`{name}` is `{}`, which `values` does not list; add it, or set `on_unlisted: skip`",
                excerpt(&value.to_string())
            ),
        });
        fault.category = UNLISTED;
        fault
    }

    /// The slots of the columns that [`emits`](Self::emits) gives.
    pub fn emitted(&self, summarizer: &Summarizer<'_>) -> Vec<Slot> {
        self.pivot
            .columns
            .iter()
            .map(|&(slot, _)| slot)
            .chain(summarizer.emitted[1..].iter().copied())
            .collect()
    }

    /// [`Summarizer::emits_in_parts`] for every lane, with a row for each group.
    pub fn emits(
        &self,
        summarizer: &Summarizer<'_>,
        totals: Totals<'_>,
        keys: impl Iterator<Item = (Slot, Arc<Column>)>,
        origins: &RowOrigins,
        worker: usize,
        mut take: impl FnMut(Evaluated) -> Result<()>,
    ) -> Result<()> {
        let count = self.count() as u32;
        let owners: Vec<u32> = (0..origins.len() as u32 * count).map(|lane| lane / count).collect();
        let keys = keys.map(|(slot, key)| (slot, Arc::new(key.take(&owners))));
        let take = |lanes, groups| take(self.side_by_side(lanes, groups)).map(|()| true);
        summarizer.emits_in_parts((totals, count), keys, origins.take(&owners), worker, take)
    }

    /// The results of the `lanes` of some `groups`, as those groups' own. A group fails if any of its lanes does.
    fn side_by_side(&self, lanes: Evaluated, groups: Range<u32>) -> Evaluated {
        let count = self.count() as u32;
        let mut report = Report { notes: lanes.report.notes, ..Report::default() };
        report.notes.sort_by_key(|note| note.row);
        report.notes.iter_mut().for_each(|note| note.row /= count);
        for (lane, mut fault) in lanes.report.faults {
            let column = self.of_columns.iter().position(|&own| own == lane % count);
            fault.blame.field =
                column.map(|at| self.node.schema.field(self.pivot.columns[at].0).name.clone());
            report.fail(lane / count, fault);
        }
        // The position, among the lanes that have a result, of the first lane of each group that has all of them.
        let is_start = |lane: u32| lane.is_multiple_of(count) && !report.has_failed(lane / count);
        let starts: Vec<u32> =
            (0..lanes.rows.len() as u32).filter(|&at| is_start(lanes.rows[at as usize])).collect();
        let in_lane = |column: &Column, lane: u32| {
            Arc::new(column.take(&starts.iter().map(|start| start + lane).collect::<Vec<_>>()))
        };
        let listed = self.of_columns.iter().map(|&lane| in_lane(&lanes.columns[0], lane));
        let hidden = lanes.columns[1..].iter().map(|column| in_lane(column, 0));
        let columns = listed.chain(hidden).collect();
        Evaluated { rows: Selection::from_iter(groups).without_failed(&report), columns, report }
    }
}
