//! On random pipelines, a preview, a test and `--analyze` say what a real run does, and write nothing of their own.

use fastrand::Rng;
use serde_json::Value;

use crate::job::{Job, check_all};
use crate::pipelines::{self, NODES};

const ERRORS: &str = "{ strategy: continue, dlq: { path: rejected.csv } }";
const SINKS: &[&str] = &[
    "type: json, path: IT.ndjson, options: { format: ndjson }, preserve_nulls: true",
    "type: json, path: IT.ndjson, options: { format: ndjson }, preserve_nulls: true, sort_order: [tag, value]",
];

/// Calls `problems` with each of some random jobs, and with what a run of a copy of it has left.
fn with_random_jobs(problems: impl Fn(&Job, &pipelines::Aftermath, &mut Rng) -> Vec<String> + Sync) {
    let seeds = Vec::from_iter((0..24).map(|seed| (format!("seed {seed}"), seed)));
    check_all(&seeds, |&seed| {
        let (mut rng, job) = (Rng::with_seed(seed), Job::new());
        let mut files = pipelines::files(&mut rng, ERRORS, NODES, SINKS);
        // A test gives each source one file.
        files.retain(|(name, _)| name != "a2.in");
        files.iter().for_each(|(name, text)| _ = job.write(name, text));
        let mut found = problems(&job, &pipelines::run(&files, |_| ()), &mut rng);
        found.extend(
            job.files().into_keys().filter(|name| !name.ends_with(".in") && !name.ends_with(".yaml")),
        );
        found.into_iter().map(|problem| format!("{problem}\n{}", files[0].1)).collect()
    });
}

#[test]
fn a_preview_is_the_start_of_the_output() {
    with_random_jobs(|job, real, rng| {
        let (count, least) = (rng.choice([1, 7, 10_000]).unwrap(), rng.i64(-50..100).max(0));
        let condition = format!("(id ?? 0) >= {least}");
        let mut command = job.command(&["preview", "pipeline.yaml", "--node", "out0", "--format", "json"]);
        command.args(["-n", &count.to_string(), "--where", &condition]).env("CLINKER_BLOCK_BYTES", "300");
        let shown = crate::job::Outcome::of(&mut command);
        let meets =
            |line: &&str| serde_json::from_str::<Value>(line).unwrap()["id"].as_i64().unwrap_or(0) >= least;
        let expected = String::from_iter(real["out0.ndjson"].split_inclusive('\n').filter(meets).take(count));
        let problem = || format!("{}{}is not\n{expected}", shown.stderr, shown.stdout);
        Vec::from_iter((shown.exit != Some(0) || shown.stdout != expected).then(problem))
    });
}

#[test]
fn a_test_finds_the_rows_and_failures_of_a_run_and_passes_once_updated() {
    with_random_jobs(|job, real, _| {
        let failures = vec!["{}"; real.get("rejected.csv").map_or(0, |text| text.lines().count().max(1) - 1)];
        let test = format!(
            "tests:
  - name: t
    given: {{ a: {{ file: a1.in }}, b: {{ file: b1.in }} }}
    dead_letters: [{}]
",
            failures.join(", ")
        );
        let report = |test: &str, flags: &[&str]| {
            if !test.is_empty() {
                job.write("pipeline.test.yaml", test);
            }
            let outcome = job.run(&[&["test", "--format", "json"], flags].concat());
            serde_json::from_str::<Value>(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
        };
        let mut problems = Vec::new();
        let whole = report(&test, &[]);
        problems.extend((whole["passed"] != 1).then(|| format!("the dead letters differ: {whole}")));

        // Fewer nodes run for one sink, so there may be fewer failures.
        let expecting = |failures: usize| {
            let (start, _) = test.split_once("dead_letters").unwrap();
            format!(
                "{start}dead_letters: [{}]\n    expect: {{ out0: [] }}\n",
                vec!["{}"; failures].join(", ")
            )
        };
        let first = report(&expecting(0), &[]);
        let (rows, failures): (Vec<_>, Vec<_>) = first["tests"][0]["differences"]
            .as_array()
            .unwrap()
            .iter()
            .partition(|each| each["node"] == "out0");
        let written = real["out0.ndjson"].lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        problems
            .extend((!written.eq(rows.iter().map(|row| row["actual"].clone()))).then(|| first.to_string()));
        report(&expecting(failures.len()), &["--update"]);
        let last = report("", &[]);
        problems.extend((last["tests"][0]["status"] != "ok").then(|| format!("after --update: {last}")));
        problems
    });
}

#[test]
fn analyze_changes_no_output_and_counts_what_is_written() {
    let seeds = Vec::from_iter((0..16).map(|seed| (format!("seed {seed}"), seed)));
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let (files, limit) =
            (pipelines::files(&mut rng, ERRORS, NODES, SINKS), rng.choice(["1K", "1G"]).unwrap());
        let plain = pipelines::run(&files, |_| ());
        let mut analyzed = pipelines::run(&files, |run| _ = run.args(["--analyze", "--memory-limit", limit]));
        let stderr = format!("\n{}", analyzed["stderr"]);
        let (before, table) = stderr.rsplit_once("\nnode ").unwrap();
        analyzed.insert("stderr".to_owned(), before.trim_start().to_owned());
        let rows = Vec::from_iter(table.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace())));
        let number = |row: &Vec<&str>, index: usize| row[index].parse::<usize>().unwrap();
        let lines = |name: &str| plain.get(name).map_or(0, |text| text.lines().count());
        let counted = (
            rows.iter().find(|row| row[0] == "out0").map(|row| number(row, 2)),
            rows.iter().map(|row| number(row, 3)).sum::<usize>(),
        );
        let mut problems = pipelines::difference(&plain, &analyzed, &files[0].1);
        let is_right = counted == (Some(lines("out0.ndjson")), lines("rejected.csv").max(1) - 1);
        problems.extend((!is_right).then(|| format!("{stderr}\n{}", files[0].1)));
        problems
    });
}
