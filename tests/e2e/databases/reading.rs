//! Sources: order, conversion, learned columns and snapshots.

use super::{Db, STOCK, ends, loading};
use crate::job::Outcome;

fn read(db: &Db, keys: &str, columns: &str) -> Outcome {
    let source = format!(
        "{{ type: source, name: parts, config: {{ type: database, url: \"${{DB_URL}}\", {keys}, schema: [{columns}] }} }}"
    );
    db.run("pipeline.yaml", &format!("pipeline: {{ name: job }}\nnodes:\n  - {source}\n  - {{ type: sink, name: out, config: {{ type: console, options: {{ format: csv }} }} }}"))
}

const SKU: &str = "{ name: SKU, type: string }";

test_on_each!(a_table_comes_in_key_order_and_a_query_in_its_own);
fn a_table_comes_in_key_order_and_a_query_in_its_own(db: &Db) {
    db.sql(&format!("{STOCK}, ('c', 3), ('a', 2), ('b', null)"));
    let rows = |keys| ends(read(db, keys, SKU), 0, &[]).stdout.replace('\n', " ");
    assert_eq!(rows("table: stock"), "SKU a b c old ");
    assert_eq!(rows("table: stock, where_condition: \"where qty > 0 limit 2 -- some\""), "SKU a c ");
    assert_eq!(
        rows("query: \"select * from stock order by qty desc;\", where_condition: \"where qty > 1\""),
        "SKU c a "
    );
    ends(read(db, "table: parts", SKU), 4, &["source `parts`", "no such table"]);
    ends(read(db, "table: stock", "{ name: bin, type: int }"), 4, &["stock", "`bin`"]);
    ends(read(db, "table: stock", "{ name: qty, type: int }"), 4, &["E126", "qty", "row 2"]);
    ends(read(db, "table: stock", "{ name: sku, type: int }"), 4, &["E126", "sku"]);
}

test_on_each!(a_source_cannot_write, Postgres);
fn a_source_cannot_write(db: &Db) {
    db.sql(STOCK);
    let query = db.pick(
        "with a as (select 1) delete from stock returning sku",
        "with a as (delete from stock returning sku) select * from a",
        "",
    );
    ends(read(db, &format!("query: \"{query}\""), SKU), 4, &["source `parts`"]);
    assert_eq!(db.stock(), ["old|1"]);
}

test_on_each!(wide_decimals_keep_every_digit);
fn wide_decimals_keep_every_digit(db: &Db) {
    let ty = db.pick("text", "numeric(38,18)", "decimal(38,18)");
    db.sql(&format!("create table rates (id integer primary key, rate {ty});\ninsert into rates values (1, '100000000000.000000000000000000')"));
    for column in ["{ name: rate, type: decimal }", "{ name: rate, type: decimal, scale: 18 }"] {
        assert_eq!(
            ends(read(db, "table: rates", column), 0, &[]).stdout,
            "rate\n100000000000.000000000000000000\n"
        );
    }
    db.sql("insert into rates values (2, '100000000000.000000000000000001')");
    for column in ["{ name: rate, type: decimal }", "{ name: rate, type: string }"] {
        assert!(ends(read(db, "table: rates", column), 0, &[]).stdout.ends_with("0001\n"));
    }
}

test_on_each!(a_source_sees_the_table_that_a_sink_replaces);
fn a_source_sees_the_table_that_a_sink_replaces(db: &Db) {
    db.sql(STOCK);
    let source = "type: database, url: \"${DB_URL}\", table: stock, schema: [{ name: qty, type: int }, { name: sku, type: string }]";
    ends(
        db.run(
            "pipeline.yaml",
            &loading(source, &["table: stock, schema_save_mode: recreate_schema", "table: stock"]),
        ),
        0,
        &[],
    );
    assert_eq!(db.stock(), ["1|old", "1|old"]);
}

test_on_each!(a_job_learns_its_columns_and_a_plan_holds_them);
fn a_job_learns_its_columns_and_a_plan_holds_them(db: &Db) {
    let (zoned, binary) =
        db.pick(("timestamp", "blob"), ("timestamptz", "bytea"), ("timestamp", "varbinary(9)"));
    let (moment, bytes) =
        db.pick(("07:08:09", "x'00ff'"), ("09:08:09+02", "'\\x00ff'"), ("07:08:09", "x'00ff'"));
    db.sql(&format!(
            "create table parts (id smallint primary key, name varchar(9), price decimal(8, 2), kg double precision, ok boolean, day date, at {zoned}, raw {binary});\n\
             insert into parts values (1, 'bolt', 3.5, 2, true, '2031-05-06', '2031-05-06 {moment}', {bytes})"
        ));
    db.job.write("job.conf", "source { Jdbc { url = ${DB_URL}, table_path = parts } }\ntransform { Sql { query = \"select *, id + 1 next from parts\" } }\nsink { Console {} }");
    ends(db.job.run(&["check", "job.conf"]), 0, &["W802", "skipped"]);
    ends(db.job.run(&["compile", "job.conf", "-o", "plan.bin"]), 1, &["DB_URL"]);
    ends(Outcome::of(&mut db.command(&["compile", "job.conf", "-o", "plan.bin"])), 0, &[]);
    ends(db.job.run(&["compile", "plan.bin", "-o", "again.bin"]), 0, &[]);
    let files = db.job.files();
    assert!(
        files["plan.bin"] == files["again.bin"]
            && !String::from_utf8_lossy(&files["plan.bin"]).contains(&db.url)
    );
    let line = ends(Outcome::of(&mut db.command(&["exec", "plan.bin"])), 0, &[]).stdout;
    let at = db.pick("2031-05-06T07:08:09", "2031-05-06T07:08:09Z", "2031-05-06T07:08:09Z");
    let row = format!("1, bolt, 3.50, 2.0, true, 2031-05-06, {at}, [0, -1], 2\n");
    assert!(line.ends_with(&format!("tableId=parts SeaTunnelRow#kind=INSERT : {row}")), "{line}");
    db.sql("alter table parts add note text");
    ends(Outcome::of(&mut db.command(&["exec", "plan.bin"])), 4, &["changed", "`note`"]);
}
