//! A null condition, or a null key of a join, drops its record.

use clinker_plan::NodeKind;
use clinker_plan::expr::{Action, Expr};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::{Term, TextKind};

pub const LINT: Lint = Lint { code: Code::W991, explanation: EXPLANATION, passes: &[Pass::Text(check)] };

const EXPLANATION: &str = r#"
A record is dropped by a `filter`, passed over by a route's branch and left unmatched by a combine when the condition or
the key is null, as in SQL. This lint is off unless `pipeline.warn` lists it. Say what a null is to do, with `?? false` or
a test for null.

```diff in=top
 pipeline: { name: example, warn: [W991] }
```

```diff in=transform
-cxl: filter customer.try_int() > 0
+cxl: filter customer.try_int() > 0 ?? false
```
"#;

fn check(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let may_be_null = |term: &Term<'_>| term.facts().null_origin().is_some();
    let condition = |test: Term<'_>| {
        let message = format!("{} may be null, and such a record drops out unseen", text.describe(test));
        let warning = text.warn(LINT.code, test, message).null_origin(test.facts());
        let defaulted = format!("({}) ?? false", text.source(test));
        warning.rewrite("test for null or, if that is meant, write", defaulted)
    };
    let key = |side: Term<'_>| {
        let message = format!("{} may be null, and such a record matches nothing", text.describe(side));
        let help = format!(
            "test it first, with `{} is not null and ...`, or end `where` with `?? false`",
            text.receiver(side)
        );
        text.warn(LINT.code, side, message).null_origin(side.facts()).help(help)
    };
    match (text.node.kind, text.root()) {
        (NodeKind::Route(_), test) => test.into_iter().filter(may_be_null).map(condition).collect(),
        (NodeKind::Combine(combine), Some(root)) if text.kind == TextKind::JoinCondition => {
            let sides =
                combine.steps.iter().flat_map(|step| &step.links).flat_map(|link| [link.added, link.joined]);
            let is_defaulted = matches!(root.expr(), Expr::Coalesce(_));
            sides
                .map(|side| text.term(side))
                .filter(|side| !is_defaulted && may_be_null(side))
                .map(key)
                .collect()
        }
        _ => {
            let tests = text.statements.iter().filter_map(|statement| match statement.action {
                Action::Filter(test) => Some(text.term(test)),
                _ => None,
            });
            tests.filter(may_be_null).map(condition).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        opt_in("W991", "filter tip > 1\nfilter tip < 9", "W991 tip > 1 -> (tip > 1) ?? false");
        opt_in("W991", "filter tip is null or tip > 1\nfilter fee > 1 ?? false", "");
        let top = "pipeline: { name: p, warn: [W991] }";
        let join = |test| {
            format!(
                "type: combine, name: step, input: {{ a: rows, b: rows }}, config: {{ where: {test}, cxl: emit a.* }}"
            )
        };
        nodes_under(top, &[&join("a.tip == b.id")], "W991 a.tip");
        nodes_under(top, &[&join("a.tip is not null and a.tip == b.id")], "");
    }
}
