//! The tokens of CXL.

use crate::Span;

/// One token of CXL, and how it stands to the line before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: TokenKind,
    pub span: Span,
    pub starts_line: bool,
    /// Whether the line break before it ends an expression that it could otherwise continue.
    pub detached: bool,
}

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Name,
    QuotedName,
    /// `$name`
    Namespace,
    Underscore,
    Int,
    Float,
    /// `2.50d`
    Decimal,
    String,
    Date,
    /// Text that is no token. The lexer has reported it.
    Invalid,

    And,
    As,
    By,
    Distinct,
    Else,
    Emit,
    False,
    Filter,
    Fn,
    For,
    If,
    In,
    It,
    Let,
    Match,
    Not,
    Now,
    Null,
    Or,
    Then,
    Trace,
    True,
    Use,

    Plus,
    Minus,
    Star,
    Slash,
    Percent,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Coalesce,
    Assign,
    Arrow,
    /// The `|` between the patterns of one arm.
    Bar,
    Dot,
    Comma,
    Colon,
    OpenParen,
    CloseParen,
    OpenBracket,
    CloseBracket,
    /// The `{` of a map.
    OpenBrace,
    /// The `{` of a `match` or an `emit each`.
    OpenBlock,
    CloseBrace,
}

pub const KEYWORDS: [(&str, TokenKind); 23] = [
    ("and", TokenKind::And),
    ("as", TokenKind::As),
    ("by", TokenKind::By),
    ("distinct", TokenKind::Distinct),
    ("else", TokenKind::Else),
    ("emit", TokenKind::Emit),
    ("false", TokenKind::False),
    ("filter", TokenKind::Filter),
    ("fn", TokenKind::Fn),
    ("for", TokenKind::For),
    ("if", TokenKind::If),
    ("in", TokenKind::In),
    ("it", TokenKind::It),
    ("let", TokenKind::Let),
    ("match", TokenKind::Match),
    ("not", TokenKind::Not),
    ("now", TokenKind::Now),
    ("null", TokenKind::Null),
    ("or", TokenKind::Or),
    ("then", TokenKind::Then),
    ("trace", TokenKind::Trace),
    ("true", TokenKind::True),
    ("use", TokenKind::Use),
];

impl TokenKind {
    pub fn is_keyword(self) -> bool {
        KEYWORDS.iter().any(|&(_, keyword)| keyword == self)
    }

    pub fn starts_statement(self) -> bool {
        matches!(
            self,
            Self::Use | Self::Let | Self::Emit | Self::Filter | Self::Distinct | Self::Trace | Self::Fn
        )
    }

    pub(super) fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Equal
                | Self::NotEqual
                | Self::Less
                | Self::LessOrEqual
                | Self::Greater
                | Self::GreaterOrEqual
        )
    }

    /// Whether it is an expression by itself.
    pub(super) fn is_atom(self) -> bool {
        use TokenKind::*;
        matches!(self, Name | QuotedName | Namespace | Int | Float | Decimal | String | Date | Invalid)
            || matches!(self, True | False | Null | Now | It)
    }

    pub(super) fn starts_expression(self) -> bool {
        use TokenKind::*;
        self.is_atom() || matches!(self, OpenParen | OpenBracket | OpenBrace | Minus | Not | If | Match)
    }

    pub fn ends_expression(self) -> bool {
        self.is_atom() || matches!(self, Self::CloseParen | Self::CloseBracket | Self::CloseBrace)
    }
}
