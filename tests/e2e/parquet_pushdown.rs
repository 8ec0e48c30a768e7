//! Skipping the columns, row groups, pages and rows of a Parquet file changes no byte, count, row number or dead letter.

use fastrand::Rng;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterProperties;

use crate::job::{Job, Outcome, check_all};
use crate::parquet_pages::{random_table, written};

const COLUMNS: [(&str, &str); 7] = [
    ("id", "int"),
    ("small", "int"),
    ("ratio", "float"),
    ("note", "string"),
    ("day", "date"),
    ("price", "decimal"),
    ("at", "date_time"),
];

/// `N` stands for a digit, and `?` for a comparison.
const CONDITIONS: [&str; 9] = [
    "id ? N0",
    "N0 ? small",
    "ratio ? N",
    "note ? \"N\"",
    "day ? #1970-02-1N#",
    "price ? \"0.N\".to_decimal()",
    "small ? null",
    "100 / (id - N0) ? 2",
    "(id ? N0 or small ? N)",
];

const NODES: [&str; 3] = [
    "transform, config: { cxl: 'FILTERS emit row = $source.row' }",
    "transform, config: { cxl: 'emit row = 100 / (small - 7) FILTERS' }",
    "aggregate, config: { group_by: [id], scope: all, cxl: 'FILTERS emit row = min($source.row)' }",
];

fn pipeline(schema: &str, node: &str, errors: &str) -> String {
    format!(
        "pipeline: {{ name: p, metrics: {{ spool_dir: metrics }} }}
error_handling: {errors}
nodes:
  - {{ type: source, name: in, config: {{ type: parquet, glob: '*.parquet', schema: [{schema}] }} }}
  - {{ name: step, input: in, type: {node} }}
  - {{ type: sort, name: sorted, input: step, config: {{ order_by: [row] }} }}
  - {{ type: transform, name: counted, input: sorted, config: {{ cxl: 'emit filtered = $pipeline.filtered_count' }} }}
  - {{ type: sink, name: out, input: counted, config: {{ type: csv, path: out.csv, include_unmapped: false, mapping: [id, row, filtered] }} }}"
    )
}

/// The exit status, the counts, and the rows that were written and rejected.
fn run(pipeline: &str, inputs: &[Vec<u8>], disabled: &str) -> (Option<i32>, Vec<String>) {
    let job = Job::new();
    inputs.iter().enumerate().for_each(|(number, bytes)| _ = job.write(&format!("{number}.parquet"), bytes));
    let mut command = job.write("p.yaml", pipeline).command(&["run", "p.yaml"]);
    let outcome =
        Outcome::of(command.env("CLINKER_DISABLE_PASSES", disabled).env("CLINKER_BLOCK_BYTES", "320"));
    assert_ne!(outcome.exit, Some(1), "{pipeline}\n{}", outcome.stderr);
    let mut said = Vec::new();
    for (name, bytes) in job.files() {
        let text = String::from_utf8_lossy(&bytes);
        if name == "out.csv" {
            said.push(text.into_owned());
        } else if name == "rejected.csv" {
            // An entry starts with its id and its time.
            said.extend(text.lines().map(|line| line.splitn(3, ',').last().unwrap().to_owned()));
        } else if name.starts_with("metrics/") && outcome.exit.is_some_and(|exit| exit < 3) {
            let metrics: serde_json::Map<String, serde_json::Value> = serde_json::from_str(&text).unwrap();
            let counts = metrics.iter().filter(|(key, _)| key.starts_with("records_"));
            said.extend(counts.map(|(key, count)| format!("{key} {count}")));
        }
    }
    (outcome.exit, said)
}

/// Each column ascends, so that the statistics of its row groups differ.
fn sorted_file(rng: &mut Rng) -> Vec<u8> {
    let mut table = random_table(rng, 100);
    for column in &mut table {
        column.iter_mut().zip(0..).for_each(|(value, row)| *value = value.map(|value| row + value % 2));
    }
    written(&table, rng.choice([10, 60]).unwrap(), small_pages(rng.usize(1..12), rng.u8(..4) > 0))
}

