//! Each operator gives what a plain model gives on random rows, at any thread count, block size and memory limit.

mod aggregates;
mod combine;
mod frames;
mod groups;
mod resident;
mod tables;

use fastrand::Rng;
use serde_json::Value;

use crate::job::{Job, Outcome, check_all};

#[derive(Clone, Debug)]
struct Row {
    id: i64,
    key: Option<i64>,
    tag: Option<&'static str>,
    value: Option<i64>,
}

/// The sources `a`, `b` and `c`, and what reads them. The sink reads the node `it`.
struct Trial {
    tables: Vec<Vec<Row>>,
    nodes: String,
    expected: Vec<Value>,
}

/// Some tables have one hot key, and some a key for nearly every row.
fn table(rng: &mut Rng, most: usize) -> Vec<Row> {
    let (count, keys) =
        (if rng.u8(..12) == 0 { 0 } else { rng.usize(most / 4..most) }, [1, 7, 300][rng.usize(..3)]);
    let row = |id| Row {
        id,
        key: (rng.u8(..10) > 0).then(|| rng.i64(0..keys)),
        tag: (rng.u8(..10) > 0)
            .then(|| ["red", "green", "a rather longer tag than the others"][rng.usize(..3)]),
        value: (rng.u8(..10) > 0).then(|| rng.i64(-40..40)),
    };
    (1..=count as i64).map(row).collect()
}

fn check(seeds: u64, trial: impl Fn(&mut Rng) -> Trial + Sync) {
    let seeds: Vec<_> = (0..seeds).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let trial = trial(&mut Rng::with_seed(seed));
        let settings = [("1", "1G", 1 << 20), ("4", "1G", 400), ("3", "1K", 700), ("1", "40K", 2000)];
        let outputs = settings.map(|(threads, limit, block)| trial.run(threads, limit, block));
        let found: Vec<Value> = outputs[0].lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let mut problems = Vec::new();
        if let Some(at) =
            (0..found.len().max(trial.expected.len())).find(|&at| found.get(at) != trial.expected.get(at))
        {
            problems.push(format!(
                "row {at} is {:?}, not {:?}\n{}",
                found.get(at),
                trial.expected.get(at),
                trial.nodes
            ));
        }
        let differing = settings.iter().zip(&outputs).filter(|(_, output)| **output != outputs[0]);
        problems
            .extend(differing.map(|(setting, _)| format!("{setting:?} gives other bytes\n{}", trial.nodes)));
        problems
    });
}

impl Trial {
    fn run(&self, threads: &str, limit: &str, block: usize) -> String {
        let (job, mut pipeline) = (Job::new(), "pipeline: { name: model }\nnodes:\n".to_owned());
        for (name, rows) in ["a", "b", "c"].into_iter().zip(&self.tables) {
            let number = |number: Option<i64>| number.map(|number| number.to_string()).unwrap_or_default();
            let line = |row: &Row| {
                format!(
                    "{},{},{},{}\n",
                    row.id,
                    number(row.key),
                    row.tag.unwrap_or_default(),
                    number(row.value)
                )
            };
            job.write(
                &format!("{name}.csv"),
                format!("id,key,tag,value\n{}", rows.iter().map(line).collect::<String>()),
            );
            pipeline += &format!(
                "  - type: source
    name: {name}_read
    config:
      type: csv
      path: {name}.csv
      schema:
        - {{ name: id, type: int }}
        - {{ name: key, type: {{ nullable: int }} }}
        - {{ name: tag, type: {{ nullable: string }} }}
        - {{ name: value, type: {{ nullable: int }} }}
  - {{ type: transform, name: {name}, input: {name}_read, config: {{ cxl: 'emit tag = if tag == \"\" then null else tag' }} }}
"
            );
        }
        pipeline += &self.nodes;
        pipeline += "  - { type: sink, name: out, input: it, config: { type: json, path: out.ndjson, preserve_nulls: true, options: { format: ndjson } } }\n";
        job.write("pipeline.yaml", &pipeline).folder("spill");
        let mut command = job.command(&[
            "run",
            "pipeline.yaml",
            "--threads",
            threads,
            "--memory-limit",
            limit,
            "--spill-dir",
            "spill",
        ]);
        let outcome = Outcome::of(command.env("CLINKER_BLOCK_BYTES", block.to_string()));
        assert_eq!(outcome.exit, Some(0), "{}\n{}", self.nodes, outcome.stderr);
        let mut files = job.files();
        assert!(!files.keys().any(|name| name.starts_with("spill/")), "a spill file is left");
        String::from_utf8(files.remove("out.ndjson").unwrap()).unwrap()
    }
}
