//! Reads a value by its declaration.

use clinker_grammar::cxl::digits;
use clinker_grammar::yaml::{self, Item, Scalar, Style};
use clinker_plan::{Deferred, Map, Value};

use super::{Document, Key, Presence, Shape, Substituted, Tagged};
use crate::diagnostic::{Code, Diagnostic, Loc};

/// A cursor on a configuration value that may be absent. An absent value reads as its key's default, and so do the keys
/// below it.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    document: &'a Document<'a>,
    /// The item of the value if it is `written`, or else of its nearest ancestor that is.
    index: usize,
    written: bool,
    /// Whether it is the value of a key, which is then the item before it.
    keyed: bool,
    pub declared: &'static Shape,
    default: Option<&'static str>,
}

impl<'a> Setting<'a> {
    pub(super) fn new(document: &'a Document<'a>, index: usize, declared: &'static Shape) -> Self {
        Self { document, index, written: true, keyed: false, declared, default: None }
    }

    /// The tree that it is an item of.
    pub fn document(self) -> &'a Document<'a> {
        self.document
    }

    pub fn index(self) -> usize {
        self.index
    }

    /// The part of the tree that the value is.
    pub fn own_items(self) -> &'a [Item] {
        &self.document.items[self.index..][..self.document.items[self.index].size()]
    }

    /// The value or, if it is left out, the key that should hold it.
    pub fn loc(self) -> Loc {
        let blank =
            self.scalar().is_some_and(|scalar| scalar.text.is_empty() && scalar.style == Style::Plain);
        if !self.written || blank { self.key_loc() } else { self.loc_of(self.index) }
    }

    /// The key that holds the value; for an item of a list, its own first key or itself.
    pub fn key_loc(self) -> Loc {
        match self.document.items[self.index] {
            _ if self.keyed => self.loc_of(self.index - 1),
            Item::Map(1..) => self.loc_of(self.index + 1),
            _ => self.loc_of(self.index),
        }
    }

    /// A diagnostic that points at the value.
    pub fn diagnostic(self, code: Code, message: impl Into<String>) -> Diagnostic<Loc> {
        Diagnostic::new(code, self.loc(), message)
    }

    /// A diagnostic that points at the value's key.
    pub fn key_diagnostic(self, code: Code, message: impl Into<String>) -> Diagnostic<Loc> {
        Diagnostic::new(code, self.key_loc(), message)
    }

    fn loc_of(self, index: usize) -> Loc {
        Loc::Item { owner: self.document.owner.clone(), item: index as u32, inner: None }
    }

    /// Whether it stands in a SeaTunnel job.
    pub fn is_in_job(self) -> bool {
        self.document.is_job
    }

    /// Whether its key is there, even with no value.
    pub fn is_written(self) -> bool {
        self.written
    }

    /// `self`, unless the value is absent or null. Where text is wanted, `null` and `~` are texts.
    pub fn given(self) -> Option<Self> {
        let blank = match (self.shape(), self.plain_text()) {
            (shape, _) if shape.is_deferred() && self.substituted().is_some() => false,
            (Shape::Cxl, _) | (_, None) => false,
            (Shape::Text | Shape::Sql | Shape::Table | Shape::Reference | Shape::Column, Some(text)) => {
                text.is_empty()
            }
            (Shape::Word(words), Some(text)) if words.contains(&text) => false,
            (_, Some(text)) => is_null(text),
        };
        (self.written && !blank).then_some(self)
    }

    pub fn is_given(self) -> bool {
        self.given().is_some()
    }

    pub fn is_list(self) -> bool {
        matches!(self.item(), Some(Item::List(_)))
    }

    pub fn is_map(self) -> bool {
        matches!(self.item(), Some(Item::Map(_)))
    }

    /// The declared shape or, of several, the one that the value has.
    pub fn shape(self) -> &'static Shape {
        let Shape::Either(choices) = self.declared else { return self.declared };
        let fits = |choice: &&Shape| match choice {
            Shape::List(_) => self.is_list(),
            Shape::Map(_) | Shape::Record(_) | Shape::Tagged(_) => self.is_map() || !self.written,
            _ => self.scalar().is_some(),
        };
        choices.iter().find(fits).unwrap_or(self.declared)
    }

    /// The keys that this record may have.
    pub fn keys(self) -> impl Iterator<Item = &'static Key> + Clone {
        let (tag, common, own): (Option<&Key>, &[&[Key]], &[&[Key]]) = match self.shape() {
            Shape::Record(groups) => (None, groups, &[]),
            Shape::Tagged(tagged) => {
                (Some(tagged.tag), tagged.common, self.variant_of(tagged).map_or(&[], |variant| variant.keys))
            }
            _ => (None, &[], &[]),
        };
        tag.into_iter().chain(own.iter().chain(common).copied().flatten())
    }

    /// The present name of this tagged record's `type`.
    pub fn variant(self) -> Option<&'static str> {
        let Shape::Tagged(tagged) = self.shape() else { return None };
        self.variant_of(tagged).map(|variant| variant.name)
    }

    fn variant_of(self, tagged: &Tagged) -> Option<&'static super::Variant> {
        tagged.variant(self.child(tagged.tag).text()?)
    }

    /// The value of `key`. Keys match by name, and the record's own declaration gives the shape and the default. A
    /// key that this kind of record lacks is absent, as a CSV option is from a JSON source.
    pub fn get(self, key: Key) -> Self {
        self.find(key.name).unwrap_or(self.absent())
    }

    /// The value of a key whose name is computed. `None` if the record does not declare it.
    pub fn find(self, name: &str) -> Option<Self> {
        self.keys().find(|key| key.name == name).map(|key| self.child(key))
    }

    /// The `type` of a tagged record.
    pub fn tag(self) -> Self {
        if let Shape::Tagged(tagged) = self.shape() { self.child(tagged.tag) } else { self.get(*super::TYPE) }
    }

    /// A value that is not there, located at this one.
    pub fn absent(self) -> Self {
        Self { written: false, declared: &Shape::Anything, default: None, ..self }
    }

    pub(super) fn child(self, key: &'static Key) -> Self {
        let default = if let Presence::Default(text) = key.presence { Some(text) } else { None };
        let Document { items, substituted, .. } = self.document;
        let is_it = |&(name, _): &(usize, usize)| match &items[name] {
            Item::Scalar(scalar) if substituted.is_empty() => *scalar.text == *key.name,
            _ => Self::new(self.document, name, &Shape::Text).raw_text() == Some(key.name),
        };
        let place = match self.is_map().then(|| yaml::entries(items, self.index).find(is_it)) {
            Some(Some((_, index))) => Self { index, keyed: true, ..self },
            _ => Self { written: false, ..self },
        };
        Self { declared: &key.shape, default, ..place }
    }

    /// The keys and values of a map, in order.
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> + Clone {
        let declared = match self.shape() {
            Shape::Map(value) => value,
            Shape::Template => &Shape::Template,
            _ => &Shape::Anything,
        };
        let entries = self.is_map().then(|| yaml::entries(self.document.items, self.index));
        entries.into_iter().flatten().map(move |(key, value)| {
            (
                Self::new(self.document, key, &Shape::Text),
                Self { keyed: true, ..Self::new(self.document, value, declared) },
            )
        })
    }

    /// The items of a list.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let declared = match self.shape() {
            Shape::List(item) => item,
            Shape::Template => &Shape::Template,
            _ => &Shape::Anything,
        };
        let children = self.is_list().then(|| yaml::children(self.document.items, self.index));
        children.into_iter().flatten().map(move |index| Self::new(self.document, index, declared))
    }

    /// The items of a list, or a lone value as one.
    pub fn one_or_more(self) -> impl Iterator<Item = Self> + Clone {
        self.items().chain(self.given().filter(|_| !self.is_list()))
    }

    /// Reads a record that has a short form: this scalar itself, or else the record's `key`.
    pub fn or_key(self, key: Key) -> Self {
        if self.scalar().is_some() { self } else { self.get(key) }
    }

    /// The record that this is or, if it is the short form, one with every key at its default.
    pub fn long_form(self) -> Self {
        Self { written: self.is_map(), ..self }
    }

    /// This setting, read with the shape `declared` in place of its own.
    pub fn read_as(self, declared: &'static Shape) -> Self {
        Self { declared, ..self }
    }

    pub fn text(self) -> Option<&'a str> {
        if self.is_given() { self.raw_text() } else { self.default }
    }

    /// One of the declared words. A mistake reads as the default, so that checking can go on.
    pub fn word(self) -> Option<&'static str> {
        let Shape::Word(words) = self.shape() else { return self.default };
        words.iter().copied().find(|word| self.text() == Some(word)).or(self.default)
    }

    /// The value as a boolean, or else the key's default, or else `false`.
    pub fn flag(self) -> bool {
        self.text().and_then(flag).or(self.default.and_then(flag)).unwrap_or(false)
    }

    /// A word such as `yes` or `off`, without quotes.
    pub fn bare_flag(self) -> Option<bool> {
        self.plain_text().and_then(flag)
    }

    /// An integer within the declared range.
    pub fn int(self) -> Option<i64> {
        let range = if let Shape::Int { min, max } = *self.shape() { min..=max } else { i64::MIN..=i64::MAX };
        self.text().and_then(int).filter(|value| range.contains(value))
    }

    /// The value, if it is an integer of zero or more.
    pub fn count(self) -> Option<u64> {
        self.int()?.try_into().ok()
    }

    pub fn number(self) -> Option<f64> {
        self.text().and_then(float)
    }

    /// The decimal that has the digits of this scalar, which as a float would lose some.
    pub fn decimal(self) -> Option<Value> {
        digits(self.raw_text()?).parse().ok().map(Value::Decimal)
    }

    /// A data path, with its placeholders left for the run.
    pub fn deferred(self) -> Option<Deferred> {
        if self.is_in_job() && self.substituted().is_some_and(|substituted| !substituted.is_complete()) {
            return None;
        }
        self.substituted()
            .map(|substituted| substituted.deferred.clone())
            .or_else(|| self.text().map(Deferred::from))
    }

    /// SQL, with the values of its placeholders apart from the text around them.
    pub fn sql(self) -> Option<Deferred> {
        let text = self.text()?;
        Some(self.substituted().map_or_else(|| text.into(), |substituted| substituted.sql.clone()))
    }

    /// The value with the types that YAML gives it.
    pub fn value(self) -> Option<Value> {
        match self.item()? {
            Item::List(_) => self.items().map(Self::value).collect::<Option<Vec<_>>>().map(Value::from),
            Item::Map(_) => {
                let entries = self.pairs().map(|(key, value)| Some((key.raw_text()?.into(), value.value()?)));
                entries.collect::<Option<Map>>().map(Value::from)
            }
            Item::Scalar(_) => Some(match self.plain_text() {
                Some(text) if is_null(text) => Value::Null,
                Some("true" | "True" | "TRUE") => Value::Bool(true),
                Some("false" | "False" | "FALSE") => Value::Bool(false),
                Some(text) if let Some(int) = int(text) => Value::Int(int),
                Some(text) if let Some(float) = float(text) => Value::Float(float),
                _ => self.raw_text()?.into(),
            }),
        }
    }

    /// The scalar as it stands in the file.
    pub fn scalar(self) -> Option<&'a Scalar> {
        if let Item::Scalar(scalar) = self.item()? { Some(scalar) } else { None }
    }

    /// The scalar's text with its placeholders filled in, whatever is declared.
    pub fn raw_text(self) -> Option<&'a str> {
        match self.substituted() {
            Some(substituted) if !substituted.is_complete() => None,
            Some(substituted) if matches!(self.shape(), Shape::Cxl) => Some(&substituted.cxl),
            Some(substituted) => Some(&substituted.text),
            None => self.scalar().map(|scalar| &*scalar.text),
        }
    }

    /// The text that [`Loc::within`] takes offsets of.
    pub fn located_text(self) -> &'a str {
        let written = || self.scalar().map_or("", |scalar| &*scalar.text);
        self.substituted().map_or_else(written, |substituted| &substituted.cxl)
    }

    pub(super) fn substituted(self) -> Option<&'a Substituted> {
        self.document.substituted.get(&self.index).filter(|_| self.written)
    }

    fn plain_text(self) -> Option<&'a str> {
        self.raw_text().filter(|_| self.scalar().is_some_and(|scalar| scalar.style == Style::Plain))
    }

    fn item(self) -> Option<&'a Item> {
        self.written.then(|| &self.document.items[self.index])
    }
}

/// Whether a plain scalar with this text is null.
pub fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub(super) fn flag(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_any(["true", "yes", "on"]) { Some(true) } else { is_any(["false", "no", "off"]).then_some(false) }
}

fn int(text: &str) -> Option<i64> {
    let in_radix = |prefix, radix| i64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    text.parse().ok().or_else(|| in_radix("0x", 16)).or_else(|| in_radix("0o", 8))
}

/// Rust would also read the words `inf` and `nan`.
fn float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}
