//! Arithmetic with null gives null.

use clinker_plan::expr::Expr;
use clinker_plan::{Builtin, Type};
use foldhash::HashSet;

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::Term;
use crate::model::typed::is_arithmetic;

pub const LINT: Lint = Lint { code: Code::W990, explanation: EXPLANATION, passes: &[Pass::Text(check)] };

const EXPLANATION: &str = r#"
Arithmetic and `+` give null when an operand is null, as in SQL. This lint is off unless `pipeline.warn` lists it. Give the
operand, or the whole result, a default with `??`.

```diff in=top
 pipeline: { name: example, warn: [W990] }
```

```diff in=transform
-cxl: emit next = customer.try_int() + 1
+cxl: emit next = (customer.try_int() ?? 0) + 1
```
"#;

fn check(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let mut defaulted = HashSet::default();
    for term in text.terms() {
        let mut pending = match (term.expr(), term.method()) {
            (Expr::Coalesce(operands), _) => {
                operands[..operands.len() - 1].iter().map(|&id| term.at(id)).collect()
            }
            (_, Some((value, Builtin::Catch, _))) => vec![value],
            _ => Vec::new(),
        };
        while let Some(term) = pending.pop() {
            defaulted.insert(term.id);
            pending.extend(operands(term).into_iter().flatten());
        }
    }
    let undefaulted = text.terms().filter(|term| !defaulted.contains(&term.id));
    // Where a null enters, and not again for each operation that passes it on.
    let entering = undefaulted.filter_map(operands).flatten().filter(|operand| operands(*operand).is_none());
    let warn = |operand: Term<'_>| {
        let message = format!("{} may be null, which makes the result null", text.describe(operand));
        let default = if operand.ty() == Type::String { "\"\"" } else { "0" };
        let warning = text.warn(LINT.code, operand, message).null_origin(operand.facts());
        warning.rewrite("give it a default:", format!("({} ?? {default})", text.receiver(operand)))
    };
    entering.filter(|operand| operand.facts().null_origin().is_some()).map(warn).collect()
}

fn operands(term: Term<'_>) -> Option<[Term<'_>; 2]> {
    term.binary().filter(|(_, op, _)| is_arithmetic(*op)).map(|(left, _, right)| [left, right])
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        opt_in("W990", "emit a = (qty - tip) * 2 + 1", "W990 tip -> (tip ?? 0)");
        opt_in("W990", "emit a = ((qty - tip) * 2) ?? 0\nemit b = if tip is null then 0 else tip + 1", "");
        opt_in("W991", "emit a = qty - tip", "");
    }
}
