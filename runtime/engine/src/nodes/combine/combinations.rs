//! Rows of several inputs side by side, each as a position in a batch of its input.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use clinker_columns::batch::NO_ROW;
use clinker_columns::batch::{
    Batch, Carried, Column, Data, FileId, RowOrigin, View, column_of_numbers, null_columns, numbers,
};
use clinker_plan::{Cell, Map, Slot, Value};
use clinker_semantics::fault::Fault;

use super::Join;

/// A buffer of text that is larger than this is not in the cache, and is no block of input.
const CACHED_BYTES: usize = 2 << 20;

/// The cause of the fault that stands for the matches which a step has not tried in this round. It is never shown.
const CUT_SHORT: &str = "the search was cut short";

/// Joined rows. The combinations of one driver row are neighbours.
#[derive(Clone)]
pub struct Combinations {
    /// The driver, then each input joined so far.
    pub parts: Vec<Part>,
    /// The ordinal of each one's driver row.
    pub drivers: Vec<u64>,
    pub states: Vec<MatchState>,
    /// The fault of each combination that has failed, by position.
    pub faults: BTreeMap<u32, Box<Fault>>,
}

/// One input's row in each combination.
#[derive(Clone)]
pub struct Part {
    pub batch: Arc<Batch>,
    pub rows: Vec<u32>,
}

/// Whether a combination matched at every step, was padded with nulls, or failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchState {
    /// Every step so far has matched.
    Complete,
    Padded,
    /// `where` could not be evaluated.
    Failed,
    /// It has no driver row, only a row of the other input that none took.
    Unmatched,
}

/// What a step makes of some combinations: positions among them, each with a row of the step's table.
#[derive(Default)]
pub struct Pairs {
    pub lefts: Vec<u32>,
    pub rights: Vec<u32>,
    pub states: Vec<MatchState>,
    pub faults: BTreeMap<u32, Box<Fault>>,
}

