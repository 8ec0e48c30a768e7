//! Tests on SQLite, PostgreSQL, MariaDB and MySQL. Those that need a server are ignored, and run by
//! `.ci/with-databases cargo test --test e2e databases:: -- --ignored`.

/// Makes two tests of a function that takes a [`Db`]: one on SQLite, and one on the servers of these engines, or of all.
macro_rules! test_on_each {
    ($test:ident) => {
        test_on_each!($test, Postgres, MySql);
    };
    ($test:ident, $($engine:ident),+) => {
        mod $test {
            use clinker_plan::database::Engine;

            #[test]
            fn sqlite() {
                crate::databases::on(&[Engine::Sqlite], super::$test);
            }

            #[test]
            #[ignore = "needs a database server; see .ci/with-databases"]
            fn servers() {
                crate::databases::on(&[$(Engine::$engine),+], super::$test);
            }
        }
    };
}

mod connections;
mod cursors;
mod exactness;
#[cfg(unix)]
mod failures;
mod merging;
mod metadata;
mod parameters;
mod reading;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod retries;
mod types;
mod writing;

use std::path::Path;
use std::sync::{PoisonError, RwLock};

use clinker_plan::database::Engine;
use mysql::prelude::Queryable;
use rusqlite::types::ValueRef;
use serde_json::Value;

use crate::job::{Job, Outcome};

/// An empty database, and a folder to run in.
pub struct Db {
    pub engine: Engine,
    pub job: Job,
    pub url: String,
    /// For a server: its URL, and the name of this database on it.
    server: Option<(String, String)>,
}

/// Each engine's servers, by the variables that hold their URLs.
const SERVERS: [(Engine, &str); 3] = [
    (Engine::Postgres, "CLINKER_TEST_POSTGRES"),
    (Engine::MySql, "CLINKER_TEST_MYSQL"),
    (Engine::MySql, "CLINKER_TEST_ORACLE_MYSQL"),
];

/// Held for writing while a setting of a whole MySQL server is changed.
static MYSQL_SETTINGS: RwLock<()> = RwLock::new(());

/// Runs `test` in an empty database on each server of these engines.
pub fn on(engines: &[Engine], test: impl Fn(&Db)) {
    if engines.contains(&Engine::Sqlite) {
        println!("on SQLite");
        test(&Db { engine: Engine::Sqlite, job: Job::new(), url: "sqlite:dw.db".into(), server: None });
    }
    for (engine, variable) in SERVERS.into_iter().filter(|(engine, _)| engines.contains(engine)) {
        let _shared =
            (engine == Engine::MySql).then(|| MYSQL_SETTINGS.read().unwrap_or_else(PoisonError::into_inner));
        test(&Db::on_server(engine, variable));
    }
}

/// Runs `test` alone on MariaDB and on MySQL, under a global setting such as `time_zone = '+02:00'`.
pub fn with_mysql_setting(setting: &str, test: impl Fn(&Db)) {
    let _alone = MYSQL_SETTINGS.write().unwrap_or_else(PoisonError::into_inner);
    let servers = SERVERS.into_iter().filter(|(engine, _)| *engine == Engine::MySql);
    for db in servers.map(|(engine, variable)| Db::on_server(engine, variable)) {
        db.sql(&format!("set global {setting}"));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(&db)));
        db.sql(&format!("set global {} = default", setting.split(' ').next().unwrap()));
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}

impl Db {
    fn on_server(engine: Engine, variable: &str) -> Self {
        println!("on {variable}");
        let own = if engine == Engine::Postgres { "/postgres" } else { "/mysql" };
        let server =
            std::env::var(variable).expect("`.ci/with-databases` starts the server and sets its variable");
        let name = format!("test_{:x}", fastrand::u64(..));
        let mut db = Self { engine, job: Job::new(), url: format!("{server}{own}"), server: None };
        db.sql(&format!("create database {name}"));
        db.server = Some((std::mem::replace(&mut db.url, format!("{server}/{name}")), name));
        db
    }

    /// The rows of the last statement, each as its texts with `|` between. Names are quoted with `"`.
    #[track_caller]
    pub fn sql(&self, script: &str) -> Vec<String> {
        script.split(";\n").map(|statement| self.try_sql(statement).unwrap()).last().unwrap()
    }

