//! MySQL and MariaDB.

mod bound;
mod catalog;
mod new_tables;

use std::ops::Range;
use std::sync::Arc;

use chrono::TimeDelta;
use clinker_engine::database::{Access, Identity, Rows};
use clinker_plan::Cell;
use clinker_plan::database::{Engine, Server, TableName};
use mysql::consts::ColumnType as Stored;
use mysql::prelude::Queryable;
use mysql::{Column, Conn, Error, OptsBuilder, Row, Value};

use self::new_tables::StagingTable;
use super::arguments::Arguments;
use super::connect;
use super::dialect::{self, joined};
use super::merge;
use super::session::{
    Blocks, Canceller, DbResult, Dependent, Field, Insert, NewTable, ResultColumn, Scripts, Session, Step,
    TableColumn, TableDefinition, at_row, listed,
};
use super::storage::{Storage, text_of};

/// Well below the protocol's 65,535 parameters and the smallest default packet of 4 MiB.
const BATCH_VALUES: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;
/// The most that the protocol adds to a value in a packet.
const VALUE_OVERHEAD: usize = 16;

/// Strict mode refuses a value that the server would cut to fit. The rest would hide or change rows, or end the
/// connection of a source that waits for a slow sink.
const SETTINGS: &str = "SET NAMES utf8mb4, net_write_timeout = 86400, sql_select_limit = 18446744073709551615, \
     sql_auto_is_null = 0, sql_safe_updates = 0, unique_checks = 1, sql_notes = 1, \
     sql_mode = TRIM(LEADING ',' FROM CONCAT( \
     REPLACE(REPLACE(CONCAT(@@sql_mode, ','), 'EMPTY_STRING_IS_NULL,', ''), 'PAD_CHAR_TO_FULL_LENGTH,', ''), \
     'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'))";

/// The codes of the notes and warnings which say that a value was changed to fit: a null for a `NOT NULL` column,
/// out of range, truncated, misread, invalid and too long.
const CHANGED_VALUE: [u16; 6] = [1048, 1264, 1265, 1292, 1366, 1406];

struct MySql {
    arguments: Arguments,
    connection: Conn,
    options: OptsBuilder,
    stand_ins: Vec<StagingTable>,
    /// The server's `max_allowed_packet`.
    max_packet: usize,
    /// Whether the session's time zone is UTC.
    is_utc: bool,
}

pub fn open(server: &Server, access: Access) -> DbResult<(Box<dyn Session>, Identity)> {
    let (mut connection, options) = connect::mysql::connect(server)?;
    let limits = "SELECT @@max_allowed_packet, IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone) IN ('UTC', '+00:00')";
    let (max_packet, is_utc) = connection.query_first(limits).map_err(cause)?.unwrap_or_default();
    let arguments = Arguments::default();
    let mut session = MySql { arguments, connection, options, stand_ins: Vec::new(), max_packet, is_utc };
    session.execute(SETTINGS)?;
    let who =
        "SELECT CONCAT_WS(':', @@hostname, @@port, @@datadir), COALESCE(DATABASE(), ''), CURRENT_USER()";
    let (server, database, user) = session.connection.query_first(who).map_err(cause)?.unwrap_or_default();
    if access == Access::Read {
        session.execute("START TRANSACTION READ ONLY")?;
    }
    Ok((Box::new(session), Identity { server, database, user }))
}

pub fn cause(error: Error) -> String {
    match error {
        Error::MySqlError(refusal) => refusal.message,
        Error::IoError(error) => error.to_string(),
        Error::DriverError(error) => error.to_string(),
        Error::CodecError(error) if error.to_string().to_lowercase().contains("too large") => {
            "a row is larger than the server's `max_allowed_packet`; raise that limit".to_owned()
        }
        Error::CodecError(error) => error.to_string(),
        Error::TlsError(error) => error.to_string(),
        error => error.to_string(),
    }
}

