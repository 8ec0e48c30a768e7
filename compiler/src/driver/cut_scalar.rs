//! Explains a syntax error in CXL that YAML has cut short, having taken a date such as `#2031-04-01#` for a comment.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self, TokenKind};
use clinker_grammar::yaml::Style;

use crate::diagnostic::{Diagnostic, FileSpan, Loc};

/// `diagnostic`, with its cause and its fix if a date follows the plain scalar `scalar` on its line.
pub fn explain(diagnostic: Diagnostic<Loc>, scalar: &FileSpan) -> Diagnostic<Loc> {
    let (text, start) = (&scalar.file.text, scalar.span.start as usize);
    let rest = text[scalar.span.end as usize..].split(['\n', '\r']).next().unwrap_or_default().trim_end();
    let Some(date) = cxl::tokens(rest).0.first().copied().filter(|token| token.kind == TokenKind::Date)
    else {
        return diagnostic;
    };
    let whole = Span::new(start, scalar.span.end as usize + rest.len());
    let quoted = format!("'{}'", Style::SingleQuoted.escape(&text[whole.range()]));
    let message = format!(
        "{}; YAML has read ` {}` as the start of a comment",
        diagnostic.message,
        &rest[date.span.range()]
    );
    let at = Loc::Text { file: scalar.file.path.as_path().into(), span: whole };
    Diagnostic { message, help: Vec::new(), ..diagnostic }.fix("put the whole value in quotes", at, quoted)
}
