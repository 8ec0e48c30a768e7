//! `plan.bin`: what it holds, and what becomes of one that is damaged, newer or older.

use std::fs;

use clinker_plan::container::{FORMAT_VERSION, seal, unseal};

use crate::job::{Job, Outcome, check_all};

const PIPELINE: &str = "
pipeline: { name: prices }
nodes:
  - type: source
    name: rows
    config: { type: csv, path: '${INPUT:-in.csv}', schema: columns.yaml }
  - type: transform
    name: taxed
    input: rows
    config:
      cxl: |
        use tax
        emit gross = tax.gross(net) + ${FEE:-0}
  - { type: sink, name: out, input: taxed, config: { type: csv, path: out.csv } }
";

fn sources() -> Job {
    let job = Job::new();
    job.write("pipeline.yaml", PIPELINE).write("columns.yaml", "[{ name: net, type: int }]");
    job.write("rules/tax.cxl", "fn gross(net) = net * 2");
    job
}

fn compiled() -> Vec<u8> {
    let job = sources();
    let outcome =
        Outcome::of(job.command(&["compile", "pipeline.yaml"]).env("FEE", "1").env("INPUT", "s3cret"));
    assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
    fs::read(job.path("plan.bin")).unwrap()
}

/// Runs `plan` in a folder that has none of its sources.
fn exec(plan: &[u8]) -> (Job, Outcome) {
    let job = Job::new();
    let outcome = job.write("plan.bin", plan).write("in.csv", "net\n20\n").run(&["exec", "plan.bin"]);
    (job, outcome)
}

fn marked(version: u32) -> Vec<u8> {
    seal(version, unseal(&compiled()).unwrap().1)
}

#[test]
fn a_plan_runs_without_its_sources() {
    let (job, outcome) = exec(&compiled());
    assert_eq!((outcome.exit, &*outcome.stderr), (Some(0), ""));
    assert_eq!(job.files()["out.csv"], b"net,gross\n20,41\n");
}

#[test]
fn the_same_sources_give_the_same_bytes_in_any_folder() {
    let plan = compiled();
    assert_eq!(plan, compiled());
    let text = String::from_utf8_lossy(&plan);
    assert!(!text.contains("s3cret") && !text.contains("clinker-test-"));
}

#[test]
fn a_damaged_or_truncated_plan_is_refused() {
    let plan = compiled();
    let places = (4..48).chain((48..plan.len()).step_by(53)).chain([plan.len() - 1]);
    let damage = |at: usize| {
        let mut flipped = plan.clone();
        flipped[at] ^= 4;
        [(format!("byte {at} changed"), flipped), (format!("cut at {at}"), plan[..at].to_vec())]
    };
    check_all(&places.flat_map(damage).collect::<Vec<_>>(), |plan| {
        let (job, outcome) = exec(plan);
        let refused =
            outcome.exit == Some(1) && outcome.stderr.contains("`plan.bin` is damaged or truncated");
        if refused && !job.path("out.csv").exists() { Vec::new() } else { vec![outcome.stderr] }
    });
}

#[test]
fn another_kind_of_file_is_refused() {
    let (_, outcome) = exec(PIPELINE.as_bytes());
    assert_eq!(outcome.exit, Some(1));
    assert!(outcome.stderr.contains("is not a plan"), "{}", outcome.stderr);
}

#[test]
fn a_misused_command_says_what_is_wrong() {
    let job = Job::new();
    job.write("plan.bin", compiled()).write("pipeline.yaml", PIPELINE).folder("folder");
    for (args, cause) in [
        (&["check", "plan.bin"][..], "is a plan"),
        (&["compile", "plan.bin", "-o", "-"], "not a regular file"),
        (&["compile", "plan.bin", "-o", "folder"], "not a regular file"),
        (&["compile", "pipeline.yaml", "-i", "a=b"], "is for SeaTunnel jobs"),
    ] {
        let outcome = job.run(args);
        assert!(outcome.exit == Some(1) && outcome.stderr.contains(cause), "{args:?}: {}", outcome.stderr);
    }
}

#[test]
fn a_newer_plan_is_refused() {
    let (_, outcome) = exec(&marked(FORMAT_VERSION + 1));
    assert_eq!(outcome.exit, Some(1));
    assert!(outcome.stderr.contains("from a newer clinker"), "{}", outcome.stderr);
}

#[test]
fn an_older_plan_is_upgraded_from_its_sources() {
    // What follows the sources is of a layout that this release cannot decode.
    let mut body = unseal(&compiled()).unwrap().1.to_vec();
    body.truncate(body.len() - 20);
    let (job, outcome) = exec(&seal(FORMAT_VERSION - 1, &body));
    assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("clinker compile plan.bin -o plan.bin"), "{}", outcome.stderr);
    assert_eq!(job.files()["out.csv"], b"net,gross\n20,41\n");

    assert_eq!(job.run(&["compile", "plan.bin", "-o", "plan.bin"]).exit, Some(0));
    let outcome = exec(&job.files()["plan.bin"]).1;
    assert_eq!((outcome.exit, &*outcome.stderr), (Some(0), ""));
}

