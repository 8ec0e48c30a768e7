//! `newest_by`, `delete_when`, `on_new_column` and `after_sql`.

use std::collections::BTreeMap;

use clinker_plan::database::Engine;

use super::{Db, STOCK, ends, loading};
use crate::job::Outcome;

/// Merges lines of `op,id,rev,note`, where `rev` is of the type `version`.
fn merge(db: &Db, version: &str, rows: &str, keys: &str) -> Outcome {
    let source = format!(
        "type: csv, path: in.csv, schema: [{{ name: op, type: string }}, {{ name: id, type: int }},
          {{ name: rev, type: {{ nullable: {version} }} }}, {{ name: note, type: {{ nullable: string }} }}]"
    );
    db.job.write("in.csv", format!("op,id,rev,note\n{rows}"));
    db.job.write(
        "pipeline.yaml",
        loading(&source, &[&format!("table: t, primary_keys: [id], exclude: [op], {keys}")]),
    );
    Outcome::of(
        db.command(&["run", "pipeline.yaml", "--memory-limit", "8M"]).env("CLINKER_BLOCK_BYTES", "700"),
    )
}

const BOTH: &str = "newest_by: rev, delete_when: op == 'D'";

test_on_each!(a_merge_agrees_with_a_model);
fn a_merge_agrees_with_a_model(db: &Db) {
    let mut random = fastrand::Rng::with_seed(22);
    // A deletion has no note, and the second unique index rules out MySQL's own upsert.
    db.sql("create table t (id integer primary key, rev integer, note varchar(20) not null unique)");
    let mut table = BTreeMap::<u32, (u32, String)>::new();
    for (round, keys) in [BOTH, "newest_by: rev", "delete_when: op == 'D'", BOTH].into_iter().enumerate() {
        let (by_version, deletes) = (keys.contains("newest_by"), keys.contains("delete_when"));
        let (mut rows, mut winners) = (String::new(), BTreeMap::<u32, (u32, String)>::new());
        for row in 0..1500 {
            let (id, rev) = (random.u32(..600), random.u32(5..15));
            let note = if deletes && random.u32(..4) == 0 { String::new() } else { format!("{round}-{row}") };
            rows += &format!("{},{id},{rev},{note}\n", if note.is_empty() { "D" } else { "U" });
            if !by_version || winners.get(&id).is_none_or(|(best, _)| *best <= rev) {
                winners.insert(id, (rev, note));
            }
        }
        for (id, (rev, note)) in winners {
            if !by_version || table.get(&id).is_none_or(|(stored, _)| *stored <= rev) {
                table.insert(id, (rev, note));
            }
        }
        table.retain(|_, (_, note)| !note.is_empty());
        ends(merge(db, "int", &rows, keys), 0, &[]);
        let expected = Vec::from_iter(table.iter().map(|(id, (rev, note))| format!("{id}|{rev}|{note}")));
        assert_eq!(db.sql("select * from t order by id"), expected, "{keys}");
    }
}

test_on_each!(versions_compare_by_value);
fn versions_compare_by_value(db: &Db) {
    let kinds = [
        ("int", "9", "10"),
        ("decimal", "9.5", "10.25"),
        ("date", "2031-04-30", "2031-05-01"),
        ("date_time", "2031-05-01T07:00:00", "2031-05-01T07:00:00.5"),
        ("timestamp", "2031-05-01T08:00:00+01:00", "2031-05-01T07:00:00.5Z"),
    ];
    for ((version, old, new), as_text) in kinds.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        db.sql("drop table if exists t");
        as_text.then(|| db.sql("create table t (id integer primary key, rev varchar(40), note text)"));
        ends(
            merge(db, version, &format!("U,1,{new},a\nU,2,{old},a\nU,3,{new},a\nU,4,{new},a\n"), BOTH),
            0,
            &[],
        );
        db.sql("update t set rev = null where id = 4");
        ends(
            merge(
                db,
                version,
                &format!("U,1,{old},b\nU,2,{new},b\nU,2,{old},c\nD,3,{old},\nU,4,{old},b\n"),
                BOTH,
            ),
            0,
            &[],
        );
        assert_eq!(
            db.sql("select note from t order by id"),
            ["a", "b", "a", "b"],
            "{version}, as text: {as_text}"
        );
    }
}

test_on_each!(a_merge_that_fails_changes_nothing);
fn a_merge_that_fails_changes_nothing(db: &Db) {
    ends(merge(db, "int", "U,1,1,a\n", BOTH), 0, &[]);
    ends(merge(db, "int", "D,1,2,\nU,2,,b\nU,2,3,b\n", BOTH), 4, &["`rev`", "null", "row 2"]);
    ends(merge(db, "int", "D,1,2,\nU,2,0,b\n", "delete_when: 4 / rev == 2"), 3, &["delete_when", "row 2"]);
    ends(
        merge(db, "int", "D,1,2,\n", &format!("{BOTH}, after_sql: select * from nowhere")),
        4,
        &["statement 1 of `after_sql`"],
    );
    assert_eq!(db.sql("select * from t"), ["1|1|a"]);
}

test_on_each!(the_winner_is_chosen_across_rows_with_different_columns);
fn the_winner_is_chosen_across_rows_with_different_columns(db: &Db) {
    db.sql("create table t (id varchar(9) primary key, rev integer);\ninsert into t values ('a', 1)");
    let rows = [
        r#"{"id":"a","rev":3,"why":"gone"}"#,
        r#"{"id":"a","rev":2}"#,
        r#"{"id":"b","rev":1,"town":"Ely"}"#,
        r#"{"id":"c","rev":1}"#,
    ];
    db.job.write("in.json", rows.join("\n"));
    let source = "type: json, path: in.json, schema: [{ name: id, type: string }, { name: rev, type: int }]";
    let sink = "table: t, primary_keys: [id], newest_by: rev, delete_when: rev == 3, on_new_column: add";
    ends(db.run("pipeline.yaml", &loading(source, &[sink])), 0, &[]);
    assert_eq!(db.sql("select id, rev, town from t order by id"), ["b|1|Ely", "c|1|NULL"]);
}

test_on_each!(a_new_column_commits_no_rows);
fn a_new_column_commits_no_rows(db: &Db) {
    db.sql(&format!("{STOCK};\ncreate table names (sku varchar(3))"));
    let sinks = ["table: stock, data_save_mode: drop_data", "table: names, on_new_column: add"];
    ends(
        db.load("longer,2\n", &[sinks[0], &format!("{}, after_sql: select * from nowhere", sinks[1])]),
        4,
        &[],
    );
    assert_eq!(db.stock(), ["old|1"]);
    assert_eq!(db.try_sql("select qty from names").is_ok(), db.engine == Engine::MySql);
    ends(db.load("nut,2\n", &sinks), 0, &[]);
    assert_eq!(db.sql("select sku, qty + 1 from names"), ["nut|3"]);
}

test_on_each!(after_sql_follows_all_rows);
fn after_sql_follows_all_rows(db: &Db) {
    db.sql("create table loads (step integer, n integer)");
    let sinks = [
        "table: first, after_sql: \"insert into loads select 1, count(*) from second; update loads set n = n + 10\"",
        "table: second, after_sql: \"insert into loads select 2, count(*) from first\"",
    ];
    ends(db.load("nut,2\nbolt,3\n", &sinks), 0, &[]);
    assert_eq!(db.sql("select * from loads order by 1"), ["1|12", "2|2"]);
    ends(db.load("", &sinks), 0, &[]);
    assert_eq!(db.sql("select count(*) from loads"), ["4"]);
}
