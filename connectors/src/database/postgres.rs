//! PostgreSQL. Rows travel by `COPY` in both directions, as text.

use std::error::Error;
use std::io::{self, BufRead, Write};

use bytes::BytesMut;
use clinker_plan::database::{ColumnType, Engine, Server, TableName};
use clinker_plan::{Name, Type};
use clinker_runtime::batch::{Cell, Data};
use clinker_runtime::database::{Access, Identity, Rows};
use clinker_runtime::error::excerpt;
use clinker_runtime::formats::writer::Table;
use postgres::Client;
use postgres::types::{Format, IsNull, ToSql, Type as Stored, to_sql_checked};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connect;
use super::dialect::{self, joined};
use super::session::{
    Blocks, Canceller, Definition, Field, Insert, NewTable, Outcome, Scripts, Session, Step, at_row,
    begin_with_tables,
};

/// The server cuts a longer name short, without an error.
const MAX_NAME_BYTES: usize = 63;

struct Postgres {
    client: Client,
    tls: MakeRustlsConnect,
}

pub fn open(server: &Server, access: Access) -> Outcome<(Box<dyn Session>, Identity)> {
    let (client, tls) = connect::postgres::connect(server)?;
    let mut session = Postgres { client, tls };
    session.execute(
        "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3; SET bytea_output = 'hex'",
    )?;
    let who = "SELECT pg_postmaster_start_time()::text, current_database()::text, current_user::text";
    let who = session.client.query_one(who, &[]).map_err(cause)?;
    if access == Access::Read {
        session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
    }
    Ok((Box::new(session), Identity { server: who.get(0), database: who.get(1), user: who.get(2) }))
}

pub fn cause(error: postgres::Error) -> String {
    let Some(refusal) = error.as_db_error() else {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        return joined(causes, ": ", ToString::to_string);
    };
    let details = joined([refusal.detail(), refusal.where_()].into_iter().flatten(), "", |detail| {
        format!("; {}", excerpt(detail))
    });
    format!("{}{details}", refusal.message())
}

fn stream_cause(error: io::Error) -> String {
    error.downcast().map_or_else(|error| error.to_string(), cause)
}

impl Postgres {
    fn copy(&mut self, target: &str, blocks: Blocks<'_>) -> Outcome<()> {
        let mut writer = self.client.copy_in(&format!("COPY {target} FROM STDIN")).map_err(cause)?;
        for rows in blocks {
            writer.write_all(&rows?.encoded).map_err(stream_cause)?;
        }
        writer.finish().map(drop).map_err(cause)
    }
}

impl Session for Postgres {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn canceller(&self) -> Canceller {
        let (token, tls) = (self.client.cancel_token(), self.tls.clone());
        Canceller::of_server(move || drop(token.cancel_query(tls)))
    }

    fn execute(&mut self, sql: &str) -> Outcome<()> {
        self.client.batch_execute(sql).map_err(cause)
    }

    fn definition(&mut self, table: &TableName) -> Outcome<Option<Definition>> {
        let name = dialect::table(Engine::Postgres, table);
        // `COPY` cannot fill a view, and knows neither rules nor row security.
        let kind = "SELECT oid, relkind = 'v' OR relrowsecurity OR relhasrules FROM pg_catalog.pg_class WHERE oid = to_regclass($1)";
        let Some(kind) = self.client.query_opt(kind, &[&name]).map_err(cause)? else { return Ok(None) };
        let (oid, mut definition): (u32, _) =
            (kind.get(0), Definition { is_unusual: kind.get(1), ..Definition::default() });
        let columns = "SELECT attname::text FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        let columns = self.client.query(columns, &[&oid]).map_err(cause)?;
        definition.columns.extend(columns.iter().map(|row| Name::from(row.get::<_, &str>(0)).into()));
        let keys = "SELECT CASE WHEN indisprimary THEN '' ELSE indexrelid::text END, attname::text \
                    FROM pg_catalog.pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) AS part \
                    LEFT JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = indkey[part] \
                    WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL ORDER BY indexrelid, part";
        let keys = self.client.query(keys, &[&oid]).map_err(cause)?;
        definition.add_keys(keys.iter().map(|row| (row.get(0), row.get(1))).collect(), "");
        Ok(Some(definition))
    }

