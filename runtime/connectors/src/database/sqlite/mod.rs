//! SQLite, which is built in.

mod catalog;
mod keys;
mod merge;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clinker_engine::database::{Access, Identity, Rows};
use clinker_plan::Cell;
use clinker_plan::database::{Engine, Parameters, TableName};
use clinker_semantics::paths::FileIdentity;
use rusqlite::config::DbConfig;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Statement, ffi};

use self::keys::Spellings;
use super::arguments::Arguments;
use super::connect::sqlite::NewFile;
use super::session::{
    Blocks, Canceller, DbResult, Dependent, Field, Insert, NewTable, ResultColumn, Scripts, Session, Step,
    TableDefinition, at_row, begin_with_tables,
};
use super::{connect, dialect};

struct Sqlite {
    arguments: Arguments,
    connection: Connection,
    /// The file's path, and the file that had it when it was opened.
    place: (PathBuf, FileIdentity),
    /// Declared after `connection`, so that it is dropped after the rollback.
    _file: Option<NewFile>,
}

pub fn open(path: &Path, parameters: &Parameters, access: Access) -> DbResult<(Box<dyn Session>, Identity)> {
    let (connection, file, path) = connect::sqlite::connect(path, parameters, access)?;
    // Otherwise a misspelt `"column"` is taken for a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).map_err(cause)?;
    let mut session = Sqlite {
        arguments: Arguments::default(),
        connection,
        place: (path.clone(), FileIdentity::of(&path)),
        _file: file,
    };
    session.execute("SELECT 1 FROM sqlite_schema LIMIT 1")?;
    if access == Access::Read {
        session.execute("PRAGMA query_only = ON")?;
    }
    Ok((Box::new(session), Identity { server: path.display().to_string(), ..Identity::default() }))
}

/// The message of `error`, without the text of the statement.
pub fn cause(error: rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        error => error.to_string(),
    }
}

impl Sqlite {
    /// Prepares `sql`, and binds the variables that it names.
    fn prepare_bound(&self, sql: &str) -> DbResult<Statement<'_>> {
        let bound = self.arguments.bind(sql, Engine::Sqlite);
        let (sql, arguments) =
            bound.as_ref().map_or((sql, &[][..]), |bound| (&*bound.sql, &*bound.arguments));
        let mut statement = self.connection.prepare(sql).map_err(cause)?;
        if statement.parameter_count() != arguments.len() {
            // SQLite would take the others for NULL.
            return Err("it has a parameter that is not the `:NAME` of a variable".to_owned());
        }
        for (argument, mark) in arguments.iter().zip(1..) {
            let mut text = Vec::new();
            let value = stored(Cell::from(&argument.value), &mut text)
                .ok_or_else(|| format!("`:{}` is NaN, which SQLite cannot hold", argument.name))?;
            statement.raw_bind_parameter::<usize, _>(mark, value).map_err(cause)?;
        }
        Ok(statement)
    }
}

impl Session for Sqlite {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    fn canceller(&self) -> Canceller {
        let handle = self.connection.get_interrupt_handle();
        // Nobody else would remove the journal.
        Canceller { stop: Box::new(move || handle.interrupt()), patience: Duration::from_secs(3600) }
    }

    fn is_unavailable(&mut self) -> bool {
        // SAFETY: the handle is open, and used by this thread alone.
        let code = unsafe { ffi::sqlite3_errcode(self.connection.handle()) };
        [ffi::SQLITE_BUSY, ffi::SQLITE_LOCKED, ffi::SQLITE_IOERR, ffi::SQLITE_FULL, ffi::SQLITE_CANTOPEN]
            .contains(&(code & 0xff))
    }

    fn bind(&mut self, arguments: Arguments) {
        self.arguments = arguments;
    }

    fn execute(&mut self, sql: &str) -> DbResult<()> {
        self.fetch(sql, &mut |_, _| true)
    }

    fn definition(&mut self, table: &TableName) -> DbResult<Option<TableDefinition>> {
        catalog::definition(&self.connection, table).map_err(cause)
    }

    fn dependents(&mut self, table: &TableName) -> DbResult<Vec<Dependent>> {
        catalog::dependents(&self.connection, table).map_err(cause)
    }

    fn columns(&mut self, sql: &str) -> DbResult<Vec<ResultColumn>> {
        let statement = self.prepare_bound(sql)?;
        if !statement.readonly() {
            return Err("it would change the database, and a source only reads".to_owned());
        }
        Ok(statement
            .columns()
            .map(|column| catalog::result_column(column.name(), column.decl_type().unwrap_or_default()))
            .collect())
    }

