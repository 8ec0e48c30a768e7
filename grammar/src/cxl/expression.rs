//! The grammar of expressions.

use chumsky::prelude::*;

use super::builder::{
    Builder, Nesting, Rule, attached, effect, expect, expect_name, missing, named, nested, node, token,
    token_if,
};
use super::token::{Kind, Token};
use super::{Error, Expr, ExprId, Key, Name, Operation, Step, lexer};

type Expression<'a> = Rule<'a, ExprId>;

/// Parses an expression. It never fails: where none starts, it gives [`Expr::Missing`].
pub fn expression<'a>() -> Expression<'a> {
    let whole = recursive(|expression| {
        let comparison = comparison(expression.boxed());
        let disjunction = level(level(comparison, |kind| kind == Kind::And), |kind| kind == Kind::Or);
        let operands = disjunction.separated_by(token(Kind::Coalesce)).collect::<Vec<_>>();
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
    expect_name(|kind| matches!(kind, Kind::Name | Kind::It), "a name for the element")
}

/// Parses a plain or quoted name. `what` describes it, should it be missing.
pub fn field<'a>(what: &'static str) -> Rule<'a, Name> {
    expect_name(|kind| matches!(kind, Kind::Name | Kind::QuotedName), what)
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
                node(token(Kind::Minus).ignore_then(deeper(operand.boxed())).map(Expr::Negate)),
                node(token(Kind::Not).ignore_then(deeper(comparison.boxed())).map(Expr::Not)),
                conditional(&expression),
                node(missing("an expression").to(Expr::Missing)),
            ))
        });
        let product = level(operand.boxed(), |kind| matches!(kind, Kind::Star | Kind::Slash | Kind::Percent));
        level(level(product, |kind| matches!(kind, Kind::Plus | Kind::Minus)), Kind::is_comparison)
    });
    comparison.boxed()
}

fn level<'a>(operand: Expression<'a>, is_operator: fn(Kind) -> bool) -> Expression<'a> {
    let operation = token_if(move |token| is_operator(token.kind) && !token.detached)
        .then(operand.clone())
        .map(|(operator, operand)| Operation { operator, operand });
    effect(operand.then(operation.repeated().collect::<Vec<_>>()), |builder, (first, rest), at| {
        if let Some(second) = rest.get(1).filter(|second| second.operator.kind.is_comparison()) {
            let error = Error::new(second.operator.span, "comparisons cannot be chained");
            builder.report(error.help("join two of them with `and`: `a < b and b < c`"));
        }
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
    let index = attached(Kind::OpenBracket)
        .ignore_then(expression.clone())
        .then_ignore(expect(Kind::CloseBracket, "`]`"));
    let index = effect(index, |builder, index, at| Step::Index(index, builder.span(at)));
    let steps = token(Kind::Dot).ignore_then(member).or(index).repeated().collect::<Vec<_>>();
    effect(primary(expression, arguments).then(steps), |builder, (first, steps), at| {
        if steps.is_empty() { first } else { builder.add(Expr::Postfix(first, steps), builder.span(at)) }
    })
}

fn arguments<'a>(expression: &Expression<'a>) -> Rule<'a, Vec<ExprId>> {
    let parameter = named(|kind| matches!(kind, Kind::It | Kind::Name)).then_ignore(token(Kind::Arrow));
    let parameter = effect(parameter, |builder, name: Name, _| {
        if &*name.text != "it" {
            let error = Error::new(name.span, format!("a closure's parameter is `it`, not `{}`", name.text));
            builder.report(error.help("write `it => ...`"));
        }
        name
    });
    let argument = choice((
        node(parameter.then(expression.clone()).map(|(name, body)| Expr::Closure(name, body))),
        node(token(Kind::Star).then(token(Kind::CloseParen).rewind()).to(Expr::Star)),
        expression.clone(),
    ));
    let none = token(Kind::CloseParen).to(Vec::new());
    let some = argument
        .separated_by(token(Kind::Comma))
        .collect()
        .then_ignore(expect(Kind::CloseParen, "`,` or `)`"));
    attached(Kind::OpenParen).ignore_then(none.or(some)).boxed()
}

