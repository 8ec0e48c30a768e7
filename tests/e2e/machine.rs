//! `--machine`: the stream of events that a scheduler reads.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command};

use serde_json::{Value, json};

use crate::job::{Job, Outcome};

const RUN: [&str; 4] = ["run", "pipeline.yaml", "--machine", "ndjson-v1"];

fn job(top: &str, source: &str, sink: &str) -> Job {
    let job = Job::new();
    job.write(
        "pipeline.yaml",
        format!(
            "pipeline: {{ name: p }}\n{top}\nnodes:\n  \
             - {{ type: source, name: rows, config: {{ {source}, schema: [{{ name: n, type: int }}] }} }}\n  \
             - {{ type: sink, name: out, input: rows, config: {{ {sink} }} }}\n"
        ),
    );
    job
}

const CSV_IN: &str = "type: csv, path: in.csv";
const CSV_OUT: &str = "type: csv, path: out.csv";

/// The events of a whole stream, which must keep to all that every stream promises.
#[track_caller]
pub fn events(outcome: &Outcome) -> Vec<Value> {
    let all: Vec<Value> = outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (first, last) = (&all[0], &all[all.len() - 1]);
    assert_eq!(
        (&first["event"], &first["plan_identity"]),
        (&json!("started"), &json!({ "status": "pending" }))
    );
    for ((seq, event), line) in all.iter().enumerate().zip(outcome.stdout.lines()) {
        assert_eq!(
            (&event["protocol"], &event["schema"], &event["seq"]),
            (&json!("clinker.run"), &json!(1), &json!(seq))
        );
        assert_eq!(
            (&event["batch_id"], &event["execution_id"]),
            (&first["batch_id"], &first["execution_id"])
        );
        let is_final = ["completed", "failed", "cancelled"].iter().any(|name| event["event"] == *name);
        assert!(is_final == (event == last) && line.len() < 16 << 10, "{line}");
    }
    let progress = Vec::from_iter(all.iter().filter_map(|event| event.get("progress")));
    for key in ["elapsed_ms", "records_read", "bytes_read", "files_done"] {
        assert!(progress.is_sorted_by_key(|each| each[key].as_u64().unwrap()), "{key} falls");
    }
    assert_eq!(
        last["exit_code"].as_i64().unwrap_or(130),
        i64::from(outcome.exit.unwrap()),
        "{}",
        outcome.stderr
    );
    all
}

/// The `code`, `retry` and `diagnostic` of a stream that ends in `failed`.
#[track_caller]
pub fn failure(outcome: &Outcome) -> String {
    let failure = events(outcome).pop().unwrap()["failure"].take();
    ["code", "retry", "diagnostic"].map(|key| failure[key].as_str().unwrap_or("null")).join(" ")
}

fn artifacts(events: &[Value]) -> Vec<String> {
    let all = events.iter().filter_map(|event| event["publication"]["artifacts"].as_array()).flatten();
    let texts = all
        .map(|each| ["kind", "state", "path", "sink", "records"].map(|key| each[key].to_string()).join(" "));
    texts.map(|text| text.replace('"', "")).collect()
}

