//! The optimiser changes no byte, dead letter, count or error, and `--explain` says what it did.

use std::process::Command;

use clinker_engine::optimise::PASSES;
use fastrand::Rng;

use crate::job::{Job, Outcome, check_all};
use crate::pipelines::{self, difference, files, run};

/// Nodes that the passes have work in, written as [`pipelines::NODES`] are.
const NODES: &[&str] = &[
    "transform, input: A, config: { cxl: 'filter key > $vars.least + 1' }",
    "transform, input: A, config: { cxl: 'filter tag != \"RED\".lower() emit key = value' }",
    "transform, input: A, config: { cxl: 'emit tag = if key > 9 then tag else \"low\" filter value != 3' }",
    "transform, input: A, config: { cxl: 'let most = \"6.5\".to_decimal() filter value <= most emit id = id % 7' }",
    "transform, input: A, config: { cxl: 'emit key = 90 / value emit extra = tag filter id > 20' }",
    "transform, input: A, config: { cxl: 'emit value = if id == 77 then 1 / (2 - 2) else key' }",
    "transform, input: A, config: { cxl: 'emit key = id', validations: [{ name: small, field: value, check: 'key < 140' }] }",
    "transform, input: A, config: { analytic_window: { group_by: [tag], sort_by: [value] }, cxl: 'filter $window.row_number() <= $vars.least + 9 emit key = 90 / value' }",
    "transform, input: A, config: { analytic_window: { sort_by: [{ field: key, order: desc }] }, cxl: 'emit id = $window.rank() filter id < 30 and 60 / value > 2' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.key == r.key and r.value > 2 * 2 and l.tag != \"red\"', on_miss: skip, cxl: 'emit id = l.id emit key = r.id emit tag = r.tag emit value = l.value' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.key == r.id and l.id > r.key and r.tag.starts_with(\"p\") and 6 / l.value > 1 and r.value > 0', match: all, cxl: 'emit l.* emit tag = r.tag' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.value < r.value and r.id > 90 and l.key > 4', match: anti }",
    "combine, input: { l: A, r: B }, config: { where: 'l.id == r.key and r.value > 3 and l.value > 0', keep_unmatched: true, cxl: 'emit r.* emit id = l.id' }",
    "combine, input: { l: A, r: B, s: a }, config: { where: 'l.key == r.id and r.key == s.key and s.value > 5 and r.value != 1 and l.id > 9', cxl: 'emit l.* emit key = s.id' }",
];

const SINKS: &[&str] = &[
    "type: csv, path: IT.csv",
    "type: csv, path: IT.csv, include_unmapped: false, mapping: [id]",
    "type: csv, path: IT.csv, include_unmapped: false, mapping: [tag], sort_order: [value]",
    "type: csv, path: IT.csv, exclude: [tag, key]",
    "type: json, path: IT.json, include_unmapped: false, mapping: [value, id]",
    "type: csv, path: IT.csv, include_unmapped: false, mapping: [key], sort_order: [key], split: { max_records: 40, group_key: key, oversize_group: allow }",
];

const ERROR_HANDLING: [&str; 3] = [
    "{ strategy: continue, dlq: { path: rejected.csv } }",
    "{ strategy: continue, dlq: { path: rejected.csv, include_source_row: false } }",
    "{ strategy: fail_fast }",
];

