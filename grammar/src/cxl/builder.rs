//! The parser's state, and the small parsers that report what is missing and carry on.
//!
//! Once a construct has shown its first token it cannot fail: each further part is either there or reported. So
//! the parser never backtracks over its own effects, and half-typed text has a tree.

use chumsky::error::EmptyErr;
use chumsky::extra::{Full, SimpleState};
use chumsky::input::InputRef;
use chumsky::prelude::*;

use super::habits::Habits;
use super::token::{Token, TokenKind};
use super::{Error, Expr, ExprId, Goal, Name, Tree};
use crate::Span;

pub type Input<'a> = &'a [Token];
/// The parser's state: the builder of the tree.
pub type Extra<'a> = Full<EmptyErr, SimpleState<Builder<'a>>, ()>;
/// A parser of CXL tokens that gives a `T`.
pub type Rule<'a, T> = Boxed<'a, 'a, Input<'a>, T, Extra<'a>>;

/// The parser's state: the tree so far, and what error recovery needs.
pub struct Builder<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token],
    pub tree: Tree,
    /// The offset of the current statement's first error. Later errors in the statement are not reported.
    pub first_error: Option<u32>,
    /// The current nesting depth of expressions, and of blocks.
    depths: [usize; 2],
    goal: Goal,
}

impl<'a> Builder<'a> {
    pub fn new(text: &'a str, tokens: &'a [Token], errors: Vec<Error>, goal: Goal) -> Self {
        let tree = Tree { errors, ..Tree::default() };
        Self { text, tokens, tree, first_error: None, depths: [0; 2], goal }
    }

    pub fn text_of(&self, token: Token) -> &'a str {
        &self.text[token.span.range()]
    }

    /// The bytes of a range of tokens. An empty range is the end of the token before it.
    pub fn span(&self, tokens: SimpleSpan) -> Span {
        let end = self.tokens[..tokens.end].last().map_or(0, |last| last.span.end);
        Span {
            start: if tokens.start < tokens.end { self.tokens[tokens.start].span.start } else { end },
            end,
        }
    }

    pub fn add(&mut self, expr: Expr, span: Span) -> ExprId {
        self.tree.exprs.push((expr, span));
        ExprId(self.tree.exprs.len() as u32 - 1)
    }

    pub fn name(&self, token: Token) -> Name {
        let (text, quoted) = (self.text_of(token), token.kind == TokenKind::QuotedName);
        let text = match token.kind {
            TokenKind::QuotedName => text[1..text.len() - 1].replace("``", "`").into(),
            TokenKind::Namespace => text[1..].into(),
            _ => text.into(),
        };
        Name { text, span: token.span, quoted }
    }

    pub fn report(&mut self, error: Error) {
        if self.first_error.is_none() {
            self.first_error = Some(error.span.start);
            self.tree.errors.push(error);
        }
    }

    /// Reports that `what` should stand where token number `index` does.
    pub fn expected(&mut self, what: &str, index: usize) {
        let (before, found) = (self.tokens[..index].last().copied(), self.tokens.get(index).copied());
        let habits = Habits { text: self.text, tokens: self.tokens, goal: self.goal };
        let error = match (before, found) {
            (_, Some(Token { kind: TokenKind::Invalid, span, .. })) => {
                return self.first_error = Some(span.start);
            }
            _ if self.first_error.is_some() => return,
            _ if let Some(error) = habits.explain(index) => error,
            (Some(before), None | Some(Token { starts_line: true, .. })) => {
                Error::new(before.span, format!("expected {what} after `{}`", self.text_of(before)))
            }
            (_, Some(found)) => {
                let error =
                    Error::new(found.span, format!("expected {what}, found `{}`", self.text_of(found)));
                Error { help: self.advice(before, found), ..error }
            }
            (None, None) => Error::new(Span::default(), format!("expected {what}")),
        };
        self.report(error);
    }

    /// Help that says what the author probably meant by `found`.
    fn advice(&self, before: Option<Token>, found: Token) -> Option<String> {
        let (text, follows_value) =
            (self.text_of(found), before.is_some_and(|before| before.kind.ends_expression()));
        let help = match (before.map(|before| before.kind), found.kind) {
            (Some(TokenKind::Now), TokenKind::OpenParen) => {
                "`now` is a value, not a call: leave out the parentheses"
            }
            (_, TokenKind::Bar) => {
                "`|` stands only between the patterns of a `match`; either of two tests is `A or B`"
            }
            (_, TokenKind::Name) if follows_value && text.eq_ignore_ascii_case("is") => {
                "`is` goes only with `null` and `not null`; to compare, write `==`"
            }
            (_, TokenKind::Name) if follows_value && text.eq_ignore_ascii_case("like") => {
                "to test text, call `starts_with`, `ends_with`, `contains` or, with a regular expression, `matches`"
            }
            (Some(TokenKind::Name), TokenKind::Name) => {
                "a column with a space in its name goes in backticks: `` `Unit Price` ``"
            }
            (Some(TokenKind::Dot), TokenKind::Int) => {
                "to take an element, write `ARRAY[0]`; a fraction needs a digit before its point"
            }
            (_, TokenKind::Dot) if !follows_value => "a fraction needs a digit before its point: `0.5`",
            (Some(TokenKind::Name), TokenKind::Dot) | (Some(TokenKind::Dot), TokenKind::Star)
                if self.text[found.span.start as usize..].trim_start_matches('.').starts_with('*') =>
            {
                "`.*` stands only in `emit QUALIFIER.*`, in a combine; elsewhere name each column"
            }
            (Some(TokenKind::Name), TokenKind::Dot) => {
                "a name that holds a dot goes in backticks: `` `address.city` ``"
            }
            (_, kind) if kind.is_keyword() && !follows_value => {
                return Some(format!(
                    "`{text}` is a keyword; a column of that name is written `` `{text}` ``"
                ));
            }
            _ => return None,
        };
        Some(help.to_owned())
    }
}

