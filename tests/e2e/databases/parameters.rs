//! `:NAME` in SQL, and `{vars.NAME}` in a table's name.

use clinker_plan::database::Engine;

use super::{Db, STOCK, ends, on};
use crate::job::Outcome;

const VARS: &str = "{ sku: { type: string, default: null }, least: 0, price: 1.5, \
    day: { type: date, default: 2031-04-01 }, on: true }";

fn run(db: &Db, source: &str, sink: &str, vars: &[&str]) -> Outcome {
    let pipeline = format!(
        "pipeline: {{ name: job, vars: {VARS} }}\nnodes:\n  \
         - {{ type: source, name: parts, config: {{ {source} }} }}\n  \
         - {{ type: sink, name: out, input: parts, config: {{ {sink} }} }}"
    );
    db.job.write("pipeline.yaml", pipeline);
    let args = ["run", "pipeline.yaml"].into_iter().chain(vars.iter().flat_map(|var| ["--var", var]));
    Outcome::of(&mut db.command(&Vec::from_iter(args)))
}

/// The values of the `string` column `sku` of what `keys` select.
fn read(db: &Db, keys: &str, vars: &[&str]) -> String {
    let source = format!(
        "type: database, url: \"${{DB_URL}}\", {keys}, schema: [{{ name: sku, type: nullable(string) }}]"
    );
    let sink = "type: console, include_header: false, options: { format: csv }";
    ends(run(db, &source, sink, vars), 0, &[]).stdout.trim_end().replace('\n', " ")
}

test_on_each!(a_value_is_bound_and_never_sql);
fn a_value_is_bound_and_never_sql(db: &Db) {
    db.sql(&format!("{STOCK}, ('a''b', 2), ('c\\d', 3), ('e', 4)"));
    let query =
        "query: \"select sku from stock where (:sku is null or sku = :sku) and qty >= :least order by qty\"";
    assert_eq!(read(db, query, &[]), r"old a'b c\d e");
    assert_eq!(read(db, query, &["least=3"]), r"c\d e");
    assert_eq!(read(db, query, &["sku=a'b"]), "a'b");
    assert_eq!(read(db, query, &[r"sku=c\d"]), r"c\d");
    assert_eq!(read(db, query, &["sku=' or '1' = '1"]), "");
    let condition = "table: stock, where_condition: \"where qty > :price and :on /* :no */ limit :least\"";
    assert_eq!(read(db, condition, &["least=2"]), r"a'b c\d");
    assert_eq!(
        read(db, "query: \"select ':sku' as sku from stock where qty = :least\"", &["least=1"]),
        ":sku"
    );
}

test_on_each!(a_date_is_compared_as_one);
fn a_date_is_compared_as_one(db: &Db) {
    db.sql("create table stock (sku varchar(9), day date);\ninsert into stock values ('a', '2031-03-31'), ('b', '2031-04-01')");
    assert_eq!(read(db, "table: stock, where_condition: \"where day >= :day\"", &[]), "b");
    assert_eq!(read(db, "table: stock, where_condition: \"where day < :sku\"", &["sku=2031-04-01"]), "a");
}

test_on_each!(custom_sql_binds_and_a_table_takes_a_value_as_part_of_its_name);
fn custom_sql_binds_and_a_table_takes_a_value_as_part_of_its_name(db: &Db) {
    db.sql(&format!("{STOCK}, ('a.b', 2)"));
    db.job.write("in.csv", "sku\nnew\n");
    let sink = "type: database, url: \"${DB_URL}\", table: \"t_{vars.sku}\", data_save_mode: custom_processing, \
        custom_sql: \"delete from stock where sku = :sku; update stock set qty = qty + :least\"";
    ends(
        run(
            db,
            "type: csv, path: in.csv, schema: [{ name: sku, type: string }]",
            sink,
            &["sku=a.b", "least=5"],
        ),
        0,
        &[],
    );
    assert_eq!(db.stock(), ["old|6"]);
    assert_eq!(db.sql("select sku from \"t_a.b\""), ["new"]);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn postgres_casts_and_slices_are_no_parameters_and_a_cursor_gives_every_row() {
    on(&[Engine::Postgres], |db| {
        let query = "query: \"select (array['a', 'b'])[:1]::text || (:day + :least)::text as sku\"";
        assert_eq!(read(db, query, &["least=1"]), "{a}2031-04-02");
        let query = "query: \"select n::text as sku from generate_series(1, :least) n\"";
        assert_eq!(read(db, query, &["least=5000"]).split(' ').count(), 5000);
    });
}
