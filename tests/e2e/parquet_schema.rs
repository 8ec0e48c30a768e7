//! The schema of a Parquet sink, which comes from the plan.

use std::fs::File;

use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::printer::print_schema;

use crate::files::PRINT_CSV;
use crate::job::{Job, Outcome};

const COLUMNS: &str = "{ name: net, type: decimal, precision: 9, scale: 2 }, { name: rate, type: decimal, scale: 3 }, \
    { name: free, type: decimal }, { name: n, type: int }, { name: at, type: date_time }";
const HEADER: &str = "net,rate,free,n,at,note\n";

/// Runs `node` between `in.csv` and `out.parquet`.
fn run(job: &Job, rows: &str, node: &str, sink: &str) -> Outcome {
    let text = format!(
        "pipeline: {{ name: p }}\nnodes:\n\
         - {{ type: source, name: in, config: {{ type: csv, path: in.csv, schema: [{COLUMNS}] }} }}\n\
         - {{ name: step, input: in, {node} }}\n\
         - {{ type: sink, name: out, input: step, config: {{ type: parquet, path: out.parquet, {sink} }} }}\n"
    );
    job.write("in.csv", HEADER.to_owned() + rows).write("pipeline.yaml", text).run(&["run", "pipeline.yaml"])
}

fn transform(cxl: &str) -> String {
    format!("type: transform, config: {{ cxl: {cxl:?} }}")
}

/// The line of each leaf in the file's schema, from its name on.
fn schema(job: &Job, name: &str) -> Vec<String> {
    let metadata =
        ParquetMetaDataReader::new().parse_and_finish(&File::open(job.path(name)).unwrap()).unwrap();
    let describe = |leaf: &parquet::schema::types::ColumnDescPtr| {
        let mut printed = Vec::new();
        print_schema(&mut printed, leaf.self_type());
        let printed = String::from_utf8(printed).unwrap();
        let (physical, logical) =
            printed.trim().trim_end_matches(';').split_once(&format!(" {}", leaf.name())).unwrap();
        assert!(physical.starts_with("OPTIONAL"));
        let ty =
            if logical.is_empty() { &physical["OPTIONAL ".len()..] } else { &logical[2..logical.len() - 1] };
        format!("{} {ty}", leaf.path().string())
    };
    metadata.file_metadata().schema_descr().columns().iter().map(describe).collect()
}

#[test]
fn three_runs_with_different_values_give_one_schema() {
    let node =
        transform("emit tax = net * rate\nemit xs = [n, free]\nemit either = if n > 1 then 0.5 else n");
    let runs = ["", "1,1,1,1,2031-04-09T00:00:00,\n", "9.99,0.125,1.2345,2,1600-01-01T00:00:00.000001,7\n"];
    for rows in runs {
        let job = Job::new();
        assert_eq!(run(&job, rows, &node, "").exit, Some(0));
        let expected = [
            "net DECIMAL(9,2)",
            "rate DECIMAL(38,3)",
            "free DECIMAL(38,18)",
            "n INT64",
            "at TIMESTAMP(MICROS,false)",
            "tax DECIMAL(38,5)",
            "xs.list.element DECIMAL(38,18)",
            "either DOUBLE",
            "note STRING",
        ];
        assert_eq!(schema(&job, "out.parquet"), expected, "{rows}");
    }
}

/// The type of the column that `emit` computes from each of the `cases`.
fn check_types(node: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    let emits: String = (0..).zip(cases).map(|(at, (cxl, _))| format!("emit c{at} = {cxl}\n")).collect();
    let job = Job::new();
    let outcome = run(&job, "1,1,1,1,2031-04-09T00:00:00,\n", &node(&emits), "include_unmapped: false");
    assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
    let found = schema(&job, "out.parquet");
    assert_eq!(found.len(), cases.len());
    for (line, (cxl, expected)) in found.iter().zip(cases) {
        assert_eq!(line.split_once(' ').unwrap().1, *expected, "{cxl}");
    }
}

