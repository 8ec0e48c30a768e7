//! `--explain`, the metrics spool and lineage events.

use serde_json::{Value, json};

use crate::job::{Job, Outcome};

const ORDERS: &str = r#"
pipeline: { name: orders }
error_handling: { strategy: ${STRATEGY:-continue}, dlq: { path: dlq.csv } }
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: ${INPUT:-in.csv}
      schema:
        - { name: id, type: int }
        - { name: qty, source_name: Quantity, type: int }
        - { name: price, type: decimal }
        - { name: region, type: string }
  - type: transform
    name: calc
    input: rows
    config:
      cxl: |
        let count = qty
        filter id > 0
        emit total = count * price
        emit copy = count
        emit fixed = 1
  - type: route
    name: by_size
    input: calc
    config: { conditions: { north: region == "n", big: total > 10 }, default: rest }
  - { type: merge, name: others, inputs: [by_size.big, by_size.rest] }
  - type: sink
    name: north
    input: by_size.north
    config: { type: csv, path: north.csv, mapping: [{ remark: note }], exclude: [qty, price, region] }
  - type: sink
    name: sorted
    input: others
    config: { type: json, path: sorted.json, sort_order: [id], include_unmapped: false, mapping: [region] }
"#;

fn orders() -> Job {
    let job = Job::new();
    let rows = "id,Quantity,price,region,note\n1,2,3.5,n,a\n2,secret,1,s,b\n3,9,9,s,c\n";
    job.write("pipeline.yaml", ORDERS).write("in.csv", rows);
    job
}

#[track_caller]
fn ended(outcome: Outcome, exit: i32) -> Outcome {
    assert_eq!(outcome.exit, Some(exit), "{}", outcome.stderr);
    outcome
}

fn run(job: &Job, flags: &[&str]) -> Outcome {
    job.run(&[&["run", "pipeline.yaml"], flags].concat())
}

