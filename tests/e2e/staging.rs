//! Staged inputs: the copies, their reuse and removal, and runs that share a folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command};
use std::time::{Duration, SystemTime};

use crate::job::{Job, Outcome};

const RUN: [&str; 2] = ["run", "pipeline.yaml"];

/// The source `gate` is read before the staged `rows`, so a pipe there holds a run just after its staging.
const PIPELINE: &str = "
pipeline: { name: p, vars: { out: out } }
error_handling: { strategy: continue, dlq: { path: dead.csv } }
nodes:
  - { type: source, name: gate, config: { type: csv, path: gate.txt, schema: [{ name: n, type: int }] } }
  - { type: source, name: rows, config: { type: csv, glob: 'in/*', schema: [{ name: n, type: int }] } }
  - { type: merge, name: all, inputs: [gate, rows] }
  - type: transform
    name: marked
    input: all
    config: { cxl: \"emit file = $source.file\\nemit size = $source.size\\nemit year = $source.modified.year()\" }
  - { type: sink, name: out, input: marked, config: { type: csv, path: '{vars.out}.csv', include_header: false } }
";

fn job(keys: &str) -> Job {
    let job = Job::new();
    job.write("pipeline.yaml", PIPELINE).write("gate.txt", "n\n").folder("copies");
    configure(&job, keys);
    deliver(&job, "n\n1\n", 0);
    job
}

fn configure(job: &Job, keys: &str) {
    job.write(
        "clinker.toml",
        format!("[storage.staging]\nenabled = true\ndir = 'copies'\npatterns = ['in/*']\n{keys}"),
    );
}

/// Writes the input, as last modified this many seconds into 1970.
fn deliver(job: &Job, text: &str, seconds: u64) {
    let file = File::open(job.write("in/day.1.csv", text).path("in/day.1.csv")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

/// All that is in the staging folder.
fn copies(job: &Job) -> Vec<String> {
    let entries = fs::read_dir(job.path("copies")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[track_caller]
fn ends(outcome: Outcome, exit: i32, words: &str) {
    assert!(
        outcome.exit == Some(exit) && outcome.stderr.contains(words),
        "{:?} {}",
        outcome.exit,
        outcome.stderr
    );
}

#[track_caller]
fn assert_reads(job: &Job, n: &str) {
    ends(job.run(&RUN), 0, "");
    assert_eq!(String::from_utf8_lossy(&job.files()["out.csv"]), format!("{n},in/day.1.csv,4,1970\n"));
}

/// Starts a run that writes `held.csv`, and returns once it has staged its input and waits at the gate.
fn hold(job: &Job) -> (Child, File) {
    assert!(Command::new("mkfifo").arg(job.path("pipe")).status().unwrap().success());
    let child =
        job.command(&[&RUN[..], &["--input", "gate=pipe", "--var", "out=held"]].concat()).spawn().unwrap();
    (child, File::options().write(true).open(job.path("pipe")).unwrap())
}

#[test]
fn a_copy_changes_no_output_and_stays_only_as_evidence() {
    let job = job("");
    assert_reads(&job, "1");
    assert_eq!(copies(&job), [""; 0]);

    deliver(&job, "n\nx\n", 0);
    ends(job.run(&RUN), 2, "");
    let [name] = &copies(&job)[..] else { panic!("{:?}", copies(&job)) };
    let copy = job.path(&format!("copies/{name}"));
    assert!(name.ends_with(".1.csv") && copy.metadata().unwrap().mode() & 0o777 == 0o600);
    assert_eq!(fs::read(copy).unwrap(), b"n\nx\n");
    assert!(String::from_utf8_lossy(&job.files()["dead.csv"]).contains(",in/day.1.csv,"));

    configure(&job, "cleanup = 'always'");
    ends(job.run(&RUN), 2, "");
    assert_eq!(copies(&job), [""; 0]);
}

#[test]
fn an_earlier_copy_is_replaced_reused_or_refused() {
    let job = job("cleanup = 'never'");
    assert_reads(&job, "1");
    deliver(&job, "n\n2\n", 0);
    configure(&job, "cleanup = 'never'\non_existing = 'reuse'\ndisk_cap_bytes = 3");
    assert_reads(&job, "1");
    deliver(&job, "n\n2\n", 1);
    ends(job.run(&RUN), 1, "E336");
    configure(&job, "cleanup = 'never'\non_existing = 'error'");
    ends(job.run(&RUN), 1, "E337");
    configure(&job, "cleanup = 'never'\non_existing = 'reuse'\nverify = 'none'");
    assert_reads(&job, "2");
    deliver(&job, "n\n3\n", 1);
    configure(&job, "cleanup = 'never'");
    assert_reads(&job, "3");
    assert_eq!(copies(&job).len(), 1);
}

#[test]
fn a_run_keeps_its_bytes_while_another_replaces_and_deletes_the_copy() {
    let job = job("on_existing = 'error'");
    let (held, mut gate) = hold(&job);
    deliver(&job, "n\n2\n", 1);
    assert_reads(&job, "2");
    fs::remove_file(job.path("in/day.1.csv")).unwrap();
    gate.write_all(b"n\n").unwrap();
    drop(gate);
    ends(Outcome::wait(held), 0, "");
    assert_eq!((&job.files()["held.csv"][..], copies(&job).len()), (&b"1,in/day.1.csv,4,1970\n"[..], 0));
}

#[test]
fn the_next_run_clears_away_a_killed_one() {
    let job = job("");
    let (mut held, _gate) = hold(&job);
    held.kill().and_then(|()| held.wait()).unwrap();
    assert!(copies(&job).len() > 1);
    assert_reads(&job, "1");
    assert_eq!(copies(&job), [""; 0]);
}

#[test]
fn a_pattern_matches_a_name_a_relative_path_or_an_absolute_one() {
    let job = job("");
    let root = job.path("").canonicalize().unwrap().display().to_string();
    for (pattern, is_staged) in [
        ("*.csv", true),
        ("in/day.?.csv", true),
        (&format!("{root}/**"), true),
        (&format!("{root}/*"), false),
        ("i*v", false),
    ] {
        let staging = format!("enabled = true, dir = 'copies', patterns = ['{pattern}'], disk_cap_bytes = 3");
        job.write("clinker.toml", format!("storage.staging = {{ {staging} }}"));
        assert_eq!(job.run(&RUN).stderr.contains("E336"), is_staged, "{pattern}");
        let explained = job.run(&[&RUN[..], &["--explain"]].concat()).stdout;
        assert_eq!(explained.contains("rows: staged"), is_staged, "{pattern}");
        ends(job.run(&[&RUN[..], &["--dry-run", "-n", "1"]].concat()), 0, "");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_not_as_long_as_it_says_stops_the_run() {
    let job = job("");
    job.write("clinker.toml", "storage.staging = { enabled = true, dir = 'copies', patterns = ['version'] }");
    // It has some text, and a size of 0.
    ends(job.run(&[&RUN[..], &["--input", "rows=/proc/version"]].concat()), 4, "E335");
    assert_eq!((copies(&job).len(), job.path("out.csv").exists()), (0, false));
}

#[test]
fn an_increment_stages_only_its_new_files() {
    let job = job("disk_cap_bytes = 4");
    let incremental =
        PIPELINE.replace("glob:", "incremental: true, glob:").replace("{vars.out}", "{increment}");
    job.write("pipeline.yaml", incremental.replace("dead.csv", "'dead_{increment}.csv'"));
    ends(job.run(&RUN), 0, "");
    ends(job.write("in/day.2.csv", "n\n2\n").run(&RUN), 0, "");
    assert!(job.files()["000002.csv"].starts_with(b"2,in/day.2.csv,"));
    ends(job.run(&RUN), 0, "nothing new");
}
