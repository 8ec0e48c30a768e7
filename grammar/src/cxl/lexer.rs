//! Cuts CXL text into tokens, and reads the values of literals.

use std::borrow::Cow;

use chrono::NaiveDate;

use super::token::{KEYWORDS, Token, TokenKind};
use super::{Error, NAMESPACES, layout};
use crate::Span;
use crate::yaml::lookalike;

/// Longer symbols stand before those that they start with.
const SYMBOLS: [(&str, TokenKind); 24] = [
    ("==", TokenKind::Equal),
    ("!=", TokenKind::NotEqual),
    ("<=", TokenKind::LessOrEqual),
    (">=", TokenKind::GreaterOrEqual),
    ("=>", TokenKind::Arrow),
    ("??", TokenKind::Coalesce),
    (".", TokenKind::Dot),
    ("|", TokenKind::Bar),
    ("=", TokenKind::Assign),
    ("(", TokenKind::OpenParen),
    (")", TokenKind::CloseParen),
    (",", TokenKind::Comma),
    ("+", TokenKind::Plus),
    ("-", TokenKind::Minus),
    ("*", TokenKind::Star),
    ("/", TokenKind::Slash),
    ("%", TokenKind::Percent),
    ("<", TokenKind::Less),
    (">", TokenKind::Greater),
    (":", TokenKind::Colon),
    ("[", TokenKind::OpenBracket),
    ("]", TokenKind::CloseBracket),
    ("{", TokenKind::OpenBrace),
    ("}", TokenKind::CloseBrace),
];

/// The symbols of other languages: what CXL has instead, and the token that lets parsing go on.
const FOREIGN: [(&str, &str, TokenKind); 7] = [
    ("===", "==", TokenKind::Equal),
    ("!==", "!=", TokenKind::NotEqual),
    ("&&", "and", TokenKind::And),
    ("||", "or", TokenKind::Or),
    ("<>", "!=", TokenKind::NotEqual),
    ("::", ".", TokenKind::Dot),
    ("!", "not", TokenKind::Not),
];

/// The tokens of `text`, without comments, and its lexical errors. A literal that is malformed is `Invalid`.
pub fn tokens(text: &str) -> (Vec<Token>, Vec<Error>) {
    let mut lexer = Lexer { text, at: 0, errors: Vec::new() };
    let (mut tokens, mut starts_line) = (Vec::<Token>::new(), true);
    while let Some(first) = text[lexer.at..].chars().next() {
        let start = lexer.at;
        starts_line |= matches!(first, '\n' | '\r');
        if let Some(kind) = lexer.next(first, tokens.last().is_some_and(|last| last.kind == TokenKind::Dot)) {
            let starts_line = std::mem::take(&mut starts_line);
            tokens.push(Token { kind, span: Span::new(start, lexer.at), starts_line, detached: false });
        }
    }
    layout::mark(text, &mut tokens);
    (tokens, lexer.errors)
}