impl Combinations {
    pub fn of_driver(batch: Batch, first_ordinal: u64) -> Self {
        let len = batch.len();
        Self {
            parts: vec![Part { batch: Arc::new(batch), rows: (0..len as u32).collect() }],
            drivers: (first_ordinal..first_ordinal + len as u64).collect(),
            states: vec![MatchState::Complete; len],
            faults: BTreeMap::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.drivers.len()
    }

    pub fn origin(&self, position: usize) -> RowOrigin {
        self.parts[0].batch.origins.get(self.parts[0].rows[position] as usize)
    }

    /// Whether the combination at `position` stands for others that have not been tried.
    pub fn is_cut_short(&self, position: u32) -> bool {
        self.faults.get(&position).is_some_and(|fault| fault.cause == CUT_SHORT)
    }

    pub fn extended(&self, pairs: Pairs, table: &Arc<Batch>) -> Self {
        let mut parts: Vec<Part> = self.parts.iter().map(|part| part.take(&pairs.lefts)).collect();
        parts.push(Part { batch: table.clone(), rows: pairs.rights });
        Self { parts, drivers: take(&self.drivers, &pairs.lefts), states: pairs.states, faults: pairs.faults }
    }

    pub fn take(&self, positions: &[u32]) -> Self {
        let fault = |(new, old): (u32, &u32)| Some((new, self.faults.get(old)?.clone()));
        Self {
            parts: self.parts.iter().map(|part| part.take(positions)).collect(),
            drivers: take(&self.drivers, positions),
            states: take(&self.states, positions),
            faults: (0..)
                .zip(if self.faults.is_empty() { &[] } else { positions })
                .filter_map(fault)
                .collect(),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        self.take(&(range.start as u32..range.end as u32).collect::<Vec<_>>())
    }

    /// The wide row, in which only the columns `read` have their values.
    pub fn wide(&self, join: &Join<'_>, read: &[Slot]) -> Batch {
        let mut columns = null_columns(join.combine.width(), self.len());
        read.iter().for_each(|&slot| columns[slot.index()] = self.column(join, slot));
        let Part { batch, rows } = &self.parts[0];
        let origins = if self.parts[0].is_whole() { batch.origins.clone() } else { batch.origins.take(rows) };
        Batch { columns, carried: Carried::default(), origins }
    }

    pub fn column(&self, join: &Join<'_>, wide: Slot) -> Arc<Column> {
        let (part, slot) = join.locate(wide);
        self.parts[part].column(slot.index())
    }

    /// The combinations as one batch to sort or spool: the driver's rows, then all else as further columns.
    pub fn flatten(&self, join: &Join<'_>) -> Batch {
        let mut flat = self.parts[0].batch.take(&self.parts[0].rows);
        flat.columns.truncate(join.schema(0).fields.len());
        for (index, part) in self.parts.iter().enumerate().skip(1) {
            flat.columns.extend((0..join.width(index)).map(|slot| part.column(slot)));
            let present = || part.rows.iter().map(|&row| (row != NO_ROW).then_some(row as usize));
            let origins = || present().map(|row| row.map(|row| part.batch.origins.get(row)));
            let file = |origin: RowOrigin| u64::from(origin.file.0) << 32 | u64::from(origin.view.0);
            let number = |number: Option<u64>| number.map_or(Cell::Null, |number| Cell::Int(number as i64));
            let carried = present().map(|row| {
                let row = row.filter(|_| !part.batch.carried.is_empty());
                Value::from(row.map(|row| part.batch.carried.fields(row).into_iter().collect::<Map>()))
            });
            flat.columns.extend([
                Arc::new(origins().map(|origin| number(origin.map(file))).collect()),
                Arc::new(origins().map(|origin| number(origin.map(|origin| origin.row))).collect()),
                Arc::new(carried.collect()),
            ]);
        }
        let outcomes = (0..).zip(&self.states).map(|(position, state)| match self.faults.get(&position) {
            Some(fault) => fault.to_value(),
            None => Value::Bool(*state == MatchState::Complete),
        });
        flat.columns.push(Arc::new(outcomes.collect()));
        flat.columns.push(Arc::new(column_of_numbers(self.drivers.iter().copied())));
        flat
    }

    /// The inverse of [`flatten`](Self::flatten).
    pub fn unflatten(mut flat: Batch, join: &Join<'_>) -> Self {
        let (len, rest) = (flat.len(), flat.columns.split_off(join.schema(0).fields.len()));
        let mut all = Self::of_driver(flat, 0);
        let (mut rest, [outcomes, drivers]) = rest.split_last_chunk().expect("they were flattened");
        while !rest.is_empty() {
            let width = join.width(all.parts.len());
            let (columns, [files, rows, carried]) = rest
                .split_off(..width + 3)
                .and_then(|own| own.split_last_chunk())
                .expect("they were flattened");
            let origins = numbers(files).into_iter().zip(numbers(rows)).map(|(file, row)| RowOrigin {
                view: View(file as u32),
                ..RowOrigin::new(FileId((file >> 32) as u32), row)
            });
            let fields = |row| match carried.cell(row) {
                Cell::Map(map) => map.iter().map(|(name, value)| (name.clone(), value.clone())).collect(),
                _ => Vec::new(),
            };
            let carried = match carried.data {
                Data::Constant(Value::Null, _) => Carried::default(),
                _ => Carried::from_rows((0..len).map(fields).collect()),
            };
            all.parts.push(Part {
                batch: Arc::new(Batch { columns: columns.to_vec(), carried, origins: origins.collect() }),
                rows: (0..len).map(|row| if files.is_null(row) { NO_ROW } else { row as u32 }).collect(),
            });
        }
        all.drivers = numbers(drivers);
        for (position, state) in all.states.iter_mut().enumerate() {
            *state = match outcomes.cell(position) {
                cell if let Some(mut fault) = Fault::from_cell(cell) => {
                    fault.blame.place = join.combine.site.place;
                    all.faults.insert(position as u32, fault);
                    MatchState::Failed
                }
                Cell::Bool(true) => MatchState::Complete,
                _ => MatchState::Padded,
            };
        }
        all
    }
}

impl Pairs {
    /// Adds a pair that stands for the further matches of `left`, the first of which is `right` if that is known.
    pub fn cut_short(&mut self, left: u32, right: u32) {
        self.faults.insert(self.lefts.len() as u32, Fault::new(CUT_SHORT));
        self.lefts.push(left);
        self.rights.push(right);
    }

    /// Drops the pairs that have no row of the table, but for the last, so that some pair is left.
    /// It is for pairs that have no states or faults yet.
    pub fn drop_misses(&mut self) {
        let (len, mut kept) = (self.lefts.len(), 0);
        for at in 0..len {
            (self.lefts[kept], self.rights[kept]) = (self.lefts[at], self.rights[at]);
            kept += usize::from((self.rights[at] != NO_ROW) | (at + 1 == len));
        }
        self.lefts.truncate(kept);
        self.rights.truncate(kept);
    }
}

impl Part {
    fn take(&self, positions: &[u32]) -> Self {
        Self { batch: self.batch.clone(), rows: take(&self.rows, positions) }
    }

    /// This input's rows, without the padding.
    pub fn present(&self) -> Vec<u32> {
        self.rows.iter().copied().filter(|&row| row != NO_ROW).collect()
    }

    /// Whether it is all of its batch, in order.
    pub fn is_whole(&self) -> bool {
        self.rows.len() == self.batch.len()
            && (0..).zip(&self.rows).fold(0, |differences, (at, row)| differences | (at ^ row)) == 0
    }

    fn column(&self, slot: usize) -> Arc<Column> {
        let whole = &self.batch.columns[slot];
        if self.is_whole() {
            return whole.clone();
        }
        let mut column = whole.take_or_null(&self.rows);
        if let Data::String(texts) = &mut column.data
            && texts.buffer.padded().len() > CACHED_BYTES
        {
            texts.gather();
        }
        Arc::new(column)
    }
}

fn take<T: Copy>(values: &[T], positions: &[u32]) -> Vec<T> {
    positions.iter().map(|&position| values[position as usize]).collect()
}
