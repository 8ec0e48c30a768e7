//! `plan.bin`: what it holds, and what becomes of one that is damaged, newer or older.

use std::fs;

use clinker_plan::container::{FORMAT_VERSION, seal, unseal};

use crate::job::{Job, Outcome, check_all};

const PIPELINE: &str = "
pipeline: { name: prices }
nodes:
  - type: source
    name: rows
    config: { type: csv, path: '${INPUT:-in.csv}', schema: columns.yaml }
  - type: transform
    name: taxed
    input: rows
    config:
      cxl: |
        use tax
        emit gross = tax.gross(net) + ${FEE:-0}
  - { type: sink, name: out, input: taxed, config: { type: csv, path: out.csv } }
";

fn sources() -> Job {
    let job = Job::new();
    job.write("pipeline.yaml", PIPELINE).write("columns.yaml", "[{ name: net, type: int }]");
    job.write("rules/tax.cxl", "fn gross(net) = net * 2");
    job
}

fn compiled() -> Vec<u8> {
    let job = sources();
    let outcome =
        Outcome::of(job.command(&["compile", "pipeline.yaml"]).env("FEE", "1").env("INPUT", "s3cret"));
    assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
    fs::read(job.path("plan.bin")).unwrap()
}

/// Runs `plan` in a folder that has none of its sources.
fn exec(plan: &[u8]) -> (Job, Outcome) {
    let job = Job::new();
    let outcome = job.write("plan.bin", plan).write("in.csv", "net\n20\n").run(&["exec", "plan.bin"]);
    (job, outcome)
}

fn marked(version: u32) -> Vec<u8> {
    seal(version, unseal(&compiled()).unwrap().1)
}

#[test]
fn a_plan_runs_without_its_sources() {
    let (job, outcome) = exec(&compiled());
    assert_eq!((outcome.exit, &*outcome.stderr), (Some(0), ""));
    assert_eq!(job.files()["out.csv"], b"net,gross\n20,41\n");
}

#[test]
fn the_same_sources_give_the_same_bytes_in_any_folder() {
    let plan = compiled();
    assert_eq!(plan, compiled());
    let text = String::from_utf8_lossy(&plan);
    assert!(!text.contains("s3cret") && !text.contains("clinker-test-"));
}

#[test]
fn a_damaged_or_truncated_plan_is_refused() {
    let plan = compiled();
    let places = (4..48).chain((48..plan.len()).step_by(53)).chain([plan.len() - 1]);
    let damage = |at: usize| {
        let mut flipped = plan.clone();
        flipped[at] ^= 4;
        [(format!("byte {at} changed"), flipped), (format!("cut at {at}"), plan[..at].to_vec())]
    };
    check_all(&places.flat_map(damage).collect::<Vec<_>>(), |plan| {
        let (job, outcome) = exec(plan);
        let refused =
            outcome.exit == Some(1) && outcome.stderr.contains("`plan.bin` is damaged or truncated");
        if refused && !job.path("out.csv").exists() { Vec::new() } else { vec![outcome.stderr] }
    });
}

#[test]
fn another_kind_of_file_is_refused() {
    let (_, outcome) = exec(PIPELINE.as_bytes());
    assert_eq!(outcome.exit, Some(1));
    assert!(outcome.stderr.contains("is not a plan"), "{}", outcome.stderr);
}

#[test]
fn a_misused_command_says_what_is_wrong() {
    let job = Job::new();
    job.write("plan.bin", compiled()).write("pipeline.yaml", PIPELINE).folder("folder");
    for (args, cause) in [
        (&["check", "plan.bin"][..], "is a plan"),
        (&["compile", "plan.bin", "-o", "-"], "not a regular file"),
        (&["compile", "plan.bin", "-o", "folder"], "not a regular file"),
        (&["compile", "pipeline.yaml", "-i", "a=b"], "is for SeaTunnel jobs"),
    ] {
        let outcome = job.run(args);
        assert!(outcome.exit == Some(1) && outcome.stderr.contains(cause), "{args:?}: {}", outcome.stderr);
    }
}

#[test]
fn a_newer_plan_is_refused() {
    let (_, outcome) = exec(&marked(FORMAT_VERSION + 1));
    assert_eq!(outcome.exit, Some(1));
    assert!(outcome.stderr.contains("from a newer clinker"), "{}", outcome.stderr);
}

#[test]
fn an_older_plan_is_upgraded_from_its_sources() {
    // What follows the sources is of a layout that this release cannot decode.
    let mut body = unseal(&compiled()).unwrap().1.to_vec();
    body.truncate(body.len() - 20);
    let (job, outcome) = exec(&seal(FORMAT_VERSION - 1, &body));
    assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("clinker compile plan.bin -o plan.bin"), "{}", outcome.stderr);
    assert_eq!(job.files()["out.csv"], b"net,gross\n20,41\n");

    assert_eq!(job.run(&["compile", "plan.bin", "-o", "plan.bin"]).exit, Some(0));
    assert_eq!(job.files()["plan.bin"], compiled());
}

const PER_TENANT: &str = r#"
pipeline: { name: job }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: [{ name: id, type: int }] } }
  - { type: transform, name: tag, config: { cxl: 'emit tenant = "${TENANT}"' }, input: rows }
  - { type: sink, name: out, input: tag, config: { type: database, url: dw.db, table: "${TENANT}" } }
"#;

#[test]
fn an_older_plan_keeps_the_variables_that_it_fixed() {
    let job = Job::new();
    job.write("pipeline.yaml", PER_TENANT).write("in.csv", "id\n1\n");
    let compiled =
        Outcome::of(job.command(&["compile", "pipeline.yaml", "-o", "plan.bin"]).env("TENANT", "acme"));
    assert!(compiled.stderr.contains("`TENANT`") && !compiled.stderr.contains("acme"), "{}", compiled.stderr);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(job.path("plan.bin")).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let plan = fs::read(job.path("plan.bin")).unwrap();
    job.write("old.bin", seal(1, unseal(&plan).unwrap().1));
    let changed = Outcome::of(job.command(&["exec", "old.bin"]).env("TENANT", "beta"));
    assert!(changed.exit == Some(1) && changed.stderr.contains("`TENANT`"), "{}", changed.stderr);
    let unset = Outcome::of(job.command(&["exec", "old.bin"]).env_remove("TENANT"));
    assert_eq!(unset.exit, Some(0), "{}", unset.stderr);
    let rows = crate::databases::sqlite_rows(&job.path("dw.db"), "select tenant from acme").unwrap();
    assert_eq!(rows, [["acme"]]);
}