/// The comments of `text`, each from its `#` to its last character.
pub fn comments(text: &str) -> Vec<Span> {
    let (mut found, mut start) = (Vec::new(), 0);
    let ends = tokens(text).0.into_iter().map(|token| token.span).chain([Span::new(text.len(), text.len())]);
    for token in ends {
        for line in text[start..token.start as usize].split_inclusive(['\n', '\r']) {
            found.extend(line.find('#').map(|mark| Span::new(start + mark, start + line.trim_end().len())));
            start += line.len();
        }
        start = token.end as usize;
    }
    found
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    errors: Vec<Error>,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_in_line(character: char) -> bool {
    !matches!(character, '\n' | '\r')
}

impl<'a> Lexer<'a> {
    /// Consumes the text that starts with `first`, and returns its kind if it is a token.
    fn next(&mut self, first: char, after_dot: bool) -> Option<TokenKind> {
        let (start, rest) = (self.at, &self.text[self.at..]);
        match first {
            ' ' | '\t' | '\n' | '\r' => self.at += 1,
            '#' if rest[1..].starts_with(|next: char| next.is_ascii_digit()) => return Some(self.date()),
            '#' => drop(self.take_while(is_in_line)),
            '"' | '\'' => return Some(self.string(first)),
            '`' => return Some(self.quoted_name()),
            '$' => return Some(self.namespace()),
            '0'..='9' => return Some(self.number()),
            ';' => {
                self.at += 1;
                self.refuse(start, "CXL has no `;`", "remove it: a line break ends a statement");
            }
            '/' if rest.starts_with("//") => {
                self.at += 2;
                let before = self.text[..start].trim_end_matches([' ', '\t']);
                if before.is_empty() || before.ends_with(['\n', '\r']) {
                    self.replace(start, "#");
                } else {
                    // After a value it may be Python's division, whose divisor a `#` would drop.
                    let help = "a comment starts with `#`; two ints divide to an int with `/`";
                    self.refuse(start, "CXL has no `//`", help);
                }
                self.take_while(is_in_line);
            }
            _ if is_word(first) => return Some(self.word(after_dot)),
            _ => return Some(self.symbol(first)),
        }
        None
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let taken = &rest[..rest.find(|character| !test(character)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn take(&mut self, wanted: char) -> bool {
        let found = self.text[self.at..].starts_with(wanted);
        self.at += usize::from(found) * wanted.len_utf8();
        found
    }

    /// Reports the text from `start` to here.
    fn refuse(&mut self, start: usize, message: impl Into<String>, help: impl Into<String>) -> TokenKind {
        self.errors.push(Error::new(Span::new(start, self.at), message).help(help));
        TokenKind::Invalid
    }

    fn replace(&mut self, start: usize, ours: &'static str) {
        let error =
            Error::new(Span::new(start, self.at), format!("CXL has no `{}`", &self.text[start..self.at]));
        // A word that touched its neighbours would join them.
        let apart = self.text[..start].ends_with(' ') && self.text[self.at..].starts_with(' ');
        let is_safe = apart || !ours.starts_with(is_word);
        self.errors.push(if is_safe { error.fix(ours) } else { error.help(format!("write `{ours}`")) });
    }

    fn word(&mut self, after_dot: bool) -> TokenKind {
        let (start, word) = (self.at, self.take_while(is_word));
        match KEYWORDS.iter().find(|(keyword, _)| *keyword == word) {
            _ if !word.is_ascii() => self.refuse(
                start,
                format!("the name `{word}` is not ASCII"),
                format!("put such a column's name in backticks: `` `{word}` ``"),
            ),
            _ if word == "_" => TokenKind::Underscore,
            Some(&(_, keyword)) if !after_dot => keyword,
            _ => TokenKind::Name,
        }
    }

    fn namespace(&mut self) -> TokenKind {
        let start = self.at;
        self.at += 1;
        match self.take_while(is_word) {
            name if NAMESPACES.contains(&name) => TokenKind::Namespace,
            name => {
                let help = format!("the namespaces are `${}`", NAMESPACES.join("`, `$"));
                self.refuse(start, format!("unknown namespace `${name}`"), help)
            }
        }
    }

    /// Consumes digits, and each `_` that stands between two.
    fn digits(&mut self) {
        self.take_while(|character| character.is_ascii_digit());
        while matches!(self.text.as_bytes()[self.at..], [b'_', b'0'..=b'9', ..]) {
            self.at += 1;
            self.take_while(|character| character.is_ascii_digit());
        }
    }

    fn number(&mut self) -> TokenKind {
        let start = self.at;
        self.digits();
        let is_float = matches!(self.text.as_bytes()[self.at..], [b'.', b'0'..=b'9', ..]);
        if is_float {
            self.at += 1;
            self.digits();
        }
        let end = self.at;
        let suffix = self.take_while(is_word);
        if suffix == "d" {
            return TokenKind::Decimal;
        } else if !suffix.is_empty() && KEYWORDS.iter().all(|(keyword, _)| *keyword != suffix) {
            let message = format!("`{}` is not a number", &self.text[start..self.at]);
            let help = "a number is written `1_000`, `2.5` or, for a decimal, `2.50d`; a column that starts with a \
                        digit needs backticks";
            return self.refuse(start, message, help);
        }
        self.at = end;
        match digits(&self.text[start..end]).parse::<i64>() {
            _ if is_float => TokenKind::Float,
            Ok(_) => TokenKind::Int,
            Err(_) => self.refuse(
                start,
                format!("the number is too large: an int is at most {}", i64::MAX),
                "add `.0` for a float, or `d` for a decimal",
            ),
        }
    }

    /// The date that a literal spells, given without its `#` marks.
    fn date(&mut self) -> TokenKind {
        let start = self.at;
        self.at += 1;
        let written = self.take_while(|character| character.is_ascii_digit() || character == '-');
        let help = "a date is `#YYYY-MM-DD#`; a comment that starts with a digit needs a space after its `#`";
        if !self.take('#') {
            self.refuse(start, "the date is not closed", help);
            self.take_while(is_in_line);
            return TokenKind::Invalid;
        }
        match date(written) {
            Some(_) => TokenKind::Date,
            None => self.refuse(start, format!("`{written}` is not a date"), help),
        }
    }

    fn string(&mut self, quote: char) -> TokenKind {
        let start = self.at;
        self.at += 1;
        loop {
            self.take_while(|character| is_in_line(character) && character != quote && character != '\\');
            if self.take(quote) {
                return TokenKind::String;
            } else if self.take('\\') {
                let _ = self.take(quote) || self.take('\\');
            } else {
                let help = format!("end it with {quote} on the same line; a line break in it is `\\n`");
                return self.refuse(start, "the string is not closed", help);
            }
        }
    }

    fn quoted_name(&mut self) -> TokenKind {
        let start = self.at;
        while self.take('`') {
            self.take_while(|character| is_in_line(character) && character != '`');
            if !self.take('`') {
                return self.refuse(start, "the quoted name is not closed", "end it with ` on the same line");
            }
        }
        if self.at == start + 2 {
            return self.refuse(
                start,
                "the quoted name is empty",
                "put the column's name between the backticks",
            );
        }
        TokenKind::QuotedName
    }

    fn symbol(&mut self, first: char) -> TokenKind {
        let (start, rest) = (self.at, &self.text[self.at..]);
        let ours = SYMBOLS.iter().find(|(symbol, _)| rest.starts_with(symbol));
        let longer = |symbol: &str| ours.is_none_or(|(ours, _)| symbol.len() > ours.len());
        if let Some(&(symbol, instead, kind)) =
            FOREIGN.iter().find(|(symbol, ..)| rest.starts_with(symbol) && longer(symbol))
        {
            self.at += symbol.len();
            self.replace(start, instead);
            return kind;
        }
        if let Some(&(symbol, kind)) = ours {
            self.at += symbol.len();
            return kind;
        }
        self.at += first.len_utf8();
        let help = match first {
            '?' => "a choice is `if CONDITION then A else B`, and a default for null is `A ?? B`",
            _ => lookalike(first).unwrap_or("text goes in quotes, and an unusual column name in backticks"),
        };
        self.refuse(start, format!("unexpected character `{}`", first.escape_debug()), help)
    }
}

/// The digits and the point of a number literal.
pub fn digits(written: &str) -> Cow<'_, str> {
    let number = written.trim_end_matches('d');
    if number.contains('_') { number.replace('_', "").into() } else { number.into() }
}

/// `written` has no `#`.
pub fn date(written: &str) -> Option<NaiveDate> {
    let [year, month, day] = written.split('-').collect::<Vec<_>>()[..] else { return None };
    let shaped = year.len() == 4 && month.len() <= 2 && day.len() <= 2;
    NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).filter(|_| shaped)
}

/// The value of a string literal, given without its quotes.
pub fn unescape(written: &str) -> String {
    let (mut text, mut characters) = (String::with_capacity(written.len()), written.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => text.push(character),
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some('r') => text.push('\r'),
            Some(plain @ ('\\' | '"' | '\'')) => text.push(plain),
            Some(other) => text.extend([character, other]),
        }
    }
    text
}
