//! Standard input, compressed outputs, and what particular readers of CSV and fixed-width files insist on.

use std::fs::File;

use crate::job::{Job, Outcome};

/// One source and one sink, from the inside of each `config`.
pub fn pipeline(source: &str, sink: &str) -> String {
    format!(
        "pipeline: {{ name: test }}\nnodes:\n  - {{ type: source, name: in, config: {{ {source} }} }}\n  \
         - {{ type: sink, name: out, input: in, config: {{ {sink} }} }}\n"
    )
}

impl Job {
    pub fn attempt_copy(&self, source: &str, sink: &str) -> Outcome {
        self.write("pipeline.yaml", pipeline(source, sink)).run(&["run", "pipeline.yaml"])
    }

    /// Returns what the run prints.
    #[track_caller]
    pub fn copy(&self, source: &str, sink: &str) -> String {
        let outcome = self.attempt_copy(source, sink);
        assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
        outcome.stdout
    }

    #[track_caller]
    pub fn refuses_copy(&self, source: &str, sink: &str, words: &[&str]) {
        let outcome = self.attempt_copy(source, sink);
        assert!(matches!(outcome.exit, Some(1 | 4)) && !outcome.panicked(), "{}", outcome.stderr);
        assert!(words.iter().all(|word| outcome.stderr.contains(word)), "{}", outcome.stderr);
    }
}

pub const PRINT_CSV: &str = r#"type: csv, path: "-""#;
const UNEVEN: &str = "{\"a\":1}\n{\"a\":\"x\\\"y\"}\n{\"a\":null,\"b\":true}\n";

#[test]
fn standard_input_may_be_compressed() {
    let job = Job::new();
    job.write("in.csv", "a\n1\n").copy("type: csv, path: in.csv, schema: []", "type: csv, path: in.gz");
    job.write("pipeline.yaml", pipeline(r#"type: csv, path: "-", schema: []"#, PRINT_CSV));
    let outcome =
        Outcome::of(job.command(&["run", "pipeline.yaml"]).stdin(File::open(job.path("in.gz")).unwrap()));
    assert_eq!(outcome.stdout, "a\n1\n");
}

#[test]
fn a_compressed_file_takes_a_header_that_widens_late() {
    for (name, magic) in [("out.csv.gz", [0x1f, 0x8b]), ("out.csv.zst", [0x28, 0xb5])] {
        let job = Job::new();
        let sink = format!("type: csv, path: {name}, write_meta: true");
        job.write("in.json", UNEVEN)
            .write("pipeline.yaml", pipeline("type: json, path: in.json, schema: []", &sink));
        Outcome::of(job.command(&["run", "pipeline.yaml"]).env("CLINKER_BLOCK_BYTES", "1"));
        let files = job.files();
        assert!(files[name].starts_with(&magic));
        let sidecar: serde_json::Value =
            serde_json::from_slice(&files[&format!("{name}.meta.json")]).unwrap();
        assert_eq!(sidecar["bytes_written"], files[name].len());
        let read = job.copy(&format!("type: csv, path: {name}, schema: []"), PRINT_CSV);
        assert_eq!(read, "a,b\n1,\n\"x\"\"y\",\n,true\n");
    }
}

#[test]
fn numbers_go_before_a_double_extension_and_limits_count_uncompressed_bytes() {
    let (job, source) = (Job::new(), "type: csv, path: in.csv, schema: []");
    job.write("in.csv", "a\n1\n2\n3\n").write("u.v2.csv.gz", "");
    job.copy(source, "type: csv, path: s.csv.gz, split: { max_bytes: 6 }");
    job.copy(source, "type: csv, path: u.v2.csv.gz, if_exists: unique_suffix");
    let names: Vec<String> = job.files().into_keys().filter(|name| name.ends_with(".gz")).collect();
    assert_eq!(names, ["s_0001.csv.gz", "s_0002.csv.gz", "u.v2-1.csv.gz", "u.v2.csv.gz"]);
}

#[test]
fn csv_styles_hold_when_the_header_widens() {
    let sink =
        "type: csv, path: out.csv, options: { line_separator: crlf, write_bom: true, quote_all: true }";
    for (block, order) in
        [("1", ""), ("1000", ""), ("1", ", split: { max_bytes: 999, naming: 'out{seq:1}' }")]
    {
        let job = Job::new();
        job.write("in.json", UNEVEN);
        job.write(
            "pipeline.yaml",
            pipeline("type: json, path: in.json, schema: []", &format!("{sink}{order}")),
        );
        Outcome::of(job.command(&["run", "pipeline.yaml"]).env("CLINKER_BLOCK_BYTES", block));
        let written = job.files().into_iter().find(|(name, _)| name.starts_with("out")).unwrap().1;
        let expected = "\u{feff}\"a\",\"b\"\r\n\"1\",\"\"\r\n\"x\"\"y\",\"\"\r\n\"\",\"true\"\r\n";
        assert_eq!(String::from_utf8(written).unwrap(), expected);
    }
}

#[test]
fn implied_decimals_go_both_ways_and_lose_no_digit() {
    let layout = r#"schema: [{ name: a, type: nullable(decimal), width: 6, pad: "0", implied_decimals: 2 }]"#;
    let (fixed, csv) = (format!("type: fixed_width, path: a.dat, {layout}"), "type: csv, path: in.csv");
    let (job, decimals) = (Job::new(), format!("{csv}, schema: [{{ name: a, type: decimal }}]"));
    job.write("in.csv", "a\n12.5\n-0.05\n7\n0\n").copy(&decimals, &fixed);
    assert_eq!(job.files()["a.dat"], b"001250\n-00005\n000700\n000000\n");
    assert_eq!(job.copy(&fixed, PRINT_CSV), "a\n12.50\n-0.05\n7.00\n0.00\n");

    job.write("in.csv", "a\n1.005\n").refuses_copy(&decimals, &fixed, &["1.005", "`scale: 2`"]);
    job.write("a.dat", "012.50\n").refuses_copy(&fixed, PRINT_CSV, &["12.50", "implied_decimals"]);
}

#[test]
fn a_log_at_debug_level_names_each_output() {
    let job = Job::new();
    job.write("in.csv", "a\n1\n").copy("type: csv, path: in.csv, schema: []", "type: csv, path: out.csv");
    let outcome = job.run(&["run", "pipeline.yaml", "--log-level", "debug"]);
    assert!(outcome.stderr.ends_with("wrote out.csv: 1 rows, 4 bytes\n"), "{}", outcome.stderr);
}

#[test]
fn a_late_date_proves_the_order_at_any_block_size_and_from_a_pipe() {
    let job = Job::new();
    job.write("in.csv", format!("d\n{}25/04/2031\n", "03/04/2031\n".repeat(50)));
    for path in ["in.csv", "'-'"] {
        let source = format!("type: csv, path: {path}, schema: [{{ name: d, type: date }}]");
        let mut command =
            job.write("pipeline.yaml", pipeline(&source, PRINT_CSV)).command(&["run", "pipeline.yaml"]);
        command.env("CLINKER_BLOCK_BYTES", "30").stdin(std::fs::File::open(job.path("in.csv")).unwrap());
        let expected = format!("d\n{}2031-04-25\n", "2031-04-03\n".repeat(50));
        assert_eq!(Outcome::of(&mut command).stdout, expected);
    }
}
