//! Tests as source text with carets.
//!
//! A comment line such as `#   ^^^ E203 some words` expects that code on the characters above the carets, with
//! those words in its message or help. No other diagnostic may be reported.

mod cxl;
mod pipeline;
mod seatunnel;

use std::path::Path;

use crate::{Database, Diagnostic, Options};

#[track_caller]
pub fn check(annotated: &str) {
    check_file("pipeline.yaml", annotated);
}

#[track_caller]
pub fn check_file(name: &str, annotated: &str) {
    let (mut text, mut expected) = (String::new(), Vec::new());
    for line in annotated.lines() {
        match line.find('^').filter(|_| line.trim_start().starts_with('#')) {
            Some(start) => {
                let (carets, note) = line[start..].split_once(' ').expect("a code follows the carets");
                let (code, words) = note.split_once(' ').unwrap_or((note, ""));
                let place = format!("{}:{}-{}", text.lines().count(), start + 1, start + 1 + carets.len());
                expected.push((format!("{place} {code}"), words));
            }
            None => text.extend([line, "\n"]),
        }
    }
    let found: Vec<_> = diagnostics(name, &text).iter().map(describe).collect();
    let agree =
        |((head, words), found): (&(String, &str), &String)| found.starts_with(head) && found.contains(words);
    assert!(
        expected.len() == found.len() && expected.iter().zip(&found).all(agree),
        "expected {expected:#?}\nfound {found:#?}"
    );
}

/// Checks a program that reads `qty: int`, `price: decimal`, `name: string`, `day: date` and `tags: array`.
/// Its lines must be indented by eight spaces or more.
#[track_caller]
pub fn check_cxl(program: &str) {
    let columns = ["qty: int", "price: decimal", "name: string", "day: date", "tags: array"]
        .map(|column| format!("{{ name: {} }}", column.replace(':', ", type:")));
    check(&format!(
        "pipeline: {{ name: p }}
nodes:
  - {{ type: source, name: rows, config: {{ type: json, path: in.json, schema: [{}] }} }}
  - {{ type: sink, name: out, input: step, config: {{ type: json, path: out.json }} }}
  - type: transform
    name: step
    input: rows
    config:
      cxl: |{program}",
        columns.join(", ")
    ));
}

fn diagnostics(name: &str, text: &str) -> Vec<Diagnostic> {
    let (mut database, path) = (Database::default(), Path::new(name));
    database.set_file(path, text.as_bytes());
    database.diagnostics(database.unit(path, Options::default())).to_vec()
}

fn describe(diagnostic: &Diagnostic) -> String {
    let at = &diagnostic.labels[0].at;
    let (start, end) = (at.file.position(at.span.start), at.file.position(at.span.end));
    let Diagnostic { code, message, help, .. } = diagnostic;
    format!("{}:{}-{} {code:?} {message}; {}", start.line, start.column, end.column, help.join("; "))
}
