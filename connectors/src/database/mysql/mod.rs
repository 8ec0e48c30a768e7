//! MySQL and MariaDB.

mod new_tables;

use clinker_plan::database::{ColumnType, Engine, Server, TableName};
use clinker_plan::{Name, Type};
use clinker_runtime::batch::Cell;
use clinker_runtime::database::{Access, Identity, Rows};
use mysql::consts::ColumnType as Stored;
use mysql::prelude::Queryable;
use mysql::{Column, Conn, Error, OptsBuilder, Row, Value};

use self::new_tables::StandIn;
use super::connect;
use super::dialect::{self, joined};
use super::session::{
    Blocks, Canceller, Definition, Field, Insert, NewTable, Outcome, Scripts, Session, Step, TableColumn,
    at_row,
};

/// Well below the protocol's 65,535 parameters and the smallest default packet of 4 MiB.
const BATCH_VALUES: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;
const BINARY_CHARSET: u16 = 63;
const NO_SUCH_TABLE: u16 = 1146;

struct MySql {
    connection: Conn,
    options: OptsBuilder,
    stand_ins: Vec<StandIn>,
}

pub fn open(server: &Server, access: Access) -> Outcome<(Box<dyn Session>, Identity)> {
    let (connection, options) = connect::mysql::connect(server)?;
    let mut session = MySql { connection, options, stand_ins: Vec::new() };
    // Without strict mode the server cuts a value to fit. A source may have to wait for a slow sink.
    session.execute(
        "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 86400, \
         sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')",
    )?;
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
        Error::CodecError(error) => error.to_string(),
        Error::TlsError(error) => error.to_string(),
        error => error.to_string(),
    }
}

/// A text of a `SHOW` statement's row.
fn shown(row: &Row, column: &str) -> Option<String> {
    row.get_opt::<Option<String>, _>(column)?.ok()?
}

