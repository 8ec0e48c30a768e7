//! Checks and lowers expressions.

use clinker_grammar::Span;
use clinker_grammar::cxl as syntax;
use clinker_plan::expr::{Expr, ExprId, System};
use clinker_plan::{Type, Value};

use super::checker::{Checker, Typed, a, fits};
use crate::diagnostic::Code;

impl<'c> Checker<'c, '_> {
    pub fn expression(&mut self, id: syntax::ExprId) -> Typed {
        self.calls.descend();
        // A module's members can call each other far deeper than one text can nest.
        let typed = stacker::maybe_grow(128 << 10, 2 << 20, || self.lower(id));
        self.calls.ascend();
        let (tree, inner) = (self.frame.tree, self.term(typed.id).span());
        let is_group = matches!(tree[id], syntax::Expr::Group(_));
        self.place(typed.id, if is_group { inner } else { tree.span(id) }, tree.span(id));
        self.note_branches(id, typed.id);
        typed
    }

    fn lower(&mut self, id: syntax::ExprId) -> Typed {
        let (tree, span) = (self.frame.tree, self.frame.tree.span(id));
        match &tree[id] {
            syntax::Expr::Missing => self.unknown(),
            syntax::Expr::Null => self.written_literal(Value::Null, span),
            syntax::Expr::Bool(value) => self.written_literal(*value, span),
            syntax::Expr::Int(value) => self.written_literal(*value, span),
            syntax::Expr::Float(value) => {
                let typed = self.written_literal(*value, span);
                self.floats.literals.push((typed.id, &self.frame.text[span.range()]));
                typed
            }
            syntax::Expr::Decimal(digits) => self.decimal_literal(digits, span),
            syntax::Expr::String(value) => self.written_literal(&**value, span),
            syntax::Expr::Date(value) => self.written_literal(*value, span),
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
            syntax::Expr::In { item, array, negated } => self.membership(*item, *array, *negated, span),
            syntax::Expr::IsNull { operand, negated } => self.null_test(*operand, *negated, span),
            syntax::Expr::Coalesce(operands) => {
                let (lowered, types) = self.all(operands);
                let branches: Vec<_> = operands.iter().map(|&each| tree.span(each)).zip(types).collect();
                let ty = self.choice(&branches);
                self.add(Expr::Coalesce(lowered), ty)
            }
            syntax::Expr::If(arms, otherwise) => self.conditional(arms, *otherwise, span),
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
            _ => "compare it with something, or test it with `is null` or `.is_empty()`".to_owned(),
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
}