fn primary<'a>(expression: &Expression<'a>, arguments: Rule<'a, Vec<ExprId>>) -> Expression<'a> {
    let call = token(Kind::Name).then(arguments);
    let group =
        token(Kind::OpenParen).ignore_then(expression.clone()).then_ignore(expect(Kind::CloseParen, "`)`"));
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
        Kind::Name | Kind::QuotedName | Kind::It => Some(Expr::Name(builder.name(token))),
        Kind::Namespace => Some(Expr::Namespace(builder.name(token))),
        Kind::Int => text.parse().ok().map(Expr::Int),
        Kind::Float => text.parse().ok().map(Expr::Float),
        Kind::String => Some(Expr::String(lexer::unescape(inside()).into())),
        Kind::Date => lexer::date(inside()).map(Expr::Date),
        Kind::True | Kind::False => Some(Expr::Bool(token.kind == Kind::True)),
        Kind::Null => Some(Expr::Null),
        Kind::Now => Some(Expr::Now),
        _ => None,
    };
    literal.unwrap_or_else(|| {
        builder.first_error = Some(token.span.start);
        Expr::Missing
    })
}

fn conditional<'a>(expression: &Expression<'a>) -> Expression<'a> {
    let arm = token(Kind::If)
        .ignore_then(expression.clone())
        .then_ignore(expect(Kind::Then, "`then`"))
        .then(expression.clone());
    let otherwise = token(Kind::Else).ignore_then(expression.clone()).or_not();
    let arms = arm.separated_by(token(Kind::Else)).at_least(1).collect();
    node(arms.then(otherwise).map(|(arms, otherwise)| Expr::If(arms, otherwise)))
}

fn matching<'a>(expression: &Expression<'a>) -> Rule<'a, Expr> {
    let pattern = token(Kind::Underscore).to(None).or(if_present(expression.clone()).map(Some));
    let arm = pattern
        .then_ignore(expect(Kind::Arrow, "`=>`"))
        .then(expression.clone())
        .then_ignore(token(Kind::Comma).or_not());
    let arms = arm.repeated().at_least(1).collect().or(missing("an arm, `PATTERN => VALUE`").to(Vec::new()));
    token(Kind::Match)
        .ignore_then(if_present(expression.clone()).or_not())
        .then_ignore(expect(Kind::OpenBlock, "`{`"))
        .then(arms)
        .then_ignore(expect(Kind::CloseBrace, "another arm or `}`"))
        .map(|(subject, arms)| Expr::Match(subject, arms))
        .boxed()
}

fn array<'a>(expression: &Expression<'a>) -> Rule<'a, Expr> {
    let clauses = token(Kind::For)
        .ignore_then(binder())
        .then_ignore(expect(Kind::In, "`in`"))
        .then(expression.clone())
        .then(token(Kind::If).ignore_then(expression.clone()).or_not());
    let items =
        if_present(expression.clone()).separated_by(token(Kind::Comma)).allow_trailing().collect::<Vec<_>>();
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
    token(Kind::OpenBracket)
        .ignore_then(content)
        .then_ignore(expect(Kind::CloseBracket, "`,` or `]`"))
        .boxed()
}

fn map<'a>(expression: &Expression<'a>) -> Rule<'a, Expr> {
    let written = token_if(|token| matches!(token.kind, Kind::Name | Kind::String | Kind::QuotedName))
        .or(token_if(|token| token.kind.is_keyword()).then_ignore(token(Kind::Colon).rewind()));
    let written = effect(written, |builder, token, _| {
        let (text, mut name) = (builder.text_of(token), builder.name(token));
        match token.kind {
            Kind::Name => {}
            Kind::String => name.text = lexer::unescape(&text[1..text.len() - 1]).into(),
            _ => {
                let error = Error::new(token.span, format!("{text} cannot be a map's key as it is"));
                builder.report(error.help(format!("write it as a string: {:?}", name.text)));
            }
        }
        Key::Written(name)
    });
    let computed = token(Kind::OpenBracket)
        .ignore_then(expression.clone())
        .then_ignore(expect(Kind::CloseBracket, "`]`"))
        .map(Key::Computed);
    let entry = written.or(computed).then_ignore(expect(Kind::Colon, "`:`")).then(expression.clone());
    token(Kind::OpenBrace)
        .ignore_then(entry.separated_by(token(Kind::Comma)).allow_trailing().collect())
        .then_ignore(expect(Kind::CloseBrace, "`KEY: VALUE` after a comma, or `}`"))
        .map(Expr::Map)
        .boxed()
}
