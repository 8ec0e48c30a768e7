//! A bare name reads the input record, even after an `emit` has replaced that column.

use clinker_grammar::Span;
use clinker_grammar::cxl::is_plain_name;
use clinker_plan::Slot;
use clinker_plan::expr::{Action, ExprId};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::typed::TypedStatement;
use crate::model::{Form, Term, TextKind};

pub const LINT: Lint = Lint { code: Code::W930, explanation: EXPLANATION, passes: &[Pass::Text(check)] };

const EXPLANATION: &str = r#"
A name reads the input record, whatever has been emitted since. After `emit email = email.trim()`, `email` is still the
untrimmed text. A `let` changes what the name means in the statements after it.

```diff in=transform
 cxl: |
-  emit customer = customer.trim()
+  let customer = customer.trim()
+  emit customer = customer
   emit initial = customer.left(1)
```
"#;

fn check(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    // The emits so far that compute a column from itself.
    let (mut replacing, mut found) = (Vec::<(Slot, &TypedStatement)>::new(), Vec::new());
    for statement in text.statements.iter().filter(|_| text.kind == TextKind::Program) {
        replacing.retain(|(_, emit)| emit.depth <= statement.depth);
        let (reads, whole) = match statement.action {
            Action::Each { source, .. } => (statement.exprs.start..source.0 + 1, None),
            Action::Emit(_, value) => (statement.exprs.clone(), Some(value)),
            _ => (statement.exprs.clone(), None),
        };
        let mut is_from_itself = false;
        for id in reads.map(ExprId).filter(|id| Some(*id) != whole) {
            let Some(slot) = text.arena[id].column() else { continue };
            let read = text.term(id);
            if read.info().instance.is_none() {
                let emit = replacing.iter().find(|(own, _)| *own == slot);
                found.extend(emit.and_then(|(_, emit)| warn(text, statement, read, emit)));
                is_from_itself |= matches!(statement.action, Action::Emit(own, _) if own == slot);
            }
        }
        if let Action::Emit(slot, _) = statement.action {
            replacing.retain(|(own, _)| *own != slot);
            replacing.extend(is_from_itself.then_some((slot, statement)));
        }
    }
    // `x in [a, b]` reads `x` once for each element.
    found.dedup();
    found
}

fn warn(
    text: &Text<'_>,
    statement: &TypedStatement,
    read: Term<'_>,
    emit: &TypedStatement,
) -> Option<Diagnostic<Loc>> {
    let ((name, name_span), Action::Emit(_, value)) = (emit.name.as_ref()?, &emit.action) else {
        return None;
    };
    // A window reads other records as they came in, and a `let` of that name is the cure.
    let mut windows =
        text.terms_in(statement.exprs.clone()).filter(|term| matches!(term.form(), Form::Window(..)));
    let in_window = windows.any(|call| call.span().to(read.span()) == call.span());
    let is_shadowed = |each: &TypedStatement| {
        matches!(each.action, Action::Let(..)) && each.name.as_ref().is_some_and(|(own, _)| own == name)
    };
    // Calling the same methods again gives the emitted value.
    let repeats_emit = |call: Term<'_>| {
        call.method().is_some()
            && call.span().to(read.span()) == call.span()
            && text.source(call) == text.source(text.term(*value))
    };
    let is_repeated = statement.name.as_ref().is_none_or(|(own, _)| own != name)
        && text.terms_in(statement.exprs.clone()).any(repeats_emit);
    if in_window || is_repeated || text.statements.iter().any(is_shadowed) {
        return None;
    }
    let message = format!("`{name}` still gives the input's value here, and not the one emitted above");
    let warning =
        text.warn(LINT.code, read, message).label(text.at.within(*name_span), "this sets only the output");
    let help = format!("name the new value first: `let {name} = ...`, and then `emit {name} = {name}`");
    if !is_plain_name(name) {
        return Some(warning.help("give the new value a name with `let`, and both emit and read that"));
    }
    let (keyword, end) = (Span { end: name_span.start, ..emit.span }, text.term(*value).outer_span().end);
    let mut warning = warning.suggest(help, text.at.within(keyword), "let ");
    let again = (text.at.within(Span { start: end, end }), format!(" emit {name} = {name}"));
    warning.fix.as_mut()?.edits.push(again);
    Some(warning)
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit name = name.trim()\nfilter name in ['a', 'b']", "W930 name -> let -> emit name = name");
        cxl(
            "emit qty = qty + 1\nemit each x in [1] { emit a = qty * x }",
            "W930 qty -> let -> emit qty = qty",
        );
        cxl("emit name = '***'\nemit a = name.right(4)\nemit qty = qty * 2\nemit was = qty", "");
        cxl(
            "emit qty = qty\nemit a = qty + 1\nlet name = name.trim()\nemit name = name\nemit b = name + '!'",
            "",
        );
        cxl("emit each x in [1] { emit qty = qty + x }\nemit each y in [1] { emit a = qty + y }", "");
    }
}
