//! Files in object stores and on SFTP servers.
//!
//! Most tests run against mocks that they start, and again against the real servers of `.ci/with-stores`, for which
//! they are ignored by default. Every run has an empty environment but for the instance-metadata switch, which is off,
//! and is searched for the secret that it was given.

/// Makes a test of each function for each object store.
macro_rules! on_each_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::remote::bucket::Bucket;

            #[test]
            fn s3_mock() {
                super::$test(&Bucket::s3_mock());
            }

            #[test]
            fn gcs_mock() {
                super::$test(&Bucket::gcs_mock());
            }

            #[test]
            #[ignore = "needs .ci/with-stores"]
            fn seaweedfs() {
                super::$test(&Bucket::seaweedfs());
            }

            #[test]
            #[ignore = "needs .ci/with-stores"]
            fn azurite() {
                super::$test(&Bucket::azurite());
            }
        }
    )*};
}

mod bucket;
mod credentials;
mod jobs;
mod mock;
mod publishing;
mod reading;
mod sftp;
mod sftp_mock;
mod state;

use std::collections::BTreeMap;
use std::process::Command;

use crate::job::{Job, Outcome};

/// Files by their path from some folder.
type Files = BTreeMap<String, Vec<u8>>;

/// A place for a test's files, of which a pipeline knows `${ROOT}` and the data source `store`.
trait Place {
    fn put(&self, name: &str, content: impl AsRef<[u8]>);

    /// All that it holds, hidden files too.
    fn files(&self) -> Files;

    /// The URL of its folder.
    fn root(&self) -> String;

    /// The keys of its data source, in which `${SECRET}` is [`secret`](Self::secret).
    fn keys(&self) -> String;

    fn secret(&self) -> String;

    /// `clinker ARGS`, with `keys` as the data source.
    fn command_with(&self, job: &Job, keys: &str, args: &[&str]) -> Command {
        job.write("datasources.yaml", format!("datasources: {{ store: {{ {keys} }} }}"));
        let mut command = isolated(job, args);
        command.env("ROOT", self.root()).env("SECRET", self.secret());
        command
    }

    fn run_with(&self, job: &Job, keys: &str) -> Outcome {
        let outcome = Outcome::of(&mut self.command_with(job, keys, RUN));
        let mut seen =
            job.files().into_values().chain([outcome.stdout.clone().into(), outcome.stderr.clone().into()]);
        assert!(
            !seen.any(|text| String::from_utf8_lossy(&text).contains(&self.secret())),
            "a secret has leaked"
        );
        outcome
    }

    fn run(&self, job: &Job) -> Outcome {
        self.run_with(job, &self.keys())
    }

    fn names(&self) -> Vec<String> {
        self.files().into_keys().collect()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.files().remove(name).unwrap_or_else(|| panic!("there is no `{name}`")))
            .unwrap()
    }
}

/// A run with all that could show a secret turned on.
const RUN: &[&str] = &[
    "run",
    "pipeline.yaml",
    "--log-level",
    "trace",
    "--lineage-events",
    "events.ndjson",
    "--metrics-spool-dir",
    "spool",
];

/// `clinker ARGS` with no credential, proxy or metadata service within reach. Its temporary folder is `tmp`.
fn isolated(job: &Job, args: &[&str]) -> Command {
    let mut command = job.folder("spool").folder("tmp").command(args);
    command.env_clear().env("NO_COLOR", "1").env("CLINKER_INSTANCE_METADATA", "off");
    command.env("HOME", job.path("../home")).env("TMPDIR", job.path("tmp"));
    command
}

/// A job that copies the columns `id` and `note` from `source` to each of `sinks`, which are the keys of CSV nodes.
fn copying(source: &str, sinks: &[&str]) -> Job {
    let job = Job::new();
    job.write("pipeline.yaml", pipeline(source, sinks)).write("in.csv", rows(0..3));
    job
}

fn pipeline(source: &str, sinks: &[&str]) -> String {
    let config = |keys: &str| {
        let id = if keys.contains("${ROOT}") { ", metadata_datasource_id: store" } else { "" };
        format!("{}{keys}{id}", if keys.starts_with("type:") { "" } else { "type: csv, " })
    };
    let sink = |(index, keys): (usize, &&str)| {
        format!("  - {{ type: sink, name: out{index}, input: rows, config: {{ {} }} }}\n", config(keys))
    };
    let schema = "schema: [{ name: id, type: int }, { name: note, type: string }]";
    let sinks: String = sinks.iter().enumerate().map(sink).collect();
    format!(
        "pipeline: {{ name: copy }}\nnodes:\n  - {{ type: source, name: rows, config: {{ {}, {schema} }} }}\n{sinks}",
        config(source)
    )
}

