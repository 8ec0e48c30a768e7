//! The grammar of expressions.

use chumsky::prelude::*;

use super::builder::{
    Builder, Nesting, Rule, attached, effect, expect, expect_name, missing, named, nested, node, token,
    token_if, word,
};
use super::token::{Token, TokenKind};
use super::{Arm, Error, Expr, ExprId, Key, Name, Operation, Step, lexer};
use crate::Span;

type Expression<'a> = Rule<'a, ExprId>;

/// Parses an expression. It never fails: where none starts, it gives [`Expr::Missing`].
pub fn expression<'a>() -> Expression<'a> {
    let whole = recursive(|expression| {
        let comparison = comparison(expression.boxed());
        let disjunction =
            level(level(comparison, |kind| kind == TokenKind::And), |kind| kind == TokenKind::Or);
        let operands = disjunction.separated_by(token(TokenKind::Coalesce)).collect::<Vec<_>>();
        deeper(effect(operands, |builder, operands, at| match operands[..] {
            [only] => only,
            _ => builder.add(Expr::Coalesce(operands), builder.span(at)),
        }))
    });
    whole.boxed()
}

/// Runs `parser` if an expression starts here, and fails otherwise.
pub fn if_present<'a, T: 'a>(parser: Rule<'a, T>) -> Rule<'a, T> {
    token_if(|token| token.kind.starts_expression()).rewind().ignore_then(parser).boxed()
}

/// Parses the name that an iteration gives its element.
pub fn binder<'a>() -> Rule<'a, Name> {
    expect_name(|kind| matches!(kind, TokenKind::Name | TokenKind::It), "a name for the element")
}

/// Parses a plain or quoted name. `what` describes it, should it be missing.
pub fn field<'a>(what: &'static str) -> Rule<'a, Name> {
    expect_name(|kind| matches!(kind, TokenKind::Name | TokenKind::QuotedName), what)
}

fn deeper(parser: Expression<'_>) -> Expression<'_> {
    nested(Nesting::Expression, parser, |builder, span| builder.add(Expr::Missing, span))
}

/// Comparisons, and all that binds more tightly.
fn comparison(expression: Expression<'_>) -> Expression<'_> {
    let comparison = recursive(|comparison| {
        let operand = recursive(|operand| {
            choice((
                postfix(&expression),
                node(token(TokenKind::Minus).ignore_then(deeper(operand.boxed())).map(Expr::Negate)),
                node(token(TokenKind::Not).ignore_then(deeper(comparison.boxed())).map(Expr::Not)),
                conditional(&expression),
                node(missing("an expression").to(Expr::Missing)),
            ))
        });
        let product = level(operand.boxed(), |kind| {
            matches!(kind, TokenKind::Star | TokenKind::Slash | TokenKind::Percent)
        });
        compared(level(product, |kind| matches!(kind, TokenKind::Plus | TokenKind::Minus)))
    });
    comparison.boxed()
}

/// What follows the left operand of a comparison.
#[derive(Clone, Copy)]
enum Test {
    Operator(Operation),
    In { array: ExprId, negated: bool },
    IsNull { negated: bool },
}

/// An `operand`, and the comparison that may follow it.
fn compared(operand: Expression<'_>) -> Expression<'_> {
    let in_line = |kind: TokenKind| token_if(move |token| token.kind == kind && !token.starts_line);
    let operator = token_if(|token| token.kind.is_comparison())
        .then(operand.clone())
        .map(|(operator, operand)| Test::Operator(Operation { operator, operand }));
    let membership = token(TokenKind::Not)
        .or_not()
        .then_ignore(token(TokenKind::In))
        .then(operand.clone())
        .map(|(not, array)| Test::In { array, negated: not.is_some() });
    let null = in_line(TokenKind::Name)
        .rewind()
        .ignore_then(word(&["is"]))
        .ignore_then(in_line(TokenKind::Not).or_not())
        .then_ignore(in_line(TokenKind::Null))
        .map(|not| Test::IsNull { negated: not.is_some() });
    let test = effect(choice((operator, membership, null)), |builder, test, at| {
        (test, builder.tokens[at.start].span, builder.span(at))
    });
    effect(operand.then(test.repeated().collect::<Vec<_>>()), |builder, (left, tests), at| {
        if let Some(&(_, second, _)) = tests.get(1) {
            let error = Error::new(second, "comparisons cannot be chained");
            builder.report(error.help("join two of them with `and`: `a < b and b < c`"));
        }
        let Some(&(test, _, span)) = tests.first() else { return left };
        let expr = match test {
            Test::Operator(operation) => Expr::Binary(left, vec![operation]),
            Test::In { array, negated } => Expr::In { item: left, array, negated },
            Test::IsNull { negated } => Expr::IsNull { operand: left, negated },
        };
        builder.add(expr, Span { end: span.end, ..builder.span(at) })
    })
}

fn level<'a>(operand: Expression<'a>, is_operator: fn(TokenKind) -> bool) -> Expression<'a> {
    let operation = token_if(move |token| is_operator(token.kind) && !token.detached)
        .then(operand.clone())
        .map(|(operator, operand)| Operation { operator, operand });
    effect(operand.then(operation.repeated().collect::<Vec<_>>()), |builder, (first, rest), at| {
        if rest.is_empty() { first } else { builder.add(Expr::Binary(first, rest), builder.span(at)) }
    })
}

fn postfix<'a>(expression: &Expression<'a>) -> Expression<'a> {
    let arguments = arguments(expression);
    let member = field("a method or a key").then(arguments.clone().or_not());
    let member = effect(member, |builder, (name, arguments), at| match arguments {
        None => Step::Field(name),
        Some(arguments) => {
            if name.quoted {
                let error = Error::new(name.span, "a quoted name is never a method");
                builder.report(error.help("leave out the backticks"));
            }
            Step::Method(name, arguments, builder.span(at))
        }
    });
    let index = attached(TokenKind::OpenBracket)
        .ignore_then(expression.clone())
        .then_ignore(expect(TokenKind::CloseBracket, "`]`"));
    let index = effect(index, |builder, index, at| Step::Index(index, builder.span(at)));
    let steps = token(TokenKind::Dot).ignore_then(member).or(index).repeated().collect::<Vec<_>>();
    effect(primary(expression, arguments).then(steps), |builder, (first, steps), at| {
        if steps.is_empty() { first } else { builder.add(Expr::Postfix(first, steps), builder.span(at)) }
    })
}

