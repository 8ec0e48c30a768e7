//! No value, key or other table changes in silence, on the way into a database or out of it.

use clinker_plan::database::Engine::{self, MySql, Postgres, Sqlite};

use super::{CSV, Db, ends, loading, on, with_mysql_setting};
use crate::job::{Job, Outcome};

const ALL: &[Engine] = &Engine::ALL;
const SERVERS: &[Engine] = &[Postgres, MySql];

/// Writes CSV rows to the table `t`. `columns` is as in `k string, n int`, and all are nullable.
fn load(db: &Db, columns: &str, rows: &str, keys: &str) -> Outcome {
    let header: Vec<_> = columns.split(", ").filter_map(|column| column.split(' ').next()).collect();
    db.job.write("in.csv", format!("{}\n{rows}\n", header.join(",")));
    let source = format!("type: csv, path: in.csv, schema: [{}]", schema(columns));
    db.run("pipeline.yaml", &loading(&source, &[&format!("table: t, {keys}")]))
}

fn extract(db: &Db, columns: &str, rows: &str) -> Outcome {
    let source = format!("type: database, url: \"${{DB_URL}}\", {rows}, schema: [{}]", schema(columns));
    let sink = "  - { type: sink, name: out, config: { type: console, options: { format: csv } } }";
    db.run("pipeline.yaml", &(loading(&source, &[]) + sink))
}

fn schema(columns: &str) -> String {
    let entry = |(name, ty)| format!("{{ name: {name}, type: {{ nullable: {ty} }} }}");
    Vec::from_iter(columns.split(", ").filter_map(|column| column.split_once(' ')).map(entry)).join(", ")
}

/// Copies `t` to `u` with the columns that the database describes, through `select` if that is not empty.
fn copy(db: &Db, select: &str) -> Outcome {
    let transform = if select.is_empty() {
        String::new()
    } else {
        format!("transform {{ Sql {{ query = \"{select}\" }} }}")
    };
    let sink = "sink { Jdbc { url = ${DB_URL}, table = u, generate_sink_sql = true } }";
    db.run(
        "job.conf",
        &format!("source {{ Jdbc {{ url = ${{DB_URL}}, table_path = t }} }}\n{transform}\n{sink}"),
    )
}

/// The engines, the column's type, our type, the value, and what reads back or else a word of the error.
type Case = (&'static [Engine], &'static str, &'static str, &'static str, Result<&'static str, &'static str>);

