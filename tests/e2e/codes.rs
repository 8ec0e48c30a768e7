//! Tries the examples of every code's explanation.

use clinker_compiler::manual::explain::{self, Explanation, Side};
use regex::Regex;

use crate::job::{Job, Outcome, check_all, project_files};

#[test]
fn examples_fail_with_their_code_and_pass_when_fixed() {
    let all: Vec<_> = explain::all()
        .iter()
        .filter(|each| !each.example.needs_repository())
        .map(|each| (each.code.to_owned(), each))
        .collect();
    check_all(&all, |explanation| {
        let (failing, fixed) = (attempt(explanation, Side::Failing), attempt(explanation, Side::Fixed));
        let code = format!("[{}]", explanation.code);
        let mut problems = Vec::new();
        if !(failing.stderr.contains(&code)
            || explanation.example.needs_more_than_its_files() && failing.exit == Some(0))
        {
            problems.push(format!("the failing example gives:\n{}", failing.stderr));
        }
        if fixed.exit != Some(0) || fixed.stderr.contains(&code) {
            problems.push(format!("the fixed example gives:\n{}", fixed.stderr));
        }
        problems
    });
}

fn attempt(explanation: &Explanation, side: Side) -> Outcome {
    let job = Job::new();
    for (name, content) in explanation.example.files(side) {
        job.write(name, content);
    }
    job.run(&[explanation.example.command(), vec![explanation.example.main_file()]].concat())
}

/// A run gives its codes as strings, so no table lists them.
#[test]
fn every_code_of_a_run_is_explained() {
    let code = Regex::new(r#"["\[]([EW]\d{3}[a-z]?)["\]]"#).unwrap();
    for (name, text) in project_files("runtime", ".rs") {
        for found in code.captures_iter(&text) {
            assert!(
                explain::find(&found[1]).is_some(),
                "{name} reports {}, which has no explanation",
                &found[1]
            );
        }
    }
}
