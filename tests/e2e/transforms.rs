//! Random programs write the same bytes, and report the same first error, at any block size and thread count.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::job::{Job, Outcome, check_all};

/// In these, `INT`, `TEXT` and `TEST` stand for random expressions.
const STATEMENTS: [&str; 11] = [
    "emit a = INT",
    "emit b = TEXT",
    "emit n = INT",
    "emit extra = TEST",
    "emit c = price * (INT)",
    "filter TEST or id % 3 > 0",
    "let key = INT + id % 50 distinct by key",
    "emit $pipeline.total = INT",
    "emit $pipeline.total = $pipeline.total + (INT ?? 1) emit running = $pipeline.total",
    "emit each part in s.split(\" \") outer { emit part = part emit d = INT }",
    "trace info if id % 40 == 0 TEXT",
];
const INTS: [&str; 9] = [
    "n",
    "id",
    "3",
    "s.length()",
    "(INT + INT)",
    "(INT / INT)",
    "(INT ?? INT)",
    "(if TEST then INT else INT)",
    "s.left(1).try_int()",
];
const TEXTS: [&str; 6] = [
    "s",
    "\"a\"",
    "TEXT.upper()",
    "(TEXT + TEXT)",
    "INT.to_string()",
    "s.split(\" \").map(it => INT).join(\"+\")",
];
const TESTS: [&str; 6] =
    ["(n > 1)", "s.matches(\"^[a-c]\")", "(INT < INT)", "(TEXT == TEXT)", "(TEST and TEST)", "(not TEST)"];

#[test]
fn block_size_and_threads_change_nothing() {
    let seeds: Vec<_> = (0..40).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let (pipeline, input) = (pipeline(&mut rng), input(&mut rng));
        let expected = run(&pipeline, &input, 1 << 20, 1);
        assert!(matches!(expected.exit, Some(0 | 2 | 3)), "{pipeline}\n{expected:?}");
        let others = [(rng.usize(64..256), 4), (rng.usize(256..2048), 2)];
        let differing =
            others.into_iter().filter(|&(block, threads)| run(&pipeline, &input, block, threads) != expected);
        differing
            .map(|(block, threads)| format!("blocks of {block}, {threads} threads:\n{pipeline}"))
            .collect()
    });
}

#[derive(Debug, PartialEq)]
struct Observed {
    exit: Option<i32>,
    stderr: String,
    outputs: BTreeMap<String, String>,
}

fn run(pipeline: &str, input: &str, block: usize, threads: usize) -> Observed {
    let job = Job::new();
    job.write("pipeline.yaml", pipeline).write("in.csv", input);
    let mut command = job.command(&["run", "pipeline.yaml", "--threads", &threads.to_string()]);
    let Outcome { exit, stderr, .. } = Outcome::of(command.env("CLINKER_BLOCK_BYTES", block.to_string()));
    let comparable = |(name, bytes): (String, Vec<u8>)| {
        // A dead letter starts with its id and its time.
        let free_cells = if name == "rejected.csv" { 2 } else { 0 };
        let text = String::from_utf8(bytes).unwrap();
        (name, text.split_inclusive('\n').flat_map(|line| line.splitn(free_cells + 1, ',').last()).collect())
    };
    Observed { exit, stderr, outputs: job.files().into_iter().map(comparable).collect() }
}

fn pipeline(rng: &mut Rng) -> String {
    let mut cxl = String::new();
    for _ in 0..rng.usize(2..6) {
        let statement = STATEMENTS[rng.usize(..STATEMENTS.len())];
        cxl += &format!("        {}\n", expand(statement, rng, 3));
    }
    let strategy = if rng.u8(..4) == 0 { "fail_fast" } else { "continue" };
    let branch = expand("TEST", rng, 1);
    format!(
        "pipeline: {{ name: random }}
error_handling: {{ strategy: {strategy}, dlq: {{ path: rejected.csv }} }}
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: in.csv
      schema:
        - {{ name: id, type: int }}
        - {{ name: n, type: {{ nullable: int }} }}
        - {{ name: price, type: decimal }}
        - {{ name: s, type: string }}
  - type: transform
    name: program
    input: rows
    config:
      declares: [{{ name: total, scope: pipeline, type: int, default: 0 }}]
      validations:
        - {{ field: id, check: id != 177 }}
        - {{ check: id % 7 > 0, severity: warn }}
      log: [{{ name: progress, level: info, when: per_record, every: 30, message: at, fields: [id] }}]
      cxl: |
{cxl}
  - type: route
    name: fork
    input: program
    config: {{ conditions: {{ some: '{branch}' }}, default: rest }}
  - {{ type: sink, name: some, input: fork.some, config: {{ type: csv, path: some.csv }} }}
  - {{ type: sink, name: rest, input: fork.rest, config: {{ type: csv, path: rest.csv }} }}
"
    )
}

/// The first two forms of each kind have no parts.
fn expand(template: &str, rng: &mut Rng, depth: u32) -> String {
    let mut text = template.to_owned();
    for (hole, forms) in [("INT", &INTS[..]), ("TEXT", &TEXTS), ("TEST", &TESTS)] {
        while text.contains(hole) {
            let form = forms[rng.usize(..if depth <= 1 { 2 } else { forms.len() })];
            text = text.replacen(hole, &expand(form, rng, depth - 1), 1);
        }
    }
    text
}

fn input(rng: &mut Rng) -> String {
    let mut text = "id,n,price,s,extra\n".to_owned();
    for id in 1..=200 {
        let n = if rng.u8(..8) == 0 { String::new() } else { rng.i32(-2..9).to_string() };
        let s = ["a b", "7 up", "", "Straße", "c"][rng.usize(..5)];
        text += &format!("{id},{n},{}.{:02},{s},x{id}\n", rng.u32(..90), rng.u32(..100));
    }
    text
}
