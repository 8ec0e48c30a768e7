//! Random text survives being written to a message format and read back, and never breaks out of its field.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::files::pipeline;
use crate::job::{Job, Outcome, check_all};

const ISA: &str = "['00', '', '00', '', ZZ, A, ZZ, B, '310409', '1200', '^', '00501', '1', '0', T, ':']";

struct Format {
    name: &'static str,
    options: String,
    /// What a value is made of.
    pieces: &'static [&'static str],
    /// The columns that hold random text.
    columns: &'static [&'static str],
    first: Value,
    other: Value,
}

fn formats() -> Vec<Format> {
    vec![
        Format {
            name: "edifact",
            options: "interchange: ['UNOW:4', A, B, '20310409:1200', '1'], message_type: 'ORDERS:D:96A:UN'"
                .to_owned(),
            pieces: &["x", "é", "🦀", " ", "+", ":", "'", "?", "*", "\nx", "\r\nx", "UNT+1'"],
            columns: &["e01", "e02", "e05"],
            first: json!({ "seg_id": "UNH" }),
            other: json!({ "seg_id": "FTX" }),
        },
        Format {
            name: "x12",
            options: format!(
                "interchange: {ISA}, set_type: '850', group_header: [PO, A, B, '20310409', '1200', '1', X, '005010']"
            ),
            pieces: &["x", "é", "🦀", " ", ":", "^", "?", "\nx", "SE"],
            columns: &["e01", "e02", "e05"],
            first: json!({ "seg_id": "ST" }),
            other: json!({ "seg_id": "MSG" }),
        },
        Format {
            name: "hl7",
            options: String::new(),
            pieces: &[
                "x", "é", "🦀", " ", "|", "^", "~", "\\", "&", "\r", "\n", "\\F\\", "\rMSH|", "\u{1c}",
                "\u{b}",
            ],
            columns: &["f01", "f02", "f05"],
            first: json!({ "seg_id": "MSH" }),
            other: json!({ "seg_id": "NTE" }),
        },
        Format {
            name: "swift",
            options: "basic_header: F01BANKBEBBAXXX0000000000".to_owned(),
            pieces: &["x", "é", "🦀", " ", ":", "{", "}", "-}", "\nx", "\n\nx", "{4:", "$"],
            columns: &["value"],
            first: json!({ "tag": "20", "value": "REF" }),
            other: json!({ "tag": "79" }),
        },
    ]
}

#[test]
fn random_values_read_back() {
    let formats = formats();
    let trials = formats
        .iter()
        .flat_map(|format| (0..8).map(move |seed| (format!("{} {seed}", format.name), (format, seed))));
    check_all(&trials.collect::<Vec<_>>(), |&(format, seed)| {
        let (mut rng, job) = (Rng::with_seed(seed), Job::new());
        let record = |_| {
            let mut record = format.other.clone();
            for column in format.columns {
                let text: String = (0..rng.usize(..8)).map(|_| *rng.choice(format.pieces).unwrap()).collect();
                record[column] = if text.is_empty() { Value::Null } else { text.into() };
            }
            record
        };
        let records: Vec<Value> = [format.first.clone()].into_iter().chain((0..60).map(record)).collect();
        job.write("in.json", Value::from(records.clone()).to_string());
        let Format { name, options, .. } = format;
        job.copy(
            "type: json, path: in.json, schema: []",
            &format!("type: {name}, path: message, options: {{ {options} }}"),
        );

        let source = format!("type: {name}, path: message, schema: {{ generated: {{}} }}");
        job.write("pipeline.yaml", pipeline(&source, "type: json, path: '-', omit_nulls: true"));
        let block_bytes = rng.usize(1..500).to_string();
        let outcome =
            Outcome::of(job.command(&["run", "pipeline.yaml"]).env("CLINKER_BLOCK_BYTES", block_bytes));
        let read: Vec<Value> = serde_json::from_str(&outcome.stdout).unwrap_or_default();
        if read.len() != records.len() {
            return vec![format!("{} records were read: {}", read.len(), outcome.stderr)];
        }
        let changed =
            records.iter().zip(&read).skip(1).filter(|(a, b)| format.columns.iter().any(|at| a[at] != b[at]));
        changed.take(1).map(|(written, read)| format!("{written} reads back as {read}")).collect()
    });
}

#[test]
fn text_that_a_format_cannot_escape_is_refused() {
    let formats = formats();
    let cases = [(1, "e01", "a*b"), (1, "e01", "a~SE*1"), (3, "value", "a\n-}"), (3, "value", "a\n:20:b")];
    for (Format { name, options, other, .. }, column, text) in
        cases.map(|(at, column, text)| (&formats[at], column, text))
    {
        let (job, mut record) = (Job::new(), other.clone());
        record[column] = text.into();
        job.write("in.json", record.to_string());
        let sink = format!("type: {name}, path: message, options: {{ {options} }}");
        job.refuses_copy("type: json, path: in.json, schema: []", &sink, &[column, "row 1"]);
        assert!(!job.files().contains_key("message"));
    }
}
