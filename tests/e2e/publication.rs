//! Publication by real processes: signals, races, crashes and resource limits.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use crate::job::{Job, Outcome, PATIENCE};

const RUN: [&str; 2] = ["run", "pipeline.yaml"];

/// Copies the file `$INPUT` to a sink with the given keys.
fn job(sink: &str) -> Job {
    job_reading("path: ${INPUT:-in.csv}", sink)
}

fn job_reading(source: &str, sink: &str) -> Job {
    let job = Job::new();
    let pipeline = format!(
        "pipeline: {{ name: copy }}
error_handling: {{ strategy: continue, dlq: {{ path: ${{DLQ:-dlq.csv}} }} }}
nodes:
  - {{ type: source, name: rows, config: {{ type: csv, {source}, schema: [{{ name: id, type: int }}] }} }}
  - {{ type: sink, name: out, input: rows, config: {{ type: csv, {sink} }} }}
"
    );
    job.write("pipeline.yaml", pipeline).write("in.csv", "id\n1\n").folder("out");
    job
}

/// The name and text of each file in `out/`.
fn outputs(job: &Job) -> Vec<(String, String)> {
    let files = job.files().into_iter();
    files
        .filter_map(|(name, bytes)| {
            Some((name.strip_prefix("out/")?.into(), String::from_utf8(bytes).unwrap()))
        })
        .collect()
}

#[track_caller]
fn assert_outputs(job: &Job, expected: &[(&str, &str)]) {
    let expected: Vec<_> = expected.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())).collect();
    assert_eq!(outputs(job), expected);
}

#[track_caller]
fn assert_ends(outcome: &Outcome, exit: i32, words: &str) {
    assert!(
        outcome.exit == Some(exit) && outcome.stderr.contains(words),
        "{:?}: {}",
        outcome.exit,
        outcome.stderr
    );
}

/// A run that has staged its outputs and waits for its input, a pipe.
pub struct Waiting {
    child: Child,
    input: File,
}

impl Waiting {
    pub fn start(job: &Job, args: &[&str]) -> Self {
        assert!(Command::new("mkfifo").arg(job.path("pipe")).status().unwrap().success());
        let child = job.command(args).env("INPUT", "pipe").spawn().unwrap();
        // Opening returns once the run has opened the other end, and never if the run has failed.
        let (pipe, (sender, opened)) = (job.path("pipe"), mpsc::channel());
        thread::spawn(move || sender.send(File::options().write(true).open(pipe).unwrap()).is_ok());
        match opened.recv_timeout(PATIENCE) {
            Ok(input) => Self { child, input },
            Err(_) => panic!("{}", Outcome::wait(child).stderr),
        }
    }

    fn feed(mut self, text: &str) -> Outcome {
        self.input.write_all(text.as_bytes()).unwrap();
        drop(self.input);
        Outcome::wait(self.child)
    }

    /// The pipe stays open, so only the signal can end the run.
    pub fn signal(self, name: &str) -> Outcome {
        signal(&self.child, name);
        Outcome::wait(self.child)
    }
}

fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success()
    );
}

/// Runs with `ulimit LIMIT`, which lowers the hard limit too.
fn run_limited(job: &Job, limit: &str) -> Outcome {
    run_in_shell(job, &format!("ulimit {limit} && exec \"$@\""))
}

/// In `script`, `"$@"` is the usual command line.
pub fn run_in_shell(job: &Job, script: &str) -> Outcome {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh", env!("CARGO_BIN_EXE_clinker")]).args(RUN);
    Outcome::of(command.current_dir(job.path("")).stdout(Stdio::piped()).stderr(Stdio::piped()))
}

fn numbers(count: usize) -> String {
    (1..=count).fold("id\n".to_owned(), |text, number| text + &format!("{number}\n"))
}

