//! The SQL that we generate. Every name is quoted, and every value is a parameter.

use clinker_plan::database::{ColumnType, Engine, TableName};
use clinker_plan::{Name, Type};
use clinker_runtime::batch::Cell;
use clinker_runtime::formats::{json, text};

use super::session::{Insert, NewTable, Step};

pub fn name(engine: Engine, name: &str) -> String {
    let quote = if engine == Engine::MySql { "`" } else { "\"" };
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

pub fn names<'a>(engine: Engine, names: impl IntoIterator<Item = &'a Name>) -> String {
    joined(names, ", ", |each| name(engine, each))
}

pub fn table(engine: Engine, table: &TableName) -> String {
    joined(table.parts(), ".", |part| name(engine, part))
}

pub fn joined<T>(items: impl IntoIterator<Item = T>, between: &str, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(between)
}

/// What follows the name in `CREATE TABLE`.
pub fn table_body(engine: Engine, table: &NewTable<'_>, key_collation: &str) -> String {
    let columns = joined(table.columns, ", ", |(column, ty)| match column_type(engine, *ty) {
        text if text == "longtext" && table.key.contains(column) => {
            format!("{} varchar(255) {key_collation}", name(engine, column))
        }
        text => format!("{} {text}", name(engine, column)),
    });
    let key = if table.key.is_empty() {
        String::new()
    } else {
        format!(", PRIMARY KEY ({})", names(engine, table.key))
    };
    let options = if engine == Engine::MySql { " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4" } else { "" };
    format!("({columns}{key}){options}")
}

pub fn column_type(engine: Engine, column: ColumnType) -> String {
    let by_engine = match column.ty.erased() {
        Type::String => ["TEXT", "text", "longtext"],
        Type::Int => ["INTEGER", "bigint", "bigint"],
        Type::Float => ["REAL", "double precision", "double"],
        Type::Decimal(_) => ["TEXT", "numeric", "decimal"],
        Type::Bool => ["BOOLEAN", "boolean", "tinyint(1)"],
        Type::Date => ["DATE", "date", "date"],
        Type::DateTime => ["DATETIME", "timestamp", "datetime(6)"],
        Type::Array(_) | Type::Map(..) => ["TEXT", "jsonb", "json"],
        _ => ["", "text", "longtext"],
    };
    let word = by_engine[engine as usize];
    if column.ty != Type::DECIMAL || engine == Engine::Sqlite {
        return word.to_owned();
    }
    // Without a scale, a precision does not say how many digits come before the point.
    let (precision, scale) = column.scale.map_or((38, 18), |scale| (column.precision.unwrap_or(38), scale));
    match engine {
        // MySQL's own limits. No decimal of ours has more than 28 places.
        Engine::MySql => format!("{word}({},{})", precision.min(65), scale.min(30)),
        _ => format!("{word}({precision},{scale})"),
    }
}

/// Appends a value as every engine reads it.
#[inline(always)]
pub fn push_text(out: &mut Vec<u8>, cell: Cell<'_>) {
    if !text::scalar(out, cell, b' ') {
        json::write::compact(out, &cell.into());
    }
}

impl Insert<'_> {
    pub fn column_list(&self, engine: Engine) -> String {
        names(engine, self.columns.iter().map(|column| &column.name))
    }

    /// The columns that an upsert updates.
    pub fn others(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|column| !self.key.contains(column)).collect()
    }

    /// Statements with `?` marks that write one row. An upsert updates and then inserts, as the engines' own
    /// upserts demand a value for each `NOT NULL` column, and MySQL's acts on any unique index.
    pub fn steps(&self, engine: Engine) -> Vec<Step> {
        let (target, list) = (table(engine, self.table), self.column_list(engine));
        let (all, others) = (Vec::from_iter(0..self.columns.len()), self.others());
        // A SQLite table may declare that a conflict replaces or ignores a row.
        let or_abort = if engine == Engine::Sqlite { " OR ABORT" } else { "" };
        let column = |index: &usize| name(engine, &self.columns[*index].name);
        let is_keyed = joined(&self.key, " AND ", |index| {
            format!(
                "{} = {}",
                column(index),
                if self.columns[*index].compares_as_text { "CONCAT(?)" } else { "?" }
            )
        });
        let update = match &*joined(&others, ", ", |index| format!("{} = ?", column(index))) {
            "" => format!("SELECT 1 FROM {target} WHERE {is_keyed}"),
            sets => format!("UPDATE{or_abort} {target} SET {sets} WHERE {is_keyed}"),
        };
        let update =
            (!self.key.is_empty()).then(|| Step { sql: update, columns: [&others[..], &self.key].concat() });
        let insert =
            format!("INSERT{or_abort} INTO {target} ({list}) VALUES ({})", vec!["?"; all.len()].join(", "));
        update.into_iter().chain([Step { sql: insert, columns: all }]).collect()
    }
}