pub fn token_if<'a>(
    test: impl Fn(Token) -> bool + Clone + 'a,
) -> impl Parser<'a, Input<'a>, Token, Extra<'a>> + Clone {
    any().filter(move |token: &Token| test(*token))
}

pub fn token<'a>(kind: TokenKind) -> impl Parser<'a, Input<'a>, Token, Extra<'a>> + Clone {
    token_if(move |token| token.kind == kind)
}

/// A token of this kind, unless a line break separates it from the expression before it.
pub fn attached<'a>(kind: TokenKind) -> impl Parser<'a, Input<'a>, Token, Extra<'a>> + Clone {
    token_if(move |token| token.kind == kind && !token.detached)
}

/// A contextual keyword: one of `words`, which are ordinary names elsewhere.
pub fn word<'a>(words: &'static [&str]) -> Rule<'a, Name> {
    let listed = move |name: &Name| words.contains(&&*name.text);
    named(|kind| matches!(kind, TokenKind::Name | TokenKind::Trace)).filter(listed).boxed()
}

/// Parses a token that `accepts` allows, as a name.
pub fn named<'a>(accepts: impl Fn(TokenKind) -> bool + Clone + 'a) -> Rule<'a, Name> {
    token_if(move |token| accepts(token.kind)).map_with(|token, extra| extra.state().0.name(token)).boxed()
}

/// Consumes nothing, reports that `what` is missing, and gives the span where it belongs.
pub fn missing<'a>(what: &'static str) -> Rule<'a, Span> {
    effect(empty(), move |builder, (), at| {
        builder.expected(what, at.start);
        builder.span(at)
    })
}

/// A required token. If it is absent, `what` is reported as missing.
pub fn expect<'a>(kind: TokenKind, what: &'static str) -> Rule<'a, ()> {
    token(kind).ignored().or(missing(what).ignored()).boxed()
}

/// A required name. A keyword in its place is reported, and then used as the name.
pub fn expect_name<'a>(accepts: fn(TokenKind) -> bool, what: &'static str) -> Rule<'a, Name> {
    let meant =
        |kind: TokenKind| kind.is_keyword() || matches!(kind, TokenKind::QuotedName | TokenKind::Invalid);
    let wrong = token_if(move |token| !token.starts_line && meant(token.kind));
    let wrong = effect(wrong, move |builder, token, at| {
        builder.expected(what, at.start);
        builder.name(token)
    });
    let gap = missing(what).map(|span| Name { text: "".into(), span, quoted: false });
    choice((named(accepts), wrong, gap)).boxed()
}

/// Unlike `map_with`, this runs `act` even where the output is ignored. The span counts tokens.
pub fn effect<'a, T: 'a, U: 'a>(
    parser: impl Parser<'a, Input<'a>, T, Extra<'a>> + 'a,
    act: impl Fn(&mut Builder<'a>, T, SimpleSpan) -> U + 'a,
) -> Rule<'a, U> {
    let act = move |output, extra: &mut chumsky::input::MapExtra<'a, '_, Input<'a>, Extra<'a>>, _: &mut _| {
        let at = extra.span();
        act(&mut extra.state().0, output, at)
    };
    parser.validate(act).boxed()
}

/// Puts what `parser` gives in the arena.
pub fn node<'a>(parser: impl Parser<'a, Input<'a>, Expr, Extra<'a>> + 'a) -> Rule<'a, ExprId> {
    effect(parser, |builder, expr, at| builder.add(expr, builder.span(at)))
}

#[derive(Clone, Copy)]
pub enum Nesting {
    Expression,
    Block,
}

/// Runs `parser`, which cannot fail, one nesting level deeper. Past the limit, the rest of the text is skipped.
pub fn nested<'a, T: 'a>(
    nest: Nesting,
    parser: Rule<'a, T>,
    instead: fn(&mut Builder<'a>, Span) -> T,
) -> Rule<'a, T> {
    let (what, limit, outermost) = match nest {
        Nesting::Expression => ("expressions are", super::MAX_NESTING, 1),
        Nesting::Block => ("`emit each` is", super::MAX_BLOCK_NESTING, 0),
    };
    let within = custom(move |input: &mut InputRef<'a, '_, Input<'a>, Extra<'a>>| {
        if input.state().0.depths[nest as usize] == limit + outermost {
            return Err(EmptyErr::default());
        }
        input.state().0.depths[nest as usize] += 1;
        let output = input.parse(&parser);
        input.state().0.depths[nest as usize] -= 1;
        output
    });
    let beyond = effect(any().repeated(), move |builder, (), at| {
        let span = builder.tokens[at.start - 1].span;
        let error = Error::new(span, format!("{what} nested more than {limit} deep"));
        builder.report(error.help("take the inner part out, into a `let` or another transform"));
        instead(builder, span)
    });
    within.or(beyond).boxed()
}
