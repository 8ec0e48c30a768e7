//! A rejected file or failed correlation group leaves no trace in the nodes downstream of its failure, and a
//! failure that comes too late for a node loses no valid row in silence.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::job::{Job, Outcome, check_all};

const SOURCE: &str = "
pipeline: { name: withdrawn }
error_handling: { strategy: continue, dlq: { path: dlq.csv } }
nodes:
  - type: source
    name: n0
    config:
      type: csv
      glob: '*.in'
      schema:
        - { name: id, type: int }
        - { name: key, type: int }
        - { name: sku, type: int }
        - { name: qty, type: int }
        - { name: mark, type: int }
      ";

/// The nodes below read `INPUT`, and mix into `mark` what they learn of other rows. This one fails a `qty` of 0.
const CHECK: &str = "type: transform, input: INPUT, config: { cxl: 'filter 60 / qty > 0' }";
const DISTINCT: &str = "type: transform, input: INPUT, config: { cxl: distinct by sku }";
const CULL: &str = "type: cull, input: INPUT, config: { partition_by: [sku], removed_to: rest, \
    rules: [{ name: many, drop_group_when: count(*) > 2 }] }";
const STEPS: &[&[&str]] = &[
    &[DISTINCT],
    &[CULL],
    &["type: transform, input: INPUT, config: { analytic_window: { group_by: [sku] }, \
       cxl: 'emit mark = mark * 31 + $window.count()' }"],
    &[
        "type: transform, input: INPUT, config: { declares: [{ name: NAME, scope: pipeline, type: int, default: 0 }], \
       cxl: \"emit $pipeline.NAME = $pipeline.NAME + id\\nemit mark = mark * 31 + $pipeline.NAME\" }",
    ],
    &["type: reshape, input: INPUT, config: { partition_by: [sku], rules: [\
       { name: a, when: id == 9, mutate: { set: { mark: '1' } } }, { name: b, when: id > 8, mutate: { set: { mark: mark + 1 } } }] }"],
    &[
        "type: envelope, body: INPUT, config: { strategy: concat, footer: { NAME: { n: count() } } }",
        "type: transform, input: INPUT, config: { cxl: 'emit mark = mark * 31 + $doc.INPUT.n' }",
    ],
    &["type: combine, input: { a: INPUT, b: n0 }, config: { where: a.sku == b.sku, on_miss: error, \
       cxl: \"emit id = a.id\\nemit sku = a.sku\\nemit qty = a.qty\\nemit mark = a.mark * 31 + b.id\" }"],
];

struct Row {
    id: usize,
    file: usize,
    key: usize,
    sku: usize,
    /// `x` fails in the source, and `0` in [`CHECK`].
    qty: &'static str,
}

struct Scenario {
    rng: Rng,
    by_file: bool,
    rows: Vec<Row>,
}

struct Written {
    lines: Vec<String>,
    dead_letters: Vec<DeadLetter>,
    stderr: String,
}

#[derive(PartialEq)]
struct DeadLetter {
    id: usize,
    category: String,
    stage: String,
}

const FILES: usize = 6;

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let count = rng.usize(20..50);
        let row = |id| {
            let fails = rng.usize(..25) == 0 || id == count - 1 && rng.bool();
            let qty = if fails { ["0", "0", "x"][rng.usize(..3)] } else { "3" };
            Row { id, file: id * FILES / count, key: rng.usize(..10), sku: rng.usize(..15), qty }
        };
        Self { rows: (0..count).map(row).collect(), by_file: seed.is_multiple_of(2), rng }
    }

    /// The ids of the rows whose file or group has no failing row.
    fn valid(&self, fails: impl Fn(&Row) -> bool) -> BTreeSet<usize> {
        let group = |row: &Row| if self.by_file { row.file } else { row.key };
        let failed: BTreeSet<_> = self.rows.iter().filter(|row| fails(row)).map(group).collect();
        self.rows.iter().filter(|row| !failed.contains(&group(row))).map(|row| row.id).collect()
    }

    /// Runs a chain of `nodes` on the rows that `includes` picks, with random threads, blocks and memory.
    fn run(&mut self, nodes: &[&str], includes: impl Fn(usize) -> bool) -> Written {
        let job = Job::new();
        for file in 0..FILES {
            let rows = self.rows.iter().filter(|row| row.file == file && includes(row.id));
            let lines: String =
                rows.map(|row| format!("{},{},{},{},0\n", row.id, row.key, row.sku, row.qty)).collect();
            job.write(&format!("{file}.in"), format!("id,key,sku,qty,mark\n{lines}"));
        }
        let sink = "type: sink, input: INPUT, config: { type: csv, path: out.csv }";
        let node = |(at, node): (usize, &&str)| {
            format!("\n  - {{ name: NAME, {node} }}")
                .replace("NAME", &format!("n{}", at + 1))
                .replace("INPUT", &format!("n{at}"))
        };
        let nodes: String = nodes.iter().chain([&sink]).enumerate().map(node).collect();
        let grouping = if self.by_file { "dlq_granularity: document" } else { "correlation_key: key" };
        job.write("pipeline.yaml", format!("{SOURCE}{grouping}{nodes}\n"));

        let (threads, limit) = (self.rng.usize(1..5).to_string(), ["1", "64M"][self.rng.usize(..2)]);
        let mut command =
            job.command(&["run", "pipeline.yaml", "--threads", &threads, "--memory-limit", limit]);
        let Outcome { exit, stderr, .. } =
            Outcome::of(command.env("CLINKER_BLOCK_BYTES", self.rng.usize(1..200).to_string()));
        assert!(matches!(exit, Some(0 | 2)), "{nodes}\n{stderr}");
        let files = job.files();
        let bytes = |name| files.get(name).map_or(&[][..], Vec::as_slice);
        Written {
            lines: String::from_utf8_lossy(bytes("out.csv")).lines().skip(1).map(str::to_owned).collect(),
            dead_letters: dead_letters(bytes("dlq.csv")),
            stderr,
        }
    }
}

