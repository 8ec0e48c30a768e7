//! What MySQL says of its tables, and what their types mean.

use clinker_plan::Type;
use clinker_plan::database::{ColumnType, Engine, TableName};
use mysql::consts::{ColumnFlags, ColumnType as Stored};
use mysql::prelude::Queryable;
use mysql::{Column, Conn, Error, Result, Row};

use crate::database::dialect;
use crate::database::session::{Dependent, Form, KeyPart, ResultColumn, TableColumn, TableDefinition};
use crate::database::storage::Storage;

const BINARY_CHARSET: u16 = 63;
const NO_SUCH_TABLE: u16 = 1146;

/// A text of a `SHOW` statement's row.
fn shown(row: &Row, column: &str) -> Option<String> {
    row.get_opt::<Option<String>, _>(column)?.ok()?
}

fn is(row: &Row, column: &str, value: &str) -> bool {
    shown(row, column).as_deref() == Some(value)
}

pub fn definition(connection: &mut Conn, table: &TableName) -> Result<Option<TableDefinition>> {
    let name = dialect::table(Engine::MySql, table);
    let columns: Vec<Row> = match connection.query(format!("SHOW FULL COLUMNS FROM {name}")) {
        Err(Error::MySqlError(refusal)) if refusal.code == NO_SUCH_TABLE => return Ok(None),
        columns => columns?,
    };
    let mut definition =
        TableDefinition { columns: columns.iter().map(table_column).collect(), ..TableDefinition::default() };
    let mut parts: Vec<Row> = connection.query(format!("SHOW INDEX FROM {name}"))?;
    parts.retain(|row| is(row, "Non_unique", "0"));
    // `ON DUPLICATE KEY` acts on a clash in any of them.
    definition.is_unusual = parts.iter().filter(|row| is(row, "Seq_in_index", "1")).count() > 1;
    let part = |row: &Row| {
        let name = shown(row, "Column_name").filter(|_| shown(row, "Sub_part").is_none())?;
        let collation = definition.columns.iter().find(|column| *column.name == name)?.collation.as_ref();
        // The other binary collations ignore spaces at the end.
        let merges =
            collation.is_some_and(|name| !name.ends_with("_nopad_bin") && !name.ends_with("_0900_bin"));
        Some(KeyPart { name: name.into(), collation: None, merges })
    };
    let parts = parts.iter().map(|row| (shown(row, "Key_name").unwrap_or_default(), part(row))).collect();
    definition.add_keys(parts, "PRIMARY");
    let about = "SELECT CONCAT(t.table_schema, '.', t.table_name), IF(e.transactions <> 'YES', t.engine, NULL), \
                 t.table_type = 'VIEW' \
                 FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine \
                 WHERE t.table_schema = COALESCE(?, DATABASE()) AND t.table_name = ?";
    (definition.id, definition.without_rollback, definition.is_view) =
        connection.exec_first(about, (table.schema(), table.name()))?.unwrap_or_default();
    Ok(Some(definition))
}

fn table_column(row: &Row) -> TableColumn {
    let type_name = shown(row, "Type").unwrap_or_default();
    let (storage, is_not_null) = (storage(&type_name), is(row, "Null", "NO"));
    let extra = shown(row, "Extra").unwrap_or_default();
    TableColumn {
        name: shown(row, "Field").unwrap_or_default().into(),
        is_hidden: extra.contains("INVISIBLE"),
        read_back_test: None,
        fills_null: extra.contains("auto_increment")
            || (is_not_null && matches!(storage, Storage::Zoned { .. })),
        is_required: is_not_null && shown(row, "Default").is_none(),
        collation: shown(row, "Collation"),
        is_not_null,
        storage,
        type_name,
    }
}

fn storage(type_name: &str) -> Storage {
    let (word, rest) = type_name.split_once(['(', ' ']).unwrap_or((type_name, ""));
    let size = |index| rest.split([',', ')']).nth(index).and_then(|size| size.parse::<u32>().ok());
    let (length, places, scale) =
        (size(0).map(|size| size as usize), size(0).unwrap_or(0), size(1).map(|size| size as i32));
    match word {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Storage::Integer,
        "bit" => Storage::Bits,
        "year" => Storage::Year,
        "decimal" => Storage::Decimal { scale: scale.or(Some(0)) },
        "float" | "double" => Storage::Float { is_single: word == "float", scale },
        "date" => Storage::Date,
        "datetime" => Storage::DateTime { places },
        "timestamp" => Storage::Zoned { places },
        "time" => Storage::Time { places, has_zone: false },
        "char" | "varchar" => Storage::Text { limit: length, trims: word == "char" },
        "tinytext" => Storage::Text { limit: Some(255), trims: false },
        "text" => Storage::Text { limit: Some(65_535), trims: false },
        "mediumtext" | "longtext" => Storage::TEXT,
        "enum" => Storage::Enum(labels(rest)),
        "set" => Storage::Set(labels(rest)),
        "json" => Storage::Json { rounds: true },
        "binary" => Storage::Binary { length },
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Storage::Binary { length: None },
        _ => Storage::Other,
    }
}

