//! Checks map literals and comprehensions.

use clinker_grammar::Span;
use clinker_grammar::cxl as syntax;
use clinker_plan::Type;
use clinker_plan::expr::{Expr, Key};
use foldhash::HashMap;

use super::bindings::Role;
use super::checker::{Checker, Typed, a};
use crate::diagnostic::Code;

impl<'c> Checker<'c, '_> {
    pub fn map(&mut self, entries: &'c [(syntax::Key, syntax::ExprId)]) -> Typed {
        let mut seen = HashMap::default();
        let lower = |(key, value): &'c (syntax::Key, syntax::ExprId)| {
            let key = match key {
                syntax::Key::Written(name) => self.written_key(name, &mut seen),
                syntax::Key::Computed(key) => self.computed_key(*key),
            };
            (key, self.expression(*value).id)
        };
        let entries = entries.iter().map(lower).collect();
        self.add(Expr::Map(entries), Type::MAP)
    }

    /// Checks a literal key of a map. `seen` has the earlier keys, as a sink would write them.
    fn written_key(&mut self, name: &'c syntax::Name, seen: &mut HashMap<&'c str, Span>) -> Key {
        let plain = name.text.strip_prefix('\\').unwrap_or(&name.text);
        if plain.len() < name.text.len() && !(plain.starts_with(['@', '\\']) || plain == "#text") {
            let diagnostic =
                self.error(Code::E202, name.span, format!("the key `{}` has a bad escape", name.text));
            self.report(
                diagnostic.help("a backslash at the start of a key must come before `@`, `\\` or `#text`"),
            );
        } else if let Some(first) = seen.insert(plain, name.span) {
            let diagnostic =
                self.error(Code::E202, name.span, format!("the map has the key `{plain}` twice"));
            self.report(diagnostic.label(self.at(first), "first here").help("keep one of them"));
        }
        Key::Written((*name.text).into())
    }

    fn computed_key(&mut self, key: syntax::ExprId) -> Key {
        let (typed, span) = (self.expression(key), self.frame.tree.span(key));
        if !matches!(typed.ty, Type::String | Type::Any) {
            let message =
                format!("a map's key must be a string, but {} is {}", self.describe(span), a(typed.ty));
            self.report(
                self.error(Code::E200, span, message).here(a(typed.ty)).help("call `.to_string()` on it"),
            );
        }
        Key::Computed(typed.id)
    }

    pub fn comprehension(
        &mut self,
        item: syntax::ExprId,
        binder: &'c syntax::Name,
        source: syntax::ExprId,
        condition: Option<syntax::ExprId>,
    ) -> Typed {
        let array = self.expression(source);
        self.require_array(source, array.ty, "a comprehension");
        let is_bound =
            self.frame.bindings.get(binder).is_some_and(|outer| outer.role != Role::ClosureParameter);
        let is_column =
            &*binder.text != "it" && self.frame.module.is_none() && self.columns.contains_key(&*binder.text);
        if is_bound || is_column {
            let other = if is_bound { "a binding" } else { "a column" };
            let message =
                format!("a comprehension cannot call its element `{}`: that is already {other}", binder.text);
            self.report(self.error(Code::E203, binder.span, message).help("choose another name"));
        }
        let scope = self.frame.bindings.mark();
        let binding = self.bind(binder, array.ty.element(), Role::Element);
        let condition = condition.map(|test| self.test(test, "the condition of a comprehension"));
        let item = self.expression(item).id;
        self.frame.bindings.close(scope);
        self.add(Expr::Comprehension { binding, source: array.id, condition, item }, Type::ARRAY)
    }
}
