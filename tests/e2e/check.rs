//! `clinker check` on folders, with fixes and for other programs; and the commands that describe clinker.

use serde_json::Value;

use crate::job::Job;

const GOOD: &str = "\
pipeline: { name: p }
nodes:
  - type: source
    name: rows
    config: { type: csv, path: in.csv, schema: columns.yaml }
  - { type: transform, name: step, input: rows, config: { cxl: \"use fees\\nemit fee = fees.flat + id\" } }
  - type: sink # the end
    name: out
    input: step
    config:
      type: csv
      path: out.csv
";

fn project(pipeline: &str) -> Job {
    let job = Job::new();
    job.write("columns.yaml", "- { name: id, type: int }\n- { name: city, type: string }\n");
    job.write("rules/fees.cxl", "let flat = 3\n").write("pipeline.yaml", pipeline);
    job.write("compose.yaml", "services: {}\n").write("chart/template.yaml", "{{ not yaml");
    job
}

/// The exit status, and each diagnostic as `FILE CODE`.
fn check(job: &Job, args: &[&str]) -> (i32, Vec<String>) {
    let outcome = job.run(&[&["check", "--format", "json"], args].concat());
    let found: Vec<Value> = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let brief = |each: &Value| format!("{} {}", each["file"], each["code"]).replace('"', "");
    (outcome.exit.unwrap(), found.iter().map(brief).collect())
}

fn fails_with(found: &[&str]) -> (i32, Vec<String>) {
    (1, found.iter().map(|each| each.to_string()).collect())
}

const PASSES: (i32, Vec<String>) = (0, Vec::new());

#[test]
fn a_folder_gives_its_pipelines_in_order_and_a_shared_mistake_once() {
    let job = project(GOOD);
    assert_eq!(check(&job, &["."]), PASSES);
    for name in ["b.yml", "a.yaml", ".hidden/c.yaml"] {
        job.write(name, GOOD.replace("type: sink", "type: output"));
    }
    assert_eq!(check(&job, &[".", "a.yaml"]), fails_with(&["a.yaml E376", "b.yml E376"]));
    job.write("rules/fees.cxl", "let flat = (\n");
    assert_eq!(check(&job, &["."]), fails_with(&["a.yaml E376", "rules/fees.cxl E202", "b.yml E376"]));

    let empty = job.run(&["check", "chart"]);
    assert!(empty.exit == Some(1) && empty.stderr.contains("no pipeline in `chart`"), "{}", empty.stderr);
}

#[test]
fn changed_files_bring_the_pipelines_that_use_them() {
    let job = project(GOOD);
    job.write("other/broken.yaml", "pipeline:\nnodes: [\n");
    assert_eq!(check(&job, &["--changed", "compose.yaml", "chart/template.yaml", "columns.yaml"]), PASSES);
    job.write("rules/fees.cxl", "let base = 3\n");
    assert_eq!(check(&job, &["--changed", "rules/fees.cxl"]), fails_with(&["pipeline.yaml E203"]));
    std::fs::remove_file(job.path("rules/fees.cxl")).unwrap();
    assert_eq!(check(&job, &["--changed", "rules/fees.cxl"]).0, 1);
    assert_eq!(check(&job, &["--changed"]), fails_with(&["pipeline.yaml E650"]));
    job.write("rules/fees.cxl", "let flat = 3\n");
    assert_eq!(check(&job, &["--changed", "other/broken.yaml"]), fails_with(&["other/broken.yaml E501"]));
}

#[test]
fn a_pipeline_that_does_not_parse_is_checked_if_it_may_use_a_changed_file() {
    let job = project(GOOD);
    job.write("other/broken.yaml", "pipeline:\nnodes: [{ schema: ../columns.yaml\n");
    assert_eq!(check(&job, &["--changed", "columns.yaml"]), fails_with(&["other/broken.yaml E501"]));
}

#[test]
fn a_changed_file_may_start_with_a_dash() {
    let job = project(GOOD);
    job.write("-x.yaml", "pipeline:\nnodes: [\n");
    let outcome = job.run(&["check", "--changed", "--deny-warnings", "-x.yaml"]);
    assert!(outcome.exit == Some(1) && outcome.stderr.contains("[E501]"), "{}", outcome.stderr);
}

#[test]
fn a_module_or_composition_is_checked_through_its_pipelines_or_else_alone() {
    let job = project(GOOD);
    job.write("other/broken.yaml", "pipeline:\nnodes: [\n")
        .write("idle.comp.yaml", "_compose: {}\nnodes: []\n");
    assert_eq!(check(&job, &["rules/fees.cxl"]), PASSES);
    job.write("rules/fees.cxl", "let flat = (\n");
    assert_eq!(check(&job, &["rules/fees.cxl"]), fails_with(&["rules/fees.cxl E202"]));
    let (status, found) = check(&job, &["idle.comp.yaml"]);
    assert!(status == 1 && found.iter().all(|each| each.starts_with("idle.comp.yaml ")), "{found:?}");
}

#[test]
fn an_empty_file_is_told_what_it_needs() {
    let outcome = project("").run(&["check", "pipeline.yaml"]);
    assert!(outcome.stderr.contains("with at least `pipeline`, `nodes`"), "{}", outcome.stderr);
}

#[test]
fn warnings_fail_only_when_denied() {
    let job = project(&GOOD.replace("name: out", "name: Step"));
    assert_eq!(check(&job, &["."]), (0, vec!["pipeline.yaml W002".to_owned()]));
    assert_eq!(check(&job, &[".", "--deny-warnings"]).0, 1);
}

/// What `--fix` makes of `text`, and whether it then passes.
fn fixed(text: &str) -> (String, bool) {
    let job = project(text);
    let passes = check(&job, &["--fix", "pipeline.yaml"]) == PASSES;
    (std::fs::read_to_string(job.path("pipeline.yaml")).unwrap(), passes)
}

#[test]
fn fixes_keep_comments_line_ends_and_the_byte_order_mark() {
    let dressed = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let broken = GOOD.replace("type: sink", "type: output")
        + "      mapping:\n        # first\n        key: id   # why\n        town: city\n"
        + "error_handling: { strategy: best_effort, dlq: { path: bad.csv } }\n";
    let mended = GOOD.to_owned()
        + "      mapping:\n        # first\n        - key: id   # why\n        - town: city\n"
        + "error_handling: { strategy: continue, dlq: { path: bad.csv } }\n";
    assert_eq!(fixed(&dressed(broken)), (dressed(mended), true));
}

#[test]
fn a_mapping_is_rewritten_only_when_one_direction_resolves() {
    let with = |mapping: &str| format!("{GOOD}      mapping: {mapping}\n");
    assert_eq!(fixed(&with("{ key: id, town: city }")), (with("[ key: id, town: city ]"), true));
    assert_eq!(fixed(&with("{ id: key, city: town }")), (with("[ key: id, town: city ]"), true));
    for unsure in ["{ id: city }", "{ key: id, city: town }", "{ a: b }"] {
        assert_eq!(fixed(&with(unsure)), (with(unsure), false));
    }
}

#[test]
fn a_likely_spelling_is_not_applied() {
    let text = GOOD.replace("input: step", "input: stpe");
    assert_eq!(fixed(&text), (text, false));
}

#[test]
fn sarif_and_github_point_at_the_mistake() {
    let job = project(GOOD);
    job.write("a, b.yaml", GOOD.replace("type: sink", "type: output"));
    let sarif: Value = serde_json::from_str(&job.run(&["check", "--format", "sarif", "."]).stdout).unwrap();
    let (rule, result) = (&sarif["runs"][0]["tool"]["driver"]["rules"][0], &sarif["runs"][0]["results"][0]);
    assert_eq!([&rule["id"], &result["ruleId"], &result["level"]], ["E376", "E376", "error"]);
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "a%2C%20b.yaml");
    assert_eq!(["startLine", "startColumn", "endColumn"].map(|key| &place["region"][key]), [7, 11, 17]);
    assert_eq!(
        result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"]["text"],
        "sink"
    );

    let github = job.run(&["check", "--format", "github", "."]).stdout;
    assert!(
        github.starts_with("::error file=a%2C b.yaml,line=7,col=11,endColumn=17,title=E376::"),
        "{github}"
    );
    assert_eq!(github.lines().count(), 1);
}

#[test]
fn explain_takes_a_code_either_way() {
    let job = Job::new();
    let text = job.run(&["explain", "e364"]).stdout;
    assert!(
        text.starts_with("E364: ") && text.contains("Failing example:") && text.contains("Fixed:"),
        "{text}"
    );
    assert_eq!(job.run(&["explain", "--code", "E364"]).stdout, text);
    assert!(job.run(&["explain"]).stdout.contains("\nE376 "));
    let unknown = job.run(&["explain", "E99999"]);
    assert!(unknown.exit == Some(1) && unknown.stderr.contains("no code `E99999`"), "{}", unknown.stderr);
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Job::new().run(&["completions", shell]).stdout.contains("deny-warnings"), "{shell}");
    }
}