impl MySql {
    /// Inserts many rows with each statement.
    fn insert_batches(&mut self, head: &str, tail: &str, rows: &Rows) -> Outcome<()> {
        let all = Vec::from_iter(0..rows.table.columns.len());
        let (marks, mut values, mut bytes) =
            (format!("({})", joined(&all, ",", |_| "?".to_owned())), Vec::new(), 0);
        let mut first = 0;
        for row in 0..rows.table.len {
            for value in parameters(rows, row, &all)? {
                bytes += if let Value::Bytes(text) = &value { text.len() } else { 8 };
                values.push(value);
            }
            if values.len() >= BATCH_VALUES || bytes >= BATCH_BYTES || row + 1 == rows.table.len {
                let sql = format!("{head} VALUES {}{tail}", vec![&*marks; row + 1 - first].join(","));
                self.connection.exec_drop(sql, std::mem::take(&mut values)).map_err(|error| {
                    format!(
                        "{} (in the batch that starts with row {} of the source)",
                        cause(error),
                        rows.origins.get(first).row
                    )
                })?;
                (first, bytes) = (row + 1, 0);
            }
        }
        Ok(())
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

    fn execute(&mut self, sql: &str) -> Outcome<()> {
        self.fetch(sql, &mut |_, _| true)
    }

    fn definition(&mut self, table: &TableName) -> Outcome<Option<Definition>> {
        let name = dialect::table(Engine::MySql, table);
        let columns: Vec<Row> = match self.connection.query(format!("SHOW FULL COLUMNS FROM {name}")) {
            Err(Error::MySqlError(refusal)) if refusal.code == NO_SUCH_TABLE => return Ok(None),
            columns => columns.map_err(cause)?,
        };
        let is = |row: &Row, column, value: &str| shown(row, column).as_deref() == Some(value);
        let mut definition = Definition::default();
        definition.columns.extend(columns.iter().map(|row| TableColumn {
            name: shown(row, "Field").unwrap_or_default().into(),
            compares_as_text: shown(row, "Collation").is_some(),
            is_required: is(row, "Null", "NO") && shown(row, "Default").is_none(),
        }));
        let mut parts: Vec<Row> = self.connection.query(format!("SHOW INDEX FROM {name}")).map_err(cause)?;
        parts.retain(|row| is(row, "Non_unique", "0"));
        // `ON DUPLICATE KEY` acts on a clash in any of them.
        definition.is_unusual = parts.iter().filter(|row| is(row, "Seq_in_index", "1")).count() > 1;
        let part = |row: &Row| {
            (
                shown(row, "Key_name").unwrap_or_default(),
                shown(row, "Column_name").filter(|_| shown(row, "Sub_part").is_none()),
            )
        };
        definition.add_keys(parts.iter().map(part).collect(), "PRIMARY");
        let storage = "SELECT t.engine FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine \
                       WHERE t.table_schema = COALESCE(?, DATABASE()) AND t.table_name = ? AND e.transactions <> 'YES'";
        definition.without_rollback =
            self.connection.exec_first(storage, (table.schema(), table.name())).map_err(cause)?;
        Ok(Some(definition))
    }

    fn columns(&mut self, sql: &str) -> Outcome<Vec<(Name, ColumnType)>> {
        let statement = self.connection.prep(sql).map_err(cause)?;
        Ok(statement.columns().iter().map(|column| (column.name_str().into(), learn(column))).collect())
    }

    fn fetch(&mut self, sql: &str, visit: &mut dyn FnMut(usize, Field<'_>) -> bool) -> Outcome<()> {
        for row in self.connection.query_iter(sql).map_err(cause)? {
            let row = row.map_err(cause)?;
            for (index, column) in row.columns_ref().iter().enumerate() {
                let field = match row.as_ref(index) {
                    Some(Value::Bytes(bytes)) => decode(bytes, column),
                    _ => Field::Null,
                };
                if !visit(index, field) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn each_row(&mut self, steps: &[Step], rows: &Rows) -> Outcome<()> {
        let statements = steps
            .iter()
            .map(|step| self.connection.prep(&step.sql))
            .collect::<Result<Vec<_>, _>>()
            .map_err(cause)?;
        for row in 0..rows.table.len {
            for (step, statement) in steps.iter().zip(&statements) {
                let values = parameters(rows, row, &step.columns)?;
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

    fn load(&mut self, insert: &Insert<'_>, blocks: Blocks<'_>) -> Outcome<()> {
        let is_supplied = |column: &TableColumn| insert.columns.iter().any(|own| own.name == column.name);
        let lacks_a_value =
            insert.definition.columns.iter().any(|column| column.is_required && !is_supplied(column));
        let steps = (!insert.key.is_empty() && (insert.definition.is_unusual || lacks_a_value))
            .then(|| insert.steps(Engine::MySql));
        let head = format!(
            "INSERT INTO {} ({})",
            dialect::table(Engine::MySql, insert.table),
            insert.column_list(Engine::MySql)
        );
        let column = |index: &usize| dialect::name(Engine::MySql, &insert.columns[*index].name);
        let tail = match (insert.key.first(), insert.others()) {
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
            match &steps {
                Some(steps) => self.each_row(steps, &rows?)?,
                None => self.insert_batches(&head, &tail, &rows?)?,
            }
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

    fn prepare(&mut self) -> Outcome<()> {
        self.fill_stand_ins()
    }

    fn commit(&mut self) -> Outcome<()> {
        self.execute("COMMIT")?;
        self.rename_stand_ins()
    }
}

fn parameters(rows: &Rows, row: usize, columns: &[usize]) -> Outcome<Vec<Value>> {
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
            cell => {
                let mut text = Vec::new();
                dialect::push_text(&mut text, cell);
                Value::Bytes(text)
            }
        })
    };
    columns.iter().map(parameter).collect()
}

fn decode<'a>(bytes: &'a [u8], column: &Column) -> Field<'a> {
    use Stored::*;
    match column.column_type() {
        MYSQL_TYPE_BIT if bytes.len() < 8 => {
            Field::Int(bytes.iter().fold(0, |bits, &byte| bits << 8 | i64::from(byte)))
        }
        MYSQL_TYPE_BIT
        | MYSQL_TYPE_GEOMETRY
        | MYSQL_TYPE_STRING
        | MYSQL_TYPE_VAR_STRING
        | MYSQL_TYPE_VARCHAR
        | MYSQL_TYPE_BLOB
        | MYSQL_TYPE_TINY_BLOB
        | MYSQL_TYPE_MEDIUM_BLOB
        | MYSQL_TYPE_LONG_BLOB
            if column.character_set() == BINARY_CHARSET =>
        {
            Field::Binary(bytes)
        }
        _ => Field::Text(bytes),
    }
}

fn learn(column: &Column) -> ColumnType {
    use Stored::*;
    match column.column_type() {
        MYSQL_TYPE_TINY if column.column_length() == 1 => Type::Bool,
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR => Type::Int,
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Type::Float,
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Type::Date,
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Type::DateTime,
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the point and the sign.
            let (scale, is_signed) = (
                u32::from(column.decimals()),
                !column.flags().contains(mysql::consts::ColumnFlags::UNSIGNED_FLAG),
            );
            let precision =
                column.column_length().saturating_sub(u32::from(scale > 0) + u32::from(is_signed));
            return ColumnType {
                ty: Type::DECIMAL,
                precision: Some(precision.max(scale)),
                scale: Some(scale),
            };
        }
        _ => Type::String,
    }
    .into()
}
