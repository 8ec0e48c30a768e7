//! Decides what line breaks mean, so that the parser need not see them.
//!
//! Most tokens cannot follow a complete expression, or always continue it. Only `(`, `[` and `-` can do either,
//! and which they do depends on the nearest open bracket.

use super::token::{Token, TokenKind};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Enclosure {
    Statements,
    Arms,
    /// Parentheses, brackets or a map.
    Brackets,
}

struct Level {
    enclosure: Enclosure,
    /// The `match`es and `emit each`es here whose `{` is yet to come.
    awaited: Vec<Enclosure>,
}

/// Sets each token's `detached`, and tells the `{` of a block from the `{` of a map.
pub fn mark(text: &str, tokens: &mut [Token]) {
    let level = |enclosure| Level { enclosure, awaited: Vec::new() };
    let (mut current, mut outer) = (level(Enclosure::Statements), Vec::new());
    let mut previous = TokenKind::Invalid;
    for index in 0..tokens.len() {
        let next = tokens.get(index + 1).map(|next| next.kind);
        let token = &mut tokens[index];
        token.detached = token.starts_line
            && match token.kind {
                TokenKind::OpenParen | TokenKind::OpenBracket => current.enclosure != Enclosure::Brackets,
                TokenKind::Minus => current.enclosure == Enclosure::Arms,
                _ => false,
            };
        let mut opened = None;
        match token.kind {
            TokenKind::Match => current.awaited.push(Enclosure::Arms),
            TokenKind::Name if previous == TokenKind::Emit && &text[token.span.range()] == "each" => {
                current.awaited.extend((next != Some(TokenKind::Assign)).then_some(Enclosure::Statements));
            }
            TokenKind::OpenBrace
                if !current.awaited.is_empty()
                    && (previous == TokenKind::Match || previous.ends_expression()) =>
            {
                token.kind = TokenKind::OpenBlock;
                opened = current.awaited.pop();
            }
            TokenKind::OpenParen | TokenKind::OpenBracket | TokenKind::OpenBrace => {
                opened = Some(Enclosure::Brackets)
            }
            TokenKind::CloseParen | TokenKind::CloseBracket | TokenKind::CloseBrace => {
                current = outer.pop().unwrap_or(current)
            }
            // A bracket left open does not spoil the statements after it.
            kind if kind.starts_statement() => {
                while current.enclosure != Enclosure::Statements {
                    current = outer.pop().expect("the outermost level holds statements");
                }
                current.awaited.clear();
            }
            _ => {}
        }
        if let Some(enclosure) = opened {
            outer.push(std::mem::replace(&mut current, level(enclosure)));
        }
        previous = token.kind;
    }
}
