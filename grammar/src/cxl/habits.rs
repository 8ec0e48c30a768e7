//! Recognises SQL, Python and C in text that does not parse, and gives the CXL for it.
//!
//! Only errors come here, so a column may still be called `AND` or `between`.

use std::ops::Range;

use super::token::{KEYWORDS, Token, TokenKind};
use super::{Error, Goal};
use crate::Span;

/// How many tokens on either side of an error are looked at. It keeps a text of many errors from taking quadratic time.
const REACH: usize = 256;

/// A text and its tokens. Positions below are indexes of tokens.
pub struct Habits<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token],
    pub goal: Goal,
}

impl<'a> Habits<'a> {
    /// The error for the unexpected token at `index`, if it belongs to a construct of another language.
    pub fn explain(&self, index: usize) -> Option<Error> {
        let (found, before) = (*self.tokens.get(index)?, index.checked_sub(1)?);
        let follows_value = self.tokens[before].kind.ends_expression();
        match found.kind {
            _ if self.is(before, "case") && !found.starts_line => self.case(before),
            TokenKind::Assign if follows_value => Some(self.assignment(index)),
            TokenKind::If if follows_value && !found.starts_line => self.trailing_if(index),
            TokenKind::Comma => self.bracketed_list(index),
            _ if follows_value => self
                .null_test(index)
                .or_else(|| self.between(index))
                // A word that starts an operand or a line is taken for a name, and the next token is the surprise.
                .or_else(|| self.word(before).filter(|_| !found.starts_line))
                .or_else(|| self.word(index))
                .or_else(|| self.word(index + 1).filter(|_| found.kind == TokenKind::Not)),
            _ => None,
        }
    }

    /// Improves the lexer's errors for `?` and `||`, whose meaning depends on their neighbours.
    pub fn explain_symbols(&self, errors: &mut [Error]) {
        for error in errors {
            let Ok(index) = self.tokens.binary_search_by_key(&error.span, |token| token.span) else {
                continue;
            };
            let better = match self.written(index) {
                "?" => self.ternary(index),
                "||" if self.joins_text(index) => Some(
                    self.error(index, "CXL has no `||`, and joins text with `+`").suggest(error.span, "+"),
                ),
                _ => None,
            };
            better.into_iter().for_each(|better| *error = better);
        }
    }

    /// A keyword in capitals, or `elif`.
    fn word(&self, index: usize) -> Option<Error> {
        let token = self.tokens.get(index).filter(|token| token.kind == TokenKind::Name)?;
        let written = self.written(index);
        let error = self.error(index, format!("CXL has no `{written}`"));
        if ["elif", "elsif", "elseif"].iter().any(|word| self.is(index, word)) {
            return Some(error.suggest(token.span, "else if"));
        }
        let words = ["and", "or", "not", "in", "if", "then", "else", "match", "emit", "let", "filter"];
        let ours = words.into_iter().find(|word| self.is(index, word) && *word != written)?;
        Some(
            Error { message: format!("CXL has no `{written}`: keywords are in small letters"), ..error }
                .fix(ours),
        )
    }

    /// `IS NULL`, `is not None` and their like.
    fn null_test(&self, index: usize) -> Option<Error> {
        let negated = self.is(index + 1, "not");
        let last = index + 1 + usize::from(negated);
        let ours = if negated { "is not null" } else { "is null" };
        (self.is(index, "is") && (self.is(last, "null") || self.is(last, "none"))).then_some(())?;
        let span = self.span(index..last + 1);
        let written = &self.text[span.range()];
        (written != ours).then(|| Error::new(span, format!("CXL has no `{written}`")).fix(ours))
    }

    /// `=` as a comparison, or as a statement of its own.
    fn assignment(&self, index: usize) -> Error {
        let start = self.start(index, |_| false);
        let opener = start.checked_sub(1).map(|opener| self.tokens[opener].kind);
        let starts_statement =
            opener.is_none_or(|kind| kind == TokenKind::OpenBlock || kind.ends_expression());
        if starts_statement && self.goal == Goal::Statements && self.is_path(start..index) {
            let written =
                self.cxl(start..index) + " = " + &self.cxl(index + 1..self.end(index + 1, |_| false));
            let insertion = Span { end: self.tokens[start].span.start, ..self.tokens[start].span };
            return self.error(index, "an assignment starts with `emit` or `let`").suggest(insertion, "emit ").help(
                format!("to set a column, write `emit {written}`; to name a value, `let {written}`; to compare, `==`"),
            );
        }
        let mut earlier =
            self.tokens[index.saturating_sub(REACH)..index].iter().rev().map(|token| token.kind);
        let clause = earlier.find(|kind| {
            kind.starts_statement() || matches!(kind, TokenKind::If | TokenKind::Then | TokenKind::Else)
        });
        let is_condition = matches!(clause, Some(TokenKind::If | TokenKind::Filter))
            || (clause.is_none() && self.goal == Goal::Expression);
        self.error(index, "`=` does not compare").fix("==").certain_if(is_condition)
    }

