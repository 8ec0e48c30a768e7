//! A comparison with null is not true, so a missing value takes the `else`.

use clinker_plan::expr::{BinaryOp, Expr};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::ranges::Range;
use crate::lints::{Lint, Pass, Text};
use crate::model::typed::is_ordering;
use crate::model::{Form, Narrowing, Place, Term, Truth};

pub const LINT: Lint = Lint { code: Code::W900, explanation: EXPLANATION, passes: &[Pass::Term(check)] };

const EXPLANATION: &str = r#"
`<`, `<=`, `>` and `>=` give null when an operand is null, and an `if` then takes its `else`. A record with no value gets
the label that was meant for low or high ones. Test for null first, or give the value a default with `??`.

```diff in=source
 schema:
   - { name: score, type: nullable(int) }
```

```diff in=transform
-cxl: emit result = if score >= 50 then "pass" else "fail"
+cxl: emit result = if score is null then "absent" else if score >= 50 then "pass" else "fail"
```
"#;

fn check(text: &Text<'_>, choice: Term<'_>) -> Option<Diagnostic<Loc>> {
    let (Expr::Choose { arms, otherwise, .. }, Form::If) = (choice.expr(), choice.form()) else {
        return None;
    };
    let label = Some(choice.at((*otherwise)?)).filter(|label| label.string().is_some())?;
    let tests = || arms.iter().map(|arm| choice.at(arm.test));
    let in_else = tests().map(|test| Narrowing::of(test, Truth::NotTrue)).reduce(Narrowing::both)?;
    // Where the tests take every value, the `else` is there for the null.
    let ranges: Vec<Range> = tests().filter_map(Range::of).collect();
    let is_covered = |place: Place| {
        ranges
            .iter()
            .any(|lower| lower.place == place && ranges.iter().any(|upper| lower.covers_all_with(upper)))
    };
    let may_be_null = |name: &Term<'_>| {
        name.facts().null_origin().is_some()
            && name.place().is_some_and(|place| !in_else.excludes_null(place) && !is_covered(place))
    };
    let (comparison, name) = tests().flat_map(parts).find_map(|part| {
        let (left, _, right) = part.binary().filter(|(_, op, _)| is_ordering(*op))?;
        Some((part, [left, right].into_iter().find(may_be_null)?))
    })?;
    let (shown, test) = (text.describe(name), format!("if {} is null then null else ", text.source(name)));
    let message = format!("a record whose {shown} is null gets the label {}", text.source(label));
    let warning = text.warn(LINT.code, comparison, message).here(format!("null if {shown} is"));
    let warning = warning.label(text.loc(label), "a null takes this branch").null_origin(name.facts());
    Some(warning.suggest(format!("test for null first: `{test}...`"), text.before(choice), test))
}

/// What `and`, `or` and `not` make `condition` of, from the left.
fn parts(condition: Term<'_>) -> Vec<Term<'_>> {
    let (mut pending, mut found) = (vec![condition], Vec::new());
    while let Some(term) = pending.pop() {
        match (term.binary(), term.expr()) {
            (Some((left, BinaryOp::And | BinaryOp::Or, right)), _) => pending.extend([right, left]),
            (_, Expr::Not(operand)) => pending.push(term.at(*operand)),
            _ => found.push(term),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl(
            "emit a = if tip > 9 then 'A' else if tip > 5 then 'B' else 'C'",
            "W900 tip > 9 -> if tip is null then null else",
        );
        cxl(
            "emit a = if qty > 1 and 5 < tip then 'A' else 'B'",
            "W900 5 < tip -> if tip is null then null else",
        );
        cxl(
            "let n = name.try_int()\nemit a = if n > 1 then 'A' else 'B'",
            "W900 n > 1 -> if n is null then null else",
        );
        cxl("emit a = if tip > 5 then 'A' else if tip is null then 'none' else 'B'", "");
        cxl("emit a = if tip is not null and tip > 5 then 'A' else 'B'", "");
        cxl("let absent = tip is null\nemit a = if absent then 'none' else if tip > 5 then 'A' else 'B'", "");
        cxl("emit a = if (tip ?? 0) > 5 then 'A' else 'B'\nemit b = if tip > 5 then 1 else 0", "");
        cxl("filter tip > 0\nemit a = if tip > 5 then 'A' else 'B'", "");
    }
}