    fn columns(&mut self, sql: &str) -> Outcome<Vec<(Name, ColumnType)>> {
        let statement = self.client.prepare(sql).map_err(cause)?;
        Ok(statement
            .columns()
            .iter()
            .map(|column| (column.name().into(), learn(column.type_(), column.type_modifier())))
            .collect())
    }

    fn fetch(&mut self, sql: &str, visit: &mut dyn FnMut(usize, Field<'_>) -> bool) -> Outcome<()> {
        let statement = self.client.prepare(sql).map_err(cause)?;
        let mut reader = self.client.copy_out(&format!("COPY ({sql}) TO STDOUT")).map_err(cause)?;
        let (mut line, mut unescaped) = (Vec::new(), Vec::new());
        while reader.read_until(b'\n', &mut line).map_err(stream_cause)? > 0 {
            let texts = line[..line.len() - 1].split(|&byte| byte == b'\t');
            for (index, (text, column)) in texts.zip(statement.columns()).enumerate() {
                if !visit(index, decode(text, column.type_(), &mut unescaped)) {
                    return Ok(());
                }
            }
            line.clear();
        }
        Ok(())
    }

    fn each_row(&mut self, steps: &[Step], rows: &Rows) -> Outcome<()> {
        let statements = steps
            .iter()
            .map(|step| self.client.prepare(&step.sql))
            .collect::<Result<Vec<_>, _>>()
            .map_err(cause)?;
        for row in 0..rows.table.len {
            for (step, statement) in steps.iter().zip(&statements) {
                let values: Vec<_> = step
                    .columns
                    .iter()
                    .map(|&column| Parameter(rows.table.columns[column].1.cell(row)))
                    .collect();
                let values: Vec<_> = values.iter().map(|value| value as &(dyn ToSql + Sync)).collect();
                if self.client.execute(statement, &values).map_err(|error| at_row(rows, row, cause(error)))?
                    > 0
                {
                    break;
                }
            }
        }
        Ok(())
    }

    /// An upsert copies all rows to a temporary table, and moves them from there in two statements.
    fn load(&mut self, insert: &Insert<'_>, blocks: Blocks<'_>) -> Outcome<()> {
        let (table, list) =
            (dialect::table(Engine::Postgres, insert.table), insert.column_list(Engine::Postgres));
        if insert.key.is_empty() && !insert.definition.is_unusual {
            return self.copy(&format!("{table} ({list})"), blocks);
        }
        const STAGE: &str = "pg_temp.clinker_rows";
        const PLACE: &str = "\"clinker row\"";
        self.execute(&format!(
            "CREATE TEMPORARY TABLE {STAGE} ON COMMIT DROP AS SELECT {list} FROM {table} WITH NO DATA; \
             ALTER TABLE {STAGE} ADD {PLACE} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)"
        ))?;
        self.copy(&format!("{STAGE} ({list})"), blocks)?;
        let column = |index: &usize| dialect::name(Engine::Postgres, &insert.columns[*index].name);
        let mut rows = format!("{STAGE} AS incoming");
        if !insert.key.is_empty() {
            let key = joined(&insert.key, ", ", column);
            let is_same =
                joined(&insert.key, " AND ", |index| format!("kept.{0} = incoming.{0}", column(index)));
            let sets = joined(&insert.others(), ", ", |index| format!("{0} = incoming.{0}", column(index)));
            let last = format!(
                "(SELECT DISTINCT ON ({key}) * FROM {STAGE} ORDER BY {key}, {PLACE} DESC) AS incoming"
            );
            self.execute(&format!("ANALYZE {STAGE} ({key})"))?;
            if !sets.is_empty() {
                self.execute(&format!("UPDATE {table} AS kept SET {sets} FROM {last} WHERE {is_same}"))?;
            }
            // `NOT EXISTS` in the insert could scan the growing table again for each row.
            self.execute(&format!("DELETE FROM {STAGE} AS incoming USING {table} AS kept WHERE {is_same}"))?;
            rows = last;
        }
        self.execute(&format!("INSERT INTO {table} ({list}) OVERRIDING SYSTEM VALUE SELECT {list} FROM {rows} ORDER BY {PLACE}; DROP TABLE {STAGE}"))
    }

    fn begin(&mut self, tables: &[NewTable<'_>], _: Scripts) -> Result<Vec<TableName>, (usize, String)> {
        for (index, table) in tables.iter().enumerate() {
            let mut names = table.columns.iter().map(|(name, _)| &**name).chain([table.name.name()]);
            if let Some(name) = names.find(|name| name.len() > MAX_NAME_BYTES) {
                return Err((
                    index,
                    format!("the name `{name}` is longer than PostgreSQL's limit of {MAX_NAME_BYTES} bytes"),
                ));
            }
        }
        begin_with_tables(self, "BEGIN", tables)
    }

    fn prepare(&mut self) -> Outcome<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")
    }
}

fn learn(stored: &Stored, modifier: i32) -> ColumnType {
    match *stored {
        Stored::BOOL => Type::Bool,
        Stored::INT2 | Stored::INT4 | Stored::INT8 => Type::Int,
        Stored::FLOAT4 | Stored::FLOAT8 => Type::Float,
        Stored::DATE => Type::Date,
        Stored::TIMESTAMP | Stored::TIMESTAMPTZ => Type::DateTime,
        Stored::NUMERIC => {
            // A scale may be negative, which shows here as one above the precision.
            let digits = u32::try_from(modifier - 4).ok().map(|packed| (packed >> 16, packed & 0x7FF));
            let (precision, scale) = digits.filter(|(precision, scale)| scale <= precision).unzip();
            return ColumnType { ty: Type::DECIMAL, precision, scale };
        }
        _ => Type::String,
    }
    .into()
}

/// One field of `COPY TO`, which uses no octal or hexadecimal escapes.
fn decode<'a>(text: &'a [u8], stored: &Stored, out: &'a mut Vec<u8>) -> Field<'a> {
    out.clear();
    match *stored {
        _ if text == b"\\N" => Field::Null,
        Stored::BOOL => Field::Text(if text == b"t" { b"true" } else { b"false" }),
        Stored::TIMESTAMPTZ => Field::Text(text.strip_suffix(b"+00").unwrap_or(text)),
        Stored::BYTEA => {
            let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
            out.extend(
                text[b"\\\\x".len()..].chunks_exact(2).map(|pair| digit(pair[0]) << 4 | digit(pair[1])),
            );
            Field::Binary(out)
        }
        _ if !text.contains(&b'\\') => Field::Text(text),
        _ => {
            let mut bytes = text.iter().copied();
            while let Some(byte) = bytes.next() {
                out.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
                    Some(b'b') => 0x08,
                    Some(b't') => b'\t',
                    Some(b'n') => b'\n',
                    Some(b'v') => 0x0B,
                    Some(b'f') => 0x0C,
                    Some(b'r') => b'\r',
                    escaped => escaped.unwrap_or(byte),
                });
            }
            Field::Text(out)
        }
    }
}