#[test]
fn a_run_tells_its_phases_files_and_counts() {
    let top = "error_handling: { strategy: continue, dlq: { path: dead.csv, rejects: { rows: bad.csv } } }";
    let job = job(top, CSV_IN, "type: csv, path: ./out.csv, write_meta: true");
    let outcome = job.write("in.csv", "n\n1\nx\n3\n").run(&[&RUN[..], &["--batch-id", "night"]].concat());
    let all = events(&outcome);
    let steady = all.iter().filter(|event| event["progress"]["kind"] != "periodic");
    let names = steady.map(|event| event["progress"]["phase"].as_str().or(event["event"].as_str()).unwrap());
    assert_eq!(
        Vec::from_iter(names).join(" "),
        "started planning plan_resolved executing finalizing publishing publication_artifacts completed"
    );
    let finalizing =
        &all.iter().find(|event| event["progress"]["phase"] == "finalizing").unwrap()["progress"];
    let counts = ["records_read", "bytes_read", "bytes_total", "files_done", "files_total"]
        .map(|key| &finalizing[key]);
    assert_eq!(counts, [3, 8, 8, 1, 1]);
    assert_eq!(
        artifacts(&all),
        [
            "primary published out.csv out 2",
            "sidecar published out.csv.meta.json out null",
            "dlq published bad.csv null 1",
            "dlq published dead.csv null 1"
        ]
    );
    let last = &all[all.len() - 1];
    assert_eq!((&last["result"], &last["batch_id"]), (&json!("completed_with_dlq"), &json!("night")));
    assert_eq!(last["records"], json!({ "total": 3, "ok": 2, "written": 2, "dlq": 1 }));
    assert_eq!(
        (&last["publication"]["complete"], &last["publication"]["artifact_count"]),
        (&json!(true), &json!(4))
    );
    let sidecar: Value = serde_json::from_slice(&job.files()["out.csv.meta.json"]).unwrap();
    assert_eq!(sidecar["execution_id"], last["execution_id"]);
    assert!(outcome.stderr.contains("Pipeline complete: 3 total"));

    assert_eq!(job.run(&["compile", "pipeline.yaml"]).exit, Some(0));
    let stored = events(&job.run(&["exec", "plan.bin", "--machine", "ndjson-v1"])).pop().unwrap();
    assert_eq!(stored["plan_identity"], last["plan_identity"]);
    assert_eq!(stored["plan_identity"]["digest"], *blake3::hash(&job.files()["plan.bin"]).to_hex());
}

#[test]
fn many_artifacts_come_in_several_events() {
    let job = job("", CSV_IN, "type: csv, path: out.csv, split: { max_records: 1 }");
    let all = events(&job.write("in.csv", format!("n\n{}", "1\n".repeat(300))).run(&RUN));
    let chunks = Vec::from_iter(all.iter().filter(|event| event["event"] == "publication_artifacts"));
    for (index, chunk) in chunks.iter().map(|event| &event["publication"]).enumerate() {
        assert_eq!([&chunk["chunk_index"], &chunk["chunk_count"]], [index, chunks.len()]);
    }
    assert!(chunks.len() > 1);
    assert_eq!(
        artifacts(&all),
        Vec::from_iter((1..=300).map(|n| format!("split published out_{n:04}.csv out 1")))
    );
}

#[test]
fn each_failure_says_whether_to_try_again() {
    let invalid = |code| format!("admission.configuration.invalid do_not_retry {code}");
    let bad_data = |code| format!("source.data.invalid do_not_retry {code}");
    let unavailable = |code| format!("infrastructure.runtime.source_unavailable retry_with_backoff {code}");
    let database = |query| format!("type: database, url: \"sqlite:in.db\", query: \"{query}\"");
    let rejected = database("select n from nowhere");
    for (source, sink, input, expected) in [
        (CSV_IN, "type: csv, path: out.csv, mapping: 3", &b"n\n1\n"[..], invalid("E364")),
        (CSV_IN, "type: csv, path: gone/out.csv", b"n\n1\n", invalid("null")),
        (
            CSV_IN,
            "type: console",
            b"n\n1\n",
            "admission.configuration.stdout_conflict do_not_retry null".into(),
        ),
        (CSV_IN, CSV_OUT, b"n\nprivate\n", bad_data("E126")),
        (CSV_IN, CSV_OUT, b"n\n\"private\n", bad_data("null")),
        (CSV_IN, CSV_OUT, b"\x1f\x8b\x08\0private", bad_data("null")),
        (
            "type: csv, path: in.csv, sort_order: [n], on_unsorted: error",
            CSV_OUT,
            b"n\n2\n1\n",
            bad_data("E366"),
        ),
        (
            CSV_IN,
            "type: csv, path: out.csv, options: { encoding: ascii }",
            "n,a\n1,privaté\n".as_bytes(),
            bad_data("E441"),
        ),
        (&rejected, CSV_OUT, b"", bad_data("null")),
        (&rejected.replace("in.db", "gone.db"), CSV_OUT, b"", unavailable("null")),
        ("type: csv, path: gone.csv", CSV_OUT, b"", unavailable("E216")),
    ] {
        let outcome = job("", source, sink).write("in.csv", input).write("in.db", "").run(&RUN);
        assert_eq!(failure(&outcome), expected, "{source} {sink}: {}", outcome.stderr);
        let message = events(&outcome).pop().unwrap()["failure"]["message"].to_string();
        assert!(message.contains("source `rows`") || message.contains("sink `out`"), "{message}");
        assert!(!outcome.stdout.contains("privat") && !outcome.stdout.contains(".db"), "{message}");
    }
    let job = job("", CSV_IN, "type: csv, path: out.csv, sort_order: [n]");
    job.write("in.csv", "n\n2\n1\n").write("clinker.toml", "storage.spill.disk_cap_bytes = 1");
    let outcome = job.run(&[&RUN[..], &["--memory-limit", "1"]].concat());
    assert_eq!(failure(&outcome), "runtime.resource.spill_cap_exceeded policy_required E320");
}

