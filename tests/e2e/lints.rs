//! What holds for all lints: where they are reported, how they are turned off, and that fixes and edits are safe.

use std::path::Path;

use clinker_compiler::{Database, Options};
use fastrand::Rng;

use crate::job::{Job, check_all};

const PIPELINE: &str = r#"pipeline:
  name: orders
nodes:
  - type: source
    name: orders
    config:
      type: csv
      path: in.csv
      schema:
        - { name: status, type: string, enum: [open, paid, void] }
        - { name: tip, type: nullable(int) }
        - { name: day, type: date }
  - type: transform
    name: kept
    input: orders
    config:
      cxl: |
        use fees
        # Only what is still due.
        filter status == "open" or not (status in ["void"]) and true
        emit fee = if tip is not null and tip == 2 then fees.flat else null
        emit label = fees.label(tip ?? 0)
  - type: route
    name: by
    input: kept
    config:
      conditions:
        recent: 'status == "open" and day > #2031-04-01#'
      default: old
  - { type: sink, name: out, input: [by.recent, by.old], config: { type: csv, path: out.csv } }
"#;

const FEES: &str = "let flat = 2.50d\nfn label(n) = if n > 1 then \"high\" else \"low\"\n";

fn job(pipeline: &str) -> Job {
    let job = Job::new();
    job.write(
        "in.csv",
        "status,tip,day\nopen,2,2031-05-01\npaid,,2031-05-01\nvoid,1,2031-01-01\nopen,3,2031-01-01\n",
    );
    job.write("rules/fees.cxl", FEES).write("rules/spare.cxl", "let a = 1").write("pipeline.yaml", pipeline);
    job
}

/// The codes that `check` reports.
fn codes(job: &Job) -> Vec<String> {
    let found: serde_json::Value =
        serde_json::from_str(&job.run(&["check", "--format", "json", "pipeline.yaml"]).stdout).unwrap();
    found.as_array().unwrap().iter().map(|each| each["code"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn no_example_draws_a_lint() {
    let outcome =
        Job::new().run(&["check", "--deny-warnings", concat!(env!("CARGO_MANIFEST_DIR"), "/examples")]);
    assert_eq!((outcome.exit, &*outcome.stderr), (Some(0), ""));
}

#[test]
fn the_certain_fixes_give_the_output_that_was_meant() {
    const SLIPS: [(&str, &str); 12] = [
        ("\" or not", "\" OR not"),
        ("or not (", "or NOT ("),
        ("status in", "status IN"),
        ("]) and", "]) &&"),
        (" true", " True"),
        ("tip is not null", "tip IS NOT NULL"),
        ("tip == 2", "tip = 2"),
        ("else null", "else None"),
        ("filter status ==", "filter status ="),
        ("use fees\n", "use spare\n        use fees\n        use spare as other # why?\n"),
        ("'status == \"open\" and day > #2031-04-01#'", "status == \"open\" and day > #2031-04-01#"),
        ("\"open\" and day", "\"open\" AND day"),
    ];
    let output = |job: &Job| {
        assert_eq!(job.run(&["run", "pipeline.yaml"]).exit, Some(0));
        job.files().remove("out.csv").unwrap()
    };
    let meant = output(&job(PIPELINE));
    let seeds: Vec<_> = (0..SLIPS.len() + 12).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed as u64);
        let slips = SLIPS
            .iter()
            .enumerate()
            .filter(|(index, _)| *index == seed || (seed >= SLIPS.len() && rng.bool()));
        let text = slips.fold(PIPELINE.to_owned(), |text, (_, (right, wrong))| text.replace(right, wrong));
        let job = job(&text);
        let outcome = job.run(&["check", "--fix", "--deny-warnings", "pipeline.yaml"]);
        let is_mended =
            outcome.stderr.starts_with("fixed") && outcome.exit == Some(0) && output(&job) == meant;
        Vec::from_iter((!is_mended).then(|| format!("{}\n{text}", outcome.stderr)))
    });
}

#[test]
fn lints_after_an_edit_are_those_of_a_cold_check() {
    const EDITS: [(&str, &str); 12] = [
        ("\"void\"]", "\"viod\"]"),
        ("paid, void]", "paid]"),
        ("nullable(int)", "int"),
        ("tip ?? 0", "tip"),
        ("input: kept", "input: orders"),
        ("[by.recent, by.old]", "[by.old]"),
        ("name: kept\n", "name: kept\n    allow: [W910, W920]\n"),
        ("name: orders\nnodes", "name: orders\n  warn: [W990, W991]\nnodes"),
        ("cxl: |", "cxl: >"),
        ("out.csv }", "in.csv, exclude: [fee, lable] }"),
        ("emit label", "let spare = null\n        emit label"),
        ("emit fee", "emit fee = nothing\n        emit fee"),
    ];
    let (path, options) = (Path::new("pipeline.yaml"), Options { lints: true, ..Options::default() });
    let open = |text: &str| {
        let mut database = Database::default();
        database.set_file(path, text.as_bytes());
        database.set_file(Path::new("rules/fees.cxl"), FEES.as_bytes());
        let unit = database.unit(path, options.clone());
        (database, unit)
    };
    let ((mut warm, unit), mut rng, mut is_made, mut lints) =
        (open(PIPELINE), Rng::with_seed(3), [false; EDITS.len()], 0);
    for _ in 0..200 {
        is_made[rng.usize(..EDITS.len())] ^= true;
        let edits = EDITS.iter().zip(is_made).filter(|(_, is_made)| *is_made);
        let text = edits.fold(PIPELINE.to_owned(), |text, ((old, new), _)| text.replace(old, new));
        warm.set_file(path, text.as_bytes());
        let (cold, cold_unit) = open(&text);
        assert_eq!(warm.diagnostics(unit), cold.diagnostics(cold_unit), "{text}");
        lints += warm.diagnostics(unit).iter().filter(|found| found.code.is_lint()).count();
    }
    assert!(lints > 50, "{lints}");
}