#[rustfmt::skip]
const VALUES: &[Case] = &[
    (SERVERS, "decimal(10, 2)", "decimal", "1.005", Err("`scale: 2`")),
    (SERVERS, "decimal(10, 2)", "decimal", "1.500", Ok("1.50")),
    (SERVERS, "decimal(10, 2)", "float", "0.125", Err("round")),
    (SERVERS, "decimal(10, 2)", "string", "1.005", Err("round")),
    (SERVERS, "decimal(60, 0)", "string", "1234567890123456789012345678901234567890", Ok("1234567890123456789012345678901234567890")),
    (SERVERS, "integer", "decimal", "1.5", Err("round")),
    (SERVERS, "integer", "float", "1.5", Err("round")),
    (ALL, "integer", "decimal", "2.00", Ok("2")),
    (ALL, "integer", "float", "2.0", Ok("2")),
    (ALL, "integer", "bool", "true", Ok("1")),
    (ALL, "integer", "string", "417", Ok("417")),
    (ALL, "integer", "string", "00417", Err("text column")),
    (ALL, "double precision", "string", "1e5", Err("text column")),
    (ALL, "double precision", "int", "9007199254740993", Err("round")),
    (ALL, "double precision", "decimal", "0.12345678901234567891", Err("round")),
    (ALL, "double precision", "decimal", "0.10", Ok("0.1")),
    (SERVERS, "float(24)", "int", "16777217", Err("round")),
    (SERVERS, "float(24)", "float", "0.123456789", Err("round")),
    (SERVERS, "float(24)", "float", "0.1", Ok("0.1")),
    (ALL, "text", "float", "0.30000000000000004", Ok("0.30000000000000004")),
    (SERVERS, "varchar(5)", "float", "0.123456", Err("5 characters")),
    (SERVERS, "varchar(3)", "string", "abcd", Err("3 characters")),
    (SERVERS, "varchar(3)", "string", "abc ", Err("3 characters")),
    (SERVERS, "varchar(3)", "string", "äöü", Ok("äöü")),
    (SERVERS, "date", "date_time", "2031-04-09T23:59:00", Err("drop the time")),
    (SERVERS, "date", "date_time", "2031-04-09T00:00:00", Ok("2031-04-09")),
    (ALL, "date", "string", "03/04/2031", Err("ISO")),
    (ALL, "date", "string", "2031-04-09", Ok("2031-04-09")),
    (SERVERS, "date", "int", "20310409", Err("ISO")),
    (SERVERS, "timestamp(0)", "date_time", "2031-12-31T23:59:59.6", Err("round the seconds")),
    (SERVERS, "timestamp(6)", "date_time", "2031-12-31T23:59:59.1234567", Err("round the seconds")),
    (SERVERS, "time(0)", "string", "07:08:09.5", Err("round the seconds")),
    (SERVERS, "time", "string", "07:08:09+02", Err("offset")),
    (SERVERS, "time", "date_time", "2031-04-09T07:08:09", Err("07:08:09")),
    (SERVERS, "time", "string", "07:08", Ok("07:08:00")),
    (&[Sqlite], "STRING", "string", "1.10", Err("make a number")),
    (&[Sqlite], "STRING", "string", "1.10.2", Ok("1.10.2")),
    (&[Sqlite], "decimal(20, 2)", "decimal", "12345678901234567.89", Err("round")),
    (&[Sqlite], "decimal(20, 2)", "string", "12.50", Ok("12.5")),
    (&[Postgres], "timestamp", "string", "2031-04-09T01:00:00+02:00", Err("offset")),
    (&[Postgres], "timestamptz", "string", "2031-04-09T01:00:00+02:00", Ok("2031-04-08 23:00:00")),
    (&[Postgres], "numeric(5, -2)", "int", "150", Err("round")),
    (&[Postgres], "money", "decimal", "1.005", Err("round")),
    (&[Postgres], "boolean", "string", "on", Err("bool")),
    (&[Postgres], "\"char\"", "string", "ab", Err("cut")),
    (&[Postgres], "information_schema.time_stamp", "date_time", "2031-04-09T01:00:00.123", Err("2 places")),
    (&[Postgres], "bytea", "string", "AP8=", Err("base64")),
    (&[Postgres], "numeric(5, 1)[]", "string", "{1.25}", Err("round")),
    (&[Postgres], "numeric(5, 1)[]", "string", "\"{1.50, null}\"", Ok("\"{1.5,NULL}\"")),
    (&[Postgres], "date[]", "string", "{01/02/2031}", Err("ISO")),
    (&[Postgres], "interval year", "string", "14 months", Err("`1 year`")),
    (&[Postgres], "interval(0)", "string", "00:00:01.5", Err("`00:00:02`")),
    (&[Postgres], "interval(0)[]", "string", "{00:00:01.5}", Err("00:00:02")),
    (&[Postgres], "interval", "string", "1.0000005 seconds", Err("read back")),
    (&[Postgres], "interval", "string", "90 minutes 1.5 seconds", Ok("01:30:01.5")),
    (&[Postgres], "daterange", "string", "\"[01/02/2031,03/04/2031)\"", Err("read back")),
    (&[Postgres], "daterange", "string", "\"[2031-02-01,2031-04-03)\"", Ok("\"[2031-02-01,2031-04-03)\"")),
    (&[Postgres], "oid", "int", "-1", Err("4294967295")),
    (&[Postgres], "inet", "string", "10.1.1.1", Ok("10.1.1.1")),
    (&[Postgres], "inet", "string", "nowhere", Err("invalid")),
    (&[Postgres], "uuid", "string", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", Ok("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")),
    (&[Postgres], "jsonb", "string", r#""{""a"":{},""\u0061"":2}""#, Err("repeated key")),
    (&[Postgres], "jsonb", "string", r#""{""a"":{""a"":""a""}}""#, Ok(r#""{""a"": {""a"": ""a""}}""#)),
    (&[MySql], "blob", "string", "AP8=", Err("from_base64")),
    (&[MySql], "datetime", "date_time", "2031-12-31T23:59:59.6", Err("round the seconds")),
    (&[MySql], "datetime", "string", "2031-04-09T01:00:00Z", Ok("2031-04-09 01:00:00")),
    (&[MySql], "enum('5', '1', '3')", "int", "1", Ok("1")),
    (&[MySql], "enum('5', '1', '3')", "int", "2", Err("labels")),
    (&[MySql], "enum('it''s', 'b')", "string", "it's", Ok("it's")),
    (&[MySql], "enum('a', 'b')", "string", "A", Err("labels")),
    (&[MySql], "set('a', 'b')", "string", "\"b,a\"", Err("order")),
    (&[MySql], "char(5)", "string", "a ", Err("spaces")),
    (&[MySql], "double(6, 2)", "float", "0.125", Err("round")),
    (&[MySql], "year", "int", "31", Err("century")),
    (&[MySql], "bit(8)", "string", "5", Ok("5")),
    (&[MySql], "varchar(9) charset utf8mb3", "string", "😀", Err("row 1")),
];

test_on_each!(a_value_reads_back_equal_or_fails_the_run);
fn a_value_reads_back_equal_or_fails_the_run(db: &Db) {
    for &(_, stored, ty, text, expected) in VALUES.iter().filter(|case| case.0.contains(&db.engine)) {
        println!("{ty} {text} into {stored}");
        db.sql(&format!("drop table if exists t;\ncreate table t (amount {stored})"));
        let outcome = load(db, &format!("amount {ty}"), text, "");
        let (exit, words) = expected.map_or_else(|word| (4, vec!["amount", word]), |_| (0, Vec::new()));
        ends(outcome, exit, &words);
        let back = ends(extract(db, "amount string", "table: t"), 0, &[]).stdout;
        assert_eq!(Vec::from_iter(back.lines().skip(1)), Vec::from_iter(expected));
    }
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn the_sinks_scale_asks_for_rounding_and_a_new_column_needs_none() {
    on(SERVERS, |db| {
        ends(load(db, "v decimal", "0.1234567890123456789012\n100000000000", ""), 0, &[]);
        assert_eq!(db.sql("select count(*) from t where v = 0.1234567890123456789012"), ["1"]);
        ends(copy(db, ""), 0, &[]);
        assert_eq!(db.sql("select count(*) from t join u on t.v = u.v"), ["2"]);
        db.sql("drop table t;\ncreate table t (v decimal(9, 2))");
        ends(load(db, "v decimal", "1.016", "schema: [{ name: v, type: decimal, scale: 2 }]"), 0, &[]);
        assert_eq!(db.sql("select v from t"), ["1.02"]);
    });
}

test_on_each!(carried_json_is_checked_too);
fn carried_json_is_checked_too(db: &Db) {
    db.sql(&format!(
        "create table t (id integer, v double precision, doc {})",
        db.pick("text", "jsonb", "json")
    ));
    let write = |row: &str| {
        db.job.write("in.json", row);
        db.run(
            "pipeline.yaml",
            &loading("type: json, path: in.json, schema: [{ name: id, type: int }]", &["table: t"]),
        )
    };
    ends(write(r#"{"id":1,"v":0.12345678901234567891}"#), 4, &["`v`", "round"]);
    ends(write(r#"{"id":1,"v":0.5,"doc":["0.12345678901234567891",0.30000000000000004]}"#), 0, &[]);
    let holds_doubles = db.engine == MySql && !db.is_mariadb();
    ends(write(r#"{"id":1,"doc":[0.12345678901234567891]}"#), if holds_doubles { 4 } else { 0 }, &[]);
}

#[test]
fn lineage_names_the_schema_of_a_postgres_table() {
    let job = Job::new();
    for (parameters, table, name) in [
        ("", "t", "dw.public.t"),
        ("", "s.t", "dw.s.t"),
        ("?currentSchema=Stage,public", "t", "dw.stage.t"),
        ("?options=-c%20search_path%3D$user,stage", "t", "dw.stage.t"),
        ("", "t, properties: { currentSchema: stage }", "dw.stage.t"),
    ] {
        let pipeline = loading(CSV, &[&format!("table: {table}")]);
        job.write(
            "pipeline.yaml",
            pipeline.replace("${DB_URL}", &format!("postgresql://localhost/dw{parameters}")),
        );
        let events = ends(job.run(&["run", "pipeline.yaml", "--lineage", "-"]), 0, &[]).stdout;
        assert!(events.contains(&format!("\"name\":\"{name}\"")), "{events}");
    }
}

test_on_each!(null_becomes_no_id_and_no_time);
fn null_becomes_no_id_and_no_time(db: &Db) {
    let id = db.pick("integer primary key", "serial", "integer auto_increment primary key");
    db.sql(&format!(
        "create table t (id {id}, stamp timestamp not null default current_timestamp, n integer)"
    ));
    ends(load(db, "n int, id int", "1,", ""), 4, &["id", "null"]);
    ends(load(db, "n int, stamp date_time", "1,", ""), 4, &["stamp"]);
    ends(load(db, "n int, id int", "1,7", ""), 0, &[]);
    ends(load(db, "n int", "2", ""), 0, &[]);
    assert_eq!(db.sql("select id from t order by n"), ["7", "8"]);
}

test_on_each!(a_copy_has_the_same_values_in_an_old_table_and_a_new_one);
fn a_copy_has_the_same_values_in_an_old_table_and_a_new_one(db: &Db) {
    #[rustfmt::skip]
    let cases: &[(&[Engine], &str, &str, bool)] = &[
        (&[Sqlite, MySql], "blob", "x'00ff10'", true),
        (&[Sqlite], "blob", "'text'", true),
        (&[Sqlite], "", "x''", true),
        (&[MySql], "binary(3) primary key", "x'00ff10'", true),
        (&[MySql], "bit(8)", "5", true),
        (&[MySql], "bit(64)", "18446744073709551615", true),
        (&[MySql], "bigint unsigned", "18446744073709551615", true),
        (&[MySql], "float", "1234567", true),
        (&[Postgres], "bytea", r"'\x00ff10'", true),
        (&[Postgres], "numeric", "1 / 3::numeric", true),
        (&[Postgres], "money", "1234.5", false),
        (&[Postgres], "bit(3)", "'101'", false),
        (&[Postgres], "text[]", r#"array['a,b', null, 'NULL', '"\', '']"#, false),
        (&[Postgres], "bytea[]", r"array['\x00ff'::bytea]", false),
        (&[Postgres], "numeric[]", "'{{0.12345678901234567890, 1.10}, {NaN, 2}}'", false),
        (&[Postgres], "timestamptz[]", "array['2031-01-01 12:00+05'::timestamptz]", false),
    ];
    for &(_, stored, value, is_comparable_when_new) in cases.iter().filter(|case| case.0.contains(&db.engine))
    {
        println!("{value} in {stored}");
        db.sql("drop table if exists t;\ndrop table if exists u");
        db.sql(&format!(
            "create table t (v {stored});\ninsert into t values ({value});\ncreate table u (v {stored})"
        ));
        for is_comparable in [true, is_comparable_when_new] {
            ends(copy(db, "select v from t"), 0, &[]);
            let same = if is_comparable { "t join u on t.v = u.v" } else { "u" };
            assert_eq!(db.sql(&format!("select count(*) from {same}")), ["1"]);
            db.sql("drop table u");
        }
    }
}

test_on_each!(bytes_become_text_only_when_asked);
fn bytes_become_text_only_when_asked(db: &Db) {
    let (stored, bytes) = db.pick(("blob", "x'00ff'"), ("bytea", r"'\x00ff'"), ("blob", "x'00ff'"));
    db.sql(&format!(
        "create table t (v {stored});\ninsert into t values ({bytes});\ncreate table u (v text)"
    ));
    if db.engine != Sqlite {
        ends(copy(db, ""), 4, &["`v`", "bytes"]);
    }
    let source =
        |ty| format!("type: database, url: \"${{DB_URL}}\", table: t, schema: [{{ name: v, type: {ty} }}]");
    ends(db.run("pipeline.yaml", &loading(&source("string"), &["table: u"])), 0, &[]);
    ends(db.run("pipeline.yaml", &loading(&source("any"), &["table: t", "table: new"])), 0, &[]);
    assert_eq!(db.sql(&format!("select count(*) from new where v = {bytes}")), ["1"]);
    ends(db.run("pipeline.yaml", &loading(&source("any"), &["query: \"insert into t values (?)\""])), 0, &[]);
    assert_eq!(db.sql("select v from u"), ["AP8="]);
    assert_eq!(db.sql(&format!("select count(*) from t where v = {bytes}")), ["4"]);
    if db.engine == Sqlite {
        db.sql("insert into t values ('AP8=')");
        ends(copy(db, ""), 4, &["mixes bytes"]);
    }
}

test_on_each!(what_no_type_of_ours_holds_fails_with_advice);
fn what_no_type_of_ours_holds_fails_with_advice(db: &Db) {
    #[rustfmt::skip]
    let cases: &[(Engine, &str, &str, &str)] = &[
        (Postgres, "date", "'infinity'", "in the `query`"),
        (Postgres, "numeric(9, 2)", "'NaN'", "in the `query`"),
        (Postgres, "integer[]", "'[0:1]={1,2}'", "in the `query`"),
        (MySql, "date", "'0000-00-00'", "in the `query`"),
        (MySql, "tinyint(1)", "2", "v = int"),
        (Sqlite, "boolean", "2", "v = int"),
        (Sqlite, "decimal(9, 2)", "2.125", "more places"),
    ];
    for &(_, stored, value, advice) in cases.iter().filter(|case| case.0 == db.engine) {
        db.sql(&format!("create table t (v {stored});\ninsert into t values ({value})"));
        ends(copy(db, ""), 4, &["E126", advice]);
        db.sql("drop table t");
    }
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn postgres_settings_change_no_value_and_its_zone_stays() {
    on(&[Postgres], |db| {
        let name = &db.sql("select current_database()")[0];
        for setting in ["timezone = 'Europe/Berlin'", "datestyle = 'SQL, DMY'", "extra_float_digits = -3"] {
            db.sql(&format!("alter database {name} set {setting}"));
        }
        db.sql("create table t (id int, v timestamptz, f float8, loaded timestamp default localtimestamp)");
        // The clocks show 02:30 at both.
        ends(
            load(
                db,
                "v date_time, f float",
                "2031-10-26T00:30:00,0.30000000000000004\n2031-10-26T01:30:00.5,",
                "",
            ),
            0,
            &[],
        );
        let query = "query: \"select v, (v - interval '1 hour')::date as day, f from t\"";
        assert_eq!(
            ends(extract(db, "v string, day date, f float", query), 0, &[]).stdout,
            "v,day,f\n2031-10-26 00:30:00,2031-10-26,0.30000000000000004\n2031-10-26 01:30:00.5,2031-10-26,\n"
        );
        ends(copy(db, ""), 0, &[]);
        let recent = "t.loaded > localtimestamp - interval '10 minutes'";
        assert_eq!(db.sql(&format!("select count(*) from t join u on t.v = u.v where {recent}")), ["2"]);
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn mysql_keeps_its_zone_and_instants_stay() {
    with_mysql_setting("time_zone = '+02:00'", |db| {
        db.sql("create table t (v timestamp(3) null, f float, loaded datetime default current_timestamp)");
        ends(load(db, "v date_time, f float", "2031-04-08T23:00:00.5,0.1\n,1234567", ""), 0, &[]);
        assert_eq!(
            db.sql("select v from t where loaded > now() - interval 10 minute"),
            ["2031-04-09 01:00:00.500", "NULL"]
        );
        let query = "query: \"select f, v, date(v) as day, 1 as one, 1 as one from t order by f desc\"";
        assert_eq!(
            ends(extract(db, "v date_time, day date, f float", query), 0, &[]).stdout,
            "v,day,f\n,,1234567\n2031-04-08T23:00:00.500,2031-04-09,0.1\n"
        );
        db.sql("create table u like t");
        ends(copy(db, ""), 0, &[]);
        assert_eq!(db.sql("select count(*) from t join u on t.v = u.v"), ["1"]);
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn mysql_settings_hide_and_change_no_row() {
    with_mysql_setting("sql_select_limit = 1", |db| {
        db.sql("create table t (id int primary key);\ninsert into t values (1), (2)");
        assert_eq!(ends(extract(db, "id int", "table: t"), 0, &[]).stdout, "id\n1\n2\n");
    });
    // Only MariaDB has this mode, and only MariaDB runs such a comment.
    with_mysql_setting("sql_mode = CONCAT('' /*M! , 'EMPTY_STRING_IS_NULL' */)", |db| {
        assert_eq!(ends(extract(db, "n int", "query: \"select '' is null as n\""), 0, &[]).stdout, "n\n0\n");
    });
    with_mysql_setting("max_allowed_packet = 1048576", |db| {
        ends(load(db, "v string", &vec!["x".repeat(700_000); 2].join("\n"), ""), 0, &[]);
        ends(load(db, "v string", &"x".repeat(1_100_000), ""), 4, &["`v`", "max_allowed_packet"]);
    });
}

test_on_each!(emptying_a_table_changes_no_other);
fn emptying_a_table_changes_no_other(db: &Db) {
    db.sql(
        "create table stock (sku varchar(9) primary key, qty integer);\ninsert into stock values ('a', 1)",
    );
    db.sql("create table lots (sku varchar(9) unique, qty integer, foreign key (sku) references stock (sku) on delete cascade)");
    db.sql("create table picks (lot varchar(9), foreign key (lot) references lots (sku) on delete set null)");
    let [stock, lots] = ["table: stock, data_save_mode: drop_data", "table: lots, data_save_mode: drop_data"];
    ends(db.load("a,2\n", &[stock]), 0, &[]);
    ends(db.load("a,3\n", &[stock, lots]), 0, &[]);
    ends(db.load("a,4\n", &[stock]), 4, &["`lots`", "CASCADE"]);
    ends(db.load("a,4\n", &["table: stock, schema_save_mode: recreate_schema"]), 4, &["`lots`"]);
    ends(db.load("a,5\n", &[stock, lots]), 0, &[]);
    db.sql("insert into picks values ('a')");
    ends(db.load("a,6\n", &[stock, lots]), 4, &["`picks`", "SET NULL"]);
    assert_eq!(db.sql("select * from lots, picks"), ["a|5|a"]);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn postgres_children_are_other_tables_and_partitions_are_not() {
    on(&[Postgres], |db| {
        db.sql("create table t (id int primary key, n int);\ncreate table heir () inherits (t);\ninsert into heir values (1, 0)");
        ends(load(db, "id int, n int", "1,1", "data_save_mode: drop_data"), 4, &["`heir`"]);
        ends(load(db, "id int, n int", "1,1", "primary_keys: [id]"), 0, &[]);
        ends(copy(db, ""), 0, &[]);
        assert_eq!(db.sql("select * from u order by n"), ["1|0", "1|1"]);
        db.sql("drop table t cascade;\ncreate table t (id int primary key) partition by list (id)");
        db.sql("create table part partition of t default;\ninsert into t values (1)");
        db.sql("create table child (id int references part on delete cascade)");
        ends(load(db, "id int", "2", "data_save_mode: drop_data"), 0, &[]);
        db.sql("insert into child values (2)");
        ends(load(db, "id int", "3", "data_save_mode: drop_data"), 4, &["`child`"]);
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_name_that_postgres_would_cut_reaches_no_other_table() {
    on(&[Postgres], |db| {
        let longest = "t".repeat(63);
        db.sql(&format!("create table {longest} (sku text, qty int)"));
        ends(db.load("a,1\n", &[&format!("table: {longest}_2031")]), 4, &["63 bytes"]);
        ends(extract(db, "qty int", &format!("table: {longest}_2031")), 4, &["63 bytes"]);
        ends(load(db, &format!("{longest}_2031 int"), "1", ""), 4, &["63 bytes"]);
    });
}

test_on_each!(keys_that_a_collation_would_merge_fail);
fn keys_that_a_collation_would_merge_fail(db: &Db) {
    if db.engine == Postgres {
        db.sql("create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
    }
    let collation = db.pick("nocase", "blind", "utf8mb4_general_ci");
    db.sql(&format!(
        "create table t (k varchar(9) collate {collation}, part int, n int, primary key (k, part))"
    ));
    let upsert = |rows| load(db, "k string, part int, n int", rows, "primary_keys: [part, k]");
    ends(upsert("ab,1,1\nAB,1,2"), 4, &["collation", "`k`"]);
    ends(upsert("ab,1,1\nab,1,2\nAB,2,3"), 0, &[]);
    ends(upsert("Ab,1,4"), 0, &[]);
    assert_eq!(db.sql("select * from t order by part"), ["ab|1|4", "AB|2|3"]);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn keys_are_neither_rounded_nor_cut() {
    on(SERVERS, |db| {
        db.sql("create table t (k decimal(30, 2) primary key, n int unique)");
        let upsert = |rows| load(db, "k decimal, n int", rows, "primary_keys: [k]");
        ends(upsert("1.001,1\n1.002,2"), 4, &["`k`"]);
        ends(upsert("12345678901234567890.01,1\n12345678901234567890.02,2"), 0, &[]);
        assert_eq!(db.sql("select n from t order by k"), ["1", "2"]);
    });
    on(&[MySql], |db| {
        drop(ends(load(db, "k string", &"k".repeat(256), "primary_keys: [k]"), 4, &["`k`", "255"]))
    });
}

#[test]
fn sqlite_finds_a_key_in_any_spelling() {
    on(&[Sqlite], |db| {
        db.sql("create table t (k text, at datetime, n integer, primary key (k, at))");
        db.sql("insert into t values ('1.50', '2031-05-06T07:08:00.000Z', 0), ('100', '2031-05-06', 0)");
        let write = |rows: &str, keys| load(db, "k decimal, at date_time, n int", rows, keys);
        let new: String = (2..40).map(|k| format!("{k}.0,2031-05-06T07:08:09,0\n")).collect();
        let old = "1.5,2031-05-06T07:08:00,1\n100.00,2031-05-06T00:00:00,2\n39,2031-05-06T07:08:09,3";
        ends(write(&(new + old), "primary_keys: [k, at]"), 0, &[]);
        assert_eq!(db.sql("select k, n from t where n > 0 order by n"), ["1.50|1", "100|2", "39.0|3"]);
        ends(write(old, "primary_keys: [k, at], enable_upsert: false"), 4, &["exists already"]);
        assert_eq!(db.sql("select count(*) from t"), ["40"]);
    });
}

test_on_each!(a_view_is_not_emptied);
fn a_view_is_not_emptied(db: &Db) {
    db.sql(&format!("{};\ncreate view shown as select * from stock", super::STOCK));
    for mode in ["data_save_mode: drop_data", "schema_save_mode: recreate_schema"] {
        ends(db.load("a,1\n", &[&format!("table: shown, {mode}")]), 4, &["shown", "is a view"]);
    }
    assert_eq!(db.stock(), ["old|1"]);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn keys_that_a_postgres_type_would_merge_fail() {
    on(&[Postgres], |db| {
        for (ty, one, other) in [("char(5)", "ab", "ab "), ("interval", "1 day", "24:00:00")] {
            db.sql(&format!("drop table if exists t;\ncreate table t (k {ty} primary key, n int)"));
            let upsert =
                |second| load(db, "k string, n int", &format!("{one},1\n{second},2"), "primary_keys: [k]");
            ends(upsert(other), 4, &["`k`", "merge"]);
            ends(upsert(one), 0, &[]);
            assert_eq!(db.sql("select n from t"), ["2"]);
        }
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_cast_asks_for_the_conversion_of_a_postgres_type() {
    on(&[Postgres], |db| {
        db.sql("create type price as (amount numeric(5, 1));\ncreate table t (sku price, qty int)");
        for sink in ["table: t", "query: 'insert into t values (?, ?)'"] {
            ends(
                db.load("(1.2),1\n(2.0),2\n(1.25),3\n", &[sink]),
                4,
                &["row 3", "`(1.3)`", "CAST(? AS price)"],
            );
        }
        ends(db.load("(1.25),1\n", &["query: 'insert into t values (CAST(? AS price), ?)'"]), 0, &[]);
        assert_eq!(db.sql("select sku from t"), ["(1.3)"]);
    });
}

test_on_each!(the_values_of_an_insert_are_checked_as_those_of_a_table);
fn the_values_of_an_insert_are_checked_as_those_of_a_table(db: &Db) {
    db.sql("create table t (note text, code integer)");
    for query in [
        "insert into t (code, note) values (?, ?)",
        "INSERT INTO t VALUES (coalesce(null, :qty), :sku)",
        db.pick(
            "insert or ignore into main.[t] (\"code\") values (1 + :qty), (:sku)",
            "insert into public.T as a (\"code\") values (1 + :qty), (:sku) on conflict do nothing",
            "insert ignore `t` (`code`) value (1 + :qty), (:sku)",
        ),
    ] {
        let sink = format!("query: '{query}'");
        ends(db.load("00417,1\n", &[&sink]), 4, &["`code`", "00417"]);
        ends(db.load("417,1\n", &[&sink]), 0, &[]);
    }
    assert_eq!(db.sql("select count(*) from t where code = 417"), ["3"]);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_statement_fails_when_mysql_says_that_it_changed_a_value() {
    on(&[MySql], |db| {
        db.sql("create table t (id int primary key, v decimal(5, 1));\ninsert into t values (1, 0)");
        let update =
            |value| db.load("1.25,1\n", &[&format!("query: 'update t set v = {value} where id = ?'")]);
        ends(update("?"), 4, &["'v'", "row 1"]);
        ends(update("CAST(? AS DECIMAL(5, 1))"), 0, &[]);
        ends(db.load("2.5,1\n", &["query: 'insert ignore into t (v, id) values (?, ?)'"]), 0, &[]);
        assert_eq!(db.sql("select v from t"), ["1.3"]);
    });
}

#[test]
fn only_a_placeholder_that_is_the_whole_table_chooses_its_schema() {
    on(&[Sqlite], |db| {
        let run = |table: &str, value| {
            db.job.write("in.csv", "sku,qty\na,1\n");
            db.job.write("pipeline.yaml", loading(CSV, &[&format!("table: '{table}'")]));
            Outcome::of(db.command(&["run", "pipeline.yaml"]).env("TENANT", value))
        };
        ends(run("${TENANT}_load", "main.a"), 1, &["`TENANT`"]);
        ends(run("\"${TENANT}_load\"", "main\".\"a"), 1, &["`TENANT`"]);
        ends(run("\"${TENANT}_load\"", "main.a"), 0, &[]);
        ends(run("${TENANT}", "main.b"), 0, &[]);
        ends(run("${TENANT}.c", "main"), 0, &[]);
        assert_eq!(db.tables(), ["b", "c", "main.a_load"]);
    });
}

test_on_each!(wide_decimals_are_keys_and_come_back_equal);
fn wide_decimals_are_keys_and_come_back_equal(db: &Db) {
    let (large, next) =
        ("-99999999999999999999.999999999999999998", "-99999999999999999999.999999999999999999");
    let small = "0.000000000000000000000000000001";
    let sink = "primary_keys: [k], schema: [{ name: k, type: decimal, precision: 38, scale: 18 }]";
    ends(load(db, "k decimal, v decimal", &format!("{large},1\n{next},{small}"), sink), 0, &[]);
    ends(load(db, "k decimal, v decimal", &format!("{large},-{small}"), sink), 0, &[]);
    let read = ends(extract(db, "k decimal, v decimal", "table: t"), 0, &[]).stdout;
    let mut rows: Vec<_> = read.lines().skip(1).collect();
    rows.sort_unstable();
    assert_eq!(rows, [format!("{large},-{small}"), format!("{next},{small}")]);
}