#[test]
fn without_a_plan_the_final_event_has_no_identity_and_no_counts() {
    let job = job("", CSV_IN, CSV_OUT);
    for flags in [&["--explain"][..], &["--dry-run"], &["--lineage", "l.json"], &["--lineage-events", "-"]] {
        let outcome = job.run(&[&RUN[..], flags].concat());
        assert_eq!(failure(&outcome), "admission.configuration.stdout_conflict do_not_retry null");
    }
    let last = events(&job.run(&["exec", "gone.bin", "--machine", "ndjson-v1"])).pop().unwrap();
    assert_eq!(last["plan_identity"], json!({ "status": "unavailable", "reason": "admission_failed" }));
    assert_eq!((last.get("records"), last.get("publication")), (None, None));
    let refused = job.run(&["run", "pipeline.yaml", "--machine", "json"]);
    assert_eq!((refused.exit, &*refused.stdout), (Some(1), ""));
}

/// A run that waits at a named pipe, and the lines that it has written so far.
struct Waiting {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    seen: String,
}

impl Waiting {
    fn at(job: &Job, pipe: &str) -> Self {
        fs::remove_file(job.path(pipe)).ok();
        assert!(Command::new("mkfifo").arg(job.path(pipe)).status().unwrap().success());
        let mut child = job.command(&RUN).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, seen: String::new() }
    }

    fn until(&mut self, text: &str) -> Value {
        loop {
            let line = self.lines.next().unwrap().unwrap();
            self.seen += &format!("{line}\n");
            if line.contains(text) {
                return serde_json::from_str(&line).unwrap();
            }
        }
    }

    fn terminate(mut self) -> Outcome {
        assert!(Command::new("kill").arg(self.child.id().to_string()).status().unwrap().success());
        self.until("\"cancelled\"");
        Outcome { exit: self.child.wait().unwrap().code(), stdout: self.seen, stderr: String::new() }
    }
}

#[test]
fn a_run_that_waits_still_reports_and_can_be_cancelled() {
    let job = job("", CSV_IN, CSV_OUT);
    let mut run = Waiting::at(&job, "in.csv");
    run.until("executing");
    let periodic = run.until("periodic");
    assert_eq!(
        [&periodic["progress"]["bytes_total"], &periodic["progress"]["files_total"]],
        [&Value::Null; 2]
    );

    let second = job.run(&[&RUN[..], &["--input", "rows=pipeline.yaml"]].concat());
    assert_eq!(failure(&second), "infrastructure.runtime.transient retry_with_backoff null");

    let last = events(&run.terminate()).pop().unwrap();
    assert_eq!((&last["records"]["total"], last.get("publication")), (&json!(0), None));
    assert_eq!(Vec::from_iter(job.files().into_keys()), ["pipeline.yaml"]);
}

#[test]
fn a_signal_before_there_is_a_plan_cancels_too() {
    let job = Job::new();
    let mut run = Waiting::at(&job, "pipeline.yaml");
    run.until("planning");
    assert_eq!(events(&run.terminate()).pop().unwrap()["plan_identity"]["status"], "unavailable");
}