fn events(text: impl AsRef<[u8]>) -> Vec<Value> {
    str::from_utf8(text.as_ref()).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

fn spooled(job: &Job, folder: &str) -> Vec<Value> {
    let files = job.files().into_iter().filter(|(name, _)| name.starts_with(folder));
    let read = |(name, bytes): (String, Vec<u8>)| {
        let metrics: Value = serde_json::from_slice(&bytes).unwrap();
        assert_eq!(name, format!("{folder}/{}.json", metrics["execution_id"].as_str().unwrap()));
        metrics
    };
    files.map(read).collect()
}

/// A line for each column of an output, and one for its rows: `column: field SUBTYPE, ...`.
fn column_lineage(output: &Value) -> Vec<String> {
    let facet = &output["facets"]["columnLineage"];
    let line = |name: &str, fields: &Value| {
        let fields = fields.as_array().unwrap().iter().map(|field| {
            let subtypes = each(&field["transformations"], "/subtype").to_string();
            format!(" {} {}", field["field"].as_str().unwrap(), subtypes.replace(['[', ']', '"'], ""))
        });
        format!("{name}:{}", fields.collect::<Vec<_>>().join(","))
    };
    let columns =
        facet["fields"].as_object().unwrap().iter().map(|(name, column)| line(name, &column["inputFields"]));
    columns.chain([line("(rows)", &facet["dataset"])]).collect()
}

#[test]
fn a_stored_plan_explains_as_its_pipeline_does() {
    let job = orders();
    ended(job.run(&["compile", "pipeline.yaml", "-o", "plan.bin"]), 0);
    let before = job.files();
    for format in ["text", "json", "dot", "mermaid"] {
        let stored = ended(job.run(&["exec", "plan.bin", "--explain", format]), 0).stdout;
        assert!(stored.contains("by_size"));
        assert_eq!(stored, ended(run(&job, &["--explain", format]), 0).stdout);
    }
    assert!(run(&job, &["--explain"]).stdout.contains("${INPUT:-in.csv}"));
    assert_eq!(job.files(), before);
}

#[test]
fn the_json_explanation_lists_nodes_in_flow_order() {
    let plan: Value = serde_json::from_str(&run(&orders(), &["--explain", "json"]).stdout).unwrap();
    assert_eq!(
        each(&plan["nodes"], "/name"),
        json!(["rows", "calc", "by_size", "others", "north", "sorted"])
    );
    assert_eq!(
        each(&plan["nodes"], "/depends_on"),
        json!([
            [],
            ["source.rows"],
            ["transform.calc"],
            ["route.by_size"],
            ["route.by_size"],
            ["merge.others"]
        ])
    );
    assert_eq!(each(&plan["nodes"], "/streams"), json!([true, true, true, true, true, false]));
}

#[test]
fn a_name_stays_text_in_a_diagram() {
    let job = orders();
    job.write("pipeline.yaml", ORDERS.replace("name: sorted", r#"name: 'a"];\<b>&'"#));
    assert!(run(&job, &["--explain", "dot"]).stdout.contains(r#"label="[sink] a\"];\\<b>&amp;","#));
    assert!(
        run(&job, &["--explain", "mermaid"]).stdout.contains(r#"[["[sink] a#34;]#59;#92;#60;b#62;#38;"]]"#)
    );
}

#[test]
fn metrics_count_a_run_and_say_why_one_failed() {
    let job = orders();
    let flags = ["run", "pipeline.yaml", "--metrics-spool-dir", "spool/new", "--threads", "3"];
    ended(job.run(&flags), 2);
    ended(Outcome::of(job.command(&flags).env("STRATEGY", "fail_fast")), 4);
    ended(Outcome::of(job.command(&flags).env("INPUT", "missing.csv")), 1);
    let [finished, failed, refused] = &spooled(&job, "spool/new")[..] else { panic!("three runs compiled") };
    assert!(refused["exit_code"] == 1 && refused["batch_id"].is_string());
    let expected = json!({
        "schema_version": 3, "pipeline_name": "orders", "config_path": "pipeline.yaml", "exit_code": 2,
        "records_total": 3, "records_ok": 2, "records_written": 2, "records_dlq": 1, "records_null_dropped": 0,
        "execution_mode": "TwoPass", "thread_count": 3, "input_files": ["in.csv"],
        "output_files": ["north.csv", "sorted.json", "dlq.csv"], "dlq_path": "dlq.csv", "error": null,
        "per_source_record_counts": { "rows": 3 }, "per_source_dlq_counts": { "rows": 1 },
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&finished[key], value, "{key}"));
    assert_eq!((&failed["exit_code"], &failed["output_files"]), (&json!(4), &json!([])));
    assert!(failed["error"].as_str().unwrap().starts_with("E126"));
}

#[test]
fn the_spool_is_the_flags_then_the_variables_then_the_pipelines() {
    let job = orders();
    job.write(
        "pipeline.yaml",
        ORDERS.replace("name: orders", "name: orders, metrics: { spool_dir: ${SPOOL:-third} }"),
    );
    let with = |flags: &[&str], variable: (&str, &str)| {
        Outcome::of(job.command(&[&["run", "pipeline.yaml"], flags].concat()).envs([variable]))
    };
    let second = ("CLINKER_METRICS_SPOOL_DIR", "second");
    let counts = || ["first", "second", "third"].map(|folder| spooled(&job, folder).len());
    with(&["--metrics-spool-dir", "first"], second);
    assert_eq!(counts(), [1, 0, 0]);
    with(&[], second);
    run(&job, &["--dry-run", "-n", "1"]);
    assert_eq!(counts(), [1, 1, 0]);
    run(&job, &[]);
    assert_eq!(counts(), [1, 1, 1]);
    assert!(ended(with(&[], ("SPOOL", "../up")), 1).stderr.contains("E-SEC-001"));
    assert!(ended(with(&[], ("SPOOL", "in.csv")), 2).stderr.contains("warning: cannot write metrics"));
}

#[test]
fn lineage_follows_columns_and_conditions_without_any_data() {
    let job = Job::new();
    let events = events(ended(run(job.write("pipeline.yaml", ORDERS), &["--lineage", "-"]), 0).stdout);
    let [start, complete] = &events[..] else { panic!("{events:?}") };
    assert_eq!((&start["eventType"], &complete["eventType"]), (&json!("START"), &json!("COMPLETE")));
    let input = job.path("").canonicalize().unwrap().join("in.csv");
    assert_eq!(complete["inputs"], json!([{ "namespace": "file", "name": input }]));
    assert_eq!(
        column_lineage(&complete["outputs"][0]),
        [
            "remark: note IDENTITY",
            "id: id IDENTITY",
            "total: Quantity TRANSFORMATION, price TRANSFORMATION",
            "copy: Quantity IDENTITY",
            "fixed:",
            "(rows): id FILTER, region FILTER",
        ]
    );
    assert_eq!(
        column_lineage(&complete["outputs"][1]),
        ["region: region IDENTITY", "(rows): Quantity FILTER, id FILTER,SORT, price FILTER, region FILTER"]
    );
    assert_eq!(job.files().len(), 1);
}

#[test]
fn lineage_passes_through_variables_and_expansions() {
    let job = Job::new();
    let pipeline = r#"
pipeline: { name: demo }
nodes:
  - type: source
    name: rows
    config:
      type: json
      path: in.json
      schema: [{ name: rate, type: int }, { name: tags, type: array }, { name: key, type: int }]
  - type: transform
    name: note
    input: rows
    config:
      declares: [{ name: top, scope: pipeline, type: int }]
      cxl: "emit before = $pipeline.top\nemit $pipeline.top = rate\ndistinct by key"
  - type: transform
    name: spread
    input: note
    config: { cxl: "emit each tag in tags { emit tag = tag }" }
  - { type: sink, name: out, input: spread, config: { type: json, path: out.json, exclude: [rate, tags, key] } }
"#;
    let events = events(ended(run(job.write("pipeline.yaml", pipeline), &["--lineage", "-"]), 0).stdout);
    assert_eq!(
        column_lineage(&events[1]["outputs"][0]),
        ["before: rate TRANSFORMATION", "tag: tags TRANSFORMATION", "(rows): key FILTER, tags CONDITIONAL"]
    );
}

#[test]
fn lineage_and_explanations_know_unpivot_pivot_and_sort() {
    let job = Job::new();
    job.write(
        "pipeline.yaml",
        "pipeline: { name: demo }
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: in.csv
      schema: [{ name: kind, type: int }, { name: low, type: int }, { name: high, type: int }]
  - { type: unpivot, name: long, input: rows, config: { columns: [low, high], keep_nulls: true } }
  - { type: pivot, name: wide, input: long, config: { group_by: [], on: kind, values: [a: 1, b: 2], cxl: median(value) } }
  - { type: sort, name: top, input: wide, config: { order_by: [a], limit: 3 } }
  - { type: sink, name: out, input: top, config: { type: csv, path: out.csv } }
",
    );
    let events = events(ended(run(&job, &["--lineage", "-"]), 0).stdout);
    assert_eq!(
        column_lineage(&events[1]["outputs"][0]),
        [
            "a: high AGGREGATION, low AGGREGATION",
            "b: high AGGREGATION, low AGGREGATION",
            "(rows): high FILTER,SORT, kind GROUP_BY, low FILTER,SORT",
        ]
    );
    let explanation = ended(run(&job, &["--explain"]), 0).stdout;
    for words in [
        "streams",
        "low, high",
        "[pivot] wide",
        "the values that its calls need",
        "first 3 rows so far, by a",
    ] {
        assert!(explanation.contains(words), "{words} in {explanation}");
    }
}

#[test]
fn live_events_tell_how_the_run_ended_and_quote_no_record() {
    let job = orders();
    let flags = [
        "run",
        "pipeline.yaml",
        "--lineage-events",
        "events",
        "--metrics-spool-dir",
        "spool",
        "--batch-id",
        "b7",
    ];
    ended(job.run(&flags), 2);
    let finished = Value::from(events(&job.files()["events"]));
    let id = &spooled(&job, "spool")[0]["execution_id"];
    assert_eq!(each(&finished, "/eventType"), json!(["START", "COMPLETE"]));
    assert_eq!(each(&finished, "/run/runId"), json!([id, id]));
    assert_eq!(each(&finished, "/run/facets/clinker_batch/batchId"), json!(["b7", "b7"]));
    assert_eq!(each(&finished, "/run/facets/clinker_runStats/recordsRead"), json!([null, 3]));

    assert!(
        ended(Outcome::of(job.command(&flags).env("STRATEGY", "fail_fast")), 4).stderr.contains("secret")
    );
    let failed = Value::from(events(&job.files()["events"]));
    assert_eq!(each(&failed, "/eventType"), json!(["START", "FAIL"]));
    assert!(failed[1]["run"]["facets"]["errorMessage"]["message"].as_str().unwrap().starts_with("E126"));
    assert!(!failed.to_string().contains("secret"));
}

#[test]
fn events_on_standard_output_have_it_to_themselves() {
    let outcome = ended(run(&orders(), &["--lineage-events", "-"]), 2);
    assert_eq!(events(outcome.stdout).len(), 2);
    assert!(outcome.stderr.contains("Pipeline complete"));
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_aborts_and_leaves_metrics() {
    let job = orders();
    let flags = ["run", "pipeline.yaml", "--lineage-events", "events", "--metrics-spool-dir", "spool"];
    ended(crate::publication::Waiting::start(&job, &flags).signal("TERM"), 130);
    assert_eq!(events(&job.files()["events"])[1]["eventType"], "ABORT");
    assert_eq!(spooled(&job, "spool")[0]["exit_code"], 130);
}

#[test]
fn lineage_refuses_what_it_cannot_honour() {
    let job = orders();
    let before = job.files();
    for flags in [
        &["--lineage-events", "events", "--lineage", "-"][..],
        &["--lineage-events", "events", "--explain"],
        &["--lineage-events", "events", "--dry-run"],
        &["--lineage-events", "missing/events"],
        &["--lineage-events", "./in.csv"],
        &["--lineage", "pipeline.yaml"],
    ] {
        ended(run(&job, flags), 1);
        assert_eq!(job.files(), before, "{flags:?}");
    }
}

#[test]
fn the_workspace_names_datasets() {
    let job = orders();
    let with = |entries: &[&str]| {
        let entries = entries.iter().map(|keys| format!("[[observability.lineage.dataset]]\n{keys}\n"));
        run(job.write("clinker.toml", entries.collect::<String>()), &["--lineage", "-"])
    };
    let rows = "node = 'rows'\ncanonical_datasource = 's3://lake/raw/orders'";
    let north = "node = 'north'\ncatalog_namespace = 'shop'\ncatalog_name = 'orders'";
    let outcome =
        ended(with(&[rows, north, &north.replace("north", "sorted"), &rows.replace("rows", "calc")]), 0);
    assert!(
        outcome.stderr.contains("clinker.toml:12: this pipeline has no source or sink `calc`"),
        "{}",
        outcome.stderr
    );
    let complete = &events(outcome.stdout)[1];
    assert_eq!(complete["inputs"], json!([{ "namespace": "s3://lake", "name": "raw/orders" }]));
    assert_eq!(each(&complete["outputs"], "/namespace"), json!(["shop"]));
    let region = &complete["outputs"][0]["facets"]["columnLineage"]["fields"]["region"];
    assert_eq!(each(&region["inputFields"], "/name"), json!(["raw/orders"]));
    for (entries, words) in [
        (&[rows, rows][..], "clinker.toml:4: the dataset of `rows` is named twice"),
        (&["node = 'rows'\ncatalog_name = 'a'"], "no usable name"),
        (&["node = 'rows'\ncanonical_datasource = 'lake/raw'"], "no usable name"),
        (&["node = 'rows'\nname = 'a'"], "unknown key `name`"),
    ] {
        let stderr = ended(with(entries), 1).stderr;
        assert!(stderr.contains(words), "{stderr}");
    }
}
