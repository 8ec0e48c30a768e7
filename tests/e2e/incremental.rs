//! Incremental file sources and their state file. `databases::retries` has the runs that die.

use std::fs::{self, File};
use std::io::Read;
use std::time::{Duration, SystemTime};

use crate::databases::{ends, sqlite_rows};
use crate::job::{Job, Outcome, project_files};

const NUMBERED: &str = "type: csv, path: \"out_{increment}.csv\"";
const STATE: &str = ".clinker/state/nightly.state";

fn pipeline(source: &str, sink: &str) -> String {
    format!(
        "pipeline: {{ name: nightly }}
nodes:
  - {{ type: source, name: crates, config: {{ type: csv, schema: [{{ name: id, type: int }}], {source} }} }}
  - {{ type: sink, name: out, input: crates, config: {{ {sink} }} }}
"
    )
}

/// A job that prints the ids of its new files.
fn printing(source: &str) -> Job {
    let job = Job::new();
    job.write("pipeline.yaml", pipeline(source, "type: console, options: { format: csv }"));
    job
}

fn run(job: &Job, flags: &[&str]) -> Outcome {
    job.run(&[&["run", "pipeline.yaml"], flags].concat())
}

#[track_caller]
fn ids(job: &Job, flags: &[&str]) -> String {
    ends(run(job, flags), 0, &[]).stdout.lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn put(job: &Job, name: &str, id: u32, modified: SystemTime) {
    job.write(name, format!("id\n{id}\n"));
    File::options().write(true).open(job.path(name)).unwrap().set_modified(modified).unwrap();
}

fn long_ago(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

#[test]
fn size_and_time_vouch_for_a_file_and_otherwise_its_hash_decides() {
    let job = printing("glob: in/*, incremental: true");
    put(&job, "in/a", 1, long_ago(1));
    assert_eq!(ids(&job, &[]), "1");
    // Only a file that is opened could show this change.
    put(&job, "in/a", 2, long_ago(1));
    assert_eq!(ids(&job, &[]), "");
    put(&job, "in/a", 2, long_ago(2));
    ends(run(&job, &[]), 1, &["E405", "in/a"]);
    put(&job, "in/a", 1, long_ago(2));
    put(&job, "in/copy", 1, long_ago(2));
    assert_eq!(ids(&job, &[]), "1");
    // That increment has renewed the entry.
    put(&job, "in/a", 3, long_ago(2));
    assert_eq!(ids(&job, &[]), "");
    fs::remove_file(job.path("in/a")).unwrap();
    put(&job, "in/b", 4, long_ago(1));
    assert_eq!(ids(&job, &[]), "4");
    put(&job, "in/a", 1, long_ago(3));
    assert_eq!(ids(&job, &[]), "");
}

#[test]
fn a_skipped_change_is_reported_until_it_is_reprocessed() {
    let job = printing("glob: in/*, incremental: { on_change: skip }");
    assert_eq!(ids(job.write("in/a", "id\n1\n"), &[]), "1");
    job.write("in/a", "id\n11\n").write("in/b", "id\n2\n");
    assert_eq!(ends(run(&job, &[]), 0, &["W400", "in/a"]).stdout, "id\n2\n");
    ends(run(&job, &[]), 0, &["W400", "nothing new"]);
    ends(run(&job, &["--reprocess", "a", "--reprocess", "c*"]), 1, &["E400", "c*"]);
    assert_eq!(ids(&job, &["--reprocess", "a"]), "11");
    assert!(!run(&job, &[]).stderr.contains("W400"));
}

#[test]
fn loaded_files_are_dropped_after_no_match_is_judged_and_before_the_take() {
    let job = printing("glob: in/*, incremental: true, files: { take_first: 2, on_no_match: error }");
    ends(run(&job, &[]), 1, &["E216"]);
    (1..=3).for_each(|id| put(&job, &format!("in/{id}"), id, long_ago(1)));
    assert_eq!([(); 3].map(|()| ids(&job, &[])), ["1 2", "3", ""]);
    ends(run(&printing("path: a.csv, incremental: true"), &[]), 0, &["does not exist", "nothing new"]);
}

#[test]
fn a_marker_is_found_by_name_or_stem_and_is_never_data() {
    for (marker, name) in
        [("\"{stem}.ok\"", "in/x/a.ok"), ("_SUCCESS", "in/x/_SUCCESS"), ("\"ok-{name}\"", "in/x/ok-a.csv")]
    {
        let job = printing(&format!("glob: in/**, files: {{ ready_marker: {marker} }}"));
        ends(
            run(job.write("in/x/a.csv", "id\n1\n").write("in/y/a.csv", "id\n2\n"), &[]),
            1,
            &["E216", "ready_marker"],
        );
        assert_eq!(ids(job.write(name, "id\n9\n"), &[]), "1");
    }
}

#[test]
fn a_given_input_is_the_file_that_the_source_would_find() {
    let job = printing("glob: ./in/*, incremental: true");
    job.write("in/a", "id\n1\n").write("in/b", "id\n2\n").write("../elsewhere", "id\n3\n");
    assert_eq!(ids(&job, &["--input", &format!("crates={}", job.path("in/a").display())]), "1");
    assert_eq!(ids(&job, &[]), "2");
    assert_eq!(ids(&job, &["--input", "crates=../job/in/b", "--input", "crates=../elsewhere"]), "3");
    // Only a plan's outputs, and so its state, start at `--base-dir`.
    ends(job.run(&["compile", "pipeline.yaml"]), 0, &[]);
    let from_above = [
        "exec",
        "job/plan.bin",
        "--base-dir",
        "job",
        "--input",
        "crates=elsewhere",
        "--input",
        "crates=job/in/a",
    ];
    ends(Outcome::of(job.command(&from_above).current_dir(job.path(".."))), 0, &["nothing new"]);
}

#[test]
fn no_pattern_finds_the_state_or_an_earlier_increment() {
    let job = printing("glob: \"**\", exclude: [\"*.yaml\"], incremental: true");
    assert_eq!([ids(job.write("a", "id\n1\n"), &[]), ids(&job, &[])], ["1", ""]);
    let job = Job::new();
    job.write("pipeline.yaml", pipeline("glob: \"*.csv\", incremental: true", NUMBERED))
        .write("a.csv", "id\n1\n");
    ends(run(&job, &[]), 0, &[]);
    ends(run(&job, &[]), 1, &["E530", "out_000001.csv"]);
}

#[test]
fn a_preview_reads_the_state_and_changes_nothing() {
    let job = Job::new();
    job.write("pipeline.yaml", pipeline("glob: in/*, incremental: true", NUMBERED)).write("in/a", "id\n1\n");
    let before = job.files();
    assert_eq!(ids(&job, &["--dry-run", "-n", "5"]), "1");
    assert_eq!(job.files(), before);
    ends(run(&job, &[]), 0, &[]);
    let before = job.write("in/b", "id\n2\n").files();
    assert_eq!(ids(&job, &["--dry-run", "-n", "5"]), "2");
    assert_eq!(job.files(), before);
    ends(run(&job, &["--spark", "local"]), 1, &["E400", "crates"]);
}

#[test]
fn a_fan_out_file_is_replaced_only_for_its_own_input() {
    let job = Job::new();
    let sink = "type: csv, path: \"{source_file}.out\", split: { max_records: 1 }";
    job.write("pipeline.yaml", pipeline("glob: in/**, incremental: { on_change: reload }", sink));
    ends(run(job.write("in/x/a", "id\n1\n2\n"), &[]), 0, &[]);
    assert!(!ends(run(job.write("in/x/a", "id\n3\n"), &[]), 0, &[]).stderr.contains("W401"));
    assert_eq!((&job.files()["a_0001.out"][..], job.path("a_0002.out").exists()), (&b"id\n3\n"[..], false));
    ends(run(job.write("in/y/a", "id\n4\n"), &[]), 1, &["E409", "a_0001.out"]);
    ends(run(&job, &["--force"]), 0, &[]);
    assert_eq!(job.files()["a_0001.out"], b"id\n4\n");
}

#[test]
fn a_lost_state_spares_old_dead_letters() {
    let job = printing("glob: in/*, incremental: true");
    let text = fs::read_to_string(job.path("pipeline.yaml")).unwrap();
    job.write(
        "pipeline.yaml",
        text + "error_handling: { strategy: continue, dlq: { path: \"bad_{increment}.csv\" } }",
    );
    ends(run(job.write("in/a", "id\nx\n"), &[]), 2, &[]);
    fs::remove_file(job.path(STATE)).unwrap();
    ends(run(job.write("in/a", "id\n1\n"), &[]), 1, &["E409", "bad_000001.csv"]);
    assert!(job.path("bad_000001.csv").exists());
}

#[test]
fn a_state_that_does_not_fit_is_never_taken_for_empty() {
    let (job, text) = (Job::new(), pipeline("glob: in/*, incremental: true", NUMBERED));
    ends(run(job.write("pipeline.yaml", &text).write("in/a", "id\n1\n"), &[]), 0, &[]);
    let state = fs::read_to_string(job.path(STATE)).unwrap();
    for (changed, word) in [
        (state.replace("in/a", "in/b"), "damaged"),
        (String::new(), "damaged"),
        (state.replace("state 1", "state 999"), "upgrade"),
    ] {
        ends(run(job.write(STATE, changed), &["--force", "--full-refresh"]), 1, &["E408", word]);
    }
    job.write(STATE, state).write("pipeline.yaml", text.replace("crates", "boxes"));
    ends(run(&job, &[]), 1, &["E408", "`crates`", "`boxes`"]);
    ends(job.run(&["state", "reset", "pipeline.yaml", "--source", "kegs"]), 1, &["E400", "kegs"]);
    ends(job.run(&["state", "reset", "pipeline.yaml", "--source", "crates"]), 0, &[]);
    ends(run(&job, &[]), 0, &[]);
    job.write(
        "pipeline.yaml",
        pipeline("glob: in/*, incremental: true", "type: database, url: dw.db, table: t"),
    );
    ends(run(&job, &[]), 1, &["E408", "database"]);
    assert!(!job.path("dw.db").exists());
    ends(job.run(&["state", "reset", "pipeline.yaml"]), 0, &[]);
    ends(run(&job, &[]), 0, &[]);
    assert!(job.run(&["state", "show", "pipeline.yaml"]).stdout.contains("\"increment\":3"));
}

#[test]
fn a_file_that_changes_while_it_is_read_is_not_loaded() {
    let job = Job::new();
    let slow = format!(
        "  - {{ type: transform, name: slow, input: crates, config: {{ cxl: 'trace warn \"{}\"' }} }}\n",
        "x".repeat(200)
    );
    job.write(
        "pipeline.yaml",
        pipeline("path: a, incremental: true", NUMBERED).replace("input: crates", "input: slow") + &slow,
    );
    let mut command = job.write("a", format!("id\n{}", "1\n".repeat(1500))).command(&[
        "run",
        "pipeline.yaml",
        "--threads",
        "1",
    ]);
    let mut child = command.env("CLINKER_BLOCK_BYTES", "200").spawn().unwrap();
    child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    job.write("a", format!("id\n{}", "2\n".repeat(1501)));
    ends(Outcome::wait(child), 4, &["E406"]);
    assert!(!job.path(STATE).exists());
}

/// Each state in `tests/golden/state` has loaded `in/a.csv`, and the first two rows of `events`.
#[test]
fn the_states_of_every_release_are_still_read() {
    let files = project_files("tests/golden/state", "");
    let (_, pipeline) = files.iter().find(|(name, _)| name.ends_with("pipeline.yaml")).unwrap();
    let states = Vec::from_iter(files.iter().filter(|(name, _)| name.ends_with(".state")));
    assert!(!states.is_empty());
    for (name, state) in states {
        let job = Job::new();
        job.write("pipeline.yaml", pipeline)
            .write(STATE, state)
            .write("in/a.csv", "id\n1\n")
            .write("in/b.csv", "id\n2\n");
        let rows = "create table events as select 1 as id, 'x' as day, 0.5 as kg, null as note, x'00' as tag \
                    union all select 2, 'y', 1.5, null, x'01' union all select 3, 'y', 1.5, null, x'01'";
        sqlite_rows(&job.path("app.db"), rows).unwrap();
        ends(run(&job, &[]), 0, &[]);
        let written = job.files();
        assert_eq!(written["crates_000002.csv"], b"id\n2\n", "{name}");
        assert_eq!(written["events_000002.csv"], b"id\n3\n", "{name}");
    }
}
