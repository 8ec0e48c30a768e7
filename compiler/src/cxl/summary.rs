//! Checks CXL that turns a group of rows into values, and divides it into what runs for each row and what runs for
//! each group.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Action, Expr, ExprId, Local, Statement};
use clinker_plan::operators::{AggregateCall, Summary};
use clinker_plan::{Schema, Slot, Type};
use foldhash::HashSet;

use super::bindings::Role;
use super::checker::{Checker, Typed, a};
use super::output::EmittedColumns;
use super::{Text, checked, lone_expression, site};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::callable::Callable;
use crate::model::{Check, Facts, Form, TextKind};

/// What the rows of one group have in common.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    pub keys: &'a [Slot],
    pub document: bool,
}

/// The state of the check of a summary.
#[derive(Default)]
pub(super) struct Grouping {
    keys: Vec<Slot>,
    one_document: bool,
    /// Whether every group has a row.
    has_rows: bool,
    summary: Summary,
    /// Where each of the summary's calls is written.
    call_spans: Vec<Span>,
    /// The `let`s whose values differ from row to row.
    of_rows: HashSet<Local>,
    /// Whether the statement at hand may be one that runs for each group.
    sees_emits: bool,
    /// What that statement reads, outside any call, that only a row has, and that only a group has.
    row_reads: Vec<Span>,
    group_reads: Vec<Span>,
    /// Within a call's arguments, the first local that is bound there.
    call: Option<Local>,
}

/// Checks an aggregate's program, and returns it with its columns, the keys and then the emits, and their facts. The
/// program is `None` after an error.
pub(crate) fn summary(
    check: &mut Check<'_>,
    text: Text<'_>,
    shared: Shared<'_>,
) -> Option<(Option<Summary>, Schema, Vec<Facts>)> {
    let ((summary, output, facts), arena) =
        checked(check, text, TextKind::Summary, |checker, statements| {
            checker.begin_summary(shared);
            statements.iter().for_each(|statement| checker.summary_statement(statement));
            let output = checker.output.finish().0;
            let facts =
                checker.flow.output(output.fields.len(), |slot| shared.keys.get(slot.index()).copied());
            Some((checker.grouping.take()?.summary, output, facts))
        })?;
    Some((arena.map(|arena| Summary { arena, ..summary }), output, facts))
}

/// Checks one Bool expression over a group. Its value is emitted to slot 0.
pub(crate) fn verdict(check: &mut Check<'_>, text: Text<'_>, shared: Shared<'_>) -> Option<Summary> {
    let test = |checker: &mut Checker<'_, '_>, test| (checker.test(test, "the rule"), Type::Bool);
    lone_emit(check, text, shared, test).map(|(summary, _)| summary)
}

/// Like [`verdict`] for one group of all the records, and also gives the text of each aggregate call.
pub(crate) fn assertion(check: &mut Check<'_>, text: Text<'_>) -> Option<(Summary, Vec<String>)> {
    let mut calls = Vec::new();
    let (summary, _) = lone_emit(check, text, Shared { keys: &[], document: false }, |checker, test| {
        checker.grouping().has_rows = false;
        let test = checker.test(test, "the check");
        let spans = checker.grouping().call_spans.iter();
        calls.extend(spans.map(|span| text.text[span.start as usize..span.end as usize].to_owned()));
        (test, Type::Bool)
    })?;
    Some((summary, calls))
}

/// Checks one expression of any type over a group, which may have no rows. Its value is emitted to slot 0.
pub(crate) fn total(check: &mut Check<'_>, text: Text<'_>, shared: Shared<'_>) -> Option<(Summary, Type)> {
    lone_emit(check, text, shared, |checker, value| {
        checker.grouping().has_rows = false;
        let typed = checker.expression(value);
        (typed.id, typed.ty)
    })
}

fn lone_emit(
    check: &mut Check<'_>,
    text: Text<'_>,
    shared: Shared<'_>,
    lower: impl FnOnce(&mut Checker<'_, '_>, syntax::ExprId) -> (ExprId, Type),
) -> Option<(Summary, Type)> {
    let ((summary, ty), arena) = checked(check, text, TextKind::Expression, |checker, statements| {
        let (written, span) = lone_expression(checker, statements, Code::E202)?;
        checker.begin_summary(shared);
        let (value, ty) = lower(checker, written);
        checker.for_groups(Statement { action: Action::Emit(Slot(0), value), site: site(span) });
        Some((checker.grouping.take()?.summary, ty))
    })?;
    Some((Summary { arena: arena?, ..summary }, ty))
}

