//! Checks `$window` calls. Each becomes a column that the runtime computes before the program runs.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Step};
use clinker_plan::expr::{Expr, Local};
use clinker_plan::operators::{WindowCall, WindowFunction};
use clinker_plan::{Schema, Slot, Type, Value};

use super::checker::{Checker, Typed, a, fits};
use crate::diagnostic::Code;
use crate::model::callable::{Callable, CallableKind, WINDOWS};
use crate::model::{Facts, Form, Meaning};

/// The `$window` calls of the program being checked.
pub(super) struct Windowing<'c> {
    /// The columns of the source whose rows make the partitions, if the input's do not.
    pub foreign: Option<&'c Schema>,
    /// The facts about the columns of the partitions' rows, which no `filter` of this program narrows.
    pub facts: &'c [Facts],
    pub calls: Vec<WindowCall>,
    /// Within a call's argument, the first local that is bound there.
    pub call: Option<Local>,
}

/// The checked operands of a call.
struct Operands {
    argument: Option<Typed>,
    distance: Option<Typed>,
    default: Option<Typed>,
    /// How many of the steps after `$window` the call takes.
    steps: usize,
}

impl<'c> Checker<'c, '_> {
    /// What `$window` and the first of `steps` stand for, and how many of the steps that takes.
    pub fn window(&mut self, namespace: Span, steps: &'c [Step]) -> (Typed, usize) {
        let found = self.window_call(namespace, steps);
        found.unwrap_or_else(|| (self.unknown(), steps.len()))
    }

    fn window_call(&mut self, namespace: Span, steps: &'c [Step]) -> Option<(Typed, usize)> {
        let (name, written, span) = match &steps[0] {
            Step::Method(name, arguments, span) => (name, &arguments[..], namespace.to(*span)),
            Step::Field(name) => (name, &[][..], namespace.to(name.span)),
            Step::Index(_, span) => {
                return self.refuse(*span, "`$window` has functions only", "write `$window.count()`, say");
            }
        };
        let Some(&Windowing { foreign, facts, call, .. }) =
            self.windowing.as_ref().filter(|_| self.frame.module.is_none())
        else {
            let message = "`$window` stands only in the `cxl` of a transform that has an `analytic_window`";
            return self.refuse(
                namespace,
                message,
                "say what its partitions are: `analytic_window: { group_by: [COLUMN] }`",
            );
        };
        let Some(callable) = Callable::find(&WINDOWS, &name.text) else {
            let diagnostic =
                self.error(Code::E200, name.span, format!("`$window` has no function `{}`", name.text));
            self.report(diagnostic.choices(
                &name.text,
                "its functions are",
                WINDOWS.iter().map(|each| each.name),
            ));
            return None;
        };
        self.mention(name.span, Meaning::Call(callable), Type::Any);
        let (CallableKind::Window(function) | CallableKind::WindowRow(function)) = callable.kind else {
            return None;
        };
        if call.is_some() {
            let help = "emit the inner one in a transform before this";
            return self.refuse(span, "a `$window` call cannot stand inside another", help);
        }
        if foreign.is_some() && function.needs_position() {
            let message = format!("`$window.{}` needs the row's own place in its partition", name.text);
            return self.refuse(span, &message, "with `source`, the partition holds another source's rows");
        }

        let outer = (self.input, self.columns.clone());
        if let Some(foreign) = foreign {
            (self.input, self.columns) =
                (foreign, foreign.visible().map(|(slot, field)| (&*field.name, slot)).collect());
        }
        self.windowing.as_mut()?.call = Some(Local(self.arena.locals));
        let narrowed = std::mem::replace(&mut self.flow.columns, facts.to_vec());
        let operands = self.window_operands(callable, written, &steps[1..], span);
        self.flow.columns = narrowed;
        (self.input, self.columns) = outer;
        let windowing = self.windowing.as_mut()?;
        windowing.call = None;

        let column_end = operands.as_ref().and_then(|operands| steps.get(operands.steps - 1)).map(Step::span);
        let Operands { argument, distance, default, steps } = operands?;
        let slot = Slot((self.input.fields.len() + 2 * windowing.calls.len()) as u32);
        let counts_rows = function == WindowFunction::Count && argument.is_none();
        windowing.calls.push(WindowCall {
            function: if counts_rows { WindowFunction::Rows } else { function },
            argument: argument.map(|typed| typed.id),
            distance: distance.map(|typed| typed.id),
            default: default.map(|typed| typed.id),
        });
        let result = function.result(argument.map_or(Type::Any, |typed| typed.ty));
        let ty = default.zip(written.get(1)).map_or(result, |(default, &id)| {
            let read = column_end.map_or(span, |end| span.to(end));
            self.choice(&[(read, result), (self.frame.tree.span(id), default.ty)])
        });
        let [argument, default] = [argument, default].map(|operand| operand.map(|typed| typed.id));
        let facts = self.window_facts(function, [argument, default], foreign.is_none(), span);
        Some((self.add_with(Expr::Windowed(slot), ty, facts, Form::Window(function, argument)), steps))
    }

    fn window_operands(
        &mut self,
        callable: &Callable,
        written: &'c [syntax::ExprId],
        rest: &'c [Step],
        span: Span,
    ) -> Option<Operands> {
        use WindowFunction::*;
        let given = written.first().map(|&id| (self.frame.tree.span(id), self.expression(id)));
        if !callable.takes(written.len()) {
            self.report(self.wrong_count(callable, written.len(), span));
            return None;
        }
        match (callable.kind, given) {
            (CallableKind::Window(Sum | CumulativeSum | Avg), Some((at, value))) => {
                self.require_number(callable, at, value.ty)
            }
            (CallableKind::Window(Any | Every | NotExists), Some((at, value))) => {
                self.require_bool(at, value.ty, "the test")
            }
            (CallableKind::Window(Ntile), Some((at, value)))
                if !matches!(self.arena[value.id], Expr::Literal(Value::Int(1..))) =>
            {
                let message = "the number of buckets must be a literal int of at least 1";
                self.report(
                    self.error(Code::E612, at, message).help("for quartiles, write `$window.ntile(4)`"),
                );
            }
            (CallableKind::WindowRow(_), Some((at, value))) if !fits(value.ty, Type::Int) => {
                let message =
                    format!("the distance must be an int, but {} is {}", self.describe(at), a(value.ty));
                self.report(self.error(Code::E200, at, message).here(a(value.ty)));
            }
            _ => {}
        }
        let given = given.map(|(_, typed)| typed);
        if let CallableKind::Window(_) = callable.kind {
            return Some(Operands { argument: given, distance: None, default: None, steps: 1 });
        }
        let default = written.get(1).map(|&id| self.expression(id));
        let fields =
            rest.iter().map_while(|step| if let Step::Field(name) = step { Some(name) } else { None });
        let parts: Vec<&syntax::Name> = fields.collect();
        let Some(name) = parts.first() else {
            let call = self.quote(span).unwrap_or("$window.lag(1)");
            let message = format!("`{call}` is a whole row, and no value");
            return self.refuse(span, &message, &format!("name one of its columns: `{call}.COLUMN`"));
        };
        let Some((column, taken)) = self.column(&parts) else {
            let diagnostic =
                self.error(Code::E200, name.span, format!("the partition has no column `{}`", name.text));
            let columns = self.input.visible().map(|(_, field)| &*field.name);
            self.report(diagnostic.choices(&name.text, "its columns are", columns));
            return None;
        };
        Some(Operands { argument: Some(column), distance: given, default, steps: taken + 2 })
    }

    /// Refuses a name, at `span`, that a call's argument cannot know on the partition's other rows.
    pub fn note_window_read(&mut self, head: &syntax::Expr, read: Typed, span: Span) {
        let first = self.windowing.as_ref().and_then(|windowing| windowing.call);
        let Some(first) =
            first.filter(|_| self.frame.module.is_none() && matches!(head, syntax::Expr::Name(_)))
        else {
            return;
        };
        let code = match self.arena[read.id] {
            Expr::Local(local) if local.0 < first.0 => Code::E150b,
            Expr::Emitted(_) => Code::E200,
            _ => return,
        };
        let message =
            format!("a `$window` argument reads input columns, and {} is not one", self.describe(span));
        let help = "write its expression out in the argument, or emit it in a transform before this";
        self.report(self.error(code, span, message).here("known only for the current row").help(help));
    }

    fn refuse<T>(&mut self, span: Span, message: &str, help: &str) -> Option<T> {
        self.report(self.error(Code::E200, span, message).help(help));
        None
    }
}
