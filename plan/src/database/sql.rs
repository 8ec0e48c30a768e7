//! As much of SQL as it takes to tell statements and parameters from quoted text and comments.

use std::ops::Range;

use super::{Engine, TableName};
use crate::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Word,
    /// `?`
    Mark,
    /// `:name`
    Named,
    /// PostgreSQL's `?` operator, written `??` as in JDBC.
    EscapedMark,
    Open,
    Close,
    Semicolon,
    Other,
}

/// One statement, without its semicolon or the comments around it.
pub struct Statement<'a> {
    sql: &'a str,
    tokens: Vec<(Kind, Range<usize>)>,
}

/// A sink's `query`, as its engine takes it.
#[derive(Debug, PartialEq, Eq)]
pub struct Bound {
    pub sql: String,
    /// The column that each parameter takes.
    pub columns: Vec<usize>,
}

/// What an `INSERT INTO table [(columns)] VALUES (...)` does with its parameters.
pub struct InsertValues {
    pub table: TableName,
    /// The index of each parameter that is a whole value, and the column that it fills.
    pub parameters: Vec<(usize, InsertedColumn)>,
}

/// How an `INSERT` says which column a value is for.
pub enum InsertedColumn {
    Named(String),
    Position(usize),
}

/// Splits at each semicolon that is not quoted or in the body of a trigger or routine.
pub fn statements(sql: &str, engine: Engine) -> Vec<Statement<'_>> {
    let (mut all, mut tokens) = (Vec::new(), Vec::<(Kind, Range<usize>)>::new());
    let (mut at, mut depth) = (0, 0_u32);
    while at < sql.len() {
        let (kind, end) = token(sql, at, engine, engine == Engine::MySql);
        let is = |span: &Range<usize>, word: &str| sql[span.clone()].eq_ignore_ascii_case(word);
        let (span, after_end) = (at..end, tokens.last().is_some_and(|(_, last)| is(last, "end")));
        if kind == Some(Kind::Word) && tokens.first().is_some_and(|(_, first)| is(first, "create")) {
            if after_end {
                // `END IF` and its like close something that was not counted.
                depth += u32::from(["if", "loop", "while", "repeat"].iter().any(|word| is(&span, word)));
            } else if is(&span, "begin") || is(&span, "case") {
                depth += 1;
            }
            depth = depth.saturating_sub(u32::from(is(&span, "end")));
        }
        match kind {
            Some(Kind::Semicolon) if depth == 0 => all.push(std::mem::take(&mut tokens)),
            kind => tokens.extend(kind.map(|kind| (kind, span))),
        }
        at = end;
    }
    all.push(tokens);
    all.into_iter().filter(|tokens| !tokens.is_empty()).map(|tokens| Statement { sql, tokens }).collect()
}

/// The error completes "the `query` ...".
pub fn single(sql: &str, engine: Engine) -> Result<Statement<'_>, String> {
    match <[_; 1]>::try_from(statements(sql, engine)) {
        Ok([statement]) => Ok(statement),
        Err(all) => Err(format!("must be one statement, but holds {}", all.len())),
    }
}

/// Where each `:NAME` of `sql` stands, without its colon. One in quotes, a comment or square brackets is none.
pub fn named_parameters(sql: &str, engine: Engine) -> Vec<Range<usize>> {
    let (mut found, mut depth) = (Vec::new(), 0_u32);
    for (kind, span) in statements(sql, engine).into_iter().flat_map(|statement| statement.tokens) {
        match &sql[span.clone()] {
            "[" => depth += 1,
            "]" => depth = depth.saturating_sub(1),
            _ if kind == Kind::Named && depth == 0 => found.push(span.start + 1..span.end),
            _ => {}
        }
    }
    found
}

/// The statements of a `custom_sql`. The error completes "`custom_sql` ...".
pub fn script(sql: &str, engine: Engine) -> Result<Vec<Statement<'_>>, String> {
    let all = statements(sql, engine);
    match all.iter().find(|statement| statement.controls_transaction()) {
        Some(statement) => Err(format!("may not begin or end a transaction, as `{}` does", statement.text())),
        None => Ok(all),
    }
}

