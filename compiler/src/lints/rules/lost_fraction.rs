//! A quotient of two ints is cut to an int before a fraction is asked of it.

use clinker_plan::expr::{BinaryOp, Step};
use clinker_plan::operators::AggregateFunction;
use clinker_plan::{Builtin, Type, Value};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::typed::is_arithmetic;
use crate::model::{Form, Term};

pub const LINT: Lint =
    Lint { code: Code::W931, explanation: EXPLANATION, passes: &[Pass::Term(check), Pass::Term(check_mean)] };

const EXPLANATION: &str = r#"
An int divided by an int is an int, so `done / total * 100.0` is 0 until all is done. Convert the dividend first. If the
whole part is what is meant, say so with `floor()`.

```diff in=transform
-cxl: emit share = (id / 8).round(2)
+cxl: emit share = (id.to_decimal() / 8).round(2)
```
"#;

/// The operands of `term`, if it divides an int by an int.
pub fn int_division(term: Term<'_>) -> Option<(Term<'_>, Term<'_>)> {
    let (left, BinaryOp::Divide, right) = term.binary()? else { return None };
    (left.ty() == Type::Int && right.ty() == Type::Int).then_some((left, right))
}

fn check(text: &Text<'_>, term: Term<'_>) -> Option<Diagnostic<Loc>> {
    let has_fraction = |other: Term<'_>| matches!(other.ty(), Type::Float | Type::Decimal(_));
    let (quotient, wanted) = match term.step()? {
        (left, &Step::Binary(op, right)) if is_arithmetic(op) => {
            let sides = [(left, term.at(right)), (term.at(right), left)];
            sides.into_iter().find(|&(_, other)| has_fraction(other)).map(|(own, other)| (own, other.ty()))?
        }
        (receiver, Step::Method(Builtin::ToFloat, _)) => (receiver, Type::Float),
        (
            receiver,
            Step::Method(Builtin::ToDecimal | Builtin::Round | Builtin::RoundTo | Builtin::Ceil, _),
        ) => (receiver, Type::DECIMAL),
        _ => return None,
    };
    let (dividend, divisor) = int_division(quotient).filter(|_| mean(quotient).is_none())?;
    if rounds_up(dividend, divisor) {
        return None;
    }
    // A decimal cannot meet a float.
    let conversion = if wanted == Type::Float { "to_float" } else { "to_decimal" };
    let converted =
        format!("{}.{conversion}() / {}", text.receiver(dividend), text.slice(term, divisor.outer_span()));
    let message =
        format!("{} divides two ints, so its fraction is lost before it is used", text.describe(quotient));
    Some(text.warn(LINT.code, quotient, message).rewrite("to keep it, write", converted))
}

/// Whether this is `(n + 11) / 12`, which counts whole boxes on purpose. `(n + 1) / 2` may be a midpoint.
fn rounds_up(dividend: Term<'_>, divisor: Term<'_>) -> bool {
    let Some((_, BinaryOp::Add, added)) = dividend.binary() else { return false };
    matches!((added.literal(), divisor.literal()), (Some(Value::Int(added)), Some(Value::Int(size))) if size > 2 && added == size - 1)
}

/// The argument of `sum`, if `term` is `sum(...) / count(...)` over ints.
fn mean(term: Term<'_>) -> Option<Term<'_>> {
    let (total, count) = int_division(term)?;
    match (total.form(), count.form()) {
        (
            &Form::Aggregate(AggregateFunction::Sum, argument),
            Form::Aggregate(AggregateFunction::Count | AggregateFunction::Rows, _),
        ) => Some(term.at(argument?)),
        _ => None,
    }
}

fn check_mean(text: &Text<'_>, term: Term<'_>) -> Option<Diagnostic<Loc>> {
    let argument = mean(term).filter(|_| !is_floored(text, term))?;
    let message = format!("{} divides two ints, so the mean loses its fraction", text.describe(term));
    Some(text.warn(LINT.code, term, message).rewrite("write", format!("avg({})", text.source(argument))))
}

/// Whether `floor()` is called on `quotient`.
pub fn is_floored(text: &Text<'_>, quotient: Term<'_>) -> bool {
    let floors_it =
        |term: Term<'_>| matches!(term.method(), Some((own, Builtin::Floor, _)) if own.id == quotient.id);
    quotient.is_parenthesised() && text.terms_in(quotient.id.0..text.infos.len() as u32).any(floors_it)
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = qty / id * 100.0", "W931 qty / id -> qty.to_float() / id");
        cxl("emit a = net * ((qty + 1) / 2)", "W931 (qty + 1) / 2 -> (qty + 1).to_decimal() / 2");
        cxl("emit a = (qty / 2).ceil()", "W931 qty / 2 -> qty.to_decimal() / 2");
        cxl(
            "emit a = qty / 60\nemit b = (qty / 60).floor() * 1.5\nemit c = 100.0 * qty / id\nemit d = (net / 2).round()",
            "",
        );
        let totals = "type: aggregate, name: step, input: rows, config: { group_by: [id], cxl: emit a =";
        nodes(&[&format!("{totals} sum(qty) / count(*) }}")], "W931 sum(qty) / count(*) -> avg(qty)");
        nodes(&[&format!("{totals} (sum(qty) / count(*)).floor() + sum(net) / count(*) }}")], "");
    }
}