const PER_TENANT: &str = r#"
pipeline: { name: job }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: [{ name: id, type: int }] } }
  - { type: transform, name: tag, config: { cxl: 'emit tenant = "${TENANT}"' }, input: rows }
  - { type: sink, name: out, input: tag, config: { type: database, url: dw.db, table: "${TENANT}" } }
"#;

#[test]
fn an_older_plan_keeps_the_variables_that_it_fixed() {
    let job = Job::new();
    job.write("pipeline.yaml", PER_TENANT).write("in.csv", "id\n1\n");
    let compiled =
        Outcome::of(job.command(&["compile", "pipeline.yaml", "-o", "plan.bin"]).env("TENANT", "acme"));
    assert!(compiled.stderr.contains("`TENANT`") && !compiled.stderr.contains("acme"), "{}", compiled.stderr);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(job.path("plan.bin")).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let plan = fs::read(job.path("plan.bin")).unwrap();
    job.write("old.bin", seal(1, unseal(&plan).unwrap().1));
    let changed = Outcome::of(job.command(&["exec", "old.bin"]).env("TENANT", "beta"));
    assert!(changed.exit == Some(1) && changed.stderr.contains("`TENANT`"), "{}", changed.stderr);
    let unset = Outcome::of(job.command(&["exec", "old.bin"]).env_remove("TENANT"));
    assert_eq!(unset.exit, Some(0), "{}", unset.stderr);
    let rows = crate::databases::sqlite_rows(&job.path("dw.db"), "select tenant from acme").unwrap();
    assert_eq!(rows, [["acme"]]);
}

