//! Save modes, keys, queries, types and names.

use clinker_plan::database::Engine;
use serde_json::json;

use super::{Db, STOCK, ends, loading, on};

test_on_each!(schema_modes_create_keep_replace_or_refuse);
fn schema_modes_create_keep_replace_or_refuse(db: &Db) {
    ends(
        db.load("a,1\n", &["table: stock, schema_save_mode: error_when_schema_not_exist"]),
        4,
        &["load1", "stock"],
    );
    ends(db.load("a,1\n", &["table: stock, schema_save_mode: ignore"]), 4, &["stock"]);
    ends(db.load("", &["table: stock, schema_save_mode: ignore"]), 0, &[]);
    assert!(db.tables().is_empty());
    ends(db.load("", &["table: stock"]), 0, &[]);
    db.sql("alter table stock add note integer");
    ends(db.load("a,1\na,\n", &["table: stock, schema_save_mode: ERROR_WHEN_SCHEMA_NOT_EXIST"]), 0, &[]);
    assert_eq!(db.sql("select * from stock"), ["a|1|NULL", "a|NULL|NULL"]);
    ends(db.load("b,2\n", &["table: stock, schema_save_mode: recreate_schema"]), 0, &[]);
    assert_eq!((db.stock(), db.tables()), (vec!["b|2".into()], vec!["stock".into()]));
}

test_on_each!(data_modes_apply_even_with_no_rows);
fn data_modes_apply_even_with_no_rows(db: &Db) {
    db.sql(STOCK);
    ends(db.load("", &["table: stock, data_save_mode: error_when_data_exists"]), 4, &["stock", "has rows"]);
    let custom = "table: stock, data_save_mode: custom_processing, custom_sql: \"update stock set sku = 'a;b'; update stock set qty = 9;\"";
    ends(db.load("new,2\n", &[custom]), 0, &[]);
    assert_eq!(db.stock(), ["a;b|9", "new|2"]);
    ends(db.load("", &["table: stock, data_save_mode: drop_data"]), 0, &[]);
    assert!(db.stock().is_empty());
    ends(db.load("a,1\na,2\n", &["table: stock"]), 4, &["stock"]);
}

test_on_each!(custom_sql_and_queries_find_a_table_that_the_run_creates);
fn custom_sql_and_queries_find_a_table_that_the_run_creates(db: &Db) {
    let custom = "table: stock, data_save_mode: custom_processing, custom_sql: \"insert into stock values ('first', 0)\"";
    ends(db.load("a,1\n", &[custom, "query: \"update stock set qty = :qty + 10 where sku = :sku\""]), 0, &[]);
    assert_eq!((db.stock(), db.tables()), (vec!["a|11".into(), "first|0".into()], vec!["stock".into()]));
    let defining = "query: \"insert into made values (?, ?)\", data_save_mode: custom_processing, custom_sql: \"create table made (s text, n integer)\"";
    let outcome = ends(db.load("it's ?,\n", &[defining]), 0, &[]);
    assert_eq!(outcome.stderr.contains("cannot roll back"), db.engine == Engine::MySql);
    assert_eq!(db.sql("select * from made"), ["it's ?|NULL"]);
}

test_on_each!(an_upsert_updates_the_other_columns_and_the_last_row_wins);
fn an_upsert_updates_the_other_columns_and_the_last_row_wins(db: &Db) {
    ends(db.load("a,1\nA,2\na ,3\na,4\n", &["table: stock, primary_keys: [sku]"]), 0, &[]);
    assert_eq!(db.stock(), ["A|2", "a|4", "a |3"]);
    db.sql("create table kept (\"SKU\" varchar(9) primary key, qty integer, bin integer not null, note integer default 7);\ninsert into kept values ('a', 0, 5, 6)");
    ends(db.load("a,1\na,2\n", &["table: kept, primary_keys: [sku]"]), 0, &[]);
    ends(db.load("a,3\n", &["table: kept, primary_keys: [sku], exclude: [qty]"]), 0, &[]);
    assert_eq!(db.sql("select * from kept"), ["a|2|5|6"]);
    ends(db.load("a,1\nb,1\nb,1\n", &["table: pairs, primary_keys: [qty, sku]"]), 0, &[]);
    assert_eq!(db.sql("select * from pairs order by 1"), ["a|1", "b|1"]);
}

test_on_each!(a_key_must_be_indexed_never_null_and_the_only_one_that_matches);
fn a_key_must_be_indexed_never_null_and_the_only_one_that_matches(db: &Db) {
    db.sql(STOCK);
    ends(db.load("a,1\n", &["table: stock, primary_keys: [qty]"]), 4, &["(`qty`)", "its keys are (`sku`)"]);
    ends(db.load("old,2\n", &["table: stock, primary_keys: [sku], enable_upsert: false"]), 4, &["stock"]);
    ends(
        db.load("a,1\n", &["table: stock, primary_keys: [qty], enable_upsert: false"]),
        4,
        &["exists already"],
    );
    db.sql("create unique index by_qty on stock (qty)");
    ends(db.load("a,2\nb,\n", &["table: stock, primary_keys: [qty]"]), 4, &["`qty` is null", "row 2"]);
    ends(db.load("new,1\n", &["table: stock, primary_keys: [sku]"]), 4, &["stock"]);
    assert_eq!(db.stock(), ["old|1"]);
    ends(db.load("new,1\nmore,2\n", &["table: stock, primary_keys: [qty]"]), 0, &[]);
    assert_eq!(db.stock(), ["more|2", "new|1"]);
}

