//! `??` binds more loosely than every other operator.

use clinker_plan::Type;
use clinker_plan::expr::{BinaryOp, Expr};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::constants::is_zero;
use crate::lints::{Lint, Pass, Text};
use crate::model::Term;
use crate::model::typed::{is_equality, is_ordering};

pub const LINT: Lint = Lint { code: Code::W904, explanation: EXPLANATION, passes: &[Pass::Term(check)] };

const EXPLANATION: &str = r#"
`??` is the loosest operator: `tip ?? 0 + fare` is `tip ?? (0 + fare)`, which leaves the fare out whenever there is a tip,
and `fare - off ?? 0` is `(fare - off) ?? 0`, which is 0 whenever nothing is off. Parentheses say which is meant.

```diff in=source
 schema:
   - { name: fare, type: int }
   - { name: tip, type: nullable(int) }
```

```diff in=transform
-cxl: emit total = tip ?? 0 + fare
+cxl: emit total = (tip ?? 0) + fare
```
"#;

fn check(text: &Text<'_>, term: Term<'_>) -> Option<Diagnostic<Loc>> {
    let Expr::Coalesce(operands) = term.expr() else { return None };
    operands.array_windows().find_map(|&[left, right]| {
        let (left, right) = (term.at(left), term.at(right));
        let (value, default, effect) = match (default_starting(left, right), null_ending(left)) {
            (Some(default), _) => (
                left,
                default,
                format!(
                    "all of {} is the default, and is left out when there is a value",
                    text.describe(right)
                ),
            ),
            (_, Some(value)) if is_zero(right) => (
                value,
                right,
                format!("all of {} becomes 0 when {} is null", text.describe(left), text.describe(value)),
            ),
            _ => return None,
        };
        let span = value.outer_span().to(default.outer_span());
        let warning =
            Diagnostic::new(LINT.code, text.within(term, span), format!("`??` binds loosely, so {effect}"));
        Some(warning.rewrite("to default that value alone, write", format!("({})", text.slice(term, span))))
    })
}

/// The first operand of `right`, if that alone looks like the default for `left`.
fn default_starting<'t>(left: Term<'t>, right: Term<'t>) -> Option<Term<'t>> {
    let bare = |term: Term<'t>| term.binary().filter(|_| !term.is_parenthesised());
    let operations: Vec<_> = std::iter::successors(bare(right), |(first, ..)| bare(*first)).collect();
    let &(first, op, _) = operations.last()?;
    let is_compared = operations.iter().any(|&(_, op, _)| is_equality(op) || is_ordering(op));
    let is_added_to = matches!(op, BinaryOp::Add | BinaryOp::Subtract) && is_zero(first);
    (is_added_to || (is_compared && !matches!(left.ty(), Type::Bool | Type::Any | Type::Null)))
        .then_some(first)
}

/// The last operand of a sum or a difference, if only that may be null.
fn null_ending(left: Term<'_>) -> Option<Term<'_>> {
    let (rest, BinaryOp::Add | BinaryOp::Subtract, last) = left.binary()? else { return None };
    (!left.is_parenthesised() && rest.facts().null_origin().is_none() && last.facts().null_origin().is_some())
        .then_some(last)
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = tip ?? 0 + qty", "W904 tip ?? 0 -> (tip ?? 0)");
        cxl("emit a = tip ?? 1 > qty and id > 0", "W904 tip ?? 1 -> (tip ?? 1)");
        cxl("emit a = net - fee ?? 0", "W904 fee ?? 0 -> (fee ?? 0)");
        cxl("emit a = tip ?? (0 + qty)\nemit b = (net - fee) ?? 0\nemit c = fee - tip ?? 0", "");
        cxl("emit a = tip > 1 ?? false\nemit b = tip > 1 ?? qty > 1\nemit c = tip ?? qty + 1", "");
    }
}
