//! A connection's parameters act or are refused, and a placeholder in SQL stays text.

use clinker_plan::database::Engine::{MySql, Postgres};

use super::metadata::serve;
use super::{CSV, Db, STOCK, ends, loading, on};
use crate::job::Outcome;

/// Runs `pipeline` on one row, with `parameters` after the URL and `WHO` in the environment.
fn run(db: &Db, parameters: &str, who: &str, pipeline: &str) -> Outcome {
    db.job.write("in.csv", "sku,qty\nnew,2\n").write("pipeline.yaml", pipeline);
    let url = format!("{}?{parameters}", db.url);
    Outcome::of(db.command(&["run", "pipeline.yaml"]).env("DB_URL", url).env("WHO", who))
}

fn replace_stock(db: &Db, parameters: &str) -> Outcome {
    run(db, parameters, "", &loading(CSV, &["table: stock, data_save_mode: drop_data"]))
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn the_search_path_chooses_the_table() {
    for parameters in
        ["currentSchema=stage", "currentSchema=stage,%20public", "options=-csearch_path%3Dstage"]
    {
        on(&[Postgres], |db| {
            db.sql(&format!("{STOCK};\ncreate schema stage;\ncreate table stage.stock (like stock)"));
            ends(replace_stock(db, parameters), 0, &[]);
            assert_eq!(db.stock(), ["old|1"]);
            assert_eq!(db.sql("select * from stage.stock"), ["new|2"]);
        });
    }
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn sinks_of_one_transaction_have_one_search_path() {
    on(&[Postgres], |db| {
        let sinks = ["table: stock", "table: stock, properties: { currentSchema: stage }"];
        ends(db.load("new,2\n", &sinks), 1, &["load1", "load2", "currentSchema"]);
        assert!(db.tables().is_empty());
    });
}

test_on_each!(an_unknown_parameter_is_refused_and_a_hint_is_not);
fn an_unknown_parameter_is_refused_and_a_hint_is_not(db: &Db) {
    db.sql(STOCK);
    ends(replace_stock(db, "ssl_mode=verify-full"), 1, &["`ssl_mode`"]);
    ends(db.load("new,2\n", &["table: stock, properties: { readOnly: true }"]), 1, &["`readOnly`"]);
    assert_eq!(db.stock(), ["old|1"]);
    ends(replace_stock(db, db.pick("busy_timeout=1", "tcpKeepAlive=true", "useUnicode=true")), 0, &[]);
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_root_certificate_alone_is_checked() {
    on(&[Postgres, MySql], |db| {
        let root = std::env::var("CLINKER_TEST_ROOT_CERTIFICATE").unwrap();
        let mut other = std::process::Command::new("openssl");
        other.args(
            "req -x509 -nodes -newkey ed25519 -subj /CN=other -keyout other.key -out other.pem".split(' '),
        );
        assert!(other.current_dir(db.job.path("")).output().unwrap().status.success());
        ends(replace_stock(db, "sslrootcert=other.pem"), 4, &["certificate"]);
        ends(replace_stock(db, "sslmode=prefer&sslrootcert=other.pem"), 4, &["certificate"]);
        ends(replace_stock(db, &format!("sslrootcert={root}")), 0, &[]);
    });
}

#[test]
#[ignore = "needs a database server; see .ci/with-databases"]
fn a_masked_password_is_never_sent() {
    const MASKED: &str =
        r#"{"code":0,"catalog":{"properties":{"jdbc-user":"etl","jdbc-password":"******"}}}"#;
    on(&[Postgres, MySql], |db| {
        let ((scheme, _), (_, place)) = (db.url.split_once("//").unwrap(), db.url.rsplit_once('@').unwrap());
        let pipeline = loading(CSV, &["table: stock, metadata_datasource_id: dw"]);
        for (url, exit, words) in
            [(&format!("{scheme}//{place}"), 1, &["jdbc-password", "hides"][..]), (&db.url, 0, &[])]
        {
            let service = format!("gravitino: {{ uri: \"{}\", metalake: prod }}", serve("200 OK", MASKED).0);
            db.job.write("datasources.yaml", service);
            ends(run(db, "", "", &pipeline.replace("${DB_URL}", url)), exit, words);
        }
    });
}

test_on_each!(a_placeholder_in_a_literal_is_its_text);
fn a_placeholder_in_a_literal_is_its_text(db: &Db) {
    let pipeline = loading(
        CSV,
        &[r#"data_save_mode: custom_processing, custom_sql: "insert into notes values ('<${WHO}', 1)",
             query: "insert into notes select '${WHO}', :qty""#],
    );
    db.sql("create table notes (note text, n integer)");
    let stays_text = |parameters: &str| {
        for who in [r"O'Brien", r"a\", r"\'); delete from notes; --", "\"?\" :sku\n$$"] {
            ends(run(db, parameters, who, &pipeline), 0, &[]);
            assert_eq!(db.sql("select * from notes order by n"), [format!("<{who}|1"), format!("{who}|2")]);
            db.sql("delete from notes");
        }
    };
    stays_text("");
    if db.engine == Postgres {
        stays_text("options=-cstandard_conforming_strings%3Doff");
    }
}
