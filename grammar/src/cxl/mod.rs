//! CXL text to a syntax tree. A tree always comes back: what is missing or wrong is reported, and leaves a gap.
//!
//! Expressions lie in a flat arena, and operator, method and `else if` chains are lists. A walk may therefore
//! recurse: its depth follows the nesting of the text, which is limited here.

mod builder;
mod expression;
mod format;
mod habits;
mod layout;
mod lexer;
mod quoting;
mod statement;
#[cfg(test)]
mod tests;
mod token;

use chrono::NaiveDate;

pub use self::format::{format, respace};
pub use self::lexer::{comments, digits, tokens};
pub use self::token::{KEYWORDS, Token, TokenKind};
use crate::Span;
pub use quoting::Quoting;

pub const MAX_BYTES: usize = 1 << 20;
pub const MAX_NESTING: usize = 256;
pub const MAX_BLOCK_NESTING: usize = 32;

/// What may follow a `$`.
pub const NAMESPACES: [&str; 10] =
    ["pipeline", "source", "document", "record", "vars", "secrets", "config", "doc", "meta", "window"];

/// Parses a program or a module. Syntax errors are in the tree's `errors`.
pub fn parse(text: &str) -> Tree {
    parse_as(text, Goal::Statements)
}

/// What a text is meant to hold. It changes only the advice that errors give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Statements,
    Expression,
}

/// Parses a text that is meant to hold `goal`.
pub fn parse_as(text: &str, goal: Goal) -> Tree {
    if text.len() > MAX_BYTES {
        let start = Span::new(0, text.ceil_char_boundary(1));
        let error = Error::new(start, "the CXL text is longer than the limit of 1 MiB");
        return Tree {
            errors: vec![error.help("divide it between several nodes or modules")],
            ..Tree::default()
        };
    }
    let (tokens, mut errors) = tokens(text);
    habits::Habits { text, tokens: &tokens, goal }.explain_symbols(&mut errors);
    statement::parse(text, &tokens, errors, goal)
}

/// Whether `name` can be written as it is: one word, and no keyword.
pub fn is_plain_name(name: &str) -> bool {
    matches!(tokens(name).0[..], [Token { kind: TokenKind::Name, span, .. }] if span.range().len() == name.len())
}

/// `name` as CXL text, in backticks if it needs them.
pub fn spell(name: &str) -> String {
    if is_plain_name(name) { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// `text` as a string literal.
pub fn quote(text: &str) -> String {
    let escapes = [('\\', r"\\"), ('"', "\\\""), ('\n', r"\n"), ('\r', r"\r"), ('\t', r"\t")];
    let escaped = escapes.iter().fold(text.to_owned(), |text, (plain, escape)| text.replace(*plain, escape));
    format!("\"{escaped}\"")
}

/// The syntax tree of one CXL text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree {
    exprs: Vec<(Expr, Span)>,
    pub statements: Vec<Statement>,
    pub errors: Vec<Error>,
}

impl Tree {
    pub fn span(&self, id: ExprId) -> Span {
        self.exprs[id.0 as usize].1
    }
}

impl std::ops::Index<ExprId> for Tree {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.exprs[id.0 as usize].0
    }
}

/// A syntax error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    pub replacement: Option<Replacement>,
}

/// Text that mends a syntax error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub span: Span,
    pub text: String,
    /// Whether it may be applied without asking.
    pub certain: bool,
}

impl Error {
    fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None, replacement: None }
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Proposes `text` in place of `span`.
    fn suggest(self, span: Span, text: impl Into<String>) -> Self {
        let text = text.into();
        let help = Some(format!("write `{text}`"));
        Self { help, replacement: Some(Replacement { span, text, certain: false }), ..self }
    }

    /// Gives the text that is certainly meant in place of the error's own.
    fn fix(self, text: impl Into<String>) -> Self {
        let span = self.span;
        self.suggest(span, text).certain_if(true)
    }

    fn certain_if(mut self, certain: bool) -> Self {
        self.replacement.iter_mut().for_each(|replacement| replacement.certain = certain);
        self
    }
}

/// An identifier. Its text is empty where a required name is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub text: Box<str>,
    pub span: Span,
    pub quoted: bool,
}

/// One statement, and its span.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub action: Action,
    pub span: Span,
}

/// What a statement does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Use {
        path: Vec<Name>,
        alias: Option<Name>,
    },
    Let(Name, ExprId),
    Emit(Name, ExprId),
    /// `emit input.* except a, b`.
    EmitAll {
        input: Name,
        except: Vec<Name>,
    },
    /// `emit $scope.name = value`.
    Assign {
        scope: Name,
        name: Name,
        value: ExprId,
    },
    Each {
        binder: Name,
        source: ExprId,
        outer: bool,
        body: Vec<Statement>,
    },
    Filter(ExprId),
    Distinct(Vec<Name>),
    Trace {
        level: Option<Name>,
        guard: Option<ExprId>,
        message: ExprId,
    },
    Function {
        name: Name,
        parameters: Vec<Name>,
        body: ExprId,
    },
    Evaluate(ExprId),
}

/// The index of an expression in its tree's arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExprId(u32);

/// An expression as written. Its operands are in the tree's arena.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A missing or malformed expression. The tree has an error for it.
    Missing,
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The digits and the point of a literal such as `2.50d`.
    Decimal(Box<str>),
    String(Box<str>),
    Date(NaiveDate),
    Now,
    /// A bare name, which includes the closure parameter `it`.
    Name(Name),
    /// `$name`, whose members are the steps that follow it. The span has the `$`, and the text does not.
    Namespace(Name),
    Call(Name, Vec<ExprId>),
    /// The argument `*`.
    Star,
    /// The argument `it => body`.
    Closure(Name, ExprId),
    /// In parentheses.
    Group(ExprId),
    Negate(ExprId),
    Not(ExprId),
    Postfix(ExprId, Vec<Step>),
    /// Operators of one level, grouped from the left.
    Binary(ExprId, Vec<Operation>),
    /// `item in array`, or `item not in array`.
    In {
        item: ExprId,
        array: ExprId,
        negated: bool,
    },
    /// `operand is null`, or `operand is not null`.
    IsNull {
        operand: ExprId,
        negated: bool,
    },
    Coalesce(Vec<ExprId>),
    /// Each condition with its value, then the last `else`.
    If(Vec<(ExprId, ExprId)>, Option<ExprId>),
    Match(Option<ExprId>, Vec<Arm>),
    Array(Vec<ExprId>),
    Comprehension {
        item: ExprId,
        binder: Name,
        source: ExprId,
        condition: Option<ExprId>,
    },
    Map(Vec<(Key, ExprId)>),
}

/// One arm of a `match`.
#[derive(Clone, Debug, PartialEq)]
pub struct Arm {
    /// Empty for `_`.
    pub patterns: Vec<ExprId>,
    /// The span of the patterns, or of the `_`.
    pub head: Span,
    pub value: ExprId,
}

/// One postfix operation of a chain such as `a.b(c)[d]`.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// `.name`
    Field(Name),
    /// `.name(arguments)`, and the span from the name to the closing parenthesis.
    Method(Name, Vec<ExprId>, Span),
    /// `[index]`, and its span.
    Index(ExprId, Span),
}

impl Step {
    pub fn span(&self) -> Span {
        match self {
            Self::Field(name) => name.span,
            Self::Method(.., span) | Self::Index(_, span) => *span,
        }
    }
}

/// One operator of a chain, and the operand to its right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operation {
    pub operator: Token,
    pub operand: ExprId,
}

/// The key of an entry in a map literal.
#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Written(Name),
    Computed(ExprId),
}
