//! The state of one check, which resolves names, infers types and lowers in a single walk.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Tree};
use clinker_plan::expr::{Arena, Expr, ExprId, Local};
use clinker_plan::{Schema, Slot, Type, Value};
use foldhash::HashMap;

use super::Text;
use super::bindings::{Binding, Bindings, Role};
use super::members::Calls;
use super::modules::{Import, ModuleId, Modules};
use super::output::EmittedColumns;
use super::qualified::Qualifiers;
use super::summary::Grouping;
use super::window::Windowing;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Meaning, Mention, Need, ScopedVariable};

/// The type checker for one CXL text.
pub(super) struct Checker<'c, 'a> {
    pub check: &'c mut Check<'a>,
    pub modules: &'c Modules<'c>,
    pub input: &'c Schema,
    pub columns: HashMap<&'c str, Slot>,
    pub declares: &'c [ScopedVariable],
    pub arena: Arena,
    pub frame: Frame<'c>,
    pub output: EmittedColumns,
    pub calls: Calls,
    pub grouping: Option<Grouping>,
    pub windowing: Option<Windowing<'c>>,
    pub qualifiers: Option<Qualifiers>,
}

/// The text being checked: the node's own, or the body of a module's member.
pub(super) struct Frame<'c> {
    pub tree: &'c Tree,
    pub text: &'c str,
    pub at: &'c Loc,
    pub module: Option<ModuleId>,
    pub imports: &'c [Import],
    pub bindings: Bindings<'c>,
}

/// A lowered expression and its type. After an error it is a null of type `Any`, which causes no further error.
#[derive(Clone, Copy)]
pub(super) struct Typed {
    pub id: ExprId,
    pub ty: Type,
}

impl<'c, 'a> Checker<'c, 'a> {
    pub fn new(
        check: &'c mut Check<'a>,
        modules: &'c Modules<'c>,
        text: Text<'c>,
        input: &'c Schema,
        tree: &'c Tree,
    ) -> Self {
        let Text { text, at, declares, .. } = text;
        Self {
            check,
            modules,
            input,
            columns: input.visible().map(|(slot, field)| (&*field.name, slot)).collect(),
            declares,
            arena: Arena::default(),
            frame: Frame {
                tree,
                text,
                at,
                module: None,
                imports: &modules.imports,
                bindings: Bindings::default(),
            },
            output: EmittedColumns::new(input, declares),
            calls: Calls::default(),
            grouping: None,
            windowing: None,
            qualifiers: None,
        }
    }

    /// Adds a lowered expression to the arena.
    pub fn add(&mut self, expr: Expr, ty: Type) -> Typed {
        Typed { id: self.arena.push(expr), ty }
    }

    pub fn literal(&mut self, value: impl Into<Value>) -> Typed {
        let value = value.into();
        let ty = value.ty();
        self.add(Expr::Literal(value), ty)
    }

    /// The stand-in for an expression that has an error.
    pub fn unknown(&mut self) -> Typed {
        self.add(Expr::Literal(Value::Null), Type::Any)
    }

    /// Brings a local name into scope, as a new `Local`.
    pub fn bind(&mut self, name: &'c syntax::Name, ty: Type, role: Role) -> Local {
        let local = Local(self.arena.locals);
        self.arena.locals += 1;
        self.frame.bindings.push(name, Binding { local, ty, role, span: name.span });
        self.mention(name.span, Meaning::Local { defined: self.at(name.span) }, ty);
        local
    }

    /// The location of `span`, in the text being checked.
    pub fn at(&self, span: Span) -> Loc {
        self.frame.at.within(span)
    }

    /// The text of `span`, if it is short enough for a message.
    pub fn quote(&self, span: Span) -> Option<&'c str> {
        Some(&self.frame.text[span.range()]).filter(|text| text.len() <= 60 && !text.contains(['\n', '\r']))
    }

    pub fn error(&self, code: Code, span: Span, message: impl Into<String>) -> Diagnostic<Loc> {
        Diagnostic::new(code, self.at(span), message)
    }

    pub fn report(&mut self, diagnostic: Diagnostic<Loc>) {
        self.check.report.diagnostics.extend(self.calls.in_context(diagnostic));
    }

    /// Reports `diagnostic` in place of a value.
    pub fn fail(&mut self, diagnostic: Diagnostic<Loc>) -> Typed {
        self.report(diagnostic);
        self.unknown()
    }

    pub fn need(&mut self, need: Need, span: Span) {
        if !self.calls.is_precheck() {
            self.check.report.needs.push((need, self.at(span)));
        }
    }

    /// Records what a name resolved to. A module's names are recorded once, when it is loaded, and not for each call.
    pub fn mention(&mut self, span: Span, meaning: Meaning, ty: Type) {
        if self.frame.module.is_none() || self.calls.is_precheck() {
            self.check.report.mentions.push(Mention { at: self.at(span), meaning, ty });
        }
    }
}

/// As in "an int".
pub(super) fn a(ty: Type) -> String {
    match ty {
        Type::Null => "null".to_owned(),
        Type::Any => "a value of any type".to_owned(),
        Type::Bytes => "bytes".to_owned(),
        Type::Int | Type::Array(_) => format!("an {ty}"),
        _ => format!("a {ty}"),
    }
}

/// Whether a value of type `found` may stand where a `wanted` is needed.
pub(super) fn fits(found: Type, wanted: Type) -> bool {
    found == wanted || matches!(found, Type::Any | Type::Null)
}
