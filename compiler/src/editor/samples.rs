//! Which sample values belong to which name. The values come from a run, which is not the compiler's business.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clinker_grammar::Span;
use clinker_plan::combine::CombineColumn;
use clinker_plan::expr::{Action, Statement};
use clinker_plan::{Name, NodeKind};

use super::hover::code;
use super::index::{Occurrence, Symbol};
use super::repair::line_at;
use super::view::View;
use super::{SymbolClass, Workspace};
use crate::db::Unsaved;
use crate::diagnostic::Loc;
use crate::driver::outputs::Output;
use crate::model::VertexId;
use crate::overlay::is_named_as_overlay;

/// The first values that a run has seen at each place, as they are shown.
pub type Samples = HashMap<SampleKey, Vec<String>>;

/// A place at which a run sees values. Nodes have the names that they have in a plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SampleKey {
    /// A column of the records that leave a node.
    Column { node: Name, port: u32, column: Name },
    /// The `let` or `emit` at this offset of the node's CXL.
    Statement { node: Name, offset: u32 },
}

/// A file and all unsaved text, as they were at one moment, for work on another thread.
#[derive(Clone)]
pub struct Snapshot {
    pub path: PathBuf,
    pub unsaved: Unsaved,
}

/// The samples that an answer needs.
pub struct SampleRequest {
    /// The pipeline to run.
    pub pipeline: PathBuf,
    /// Each key, and the offset in the file that its values are about.
    pub keys: Vec<(u32, SampleKey)>,
}

/// `values` as a paragraph of a hover.
pub fn describe_samples(values: &[String]) -> String {
    code(&format!("# for example\n{}", values.join("\n")))
}

impl Workspace {
    /// The samples of the column or `let` at `offset`.
    pub fn samples_at(&mut self, path: &Path, offset: u32) -> Option<SampleRequest> {
        let view = self.view(path)?;
        view.request(vec![(offset, view.sample_key(view.occurrence_at(offset)?)?)])
    }

    /// The samples of each `emit` within `span`, which belong at the end of its first line.
    pub fn samples_of_emits(&mut self, path: &Path, span: Span) -> Option<SampleRequest> {
        let view = self.view(path)?;
        let emits = view
            .occurrences()
            .iter()
            .filter(|each| each.defines && each.in_cxl && each.symbol.column().is_some());
        let mut emits: Vec<_> =
            emits.filter(|each| (span.start..=span.end).contains(&each.at.span.end)).collect();
        // A composition that is called twice shows the values of the first call.
        emits.dedup_by_key(|each| each.at.span);
        let key = |each: &Occurrence| {
            Some((line_at(&view.source.text, each.at.span.end as usize).end as u32, view.statement(each)?))
        };
        view.request(emits.into_iter().filter_map(key).collect())
    }
}

impl<'a> View<'a> {
    fn request(self, keys: Vec<(u32, SampleKey)>) -> Option<SampleRequest> {
        // A run for samples has no overlays but those of the command line.
        let has_input = self.unit.options(self.db).alone.is_none() && !is_named_as_overlay(&self.source.path);
        (has_input && !keys.is_empty())
            .then(|| SampleRequest { pipeline: self.unit.file(self.db).path(self.db).to_owned(), keys })
    }

    fn sample_key(self, occurrence: &'a Occurrence) -> Option<SampleKey> {
        match &occurrence.symbol {
            Symbol::Local(_) if self.kind_of(occurrence) != SymbolClass::Variable => None,
            Symbol::Local(_) | Symbol::Emitted(_) => self.statement(self.definitions(occurrence).first()?),
            Symbol::Column(_) if occurrence.defines && occurrence.in_cxl => self.statement(occurrence),
            Symbol::Column(column) => {
                let (node, port) = self.giver(occurrence, occurrence.node?, column)?.in_plan(self.graph);
                Some(SampleKey::Column { node, port, column: column.clone() })
            }
            _ => None,
        }
    }

    /// The output from which `node` has the column that `occurrence` names: an input's, or else its own.
    fn giver(self, occurrence: &Occurrence, node: VertexId, column: &str) -> Option<Output> {
        let mut inputs = self.graph.inputs(node);
        if let Some(NodeKind::Combine(combine)) = self.lowered(node) {
            let before =
                occurrence.at.file.text[..occurrence.at.span.start as usize].trim_end_matches(['.', '`']);
            let is_named = |qualifier: &str| {
                before.strip_suffix(qualifier).is_some_and(|rest| !rest.ends_with(super::complete::is_word))
            };
            inputs = vec![*inputs.get(combine.inputs.iter().position(|input| is_named(&input.qualifier))?)?];
        }
        let outputs = inputs.into_iter().flatten().map(|link| Output { vertex: link.from, port: link.port });
        outputs
            .chain([Output { vertex: node, port: 0 }])
            .find(|output| self.output_column(output.vertex, column).is_some())
    }

    /// The statement of a node's program in which `name` is defined. A module's `let` has none.
    fn statement(self, name: &Occurrence) -> Option<SampleKey> {
        let (node, Loc::Item { inner: Some(span), .. }) = (name.node?, &name.loc) else { return None };
        let mut pending: Vec<&Statement> = match self.lowered(node)? {
            NodeKind::Transform(transform) => transform.program.statements.iter().collect(),
            // An `emit` that only copies a column is no statement of the plan.
            NodeKind::Combine(combine)
                if let Some(column) = name.symbol.column()
                    && let Some(slot) = self.graph[node].stream()?.schema.find(column)
                    && combine.columns[slot.index()] != CombineColumn::Emitted =>
            {
                let (node, column) = (self.graph[node].path.clone(), column.clone());
                return Some(SampleKey::Column { node, port: 0, column });
            }
            NodeKind::Combine(combine) => combine.body.statements.iter().collect(),
            NodeKind::Aggregate(aggregate) => {
                aggregate.summary.per_row.iter().chain(&aggregate.summary.per_group).collect()
            }
            _ => return None,
        };
        let mut offset = None;
        while let Some(Statement { action, site }) = pending.pop() {
            offset = offset.max(Some(site.offset).filter(|&start| start <= span.start));
            if let Action::Each { body, .. } = action {
                pending.extend(body);
            }
        }
        Some(SampleKey::Statement { node: self.graph[node].path.clone(), offset: offset? })
    }

    fn lowered(self, node: VertexId) -> Option<&'a NodeKind> {
        self.graph[node].checked.as_ref()?.lowered.kind.as_ref()
    }
}
