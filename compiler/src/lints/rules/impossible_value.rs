//! A literal that the other side of a comparison can never be.

use clinker_plan::expr::ExprId;
use clinker_plan::{Builtin, NodeKind, Type, Value, suggest};
use clinker_semantics::scalar::{self, Scratch};

use crate::config::spell;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Node, Pass, Text};
use crate::model::typed::is_equality;
use crate::model::{Form, Term, ValueSet, VertexKind, spell_literal};
use crate::nodes::columns::{COLUMN, Column};
use crate::nodes::source;

pub const LINT: Lint = Lint {
    code: Code::W910,
    explanation: EXPLANATION,
    passes: &[Pass::Text(check), Pass::Node(VertexKind::Source, check_defaults)],
};

const EXPLANATION: &str = r#"
An `enum`, or the literals that an `if` or a `match` chooses among, fix the values that a column can have. A comparison
with any other never matches, and nor does one of `upper()` with small letters. A `default` outside its column's `enum`
rejects every record that needs it.

```diff in=source
 schema:
   - { name: status, type: string, enum: [open, paid, cancelled] }
```

```diff in=transform
-cxl: filter status != "canceled"
+cxl: filter status != "cancelled"
```
"#;

fn check(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let mut found = Vec::new();
    for term in text.terms() {
        let mut compare =
            |subject: Term<'_>, other: ExprId| found.extend(check_literal(text, subject, term.at(other)));
        match (term.binary(), term.form()) {
            (Some((left, op, right)), _) if is_equality(op) => {
                compare(left, right.id);
                compare(right, left.id);
            }
            (_, Form::Membership(written)) => {
                written.1.iter().for_each(|&each| compare(term.at(written.0), each))
            }
            (_, Form::Match(written)) if let Some(subject) = written.subject => {
                written
                    .arms
                    .iter()
                    .flat_map(|arm| &arm.patterns)
                    .for_each(|&each| compare(term.at(subject), each));
            }
            _ => {}
        }
    }
    found
}

fn check_literal(text: &Text<'_>, subject: Term<'_>, literal: Term<'_>) -> Option<Diagnostic<Loc>> {
    let value = literal.literal().filter(|value| matches!(value.ty(), Type::String | Type::Int))?;
    let (meant, help) = match &subject.facts().unnarrowed {
        // A comparison of two literals is a switch that is set by hand.
        _ if subject.literal().is_some() => return None,
        Some(values) if values.is_empty() || values.contains(&value) => return None,
        Some(values) => (nearest(&value, values), format!("it is one of {}", values.spelt())),
        None => {
            let (method, recased) = recased(subject, &value)?;
            (Some(recased), format!("`{}()` gives letters of one case", method.name()))
        }
    };
    let message = format!(
        "{} is never {}, so this tells no records apart",
        text.describe(subject),
        spell_literal(&value)
    );
    let warning = text.warn(LINT.code, literal, message);
    Some(
        meant
            .iter()
            .fold(warning, |warning, meant| warning.rewrite("the nearest value is", spell_literal(meant)))
            .help(help),
    )
}

/// The member that is most like `value`.
fn nearest(value: &Value, values: &ValueSet) -> Option<Value> {
    let distance = |member: &&Value| match (value, member) {
        (Value::Int(value), Value::Int(member)) => value.abs_diff(*member),
        _ => suggest::edits(&value.to_string(), &member.to_string()) as u64,
    };
    values.iter().min_by_key(distance).cloned()
}

/// If `subject` ends in `upper()` or `lower()`, and that would change `value`: the method, and what it makes of that.
fn recased(subject: Term<'_>, value: &Value) -> Option<(Builtin, Value)> {
    let mut calls = std::iter::successors(subject.method(), |(receiver, ..)| receiver.method());
    let is_trim = |method| matches!(method, Builtin::Trim | Builtin::TrimStart | Builtin::TrimEnd);
    let (_, method @ (Builtin::Upper | Builtin::Lower), _) = calls.find(|call| !is_trim(call.1))? else {
        return None;
    };
    let recased = Value::from(scalar::method(method, value.into(), &[], &mut Scratch::default()).ok()?);
    (recased != *value).then_some((method, recased))
}

fn check_defaults(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let NodeKind::Source(lowered) = node.kind else { return Vec::new() };
    let warn = |column: &Column<'_>| {
        let own = lowered.columns.iter().find(|own| *own.name == *column.name && !own.multiple)?;
        let default = own
            .default
            .as_ref()
            .filter(|value| !matches!(value.ty(), Type::Null | Type::Array(_)))?
            .to_string();
        let allowed = own.allowed.as_ref().filter(|allowed| !allowed.contains(&default))?;
        let message = format!(
            "the `default` of `{}` is not in its `enum`, so a record without that field is rejected",
            column.name
        );
        let warning = column.setting.get(COLUMN::default).diagnostic(LINT.code, message);
        let near = allowed.iter().min_by_key(|member| suggest::edits(&default, member))?;
        let near = if column.ty == Type::String { spell(near) } else { near.clone() };
        Some(warning.rewrite("list it there, or write", near))
    };
    if lowered.columns.iter().all(|own| own.default.is_none() || own.allowed.is_none()) {
        return Vec::new();
    }
    node.with_columns(node.config().get(source::KEYS::schema), |columns| {
        columns.iter().filter_map(warn).collect()
    })
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("filter status != 'viod'", r#"W910 'viod' -> "void""#);
        cxl(
            "filter status in ['open', 'payed'] or status.upper() in ['Open']",
            r#"W910 'payed' -> "paid"; W910 'Open' -> "OPEN""#,
        );
        cxl("emit a = match status { 'opn' | 'paid' => 1, _ => 0 }", r#"W910 'opn' -> "open""#);
        cxl("filter name.lower().trim() == 'Ada'", r#"W910 'Ada' -> "ada""#);
        cxl("let size = if qty > 9 then 10 else 1\nfilter 9 == size", "W910 9 -> 10");
        cxl("filter status != 'void'\nfilter status != 'void' and name == 'x' and 1 == 2", "");
        cxl("filter status != '${STATUS:-none}'", "");
        let schema = "[{ name: a, type: string, enum: [open, paid], default: opn }]";
        nodes(
            &[
                &format!("type: source, name: step, config: {{ type: csv, path: a.csv, schema: {schema} }}"),
                "type: sink, name: out, input: rows, config: { type: console }",
            ],
            "W910 opn -> open",
        );
    }
}
