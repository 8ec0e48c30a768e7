//! Finds two input keys that differ, but that the table's index takes for one.
//!
//! The keys go to a temporary table, each with a hash of its spelling. The database then groups them as the index
//! does, so that we need to know no collation and to hold no key in memory.

use std::hash::BuildHasher;
use std::sync::Arc;

use clinker_columns::batch::Data;
use clinker_engine::database::Rows;
use clinker_formats::writer::NamedColumns;
use clinker_plan::Name;
use clinker_plan::database::{Engine, TableName};
use clinker_semantics::text::excerpt;
use foldhash::quality::FixedState;

use super::dialect::{self, joined};
use super::session::{DbResult, Insert, KeyPart, Session, TableColumn, TableDefinition, first_field, listed};
use super::storage::text_of;

const HASH: &str = "clinker spelling";

/// A table that logs the keys written, to find distinct keys that the database treats as equal.
pub struct KeyLog {
    /// The log's table. It has the columns of `parts`, and then the hash.
    pub table: TableName,
    pub parts: Vec<KeyPart>,
}

impl KeyLog {
    /// `sink` tells it from the other logs of the transaction.
    pub fn create(
        session: &mut dyn Session,
        of: &TableName,
        parts: &[KeyPart],
        sink: usize,
    ) -> DbResult<Self> {
        let (engine, name) = (session.engine(), format!("_clinker_keys_{sink}"));
        let table = if engine == Engine::MySql { of.sibling(&name) } else { TableName::parse(&name)? };
        let sql = format!(
            "CREATE TEMPORARY TABLE {} AS SELECT {}, {} AS {} FROM {} LIMIT 0",
            dialect::table(engine, &table),
            dialect::names(engine, parts.iter().map(|part| &part.name)),
            i64::MAX,
            dialect::name(engine, HASH),
            dialect::table(engine, of)
        );
        session.execute(&sql).map_err(|cause| {
            format!("its collation can merge keys, and checking for that takes a temporary table: {cause}")
        })?;
        Ok(Self { table, parts: parts.to_vec() })
    }

    /// Adds the keys of rows that `insert` is about to write.
    pub fn record(&self, session: &mut dyn Session, insert: &Insert<'_>, rows: &Rows) -> DbResult<()> {
        let (mut hashes, mut buffer) = (vec![0_i64; rows.table.len], Vec::new());
        for (&column, _) in insert.key.iter().zip(&self.parts).filter(|(_, part)| part.merges) {
            for (row, hash) in hashes.iter_mut().enumerate() {
                let text = text_of(rows.table.columns[column].1.cell(row), &mut buffer);
                *hash = FixedState::default().hash_one((*hash, text)) as i64;
            }
        }
        let hash = TableColumn::from(Name::from(HASH));
        let keys = insert.key.iter().map(|&column| rows.table.columns[column].clone());
        let columns = keys.chain([(hash.name.clone(), Arc::new(Data::Int(hashes).into()))]).collect();
        let keys = Rows::new(NamedColumns { columns, len: rows.table.len }, rows.origins.clone());
        // The log takes the keys unchecked.
        let target = |&column: &usize| TableColumn { read_back_test: None, ..insert.columns[column].clone() };
        let targets: Vec<_> = insert.key.iter().map(target).chain([hash]).collect();
        let insert = Insert {
            table: &self.table,
            definition: &TableDefinition::default(),
            columns: targets.iter().collect(),
            key: &[],
            key_parts: &[],
            upserts: false,
            merging: None,
            key_log: None,
        };
        session.load(&insert, &mut std::iter::once(Ok(keys)))
    }

    /// Fails if the database took two distinct keys for one.
    pub fn refuse_merged(&self, session: &mut dyn Session) -> DbResult<()> {
        let engine = session.engine();
        let merging = self.parts.iter().filter(|part| part.merges).map(|part| &part.name);
        let sql = format!(
            "SELECT MIN({}) FROM {} GROUP BY {} HAVING MIN({hash}) <> MAX({hash}) LIMIT 1",
            dialect::names(engine, merging.clone().take(1)),
            dialect::table(engine, &self.table),
            joined(&self.parts, ", ", |part| part.compared(engine)),
            hash = dialect::name(engine, HASH),
        );
        first_field(session, &sql)?.map_or(Ok(()), |key| {
            Err(format!(
                "the input spells the key `{}` in more than one way, and the type or collation of {} would merge those rows; give them one spelling first, or make it a `varchar` with a binary collation",
                excerpt(&key),
                listed(merging)
            ))
        })
    }
}
