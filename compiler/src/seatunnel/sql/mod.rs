//! The Sql transform: `SELECT items FROM name [WHERE condition]`.
//!
//! sqlparser reads each expression. The clauses around them are read here, so that every other clause is refused
//! by name, and an item can be named by its text.

mod expressions;
mod functions;

use clinker_grammar::Span;
use clinker_plan::database::{Engine, quoting};
use clinker_plan::expr::Expr as Lowest;
use sqlparser::ast::{Expr, Ident};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Token, Tokenizer};

use self::expressions::Lowering;
use super::Plugin;
use super::nodes::{Derivation, LoweredPlugin, Selection};
use super::table::{DataSet, all, id_part};
use crate::config::{Variant, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};

pub const VARIANT: Variant =
    Variant { name: "Sql", doc: "Computes columns and filters rows with a `SELECT`.", keys: &[OPTIONS] };

keys! { pub OPTIONS:
    query: Sql, required, "`SELECT items FROM name [WHERE condition]`.";
}

const FORM: &str = "the supported form is `SELECT items FROM name [WHERE condition]`";

/// sqlparser's tree is as deep as a chain of operators is long, and is dropped by recursion.
const MAX_OPERATORS: usize = 4000;
const MAX_NESTING: usize = 64;

/// How many steps a row may take. `BETWEEN` and its like compute an operand twice.
const MAX_STEPS: u64 = 1_000_000;

/// The SQL dialect of SeaTunnel's Zeta engine.
#[derive(Debug)]
struct Zeta;

impl Dialect for Zeta {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    /// A column may be called `interval` or `exists`.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        false
    }

    /// `||` binds less tightly than arithmetic, and more than a comparison.
    fn get_next_precedence(&self, parser: &Parser<'_>) -> Option<Result<u8, ParserError>> {
        (parser.peek_token_ref().token == Token::StringConcat).then_some(Ok(25))
    }
}

struct Select {
    items: Vec<Item>,
    table: Vec<Ident>,
    alias: Option<Ident>,
    condition: Option<(Expr, Span)>,
}

enum Item {
    /// `*` or `name.*`.
    All(Option<Ident>, Span),
    One(Box<Expr>, Span, Option<Ident>),
}

/// The query's text, and where it stands.
struct Query<'a> {
    text: &'a str,
    at: Loc,
    /// For each line, the offset of each of its characters and of its end.
    offsets: Vec<Vec<usize>>,
}

type Parsed<T> = Result<T, Box<Diagnostic<Loc>>>;

pub fn lower(plugin: &mut Plugin<'_>, input: Option<&DataSet>) -> Option<LoweredPlugin> {
    let setting = plugin.config.get(OPTIONS::query);
    // Its literals and names are quoted as SQLite's are.
    let text = quoting::fill(&setting.sql()?, Engine::Sqlite, false).map_or_else(
        |cause| {
            plugin.report.fail(setting.diagnostic(Code::E802, format!("the value of a variable {cause}")))
        },
        Some,
    )?;
    let query = Query::new(&text, setting.loc());
    let select = query.parse().map_or_else(|mistake| plugin.report.fail(*mistake), Some)?;
    let (input, table) = (input?, select.table.last()?);
    let id = input.id().literal();
    let known: Vec<&str> = plugin
        .inputs
        .iter()
        .map(|name| &**name)
        .chain(id.as_deref().and_then(|id| id_part(id, "table_name")))
        .chain(["dual"])
        .collect();
    if id.is_some() && !known.iter().any(|name| name.eq_ignore_ascii_case(&table.value)) {
        let diagnostic = Diagnostic::new(
            Code::W803,
            query.place(query.span(table.span)),
            format!("`{}` is not the name of its input, which is read all the same", table.value),
        );
        plugin
            .report
            .add(diagnostic.did_you_mean(&table.value, known).help("name the input, or write `FROM dual`"));
    }
    let mut selection = Selection { place: Some(plugin.lines.of(setting)), ..Selection::default() };
    let qualifiers = [Some(&*table.value), select.alias.as_ref().map(|alias| &*alias.value)];
    let mut lowering = Lowering {
        query: &query,
        input,
        qualifiers,
        terms: Default::default(),
        report: &mut plugin.report,
        whole: Span::default(),
        depth: 0,
    };
    let items = all(select.items.iter().map(|item| add_item(item, &mut lowering, &mut selection)));
    if let Some((condition, span)) = &select.condition {
        lowering.whole = *span;
        let condition = lowering.condition(condition)?;
        selection.filter = Some(lowering.terms.id(condition));
    }
    selection.terms = lowering.terms;
    if selection.terms.max_steps() > MAX_STEPS {
        return plugin.report.fail(setting.diagnostic(
            Code::E807,
            format!("the `query` takes more than the limit of {MAX_STEPS} steps for a row"),
        ));
    }
    items.map(|_| LoweredPlugin::Transform(selection))
}

