//! Reads TOML values by their expected shape, and notes each that does not fit.

use std::ops::Range;

use clinker_plan::{suggest, units};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{FILE_NAME, Problem, ProblemKind, Written};

/// A table that may be absent, and then has no keys.
pub struct Table<'t> {
    /// Its dotted name.
    name: String,
    entries: Option<&'t DeTable<'t>>,
    pub span: Range<usize>,
}

impl<'t> Table<'t> {
    pub fn root(entries: &'t DeTable<'t>) -> Self {
        Self { name: String::new(), entries: Some(entries), span: 0..0 }
    }

    /// Each key, and where it is written.
    pub fn keys(&self) -> impl Iterator<Item = (&'t str, Range<usize>)> + use<'t> {
        self.entries.into_iter().flat_map(DeTable::keys).map(|key| (&**key.get_ref(), key.span()))
    }

    pub fn is_present(&self) -> bool {
        self.entries.is_some()
    }

    fn get(&self, key: &str) -> Option<&'t Spanned<DeValue<'t>>> {
        self.entries?.get(key)
    }

    fn name_of(&self, key: &str) -> String {
        if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) }
    }
}

/// Each method gives nothing for a key that is absent, or whose value it has reported.
#[derive(Default)]
pub struct Reader {
    pub problems: Vec<Problem>,
}

impl Reader {
    pub fn report(&mut self, kind: ProblemKind, span: Range<usize>, message: String, help: Option<String>) {
        self.problems.push(Problem { kind, span, message, help });
    }

    /// The table `key` of `parent`, which may have only the `known` keys.
    pub fn table<'t>(&mut self, parent: &Table<'t>, key: &str, known: &[&str]) -> Table<'t> {
        let table = self.open_table(parent, key);
        self.checked(table, known)
    }

    /// The table `key` of `parent`, whose keys are of the user's choosing.
    pub fn open_table<'t>(&mut self, parent: &Table<'t>, key: &str) -> Table<'t> {
        let entries = self.value(parent, key, "a table", |value| value.as_table());
        Table { name: parent.name_of(key), entries, span: parent.get(key).map_or(0..0, Spanned::span) }
    }

    /// The tables in the array `key` of `parent`.
    pub fn tables<'t>(&mut self, parent: &Table<'t>, key: &str, known: &[&str]) -> Vec<Table<'t>> {
        let table = |item: &'t Spanned<DeValue<'t>>| {
            Some(Table {
                name: parent.name_of(key),
                entries: Some(item.get_ref().as_table()?),
                span: item.span(),
            })
        };
        let tables: Option<Vec<_>> = self
            .value(parent, key, "an array of tables", |value| value.as_array()?.iter().map(table).collect());
        tables.unwrap_or_default().into_iter().map(|table| self.checked(table, known)).collect()
    }

    /// Accepts the table `key` whatever it holds, with a warning that it has no effect.
    pub fn ignore(&mut self, parent: &Table<'_>, key: &str, help: &str) {
        if let Some((_, span)) = parent.keys().find(|(name, _)| *name == key) {
            let message = format!("`[{}]` in `{FILE_NAME}` has no effect", parent.name_of(key));
            self.report(ProblemKind::NoEffect, span, message, Some(help.to_owned()));
        }
    }

    pub fn require(&mut self, table: &Table<'_>, key: &str, help: &str) {
        if table.get(key).is_none() {
            let message = format!("`[{}]` in `{FILE_NAME}` needs `{key}`", table.name);
            self.report(ProblemKind::MissingKey, table.span.clone(), message, Some(help.to_owned()));
        }
    }

    pub fn text<'t>(&mut self, table: &Table<'t>, key: &str) -> Option<&'t str> {
        self.value(table, key, "a string", |value| value.as_str())
    }

    /// A string, and where it is written.
    pub fn written(&mut self, table: &Table<'_>, key: &str) -> Option<Written> {
        let is_table = table.get(key)?.get_ref().is_table();
        let expected = if is_table { "a string; a key that has a dot needs quotes" } else { "a string" };
        let text = self.value(table, key, expected, |value| value.as_str())?.to_owned();
        Some(Written { text, span: table.get(key)?.span() })
    }

    /// Each string of an array, and where it is written.
    pub fn texts<'t>(&mut self, table: &Table<'t>, key: &str) -> Vec<(&'t str, Range<usize>)> {
        let text = |item: &'t Spanned<DeValue<'t>>| Some((item.get_ref().as_str()?, item.span()));
        self.value(table, key, "an array of strings", |value| value.as_array()?.iter().map(text).collect())
            .unwrap_or_default()
    }

    pub fn flag(&mut self, table: &Table<'_>, key: &str) -> Option<bool> {
        self.value(table, key, "`true` or `false`", |value| value.as_bool())
    }

    /// The meaning of one of the words of `choices`.
    pub fn choice<T: Copy>(&mut self, table: &Table<'_>, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let words = Vec::from_iter(choices.iter().map(|(word, _)| format!("`\"{word}\"`")));
        self.value(table, key, &format!("one of {}", words.join(", ")), |value| {
            choices.iter().find(|(word, _)| value.as_str() == Some(word)).map(|(_, meaning)| *meaning)
        })
    }

    /// A number of bytes.
    pub fn size(&mut self, table: &Table<'_>, key: &str) -> Option<u64> {
        self.value(table, key, "whole bytes, or a string with `KB`, `MB` or `GB`", |value| match value {
            DeValue::Integer(digits) => u64::from_str_radix(digits.as_str(), digits.radix()).ok(),
            value => units::file(value.as_str()?).ok(),
        })
    }

    fn value<'t, T>(
        &mut self,
        table: &Table<'t>,
        key: &str,
        expected: &str,
        read: impl FnOnce(&'t DeValue<'t>) -> Option<T>,
    ) -> Option<T> {
        let value = table.get(key)?;
        read(value.get_ref()).or_else(|| {
            let message = format!("`{}` in `{FILE_NAME}` must be {expected}", table.name_of(key));
            self.report(ProblemKind::BadValue, value.span(), message, None);
            None
        })
    }

    fn checked<'t>(&mut self, table: Table<'t>, known: &[&str]) -> Table<'t> {
        for (key, span) in table.keys().filter(|(key, _)| !known.contains(key)) {
            let help = match suggest::nearest(key, known.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the keys here are `{}`", known.join("`, `")),
            };
            let message = format!("unknown key `{key}` under `[{}]` in `{FILE_NAME}`", table.name);
            self.report(ProblemKind::UnknownKey, span, message, Some(help));
        }
        table
    }
}
