//! What the cases cannot show of channels: counts of diagnostics, hashes, state, and Git revisions.

mod written_out;

use std::process::Command;

use serde_json::Value;

use crate::job::Job;

const BASE: &str = "pipeline: { name: sums }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: [{ name: n, type: int }] } }
  - { type: transform, name: twice, input: rows, config: { cxl: emit m = n * 2 } }
  - { type: sink, name: out, input: twice, config: { type: csv, path: out.csv, write_meta: true } }
";

const RENAME: &str = "overrides: [{ op: patch_schema, target: rows, schema: { n: { rename: k } } }]\n";

/// A workspace with [`BASE`], and a channel for it with each of `ids`.
fn workspace(ids: &[&str]) -> Job {
    let job = Job::new();
    job.write("base.yaml", BASE).write("in.csv", "n\n4\n");
    for id in ids {
        let manifest =
            format!("channel: {{ name: {id}, targets: [../../base.yaml] }}\nlabels: {{ id: {id} }}\n");
        job.write(&format!("channel/{id}/channel.cfg.yaml"), manifest);
    }
    job
}

fn diagnostics(job: &Job, arguments: &[&str]) -> Vec<Value> {
    serde_json::from_str(&job.run(&[arguments, &["--format", "json"]].concat()).stdout).unwrap()
}

#[test]
fn a_mistake_that_channels_share_is_reported_once_in_both_files() {
    let job = workspace(&["a", "b", "c", "d", "e", "f"]);
    job.write("group/most.group.yaml", format!("group: {{ name: most, match: 'id != \"b\"' }}\n{RENAME}"));
    for command in [
        &["check", "base.yaml"][..],
        &["check", "."],
        &["check", "--changed", "group/most.group.yaml"],
        &["channels", "lint"],
    ] {
        let [found] = &diagnostics(&job, command)[..] else { panic!("{command:?}") };
        assert_eq!(
            found["message"],
            "transform `twice`: unknown name `n` (channels `a`, `c`, `d` and 2 more)"
        );
        assert_eq!((&found["file"], &found["line"]), (&"base.yaml".into(), &4.into()));
        let cause = found["related"].as_array().unwrap().last().unwrap();
        assert_eq!((&cause["file"], &cause["line"]), (&"group/most.group.yaml".into(), &2.into()));
    }
    assert_eq!(diagnostics(&job, &["check", "base.yaml", "--channel", "b"]), Vec::<Value>::new());
}

#[test]
fn a_changed_type_is_blamed_and_a_failed_edit_hides_only_what_may_follow() {
    let job = workspace(&["a"]);
    let causes =
        |edits: &str| {
            job.write(
                "channel/a/base.yaml",
                format!("channel: {{ target: ../../base.yaml }}\noverrides:\n{edits}"),
            );
            let found = diagnostics(&job, &["check", "base.yaml"]);
            let line = |found: &Value| {
                found["related"].as_array().unwrap().last().map(|cause| cause["line"].to_string())
            };
            Vec::from_iter(found.iter().map(|found| {
                format!("{} {}", found["code"].as_str().unwrap(), line(found).unwrap_or_default())
            }))
        };
    let path = "- { op: set, target: out, field: config.path, value: a.csv }\n";
    let edit = |edit: &str| format!("- {{ op: patch_schema, target: rows, schema: {{ n: {edit} }} }}\n");
    assert_eq!(causes(&(path.to_owned() + &edit("{ type: string }"))), ["E200 4"]);
    assert_eq!(causes(&(edit("remove") + &path.replace("out", "nope"))), ["E203 3", "E114 "]);
    assert_eq!(causes(&(edit("remove") + &edit("{ add: { tpye: int } }"))), ["E502 "]);
}

#[test]
fn a_mistake_of_the_base_names_no_channel() {
    let job = workspace(&["a", "b"]);
    job.write("base.yaml", BASE.replace("n * 2", "nope"));
    for command in [&["check", "base.yaml"][..], &["check", "base.yaml", "--channel", "a"]] {
        let [found] = &diagnostics(&job, command)[..] else { panic!("{command:?}") };
        assert_eq!(found["message"], "transform `twice`: unknown name `nope`");
    }
}

#[test]
fn a_fix_for_one_channel_leaves_the_base_alone() {
    let job = workspace(&["a"]);
    job.write(
        "channel/a/base.yaml",
        format!("channel: {{ target: ../../base.yaml }}\n{}", RENAME.replace(": k", ": N")),
    );
    assert_eq!(diagnostics(&job, &["check", "--fix", "base.yaml"])[0]["fix"], Value::Null);
    assert_eq!(job.files()["base.yaml"], BASE.as_bytes());
}

