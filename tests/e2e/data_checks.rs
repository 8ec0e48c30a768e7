//! A sink's `checks` and `contract`.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::databases::ends;
use crate::job::{Job, Outcome};

/// A sink with these keys reads `rows`, and may refer to `codes`. `top` has further keys of the pipeline.
fn write<'j>(job: &'j Job, top: &str, sink: &str) -> &'j Job {
    let rows = "schema: [{ name: id, type: nullable(int) }, { name: kg, type: nullable(decimal) }]";
    let nodes = format!(
        "  - {{ type: source, name: rows, config: {{ type: csv, path: rows.csv, {rows} }} }}
  - {{ type: sink, name: out, input: rows, config: {{ type: csv, path: out.csv, {sink} }} }}
  - {{ type: source, name: codes, config: {{ type: csv, path: codes.csv, schema: [{{ name: code, type: decimal }}] }} }}"
    );
    job.write("pipeline.yaml", format!("pipeline: {{ name: test }}\n{top}\nnodes:\n{nodes}\n"))
}

fn run(rows: &str, sink: &str) -> Outcome {
    let job = Job::new();
    write(&job, "", sink).write("rows.csv", format!("id,kg\n{rows}")).write("codes.csv", "code\n1.0\n");
    job.run(&["run", "pipeline.yaml"])
}

#[test]
fn findings_agree_with_a_model_at_any_thread_count_and_limit() {
    let (job, mut rng) = (Job::new(), Rng::with_seed(5));
    let ids: Vec<Option<u32>> = (0..6000).map(|_| (rng.u8(..50) > 0).then(|| rng.u32(..40_000))).collect();
    let rows = ids.iter().map(|id| format!("{},1.5\n", id.map_or(String::new(), |id| id.to_string())));
    let codes = (0..40_000).filter(|code| code % 9 > 0).map(|code| format!("{code}.00\n"));
    job.write("rows.csv", "id,kg\n".to_owned() + &rows.collect::<String>());
    job.write("codes.csv", "code\n".to_owned() + &codes.collect::<String>());
    let checks = "checks: [{ unique: [id] }, { not_null: [kg, id] }, { check: count_distinct(id) == sum(kg) }, \
        { references: { columns: [id], node: codes, node_columns: [code] } }]";
    write(&job, "", checks);

    let mut counts = BTreeMap::new();
    ids.iter().flatten().for_each(|id| *counts.entry(*id).or_insert(0) += 1);
    let finding = |is_bad: &dyn Fn(u32) -> bool, predicate: &str| {
        let bad: Vec<_> = ids.iter().flatten().filter(|&&id| is_bad(id)).collect();
        let first = (0..bad.len()).filter(|&at| !bad[..at].contains(&bad[at])).take(5);
        format!(
            "{} record(s) {predicate}: {}, ...",
            bad.len(),
            Vec::from_iter(first.map(|at| format!("`{}`", bad[at]))).join(", ")
        )
    };
    let nulls: Vec<_> = (1..).zip(&ids).filter(|(_, id)| id.is_none()).map(|(row, _)| row).collect();
    let expected = [
        finding(&|id| counts[&id] > 1, "share their key `id` with another"),
        finding(&|id| id % 9 == 0, "have a key `id` that `codes` lacks"),
        format!(
            "{} record(s) have a null in `kg` or `id`: row {} of `rows.csv`, row {} of",
            nulls.len(),
            nulls[0],
            nulls[1]
        ),
        format!("`count_distinct(id)` is {}, `sum(kg)` is 9000.0", counts.len()),
    ];
    let [first, second] =
        job.run_both_ways(|outcome| ends(outcome, 3, &expected.each_ref().map(String::as_str)).stderr);
    assert_eq!(first, second);
    assert!(!job.path("out.csv").exists());
    ends(job.run(&["run", "pipeline.yaml", "--dry-run", "-n", "3000"]), 0, &[]);
}

