//! A condition that is true of every record, or of none.

use std::sync::LazyLock;

use clinker_grammar::Span;
use clinker_plan::Value;
use clinker_plan::expr::BinaryOp;
use foldhash::HashMap;
use regex::Regex;

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::constants::are_equal;
use crate::lints::ranges::Range;
use crate::lints::{Lint, Pass, Text};
use crate::model::Term;
use crate::model::typed::is_ordering;
use crate::seatunnel::SQL_OPTIONS;

pub const LINT: Lint = Lint {
    code: Code::W912,
    explanation: EXPLANATION,
    passes: &[Pass::Term(check), Pass::Plugin(check_query)],
};

const EXPLANATION: &str = r#"
One value cannot equal two literals, and always differs from one of two; no number lies above 9 and below 3; and a
comparison with `null` by `<` or its kin, or by SQL's `=`, is never true. `in`, `not in` and `is null` are usually meant.

```diff in=transform
-cxl: filter customer != "Ada" or customer != "Bo"
+cxl: filter customer not in ["Ada", "Bo"]
```
"#;

fn check(text: &Text<'_>, term: Term<'_>) -> Option<Diagnostic<Loc>> {
    match term.binary()? {
        (left, op, right) if is_ordering(op) => {
            let mut sides = [(left, right), (right, left)].into_iter();
            let (value, _) = sides.find(|(_, other)| other.literal() == Some(Value::Null))?;
            let message = "a comparison with `null` gives null, so this is true of no record";
            Some(
                text.warn(LINT.code, term, message)
                    .rewrite("to test for a value, write", format!("{} is not null", text.receiver(value))),
            )
        }
        (_, op @ (BinaryOp::And | BinaryOp::Or), _) if term.is_whole() => {
            let parts = term.operands(op);
            two_values(text, term, op, &parts)
                .or_else(|| empty_range(text, term, &parts).filter(|_| op == BinaryOp::And))
        }
        _ => None,
    }
}

/// `x == L and x == M`, or `x != L or x != M`.
fn two_values(text: &Text<'_>, whole: Term<'_>, op: BinaryOp, parts: &[Term<'_>]) -> Option<Diagnostic<Loc>> {
    let (compare, effect, member) = match op {
        BinaryOp::And => (BinaryOp::Equal, "cannot have both values, so this is true of no record", "in"),
        _ => {
            (BinaryOp::NotEqual, "always differs from one of them, so this is true of every record", "not in")
        }
    };
    let tests = parts.iter().filter_map(|&part| {
        let (left, _, right) = part.binary().filter(|(_, own, _)| *own == compare)?;
        let (subject, literal) = if left.literal().is_some() { (right, left) } else { (left, right) };
        Some((literal.literal()?, text.spelling(subject)?, subject, literal, part))
    });
    let (tests, mut firsts): (Vec<_>, _) = (tests.collect(), HashMap::default());
    let (first, (_, spelling, subject, ..)) = tests.iter().find_map(|test| {
        let first = *firsts.entry(&test.1).or_insert(test);
        (!are_equal(&first.0, &test.0)).then_some((first.4, test))
    })?;
    let same: Vec<_> = tests.iter().filter(|test| test.1 == *spelling).collect();
    let span = first.outer_span().to(same.last()?.4.outer_span());
    let values: Vec<_> = same.iter().map(|test| text.source(test.3)).collect();
    let meant = format!("{} {member} [{}]", text.receiver(*subject), values.join(", "));
    let warning =
        Diagnostic::new(LINT.code, text.within(whole, span), format!("{} {effect}", text.describe(*subject)));
    let is_unbroken = parts.iter().filter(|part| span.to(part.span()) == span).count() == same.len()
        && text.slice(whole, span).matches('(').count() == text.slice(whole, span).matches(')').count();
    Some(if is_unbroken { warning.rewrite("write", meant) } else { warning.help(format!("write `{meant}`")) })
}

/// `n > 9 and n < 3`.
fn empty_range(text: &Text<'_>, whole: Term<'_>, parts: &[Term<'_>]) -> Option<Diagnostic<Loc>> {
    let mut ranges = HashMap::<_, (Range, Span)>::default();
    parts.iter().find_map(|part| {
        let own = Range::of_comparison(*part)?;
        let (range, start) = ranges.entry(own.place).or_insert((own.clone(), part.outer_span()));
        *range = range.intersection(&own)?;
        range.is_empty().then(|| {
            let at = text.within(whole, start.to(part.outer_span()));
            Diagnostic::new(LINT.code, at, "no value lies in this range, so it is true of no record")
                .help("swap the bounds or, for what lies outside them, join the tests with `or`")
        })
    })
}

fn check_query(plugin: Setting<'_>) -> Vec<Diagnostic<Loc>> {
    // Literals, quoted names and comments are matched so that nothing inside them is.
    static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?is)'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/|<>|!=|([<>]?=|[<>])\s*null\b"#)
            .expect("it is valid")
    });
    let query = plugin.get(SQL_OPTIONS::query);
    let Some(sql) = query.text().filter(|_| plugin.variant() == Some("Sql")) else { return Vec::new() };
    let warn = |found: regex::Captures<'_>| {
        let (operator, whole) = (found.get(1)?, found.get(0)?);
        let at = query.loc().within(Span::new(whole.start(), whole.end()));
        let test = if operator.as_str() == "=" { "IS NULL" } else { "IS NOT NULL" };
        let gap = if sql[..whole.start()].ends_with(char::is_whitespace) { "" } else { " " };
        let warning = Diagnostic::new(LINT.code, at.clone(), "a comparison with `NULL` is true of no row");
        Some(warning.suggest(format!("write `{test}`"), at, format!("{gap}{test}")))
    };
    COMPARISON.captures_iter(sql).filter_map(warn).collect()
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("filter name != 'a' or name != 'b'", "W912 name != 'a' or name != 'b' -> name not in ['a', 'b']");
        cxl("filter id > 0 and qty == 1 and 2 == qty", "W912 qty == 1 and 2 == qty -> qty in [1, 2]");
        cxl("filter qty > 9 and id > 0 and qty <= 9", "W912 qty > 9 and id > 0 and qty <= 9");
        cxl("filter tip > null", "W912 tip > null -> tip is not null");
        cxl(
            "filter name != 'a' and name != 'b' and qty >= 9 and qty <= 9 and (id > 9 or id < 3) and true",
            "",
        );
        cxl("filter qty == 1\nfilter qty == 2 and id == 1 and net == 1 and net == 1.0", "");
        job(
            "",
            r#"Sql { query = "select * from dual where name = NULL or name = '= null'" }"#,
            "W912 = NULL -> IS NULL",
        );
    }
}
