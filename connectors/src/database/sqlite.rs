//! SQLite, which is built in.

use std::path::Path;
use std::time::Duration;

use clinker_plan::database::{ColumnType, Engine, Parameters, TableName};
use clinker_plan::{Name, Type};
use clinker_runtime::batch::Cell;
use clinker_runtime::database::{Access, Identity, Rows};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ffi};

use super::connect;
use super::connect::sqlite::NewFile;
use super::dialect;
use super::session::{
    Blocks, Canceller, Definition, Field, Insert, NewTable, Outcome, Scripts, Session, Step, at_row,
    begin_with_tables,
};

struct Sqlite {
    connection: Connection,
    /// Declared after `connection`, so that it is dropped after the rollback.
    _file: Option<NewFile>,
}

pub fn open(path: &Path, parameters: &Parameters, access: Access) -> Outcome<(Box<dyn Session>, Identity)> {
    let (connection, file, path) = connect::sqlite::connect(path, parameters, access)?;
    // Otherwise a misspelt `"column"` is taken for a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).map_err(cause)?;
    let mut session = Sqlite { connection, _file: file };
    session.execute("SELECT 1 FROM sqlite_schema LIMIT 1")?;
    if access == Access::Read {
        session.execute("PRAGMA query_only = ON")?;
    }
    Ok((Box::new(session), Identity { server: path.display().to_string(), ..Identity::default() }))
}

/// Without the text of the statement.
pub fn cause(error: rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        error => error.to_string(),
    }
}

impl Sqlite {
    /// The two texts of each row of a query on the catalogue.
    fn pairs(&self, sql: &str, table: &TableName) -> Outcome<Vec<(String, Option<String>)>> {
        let mut statement = self.connection.prepare(sql).map_err(cause)?;
        let rows = statement.query_map((table.name(), table.schema()), |row| Ok((row.get(0)?, row.get(1)?)));
        rows.and_then(Iterator::collect).map_err(cause)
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

    fn execute(&mut self, sql: &str) -> Outcome<()> {
        self.fetch(sql, &mut |_, _| true)
    }

    fn definition(&mut self, table: &TableName) -> Outcome<Option<Definition>> {
        let columns = self.pairs("SELECT name, NULL FROM pragma_table_xinfo(?1, ?2)", table)?;
        let mut definition = Definition::default();
        definition.columns.extend(columns.into_iter().map(|(name, _)| Name::from(name).into()));
        let primary = "SELECT '', name FROM pragma_table_xinfo(?1, ?2) WHERE pk ORDER BY pk";
        let unique = "SELECT i.name, c.name FROM pragma_index_list(?1, ?2) AS i, pragma_index_info(i.name, ?2) AS c \
                      WHERE i.\"unique\" AND NOT i.partial AND i.origin <> 'pk' ORDER BY i.seq DESC, c.seqno";
        definition.add_keys([self.pairs(primary, table)?, self.pairs(unique, table)?].concat(), "");
        Ok((!definition.columns.is_empty()).then_some(definition))
    }

    fn columns(&mut self, sql: &str) -> Outcome<Vec<(Name, ColumnType)>> {
        let statement = self.connection.prepare(sql).map_err(cause)?;
        if !statement.readonly() {
            return Err("it would change the database, and a source only reads".to_owned());
        }
        Ok(statement
            .columns()
            .map(|column| (column.name().into(), learn(column.decl_type().unwrap_or_default())))
            .collect())
    }

    fn fetch(&mut self, sql: &str, visit: &mut dyn FnMut(usize, Field<'_>) -> bool) -> Outcome<()> {
        let mut statement = self.connection.prepare(sql).map_err(cause)?;
        let (width, mut rows) = (statement.column_count(), statement.query([]).map_err(cause)?);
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

    fn each_row(&mut self, steps: &[Step], rows: &Rows) -> Outcome<()> {
        let statements = steps.iter().map(|step| self.connection.prepare(&step.sql));
        let (mut statements, mut text) =
            (statements.collect::<Result<Vec<_>, _>>().map_err(cause)?, Vec::new());
        if steps
            .iter()
            .zip(&statements)
            .any(|(step, statement)| statement.parameter_count() != step.columns.len())
        {
            // SQLite would take the others for NULL.
            return Err("it has a parameter that is neither `?` nor `:name`".to_owned());
        }
        for row in 0..rows.table.len {
            for (step, statement) in steps.iter().zip(&mut statements) {
                for (&column, mark) in step.columns.iter().zip(1..) {
                    let (name, values) = &rows.table.columns[column];
                    let refuse = || {
                        at_row(
                            rows,
                            row,
                            format_args!("the column `{name}` is NaN, which SQLite cannot store"),
                        )
                    };
                    let value = stored(values.cell(row), &mut text).ok_or_else(refuse)?;
                    statement.raw_bind_parameter::<usize, _>(mark, value).map_err(cause)?;
                }
                let (is_query, mut results, mut found) = (statement.readonly(), statement.raw_query(), false);
                while results.next().map_err(|error| at_row(rows, row, cause(error)))?.is_some() {
                    found = true;
                }
                if found || (!is_query && self.connection.changes() > 0) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn load(&mut self, insert: &Insert<'_>, blocks: Blocks<'_>) -> Outcome<()> {
        let steps = insert.steps(Engine::Sqlite);
        for rows in blocks {
            self.each_row(&steps, &rows?)?;
        }
        Ok(())
    }

    fn begin(&mut self, tables: &[NewTable<'_>], _: Scripts) -> Result<Vec<TableName>, (usize, String)> {
        self.execute("BEGIN IMMEDIATE").map_err(|cause| (0, cause))?;
        // A table and those that refer to it can then be refilled in any order.
        begin_with_tables(self, "PRAGMA defer_foreign_keys = ON", tables)
    }

    fn prepare(&mut self) -> Outcome<()> {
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

/// `None` for NaN, which SQLite would turn into NULL.
fn stored<'a>(cell: Cell<'a>, text: &'a mut Vec<u8>) -> Option<ValueRef<'a>> {
    Some(match cell {
        Cell::Null => ValueRef::Null,
        Cell::Bool(value) => ValueRef::Integer(value.into()),
        Cell::Int(value) => ValueRef::Integer(value),
        Cell::Float(value) if value.is_nan() => return None,
        Cell::Float(value) => ValueRef::Real(value),
        Cell::String(value) => ValueRef::Text(value.as_bytes()),
        _ => {
            text.clear();
            dialect::push_text(text, cell);
            ValueRef::Text(text)
        }
    })
}

/// Our type for a column's declared one, which may be any words.
fn learn(declared: &str) -> ColumnType {
    let declared = declared.to_ascii_uppercase();
    let (words, sizes) = declared.split_once('(').unwrap_or((&declared, ""));
    let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    match words.trim() {
        "" | "ANY" => Type::Any,
        "DATE" => Type::Date,
        "DECIMAL" | "NUMERIC" => {
            let mut sizes = sizes.split([',', ')']).map(|size| size.trim().parse().ok());
            let (precision, scale) = (sizes.next().flatten(), sizes.next().flatten());
            return ColumnType { ty: Type::DECIMAL, precision: scale.and(precision), scale };
        }
        _ if has(&["BOOL"]) => Type::Bool,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Type::DateTime,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Type::Float,
        _ if has(&["INT"]) && !has(&["POINT", "INTERVAL"]) => Type::Int,
        _ => Type::String,
    }
    .into()
}
