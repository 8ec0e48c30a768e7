//! PostgreSQL. Rows travel by `COPY` in both directions, as text.

mod bound;
mod catalog;
mod copy;

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use bytes::BytesMut;
use clinker_engine::database::{Access, Identity, Rows};
use clinker_plan::database::{Engine, Server, TableName};
use clinker_plan::{Cell, Name};
use clinker_semantics::encoding::push_hex;
use clinker_semantics::text::excerpt;
use postgres::Client;
use postgres::types::{Format, IsNull, ToSql, Type as Stored, to_sql_checked};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::copy::decode;
pub use self::copy::encode;
use super::arguments::Arguments;
use super::conform::refusal;
use super::connect;
use super::dialect::{self, joined};
use super::merge;
use super::session::{
    Blocks, Canceller, DbResult, Dependent, Field, Insert, KeyPart, NewTable, ResultColumn, Scripts, Session,
    Step, TableColumn, TableDefinition, at_row, begin_with_tables,
};
use super::storage::{Change, Storage, text_of};

struct Postgres {
    arguments: Arguments,
    client: Client,
    tls: MakeRustlsConnect,
    /// The tables that were loaded, and the columns that were given values.
    loaded: BTreeSet<(String, Name)>,
}

pub fn open(server: &Server, access: Access) -> DbResult<(Box<dyn Session>, Identity)> {
    let (client, tls) = connect::postgres::connect(server)?;
    let mut session = Postgres { arguments: Arguments::default(), client, tls, loaded: BTreeSet::new() };
    session.execute(
        "SET DateStyle = 'ISO'; SET array_nulls = on; SET extra_float_digits = 3; SET bytea_output = 'hex'",
    )?;
    let who = "SELECT extract(epoch FROM pg_postmaster_start_time())::text, current_database()::text, current_user::text";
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
    /// Fails on a value of `rows` that does not pass the [`TableColumn::read_back_test`] of its column.
    fn test_read_back(&mut self, columns: &[&TableColumn], rows: &Rows) -> DbResult<()> {
        for (index, column) in columns.iter().enumerate() {
            let Some(test) = &column.read_back_test else { continue };
            let (values, ty, mut buffer) = (&rows.table.columns[index].1, &column.type_name, Vec::new());
            let text =
                |row| (!values.is_null(row)).then(|| text_of(values.cell(row), &mut buffer).to_owned());
            let texts: Vec<_> = (0..rows.table.len).map(text).collect();
            let sql = format!(
                "SELECT place - 1, format('%s', CAST(written AS {ty})) \
                 FROM unnest($1::text[]) WITH ORDINALITY AS given (written, place) \
                 WHERE CASE WHEN written IS NOT NULL THEN NOT ({test}) END LIMIT 1"
            );
            let changed = self.client.query_opt(&sql, &[&texts]);
            let changed =
                changed.map_err(|error| format!("the column `{}`: {}", column.name, cause(error)))?;
            if let Some(changed) = changed {
                let advice = format!(
                    "it would read back as `{}`, so write it that way, or ask for the conversion with `CAST(? AS {ty})` in a sink's `query`",
                    excerpt(changed.get::<_, &str>(1))
                );
                let row = changed.get::<_, i64>(0) as usize;
                return Err(refusal(column, rows, index, row, Change { verb: "not keep", advice }));
            }
        }
        Ok(())
    }

    fn copy(&mut self, target: &str, blocks: Blocks<'_>) -> DbResult<()> {
        let mut writer = self.client.copy_in(&format!("COPY {target} FROM STDIN")).map_err(cause)?;
        for rows in blocks {
            let rows = rows?;
            let encoded = if rows.encoded.is_empty() { encode(&rows.table) } else { rows.encoded };
            writer.write_all(&encoded).map_err(stream_cause)?;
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

    fn is_unavailable(&mut self) -> bool {
        self.client.is_valid(Duration::from_secs(5)).is_err()
    }

    fn bind(&mut self, arguments: Arguments) {
        self.arguments = arguments;
    }

    fn execute(&mut self, sql: &str) -> DbResult<()> {
        match self.arguments.bind(sql, Engine::Postgres) {
            Some(statement) => bound::execute(&mut self.client, &statement),
            None => self.client.batch_execute(sql).map_err(cause),
        }
    }

    fn definition(&mut self, table: &TableName) -> DbResult<Option<TableDefinition>> {
        catalog::definition(&mut self.client, table)
    }

    fn dependents(&mut self, table: &TableName) -> DbResult<Vec<Dependent>> {
        catalog::dependents(&mut self.client, table)
    }

    fn columns(&mut self, sql: &str) -> DbResult<Vec<ResultColumn>> {
        let statement = match self.arguments.bind(sql, Engine::Postgres) {
            Some(statement) => bound::prepare(&mut self.client, &statement)?,
            None => self.client.prepare(sql).map_err(cause)?,
        };
        Ok(statement.columns().iter().map(catalog::result_column).collect())
    }

    fn parameters(&mut self, sql: &str, _: usize) -> DbResult<Vec<Storage>> {
        let statement = self.client.prepare(sql).map_err(cause)?;
        statement.params().iter().map(|stored| catalog::storage(&mut self.client, stored, -1)).collect()
    }

    fn fetch(&mut self, sql: &str, visit: &mut dyn FnMut(usize, Field<'_>) -> bool) -> DbResult<()> {
        if let Some(statement) = self.arguments.bind(sql, Engine::Postgres) {
            return bound::fetch(&mut self.client, &statement, visit);
        }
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

    fn each_row(&mut self, steps: &[Step], rows: &Rows) -> DbResult<()> {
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

    fn run_query(&mut self, step: &Step, columns: &[&TableColumn], rows: Rows) -> DbResult<()> {
        self.test_read_back(columns, &rows)?;
        self.each_row(std::slice::from_ref(step), &rows)
    }

    /// Unless one `COPY` will do, all rows go to a temporary table first, and are moved from there together.
    fn load(&mut self, insert: &Insert<'_>, blocks: Blocks<'_>) -> DbResult<()> {
        let (table, list) =
            (dialect::table(Engine::Postgres, insert.table), insert.column_list(Engine::Postgres));
        // A temporary table of our own has no definition, and no sequence.
        let columns = insert.columns.iter().filter(|_| !insert.definition.columns.is_empty());
        self.loaded.extend(columns.map(|column| (table.clone(), column.name.clone())));
        if let Some(merging) = &insert.merging {
            return merge::load(self, insert, merging, blocks);
        }
        // No other statement can run during a `COPY`.
        let checks_blocks =
            insert.key_log.is_some() || insert.columns.iter().any(|column| column.read_back_test.is_some());
        if !insert.upserts && !insert.definition.is_unusual && !checks_blocks {
            return self.copy(&format!("{table} ({list})"), blocks);
        }
        const STAGE: &str = "pg_temp.clinker_rows";
        const PLACE: &str = "\"clinker row\"";
        self.execute(&format!(
            "CREATE TEMPORARY TABLE {STAGE} ON COMMIT DROP AS SELECT {list} FROM {table} WITH NO DATA; \
             ALTER TABLE {STAGE} ADD {PLACE} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)"
        ))?;
        let stage = format!("{STAGE} ({list})");
        if checks_blocks {
            for rows in blocks {
                let rows = rows?;
                self.test_read_back(&insert.columns, &rows)?;
                insert.key_log.iter().try_for_each(|log| log.record(self, insert, &rows))?;
                self.copy(&stage, &mut std::iter::once(Ok(rows)))?;
            }
        } else {
            self.copy(&stage, blocks)?;
        }
        let column = |index: &usize| dialect::name(Engine::Postgres, &insert.columns[*index].name);
        let mut rows = format!("{STAGE} AS incoming");
        if insert.upserts {
            let compared = |part: &KeyPart| part.compared(Engine::Postgres);
            let (names, key) = (joined(insert.key, ", ", column), joined(insert.key_parts, ", ", compared));
            let is_same = joined(insert.key.iter().zip(insert.key_parts), " AND ", |(index, part)| {
                format!("kept.{} = incoming.{}", compared(part), column(index))
            });
            let table = if insert.definition.has_children { format!("ONLY {table}") } else { table.clone() };
            let sets = joined(&insert.others(), ", ", |index| format!("{0} = incoming.{0}", column(index)));
            let last = format!(
                "(SELECT DISTINCT ON ({key}) * FROM {STAGE} ORDER BY {key}, {PLACE} DESC) AS incoming"
            );
            self.execute(&format!("ANALYZE {STAGE} ({names})"))?;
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
        begin_with_tables(self, "BEGIN", tables)
    }

    fn prepare(&mut self) -> DbResult<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")
    }

    fn end_rows(&mut self) -> DbResult<()> {
        self.loaded
            .iter()
            .try_for_each(|(table, column)| catalog::advance_sequence(&mut self.client, table, column))
    }
}

/// A value sent as text, for the server to read as the type that the statement needs.
#[derive(Debug)]
struct Parameter<'a>(Cell<'a>);

impl ToSql for Parameter<'_> {
    fn to_sql(&self, _: &Stored, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let mut text = Vec::new();
        match self.0 {
            Cell::Bytes(bytes) => {
                text.extend_from_slice(b"\\x");
                push_hex(&mut text, bytes);
            }
            cell => dialect::push_text(&mut text, cell),
        }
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
