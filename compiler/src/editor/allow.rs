//! The edit that allows a warning, on its node or else on the whole pipeline.

use std::path::Path;

use clinker_grammar::Span;
use clinker_grammar::yaml::{self, entry_before};

use super::Workspace;
use super::view::View;
use crate::diagnostic::{Diagnostic, FileSpan, Fix};
use crate::driver::tree_in;
use crate::nodes::COMMON;
use crate::nodes::allow::ALLOW;
use crate::pipeline::ROOT;
use crate::seatunnel;

impl Workspace {
    /// The edit that silences `warning`, which is in the file at `path`.
    pub fn allow(&mut self, path: &Path, warning: &Diagnostic) -> Option<Fix<FileSpan>> {
        let code = Some(warning.code).filter(|code| code.can_be_allowed())?.name();
        let (view, at) = (self.view(path)?, warning.labels[0].at.span);
        let nodes = view.graph.vertices().filter(|(_, vertex)| !vertex.kind.is_port());
        let nodes = nodes.filter_map(|(_, vertex)| view.item_of(vertex));
        let (scope, edit) =
            match nodes.filter(|&item| view.span_of_item(item).to(at) == view.span_of_item(item)).min() {
                Some(node) => ("on this node", view.allow_in(node, code)?),
                None if view.is_job() => return None,
                None => {
                    let own = View::new(view.db, view.unit, view.unit.file(view.db).path(view.db));
                    ("in this pipeline", own.allow_in(own.value_of(0, ROOT::pipeline.name)?, code)?)
                }
            };
        Some(Fix {
            title: format!("allow {code} {scope}"),
            edits: vec![edit],
            map_to_list: None,
            certain: false,
        })
    }
}

impl View<'_> {
    /// The item of the value of `key`, in the map at the item `map`.
    fn value_of(self, map: usize, key: &str) -> Option<usize> {
        let items = &tree_in(self.db, self.unit, self.file).items;
        let is_it =
            |&(own, _): &(usize, usize)| matches!(&items[own], yaml::Item::Scalar(own) if *own.text == *key);
        yaml::entries(items, map).find(is_it).map(|(_, value)| value)
    }

    /// The edit that adds `code` to what the map at the item `map` allows.
    fn allow_in(self, map: usize, code: &str) -> Option<(FileSpan, String)> {
        let (tree, text) = (tree_in(self.db, self.unit, self.file), &self.source.text);
        let key = if self.is_job() { seatunnel::ALLOW } else { ALLOW };
        let after = |offset: usize| Span::new(offset, offset);
        let (span, added) = match self.value_of(map, key.name) {
            Some(list) => match yaml::children(&tree.items, list)
                .next()
                .map(|first| tree.spans[first].start as usize)
            {
                Some(first) if text[..first].trim_end().ends_with('-') => {
                    let line = text[..first].rfind(['\n', '\r']).map_or(0, |end| end + 1);
                    (after(first), format!("{code}\n{}", &text[line..first]))
                }
                Some(first) if text[..first].trim_end().ends_with('[') => (after(first), format!("{code}, ")),
                Some(only) => {
                    (tree.spans[list], format!("[{code}, {}]", &text[only..tree.spans[list].end as usize]))
                }
                None if tree.spans[list].range().is_empty() => {
                    let key_end = tree.spans[list - 1].end as usize;
                    (after(key_end + text[key_end..].find(':')? + 1), format!(" [{code}]"))
                }
                None => (tree.spans[list], format!("[{code}]")),
            },
            None if self.is_job() => {
                let start = tree.spans[map].start as usize;
                (after(start + text[start..].find('{')? + 1), format!(" {key} = [{code}],"))
            }
            None => entry_before(
                tree,
                text,
                map,
                self.value_of(map, COMMON::name.name)? - 1,
                &format!("{key}: [{code}]"),
            ),
        };
        Some((FileSpan { file: self.source.clone(), span }, added))
    }
}
