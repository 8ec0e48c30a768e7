//! An arm, an `else if` or a branch whose records have all been taken before it.

use clinker_plan::NodeKind;
use clinker_plan::expr::Expr;
use foldhash::HashMap;

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::ranges::Range;
use crate::lints::{Lint, Node, Pass, Text};
use crate::model::typed::WrittenMatch;
use crate::model::{Form, Term, VertexKind};

pub const LINT: Lint = Lint {
    code: Code::W911,
    explanation: EXPLANATION,
    passes: &[Pass::Text(check), Pass::Node(VertexKind::Route, check_route)],
};

const EXPLANATION: &str = r#"
The first arm of a `match`, test of an `if` or branch of an `exclusive` route that holds takes the record. One that follows
`_`, repeats an earlier one, or has a range inside an earlier one gets nothing. Put the narrower test first, or remove it.

```diff in=transform
-cxl: emit size = if amount > 100 then "medium" else if amount > 1000 then "large" else "small"
+cxl: emit size = if amount > 1000 then "large" else if amount > 100 then "medium" else "small"
```
"#;

/// The tests that a record has already failed.
#[derive(Default)]
struct Earlier<'a> {
    spellings: HashMap<Vec<&'a str>, Loc>,
    ranges: Vec<(Range, Loc)>,
}

impl<'a> Earlier<'a> {
    /// Adds `test`, and gives the warning if an earlier one hides it. Messages call it `what`.
    fn add(&mut self, text: &Text<'a>, test: Term<'_>, what: &str) -> Option<Diagnostic<Loc>> {
        let (range, at) = (Range::of(test), text.loc(test));
        // The quotes of a string make no difference.
        let inside = |source: &'a str| vec!["\"", &source[1..source.len() - 1]];
        let spelling = test.string().map_or_else(|| text.spelling(test), |_| Some(inside(text.source(test))));
        let repeated = spelling.as_ref().and_then(|spelling| self.spellings.get(spelling)).cloned();
        let wider =
            self.ranges.iter().find(|(wider, _)| range.as_ref().is_some_and(|range| wider.contains(range)));
        let found = match (repeated, wider) {
            (Some(first), _) => Some((first, "remove it, or mend its test")),
            (_, Some((_, wider))) => Some((wider.clone(), "put the narrower test first")),
            _ => None,
        };
        if found.is_none() {
            self.spellings.extend(spelling.map(|spelling| (spelling, at.clone())));
            self.ranges.extend(range.map(|range| (range, at)));
        }
        found.map(|(earlier, help)| {
            let message = format!(
                "{what} gets no record, since an earlier test takes all that pass {}",
                text.describe(test)
            );
            text.warn(LINT.code, test, message).label(earlier, "this comes first").help(help)
        })
    }
}

fn check(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let mut found = Vec::new();
    for choice in text.terms() {
        match (choice.expr(), choice.form()) {
            (Expr::Choose { arms, .. }, Form::If) if arms.len() > 1 => {
                let mut earlier = Earlier::default();
                found.extend(
                    arms.iter().filter_map(|arm| earlier.add(text, choice.at(arm.test), "this `else if`")),
                );
            }
            (_, Form::Match(written)) => check_match(text, choice, written, &mut found),
            _ => {}
        }
    }
    found
}

fn check_match(text: &Text<'_>, choice: Term<'_>, written: &WrittenMatch, found: &mut Vec<Diagnostic<Loc>>) {
    let (mut earlier, mut wildcard) = (Earlier::default(), None);
    for (index, arm) in written.arms.iter().enumerate() {
        let at = text.within(choice, arm.head);
        match &wildcard {
            Some(_) if arm.patterns.is_empty() && index + 1 == written.arms.len() => {}
            Some(wildcard) => found.push(
                Diagnostic::new(LINT.code, at, "this arm gets no record, since it follows `_`")
                    .label(Loc::clone(wildcard), "this takes them all")
                    .help("move the `_` arm to the end"),
            ),
            None if arm.patterns.is_empty() => wildcard = Some(at),
            None => found.extend(
                arm.patterns.iter().filter_map(|&each| earlier.add(text, choice.at(each), "this pattern")),
            ),
        }
    }
}

fn check_route(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let NodeKind::Route(route) = node.kind else { return Vec::new() };
    let (mut earlier, mut found) = (Earlier::default(), Vec::new());
    for ((port, name), text) in (0..).zip(&route.branches).zip(node.texts()).filter(|_| !route.inclusive) {
        let hidden = text.root().and_then(|test| earlier.add(&text, test, &format!("the branch `{name}`")));
        found.extend(hidden.filter(|_| port != route.default));
    }
    found
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = if qty > 1 then 1 else if 9 <= qty then 2 else 3", "W911 9 <= qty");
        cxl(
            "emit a = match name { 'a' | 'b' => 1, \"a\" => 2, _ => 3, 'c' => 4, _ => 5 }",
            "W911 \"a\"; W911 'c'",
        );
        cxl("emit a = match { name == 'a' => 1, name=='a' => 2, _ => 3 }", "W911 name=='a'");
        cxl(
            "emit a = if day >= #2031-01-01# and day < #2032-01-01# then 1 else if day == #2031-06-01# then 2",
            "W911 day == #2031-06-01#",
        );
        cxl("emit a = if qty > 9 then 1 else if qty >= 9 then 2 else if id > 9 then 3 else 4", "");
        let route = "type: route, name: by, input: rows, config: { conditions: { _a: qty > 1, _b: qty > 9 }, default: rest";
        let step = "type: transform, name: step, input: by.rest, config: { cxl: '' }";
        nodes(&[&format!("{route} }}"), step], "W911 qty > 9");
        nodes(&[&format!("{route}, mode: inclusive }}"), step], "");
    }
}
