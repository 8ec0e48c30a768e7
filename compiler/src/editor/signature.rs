//! The signature of the call that the cursor is in.

use std::path::Path;

use clinker_grammar::Span;
use clinker_grammar::cxl::{self, Action, Token, TokenKind};
use clinker_plan::{Builtin, Type};

use super::Workspace;
use super::hover::{describe_member, method_doc};
use super::index::Symbol;
use crate::diagnostic::{CURSOR, FileSpan};

/// The signature of a function, for signature help.
pub struct SignatureInfo {
    pub label: String,
    /// The text of each parameter within `label`.
    pub parameters: Vec<String>,
    pub active: usize,
    /// The documentation, in Markdown.
    pub doc: String,
}

impl Workspace {
    /// The signature of the call whose arguments hold `offset`.
    pub fn signature(&mut self, path: &Path, offset: u32) -> Option<SignatureInfo> {
        let (view, _) = self.view_with_cursor(path, offset, "")?;
        let program = view.programs().into_iter().find(|program| program.text.contains(CURSOR))?;
        let (tokens, _) = cxl::tokens(&program.text[..program.text.find(CURSOR)?]);
        let (name, argument) = open_call(&tokens)?;
        let at = view.locator().locate(None, &program.at.within(name))?;
        match view.occurrence_at(at.span.start).map(|found| (&found.symbol, found.ty)) {
            Some((Symbol::Member(defined), Some(ty))) => function(defined, ty, argument),
            Some((&Symbol::Step { method: Some(known), .. }, _)) => Some(method(known, argument)),
            Some((Symbol::Call(callable), _)) => Some(SignatureInfo {
                label: callable.to_string(),
                parameters: callable.parameters.iter().map(|&parameter| parameter.to_owned()).collect(),
                active: argument,
                doc: callable.doc.to_owned(),
            }),
            // The checker has not been here, for want of the input's columns.
            _ if program.text[..name.start as usize].ends_with('.') => {
                Builtin::named(&program.text[name.range()]).next().map(|known| method(known, argument))
            }
            _ => None,
        }
    }
}

/// The name of the innermost call that `tokens` leave open, and how many of its arguments they complete.
fn open_call(tokens: &[Token]) -> Option<(Span, usize)> {
    let mut open: Vec<Option<(Span, usize)>> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token.kind {
            TokenKind::OpenParen => {
                open.push(
                    tokens[..index]
                        .last()
                        .filter(|name| name.kind == TokenKind::Name)
                        .map(|name| (name.span, 0)),
                );
            }
            TokenKind::OpenBracket | TokenKind::OpenBrace | TokenKind::OpenBlock => open.push(None),
            TokenKind::CloseParen | TokenKind::CloseBracket | TokenKind::CloseBrace => drop(open.pop()),
            TokenKind::Comma => open.last_mut().into_iter().flatten().for_each(|(_, commas)| *commas += 1),
            kind if kind.starts_statement() => open.clear(),
            _ => {}
        }
    }
    open.into_iter().flatten().next_back()
}

fn method(method: Builtin, argument: usize) -> SignatureInfo {
    let (signature, label) = (method.signature(), method.signature().to_string());
    let call = label.rsplit_once(") -> ").and_then(|(call, _)| call.rsplit_once('('));
    let parameters = call.map_or("", |(_, list)| list).split(", ").take(signature.parameters.len());
    let parameters: Vec<_> = parameters.map(str::to_owned).collect();
    // The last may be repeated.
    let active =
        if signature.parameter(argument).is_some() { argument.min(parameters.len() - 1) } else { argument };
    SignatureInfo { label, parameters, active, doc: method_doc(method) }
}

fn function(defined: &FileSpan, ty: Type, active: usize) -> Option<SignatureInfo> {
    cxl::parse(&defined.file.text).statements.into_iter().find_map(|statement| match statement.action {
        Action::Function { name, parameters, .. } if name.span == defined.span => {
            let parameters: Vec<String> = parameters.into_iter().map(|name| name.text.into()).collect();
            let label = format!("{}({})", name.text, parameters.join(", "));
            Some(SignatureInfo { label, parameters, active, doc: describe_member(defined, ty) })
        }
        _ => None,
    })
}
