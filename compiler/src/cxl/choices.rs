//! Checks `if` and `match`. Each branch is checked with what the tests before it have shown.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Arm, Expr, ExprId};
use clinker_plan::{Type, Value};

use super::checker::{Checker, Typed};
use crate::diagnostic::{CURSOR, Code, listed};
use crate::model::typed::{WrittenArm, WrittenMatch};
use crate::model::{Facts, Form, Narrowing, Truth, ValueSet, spell_literal};

impl Checker<'_, '_> {
    pub fn conditional(
        &mut self,
        written: &[(syntax::ExprId, syntax::ExprId)],
        otherwise: Option<syntax::ExprId>,
        span: Span,
    ) -> Typed {
        let (mark, mut arms) = (self.flow.mark(), Vec::new());
        for &(test, value) in written {
            let test = self.test(test, "the condition of `if`");
            arms.push(Arm {
                test,
                value: self.assuming(&Narrowing::of(self.term(test), Truth::True), value),
            });
            self.assume(test, Truth::NotTrue);
        }
        let otherwise = otherwise.map(|value| self.expression(value).id);
        self.flow.restore(mark);
        let (ty, mut facts) = self.one_of(arms.iter().map(|arm| arm.value).chain(otherwise));
        if otherwise.is_none() {
            facts.nullness = self.maybe_null(span, "an `if` with no `else` is not true");
        }
        self.add_with(Expr::Choose { subject: None, arms, otherwise }, ty, facts, Form::If)
    }

    pub fn matching(
        &mut self,
        subject: Option<syntax::ExprId>,
        written: &[syntax::Arm],
        span: Span,
    ) -> Typed {
        let mut subject = subject.map(|subject| self.expression(subject));
        let (mark, mut arms) = (self.flow.mark(), Vec::new());
        for syntax::Arm { patterns, head, value } in written {
            let patterns: Vec<_> =
                patterns.iter().map(|&pattern| self.pattern(&mut subject, pattern)).collect();
            let narrowing = |this: &Self, pattern: ExprId, matches: bool| match subject {
                Some(subject) => Narrowing::of_equality(this.term(subject.id), this.term(pattern), matches),
                None => Narrowing::of(this.term(pattern), if matches { Truth::True } else { Truth::NotTrue }),
            };
            let matched =
                patterns.iter().map(|&pattern| narrowing(self, pattern, true)).reduce(Narrowing::either);
            let value = self.assuming(&matched.unwrap_or_default(), *value);
            for &pattern in &patterns {
                let unmatched = narrowing(self, pattern, false);
                self.flow.assume(&unmatched);
            }
            arms.push(WrittenArm { patterns, head: *head, value });
        }
        self.flow.restore(mark);

        let subject = subject.map(|subject| subject.id);
        let tested = &arms[..arms.iter().take_while(|arm| !arm.patterns.is_empty()).count()];
        let otherwise = arms.get(tested.len()).map(|arm| arm.value);
        if let Some(subject) = subject {
            self.offer_patterns(subject, &arms);
        }
        if otherwise.is_none() {
            self.require_exhaustive(subject, &arms, span);
        }
        let (ty, facts) = self.one_of(tested.iter().map(|arm| arm.value).chain(otherwise));
        let choice = self.lower_match(subject, tested, otherwise);
        self.add_with(choice, ty, facts, Form::Match(Box::new(WrittenMatch { subject, arms })))
    }

    fn pattern(&mut self, subject: &mut Option<Typed>, pattern: syntax::ExprId) -> ExprId {
        let Some(subject) = subject else {
            return self.test(pattern, "a pattern of a `match` with no subject");
        };
        let typed = self.expression(pattern);
        *subject = self.beside(*subject, typed.ty);
        let typed = self.beside(typed, subject.ty);
        self.require_comparable(self.operand(subject.id), self.operand(typed.id));
        typed.id
    }

    /// Checks `value` with what `narrowing` says.
    fn assuming(&mut self, narrowing: &Narrowing, value: syntax::ExprId) -> ExprId {
        let mark = self.flow.mark();
        self.flow.assume(narrowing);
        let value = self.expression(value).id;
        self.flow.restore(mark);
        value
    }