test_on_each!(many_blocks_upsert_like_a_map);
fn many_blocks_upsert_like_a_map(db: &Db) {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows: Vec<_> = (0..6000).map(|qty| (format!("k{:04}", rng.u32(..2500)), qty)).collect();
    let expected: Vec<_> = rows
        .iter()
        .cloned()
        .collect::<std::collections::BTreeMap<_, _>>()
        .iter()
        .map(|(sku, qty)| format!("{sku}|{qty}"))
        .collect();
    for half in rows.chunks(3000) {
        db.job.write(
            "in.csv",
            half.iter().fold("sku,qty\n".to_owned(), |text, (sku, qty)| text + &format!("{sku},{qty}\n")),
        );
        db.job.write("pipeline.yaml", loading(super::CSV, &["table: stock, primary_keys: [sku]"]));
        ends(
            crate::job::Outcome::of(db.command(&["run", "pipeline.yaml"]).env("CLINKER_BLOCK_BYTES", "999")),
            0,
            &[],
        );
    }
    assert_eq!(db.stock(), expected);
}

const TYPED: &str = "[{ name: s, type: string }, { name: i, type: int }, { name: f, type: float }, { name: d, type: decimal, precision: 12, scale: 2 }, \
                     { name: b, type: bool }, { name: day, type: date }, { name: at, type: date_time }, { name: a, type: array }, { name: m, type: map }, \
                     { name: x, type: any }, { name: gone, type: { nullable: int } }]";

test_on_each!(every_type_has_its_column_and_reads_back);
fn every_type_has_its_column_and_reads_back(db: &Db) {
    let row = r#"{"s":"é","i":-9223372036854775808,"f":0.1,"d":3.5,"b":true,"day":"2031-05-06","at":"2031-05-06T07:08:09.123456","a":[1,"a\\\tb"],"m":{"k":null},"x":"any","gone":null}"#;
    let nodes = |source: &str| {
        format!(
            "pipeline: {{ name: job }}\nnodes:\n  - {{ type: source, name: a, config: {{ {source}, schema: {TYPED} }} }}\n  - {{ type: sink, name: b, config: {{ type: console }} }}"
        )
    };
    db.job.write("in.json", row);
    ends(
        db.run(
            "load.yaml",
            &loading(&format!("type: json, path: in.json, schema: {TYPED}"), &["table: typed"]),
        ),
        0,
        &[],
    );
    let direct = ends(db.run("direct.yaml", &nodes("type: json, path: in.json")), 0, &[]);
    assert_eq!(
        ends(db.run("back.yaml", &nodes("type: database, url: \"${DB_URL}\", table: typed")), 0, &[]).stdout,
        direct.stdout
    );
    let (query, types) = db.pick(
            ("select type from pragma_table_info('typed')", "TEXT,INTEGER,REAL,TEXT,BOOLEAN,DATE,DATETIME,TEXT,TEXT,,INTEGER"),
            (
                "select format_type(atttypid, atttypmod) from pg_attribute where attrelid = 'typed'::regclass and attnum > 0 order by attnum",
                "text,bigint,double precision,numeric(12,2),boolean,date,timestamp without time zone,jsonb,jsonb,text,bigint",
            ),
            (
                // MariaDB's `json` is a `longtext` with a check.
                "select column_type from information_schema.columns where table_schema = database() order by ordinal_position",
                "longtext,bigint(20),double,decimal(12,2),tinyint(1),date,datetime(6),longtext,longtext,longtext,bigint(20)",
            ),
        );
    let in_mysql =
        "longtext,bigint,double,decimal(12,2),tinyint(1),date,datetime(6),json,json,longtext,bigint";
    let is_mysql = db.engine == Engine::MySql && !db.is_mariadb();
    assert_eq!(db.sql(query).join(","), if is_mysql { in_mysql } else { types });
}

