//! Runs every case under `tests/cases`, whose README has the format.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde::Deserialize;

use crate::compare::{matches_glob, steady};
use crate::databases::sqlite_rows;
use crate::job::{Job, Outcome, check_all, project_files};

#[test]
fn cases_pass_when_run_directly() {
    check_all(&cases(), |case| case.problems(Route::Direct));
}

#[test]
fn cases_pass_through_a_compiled_plan() {
    let mut cases = cases();
    cases.retain(|(_, case)| case.steps().any(|step| step.pipeline().is_some()));
    check_all(&cases, |case| case.problems(Route::ViaPlan));
}

/// Checks one in `every` of the cases that run a pipeline to its end, with each `run` changed by `vary`. Those whose
/// files or variables mention one of the words in `unfit` are left out.
pub fn check_runs(every: usize, unfit: &[&str], vary: fn(&mut Command)) {
    let runs = |case: &Step| case.pipeline().is_some() && !matches!(case.expect.exit, Some(Exits::One(1)));
    let is_fit = |case: &Step| {
        !case.files.values().chain(case.env.keys()).any(|text| unfit.iter().any(|word| text.contains(word)))
    };
    let chosen = cases().into_iter().filter(|(_, case)| runs(case) && is_fit(case)).step_by(every);
    check_all(&Vec::from_iter(chosen), |case| case.problems(Route::Varied(vary)));
}

/// The name and text of each file that a case starts with.
pub fn text_files() -> impl Iterator<Item = (String, String)> {
    cases().into_iter().flat_map(|(_, case)| case.files)
}

fn cases() -> Vec<(String, Step)> {
    let parse = |(name, text): (String, String)| {
        let case: Step = toml::from_str(&text).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(!case.about.is_empty(), "{name} does not say what it is `about`");
        (name, case)
    };
    project_files("tests/cases", ".toml").into_iter().map(parse).collect()
}

type Texts = BTreeMap<String, String>;
type Files = BTreeMap<String, Vec<u8>>;

/// A case is its first step, and those that follow it in the same folder.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(default)]
    about: String,
    #[serde(default = "default_args")]
    args: Vec<String>,
    #[serde(default)]
    dirs: Vec<String>,
    #[serde(default)]
    remove: Vec<String>,
    #[serde(default)]
    files: Texts,
    #[serde(default)]
    files_base64: Texts,
    #[serde(default)]
    symlinks: Texts,
    #[serde(default)]
    env: Texts,
    #[serde(default)]
    sqlite: Texts,
    expect: Expected,
    #[serde(default)]
    then: Vec<Step>,
}