#[test]
fn a_new_file_is_its_owners_alone() {
    let job = job("path: out/a.csv, write_meta: true");
    job.write("out/a.csv", "old");
    assert_ends(&job.run(&RUN), 0, "");
    for name in ["out/a.csv", "out/a.csv.meta.json"] {
        assert_eq!(fs::metadata(job.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_signal_leaves_the_old_file_and_nothing_else() {
    for name in ["INT", "TERM"] {
        let job = job("path: out/a.csv");
        job.write("out/a.csv", "old");
        assert_ends(&Waiting::start(&job, &RUN).signal(name), 130, "interrupted");
        assert_outputs(&job, &[("a.csv", "old")]);
    }
}

#[test]
fn a_signal_ends_a_run_whose_standard_output_is_not_read() {
    let job = job("path: \"-\"");
    let mut child = job.write("in.csv", numbers(100_000)).command(&RUN).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal(&child, "TERM");
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn a_retry_clears_away_a_killed_run() {
    let job = job("path: out/a.csv");
    job.write("out/a.csv", "old");
    let killed = Waiting::start(&job, &RUN);
    let partial = format!(".clinker-a.csv-{}-0.partial", killed.child.id());
    assert_eq!(killed.signal("KILL").exit, None);
    let names: Vec<_> = outputs(&job).into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, [&partial, ".clinker-a.csv.reservation", "a.csv"]);

    let reservation = File::options().write(true).open(job.path("out/.clinker-a.csv.reservation")).unwrap();
    reservation.set_modified(SystemTime::now() - Duration::from_secs(6)).unwrap();
    assert_ends(&job.run(&RUN), 0, "");
    assert_outputs(&job, &[("a.csv", "id\n1\n")]);
}

#[test]
fn a_second_run_meets_the_first_under_each_policy() {
    let first = ("a.csv", "id\n2\n");
    for (policy, exit, files) in [
        ("overwrite", 4, vec![first]),
        ("error", 1, vec![first]),
        ("unique_suffix", 0, vec![("a-1.csv", "id\n1\n"), first]),
    ] {
        let job = job(&format!("path: out/a.csv, if_exists: {policy}"));
        let waiting = Waiting::start(&job, &RUN);
        let owner = if exit == 0 { String::new() } else { format!("process {}", waiting.child.id()) };
        assert_ends(&job.run(&RUN), exit, &owner);
        assert_ends(&waiting.feed(first.1), 0, "");
        assert_outputs(&job, &files);
    }
}

#[test]
fn a_file_that_cannot_grow_leaves_the_old_one() {
    let job = job("path: out/a.csv");
    job.write("in.csv", numbers(50_000)).write("out/a.csv", "old");
    assert_ends(&run_limited(&job, "-f 16"), 4, "cannot write `out/a.csv`");
    assert_outputs(&job, &[("a.csv", "old")]);
}

#[test]
fn five_thousand_inputs_fan_out_within_256_descriptors() {
    let job = job_reading("glob: in/*.csv", "path: \"out/{source_file}.csv\"");
    for number in 0..5000 {
        job.write(&format!("in/{number}.csv"), format!("id\n{number}\n"));
    }
    assert_ends(&run_limited(&job, "-n 256"), 0, "");
    let outputs = outputs(&job);
    assert_eq!(outputs.len(), 5000);
    assert!(outputs.iter().all(|(name, text)| *text == format!("id\n{}\n", name.trim_end_matches(".csv"))));
}

#[test]
fn segments_and_their_sidecars_stay_within_64_descriptors() {
    let job = job("path: out/a.csv, write_meta: true, split: { max_records: 1 }");
    job.write("in.csv", numbers(500));
    assert_ends(&run_limited(&job, "-n 64"), 0, "");
    assert_eq!(outputs(&job).len(), 1000);
    assert_ends(&run_limited(&job, "-n 12"), 4, "hard limit on open files");
    assert_eq!(outputs(&job).len(), 1000);
}

#[test]
fn paths_from_the_environment_are_checked_when_the_run_starts() {
    let job = job("path: ${OUT}");
    std::os::unix::fs::symlink("..", job.path("up")).unwrap();
    let before = job.files();
    for (out, dlq, words) in [
        ("../a.csv", "dlq.csv", "E-SEC-001"),
        ("up/a.csv", "dlq.csv", "E-SEC-001"),
        ("a.csv", "../dlq.csv", "E-SEC-001"),
        ("out/a.csv", "./out/a.csv", "E322"),
        ("a.csv", "missing/dlq.csv", "`missing`"),
        ("out", "dlq.csv", "names a directory"),
    ] {
        assert_ends(&Outcome::of(job.command(&RUN).envs([("OUT", out), ("DLQ", dlq)])), 1, words);
        assert_eq!(job.files(), before);
    }
}

/// With `TMPDIR` on a volume that ignores case, this takes the other branch.
#[test]
fn the_volume_decides_whether_two_spellings_collide() {
    let job = job("path: ${OUT}");
    for (out, dlq) in [("Ärger.csv", "ärger.csv"), ("straße.csv", "strasse.csv"), ("é.csv", "e\u{301}.csv")]
    {
        let are_one = job.write(&format!("probe/{out}"), "").path("probe").join(dlq).exists();
        let outcome = Outcome::of(job.command(&RUN).envs([("OUT", out), ("DLQ", dlq)]));
        assert_ends(&outcome, are_one.into(), if are_one { "E322" } else { "" });
    }
}

/// Each kill is aimed by the folder, not the clock: it comes when the run has made so many changes there.
#[test]
fn after_a_kill_at_any_moment_each_file_is_the_old_or_the_new_one() {
    const FILES: usize = 6;
    let job = job("path: out/part.csv, split: { max_records: 300 }");
    let text = |round: usize, file: usize| {
        (0..300)
            .fold("id\n".to_owned(), |text, row| text + &format!("{}\n", round * 10_000 + file * 300 + row))
    };
    let names =
        || fs::read_dir(job.path("out")).unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>();
    let mut rng = fastrand::Rng::with_seed(11);
    for round in 0..=200 {
        job.write("in.csv", (0..FILES).fold("id\n".to_owned(), |all, file| all + &text(round, file)[3..]));
        if round > 0 {
            let (mut child, mut seen, mut changes) =
                (job.command(&RUN).spawn().unwrap(), names(), rng.usize(..4 * FILES));
            while changes > 0 && child.try_wait().unwrap().is_none() {
                let now = names();
                changes = changes.saturating_sub(now.len().abs_diff(std::mem::replace(&mut seen, now).len()));
            }
            child.kill().unwrap();
            child.wait().unwrap();
            // A reservation is reclaimed only once it is some seconds old.
            for entry in fs::read_dir(job.path("out")).unwrap() {
                File::open(entry.unwrap().path()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            }
            let finals: Vec<_> =
                outputs(&job).into_iter().filter(|(name, _)| !name.starts_with('.')).collect();
            assert_eq!(finals.len(), FILES);
            for (file, (name, found)) in finals.iter().enumerate() {
                assert!(
                    *found == text(round, file) || *found == text(round - 1, file),
                    "{name} in round {round}"
                );
            }
        }
        assert_ends(&job.run(&RUN), 0, "");
        assert!(
            outputs(&job).into_iter().map(|(_, text)| text).eq((0..FILES).map(|file| text(round, file))),
            "{:?}",
            names()
        );
    }
}

#[test]
fn a_preview_that_cannot_grow_leaves_the_old_file() {
    let job = job("path: out.csv");
    job.write("in.csv", numbers(5000)).write("out/seen", "old");
    let outcome =
        run_in_shell(&job, r#"ulimit -f 1 && exec "$@" --dry-run -n 5000 --dry-run-output out/seen"#);
    assert_ends(&outcome, 4, "out/seen");
    assert_outputs(&job, &[("seen", "old")]);
}

#[test]
#[cfg(target_os = "linux")]
fn records_for_a_closed_standard_output_fail_the_run() {
    assert_ends(&run_in_shell(&job("path: '-'"), r#"exec "$@" >&-"#), 4, "standard output");
    assert_ends(&run_in_shell(&job("path: '-'"), r#"exec "$@" 1<>/dev/null"#), 0, "");
    assert_ends(&run_in_shell(&job("path: out/a.csv"), r#"exec "$@" >&-"#), 0, "");
}

#[test]
fn a_hard_link_counts_as_the_file_itself() {
    let job = job("path: out/a.csv");
    fs::hard_link(job.path("in.csv"), job.path("events")).unwrap();
    assert_ends(&job.run(&["run", "pipeline.yaml", "--lineage-events", "out/../events"]), 1, "source `rows`");
    assert_eq!(job.files()["in.csv"], b"id\n1\n");
}

#[test]
fn a_fix_replaces_the_file_behind_a_link_and_keeps_its_mode() {
    let job = job("path: out/a.csv");
    let (path, sound) = (job.path("pipeline.yaml"), job.files().remove("pipeline.yaml").unwrap());
    let broken = String::from_utf8_lossy(&sound).replace("type: sink", "type: output");
    job.write("pipeline.yaml", &broken);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("pipeline.yaml", job.path("link.yaml")).unwrap();
    let old = File::open(&path).unwrap();
    assert_ends(&job.run(&["check", "--fix", "link.yaml"]), 0, "fixed 1");
    assert_eq!(
        (fs::read(&path).unwrap(), path.metadata().unwrap().permissions().mode() & 0o777),
        (sound, 0o640)
    );
    assert_eq!(std::io::read_to_string(old).unwrap(), broken);
}

#[test]
fn a_rejected_file_leaves_no_segment_of_an_earlier_run() {
    let pipeline = r#"
pipeline: { name: job }
error_handling: { strategy: continue, dlq: { path: rejected.csv } }
nodes:
  - { type: source, name: rows, config: { type: csv, glob: "in/*.csv", dlq_granularity: document, schema: [{ name: a, type: int }] } }
  - { type: sink, name: out, input: rows, config: { type: csv, path: "out-{source_file}.csv", split: { max_records: 1 } } }
"#;
    let job = Job::new();
    job.folder("in")
        .write("pipeline.yaml", pipeline)
        .write("in/a.csv", "a\n1\n2\n")
        .write("in/b.csv", "a\n3\n");
    assert_eq!(job.run(&["run", "pipeline.yaml"]).exit, Some(0));
    assert_eq!(job.write("in/a.csv", "a\n1\nx\n").run(&["run", "pipeline.yaml"]).exit, Some(2));
    let segments: Vec<_> = job.files().into_keys().filter(|name| name.starts_with("out-")).collect();
    assert_eq!(segments, ["out-b_0001.csv"]);
}
