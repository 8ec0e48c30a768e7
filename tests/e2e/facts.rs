//! In random pipelines, a column that the compiler calls never null, or one of some values, is so on random data.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use clinker_compiler::{Database, Options};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::job::{Job, check_all};

/// Each reads `INPUT`, and gives the ints `k`, `x` and `y` and the string `s`. `INT`, `TEXT` and `TEST` are random
/// expressions, and `ONE` a random one of the words that follow it in brackets.
const NODES: [&str; 19] = [
    r#"type: transform, input: INPUT, config: { cxl: "filter TEST\nemit x = INT\nemit s = TEXT" }"#,
    r#"type: transform, input: INPUT, config: { cxl: "use m\nlet z = INT\nlet ok = TEST\nemit y = z\nemit x = m.pick(z, INT)\nfilter ONE(ok TEST z>1)" }"#,
    r#"type: transform, input: INPUT, config: { cxl: "emit c = INT\nfilter c is not null\nemit y = c\nemit c = INT\nemit x = if TEST then c else y" }"#,
    r#"type: transform, input: INPUT, config: { cxl: "emit each e in [1] { emit x = INT }\nemit y = INT\nemit each e in [y] { emit s = TEXT }\nfilter TEST" }"#,
    r#"type: transform, input: INPUT, config: { cxl: "", validations: [{ check: not_empty, field: ONE(x s), severity: ONE(error warn) }] }"#,
    r#"type: transform, input: INPUT, config: { analytic_window: { group_by: [k], frame: { preceding: ONE(0 1) } },
        cxl: "filter TEST\nemit x = $window.ONE(min max fill_down cumulative_max first_value count)(INT)\nemit y = $window.ONE(lag lead)(1ONE(,x ,2 +0)).y" }"#,
    r#"type: transform, input: INPUT, config: { analytic_window: { group_by: [k], source: n0, on: x },
        cxl: "emit y = $window.ONE(min max count)(k)\nemit x = $window.sum(1).to_int()" }"#,
    r#"type: aggregate, input: INPUT, config: { group_by: [k, s],
        cxl: "emit x = ONE(sum min max first last count count_distinct)(INT)\nfilter TEST\nemit y = ONE(arg_min arg_max)(INT, INT) / count_if(TEST)" }"#,
    r#"type: aggregate, input: INPUT, config: { group_by: [],
        cxl: "filter TEST and TEST\nemit k = count()\nemit x = sum(1)\nemit y = min(INT)\nemit s = string_agg(TEXT, '')" }"#,
    r#"type: combine, input: { a: INPUT, b: n0 }, config: { where: a.ONE(k x) ONE(== ==  <) b.ONE(k y), match: ONE(first all),
        on_miss: ONE(null_fields skip), keep_unmatched: ONE(false false true),
        cxl: "emit k = ONE(a b).k\nemit x = a.x\nemit y = b.y\nemit s = ONE(a b).s\nfilter ONE(true b.y>0)" }"#,
    "type: combine, input: { a: INPUT, b: n0 }, config: { where: a.x == b.y, match: ONE(semi anti) }",
    r#"type: reshape, input: INPUT, config: { partition_by: [k], rules: [{ name: r, when: "TEST", mutate: { set: { x: "INT" } },
        synthesize: { copy_from: trigger, overrides: { s: "TEXT" } } }] }"#,
    r#"type: route, input: INPUT, config: { mode: ONE(exclusive inclusive), conditions: { a: "TEST", b: "TEST" }, default: ONE(a c) }"#,
    r#"type: route, input: INPUT, config: { conditions: { a: "TEST", b: "TEST" }, default: c }"#,
    "type: cull, input: INPUT, config: { partition_by: [k], removed_to: gone, rules: [{ name: r, drop_group_when: count(*) > 5 }] }",
    "type: sort, input: INPUT, config: { order_by: [x], limit: 20 }",
    "type: unpivot, input: INPUT, config: { columns: [ONE(x y)], name_to: NAME, value_to: vNAME, keep_nulls: ONE(true false) }",
    r#"type: pivot, input: INPUT, config: { group_by: [k, s], on: x, values: [x: 1, y: 2], on_unlisted: skip, cxl: "ONE(sum min count)(INT)" }"#,
    "type: merge, inputs: [INPUT, n0]",
];

