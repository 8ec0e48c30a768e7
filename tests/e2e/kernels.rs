//! Decimal kernels, filters and the shortcuts for few groups give what the scalar definitions do. Those take over
//! when each block is one row.

use fastrand::Rng;

use crate::job::{Job, Outcome, check_all};

const PIPELINE: &str = r#"
pipeline: { name: p }
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: in.csv
      schema: [{ name: tag, type: nullable(string) }, { name: n, type: int }, { name: a, type: decimal },
               { name: b, type: decimal }, { name: c, type: nullable(decimal) }]
  - type: transform
    name: computed
    input: rows
    config:
      cxl: |
        filter n < 3 and a > -4 or c >= 0 and tag != "x"
        emit net = a * (1 - b)
        emit gross = net * (1 + c)
        emit mixed = a * b + b * n - a
        emit less = net < a
  - { type: sink, name: each, input: computed, config: { type: csv, path: each.csv } }
  - type: aggregate
    name: totals
    input: computed
    config:
      group_by: [tag, n, less]
      cxl: emit nets = sum(net) emit grosses = sum(gross) emit mean = avg(mixed) emit ns = sum(n) emit all = sum(a * n)
  - type: aggregate
    name: halves
    input: computed
    config: { group_by: [less], cxl: emit nets = sum(net) emit mean = avg(mixed) emit ns = sum(n) emit bs = sum(b) }
  - { type: sink, name: two, input: halves, config: { type: csv, path: halves.csv } }
  - { type: sink, name: out, input: totals, config: { type: csv, path: totals.csv } }
"#;

#[test]
fn a_block_of_many_rows_gives_what_single_rows_do() {
    let seeds: Vec<_> = (0..8).map(|seed: u64| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let (job, mut rng) = (Job::new(), Rng::with_seed(seed));
        let (most, places) = (10_i64.pow(1 + 2 * seed as u32), [(); 3].map(|()| rng.usize(1..5)));
        let row = |_| {
            let [a, b, c] = places.map(|places| match rng.u8(..5) {
                0 => format!("{}.{}", rng.u8(..2), "0".repeat(places)),
                _ => format!("{}.{:0places$}", rng.i64(-5..most), rng.u8(..10)),
            });
            let tag = rng.choice(["", "x", "y", "seven b", "seven b+"]).unwrap();
            format!(
                "{tag},{},{a},{b},{}\n",
                rng.i8(-1..4),
                if seed % 2 == 1 && rng.u8(..9) == 0 { "" } else { &c }
            )
        };
        job.write("p.yaml", PIPELINE)
            .write("in.csv", "tag,n,a,b,c\n".to_owned() + &(0..250).map(row).collect::<String>());
        // The strings of a Parquet dictionary take a shortcut of their own.
        if seed % 4 < 2 {
            job.copy(
                "type: csv, path: in.csv, schema: [{ name: tag, type: nullable(string) }]",
                "type: parquet, path: in.parquet",
            );
            let source =
                PIPELINE.replace("type: csv\n      path: in.csv", "type: parquet\n      path: in.parquet");
            job.write("p.yaml", source);
        }
        let [single, many] = ["1", "100000"].map(|bytes| {
            let outcome = Outcome::of(job.command(&["run", "p.yaml"]).env("CLINKER_BLOCK_BYTES", bytes));
            assert!(outcome.exit == Some(0) || most > 1 << 32, "{}", outcome.stderr);
            (outcome.exit, job.files())
        });
        Vec::from_iter((single != many).then(|| "the outputs differ".to_owned()))
    });
}