fn add_item(item: &Item, lowering: &mut Lowering<'_>, selection: &mut Selection) -> Option<()> {
    let (query, input) = (lowering.query, lowering.input);
    let (expr, span, alias) = match item {
        Item::All(Some(name), span) if !lowering.is_qualifier(name) => {
            return lowering.report.fail(*query.unsupported(
                *span,
                &format!("`{}.*`", name.value),
                "`*` stands for the columns of the input alone",
            ));
        }
        Item::All(_, span) => {
            let mut columns = input.columns.iter().zip(0..);
            return columns.try_for_each(|((name, column), index)| {
                selection.add(
                    name,
                    column.clone(),
                    Derivation::Input(index),
                    query.place(*span),
                    lowering.report,
                )
            });
        }
        Item::One(expr, span, alias) => (expr, *span, alias),
    };
    lowering.whole = span;
    let term = lowering.expression(expr)?;
    let (name, at) = match (alias, &**expr) {
        (Some(name), _) | (None, Expr::Identifier(name)) => (&*name.value, query.span(name.span)),
        (None, Expr::CompoundIdentifier(path)) => (&*path.last()?.value, span),
        (None, _) => (&query.text[span.range()], span),
    };
    if alias.is_some() {
        lowering.report.columns.push((name.into(), query.place(at)));
    }
    let (ty, id) = (term.ty, lowering.terms.id(term));
    let (column, origin) = match lowering.terms.arena()[id] {
        Lowest::Column(slot) if input.columns[slot.index()].ty == ty => {
            (input.columns[slot.index()].clone(), Derivation::Input(slot.index()))
        }
        _ => (ty.into(), Derivation::Computed(id)),
    };
    selection.add(name, column, origin, query.place(at), lowering.report)
}

impl<'a> Query<'a> {
    fn new(text: &'a str, at: Loc) -> Self {
        let mut offsets = vec![vec![0]];
        for (offset, character) in text.char_indices() {
            offsets.extend((character == '\n').then(Vec::new));
            offsets.last_mut().into_iter().for_each(|line| line.push(offset + character.len_utf8()));
        }
        Self { text, at, offsets }
    }

    /// What sqlparser places nowhere is at the end.
    fn offset(&self, tokenizer::Location { line, column }: tokenizer::Location) -> usize {
        let known =
            || self.offsets.get(line.checked_sub(1)? as usize)?.get(column.checked_sub(1)? as usize).copied();
        known().unwrap_or(self.text.trim_end().len())
    }

    fn span(&self, span: tokenizer::Span) -> Span {
        Span::new(self.offset(span.start), self.offset(span.end))
    }

    fn place(&self, span: Span) -> Loc {
        self.at.within(span)
    }

    fn mistake(&self, span: Span, cause: &str) -> Box<Diagnostic<Loc>> {
        Diagnostic::new(Code::E807, self.place(span), format!("in `query`, {cause}")).into()
    }

    fn unsupported(&self, span: Span, what: &str, supported: &str) -> Box<Diagnostic<Loc>> {
        Diagnostic::new(Code::E801, self.place(span), format!("in `query`, {what} is unsupported"))
            .help(supported)
            .into()
    }

    fn parse(&self) -> Parsed<Select> {
        let tokens = Tokenizer::new(&Zeta, self.text).tokenize_with_location().map_err(|error| {
            let start = self.offset(error.location);
            self.mistake(Span::new(start, start + 1), &error.message.to_lowercase())
        })?;
        let is_operator = |token: &Token| match token {
            Token::Word(word) => matches!(
                word.keyword,
                Keyword::AND
                    | Keyword::OR
                    | Keyword::XOR
                    | Keyword::IS
                    | Keyword::IN
                    | Keyword::LIKE
                    | Keyword::BETWEEN
                    | Keyword::UNION
            ),
            other => !matches!(
                other,
                Token::Whitespace(_)
                    | Token::Comma
                    | Token::Number(..)
                    | Token::SingleQuotedString(_)
                    | Token::LParen
                    | Token::RParen
            ),
        };
        if let Some(token) = tokens.iter().filter(|token| is_operator(&token.token)).nth(MAX_OPERATORS) {
            return Err(self.mistake(
                self.span(token.span),
                &format!("there are more than the limit of {MAX_OPERATORS} operators"),
            ));
        }
        let parser =
            &mut Parser::new(&Zeta).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
        // sqlparser's frames are large, above all in a debug build.
        stacker::maybe_grow(16 << 20, 32 << 20, || self.select(parser))
    }

