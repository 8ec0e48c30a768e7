//! Lays out CXL in its one style. Only the space between tokens changes, and the quotes of a plain string.

use std::collections::HashSet;

use super::token::{Token, TokenKind};
use super::{Action, Expr, Statement, Step, Tree, tokens};

const INDENT: usize = 2;

/// `text` laid out in lines, each of which ends in LF. `tree` is its parse, and has no error. If `text` starts with blank
/// lines, so does the result, with one.
pub fn format(text: &str, tree: &Tree) -> String {
    let (roles, tokens) = (Roles::of(tree), tokens(text).0);
    let mut page = Page { text: String::new(), indent: 0, open: Vec::new() };
    let mut previous: Option<Token> = None;
    for &token in &tokens {
        let breaks =
            page.gap(&text[previous.map_or(0, |last| last.span.end as usize)..token.span.start as usize]);
        match previous {
            Some(last) if !breaks && !roles.top_level.contains(&token.span.start) => {
                page.text += roles.space(last, token, page.is_in_map());
            }
            _ => {
                let starts_part = roles.starts.contains(&token.span.start) || page.starts_item(previous);
                page.start_line(match page.open.last() {
                    Some(bracket) if closes(token.kind) => bracket.indent,
                    _ => page.inner_indent() + if starts_part { 0 } else { INDENT },
                });
            }
        }
        page.token(token.kind, &text[token.span.range()]);
        previous = Some(token);
    }
    page.gap(&text[previous.map_or(0, |last| last.span.end as usize)..]);
    let lines = page.text.trim_end_matches('\n');
    if lines.is_empty() { String::new() } else { format!("{lines}\n") }
}

/// `text`, which is one line, with only the spaces between its tokens laid out.
pub fn respace(text: &str, tree: &Tree) -> String {
    let (roles, tokens) = (Roles::of(tree), tokens(text).0);
    let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { return text.to_owned() };
    let (mut line, mut braces) = (text[..first.span.end as usize].to_owned(), Vec::new());
    for (&left, &right) in tokens.iter().zip(&tokens[1..]) {
        match left.kind {
            TokenKind::OpenBrace | TokenKind::OpenBlock => braces.push(left.kind),
            TokenKind::CloseBrace => drop(braces.pop()),
            _ => {}
        }
        line += roles.space(left, right, braces.last() == Some(&TokenKind::OpenBrace));
        line += &text[right.span.range()];
    }
    line + &text[last.span.end as usize..]
}

/// What only the tree can tell of some tokens, which are known by their offsets.
#[derive(Default)]
struct Roles {
    top_level: HashSet<u32>,
    /// The first tokens of all statements and arms.
    starts: HashSet<u32>,
    /// Each prefix `-`.
    prefixes: HashSet<u32>,
    /// The `[` of each index.
    indexes: HashSet<u32>,
    /// The names that are called or, after `fn`, declared.
    callees: HashSet<u32>,
}

impl Roles {
    fn of(tree: &Tree) -> Self {
        let top_level = tree.statements.iter().map(|statement| statement.span.start).collect();
        let mut roles = Self { top_level, ..Self::default() };
        roles.add_statements(&tree.statements);
        for (expr, span) in &tree.exprs {
            match expr {
                Expr::Negate(_) => drop(roles.prefixes.insert(span.start)),
                Expr::Call(name, _) => drop(roles.callees.insert(name.span.start)),
                Expr::Match(_, arms) => roles.starts.extend(arms.iter().map(|arm| arm.head.start)),
                Expr::Postfix(_, steps) => {
                    for step in steps {
                        match step {
                            Step::Method(name, ..) => roles.callees.insert(name.span.start),
                            Step::Index(_, span) => roles.indexes.insert(span.start),
                            Step::Field(_) => continue,
                        };
                    }
                }
                _ => {}
            }
        }
        roles
    }

    fn add_statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            self.starts.insert(statement.span.start);
            match &statement.action {
                Action::Each { body, .. } => self.add_statements(body),
                Action::Function { name, .. } => drop(self.callees.insert(name.span.start)),
                _ => {}
            }
        }
    }

    /// What stands between two tokens of a line. `is_in_map` is about the innermost brace.
    fn space(&self, left: Token, right: Token, is_in_map: bool) -> &'static str {
        use TokenKind::*;
        let touches = match (left.kind, right.kind) {
            (OpenParen | OpenBracket | Dot | OpenBrace, _)
            | (_, CloseParen | CloseBracket | Dot | Comma | Colon) => true,
            (Minus, _) => self.prefixes.contains(&left.span.start),
            (_, CloseBrace) => is_in_map,
            (_, OpenParen) => self.callees.contains(&left.span.start),
            (_, OpenBracket) => self.indexes.contains(&right.span.start),
            _ => false,
        };
        if touches { "" } else { " " }
    }
}

/// The lines so far.
struct Page {
    text: String,
    /// That of the last line with code.
    indent: usize,
    open: Vec<Bracket>,
}

/// A bracket that is open, and the indentation of the line that opened it.
struct Bracket {
    kind: TokenKind,
    indent: usize,
}

impl Page {
    /// Adds the comments and blank lines that stand between two tokens. Says whether a line ends there.
    fn gap(&mut self, gap: &str) -> bool {
        let gap = gap.replace("\r\n", "\n");
        let lines: Vec<&str> = gap.split(['\n', '\r']).map(|line| line.trim_matches([' ', '\t'])).collect();
        for (number, line) in lines.iter().enumerate() {
            let follows_code = number == 0 && !self.text.is_empty();
            match *line {
                "" if follows_code || number == lines.len() - 1 => {}
                "" if self.text.ends_with("\n\n") || self.text == "\n" => {}
                "" => self.text.push('\n'),
                comment => {
                    self.text += &" ".repeat(if follows_code { 1 } else { self.inner_indent() });
                    self.text += comment;
                    self.text.push('\n');
                }
            }
            if number == 0 && lines.len() > 1 {
                self.end_line();
            }
        }
        lines.len() > 1
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    fn start_line(&mut self, indent: usize) {
        self.end_line();
        self.text += &" ".repeat(indent);
        self.indent = indent;
    }

    fn token(&mut self, kind: TokenKind, spelling: &str) {
        use TokenKind::{OpenBlock, OpenBrace, OpenBracket, OpenParen};
        match kind {
            OpenParen | OpenBracket | OpenBrace | OpenBlock => {
                self.open.push(Bracket { kind, indent: self.indent })
            }
            _ if closes(kind) => drop(self.open.pop()),
            _ => {}
        }
        match spelling.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            Some(inside) if !inside.contains(['"', '\\']) => self.text.extend(["\"", inside, "\""]),
            _ => self.text += spelling,
        }
    }

    /// The indentation of a statement, an arm or an item that starts here.
    fn inner_indent(&self) -> usize {
        self.open.last().map_or(0, |bracket| bracket.indent + INDENT)
    }

    fn is_in_map(&self) -> bool {
        self.open.last().is_some_and(|bracket| bracket.kind == TokenKind::OpenBrace)
    }

    /// Whether an item of a list, a map or a pair of parentheses starts after the token `previous`.
    fn starts_item(&self, previous: Option<Token>) -> bool {
        self.open.last().zip(previous).is_some_and(|(bracket, previous)| {
            bracket.kind != TokenKind::OpenBlock && [bracket.kind, TokenKind::Comma].contains(&previous.kind)
        })
    }
}

fn closes(kind: TokenKind) -> bool {
    matches!(kind, TokenKind::CloseParen | TokenKind::CloseBracket | TokenKind::CloseBrace)
}
