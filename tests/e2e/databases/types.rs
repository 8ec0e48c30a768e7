//! Timestamps, times, bytes and typed arrays go into each database, and come back equal.

use clinker_plan::database::Engine::{MySql, Postgres};

use super::{Db, ends, loading, on, with_mysql_setting};
use crate::job::Outcome;

const ROWS: &str = r#"{"k":"","at":"0001-01-01T00:00:00Z","opens":"00:00:00","body":"AP9cCQo=","fees":["1.50",null],"seen":[]}
{"k":"AA==","at":"9999-12-31T23:59:59.999999Z","opens":"23:59:59.999999","body":"aGk=","fees":[],"seen":["2031-04-09T08:05:00Z"]}
{"k":"AAA=","at":null,"opens":null,"body":null,"fees":null,"seen":null}
"#;

/// `zone` has any further keys of the timestamp column.
fn schema(zone: &str) -> String {
    format!(
        "schema: [{{ name: k, type: bytes }}, {{ name: at, type: nullable(timestamp), {zone} }}, \
         {{ name: opens, type: nullable(time) }}, {{ name: body, type: nullable(bytes) }}, \
         {{ name: fees, type: nullable(array(nullable(decimal))) }}, {{ name: seen, type: nullable(array(timestamp)) }}]"
    )
}

fn write(db: &Db, rows: &str, schema: &str, sink: &str) -> Outcome {
    db.job.write("in.ndjson", rows);
    let source = format!("type: json, path: in.ndjson, options: {{ format: ndjson }}, {schema}");
    db.run("pipeline.yaml", &loading(&source, &[sink]))
}

fn read(db: &Db, schema: &str) -> Outcome {
    let source = format!("type: database, url: \"${{DB_URL}}\", table: t, {schema}");
    let sink = "  - { type: sink, name: out, config: { type: console, preserve_nulls: true } }";
    db.run("pipeline.yaml", &(loading(&source, &[]) + sink))
}

test_on_each!(each_type_comes_back_equal_from_a_new_table);
fn each_type_comes_back_equal_from_a_new_table(db: &Db) {
    // The second run finds each row by its bytes.
    for _ in 0..2 {
        ends(write(db, ROWS, &schema(""), "table: t, primary_keys: [k]"), 0, &[]);
    }
    assert_eq!(ends(read(db, &schema(db.pick("", "", "zone: UTC"))), 0, &[]).stdout, ROWS);
    let described = |column, schema| {
        format!(
            "select {column} from information_schema.columns where table_name = 't' and table_schema = {schema} order by ordinal_position limit 4"
        )
    };
    let sqlite = "select type from pragma_table_info('t') limit 4".to_owned();
    assert_eq!(
        db.sql(&db.pick(sqlite, described("udt_name", "'public'"), described("column_type", "database()"))),
        db.pick(
            ["BLOB", "TEXT", "TEXT", "BLOB"],
            ["bytea", "timestamptz", "time", "bytea"],
            ["varbinary(255)", "datetime(6)", "time(6)", "longblob"]
        )
    );
    if db.engine == MySql {
        ends(read(db, &schema("")), 4, &["E126", "`zone`"]);
    }
}

test_on_each!(each_type_is_a_parameter_of_a_query);
fn each_type_is_a_parameter_of_a_query(db: &Db) {
    ends(write(db, "", &schema(""), "table: t, primary_keys: [k]"), 0, &[]);
    ends(write(db, ROWS, &schema(""), "query: \"insert into t values (?, ?, ?, ?, ?, ?)\""), 0, &[]);
    assert_eq!(ends(read(db, &schema(db.pick("", "", "zone: UTC"))), 0, &[]).stdout, ROWS);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_server_does_not_round_nanoseconds() {
    on(&[Postgres, MySql], |db| {
        for (ty, value) in [("timestamp", "2031-04-09T08:05:00.0000001Z"), ("time", "08:05:00.0000001")] {
            let schema = format!("schema: [{{ name: v, type: {ty} }}]");
            ends(write(db, &format!("{{\"v\":\"{value}\"}}"), &schema, "table: t"), 4, &["`v`", "round"]);
        }
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_zoned_column_keeps_its_instants_whatever_the_zones() {
    let rows = "{\"v\":\"2031-10-26T00:30:00Z\"}\n{\"v\":\"2031-10-26T01:30:00.500Z\"}\n";
    let check = |db: &Db| {
        let schema = "schema: [{ name: v, type: timestamp, zone: Asia/Tokyo }]";
        db.sql(db.pick(
            "",
            "create table t (v timestamptz primary key)",
            "create table t (v timestamp(3) primary key)",
        ));
        ends(write(db, rows, schema, "table: t"), 0, &[]);
        let offset = db.pick("", "+02", "");
        assert_eq!(db.sql(&format!("select count(*) from t where v = '2031-10-26 02:30:00{offset}'")), ["1"]);
        assert_eq!(ends(read(db, schema), 0, &[]).stdout, rows);
    };
    on(&[Postgres], |db| {
        db.sql(&format!(
            "alter database {} set timezone = 'Europe/Berlin'",
            db.sql("select current_database()")[0]
        ));
        check(db);
    });
    with_mysql_setting("time_zone = '+02:00'", check);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn postgres_arrays_have_typed_elements() {
    on(&[Postgres], |db| {
        let rows = "{\"at\":[\"2031-04-09T08:05:00Z\"],\"opens\":[\"08:05:00\",null],\"body\":[\"AP8=\",\"XCI=\"]}\n";
        let schema = "schema: [{ name: at, type: array(timestamp) }, { name: opens, type: array(nullable(time)) }, \
                      { name: body, type: array(bytes) }]";
        db.sql("create table t (at timestamptz[], opens time[], body bytea[])");
        ends(write(db, rows, schema, "table: t"), 0, &[]);
        assert_eq!(ends(read(db, schema), 0, &[]).stdout, rows);
    });
}
