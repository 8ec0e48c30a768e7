//! The grammar of statements, and the way back to the next one after a mistake.

use chumsky::extra::SimpleState;
use chumsky::prelude::*;

use super::builder::{
    Builder, Nesting, Rule, effect, expect, expect_name, named, nested, token, token_if, word,
};
use super::expression::{binder, expression, field, if_present};
use super::token::{Token, TokenKind};
use super::{Action, Error, Expr, ExprId, Goal, Name, Statement, Tree};

pub fn parse(text: &str, tokens: &[Token], errors: Vec<Error>, goal: Goal) -> Tree {
    let mut state = SimpleState(Builder::new(text, tokens, errors, goal));
    let program = program().parse_with_state(tokens, &mut state);
    let mut tree =
        Tree { statements: program.into_output().expect("every token is taken or skipped"), ..state.0.tree };
    let is_import = |statement: &&Statement| matches!(statement.action, Action::Use { .. });
    let late = tree.statements.iter().skip_while(is_import).filter(is_import);
    tree.errors.extend(late.map(late_import));
    tree.errors.sort_by_key(|error| error.span);
    tree
}

/// The parser of a whole text. Each thread builds it once, since that takes longer than most texts take to parse.
fn program<'a>() -> Rule<'a, Vec<Statement>> {
    thread_local! {
        static PROGRAM: Rule<'static, Vec<Statement>> = statements(statement(), |_| true);
    }
    // SAFETY: the two types differ only in the lifetime of the input. `statements` and `statement` make the same parser for
    // every lifetime, and it keeps nothing from one parse to the next, so no borrowed text can outlive its own.
    unsafe { std::mem::transmute::<Rule<'static, _>, Rule<'a, _>>(PROGRAM.with(Rule::clone)) }
}

fn late_import(statement: &Statement) -> Error {
    Error::new(statement.span, "`use` must come before all other statements").help("move it to the top")
}

/// Statements, and the stray tokens between them that `may_skip`.
fn statements<'a>(
    statement: Rule<'a, Statement>,
    may_skip: fn(TokenKind) -> bool,
) -> Rule<'a, Vec<Statement>> {
    let stray = effect(token_if(move |token| may_skip(token.kind)), |builder, token, at| {
        if token.starts_line {
            builder.report(Error::new(
                token.span,
                format!("a statement cannot start with `{}`", builder.text_of(token)),
            ));
        } else {
            builder.expected("an operator or a new line", at.start);
        }
        None
    });
    let all = statement.map(Some).or(stray).repeated().collect::<Vec<_>>();
    all.map(|statements| statements.into_iter().flatten().collect()).boxed()
}

fn statement<'a>() -> Rule<'a, Statement> {
    let expression = expression();
    let value = expect(TokenKind::Assign, "`=`").ignore_then(expression.clone()).boxed();
    let statement = recursive(|statement| {
        let action = choice((
            keyword(TokenKind::Emit).ignore_then(choice((
                emit_all(),
                each(&expression, statement.boxed()),
                emit(&value),
            ))),
            keyword(TokenKind::Let)
                .ignore_then(plain_name())
                .then(value.clone())
                .map(|(name, value)| Action::Let(name, value)),
            keyword(TokenKind::Filter).ignore_then(expression.clone()).map(Action::Filter),
            keyword(TokenKind::Distinct).ignore_then(distinct()),
            keyword(TokenKind::Trace).ignore_then(trace(&expression)),
            keyword(TokenKind::Use).ignore_then(import()),
            keyword(TokenKind::Fn).ignore_then(function(&value)),
            bare(&expression),
        ));
        effect(action, |builder, action, at| Statement { action, span: builder.span(at) })
    });
    statement.boxed()
}

/// The keyword that starts a statement. It ends the error recovery of the previous one.
fn keyword<'a>(kind: TokenKind) -> Rule<'a, ()> {
    effect(token(kind), |builder, keyword, _| {
        builder.first_error = builder.first_error.filter(|at| *at >= keyword.span.start)
    })
}

fn plain_name<'a>() -> Rule<'a, Name> {
    expect_name(|kind| kind == TokenKind::Name, "a plain name")
}

fn emit<'a>(value: &Rule<'a, ExprId>) -> Rule<'a, Action> {
    let variable = named(|kind| kind == TokenKind::Namespace)
        .then_ignore(expect(TokenKind::Dot, "`.`"))
        .then(plain_name());
    let assign =
        variable.then(value.clone()).map(|((scope, name), value)| Action::Assign { scope, name, value });
    let column =
        field("the name of a column").then(value.clone()).map(|(name, value)| Action::Emit(name, value));
    assign.or(column).boxed()
}