/// A plan of format 1 with these files and stored variables. Its sources are all that is read of it.
fn format_1(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Vec<u8> {
    let mut body = Vec::new();
    for pairs in [files, variables] {
        body.extend((pairs.len() as u64).to_le_bytes());
        for text in pairs.iter().flat_map(|(name, content)| [name, content]) {
            body.extend((text.len() as u64).to_le_bytes());
            body.extend(text.as_bytes());
        }
    }
    seal(1, &body)
}

const ROWS: &str = "type: csv, path: in.csv, schema: [{ name: a, type: int }]";
const OUT: &str = "type: csv, path: out.csv";

/// A pipeline of a source, perhaps a `step` (its type and its config), and a sink.
fn pipeline(source: &str, step: Option<(&str, &str)>, sink: &str) -> (&'static str, String) {
    let input = if step.is_some() { "step" } else { "rows" };
    let step = step.map(|(kind, config)| {
        format!("  - {{ type: {kind}, name: step, input: rows, config: {{ {config} }} }}\n")
    });
    let text = format!(
        "pipeline: {{ name: job }}\nnodes:\n  - {{ type: source, name: rows, config: {{ {source} }} }}\n{}  \
         - {{ type: sink, name: out, input: {input}, config: {{ {sink} }} }}\n",
        step.unwrap_or_default()
    );
    ("pipeline.yaml", text)
}

fn seatunnel_job(source: &str, sink: &str) -> (&'static str, String) {
    ("job.conf", format!("source {{ {source} }}\nsink {{ {sink} }}\n"))
}

/// A program for each error that the release of format 1 did not report.
fn newly_refused() -> Vec<(&'static str, String)> {
    let expressions = [
        r#""2031-01-01".to_date().add_days(0.5)"#,
        r#""x".to_datetime("%Z")"#,
        r#""x".to_datetime("%+")"#,
        r#""x".try_date("%Q")"#,
        r#"a.format("%q")"#,
        r#""x".format("%.2f")"#,
        r#""2031-01-01".to_date().format("%Q")"#,
    ];
    let mut programs = Vec::new();
    for expression in expressions {
        programs.push(pipeline(ROWS, Some(("transform", &format!("cxl: 'emit b = {expression}'"))), OUT));
    }
    let steps = [
        ("transform", r#"cxl: "use old\nemit b = old.shown(a)""#),
        ("aggregate", r#"group_by: [a], cxl: 'emit b = max(a.format("%q"))'"#),
        ("route", r#"conditions: { out: 'a.format("%q") == ""' }, default: out"#),
    ];
    programs.extend(steps.map(|step| pipeline(ROWS, Some(step), OUT)));
    let database = "type: database, schema: [{ name: a, type: int }], query: select 1";
    let sources = [
        "type: csv, paths: [in.csv, in.csv], schema: []",
        "type: csv, path: 'ftp://host/in.csv', schema: []",
        "type: csv, path: in.csv, schema: [{ name: a, type: int, path: b }]",
        "type: csv, path: in.csv, schema: [{ name: a, type: date, default: 03/04/2031 }]",
        &format!("{database}, url: 'a=b.db'"),
        &format!("{database}, url: 'jdbc:sqlite:a.db?colour=red'"),
        &format!("{database}, url: a.db, partition_lower_bound: 1"),
        &format!("{database}, url: a.db, partition_column: a, partition_lower_bound: x"),
    ];
    programs.extend(sources.map(|source| pipeline(source, None, OUT)));
    let sinks = [
        "type: csv, path: 'ftp://host/out.csv'",
        "type: xml, path: out.xml, options: { root_element: 'p:r' }",
        "type: xml, path: out.xml, mapping: [{ 'p:a': a }]",
        "type: csv, path: out.csv, mapping: [a], exclude: [A]",
        "type: x12, path: out.x12, options: { set_type: '850', group_header: [PO, A, B], interchange: \
         ['00', '', '00', '', ZZ, A, ZZ, B, '310409', '0800', '^', '00501', '1', '0', P, ':'] }",
    ];
    let segments = "type: csv, path: in.csv, schema: []";
    programs
        .extend(sinks.map(|sink| pipeline(if sink.contains("x12") { segments } else { ROWS }, None, sink)));
    programs.push(pipeline(
        "type: json, path: in.json, schema: [{ name: a, type: string, multiple: true }]",
        Some(("transform", "cxl: 'emit b = a'")),
        "type: xml, path: out.xml, mapping: [{ '@b': b }]",
    ));
    programs.push(pipeline(
        "type: json, path: in.json, split_to_rows: [cards], schema: []",
        None,
        "type: csv, path: out.csv, exclude: [cards]",
    ));
    let fake = r#"FakeSource { schema { fields { "a,b" = int } } }"#;
    let sinks = [
        r#"Jdbc { url = "jdbc:sqlite:a.db", generate_sink_sql = true, table = t, custom_sql = "delete from t" }"#,
        r#"LocalFile { path = out, file_format_type = text, field_delimiter = ",", enable_header_write = true }"#,
        r#"LocalFile { path = out, file_format_type = csv, field_delimitr = ";" }"#,
    ];
    programs.extend(sinks.map(|sink| seatunnel_job(fake, sink)));
    programs
}

#[test]
fn an_error_that_is_new_since_format_1_is_a_warning_for_such_a_plan() {
    const MODULE: (&str, &str) = ("rules/old.cxl", "fn shown(n) = n.format(\"%q\")");
    let programs: Vec<_> = newly_refused().into_iter().map(|program| (program.1.clone(), program)).collect();
    check_all(&programs, |(name, text)| {
        let job = Job::new();
        job.write(name, text).write(MODULE.0, MODULE.1);
        job.write("old.bin", format_1(&[(name, text), ("old.cxl", MODULE.1), MODULE], &[]));
        let (fresh, stored) = (job.run(&["check", name]), job.run(&["compile", "old.bin", "-o", "new.bin"]));
        let is_demoted = fresh.exit == Some(1) && stored.exit == Some(0) && stored.stderr.contains("warning");
        if is_demoted { Vec::new() } else { vec![fresh.stderr, stored.stderr] }
    });
}

#[test]
fn a_plan_of_format_1_keeps_the_values_that_its_author_escaped() {
    let source =
        r#"type: database, url: in.db, query: "select '${SQL}' as a", schema: [{ name: a, type: string }]"#;
    let yaml = pipeline(source, Some(("transform", r#"cxl: 'emit b = "${CXL}"'"#)), "type: console");
    let conf = seatunnel_job(
        r#"Jdbc { url = "jdbc:sqlite:in.db", query = "select '${SQL}' as a", schema { fields { a = string } } }"#,
        "Console {}",
    );
    for ((name, text), wanted) in [(yaml, &["O'Brien", "x'y"][..]), (conf, &["O'Brien"][..])] {
        let job = Job::new();
        job.write("in.db", "")
            .write("old.bin", format_1(&[(name, &text)], &[("CXL", r"x\'y"), ("SQL", "O''Brien")]));
        for (from, to) in [("old.bin", "new.bin"), ("new.bin", "newer.bin")] {
            assert_eq!(job.run(&["compile", from, "-o", to]).exit, Some(0));
        }
        for plan in ["old.bin", "new.bin", "newer.bin"] {
            let Outcome { stdout, stderr, .. } = job.run(&["exec", plan]);
            assert!(wanted.iter().all(|text| stdout.contains(text)), "{name}, {plan}: {stdout}{stderr}");
        }
    }
}
