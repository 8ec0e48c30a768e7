//! Checks and lowers statements.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Action, Statement};
use clinker_plan::{Level, Name, Slot, Type};

use super::bindings::Role;
use super::checker::{Checker, Typed, a};
use super::site;
use crate::diagnostic::Code;
use crate::model::typed::TypedStatement;
use crate::model::{Meaning, Truth};

impl<'c> Checker<'c, '_> {
    pub fn statements(&mut self, statements: &'c [syntax::Statement]) -> Vec<Statement> {
        let mut lowered = Vec::new();
        for statement in statements {
            let (position, first_expr) = (self.written.len(), self.infos.len());
            let actions = match &statement.action {
                syntax::Action::EmitAll { input, except } => self.emit_all(input, except, statement.span),
                _ => Vec::from_iter(self.action(statement)),
            };
            self.record(statement, &actions, position, first_expr);
            lowered
                .extend(actions.into_iter().map(|action| Statement { action, site: site(statement.span) }));
        }
        lowered
    }

    /// Keeps `statement`, which lowered to `actions` and the expressions from `first_expr` on, at `position` among the
    /// written statements, and so before those of its block.
    pub fn record(
        &mut self,
        statement: &syntax::Statement,
        actions: &[Action],
        position: usize,
        first_expr: usize,
    ) {
        let name = match &statement.action {
            syntax::Action::Let(name, _) | syntax::Action::Emit(name, _) => {
                Some(((*name.text).into(), name.span))
            }
            _ => None,
        };
        let (exprs, depth) = (first_expr as u32..self.infos.len() as u32, self.depth);
        let records = actions.iter().map(|action| {
            let action = match *action {
                Action::Each { binding, source, outer, .. } => {
                    Action::Each { binding, source, outer, body: Vec::new() }
                }
                _ => action.clone(),
            };
            TypedStatement { action, span: statement.span, name: name.clone(), exprs: exprs.clone(), depth }
        });
        self.written.splice(position..position, records);
    }

    /// Sets the column `name` of the output. `slot` is the column that it replaces, if any.
    pub fn emit(&mut self, name: &str, slot: Option<Slot>, value: Typed) -> Action {
        let (slot, term) = (self.output.emit(name, slot, value.ty), self.term(value.id));
        let (facts, copies) = (term.facts().copied(), term.place());
        self.flow.emit(slot, facts, copies);
        Action::Emit(slot, value.id)
    }

    /// Checks `emit name = value`. `slot` is the column that it replaces, if any.
    pub fn named_emit(&mut self, name: &syntax::Name, slot: Option<Slot>, value: syntax::ExprId) -> Action {
        let (value, column) = (self.expression(value), Name::from(&*name.text));
        self.check.report.columns.push((column.clone(), self.at(name.span)));
        self.mention_value(name.span, Meaning::Emit(column), value);
        self.emit(&name.text, slot, value)
    }

    fn action(&mut self, statement: &'c syntax::Statement) -> Option<Action> {
        Some(match &statement.action {
            syntax::Action::Use { .. } | syntax::Action::Function { .. } | syntax::Action::EmitAll { .. } => {
                return None;
            }
            syntax::Action::Let(name, value) => {
                let value = self.expression(*value);
                let facts = self.term(value.id).facts().copied();
                Action::Let(self.bind_with(name, value.ty, Role::Let, facts, Some(value.id)), value.id)
            }
            syntax::Action::Emit(name, value) => {
                self.named_emit(name, self.columns.get(&*name.text).copied(), *value)
            }
            syntax::Action::Assign { scope, name, value } => self.assign(scope, name, *value)?,
            syntax::Action::Each { binder, source, outer, body } => self.each(binder, *source, *outer, body),
            syntax::Action::Filter(test) => {
                let test = self.test(*test, "the condition of `filter`");
                self.assume(test, Truth::True);
                Action::Filter(test)
            }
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
        let start = self.flow.enter_block();
        self.depth += 1;
        let body = self.statements(body);
        self.depth -= 1;
        self.flow.leave_block(start);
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
