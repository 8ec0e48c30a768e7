//! A transform's `log` events.

use std::num::NonZeroU64;

use clinker_plan::node::{LogEvent, LogWhen};
use clinker_plan::{Level, Schema};

use crate::config::{Key, Setting, Shape, keys};
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Need, Report, ScopedVariable};
use crate::nodes::order::column;

const MAX_EVENTS: usize = 32;
const MAX_NAME_BYTES: usize = 128;
const MAX_MESSAGE_BYTES: usize = 1024;

keys! { pub EVENT:
    name: Text, required, "Identifiers joined by dots.";
    level: Word(&["trace", "debug", "info", "warn", "error"]), required, "The `--log-level` that shows it.";
    when: Word(&["before_transform", "after_transform", "per_record", "on_error"]), required,
        "When it is printed.";
    message: Text, required, "Fixed text.";
    every: Shape::POSITIVE, "For `per_record`: the first record, and then each that is this many further.";
    condition: Cxl, "For `per_record`: a condition on the input record.";
    fields: List(&Column), "For `per_record` and `on_error`: the input columns to print.";
    ..Key::refused("log_rule", Code::E506, "it is retired; give the event its own `name` and `message`");
}

pub fn lower(
    check: &mut Check<'_>,
    list: Setting<'_>,
    input: Option<&Schema>,
    declares: &[ScopedVariable],
) -> Option<Vec<LogEvent>> {
    if let Some(surplus) = list.items().nth(MAX_EVENTS) {
        check
            .report
            .add(surplus.key_diagnostic(Code::E510, format!("`log` may have at most {MAX_EVENTS} events")));
    }
    let lowered: Vec<_> = list.items().map(|item| event(check, item, input, declares)).collect();
    lowered.into_iter().collect()
}

fn event(
    check: &mut Check<'_>,
    item: Setting<'_>,
    input: Option<&Schema>,
    declares: &[ScopedVariable],
) -> Option<LogEvent> {
    let (name, message) = (
        name(item.get(EVENT::name), &mut check.report),
        message(item.get(EVENT::message), &mut check.report),
    );
    let fields: Vec<_> =
        item.get(EVENT::fields).items().map(|field| column(check, field, input?, Code::E374)).collect();
    if let Some(name) = name {
        let fields = item.get(EVENT::fields).items().filter_map(|field| Some(field.text()?.into())).collect();
        check
            .report
            .needs
            .push((Need::LogEvent { name: name.to_owned(), fields }, item.get(EVENT::name).loc()));
    }
    let at = item.get(EVENT::condition).loc();
    let condition = item
        .get(EVENT::condition)
        .text()
        .map(|text| cxl::Text { text, at: &at, input, facts: check.input_facts(), declares })
        .map(|text| cxl::condition(check, text, Code::E373));

    let when = item.get(EVENT::when).word()?;
    let misplaced: &[Key] = match when {
        "per_record" => &[],
        "on_error" => &[EVENT::every, EVENT::condition],
        _ => &[EVENT::every, EVENT::condition, EVENT::fields],
    };
    for &key in misplaced.iter().filter(|&&key| item.get(key).is_given()) {
        let diagnostic =
            item.get(key).key_diagnostic(Code::E510, format!("`{key}` does not go with `when: {when}`"));
        check.report.add(diagnostic.help("remove it, or use `when: per_record`"));
    }
    let when = match when {
        "before_transform" => LogWhen::Before,
        "after_transform" => LogWhen::After,
        "on_error" => LogWhen::OnError,
        _ if !item.get(EVENT::every).is_given() => {
            let diagnostic =
                item.get(EVENT::when).diagnostic(Code::E510, "a `per_record` event needs `every`");
            return check
                .report
                .fail(diagnostic.help("add `every: 1` for each record, or `every: 1000` for a sample"));
        }
        _ => LogWhen::PerRecord {
            every: item.get(EVENT::every).count().and_then(NonZeroU64::new)?,
            condition: condition.map_or(Some(None), |condition| condition.map(Some))?,
        },
    };
    Some(LogEvent {
        name: name?.to_owned(),
        level: Level::ALL.into_iter().find(|level| Some(level.name()) == item.get(EVENT::level).word())?,
        when,
        message: message?.to_owned(),
        fields: fields.into_iter().collect::<Option<_>>()?,
    })
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|each| each.is_ascii_alphanumeric() || each == '_')
}

fn name<'a>(setting: Setting<'a>, report: &mut Report) -> Option<&'a str> {
    let name = setting.text()?;
    if name.len() <= MAX_NAME_BYTES && name.split('.').all(is_identifier) {
        return Some(name);
    }
    let message =
        format!("an event's `name` must be identifiers joined by dots, in at most {MAX_NAME_BYTES} bytes");
    report.fail(setting.diagnostic(Code::E510, message).help("for example `orders.large`"))
}

fn message<'a>(setting: Setting<'a>, report: &mut Report) -> Option<&'a str> {
    let text = setting.text()?;
    let mut braced = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    if let Some(field) = braced.find(|field| field.split('.').all(is_identifier)) {
        let diagnostic = setting
            .diagnostic(Code::E510, format!("a `message` is fixed text, and cannot fill in `{{{field}}}`"));
        return report.fail(diagnostic.help(format!("print the column with `fields: [{field}]`")));
    }
    if text.len() > MAX_MESSAGE_BYTES {
        return report.fail(
            setting.diagnostic(Code::E510, format!("a `message` may have at most {MAX_MESSAGE_BYTES} bytes")),
        );
    }
    Some(text)
}
