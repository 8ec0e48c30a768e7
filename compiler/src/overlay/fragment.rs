//! A YAML tree that can be edited, and whose every item remembers where it was written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use clinker_grammar::yaml::{self, Item, Scalar, Style};

use crate::config::{Document, Setting, Substituted, is_null};
use crate::db::File;
use crate::diagnostic::Owner;
use crate::model::Origin;

pub type Environment = BTreeMap<String, String>;

/// The items of one value, laid out as a parsed file's are. An edit moves the items after it, but none before.
#[derive(Clone)]
pub struct Fragment<'a> {
    pub items: Vec<Item>,
    pub origins: Vec<Origin>,
    /// What fills its placeholders. Text of a composition or a schema file has none, and stands as it is.
    environment: Option<&'a Environment>,
}

impl<'a> Fragment<'a> {
    /// A copy of `setting`, which is written in `file`.
    pub fn copy(setting: Setting<'_>, file: File, environment: Option<&'a Environment>) -> Self {
        let items = setting.own_items().to_vec();
        let origins =
            (setting.index() as u32..).take(items.len()).map(|item| Origin { file, item }).collect();
        Self { items, origins, environment }
    }

    /// A string that no file has, made for the item `origin`.
    pub fn text(text: &str, origin: Origin) -> Self {
        let item = Item::Scalar(Scalar { text: text.into(), style: Style::DoubleQuoted, tag: None });
        Self { items: vec![item], origins: vec![origin], environment: None }
    }

    /// An empty map, into which the text of an overlay goes unchanged.
    pub fn map(origin: Origin, environment: &'a Environment) -> Self {
        Self { items: vec![Item::Map(0)], origins: vec![origin], environment: Some(environment) }
    }

    /// An empty list, into which the text of an overlay goes unchanged.
    pub fn list(origin: Origin, environment: &'a Environment) -> Self {
        Self { items: vec![Item::List(0)], ..Self::map(origin, environment) }
    }

    /// A copy of the value at `index`.
    pub fn part(&self, index: usize) -> Self {
        let range = self.range(index);
        Self { items: self.items[range.clone()].to_vec(), origins: self.origins[range].to_vec(), ..*self }
    }

    /// Makes it readable by declarations.
    pub fn document(&self) -> Document<'_> {
        Document::new(&self.items, Owner::Node, self.environment)
    }

    /// The text of the scalar at `index`, with its placeholders filled in.
    pub fn text_at(&self, index: usize) -> Option<Cow<'_, str>> {
        let Item::Scalar(Scalar { text, .. }) = &self.items[index] else { return None };
        let filled =
            self.environment.filter(|_| text.contains('$')).and_then(|known| Substituted::new(text, known));
        Some(filled.map_or(Cow::Borrowed(text), |filled| Cow::Owned(filled.text)))
    }

    /// The value of `key`, if `map` is a map that has it.
    pub fn get(&self, map: usize, key: &str) -> Option<usize> {
        let mut entries = matches!(self.items[map], Item::Map(_)).then(|| yaml::entries(&self.items, map))?;
        entries.find(|&(own, _)| self.text_at(own).as_deref() == Some(key)).map(|(_, value)| value)
    }

    /// The value of `key` in `map`, unless that is absent or null.
    pub fn given(&self, map: usize, key: &str) -> Option<usize> {
        let is_null = |value: usize| {
            matches!(&self.items[value], Item::Scalar(scalar) if scalar.style == Style::Plain)
                && self.text_at(value).is_some_and(|text| is_null(&text))
        };
        self.get(map, key).filter(|&value| !is_null(value))
    }

    /// The text of the value of `key` in `map`.
    pub fn text_of(&self, map: usize, key: &str) -> Option<Cow<'_, str>> {
        self.text_at(self.get(map, key)?)
    }

    /// The items of `list`, if it is a list.
    pub fn children(&self, list: usize) -> Vec<usize> {
        if matches!(self.items[list], Item::List(_)) {
            yaml::children(&self.items, list).collect()
        } else {
            Vec::new()
        }
    }

    /// The value of `key` in `map`, which is made an `empty` list or map if it is not given. `None` if either is of
    /// another kind.
    pub fn open(&mut self, map: usize, key: &str, empty: Self) -> Option<usize> {
        let kind = std::mem::discriminant(&empty.items[0]);
        let value = match self.given(map, key) {
            Some(value) => value,
            None if matches!(self.items[map], Item::Map(_)) => self.set(map, key, empty),
            None => return None,
        };
        (std::mem::discriminant(&self.items[value]) == kind).then_some(value)
    }

    /// Gives the map `map` this entry, and returns where the value is. A key that it has keeps its place.
    pub fn put(&mut self, map: usize, key: Self, value: Self) -> usize {
        let Some(old) = key.text_at(0).and_then(|name| self.get(map, &name)) else {
            self.push(map, key);
            return self.push(map, value);
        };
        self.replace(old, value);
        old
    }

    /// Like [`put`](Self::put), with a key that is made for the value.
    pub fn set(&mut self, map: usize, key: &str, value: Self) -> usize {
        self.put(map, Self::text(key, value.origins[0]), value)
    }

    /// Adds a last item to the list or map `parent`, and returns where it is.
    pub fn push(&mut self, parent: usize, item: Self) -> usize {
        let end = self.range(parent).end;
        self.splice(parent + 1, parent, end..end, Some(item));
        end
    }

    pub fn replace(&mut self, index: usize, value: Self) {
        self.splice(index, index, self.range(index), Some(value));
    }

    /// Deletes the item at `index` of a list.
    pub fn remove(&mut self, index: usize) {
        self.splice(index, index, self.range(index), None);
    }

    /// Deletes `key` from `map`, and returns whether it was there.
    pub fn unset(&mut self, map: usize, key: &str) -> bool {
        let value = self.get(map, key);
        value
            .inspect(|&value| self.splice(value - 1, value, value - 1..self.range(value).end, None))
            .is_some()
    }

    fn range(&self, index: usize) -> Range<usize> {
        index..index + self.items[index].size()
    }

    /// Puts `new` in place of `old`, inside those of the first `parents` items that enclose the item `inside`.
    fn splice(&mut self, parents: usize, inside: usize, old: Range<usize>, new: Option<Self>) {
        let (items, origins) = new.map(|new| new.respelt(self.environment.is_some())).unwrap_or_default();
        for (index, item) in self.items[..parents].iter_mut().enumerate() {
            if let Item::List(descendants) | Item::Map(descendants) = item
                && index + *descendants as usize >= inside
            {
                *descendants = *descendants + items.len() as u32 - old.len() as u32;
            }
        }
        self.items.splice(old.clone(), items);
        self.origins.splice(old, origins);
    }

    /// Its items as they must be written to mean the same in a tree that has placeholders, or has none.
    fn respelt(mut self, has_placeholders: bool) -> (Vec<Item>, Vec<Origin>) {
        let scalars = self.items.iter_mut().filter(|_| has_placeholders != self.environment.is_some());
        for item in scalars {
            if let Item::Scalar(Scalar { text, .. }) = item
                && let Some(filled) = Substituted::new(text, self.environment.unwrap_or(&BTreeMap::new()))
            {
                *text = if has_placeholders { text.replace('$', "$$") } else { filled.text }.into();
            }
        }
        (self.items, self.origins)
    }
}
