//! SQLite, PostgreSQL and MySQL behind the runtime's [`Database`].
//!
//! Each connection lives on a thread of its own. The database then works while the run prepares the next
//! rows, and a signal ends the run even while a statement waits for a lock.

mod arguments;
mod conform;
mod connect;
mod cursor;
mod dialect;
mod fetch;
mod gather;
mod iso;
mod key_log;
mod load;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod merge;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod postgres_array;
mod query;
mod session;
#[cfg(feature = "sqlite")]
mod sqlite;
mod state;
mod storage;
mod table;
mod worker;

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_engine::context::Argument;
use clinker_engine::database::{
    Access, CursorPosition, Database, Identity, Loading, OpenState, RowEncoder, Rows,
};
use clinker_formats::reader::{Block, Reader, Reading};
use clinker_plan::database::{Address, DatabaseSource, Described, Engine};
use clinker_plan::source::SourceColumn;

use self::arguments::Arguments;
use self::cursor::{NewRows, Survey};
use self::load::Command;
use self::session::{DbResult, Session};
use self::state::StateRows;
use self::worker::{Replies, Worker};

pub fn connect(
    address: &Address,
    access: Access,
    owner: &str,
    cancellation: &Cancellation,
) -> Result<Connection> {
    let (feature, is_built) = match address.engine() {
        Engine::Sqlite => ("sqlite", cfg!(feature = "sqlite")),
        Engine::Postgres => ("postgres", cfg!(feature = "postgres")),
        Engine::MySql => ("mysql", cfg!(feature = "mysql")),
    };
    if !is_built {
        return Err(crate::missing_feature(feature));
    }
    let (target, place) = (address.clone(), format!("{owner}: cannot open the database `{address}`"));
    let (worker, identity) = Worker::start(cancellation, move || {
        open(&target, access).map_err(|cause| RunError::unavailable(format!("{place}: {cause}")))
    })?;
    Ok(Connection {
        transaction: None,
        state: None,
        new_rows: None,
        worker,
        identity,
        engine: address.engine(),
        owner: owner.to_owned(),
    })
}

/// Connects, locks the state called `name` if `access` writes, and reads it. `None` if another run has the lock.
pub fn open_state(
    address: &Address,
    access: Access,
    name: &str,
    owner: &str,
    cancellation: &Cancellation,
) -> Result<Option<OpenState>> {
    let mut connection = match connect(address, access, owner, cancellation) {
        // A SQLite writer whose rows have outgrown its cache keeps even readers out.
        Err(error) if state::is_busy(&error.message) => return Ok(None),
        connection => connection?,
    };
    let (name, place) = (name.to_owned(), format!("{owner}: cannot read the state from `{address}`"));
    let open = move |session: &mut dyn Session, _: &dyn Fn(_) -> bool| {
        StateRows::open(session, &name, access).map_err(|cause| RunError::io(format!("{place}: {cause}")))
    };
    let Some((rows, bytes)) = connection.worker.submit(open).next()? else { return Ok(None) };
    connection.state = Some(rows);
    Ok(Some((Box::new(connection), bytes)))
}

fn open(address: &Address, access: Access) -> DbResult<(Box<dyn Session>, Identity)> {
    match address {
        #[cfg(feature = "sqlite")]
        Address::Sqlite(path, parameters) => sqlite::open(path.as_ref(), parameters, access),
        #[cfg(feature = "postgres")]
        Address::Server(server) if server.engine == Engine::Postgres => postgres::open(server, access),
        #[cfg(feature = "mysql")]
        Address::Server(server) => mysql::open(server, access),
        #[cfg(not(all(feature = "mysql", feature = "sqlite")))]
        _ => unreachable!("`connect` has checked the feature"),
    }
}

/// The [`Database`] of every engine.
pub struct Connection {
    /// Declared before `worker`, which waits for the rollback that dropping this sets off.
    transaction: Option<Transaction>,
    worker: Worker,
    /// The state that it has locked, until the transaction begins.
    state: Option<StateRows>,
    /// Present if its source has a cursor. `None` inside if that has nothing new.
    new_rows: Option<Option<Box<NewRows>>>,
    identity: Identity,
    engine: Engine,
    owner: String,
}

/// The run's end of [`load::run`].
struct Transaction {
    commands: SyncSender<Command>,
    /// One for each block of rows that was taken, and one for each other step.
    replies: Replies<Vec<String>>,
    unanswered: usize,
}

impl Connection {
    /// Returns once no more than `ahead` commands are unanswered.
    fn command(&mut self, command: Command, ahead: usize) -> Result<()> {
        let transaction = self.transaction.as_mut().expect("the transaction has begun");
        // If the transaction has failed, its last reply says why.
        transaction.commands.send(command).ok();
        transaction.unanswered += 1;
        while transaction.unanswered > ahead {
            transaction.replies.next()?;
            transaction.unanswered -= 1;
        }
        Ok(())
    }
}

/// How many blocks may wait for the database.
const AHEAD: usize = 4;