fn arguments<'a>(expression: &Expression<'a>) -> Rule<'a, Vec<ExprId>> {
    let parameter =
        named(|kind| matches!(kind, TokenKind::It | TokenKind::Name)).then_ignore(token(TokenKind::Arrow));
    let parameter = effect(parameter, |builder, name: Name, _| {
        if &*name.text != "it" {
            let error = Error::new(name.span, format!("a closure's parameter is `it`, not `{}`", name.text));
            builder.report(error.help("write `it => ...`"));
        }
        name
    });
    let argument = choice((
        node(parameter.then(expression.clone()).map(|(name, body)| Expr::Closure(name, body))),
        node(token(TokenKind::Star).then(token(TokenKind::CloseParen).rewind()).to(Expr::Star)),
        expression.clone(),
    ));
    let none = token(TokenKind::CloseParen).to(Vec::new());
    let some = argument
        .separated_by(token(TokenKind::Comma))
        .collect()
        .then_ignore(expect(TokenKind::CloseParen, "`,` or `)`"));
    attached(TokenKind::OpenParen).ignore_then(none.or(some)).boxed()
}

fn primary<'a>(expression: &Expression<'a>, arguments: Rule<'a, Vec<ExprId>>) -> Expression<'a> {
    let call = token(TokenKind::Name).then(arguments);
    let group = token(TokenKind::OpenParen)
        .ignore_then(expression.clone())
        .then_ignore(expect(TokenKind::CloseParen, "`)`"));
    node(choice((
        effect(call, |builder, (name, arguments), _| Expr::Call(builder.name(name), arguments)),
        effect(token_if(|token| token.kind.is_atom()), |builder, token, _| atom(builder, token)),
        group.map(Expr::Group),
        array(expression),
        map(expression),
        matching(expression),
    )))
}

fn atom(builder: &mut Builder<'_>, token: Token) -> Expr {
    let text = builder.text_of(token);
    let inside = || &text[1..text.len() - 1];
    let literal = match token.kind {
        TokenKind::Name | TokenKind::QuotedName | TokenKind::It => Some(Expr::Name(builder.name(token))),
        TokenKind::Namespace => Some(Expr::Namespace(builder.name(token))),
        TokenKind::Int => lexer::digits(text).parse().ok().map(Expr::Int),
        TokenKind::Float => lexer::digits(text).parse().ok().map(Expr::Float),
        TokenKind::Decimal => Some(Expr::Decimal(lexer::digits(text).into())),
        TokenKind::String => Some(Expr::String(lexer::unescape(inside()).into())),
        TokenKind::Date => lexer::date(inside()).map(Expr::Date),
        TokenKind::True | TokenKind::False => Some(Expr::Bool(token.kind == TokenKind::True)),
        TokenKind::Null => Some(Expr::Null),
        TokenKind::Now => Some(Expr::Now),
        _ => None,
    };
    literal.unwrap_or_else(|| {
        builder.first_error = Some(token.span.start);
        Expr::Missing
    })
}

