//! Every division of two ints that does not say that it means the whole part.

use clinker_plan::expr::BinaryOp;

use super::lost_fraction::{int_division, is_floored};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::Term;

pub const LINT: Lint = Lint { code: Code::W992, explanation: EXPLANATION, passes: &[Pass::Term(check)] };

const EXPLANATION: &str = r#"
An int divided by an int drops the fraction. This lint is off unless `pipeline.warn` lists it. It accepts a quotient on
which `floor()` is called, and one whose remainder the program takes too.

```diff in=top
 pipeline: { name: example, warn: [W992] }
```

```diff in=transform
-cxl: emit page = id / 50
+cxl: emit page = (id / 50).floor()
```
"#;

fn check(text: &Text<'_>, quotient: Term<'_>) -> Option<Diagnostic<Loc>> {
    let (dividend, divisor) = int_division(quotient).filter(|_| !is_floored(text, quotient))?;
    let is_same = |one: Term<'_>, other: Term<'_>| {
        text.source(one).split_whitespace().eq(text.source(other).split_whitespace())
    };
    let has_remainder = text.terms().filter_map(Term::binary).any(|(left, op, right)| {
        op == BinaryOp::Remainder && is_same(left, dividend) && is_same(right, divisor)
    });
    (!has_remainder).then(|| {
        let warning = text.warn(
            LINT.code,
            quotient,
            format!("{} divides two ints, and drops the fraction", text.describe(quotient)),
        );
        let warning =
            warning.rewrite("if that is meant, write", format!("({}).floor()", text.source(quotient)));
        warning.help("to keep the fraction, call `to_decimal()` on the dividend")
    })
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        opt_in("W992", "emit a = qty / 60", "W992 qty / 60 -> (qty / 60).floor()");
        opt_in("W992", "emit a = qty / 60 * 1.5", "W931 qty / 60 -> qty.to_float() / 60");
        opt_in(
            "W992",
            "emit a = qty / 60\nemit b = qty % 60\nemit c = (id / 2).floor()\nemit d = net / 2",
            "",
        );
    }
}