#[test]
fn no_pass_changes_a_run() {
    let count = std::env::var("SEEDS").map_or(32, |count| count.parse().unwrap());
    let seeds: Vec<_> = (0..count).map(|seed: u64| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let errors = rng.choice(ERROR_HANDLING).unwrap();
        let mut files = files(&mut rng, errors, &[NODES, NODES, NODES, pipelines::NODES].concat(), SINKS);
        if errors.contains("fail_fast") {
            // Rows that do not fit would stop every run at its source.
            for (name, text) in &mut files[1..] {
                let cells = if name == "a2.in" { ",1,x,3,4" } else { ",1,x,3" };
                *text = text.replace(",many,", ",1,").replace(",1,2,3,4,5,6", cells);
            }
        }
        let (block, limit) = (rng.usize(200..4000).to_string(), rng.choice(["2K", "1G"]).unwrap());
        let without = |passes: &str| {
            run(&files, |command: &mut Command| {
                command.args(["--memory-limit", limit]).env("CLINKER_BLOCK_BYTES", &block);
                command.env("CLINKER_DISABLE_PASSES", passes);
            })
        };
        let expected = without("all");
        // Only a merge of streams whose columns differ may be refused.
        let is_refused = expected["exit"] == "Some(1)" && !expected["stderr"].contains("E314");
        assert!(!is_refused, "{}\n{}", files[0].1, expected["stderr"]);
        let disabled = ["", PASSES[seed as usize % PASSES.len()].name];
        disabled.iter().flat_map(|passes| difference(&expected, &without(passes), &files[0].1)).collect()
    });
}

const PIPELINE: &str = r#"
pipeline: { name: p }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: [{ name: id, type: int }, { name: price, type: decimal }, { name: note, type: string }] } }
  - { type: transform, name: dear, input: rows, config: { cxl: 'filter price > "0.05".to_decimal() emit copy = note' } }
  - { type: transform, name: odd, input: dear, config: { cxl: 'filter id % 2 == 1' } }
  - { type: combine, name: both, input: { l: odd, r: rows }, config: { where: 'l.id == r.id and r.id > 4', cxl: 'emit id = l.id' } }
  - { type: sink, name: out, input: both, config: { type: csv, path: out.csv, include_unmapped: false, mapping: [id] } }
"#;

fn explain(disabled: &str) -> Outcome {
    let job = Job::new();
    job.write("p.yaml", PIPELINE);
    Outcome::of(job.command(&["run", "p.yaml", "--explain"]).env("CLINKER_DISABLE_PASSES", disabled))
}

#[test]
fn explain_says_what_each_pass_did() {
    let expected = "
optimiser
  constant_folding:
    dear computes 1 expression before the run
  join_filters:
    both tests 1 condition before it pairs rows
  join_chains: no change
  top_k: no change
  scan_filters: no change
  dead_columns:
    rows drops note, any carried
    dear drops price, note, copy, any carried
    odd drops price, note, copy, any carried
    both drops any carried
  fused_transforms:
    odd is fused with dear
";
    let Outcome { stdout, stderr, .. } = explain("");
    assert!(stdout.contains(expected), "{stdout}{stderr}");
    assert!(!explain("dead_columns").stdout.contains("drops"));
    assert!(explain("dead_column").stderr.contains("which is no pass"));
}

#[test]
fn a_remainder_by_a_constant_is_exact_at_the_edges_of_32_bits() {
    let divisors = [1, 2, 7, 1000, (1 << 31) + 1, (1 << 32) - 1, 1 << 32];
    let emits: String = divisors.iter().map(|divisor| format!("emit by{divisor} = n % {divisor} ")).collect();
    let pipeline = format!(
        "pipeline: {{ name: p }}
nodes:
  - {{ type: source, name: rows, config: {{ type: csv, path: in.csv, schema: [{{ name: n, type: int }}] }} }}
  - {{ type: transform, name: rest, input: rows, config: {{ cxl: '{emits}' }} }}
  - {{ type: sink, name: out, input: rest, config: {{ type: csv, path: out.csv }} }}"
    );
    for last in [(1i64 << 32) - 1, 1 << 32, -9] {
        let (job, values) = (Job::new(), [0, 1, 999, 1000, 1 << 31, (1 << 32) - 2, last]);
        job.write("p.yaml", &pipeline)
            .write("in.csv", format!("n\n{}\n", values.map(|n| n.to_string()).join("\n")));
        job.run(&["run", "p.yaml"]);
        let written = String::from_utf8(job.files()["out.csv"].clone()).unwrap();
        let expected =
            values.map(|n| format!("{n},{}", divisors.map(|divisor| (n % divisor).to_string()).join(",")));
        assert_eq!(written.lines().skip(1).collect::<Vec<_>>(), expected);
    }
}
