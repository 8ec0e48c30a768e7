//! Partitioned sinks and sources, and the folders and permissions of outputs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use fastrand::Rng;

use crate::databases::ends;
use crate::files::{PRINT_CSV, pipeline};
use crate::job::Job;
use crate::publication::run_in_shell;

const SCHEMA: &str = "schema: [{ name: id, type: int }, { name: site, type: string }]";

/// Copies `rows` of `id` and `site` to a sink with these keys.
fn copy(job: &Job, rows: &str, sink: &str, exit: i32, words: &[&str]) {
    job.write("in.csv", format!("id,site\n{rows}"));
    ends(job.attempt_copy(&format!("type: csv, path: in.csv, {SCHEMA}"), sink), exit, words);
}

/// The text of each file below `lake`.
fn lake(job: &Job) -> BTreeMap<String, String> {
    let text = |(name, bytes): (String, Vec<u8>)| {
        Some((name.strip_prefix("lake/")?.to_owned(), String::from_utf8_lossy(&bytes).into()))
    };
    job.files().into_iter().filter_map(text).collect()
}

fn names(job: &Job) -> Vec<String> {
    lake(job).into_keys().collect()
}

#[test]
fn any_value_comes_back_and_the_files_depend_on_neither_threads_nor_memory() {
    let sites = ["a", "A", "..", ".", "a/b", "%2F", "x=y", "é 🦀", "__HIVE_DEFAULT_PARTITION__", "", "\\"];
    let mut rng = Rng::with_seed(22);
    let rows = (0..1500)
        .map(|id| format!("{id},{},{},x{}\n", sites[rng.usize(..sites.len())], rng.bool(), rng.u8(..)));
    let text = "id,site,big,note\n".to_owned() + &rows.collect::<String>();
    let schema = "schema: [{ name: id, type: int }, { name: site, type: string }, { name: big, type: bool }]";
    for (format, name) in
        [("csv", "p.csv.gz"), ("json", "p.json"), ("xml", "p.xml"), ("parquet", "p.parquet")]
    {
        let (job, keys) = (Job::new(), "partition_by: [big, site]");
        let sink = format!("type: {format}, path: lake/{name}, {keys}, split: {{ max_records: 50 }}");
        job.write("in.csv", &text)
            .write("pipeline.yaml", pipeline(&format!("type: csv, path: in.csv, {schema}"), &sink));
        let [first, second] = job.run_both_ways(|outcome| (ends(outcome, 0, &["W420"]).stdout, job.files()));
        assert!(first == second, "{format}");
        let source = format!("type: {format}, glob: 'lake/*/*/*', {schema}, {keys}");
        let back = ends(job.attempt_copy(&source, &format!("{PRINT_CSV}, sort_order: [id]")), 0, &[]);
        assert!(back.stdout == text, "{format}");
    }
}