fn default_args() -> Vec<String> {
    vec!["run".into(), "pipeline.yaml".into()]
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expected {
    basis: String,
    exit: Option<Exits>,
    codes: Vec<String>,
    not_codes: Vec<String>,
    stderr_has: Vec<String>,
    stderr_lacks: Vec<String>,
    stdout_has: Vec<String>,
    stdout_lacks: Vec<String>,
    absent: Vec<String>,
    present: Vec<String>,
    unordered: Vec<String>,
    unchecked: Vec<String>,
    files: Texts,
    files_base64: Texts,
    queries: Vec<Query>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    database: String,
    sql: String,
    rows: Vec<Vec<serde_json::Value>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Exits {
    One(i32),
    Any(Vec<i32>),
}

#[derive(Clone, Copy)]
enum Route {
    Direct,
    /// Compile, move the pipeline away, and execute the plan.
    ViaPlan,
    Varied(fn(&mut Command)),
}

impl Step {
    fn steps(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.then)
    }

    /// The pipeline, if the step is a plain run of one.
    fn pipeline(&self) -> Option<&str> {
        match &self.args[..] {
            [command, file] if command == "run" && !file.contains('/') => Some(file),
            _ => None,
        }
    }

    /// The problems of the case's first step that has any.
    fn problems(&self, route: Route) -> Vec<String> {
        let job = Job::new();
        for (number, step) in (1..).zip(self.steps()) {
            let mut found = step.problems_in(&job, route);
            if !found.is_empty() {
                found.push(format!("in step {number} of ({}): {}", self.expect.basis, self.about));
                return found;
            }
        }
        Vec::new()
    }

    fn problems_in(&self, job: &Job, route: Route) -> Vec<String> {
        self.set_up(job);
        let before = job.files();
        let outcome = self.execute(job, route);
        let mut files = job.files();
        let mut found = self.expect.problems_with_outcome(&outcome);
        found.extend(self.expect.problems_with_presence(&files));
        for Query { database, sql, rows } in &self.expect.queries {
            let given = sqlite_rows(&job.path(database), sql);
            found.extend(
                (given.as_ref() != Ok(rows)).then(|| format!("{sql} gives {given:?}, expected {rows:?}")),
            );
        }
        files.retain(|name, content| {
            before.get(name) != Some(content)
                && !name.split('/').any(|folder| folder == ".clinker")
                && self.expect.queries.iter().all(|query| query.database != *name)
        });
        found.extend(self.expect.problems_with_files(&files));
        if !found.is_empty() {
            found.push(format!("stderr: {}", outcome.stderr.trim()));
        }
        found
    }

    fn set_up(&self, job: &Job) {
        for folder in &self.dirs {
            job.folder(folder);
        }
        for name in &self.remove {
            std::fs::remove_file(job.path(name)).unwrap();
        }
        for (name, content) in contents(&self.files, &self.files_base64) {
            job.write(&name, content);
        }
        for (name, script) in &self.sqlite {
            rusqlite::Connection::open(job.path(name)).unwrap().execute_batch(script).unwrap();
        }
        for (name, target) in &self.symlinks {
            std::os::unix::fs::symlink(target, job.path(name)).unwrap();
        }
    }

    fn execute(&self, job: &Job, route: Route) -> Outcome {
        let call = |args: &[&str]| {
            let mut command = job.command(args);
            if let (Route::Varied(vary), ["run", ..]) = (route, args) {
                vary(&mut command);
            }
            Outcome::of(command.envs(&self.env))
        };
        let (Route::ViaPlan, Some(pipeline)) = (route, self.pipeline()) else {
            return call(&self.args.iter().map(String::as_str).collect::<Vec<_>>());
        };
        let plan = job.path("").with_file_name("plan.bin");
        let plan = plan.to_str().unwrap();
        let compiled = call(&["compile", pipeline, "-o", plan]);
        if compiled.exit != Some(0) {
            return compiled;
        }
        let aside = job.path("").with_file_name("aside");
        std::fs::rename(job.path(pipeline), &aside).unwrap();
        let executed = call(&["exec", plan]);
        std::fs::rename(aside, job.path(pipeline)).unwrap();
        Outcome { stderr: compiled.stderr + &executed.stderr, ..executed }
    }
}

impl Expected {
    fn problems_with_outcome(&self, outcome: &Outcome) -> Vec<String> {
        static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[EW]\d\d[\dA-Z][a-z]?\b").unwrap());
        let Outcome { exit, stdout, stderr } = outcome;
        let mut found = Vec::new();
        let exits = match &self.exit {
            Some(Exits::One(exit)) => std::slice::from_ref(exit),
            Some(Exits::Any(exits)) => exits,
            None => &[],
        };
        if !exit.is_some_and(|exit| exits.contains(&exit)) {
            found.push(format!("exit {exit:?}, expected one of {exits:?}"));
        }
        if outcome.panicked() {
            found.push("the program panicked".into());
        }
        let has_code = |code: &str| CODE.find_iter(stderr).any(|seen| seen.as_str() == code);
        let mut check = |texts: &[String], holds: &dyn Fn(&str) -> bool, problem: &str| {
            found.extend(texts.iter().filter(|text| !holds(text)).map(|text| format!("{problem} {text:?}")));
        };
        check(&self.codes, &has_code, "stderr lacks code");
        check(&self.not_codes, &|code| !has_code(code), "stderr has code");
        check(&self.stderr_has, &|text| stderr.contains(text), "stderr lacks");
        check(&self.stderr_lacks, &|text| !stderr.contains(text), "stderr has");
        check(&self.stdout_has, &|text| stdout.contains(text), "stdout lacks");
        check(&self.stdout_lacks, &|text| !stdout.contains(text), "stdout has");
        found
    }

    fn problems_with_presence(&self, files: &Files) -> Vec<String> {
        let exists = |pattern: &&String| files.keys().any(|name| matches_glob(pattern, name));
        let surplus = self.absent.iter().filter(exists).map(|pattern| format!("{pattern} should be gone"));
        let missing = self.present.iter().filter(|pattern| !exists(pattern));
        surplus.chain(missing.map(|pattern| format!("{pattern} should be there"))).collect()
    }

    fn problems_with_files(&self, changed: &Files) -> Vec<String> {
        let expected = contents(&self.files, &self.files_base64);
        let compare = |(name, content): (&String, &Vec<u8>)| match changed.get(name) {
            Some(actual) => self.difference(name, content, actual),
            None => Some(format!("{name} was not written")),
        };
        let mut found: Vec<String> = expected.iter().filter_map(compare).collect();
        for pattern in &self.unchecked {
            if !changed.keys().any(|name| matches_glob(pattern, name)) {
                found.push(format!("nothing matches {pattern}"));
            }
        }
        for name in changed.keys().filter(|&name| !expected.contains_key(name)) {
            if !self.unchecked.iter().any(|pattern| matches_glob(pattern, name)) {
                found.push(format!("{name} should not have been written"));
            }
        }
        found
    }

    fn difference(&self, name: &String, expected: &[u8], actual: &[u8]) -> Option<String> {
        let (mut expected, mut actual) = (steady(expected), steady(actual));
        if (name.ends_with("json") || name.ends_with(".jsonl")) && !expected.ends_with(b"\n") {
            actual.pop_if(|last| *last == b'\n');
        }
        if self.unordered.contains(name) {
            (expected, actual) = (sorted_lines(&expected), sorted_lines(&actual));
        }
        let [shown_expected, shown_actual] =
            [&expected, &actual].map(|bytes| bytes[..bytes.len().min(600)].escape_ascii());
        (expected != actual).then(|| {
            format!("{name} differs\n      expected {shown_expected}\n      got      {shown_actual}")
        })
    }
}

fn contents(texts: &Texts, encoded: &Texts) -> Files {
    let decode = |text: &str| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap();
    let texts = texts.iter().map(|(name, text)| (name.clone(), text.clone().into_bytes()));
    texts.chain(encoded.iter().map(|(name, text)| (name.clone(), decode(text)))).collect()
}

fn sorted_lines(content: &[u8]) -> Vec<u8> {
    let mut lines: Vec<&[u8]> = content.split(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    lines.join(&b'\n')
}
