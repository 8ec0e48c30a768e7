//! Sources that read from web servers, against scripted servers on loopback.
//!
//! Every secret here holds `s3cr3t`, and every run is searched for that: its output, and each file that it leaves.

mod faults;
mod files;
mod jobs;
mod logins;
mod pagination;
pub mod server;

use std::ops::Range;
use std::process::Command;

use self::server::Server;
use crate::job::{Job, Outcome};

const SECRET: &str = "s3cr3t";

/// A job whose pipeline copies the column `id` of the source `rows` to `out.csv`. `source` has its other keys.
fn job_of(source: &str) -> Job {
    let job = Job::new();
    let pipeline = format!(
        "pipeline: {{ name: copy }}
nodes:
  - type: source
    name: rows
    config: {{ on_unmapped: drop, schema: [{{ name: id, type: int }}], {source} }}
  - {{ type: sink, name: out, input: rows, config: {{ type: csv, path: out.csv, write_meta: true }} }}
"
    );
    job.write("pipeline.yaml", pipeline);
    job
}

/// A job that reads JSON from `/items`, with these further keys of `transport`.
fn rest_job(transport: &str) -> Job {
    let cap = if transport.contains("max_pages") { "" } else { "max_pages: 50, " };
    job_of(&format!("type: json, transport: {{ kind: rest, url: \"${{ORIGIN}}/items\", {cap}{transport} }}"))
}

/// `clinker ARGS`, with `server` as `ORIGIN`, the secret as `SECRET`, and no proxy.
fn command(job: &Job, server: &Server, args: &[&str]) -> Command {
    let mut command = job.command(args);
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command.env("ORIGIN", &server.origin).env("SECRET", SECRET).env_remove("SEATUNNEL_HOME");
    command
}

/// Runs the pipeline with all that could show a secret turned on.
fn run(job: &Job, server: &Server) -> Outcome {
    let args = [
        "run",
        "pipeline.yaml",
        "--log-level",
        "trace",
        "--lineage-events",
        "events.ndjson",
        "--metrics-spool-dir",
        "spool",
    ];
    searched(job.folder("spool"), &mut command(job, server, &args))
}

/// Runs `command`, and fails if the secret is in what it prints or in a file that it writes.
fn searched(job: &Job, command: &mut Command) -> Outcome {
    let (before, outcome) = (job.files(), Outcome::of(command));
    let written = job.files().into_iter().filter(|(name, bytes)| before.get(name) != Some(bytes));
    let written = written.map(|(name, bytes)| format!("{name}: {}", String::from_utf8_lossy(&bytes)));
    for text in written.chain([outcome.stdout.clone(), outcome.stderr.clone()]) {
        assert!(!text.contains(SECRET), "{text}");
    }
    outcome
}

/// A JSON array of the records with these ids.
fn records(ids: Range<usize>) -> String {
    format!("[{}]", ids.map(|id| format!("{{\"id\":{id}}}")).collect::<Vec<_>>().join(","))
}

fn text(job: &Job, name: &str) -> String {
    String::from_utf8(job.files().remove(name).unwrap_or_else(|| panic!("there is no `{name}`"))).unwrap()
}

/// Runs the job, and expects the ids below `count`, each once and in order.
#[track_caller]
fn assert_reads(job: &Job, server: &Server, count: usize) -> Outcome {
    let outcome = run(job, server);
    assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
    let ids: Vec<usize> = text(job, "out.csv").lines().skip(1).map(|id| id.parse().unwrap()).collect();
    assert!(ids.iter().copied().eq(0..count), "{} ids: {:?}", ids.len(), &ids[..ids.len().min(30)]);
    outcome
}

/// Runs the job, and expects it to publish nothing and say each of `words`.
#[track_caller]
fn assert_fails(job: &Job, server: &Server, exit: i32, words: &[&str]) {
    let outcome = run(job, server);
    assert_eq!(outcome.exit, Some(exit), "{}", outcome.stderr);
    assert!(words.iter().all(|word| outcome.stderr.contains(word)), "{words:?}: {}", outcome.stderr);
    assert!(!job.files().contains_key("out.csv"));
}
