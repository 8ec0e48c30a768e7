//! An input other than the driver: a table in memory for as long as it fits there.

use std::mem;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, Carried, Column, Data, RowOrigin, column_of_numbers, null_columns};
use clinker_columns::error::Result;
use clinker_columns::memory::Reservation;
use clinker_columns::sync::{concurrently, lock};
use clinker_plan::combine::JoinPredicate;
use clinker_plan::schema::SortKey;
use clinker_plan::{Slot, Value};

use super::body::failure;
use super::index::{Index, IndexSize, LinkValues};
use super::overflow::SpilledJoin;
use super::prefilter::{JoinPrefilter, Side};
use super::{FEW_MATCHES, Join};
use crate::eval::{Abort, Evaluated, Script, Selection, batch_in_parts};
use crate::grouping::{Keys, Ordinals, batch_bytes, column_bytes, splice, unknown_origins, widest_row};
use crate::scheduler::Flow;

/// What sorting a side by its `order_by` takes for each row, apart from the keys.
const SORTING_BYTES: usize = 56;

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
    index_size: IndexSize,
    /// `None` once the side has overflowed.
    reservation: Option<Reservation>,
}

/// Rows that can be looked up.
pub struct BuildTable {
    /// In the order in which matches come: the [part's columns](Join::width), a column for each link, and the ordinals,
    /// which are null unless the side has overflowed.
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
        batch_in_parts(&batch, flow, |part, _, flow| {
            Ok(self.with_link_values(part, flow)?.map_or(Ok(()), |rows| self.add(rows, flow))?)
        })
    }

    /// Takes rows that have the columns of a table.
    fn add(&self, batch: Batch, flow: &Flow<'_>) -> Result<()> {
        let first = self.ordinals.take(flow, batch.len());
        if let Some(overflow) = self.overflow() {
            return overflow.push(&numbered(batch, first), flow);
        }
        // A copy, so that a few columns do not keep their whole block of input alive.
        let batch = concat(vec![batch], self.join.keeps_origins(), 1);
        let size = IndexSize::of(link_values(&batch, self.links()));
        let sorting = self.order().iter().map(|key| 2 * column_bytes(batch.column(key.slot)));
        let row_bytes = usize::from(self.join.keeps_origins()) * size_of::<RowOrigin>()
            + usize::from(!self.order().is_empty()) * SORTING_BYTES;
        let weight = batch_bytes(&batch) + batch.len() * row_bytes + sorting.sum::<usize>();
        let mut resident = lock(&self.resident);
        resident.batches.push((first, batch));
        let weight = weight + resident.index_size.grow(&size);
        if resident.reservation.as_mut().is_some_and(|reservation| reservation.try_grow(weight)) {
            return Ok(());
        }
        let batches = mem::take(&mut *resident).batches;
        let overflow = self.overflow.get_or_init(|| SpilledJoin::new(&self.join, self.step));
        drop(resident);
        batches.into_iter().try_for_each(|(first, batch)| overflow.push(&numbered(batch, first), flow))
    }

    /// The rows that can match, if any, with the columns of a table. A row whose link cannot be evaluated has
    /// no driver row to blame, and fails by itself.
    fn with_link_values(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<Option<Batch>, Abort> {
        let (join, input) = (&*self.join, self.join.order[self.step + 1]);
        let mut wide = null_columns(join.combine.width(), batch.len());
        wide[join.combine.inputs[input].slots.clone()].clone_from_slice(&batch.columns);
        let wide = Batch { columns: wide, carried: Carried::default(), origins: batch.origins.clone() };
        let values = self.link_values.attempt(&wide, &Selection::all(batch.len()), flow.worker())?;
        let Evaluated { rows, columns, report } = self.prefilter.apply(&wide, values, flow.worker())?;
        let sound: Option<Vec<u32>> = (join.unmatched.as_ref())
            .map(|_| (0..batch.len() as u32).filter(|&row| !report.has_failed(row)).collect());
        report.deliver(flow, |row, fault| failure(join, self.step + 1, batch, row, fault))?;

        let usable = LinkValues { links: self.links(), columns: &columns }.usable();
        let mut batch = join.pruned(input, batch.clone());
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
        batch.columns.push(Arc::new(Column::constant(Value::Null, rows.len())));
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
            let parts = batches.drain(..).map(|(_, batch)| batch).collect();
            let mut batch = concat(parts, self.join.keeps_origins(), self.join.run.threads);
            batch.columns.resize(ordinals + 1, Arc::new(Column::constant(Value::Null, 0)));
            Arc::new(BuildTable::new(sorted(batch, self.order()), self.links()))
        };
        table.get_or_insert_with(build).clone()
    }

    /// Whether more than a few rows can match the same combination. If it has spilled, it must have been cut.
    pub fn has_common_key(&self) -> bool {
        match self.overflow() {
            Some(overflow) => overflow.has_common_key(),
            None => self.table().index.largest_group() > FEW_MATCHES,
        }
    }

    /// Leaves only these `rows` in the table, to which nothing else may still refer.
    pub fn keep_rows(&self, rows: &[u32]) {
        let table = &mut lock(&self.resident).table;
        let kept = table.take().map(|whole| whole.batch.take(rows));
        *table = kept.map(|batch| Arc::new(BuildTable::new(batch, self.links())));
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

/// `batch`, which has the columns of a build table, with ordinals that count from `first`.
fn numbered(mut batch: Batch, first: u64) -> Batch {
    let slot = ordinal_slot(&batch);
    batch.columns[slot.index()] = Arc::new(column_of_numbers(first..first + batch.len() as u64));
    batch
}

/// One batch that shares no text with `parts`. They are let go of column by column, on up to this many `threads`.
pub fn concat(mut parts: Vec<Batch>, keeps_origins: bool, threads: usize) -> Batch {
    let mut pieces = Vec::new();
    while let Some(last) = parts.iter_mut().map(|part| part.columns.pop()).collect::<Option<Vec<_>>>()
        && !last.is_empty()
    {
        pieces.push(Mutex::new(last));
    }
    pieces.reverse();
    // A column is there twice while it is copied, which at most a quarter of them may be.
    let columns = concurrently(&pieces, threads.min(pieces.len() / 4), |pieces| {
        let pieces = mem::take(&mut *lock(pieces));
        Arc::new(splice(&Vec::from_iter(pieces.iter().map(|column| (&**column, 0..column.len())))))
    });
    let picks = (0..).zip(&parts).flat_map(|(at, part)| (0..part.len() as u32).map(move |row| (at, row)));
    let carried = match parts.iter().all(|part| part.carried.is_empty()) {
        true => Carried::default(),
        false => Carried::gather(
            &parts.iter().map(|part| &part.carried).collect::<Vec<_>>(),
            &picks.collect::<Vec<_>>(),
        ),
    };
    let origins = match parts.as_slice() {
        _ if !keeps_origins => unknown_origins(parts.iter().map(Batch::len).sum()),
        [only] => only.origins.clone(),
        _ => parts.iter().flat_map(|part| part.origins.iter()).collect(),
    };
    Batch { columns, carried, origins }
}
