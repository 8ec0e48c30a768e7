//! Runs every example in the catalogue of built-in methods.

use clinker_plan::{Builtin, Example};

use crate::job::{Job, check_all};

#[test]
fn examples_give_what_they_say() {
    let examples = Builtin::ALL.iter().flat_map(|builtin| builtin.signature().examples);
    let examples: Vec<_> = examples.map(|example| (example.cxl.to_owned(), example)).collect();
    check_all(&examples, |Example { cxl, json }| {
        let outcome = Job::new().run(&["eval", "-e", &format!("emit value = {cxl}")]);
        if outcome.stdout == format!("{{\"value\":{json}}}\n") {
            return Vec::new();
        }
        vec![format!("expected {json}, got {}{}", outcome.stdout, outcome.stderr)]
    });
}