    fn fetch(&mut self, sql: &str, visit: &mut dyn FnMut(usize, Field<'_>) -> bool) -> DbResult<()> {
        let mut statement = self.prepare_bound(sql)?;
        let (width, mut rows) = (statement.column_count(), statement.raw_query());
        while let Some(row) = rows.next().map_err(cause)? {
            for column in 0..width {
                let field = match row.get_ref(column).map_err(cause)? {
                    ValueRef::Null => Field::Null,
                    ValueRef::Integer(value) => Field::Int(value),
                    ValueRef::Real(value) => Field::Float(value),
                    ValueRef::Text(bytes) => Field::Text(bytes),
                    ValueRef::Blob(bytes) => Field::Binary(bytes),
                };
                if !visit(column, field) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn each_row(&mut self, steps: &[Step], rows: &Rows) -> DbResult<()> {
        let mut steps =
            steps.iter().map(|step| Prepared::new(&self.connection, step)).collect::<DbResult<Vec<_>>>()?;
        for row in 0..rows.table.len {
            for step in &mut steps {
                step.bind(rows, row)?;
                if step.run(rows, row)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// An upsert updates and then inserts, as SQLite's own demands a value for each `NOT NULL` column.
    fn load(&mut self, insert: &Insert<'_>, blocks: Blocks<'_>) -> DbResult<()> {
        if let Some(merging) = &insert.merging {
            return self.merge(insert, merging, blocks);
        }
        let (update, add) = (insert.update(Engine::Sqlite), insert.insert(Engine::Sqlite));
        let mut spellings = Spellings::new(insert);
        for rows in blocks {
            let rows = rows?;
            insert.key_log.iter().try_for_each(|log| log.record(self, insert, &rows))?;
            let may_vary = spellings.may_vary(&rows);
            let looks_up = (insert.upserts || may_vary).then(|| Prepared::new(&self.connection, &update));
            let (mut update, mut add) = (looks_up.transpose()?, Prepared::new(&self.connection, &add)?);
            for row in 0..rows.table.len {
                if let Some(update) = &mut update {
                    update.bind(&rows, row)?;
                    if update.run(&rows, row)? || (may_vary && spellings.try_others(update, &rows, row)?) {
                        if insert.upserts {
                            continue;
                        }
                        return Err(at_row(
                            &rows,
                            row,
                            "a row's key exists already, and `enable_upsert` is false",
                        ));
                    }
                }
                add.bind(&rows, row)?;
                add.run(&rows, row)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, tables: &[NewTable<'_>], _: Scripts) -> Result<Vec<TableName>, (usize, String)> {
        // Locking a state has begun it already.
        if self.connection.is_autocommit() {
            self.execute("BEGIN IMMEDIATE").map_err(|cause| (0, cause))?;
        }
        // A table and those that refer to it can then be refilled in any order.
        begin_with_tables(self, "PRAGMA defer_foreign_keys = ON", tables)
    }

    fn prepare(&mut self) -> DbResult<()> {
        // A run that made the file, and wrote nothing, may have removed it while this one waited for the lock.
        if FileIdentity::of(&self.place.0) != self.place.1 {
            return Err("its file has been removed or replaced since it was opened".to_owned());
        }
        let (mut unresolved, mut peak) = (0, 0);
        // SAFETY: the handle is open and used by this thread alone, and both pointers are to live integers.
        unsafe {
            ffi::sqlite3_db_status(
                self.connection.handle(),
                ffi::SQLITE_DBSTATUS_DEFERRED_FKS,
                &raw mut unresolved,
                &raw mut peak,
                0,
            )
        };
        if unresolved == 0 { Ok(()) } else { Err("FOREIGN KEY constraint failed".to_owned()) }
    }
}

/// A step that is ready to run for one row after another.
struct Prepared<'a> {
    connection: &'a Connection,
    statement: Statement<'a>,
    columns: &'a [usize],
    text: Vec<u8>,
    /// The first field of the last row that it found, if it is a query.
    found: Value,
}

impl<'a> Prepared<'a> {
    fn new(connection: &'a Connection, step: &'a Step) -> DbResult<Self> {
        let statement = connection.prepare(&step.sql).map_err(cause)?;
        if statement.parameter_count() != step.columns.len() {
            // SQLite would take the others for NULL.
            return Err("it has a parameter that is neither `?` nor `:name`".to_owned());
        }
        Ok(Self { connection, statement, columns: &step.columns, text: Vec::new(), found: Value::Null })
    }

    fn bind(&mut self, rows: &Rows, row: usize) -> DbResult<()> {
        for (&column, mark) in self.columns.iter().zip(1..) {
            let (name, values) = &rows.table.columns[column];
            let value = stored(values.cell(row), &mut self.text).ok_or_else(|| {
                at_row(rows, row, format_args!("the column `{name}` is NaN, which SQLite cannot store"))
            })?;
            self.statement.raw_bind_parameter::<usize, _>(mark, value).map_err(cause)?;
        }
        Ok(())
    }

    /// Returns whether it found or changed a row. `row` is for the error.
    fn run(&mut self, rows: &Rows, row: usize) -> DbResult<bool> {
        let (is_query, mut results, mut found) =
            (self.statement.readonly(), self.statement.raw_query(), false);
        while let Some(result) = results.next().map_err(|error| at_row(rows, row, cause(error)))? {
            if is_query {
                self.found = result.get(0).unwrap_or(Value::Blob(Vec::new()));
            }
            found = true;
        }
        Ok(found || (!is_query && self.connection.changes() > 0))
    }
}

/// `None` for NaN, which SQLite would turn into NULL.
fn stored<'a>(cell: Cell<'a>, text: &'a mut Vec<u8>) -> Option<ValueRef<'a>> {
    Some(match cell {
        Cell::Null => ValueRef::Null,
        Cell::Bool(value) => ValueRef::Integer(value.into()),
        Cell::Int(value) => ValueRef::Integer(value),
        Cell::Float(value) if value.is_nan() => return None,
        Cell::Float(value) => ValueRef::Real(value),
        Cell::String(value) => ValueRef::Text(value.as_bytes()),
        Cell::Bytes(bytes) => ValueRef::Blob(bytes),
        _ => {
            text.clear();
            dialect::push_text(text, cell);
            ValueRef::Text(text)
        }
    })
}