const INTS: [&str; 11] = [
    "(INT ONE(+ - * ??) INT)",
    "(if TEST then INT else INT)",
    "(if TEST then INT)",
    "match x { null => INT, 1 | 2 => ONE(x y), _ => x }",
    "match { TEST => INT, TEST => INT, _ => ONE(x y) }",
    "ONE(x y).ONE(min max catch null_if)(INT)",
    "INT.ONE(abs sign debug)()",
    "(-ONE(x 1))",
    "TEXT.ONE(length try_int)()",
    "TEXT.index_of('a')",
    "[INT][ONE(0 1)]",
];

const TEXTS: [&str; 7] = [
    "(TEXT ONE(+ ??) TEXT)",
    "(if TEST then TEXT else TEXT)",
    "match s { 'a' => s, 'B' | null => TEXT, _ => s }",
    "TEXT.ONE(upper lower trim)()",
    "TEXT.ONE(left right repeat substring)(ONE(x 1 -1))",
    "TEXT.ONE(capture concat null_if)('a')",
    "INT.to_string()",
];

const TESTS: [&str; 12] = [
    "(TEST ONE(and or) TEST)",
    "(TEST ONE(and or) TEST)",
    "not TEST",
    "(TEST ?? ONE(false true))",
    "(ONE(x y) ONE(< >= == !=) INT)",
    "(ONE(x y) ONE(== !=) ONE(1 2 null 1.0))",
    "(s ONE(== !=) ONE('a' 'B' null))",
    "(ONE(x y s) is ONE(null not\tnull))",
    "(x ONE(in not\tin) [1, ONE(2 null y)])",
    "(s ONE(in not\tin) ['a', 'B'])",
    "s.ONE(is_empty() starts_with('a'))",
    "(x + y > 2)",
];

#[test]
fn columns_keep_to_their_facts() {
    let (seeds, claims): (Vec<_>, _) =
        ((0..80).map(|seed| (format!("seed {seed}"), seed)).collect(), AtomicUsize::new(0));
    check_all(&seeds, |&seed| {
        let (rng, database) = (&mut Rng::with_seed(seed), Database::default());
        let compiled = (0..40).find_map(|_| {
            let (job, sinks) = random_job(rng);
            let path = job.path("pipeline.yaml");
            let unit = database.unit(&path, Options { lints: true, ..Options::new(&path, path.parent()) });
            database.diagnostics(unit).iter().all(|found| !found.is_error()).then_some((job, sinks, unit))
        });
        let (job, sinks, unit) = compiled.expect("most jobs compile");
        let outcome = job.run(&["run", "pipeline.yaml"]);
        if !matches!(outcome.exit, Some(0 | 2)) {
            return vec![outcome.stderr];
        }
        let (files, mut problems) = (job.files(), Vec::new());
        for sink in sinks {
            let records: Vec<Value> = serde_json::from_slice(&files[&format!("{sink}.json")]).unwrap();
            for column in database.written_columns(unit, &sink).unwrap() {
                let set: Option<Vec<_>> =
                    column.values().map(|values| values.iter().map(ToString::to_string).collect());
                claims.fetch_add(
                    usize::from(!records.is_empty() && (column.is_never_null() || set.is_some())),
                    Ordering::Relaxed,
                );
                let breaks = |value: &&Value| match value {
                    Value::Null => column.is_never_null(),
                    _ => set.as_ref().is_some_and(|set| !set.contains(&value.to_string().replace('"', ""))),
                };
                let wrong = records.iter().map(|record| &record[&*column.name]).find(breaks);
                problems.extend(wrong.map(|value| format!("`{sink}` writes {value} to {column:?}")));
            }
        }
        problems.extend(
            (!problems.is_empty()).then(|| String::from_utf8_lossy(&files["pipeline.yaml"]).into_owned()),
        );
        problems
    });
    assert!(claims.into_inner() > 250 || std::env::var_os("ONLY").is_some(), "too few columns have facts");
}

