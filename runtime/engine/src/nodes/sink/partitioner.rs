//! Finds the partition of each record.
//!
//! A partitioned sink sorts its records by partition first, so it writes one partition at a time whatever their order.

use std::path::is_separator;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use clinker_columns::batch::Batch;
use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_columns::memory::wire::put_cell;
use clinker_formats::writer::Encoded;
use clinker_plan::partition::{
    NULL_VALUE, PartitionColumn, PartitionNaming, PartitionPart, Partitioning, escape,
};
use clinker_plan::{Cell, Value};
use clinker_semantics::dialect;
use clinker_semantics::text::excerpt;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::records::OutputId;

/// The longest name that common file systems take.
const LONGEST_NAME: usize = 255;

/// The partitions that one sink has met, which all its workers share.
pub struct Partitioner<'r> {
    partitioning: &'r Partitioning,
    owner: String,
    /// How many bytes start the path of every partition, and so need no sorting.
    shared_len: usize,
    known: RwLock<Partitions>,
}

#[derive(Default)]
struct Partitions {
    /// By the encoded values. Several sets of them may have one folder.
    ids: HashMap<Box<[u8]>, OutputId>,
    /// By id: the path of the folder, with a slash at its end. Timing decides the ids, so they order nothing.
    folders: IndexSet<Box<str>, foldhash::fast::RandomState>,
    /// By column: whether empty text has gone into the folder of nulls.
    had_empty_text: Vec<bool>,
}

impl<'r> Partitioner<'r> {
    pub fn new(partitioning: &'r Partitioning, owner: String) -> Self {
        let mut first_name = String::new();
        if partitioning.naming == PartitionNaming::Hive {
            escape(&partitioning.columns[0].name, &mut first_name);
            first_name.push('=');
        }
        let known =
            Partitions { had_empty_text: vec![false; partitioning.columns.len()], ..Partitions::default() };
        Self { partitioning, owner, shared_len: first_name.len(), known: RwLock::new(known) }
    }

    /// The partition of each row, and the start of its sort key.
    pub fn assign(&self, batch: &Batch) -> Result<(Vec<OutputId>, Encoded)> {
        let columns: Vec<_> =
            self.partitioning.columns.iter().map(|column| batch.column(column.slot)).collect();
        let (mut ids, mut keys, mut values) =
            (Vec::with_capacity(batch.len()), Encoded::default(), Vec::new());
        let mut known = self.known();
        for row in 0..batch.len() {
            values.clear();
            columns.iter().for_each(|column| put_cell(column.cell(row), &mut values));
            let id = match known.ids.get(&values[..]) {
                Some(&id) => id,
                None => {
                    drop(known);
                    let id =
                        self.add(&values, &Vec::from_iter(columns.iter().map(|column| column.cell(row))))?;
                    known = self.known();
                    id
                }
            };
            ids.push(id);
            // No path holds a NUL, so no key is a prefix of another.
            keys.bytes.extend_from_slice(&known.folders[id.0 as usize].as_bytes()[self.shared_len..]);
            keys.bytes.push(0);
            keys.end_row();
        }
        Ok((ids, keys))
    }

    /// The path of a partition's folder, with a slash at its end.
    pub fn folder(&self, id: OutputId) -> String {
        self.known().folders[id.0 as usize].to_string()
    }

    /// Warns of each column whose empty text will be read back as null.
    pub fn advise(&self, log: Log) {
        let known = self.known();
        for (column, _) in
            self.partitioning.columns.iter().zip(&known.had_empty_text).filter(|(_, had)| **had)
        {
            let (owner, name) = (&self.owner, &column.name);
            log.warn_with_code(
                "W420",
                format_args!(
                    "{owner}: the partition column `{name}` held empty text, which shares the folder of null, \
                     `{NULL_VALUE}`; to keep them apart, emit another text in its place"
                ),
            );
        }
    }

    /// The error for a sink that has no known column left, if a record carries none either.
    pub fn no_column_left(&self) -> RunError {
        RunError::config(format!("{}: `partition_by` leaves a record no column for its file", self.owner))
            .code("E420")
            .help("partition by fewer columns")
    }

    fn known(&self) -> RwLockReadGuard<'_, Partitions> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Registers the partition of `cells`, whose encoding is `values`.
    #[cold]
    fn add(&self, values: &[u8], cells: &[Cell<'_>]) -> Result<OutputId> {
        let (Partitioning { columns, naming, limit }, owner) = (self.partitioning, &self.owner);
        let folder = match naming {
            PartitionNaming::Hive => hive_path(columns, cells),
            PartitionNaming::Template(parts) => template_path(parts, columns, cells),
        };
        if let Some(name) = folder.split('/').find(|name| name.len() > LONGEST_NAME) {
            let (start, len) = (excerpt(name), name.len());
            let message = format!(
                "{owner}: the folder `{start}` has a name of {len} bytes, and the limit is {LONGEST_NAME}"
            );
            return Err(RunError::io(message)
                .code("E421")
                .help("partition by a shorter value, such as a hash of this one"));
        }
        let known = &mut *self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.folders.len() as u64 == *limit && !known.folders.contains(&*folder) {
            let message =
                format!("{owner}: the records have more partitions than `max_partitions`, which is {limit}");
            return Err(RunError::io(message)
                .code("E421")
                .help("partition by a coarser column, or raise `max_partitions`"));
        }
        for (had_empty_text, cell) in known.had_empty_text.iter_mut().zip(cells) {
            *had_empty_text |= matches!((naming, cell), (PartitionNaming::Hive, Cell::String("")));
        }
        let id = OutputId(known.folders.insert_full(folder.into()).0 as u32);
        known.ids.insert(values.into(), id);
        Ok(id)
    }
}

fn hive_path(columns: &[PartitionColumn], cells: &[Cell<'_>]) -> String {
    let mut path = String::new();
    for (column, &cell) in columns.iter().zip(cells) {
        escape(&column.name, &mut path);
        path.push('=');
        match cell {
            Cell::Null | Cell::String("") => path.push_str(NULL_VALUE),
            Cell::String(NULL_VALUE) => path.extend(["%5F", &NULL_VALUE[1..]]),
            other => escape(&Value::from(other).to_string(), &mut path),
        }
        path.push('/');
    }
    path
}

/// A value stays within one component of the path, and no component leads anywhere but down.
fn template_path(parts: &[PartitionPart], columns: &[PartitionColumn], cells: &[Cell<'_>]) -> String {
    let mut path = String::new();
    for part in parts {
        match *part {
            PartitionPart::Text(ref text) => path.push_str(text),
            PartitionPart::Value(index) => {
                let mut shown = Vec::new();
                dialect::text::shown(&mut shown, cells[index], &columns[index].ty);
                for character in String::from_utf8_lossy(&shown).chars() {
                    match character {
                        _ if matches!(character, '%' | '\0') || is_separator(character) => {
                            escape(character.encode_utf8(&mut [0; 4]), &mut path)
                        }
                        _ => path.push(character),
                    }
                }
            }
        }
    }
    let components = path.split('/').map(|component| match component {
        "" => NULL_VALUE,
        "." => "%2E",
        ".." => "%2E.",
        other => other,
    });
    components.flat_map(|component| [component, "/"]).collect()
}