impl MySql {
    /// Inserts many rows with each statement.
    fn insert_batches(&mut self, head: &str, tail: &str, rows: &Rows) -> DbResult<()> {
        let all = Vec::from_iter(0..rows.table.columns.len());
        let marks = format!("({})", joined(&all, ",", |_| "?".to_owned()));
        let (max_packet, mut values, mut bytes, mut first) = (self.max_packet, Vec::new(), 0, 0);
        let mut send = |values: Vec<Value>, batch: Range<usize>| {
            let sql = format!("{head} VALUES {}{tail}", vec![&*marks; batch.len()].join(","));
            self.connection.exec_drop(sql, values).map_err(|error| {
                format!(
                    "{} (in the batch that starts with row {} of the source)",
                    cause(error),
                    rows.origins.get(batch.start).row
                )
            })
        };
        for row in 0..rows.table.len {
            let (own, size) = parameters(rows, row, &all, max_packet)?;
            if row > first && (values.len() >= BATCH_VALUES || bytes + size > BATCH_BYTES.min(max_packet / 2))
            {
                send(std::mem::take(&mut values), first..row)?;
                (first, bytes) = (row, 0);
            }
            values.extend(own);
            bytes += size;
        }
        if first < rows.table.len { send(values, first..rows.table.len) } else { Ok(()) }
    }

    /// Fails if the server says that the last statement changed a value to make it fit.
    fn refuse_changed_value(&mut self, rows: &Rows, row: usize) -> DbResult<()> {
        if self.connection.warnings() == 0 {
            return Ok(());
        }
        let warnings: Vec<(String, u16, String)> = self.connection.query("SHOW WARNINGS").map_err(cause)?;
        warnings.iter().find(|(_, code, _)| CHANGED_VALUE.contains(code)).map_or(Ok(()), |(_, _, message)| {
            Err(at_row(rows, row, format_args!("the server changed a value: {message}"))
                + "; to ask for that, convert it in the statement, as in `CAST(? AS DECIMAL(9, 2))`")
        })
    }

    /// Runs `write` with the UTC times for the zoned ones of `columns` moved to the session's zone. Meanwhile that zone is
    /// fixed at its present offset, so that no time has two readings, and defaults keep their meaning.
    fn in_fixed_zone(
        &mut self,
        columns: &[&TableColumn],
        mut rows: Rows,
        write: impl FnOnce(&mut Self, &Rows) -> DbResult<()>,
    ) -> DbResult<()> {
        let is_zoned = |&column: &usize| matches!(columns[column].storage, Storage::Zoned { .. });
        let zoned: Vec<_> = (0..columns.len()).filter(is_zoned).collect();
        if zoned.is_empty() || self.is_utc {
            return write(self, &rows);
        }
        let now = "SELECT @@time_zone, TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW())";
        let (zone, minutes): (String, i64) =
            self.connection.query_first(now).map_err(cause)?.unwrap_or_default();
        for column in zoned {
            let values = &mut rows.table.columns[column].1;
            let moved = (0..values.len()).map(|row| match values.cell(row) {
                Cell::DateTime(utc) => {
                    Cell::DateTime(utc.checked_add_signed(TimeDelta::minutes(minutes)).unwrap_or(utc))
                }
                cell => cell,
            });
            *values = Arc::new(moved.collect());
        }
        let sign = if minutes < 0 { '-' } else { '+' };
        self.execute(&format!(
            "SET time_zone = '{sign}{:02}:{:02}'",
            minutes.abs() / 60,
            minutes.abs() % 60
        ))?;
        write(self, &rows)?;
        self.connection.exec_drop("SET time_zone = ?", (zone,)).map_err(cause)
    }
}

impl Session for MySql {
    fn engine(&self) -> Engine {
        Engine::MySql
    }

    fn canceller(&self) -> Canceller {
        let (options, kill) =
            (self.options.clone(), format!("KILL QUERY {}", self.connection.connection_id()));
        Canceller::of_server(move || drop(Conn::new(options).and_then(|mut other| other.query_drop(kill))))
    }

    fn is_unavailable(&mut self) -> bool {
        self.connection.ping().is_err()
    }

    fn bind(&mut self, arguments: Arguments) {
        self.arguments = arguments;
    }

    fn execute(&mut self, sql: &str) -> DbResult<()> {
        self.fetch(sql, &mut |_, _| true)
    }

    fn definition(&mut self, table: &TableName) -> DbResult<Option<TableDefinition>> {
        catalog::definition(&mut self.connection, table).map_err(cause)
    }

