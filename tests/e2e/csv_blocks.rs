//! However a CSV file is cut into blocks and shared among threads, it reads as the `csv` crate reads it in sequence.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::job::{Job, Outcome, check_all};

const PIPELINE: &str = "
pipeline: { name: copy }
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: in.csv
      schema: [{ name: id, type: int }, { name: a, type: string }]
  - { type: transform, name: numbered, input: rows, config: { cxl: emit row = $source.row } }
  - { type: sink, name: out, input: numbered, config: { type: json, path: out.json } }
";

const AWKWARD: &str = "id,a,b\r\n\
    1,\"two\nlines\",\"\r\n\"\n\
    2,5\" pipe,é\r\
    3,\"say \"\"hi\"\"\",12\" by 9\"\r\n\
    \r\n\
    4,\"\",\"\"\"\"\n\
    5,日本語,\"🦀,\r6,x,y\"\r\
    6,a\"\"b,\"\n7,not,a row\n\"\n\
    7,,end";

#[test]
fn awkward_text_reads_alike_at_every_block_size() {
    let sizes: Vec<_> = (1..=AWKWARD.len() + 1).map(|size| (format!("blocks of {size}"), size)).collect();
    check_all(&sizes, |&size| {
        [1, 4].into_iter().filter_map(|threads| problem(AWKWARD, size, threads)).collect()
    });
}

#[test]
fn random_text_reads_alike_at_random_block_sizes() {
    let seeds: Vec<_> = (0..60).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let mut text = "id,a,b\n".to_owned();
        for id in 0..rng.usize(1..300) {
            let end = ["\n", "\r\n", "\r"][rng.usize(..3)];
            text += &format!("{id},{},{}{end}", cell(&mut rng), cell(&mut rng));
        }
        problem(&text, rng.usize(1..700), rng.usize(1..6)).into_iter().collect()
    });
}

fn cell(rng: &mut Rng) -> String {
    let quoted = rng.bool();
    let pieces: &[&str] = if quoted {
        &["x", "é", "🦀", ",", "\n", "\r", "\r\n", "\"\""]
    } else {
        &["x", "é", "🦀", "5\"", "a b"]
    };
    let text: String = (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
    if quoted { format!("\"{text}\"") } else { text }
}

fn problem(text: &str, block_bytes: usize, threads: usize) -> Option<String> {
    let record = |(record, row): (csv::Result<csv::StringRecord>, u64)| {
        let record = record.unwrap();
        json!({ "id": record[0].parse::<u64>().unwrap(), "a": &record[1], "row": row, "b": &record[2] })
    };
    let expected: Value =
        csv::Reader::from_reader(text.as_bytes()).into_records().zip(1..).map(record).collect();

    let job = Job::new();
    job.write("pipeline.yaml", PIPELINE).write("in.csv", text);
    let mut command = job.command(&["run", "pipeline.yaml", "--threads", &threads.to_string()]);
    let outcome = Outcome::of(command.env("CLINKER_BLOCK_BYTES", block_bytes.to_string()));
    let read = job.files().get("out.json").map(|bytes| serde_json::from_slice::<Value>(bytes).unwrap());
    (read != Some(expected)).then(|| format!("{threads} threads gave {read:?} {}", outcome.stderr))
}
