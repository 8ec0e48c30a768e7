//! The documents within which an aggregate groups, as numbers that ascend in their order.

use std::sync::Arc;

use clinker_columns::batch::{Column, FileId, RowOrigin, RowOrigins, column_of_numbers};
use clinker_columns::error::Result;
use clinker_plan::{Node, NodeId, NodeKind};
use foldhash::HashMap;

use crate::documents::{DocumentKey, Starts};
use crate::run::Run;

/// Numbers the documents that keep an aggregate's groups apart.
pub struct DocumentScopes<'r> {
    run: &'r Run<'r>,
    /// The sources upstream, and the nodes that make their rows one unit. Empty if groups span documents.
    beginnings: Vec<NodeId>,
    /// The place of each of their files, and of each such node.
    ranks: HashMap<DocumentKey, u64>,
    /// Whether a file can hold several units.
    within_files: bool,
}

impl<'r> DocumentScopes<'r> {
    pub fn new(run: &'r Run<'r>, node: &Node, by_document: bool) -> Self {
        let beginnings =
            if by_document { run.plan.record_origins(node, NodeKind::merges_documents) } else { Vec::new() };
        let (mut wholes, mut within_files) = (Vec::new(), false);
        for &id in &beginnings {
            if let NodeKind::Source(source) = &run.plan.node(id).kind {
                wholes.extend(run.inputs.of(id).map(|(file, _)| DocumentKey::Read(file, 0)));
                within_files |= source.message().is_some();
            } else {
                wholes.push(DocumentKey::Joined(id));
            }
        }
        Self { run, beginnings, ranks: wholes.into_iter().zip(0..).collect(), within_files }
    }

    /// Whether units may come from more than one file or joining node.
    pub fn spans_files(&self) -> bool {
        self.ranks.len() > 1
    }

    /// How many columns it takes to tell them apart: a rank, and the row at which the unit starts.
    pub fn width(&self) -> usize {
        if self.within_files { 2 } else { usize::from(self.spans_files()) }
    }

    /// The columns that identify the document of each of `rows`.
    pub fn of(&self, origins: &RowOrigins, rows: &[u32]) -> Result<Vec<Arc<Column>>> {
        if self.width() == 0 {
            return Ok(Vec::new());
        }
        let (mut cursor, mut latest) = (self.run.document_cursor(), None);
        let place = |&row: &u32| {
            let unit = cursor.unit(origins.get(row as usize))?;
            Ok(match latest {
                Some((known, place)) if known == unit => place,
                _ => latest.insert((unit, self.place(unit))).1,
            })
        };
        let places = rows.iter().map(place).collect::<Result<Vec<_>>>()?;
        let column = |index: usize| Arc::new(column_of_numbers(places.iter().map(|place| place[index])));
        Ok((0..self.width()).map(column).collect())
    }

    fn place(&self, unit: DocumentKey) -> [u64; 2] {
        let (whole, row) = match unit {
            DocumentKey::Read(file, row) => (DocumentKey::Read(file, 0), row),
            joined => (joined, 0),
        };
        [self.ranks.get(&whole).copied().unwrap_or_default(), row]
    }

    /// An origin in each unit for which a global aggregate gives a row, some at a time. There is at least one, and no
    /// list is empty.
    pub fn starts(&self) -> impl Iterator<Item = Result<Vec<RowOrigin>>> + Send + '_ {
        let (run, nowhere) = (self.run, RowOrigin::new(FileId::NONE, 0));
        let listed = |starts: Vec<RowOrigin>| Box::new([Ok(starts)].into_iter()) as Starts;
        let of_beginning = move |&id: &NodeId| {
            if !run.plan.node(id).inputs.is_empty() {
                let mut joined = RowOrigins::Each(vec![nowhere]);
                run.documents.join_units(id, &mut joined);
                return listed(joined.iter().collect());
            }
            run.documents.units_of(run.plan, id).unwrap_or_else(|| {
                let files =
                    run.inputs.of(id).map(|(file, _)| file).filter(|&file| run.inputs.had_record(file));
                listed(files.map(|file| RowOrigin::new(file, 0)).collect())
            })
        };
        let accepted = move |mut starts: Vec<RowOrigin>| {
            starts.retain(|start| {
                !run.failures.as_ref().is_some_and(|failures| failures.has_rejected(start.file))
            });
            (!starts.is_empty()).then_some(starts)
        };
        let all = self.beginnings.iter().flat_map(of_beginning);
        let mut all = all.filter_map(move |starts| starts.map(accepted).transpose()).peekable();
        let none = all.peek().is_none().then(|| Ok(vec![nowhere]));
        all.chain(none)
    }
}
