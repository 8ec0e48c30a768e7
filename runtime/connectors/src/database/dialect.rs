//! The SQL that we generate. Every name is quoted, and every value of a record is a parameter.

use clinker_formats::json_writer;
use clinker_plan::database::{ColumnType, Engine, TableName};
use clinker_plan::{Cell, Name, Type};
use clinker_semantics::encoding::push_hex;
use clinker_semantics::text;

use super::session::{DbResult, Insert, NewTable, Step};
use super::storage::Storage;

/// PostgreSQL cuts a longer name short, without an error.
const MAX_NAME_BYTES: usize = 63;

/// Refuses a name that PostgreSQL would silently shorten.
pub fn refuse_cut_name(engine: Engine, name: &str) -> DbResult<()> {
    if engine == Engine::Postgres && name.len() > MAX_NAME_BYTES {
        return Err(format!("the name `{name}` is longer than PostgreSQL's limit of {MAX_NAME_BYTES} bytes"));
    }
    Ok(())
}

/// Quotes an identifier.
pub fn name(engine: Engine, name: &str) -> String {
    let quote = if engine == Engine::MySql { "`" } else { "\"" };
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

/// Quotes identifiers, with commas between them.
pub fn names<'a>(engine: Engine, names: impl IntoIterator<Item = &'a Name>) -> String {
    joined(names, ", ", |each| name(engine, each))
}

pub fn table(engine: Engine, table: &TableName) -> String {
    joined(table.parts(), ".", |part| name(engine, part))
}

/// A literal that gives `text`, whatever the session's settings for quotes. It takes the type and collation of the
/// column that it is compared with.
pub fn text_literal(engine: Engine, text: &str) -> String {
    match engine {
        Engine::Sqlite => format!("('{}')", text.replace('\'', "''").replace('\0', "' || char(0) || '")),
        Engine::Postgres => {
            format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\000"))
        }
        Engine::MySql => {
            let mut digits = Vec::new();
            push_hex(&mut digits, text.as_bytes());
            format!("_utf8mb4 X'{}'", String::from_utf8_lossy(&digits))
        }
    }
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
        text if text == "longblob" && table.key.contains(column) => {
            format!("{} varbinary(255)", name(engine, column))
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
        Type::Timestamp => ["TEXT", "timestamptz", "datetime(6)"],
        Type::Time => ["TEXT", "time", "time(6)"],
        Type::Bytes => ["BLOB", "bytea", "longblob"],
        Type::Array(_) | Type::Map(..) => ["TEXT", "jsonb", "json"],
        _ => ["", "text", "longtext"],
    };
    let word = by_engine[engine as usize];
    if column.ty != Type::DECIMAL || engine == Engine::Sqlite {
        return word.to_owned();
    }
    // Without a scale, a precision does not say how many digits come before the point.
    match (engine, column.scale.map(|scale| (column.precision.unwrap_or(38), scale))) {
        // MySQL's own limits. A value with more than 30 places is refused when it is written.
        (Engine::MySql, digits) => {
            let (precision, scale) = digits.unwrap_or((65, 30));
            format!("{word}({},{})", precision.min(65), scale.min(30))
        }
        (_, Some((precision, scale))) => format!("{word}({precision},{scale})"),
        (_, None) => word.to_owned(),
    }
}

/// A `FROM` list that gives the rows of `child` that refer to one of `parent`. `columns` pairs their names.
pub fn referring_rows(engine: Engine, child: &str, parent: &str, columns: &[(String, String)]) -> String {
    let refers = joined(columns, " AND ", |(from, to)| {
        format!("parent.{} = child.{}", name(engine, to), name(engine, from))
    });
    format!("{child} AS child JOIN {parent} AS parent ON {refers}")
}

