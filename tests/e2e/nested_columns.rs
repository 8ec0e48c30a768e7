//! Arrays and maps that are read into columns of their parts give what the whole values give.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::job::{Job, Outcome, check_all};

/// `ITEMS` stands for the array.
const PROGRAMS: [&str; 7] = [
    "emit each item in ITEMS { emit a = item.a emit b = item.b emit whole = item }",
    "emit each item in ITEMS outer { emit a = item.a.b emit first = item.c[0] }",
    "emit each item in ITEMS { emit each inner in item.c outer { emit inner = inner } }",
    "emit n = ITEMS.length() emit second = ITEMS[1] emit a = ITEMS[0].a emit none = ITEMS[-1]",
    "emit a = ITEMS.map(it => it.a) emit some = ITEMS.filter(it => it.b.is_null())",
    "emit any = ITEMS.any(it => it.a.is_null()) emit all = ITEMS.all(it => it.b.is_null())",
    "emit b = [item.b for item in ITEMS if not item.a.is_null()]",
];

/// `mixing` is how often, in a hundred, a place has another kind of value than it mostly has.
fn value(rng: &mut Rng, usual: u8, depth: u8, mixing: u8) -> Value {
    match if rng.u8(..100) < mixing { rng.u8(..8) } else { usual } {
        0 => json!(rng.i64(-3..1000)),
        1 => json!(rng.choice(["", "plain", "é\"\n", "a rather long text, of more than sixteen bytes"])),
        2 if depth > 0 => (0..rng.u8(..4)).map(|_| value(rng, 3 * (depth % 2), depth - 1, mixing)).collect(),
        3 if depth > 0 => {
            let mut keys = vec![("a", 0), ("b", 1), ("c", 2), ("a key of more than sixteen bytes", 4)];
            if rng.u8(..100) < mixing {
                rng.shuffle(&mut keys);
                keys.truncate(rng.usize(..4));
                keys.extend((rng.u8(..20) == 0).then_some(("\"", 0)));
            }
            keys.into_iter().map(|(key, usual)| (key, value(rng, usual, depth - 1, mixing))).collect()
        }
        4 => json!(f64::from(rng.u8(..)) + 0.25),
        5 => json!(rng.bool()),
        _ => Value::Null,
    }
}

/// The exit status and the records that were written.
fn run(program: &str, input: &str) -> (Option<i32>, String) {
    let job = Job::new();
    let pipeline = format!(
        "pipeline: {{ name: p }}
error_handling: {{ strategy: continue, dlq: {{ path: rejected.csv }} }}
nodes:
  - {{ type: source, name: in, config: {{ type: json, path: in.json, schema: [{{ name: items, type: nullable(array) }}] }} }}
  - {{ type: transform, name: step, input: in, config: {{ cxl: '{program}' }} }}
  - {{ type: sink, name: out, input: step, config: {{ type: json, path: out.json, preserve_nulls: true }} }}"
    );
    job.write("in.json", input).write("p.yaml", &pipeline);
    let outcome = Outcome::of(&mut job.command(&["run", "p.yaml"]));
    assert!(matches!(outcome.exit, Some(0 | 2)), "{pipeline}\n{}", outcome.stderr);
    (outcome.exit, std::fs::read_to_string(job.path("out.json")).unwrap())
}

#[test]
fn parts_give_what_whole_values_give() {
    let seeds: Vec<_> = (0..28).map(|seed: u64| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let (mut rng, mixing) = (Rng::with_seed(seed), [0, 3, 15, 40][seed as usize % 4]);
        let items = (0..30).map(|_| value(&mut rng, 2, 3, mixing));
        let records: Value = items.map(|items| json!({ "items": items.as_array() })).collect();
        let input = if rng.bool() { format!("{records}") } else { format!("{records:#}") };
        let copied: Value = serde_json::from_str(&run("filter true", &input).1).unwrap();
        assert_eq!(format!("{copied}"), format!("{records}"));
        let program = PROGRAMS[seed as usize % PROGRAMS.len()];
        // An array literal is made of whole values.
        let [found, expected] =
            ["items", "([items][0])"].map(|items| run(&program.replace("ITEMS", items), &input));
        Vec::from_iter((found != expected).then(|| format!("{program}\n{found:?}, not\n{expected:?}")))
    });
}
