//! Reports whatever does not fit the declarations.

use clinker_grammar::yaml::lookalike;
use clinker_plan::container::Sources;

use super::placeholders::PlaceholderState;
use super::setting::flag;
use super::{Key, Presence, Setting, Shape, Tagged, job};
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::Report;

/// Checks `setting` against its shape, recursively. Messages call it `name`, as in "the node".
pub fn validate(setting: Setting<'_>, name: &str, report: &mut Report) {
    Validator { report, may_hold_secrets: false }.value(setting, ValueName { key: None, name, code: None });
}

struct Validator<'r> {
    report: &'r mut Report,
    /// Whether the value at hand lies below a key with an inherited code.
    may_hold_secrets: bool,
}

/// What a message calls a value.
#[derive(Clone, Copy)]
struct ValueName<'a> {
    /// If `name` is a key, the words before it, such as "each entry of ".
    key: Option<&'static str>,
    name: &'a str,
    code: Option<Code>,
}

impl ValueName<'_> {
    fn describe(self) -> String {
        match self.key {
            Some(part) => format!("{part}`{}`", self.name),
            None => self.name.to_owned(),
        }
    }
}

impl Validator<'_> {
    fn value(&mut self, setting: Setting<'_>, subject: ValueName<'_>) {
        if !self.placeholders(setting) {
            return;
        }
        let inner = ValueName { key: subject.key.map(|_| "each entry of "), ..subject };
        let fits = match setting.shape() {
            Shape::Anything | Shape::Node => true,
            Shape::DataPath | Shape::Table => setting.scalar().is_some(),
            Shape::Template => {
                let members = setting.pairs().flat_map(|(key, value)| [key, value]);
                setting.items().chain(members).for_each(|part| self.value(part, inner));
                true
            }
            Shape::Text | Shape::Reference | Shape::Column | Shape::Cxl | Shape::Sql | Shape::Scalar => {
                setting.scalar().is_some()
            }
            Shape::Flag => setting.raw_text().and_then(flag).is_some(),
            Shape::Int { .. } => setting.is_given() && setting.int().is_some(),
            Shape::Number => setting.is_given() && setting.number().is_some(),
            Shape::Word(words) => setting.raw_text().is_some_and(|text| words.contains(&text)),
            Shape::List(_) => {
                setting.items().for_each(|item| self.entry(item, inner));
                setting.is_list()
            }
            Shape::Map(_) => {
                for (key, value) in setting.pairs() {
                    self.placeholders(key);
                    let name = self.shown_key(key.raw_text().unwrap_or_default());
                    self.entry(value, ValueName { key: Some(""), name, ..subject });
                }
                setting.is_map()
            }
            Shape::Record(_) | Shape::Tagged(_) if setting.is_map() => return self.record(setting, subject),
            Shape::Record(_) | Shape::Tagged(_) | Shape::Either(_) => false,
        };
        if !fits {
            self.wrong_shape(setting, subject);
        }
    }

    /// An item of a list or a free map, which has no default to fall back on.
    fn entry(&mut self, setting: Setting<'_>, subject: ValueName<'_>) {
        if setting.is_given() || matches!(setting.shape(), Shape::Anything | Shape::Node | Shape::Scalar) {
            self.value(setting, subject);
        } else {
            self.wrong_shape(setting, subject);
        }
    }

    /// Checks a scalar's placeholders, and returns whether its text is known.
    fn placeholders(&mut self, setting: Setting<'_>) -> bool {
        let Some(substituted) = setting.substituted() else { return true };
        let at_run_time = setting.shape().is_deferred();
        for placeholder in &substituted.placeholders {
            let (name, at) = (&placeholder.name, setting.loc().within(placeholder.filled));
            match &placeholder.state {
                PlaceholderState::BadName => self.report.add(
                    Diagnostic::new(
                        Code::E505,
                        at,
                        format!("the variable name `{name}` holds a lower-case letter"),
                    )
                    .help(format!(
                        "write `${{{}}}`, or `$${{{name}}}` for the text itself",
                        name.to_uppercase()
                    )),
                ),
                PlaceholderState::Hidden | PlaceholderState::Dollar => {}
                _ if at_run_time => {}
                PlaceholderState::Unset => self.report.add(
                    Diagnostic::new(Code::E505, at, format!("the environment variable `{name}` is not set"))
                        .help(format!("set it, or give it a default: `${{{name}:-TEXT}}`")),
                ),
                PlaceholderState::Set(value) => {
                    drop(self.report.variables.insert(name.clone(), value.clone()))
                }
                PlaceholderState::Defaulted(text) => {
                    self.report.variables.extend([Sources::default_entry(name, text)])
                }
            }
        }
        substituted.is_complete()
    }

    fn record(&mut self, record: Setting<'_>, subject: ValueName<'_>) {
        let (keys_are_known, tag) = match record.shape() {
            Shape::Tagged(tagged) => (self.tag(record.tag(), tagged), tagged.tag.name),
            _ => (true, ""),
        };
        let mut misspelt = Vec::new();
        for (name, _) in record.pairs() {
            let Some(text) = self.placeholders(name).then(|| name.raw_text()).flatten() else { continue };
            match record.keys().find(|key| key.is_called(text)) {
                Some(key) if record.is_in_job() && key.presence == Presence::Refused(Code::E506) => {
                    self.report.add(job::unsupported_option(record, name, text))
                }
                None if record.is_in_job() && keys_are_known => {
                    misspelt.extend(job::slip_for(record, text).map(str::to_owned));
                    self.report.add(job::unknown_option(record, name, text))
                }
                Some(key) => self.key(record.child(key), key),
                None if keys_are_known => misspelt.extend(self.unknown_key(record, name, text)),
                None => {}
            }
        }
        // What an unknown type requires is unknown too.
        let has_unknown_type =
            !keys_are_known && record.pairs().any(|(name, _)| name.raw_text() == Some(tag));
        let required = record.keys().filter(|key| !has_unknown_type || key.name == tag).filter(|key| {
            key.presence == Presence::Required && !misspelt.iter().any(|near| near == key.name)
        });
        for key in required.filter(|key| !record.child(key).is_given()) {
            let message = format!(
                "{} needs `{}`",
                ValueName { key: subject.key.map(|_| ""), ..subject }.describe(),
                key.name
            );
            let diagnostic = record.child(key).diagnostic(key.code.unwrap_or(Code::E503), message);
            let help = match record.shape() {
                Shape::Tagged(tagged) if key.name == tag => {
                    format!("it is one of {}", variant_names(tagged))
                }
                _ => format!("`{}`: {}", key.name, key.doc),
            };
            self.report.add(diagnostic.here(format!("no `{}` is given", key.name)).help(help));
        }
    }

    fn key(&mut self, value: Setting<'_>, key: &'static Key) {
        match key.presence {
            Presence::Refused(code) => {
                let message = format!("the key `{}` is not accepted", key.name);
                self.report.add(value.key_diagnostic(code, message).help(key.doc));
            }
            _ if let Some(&(old, new)) = key.retired.iter().find(|(old, _)| value.text() == Some(old)) => {
                let message = format!("`{}: {old}` is no longer accepted", key.name);
                let diagnostic = value.diagnostic(Code::E506, message);
                self.report.add(diagnostic.fix(format!("write `{new}`"), value.loc(), new));
            }
            _ if value.is_given() && key.code_is_inherited => {
                let mut inner = Validator { report: self.report, may_hold_secrets: true };
                let before = inner.report.diagnostics.len();
                inner.value(value, ValueName { key: Some(""), name: key.name, code: key.code });
                for found in &mut self.report.diagnostics[before..] {
                    let is_general = matches!(found.code, Code::E502 | Code::E503 | Code::E504);
                    found.code = key.code.filter(|_| is_general).unwrap_or(found.code);
                }
            }
            _ if value.is_given() => {
                self.value(value, ValueName { key: Some(""), name: key.name, code: key.code })
            }
            _ => drop(self.placeholders(value)),
        }
    }

    /// With no space after its colon, a value becomes a part of its key.
    fn shown_key<'t>(&self, text: &'t str) -> &'t str {
        text.find(':').filter(|_| self.may_hold_secrets).map_or(text, |colon| &text[..=colon])
    }

    /// Reports an unknown key, and returns the key that was probably meant.
    fn unknown_key(&mut self, record: Setting<'_>, name: Setting<'_>, text: &str) -> Option<String> {
        let text = self.shown_key(text);
        let known =
            record.keys().filter(|key| !matches!(key.presence, Presence::Refused(_))).map(|key| key.name);
        let diagnostic =
            name.diagnostic(Code::E502, format!("unknown key `{text}`")).here("not a key of this block");
        let mut diagnostic = diagnostic.choices(text, "the keys here are", known);
        if let Some(holder) =
            record.keys().find(|key| record.child(key).keys().any(|inner| inner.name == text))
        {
            diagnostic.fix = None;
            diagnostic.help = vec![format!("`{text}` belongs under `{}`", holder.name)];
        } else if text == "nullable" && record.keys().any(|key| key.name == "type") {
            diagnostic.fix = None;
            diagnostic.help = vec!["it is part of the type, as in `type: nullable(int)`".to_owned()];
        } else if text.contains(':') {
            diagnostic.help.insert(0, "a key needs a space after its colon".to_owned());
        }
        let meant = diagnostic.fix.as_ref().map(|fix| fix.edits[0].1.clone());
        self.report.add(with_lookalike(diagnostic, text));
        meant
    }

    /// Checks a record's `type`, and returns whether it names a variant.
    fn tag(&mut self, tag: Setting<'_>, tagged: &Tagged) -> bool {
        let (Some(name), what) = (tag.text(), tagged.what) else { return false };
        if tag.is_in_job() && tagged.variant(name).is_none() {
            let names = tagged.variants.iter().map(|variant| variant.name);
            self.report.add(job::unsupported_word(tag, &format!("the {what} plugin"), name, names));
        } else if let Some(&(_, new, code)) = tagged.renamed.iter().find(|(old, ..)| *old == name) {
            let diagnostic = tag.diagnostic(code, format!("the {what} `{name}` is now called `{new}`"));
            self.report.add(diagnostic.here("no longer accepted").fix(
                format!("write `- type: {new}`"),
                tag.loc(),
                new,
            ));
        } else if tagged.variant(name).is_none() {
            let diagnostic = tag.diagnostic(Code::E504, format!("unknown {what} `{name}`"));
            let names = tagged.variants.iter().map(|variant| variant.name);
            self.report.add(with_lookalike(diagnostic.choices(name, "it is one of", names), name));
        }
        tagged.variant(name).is_some()
    }

    fn wrong_shape(&mut self, setting: Setting<'_>, subject: ValueName<'_>) {
        if let (true, Shape::Word(words), Some(text)) =
            (setting.is_in_job(), setting.shape(), setting.raw_text())
        {
            return self.report.add(job::unsupported_word(
                setting,
                &format!("the {}", subject.describe()),
                text,
                words.iter().copied(),
            ));
        }
        let found = match setting.raw_text() {
            _ if setting.is_list() => "a list".to_owned(),
            _ if setting.is_map() => "a map".to_owned(),
            Some("") | None => "empty".to_owned(),
            Some(_)
                if self.may_hold_secrets && matches!(setting.shape(), Shape::Map(_) | Shape::Record(_)) =>
            {
                "a single value".to_owned()
            }
            Some(text) => format!("`{}`", text.lines().next().unwrap_or_default()),
        };
        let message =
            format!("{} must be {}, but is {found}", subject.describe(), expectation(setting.declared));
        let mut diagnostic = setting.diagnostic(subject.code.unwrap_or(Code::E504), message);
        match (setting.shape(), setting.raw_text()) {
            (Shape::Word(words), Some(text)) => {
                diagnostic = diagnostic.did_you_mean(text, words.iter().copied())
            }
            (Shape::List(Shape::Text | Shape::Column | Shape::Reference | Shape::DataPath), Some(text))
                if !text.is_empty() =>
            {
                diagnostic = diagnostic.help(format!("a list is written in brackets: `[{text}]`"));
            }
            (Shape::Text | Shape::Table | Shape::DataPath | Shape::Cxl | Shape::Sql, None)
                if !setting.is_in_job() =>
            {
                diagnostic = diagnostic.help(
                    "YAML reads `{`, `[` and `: ` as structure; if this is meant as text, put it in quotes",
                );
            }
            (Shape::Record(_), _) => {
                let required = setting.keys().filter(|key| key.presence == Presence::Required);
                let names = listed(required.map(|key| key.name));
                diagnostic.help.extend(
                    (!names.is_empty()).then(|| format!("write `key: value` lines, with at least {names}")),
                );
            }
            _ => {}
        }
        self.report.add(with_lookalike(diagnostic, setting.raw_text().unwrap_or_default()));
    }
}

