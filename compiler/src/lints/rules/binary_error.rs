//! `to_decimal()` gives a float's binary value, which is not the number that was written.

use clinker_plan::expr::{Expr, System};
use clinker_plan::{Builtin, Decimal, Type, Value};

use crate::cxl::as_receiver;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text, constants};
use crate::model::Term;
use crate::model::typed::is_arithmetic;

pub const LINT: Lint = Lint { code: Code::W932, explanation: EXPLANATION, passes: &[Pass::Term(check)] };

const EXPLANATION: &str = r#"
The float 0.19 is really 0.190000000000000002220…, and `to_decimal()` keeps all those digits. Write the constant as a
decimal, `0.19d`; declare a variable `type: decimal`; and compute with decimals without going through `to_float()`.

```diff in=transform
-cxl: emit tax = amount * 0.19.to_decimal()
+cxl: emit tax = amount * 0.19d
```
"#;

fn check(text: &Text<'_>, call: Term<'_>) -> Option<Diagnostic<Loc>> {
    let (float, Builtin::ToDecimal, []) = call.method().filter(|(float, ..)| float.ty() == Type::Float)?
    else {
        return None;
    };
    let warn = || {
        let message = format!("`to_decimal()` keeps the binary error of the float {}", text.describe(float));
        text.warn(LINT.code, call, message)
    };
    match (constants::value(float), float.expr()) {
        (Some(Value::Float(value)), _) => {
            let binary = Decimal::from_f64_retain(value);
            if binary.is_none() || binary == value.to_string().parse().ok() {
                return None;
            }
            Some(match float.literal() {
                Some(_) => warn().rewrite("write", as_receiver(&format!("{}d", text.source(float)))),
                None => warn().help("write its literals as decimals, as in `1.19d`, and leave the call out"),
            })
        }
        (_, Expr::System(System::Var(name))) => Some(warn().help(format!(
            "declare it `decimal`, as in `{name}: {{ type: decimal, default: 0.19 }}`, and leave the call out"
        ))),
        _ => has_converted_decimal(float).then(|| {
            warn().help("compute with the decimal itself: leave out `to_float()` and `to_decimal()`")
        }),
    }
}

/// Whether `term` is arithmetic over the `to_float()` of a decimal.
fn has_converted_decimal(term: Term<'_>) -> bool {
    let mut pending = vec![term];
    while let Some(term) = pending.pop() {
        match (term.binary(), term.method(), term.expr()) {
            (Some((left, op, right)), ..) if is_arithmetic(op) => pending.extend([left, right]),
            (_, Some((value, Builtin::ToFloat, _)), _) if value.ty() == Type::DECIMAL => return true,
            (.., Expr::Negate(operand)) => pending.push(term.at(*operand)),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = net * 1.19.to_decimal()", "W932 1.19.to_decimal() -> 1.19d");
        cxl("let vat = 0.19\nemit a = (1 + vat).to_decimal()", "W932 (1 + vat).to_decimal()");
        cxl("emit a = (net.to_float() * 2).to_decimal()", "W932 (net.to_float() * 2).to_decimal()");
        cxl("emit a = 0.5.to_decimal() + rate.to_decimal() + 1.19.to_decimal(5, 2) + 3.to_decimal()", "");
    }
}
