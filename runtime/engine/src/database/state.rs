//! The database that holds the state of an incremental load, and the sources that read by a cursor.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::NodeId;
use clinker_plan::database::{Address, Connection};
use clinker_plan::source::Source;

use super::locate::Locator;
use super::{Access, CursorPosition, Databases, owner, sinks};
use crate::context::Context;

/// The error for a state, kept in `place`, whose lock another run has.
pub fn state_is_busy(name: &str, place: &str) -> RunError {
    RunError::transient(format!("the state `{name}`, in {place}, is locked by another run"))
        .code("E407")
        .help("nothing has changed; run again when that one has ended")
}

impl Databases {
    /// Reads the state called `name`, if it is stored, and says where it is. For [`Access::Write`] it is locked first,
    /// and the connection is kept for the sinks.
    pub(crate) fn open_state(
        &mut self,
        context: &Context<'_>,
        connection: &Connection,
        name: &str,
        access: Access,
    ) -> Result<(Option<Vec<u8>>, String)> {
        let options = context.options;
        let sink = sinks(context).into_iter().find(|(.., target)| target.connection == *connection);
        let owner = sink.map_or("the state".to_owned(), |(_, node, ..)| owner(node));
        let address = match sink.and_then(|(id, ..)| self.addresses.get(&id)) {
            Some(address) => address.clone(),
            None => Locator::new(options).locate(connection, access, &owner)?,
        };
        let place = format!("the table `_clinker_state` of `{address}`");
        if access == Access::Read && matches!(&address, Address::Sqlite(path, _) if !Path::new(path).exists())
        {
            return Ok((None, place));
        }
        let opened =
            options.connectors()?.open_state(&address, access, name, &owner, &options.cancellation)?;
        let (database, bytes) = opened.ok_or_else(|| state_is_busy(name, &place))?;
        *lock(&self.locked) = (access == Access::Write).then_some(database);
        Ok((bytes, place))
    }

    /// All states of the database in which the run has just locked its own, if it has.
    pub(crate) fn states(&self) -> Result<Vec<(String, Vec<u8>)>> {
        lock(&self.locked).as_mut().map_or(Ok(Vec::new()), |database| database.states())
    }

    /// Adds the state to the transaction of the database that holds it, which has been prepared.
    pub(crate) fn store_state(&self, bytes: Vec<u8>) -> Result<()> {
        self.written
            .iter()
            .find(|writes| writes.holds_state)
            .expect("a fed sink writes the state's database")
            .store_state(bytes)
    }

    /// Stores the state in a transaction that has no rows.
    pub(crate) fn commit_state_alone(&self, bytes: Vec<u8>) -> Result<()> {
        let mut database = lock(&self.locked).take().expect("the state is locked");
        database.begin(Vec::new())?;
        database.store_state(bytes)?;
        database.commit()
    }

    /// Has the source `id` read only the rows that are new since `loaded`. If there are any, it returns where the
    /// cursor will stand once they are read.
    pub(crate) fn skip_loaded_rows(
        &self,
        id: NodeId,
        source: &Source,
        loaded: Option<CursorPosition>,
    ) -> Result<Option<Arc<OnceLock<CursorPosition>>>> {
        let mut sources = lock(&self.sources);
        let (database, rows) = sources.get_mut(&id).expect("a source is connected before it is read");
        database.skip_loaded_rows(rows, &source.columns, loaded)
    }
}
