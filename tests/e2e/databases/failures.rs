//! A run that fails, or is stopped, leaves every table as it was.

use std::io::Write;
use std::process::{Command, Stdio};

use clinker_plan::database::Engine;

use super::{CSV, Db, STOCK, ends, loading, on};
use crate::job::Outcome;

const SINKS: [&[&str]; 3] = [
    &["table: stock, data_save_mode: drop_data", "table: fresh"],
    &["table: stock, schema_save_mode: recreate_schema"],
    &[
        "table: stock, primary_keys: [sku], data_save_mode: custom_processing, custom_sql: \"update stock set qty = 0\"",
    ],
];

fn many_rows() -> String {
    (0..40_000).map(|number| format!("part {number},{number}\n")).collect()
}

test_on_each!(a_bad_last_row_undoes_everything);
fn a_bad_last_row_undoes_everything(db: &Db) {
    db.sql(STOCK);
    for sinks in SINKS {
        ends(db.load(&(many_rows() + "last,x\n"), sinks), 4, &["E126"]);
        assert_eq!((db.stock(), db.tables()), (vec!["old|1".into()], vec!["stock".into()]));
    }
    db.sql("create table strict (sku text, qty integer not null)");
    ends(
        db.load("a,\n", &["table: stock, data_save_mode: drop_data", "table: strict"]),
        4,
        &["load2", "strict", "qty"],
    );
    assert_eq!(db.stock(), ["old|1"]);
}

#[test]
fn a_failed_run_leaves_no_new_sqlite_file() {
    on(&[Engine::Sqlite], |db| {
        ends(db.load(&(many_rows() + "last,x\n"), SINKS[0]), 4, &["E126"]);
        assert_eq!(Vec::from_iter(db.job.files().into_keys()), ["in.csv", "pipeline.yaml"]);
    });
}

test_on_each!(a_signal_or_a_kill_in_mid_load_undoes_everything);
fn a_signal_or_a_kill_in_mid_load_undoes_everything(db: &Db) {
    for (sinks, signal) in SINKS.into_iter().flat_map(|sinks| [(sinks, "TERM"), (sinks, "KILL")]) {
        db.sql(&format!("drop table if exists stock;\ndrop table if exists fresh;\n{STOCK}"));
        db.job.write("pipeline.yaml", loading(&CSV.replace("in.csv", "\"-\", on_unmapped: drop"), sinks));
        let mut child = db
            .command(&["run", "pipeline.yaml"])
            .env("CLINKER_BLOCK_BYTES", "4096")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        // The pipe holds little, so most rows have reached the database once it has taken the last.
        let mut input = child.stdin.take().unwrap();
        input.write_all(format!("sku,qty\n{}", many_rows()).as_bytes()).unwrap();
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(Outcome::wait(child).exit, (signal == "TERM").then_some(130));
        assert_eq!(db.stock(), ["old|1"]);
        assert!(!db.tables().contains(&"fresh".into()));
        ends(db.load("new,2\n", sinks), 0, &[]);
        assert!(
            db.stock().contains(&"new|2".into()) && db.tables().iter().all(|table| !table.starts_with('_'))
        );
    }
}

test_on_each!(a_constraint_that_is_put_off_fails_before_any_database_commits, Postgres);
fn a_constraint_that_is_put_off_fails_before_any_database_commits(db: &Db) {
    db.sql(&format!("{STOCK};\ncreate table lots (sku varchar(20) references stock deferrable initially deferred, qty integer)"));
    db.job.write("in.csv", "sku,qty\nunknown,1\n");
    let pipeline = loading(CSV, &["table: first", "table: lots"]).replacen("${DB_URL}", "other.db", 1);
    ends(db.run("pipeline.yaml", &pipeline), 4, &["lots"]);
    assert!(!db.job.path("other.db").exists());
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_table_that_cannot_roll_back_draws_a_warning() {
    on(&[Engine::MySql], |db| {
        db.sql("create table stock (sku varchar(3), qty integer) engine = MyISAM");
        ends(db.load("a,1\n", &["table: stock"]), 0, &["MyISAM", "cannot roll back"]);
        ends(db.load("too long,1\n", &["table: stock"]), 4, &["sku"]);
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_refused_login_shows_no_password() {
    on(&[Engine::Postgres, Engine::MySql], |db| {
        db.job
            .write("in.csv", "sku,qty\n")
            .write("pipeline.yaml", loading(CSV, &["table: stock, password: \"${DB_PASSWORD}\""]));
        let outcome = ends(
            Outcome::of(db.command(&["run", "pipeline.yaml"]).env("DB_PASSWORD", "wrong-4711")),
            4,
            &["load1", "127.0.0.1"],
        );
        assert!(!outcome.stderr.contains("4711") && !outcome.stderr.contains("etl:"), "{}", outcome.stderr);
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_scheduler_is_told_to_retry_when_the_server_goes_away() {
    on(&[Engine::Postgres], |db| {
        db.sql(STOCK);
        for (sql, class) in [
            ("select pg_terminate_backend(pg_backend_pid())", "infrastructure.runtime.source_unavailable"),
            ("select 1 / 0", "source.data.invalid"),
        ] {
            let sink = format!("table: stock, data_save_mode: custom_processing, custom_sql: \"{sql}\"");
            db.job.write("in.csv", "sku,qty\na,1\n").write("pipeline.yaml", loading(CSV, &[&sink]));
            let outcome = Outcome::of(&mut db.command(&["run", "pipeline.yaml", "--machine", "ndjson-v1"]));
            assert!(crate::machine::failure(&outcome).starts_with(class), "{}", outcome.stdout);
        }
    });
}