/// Ties the marks of a sink's `query` to `columns`. The error completes "the `query` ...".
pub fn bind(sql: &str, columns: &[Name], engine: Engine) -> Result<Bound, String> {
    let statement = single(sql, engine)?;
    let count = |wanted| statement.tokens.iter().filter(|(kind, _)| *kind == wanted).count();
    let (marks, is_positional) = (count(Kind::Mark), count(Kind::Named) == 0);
    let listed = || columns.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if !is_positional && marks > 0 {
        return Err("has both `?` and `:name` marks".to_owned());
    }
    if is_positional && marks != columns.len() {
        return Err(format!(
            "has {marks} `?` mark(s), but the sink has {} column(s): {}",
            columns.len(),
            listed()
        ));
    }
    let mut bound = Bound { sql: String::new(), columns: Vec::new() };
    let mut copied = statement.span().start;
    for (kind, span) in &statement.tokens {
        let column = match kind {
            Kind::Mark => Some(bound.columns.len()),
            Kind::Named => {
                let name = &sql[span.start + 1..span.end];
                let unknown = || format!("binds `:{name}`, but the sink's columns are {}", listed());
                Some(columns.iter().position(|column| **column == *name).ok_or_else(unknown)?)
            }
            Kind::EscapedMark => None,
            _ => continue,
        };
        bound.sql.push_str(&sql[copied..span.start]);
        bound.columns.extend(column);
        match column {
            Some(_) if engine == Engine::Postgres => {
                bound.sql.push_str(&format!(" ${} ", bound.columns.len()))
            }
            _ => bound.sql.push('?'),
        }
        copied = span.end;
    }
    bound.sql.push_str(&sql[copied..statement.span().end]);
    Ok(bound)
}

impl<'a> Statement<'a> {
    fn span(&self) -> Range<usize> {
        self.tokens[0].1.start..self.tokens[self.tokens.len() - 1].1.end
    }

    pub fn text(&self) -> &'a str {
        &self.sql[self.span()]
    }

    /// The statement's words outside parentheses.
    fn words(&self) -> impl Iterator<Item = Range<usize>> {
        let mut depth = 0;
        self.tokens.iter().filter_map(move |(kind, span)| {
            depth += i32::from(*kind == Kind::Open) - i32::from(*kind == Kind::Close);
            (*kind == Kind::Word && depth == 0).then(|| span.clone())
        })
    }

    pub fn starts_with(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(&self.sql[self.tokens[0].1.clone()]))
    }

    /// Whether `word` stands outside all parentheses.
    pub fn has(&self, word: &str) -> bool {
        self.tail(word).is_some()
    }

    /// The statement's text from the first such `word` on.
    pub fn tail(&self, word: &str) -> Option<&'a str> {
        let found = self.words().find(|own| self.sql[own.clone()].eq_ignore_ascii_case(word))?;
        Some(&self.sql[found.start..self.span().end])
    }

    /// `None` unless it inserts a list of `VALUES`. Whatever follows that list is ignored.
    pub fn insert_values(&self, engine: Engine) -> Option<InsertValues> {
        if !self.starts_with(&["insert", "replace"]) {
            return None;
        }
        let texts = Vec::from_iter(self.tokens.iter().map(|(_, span)| &self.sql[span.clone()]));
        let is_any = |text: &str, words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let keywords =
            ["or", "rollback", "abort", "replace", "fail", "ignore", "low_priority", "high_priority"];
        let mut at = 1 + texts[1..].iter().take_while(|text| is_any(text, &keywords)).count();
        at += usize::from(is_any(texts.get(at)?, &["into"]));
        let mut parts = vec![identifier(texts.get(at)?, engine)];
        while *texts.get(at + 1)? == "." {
            at += 2;
            parts.push(identifier(texts.get(at)?, engine));
        }
        // An alias, the columns and PostgreSQL's `OVERRIDING ... VALUE` may come before the values.
        let (mut names, mut parameters) = (Vec::new(), Vec::new());
        let (mut depth, mut position, mut in_values) = (0, 0, false);
        let is_mark = |kind: Kind| matches!(kind, Kind::Mark | Kind::Named);
        for at in at + 1..texts.len() {
            let (kind, text) = (self.tokens[at].0, texts[at]);
            let is_whole_item = depth == 1
                && is_any(texts[at - 1], &["(", ","])
                && matches!(texts.get(at + 1), Some(&(")" | ",")));
            match text {
                "(" | "[" => depth += 1,
                ")" | "]" => depth -= 1,
                "," if depth == 0 => position = 0,
                "," => position += usize::from(depth == 1 && in_values),
                _ if depth == 0 && is_any(text, &["values", "value"]) => in_values = true,
                _ if depth == 0 && (in_values || is_any(text, &["select", "set", "with", "partition"])) => {
                    break;
                }
                // A part of a column, as in `(address.city)`, or a query.
                _ if depth > 0 && !in_values && !is_whole_item => return None,
                _ if is_whole_item && !in_values => names.push(identifier(text, engine)),
                _ if is_whole_item && is_mark(kind) => {
                    let column = match names.is_empty() {
                        true => InsertedColumn::Position(position),
                        false => InsertedColumn::Named(names.get(position)?.clone()),
                    };
                    parameters
                        .push((self.tokens[..at].iter().filter(|token| is_mark(token.0)).count(), column));
                }
                _ => {}
            }
        }
        in_values.then_some(InsertValues { table: TableName(parts), parameters })
    }

    /// Whether it would begin or end a transaction.
    fn controls_transaction(&self) -> bool {
        self.starts_with(&["begin", "start", "commit", "end", "abort"])
            || (self.starts_with(&["rollback"]) && !self.has("to"))
    }

    /// Whether it defines rather than fills. MySQL commits before each such statement.
    pub fn is_ddl(&self) -> bool {
        let others = [
            "alter", "rename", "truncate", "grant", "revoke", "lock", "analyze", "optimize", "repair",
            "flush",
        ];
        self.starts_with(&others) || (self.starts_with(&["create", "drop"]) && !self.has("temporary"))
    }

    /// Whether its first word says that it changes the database.
    pub fn writes(&self) -> bool {
        let verbs = ["insert", "update", "delete", "merge", "replace", "create", "drop", "attach", "vacuum"];
        self.starts_with(&verbs) || self.is_ddl() || self.controls_transaction()
    }
}

