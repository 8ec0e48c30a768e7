//! `clinker diff` says "no changes" only of pipelines that write the same, and names each kind of change.

use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;

use crate::job::{Job, check_all};
use crate::pipelines::{NODES, SINKS, difference, files, run};

/// What to replace in a random pipeline. Some change nothing, and some only a column that may not be written.
const EDITS: &[(&str, &str)] = &[
    (" / value", "/(value)"),
    ("emit ", "emit  "),
    ("100", "90"),
    (" > ", " >= "),
    ("l.id", "r.id"),
    ("r.key", "l.key"),
    ("r.tag", "l.tag"),
    ("order: desc", "order: asc"),
    ("[key]", "[tag]"),
    ("min(", "max("),
    ("preceding: 3", "preceding: 2"),
    ("limit: 50", "limit: 40"),
    ("match: all", "match: first"),
    ("match: anti", "match: semi"),
    (" outer ", " "),
    ("median(", "avg("),
    ("input: a,", "input: b,"),
    ("scope: document", "scope: all"),
    ("type: csv, path", "type: csv, include_header: true, path"),
    ("type: csv, path", "type: csv, include_header: false, path"),
];

#[test]
fn no_changes_means_the_same_output() {
    let seeds: Vec<_> = (0..60).map(|seed: u64| (format!("seed {seed}"), seed)).collect();
    let unchanged = AtomicUsize::new(0);
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let mut files = files(&mut rng, "{ strategy: continue }", NODES, SINKS);
        let old = files[0].1.clone();
        let places = EDITS.iter().flat_map(|edit| old.match_indices(edit.0).map(move |(at, _)| (at, edit)));
        let (at, (before, after)) = rng.choice(places.collect::<Vec<_>>()).unwrap();
        let new = format!("{}{after}{}", &old[..at], &old[at + before.len()..]);
        let outcome =
            Job::new().write("old.yaml", &old).write("new.yaml", &new).run(&["diff", "old.yaml", "new.yaml"]);
        assert!(!outcome.panicked(), "{new}\n{}", outcome.stderr);
        if outcome.stdout != "no changes\n" {
            return Vec::new();
        }
        unchanged.fetch_add(1, Ordering::Relaxed);
        let [expected, found] = [&old, &new].map(|pipeline| {
            files[0].1.clone_from(pipeline);
            let mut aftermath = run(&files, |_| {});
            aftermath.retain(|name, _| !["pipeline.yaml", "stderr"].contains(&&**name));
            aftermath
        });
        difference(&expected, &found, &format!("{old}\nwith `{after}` at byte {at}"))
    });
    assert!(unchanged.into_inner() >= 10);
}

const BASE: &str = "pipeline: { name: p, vars: { rate: { type: int, default: 2 } } }
nodes:
  - type: source
    name: in
    config: { type: csv, path: in.csv, schema: [{ name: id, type: int }, { name: tag, type: string, enum: [a, b] }] }
  - type: transform
    name: step
    input: in
    config:
      cxl: |
        filter id > 0
        let base = id * $vars.rate
        emit due = base + 1
  - type: aggregate
    name: totals
    input: step
    config:
      scope: all
      group_by: [tag]
      cxl: emit total = sum(due) emit most = max(id)
  - { type: sink, name: out, input: totals, config: { type: csv, path: out.csv, sort_order: [tag] } }
";

/// What to replace in [`BASE`], and the lines that the change gives.
const CHANGES: &[(&str, &str, &str)] = &[
    ("base", "amount", ""),
    ("default: 2", "default: 3", "logic out: logic_changed total by step at new.yaml:1"),
    ("id * $vars.rate", "id", "logic out: logic_changed total by step at new.yaml:12"),
    ("base + 1", "id + 1", "logic out: logic_changed total by step at new.yaml:13"),
    ("let base", "let idle = id + 1 let base", ""),
    ("let base", "let idle = 1 / id let base", "logic out: rows_changed by step at new.yaml:12"),
    ("emit due", "emit idle = tag.to_int() emit due", "logic out: rows_changed by step at new.yaml:13"),
    ("id > 0", "id > 1", "logic out: rows_changed by step at new.yaml:11"),
    (
        "group_by: [tag]",
        "group_by: [tag, id]",
        "breaking out: column_added id\nlogic out: rows_changed by totals at new.yaml:19",
    ),
    (" emit most = max(id)", "", "breaking out: column_removed most"),
    ("max(id)", "max(id.to_string().try_int())", "breaking out: column_nullable most"),
    ("[tag] }", "[tag], mapping: [most, total] }", "breaking out: columns_reordered"),
    ("sort_order: [tag]", "sort_order: [tag, most]", "compatible out: order_changed"),
    ("sort_order: [tag]", "sort_order: [most]", "breaking out: order_changed"),
    ("out.csv", "new.csv", "breaking out: path_changed (out.csv to new.csv)"),
    ("out.csv", "out.csv, include_header: false", "breaking out: format_changed"),
    (
        "out, input: totals, config: { type: csv, path: out",
        "other, input: totals, config: { type: csv, path: other",
        "breaking out: output_removed\ncompatible other: output_added",
    ),
    ("[a, b]", "[a]", "breaking in: input_required tag"),
    ("[a, b]", "[a, b, c]", "compatible in: input_relaxed tag"),
    ("in.csv", "other.csv", "breaking in: input_required"),
];

#[test]
fn each_change_has_its_kind_and_its_cause() {
    let changes: Vec<_> = CHANGES.iter().map(|change| (change.1.to_owned(), change)).collect();
    check_all(&changes, |(before, after, expected)| {
        let job = Job::new();
        job.write("old.yaml", BASE).write("new.yaml", BASE.replace(before, after));
        let outcome = job.run(&["diff", "old.yaml", "new.yaml"]);
        let lines = outcome.stdout.trim_end().rsplit_once('\n').map_or("", |(lines, _totals)| lines);
        let is_right = outcome.exit == Some(0) && lines == *expected;
        Vec::from_iter((!is_right).then(|| format!("{}{}", outcome.stdout, outcome.stderr)))
    });
}

#[test]
fn a_name_stays_text_in_markdown() {
    let job = Job::new();
    job.write("old.yaml", BASE).write("new.yaml", BASE.replace("emit most", "emit `<b>|*a_b*`"));
    let shown = job.run(&["diff", "old.yaml", "new.yaml", "--format", "markdown"]).stdout;
    assert!(shown.contains(r"| breaking | out | `column_renamed` &lt;b&gt;\|\*a_b\* (most to "), "{shown}");
}