#[test]
fn a_run_whose_reader_has_gone_publishes_nothing() {
    let job = job("", CSV_IN, CSV_OUT);
    let mut run = Waiting::at(&job, "in.csv");
    let mut input = File::options().write(true).open(job.path("in.csv")).unwrap();
    run.until("executing");
    let Waiting { mut child, lines, .. } = run;
    drop(lines);
    // A periodic event may have found it out already.
    input.write_all(b"n\n1\n").ok();
    drop(input);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(Vec::from_iter(job.files().into_keys()), ["pipeline.yaml"]);
}

#[test]
fn a_final_event_that_cannot_be_written_leaves_the_outputs() {
    // Their list is longer than a pipe holds, so the run is still writing it when the reader goes.
    let job = job(
        "",
        "type: csv, path: rows.csv",
        &format!("type: csv, path: {}.csv, split: {{ max_records: 1 }}", "o".repeat(200)),
    );
    job.write("rows.csv", format!("n\n{}", "1\n".repeat(400)));
    let mut run = Waiting::at(&job, "unused");
    run.until("publishing");
    let Waiting { child, lines, .. } = run;
    drop(lines);
    let ended = child.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&ended.stderr).contains("outputs stand"));
    assert_eq!((ended.status.code(), job.files().len()), (Some(4), 402));
}

#[test]
fn an_increment_may_be_retried_until_its_files_are_in_place() {
    let job = job("", "type: csv, path: rows.csv, incremental: true", "type: csv, path: '{increment}.csv'");
    let gate = "  - { type: source, name: gate, config: { type: csv, path: gate, schema: [{ name: n, type: int }] } }
  - { type: merge, name: all, inputs: [rows, gate] }\n";
    let pipeline =
        fs::read_to_string(job.path("pipeline.yaml")).unwrap().replace("input: rows", "input: all");
    job.write("pipeline.yaml", pipeline + gate).write("rows.csv", "n\n1\n");
    let mut run = Waiting::at(&job, "gate");
    let input = File::options().write(true).open(job.path("gate")).unwrap();
    assert_eq!(failure(&job.run(&RUN)), "infrastructure.runtime.transient retry_with_backoff E407");

    // The state is stored last, and cannot take the name of a folder.
    job.folder(".clinker/state/p.state");
    drop(input);
    let last = run.until("\"failed\"");
    assert_eq!(last["failure"]["code"], "attempt.publication.promotion_failed");
    assert_eq!(last["publication"]["state_counts"]["published"], 1);
    assert_eq!(run.child.wait().unwrap().code(), Some(4));

    fs::remove_dir(job.path(".clinker/state/p.state"))
        .and_then(|()| fs::remove_file(job.path("gate")))
        .unwrap();
    assert_eq!(
        artifacts(&events(&job.write("gate", "n\n").run(&RUN))),
        ["primary published 000001.csv out 1"]
    );
    let idle = events(&job.run(&RUN)).pop().unwrap();
    assert_eq!((&idle["result"], &idle["publication"]["artifact_count"]), (&json!("success"), &json!(0)));
}

#[test]
fn a_shared_workbook_has_one_sink_in_its_artifacts_and_its_sidecar() {
    let sink = "type: xlsx, path: out.xlsx, write_meta: true";
    let job = job("", CSV_IN, sink);
    let second = format!("  - {{ type: sink, name: more, input: rows, config: {{ {sink} }} }}\n");
    job.write("pipeline.yaml", fs::read_to_string(job.path("pipeline.yaml")).unwrap() + &second);
    assert_eq!(
        artifacts(&events(&job.write("in.csv", "n\n1\n").run(&RUN))),
        ["primary published out.xlsx out 2", "sidecar published out.xlsx.meta.json out null"]
    );
    let sidecar: Value = serde_json::from_slice(&job.files()["out.xlsx.meta.json"]).unwrap();
    assert_eq!(sidecar["output_name"], "out");
}
