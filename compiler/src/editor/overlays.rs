//! What is special to overlays in an editor: the names by which they reach into a base.

use std::collections::BTreeMap;
use std::path::Path;

use clinker_grammar::{Span, cxl};

use super::index::{Symbol, index};
use super::rename::Edits;
use super::view::{View, written};
use super::{Completion, SymbolClass, Workspace};
use crate::config::spell;
use crate::db::{self, File};
use crate::diagnostic::{Code, FileSpan};
use crate::driver::channels::combinations;
use crate::driver::{Locator, analyse};
use crate::model::{OverlayReference, Report};
use crate::overlay::keys::{ADD, CHANNEL_HEADER, GROUP_TARGETS, TARGET_HEADER};
use crate::overlay::{catalog, channels};

/// The name of a top-level node, as an overlay has it.
pub struct NamedNode {
    pub name: String,
    pub at: Span,
    /// The `name` of the node itself.
    declared: FileSpan,
}

impl Workspace {
    /// Renames `node`, which the overlay at `path` names.
    pub(super) fn rename_from_overlay(
        &mut self,
        path: &Path,
        node: &NamedNode,
        new_name: &str,
    ) -> Option<Result<Edits, String>> {
        let view = self.view(path)?;
        let base = View::new(view.db, view.unit.base(view.db), view.unit.file(view.db).path(view.db));
        // The base may have a node of that name which an overlay has replaced.
        let own = base.graph.vertices().find(|(_, vertex)| *vertex.path == *node.name);
        match own.and_then(|(_, vertex)| base.locator().locate(None, &vertex.name_at)) {
            Some(name) => self.rename(&name.file.path, name.span.start, new_name),
            None => Some(view.follow_in_overlays(
                &node.name,
                new_name,
                Some(view.db.file(&node.declared.file.path)),
            )),
        }
    }
}

impl<'a> View<'a> {
    /// The innermost name at `offset` that an edit has resolved.
    fn reference_at(self, offset: u32) -> Option<(Span, &'a OverlayReference)> {
        let (references, mut locator) = (&self.graph.effective.as_ref()?.trail.references, self.locator());
        let located = references.iter().filter_map(|each| Some((locator.locate(None, &each.at)?, each)));
        let touched =
            located.filter(|(at, _)| self.is_here(at) && (at.span.start..=at.span.end).contains(&offset));
        touched.map(|(at, reference)| (at.span, reference)).min_by_key(|(span, _)| span.range().len())
    }

    /// The top-level node that this overlay names at `offset`.
    pub(super) fn node_at(self, offset: u32) -> Option<NamedNode> {
        let (name, at, declared) = match self.reference_at(offset) {
            Some((at, reference)) => (reference.node.clone()?, at, reference.target.loc(self.db)),
            None => {
                let occurrence = self.occurrence_at(offset)?;
                let Symbol::Node(node) = occurrence.symbol else { return None };
                (self.graph[node].name.to_string(), occurrence.at.span, self.graph[node].name_at.clone())
            }
        };
        Some(NamedNode { name, at, declared: self.locator().locate(None, &declared)? })
    }

    /// Where the node, parameter, column, variable or file is declared that this overlay names at `offset`.
    pub(super) fn declared_for_overlay(self, offset: u32) -> Option<FileSpan> {
        if let Some((_, reference)) = self.reference_at(offset) {
            return self.locator().locate(None, &reference.target.loc(self.db));
        }
        let (db, unit, report) = (self.db, self.unit.base(self.db), &mut Report::default());
        let file = self.find_entry(|entry| {
            let span = self.span_of_item(entry.value.index());
            let key = *entry
                .key
                .filter(|_| entry.value.scalar().is_some() && (span.start..=span.end).contains(&offset))?;
            let listed = if [TARGET_HEADER::target, CHANNEL_HEADER::targets, GROUP_TARGETS::pipelines]
                .contains(&key)
            {
                catalog(db, unit).pipeline(db, unit, self.file, entry.value, Code::E121, report)
            } else if key == GROUP_TARGETS::compositions {
                catalog(db, unit).composition(db, unit, self.file, entry.value, report)
            } else {
                return self.graph[entry.node.filter(|_| key == ADD::composition)?].uses;
            };
            Some(db.file(&listed?.path))
        })?;
        Some(FileSpan { file: db::text(db, file).source.clone(), span: Span::default() })
    }

    /// The labels that any channel has.
    pub(super) fn labels(self) -> Vec<Completion> {
        let labels = channels(self.db, self.unit).flat_map(|channel| &channel.labels);
        labels
            .map(|(name, value)| Completion::new(name, SymbolClass::Column).detail(Some(value.ty())))
            .collect()
    }

    /// The edits by which the pipeline's overlays come to call the top-level node `old` by the name `new`. If the
    /// overlay `author` has added that node, they are only for the channels that have it.
    pub(super) fn follow_in_overlays(
        self,
        old: &str,
        new: &str,
        author: Option<File>,
    ) -> Result<Edits, String> {
        let (db, options) = (self.db, self.unit.options(self.db));
        if options.alone.is_some() || self.is_job() || old == new {
            return Ok(Vec::new());
        }
        let mut edits = BTreeMap::new();
        for unit in combinations(db, self.unit).into_iter().chain([self.unit]) {
            let graph = &analyse(db, unit).graph;
            let applies = |file: File| graph.layers().iter().any(|layer| layer.file == file);
            let Some(effective) = graph.effective.as_ref().filter(|_| author.is_none_or(applies)) else {
                continue;
            };
            let mut locator = Locator::new(db, unit, graph);
            if let Some((_, taken)) = graph.vertices().find(|(_, vertex)| *vertex.path == *new) {
                let file = graph.origin(db, unit, &taken.owner, taken.item).file;
                return Err(format!("`{}` has a node `{new}`", file.path(db).display()));
            }
            let references =
                effective.trail.references.iter().filter(|each| each.node.as_deref() == Some(old));
            let occurrences = index(db, unit).iter().filter(|each| {
                matches!(each.symbol, Symbol::Node(node) if *graph[node].path == *old)
                    && applies(db.file(&each.at.file.path))
            });
            let places = references
                .map(|each| (&each.at, false))
                .chain(occurrences.map(|each| (&each.loc, each.in_cxl)));
            for (loc, in_cxl) in places {
                // The name alone, so that one in quotes is one edit however it is found.
                let loc = if in_cxl { loc.clone() } else { loc.within(Span::new(0, old.len())) };
                let Some((at, text)) =
                    locator.edit(None, &loc, &if in_cxl { cxl::spell(new) } else { new.to_owned() })
                else {
                    continue;
                };
                if written(&at).contains("${") {
                    return Err(format!(
                        "a placeholder of `{}` gives the name `{old}`",
                        at.file.path.display()
                    ));
                }
                edits.insert((at.file.path.clone(), at.span), (at, text));
            }
        }
        match edits.is_empty() || (spell(new) == new && !new.contains('.')) {
            true => Ok(edits.into_values().collect()),
            false => Err(format!(
                "overlays name the node, and `{}` cannot stand in them as it is",
                new.escape_debug()
            )),
        }
    }
}
