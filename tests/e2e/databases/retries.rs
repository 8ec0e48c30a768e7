//! An increment that is killed, or fails, at each of its steps in turn, and is then retried. `faults.c` counts the steps.
//!
//! To stay quick, the tests try every fifth step, or on a server every statement. `EVERY_FAULT=1` has them try all.

use std::io::Read;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use clinker_plan::database::Engine;

use super::{Db, ends, on, sqlite_rows};
use crate::job::Outcome;

/// The names of `parts` differ in each attempt, so a retry must remove those of the last.
const FILE_SINKS: &str = r#"pipeline: { name: nightly }
error_handling: { strategy: continue, dlq: { path: "out/bad_{increment}.csv" } }
nodes:
  - { type: source, name: crates, config: { type: csv, glob: drop/*.csv, incremental: true, schema: [{ name: id, type: int }] } }
  - { type: source, name: events, config: { type: database, url: "sqlite:app.db", table: events, incremental: { cursor: day },
      schema: [{ name: id, type: int }, { name: day, type: int }] } }
  - { type: sink, name: parts, input: crates, config: { type: csv, path: "out/part_{increment}_{execution_id}.csv" } }
  - { type: sink, name: log, input: events, config: { type: csv, path: "out/log_{increment}.csv", exclude: [day] } }
"#;

static FAULTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("faults.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/databases/faults.c");
    let built = Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library).status();
    assert!(built.unwrap().success());
    library
});

fn tries_all() -> bool {
    std::env::var_os("EVERY_FAULT").is_some()
}

/// A pipeline, and the input that it has been given so far.
struct Load<'a> {
    db: &'a Db,
    /// Whether the crates go to a table too.
    has_table: bool,
    ids: Vec<String>,
}

impl<'a> Load<'a> {
    fn new(db: &'a Db, sinks: &str) -> Self {
        let plain = db.pick("", ", properties: { sslmode: disable }", ", properties: { sslmode: disable }");
        db.job.write("pipeline.yaml", format!("{FILE_SINKS}{}", sinks.replace(", PLAIN", plain)));
        Self { db, has_table: !sinks.is_empty(), ids: Vec::new() }
    }

    fn start_afresh(&mut self) {
        let (job, db) = (&self.db.job, self.db);
        ["drop", "out", ".clinker"].iter().for_each(|folder| drop(std::fs::remove_dir_all(job.path(folder))));
        job.folder("out").write("app.db", "");
        sqlite_rows(&job.path("app.db"), "create table events (id integer, day integer)").unwrap();
        match db.engine {
            Engine::Sqlite => drop(std::fs::remove_file(job.path("dw.db"))),
            _ => drop(db.sql("drop table if exists crates, _clinker_state")),
        }
        self.ids.clear();
    }

    /// A file with one valid and one dead record, and a row whose cursor is often that of the last.
    fn add_input(&mut self) {
        let (job, id) = (&self.db.job, self.ids.len() + 1000);
        job.write(&format!("drop/{id}.csv"), format!("id\n{id}\nbad{id}\n"));
        sqlite_rows(&job.path("app.db"), &format!("insert into events values ({id}, {})", id / 3)).unwrap();
        self.ids.push(id.to_string());
    }

    /// Whether the run had that many steps.
    fn run_with_fault(&self, fault: &str, step: usize) -> bool {
        let mut command = self.db.command(&["run", "pipeline.yaml"]);
        if self.db.engine != Engine::Sqlite && !tries_all() {
            command.env("FAULT_STATEMENTS", "1");
        }
        let outcome = Outcome::of(
            command.env("LD_PRELOAD", &*FAULTS).env("FAULT", fault).env("FAULT_AT", step.to_string()),
        );
        println!("{fault} at step {step}: {:?} {}", outcome.exit, outcome.stderr);
        assert!(!outcome.panicked());
        outcome.stderr.contains("fault: ")
    }

    fn retry(&self) {
        let outcome = Outcome::of(&mut self.db.command(&["run", "pipeline.yaml"]));
        assert!(outcome.exit == Some(2) || outcome.stderr.contains("nothing new"), "{}", outcome.stderr);
        let files = self.db.job.files();
        let rows = |start: &str, cell: fn(&str) -> Option<&str>| {
            let texts = files.iter().filter(|(name, _)| name.starts_with(start));
            let lines = texts.flat_map(|(_, bytes)| str::from_utf8(bytes).unwrap().lines().skip(1));
            let mut rows = Vec::from_iter(lines.map(|line| cell(line).unwrap()));
            rows.sort_unstable();
            rows
        };
        assert_eq!(rows("out/part_", |line| Some(line)), self.ids);
        assert_eq!(rows("out/log_", |line| Some(line)), self.ids);
        assert_eq!(rows("out/bad_", |line| line.rsplit("bad").next()), self.ids);
        if self.has_table {
            assert_eq!(self.db.sql("select id from crates order by id"), self.ids);
        }
        let is_litter = |name: &&String| {
            name.contains(".clinker-") || name.ends_with(".pending") || name.ends_with(".journal")
        };
        assert_eq!(files.keys().find(is_litter), None);
    }
}

fn survives_each_fault(db: &Db, sinks: &str) {
    let mut load = Load::new(db, sinks);
    let stride = if db.engine == Engine::Sqlite && !tries_all() { 5 } else { 1 };
    let steps = |series: usize| (1 + series % stride..).step_by(stride);
    // The first increment also creates the state, and any table.
    for step in steps(0) {
        load.start_afresh();
        load.add_input();
        let struck = load.run_with_fault("kill", step);
        load.retry();
        if !struck {
            assert!(step > 4, "only {step} steps were seen");
            break;
        }
    }
    for (fault, series) in [("kill", 2), ("fail", 4)] {
        for step in steps(series) {
            load.add_input();
            let struck = load.run_with_fault(fault, step);
            // A retry may find more input, and may die in its turn.
            if step % 3 == 0 {
                load.add_input();
                load.run_with_fault(fault, step + 7);
            }
            load.retry();
            if !struck {
                break;
            }
        }
    }
}

const TABLE_SINK: &str = "  - { type: sink, name: table, input: crates, config: { type: database, url: \"${DB_URL}\", table: crates, PLAIN } }\n";

#[test]
fn a_state_file_survives_each_fault() {
    on(&[Engine::Sqlite], |db| survives_each_fault(db, ""));
}

#[test]
fn upserts_into_two_databases_survive_each_fault() {
    let upsert = TABLE_SINK.replace("PLAIN", "primary_keys: [id]");
    let other = upsert.replace("name: table", "name: other").replace("${DB_URL}", "sqlite:other.db");
    on(&[Engine::Sqlite], |db| survives_each_fault(db, &format!("{upsert}{other}")));
}

test_on_each!(a_state_table_survives_each_fault);
fn a_state_table_survives_each_fault(db: &Db) {
    survives_each_fault(db, TABLE_SINK);
}

#[test]
fn an_unfinished_increment_whose_input_is_gone_needs_force() {
    on(&[Engine::Sqlite], |db| {
        let mut load = Load::new(db, "");
        let published = || db.job.files().into_keys().filter(|name| name.starts_with("out/part_")).count();
        for step in 1.. {
            load.start_afresh();
            load.add_input();
            assert!(load.run_with_fault("kill", step));
            if published() > 0 {
                break;
            }
        }
        std::fs::remove_file(db.job.path("drop/1000.csv")).unwrap();
        ends(db.job.run(&["run", "pipeline.yaml"]), 1, &["E409", "drop/1000.csv"]);
        assert_eq!(published(), 1);
        ends(db.job.run(&["run", "pipeline.yaml", "--force"]), 0, &[]);
        let parts = db.job.files().into_iter().filter(|(name, _)| name.starts_with("out/part_"));
        assert_eq!(Vec::from_iter(parts.map(|(_, bytes)| bytes)), [b"id\n"]);
    });
}

#[test]
fn a_retry_spares_an_earlier_file_that_the_dead_run_was_about_to_replace() {
    on(&[Engine::Sqlite], |db| {
        let source = FILE_SINKS.lines().nth(3).unwrap();
        let sink = "  - { type: sink, name: each, config: { type: csv, path: \"{source_file}.out\" } }";
        db.job.write("pipeline.yaml", format!("pipeline: {{ name: nightly }}\nnodes:\n{source}\n{sink}\n"));
        ends(db.job.write("drop/a.csv", "id\n1\n").run(&["run", "pipeline.yaml"]), 0, &[]);
        for step in 1.. {
            let mut command = db.job.command(&["run", "pipeline.yaml", "--reprocess", "a.csv"]);
            let killed = Outcome::of(
                command.env("LD_PRELOAD", &*FAULTS).env("FAULT", "kill").env("FAULT_AT", step.to_string()),
            );
            ends(db.job.write(&format!("drop/{step}.csv"), "id\n2\n").run(&["run", "pipeline.yaml"]), 0, &[]);
            assert_eq!(db.job.files()["a.out"], b"id\n1\n");
            if killed.exit.is_some() {
                break;
            }
        }
    });
}

/// The first run traces its records to standard error, a pipe, so it holds the lock until the test reads on.
fn shuts_out_a_second_run(db: &Db, sink: &str) {
    let pipeline = format!(
        "pipeline: {{ name: nightly }}\nnodes:\n{}
  - {{ type: transform, name: slow, input: crates, config: {{ cxl: 'trace warn \"{}\"' }} }}
  - {{ type: sink, name: out, input: slow, config: {{ {sink} }} }}\n",
        FILE_SINKS.lines().nth(3).unwrap(),
        "x".repeat(200)
    );
    db.job.write("pipeline.yaml", pipeline).write("drop/a.csv", format!("id\n{}", "1\n".repeat(1500)));
    let mut first = db.command(&["run", "pipeline.yaml"]).spawn().unwrap();
    first.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let others = [&["run", "pipeline.yaml"][..], &["state", "reset", "pipeline.yaml"]];
    for other in others.map(|args| db.command(args).spawn().unwrap()) {
        ends(Outcome::wait(other), 4, &["E407"]);
    }
    assert!(
        ends(Outcome::of(&mut db.command(&["state", "show", "pipeline.yaml"])), 0, &[])
            .stdout
            .contains("\"increment\":0")
    );
    assert_eq!(Outcome::wait(first).exit, Some(0));
    ends(Outcome::of(&mut db.command(&["run", "pipeline.yaml"])), 0, &["nothing new"]);
}

#[test]
fn a_state_file_shuts_out_a_second_run() {
    on(&[Engine::Sqlite], |db| shuts_out_a_second_run(db, "type: csv, path: \"out_{increment}.csv\""));
}

test_on_each!(a_state_table_shuts_out_a_second_run);
fn a_state_table_shuts_out_a_second_run(db: &Db) {
    shuts_out_a_second_run(db, "type: database, url: \"${DB_URL}\", table: crates");
    assert_eq!(db.sql("select count(*) from crates"), ["1500"]);
}

test_on_each!(runs_that_start_together_load_each_row_once);
fn runs_that_start_together_load_each_row_once(db: &Db) {
    let mut load = Load::new(db, TABLE_SINK);
    for round in 0..6 {
        if round % 2 == 0 {
            load.start_afresh();
        }
        load.add_input();
        for run in [(); 3].map(|()| db.command(&["run", "pipeline.yaml"]).spawn().unwrap()).map(Outcome::wait)
        {
            assert!(matches!(run.exit, Some(0 | 2)) || run.stderr.contains("E407"), "{}", run.stderr);
        }
        load.retry();
    }
}
