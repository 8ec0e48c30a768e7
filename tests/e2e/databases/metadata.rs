//! `metadata_datasource_id`, from a file and from a service on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use super::{CSV, Db, ends, loading, sqlite_rows};
use crate::job::{Job, Outcome};

fn job(id: &str) -> Job {
    let job = Job::new();
    let pipeline = loading(CSV, &["table: stock", "table: twin"])
        .replace("url: \"${DB_URL}\"", &format!("metadata_datasource_id: {id}"));
    job.write("in.csv", "sku,qty\na,1\n").write("pipeline.yaml", pipeline);
    job
}

fn run(job: &Job, args: &[&str], environment: &[(&str, &str)]) -> Outcome {
    let mut command = job.command(&[&["run", "pipeline.yaml"], args].concat());
    let outcome = Outcome::of(
        command.env("NO_PROXY", "127.0.0.1").env_remove("SEATUNNEL_HOME").envs(environment.iter().copied()),
    );
    assert!(!outcome.stderr.contains("4711"), "{}", outcome.stderr);
    outcome
}

/// Answers one request. Returns its address, and the head of the request.
pub fn serve(status: &'static str, body: &'static str) -> (String, Receiver<String>) {
    let (listener, (sender, request)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let uri = format!("http://{}", listener.local_addr().unwrap());
    let answer =
        format!("HTTP/1.1 {status}\r\nLocation: {uri}/other\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        sender.send(head.join("\n")).ok();
        stream.write_all(answer.as_bytes()).unwrap();
    });
    (uri, request)
}

const FOUND: &str = r#"{"code":0,"catalog":{"properties":{"jdbc-url":"jdbc:sqlite:dw.db","jdbc-password":"secret-4711","other":1}}}"#;

#[test]
fn the_service_is_asked_once_for_an_id() {
    let ((uri, request), job) = (serve("200 OK", FOUND), job("\"dw 1/é\""));
    let settings = format!(
        "seatunnel:\n  engine:\n    backup-count: 1\n    metadata: {{ enabled: true, gravitino: {{ uri: \"{uri}/\", metalake: prod }} }}"
    );
    job.write("home/config/seatunnel.yaml", settings);
    ends(run(&job, &[], &[("SEATUNNEL_HOME", "home")]), 0, &[]);
    let head = request.recv().unwrap();
    assert!(
        head.starts_with("GET /api/metalakes/prod/catalogs/dw%201%2F%C3%A9 ")
            && head.contains("application/vnd.gravitino.v1+json"),
        "{head}"
    );
    assert_eq!(sqlite_rows(&job.path("home/config/dw.db"), "select * from stock, twin").unwrap().len(), 1);
}

#[test]
fn an_unknown_id_is_a_config_error_and_any_other_failure_is_not() {
    for (status, body, exit, cause) in [
        ("404 Not Found", "{}", 1, "no such catalog"),
        ("200 OK", r#"{"code":0,"catalog":{"properties":{}}}"#, 1, "no `url`"),
        ("500 Internal Server Error", FOUND, 4, "status 500"),
        ("302 Found", FOUND, 4, "redirect"),
        ("200 OK", r#"{"jdbc-password":"secret-4711""#, 4, "JSON"),
        ("200 OK", r#"{"code":1003}"#, 4, "`catalog`"),
    ] {
        let job = job("warehouse");
        job.write(
            "datasources.yaml",
            format!("gravitino: {{ uri: \"{}\", metalake: prod }}", serve(status, body).0),
        );
        ends(run(&job, &[], &[]), exit, &["warehouse", cause]);
    }
}

#[test]
fn the_first_file_that_is_named_is_used() {
    let job = job("warehouse");
    ends(run(&job, &[], &[]), 1, &["warehouse", "no data sources file"]);
    for folder in ["flag", "variable", "."] {
        job.write(
            &format!("{folder}/datasources.yaml"),
            "datasources:\n  warehouse: { url: dw.db }\n  other: { url: \"${STOCK_UNSET}\" }",
        );
    }
    let variable = [("CLINKER_DATASOURCES", "variable/datasources.yaml")];
    for (args, environment, made) in [
        (&["--datasources", "flag/datasources.yaml"][..], &variable[..], "flag/dw.db"),
        (&[], &variable, "variable/dw.db"),
        (&[], &[], "dw.db"),
    ] {
        assert!(!job.path(made).exists());
        ends(run(&job, args, environment), 0, &[]);
        assert!(job.path(made).exists());
    }
}

#[test]
fn a_mistake_in_the_file_shows_no_password() {
    for (entry, cause) in [
        ("\"mysql://etl:secret-4711@db/dw\"", "line 2"),
        ("{ url: dw.db, password:secret-4711 }", "unknown field"),
        ("{ url: dw.db, password: \"secret-4711${STOCK_UNSET}\" }", "STOCK_UNSET"),
        ("{ url: \"oracle://etl:secret-4711@db\" }", "oracle"),
    ] {
        let job = job("warehouse");
        job.write("datasources.yaml", format!("datasources:\n  warehouse: {entry}"));
        ends(run(&job, &[], &[]), 1, &["warehouse", cause]);
    }
}

test_on_each!(no_password_reaches_a_plan_metrics_or_lineage);
fn no_password_reaches_a_plan_metrics_or_lineage(db: &Db) {
    let job = job("warehouse");
    let password =
        db.url.split_once('@').map_or("secret-4711", |(login, _)| login.rsplit(':').next().unwrap());
    job.write(
        "../datasources.yaml",
        format!("datasources:\n  warehouse: {{ url: \"{}\", password: {password} }}", db.url),
    )
    .folder("metrics");
    ends(job.run(&["compile", "pipeline.yaml", "-o", "plan.bin"]), 0, &[]);
    let args = [
        "exec",
        "plan.bin",
        "--datasources",
        "../datasources.yaml",
        "--metrics-spool-dir",
        "metrics",
        "--lineage-events",
        "events.ndjson",
        "--log-level",
        "trace",
    ];
    let outcome = ends(job.run(&args), 0, &[]);
    let texts: Vec<_> = job
        .files()
        .values()
        .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        .chain([outcome.stdout, outcome.stderr])
        .collect();
    assert!(texts.len() == 7 && texts.iter().all(|text| !text.contains(password)));
}
