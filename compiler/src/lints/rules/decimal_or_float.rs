//! A choice between a decimal and a float, which no arithmetic can take both of.

use clinker_plan::expr::Expr;
use clinker_plan::{Builtin, Type};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::Term;

pub const LINT: Lint = Lint { code: Code::W933, explanation: EXPLANATION, passes: &[Pass::Term(check)] };

const EXPLANATION: &str = r#"
`if`, `match` and `??` never convert a value. With a decimal in one branch and a float in another, the result is either,
and arithmetic with a decimal fails on the records that have the float. Write the constant as a decimal.

```diff in=transform
-cxl: emit fee = if id > 100 then amount else 0.00
+cxl: emit fee = if id > 100 then amount else 0.00d
```
"#;

fn check(text: &Text<'_>, choice: Term<'_>) -> Option<Diagnostic<Loc>> {
    // Types that do not unify give `Any`.
    (choice.ty() == Type::Any).then_some(())?;
    let results: Vec<Term<'_>> = match (choice.expr(), choice.method()) {
        (Expr::Choose { arms, otherwise, .. }, _) => {
            arms.iter().map(|arm| arm.value).chain(*otherwise).map(|id| choice.at(id)).collect()
        }
        (Expr::Coalesce(operands), _) => operands.iter().map(|&id| choice.at(id)).collect(),
        (_, Some((value, Builtin::Catch, &[fallback]))) => vec![value, choice.at(fallback)],
        _ => return None,
    };
    results.iter().all(|result| result.ty().is_number() || result.ty() == Type::Null).then_some(())?;
    let of = |ty| results.iter().copied().find(|result| result.ty() == ty);
    let (float, decimal) = of(Type::Float).zip(of(Type::DECIMAL))?;
    let message = "the result is a decimal on some records and this float on others, where arithmetic with a decimal fails";
    let warning = text.warn(LINT.code, float, message).here("a float").label(text.loc(decimal), "a decimal");
    Some(match float.literal() {
        Some(_) => warning.rewrite("write", format!("{}d", text.source(float))),
        None => warning.help(
            "make both decimals: write constants as in `0.00d`, and declare columns and variables `decimal`",
        ),
    })
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = fee ?? 0.00", "W933 0.00 -> 0.00d");
        cxl("emit a = match id { 1 | 2 => net, 3 => rate, _ => 0 }", "W933 rate");
        cxl(
            "emit a = fee ?? 0\nemit b = if id > 0 then rate else 'none'\nemit c = match id { 1 => net, 2 => rate, _ => 'none' }",
            "",
        );
    }
}
