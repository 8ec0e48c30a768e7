//! An input other than the driver: a table in memory for as long as it fits there.

use std::mem;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, Carried, Column, Data, RowOrigins, column_of_numbers, null_columns};
use clinker_columns::error::Result;
use clinker_columns::memory::Reservation;
use clinker_columns::sync::lock;
use clinker_plan::combine::JoinPredicate;
use clinker_plan::schema::SortKey;
use clinker_plan::{Cell, Slot, Value};

use super::Join;
use super::body::failure;
use super::index::{Index, LinkValues};
use super::overflow::SpilledJoin;
use super::prefilter::{JoinPrefilter, Side};
use crate::eval::{Evaluated, Script, Selection};
use crate::grouping::{Keys, Ordinals, weight};
use crate::scheduler::Flow;

/// What a cell may grow to on its way out, apart from its text: an entry of a collected map is the most.
const CELL_BYTES: usize = 64;

/// Gathers one input of a join other than its driver.
pub struct BuildSide<'r> {
    join: Arc<Join<'r>>,
    step: usize,
    link_values: Script<'r>,
    prefilter: JoinPrefilter<'r>,
    ordinals: Ordinals,
    resident: Mutex<Resident>,
    overflow: OnceLock<SpilledJoin<'r>>,
}

#[derive(Default)]
struct Resident {
    /// By their first ordinal, until they become the table.
    batches: Vec<(u64, Batch)>,
    table: Option<Arc<BuildTable>>,
    /// `None` once the side has overflowed.
    reservation: Option<Reservation>,
}

/// Rows that can be looked up.
pub struct BuildTable {
    /// In the order in which matches come: the [part's columns](Join::width), a column for each link, and the ordinals.
    pub batch: Arc<Batch>,
    pub index: Index,
    pub widest_row: usize,
}

impl<'r> BuildSide<'r> {
    pub fn new(join: &Arc<Join<'r>>, step: usize) -> Self {
        let Join { run, combine, .. } = **join;
        let added = combine.steps[step].links.iter().map(|link| link.added);
        let reservation = Some(run.memory.budget().holder().reserve(0));
        Self {
            join: join.clone(),
            step,
            link_values: Script::values(run, &combine.condition, added, combine.site.place),
            prefilter: JoinPrefilter::new(join, step, Side::Build),
            ordinals: Ordinals::new(run),
            resident: Mutex::new(Resident { reservation, ..Resident::default() }),
            overflow: OnceLock::new(),
        }
    }

    fn links(&self) -> &'r [JoinPredicate] {
        &self.join.combine.steps[self.step].links
    }

    fn order(&self) -> &'r [SortKey] {
        &self.join.combine.steps[self.step].order
    }

    pub fn push(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let first = self.ordinals.take(flow, batch.len());
        let Some(batch) = self.with_link_values(batch, first, flow)? else { return Ok(()) };
        if let Some(overflow) = self.overflow() {
            return overflow.push(&batch, flow);
        }
        // A copy, so that a few columns do not keep their whole block of input alive.
        let batch = concat(vec![batch]);
        let sorted_on = self.order().iter().map(|key| batch.column(key.slot));
        let keys =
            link_values(&batch, self.links()).columns.iter().chain(sorted_on).map(|column| bytes(column));
        let weight =
            batch_bytes(&batch) + batch.len() * Index::row_weight(self.links()) + 2 * keys.sum::<usize>();
        let mut resident = lock(&self.resident);
        resident.batches.push((first, batch));
        if resident.reservation.as_mut().is_some_and(|reservation| reservation.try_grow(weight)) {
            return Ok(());
        }
        let batches = mem::take(&mut *resident).batches;
        let overflow = self.overflow.get_or_init(|| SpilledJoin::new(&self.join, self.step));
        drop(resident);
        batches.into_iter().try_for_each(|(_, batch)| overflow.push(&batch, flow))
    }

    /// The rows that can match, if any, with the columns of a table. A row whose link cannot be evaluated has
    /// no driver row to blame, and fails by itself.
    fn with_link_values(&self, batch: Batch, first: u64, flow: &mut Flow<'_>) -> Result<Option<Batch>> {
        let (join, input) = (&*self.join, self.join.order[self.step + 1]);
        let mut wide = null_columns(join.combine.width(), batch.len());
        wide[join.combine.inputs[input].slots.clone()].clone_from_slice(&batch.columns);
        let wide = Batch { columns: wide, carried: Carried::default(), origins: batch.origins.clone() };
        let values = self.link_values.run(&wide, &Selection::all(batch.len()), flow.worker())?;
        let Evaluated { rows, columns, report } = self.prefilter.apply(&wide, values, flow.worker())?;
        let sound: Option<Vec<u32>> = (join.unmatched.as_ref())
            .map(|_| (0..batch.len() as u32).filter(|&row| !report.has_failed(row)).collect());
        report.deliver(flow, |row, fault| failure(join, self.step + 1, &batch, row, fault))?;

        let usable = LinkValues { links: self.links(), columns: &columns }.usable();
        let mut batch = join.pruned(input, batch);
        let mut batch = match join.unmatched.as_ref().zip(sound) {
            Some((unmatched, sound)) => {
                batch = batch.keep(&sound);
                unmatched.enrol(&mut batch, flow)?;
                let place = |row: &u32| sound.partition_point(|other| other < row) as u32;
                batch.keep(&rows.iter().map(place).collect::<Vec<_>>())
            }
            None => batch.keep(&rows),
        };
        batch.columns.extend(columns);
        batch.columns.push(Arc::new(column_of_numbers(first..first + rows.len() as u64)));
        Ok((!usable.is_empty()).then(|| batch.keep(&usable)))
    }

    pub fn overflow(&self) -> Option<&SpilledJoin<'r>> {
        self.overflow.get()
    }

    /// The table of a side that has ended without spilling.
    pub fn table(&self) -> Arc<BuildTable> {
        let Resident { batches, table, .. } = &mut *lock(&self.resident);
        let build = || {
            batches.sort_unstable_by_key(|&(first, _)| first);
            let ordinals = self.join.width(self.step + 1) + self.links().len();
            let nulls = |len| Arc::new(Column::constant(Value::Null, len));
            let parts = batches.drain(..).map(|(_, mut batch)| {
                batch.columns[ordinals] = nulls(batch.len());
                batch
            });
            let mut batch = concat(parts.collect());
            batch.columns.resize(ordinals + 1, nulls(0));
            Arc::new(BuildTable::new(sorted(batch, self.order()), self.links()))
        };
        table.get_or_insert_with(build).clone()
    }

    pub fn release(&self) {
        *lock(&self.resident) = Resident::default();
    }
}

