//! The tokens of CXL.

use crate::Span;

/// One token of CXL, and how it stands to the line before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
    pub starts_line: bool,
    /// Whether the line break before it ends an expression that it could otherwise continue.
    pub detached: bool,
}

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    QuotedName,
    /// `$name`
    Namespace,
    Underscore,
    Int,
    Float,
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

pub const KEYWORDS: [(&str, Kind); 23] = [
    ("and", Kind::And),
    ("as", Kind::As),
    ("by", Kind::By),
    ("distinct", Kind::Distinct),
    ("else", Kind::Else),
    ("emit", Kind::Emit),
    ("false", Kind::False),
    ("filter", Kind::Filter),
    ("fn", Kind::Fn),
    ("for", Kind::For),
    ("if", Kind::If),
    ("in", Kind::In),
    ("it", Kind::It),
    ("let", Kind::Let),
    ("match", Kind::Match),
    ("not", Kind::Not),
    ("now", Kind::Now),
    ("null", Kind::Null),
    ("or", Kind::Or),
    ("then", Kind::Then),
    ("trace", Kind::Trace),
    ("true", Kind::True),
    ("use", Kind::Use),
];

impl Kind {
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
        use Kind::*;
        matches!(self, Name | QuotedName | Namespace | Int | Float | String | Date | Invalid)
            || matches!(self, True | False | Null | Now | It)
    }

    pub(super) fn starts_expression(self) -> bool {
        use Kind::*;
        self.is_atom() || matches!(self, OpenParen | OpenBracket | OpenBrace | Minus | Not | If | Match)
    }

    pub fn ends_expression(self) -> bool {
        self.is_atom() || matches!(self, Self::CloseParen | Self::CloseBracket | Self::CloseBrace)
    }
}
