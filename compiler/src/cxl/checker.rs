//! The state of one check, which resolves names, infers types and lowers in a single walk.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Tree};
use clinker_plan::expr::{Arena, Expr, ExprId, Local, Step};
use clinker_plan::{Schema, Slot, Type, Value};
use foldhash::{HashMap, HashMapExt};

use super::Text;
use super::bindings::{Binding, Bindings, Role};
use super::decimals::FloatConstants;
use super::flow::Flow;
use super::members::Calls;
use super::modules::{Import, ModuleId, Modules};
use super::operators::Operand;
use super::output::EmittedColumns;
use super::qualified::Qualifiers;
use super::summary::Grouping;
use super::window::Windowing;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::typed::{ExprInfo, TypedStatement, ValueInfo};
use crate::model::{
    Check, Facts, Form, Meaning, Mention, Narrowing, Need, Nullness, ScopedVariable, Term, Truth, ValueSet,
};

/// The type checker for one CXL text.
pub(super) struct Checker<'c, 'a> {
    pub check: &'c mut Check<'a>,
    pub modules: &'c Modules<'c>,
    pub input: &'c Schema,
    pub columns: HashMap<&'c str, Slot>,
    pub declares: &'c [ScopedVariable],
    pub arena: Arena,
    /// One for each expression of `arena`.
    pub infos: Vec<ExprInfo>,
    /// The statements so far, and how many blocks the next one stands in.
    pub written: Vec<TypedStatement>,
    pub depth: u32,
    pub flow: Flow,
    pub floats: FloatConstants<'c>,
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
    /// In a module, which of the checks of members this is.
    pub instance: Option<u32>,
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
        let Text { text, at, declares, facts, .. } = text;
        let mut columns = HashMap::with_capacity(input.fields.len());
        columns.extend(input.visible().map(|(slot, field)| (&*field.name, slot)));
        Self {
            check,
            modules,
            input,
            columns,
            declares,
            arena: Arena::default(),
            infos: Vec::new(),
            written: Vec::new(),
            depth: 0,
            flow: Flow::new(input, facts),
            floats: FloatConstants::default(),
            frame: Frame {
                tree,
                text,
                at,
                module: None,
                instance: None,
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
        let facts = self.facts_of(&expr);
        self.add_with(expr, ty, facts, Form::Plain)
    }

    /// Adds an expression whose facts do not follow from its operands alone.
    pub fn add_with(&mut self, expr: Expr, ty: Type, facts: Facts, form: Form) -> Typed {
        let value = ValueInfo { span: Span::default(), ty, facts: facts.typed(ty) };
        let (outer, instance) = (value.span, self.frame.instance);
        self.infos.push(ExprInfo { value, outer, form, prefixes: Box::default(), instance });
        Typed { id: self.arena.push(expr), ty }
    }

    /// Adds `first` followed by `steps`, each with the span that it ends in and the type that it gives.
    pub fn chain(&mut self, first: Typed, steps: Vec<(Step, Span, Type)>) -> Typed {
        if steps.is_empty() {
            return first;
        }
        let start = self.term(first.id).outer_span();
        let mut value = self.term(first.id).value().clone();
        let mut prefixes = Vec::with_capacity(steps.len() - 1);
        for (index, (step, end, ty)) in steps.iter().enumerate() {
            let facts = self.facts_after(&value, step, *end).typed(*ty);
            let earlier = std::mem::replace(&mut value, ValueInfo { span: start.to(*end), ty: *ty, facts });
            prefixes.extend((index > 0).then_some(earlier));
        }
        let steps = steps.into_iter().map(|(step, ..)| step).collect();
        let typed = self.add_with(Expr::Chain { first: first.id, steps }, value.ty, value.facts, Form::Plain);
        self.infos[typed.id.0 as usize].prefixes = prefixes.into();
        self.place(typed.id, value.span, value.span);
        typed
    }

    /// Says where an expression is written, without and with its parentheses.
    pub fn place(&mut self, id: ExprId, span: Span, outer: Span) {
        let info = &mut self.infos[id.0 as usize];
        (info.value.span, info.outer) = (span, outer);
    }

    pub fn term(&self, id: ExprId) -> Term<'_> {
        Term::new(&self.arena, &self.infos, id)
    }

