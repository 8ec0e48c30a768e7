//! `--spark` gives what a local run gives, on Spark itself and on a stand-in for PySpark that needs only Python.
//! `cargo test` needs nothing but Rust, so it names those tests as ignored, and `.ci/spark` runs them all.

use std::process::Command;

use crate::job::{Job, Outcome};
use crate::{cases, pipelines};

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spark/standin/bin");

/// `--spark` refuses the first two, and needs a temporary folder.
const UNFIT: &[&str] = &["incremental:", "staging", "TMPDIR"];

fn on_spark(command: &mut Command, partitions: usize) {
    command.args(["--spark", "local[2]", "--partitions", &partitions.to_string()]);
}

fn on_stand_in(command: &mut Command, partitions: usize) {
    on_spark(command.env("PATH", format!("{STAND_IN}:{}", std::env::var("PATH").unwrap())), partitions);
}

#[test]
#[ignore = "needs Python; .ci/spark runs it"]
fn cases_pass_on_the_stand_in() {
    cases::check_runs(1, UNFIT, |command| on_stand_in(command, 3));
}

#[test]
#[ignore = "needs Python; .ci/spark runs it"]
fn random_pipelines_give_the_local_bytes_on_the_stand_in() {
    pipelines::check(40, |rng| {
        let partitions = rng.usize(1..7);
        move |command: &mut Command| on_stand_in(command.env("CLINKER_BLOCK_BYTES", "700"), partitions)
    });
}

#[test]
#[ignore = "needs Spark; .ci/spark runs it"]
fn a_spread_of_cases_pass_on_spark() {
    cases::check_runs(40, UNFIT, |command| on_spark(command, 2));
}

const PIPELINE: &str = "pipeline: { name: stages }
nodes:
  - { type: source, name: sales, config: { type: csv, path: in.csv, schema: [{ name: shop, type: string }] } }
  - { type: aggregate, name: shops, input: sales, config: { group_by: [shop], cxl: emit n = count(*) } }
  - { type: aggregate, name: all, input: shops, config: { group_by: [], cxl: emit most = max(n) } }
  - { type: sink, name: out, input: all, config: { type: csv, path: out.csv } }
";

#[test]
fn explain_shows_the_stages_and_why_a_node_is_in_none() {
    let outcome =
        Job::new().write("p.yaml", PIPELINE).run(&["run", "p.yaml", "--spark", "local", "--explain"]);
    let expected = "on Spark
  stage 1 reads files, or ranges of them: sales
  stage 2 regroups stage 1 by key: shops
  stage 3 puts the rows of shops back in order
  one task runs all: all its records are one group
  one task runs out: it reads `all`
";
    assert!(outcome.stdout.ends_with(expected), "{}", outcome.stdout);
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_written() {
    let job = Job::new();
    job.write("p.yaml", PIPELINE).write("in.csv", "shop\na\n");
    for (more, expected) in [
        (&[][..], "pip install pyspark"),
        (&["--", "--deploy-mode", "cluster"], "deploy mode `cluster`"),
        (&["--dry-run", "-n", "1"], "cannot be used with"),
    ] {
        let mut command = job.command(&["run", "p.yaml", "--spark", "local"]);
        let outcome = Outcome::of(command.args(more).env("PATH", "").env_remove("SPARK_HOME"));
        assert!(outcome.exit == Some(1) && outcome.stderr.contains(expected), "{}", outcome.stderr);
        assert_eq!(job.files().len(), 2);
    }
}

#[test]
#[ignore = "needs Python; .ci/spark runs it"]
fn a_parquet_file_is_divided_by_row_groups() {
    let copy = |from: &str, step: &str, to: &str| {
        format!(
            "pipeline: {{ name: copy }}
nodes:
  - {{ type: source, name: in, config: {{ {from}, schema: [{{ name: n, type: int }}] }} }}
  - {{ type: transform, name: step, input: in, config: {{ cxl: {step} }} }}
  - {{ type: sink, name: out, input: step, config: {{ {to} }} }}
"
        )
    };
    let (job, parquet) = (Job::new(), "type: parquet, path: n.parquet");
    let groups = format!("{parquet}, options: {{ row_group_rows: 70 }}");
    job.write("n.csv", (1..=1000).fold("n\n".to_owned(), |text, n| format!("{text}{n}\n")))
        .write("write.yaml", copy("type: csv, path: n.csv", "emit n = n", &groups))
        .write("read.yaml", copy(parquet, "emit row = $source.row", "type: csv, path: out.csv"));
    job.run(&["run", "write.yaml"]);
    let mut command = job.command(&["run", "read.yaml"]);
    on_stand_in(&mut command, 5);
    let outcome = Outcome::of(&mut command);
    let expected = (1..=1000).fold("n,row\n".to_owned(), |text, n| format!("{text}{n},{n}\n"));
    assert_eq!(job.files().get("out.csv"), Some(&expected.into_bytes()), "{}", outcome.stderr);
}

#[test]
#[ignore = "needs Python; .ci/spark runs it"]
fn tasks_read_an_input_as_it_was_when_the_run_began() {
    use std::os::unix::fs::PermissionsExt;

    let rename = "echo shop > new && mv new in.csv";
    for (change, exit, written) in [("echo a >> in.csv", 4, None), (rename, 0, Some(&b"most\n60\n"[..]))] {
        let job = Job::new();
        job.write("p.yaml", PIPELINE).write("in.csv", "shop\n".to_owned() + &"a\n".repeat(60));
        job.write("bin/spark-submit", format!("#!/bin/sh\n{change}\nexec {STAND_IN}/spark-submit \"$@\"\n"));
        std::fs::set_permissions(job.path("bin/spark-submit"), PermissionsExt::from_mode(0o755)).unwrap();
        let mut command = job.command(&["run", "p.yaml"]);
        let path = format!("{}:{}", job.path("bin").display(), std::env::var("PATH").unwrap());
        on_spark(command.env("PATH", path), 3);
        let outcome = Outcome::of(&mut command);
        assert_eq!(outcome.exit, Some(exit), "{}", outcome.stderr);
        assert_eq!(job.files().get("out.csv").map(Vec::as_slice), written);
    }
}

#[test]
#[ignore = "needs Python; .ci/spark runs it"]
fn a_dead_letter_counts_rows_within_a_file_that_is_divided() {
    let job = Job::new();
    let source = "type: csv, glob: '*.in', schema: [{ name: n, type: int }]";
    let pipeline = crate::files::pipeline(source, "type: csv, path: out.csv");
    let rows = "n\n".to_owned() + &"1\n".repeat(99);
    job.write("p.yaml", pipeline + "error_handling: { strategy: continue, dlq: { path: dlq.csv } }\n");
    job.write("a.in", &rows).write("b.in", rows + "x\n");
    let mut command = job.command(&["run", "p.yaml"]);
    on_stand_in(&mut command, 7);
    assert_eq!(Outcome::of(&mut command).exit, Some(2));
    assert!(String::from_utf8_lossy(&job.files()["dlq.csv"]).contains(",b.in,in,100,"));
}
