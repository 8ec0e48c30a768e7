//! A call or an operator that fails, or does nothing, on every record.

use clinker_grammar::Span;
use clinker_plan::expr::{BinaryOp, Expr, ExprId, Step};
use clinker_plan::operators::{AggregateFunction, WindowFunction};
use clinker_plan::{Builtin, Cell, NodeKind, Type, Value};
use clinker_semantics::scalar::{self, Scratch};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text, constants};
use crate::model::typed::{is_equality, is_ordering};
use crate::model::{Form, Term};

pub const LINT: Lint = Lint { code: Code::W936, explanation: EXPLANATION, passes: &[Pass::Term(check)] };

const EXPLANATION: &str = r#"
The call cannot give what it seems to ask for: `format` with no `%`; a conversion of a constant that always fails; `catch`
after `to_int()` or its kin, as it replaces a null and not a failure; a negative index; the `hour` of a date; `count` of a
comparison, which counts false too; a division by zero; or a `rank` with no `sort_by`, which is always 1.

```diff in=transform
-cxl: emit number = customer.to_int().catch(0)
+cxl: emit number = customer.try_int().catch(0)
```
"#;

fn check(text: &Text<'_>, term: Term<'_>) -> Option<Diagnostic<Loc>> {
    match (term.step(), term.form()) {
        (Some((receiver, Step::Method(method, arguments))), _) => {
            check_method(text, term, receiver, *method, arguments)
        }
        (Some((_, &Step::Binary(BinaryOp::Divide | BinaryOp::Remainder, divisor))), _) => {
            constants::is_zero(term.at(divisor)).then(|| {
                text.warn(LINT.code, term.at(divisor), "a division by zero gives no record a value")
                    .help("divide by another number")
            })
        }
        (Some((array, &Step::Index(index))), _) => {
            let Some(Value::Int(position @ ..0)) = term.at(index).literal() else { return None };
            let warning = text.warn(LINT.code, term.at(index), "a negative index gives null on every record");
            let brackets = text.within(term, Span { start: array.outer_span().end, ..term.span() });
            let call =
                if position == -1 { ".last()".to_owned() } else { format!(".slice({position}).first()") };
            Some(warning.rewrite_at("to count from the end, write", brackets, call))
        }
        (_, &Form::Aggregate(AggregateFunction::Count, Some(test))) => {
            let (warning, test) = counted_test(text, term, test)?;
            Some(warning.rewrite("to count where it holds, write", format!("count_if({test})")))
        }
        (_, &Form::Window(WindowFunction::Count, Some(test))) => {
            let (warning, test) = counted_test(text, term, test)?;
            Some(warning.help(format!("to count where it holds, write `$window.count(if {test} then 1)`")))
        }
        (_, Form::Window(WindowFunction::Rank | WindowFunction::DenseRank, _)) => {
            let NodeKind::Transform(transform) = text.node.kind else { return None };
            transform.window.as_ref()?.order.is_empty().then(|| {
                let warning =
                    text.warn(LINT.code, term, "with no `sort_by` all records tie, so each has the rank 1");
                warning.help("add `sort_by: [COLUMN]` to `analytic_window`")
            })
        }
        _ => None,
    }
}

/// The warning for a `count` of the comparison `test`, and the text of that.
fn counted_test<'a>(text: &Text<'a>, call: Term<'_>, test: ExprId) -> Option<(Diagnostic<Loc>, &'a str)> {
    let test = call.at(test);
    let is_comparison = match (test.step(), test.expr(), test.form()) {
        (Some((_, &Step::Binary(op, _))), ..) => {
            is_equality(op) || is_ordering(op) || matches!(op, BinaryOp::And | BinaryOp::Or)
        }
        (Some((_, Step::Method(Builtin::IsNull | Builtin::IsEmpty, _))), ..)
        | (_, Expr::Not(_), _)
        | (.., Form::Membership(_)) => true,
        _ => false,
    };
    let message =
        "`count` counts every value that is not null, so it counts the records that fail this test too";
    is_comparison.then(|| (text.warn(LINT.code, call, message), text.source(test)))
}