    pub fn operand(&self, id: ExprId) -> Operand {
        (self.term(id).outer_span(), self.term(id).ty())
    }

    /// Adds a literal that the text does not have.
    pub fn literal(&mut self, value: impl Into<Value>) -> Typed {
        let value = value.into();
        let ty = value.ty();
        self.add(Expr::Literal(value), ty)
    }

    /// Adds the literal that is written at `span`.
    pub fn written_literal(&mut self, value: impl Into<Value>, span: Span) -> Typed {
        let (value, at): (Value, _) = (value.into(), self.frame.at);
        let fills_it = |filled: &Loc| {
            matches!(*filled, Loc::Item { inner: Some(own), .. }
                if own.start < span.end && span.start < own.end && at.within(own) == *filled)
        };
        let (facts, form) = match (self.check.placeholders.iter().any(fills_it), &value) {
            (true, Value::Null) => (Facts::default(), Form::Placeholder),
            (true, _) => (Facts::NEVER_NULL, Form::Placeholder),
            (false, Value::Null) => (
                Facts::new(self.maybe_null(span, "it is set to `null`"), Some(ValueSet::default())),
                Form::Literal,
            ),
            (false, _) => (Facts::new(Nullness::Never, ValueSet::new([value.clone()])), Form::Literal),
        };
        let ty = value.ty();
        self.add_with(Expr::Literal(value), ty, facts, form)
    }

    /// The nullness of a value that the expression at `span` makes null. `cause` follows "null when".
    pub fn maybe_null(&mut self, span: Span, cause: impl Into<String>) -> Nullness {
        self.check.maybe_null(self.frame.at.within(span), cause)
    }

    /// Narrows the names by what `condition` having this `truth` says of them.
    pub fn assume(&mut self, condition: ExprId, truth: Truth) {
        let narrowing = Narrowing::of(self.term(condition), truth);
        self.flow.assume(&narrowing);
    }

    /// The stand-in for an expression that has an error.
    pub fn unknown(&mut self) -> Typed {
        self.add(Expr::Literal(Value::Null), Type::Any)
    }

    /// Brings a local name of which only the type is known into scope, as a new `Local`.
    pub fn bind(&mut self, name: &'c syntax::Name, ty: Type, role: Role) -> Local {
        self.bind_with(name, ty, role, Facts::default(), None)
    }

    /// Brings a local name into scope. A `let` has a `value`.
    pub fn bind_with(
        &mut self,
        name: &'c syntax::Name,
        ty: Type,
        role: Role,
        facts: Facts,
        value: Option<ExprId>,
    ) -> Local {
        let local = Local(self.arena.locals);
        self.arena.locals += 1;
        self.frame.bindings.push(name, Binding { local, ty, role, span: name.span });
        self.mention_with(name.span, Meaning::Local { defined: self.at(name.span) }, ty, facts.clone());
        self.flow.bind(local, facts, value);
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
        self.mention_with(span, meaning, ty, Facts::default());
    }

    /// Records a name that has this `value`, and returns that.
    pub fn mention_value(&mut self, span: Span, meaning: Meaning, value: Typed) -> Typed {
        self.mention_with(span, meaning, value.ty, self.term(value.id).facts().clone());
        value
    }

    fn mention_with(&mut self, span: Span, meaning: Meaning, ty: Type, facts: Facts) {
        if self.frame.module.is_none() || self.calls.is_precheck() {
            self.check.report.mentions.push(Mention { at: self.at(span), meaning, ty, facts });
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