    /// `x in (a, b)`, found at the first comma.
    fn bracketed_list(&self, index: usize) -> Option<Error> {
        let open = self.start(index, |_| false).checked_sub(1)?;
        let is_list = self.written(open) == "(" && self.tokens[open.checked_sub(1)?].kind == TokenKind::In;
        let close = self.outermost(open + 1..self.tokens.len()).last().filter(|_| is_list)? + 1;
        (self.written(close) == ")").then(|| {
            let span = self.span(open..close + 1);
            let error = Error::new(span, "the list after `in` is an array, in square brackets");
            error.suggest(span, format!("[{}]", self.cxl(open + 1..close)))
        })
    }

    /// `x between a and b`, or `x not between a and b`.
    fn between(&self, index: usize) -> Option<Error> {
        let word = index + usize::from(self.is(index, "not"));
        self.is(word, "between").then_some(())?;
        let is_logical = |at| ["and", "or", "not", "if", "??"].iter().any(|word| self.is(at, word));
        let (start, and) = (self.start(index, is_logical), self.end(word + 1, is_logical));
        let end = self.is(and, "and").then(|| self.end(and + 1, is_logical))?;
        let [value, low, high] = [start..index, word + 1..and, and + 1..end].map(|part| self.cxl(part));
        let ours = match word == index {
            true => format!("{value} >= {low} and {value} <= {high}"),
            false => format!("({value} < {low} or {value} > {high})"),
        };
        Some(self.error(word, "CXL has no `between`").suggest(self.span(start..end), ours))
    }

    /// `a if c else b`.
    fn trailing_if(&self, index: usize) -> Option<Error> {
        let (start, otherwise) = (self.start(index, |_| false), self.end(index + 1, |_| false));
        let end = self.is(otherwise, "else").then(|| self.end(otherwise + 1, |_| false))?;
        let ours = self.choice([index + 1..otherwise, start..index, otherwise + 1..end]);
        Some(self.error(index, "`if` comes before its values").suggest(self.span(start..end), ours))
    }

    /// `c ? a : b`.
    fn ternary(&self, index: usize) -> Option<Error> {
        let (start, colon) = (self.start(index, |_| false), self.end(index + 1, |_| false));
        let end = (start < index && self.written(colon) == ":").then(|| self.end(colon + 1, |_| false))?;
        let ours = self.choice([start..index, index + 1..colon, colon + 1..end]);
        Some(self.error(index, "CXL has no `? :`").suggest(self.span(start..end), ours))
    }

    fn choice(&self, parts: [Range<usize>; 3]) -> String {
        let [test, value, otherwise] = parts.map(|part| self.cxl(part));
        format!("if {test} then {value} else {otherwise}")
    }

    /// `CASE WHEN c THEN a ELSE b END`, or `CASE x WHEN v THEN a END`.
    fn case(&self, start: usize) -> Option<Error> {
        let is_word =
            |&at: &usize| ["when", "then", "else", "end", "case"].iter().any(|word| self.is(at, word));
        let mut words: Vec<_> = self.outermost(start + 1..self.tokens.len()).filter(is_word).collect();
        let first = *words.first().filter(|&&first| self.is(first, "when"))?;
        let error = self.error(start, "CXL has no `CASE`");
        let Some(last) = words
            .iter()
            .position(|&at| self.is(at, "end") || self.is(at, "case"))
            .filter(|&last| self.is(words[last], "end"))
        else {
            return Some(error.help("write `if TEST then A else B`"));
        };
        words.truncate(last + 1);
        let subject = if first > start + 1 { self.cxl(start + 1..first) + " == " } else { String::new() };
        let clause = |pair: &[usize]| match self.cxl(pair[0] + 1..pair[1]) {
            part if pair[0] == first => format!("if {subject}{part}"),
            part if self.is(pair[0], "when") => format!("else if {subject}{part}"),
            part => format!("{} {part}", self.written(pair[0]).to_lowercase()),
        };
        let ours = words.windows(2).map(clause).collect::<Vec<_>>().join(" ");
        Some(error.suggest(self.span(start..words[last] + 1), ours))
    }

    /// Whether the `||` at `index` is one of a chain in which an operand is a string literal, and so no test.
    fn joins_text(&self, index: usize) -> bool {
        let is_logical = |at| ["and", "or", "&&", "if"].iter().any(|word| self.is(at, word));
        let chain = self.start(index, is_logical)..self.end(index, is_logical);
        let is_edge = |at: usize| !chain.contains(&at) || self.written(at) == "||";
        self.outermost(chain.clone()).any(|at| {
            self.tokens[at].kind == TokenKind::String
                && at.checked_sub(1).is_none_or(is_edge)
                && is_edge(at + 1)
        })
    }