#[test]
fn compile_reports_lints_but_a_run_does_not() {
    let job = job(&PIPELINE.replace("\"void\"]", "\"viod\"]"));
    assert!(job.run(&["compile", "pipeline.yaml", "-o", "plan.bin"]).stderr.contains("W910"));
    for command in [["run", "pipeline.yaml"], ["exec", "plan.bin"]] {
        let outcome = job.run(&command);
        assert!(outcome.exit == Some(0) && !outcome.stderr.contains("W910"), "{}", outcome.stderr);
    }
    job.write(
        "pipeline.yaml",
        PIPELINE.replace("\"void\"]", "\"viod\"]").replace("out.csv }", "out.csv, nope: 1 }"),
    );
    assert_eq!(codes(&job), ["E502"]);
}

#[test]
fn a_lint_in_a_module_must_hold_for_every_call() {
    let with = |calls: &str| PIPELINE.replace("fees.label(tip ?? 0)", calls);
    assert_eq!(codes(&job(&with("fees.label(tip) + fees.label(tip + 1)"))), ["W900"]);
    assert_eq!(codes(&job(&with("fees.label(tip) + fees.label(1)"))), [""; 0]);
    let text = with("fees.label(tip)");
    assert_eq!(codes(&job(&text.replace("name: kept\n", "name: kept\n    allow: [W900]\n"))), ["W900"]);
    assert_eq!(
        codes(&job(&text.replace("name: orders\nnodes", "name: orders\n  allow: [W900]\nnodes"))),
        [""; 0]
    );
}

#[test]
fn a_lint_in_a_composition_must_hold_for_every_call() {
    let lints = |calls: &[&str]| {
        let nodes = calls.iter().enumerate().map(|(number, call)| {
            format!(
                "  - {{ type: composition, name: c{number}, use: grade.comp.yaml, {call} }}
  - {{ type: sink, name: s{number}, input: c{number}, config: {{ type: csv, path: s{number}.csv }} }}\n"
            )
        });
        let known = "  - { type: transform, name: known, input: orders, config: { cxl: filter tip > 0 }, allow: [W920] }\n";
        let job = job(&format!("{PIPELINE}{known}{}", nodes.collect::<String>()));
        job.write(
            "grade.comp.yaml",
            "_compose:
  name: grade
  inputs: { rows: { schema: [{ name: tip, type: nullable(int) }] } }
  outputs: { out: graded }
nodes:
  - { type: transform, name: graded, input: rows, config: { cxl: emit grade = if tip > 1 then 'A' else 'B' } }\n",
        );
        codes(&job)
    };
    assert_eq!(lints(&["input: orders", "input: orders"]), ["W900"]);
    assert_eq!(lints(&["input: orders", "input: known"]), [""; 0]);
    assert_eq!(lints(&["input: orders, allow: [W900]"]), [""; 0]);
    assert_eq!(lints(&["input: orders, allow: [W900]", "input: orders"]), ["W900"]);
}

#[test]
fn allow_takes_warnings_and_warn_only_opt_in_lints() {
    let with = |keys: &str, more: &str| {
        codes(&job(&format!(
            "{}{more}",
            PIPELINE.replace("name: orders\nnodes", &format!("name: orders\n  {keys}\nnodes"))
        )))
    };
    let twin = "  - { type: sink, name: OUT, input: orders, config: { type: csv, path: twin.csv }";
    assert_eq!(with("", &format!("{twin} }}")), ["W002"]);
    assert_eq!(with("", &format!("{twin}, allow: [W002] }}")), [""; 0]);
    assert_eq!(with("allow: [W850, W365, E200]\n  warn: [W930]", ""), ["E900"; 4]);
    let unsure =
        "  - { type: transform, name: t, input: orders, config: { cxl: filter tip > 1 }, allow: [W920] }";
    assert_eq!(with("warn: [W991]", unsure), ["W991"]);
    assert_eq!(with("warn: [W991]\n  allow: [W991]", unsure), [""; 0]);
}