fn conditional<'a>(expression: &Expression<'a>) -> Expression<'a> {
    let arm = token(TokenKind::If)
        .ignore_then(expression.clone())
        .then_ignore(expect(TokenKind::Then, "`then`"))
        .then(expression.clone());
    let otherwise = token(TokenKind::Else).ignore_then(expression.clone()).or_not();
    let arms = arm.separated_by(token(TokenKind::Else)).at_least(1).collect();
    node(arms.then(otherwise).map(|(arms, otherwise)| Expr::If(arms, otherwise)))
}

fn matching<'a>(expression: &Expression<'a>) -> Rule<'a, Expr> {
    let patterns =
        if_present(expression.clone().separated_by(token(TokenKind::Bar)).collect::<Vec<_>>().boxed());
    let head = effect(token(TokenKind::Underscore).to(Vec::new()).or(patterns), |builder, patterns, at| {
        (patterns, builder.span(at))
    });
    let arm = head
        .then_ignore(expect(TokenKind::Arrow, "`=>`"))
        .then(expression.clone())
        .then_ignore(token(TokenKind::Comma).or_not())
        .map(|((patterns, head), value)| Arm { patterns, head, value });
    let arms = arm.repeated().at_least(1).collect().or(missing("an arm, `PATTERN => VALUE`").to(Vec::new()));
    let whole = token(TokenKind::Match)
        .ignore_then(if_present(expression.clone()).or_not())
        .then_ignore(expect(TokenKind::OpenBlock, "`{`"))
        .then(arms)
        .then_ignore(expect(TokenKind::CloseBrace, "another arm or `}`"));
    effect(whole, |builder, (subject, arms): (_, Vec<Arm>), _| {
        if let Some(arm) = arms.iter().find(|arm| subject.is_none() && arm.patterns.len() > 1) {
            let error = Error::new(arm.head, "`|` needs a `match` with a subject");
            builder.report(error.help("join the tests with `or`"));
        }
        Expr::Match(subject, arms)
    })
}

fn array<'a>(expression: &Expression<'a>) -> Rule<'a, Expr> {
    let clauses = token(TokenKind::For)
        .ignore_then(binder())
        .then_ignore(expect(TokenKind::In, "`in`"))
        .then(expression.clone())
        .then(token(TokenKind::If).ignore_then(expression.clone()).or_not());
    let items = if_present(expression.clone())
        .separated_by(token(TokenKind::Comma))
        .allow_trailing()
        .collect::<Vec<_>>();
    let content =
        effect(items.then(clauses.or_not()), |builder, (items, clauses), at| match (&items[..], clauses) {
            (_, None) => Expr::Array(items),
            (&[item], Some(((binder, source), condition))) => {
                Expr::Comprehension { item, binder, source, condition }
            }
            _ => {
                let error =
                    Error::new(builder.span(at), "a comprehension has one expression before its `for`");
                builder.report(error.help("write `[VALUE for NAME in ARRAY]`"));
                Expr::Missing
            }
        });
    token(TokenKind::OpenBracket)
        .ignore_then(content)
        .then_ignore(expect(TokenKind::CloseBracket, "`,` or `]`"))
        .boxed()
}

fn map<'a>(expression: &Expression<'a>) -> Rule<'a, Expr> {
    let written =
        token_if(|token| matches!(token.kind, TokenKind::Name | TokenKind::String | TokenKind::QuotedName))
            .or(token_if(|token| token.kind.is_keyword()).then_ignore(token(TokenKind::Colon).rewind()));
    let written = effect(written, |builder, token, _| {
        let (text, mut name) = (builder.text_of(token), builder.name(token));
        match token.kind {
            TokenKind::Name => {}
            TokenKind::String => name.text = lexer::unescape(&text[1..text.len() - 1]).into(),
            _ => {
                let error = Error::new(token.span, format!("{text} cannot be a map's key as it is"));
                builder.report(error.help(format!("write it as a string: {:?}", name.text)));
            }
        }
        Key::Written(name)
    });
    let computed = token(TokenKind::OpenBracket)
        .ignore_then(expression.clone())
        .then_ignore(expect(TokenKind::CloseBracket, "`]`"))
        .map(Key::Computed);
    let entry = written.or(computed).then_ignore(expect(TokenKind::Colon, "`:`")).then(expression.clone());
    token(TokenKind::OpenBrace)
        .ignore_then(entry.separated_by(token(TokenKind::Comma)).allow_trailing().collect())
        .then_ignore(expect(TokenKind::CloseBrace, "`KEY: VALUE` after a comma, or `}`"))
        .map(Expr::Map)
        .boxed()
}