/// The keys of a node whose path is `name` in the place.
fn at(name: &str) -> String {
    format!("path: \"${{ROOT}}/{name}\"")
}

fn rows(ids: std::ops::Range<usize>) -> String {
    padded_rows(ids, 0)
}

fn padded_rows(ids: std::ops::Range<usize>, width: usize) -> String {
    let padding = "x".repeat(width);
    ["id,note\n".to_owned()].into_iter().chain(ids.map(|id| format!("{id},row {id}{padding}\n"))).collect()
}

#[track_caller]
fn ends(outcome: &Outcome, exit: i32, words: &[&str]) {
    let is_right = outcome.exit == Some(exit) && words.iter().all(|word| outcome.stderr.contains(word));
    assert!(is_right, "expected exit {exit} and {words:?}, but got {:?}:\n{}", outcome.exit, outcome.stderr);
}

/// Runs pipelines that use many kinds of path and format, in `place` and on the local disk, and compares the files.
fn check_same_bytes_as_on_disk(place: &impl Place, make_folder: impl Fn(&str)) {
    let (remote, local) = (Job::new(), Job::new());
    let inputs = [
        ("in/a-b.csv", rows(0..4)),
        ("in/a/x.csv", rows(4..9) + "bad,row\n"),
        ("in/é & %41+?.csv", rows(9..12)),
        ("in/skip.csv", rows(0..1)),
    ];
    for (name, content) in inputs {
        place.put(name, &content);
        local.write(&format!("data/{name}"), content);
    }
    make_folder("out");
    local.folder("data/out");
    let first = pipeline(
        "glob: \"${ROOT}/in/**/*.csv\", exclude: [\"skip.*\"]",
        &[
            &at("out/all.csv.gz"),
            &format!("type: parquet, {}", at("out/all.parquet")),
            &format!("type: json, {}, split: {{ max_records: 5 }}", at("out/part.json")),
            &at("out/of-{source_file}.csv"),
            &format!("type: xlsx, {}", at("out/book.xlsx")),
            &format!("{}, partition_by: [note]", at("out/lake/old.csv")),
        ],
    );
    let dead_letters = "dlq: { path: \"${ROOT}/out/dead.csv\", rejects: { rows: \"${ROOT}/out/rejects.csv\" }, metadata_datasource_id: store }";
    let pipelines = [
        (format!("error_handling: {{ strategy: continue, {dead_letters} }}\n{first}"), 2),
        (pipeline(&format!("type: parquet, {}", at("out/all.parquet")), &[&at("out/from-parquet.csv")]), 0),
        (pipeline(&format!("type: xlsx, {}", at("out/book.xlsx")), &[&at("out/from-xlsx.csv")]), 0),
        (
            pipeline(
                &at("in/a-b.csv"),
                &[&format!(
                    "{}, partition_by: [note], if_exists: replace_partitions",
                    at("out/lake/new.csv")
                )],
            ),
            0,
        ),
        (
            pipeline("glob: \"${ROOT}/out/lake/*/*.csv\", partition_by: [note]", &[&at("out/from-lake.csv")]),
            0,
        ),
        // A shorter series replaces the longer, and an empty output is a file too.
        (
            pipeline(
                "paths: [\"${ROOT}/out/all.csv.gz\"]",
                &[
                    &format!("type: json, {}, split: {{ max_records: 7 }}", at("out/part.json")),
                    &format!("{}, if_exists: unique_suffix", at("out/all.csv.gz")),
                ],
            ),
            0,
        ),
        (
            pipeline(
                "glob: \"${ROOT}/none/*\", files: { on_no_match: skip }",
                &[&format!("{}, include_header: false", at("out/empty.csv"))],
            ),
            0,
        ),
    ];
    for (text, exit) in pipelines {
        ends(&place.run(remote.write("pipeline.yaml", &text)), exit, &[]);
        let text = text.replace("${ROOT}", "data").replace(", metadata_datasource_id: store", "");
        ends(&local.write("pipeline.yaml", text).run(&["run", "pipeline.yaml"]), exit, &[]);
    }
    let mut expected: Files = local
        .files()
        .into_iter()
        .filter_map(|(name, bytes)| Some((name.strip_prefix("data/")?.to_owned(), bytes)))
        .collect();
    let mut found = place.files();
    // A dead letter holds an id, a time and its file's path.
    let dead = String::from_utf8(found.remove("out/dead.csv").unwrap()).unwrap();
    assert!(
        dead.contains("/in/a/x.csv") && !dead.contains('@') && expected.remove("out/dead.csv").is_some(),
        "{dead}"
    );
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    assert!(found == expected, "the bytes differ");
    assert!(!remote.files().keys().any(|name| name.starts_with("tmp/")), "a local copy is left");
}
