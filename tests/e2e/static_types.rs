//! In random pipelines, the columns of every kind of node hold only the types that the plan gives them.

use clinker_plan::{Type, container};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::job::{Job, check_all};

/// Each reads `INPUT`, and gives the columns `k`, `x` and `y`. Each `EXPR` is a random expression, and `ONE` a
/// random one of the words that follow it in brackets.
const NODES: [&str; 9] = [
    r#"type: transform, input: INPUT, config: { cxl: "use m\nlet z = EXPR\nemit x = m.pick(z, EXPR)\nemit y = z" }"#,
    r#"type: transform, input: INPUT, config: { cxl: "emit each e in [1] { emit x = EXPR }\nemit y = EXPR\nemit each e in [y] { emit x = e ?? 1 }\nemit x = 0" }"#,
    r#"type: transform, input: INPUT, config: { declares: [{ name: NAME, scope: pipeline, type: int, default: 0 }],
        cxl: "emit y = $pipeline.NAME\nemit $pipeline.NAME = EXPR" }"#,
    r#"type: transform, input: INPUT, config: { analytic_window: { group_by: [k] },
        cxl: "emit x = $window.ONE(sum cumulative_sum avg min max)(EXPR)\nemit y = $window.lag(1).x" }"#,
    r#"type: transform, input: INPUT, config: { analytic_window: { group_by: [k], frame: { preceding: 1 } },
        cxl: "emit x = $window.ONE(sum avg min fill_down cumulative_max)(EXPR)\nemit y = $window.lag(1, EXPR).x" }"#,
    r#"type: aggregate, input: INPUT, config: { group_by: [k],
        cxl: "emit x = ONE(sum avg min max count)(EXPR)\nemit y = weighted_avg(EXPR, EXPR)" }"#,
    r#"type: combine, input: { a: INPUT, b: n0 }, config: { where: a.k == b.k, cxl: "emit k = a.k\nemit x = a.x ?? b.y\nemit y = b.x" }"#,
    r#"type: reshape, input: INPUT, config: { partition_by: [k], rules: [{ name: r, when: x > 1, mutate: { set: { x: "EXPR" } },
        synthesize: { copy_from: trigger, overrides: { y: "EXPR" } } }] }"#,
    "type: merge, inputs: [INPUT, n0]",
];

#[test]
fn columns_have_their_static_types() {
    let seeds: Vec<_> = (0..60).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let rng = &mut Rng::with_seed(seed);
        // The checker refuses some, in which a decimal meets a float.
        let compiles = |job: &Job| job.run(&["compile", "pipeline.yaml", "-o", "plan.bin"]).exit == Some(0);
        let job = (0..20).map(|_| random_job(rng)).find(compiles).expect("most jobs compile");
        // A debug build checks every node and expression as it runs.
        let outcome = job.run(&["exec", "plan.bin"]);
        if !matches!(outcome.exit, Some(0 | 2)) {
            return vec![outcome.stderr];
        }
        let files = job.files();
        let plan = container::decode(&files["plan.bin"]).unwrap().plan.unwrap();
        let sink = plan.nodes.last().unwrap();
        let mut problems = Vec::new();
        for record in serde_json::Deserializer::from_slice(&files["out.json"]).into_iter::<Value>() {
            let record = record.unwrap();
            for column in ["x", "y"] {
                let types = sink.column_types[sink.schema.find(column).unwrap().index()];
                let found = &record[format!("type_{column}")];
                if !types.iter().chain([Type::Null]).any(|ty| *found == ty.name()) {
                    problems.push(format!("`{column}` has the static type `{types:?}`, but holds a {found}"));
                }
            }
        }
        problems
    });
}

fn random_job(rng: &mut Rng) -> Job {
    let mut text = format!(
        "pipeline: {{ name: types }}
error_handling: {{ strategy: continue, dlq: {{ path: dlq.csv }} }}
nodes:
  - {{ name: n0, type: source, config: {{ type: json, path: in.json, schema: [{{ name: k, type: int }},
      {{ name: x, type: {} }}, {{ name: y, type: {} }}] }} }}\n",
        pick(rng, "nullable(float) nullable(decimal) any"),
        pick(rng, "nullable(int) nullable(int) any"),
    );
    let count = rng.usize(2..5);
    for number in 1..=count {
        let node = expand(rng.choice(NODES).unwrap(), rng).replace("NAME", &format!("v{number}"));
        text +=
            &format!("  - {{ name: n{number}, {} }}\n", node.replace("INPUT", &format!("n{}", number - 1)));
    }
    text += &format!(
        "  - {{ name: last, type: transform, input: n{count}, config: {{ cxl: emit type_x = x.type_of() emit type_y = y.type_of() }} }}
  - {{ name: out, type: sink, input: last, config: {{ type: json, path: out.json, options: {{ format: ndjson }} }} }}\n"
    );
    let record = |_| {
        let (x, y) = (rng.choice([json!(null), json!(2), json!(2.5)]), rng.choice([None, Some(1), Some(3)]));
        format!("{}\n", json!({ "k": rng.u8(..5), "x": x, "y": y }))
    };
    let job = Job::new();
    job.write("in.json", (0..16).map(record).collect::<String>()).write("pipeline.yaml", text);
    job.folder("rules").write("rules/m.cxl", "fn pick(a, b) = if a > 2 then a else b + 1");
    job
}

fn expand(template: &str, rng: &mut Rng) -> String {
    let holes = regex::Regex::new(r"EXPR|ONE\((.*?)\)").unwrap();
    let fill = |hole: &regex::Captures<'_>| match hole.get(1) {
        Some(words) => pick(rng, words.as_str()).to_owned(),
        None if rng.bool() => pick(rng, "x y x y k 1 null").to_owned(),
        None => {
            let forms = [
                "(EXPR ONE(+ - * ??) ONE(x y 2))",
                "(if k > 2 then EXPR else ONE(x y 1))",
                "ONE(x y).ONE(min max catch)(EXPR)",
                "EXPR.ONE(ceil abs round)()",
            ];
            expand(rng.choice(forms).unwrap(), rng)
        }
    };
    holes.replace_all(template, fill).into_owned()
}

fn pick<'w>(rng: &mut Rng, words: &'w str) -> &'w str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}
