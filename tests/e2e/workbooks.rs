//! The xlsx sink. `tests/interop` has another program look at its cells.

use crate::databases::ends;
use crate::files::{PRINT_CSV, pipeline};
use crate::job::Job;

const TYPED: &str = "schema: [{ name: id, type: int }, { name: price, type: nullable(decimal), scale: 2 }, \
    { name: at, type: date_time }]";

fn read(job: &Job, keys: &str) -> String {
    ends(job.attempt_copy(&format!("type: xlsx, {keys}"), PRINT_CSV), 0, &[]).stdout
}

/// A pipeline in which sinks `a` and `b` have these keys.
fn two_sinks(a: &str, b: &str) -> String {
    let source = format!("{{ type: source, name: in, config: {{ type: csv, path: in.csv, {TYPED} }} }}");
    let sink =
        |name, keys| format!("{{ type: sink, name: {name}, input: in, config: {{ type: xlsx, {keys} }} }}");
    format!("pipeline: {{ name: test }}\nnodes: [{source}, {}, {}]", sink("a", a), sink("b", b))
}

#[test]
fn a_workbook_reads_back_and_depends_on_neither_threads_nor_memory() {
    let job = Job::new();
    let row = |id: u64| {
        let price =
            if id.is_multiple_of(3) { String::new() } else { format!("{}.{:02}", id.pow(3), id % 100) };
        format!("{},{price},{}-03-01T23:59:{:02},_x0041_\u{1}{id}\n", id.pow(6), 1900 + id, id % 60)
    };
    let text = "id,price,at,note\n".to_owned() + &(0..1200).map(row).collect::<String>();
    job.write("in.csv", &text);
    job.write(
        "pipeline.yaml",
        two_sinks("path: book.xlsx, sort_order: [id]", "path: book.xlsx, mapping: [at]"),
    );
    let [first, second] = job.run_both_ways(|outcome| (ends(outcome, 0, &["W435"]).stdout, job.files()));
    assert!(first == second);
    for sheet in ["a", "b"] {
        assert!(
            read(&job, &format!("path: book.xlsx, options: {{ sheet: {sheet} }}, {TYPED}")) == text,
            "{sheet}"
        );
    }
}

#[test]
fn the_header_is_that_of_csv_in_every_segment() {
    let (job, source) = (Job::new(), "type: json, path: in.json, schema: [{ name: id, type: int }]");
    job.write("in.json", r#"{"id":1} {"id":2,"b":true} {"c":"x","id":3}"#);
    ends(
        job.attempt_copy(source, "type: xlsx, path: p.xlsx, split: { max_records: 2 }, write_meta: true"),
        0,
        &[],
    );
    assert_eq!(read(&job, "glob: 'p_*.xlsx', schema: []"), "id,b,c\n1,,\n2,true,\n3,,x\n");
    assert!(String::from_utf8_lossy(&job.files()["p_0002.xlsx.meta.json"]).contains("\"record_count\": 1"));
    ends(job.attempt_copy(source, "type: xlsx, path: '{source_file}.xlsx', include_header: false"), 0, &[]);
    assert!(
        read(&job, "path: in.xlsx, options: { has_header: false }, schema: [{ name: id, type: int }]")
            .contains("\n1")
    );
    ends(job.write("in.json", "").attempt_copy(source, "type: xlsx, path: empty.xlsx"), 0, &[]);
    assert_eq!(read(&job, "path: empty.xlsx, schema: [{ name: id, type: int }]"), "id\n");
}

#[test]
fn sinks_that_cannot_share_a_workbook_are_refused() {
    for (b, code) in [
        ("path: book.xlsx, options: { sheet: A }", "E322"),
        ("path: ./book.xlsx", "E322"),
        ("path: book.xlsx, split: { max_records: 1 }", "E435"),
        ("path: book.xlsx, write_meta: true", "E435"),
        ("path: book.xlsx, file_mode: '0644'", "E435"),
        ("path: b.xlsx, options: { sheet: '' }", "E435"),
        ("path: b.xlsx, options: { sheet: \"a'\" }", "E435"),
        ("path: b.xlsx, options: { sheet: abcdefghijklmnopqrstuvwxyz012345 }", "E435"),
    ] {
        ends(
            Job::new()
                .write("pipeline.yaml", two_sinks("path: book.xlsx", b))
                .run(&["check", "pipeline.yaml"]),
            1,
            &[code],
        );
    }
}

#[test]
fn the_limits_of_a_sheet_stop_the_run() {
    let wide = Vec::from_iter((0..=16_384).map(|column| format!("c{column}"))).join(",");
    for (text, limit) in [
        (format!("t\n{}\n", "🦀".repeat(16_384)), "32767"),
        (format!("{wide}\n{}\n", wide.replace('c', "")), "16384"),
        (format!("t\n{}", "1\n".repeat(1 << 20)), "1048576"),
    ] {
        let job = Job::new();
        job.write("in.csv", text).write(
            "pipeline.yaml",
            pipeline("type: csv, path: in.csv, schema: []", "type: xlsx, path: out.xlsx"),
        );
        ends(job.run(&["run", "pipeline.yaml"]), 4, &["E436", "`out`", limit]);
        assert_eq!(job.files().len(), 2);
    }
}
