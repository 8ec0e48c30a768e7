//! The paths in the head of a JSON or XML file, and which of them hold the declared columns.

use clinker_plan::source::Source;
use indexmap::IndexMap;

use crate::binding::{Wanted, bind, fits};

/// What all the values or elements at one path have held.
#[derive(Debug, Default)]
pub struct Outline {
    /// The keys, elements and attributes directly beneath it, as first seen.
    pub children: IndexMap<String, Outline>,
    /// Whether one was a JSON array. `children` has the keys of its objects.
    pub is_array: bool,
    /// Whether one was an attribute, whose column may leave out its prefix.
    pub is_attribute: bool,
    /// Whether one had a value of its own, even an empty one.
    pub has_value: bool,
    /// Whether one had both text and child elements.
    pub is_mixed: bool,
    /// Whether one parent had several.
    pub repeats: bool,
    /// How many top-level values a JSON file has. It is zero beneath them.
    pub count: usize,
    /// The length of the values in them, at any depth.
    pub text_bytes: usize,
    latest_parent: Option<usize>,
}

impl Outline {
    /// Notes a child of the parent that starts at the offset `parent`.
    pub(crate) fn child(&mut self, name: &str, parent: usize) -> &mut Self {
        let index = self.children.get_index_of(name);
        let index = index.unwrap_or_else(|| self.children.insert_full(name.to_owned(), Self::default()).0);
        let child = &mut self.children[index];
        child.repeats |= child.latest_parent.replace(parent) == Some(parent);
        child
    }

    /// Each path beneath it that leads through no array and that `accepts` takes, parents first.
    pub fn paths<'o>(&'o self, accepts: &impl Fn(&str, &Self) -> bool) -> Vec<(Vec<String>, &'o Self)> {
        let mut paths = Vec::new();
        for (name, child) in self.children.iter().filter(|(_, child)| !child.is_attribute) {
            let below = if child.is_array { Vec::new() } else { child.paths(accepts) };
            let own = accepts(name, child).then(|| (Vec::new(), child));
            paths.extend(
                own.into_iter()
                    .chain(below)
                    .map(|(path, found)| ([vec![name.clone()], path].concat(), found)),
            );
        }
        paths
    }

    /// Whether records at this path would have a field for any of the source's columns.
    pub fn holds_a_column(&self, source: &Source) -> bool {
        self.bound(source).is_none_or(|(_, cells)| cells.iter().any(Option::is_some))
    }

    /// Whether records at this path would fit the source's columns.
    pub fn fits(&self, source: &Source) -> bool {
        self.bound(source).is_none_or(|(wanted, cells)| fits(&wanted, &cells))
    }

    /// `None` if two fields could fill one column.
    fn bound<'s>(&self, source: &'s Source) -> Option<(Vec<Wanted<'s>>, Vec<Option<usize>>)> {
        let mut wanted = Wanted::all(&source.columns);
        wanted.retain(|column| {
            source.split_to_rows.iter().all(|split| split.position_column.as_deref() != Some(column.name))
        });
        // No name is several times as long as another spelling of it.
        let longest = wanted.iter().map(|column| column.name.len()).max().unwrap_or(0) * 4 + 64;
        let mut fields = Vec::from_iter(self.has_value.then(|| "#text".to_owned()));
        self.add_fields(source, ["", ""], longest, &mut fields);
        let cells = bind(&wanted, &fields).ok()?;
        Some((wanted, cells))
    }

    /// `path` leads here from the record, and `shown` is what `split_to_rows` leaves of that. Both end in a dot, or are empty.
    fn add_fields(
        &self,
        source: &Source,
        [path, shown]: [&str; 2],
        longest: usize,
        fields: &mut Vec<String>,
    ) {
        for (name, child) in self.children.iter().filter(|(name, _)| shown.len() + name.len() <= longest) {
            let (path, field) = (format!("{path}{name}"), format!("{shown}{name}"));
            let split = source.split_to_rows.iter().find(|split| split.field == path || split.field == field);
            if split.is_some_and(|split| split.extract) {
                child.add_fields(source, [&format!("{path}."), ""], longest, fields);
                fields.push(name.clone());
            } else if split.is_some() || !child.is_array {
                child.add_fields(source, [&format!("{path}."), &format!("{field}.")], longest, fields);
            }
            if let Some((start, bare)) = name.split_once(':').filter(|_| child.is_attribute) {
                fields.push(format!("{shown}{}{bare}", start.trim_end_matches(char::is_alphanumeric)));
            }
            fields.push(field);
        }
    }
}