    /// Where the expression that ends before `index` starts. It also starts after a token that `stops` it.
    fn start(&self, index: usize, stops: impl Fn(usize) -> bool) -> usize {
        let (floor, mut depth) = (index.saturating_sub(REACH), 0);
        let boundary = (floor..index).rev().find(|&at| {
            let is_outside = depth == 0 && (self.separates(at) || stops(at) || self.starts_anew(at + 1));
            depth -= nesting(self.tokens[at].kind);
            is_outside || depth < 0
        });
        boundary.map_or(floor, |at| at + 1)
    }

    /// Where the expression that starts at `index` ends. It also ends before a token that `stops` it.
    fn end(&self, index: usize, stops: impl Fn(usize) -> bool) -> usize {
        let is_own =
            |&at: &usize| !self.separates(at) && !stops(at) && (at == index || !self.starts_anew(at));
        self.outermost(index..self.tokens.len()).take_while(is_own).last().map_or(index, |last| last + 1)
    }

    /// The tokens of `range` that lie in no brackets of its own, up to the end of those around it or of the statement.
    fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let depths = range.take(REACH).scan(0, |depth, at| {
            let (before, kind) = (*depth, self.tokens[at].kind);
            *depth += nesting(kind);
            (*depth >= 0 && !kind.starts_statement()).then_some((at, before.min(*depth)))
        });
        depths.filter(|&(_, depth)| depth == 0).map(|(at, _)| at)
    }

    /// Whether the token stands between expressions, and is part of none.
    fn separates(&self, at: usize) -> bool {
        use TokenKind::{Arrow, Assign, Colon, Comma, Else, Then};
        let kind = self.tokens[at].kind;
        let defines =
            |offset| at.checked_sub(offset).is_some_and(|at| matches!(self.written(at), "emit" | "let"));
        kind.starts_statement()
            || matches!(kind, Arrow | Colon | Comma | Then | Else)
            || (kind == Assign && (defines(2) || defines(4) && self.written(at - 2) == "."))
    }

    /// Whether a line break before the token ends the expression before it.
    fn starts_anew(&self, at: usize) -> bool {
        let Some((before, token)) = at.checked_sub(1).zip(self.tokens.get(at)) else { return false };
        let is_foreign = self.tokens[before].kind == TokenKind::Invalid || token.kind == TokenKind::Invalid;
        token.starts_line && token.kind.is_atom() && self.tokens[before].kind.ends_expression() && !is_foreign
    }

    fn is_path(&self, range: Range<usize>) -> bool {
        use TokenKind::{Dot, Name, Namespace, QuotedName};
        let kinds: Vec<_> = self.tokens[range].iter().map(|token| token.kind).collect();
        matches!(kinds[..], [Name | QuotedName] | [Namespace, Dot, Name])
    }

    /// The tokens on one line, with the words and symbols of other languages translated.
    fn cxl(&self, range: Range<usize>) -> String {
        let mut text = String::new();
        for at in range.clone() {
            let is_apart = at > range.start && self.tokens[at - 1].span.end < self.tokens[at].span.start;
            let is_member = at > 0 && self.tokens[at - 1].kind == TokenKind::Dot;
            let keywords = KEYWORDS.iter().filter(|(_, kind)| !kind.starts_statement());
            let mut words = keywords.map(|(word, _)| *word).chain(["is"]);
            let ours = match self.written(at) {
                "=" => "==",
                "<>" => "!=",
                "&&" => "and",
                "None" => "null",
                written => words.find(|word| !is_member && self.is(at, word)).unwrap_or(written),
            };
            text.extend([if is_apart { " " } else { "" }, ours]);
        }
        text
    }

    /// The token's text, which is empty beyond the end.
    fn written(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| &self.text[token.span.range()])
    }

    fn is(&self, at: usize, word: &str) -> bool {
        self.written(at).eq_ignore_ascii_case(word)
    }

    fn span(&self, range: Range<usize>) -> Span {
        self.tokens[range.start].span.to(self.tokens[range.end - 1].span)
    }

    fn error(&self, at: usize, message: impl Into<String>) -> Error {
        Error::new(self.tokens[at].span, message)
    }
}

/// What the token adds to the depth of brackets.
fn nesting(kind: TokenKind) -> i32 {
    match kind {
        TokenKind::OpenParen | TokenKind::OpenBracket | TokenKind::OpenBrace | TokenKind::OpenBlock => 1,
        TokenKind::CloseParen | TokenKind::CloseBracket | TokenKind::CloseBrace => -1,
        _ => 0,
    }
}
