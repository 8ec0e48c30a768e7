//! The table `_clinker_state`, which holds the states of incremental loads, and the lock of each.
//!
//! A state may be larger than a server's packet, so it is cut into numbered parts, one to a row.

use std::thread::sleep;
use std::time::Duration;

use clinker_engine::database::Access;
use clinker_plan::database::{Engine, TableName};

use super::dialect;
use super::session::{DbResult, Field, Session, first_field};

const TABLE: &str = "_clinker_state";
const PART_BYTES: usize = 256 << 10;
/// A server takes a moment to notice that the holder of a lock has died.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// One state's rows of the table.
pub struct StateRows {
    /// With its schema, which the user's own SQL may go on to change for the session.
    table: TableName,
    table_exists: bool,
    /// The state's name, as a literal.
    name: String,
    parts: usize,
}

/// Whether `cause` says that SQLite has waited in vain for another connection.
pub fn is_busy(cause: &str) -> bool {
    cause.ends_with("database is locked")
}

impl StateRows {
    /// Locks the state called `name` if `access` writes, and reads it. `None` if another run has the lock.
    pub fn open(
        session: &mut dyn Session,
        name: &str,
        access: Access,
    ) -> DbResult<Option<(Self, Option<Vec<u8>>)>> {
        let (engine, table) = (session.engine(), locate(session)?);
        if access == Access::Write && !lock(session, &format!("{table}\0{name}"))? {
            return Ok(None);
        }
        let (table_exists, name) =
            (session.definition(&table)?.is_some(), dialect::text_literal(engine, name));
        let (bytes, parts) = if table_exists { content(session, &table, &name)? } else { (Vec::new(), 0) };
        Ok(Some((Self { table, table_exists, name, parts }, (parts > 0).then_some(bytes))))
    }

    /// Creates the table if it is missing. On MySQL that commits, so there it must come before the transaction.
    pub fn create_table(&mut self, session: &mut dyn Session) -> DbResult<()> {
        if std::mem::replace(&mut self.table_exists, true) {
            return Ok(());
        }
        let engine = session.engine();
        if engine == Engine::Postgres {
            // `IF NOT EXISTS` does not see a table that the open transaction of another state has made.
            session.execute(&format!(
                "SELECT pg_advisory_xact_lock({})",
                lock_number(&self.table.to_string())
            ))?;
        }
        let (name, content, options) = match engine {
            Engine::MySql => (
                "varchar(255)",
                "mediumtext",
                " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin",
            ),
            Engine::Sqlite | Engine::Postgres => ("text", "text", ""),
        };
        session.execute(&format!(
            "CREATE TABLE IF NOT EXISTS {} (name {name} NOT NULL, part integer NOT NULL, content {content} NOT NULL, \
             PRIMARY KEY (name, part)){options}",
            dialect::table(engine, &self.table)
        ))
    }

    /// Each row is reached by its whole key, so that MySQL locks no gap in which another state would insert.
    pub fn store(&mut self, session: &mut dyn Session, bytes: &[u8]) -> DbResult<()> {
        self.create_table(session)?;
        let (engine, name) = (session.engine(), &self.name);
        let (table, mut part) = (dialect::table(engine, &self.table), 0);
        let mut rest = str::from_utf8(bytes).map_err(|cause| cause.to_string())?;
        while !rest.is_empty() {
            let (content, after) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
            let content = dialect::text_literal(engine, content);
            session.execute(&match part < self.parts {
                true => {
                    format!("UPDATE {table} SET content = {content} WHERE name = {name} AND part = {part}")
                }
                false => {
                    format!("INSERT INTO {table} (name, part, content) VALUES ({name}, {part}, {content})")
                }
            })?;
            (rest, part) = (after, part + 1);
        }
        (part..self.parts).try_for_each(|part| {
            session.execute(&format!("DELETE FROM {table} WHERE name = {name} AND part = {part}"))
        })
    }
}

/// The state whose `name` is this literal, and how many parts it has.
fn content(session: &mut dyn Session, table: &TableName, name: &str) -> DbResult<(Vec<u8>, usize)> {
    let sql = format!(
        "SELECT content FROM {} WHERE name = {name} ORDER BY part",
        dialect::table(session.engine(), table)
    );
    let (mut bytes, mut parts) = (Vec::new(), 0);
    session.fetch(&sql, &mut |_, field| {
        if let Field::Text(part) | Field::Binary(part) = field {
            bytes.extend_from_slice(part);
        }
        parts += 1;
        true
    })?;
    Ok((bytes, parts))
}

/// The name and the content of every state in the database.
pub fn all(session: &mut dyn Session) -> DbResult<Vec<(String, Vec<u8>)>> {
    let (engine, table, mut names) = (session.engine(), locate(session)?, Vec::new());
    if session.definition(&table)?.is_some() {
        let sql = format!("SELECT name FROM {} WHERE part = 0 ORDER BY name", dialect::table(engine, &table));
        session.fetch(&sql, &mut |_, field| {
            if let Field::Text(name) | Field::Binary(name) = field {
                names.push(String::from_utf8_lossy(name).into_owned());
            }
            true
        })?;
    }
    let read = |name: String| {
        content(session, &table, &dialect::text_literal(engine, &name)).map(|(bytes, _)| (name, bytes))
    };
    names.into_iter().map(read).collect()
}

fn locate(session: &mut dyn Session) -> DbResult<TableName> {
    let schema = match session.engine() {
        Engine::Sqlite => "SELECT 'main'".to_owned(),
        Engine::MySql => "SELECT DATABASE()".to_owned(),
        Engine::Postgres => format!(
            "SELECT COALESCE((SELECT nspname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace AS schemas \
             ON schemas.oid = relnamespace WHERE pg_class.oid = to_regclass('{TABLE}')), current_schema())"
        ),
    };
    let schema = first_field(session, &schema)?.unwrap_or_default();
    TableName::with_values(&[String::new(), format!(".{TABLE}")], &[schema]).map_err(|_| {
        "the connection has no default schema to keep it in; set `database`, or PostgreSQL's `currentSchema`".to_owned()
    })
}

/// Takes the lock called `key` until the connection closes. SQLite has only the lock of the whole file.
fn lock(session: &mut dyn Session, key: &str) -> DbResult<bool> {
    let number = lock_number(key);
    match session.engine() {
        Engine::Sqlite => match session.execute("BEGIN IMMEDIATE") {
            Err(cause) if is_busy(&cause) => Ok(false),
            begun => begun.map(|()| true),
        },
        Engine::MySql => {
            let granted = first_field(
                session,
                &format!("SELECT GET_LOCK('clinker state {number}', {})", LOCK_WAIT.as_secs()),
            )?;
            Ok(granted.as_deref() == Some("1"))
        }
        Engine::Postgres => {
            // A server that has this setting notices a dead client even in the middle of a long statement.
            session.execute("SET client_connection_check_interval = 500").ok();
            const ATTEMPTS: u32 = 20;
            for _ in 0..ATTEMPTS {
                if first_field(session, &format!("SELECT pg_try_advisory_lock({number})"))?.as_deref()
                    == Some("true")
                {
                    return Ok(true);
                }
                sleep(LOCK_WAIT / ATTEMPTS);
            }
            Ok(false)
        }
    }
}

/// Every release must give the same, as two may run at once.
fn lock_number(key: &str) -> u64 {
    u64::from_le_bytes(*blake3::hash(key.as_bytes()).as_bytes().first_chunk().expect("a hash has 32 bytes"))
        >> 1
}
