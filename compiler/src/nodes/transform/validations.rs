//! A transform's `validations`.

use clinker_plan::Schema;
use clinker_plan::node::Validation;

use crate::config::{Setting, keys};
use crate::cxl;
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Check, Facts, Nullness, ScopedVariable};
use crate::nodes::order::column;

const NOT_EMPTY: &str = "not_empty";

keys! { pub VALIDATION:
    check: Cxl, required, "`not_empty`, or a CXL condition that fails when it is false.";
    field: Column, "The column that the check is about.";
    severity: Word(&["error", "warn"]), default("error"),
        "Whether a failure rejects the record, or is only counted.";
    message: Text, "What to say of a failure.";
    name: Text, "What to call the validation.";
    args: Anything, "Has no effect.";
}

/// `output` has the program's columns and their facts, which a `not_empty` that rejects records narrows.
pub fn lower(
    check: &mut Check<'_>,
    list: Setting<'_>,
    output: Option<(&Schema, &mut [Facts])>,
    declares: &[ScopedVariable],
) -> Option<Vec<Validation>> {
    let (output, facts) = output.unzip();
    let facts = facts.unwrap_or_default();
    let lowered: Vec<_> = list.items().map(|item| validation(check, item, output, facts, declares)).collect();
    for (item, validation) in list.items().zip(&lowered) {
        if let Some(Validation { field: Some(slot), warn_only: false, .. }) = validation
            && item.get(VALIDATION::check).text().is_some_and(|test| test.trim_end() == NOT_EMPTY)
        {
            facts[slot.index()] = Facts { nullness: Nullness::Never, ..facts[slot.index()].copied() };
        }
    }
    lowered.into_iter().collect()
}

fn validation(
    check: &mut Check<'_>,
    item: Setting<'_>,
    output: Option<&Schema>,
    facts: &[Facts],
    declares: &[ScopedVariable],
) -> Option<Validation> {
    let (test, at, field) = (
        item.get(VALIDATION::check).text()?.trim_end(),
        item.get(VALIDATION::check).loc(),
        item.get(VALIDATION::field),
    );
    let slot = field.given().map(|field| column(check, field, output?, Code::E203));
    let not_empty;
    let text = if test == NOT_EMPTY {
        let Some(name) = field.text() else {
            return check.report.fail(
                Diagnostic::new(Code::E510, at, "`not_empty` needs a `field`").help("add `field: COLUMN`"),
            );
        };
        slot.flatten()?;
        not_empty = format!("(`{}`.to_string() ?? \"\") != \"\"", name.replace('`', "``"));
        &not_empty
    } else {
        test
    };
    let (mentioned, checked) = (check.report.mentions.len(), check.report.texts.len());
    let condition =
        cxl::condition(check, cxl::Text { text, at: &at, input: output, facts, declares }, Code::E202);
    if text != test {
        // Its names are not in the file.
        check.report.mentions.truncate(mentioned);
        check.report.texts.truncate(checked);
    }
    let default_name = || field.text().map_or_else(|| test.to_owned(), |field| format!("{field}:{test}"));
    Some(Validation {
        name: item.get(VALIDATION::name).text().map_or_else(default_name, str::to_owned),
        check: condition?,
        field: slot.map_or(Some(None), |slot| slot.map(Some))?,
        message: item.get(VALIDATION::message).text().map(str::to_owned),
        warn_only: item.get(VALIDATION::severity).word() == Some("warn"),
    })
}