impl BuildTable {
    pub fn new(mut batch: Batch, links: &[JoinPredicate]) -> Self {
        for column in batch.columns.iter_mut().filter_map(Arc::get_mut) {
            if let Data::String(texts) = &mut column.data {
                texts.share_repeats();
            }
        }
        let index = Index::new(link_values(&batch, links));
        Self { index, widest_row: widest_row(&batch), batch: Arc::new(batch) }
    }
}

/// `batch` in `order`, with ties as they were. It is rearranged a column at a time.
fn sorted(mut batch: Batch, order: &[SortKey]) -> Batch {
    if !order.is_empty() {
        let rows = Keys::sorting(&batch, order).sorted_rows();
        batch.columns.iter_mut().for_each(|column| *column = Arc::new(column.take(&rows)));
        (batch.carried, batch.origins) = (batch.carried.take(&rows), batch.origins.take(&rows));
    }
    batch
}

/// The link values in `batch`, which has the columns of a build table.
pub fn link_values<'a>(batch: &'a Batch, links: &'a [JoinPredicate]) -> LinkValues<'a> {
    LinkValues { links, columns: &batch.columns[ordinal_slot(batch).index() - links.len()..][..links.len()] }
}

pub fn ordinal_slot(batch: &Batch) -> Slot {
    Slot(batch.columns.len() as u32 - 1)
}

/// One batch that shares no text with `parts`. They are let go of column by column.
pub fn concat(mut parts: Vec<Batch>) -> Batch {
    let mut columns = Vec::new();
    while let Some(last) = parts.iter_mut().map(|part| part.columns.pop()).collect::<Option<Vec<_>>>()
        && !last.is_empty()
    {
        columns.push(Arc::new(Column::concat(last.iter().map(|column| &**column))));
    }
    columns.reverse();
    let picks = (0..).zip(&parts).flat_map(|(at, part)| (0..part.len() as u32).map(move |row| (at, row)));
    let carried = match parts.iter().all(|part| part.carried.is_empty()) {
        true => Carried::default(),
        false => Carried::gather(
            &parts.iter().map(|part| &part.carried).collect::<Vec<_>>(),
            &picks.collect::<Vec<_>>(),
        ),
    };
    let origins = match parts.as_slice() {
        [only] => only.origins.clone(),
        _ => parts.iter().flat_map(|part| part.origins.iter()).collect::<RowOrigins>(),
    };
    Batch { columns, carried, origins }
}

/// Roughly the memory of a batch that shares no text.
fn batch_bytes(batch: &Batch) -> usize {
    let carried: usize = match &batch.carried {
        Carried::Columns(columns) => columns.iter().map(|(_, column)| bytes(column)).sum(),
        Carried::Rows(rows) => rows.iter().map(|fields| fields_bytes(fields)).sum(),
    };
    carried + batch.columns.iter().map(|column| bytes(column)).sum::<usize>() + batch.len() * 16
}

fn fields_bytes<T>(fields: &[(T, Value)]) -> usize {
    fields.iter().map(|(_, value)| 16 + weight(Cell::from(value))).sum()
}

fn bytes(column: &Column) -> usize {
    match &column.data {
        Data::Constant(..) => 0,
        Data::String(texts) | Data::Printed(_, texts) => {
            texts.ranges.iter().map(|range| size_of_val(range) + range.len as usize).sum()
        }
        Data::Mixed(values) => values.iter().map(|value| weight(value.into())).sum(),
        Data::Decimal(values) => values.bytes(),
        Data::DateTime(_) | Data::Timestamp(_) => column.len() * 16,
        Data::Bool(_) | Data::Int(_) | Data::Float(_) | Data::Date(_) | Data::Time(_) => column.len() * 8,
    }
}

/// At least what any one row takes each time that a join repeats it.
pub fn widest_row(batch: &Batch) -> usize {
    let widest = |column: &Column| match &column.data {
        Data::Constant(Value::Null, _) => 0,
        Data::Constant(value, _) => weight(value.into()),
        Data::String(texts) => {
            CELL_BYTES + texts.ranges.iter().map(|range| range.len).max().unwrap_or(0) as usize
        }
        Data::Mixed(values) => values.iter().map(|value| weight(value.into())).max().unwrap_or(0),
        _ => CELL_BYTES,
    };
    let carried = match &batch.carried {
        Carried::Columns(columns) => columns.iter().map(|(_, column)| widest(column)).sum(),
        Carried::Rows(rows) => rows.iter().map(|fields| fields_bytes(fields)).max().unwrap_or(0),
    };
    carried + batch.columns.iter().map(|column| widest(column)).sum::<usize>()
}