    fn select(&self, parser: &mut Parser<'_>) -> Parsed<Select> {
        if !parser.parse_keyword(Keyword::SELECT) || parser.peek_keyword(Keyword::DISTINCT) {
            return Err(self.unexpected(parser, "`SELECT`"));
        }
        let mut items = vec![self.item(parser)?];
        while parser.consume_token(&Token::Comma) {
            items.push(self.item(parser)?);
        }
        if !parser.parse_keyword(Keyword::FROM) {
            return Err(self.unexpected(parser, "a comma or `FROM`"));
        }
        let mut table = Vec::new();
        while table.is_empty() || parser.consume_token(&Token::Period) {
            if parser.peek_token_ref().token == Token::LParen {
                return Err(self.unsupported(self.span(parser.peek_token_ref().span), "a subquery", FORM));
            }
            table.push(parser.parse_identifier().map_err(|error| self.syntax(parser, error))?);
        }
        let alias = parser
            .parse_optional_alias(RESERVED_FOR_TABLE_ALIAS)
            .map_err(|error| self.syntax(parser, error))?;
        if parser.peek_token_ref().token == Token::Comma {
            return Err(self.unsupported(
                self.span(parser.peek_token_ref().span),
                "a JOIN of several tables",
                FORM,
            ));
        }
        let condition = parser.parse_keyword(Keyword::WHERE).then(|| self.expression(parser)).transpose()?;
        while parser.consume_token(&Token::SemiColon) {}
        match parser.peek_token_ref().token {
            Token::EOF => Ok(Select { items, table, alias, condition }),
            _ => Err(self.unexpected(parser, "the end")),
        }
    }

    fn item(&self, parser: &mut Parser<'_>) -> Parsed<Item> {
        let start = self.span(parser.peek_token_ref().span);
        let qualifier = match parser.peek_tokens::<3>() {
            [Token::Mul, ..] => Some(None),
            [Token::Word(name), Token::Period, Token::Mul] => Some(Some(Ident::new(name.value))),
            _ => None,
        };
        if let Some(qualifier) = qualifier {
            while parser.next_token().token != Token::Mul {}
            return Ok(Item::All(qualifier, start));
        }
        if parser.peek_keyword(Keyword::FROM) {
            return Err(self.mistake(start, "an item is missing before `FROM`"));
        }
        let (expr, span) = self.expression(parser)?;
        let alias = parser
            .parse_optional_alias(RESERVED_FOR_COLUMN_ALIAS)
            .map_err(|error| self.syntax(parser, error))?;
        Ok(Item::One(expr.into(), span, alias))
    }

    fn expression(&self, parser: &mut Parser<'_>) -> Parsed<(Expr, Span)> {
        let start = self.span(parser.peek_token_ref().span);
        let expr = parser.parse_expr().map_err(|error| self.syntax(parser, error))?;
        let is_text =
            |index: &usize| !matches!(parser.token_at(*index).token, Token::Whitespace(_) | Token::EOF);
        let last = (0..parser.index())
            .rev()
            .find(is_text)
            .map_or(start, |index| self.span(parser.token_at(index).span));
        Ok((expr, start.to(last)))
    }

    fn syntax(&self, parser: &Parser<'_>, error: ParserError) -> Box<Diagnostic<Loc>> {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return self.mistake(
                self.span(parser.get_current_token().span),
                &format!("expressions nest deeper than the limit of {MAX_NESTING}"),
            );
        };
        let (message, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
        let place = place.split_once(", Column: ").and_then(|(line, column)| {
            Some(tokenizer::Location::new(line.parse().ok()?, column.parse().ok()?))
        });
        let start = self.offset(place.unwrap_or(tokenizer::Location::empty()));
        self.mistake(
            Span::new(start, start + 1),
            &message
                .replace("Expected:", "expected")
                .replace("found:", "but found")
                .replace("EOF", "the end"),
        )
    }

    /// The next token starts a clause that is not supported, or else is a mistake.
    fn unexpected(&self, parser: &Parser<'_>, expected: &str) -> Box<Diagnostic<Loc>> {
        use Keyword::*;
        let tokens = parser.peek_tokens_with_location::<3>();
        let clauses = [
            DISTINCT, GROUP, ORDER, SORT, CLUSTER, DISTRIBUTE, BY, HAVING, LIMIT, OFFSET, FETCH, UNION,
            INTERSECT, EXCEPT, MINUS, JOIN, INNER, LEFT, RIGHT, FULL, CROSS, NATURAL, OUTER, LATERAL, VIEW,
            WINDOW, QUALIFY, WITH, INTO, INSERT, UPDATE, DELETE, CREATE, DROP,
        ];
        let words: Vec<_> = tokens
            .iter()
            .take_while(|token| matches!(&token.token, Token::Word(word) if clauses.contains(&word.keyword)))
            .collect();
        let span = words.iter().fold(self.span(tokens[0].span), |span, word| span.to(self.span(word.span)));
        match &words[..] {
            [] if tokens[0].token == Token::EOF => {
                self.mistake(span, &format!("expected {expected}, but found the end")).help(FORM).into()
            }
            [] => self
                .mistake(span, &format!("expected {expected}, but found `{}`", tokens[0].token))
                .help(FORM)
                .into(),
            _ => self.unsupported(
                span,
                &words.iter().map(|word| word.to_string().to_uppercase()).collect::<Vec<_>>().join(" "),
                FORM,
            ),
        }
    }
}
