//! Prints changes as lines, as JSON, or as Markdown for a pull request.

use clinker_semantics::text::escaped;
use serde_json::{Value, json};

use super::{Change, Class};

const CLASSES: [Class; 3] = [Class::Breaking, Class::Logic, Class::Compatible];

/// The changes of any number of pipelines, in the order in which they are shown.
pub struct Report(Vec<Change>);

impl Report {
    pub fn new(mut changes: Vec<Change>) -> Self {
        changes.sort_by_cached_key(|change| {
            (change.class, change.pipeline.clone(), change.target.clone(), change.column.clone(), change.kind)
        });
        Self(changes)
    }

    pub fn count(&self, class: Class) -> usize {
        self.0.iter().filter(|change| change.class == class).count()
    }

    /// A line for each change, and the totals.
    pub fn text(&self) -> String {
        let line = |change: &Change| {
            let (pipeline, details) =
                (self.pipeline(change).map(|name| format!(" (in {name})")), details(change));
            let (class, pipeline) = (name(change.class), pipeline.unwrap_or_default());
            escaped(&format!("{class} {}: {}{details}{pipeline}", change.target, change.kind)) + "\n"
        };
        self.0.iter().map(line).chain([self.totals() + "\n"]).collect()
    }

    pub fn json(&self) -> Value {
        let change = |change: &Change| {
            let (old, new) = change.values.clone().unzip();
            let cause = change.cause.as_ref();
            json!({
                "pipeline": change.pipeline, "class": name(change.class), "kind": change.kind, "target": change.target,
                "column": change.column, "old": old, "new": new, "node": cause.map(|cause| &cause.node),
                "file": cause.map(|cause| &cause.file), "line": cause.map(|cause| cause.line),
            })
        };
        let counts = CLASSES.map(|class| (name(class), Value::from(self.count(class))));
        counts.into_iter().chain([("changes", self.0.iter().map(change).collect())]).collect()
    }

    /// The totals, and a table of the changes.
    pub fn markdown(&self) -> String {
        let row = |change: &Change| {
            let place = self
                .pipeline(change)
                .map_or(change.target.clone(), |name| format!("{name}: {}", change.target));
            let [place, details] = [place, details(change)].map(|text| as_markdown_text(&escaped(&text)));
            format!("| {} | {place} | `{}`{details} |\n", name(change.class), change.kind)
        };
        let head = if self.0.is_empty() { "" } else { "\n| Class | Where | Change |\n|---|---|---|\n" };
        format!("{}\n{head}{}", self.totals(), String::from_iter(self.0.iter().map(row)))
    }

    fn totals(&self) -> String {
        match self.0.is_empty() {
            true => "no changes".to_owned(),
            false => CLASSES.map(|class| format!("{} {}", self.count(class), name(class))).join(", "),
        }
    }

    /// The pipeline of `change`, if several have changed.
    fn pipeline<'c>(&self, change: &'c Change) -> Option<&'c str> {
        self.0.iter().any(|other| other.pipeline != change.pipeline).then_some(&change.pipeline)
    }
}

fn name(class: Class) -> &'static str {
    match class {
        Class::Breaking => "breaking",
        Class::Logic => "logic",
        Class::Compatible => "compatible",
    }
}

/// What follows the kind.
fn details(change: &Change) -> String {
    let column = change.column.iter().map(|column| format!(" {column}"));
    let values = change.values.iter().map(|(old, new)| format!(" ({old} to {new})"));
    let cause =
        change.cause.iter().map(|cause| format!(" by {} at {}:{}", cause.node, cause.file, cause.line));
    column.chain(values).chain(cause).collect()
}

/// `text`, which has no line break, as it must be written to stay text in the cell of a table.
fn as_markdown_text(text: &str) -> String {
    let mut written = String::new();
    for (at, character) in text.char_indices() {
        let is_in_word = || {
            text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match character {
            '_' if is_in_word() => written.push(character),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => written.extend(['\\', character]),
            '<' => written += "&lt;",
            '>' => written += "&gt;",
            '&' => written += "&amp;",
            _ => written.push(character),
        }
    }
    written
}
