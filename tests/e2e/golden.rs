//! Each job of `examples/` writes what its `expected/` folder holds, and so does every plan that a release made of it.
//! A file `flags` has what follows the job's name on the command line.
//!
//! `tests/golden/vN/` has the plans of format N. They are never changed once released: `UPDATE=1` writes only those
//! of the present format, for a new example or after `FORMAT_VERSION` has been raised.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clinker_plan::container::FORMAT_VERSION;

use crate::compare::steady;
use crate::job::{Job, Outcome, check_all, project_files};

fn folders(path: &str) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(path))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_dir())
        .map(|path| (path.file_name().unwrap().to_string_lossy().into_owned(), path))
        .collect()
}

/// A copy of the example, and what it should write.
fn example(name: &str) -> (Job, &'static str, BTreeMap<String, String>) {
    let (job, folder, mut expected) = (Job::new(), format!("examples/{name}"), BTreeMap::new());
    for (path, text) in project_files(&folder, "") {
        match path[folder.len() + 1..].split_once("expected/") {
            Some((_, name)) => _ = expected.insert(name.to_owned(), text),
            None => _ = job.write(&path[folder.len() + 1..], text),
        }
    }
    let file = if job.path("job.conf").exists() { "job.conf" } else { "pipeline.yaml" };
    (job, file, expected)
}

/// Runs with the secret that `event-lake` needs.
fn run_with_secret(job: &Job, args: &[&str]) -> Outcome {
    Outcome::of(job.command(args).env("VISITOR_KEY", "example"))
}

fn problems(job: &Job, outcome: Outcome, expected: &BTreeMap<String, String>) -> Vec<String> {
    let mut written = job.files();
    written.insert("stdout".to_owned(), outcome.stdout.into_bytes());
    let differs = |(name, text): &(&String, &String)| {
        written.get(*name).map(|bytes| steady(bytes)) != Some(steady(text.as_bytes()))
    };
    let differing = expected
        .iter()
        .filter(differs)
        .map(|(name, _)| format!("{name} differs; stderr: {}", outcome.stderr));
    differing.chain(expected.is_empty().then(|| "nothing is expected".to_owned())).collect()
}

#[test]
fn examples_write_what_is_expected() {
    let names: Vec<_> = folders("examples").into_iter().map(|(name, _)| (name.clone(), name)).collect();
    check_all(&names, |name| {
        let (job, file, expected) = example(name);
        let flags = fs::read_to_string(job.path("flags")).unwrap_or_default();
        let run = |arguments: &[&str]| {
            run_with_secret(&job, &[arguments, &Vec::from_iter(flags.split_whitespace())].concat())
        };
        let mut found = problems(&job, run(&["run", file]), &expected);
        let golden = format!("{}/tests/golden/v{FORMAT_VERSION}/{name}.bin", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("UPDATE").is_some() {
            fs::create_dir_all(Path::new(&golden).parent().unwrap()).unwrap();
            run(&["compile", file, "-o", &golden]);
        }
        // The sources inside the plan are compiled again, so this holds even if the example has changed.
        job.run(&["compile", &golden, "-o", "again.bin"]);
        if fs::read(&golden).ok().is_none_or(|plan| job.files().get("again.bin") != Some(&plan)) {
            found.push(
                "its plan is new or has changed: raise FORMAT_VERSION if that is released, and set UPDATE=1"
                    .to_owned(),
            );
        }
        found
    });
}

#[test]
fn the_plans_of_every_release_still_run() {
    let plans = folders("tests/golden")
        .into_iter()
        .filter(|(name, _)| name != "state")
        .flat_map(|(_, folder)| fs::read_dir(folder).unwrap());
    let plans: Vec<_> =
        plans.map(|entry| entry.unwrap().path()).map(|path| (path.display().to_string(), path)).collect();
    check_all(&plans, |plan| {
        let (job, file, expected) = example(plan.file_stem().unwrap().to_str().unwrap());
        fs::remove_file(job.path(file)).unwrap();
        problems(&job, run_with_secret(&job, &["exec", plan.to_str().unwrap()]), &expected)
    });
}
