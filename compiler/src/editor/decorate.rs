//! What an editor shows of a whole file: colours, type hints and an outline.

use std::path::Path;

use clinker_grammar::Span;
use clinker_grammar::cxl::{self, TokenKind};
use clinker_plan::Type;

use super::index::{Occurrence, Symbol};
use super::view::{View, written};
use super::{SymbolClass, Workspace};
use crate::diagnostic::FileSpan;

/// A semantic token: a span to colour.
pub struct Token {
    pub span: Span,
    pub kind: SymbolClass,
    pub defines: bool,
}

/// One symbol of a file's outline.
pub struct Outline {
    pub name: String,
    pub detail: String,
    pub kind: SymbolClass,
    pub whole: Span,
    pub name_at: Span,
}

impl Workspace {
    /// The tokens of the file's CXL, in order and not overlapping.
    pub fn tokens(&mut self, path: &Path) -> Option<Vec<Token>> {
        let view = self.view(path)?;
        let names = view.occurrences().iter().filter(|each| each.in_cxl);
        let mut tokens: Vec<_> = names
            .map(|each| Token { span: each.at.span, kind: view.kind_of(each), defines: each.defines })
            .collect();
        let mut locator = view.locator();
        for program in view.programs() {
            tokens.extend(lexical(&program.text).into_iter().filter_map(|(span, kind)| {
                Some(Token {
                    span: locator.locate(None, &program.at.within(span))?.span,
                    kind,
                    defines: false,
                })
            }));
        }
        tokens.sort_by_key(|token| token.span.start);
        tokens.retain(|token| token.span.start < token.span.end);
        tokens.dedup_by(|later, earlier| later.span.start < earlier.span.end);
        Some(tokens)
    }

    /// The type of each `let` and emitted column within `span`, and the offset after its name.
    pub fn type_hints(&mut self, path: &Path, span: Span) -> Option<Vec<(u32, String)>> {
        let named = self.view(path)?.occurrences().iter().filter(|each| each.defines && each.in_cxl);
        let hints = named
            .filter(|each| !is_function(&each.at) && (span.start..=span.end).contains(&each.at.span.end));
        let hints = hints.filter_map(|each| {
            Some((each.at.span.end, each.facts.type_name(each.ty.filter(|ty| *ty != Type::Any)?)))
        });
        let mut hints: Vec<_> = hints.collect();
        hints.dedup_by_key(|(offset, _)| *offset);
        Some(hints)
    }

    /// Each node with what it defines, or what another file defines.
    pub fn outline(&mut self, path: &Path) -> Option<Vec<(Outline, Vec<Outline>)>> {
        let view = self.view(path)?;
        let mut defined: Vec<_> = view.occurrences().iter().filter(|each| each.defines).collect();
        defined.retain(|each| {
            view.kind_of(each) != SymbolClass::Parameter && !written(&each.at).trim().is_empty()
        });
        defined.dedup_by_key(|each| each.at.span);
        let (nodes, others): (Vec<_>, Vec<_>) =
            defined.into_iter().partition(|each| matches!(each.symbol, Symbol::Node(_)));
        let mut outline: Vec<_> = nodes.into_iter().map(|node| (view.outline_of(node), Vec::new())).collect();
        let mut loose = Vec::new();
        for symbol in others.into_iter().map(|each| view.outline_of(each)) {
            let earlier = outline.partition_point(|(node, _)| node.whole.start <= symbol.whole.start);
            match outline[..earlier].last_mut().filter(|(node, _)| symbol.whole.end <= node.whole.end) {
                Some((_, children)) => children.push(symbol),
                None => loose.push((symbol, Vec::new())),
            }
        }
        loose.append(&mut outline);
        Some(loose)
    }
}

impl View<'_> {
    pub(super) fn kind_of(self, occurrence: &Occurrence) -> SymbolClass {
        match &occurrence.symbol {
            Symbol::Node(_) => SymbolClass::Node,
            Symbol::Port(..) => SymbolClass::Port,
            Symbol::Column(_) | Symbol::Emitted(_) => SymbolClass::Column,
            Symbol::Local(at) if at.file.text[..at.span.start as usize].trim_end().ends_with("let") => {
                SymbolClass::Variable
            }
            Symbol::Local(_) => SymbolClass::Parameter,
            Symbol::Member(at) if is_function(at) => SymbolClass::Function,
            Symbol::Member(_) | Symbol::Variable { .. } => SymbolClass::Variable,
            Symbol::Call(_) => SymbolClass::Function,
            Symbol::File(_) => SymbolClass::Module,
            Symbol::Step { method: Some(_), .. } => SymbolClass::Method,
            Symbol::Step { method: None, .. } => SymbolClass::Key,
        }
    }

    fn outline_of(self, occurrence: &Occurrence) -> Outline {
        let (name_at, kind) = (occurrence.at.span, self.kind_of(occurrence));
        let column = |name| Some(self.output_column(occurrence.node?, name)?.ty);
        let ty = occurrence.ty.or_else(|| occurrence.symbol.column().and_then(|name| column(name)));
        let (name, detail, whole) = match &occurrence.symbol {
            Symbol::Node(node) => {
                let vertex = &self.graph[*node];
                let whole = self.item_of(vertex).map_or(name_at, |item| self.span_of_item(item).to(name_at));
                (&*vertex.name, Some(vertex.kind.name()), whole)
            }
            symbol => {
                (symbol.column().map_or(written(&occurrence.at), |name| name), ty.map(Type::name), name_at)
            }
        };
        let name = Some(name).filter(|name| !name.trim().is_empty()).unwrap_or(written(&occurrence.at));
        Outline { name: name.to_owned(), detail: detail.unwrap_or_default().to_owned(), kind, whole, name_at }
    }
}

fn is_function(defined: &FileSpan) -> bool {
    defined.file.text[defined.span.end as usize..].trim_start().starts_with('(')
}

/// What the lexer alone can tell.
fn lexical(text: &str) -> Vec<(Span, SymbolClass)> {
    let mut found: Vec<_> =
        cxl::comments(text).into_iter().map(|span| (span, SymbolClass::Comment)).collect();
    let tokens = cxl::tokens(text).0;
    for (index, token) in tokens.iter().enumerate() {
        let is_null_test = &text[token.span.range()] == "is"
            && tokens
                .get(index + 1)
                .is_some_and(|next| matches!(next.kind, TokenKind::Null | TokenKind::Not));
        let kind = match token.kind {
            TokenKind::String => SymbolClass::Text,
            TokenKind::Int | TokenKind::Float | TokenKind::Decimal | TokenKind::Date => SymbolClass::Number,
            TokenKind::Namespace => SymbolClass::Module,
            kind if kind.is_keyword() || is_null_test => SymbolClass::Keyword,
            _ if text[token.span.range()]
                .starts_with(['+', '-', '*', '/', '%', '=', '!', '<', '>', '?', '|']) =>
            {
                SymbolClass::Operator
            }
            _ => continue,
        };
        found.push((token.span, kind));
    }
    found
}
