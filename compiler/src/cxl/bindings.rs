//! The local names that are in scope.

use clinker_grammar::Span;
use clinker_grammar::cxl::Name;
use clinker_plan::Type;
use clinker_plan::expr::Local;
use foldhash::HashMap;

/// A local name: a `let`, a parameter, or the element of an iteration.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub local: Local,
    pub ty: Type,
    pub role: Role,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Let,
    Parameter,
    /// The element of a comprehension or an `emit each`.
    Element,
    ClosureParameter,
}

/// The local names in scope. A later binding shadows an earlier one of the same name.
#[derive(Default)]
pub(super) struct Bindings<'c> {
    /// The bindings of each name, the innermost last.
    by_name: HashMap<&'c str, Vec<Binding>>,
    order: Vec<&'c str>,
}

impl<'c> Bindings<'c> {
    pub fn push(&mut self, name: &'c Name, binding: Binding) {
        self.by_name.entry(&name.text).or_default().push(binding);
        self.order.push(&name.text);
    }

    /// The innermost binding of `name`. A quoted `it` has none, since it names a column.
    pub fn get(&self, name: &Name) -> Option<Binding> {
        self.by_name.get(&*name.text)?.last().copied().filter(|_| !(name.quoted && &*name.text == "it"))
    }

    pub fn names(&self) -> impl Iterator<Item = &'c str> {
        self.order.iter().copied()
    }

    /// Each name in scope, with its innermost binding.
    pub fn all(&self) -> impl Iterator<Item = (&'c str, Binding)> {
        self.names().filter_map(|name| Some((name, *self.by_name.get(name)?.last()?)))
    }

    /// What to give `close` at the end of a scope that starts here.
    pub fn mark(&self) -> usize {
        self.order.len()
    }

    /// Ends the scope of every name that was bound since `mark`.
    pub fn close(&mut self, mark: usize) {
        for name in self.order.drain(mark..) {
            self.by_name.get_mut(name).and_then(Vec::pop);
        }
    }
}
