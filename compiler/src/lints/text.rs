//! One CXL text, and the words in which a lint speaks of its parts.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, TokenKind};

use super::Node;
use crate::cxl::as_receiver;
use crate::db;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Facts, Term, TypedText};

/// A CXL text of a node, with the members of modules that it uses.
pub struct Text<'a> {
    pub typed: &'a TypedText,
    pub node: &'a Node<'a>,
}

impl std::ops::Deref for Text<'_> {
    type Target = TypedText;

    fn deref(&self) -> &TypedText {
        self.typed
    }
}

impl<'a> Text<'a> {
    /// The scalar or the module in which `term` is written.
    fn home(&self, term: Term<'_>) -> &'a Loc {
        term.info().instance.map_or(&self.typed.at, |instance| &self.typed.instances[instance as usize])
    }

    /// The location of `span`, in the text that has `term`.
    pub fn within(&self, term: Term<'_>, span: Span) -> Loc {
        self.home(term).within(span)
    }

    pub fn loc(&self, term: Term<'_>) -> Loc {
        self.within(term, term.span())
    }

    /// What is written at `span`, in the text that has `term`.
    pub fn slice(&self, term: Term<'_>, span: Span) -> &'a str {
        let db = self.node.db;
        match self.home(term) {
            Loc::Text { file, .. } => &db::text(db, db.file(file)).source.text[span.range()],
            _ => &self.typed.text[span.range()],
        }
    }

    /// `term` as it is written, without any parentheses around it.
    pub fn source(&self, term: Term<'_>) -> &'a str {
        self.slice(term, term.span())
    }

    /// `term` as it must be written before a `.` or beside an operator.
    pub fn receiver(&self, term: Term<'_>) -> String {
        as_receiver(self.source(term))
    }

    /// What a message calls `term`.
    pub fn describe(&self, term: Term<'_>) -> String {
        match self.source(term) {
            text if text.len() > 60 || text.contains(['\n', '\r']) => "this value".to_owned(),
            text if text.contains('`') => text.to_owned(),
            text => format!("`{text}`"),
        }
    }

    /// The tokens of `term`, by which two ways to lay it out are equal. `None` if a placeholder has filled a part.
    pub fn spelling(&self, term: Term<'_>) -> Option<Vec<&'a str>> {
        let (source, whole) = (self.source(term), self.loc(term));
        let is_inside = |filled: &Loc| {
            matches!(*filled, Loc::Item { inner: Some(own), .. }
                if own.start <= term.span().end && term.span().start <= own.end && whole.within(own) == *filled)
        };
        (!self.node.placeholders.iter().any(is_inside))
            .then(|| syntax::tokens(source).0.iter().map(|token| &source[token.span.range()]).collect())
    }

    /// The location of the method's name in `call`.
    pub fn method_name(&self, call: Term<'_>) -> Loc {
        let start = call.step().map_or(call.span().start, |(receiver, _)| receiver.outer_span().end);
        let tokens = syntax::tokens(self.slice(call, Span { start, ..call.span() })).0;
        let name = tokens.iter().find(|token| token.kind == TokenKind::Name).map(|token| token.span);
        self.within(
            call,
            name.map_or(call.span(), |name| Span { start: start + name.start, end: start + name.end }),
        )
    }

    /// A warning that points at `term`.
    pub fn warn(&self, code: Code, term: Term<'_>, message: impl Into<String>) -> Diagnostic<Loc> {
        Diagnostic::new(code, self.loc(term), message)
    }

    /// The place just after `term`.
    pub fn after(&self, term: Term<'_>) -> Loc {
        self.within(term, Span { start: term.span().end, ..term.span() })
    }

    /// The place just before `term`.
    pub fn before(&self, term: Term<'_>) -> Loc {
        self.within(term, Span { end: term.span().start, ..term.span() })
    }
}

impl Diagnostic<Loc> {
    /// Proposes `text` in place of what the warning points at. `advice` leads up to it, as in "write".
    pub(super) fn rewrite(self, advice: &str, text: impl Into<String>) -> Self {
        let at = self.labels[0].at.clone();
        self.rewrite_at(advice, at, text)
    }

    /// Proposes `text` in place of `at`. Text of several lines is only shown, as it would need YAML's indentation.
    pub(super) fn rewrite_at(self, advice: &str, at: Loc, text: impl Into<String>) -> Self {
        let text = text.into();
        match text.contains(['\n', '\r']) {
            true => {
                self.help(format!("{advice} `{}`", text.split_whitespace().collect::<Vec<_>>().join(" ")))
            }
            false => self.suggest(format!("{advice} `{text}`"), at, text),
        }
    }

    /// Points at the place from which a value with these `facts` has its null.
    pub(super) fn null_origin(self, facts: &Facts) -> Self {
        facts.null_origin().into_iter().fold(self, |diagnostic, origin| {
            diagnostic.label(origin.loc(), format!("null when {}", origin.cause))
        })
    }
}