    pub fn try_sql(&self, sql: &str) -> Result<Vec<String>, String> {
        let rows: Vec<Vec<Option<String>>> = match self.engine {
            Engine::Sqlite => {
                let text = |value: Value| {
                    (!value.is_null()).then(|| value.as_str().map_or(value.to_string(), str::to_owned))
                };
                sqlite_rows(&self.job.path("dw.db"), sql)?
                    .into_iter()
                    .map(|row| row.into_iter().map(text).collect())
                    .collect()
            }
            Engine::Postgres => {
                let messages = postgres::Client::connect(&self.url, postgres::NoTls)
                    .unwrap()
                    .simple_query(sql)
                    .map_err(|error| format!("{error:?}"))?;
                let rows = messages.iter().filter_map(|message| {
                    if let postgres::SimpleQueryMessage::Row(row) = message { Some(row) } else { None }
                });
                rows.map(|row| (0..row.len()).map(|column| row.get(column).map(str::to_owned)).collect())
                    .collect()
            }
            Engine::MySql => {
                let mut connection = mysql::Conn::new(&*format!("{}?prefer_socket=false", self.url)).unwrap();
                connection
                    .query_drop("set names utf8mb4, sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
                    .unwrap();
                let rows: Vec<mysql::Row> = connection.query(sql).map_err(|error| error.to_string())?;
                rows.into_iter()
                    .map(|row| row.unwrap().into_iter().map(mysql::from_value).collect())
                    .collect()
            }
        };
        Ok(rows
            .into_iter()
            .map(|row| {
                row.into_iter().map(|text| text.unwrap_or("NULL".into())).collect::<Vec<_>>().join("|")
            })
            .collect())
    }

    /// The one of the three that is for this engine.
    pub fn pick<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match self.engine {
            Engine::Sqlite => sqlite,
            Engine::Postgres => postgres,
            Engine::MySql => mysql,
        }
    }

    pub fn is_mariadb(&self) -> bool {
        self.engine == Engine::MySql && self.sql("select version()")[0].contains("MariaDB")
    }

    pub fn tables(&self) -> Vec<String> {
        let postgres = "select tablename from pg_tables where schemaname = 'public' order by 1";
        self.sql(self.pick(
            "select name from sqlite_schema where type = 'table' order by 1",
            postgres,
            "show tables",
        ))
    }

    pub fn stock(&self) -> Vec<String> {
        self.sql("select * from stock order by 1, 2")
    }

    /// `clinker ARGS`, with this database's URL in `DB_URL`.
    pub fn command(&self, args: &[&str]) -> std::process::Command {
        let mut command = self.job.command(args);
        command.env("DB_URL", &self.url);
        command
    }

    pub fn run(&self, file: &str, text: &str) -> Outcome {
        self.job.write(file, text);
        Outcome::of(&mut self.command(&["run", file]))
    }

    /// Writes rows of `sku` and `qty` through one sink for each of `sinks`, the keys of its `config`.
    pub fn load(&self, rows: &str, sinks: &[&str]) -> Outcome {
        self.job.write("in.csv", format!("sku,qty\n{rows}"));
        self.run("pipeline.yaml", &loading(CSV, sinks))
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if let Some((url, name)) = self.server.take() {
            self.url = url;
            self.try_sql(&format!("drop database {name} {}", self.pick("", "with (force)", ""))).ok();
        }
    }
}

const CSV: &str =
    "type: csv, path: in.csv, schema: [{ name: sku, type: string }, { name: qty, type: { nullable: int } }]";
const STOCK: &str =
    "create table stock (sku varchar(20) primary key, qty integer);\ninsert into stock values ('old', 1)";

fn loading(source: &str, sinks: &[&str]) -> String {
    let sink = |(keys, number)| {
        format!(
            "  - {{ type: sink, name: load{number}, input: parts, config: {{ type: database, url: \"${{DB_URL}}\", {keys} }} }}\n"
        )
    };
    let sinks: String = sinks.iter().zip(1..).map(sink).collect();
    format!(
        "pipeline: {{ name: job }}\nnodes:\n  - {{ type: source, name: parts, config: {{ {source} }} }}\n{sinks}"
    )
}

#[track_caller]
pub fn ends(outcome: Outcome, exit: i32, words: &[&str]) -> Outcome {
    assert!(
        outcome.exit == Some(exit) && words.iter().all(|word| outcome.stderr.contains(word)),
        "{:?} {}",
        outcome.exit,
        outcome.stderr
    );
    outcome
}

pub fn sqlite_rows(path: &Path, sql: &str) -> Result<Vec<Vec<Value>>, String> {
    let value = |value: ValueRef<'_>| match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(value) => value.into(),
        ValueRef::Real(value) => value.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    };
    let connection = rusqlite::Connection::open(path).unwrap();
    let rows = connection.prepare(sql).and_then(|mut statement| {
        let width = statement.column_count();
        statement
            .query_map([], |row| (0..width).map(|column| row.get_ref(column).map(value)).collect())?
            .collect()
    });
    rows.map_err(|error| error.to_string())
}