fn small_pages(rows: usize, has_dictionary: bool) -> WriterProperties {
    let builder = WriterProperties::builder().set_dictionary_enabled(has_dictionary);
    builder.set_write_batch_size(rows).set_data_page_row_count_limit(rows).build()
}

#[test]
fn pushdown_changes_nothing() {
    let seeds: Vec<_> = (0..40).map(|seed: u64| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let schema = COLUMNS.map(|(name, ty)| match rng.u8(..12) {
            0 => format!("{{ name: {name}, type: {ty} }}"),
            _ => format!("{{ name: {name}, type: nullable({ty}) }}"),
        });
        let mut filters = String::new();
        for index in 0..rng.usize(1..4) {
            filters += if index == 0 || rng.bool() { " filter " } else { " and " };
            let (condition, op) =
                (rng.choice(CONDITIONS).unwrap(), rng.choice(["<", "<=", "==", ">", ">="]).unwrap());
            let op = if condition.ends_with("null") { "==" } else { op };
            filters += &condition.replace('N', &rng.u8(1..10).to_string()).replace('?', op);
        }
        let errors = [
            "{ strategy: fail_fast }",
            "{ strategy: continue, dlq: { path: rejected.csv } }",
            "{ strategy: continue, dlq: { path: rejected.csv, include_source_row: false } }",
        ];
        let node = rng.choice(NODES).unwrap().replace("FILTERS", &filters);
        let pipeline = pipeline(&schema.join(", "), &node, rng.choice(errors).unwrap());
        let inputs = [(); 2].map(|()| sorted_file(&mut rng));
        let [expected, found] = ["all", ""].map(|disabled| run(&pipeline, &inputs, disabled));
        Vec::from_iter((found != expected).then(|| format!("{found:?}, not\n{expected:?}\n{pipeline}")))
    });
}

#[test]
fn the_pages_of_unused_columns_and_dropped_row_groups_are_not_read() {
    let mut bytes = written(&vec![(0..20).map(Some).collect(); 8], 10, WriterProperties::default());
    let job = Job::new();
    let file = std::fs::File::open(job.write("in", &bytes).path("in")).unwrap();
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    for chunk in metadata.row_group(0).columns().iter().chain(&metadata.row_group(1).columns()[1..]) {
        let (start, len) = chunk.byte_range();
        bytes[start as usize..][..len as usize].fill(0xff);
    }
    let node = NODES[0].replace("FILTERS", "filter id >= 19");
    let pipeline =
        pipeline("{ name: id, type: int }, { name: day, type: date }", &node, "{ strategy: fail_fast }");
    let inputs = [bytes];
    let (exit, said) = run(&pipeline, &inputs, "");
    assert_eq!((exit, said.last().map(String::as_str)), (Some(0), Some("id,row,filtered\n19,20,19\n")));
    assert!(said.contains(&"records_total 20".to_owned()), "{said:?}");
    for pass in ["scan_filters", "dead_columns"] {
        assert_eq!(run(&pipeline, &inputs, pass).0, Some(4), "{pass}");
    }
}

#[test]
fn pages_that_the_index_rules_out_are_not_decoded() {
    let mut bytes = written(&vec![(0..200).map(Some).collect(); 8], 200, small_pages(40, false));
    let job = Job::new();
    let file = std::fs::File::open(job.write("in", &bytes).path("in")).unwrap();
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    // The length of a text, in the middle of the first page.
    let notes = metadata.row_group(0).column(3).data_page_offset() as usize;
    bytes[notes + 100..notes + 300].fill(0xff);
    let node = NODES[0].replace("FILTERS", "filter id >= 199 filter note.length() > 0");
    let pipeline =
        pipeline("{ name: id, type: int }, { name: note, type: string }", &node, "{ strategy: fail_fast }");
    let inputs = [bytes];
    let (exit, said) = run(&pipeline, &inputs, "");
    assert_eq!((exit, said.last().map(String::as_str)), (Some(0), Some("id,row,filtered\n199,200,199\n")));
    assert_eq!(run(&pipeline, &inputs, "scan_filters").0, Some(4));
}
