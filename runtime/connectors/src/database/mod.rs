//! SQLite, PostgreSQL and MySQL behind the runtime's [`Database`].
//!
//! Each connection lives on a thread of its own. The database then works while the run prepares the next
//! rows, and a signal ends the run even while a statement waits for a lock.

mod arguments;
mod conform;
mod connect;
mod dialect;
mod fetch;
mod gather;
mod iso;
mod key_log;
mod load;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod postgres_array;
mod query;
mod session;
#[cfg(feature = "sqlite")]
mod sqlite;
mod storage;
mod table;
mod worker;

use std::sync::mpsc::{SyncSender, sync_channel};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_engine::context::Argument;
use clinker_engine::database::{Access, Database, Identity, Loading, RowEncoder, Rows};
use clinker_formats::reader::{Block, Reader, Reading};
use clinker_plan::database::{Address, DatabaseSource, Described, Engine};

use self::arguments::Arguments;
use self::load::Command;
use self::session::{DbResult, Session};
use self::worker::{Replies, Worker};

pub fn connect(
    address: &Address,
    access: Access,
    owner: &str,
    cancellation: &Cancellation,
) -> Result<Box<dyn Database>> {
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
    Ok(Box::new(Connection {
        transaction: None,
        worker,
        identity,
        engine: address.engine(),
        owner: owner.to_owned(),
    }))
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

struct Connection {
    /// Declared before `worker`, which waits for the rollback that dropping this sets off.
    transaction: Option<Transaction>,
    worker: Worker,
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

    fn read<'a>(self: Box<Self>, source: &DatabaseSource, reading: Reading<'a>) -> Result<Reader<'a>> {
        let (source, owner) = (source.clone(), self.owner.clone());
        let (columns, block_bytes) = (reading.source.columns.clone(), reading.block_bytes);
        let replies = self.worker.submit(move |session, reply| {
            fetch::read(session, &source, &owner, &columns, block_bytes, &mut |block| reply(Some(block)))
                .map(|()| None)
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
        let replies = self.worker.submit(move |session, reply| load::run(session, &sinks, &received, reply));
        self.transaction.insert(Transaction { commands, replies, unanswered: 0 }).replies.next()
    }

    fn write(&mut self, sink: usize, rows: Rows) -> Result<()> {
        self.command(Command::Write(sink, rows), AHEAD)
    }

    fn prepare(&mut self) -> Result<()> {
        self.command(Command::Prepare, 0)
    }

    fn commit(&mut self) -> Result<()> {
        let transaction = self.transaction.as_ref().expect("the transaction has begun");
        transaction.commands.send(Command::Commit).ok();
        transaction.replies.next_despite_signals().map(drop)
    }
}
