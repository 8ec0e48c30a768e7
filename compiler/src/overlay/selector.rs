//! A group's `match`: a condition whose columns are a channel's labels.

use clinker_grammar::cxl::{self as syntax, TokenKind};
use clinker_plan::expr::{Expr, Expression};
use clinker_plan::{Field, Name, Schema, Type, Value};
use clinker_semantics::scalar::{Interpreter, Scratch};

use super::channel::{Channel, channels};
use super::file::{FileKind, Overlay};
use super::keys::{GROUP, GROUP_HEADER};
use crate::cxl;
use crate::db::{Db, File, Unit};
use crate::diagnostic::{CURSOR, Code, Diagnostic, Loc};
use crate::model::callable::{AGGREGATES, Callable};
use crate::model::{Check, Globals, Report};

/// A selector, checked against labels of certain names and types.
#[derive(Default)]
struct Selector {
    /// `None` if the group has none, or it has a mistake.
    condition: Option<(Expression, Loc)>,
    is_being_typed: bool,
    report: Report,
}

/// Whether the `match` of the group in `file` is true of the labels of `channel`. `None` after a mistake.
pub fn matches(db: &dyn Db, unit: Unit, file: File, channel: &Channel, report: &mut Report) -> Option<bool> {
    let labels = Vec::from_iter(readable(channel));
    let selector = selector(db, unit.base(db), file, columns(labels.iter().copied()));
    let with_labels = |diagnostic: Diagnostic<Loc>| {
        match diagnostic.code {
        Code::E202 => diagnostic,
        Code::E203 => diagnostic.label(channel.labels_at.clone(), "the channel's labels").help(
            "a selector reads only labels that are text, bools or numbers, and each channel that it is tried on needs them",
        ),
        _ => diagnostic.label(channel.labels_at.clone(), "the channel's labels"),
    }
    };
    report.diagnostics.extend(selector.report.diagnostics.iter().cloned().map(with_labels));
    report.mentions.extend(selector.report.mentions.iter().cloned());
    let Some((Expression { arena, root, .. }, at)) = &selector.condition else {
        return (!selector.report.has_errors()).then_some(false);
    };
    let read = |expr: &Expr| expr.column().map_or(Value::Null, |slot| labels[slot.index()].1.clone());
    let (locals, scratch) = (&mut vec![Value::Null; arena.locals as usize], &mut Scratch::default());
    match (Interpreter { arena, read: &read, locals, scratch, debugged: Vec::new() }).value(*root) {
        Ok(value) => Some(value == Value::Bool(true)),
        Err(fault) => {
            let message = format!("the group's `match` fails: {}", fault.describe());
            report.fail(with_labels(Diagnostic::new(Code::E123, at.clone(), message)))
        }
    }
}

/// Reports what is wrong with the `match` of the group in `file`, whatever the labels.
pub fn check_without_labels(db: &dyn Db, unit: Unit, file: File, report: &mut Report) {
    let unit = unit.base(db);
    let mut checked = selector(db, unit, file, Vec::new());
    if checked.is_being_typed || unit.options(db).is_overlay {
        // An editor is offered the labels of all channels.
        let mut labels = Vec::from_iter(channels(db, unit).flat_map(readable));
        labels.sort_by_key(|(name, _)| name);
        labels.dedup_by_key(|(name, _)| name);
        checked = selector(db, unit, file, columns(labels.into_iter()));
        report.mentions.extend(checked.report.mentions.iter().cloned());
    }
    let stands =
        |found: &&Diagnostic<Loc>| matches!(found.code, Code::E123 | Code::E202) || found.expected.is_some();
    report.diagnostics.extend(checked.report.diagnostics.iter().filter(stands).cloned());
}

fn readable(channel: &Channel) -> impl Iterator<Item = &(Name, Value)> {
    channel
        .labels
        .iter()
        .filter(|(_, value)| matches!(value.ty(), Type::String | Type::Bool | Type::Int | Type::Float))
}

fn columns<'a>(labels: impl Iterator<Item = &'a (Name, Value)>) -> Vec<Field> {
    labels
        .map(|(name, value)| Field { name: name.clone(), ty: value.ty(), nullable: false, hidden: false })
        .collect()
}

/// Channels whose labels have the same names and types share the query.
#[salsa::tracked(no_eq)]
fn selector(db: &dyn Db, unit: Unit, file: File, labels: Vec<Field>) -> Selector {
    let Some(overlay) = Overlay::read(db, unit, file, FileKind::Group, &mut Report::default()) else {
        return Selector::default();
    };
    let setting = overlay.root().get(GROUP::group).get(GROUP_HEADER::match_);
    let (Some(text), at) = (setting.text(), setting.loc()) else { return Selector::default() };
    let (globals, placeholders) = (&Globals::default(), &setting.document().placeholders());
    let report = Report { diagnostics: forbidden(text, &at), ..Report::default() };
    let mut check = Check { db, unit, globals, name: "match", inputs: &[], placeholders, report };
    let input = &Schema { fields: labels, open: false };
    let condition = (!check.report.has_errors()).then(|| {
        cxl::condition(
            &mut check,
            cxl::Text { text, at: &at, input: Some(input), facts: &[], declares: &[] },
            Code::E202,
        )
    });
    check.report.prefix_messages(|| "the group's `match`".to_owned());
    let condition = condition.flatten().map(|condition| (condition, at));
    Selector { condition, is_being_typed: text.contains(CURSOR), report: check.report }
}

/// An error for each thing in `text` that labels alone do not settle.
fn forbidden(text: &str, at: &Loc) -> Vec<Diagnostic<Loc>> {
    let (tokens, _) = syntax::tokens(text);
    let kind = |index: Option<usize>| Some(tokens.get(index?)?.kind);
    let found = tokens.iter().enumerate().filter_map(|(index, token)| {
        let word = &text[token.span.range()];
        let is_call = kind(Some(index + 1)) == Some(TokenKind::OpenParen)
            && kind(index.checked_sub(1)) != Some(TokenKind::Dot);
        let is_aggregate = is_call && Callable::find(&AGGREGATES, word).is_some();
        (is_aggregate || matches!(token.kind, TokenKind::Namespace | TokenKind::Now | TokenKind::Use)).then(
            || {
                Diagnostic::new(
                    Code::E123,
                    at.within(token.span),
                    format!("`{word}` cannot stand in a selector"),
                )
                .help("a selector is settled at compile time, by the channel's labels alone")
            },
        )
    });
    found.collect()
}
