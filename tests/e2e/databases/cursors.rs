//! Sources that read by a cursor, and the state in a table.

use super::{Db, ends, with_mysql_setting};
use crate::job::Outcome;

/// The ids that the next increment reads from the source with these `keys`.
#[track_caller]
fn next(db: &Db, keys: &str, columns: &str) -> String {
    ends(attempt(db, keys, columns), 0, &[]).stdout.lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn attempt(db: &Db, keys: &str, columns: &str) -> Outcome {
    let pipeline = format!(
        "pipeline: {{ name: job, vars: {{ least: 0 }} }}
nodes:
  - {{ type: source, name: rows, config: {{ type: database, url: \"${{DB_URL}}\", incremental: {{ cursor: seen }}, {keys},
      schema: [{{ name: id, type: int }}, {columns}] }} }}
  - {{ type: sink, name: out, config: {{ type: console, options: {{ format: csv }}, mapping: [id], include_unmapped: false }} }}
"
    );
    db.run("pipeline.yaml", &pipeline)
}

/// Each of `values`, which ascend, is added twice, and each row is read once.
fn follows(db: &Db, stored: &str, declared: &str, values: &[&str]) {
    println!("{stored}");
    std::fs::remove_dir_all(db.job.path(".clinker")).ok();
    db.sql(&format!("drop table if exists t;\ncreate table t (id integer primary key, seen {stored})"));
    let column = format!("{{ name: seen, type: {declared} }}");
    for (value, id) in values.iter().flat_map(|value| [value; 2]).zip(1..) {
        db.sql(&format!("insert into t values ({id}, {value})"));
        assert_eq!(next(db, "table: t", &column), id.to_string());
    }
    assert_eq!(next(db, "table: t", &column), "");
    std::fs::remove_dir_all(db.job.path(".clinker")).unwrap();
    assert_eq!(next(db, "table: t", &column).split(' ').count(), 2 * values.len());
    assert_eq!(next(db, "table: t", &column), "");
}

test_on_each!(a_cursor_keeps_its_exact_value);
fn a_cursor_keeps_its_exact_value(db: &Db) {
    follows(db, "bigint", "int", &["-3", "9", "10", "9007199254740992", "9007199254740993"]);
    follows(db, "decimal(12, 4)", "decimal", &["0.1", "9.5", "10.0001"]);
    follows(db, db.pick("real", "real", "float"), "string", &["0.1", "0.3"]);
    follows(db, "date", "date", &["'2031-04-30'", "'2031-05-01'"]);
    let times = ["'2031-05-01 07:00:00'", "'2031-05-01 07:00:00.000001'"];
    follows(db, db.pick("datetime", "timestamp", "datetime(6)"), "date_time", &times);
    let instants = db.pick(["'2031-05-01T07:00:00Z'", "'2031-05-01T07:00:01Z'"], times, times);
    follows(db, db.pick("text", "timestamptz", "timestamp(6) null"), "timestamp", &instants);
    follows(db, "varchar(40)", "string", &["'a'", r"'b''; :least \'", "'c?é'"]);
}

test_on_each!(the_database_compares_by_its_own_collation, MySql);
fn the_database_compares_by_its_own_collation(db: &Db) {
    follows(
        db,
        db.pick("text collate nocase", "", "varchar(9) character set latin1"),
        "string",
        &["'a'", "'A'", "'B'", "'c'"],
    );
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_mysql_timestamp_is_followed_in_any_zone() {
    let times = ["'2031-05-01 07:00:00'", "'2031-05-01 07:00:00.25'"];
    with_mysql_setting("time_zone = '+02:00'", |db| follows(db, "timestamp(6) null", "timestamp", &times));
}

test_on_each!(a_row_at_the_boundary_is_read_once);
fn a_row_at_the_boundary_is_read_once(db: &Db) {
    let (seen, note) =
        ("{ name: seen, type: int }", "{ name: seen, type: int }, { name: note, type: string }");
    db.sql("create table t (id integer, seen integer, note varchar(9));\ninsert into t values (1, 5, 'a'), (2, 7, 'b'), (2, 7, 'b')");
    for keys in [
        "table: t",
        "table: t, where_condition: \"where id > :least or id = 0\"",
        "query: select * from t order by id",
    ] {
        std::fs::remove_dir_all(db.job.path(".clinker")).ok();
        assert_eq!(next(db, keys, seen), "1 2 2");
        assert_eq!(next(db, keys, note), "");
    }
    db.sql("insert into t values (2, 7, 'b'), (3, 6, 'late')");
    assert_eq!(next(db, "table: t", note), "2");
    db.sql("insert into t values (4, 7, 'c')");
    assert_eq!(next(db, "table: t", note), "4");
    for change in ["d", "c"] {
        db.sql(&format!("update t set note = '{change}' where id = 4"));
        assert_eq!(next(db, "table: t", note), "4");
    }
    assert_eq!(next(db, "table: t", seen), "");
    db.sql("alter table t drop column note;\ninsert into t values (5, 8)");
    assert_eq!(ends(attempt(db, "table: t", seen), 0, &["`note` is gone"]).stdout, "id\n5\n");
    db.sql("insert into t values (6, null)");
    ends(attempt(db, "table: t", seen), 4, &["E406", "`seen`"]);
    assert_eq!(next(db, "table: t, where_condition: where seen is not null", seen), "");
}

test_on_each!(a_table_holds_states_of_any_size_apart);
fn a_table_holds_states_of_any_size_apart(db: &Db) {
    let pipeline = "pipeline: { name: job, vars: { tenant: a }, state: { name: \"job's\\\\{vars.tenant}\" } }
nodes:
  - { type: source, name: rows, config: { type: csv, glob: in/*, incremental: true, schema: [{ name: id, type: int }] } }
  - { type: sink, name: out, config: { type: database, url: \"${DB_URL}\", table: t } }
";
    db.job.write("pipeline.yaml", pipeline);
    for id in 0..900 {
        db.job.write(&format!("in/{id}'\"{}", "é".repeat(100)), format!("id\n{id}\n"));
    }
    let clinker = |args: &[&str]| ends(Outcome::of(&mut db.command(args)), 0, &[]).stdout;
    assert!(clinker(&["state", "show", "pipeline.yaml"]).contains(r#""increment":0"#));
    assert!(clinker(&["run", "pipeline.yaml"]).contains("900 total"));
    assert!(clinker(&["run", "pipeline.yaml", "--var", "tenant=A"]).contains("900 total"));
    assert!(clinker(&["run", "pipeline.yaml"]).contains(" 0 total"));
    assert_eq!(db.sql("select count(*) from _clinker_state"), ["4"]);
    ends(Outcome::of(&mut db.command(&["run", "pipeline.yaml", "--full-refresh"])), 1, &["E409"]);
    assert!(clinker(&["run", "pipeline.yaml", "--full-refresh", "--force"]).contains("900 total"));
    assert_eq!(db.sql("select count(*) from t"), ["900"]);
    clinker(&["state", "reset", "pipeline.yaml"]);
    assert_eq!(db.sql("select count(*) from _clinker_state"), ["3"]);
    let shown = clinker(&["state", "show", "pipeline.yaml"]);
    assert_eq!(shown.trim_end(), r#"{"name":"job's\\a","increment":2,"sources":{"rows":{"files":[]}}}"#);
    db.sql("delete from _clinker_state where part = 1");
    ends(
        Outcome::of(&mut db.command(&["run", "pipeline.yaml", "--var", "tenant=A"])),
        1,
        &["E408", "damaged"],
    );
    assert!(!db.job.path(".clinker").exists());
}

test_on_each!(a_refresh_sees_the_states_of_other_channels);
fn a_refresh_sees_the_states_of_other_channels(db: &Db) {
    let pipeline = "pipeline: { name: job }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, incremental: true, schema: [{ name: id, type: int }] } }
  - { type: sink, name: out, config: { type: database, url: \"${DB_URL}\", table: shared } }
";
    db.job.write("pipeline.yaml", pipeline).write("in.csv", "id\n1\n");
    let run = |id: &str, flags: &[&str]| {
        let manifest = format!("channel: {{ name: {id}, targets: [../../pipeline.yaml] }}");
        db.job.write(&format!("channel/{id}/channel.cfg.yaml"), manifest);
        Outcome::of(&mut db.command(&[&["run", "pipeline.yaml", "--channel", id], flags].concat()))
    };
    ends(run("a", &["--full-refresh"]), 0, &[]);
    ends(run("b", &[]), 0, &[]);
    ends(run("a", &["--full-refresh"]), 1, &["E409", "job.b"]);
    assert_eq!(db.sql("select id from shared").len(), 2);

    db.job.write("pipeline.yaml", pipeline.replace("table: shared", "table: other"));
    ends(Outcome::of(&mut db.command(&["run", "pipeline.yaml"])), 0, &[]);
    ends(run("c", &["--full-refresh"]), 1, &["E409", "`job`"]);
}
