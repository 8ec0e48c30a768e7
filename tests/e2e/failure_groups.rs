//! Correlation groups and whole files fail as a plain model says, at any thread count, block size and memory limit.

use fastrand::Rng;

use crate::job::{Job, Outcome, check_all};

/// A `qty` of 0 fails on one branch only, and one that is no number fails in the source.
const PIPELINE: &str = "
pipeline: { name: groups }
error_handling: { strategy: continue, max_group_buffer: 12, dlq: { path: dlq.csv } }
nodes:
  - type: source
    name: rows
    config:
      type: csv
      glob: '*.in'
      schema: [{ name: id, type: int }, { name: key, type: string }, { name: qty, type: int }]
      GROUPING
  - { type: sink, name: raw, input: rows, config: { type: csv, path: raw.csv, mapping: [id], include_unmapped: false } }
  - { type: transform, name: check, input: rows, config: { cxl: emit per = 60 / qty } }
  - { type: sink, name: checked, input: check, config: { type: csv, path: checked.csv, mapping: [id], include_unmapped: false } }
  - { type: aggregate, name: total, input: rows, config: { group_by: [], scope: all, cxl: emit id = count() } }
  - { type: sink, name: totals, input: total, config: { type: csv, path: total.csv } }
";

struct Row {
    id: usize,
    file: usize,
    key: String,
    qty: &'static str,
}

impl Row {
    fn fails(&self) -> bool {
        matches!(self.qty, "0" | "x")
    }
}

/// The rows written, how many are counted, and each dead letter's id and category.
type Expected = (Vec<usize>, usize, Vec<(usize, String)>);

fn rows(rng: &mut Rng) -> Vec<Row> {
    let (count, keys, mut file) = (rng.usize(1..200), rng.usize(1..40), 0);
    let row = |id| {
        file += usize::from(rng.usize(..15) == 0);
        let key = Some(rng.usize(..=keys)).filter(|&key| key > 0).map(|key| format!("k{key:02}"));
        Row { id, file, key: key.unwrap_or_default(), qty: ["0", "x"].get(rng.usize(..40)).unwrap_or(&"3") }
    };
    (1..=count).map(row).collect()
}

fn entry(row: &Row, category: &str) -> (usize, String) {
    (row.id, category.to_owned())
}

fn by_group(rows: &[Row]) -> Expected {
    let mut sorted: Vec<&Row> = rows.iter().collect();
    sorted.sort_by_key(|row| (row.key.is_empty(), &row.key));
    let (mut written, mut entries) = (Vec::new(), Vec::new());
    for group in sorted.chunk_by(|a, b| a.key == b.key && !a.key.is_empty()) {
        let (failed, valid): (Vec<&Row>, Vec<&Row>) = group.iter().partition(|row| row.fails());
        if failed.is_empty() && group.len() <= 12 {
            written.extend(group.iter().map(|row| row.id));
            continue;
        }
        entries.extend(failed.iter().map(|row| entry(row, "type_coercion_failure")));
        let category = |at| if at == 0 && failed.is_empty() { "group_size_exceeded" } else { "correlated" };
        entries.extend(valid.iter().enumerate().map(|(at, row)| entry(row, category(at))));
    }
    (written, rows.iter().filter(|row| !row.fails()).count(), entries)
}

fn by_file(rows: &[Row]) -> Expected {
    let (mut written, mut entries) = (Vec::new(), Vec::new());
    for file in rows.chunk_by(|a, b| a.file == b.file) {
        if !file.iter().any(Row::fails) {
            written.extend(file.iter().map(|row| row.id));
            continue;
        }
        let listed =
            ["x", "0", "3"].into_iter().flat_map(|qty| file.iter().filter(move |row| row.qty == qty));
        let category = |at| if at == 0 { "type_coercion_failure" } else { "document_rejected" };
        entries.extend(listed.enumerate().map(|(at, row)| entry(row, category(at))));
    }
    (written.clone(), written.len(), entries)
}

fn check(grouping: &str, model: fn(&[Row]) -> Expected) {
    let seeds: Vec<_> = (0..25).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let (mut rng, job) = (Rng::with_seed(seed), Job::new());
        let rows = rows(&mut rng);
        for file in rows.chunk_by(|a, b| a.file == b.file) {
            let lines: String =
                file.iter().map(|row| format!("{},{},{}\n", row.id, row.key, row.qty)).collect();
            job.write(&format!("{:03}.in", file[0].file), format!("id,key,qty\n{lines}"));
        }
        job.write("pipeline.yaml", PIPELINE.replace("GROUPING", grouping));
        let (threads, limit) = (rng.usize(1..5).to_string(), ["1", "64M"][rng.usize(..2)]);
        let mut command =
            job.command(&["run", "pipeline.yaml", "--threads", &threads, "--memory-limit", limit]);
        let outcome = Outcome::of(command.env("CLINKER_BLOCK_BYTES", rng.usize(1..400).to_string()));

        let files = job.files();
        let records = |name: &str| {
            let bytes = files.get(name).map_or(&[][..], Vec::as_slice);
            csv::Reader::from_reader(bytes).into_records().map(Result::unwrap)
        };
        let ids = |name| records(name).map(|record| record[0].parse().unwrap()).collect::<Vec<usize>>();
        // A dead letter counts rows within its file.
        let id = |record: &csv::StringRecord| {
            let first = rows.iter().find(|row| record[2].ends_with(&format!("{:03}.in", row.file))).unwrap();
            first.id + record[4].parse::<usize>().unwrap() - 1
        };
        let entries = records("dlq.csv").map(|record| (id(&record), record[7].to_owned()));
        let (actual, expected) =
            ((ids("raw.csv"), ids("total.csv").iter().sum(), entries.collect()), model(&rows));
        let is_right = actual == expected && ids("checked.csv") == expected.0;
        Vec::from_iter(
            (!is_right).then(|| format!("{actual:?}\n    is not {expected:?}\n{}", outcome.stderr)),
        )
    });
}

#[test]
fn correlation_groups_fail_whole() {
    check("correlation_key: key", by_group);
}

#[test]
fn files_fail_whole() {
    check("dlq_granularity: document", by_file);
}
