//! Everything that a run does to one database, as one transaction: the save modes of all its sinks, and then
//! the rows of each sink in turn.
//!
//! The first sink streams. The rows of the others are spooled until the run's records have all moved, and so are
//! those of a merge, in which the last row may still win.

use std::sync::{Mutex, MutexGuard};

use clinker_columns::batch::{Batch, Carried, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::{Memory, Spool};
use clinker_columns::sync::lock;
use clinker_formats::writer::NamedColumns;
use clinker_plan::database::{ColumnType, Load};
use clinker_plan::{Name, NodeId, Type};
use indexmap::IndexMap;

use super::winners::Contest;
use super::{Database, Identity, Loading, RowEncoder, Rows};
use crate::committer::Committer;
use crate::context::{BlockId, Context};

pub struct Writes {
    identity: Identity,
    shown: String,
    /// What the session was started with, such as its search path.
    settings: String,
    database: Mutex<Box<dyn Database>>,
    sinks: Vec<SinkRows>,
    /// Whether the first sink is spooled too, and the transaction begins only at the end.
    waits: bool,
    /// Whether the transaction stores the state of an incremental load.
    pub holds_state: bool,
}

struct SinkRows {
    node: NodeId,
    loading: Loading,
    encoder: Option<RowEncoder>,
    spool: Spool,
    /// Present if only one row of each key is written.
    contest: Option<Contest>,
    /// The carried columns among the spooled rows, in the order in which they came.
    carried: Mutex<IndexMap<Name, ColumnType>>,
}

/// Takes the rows of one sink.
#[derive(Clone, Copy)]
pub struct Inlet<'a> {
    writes: &'a Writes,
    index: usize,
}

impl Writes {
    /// If the run also reads the database, a write could wait for ever on the lock of its own source.
    pub fn new(database: Box<dyn Database>, shown: String, settings: String, is_read: bool) -> Self {
        Self {
            identity: database.identity().clone(),
            shown,
            settings,
            database: Mutex::new(database),
            sinks: Vec::new(),
            waits: is_read,
            holds_state: false,
        }
    }

    /// Goes on with `database`, another connection to the same one, which has locked the state.
    pub fn use_connection(&mut self, database: Box<dyn Database>) {
        self.database = Mutex::new(database);
    }

    pub fn store_state(&self, bytes: Vec<u8>) -> Result<()> {
        lock(&self.database).store_state(bytes)
    }

    pub fn is_of(&self, identity: &Identity) -> bool {
        self.identity.server == identity.server && self.identity.database == identity.database
    }

    /// `widens` says whether the sink's records may carry further columns.
    pub fn add(
        &mut self,
        node: NodeId,
        loading: Loading,
        widens: bool,
        identity: &Identity,
        settings: &str,
        memory: &Memory,
    ) -> Result<()> {
        if identity.user != self.identity.user {
            let (first, second) = (&self.sinks[0].loading.owner, &loading.owner);
            let message = format!("{first} and {second} write `{}` as different users", self.shown);
            return Err(
                RunError::config(message).help("one transaction writes a database: give both the same user")
            );
        }
        if settings != self.settings {
            let (first, second) = (&self.sinks[0].loading.owner, &loading.owner);
            let message = format!(
                "{first} and {second} write `{}` with different `currentSchema` or `options`",
                self.shown
            );
            return Err(RunError::config(message).help(
                "one transaction writes a database: give both the same, and name each table as `schema.name`",
            ));
        }
        let database = lock(&self.database);
        let is_table = matches!(loading.sink.load, Load::Table(_));
        self.waits |= is_table && widens && (loading.columns.is_empty() || !database.can_add_columns());
        let encoder = database.encoder().filter(|_| is_table);
        self.sinks.push(SinkRows {
            node,
            contest: Contest::of(&loading, memory),
            loading,
            encoder,
            spool: Spool::new(memory),
            carried: Mutex::default(),
        });
        Ok(())
    }

