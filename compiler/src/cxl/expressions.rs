//! Checks and lowers expressions.

use clinker_grammar::Span;
use clinker_grammar::cxl as syntax;
use clinker_plan::expr::{Arm, Expr, ExprId, System};
use clinker_plan::{Type, Value};

use super::checker::{Checker, Typed, a, fits};
use crate::diagnostic::Code;

impl<'c> Checker<'c, '_> {
    pub fn expression(&mut self, id: syntax::ExprId) -> Typed {
        self.calls.descend();
        // A module's members can call each other far deeper than one text can nest.
        let typed = stacker::maybe_grow(128 << 10, 2 << 20, || self.lower(id));
        self.calls.ascend();
        typed
    }

    fn lower(&mut self, id: syntax::ExprId) -> Typed {
        let (tree, span) = (self.frame.tree, self.frame.tree.span(id));
        match &tree[id] {
            syntax::Expr::Missing => self.unknown(),
            syntax::Expr::Null => self.literal(Value::Null),
            syntax::Expr::Bool(value) => self.literal(*value),
            syntax::Expr::Int(value) => self.literal(*value),
            syntax::Expr::Float(value) => self.literal(*value),
            syntax::Expr::String(value) => self.literal(&**value),
            syntax::Expr::Date(value) => self.literal(*value),
            syntax::Expr::Now => self.add(Expr::System(System::Now), Type::DateTime),
            syntax::Expr::Name(_) | syntax::Expr::Namespace(_) => self.postfix(id, &[]),
            syntax::Expr::Postfix(first, steps) => self.postfix(*first, steps),
            syntax::Expr::Call(name, arguments) => self.call(name, arguments, span),
            syntax::Expr::Star => {
                self.fail(self.error(Code::E202, span, "`*` is an argument of `count` only"))
            }
            syntax::Expr::Closure(..) => {
                let help = "the methods that take one are an array's `map`, `filter`, `find`, `any`, `all` and `flat_map`";
                self.fail(self.error(Code::E200, span, "a closure cannot stand here").help(help))
            }
            syntax::Expr::Group(inner) => self.expression(*inner),
            syntax::Expr::Negate(operand) => self.negate(*operand),
            syntax::Expr::Not(operand) => {
                let operand = self.test(*operand, "the operand of `not`");
                self.add(Expr::Not(operand), Type::Bool)
            }
            syntax::Expr::Binary(first, rest) => self.binary(*first, rest),
            syntax::Expr::Coalesce(operands) => {
                let (lowered, types) = self.all(operands);
                let branches: Vec<_> = operands.iter().map(|&each| tree.span(each)).zip(types).collect();
                let ty = self.choice(&branches);
                self.add(Expr::Coalesce(lowered), ty)
            }
            syntax::Expr::If(arms, otherwise) => self.conditional(arms, *otherwise),
            syntax::Expr::Match(subject, arms) => self.matching(*subject, arms, span),
            syntax::Expr::Array(items) => {
                let (items, _) = self.all(items);
                self.add(Expr::Array(items), Type::ARRAY)
            }
            syntax::Expr::Comprehension { item, binder, source, condition } => {
                self.comprehension(*item, binder, *source, *condition)
            }
            syntax::Expr::Map(entries) => self.map(entries),
        }
    }

    /// Checks and lowers each expression.
    pub fn all(&mut self, expressions: &[syntax::ExprId]) -> (Vec<ExprId>, Vec<Type>) {
        expressions.iter().map(|&each| self.expression(each)).map(|typed| (typed.id, typed.ty)).unzip()
    }

    /// Checks an expression that must be a Bool. Messages call it `what`.
    pub fn test(&mut self, id: syntax::ExprId, what: &str) -> ExprId {
        let typed = self.expression(id);
        self.require_bool(self.frame.tree.span(id), typed.ty, what);
        typed.id
    }

    pub fn require_bool(&mut self, span: Span, ty: Type, what: &str) {
        if fits(ty, Type::Bool) {
            return;
        }
        // Null differs from every value, so a bare `!=` would hold for it.
        let value = self.receiver(span);
        let help = match ty {
            Type::Int | Type::Float | Type::Decimal(_) => {
                format!("compare it with something: `({value} ?? 0) != 0`")
            }
            Type::String => {
                format!("to test for text, write `not {value}.is_empty()`; `.to_bool()` reads `yes` and `no`")
            }
            _ => "compare it with something, or call `.is_null()` or `.is_empty()` on it".to_owned(),
        };
        let message = format!("{what} must be a bool, but {} is {}", self.describe(span), a(ty));
        self.report(self.error(Code::E200, span, message).here(a(ty)).help(help));
    }

    /// What a message calls the expression at `span`.
    pub fn describe(&self, span: Span) -> String {
        match self.quote(span) {
            Some(text) if text.contains('`') => text.to_owned(),
            Some(text) => format!("`{text}`"),
            None => "this value".to_owned(),
        }
    }

    fn conditional(
        &mut self,
        arms: &[(syntax::ExprId, syntax::ExprId)],
        otherwise: Option<syntax::ExprId>,
    ) -> Typed {
        let arms =
            arms.iter().map(|&(test, value)| (self.test(test, "the condition of `if`"), self.branch(value)));
        let arms = arms.collect();
        let otherwise = otherwise.map(|value| self.branch(value));
        self.choose(None, arms, otherwise)
    }

    fn matching(
        &mut self,
        subject: Option<syntax::ExprId>,
        arms: &[(Option<syntax::ExprId>, syntax::ExprId)],
        span: Span,
    ) -> Typed {
        let subject = subject.map(|subject| (self.frame.tree.span(subject), self.expression(subject)));
        let (mut reachable, mut otherwise) = (Vec::new(), None);
        for &(pattern, value) in arms {
            let test = pattern.map(|pattern| match subject {
                None => self.test(pattern, "a pattern of a `match` with no subject"),
                Some((at, subject)) => {
                    let typed = self.expression(pattern);
                    self.require_comparable((at, subject.ty), (self.frame.tree.span(pattern), typed.ty));
                    typed.id
                }
            });
            let value = self.branch(value);
            match test {
                _ if otherwise.is_some() => {}
                Some(test) => reachable.push((test, value)),
                None => otherwise = Some(value),
            }
        }
        if otherwise.is_none() {
            let keyword = Span { end: span.start + "match".len() as u32, ..span };
            let diagnostic = self.error(Code::E200, keyword, "the `match` has no `_` arm");
            self.report(diagnostic.help("say what any other value gives, in a last arm: `_ => null`"));
        }
        self.choose(subject.map(|(_, subject)| subject.id), reachable, otherwise)
    }

    fn branch(&mut self, value: syntax::ExprId) -> (Span, Typed) {
        (self.frame.tree.span(value), self.expression(value))
    }

    fn choose(
        &mut self,
        subject: Option<ExprId>,
        arms: Vec<(ExprId, (Span, Typed))>,
        otherwise: Option<(Span, Typed)>,
    ) -> Typed {
        let branches = arms.iter().map(|(_, branch)| branch).chain(&otherwise);
        let ty = self.choice(&branches.map(|(span, value)| (*span, value.ty)).collect::<Vec<_>>());
        let arms = arms.into_iter().map(|(test, (_, value))| Arm { test, value: value.id }).collect();
        self.add(Expr::Choose { subject, arms, otherwise: otherwise.map(|(_, value)| value.id) }, ty)
    }
}