fn emit_all<'a>() -> Rule<'a, Action> {
    let rest = token(TokenKind::Dot)
        .ignore_then(named(|kind| kind == TokenKind::Name || kind.is_keyword()))
        .repeated();
    // A column's own name may have dots.
    let column = field("the name of a column").foldl(rest, |path, part| Name {
        text: format!("{}.{}", path.text, part.text).into(),
        span: path.span.to(part.span),
        ..path
    });
    let except = token_if(|token| !token.starts_line)
        .rewind()
        .ignore_then(word(&["except"]))
        .ignore_then(column.separated_by(token(TokenKind::Comma)).collect::<Vec<_>>());
    named(|kind| matches!(kind, TokenKind::Name | TokenKind::QuotedName))
        .then_ignore(token(TokenKind::Dot))
        .then_ignore(token(TokenKind::Star))
        .then(except.or_not())
        .map(|(input, except)| Action::EmitAll { input, except: except.unwrap_or_default() })
        .boxed()
}

fn each<'a>(expression: &Rule<'a, ExprId>, statement: Rule<'a, Statement>) -> Rule<'a, Action> {
    let body = nested(Nesting::Block, statements(statement, |kind| kind != TokenKind::CloseBrace), |_, _| {
        Vec::new()
    });
    let body = effect(body, |builder, body, _| {
        let imports = body.iter().filter(|statement| matches!(statement.action, Action::Use { .. }));
        builder.tree.errors.extend(imports.map(late_import));
        body
    });
    word(&["each"])
        .then(token(TokenKind::Assign).not())
        .ignore_then(binder())
        .then_ignore(expect(TokenKind::In, "`in`"))
        .then(expression.clone())
        .then(word(&["outer"]).or_not())
        .then_ignore(expect(TokenKind::OpenBlock, "`{`"))
        .then(body)
        .then_ignore(expect(TokenKind::CloseBrace, "`}`"))
        .map(|(((binder, source), outer), body)| Action::Each {
            binder,
            source,
            outer: outer.is_some(),
            body,
        })
        .boxed()
}

fn trace<'a>(expression: &Rule<'a, ExprId>) -> Rule<'a, Action> {
    let level = word(&["trace", "debug", "info", "warn", "error"]).then_ignore(if_present(empty().boxed()));
    let guarded = token(TokenKind::If)
        .ignore_then(expression.clone())
        .then_ignore(token(TokenKind::Then).or_not())
        .then(expression.clone())
        .then(token(TokenKind::Else).ignore_then(expression.clone()).or_not());
    // With an `else`, what looked like a guard is the start of the message.
    let guarded = effect(guarded, |builder, ((guard, message), otherwise), at| match otherwise {
        None => (Some(guard), message),
        Some(_) => (None, builder.add(Expr::If(vec![(guard, message)], otherwise), builder.span(at))),
    });
    let rest = guarded.or(expression.clone().map(|message| (None, message)));
    level.or_not().then(rest).map(|(level, (guard, message))| Action::Trace { level, guard, message }).boxed()
}

fn distinct<'a>() -> Rule<'a, Action> {
    let keys = field("a column").separated_by(token(TokenKind::Comma)).collect::<Vec<_>>();
    token(TokenKind::By)
        .ignore_then(keys)
        .or_not()
        .map(|keys| Action::Distinct(keys.unwrap_or_default()))
        .boxed()
}

fn import<'a>() -> Rule<'a, Action> {
    let path = plain_name().separated_by(token(TokenKind::Dot)).collect();
    let alias = token(TokenKind::As).ignore_then(plain_name()).or_not();
    path.then(alias).map(|(path, alias)| Action::Use { path, alias }).boxed()
}

fn function<'a>(value: &Rule<'a, ExprId>) -> Rule<'a, Action> {
    let some = plain_name()
        .separated_by(token(TokenKind::Comma))
        .collect()
        .then_ignore(expect(TokenKind::CloseParen, "`,` or `)`"));
    plain_name()
        .then_ignore(expect(TokenKind::OpenParen, "`(`"))
        .then(token(TokenKind::CloseParen).to(Vec::new()).or(some))
        .then(value.clone())
        .map(|((name, parameters), body)| Action::Function { name, parameters, body })
        .boxed()
}

fn bare<'a>(expression: &Rule<'a, ExprId>) -> Rule<'a, Action> {
    let placed = effect(empty(), |builder, (), at| {
        if !builder.tokens[at.start].starts_line && builder.tokens[at.start - 1].kind != TokenKind::OpenBlock
        {
            builder.expected("an operator or a new line", at.start);
        }
    });
    if_present(placed.ignore_then(expression.clone()).map(Action::Evaluate).boxed())
}
