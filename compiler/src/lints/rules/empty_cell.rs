//! In a `string` column of a CSV source, an empty cell is `""` and not null.

use clinker_plan::expr::{BinaryOp, Expr};
use clinker_plan::{Builtin, Value};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::constants::is_zero;
use crate::lints::{Lint, Pass, Text};
use crate::model::typed::is_equality;
use crate::model::{Form, Place, Term};

pub const LINT: Lint = Lint { code: Code::W902, explanation: EXPLANATION, passes: &[Pass::Term(check)] };

const EXPLANATION: &str = r#"
A CSV source reads an empty cell of a `string` column as `""`, which `??` does not replace and `is null` does not find.
Test with `is_empty()`, which is true of both, or have the source read empty cells as null with `null_values: [""]`.

```diff in=transform
-cxl: emit buyer = customer ?? "unknown"
+cxl: emit buyer = customer.null_if("") ?? "unknown"
```
"#;

fn check(text: &Text<'_>, term: Term<'_>) -> Option<Diagnostic<Loc>> {
    let (column, fallback) = null_test(term).filter(|(column, _)| column.facts().is_csv_text)?;
    let place = column.place()?;
    // With `""` as the default, both give the same.
    if fallback.is_some_and(|fallback| fallback.string() == Some(""))
        || text.node.texts().any(|own| own.terms().any(|term| tests_for_empty(term, place)))
    {
        return None;
    }
    let name = text.source(column);
    let message =
        format!("an empty cell of {} is `\"\"` and not null, so this misses it", text.describe(column));
    let warning = match (fallback, term.binary()) {
        (Some(_), _) => {
            text.warn(LINT.code, column, message).rewrite("write", format!("{name}.null_if(\"\")"))
        }
        (_, test) => {
            // `is not null` is the negation of a test that has its span.
            let is_negated = test.is_some_and(|(_, op, _)| op == BinaryOp::NotEqual)
                || text.source(term).split_whitespace().rev().nth(1) == Some("not");
            let not = if is_negated { "not " } else { "" };
            text.warn(LINT.code, term, message).rewrite("write", format!("{not}{name}.is_empty()"))
        }
    };
    Some(warning.help("or test with `is_empty()`, or give the source `null_values: [\"\"]` under `options`"))
}

/// The value that `term` tests for null, and what it gives in place of one, if anything.
fn null_test(term: Term<'_>) -> Option<(Term<'_>, Option<Term<'_>>)> {
    match (term.expr(), term.method(), term.binary()) {
        (Expr::Coalesce(operands), ..) => Some((term.at(operands[0]), Some(term.at(operands[1])))),
        (_, Some((value, Builtin::Catch, &[fallback])), _) => Some((value, Some(term.at(fallback)))),
        (_, Some((value, Builtin::IsNull, _)), _) => Some((value, None)),
        (.., Some((left, op, right))) if is_equality(op) => {
            let mut sides = [(left, right), (right, left)].into_iter();
            sides.find(|(_, other)| other.literal() == Some(Value::Null)).map(|(value, _)| (value, None))
        }
        _ => None,
    }
}

/// Whether `term` looks for empty text in `place`, perhaps after trimming it.
fn tests_for_empty(term: Term<'_>, place: Place) -> bool {
    let reads_it = |value: Term<'_>| {
        let receivers = std::iter::successors(Some(value), |value| Some(value.method()?.0));
        receivers.last().and_then(Term::place) == Some(place)
    };
    let is_empty = |&id: &_| term.at(id).string() == Some("");
    match (term.method(), term.binary(), term.form()) {
        (Some((value, Builtin::IsEmpty, _)), ..) => reads_it(value),
        (Some((value, Builtin::NullIf, other)), ..) => other.iter().any(is_empty) && reads_it(value),
        (_, Some((left, _, right)), _) if is_zero(right) => {
            matches!(left.method(), Some((value, Builtin::Length, _)) if reads_it(value))
        }
        (_, Some((left, op, right)), _) if is_equality(op) => {
            (right.string() == Some("") && reads_it(left)) || (left.string() == Some("") && reads_it(right))
        }
        (.., Form::Match(written)) => {
            written.arms.iter().flat_map(|arm| &arm.patterns).any(is_empty)
                && written.subject.is_some_and(|subject| reads_it(term.at(subject)))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = city ?? 'none'", r#"W902 city -> city.null_if("")"#);
        cxl("filter name is not null", "W902 name is not null -> not name.is_empty()");
        cxl("filter city == null", "W902 city == null -> city.is_empty()");
        cxl("filter city is null or city.trim() == ''", "");
        cxl("emit a = city ?? ''\nemit b = tip ?? 0\nemit c = city.trim() ?? 'none'", "");
        let step = "type: transform, name: step, input: all, config: { cxl: filter city is null }";
        nodes(&["type: merge, name: all, inputs: [rows]", step], "");
    }

    #[test]
    fn a_partition_column_is_no_cell() {
        let source = "type: source, name: all, config: { type: csv, glob: '*/*.csv', partition_by: [city], \
                      schema: [{ name: city, type: nullable(string) }] }";
        let step = "type: transform, name: step, input: all, config: { cxl: filter city is null }";
        nodes(&[source, step, "type: sink, name: other, input: rows, config: { type: console }"], "");
    }
}