/// The name that a token stands for.
fn identifier(token: &str, engine: Engine) -> String {
    let inside = token.get(1..token.len() - 1).unwrap_or_default();
    match token.chars().next() {
        Some('"') => inside.replace("\"\"", "\""),
        Some('`' | '[' | '\'') => inside.to_owned(),
        _ if engine == Engine::Postgres => token.to_ascii_lowercase(),
        _ => token.to_owned(),
    }
}

/// Where the last token, blank or comment of `sql` starts.
pub(super) fn last_token(sql: &str, engine: Engine, backslash_escapes: bool) -> usize {
    let next = |&at: &usize| Some(token(sql, at, engine, backslash_escapes).1).filter(|&end| end < sql.len());
    std::iter::successors(Some(0), next).last().unwrap_or(0)
}

/// The kind and the end of the token at `start`. Blanks and comments have no kind.
fn token(sql: &str, start: usize, engine: Engine, backslash_escapes: bool) -> (Option<Kind>, usize) {
    let rest = &sql[start..];
    let in_word = |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
    let word = |text: &str| text.find(|character| !in_word(character)).unwrap_or(text.len());
    let until =
        |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
    let (is_postgres, is_mysql) = (engine == Engine::Postgres, engine == Engine::MySql);
    let follows_value = sql[..start].ends_with(|last| in_word(last) || matches!(last, ']' | ':'));
    let first = rest.chars().next().expect("the text has not ended");
    let after = &rest[first.len_utf8()..];
    let (kind, len) = match first {
        _ if first.is_whitespace() => (None, first.len_utf8()),
        '-' if after.starts_with('-') && !(is_mysql && after[1..].starts_with(|next| next > ' ')) => {
            (None, until(0, "\n"))
        }
        '#' if is_mysql => (None, until(0, "\n")),
        '/' if after.starts_with('*') => (None, comment(rest, is_postgres)),
        '\'' => (Some(Kind::Other), quoted(rest, backslash_escapes)),
        '"' => (Some(Kind::Other), quoted(rest, backslash_escapes && is_mysql)),
        'e' | 'E' if is_postgres && after.starts_with('\'') => (Some(Kind::Other), 1 + quoted(after, true)),
        '`' if !is_postgres => (Some(Kind::Other), until(1, "`")),
        '[' if engine == Engine::Sqlite => (Some(Kind::Other), until(1, "]")),
        '$' if is_postgres && let Some(tag) = after[..word(after)].find('$') => {
            (Some(Kind::Other), until(tag + 2, &rest[..tag + 2]))
        }
        '?' if is_postgres && after.starts_with('?') => (Some(Kind::EscapedMark), 2),
        '?' => (Some(Kind::Mark), 1),
        ':' if !follows_value && after.starts_with(|next: char| next.is_alphabetic() || next == '_') => {
            (Some(Kind::Named), 1 + word(after))
        }
        '(' => (Some(Kind::Open), 1),
        ')' => (Some(Kind::Close), 1),
        ';' => (Some(Kind::Semicolon), 1),
        _ if in_word(first) => (Some(Kind::Word), word(rest)),
        _ => (Some(Kind::Other), first.len_utf8()),
    };
    (kind, start + len)
}

/// The length of the quoted text that `text` starts with.
fn quoted(text: &str, backslash_escapes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() && (bytes[at] != bytes[0] || bytes.get(at + 1) == Some(&bytes[0])) {
        at += 1 + usize::from(bytes[at] == bytes[0] || (backslash_escapes && bytes[at] == b'\\'));
    }
    text.len().min(at + 1)
}

fn comment(text: &str, nests: bool) -> usize {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 2, 1);
    while depth > 0 && at < bytes.len() {
        match &bytes[at..] {
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            [b'/', b'*', ..] if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    at
}