/// A job with a sink on each output of each node, and the names of those sinks.
fn random_job(rng: &mut Rng) -> (Job, Vec<String>) {
    let mut text = expand(
        "pipeline: { name: facts, warn: [W990, W991, W992] }
error_handling: { strategy: continue, dlq: { path: dlq.csv } }
nodes:
  - { name: n0, type: source, config: { type: json, path: in.json, schema: [{ name: k, type: int },
      { name: x, type: nullable(int), enum: [1, 2, 3] }, { name: y, type: nullable(int), required: ONE(true false) },
      { name: s, type: ONE(string nullable(string)), enum: [a, B, ' c'] }] } }\n",
        rng,
    );
    let (mut input, mut outputs) = ("n0".to_owned(), vec!["n0".to_owned()]);
    for number in 1..=rng.usize(2..5) {
        let (node, name) = (expand(rng.choice(NODES).unwrap(), rng), format!("n{number}"));
        text +=
            &format!("  - {{ name: {name}, {} }}\n", node.replace("NAME", &name).replace("INPUT", &input));
        let ports: &[_] = match node.starts_with("type: route") {
            true if node.contains("default: c") => &[".a", ".b", ".c"],
            true => &[".a", ".b"],
            false => &[""],
        };
        outputs.extend(ports.iter().map(|port| format!("{name}{port}")));
        input = format!("{name}{}", rng.choice(ports).unwrap());
    }
    let sinks: Vec<_> = outputs.iter().map(|output| format!("out_{}", output.replace('.', "_"))).collect();
    for (sink, input) in sinks.iter().zip(&outputs) {
        text += &format!(
            "  - {{ name: {sink}, type: sink, input: {input}, config: {{ type: json, path: {sink}.json, preserve_nulls: true }} }}\n"
        );
    }
    let record = |_| {
        let [x, y] = [(); 2].map(|()| rng.choice([None, Some(0), Some(1), Some(2), Some(3)]).unwrap());
        let s = rng.choice([None, Some("a"), Some("B"), Some(" c"), Some("d")]).unwrap();
        format!("{}\n", json!({ "k": rng.u8(..4), "x": x, "y": y, "s": s }))
    };
    let job = Job::new();
    job.write("in.json", (0..80).map(record).collect::<String>()).write("pipeline.yaml", text);
    job.write("rules/m.cxl", "fn pick(a, b) = if a > 2 then a else b");
    (job, sinks)
}

fn expand(template: &str, rng: &mut Rng) -> String {
    expand_at(template, rng, 0)
}

fn expand_at(template: &str, rng: &mut Rng, depth: usize) -> String {
    static HOLES: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new(r"INT|TEXT|TEST|ONE\(((?:[^()]|\([^()]*\))*)\)").unwrap());
    let fill = |hole: &regex::Captures<'_>| {
        let is_leaf = depth > 2 || rng.bool();
        let choices = match (&hole[0], hole.get(1)) {
            (_, Some(words)) => words.as_str().split(' ').filter(|word| !word.is_empty()).collect(),
            ("INT", _) if is_leaf => vec!["x", "y", "x", "y", "k", "1", "2", "null"],
            ("TEXT", _) if is_leaf => vec!["s", "s", "'a'", "'7'"],
            ("INT", _) => INTS.to_vec(),
            ("TEXT", _) => TEXTS.to_vec(),
            _ => TESTS[if depth > 2 { 4 } else { 0 }..].to_vec(),
        };
        expand_at(rng.choice(choices).unwrap(), rng, depth + 1)
    };
    HOLES.replace_all(template, fill).into_owned()
}