impl<'c> Checker<'c, '_> {
    fn begin_summary(&mut self, Shared { keys, document }: Shared<'_>) {
        let fields = keys.iter().map(|&key| self.input.field(key).clone()).collect();
        self.output = EmittedColumns::new(&Schema { fields, open: false }, &[]);
        self.grouping = Some(Grouping {
            keys: keys.to_vec(),
            one_document: document,
            has_rows: !keys.is_empty(),
            ..Grouping::default()
        });
    }

    fn grouping(&mut self) -> &mut Grouping {
        self.grouping.as_mut().expect("a summary is being checked")
    }

    fn summary_statement(&mut self, statement: &'c syntax::Statement) {
        let refusal = match &statement.action {
            syntax::Action::Distinct(_) => {
                Some(("`distinct`", "do it in a transform before, or group by the key"))
            }
            syntax::Action::Each { .. } => Some(("`emit each`", "do it in a transform, before or after")),
            syntax::Action::Assign { .. } => Some(("an emit to a variable", "write it in a transform after")),
            _ => None,
        };
        if let Some((what, help)) = refusal {
            let diagnostic =
                self.error(Code::E200, statement.span, format!("{what} cannot stand in a group's program"));
            return self.report(diagnostic.help(help));
        }
        self.grouping().sees_emits =
            !matches!(statement.action, syntax::Action::Let(..) | syntax::Action::Filter(_));
        if let syntax::Action::Emit(name, value) = &statement.action {
            let (position, first_expr) = (self.written.len(), self.infos.len());
            let action = self.summary_emit(name, *value);
            self.record(statement, std::slice::from_ref(&action), position, first_expr);
            return self.for_groups(Statement { action, site: site(statement.span) });
        }
        let Some(lowered) = self.statements(std::slice::from_ref(statement)).pop() else { return };
        let grouping = self.grouping();
        if grouping.sees_emits && !grouping.group_reads.is_empty() {
            return self.for_groups(lowered);
        }
        match lowered.action {
            Action::Let(local, _) if !grouping.row_reads.is_empty() => drop(grouping.of_rows.insert(local)),
            Action::Let(..) => grouping.summary.per_group.push(lowered.clone()),
            _ => {}
        }
        grouping.summary.per_row.push(lowered);
        grouping.row_reads.clear();
        for span in std::mem::take(&mut grouping.group_reads) {
            let message =
                format!("`let` and `filter` work on each row, before {} is known", self.describe(span));
            let help = "use it in an `emit`; to drop whole groups, `filter` in a transform after this node";
            self.report(self.error(Code::E200, span, message).here("belongs to the whole group").help(help));
        }
    }

    fn summary_emit(&mut self, name: &syntax::Name, value: syntax::ExprId) -> Action {
        let column = self.columns.get(&*name.text).copied();
        let key = self.grouping().keys.iter().position(|&key| Some(key) == column);
        self.named_emit(name, key.map(|key| Slot(key as u32)), value)
    }

    fn for_groups(&mut self, statement: Statement) {
        let grouping = self.grouping();
        grouping.summary.per_group.push(statement);
        grouping.group_reads.clear();
        for span in std::mem::take(&mut grouping.row_reads) {
            let (what, text) = (self.describe(span), self.quote(span).unwrap_or("VALUE"));
            let help = match text.starts_with("$doc") {
                true => format!("these groups span documents, so use it in a call: `min({text})`"),
                false => {
                    format!("group by it, or use it in a call such as `min({text})` or `collect({text})`")
                }
            };
            let diagnostic =
                self.error(Code::E200, span, format!("{what} may differ between the rows of a group"));
            self.report(diagnostic.here("not a key, and not in an aggregate call").help(help));
        }
    }

    /// Whether an earlier emit takes the place of the input column at `slot`, which cannot be read here.
    pub fn prefers_emit(&self, slot: Slot) -> bool {
        self.grouping
            .as_ref()
            .is_some_and(|own| own.sees_emits && own.call.is_none() && !own.keys.contains(&slot))
    }

    /// Whether the expression at hand may be evaluated once for a group, and not for each row.
    pub fn may_run_for_a_group(&self) -> bool {
        self.grouping.as_ref().is_some_and(|own| own.call.is_none() || self.frame.module.is_some())
    }

    /// Notes what the name or `$` path at `span`, which lowered to `read`, belongs to.
    pub fn note_group_read(&mut self, head: &syntax::Expr, read: Typed, span: Span) {
        let Some(grouping) = self.grouping.as_mut().filter(|_| self.frame.module.is_none()) else { return };
        let expr = &self.arena[read.id];
        if let Some(first) = grouping.call {
            let is_outer = |name| {
                self.frame
                    .bindings
                    .get(name)
                    .is_some_and(|own| own.role != Role::Let && own.local.0 < first.0)
            };
            if matches!(expr, Expr::Emitted(_)) || matches!(head, syntax::Expr::Name(name) if is_outer(name))
            {
                let message = format!(
                    "an aggregate's argument works on each row, and {} is not known there",
                    self.describe(span)
                );
                self.report(self.error(Code::E200, span, message).help("read input columns, or a `let`"));
            }
            return;
        }
        let is_of_row = match (head, expr) {
            (syntax::Expr::Namespace(name), _) if &*name.text == "doc" => !grouping.one_document,
            (syntax::Expr::Namespace(name), _) => {
                matches!(&*name.text, "source" | "document" | "record" | "meta")
            }
            (syntax::Expr::Name(_), Expr::Column(slot)) => !grouping.keys.contains(slot),
            (syntax::Expr::Name(_), Expr::Local(local)) => grouping.of_rows.contains(local),
            (syntax::Expr::Name(_), Expr::Emitted(_)) => return grouping.group_reads.push(span),
            _ => false,
        };
        grouping.row_reads.extend(is_of_row.then_some(span));
    }

    /// Checks the arguments of an aggregate call, which are evaluated on each row. `None` inside another call.
    pub fn call_arguments(&mut self, written: &[syntax::ExprId]) -> Option<(Vec<ExprId>, Vec<Type>)> {
        if self.grouping().call.is_some() {
            return None;
        }
        let first = Local(self.arena.locals);
        self.grouping().call = Some(first);
        let arguments = self.all(written);
        self.grouping().call = None;
        Some(arguments)
    }

    /// Adds the call that is written at `span` to the summary, and gives the expression that reads its result.
    pub fn add_call(&mut self, call: AggregateCall, span: Span, ty: Type) -> Typed {
        let (width, grouping) = (self.input.fields.len(), self.grouping());
        let slot = Slot((width + grouping.summary.calls.len()) as u32);
        let (has_rows, form) =
            (grouping.has_rows, Form::Aggregate(call.function, call.arguments.first().copied()));
        grouping.call_spans.push(span);
        grouping.group_reads.push(span);
        let facts = self.aggregate_facts(call.function, &call.arguments, has_rows, span);
        self.grouping().summary.calls.push(call);
        self.add_with(Expr::Column(slot), ty, facts, form)
    }

    pub fn wrong_count(&self, callable: &Callable, count: usize, span: Span) -> Diagnostic<Loc> {
        let message =
            format!("`{}` cannot take {count} argument{}", callable.name, if count == 1 { "" } else { "s" });
        self.error(Code::E200, span, message).help(format!("write `{callable}`"))
    }

    pub fn require_number(&mut self, callable: &Callable, span: Span, ty: Type) {
        if !ty.is_number() && !matches!(ty, Type::Any | Type::Null) {
            let message =
                format!("`{}` needs a number, but {} is {}", callable.name, self.describe(span), a(ty));
            let diagnostic = self.error(Code::E200, span, message).here(a(ty));
            self.report(match ty {
                Type::Bool if self.grouping.is_some() => {
                    diagnostic.help("to count the rows that meet a test, write `count_if(TEST)`")
                }
                Type::Bool => {
                    diagnostic.help("to count the rows that meet a test, total `if TEST then 1 else 0`")
                }
                _ => self.advise_conversion(diagnostic, (span, ty), Type::DECIMAL),
            });
        }
    }
}