impl Database for Connection {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn backslash_escapes(&mut self) -> Result<bool> {
        let owner = self.owner.clone();
        let ask = move |session: &mut dyn Session, _: &dyn Fn(bool) -> bool| {
            let length = session::first_field(session, r"SELECT LENGTH('\\')");
            Ok(length.map_err(|cause| RunError::io(format!("{owner}: {cause}")))?.as_deref() == Some("1"))
        };
        self.worker.submit(ask).next()
    }

    fn bind(&mut self, arguments: &[Argument]) -> Result<()> {
        let arguments = Arguments(arguments.to_vec());
        let bind = move |session: &mut dyn Session, _: &dyn Fn(()) -> bool| {
            session.bind(arguments);
            Ok(())
        };
        self.worker.submit(bind).next()
    }

    fn describe(&mut self, source: &DatabaseSource) -> Result<Described> {
        let (source, owner) = (source.clone(), self.owner.clone());
        self.worker.submit(move |session, _| fetch::describe(session, &source, &owner)).next()
    }

    fn skip_loaded_rows(
        &mut self,
        source: &DatabaseSource,
        columns: &[SourceColumn],
        loaded: Option<CursorPosition>,
    ) -> Result<Option<Arc<OnceLock<CursorPosition>>>> {
        let (source, columns, owner) = (source.clone(), columns.to_vec(), self.owner.clone());
        let survey = move |session: &mut dyn Session, _: &dyn Fn(_) -> bool| match cursor::survey(
            session, &source, &columns, loaded,
        )
        .map_err(|cause| fetch::failure(&source, &owner, cause))?
        {
            Survey::Nothing => Ok(None),
            Survey::New(rows) => Ok(Some(rows)),
            unfit @ (Survey::NullCursor | Survey::StrayCursor) => {
                let cursor = source.cursor.map_or("", |slot| &columns[slot.index()].name);
                let (state, effect) = match unfit {
                    Survey::NullCursor => ("null", "no run can tell whether such a row is new"),
                    _ => ("not of its declared type", "it sorts last, so no later row would be new"),
                };
                Err(fetch::failure(&source, &owner, format!("a row's cursor `{cursor}` is {state}"))
                    .code("E406")
                    .help(format!("{effect}; mend the row, or leave it out with `where_condition`")))
            }
        };
        let rows = self.worker.submit(survey).next()?;
        Ok(self.new_rows.insert(rows).as_ref().map(|rows| rows.reached.clone()))
    }

    fn read<'a>(mut self: Box<Self>, source: &DatabaseSource, reading: Reading<'a>) -> Result<Reader<'a>> {
        let new_rows = match self.new_rows.take() {
            Some(None) => return Ok(Box::new(std::iter::empty())),
            rows => rows.flatten(),
        };
        new_rows.iter().flat_map(|rows| &rows.warning).for_each(|warning| reading.warn(warning));
        let (source, owner) = (source.clone(), self.owner.clone());
        let (columns, block_bytes) = (reading.source.columns.clone(), reading.block_bytes);
        let replies = self.worker.submit(move |session, reply| {
            let send = &mut |block| reply(Some(block));
            let read = match new_rows {
                Some(rows) => fetch::read_new(session, *rows, &columns, block_bytes, send),
                None => fetch::read(session, &source, &columns, block_bytes, send),
            };
            read.map(|()| None).map_err(|cause| fetch::failure(&source, &owner, cause))
        });
        // The connection closes with the last row, so that its locks are gone before any sink writes.
        let mut open = Some((replies, self));
        Ok(Box::new(std::iter::from_fn(move || {
            let Some(block) = open.as_ref()?.0.next().transpose() else {
                open = None;
                return None;
            };
            Some(block.map(|block| Box::new(move || Ok(block.records(reading))) as Block<'a>))
        })))
    }

    fn can_add_columns(&self) -> bool {
        self.engine != Engine::MySql
    }

    fn encoder(&self) -> Option<RowEncoder> {
        match self.engine {
            #[cfg(feature = "postgres")]
            Engine::Postgres => Some(postgres::encode),
            _ => None,
        }
    }

    fn begin(&mut self, sinks: Vec<Loading>) -> Result<Vec<String>> {
        let (commands, received) = sync_channel(AHEAD + 1);
        let state = self.state.take();
        let replies =
            self.worker.submit(move |session, reply| load::run(session, &sinks, state, &received, reply));
        self.transaction.insert(Transaction { commands, replies, unanswered: 0 }).replies.next()
    }

    fn write(&mut self, sink: usize, rows: Rows) -> Result<()> {
        self.command(Command::Write(sink, rows), AHEAD)
    }

    fn prepare(&mut self) -> Result<()> {
        self.command(Command::Prepare, 0)
    }

    fn states(&mut self) -> Result<Vec<(String, Vec<u8>)>> {
        let read = |session: &mut dyn Session, _: &dyn Fn(_) -> bool| {
            state::all(session)
                .map_err(|cause| RunError::io(format!("cannot read `_clinker_state`: {cause}")))
        };
        self.worker.submit(read).next()
    }

    fn store_state(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.command(Command::StoreState(bytes), 0)
    }

    fn commit(&mut self) -> Result<()> {
        let transaction = self.transaction.as_ref().expect("the transaction has begun");
        transaction.commands.send(Command::Commit).ok();
        transaction.replies.next_despite_signals().map(drop)
    }
}