/// The texts of a list of string literals.
fn labels(list: &str) -> Vec<String> {
    let (mut labels, mut characters) = (Vec::new(), list.chars().peekable());
    while characters.any(|character| character == '\'') {
        let mut label = String::new();
        while let Some(character) = characters.next() {
            label.push(match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => match characters.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    escaped => escaped.unwrap_or('\\'),
                },
                _ => character,
            });
        }
        labels.push(label);
    }
    labels
}

pub fn dependents(connection: &mut Conn, table: &TableName) -> Result<Vec<Dependent>> {
    let keys = "SELECT constraint_schema, table_name, constraint_name, delete_rule FROM information_schema.referential_constraints \
                WHERE unique_constraint_schema = COALESCE(?, DATABASE()) AND referenced_table_name = ? \
                AND delete_rule NOT IN ('NO ACTION', 'RESTRICT') ORDER BY 1, 2, 3";
    let parts = "SELECT column_name, referenced_column_name FROM information_schema.key_column_usage \
                 WHERE table_schema = ? AND table_name = ? AND constraint_name = ? AND referenced_column_name IS NOT NULL";
    let keys: Vec<(String, String, String, String)> =
        connection.exec(keys, (table.schema(), table.name()))?;
    let dependent = |(schema, name, key, action): (String, String, String, String)| {
        let (columns, engine) = (connection.exec(parts, (&schema, &name, key))?, Engine::MySql);
        let child = format!("{}.{}", dialect::name(engine, &schema), dialect::name(engine, &name));
        let rows = dialect::referring_rows(engine, &child, &dialect::table(engine, table), &columns);
        Ok(Dependent { id: format!("{schema}.{name}"), name, action: Some(action), rows })
    };
    keys.into_iter().map(dependent).collect()
}

/// `is_utc` says whether the session's time zone is.
pub fn result_column(column: &Column, is_utc: bool) -> ResultColumn {
    let form = match column.column_type() {
        Stored::MYSQL_TYPE_TIMESTAMP if is_utc => Form::Instant,
        Stored::MYSQL_TYPE_TIMESTAMP => Form::LocalInstant,
        Stored::MYSQL_TYPE_FLOAT => Form::Single,
        _ => Form::Plain,
    };
    ResultColumn { name: column.name_str().into(), ty: learn(column), form }
}

pub fn is_binary(column: &Column) -> bool {
    use Stored::*;
    column.character_set() == BINARY_CHARSET
        && matches!(
            column.column_type(),
            MYSQL_TYPE_GEOMETRY
                | MYSQL_TYPE_STRING
                | MYSQL_TYPE_VAR_STRING
                | MYSQL_TYPE_VARCHAR
                | MYSQL_TYPE_BLOB
                | MYSQL_TYPE_TINY_BLOB
                | MYSQL_TYPE_MEDIUM_BLOB
                | MYSQL_TYPE_LONG_BLOB
        )
}

fn learn(column: &Column) -> ColumnType {
    use Stored::*;
    const UNSIGNED: ColumnType = ColumnType { ty: Type::DECIMAL, precision: Some(20), scale: Some(0) };
    match column.column_type() {
        MYSQL_TYPE_TINY if column.column_length() == 1 => Type::Bool,
        MYSQL_TYPE_LONGLONG if column.flags().contains(ColumnFlags::UNSIGNED_FLAG) => return UNSIGNED,
        MYSQL_TYPE_BIT if column.column_length() == 64 => return UNSIGNED,
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => Type::Int,
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Type::Float,
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Type::Date,
        MYSQL_TYPE_DATETIME => Type::DateTime,
        MYSQL_TYPE_TIMESTAMP => Type::Timestamp,
        MYSQL_TYPE_TIME => Type::Time,
        _ if is_binary(column) => Type::Bytes,
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the point and the sign.
            let (scale, is_signed) =
                (u32::from(column.decimals()), !column.flags().contains(ColumnFlags::UNSIGNED_FLAG));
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
