//! An `if` with no `else` gives null, which replaces the value that the column had.

use clinker_plan::expr::{Action, Expr};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::typed::TypedStatement;
use crate::model::{Form, TextKind};

pub const LINT: Lint = Lint { code: Code::W903, explanation: EXPLANATION, passes: &[Pass::Text(check)] };

const EXPLANATION: &str = r#"
`emit` always sets its column. Where the `if` has no `else`, every record that fails the test loses the value that it
had. Add `else COLUMN` to keep it, or `else null` to say that it is to go.

```diff in=transform
-cxl: emit amount = if id > 100 then amount - 5
+cxl: emit amount = if id > 100 then amount - 5 else amount
```
"#;

fn check(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let statements = text.statements.iter().filter(|_| text.kind == TextKind::Program);
    statements.filter_map(|statement| check_emit(text, statement)).collect()
}

fn check_emit(text: &Text<'_>, statement: &TypedStatement) -> Option<Diagnostic<Loc>> {
    let (&Action::Emit(slot, value), Some((name, span))) = (&statement.action, &statement.name) else {
        return None;
    };
    let choice = text.term(value);
    let (Expr::Choose { arms, otherwise: None, .. }, Form::If) = (choice.expr(), choice.form()) else {
        return None;
    };
    text.node.inputs().next()?.schema.fields.get(slot.index()).filter(|field| !field.hidden)?;
    let written = &text.text[span.range()];
    // A `let` may have the column's name.
    let is_it = |id| text.arena[id].column() == Some(slot) || text.source(text.term(id)) == written;
    let tests = || arms.iter().map(|arm| text.term(arm.test).span());
    let mut reads =
        text.terms_in(statement.exprs.clone()).filter(|term| term.place().is_some() && is_it(term.id));
    let tests_it = reads.any(|read| tests().any(|test| test.to(read.span()) == test));
    (!tests_it && !arms.iter().any(|arm| is_it(arm.value))).then(|| {
        let message = format!("this `if` has no `else`, so the other records lose their `{name}`");
        let title = format!("to keep it, add `else {written}`; to blank it, `else null`");
        text.warn(LINT.code, choice, message).suggest(title, text.after(choice), format!(" else {written}"))
    })
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit qty = if id > 9 then qty - 1", "W903 if id > 9 then qty - 1 -> else qty");
        cxl("emit qty = if qty > 0 then 1\nemit name = if id > 0 then name\nemit new = if id > 0 then 1", "");
        cxl("emit qty = if id > 9 then 1 else null", "");
    }
}
