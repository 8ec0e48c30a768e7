//! `${NAME}`, `${NAME:-text}` and `$$` within one scalar.

use std::collections::BTreeMap;

use clinker_grammar::Span;
use clinker_grammar::cxl::Quoting;
use clinker_plan::Deferred;
use clinker_plan::container::Sources;
use clinker_plan::deferred::{Piece, placeholder};

/// A scalar that has placeholders, both filled in and left for the run.
#[derive(Debug, Default)]
pub struct Substituted {
    /// With each value as it is.
    pub text: String,
    /// With each value escaped for the CXL string that it stands in.
    pub cxl: String,
    quoting: Quoting,
    /// With each value a piece of its own, to be escaped once the engine is known.
    pub sql: Deferred,
    pub deferred: Deferred,
    pub placeholders: Vec<Placeholder>,
}

/// One placeholder in a scalar, and what became of it.
#[derive(Debug)]
pub struct Placeholder {
    /// Empty for `$$`.
    pub name: String,
    /// In the scalar as written, and in `cxl`.
    pub written: Span,
    pub filled: Span,
    pub state: PlaceholderState,
}

/// Whether a placeholder was filled in, and with what.
#[derive(Debug, PartialEq, Eq)]
pub enum PlaceholderState {
    /// With the variable's value.
    Set(String),
    /// With the default that stood in.
    Defaulted(String),
    /// `$$`.
    Dollar,
    Unset,
    BadName,
    /// It has no value, for a reason that has been reported.
    Hidden,
}

impl Substituted {
    /// Whether `written` could have a placeholder.
    pub fn may_apply_to(written: &str) -> bool {
        written.contains("${") || written.contains("$$")
    }

    /// `None` if `written` has no placeholder.
    pub fn new(written: &str, environment: &BTreeMap<String, String>) -> Option<Self> {
        let mut found = None::<Self>;
        let (mut copied, mut searched) = (0, 0);
        let last_brace = written.rfind('}').unwrap_or(0);
        while let Some(start) = written[searched..].find('$').map(|at| searched + at) {
            searched = start + 1;
            let Some((length, name, default)) = placeholder(&written[start..], start < last_brace) else {
                continue;
            };
            let this = found.get_or_insert_with(Self::default);
            this.push_text(&written[copied..start]);
            let filled_start = this.cxl.len();
            let state = this.push_variable(name, default, environment);
            (copied, searched) = (start + length, start + length);
            let (written, filled) = (Span::new(start, copied), Span::new(filled_start, this.cxl.len()));
            this.placeholders.push(Placeholder { name: name.to_owned(), written, filled, state });
        }
        found.as_mut()?.push_text(&written[copied..]);
        found
    }

    pub(super) fn of_job(text: Option<Deferred>) -> Self {
        let hidden = Placeholder {
            name: String::new(),
            written: Span::default(),
            filled: Span::default(),
            state: PlaceholderState::Hidden,
        };
        let (placeholders, deferred) =
            text.map_or((vec![hidden], Deferred::default()), |text| (Vec::new(), text));
        Self { text: deferred.to_string(), sql: deferred.clone(), deferred, placeholders, ..Self::default() }
    }

    fn push_text(&mut self, text: &str) {
        self.text.push_str(text);
        self.quoting.push_source(text, &mut self.cxl);
        self.sql.0.push(Piece::Text(text.to_owned()));
        match self.deferred.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.deferred.0.push(Piece::Text(text.to_owned())),
        }
    }

    fn push_variable(
        &mut self,
        name: &str,
        default: Option<&str>,
        environment: &BTreeMap<String, String>,
    ) -> PlaceholderState {
        if name.is_empty() {
            self.push_text("$");
            return PlaceholderState::Dollar;
        }
        self.deferred.0.push(Piece::Variable { name: name.to_owned(), default: default.map(str::to_owned) });
        let value = environment.get(name);
        match value.map(String::as_str).or(default) {
            _ if name.chars().any(char::is_lowercase) => PlaceholderState::BadName,
            Some(text) => {
                self.text.push_str(text);
                if environment.contains_key(Sources::VERBATIM) {
                    self.quoting.push_source(text, &mut self.cxl);
                    self.sql.0.push(Piece::Text(text.to_owned()));
                } else {
                    self.quoting.push_value(text, &mut self.cxl);
                    self.sql.0.push(Piece::Value(text.to_owned()));
                }
                value
                    .cloned()
                    .map_or_else(|| PlaceholderState::Defaulted(text.to_owned()), PlaceholderState::Set)
            }
            None => PlaceholderState::Unset,
        }
    }

    /// Whether every placeholder was filled in.
    pub fn is_complete(&self) -> bool {
        self.placeholders.iter().all(|placeholder| {
            matches!(
                placeholder.state,
                PlaceholderState::Set(_) | PlaceholderState::Defaulted(_) | PlaceholderState::Dollar
            )
        })
    }

    /// Where `span` of `cxl` was written. Any part of a value stands for its whole placeholder.
    pub fn as_written(&self, span: Span) -> Span {
        if let Some(whole) = self.placeholders.iter().find(|placeholder| placeholder.filled == span) {
            return whole.written;
        }
        let map = |offset: u32, is_end: bool| {
            let earlier = |placeholder: &Placeholder| placeholder.filled.start < offset + u32::from(!is_end);
            match self.placeholders[..self.placeholders.partition_point(earlier)].last() {
                Some(last) if offset < last.filled.end && !is_end => last.written.start,
                Some(last) => last.written.end + offset.saturating_sub(last.filled.end),
                None => offset,
            }
        };
        let start = map(span.start, false);
        Span { start, end: map(span.end, true).max(start) }
    }
}