fn check_method(
    text: &Text<'_>,
    call: Term<'_>,
    receiver: Term<'_>,
    method: Builtin,
    arguments: &[ExprId],
) -> Option<Diagnostic<Loc>> {
    match method {
        Builtin::Format => {
            let pattern = Some(call.at(*arguments.first()?))
                .filter(|own| own.string().is_some_and(|text| !text.contains('%')))?;
            let warning = text.warn(
                LINT.code,
                pattern,
                "the pattern has no `%`, so `format` gives the plain text of the value",
            );
            let places = pattern.string()?.rsplit_once('.').map(|(_, places)| {
                places
                    .trim_end_matches(['f', '}'])
                    .parse()
                    .ok()
                    .filter(|&count| count > 0)
                    .unwrap_or(places.len())
            });
            Some(match receiver.ty() {
                ty if ty.is_temporal() => warning.help("write each field as a specifier, as in `%d/%m/%Y`"),
                ty if ty.is_number() => warning
                    .rewrite("for fixed places, write", format!("\"%.{}f\"", places.unwrap_or(2).min(9))),
                _ => warning.help("mark the value's place with `%s` or, for a number, as in `%.2f`"),
            })
        }
        Builtin::Hour | Builtin::Minute | Builtin::Second if receiver.ty() == Type::Date => {
            let message = format!(
                "{} is a date, which has no {}, so this is null on every record",
                text.describe(receiver),
                method.name()
            );
            Some(
                Diagnostic::new(LINT.code, text.method_name(call), message)
                    .help("read the value as a `date_time`"),
            )
        }
        Builtin::Catch => {
            // Few conversions of another type can fail, so there `catch` is probably for a null.
            let may_fail = |value: Term<'_>| {
                matches!(value.ty(), Type::String | Type::Any) || value.facts().is_never_null()
            };
            let (_, conversion, _) = receiver.method().filter(|(value, ..)| may_fail(*value))?;
            let lenient = lenient_twin(conversion)?.name();
            let message = format!(
                "`catch` replaces a null and not a failure, so a value that `{}` refuses still fails its record",
                conversion.name()
            );
            let warning = Diagnostic::new(LINT.code, text.method_name(call), message);
            let fallback = text.source(call.at(*arguments.first()?));
            Some(warning.suggest(
                format!("write `{lenient}() ?? {fallback}`"),
                text.method_name(receiver),
                lenient,
            ))
        }
        _ => failing_conversion(text, call, receiver, method, arguments),
    }
}

/// The method that gives null where `method` fails.
fn lenient_twin(method: Builtin) -> Option<Builtin> {
    let name = method.name().strip_prefix("to_").unwrap_or(method.name());
    Builtin::ALL.iter().copied().find(|twin| twin.name().strip_prefix("try_") == Some(name))
}

fn failing_conversion(
    text: &Text<'_>,
    call: Term<'_>,
    receiver: Term<'_>,
    method: Builtin,
    arguments: &[ExprId],
) -> Option<Diagnostic<Loc>> {
    let value = constants::value(receiver).filter(|value| !value.is_null())?;
    (method.name().starts_with("try_") || lenient_twin(method).is_some()).then_some(())?;
    let arguments: Vec<Value> =
        arguments.iter().map(|&each| constants::value(call.at(each))).collect::<Option<_>>()?;
    let arguments: Vec<Cell<'_>> = arguments.iter().map(Cell::from).collect();
    let effect = match scalar::method(method, (&value).into(), &arguments, &mut Scratch::default()) {
        Err(fault) => format!("fails every record that reaches it: {}", fault.cause),
        Ok(Cell::Null) if method != Builtin::TryParseJson => "gives null on every record".to_owned(),
        Ok(_) => return None,
    };
    Some(
        text.warn(LINT.code, call, format!("this conversion of a constant {effect}"))
            .help("mend the constant"),
    )
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = net.format('0.000')", r#"W936 '0.000' -> "%.3f""#);
        cxl("let text = '1.1x'\nemit a = text.to_decimal()", "W936 text.to_decimal()");
        cxl("emit a = name.to_int().catch(0)", "W936 catch -> try_int");
        cxl("emit a = name.split(' ')[-1]", "W936 -1 -> .last()");
        cxl("emit a = day.hour()\nemit b = qty % 0", "W936 hour; W936 0");
        cxl(
            "emit a = '1.1'.to_decimal() + net / 2 + at.hour()\nemit b = tip.to_float().catch(0)\nemit c = net.format('%.2f')",
            "",
        );
        let totals = "type: aggregate, name: step, input: rows, config: { group_by: [id], cxl:";
        nodes(&[&format!("{totals} emit a = count(qty > 1) }}")], "W936 count(qty > 1) -> count_if(qty > 1)");
        nodes(&[&format!("{totals} let flag = qty > 1 emit a = count(flag) }}")], "");
        let window = "type: transform, name: step, input: rows, config: { cxl: emit a = $window.rank() + $window.row_number(), analytic_window:";
        nodes(&[&format!("{window} {{ group_by: [id] }} }}")], "W936 $window.rank()");
        nodes(&[&format!("{window} {{ sort_by: [id] }} }}")], "");
    }
}
