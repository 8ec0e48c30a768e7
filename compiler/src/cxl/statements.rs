//! Checks and lowers statements.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Action, Statement};
use clinker_plan::{Level, Type};

use super::bindings::Role;
use super::checker::{Checker, a};
use super::site;
use crate::diagnostic::Code;
use crate::model::Meaning;

impl<'c> Checker<'c, '_> {
    pub fn statements(&mut self, statements: &'c [syntax::Statement]) -> Vec<Statement> {
        let mut lowered = Vec::new();
        for statement in statements {
            let actions = match &statement.action {
                syntax::Action::EmitAll { input, except } => self.emit_all(input, except, statement.span),
                _ => Vec::from_iter(self.action(statement)),
            };
            lowered
                .extend(actions.into_iter().map(|action| Statement { action, site: site(statement.span) }));
        }
        lowered
    }

    fn action(&mut self, statement: &'c syntax::Statement) -> Option<Action> {
        Some(match &statement.action {
            syntax::Action::Use { .. } | syntax::Action::Function { .. } | syntax::Action::EmitAll { .. } => {
                return None;
            }
            syntax::Action::Let(name, value) => {
                let value = self.expression(*value);
                Action::Let(self.bind(name, value.ty, Role::Let), value.id)
            }
            syntax::Action::Emit(name, value) => {
                let value = self.expression(*value);
                self.check.report.columns.push(((*name.text).into(), self.at(name.span)));
                self.mention(name.span, Meaning::Emit((*name.text).into()), value.ty);
                Action::Emit(
                    self.output.emit(&name.text, self.columns.get(&*name.text).copied(), value.ty),
                    value.id,
                )
            }
            syntax::Action::Assign { scope, name, value } => self.assign(scope, name, *value)?,
            syntax::Action::Each { binder, source, outer, body } => self.each(binder, *source, *outer, body),
            syntax::Action::Filter(test) => Action::Filter(self.test(*test, "the condition of `filter`")),
            syntax::Action::Distinct(keys) => {
                Action::Distinct(keys.iter().map(|key| self.path(key, &[]).0.id).collect())
            }
            syntax::Action::Trace { level, guard, message } => {
                let is_named = |each: &Level| level.as_ref().is_some_and(|level| *level.text == *each.name());
                Action::Trace {
                    level: Level::ALL.into_iter().find(is_named).unwrap_or(Level::Trace),
                    guard: guard.map(|guard| self.test(guard, "the condition of `trace`")),
                    message: self.expression(*message).id,
                }
            }
            syntax::Action::Evaluate(value) => Action::Evaluate(self.expression(*value).id),
        })
    }

    fn each(
        &mut self,
        binder: &'c syntax::Name,
        source: syntax::ExprId,
        outer: bool,
        body: &'c [syntax::Statement],
    ) -> Action {
        let array = self.expression(source);
        if !(outer && array.ty == Type::Null) {
            self.require_array(source, array.ty, "`emit each`");
        }
        for statement in body {
            let keyword = match statement.action {
                syntax::Action::Filter(_) => "filter",
                syntax::Action::Distinct(_) => "distinct",
                _ => continue,
            };
            let span = Span { end: statement.span.start + keyword.len() as u32, ..statement.span };
            let help =
                "to leave elements out, loop over `ARRAY.filter(it => TEST)`, or do it in the next transform";
            self.report(
                self.error(Code::E200, span, format!("`{keyword}` cannot stand inside `emit each`"))
                    .help(help),
            );
        }
        let (scope, entry) = (self.frame.bindings.mark(), self.output.enter_block());
        let binding = self.bind(binder, array.ty.element(), Role::Element);
        let body = self.statements(body);
        self.frame.bindings.close(scope);
        self.output.leave_block(entry);
        Action::Each { binding, source: array.id, outer, body }
    }

    pub fn require_array(&mut self, source: syntax::ExprId, ty: Type, construct: &str) {
        let span = self.frame.tree.span(source);
        let is_null = matches!(self.frame.tree[source], syntax::Expr::Null);
        if is_null || !matches!(ty, Type::Array(_) | Type::Any | Type::Null) {
            let message = format!("{construct} needs an array, but {} is {}", self.describe(span), a(ty));
            let help = match ty {
                Type::String => "to cut text into an array, call `.split(\",\")`",
                Type::Map(..) => "loop over the map's `.keys()` or `.values()`",
                _ => "an array is written in brackets: `[A, B]`",
            };
            self.report(self.error(Code::E200, span, message).here(a(ty)).help(help));
        }
    }
}