/// Describes the values that fit `shape`, as in "a whole number".
pub fn expectation(shape: &Shape) -> String {
    match *shape {
        Shape::Text | Shape::Scalar | Shape::Anything => "a single value".to_owned(),
        Shape::DataPath => "a path".to_owned(),
        Shape::Template => "text, a list or a map".to_owned(),
        Shape::Table => "the name of a table".to_owned(),
        Shape::Reference => "the name of a node".to_owned(),
        Shape::Column => "the name of a column".to_owned(),
        Shape::Cxl => "CXL text".to_owned(),
        Shape::Sql => "SQL text".to_owned(),
        Shape::Flag => "`true` or `false`".to_owned(),
        Shape::Int { min: i64::MIN, .. } => "a whole number".to_owned(),
        Shape::Int { min, max: i64::MAX } => format!("a whole number of at least {min}"),
        Shape::Int { min, max } => format!("a whole number from {min} to {max}"),
        Shape::Number => "a number".to_owned(),
        Shape::Word([only]) => format!("`{only}`"),
        Shape::Word(words) => format!("one of {}", listed(words)),
        Shape::List(_) => "a list".to_owned(),
        Shape::Map(_) | Shape::Record(_) | Shape::Tagged(_) | Shape::Node => "a map".to_owned(),
        Shape::Either(choices) => choices.iter().map(expectation).collect::<Vec<_>>().join(", or "),
    }
}

fn variant_names(tagged: &Tagged) -> String {
    listed(tagged.variants.iter().map(|variant| variant.name))
}

fn with_lookalike(mut diagnostic: Diagnostic<Loc>, text: &str) -> Diagnostic<Loc> {
    diagnostic.help.splice(..0, text.chars().find_map(lookalike).map(str::to_owned));
    diagnostic
}
