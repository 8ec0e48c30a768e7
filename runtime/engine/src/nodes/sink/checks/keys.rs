//! The `unique` and `references` checks. Both sort the keys, which spills, and then look at each run of equal ones.

use std::sync::Mutex;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::Sorter;
use clinker_columns::memory::wire::{Reader, put_cell, put_count};
use clinker_columns::sync::lock;
use clinker_formats::json_writer::cell_text;
use clinker_formats::writer::Encoded;
use clinker_plan::checks::Rule;
use clinker_plan::{Schema, Slot};
use clinker_semantics::order::write_key;
use clinker_semantics::text::excerpt;
use indexmap::IndexMap;

use super::{Judge, Offenders, names};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job};

/// The payload of a written key is a number of records, the ordinal of the first, and the key's values. That of a key
/// of the referenced node is empty.
pub(super) struct KeyJudge<'r> {
    rule: &'r Rule,
    columns: &'r [Slot],
    schema: &'r Schema,
    sorter: Sorter,
    scan: Mutex<Scan>,
}

/// The state of the pass over the sorted keys.
#[derive(Default)]
struct Scan {
    key: Vec<u8>,
    /// How many written records have that key, and what follows the count in the payload of the first.
    records: u64,
    first: Vec<u8>,
    is_referenced: bool,
    offenders: Offenders,
}

impl<'r> KeyJudge<'r> {
    pub fn new(run: &Run<'_>, rule: &'r Rule, columns: &'r [Slot], schema: &'r Schema) -> Self {
        Self { rule, columns, schema, sorter: Sorter::new(&run.memory), scan: Mutex::default() }
    }

    /// Sorts each key of `columns` that holds no null. `payload` is given its first row, and how many rows it stands for.
    fn push(
        &self,
        columns: &[&Column],
        flow: &Flow<'_>,
        payload: impl Fn(usize, u64, &mut Vec<u8>),
    ) -> Result<()> {
        let mut keys = Encoded::default();
        for row in 0..columns[0].len() {
            if !columns.iter().any(|column| column.is_null(row)) {
                columns.iter().for_each(|column| write_key(column.cell(row), &mut keys.bytes));
            }
            keys.end_row();
        }
        let (mut sorted, mut bytes) = (self.sorter.block(flow.worker(), flow.block()), Vec::new());
        let mut push = |(row, records): (usize, u64)| {
            bytes.clear();
            payload(row, records, &mut bytes);
            sorted.push(|key| key.extend_from_slice(keys.row(row)), &bytes)
        };
        let mut rows = (0..keys.len()).filter(|&row| !keys.row(row).is_empty());
        if let Rule::Unique(_) = self.rule {
            return rows.try_for_each(|row| push((row, 1)));
        }
        // Keys that refer to another node usually repeat, so each is sorted once for its batch.
        let mut distinct: IndexMap<&[u8], (usize, u64), foldhash::fast::RandomState> = IndexMap::default();
        rows.for_each(|row| distinct.entry(keys.row(row)).or_insert((row, 0)).1 += 1);
        distinct.into_values().try_for_each(push)
    }

    fn take(&self, scan: &mut Scan, key: &[u8], payload: &[u8]) {
        if key != scan.key {
            self.end_key(scan);
            key.clone_into(&mut scan.key);
        }
        if payload.is_empty() {
            scan.is_referenced = true;
            return;
        }
        let mut payload = Reader(payload);
        let records = payload.count();
        if scan.records == 0 {
            payload.0.clone_into(&mut scan.first);
        }
        scan.records += records;
    }

    /// Judges the key that the scan has had all the records of.
    fn end_key(&self, scan: &mut Scan) {
        let (records, is_referenced) =
            (std::mem::take(&mut scan.records), std::mem::take(&mut scan.is_referenced));
        let holds = match self.rule {
            Rule::Unique(_) => records < 2,
            _ => records == 0 || is_referenced,
        };
        if holds {
            return;
        }
        let mut first = Reader(&scan.first);
        scan.offenders.add(first.count(), records, || {
            let values: Vec<_> =
                self.columns.iter().map(|_| format!("`{}`", excerpt(&cell_text(&first.value())))).collect();
            if let [only] = &values[..] { only.clone() } else { format!("({})", values.join(", ")) }
        });
    }
}

impl Judge for KeyJudge<'_> {
    fn add(&self, written: &Batch, first: u64, flow: &Flow<'_>) -> Result<()> {
        let columns: Vec<_> = self.columns.iter().map(|&slot| &**written.column(slot)).collect();
        self.push(&columns, flow, |row, records, payload| {
            put_count(records, payload);
            put_count(first + row as u64, payload);
            columns.iter().for_each(|column| put_cell(column.cell(row), payload));
        })
    }

    fn add_referenced(&self, input: usize, batch: &Batch, flow: &Flow<'_>) -> Result<()> {
        match self.rule {
            Rule::References { input: own, node_columns, .. } if *own == input => self.push(
                &Vec::from_iter(node_columns.iter().map(|&slot| &**batch.column(slot))),
                flow,
                |_, _, _| {},
            ),
            _ => Ok(()),
        }
    }

    fn conclude(&self) -> Result<Option<Feed<'_>>> {
        Ok(Some(Box::new(self.sorter.finish()?.map(move |chunk| {
            let chunk = chunk?;
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let rows = chunk.load()?;
                flow.wait_turn()?;
                let scan = &mut *lock(&self.scan);
                rows.iter().for_each(|(key, payload)| self.take(scan, key, payload));
                Ok(())
            }) as Job<'_>)
        }))))
    }

    fn finding(&self) -> Option<String> {
        let (scan, columns) = (&mut *lock(&self.scan), names(self.columns, self.schema, ", "));
        self.end_key(scan);
        scan.offenders.finding(&match self.rule {
            Rule::References { node, .. } => format!("have a key {columns} that `{node}` lacks"),
            _ => format!("share their key {columns} with another"),
        })
    }
}