#[test]
fn the_hash_covers_the_overlays_and_the_reports_name_the_channel() {
    let (job, group) = (workspace(&["a"]), "group: { name: all, match: 'true' }\n");
    job.write("group/all.group.yaml", group).folder("spool");
    assert_eq!(
        job.run(&["run", "base.yaml", "--channel", "a", "--metrics-spool-dir", "spool"]).exit,
        Some(0)
    );
    let files = job.files();
    let [sidecar, metrics] = ["out.csv.meta", "spool/"].map(|start| {
        serde_json::from_slice::<Value>(files.iter().find(|(name, _)| name.starts_with(start)).unwrap().1)
            .unwrap()
    });
    let hash =
        blake3::hash(&[BASE.as_bytes(), group.as_bytes(), &files["channel/a/channel.cfg.yaml"]].concat());
    assert_eq!(sidecar["pipeline_hash"], hash.to_string());
    assert_eq!([&sidecar["channel"], &metrics["channel"]], ["a", "a"]);
}

#[test]
fn each_channel_has_a_state_of_its_own() {
    let job = workspace(&["a", "b"]);
    let base = BASE
        .replace("path: in.csv", "glob: 'in*.csv', incremental: true")
        .replace("out.csv", "'{channel}-{increment}.csv'");
    for (id, name) in [("a", "sums"), ("b", "sums"), ("a", "own"), ("b", "own")] {
        let state = if name == "own" { "name: sums, state: { name: own }" } else { "name: sums" };
        job.write(
            "base.yaml",
            base.replace("name: sums", state).replace("'{channel}", &format!("'{name}{{channel}}")),
        );
        let outcome = job.run(&["run", "base.yaml", "--channel", id]);
        assert!(outcome.stdout.contains("1 written"), "{}{}", outcome.stdout, outcome.stderr);
        assert!(job.path(&format!(".clinker/state/{name}.{id}.state")).exists());
        assert!(
            job.run(&["state", "show", "base.yaml", "--channel", id])
                .stdout
                .contains(&format!("{name}.{id}"))
        );
    }
}

#[test]
fn a_refresh_does_not_empty_a_table_that_another_channel_has_loaded() {
    let job = workspace(&["a", "b", "c"]);
    let sink = "type: database, url: 'sqlite:all.db', table: shared";
    let base = BASE.replace("path: in.csv", "path: in.csv, incremental: true");
    job.write("base.yaml", base.replace("type: csv, path: out.csv, write_meta: true", sink));
    let own = "overrides: [{ op: set, target: out, field: config.table, value: own }]";
    job.write("channel/c/base.yaml", format!("channel: {{ target: ../../base.yaml }}\n{own}"));
    let run = |id: &str, flags: &[&str]| job.run(&[&["run", "base.yaml", "--channel", id], flags].concat());
    assert_eq!(["a", "b", "c"].map(|id| run(id, &[]).exit), [Some(0); 3]);
    let refused = run("a", &["--full-refresh"]);
    assert!(refused.stderr.contains("E409") && refused.stderr.contains("`sums.b`"), "{}", refused.stderr);
    assert_eq!(run("c", &["--full-refresh"]).exit, Some(0));
    job.run(&["state", "reset", "base.yaml", "--channel", "b"]);
    assert_eq!(run("a", &["--full-refresh"]).exit, Some(0));
    job.write(
        "base.yaml",
        BASE.replace("type: csv, path: out.csv, write_meta: true", &sink.replace("shared", "'t_{channel}'")),
    );
    assert!(run("a", &[]).stderr.contains("E752"));
}

#[test]
fn a_diff_against_a_revision_reads_that_revisions_overlays() {
    let job = workspace(&["a"]);
    let extra = "overrides: [{ op: set, target: twice, field: config.cxl, value: \"emit m = n * 2\\nemit extra = 1\" }]";
    job.write("group/old.group.yaml", format!("group: {{ name: old, match: 'true' }}\n{extra}"));
    for arguments in [
        &["init", "-q"][..],
        &["add", "."],
        &["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "one"],
    ] {
        assert!(Command::new("git").args(arguments).current_dir(job.path("")).status().unwrap().success());
    }
    std::fs::remove_dir_all(job.path("group")).unwrap();
    assert_eq!(job.run(&["diff", "--against", "HEAD", "--deny-breaking"]).exit, Some(0));
    let outcome = job.run(&["diff", "--against", "HEAD", "--deny-breaking", "--channel", "a"]);
    assert!(
        outcome.exit == Some(1) && outcome.stdout.contains("extra"),
        "{}{}",
        outcome.stdout,
        outcome.stderr
    );
}
