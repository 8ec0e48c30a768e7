//! What SQLite says of its tables, and what their declared types mean.

use clinker_plan::Type;
use clinker_plan::database::{ColumnType, Engine, TableName};
use rusqlite::{Connection, Result, Row};

use crate::database::dialect;
use crate::database::session::{Dependent, Form, KeyPart, ResultColumn, TableColumn, TableDefinition};
use crate::database::storage::Storage;

/// The rows of a query whose parameters are a table's name and schema.
fn ask<T>(
    connection: &Connection,
    sql: &str,
    table: &TableName,
    read: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    connection.prepare(sql)?.query_map((table.name(), table.schema()), read)?.collect()
}

pub fn definition(connection: &Connection, table: &TableName) -> Result<Option<TableDefinition>> {
    let parts = "SELECT iif(i.origin = 'pk', '', i.name), c.name, c.coll \
                 FROM pragma_index_list(?1, ?2) AS i, pragma_index_xinfo(i.name, ?2) AS c \
                 WHERE i.\"unique\" AND NOT i.partial AND c.key ORDER BY i.seq DESC, c.seqno";
    let parts = ask(connection, parts, table, |row| {
        let collation: String = row.get(2)?;
        let part = |name: String| KeyPart {
            name: name.into(),
            collation: Some(dialect::name(Engine::Sqlite, &collation)),
            merges: !collation.eq_ignore_ascii_case("binary"),
        };
        Ok((row.get(0)?, row.get::<_, Option<String>>(1)?.map(part)))
    })?;
    let mut definition =
        TableDefinition { id: table.name().to_ascii_lowercase(), ..TableDefinition::default() };
    definition.add_keys(parts, "");
    let columns = "SELECT name, type, \"notnull\", pk > 0, \
                   EXISTS (SELECT 1 FROM pragma_table_list(?1) WHERE strict), hidden > 0 \
                   FROM pragma_table_xinfo(?1, ?2)";
    definition.columns = ask(connection, columns, table, |row| {
        let (name, type_name): (String, String) = (row.get(0)?, row.get(1)?);
        Ok(TableColumn {
            name: name.into(),
            storage: storage(&type_name, row.get(4)?),
            type_name,
            is_not_null: row.get(2)?,
            is_hidden: row.get(5)?,
            // A primary key with no index is the row id.
            fills_null: row.get(3)? && definition.primary_key.is_empty(),
            ..TableColumn::default()
        })
    })?;
    let views = "SELECT 1 FROM pragma_table_list(?1) WHERE type = 'view' AND schema = coalesce(?2, schema) COLLATE NOCASE";
    definition.is_view = !ask(connection, views, table, |_| Ok(()))?.is_empty();
    let row_id = definition.columns.iter().find(|column| column.fills_null);
    definition.primary_key.extend(row_id.map(|column| KeyPart {
        name: column.name.clone(),
        collation: None,
        merges: false,
    }));
    Ok((!definition.columns.is_empty()).then_some(definition))
}

pub fn dependents(connection: &Connection, table: &TableName) -> Result<Vec<Dependent>> {
    // A foreign key that names no columns refers to the primary key.
    let parts = "SELECT t.name, k.id, k.on_delete, k.\"from\", \
                 coalesce(k.\"to\", (SELECT name FROM pragma_table_xinfo(?1, ?2) WHERE pk = k.seq + 1), 'rowid') \
                 FROM sqlite_schema AS t, pragma_foreign_key_list(t.name) AS k \
                 WHERE t.type = 'table' AND k.\"table\" = ?1 COLLATE NOCASE \
                 AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT') ORDER BY 1, 2";
    // The table that refers, the number of its foreign key, and the action.
    type ForeignKey = (String, i64, String);
    let parts: Vec<(ForeignKey, (String, String))> = ask(connection, parts, table, |row| {
        Ok(((row.get(0)?, row.get(1)?, row.get(2)?), (row.get(3)?, row.get(4)?)))
    })?;
    let keys = parts.chunk_by(|a, b| a.0 == b.0).map(|key| {
        let ((name, _, action), engine) = (key[0].0.clone(), Engine::Sqlite);
        let columns: Vec<(String, String)> = key.iter().map(|(_, pair)| pair.clone()).collect();
        let rows = dialect::referring_rows(
            engine,
            &dialect::name(engine, &name),
            &dialect::table(engine, table),
            &columns,
        );
        Dependent { id: name.to_ascii_lowercase(), name, action: Some(action), rows }
    });
    Ok(keys.collect())
}

/// By SQLite's rules for the affinity of a declared type.
fn storage(declared: &str, is_strict: bool) -> Storage {
    let words = declared.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    match &*words {
        _ if has(&["INT"]) => Storage::Affinity { is_real: false, declared: learn(declared).ty },
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Storage::TEXT,
        _ if has(&["BLOB"]) => Storage::Blob,
        "" => Storage::Other,
        "ANY" if is_strict => Storage::Other,
        _ => Storage::Affinity { is_real: has(&["REAL", "FLOA", "DOUB"]), declared: learn(declared).ty },
    }
}

pub fn result_column(name: &str, declared: &str) -> ResultColumn {
    ResultColumn { name: name.into(), ty: learn(declared), form: Form::Plain }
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
        _ if has(&["BLOB", "BINARY", "BYTEA"]) => Type::Bytes,
        _ if has(&["BOOL"]) => Type::Bool,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Type::DateTime,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Type::Float,
        _ if has(&["INT"]) && !has(&["POINT", "INTERVAL"]) => Type::Int,
        _ => Type::String,
    }
    .into()
}