#[test]
fn many_partitions_need_few_open_files() {
    for format in ["csv", "parquet"] {
        let job = Job::new();
        let rows: String = (0..1800).map(|id| format!("{id},s{}\n", id * 7 % 600)).collect();
        let sink = format!("type: {format}, path: lake/part, partition_by: [site]");
        job.write("in.csv", format!("id,site\n{rows}"));
        job.write("pipeline.yaml", pipeline(&format!("type: csv, path: in.csv, {SCHEMA}"), &sink));
        ends(run_in_shell(&job, r#"ulimit -n 64 && exec "$@" --memory-limit 1"#), 0, &[]);
        assert_eq!(names(&job).len(), 600);
        assert!(format != "csv" || lake(&job)["site=s7/part"] == "id\n1\n601\n1201\n");
    }
}

#[test]
fn each_partition_is_sorted_by_itself_under_one_header() {
    let job = Job::new();
    job.write(
        "in.json",
        r#"{"id":1,"at":"b"} {"id":2,"at":"a","site":"lost"} {"id":3,"at":"b","late":true}"#,
    );
    let source = "type: json, path: in.json, schema: [{ name: id, type: int }, { name: at, type: string }]";
    let sink = "type: csv, path: lake/p.csv, mapping: [{ site: at }], partition_by: [site], sort_order: [{ field: id, order: desc }]";
    ends(job.attempt_copy(source, sink), 0, &["W366"]);
    assert_eq!(Vec::from_iter(lake(&job).into_values()), ["id,late\n2,\n", "id,late\n3,true\n1,\n"]);
}

#[test]
fn if_exists_applies_to_each_partition() {
    let (job, sink) =
        (Job::new(), |more: &str| format!("type: csv, path: lake/p.csv, partition_by: [site], {more}"));
    copy(&job, "", &sink("write_meta: true"), 0, &[]);
    assert!(!job.path("lake").exists());
    copy(&job, "1,a\n", &sink("write_meta: true"), 0, &[]);
    copy(&job, "2,b\n3,a\n", &sink("if_exists: error"), 1, &["site=a/p.csv"]);
    assert!(!job.path("lake/site=b").exists());
    copy(&job, "2,b\n3,a\n", &sink("if_exists: unique_suffix"), 0, &[]);
    assert_eq!(names(&job), ["site=a/p-1.csv", "site=a/p.csv", "site=a/p.csv.meta.json", "site=b/p.csv"]);
    copy(&job, "4,a\n5,a\n", &sink("if_exists: replace_partitions, split: { max_records: 1 }"), 0, &[]);
    assert_eq!(names(&job), ["site=a/p_0001.csv", "site=a/p_0002.csv", "site=b/p.csv"]);
    copy(&job, "6,a\n7,b\n", &sink("if_exists: unique_suffix, split: { max_records: 1 }"), 0, &[]);
    assert_eq!(
        names(&job),
        [
            "site=a/p_0001-1.csv",
            "site=a/p_0001.csv",
            "site=a/p_0002.csv",
            "site=b/p.csv",
            "site=b/p_0001.csv"
        ]
    );

    let before = lake(&job);
    let source = format!("type: csv, path: lake/site=a/p_0002.csv, {SCHEMA}, partition_by: [site]");
    ends(job.attempt_copy(&source, &sink("if_exists: replace_partitions")), 1, &["E530", "p_0002.csv"]);
    let source = format!("type: csv, glob: 'lake/site=b/*', {SCHEMA}, partition_by: [site]");
    ends(job.attempt_copy(&source, &sink("if_exists: unique_suffix")), 1, &["E530"]);
    assert_eq!(lake(&job), before);
}

#[test]
fn a_partition_that_cannot_be_written_leaves_nothing() {
    let (job, sink) = (Job::new(), "type: csv, path: lake/new/p.csv, partition_by: [site]");
    copy(&job, "1,a\n2,b\n3,c\n", &format!("{sink}, max_partitions: 2"), 4, &["E421", "max_partitions"]);
    copy(&job, &format!("1,{}\n", "é".repeat(42)), sink, 4, &["E421", "255"]);
    copy(&job, "1,a\n", &format!("{sink}, create_dirs: false"), 1, &["lake/new"]);
    assert!(!job.path("lake").exists());
    symlink(job.folder("elsewhere").path("elsewhere"), job.folder("lake/new").path("lake/new/site=b"))
        .unwrap();
    copy(&job, "1,a\n2,b\n", sink, 4, &["E421", "site=b"]);
    assert!(!job.path("lake/new/site=a").exists());
    copy(&job, &format!("1,{}\n2,a\n", "x".repeat(250)), &format!("{sink}, max_partitions: 2"), 0, &[]);
}

#[test]
fn contradictory_settings_are_refused() {
    let job = Job::new();
    for keys in [
        "path: p, partition_by: [nothing]",
        "path: p, partition_by: [site, site]",
        "path: p, partition_by: [site, id], include_unmapped: false",
        "path: p, partition_by: [site], exclude: [site]",
        "path: '-', partition_by: [site]",
        "path: '{source_file}.out', partition_by: [site]",
        "path: p, if_exists: replace_partitions",
    ] {
        copy(&job, "", &format!("type: csv, {keys}"), 1, &["E420"]);
    }
    for keys in [
        "partition_by: [nothing]",
        "partition_filter: id > 1",
        "partition_by: [site], partition_filter: id > 1",
        "partition_by: [site], partition_filter: site == $source.file",
    ] {
        ends(
            job.attempt_copy(&format!("type: csv, path: in.csv, {SCHEMA}, {keys}"), PRINT_CSV),
            1,
            &["E420"],
        );
    }
    copy(&job, "", "type: console, partition_by: [site]", 1, &["E420"]);
    for format in ["csv", "parquet"] {
        copy(&job, "1,a\n", &format!("type: {format}, path: p, partition_by: [site, id]"), 1, &["E420"]);
    }
    copy(&job, "", "type: csv, path: p, file_mode: '1777'", 1, &["file_mode"]);
}

#[test]
fn a_folder_supplies_its_column_in_every_layout() {
    let schema = |width: &str| {
        format!(
            "schema: [{{ name: a, type: string{width} }}, {{ name: n, type: int }}, {{ name: b, type: string{width} }}]"
        )
    };
    for (keys, content) in [
        (format!("type: csv, on_unmapped: reject, {}", schema("")), "n,b,a\nbad,y,x\n"),
        (format!("type: csv, options: {{ has_header: false }}, {}", schema("")), "x,y\n"),
        (format!("type: json, {}", schema("")), r#"{"a":"x","n":"bad","b":"y"}"#),
        (format!("type: fixed_width, {}", schema(", width: 1")), "xy\n"),
    ] {
        let job = Job::new();
        job.write("n=1/n=7/f", content);
        let source = format!("{keys}, path: n=1/n=7/f, partition_by: [n]");
        assert_eq!(ends(job.attempt_copy(&source, PRINT_CSV), 0, &[]).stdout, "a,n,b\nx,7,y\n", "{keys}");
    }
}

#[test]
fn the_filter_comes_before_take_and_hides_no_bad_folder() {
    let job = Job::new();
    let source = |more: &str| {
        format!(
            "type: csv, glob: 'lake/**/*.csv', {SCHEMA}, partition_by: [id], partition_filter: id > 1, {more}"
        )
    };
    (1..4).for_each(|id| _ = job.write(&format!("lake/id={id}/f.csv"), "site\nx\n"));
    assert_eq!(
        ends(job.attempt_copy(&source("files: { take_first: 1 }"), PRINT_CSV), 0, &[]).stdout,
        "id,site\n2,x\n"
    );
    job.write("lake/id=two/f.csv", "site\nx\n");
    ends(job.attempt_copy(&source(""), PRINT_CSV), 4, &["E126", "two", "folder"]);
    job.write("lake/stray.csv", "site\nx\n");
    ends(job.attempt_copy(&source(""), PRINT_CSV), 4, &["E422", "stray.csv"]);
    ends(job.attempt_copy(&source("exclude: [stray.csv, 'lake/id=two/*']"), PRINT_CSV), 0, &[]);
}

#[test]
fn modes_are_exact_whatever_the_umask() {
    let job = Job::new();
    let sink = "type: csv, path: a/b/out.csv, create_dirs: true, file_mode: '0664', write_meta: true";
    let errors = "error_handling: { strategy: continue, dlq: { path: bad/rows.csv, create_dirs: true, file_mode: 0440 } }\n";
    job.write("in.csv", "id,site\n1,a\nx,b\n");
    job.write("pipeline.yaml", pipeline(&format!("type: csv, path: in.csv, {SCHEMA}"), sink) + errors);
    ends(run_in_shell(&job, r#"umask 077 && exec "$@""#), 2, &[]);
    let mode = |name| fs::metadata(job.path(name)).unwrap().permissions().mode() & 0o777;
    let modes = ["a", "a/b", "a/b/out.csv", "a/b/out.csv.meta.json", "bad", "bad/rows.csv"].map(mode);
    assert_eq!(modes, [0o775, 0o775, 0o664, 0o664, 0o750, 0o440]);
    copy(&job, "1,a\n", "type: csv, path: lake/p.csv, partition_by: [site]", 0, &[]);
    assert_eq!(["lake", "lake/site=a", "lake/site=a/p.csv"].map(mode), [0o700, 0o700, 0o600]);
}

#[test]
fn a_job_learns_its_partition_columns_from_the_first_file() {
    let job = Job::new();
    let write = |fields: &str| {
        let source = format!(
            "LocalFile {{ path = lake, file_format_type = csv, schema {{ fields {{ {fields} }} }} }}"
        );
        let transform = r#"Sql { query = "select *, upper(depot) as big from dual" }"#;
        job.write(
            "job.conf",
            format!("source {{ {source} }}\ntransform {{ {transform} }}\nsink {{ Console {{}} }}"),
        )
    };
    ends(write("sku = string").run(&["check", "job.conf"]), 0, &["W802", "depot"]);
    ends(job.run(&["compile", "job.conf", "-o", "plan.bin"]), 1, &["E787", "depot"]);
    ends(
        write("year = int, sku = string, depot = string").run(&["compile", "job.conf", "-o", "declared.bin"]),
        0,
        &[],
    );

    job.write("lake/depot=a%2Fb/year=2031/f.csv", "peg\n");
    assert!(ends(job.run(&["exec", "declared.bin"]), 0, &[]).stdout.contains(": 2031, peg, a/b, A/B\n"));
    ends(write("sku = string").run(&["compile", "job.conf", "-o", "plan.bin"]), 0, &[]);
    ends(job.run(&["compile", "plan.bin", "-o", "plan.bin"]), 0, &[]);
    assert!(ends(job.run(&["exec", "plan.bin"]), 0, &[]).stdout.contains(": peg, a/b, 2031, A/B\n"));
    job.write("lake/depot=c/f.csv", "cog\n");
    ends(job.run(&["run", "job.conf"]), 4, &["E788", "depot=c"]);
}