    fn dependents(&mut self, table: &TableName) -> DbResult<Vec<Dependent>> {
        catalog::dependents(&mut self.connection, table).map_err(cause)
    }

    fn columns(&mut self, sql: &str) -> DbResult<Vec<ResultColumn>> {
        let bound = self.arguments.bind(sql, Engine::MySql);
        let statement =
            self.connection.prep(bound.as_ref().map_or(sql, |bound| &bound.sql)).map_err(cause)?;
        Ok(statement.columns().iter().map(|column| catalog::result_column(column, self.is_utc)).collect())
    }

    fn parameters(&mut self, _: &str, count: usize) -> DbResult<Vec<Storage>> {
        Ok(vec![if self.is_utc { Storage::Other } else { Storage::LocalParameter }; count])
    }

    fn fetch(&mut self, sql: &str, visit: &mut dyn FnMut(usize, Field<'_>) -> bool) -> DbResult<()> {
        let mut digits = Vec::new();
        let bound =
            self.arguments.bind(sql, Engine::MySql).map(|bound| self.send_arguments(&bound)).transpose()?;
        for row in self.connection.query_iter(bound.as_deref().unwrap_or(sql)).map_err(cause)? {
            let row = row.map_err(cause)?;
            for (index, column) in row.columns_ref().iter().enumerate() {
                let field = match row.as_ref(index) {
                    Some(Value::Bytes(bytes)) => decode(bytes, column, &mut digits),
                    _ => Field::Null,
                };
                if !visit(index, field) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn each_row(&mut self, steps: &[Step], rows: &Rows) -> DbResult<()> {
        let statements = steps
            .iter()
            .map(|step| self.connection.prep(&step.sql))
            .collect::<Result<Vec<_>, _>>()
            .map_err(cause)?;
        for row in 0..rows.table.len {
            for (step, statement) in steps.iter().zip(&statements) {
                let (values, _) = parameters(rows, row, &step.columns, self.max_packet)?;
                let found: Option<Row> = self
                    .connection
                    .exec_first(statement, values)
                    .map_err(|error| at_row(rows, row, cause(error)))?;
                if found.is_some() || self.connection.affected_rows() > 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    fn run_query(&mut self, step: &Step, columns: &[&TableColumn], rows: Rows) -> DbResult<()> {
        let statement = self.connection.prep(&step.sql).map_err(cause)?;
        self.in_fixed_zone(columns, rows, |session, rows| {
            (0..rows.table.len).try_for_each(|row| {
                let (values, _) = parameters(rows, row, &step.columns, session.max_packet)?;
                session
                    .connection
                    .exec_drop(&statement, values)
                    .map_err(|error| at_row(rows, row, cause(error)))?;
                session.refuse_changed_value(rows, row)
            })
        })
    }

    fn load(&mut self, insert: &Insert<'_>, blocks: Blocks<'_>) -> DbResult<()> {
        if let Some(merging) = &insert.merging {
            return merge::load(self, insert, merging, blocks).map_err(|cause| name_columns(insert, cause));
        }
        let is_supplied = |column: &TableColumn| insert.columns.iter().any(|own| own.name == column.name);
        let lacks_a_value =
            insert.definition.columns.iter().any(|column| column.is_required && !is_supplied(column));
        // MySQL's own upsert demands a value for each `NOT NULL` column, and acts on any unique index.
        let steps = (insert.upserts && (insert.definition.is_unusual || lacks_a_value))
            .then(|| [insert.update(Engine::MySql), insert.insert(Engine::MySql)]);
        let head = format!(
            "INSERT INTO {} ({})",
            dialect::table(Engine::MySql, insert.table),
            insert.column_list(Engine::MySql)
        );
        let column = |index: &usize| dialect::name(Engine::MySql, &insert.columns[*index].name);
        let tail = match (insert.key.first().filter(|_| insert.upserts), insert.others()) {
            (None, _) => String::new(),
            (Some(key), others) if others.is_empty() => {
                format!(" ON DUPLICATE KEY UPDATE {0} = {0}", column(key))
            }
            (_, others) => format!(
                " ON DUPLICATE KEY UPDATE {}",
                joined(&others, ", ", |index| format!("{0} = VALUES({0})", column(index)))
            ),
        };
        for rows in blocks {
            let rows = rows?;
            insert.key_log.iter().try_for_each(|log| log.record(self, insert, &rows))?;
            self.in_fixed_zone(&insert.columns, rows, |session, rows| match &steps {
                Some(steps) => session.each_row(steps, rows),
                None => session.insert_batches(&head, &tail, rows),
            })
            .map_err(|cause| name_columns(insert, cause))?;
        }
        Ok(())
    }

    fn begin(
        &mut self,
        tables: &[NewTable<'_>],
        scripts: Scripts,
    ) -> Result<Vec<TableName>, (usize, String)> {
        let names = self.create_tables(tables, scripts)?;
        // Unlike `BEGIN`, this opens a new transaction after DDL in `custom_sql` has committed one.
        self.execute("SET autocommit = 0").map_err(|cause| (0, cause))?;
        Ok(names)
    }

    fn prepare(&mut self) -> DbResult<()> {
        self.fill_stand_ins()
    }

    fn commit(&mut self) -> DbResult<()> {
        self.execute("COMMIT")?;
        self.rename_stand_ins()
    }
}

/// Where a character is not in a column's character set, MySQL names only the collation.
fn name_columns(insert: &Insert<'_>, cause: String) -> String {
    let is_named = |collation: &String| cause.contains(&format!(" into {collation} impossible"));
    let columns = insert.columns.iter().filter(|column| column.collation.as_ref().is_some_and(is_named));
    match &*listed(columns.map(|column| &column.name)) {
        "" => cause,
        names => format!("{cause}; the character set of {names} lacks a character, so convert it to utf8mb4"),
    }
}

/// The values of one row, and their size in a packet.
fn parameters(
    rows: &Rows,
    row: usize,
    columns: &[usize],
    max_packet: usize,
) -> DbResult<(Vec<Value>, usize)> {
    let parameter = |&column: &usize| {
        let (name, values) = &rows.table.columns[column];
        Ok(match values.cell(row) {
            Cell::Null => Value::NULL,
            Cell::Bool(value) => Value::Int(value.into()),
            Cell::Int(value) => Value::Int(value),
            Cell::Float(value) if value.is_finite() => Value::Double(value),
            Cell::Float(value) => {
                return Err(at_row(
                    rows,
                    row,
                    format_args!("the column `{name}` is {value}, which MySQL cannot store"),
                ));
            }
            Cell::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
            // A `bit(64)` would take the digits for bytes.
            Cell::Decimal(value)
                if value.scale() == 0
                    && let Ok(large @ 0x8000_0000_0000_0000..) = u64::try_from(value.mantissa()) =>
            {
                Value::UInt(large)
            }
            cell => {
                let mut text = Vec::new();
                dialect::push_text(&mut text, cell);
                Value::Bytes(text)
            }
        })
    };
    let values = columns.iter().map(parameter).collect::<DbResult<Vec<_>>>()?;
    let size_of =
        |value: &Value| VALUE_OVERHEAD + if let Value::Bytes(bytes) = value { bytes.len() } else { 0 };
    let size = values.iter().map(size_of).sum();
    if size > max_packet
        && let Some((_, &largest)) = values.iter().zip(columns).max_by_key(|(value, _)| size_of(value))
    {
        let name = &rows.table.columns[largest].0;
        let cause = format!(
            "with its column `{name}`, a row has {size} bytes, and the server's `max_allowed_packet` is {max_packet}"
        );
        return Err(at_row(rows, row, cause) + "; raise that limit");
    }
    Ok((values, size))
}

fn decode<'a>(bytes: &'a [u8], column: &Column, digits: &'a mut Vec<u8>) -> Field<'a> {
    if column.column_type() != Stored::MYSQL_TYPE_BIT {
        return if catalog::is_binary(column) { Field::Binary(bytes) } else { Field::Text(bytes) };
    }
    let bits = bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    i64::try_from(bits)
        .map_or_else(|_| Field::Text(text_of(Cell::Decimal(bits.into()), digits).as_bytes()), Field::Int)
}