/// Rows as `COPY FROM` takes them.
pub fn encode(table: &Table) -> Vec<u8> {
    let (mut out, mut nested) = (Vec::with_capacity(table.len * table.columns.len() * 12), Vec::new());
    for row in 0..table.len {
        for (index, (_, column)) in table.columns.iter().enumerate() {
            if index > 0 {
                out.push(b'\t');
            }
            match &column.data {
                _ if column.is_null(row) => out.extend_from_slice(b"\\N"),
                Data::Printed(_, texts) => out.extend_from_slice(texts.bytes(row)),
                _ => match column.cell(row) {
                    Cell::String(text) => push_escaped(&mut out, text.as_bytes()),
                    cell @ (Cell::Array(_) | Cell::Map(_)) => {
                        nested.clear();
                        dialect::push_text(&mut nested, cell);
                        push_escaped(&mut out, &nested);
                    }
                    cell => dialect::push_text(&mut out, cell),
                },
            }
        }
        out.push(b'\n');
    }
    out
}

#[inline]
fn push_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r' | 0)) {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            b'\t' => b"\\t",
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            0 => b"\\000",
            _ => b"\\\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// A value sent as text, for the server to read as the type that the statement needs.
#[derive(Debug)]
struct Parameter<'a>(Cell<'a>);

impl ToSql for Parameter<'_> {
    fn to_sql(&self, _: &Stored, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let mut text = Vec::new();
        dialect::push_text(&mut text, self.0);
        out.extend_from_slice(&text);
        Ok(if matches!(self.0, Cell::Null) { IsNull::Yes } else { IsNull::No })
    }

    fn accepts(_: &Stored) -> bool {
        true
    }

    fn encode_format(&self, _: &Stored) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
