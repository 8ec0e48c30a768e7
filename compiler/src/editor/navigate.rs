//! From a name to where it is defined, and to everywhere that it is used.

use std::path::Path;

use clinker_plan::Name;
use petgraph::unionfind::UnionFind;

use super::Workspace;
use super::index::{Occurrence, Symbol};
use super::view::View;
use crate::diagnostic::FileSpan;
use crate::model::VertexId;

impl Workspace {
    /// Where the name at `offset` is defined. A column has several definitions where streams have met.
    pub fn definitions(&mut self, path: &Path, offset: u32) -> Option<Vec<FileSpan>> {
        let (is_overlay, view) = (self.is_overlay(path), self.view(path)?);
        if let Some(declared) = is_overlay.then(|| view.declared_for_overlay(offset)).flatten() {
            return Some(vec![declared]);
        }
        let occurrence = view.occurrence_at(offset)?;
        Some(match &occurrence.symbol {
            Symbol::Local(at) | Symbol::Member(at) | Symbol::File(at) => vec![at.clone()],
            _ => view.definitions(occurrence).into_iter().map(|each| each.at.clone()).collect(),
        })
    }

    /// The uses of the name at `offset`. For a module or a schema file, every pipeline that reads it is searched.
    pub fn references(&mut self, path: &Path, offset: u32, with_definitions: bool) -> Option<Vec<FileSpan>> {
        let mut found = Vec::new();
        for view in self.readers(path).filter_map(|(pipeline, file)| pipeline.view(&file)) {
            let same_symbol =
                view.occurrence_at(offset).into_iter().flat_map(|occurrence| view.same_symbol(occurrence));
            found.extend(
                same_symbol.filter(|each| with_definitions || !each.defines).map(|each| each.at.clone()),
            );
        }
        found.sort_by_cached_key(|at| (at.file.path.clone(), at.span));
        found.dedup_by(|a, b| a.span == b.span && a.file.path == b.file.path);
        (!found.is_empty()).then_some(found)
    }
}

impl<'a> View<'a> {
    /// Every occurrence of what `occurrence` stands for.
    pub fn same_symbol(self, occurrence: &'a Occurrence) -> Vec<&'a Occurrence> {
        let all = self.all_occurrences().iter();
        match &occurrence.symbol {
            Symbol::Column(name) | Symbol::Emitted(name) => {
                let carriers = self.carriers(name);
                let group = |each: &Occurrence| each.node.map(|node| carriers.find(node.index()));
                // One place can serve several nodes, as a schema file or an anchor does.
                let shares_place =
                    |each: &&Occurrence| each.at.span == occurrence.at.span && self.is_here(&each.at);
                let groups: Vec<_> = all.clone().filter(shares_place).map(group).collect();
                all.filter(|each| each.symbol.column() == Some(name) && groups.contains(&group(each)))
                    .collect()
            }
            Symbol::Step { method: None, .. } => Vec::new(),
            Symbol::Step { method, .. } => all
                .filter(|each| matches!(&each.symbol, Symbol::Step { method: other, .. } if other == method))
                .collect(),
            symbol => all.filter(|each| each.symbol == *symbol).collect(),
        }
    }

    /// The nodes, grouped with those from which they get the column `name`.
    fn carriers(self, name: &str) -> UnionFind<usize> {
        let mut carriers = UnionFind::new(self.graph.len());
        for node in self.graph.ids() {
            for input in self.graph.producers(node).filter(|&input| self.carries(input, name)) {
                carriers.union(node.index(), input.index());
            }
        }
        carriers
    }

    /// The occurrences that define the symbol of `occurrence`.
    pub fn definitions(self, occurrence: &'a Occurrence) -> Vec<&'a Occurrence> {
        match (&occurrence.symbol, occurrence.node) {
            _ if occurrence.defines => vec![occurrence],
            (Symbol::Emitted(name), Some(node)) => {
                let earlier = self.setters(name).filter(|each| each.at.span < occurrence.at.span);
                earlier.filter(|each| each.node == Some(node)).last().into_iter().collect()
            }
            (Symbol::Column(name), Some(node)) => self.origins(name, node),
            _ => self.same_symbol(occurrence).into_iter().filter(|each| each.defines).take(1).collect(),
        }
    }

    fn setters(self, name: &Name) -> impl Iterator<Item = &'a Occurrence> {
        self.all_occurrences().iter().filter(move |each| each.defines && each.symbol.column() == Some(name))
    }

    /// The nearest places upstream of `reader` that set the column or, if none does, the reader's own.
    fn origins(self, name: &Name, reader: VertexId) -> Vec<&'a Occurrence> {
        let mut last_setter = vec![None; self.graph.len()];
        self.setters(name).for_each(|setter| {
            setter.node.into_iter().for_each(|node| last_setter[node.index()] = Some(setter))
        });
        let (mut found, mut seen) = (Vec::new(), vec![false; self.graph.len()]);
        let mut pending: Vec<_> = self.graph.producers(reader).collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut seen[node.index()], true) && self.carries(node, name) {
                match last_setter[node.index()] {
                    Some(setter) => found.push(setter),
                    None => pending.extend(self.graph.producers(node)),
                }
            }
        }
        found.sort_by_key(|setter| setter.node);
        if found.is_empty() { last_setter[reader.index()].into_iter().collect() } else { found }
    }
}