    /// The type and the facts of a choice among `results`.
    fn one_of(&mut self, results: impl Iterator<Item = ExprId> + Clone) -> (Type, Facts) {
        let ty = self.choice(&results.clone().map(|result| self.operand(result)).collect::<Vec<_>>());
        (ty, Facts::join_all(results.map(|result| self.term(result).facts().clone())))
    }

    /// An arm of the plan has one pattern. Where one has several, an inner choice first finds the arm's number, so that
    /// no value is lowered twice.
    fn lower_match(
        &mut self,
        subject: Option<ExprId>,
        arms: &[WrittenArm],
        otherwise: Option<ExprId>,
    ) -> Expr {
        if arms.iter().all(|arm| arm.patterns.len() == 1) {
            let arms = arms.iter().map(|arm| Arm { test: arm.patterns[0], value: arm.value }).collect();
            return Expr::Choose { subject, arms, otherwise };
        }
        let (mut numbering, mut numbered) = (Vec::new(), Vec::new());
        for (number, arm) in (0_i64..).zip(arms) {
            numbering.extend(arm.patterns.iter().map(|&test| Arm { test, value: self.literal(number).id }));
            numbered.push(Arm { test: self.literal(number).id, value: arm.value });
        }
        let number = self.add(Expr::Choose { subject, arms: numbering, otherwise: None }, Type::Int);
        Expr::Choose { subject: Some(number.id), arms: numbered, otherwise }
    }

    /// The values of `subject` that no literal pattern has, null last. `None` if it has no value set.
    fn unmatched(&self, subject: ExprId, arms: &[WrittenArm]) -> Option<Vec<Value>> {
        let facts = self.term(subject).facts();
        let patterns = arms.iter().flat_map(|arm| &arm.patterns);
        let matched: Vec<Value> = patterns.filter_map(|&pattern| self.term(pattern).literal()).collect();
        let null = (!facts.is_never_null()).then_some(Value::Null);
        Some(
            facts
                .values
                .as_ref()?
                .iter()
                .cloned()
                .chain(null)
                .filter(|value| !matched.contains(value))
                .collect(),
        )
    }

    fn require_exhaustive(&mut self, subject: Option<ExprId>, arms: &[WrittenArm], span: Span) {
        let keyword = Span { end: span.start + "match".len() as u32, ..span };
        let (diagnostic, added) = match subject.and_then(|subject| self.unmatched(subject, arms)) {
            Some(missing) if missing.is_empty() => return,
            Some(missing) => {
                let missing: Vec<_> = missing.iter().map(spell_literal).collect();
                let message = format!("the `match` has no `_` arm, and leaves out {}", listed(&missing));
                (self.error(Code::E200, keyword, message), missing)
            }
            None => {
                let help = format!(
                    "only a subject with at most {} known values, such as a column with an `enum`, needs none",
                    ValueSet::MAX_MEMBERS
                );
                (
                    self.error(Code::E200, keyword, "the `match` has no `_` arm").help(help),
                    vec!["_".to_owned()],
                )
            }
        };
        let Some(last) = arms.last() else { return self.report(diagnostic) };
        let end = self.term(last.value).outer_span().end;
        let added = added.iter().map(|pattern| format!("{pattern} => null")).collect::<Vec<_>>().join(", ");
        let title = format!("say what any other value gives: `{added}`");
        self.report(diagnostic.suggest(title, self.at(Span { start: end, end }), format!(", {added}")));
    }

    /// Tells completion what is left to match, if its cursor is a pattern.
    fn offer_patterns(&mut self, subject: ExprId, arms: &[WrittenArm]) {
        if arms.iter().flat_map(|arm| &arm.patterns).any(|&pattern| self.is_cursor(pattern)) {
            self.check.report.expected_values = self.unmatched(subject, arms).unwrap_or_default();
        }
    }

    /// Tells completion what `subject` can be, if its cursor is the `other` operand of a comparison.
    pub fn offer_values(&mut self, subject: ExprId, other: ExprId) {
        let values = self.term(subject).facts().values.as_ref().filter(|_| self.is_cursor(other));
        if let Some(values) = values.map(|values| values.to_vec()) {
            self.check.report.expected_values = values;
        }
    }

    /// Whether the expression is just the name or the string in which completion has typed.
    fn is_cursor(&self, id: ExprId) -> bool {
        matches!(self.arena[id], Expr::Literal(_))
            && self.frame.text[self.term(id).span().range()].contains(CURSOR)
    }
}