/// Appends a value as every engine reads it.
#[inline(always)]
pub fn push_text(out: &mut Vec<u8>, cell: Cell<'_>) {
    if !text::scalar(out, cell, b' ') {
        json_writer::compact(out, &cell.into());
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

    /// The condition, with a `?` mark for each part of the key, that a row has a key.
    fn is_keyed(&self, engine: Engine) -> String {
        joined(self.key.iter().zip(self.key_parts), " AND ", |(&index, part)| {
            // MySQL compares a number and a text as doubles, which would match other rows too.
            let mark = match (engine, &self.columns[index].storage) {
                (Engine::MySql, Storage::Text { .. }) => "CONCAT(?)".to_owned(),
                (Engine::MySql, Storage::Decimal { scale: Some(scale) }) => {
                    format!("CAST(? AS DECIMAL(65, {scale}))")
                }
                (Engine::MySql, Storage::Integer) => "CAST(? AS DECIMAL(65))".to_owned(),
                _ => "?".to_owned(),
            };
            format!("{} = {mark}", part.compared(engine))
        })
    }

    /// A statement with `?` marks that gives one `column` of the row with a key.
    pub fn select(&self, engine: Engine, column: usize) -> Step {
        let (column, target) = (name(engine, &self.columns[column].name), table(engine, self.table));
        Step {
            sql: format!("SELECT {column} FROM {target} WHERE {}", self.is_keyed(engine)),
            columns: self.key.to_vec(),
        }
    }

    /// A statement with `?` marks that deletes the row with a key.
    pub fn delete(&self, engine: Engine) -> Step {
        let sql = format!("DELETE FROM {} WHERE {}", table(engine, self.table), self.is_keyed(engine));
        Step { sql, columns: self.key.to_vec() }
    }

    /// A statement with `?` marks that updates the row with a key. If there is nothing to update, or rows are
    /// not upserted, it only finds that row.
    pub fn update(&self, engine: Engine) -> Step {
        let (target, others) =
            (table(engine, self.table), if self.upserts { self.others() } else { Vec::new() });
        let is_keyed = self.is_keyed(engine);
        let sql = match &*joined(&others, ", ", |&index| {
            format!("{} = ?", name(engine, &self.columns[index].name))
        }) {
            "" => format!("SELECT 1 FROM {target} WHERE {is_keyed}"),
            sets => format!("UPDATE{} {target} SET {sets} WHERE {is_keyed}", or_abort(engine)),
        };
        Step { sql, columns: [&others[..], self.key].concat() }
    }

    /// A statement with `?` marks that inserts one row.
    pub fn insert(&self, engine: Engine) -> Step {
        let (target, list) = (table(engine, self.table), self.column_list(engine));
        let marks = vec!["?"; self.columns.len()].join(", ");
        let sql = format!("INSERT{} INTO {target} ({list}) VALUES ({marks})", or_abort(engine));
        Step { sql, columns: (0..self.columns.len()).collect() }
    }
}

/// A SQLite table may declare that a conflict replaces or ignores a row.
fn or_abort(engine: Engine) -> &'static str {
    if engine == Engine::Sqlite { " OR ABORT" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::session::{KeyPart, TableColumn, TableDefinition};

    #[test]
    fn a_name_stays_one_name_whatever_it_holds() {
        assert_eq!(name(Engine::Postgres, r#"a"; drop `b`"#), r#""a""; drop `b`""#);
        assert_eq!(name(Engine::MySql, r#"a"; drop `b`"#), r#"`a"; drop ``b```"#);
        assert_eq!(table(Engine::MySql, &TableName::parse(r#"dw."a.b""#).unwrap()), "`dw`.`a.b`");
        assert!(refuse_cut_name(Engine::Postgres, &"é".repeat(32)).is_err());
        assert!(refuse_cut_name(Engine::Postgres, &"e".repeat(63)).is_ok());
    }

    #[test]
    fn a_new_table_has_the_types_of_its_engine() {
        let price = ColumnType { ty: Type::DECIMAL, precision: Some(9), scale: Some(2) };
        let columns: [(Name, ColumnType); 3] =
            [("k".into(), Type::String.into()), ("p".into(), price), ("d".into(), Type::DECIMAL.into())];
        let (name, key) = (&TableName::parse("t").unwrap(), &["k".into()]);
        let new = NewTable { name, columns: &columns, key, replaces: false, stays: false };
        for (engine, expected) in [
            (Engine::Sqlite, r#"("k" TEXT, "p" TEXT, "d" TEXT, PRIMARY KEY ("k"))"#),
            (Engine::Postgres, r#"("k" text, "p" numeric(9,2), "d" numeric, PRIMARY KEY ("k"))"#),
            (
                Engine::MySql,
                "(`k` varchar(255) COLLATE c, `p` decimal(9,2), `d` decimal(65,30), PRIMARY KEY (`k`)) \
                 ENGINE = InnoDB DEFAULT CHARSET = utf8mb4",
            ),
        ] {
            assert_eq!(table_body(engine, &new, "COLLATE c"), expected);
        }
    }

    #[test]
    fn values_are_parameters_and_a_key_is_compared_as_its_index_does() {
        let key = TableColumn { storage: Storage::Integer, ..Name::from("k").into() };
        let other = TableColumn::from(Name::from("v"));
        let mut insert = Insert {
            table: &TableName::parse("t").unwrap(),
            definition: &TableDefinition::default(),
            columns: vec![&key, &other],
            key: &[0],
            key_parts: &[KeyPart { name: "k".into(), collation: Some("c".into()), merges: false }],
            upserts: true,
            merging: None,
            key_log: None,
        };
        assert_eq!(insert.insert(Engine::Sqlite).sql, r#"INSERT OR ABORT INTO "t" ("k", "v") VALUES (?, ?)"#);
        let Step { sql, columns } = insert.update(Engine::MySql);
        assert_eq!(sql, "UPDATE `t` SET `v` = ? WHERE `k` COLLATE c = CAST(? AS DECIMAL(65))");
        assert_eq!(columns, [1, 0]);
        insert.upserts = false;
        assert_eq!(insert.update(Engine::Sqlite).sql, r#"SELECT 1 FROM "t" WHERE "k" COLLATE c = ?"#);
    }
}
