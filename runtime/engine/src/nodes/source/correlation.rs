//! A source's `correlation_key`: its records are sorted by the key, and each run of equal keys gets a number.
//!
//! A record that has failed its types goes through the sort too, as a key and a failure, to learn its number.

use std::iter;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Column, column_of_numbers};
use clinker_columns::error::Result;
use clinker_columns::order::KeyEncoder;
use clinker_columns::sync::lock;
use clinker_plan::schema::SortKey;
use clinker_plan::source::Correlation;
use clinker_plan::{Cell, Node, NodeId, Slot, Value, hidden};

use crate::dead_letters::Failure;
use crate::eval::{Report, Selection};
use crate::failures::group_number;
use crate::grouping::{Keys, Ordered, screen_keys};
use crate::run::Run;
use crate::scheduler::{Feed, Flow};

/// A record that failed its types, and its key if that could be read.
pub struct KeyedFailure {
    pub key: Option<Vec<Value>>,
    pub failure: Failure,
}

/// Sorts a source's records by their correlation key, and numbers the groups.
pub struct Correlator<'r> {
    run: &'r Run<'r>,
    id: NodeId,
    node: &'r Node,
    key: &'r [Slot],
    order: &'r [SortKey],
    /// Each record as it was read, then a column that is null or has its failure.
    sorted: Ordered,
    /// The key of the latest record that was sent, and how many groups there have been.
    latest: Mutex<(Vec<u8>, u64)>,
}

impl<'r> Correlator<'r> {
    pub fn new(
        run: &'r Run<'r>,
        id: NodeId,
        node: &'r Node,
        Correlation { key, order }: &'r Correlation,
    ) -> Self {
        Self { run, id, node, key, order, sorted: Ordered::new(&run.memory), latest: Mutex::default() }
    }

    pub fn hold(&self, mut batch: Batch, failed_rows: Vec<KeyedFailure>, flow: &mut Flow<'_>) -> Result<()> {
        self.hold_failed_rows(failed_rows, batch.columns.len(), flow)?;
        let (all, mut report) = (Selection::all(batch.len()), Report::default());
        screen_keys(&batch, &self.node.schema, self.key, &all, self.node.place, &mut report);
        let valid = all.without_failed(&report);
        if !report.faults.is_empty() {
            let whole = self.with_copies(batch.clone(), Column::constant(Value::Null, batch.len()));
            report.deliver(flow, |row, fault| {
                let record = Some(whole.record(&self.node.schema, row));
                Failure::of_fault(fault, self.run.plan, &"source".into(), whole.origins.get(row), record)
            })?;
        }
        batch.columns.push(Arc::new(Column::constant(Value::Null, batch.len())));
        self.push(&batch.keep(&valid), flow)
    }

    fn hold_failed_rows(
        &self,
        failed_rows: Vec<KeyedFailure>,
        width: usize,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        let (mut keys, mut origins, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for KeyedFailure { key, mut failure } in failed_rows {
            if let Some(record) = &mut failure.record {
                let names =
                    self.node.schema.fields[width..][..self.key.len()].iter().map(|field| field.name.clone());
                let values = key.iter().flatten().cloned().chain(iter::repeat(Value::Null));
                let at = self.node.schema.visible().count().min(record.len());
                record.splice(at..at, names.zip(values));
            }
            let Some(key) = key else {
                flow.reject(failure)?;
                continue;
            };
            keys.push(key);
            origins.push(failure.origin);
            failures.push(to_text(&failure));
        }
        let nulls = Arc::new(Column::constant(Value::Null, keys.len()));
        let mut columns = vec![nulls; width];
        for (at, slot) in self.key.iter().enumerate() {
            columns[slot.index()] = Arc::new(keys.iter().map(|key| Cell::from(&key[at])).collect());
        }
        columns.push(Arc::new(failures.iter().map(|text| Cell::String(text)).collect()));
        self.push(
            &Batch { columns, carried: Carried::default(), origins: origins.into_iter().collect() },
            flow,
        )
    }

    fn push(&self, batch: &Batch, flow: &Flow<'_>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let compared = self.compared(batch);
        let encoder = KeyEncoder::new(self.order, &compared);
        self.sorted.push_keyed(batch, flow, |row, key| encoder.write(row, key))
    }

    pub fn release(&self) -> Result<Feed<'_>> {
        self.sorted.feed(move |batch, flow| self.send(batch, flow))
    }

    fn send(&self, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let failures = batch.columns.pop().expect("a held record has a column for its failure");
        let (groups, mut valid) = (self.number(&batch, flow)?, Vec::with_capacity(batch.len()));
        for row in 0..batch.len() {
            let Cell::String(text) = failures.cell(row) else {
                valid.push(row as u32);
                continue;
            };
            let mut failure = from_text(text);
            failure.record.get_or_insert_default().insert(0, (hidden::GROUPS.into(), groups.value(row)));
            flow.reject(failure)?;
        }
        flow.send(0, self.with_copies(batch, groups).keep(&valid))
    }

    /// The group of each record. One whose key is all null is alone in its own.
    fn number(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<Column> {
        let compared = self.compared(batch);
        let keys = Keys::of_slots(&compared, self.key.iter().copied());
        flow.wait_turn()?;
        let mut latest = lock(&self.latest);
        let (before, count) = &mut *latest;
        let numbers = column_of_numbers((0..batch.len()).map(|row| {
            let previous = row.checked_sub(1).map_or(&before[..], |previous| keys.get(previous));
            let is_blank = self.key.iter().all(|&slot| compared.column(slot).is_null(row));
            *count += u64::from(is_blank || keys.get(row) != previous);
            group_number(self.id, *count)
        }));
        keys.get(batch.len() - 1).clone_into(before);
        drop(latest);
        flow.end_turn();
        Ok(numbers)
    }

    /// `batch` with null for each empty text in its key.
    fn compared(&self, batch: &Batch) -> Batch {
        let mut compared = batch.clone();
        for &slot in self.key {
            let column = batch.column(slot);
            let is_empty = |row| matches!(column.cell(row), Cell::String(""));
            if (0..batch.len()).any(is_empty) {
                let cells =
                    (0..batch.len()).map(|row| if is_empty(row) { Cell::Null } else { column.cell(row) });
                compared.columns[slot.index()] = Arc::new(cells.collect());
            }
        }
        compared
    }

    fn with_copies(&self, mut batch: Batch, groups: Column) -> Batch {
        let copies: Vec<_> = self.key.iter().map(|&slot| batch.column(slot).clone()).collect();
        batch.columns.extend(copies.into_iter().chain([Arc::new(groups)]));
        batch
    }
}

/// A column holds text but no bytes, so each byte becomes the character of its number.
fn to_text(failure: &Failure) -> String {
    let mut bytes = Vec::new();
    failure.put(&mut bytes);
    bytes.into_iter().map(char::from).collect()
}

fn from_text(text: &str) -> Failure {
    Failure::read(&text.chars().map(|character| character as u8).collect::<Vec<_>>())
}
