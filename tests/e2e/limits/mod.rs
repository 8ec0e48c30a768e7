//! The memory limit holds, what cannot fit is refused, and neither spilling nor cutting into parts changes a byte.

mod chains;
mod generated;
mod spilling;

use std::collections::BTreeMap;

use crate::job::{Job, Outcome};

/// A job whose pipeline has these nodes, and sets aside the records that fail.
fn job(nodes: &[impl AsRef<str>]) -> Job {
    let nodes: String = nodes.iter().map(|node| format!("  - {{ {} }}\n", node.as_ref())).collect();
    let head =
        "pipeline: { name: limits }\nerror_handling: { strategy: continue, dlq: { path: failed.csv } }";
    let job = Job::new();
    job.write("pipeline.yaml", format!("{head}\nnodes:\n{nodes}"));
    job
}

/// `columns` is like `id:int note:string`.
fn source(name: &str, path: &str, columns: &str, rest: &str) -> String {
    let column = |column: &str| format!("{{ name: {} }}", column.replace(':', ", type: "));
    let (format, schema) =
        (path.rsplit('.').next().unwrap(), Vec::from_iter(columns.split_whitespace().map(column)));
    format!(
        "type: source, name: {name}, config: {{ type: {format}, path: {path}, schema: [{}], {rest} }}",
        schema.join(", ")
    )
}

fn node(kind: &str, name: &str, input: &str, config: &str) -> String {
    format!("type: {kind}, name: {name}, input: {input}, config: {{ {config} }}")
}

fn sink(input: &str, format: &str, rest: &str) -> String {
    node("sink", "out", input, &format!("type: {format}, path: out.{format}, {rest}"))
}

fn run(job: &Job, limit: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command =
        job.command(&["run", "pipeline.yaml", "--force", "--threads", "2", "--memory-limit", limit]);
    Outcome::of(command.envs(variables.iter().copied()))
}

/// The output of a run that finishes, and its dead letters without their ids and times.
fn results(job: &Job, limit: &str, variables: &[(&str, &str)]) -> BTreeMap<String, Vec<u8>> {
    let outcome = run(job, limit, variables);
    assert!(matches!(outcome.exit, Some(0 | 2)), "{}", outcome.stderr);
    let mut files = job.files();
    files.retain(|name, _| name.starts_with("out.") || name == "failed.csv");
    if let Some(letters) = files.get_mut("failed.csv") {
        let stamps = regex::bytes::Regex::new(r"[0-9a-f-]{36}|\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)").unwrap();
        *letters = stamps.replace_all(letters, b"").into_owned();
    }
    files
}