impl Written {
    fn ids(&self) -> BTreeSet<usize> {
        self.lines.iter().map(|line| line.split(',').next().unwrap().parse().unwrap()).collect()
    }
}

fn dead_letters(file: &[u8]) -> Vec<DeadLetter> {
    let mut reader = csv::Reader::from_reader(file);
    let header = reader.headers().unwrap().clone();
    let entry = |record: csv::StringRecord| {
        let cell = |name| record[header.iter().position(|column| column == name).unwrap()].to_owned();
        DeadLetter {
            id: cell("id").parse().unwrap(),
            category: cell("_cxl_dlq_error_category"),
            stage: cell("_cxl_dlq_stage"),
        }
    };
    reader.into_records().map(Result::unwrap).map(entry).collect()
}

fn seeds(count: u64) -> Vec<(String, u64)> {
    (0..count).map(|seed| (format!("seed {seed}"), seed)).collect()
}

#[test]
fn an_upstream_failure_gives_what_a_run_without_its_rows_gives() {
    check_all(&seeds(60), |&seed| {
        let (mut scenario, mut nodes) = (Scenario::new(seed), vec![CHECK]);
        for _ in 0..scenario.rng.usize(1..4) {
            nodes.extend(STEPS[scenario.rng.usize(..STEPS.len())]);
        }
        let valid = scenario.valid(|row| row.qty != "3");
        let (whole, without) =
            (scenario.run(&nodes, |_| true), scenario.run(&nodes, |id| valid.contains(&id)));
        let differs = whole.lines != without.lines;
        Vec::from_iter(
            differs.then(|| format!("{nodes:#?} give\n{:?}, not\n{:?}", whole.lines, without.lines)),
        )
    });
}

#[test]
fn a_downstream_failure_loses_no_valid_row_in_silence() {
    check_all(&seeds(32), |&seed| {
        let mut scenario = Scenario::new(seed);
        let nodes = [[DISTINCT, CULL][scenario.rng.usize(..2)], CHECK];
        let (whole, again) = (scenario.run(&nodes, |_| true), scenario.run(&nodes, |_| true));
        // A row that the node drops never comes to the check, so the dead letters say which rows failed.
        let ids = |wanted: fn(&DeadLetter) -> bool| -> BTreeSet<usize> {
            whole.dead_letters.iter().filter(|entry| wanted(entry)).map(|entry| entry.id).collect()
        };
        let failed = ids(|entry| entry.category == "type_coercion_failure");
        let displaced = ids(|entry| entry.category == "correlated" && entry.stage.ends_with(":n1"));
        let valid = scenario.valid(|row| failed.contains(&row.id));
        let due = scenario.run(&nodes[..1], |id| valid.contains(&id)).ids();
        let is_late = whole.dead_letters.iter().any(|entry| entry.stage == "transform:n2");
        let problems = [
            (!due.is_subset(&(&whole.ids() | &displaced)), "a valid row is missing"),
            (
                !displaced.is_subset(&(&valid - &whole.ids())),
                "a withdrawn or written row is listed as displaced",
            ),
            (whole.stderr.contains("`n1` had already used") != is_late, "the warning is wrong"),
            (whole.lines != again.lines || whole.dead_letters != again.dead_letters, "two runs differ"),
        ];
        problems.into_iter().filter(|(found, _)| *found).map(|(_, problem)| problem.to_owned()).collect()
    });
}
