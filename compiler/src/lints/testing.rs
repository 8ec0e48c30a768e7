//! Tests of lints, as text in and text out.
//!
//! A finding is written `CODE text`, with the text that it points at, and then `-> replacement` if it has a fix. Several
//! stand between semicolons. Every fix is also applied, and must leave no error and one such warning fewer.

use std::path::Path;

use crate::project::edited;
use crate::{Database, Diagnostic, Options};

const SOURCE: &str = "
  - type: source
    name: rows
    config:
      type: csv
      path: in.csv
      schema:
        - { name: id, type: int }
        - { name: qty, type: int }
        - { name: tip, type: nullable(int) }
        - { name: net, type: decimal }
        - { name: fee, type: nullable(decimal) }
        - { name: rate, type: float }
        - { name: name, type: string }
        - { name: city, type: nullable(string) }
        - { name: status, type: string, enum: [open, paid, void] }
        - { name: day, type: date }
        - { name: at, type: date_time }";

/// Lints a transform's `program`, over the columns of [`SOURCE`].
#[track_caller]
pub fn cxl(program: &str, expected: &str) {
    opt_in("", program, expected);
}

/// Lints a transform's `program` with the `codes` turned on.
#[track_caller]
pub fn opt_in(codes: &str, program: &str, expected: &str) {
    let program = program.replace('\n', "\n        ");
    let step = format!(
        "\n  - type: transform\n    name: step\n    input: rows\n    config:\n      cxl: |\n        {program}"
    );
    pipeline(&format!("pipeline: {{ name: p, warn: [{codes}] }}"), &(step + &json_sink("step")), expected);
}

/// Lints these nodes, one to a line in flow style, after the source `rows`. A sink reads the node `step`, if there is one.
#[track_caller]
pub fn nodes(lines: &[&str], expected: &str) {
    nodes_under("pipeline: { name: p }", lines, expected);
}

/// Lints these [`nodes`] under other top-level keys.
#[track_caller]
pub fn nodes_under(top: &str, lines: &[&str], expected: &str) {
    let listed: String = lines.iter().map(|line| format!("\n  - {{ {line} }}")).collect();
    let sink = if listed.contains("name: step,") { json_sink("step") } else { String::new() };
    pipeline(top, &(listed + &sink), expected);
}

/// Lints a sink with this `config`, after a transform with this `program`.
#[track_caller]
pub fn sink(program: &str, config: &str, expected: &str) {
    let transform = format!("type: transform, name: last, input: rows, config: {{ cxl: '{program}' }}");
    nodes(&[&transform, &format!("type: sink, name: out, input: last, config: {{ {config} }}")], expected);
}

/// Lints a job that has this `transform` after a source with the string `name`, or else this `source`.
#[track_caller]
pub fn job(source: &str, transform: &str, expected: &str) {
    let source = format!(
        "LocalFile {{ path = in.csv, file_format_type = csv, schema {{ fields {{ name = string, day = date }} }}\n{source} }}"
    );
    files(
        &[(
            "job.conf",
            &format!("source {{ {source} }}\ntransform {{ {transform} }}\nsink {{ Console {{}} }}"),
        )],
        expected,
    );
}

fn json_sink(input: &str) -> String {
    format!("\n  - {{ type: sink, name: end, input: {input}, config: {{ type: json, path: end.json }} }}")
}

/// The text of a pipeline that has the source `rows`, and then `nodes`.
pub fn text(top: &str, nodes: &str) -> String {
    format!("{top}\nnodes:{SOURCE}{nodes}\n")
}

#[track_caller]
pub fn pipeline(top: &str, nodes: &str, expected: &str) {
    files(&[("pipeline.yaml", &text(top, nodes))], expected);
}

/// Lints the first of `files`.
#[track_caller]
pub fn files(files: &[(&str, &str)], expected: &str) {
    let found = diagnostics(files);
    assert_eq!(found.iter().map(describe).collect::<Vec<_>>().join("; "), expected, "in {}", files[0].1);
    for (diagnostic, fix) in found.iter().filter_map(|each| Some((each, each.fix.as_ref()?))) {
        let file = &fix.edits[0].0.file;
        let fixed = edited(&file.text, fix.edits.iter().map(|(at, text)| (at.span, &**text)).collect());
        let files: Vec<_> = files
            .iter()
            .map(|&(name, text)| (name, if Path::new(name) == file.path { &*fixed } else { text }))
            .collect();
        let count = |all: &[Diagnostic]| all.iter().filter(|each| each.code == diagnostic.code).count();
        let left = diagnostics(&files);
        assert!(!left.iter().any(Diagnostic::is_error) && count(&left) < count(&found), "{fixed}");
    }
}

fn diagnostics(files: &[(&str, &str)]) -> Vec<Diagnostic> {
    let mut database = Database::default();
    files.iter().for_each(|(name, text)| database.set_file(Path::new(name), text.as_bytes()));
    let options = Options { lints: true, ..Options::default() };
    database.diagnostics(database.unit(Path::new(files[0].0), options)).to_vec()
}

fn describe(diagnostic: &Diagnostic) -> String {
    let at = &diagnostic.labels[0].at;
    let cause = if diagnostic.is_error() { &*diagnostic.message } else { &at.file.text[at.span.range()] };
    let fix =
        diagnostic.fix.iter().flat_map(|fix| &fix.edits).map(|(_, text)| format!(" -> {}", text.trim()));
    format!("{} {cause}{}", diagnostic.code.name(), fix.collect::<String>())
}