test_on_each!(quotes_semicolons_and_unicode_stay_text);
fn quotes_semicolons_and_unicode_stay_text(db: &Db) {
    let texts =
        ["'); drop table stock; --", "\"`\\", "\\N", "\\.", "a\tb\r\nc", "日本語 😀", "?", "", "$1 :x"];
    let name = "a\"b`c'; é?";
    db.sql(STOCK);
    db.job.write(
        "in.json",
        texts
            .iter()
            .zip(0..)
            .map(|(text, id)| json!({ "id": id, "text": text }).to_string())
            .collect::<String>(),
    );
    let source = "type: json, path: in.json, schema: [{ name: id, type: int }, { name: text, type: string }]";
    let (spelt, quoted) = (json!(name), format!("\"{}\"", name.replace('"', "\"\"")));
    let keys = format!("table: {spelt}, primary_keys: [{spelt}], mapping: [{{ {spelt}: id }}]");
    for _ in 0..2 {
        ends(db.run("pipeline.yaml", &loading(source, &[&keys])), 0, &[]);
    }
    assert_eq!(db.sql(&format!("select \"text\" from {quoted} order by {quoted}")), texts);
    let source = format!(
        "type: database, url: \"${{DB_URL}}\", table: {spelt}, schema: [{{ name: text, type: string }}]"
    );
    ends(db.run("pipeline.yaml", &loading(&source, &["table: copied"])), 0, &[]);
    assert_eq!(
        (db.sql("select * from copied"), db.stock()),
        (texts.map(str::to_owned).into(), vec!["old|1".into()])
    );
}

test_on_each!(carried_columns_join_a_new_table_and_must_be_in_an_old_one);
fn carried_columns_join_a_new_table_and_must_be_in_an_old_one(db: &Db) {
    db.job.write("in.json", r#"{"id":1} {"id":2,"late":"x"} {"id":3}"#);
    let source = "type: json, path: in.json, schema: [{ name: id, type: int }]";
    ends(db.run("pipeline.yaml", &loading(source, &["table: stock"])), 0, &[]);
    assert_eq!(db.stock(), ["1|NULL", "2|x", "3|NULL"]);
    db.sql("create table narrow (id integer)");
    ends(db.run("pipeline.yaml", &loading(source, &["table: narrow"])), 4, &["narrow", "`late`"]);
}

test_on_each!(a_job_inherits_its_key_unless_the_table_has_its_own);
fn a_job_inherits_its_key_unless_the_table_has_its_own(db: &Db) {
    let job = |table: &str| {
        let source = r#"FakeSource { schema { table = "dw.stock", fields { sku = string, qty = int }, primaryKey { columnNames = [sku] } }, rows = [{ fields = [a, 1] }, { fields = [a, 2] }, { fields = [b, 2] }] }"#;
        format!(
            "source {{ {source} }}\nsink {{ Jdbc {{ url = ${{DB_URL}}, generate_sink_sql = true, {table} }} }}"
        )
    };
    ends(db.run("job.conf", &job("")), 0, &[]);
    assert_eq!(db.stock(), ["a|2", "b|2"]);
    db.sql("create table by_qty_stock (sku text, qty integer primary key)");
    ends(db.run("job.conf", &job("table = \"by_qty_${table_name}\"")), 0, &[]);
    assert_eq!(db.sql("select * from by_qty_stock order by qty"), ["a|1", "b|2"]);
    db.sql("create table loose (sku text, qty integer)");
    ends(db.run("job.conf", &job("table = loose")), 0, &[]);
    assert_eq!(db.sql("select count(*) from loose"), ["3"]);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn tls_is_as_strict_as_the_url_asks() {
    on(&[Engine::Postgres, Engine::MySql], |db| {
        let root = std::env::var("CLINKER_TEST_ROOT_CERTIFICATE").unwrap();
        let status = if db.is_mariadb() { "information_schema" } else { "performance_schema" };
        let in_mysql = format!(
            "select variable_value <> '' as secure from {status}.session_status where variable_name = 'SSL_CIPHER'"
        );
        let query =
            db.pick("", "select ssl as secure from pg_stat_ssl where pid = pg_backend_pid()", &in_mysql);
        let source = format!(
            "type: database, url: \"${{DB_URL}}\", query: \"{query}\", schema: [{{ name: secure, type: bool }}]"
        );
        db.job.write("pipeline.yaml", format!("pipeline: {{ name: job }}\nnodes:\n  - {{ type: source, name: a, config: {{ {source} }} }}\n  - {{ type: sink, name: b, config: {{ type: console }} }}"));
        for (host, parameters, secure) in [
            ("127.0.0.1", "", Some(true)),
            ("127.0.0.1", "sslmode=disable", Some(false)),
            ("127.0.0.1", "useSSL=false", Some(false)),
            ("127.0.0.1", "useSSL=true", Some(true)),
            ("127.0.0.1", "sslmode=verify-ca", None),
            ("127.0.0.1", &format!("sslmode=verify-ca&sslrootcert={root}"), Some(true)),
            ("127.0.0.1", &format!("sslmode=verify-full&sslrootcert={root}"), None),
            ("localhost", &format!("sslMode=VERIFY_IDENTITY&sslrootcert={root}"), Some(true)),
        ] {
            let url = format!("{}?{parameters}", db.url.replace("127.0.0.1", host));
            let outcome = crate::job::Outcome::of(db.command(&["run", "pipeline.yaml"]).env("DB_URL", url));
            match secure {
                Some(secure) => assert_eq!(
                    ends(outcome, 0, &[]).stdout,
                    format!("{{\"secure\":{secure}}}\n"),
                    "{parameters}"
                ),
                None => drop(ends(outcome, 4, &["certificate"])),
            }
        }
    });
}
