//! The edits with which `clinker test --update` makes an expectation true. Each changes as few bytes as it can.

use clinker_grammar::Span;
use clinker_grammar::yaml::{Item, Style, Tree};
use clinker_plan::Name;
use foldhash::{HashMap, HashSet};

use super::{Expectation, ExpectedCell, TestFile};
use crate::config::spell;

impl TestFile {
    /// The edit that gives `cell` the value `shown`. `None` if only its whole list can be written anew.
    pub fn replace_cell(&self, cell: &ExpectedCell, shown: &str) -> Option<(Span, String)> {
        let span = self.own_span(cell.item)?;
        let is_inline = match &self.tree.items[cell.item] {
            Item::Scalar(scalar) => scalar.style != Style::Block && span.start < span.end,
            Item::List(_) | Item::Map(_) => self.is_in_brackets(cell.item),
        };
        is_inline.then(|| (span, as_yaml(shown).to_owned()))
    }

    /// The edit that makes `rows`, whose values are shown, those of `expectation`. The list keeps its style. `None` if
    /// an alias shares any of it, since other tests would change too.
    pub fn replace_rows(
        &self,
        expectation: &Expectation,
        rows: &[Vec<(Name, String)>],
    ) -> Option<(Span, String)> {
        let (list, text) = (expectation.list, &self.source.text);
        let mut span = self.tree.spans[list];
        (list..list + self.tree.items[list].size()).try_for_each(|item| self.own_span(item).map(drop))?;
        let rows = rows.iter().map(|row| {
            let cells = Vec::from_iter(
                row.iter().map(|(name, shown)| format!("{}: {}", spell(name), as_yaml(shown))),
            );
            if cells.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", cells.join(", ")) }
        });
        let rows: Vec<_> = rows.collect();
        if self.is_in_brackets(list) {
            return Some((span, format!("[{}]", rows.join(", "))));
        }
        span.end = text[..span.end as usize].trim_end().len() as u32;
        span.start = text[..span.start as usize + 1].rfind('-')? as u32;
        let indent = |offset: u32| self.source.position(offset).column as usize - 1;
        if rows.is_empty() {
            let is_level_with_key = indent(span.start) <= indent(self.tree.spans[list - 1].start);
            return Some((span, if is_level_with_key { "  []" } else { "[]" }.to_owned()));
        }
        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Some((span, format!("- {}", rows.join(&format!("{line_break}{}- ", " ".repeat(indent(span.start)))))))
    }

    /// Where `item` is written, unless an alias stands for it or repeats it.
    fn own_span(&self, item: usize) -> Option<Span> {
        (!self.shared.contains(&item)).then(|| self.tree.spans[item])
    }

    fn is_in_brackets(&self, item: usize) -> bool {
        self.source.text[self.tree.spans[item].range()].starts_with(['[', '{'])
    }
}

/// Empty bytes are shown as nothing, which YAML would read as null.
fn as_yaml(shown: &str) -> &str {
    if shown.is_empty() { "\"\"" } else { shown }
}

/// The items of `tree` that are written only once for several places.
pub fn shared_items(tree: &Tree) -> HashSet<usize> {
    let (mut first, mut shared) = (HashMap::default(), HashSet::default());
    for (index, item) in tree.spans.iter().zip(&tree.items).enumerate() {
        shared.extend(first.insert(item, index).into_iter().flat_map(|other| [other, index]));
    }
    shared
}
