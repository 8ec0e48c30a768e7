//! One file, as part of one checked pipeline.

use std::path::Path;
use std::sync::Arc;

use clinker_grammar::Span;
use clinker_plan::{Field, Schema, Type};

use super::entries::{self, Entry};
use super::index::{Occurrence, index};
use crate::config::Shape;
use crate::db::{self, Db, File, Unit, is_module};
use crate::diagnostic::{Diagnostic, FileSpan, Loc, SourceText};
use crate::driver::{Locator, analyse, tree_in};
use crate::model::sealing::declared_name;
use crate::model::{Facts, Graph, Vertex, VertexId};

/// One file, as a part of an analysed pipeline.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub db: &'a dyn Db,
    pub unit: Unit,
    pub file: File,
    pub source: &'a Arc<SourceText>,
    pub graph: &'a Graph,
}

/// A text in CXL: a scalar's value, or a whole module.
pub struct CxlText {
    pub text: String,
    pub at: Loc,
    pub node: Option<VertexId>,
}

impl<'a> View<'a> {
    pub fn new(db: &'a dyn Db, unit: Unit, path: &Path) -> Self {
        let file = db.file(path);
        Self { db, unit, file, source: &db::text(db, file).source, graph: &analyse(db, unit).graph }
    }

    pub fn diagnostics(self) -> &'a [Diagnostic] {
        &analyse(self.db, self.unit).diagnostics
    }

    pub fn is_job(self) -> bool {
        db::is_seatunnel(self.db, self.unit)
    }

    pub fn locator(self) -> Locator<'a> {
        Locator::new(self.db, self.unit, self.graph)
    }

    /// Whether `at` is in this view's file.
    pub fn is_here(self, at: &FileSpan) -> bool {
        Arc::ptr_eq(&at.file, self.source) || at.file.path == self.source.path
    }

    /// The names in all the pipeline's files.
    pub fn all_occurrences(self) -> &'a [Occurrence] {
        index(self.db, self.unit)
    }

    /// The names in this file, in order.
    pub fn occurrences(self) -> &'a [Occurrence] {
        let all = self.all_occurrences();
        let rest = &all[all.partition_point(|each| each.at.file.path < self.source.path)..];
        &rest[..rest.partition_point(|each| self.is_here(&each.at))]
    }

    /// The name at `offset`. A cursor just after a name is still on it.
    pub fn occurrence_at(self, offset: u32) -> Option<&'a Occurrence> {
        let touched = self
            .occurrences()
            .iter()
            .filter(|each| (each.at.span.start..=each.at.span.end).contains(&offset));
        touched.min_by_key(|each| each.at.span.end == offset)
    }

    /// The first answer that `ask` gives for an entry of this file.
    pub fn find_entry<T>(self, mut ask: impl FnMut(Entry<'_>) -> Option<T>) -> Option<T> {
        let mut answer = None;
        entries::walk(self.db, self.unit, Some(self.file), &mut |entry| {
            if answer.is_none() && entry.file == self.file {
                answer = ask(entry);
            }
        });
        answer
    }

    /// The first item of `vertex`, if it is written in this file.
    pub fn item_of(self, vertex: &Vertex) -> Option<usize> {
        let origin = self.graph.origin(self.db, self.unit, &vertex.owner, vertex.item);
        (origin.file == self.file).then_some(origin.item as usize)
    }

    pub fn span_of_item(self, item: usize) -> Span {
        tree_in(self.db, self.unit, self.file).spans[item]
    }

    /// Every CXL text in the file.
    pub fn programs(self) -> Vec<CxlText> {
        if is_module(&self.source.path) {
            let at = Loc::Text { file: self.source.path.as_path().into(), span: Span::default() };
            return vec![CxlText { text: self.source.text.clone(), at, node: None }];
        }
        let mut programs = Vec::new();
        entries::walk(self.db, self.unit, Some(self.file), &mut |Entry { value, node, file, .. }| {
            let text = value.raw_text().filter(|_| file == self.file && matches!(value.shape(), Shape::Cxl));
            programs.extend(text.map(|text| CxlText { text: text.to_owned(), at: value.loc(), node }));
        });
        programs
    }

    /// The schema of the records that `node` gives.
    pub fn output(self, node: VertexId) -> Option<&'a Schema> {
        Some(&self.graph[node].stream()?.schema)
    }

    pub fn output_column(self, node: VertexId, name: &str) -> Option<&'a Field> {
        self.output(node).and_then(|schema| Some(schema.field(schema.find(name)?)))
    }

    /// Whether the records that leave `node` have the column, even if a composition's body cannot see it.
    pub fn carries(self, node: VertexId, name: &str) -> bool {
        let has = |schema: &Schema| schema.fields.iter().any(|field| declared_name(field) == Some(name));
        self.output(node).is_some_and(has)
    }

    /// The type and the facts of the column as it reaches `node` or, failing that, as it leaves it.
    pub fn column_facts(self, node: VertexId, name: &str) -> Option<(Type, Facts)> {
        let reaching = self
            .graph
            .inputs(node)
            .into_iter()
            .flatten()
            .map(|link| self.graph[link.from].stream_on(link.port));
        reaching.chain([self.graph[node].stream()]).flatten().find_map(|stream| {
            let slot = stream.schema.find(name)?;
            Some((stream.schema.field(slot).ty, stream.facts_of(slot)))
        })
    }

    /// The column as it reaches `node` or, failing that, as it leaves it.
    pub fn column(self, node: VertexId, name: &str) -> Option<&'a Field> {
        self.graph.producers(node).chain([node]).find_map(|node| self.output_column(node, name))
    }
}

/// The source text at `at`.
pub fn written(at: &FileSpan) -> &str {
    &at.file.text[at.span.range()]
}