#[test]
fn an_expression_has_the_scale_that_its_operands_give_it() {
    check_types(
        transform,
        &[
            ("net", "DECIMAL(9,2)"),
            ("-net", "DECIMAL(38,2)"),
            ("net.abs() + n / 2", "DECIMAL(38,2)"),
            ("net % rate", "DECIMAL(38,3)"),
            ("if free / 3 > 1 then net else rate", "DECIMAL(38,3)"),
            ("net ?? 0", "DECIMAL(38,2)"),
            ("net.clamp(0, rate)", "DECIMAL(38,3)"),
            ("rate * rate * rate * rate * rate * net", "DECIMAL(38,17)"),
            ("rate * rate * rate * rate * rate * net * net", "DECIMAL(38,18)"),
            ("net + free", "DECIMAL(38,18)"),
            ("(net / 3).round(4, 'up')", "DECIMAL(38,4)"),
            ("free.round_to(-2)", "DECIMAL(38,0)"),
            ("free.trunc(1)", "DECIMAL(38,1)"),
            ("free.ceil()", "DECIMAL(38,0)"),
            ("net.round(n)", "DECIMAL(38,18)"),
            ("free.to_decimal(12, 4)", "DECIMAL(12,4)"),
            ("[net].map(it => it * rate)", "DECIMAL(38,5)"),
            ("'a b'.split(' ')", "STRING"),
            ("[1, 'a']", "JSON"),
            ("{a: 1}", "JSON"),
            ("null", "JSON"),
        ],
    );
    check_types(
        |cxl| format!("type: aggregate, config: {{ group_by: [], cxl: {cxl:?} }}"),
        &[
            ("sum(net)", "DECIMAL(38,2)"),
            ("max(rate) * count(*)", "DECIMAL(38,3)"),
            ("collect(net)", "DECIMAL(38,2)"),
            ("avg(net)", "DECIMAL(38,18)"),
        ],
    );
}

#[test]
fn only_a_declared_scale_or_unit_changes_a_value() {
    let (job, rows) = (Job::new(), "1,1,0.1234567890123456785,1,1969-12-31T23:59:59.999999999,\n");
    let node = transform("emit free = free\nemit at = at\nemit n = n");
    let attempt =
        |schema: &str| run(&job, rows, &node, &format!("include_unmapped: false, schema: [{schema}]"));
    let (scale, unit) =
        ("{ name: free, type: decimal, scale: 18 }", "{ name: at, type: date_time, unit: ms }");
    for (schema, words) in [(unit, ["E616", "`free`", "`scale`"]), (scale, ["E616", "`at`", "`unit`"])] {
        let outcome = attempt(schema);
        assert_eq!(outcome.exit, Some(4));
        assert!(words.iter().all(|word| outcome.stderr.contains(word)), "{}", outcome.stderr);
    }
    assert_eq!(attempt(&format!("{scale}, {unit}, {{ name: n, type: string }}")).exit, Some(0));
    assert_eq!(
        schema(&job, "out.parquet"),
        ["free DECIMAL(38,18)", "n STRING", "at TIMESTAMP(MILLIS,false)"]
    );
    let read = job.copy("type: parquet, path: out.parquet, schema: []", PRINT_CSV);
    assert_eq!(read, "free,n,at\n0.123456789012345678,1,1969-12-31T23:59:59.999\n");
}

#[test]
fn a_carried_column_keeps_its_type_and_its_places() {
    let (job, rows) = (Job::new(), "1,1,2.5,1,2031-04-09T00:00:00,a\n2,2,10.25,2,2031-04-09T00:00:00,b\n");
    let cxl =
        "emit utc = at.at_zone('UTC')\nemit clock = at.to_time()\nemit raw = 'é'.to_bytes()\nemit xs = [n]";
    assert_eq!(run(&job, rows, &transform(cxl), "").exit, Some(0));
    job.copy("type: parquet, path: out.parquet, schema: []", "type: parquet, path: again.parquet");
    assert_eq!(job.files()["again.parquet"], job.files()["out.parquet"]);
    let read = job.copy(
        "type: parquet, path: again.parquet, schema: []",
        &format!("{PRINT_CSV}, mapping: [free], exclude: [net, rate, n, at, utc, clock, raw, xs]"),
    );
    assert_eq!(read, "free,note\n2.50,a\n10.25,b\n");
}

#[test]
fn row_groups_are_written_as_they_fill() {
    let job = Job::new();
    let rows = (0..40_000).map(|row| format!("{row},{:0100}\n", row * 7919));
    job.write("in.csv", "a,b\n".to_owned() + &rows.collect::<String>());
    let sink = "type: parquet, path: out.parquet, options: { row_group_rows: 500 }";
    job.write("pipeline.yaml", crate::files::pipeline("type: csv, path: in.csv, schema: []", sink));
    let mut command = job.command(&["run", "pipeline.yaml", "--threads", "1", "--memory-limit", "4M"]);
    // A spill would fail, as it has nowhere to go.
    let outcome = Outcome::of(command.env("CLINKER_BLOCK_BYTES", "20000").env("TMPDIR", job.path("absent")));
    assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
}