#[test]
fn checks_see_the_records_as_they_are_written() {
    let rounded = "schema: [{ name: kg, type: decimal, scale: 0 }], checks: [{ unique: [kg] }]";
    ends(run("1,1.1\n2,1.2\n", rounded), 3, &["E425", "`1`"]);
    ends(run("1,1.0\n2,1.00\n", "checks: [{ unique: [kg] }]"), 3, &["E425"]);
    ends(run("1,\n1,\n", "checks: [{ unique: [id, kg] }]"), 0, &[]);
    ends(
        run("1,1\n2,\n", "sort_order: [{ field: kg, null_order: drop }], checks: [{ not_null: [kg] }]"),
        0,
        &[],
    );
    ends(run("1,1\n1,2\n", "partition_by: [id], checks: [{ unique: [id] }]"), 3, &["E425"]);
    ends(run("1,1\n", "mapping: [{ key: id }], checks: [{ unique: [id] }]"), 1, &["E203"]);
    ends(
        run("1,1\n", "checks: [{ references: { columns: [id], node: codes, node_columns: [code] } }]"),
        0,
        &[],
    );
}

#[test]
fn a_condition_fails_unless_it_is_true() {
    ends(run("", "checks: [{ check: count(*) > 0 }]"), 3, &["`count(*)` is 0"]);
    ends(run("", "checks: [{ check: count(*) == 0 }]"), 0, &[]);
    ends(run("1,\n", "checks: [{ check: 'min(kg > 0 or null)' }]"), 3, &["E425"]);
    ends(
        run("1,1\n0,1\n", "checks: [{ check: sum(kg / id) > 0 }]"),
        3,
        &["1 record(s) cannot be evaluated: row 2"],
    );
    ends(run("", "checks: [{ check: id > 0 }]"), 1, &["E200"]);
}

#[test]
fn a_malformed_check_is_refused() {
    for (check, code) in [
        ("{ name: idle }", "E503"),
        ("{ unique: [id], not_null: [id] }", "E511"),
        ("{ unique: [] }", "E504"),
        ("{ references: { columns: [id], node: nowhere } }", "E004"),
        ("{ references: { columns: [id], node: codes } }", "E203"),
        ("{ references: { columns: [id, kg], node: codes, node_columns: [code] } }", "E511"),
    ] {
        ends(run("", &format!("checks: [{check}]")), 1, &[code]);
    }
}

#[test]
fn a_contract_binds_order_carried_columns_and_nulls() {
    let contract = |columns: &str| format!("contract: exact, include_unmapped: false, schema: [{columns}]");
    let (id, kg) = ("{ name: id, type: int }", "{ name: kg, type: nullable(decimal) }");
    ends(run("1,\n", &contract(&format!("{id}, {kg}"))), 0, &[]);
    ends(run("1,\n,2\n", &contract(&format!("{id}, {kg}"))), 3, &["E425", "`id`", "row 2"]);
    ends(run("", &contract(&format!("{kg}, {id}"))), 1, &["E426", "order"]);
    ends(run("", &format!("contract: exact, schema: [{id}, {kg}]")), 1, &["E426", "on_unmapped"]);
    ends(run("", "contract: exact"), 1, &["E426", "schema"]);
}

#[test]
fn a_reference_reads_a_port_beside_several_inputs_and_sees_no_withdrawn_row() {
    let job = Job::new();
    job.write("a.csv", "id,parent\n1,\n2,1\n").write("b.csv", "id,parent\n3,4\n");
    job.write("keys.csv", "group,id\ng,1\nh,4\nh,bad\n").write(
        "pipeline.yaml",
        "pipeline: { name: test }
error_handling: { strategy: continue, dlq: { path: bad.csv } }
nodes:
  - { type: source, name: a, config: { type: csv, path: a.csv, schema: &rows [{ name: id, type: int }, { name: parent, type: nullable(int) }] } }
  - { type: source, name: b, config: { type: csv, path: b.csv, schema: *rows } }
  - type: source
    name: keys
    config: { type: csv, path: keys.csv, correlation_key: group, schema: [{ name: group, type: string }, { name: id, type: int }] }
  - { type: route, name: split, input: keys, config: { conditions: { low: id < 9 }, default: high } }
  - type: sink
    name: out
    input: [a, b]
    config:
      type: csv
      path: out.csv
      checks: [{ references: { columns: [parent], node: split.low, node_columns: [id] }, severity: warn }]
",
    );
    ends(job.run(&["run", "pipeline.yaml"]), 2, &["W425", "1 record(s)", "`4`"]);
    assert_eq!(job.files()["out.csv"], b"id,parent\n1,\n2,1\n3,4\n");
}
