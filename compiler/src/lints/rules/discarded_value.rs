//! An expression that stands alone, or an emit that a later one replaces unread.

use clinker_grammar::Span;
use clinker_grammar::cxl::is_plain_name;
use clinker_plan::expr::{Action, Expr};
use clinker_plan::{Builtin, Type};
use foldhash::HashMap;

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::typed::TypedStatement;
use crate::model::{Term, TextKind};

pub const LINT: Lint = Lint {
    code: Code::W923,
    explanation: EXPLANATION,
    passes: &[Pass::Text(bare_expressions), Pass::Text(replaced_emits)],
};

const EXPLANATION: &str = r#"
An expression that stands alone is computed and forgotten: a condition drops nothing without `filter`, and a method
changes nothing without `emit`. Likewise, of two emits of one column only the last counts.

```diff in=transform
 cxl: |
-  amount > 0
+  filter amount > 0
```
"#;

fn bare_expressions(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let values = text.statements.iter().filter_map(|statement| match statement.action {
        Action::Evaluate(value) => Some((text.term(value), statement)),
        _ => None,
    });
    let warn = |(value, statement): (Term<'_>, &TypedStatement)| {
        let start = text.at.within(Span { end: statement.span.start, ..statement.span });
        let warning = Diagnostic::new(
            LINT.code,
            text.at.within(statement.span),
            "this value is thrown away, so no record changes",
        );
        let first = std::iter::successors(Some(value), |term| Some(term.step()?.0)).last();
        let column = first.filter(|first| first.expr().slot().is_some() && text.kind == TextKind::Program);
        match (value.ty(), column.map(|column| text.source(column)).filter(|name| is_plain_name(name))) {
            (Type::Bool, _) if statement.depth == 0 && text.kind != TextKind::Summary => warning.suggest(
                "to keep only the records that pass it, put `filter` before it",
                start,
                "filter ",
            ),
            (_, Some(name)) => warning.suggest(
                format!("to keep it, put `emit {name} =` before it"),
                start,
                format!("emit {name} = "),
            ),
            _ => warning.help("put `emit NAME =` before a value, or `filter` before a condition"),
        }
    };
    values.filter(|(value, _)| !matches!(value.method(), Some((_, Builtin::Debug, _)))).map(warn).collect()
}

fn replaced_emits(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let (mut unread, mut found) = (HashMap::default(), Vec::new());
    for statement in text.statements.iter().filter(|statement| statement.depth == 0) {
        for expr in &text.arena.exprs[statement.exprs.start as usize..statement.exprs.end as usize] {
            if let Expr::Emitted(slot) = expr {
                unread.remove(slot);
            }
        }
        match (&statement.action, &statement.name) {
            // The block's records have the emits so far.
            (Action::Each { .. }, _) => unread.clear(),
            (&Action::Emit(slot, _), Some((name, span)))
                if let Some(earlier) = unread.insert(slot, statement.span) =>
            {
                let message =
                    format!("this value of `{name}` is thrown away, since a later `emit` replaces it unread");
                let warning = Diagnostic::new(LINT.code, text.at.within(earlier), message);
                let help = "remove it, give one of them another name, or build on it through a `let`";
                found.push(warning.label(text.at.within(*span), "emitted again here").help(help));
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("qty > 0", "W923 qty > 0 -> filter");
        cxl("name.trim()", "W923 name.trim() -> emit name =");
        cxl("emit a = 1\nemit a = 2", "W923 emit a = 1");
        cxl("qty.debug()\nemit a = 1\nemit a = a + 1", "");
        cxl(
            "emit a = 1\nemit each x in [1] { emit b = x }\nemit a = 2\nemit each y in [1] { emit a = y\n emit a = 3 }",
            "",
        );
    }
}