    pub fn inlet(&self, node: NodeId) -> Option<Inlet<'_>> {
        self.sinks.iter().position(|sink| sink.node == node).map(|index| Inlet { writes: self, index })
    }

    fn begin(&self, context: &Context<'_>) -> Result<MutexGuard<'_, Box<dyn Database>>> {
        let loadings = self.sinks.iter().map(|sink| {
            let mut loading = sink.loading.clone();
            loading.columns.extend(lock(&sink.carried).clone());
            loading
        });
        let mut database = lock(&self.database);
        database.begin(loadings.collect())?.into_iter().for_each(|warning| context.log.warn(warning));
        Ok(database)
    }
}

impl Committer for Writes {
    /// Writes the rows that had to wait, and has the database check all that it can before a commit.
    fn prepare(&self, context: &Context<'_>) -> Result<()> {
        let mut database = if self.waits { self.begin(context)? } else { lock(&self.database) };
        for (index, sink) in self.sinks.iter().enumerate() {
            let mut winners = sink.contest.as_ref().map(|contest| contest.finish(context)).transpose()?;
            for spooled in sink.spool.drain() {
                context.check_cancelled()?;
                let mut batch = spooled.read()?;
                if let Some(rows) = winners.as_mut().map(|winners| winners.among_next(batch.len())) {
                    if rows.is_empty() {
                        continue;
                    }
                    batch = batch.keep(&rows);
                }
                let (table, origins) = sink.unspooled(batch);
                database.write(index, sink.rows(table, origins))?;
            }
        }
        database.prepare()
    }

    fn commit(&self) -> Result<()> {
        lock(&self.database).commit()
    }

    fn describe(&self) -> Option<String> {
        let sinks =
            self.sinks.iter().map(|sink| format!("{} ({})", sink.loading.owner, sink.loading.sink.load));
        Some(format!("`{}`: {}", self.shown, sinks.collect::<Vec<_>>().join(", ")))
    }
}

impl SinkRows {
    fn rows(&self, table: NamedColumns, origins: RowOrigins) -> Rows {
        Rows {
            encoded: self.encoder.map(|encode| encode(&table)).unwrap_or_default(),
            ..Rows::new(table, origins)
        }
    }

    fn spool(&self, block: BlockId, mut table: NamedColumns, origins: RowOrigins) -> Result<()> {
        self.contest.iter().try_for_each(|contest| contest.enter(&table, block))?;
        let carried = table.columns.split_off(self.loading.columns.len());
        let declared =
            |name: &Name| self.loading.sink.declared.get(name).copied().unwrap_or(Type::Any.into());
        let written = carried.iter().filter(|(name, _)| **name != *Rows::DELETES);
        lock(&self.carried).extend(written.map(|(name, _)| (name.clone(), declared(name))));
        let columns = table.columns.into_iter().map(|(_, column)| column).collect();
        self.spool.push(block.number, &Batch { columns, carried: Carried::Columns(carried), origins })
    }

    fn unspooled(&self, Batch { columns, carried, origins }: Batch) -> (NamedColumns, RowOrigins) {
        let Carried::Columns(carried) = carried else { unreachable!("a table's rows have the same columns") };
        let listed = self.loading.columns.iter().map(|(name, _)| name.clone()).zip(columns);
        (NamedColumns { columns: listed.chain(carried).collect(), len: origins.len() }, origins)
    }
}

impl Inlet<'_> {
    fn begins(self) -> bool {
        self.index == 0 && !self.writes.waits
    }

    fn streams(self) -> bool {
        self.begins() && self.writes.sinks[0].contest.is_none()
    }

    /// Called before any record moves.
    pub fn open(self, context: &Context<'_>) -> Result<()> {
        if self.begins() { self.writes.begin(context).map(drop) } else { Ok(()) }
    }

    /// Encodes the parts of a block at once, and writes them in its turn.
    pub fn send(
        self,
        parts: Vec<(NamedColumns, RowOrigins)>,
        block: BlockId,
        wait_turn: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let sink = &self.writes.sinks[self.index];
        if !self.streams() {
            wait_turn()?;
            return parts.into_iter().try_for_each(|(table, origins)| sink.spool(block, table, origins));
        }
        let parts: Vec<_> = parts.into_iter().map(|(table, origins)| sink.rows(table, origins)).collect();
        wait_turn()?;
        let mut database = lock(&self.writes.database);
        parts.into_iter().try_for_each(|rows| database.write(self.index, rows))
    }
}
