//! What checking one node takes, and what it gives.

use std::path::PathBuf;
use std::sync::Arc;

use clinker_plan::node::Merge;
use clinker_plan::schema::NullOrder;
use clinker_plan::sink::{Incoming, OutputColumn};
use clinker_plan::{Name, NodeKind, Type, Value};

use super::{Facts, Globals, NullOrigin, Nullness, Report, Stream};
use crate::db::{Db, File, Unit};
use crate::diagnostic::{Loc, Severity};

/// The context in which one node is checked, and the report that collects the findings.
pub struct Check<'a> {
    pub db: &'a dyn Db,
    pub unit: Unit,
    pub globals: &'a Globals,
    pub name: &'a str,
    pub inputs: &'a [Option<Arc<Stream>>],
    /// The bytes of the node's scalars that placeholders have filled.
    pub placeholders: &'a [Loc],
    pub report: Report,
}

impl<'a> Check<'a> {
    /// Whether none of the diagnostics after the first `reported` stops the compilation.
    pub fn is_sound_since(&self, reported: usize) -> bool {
        let stored = self.unit.options(self.db).stored;
        self.report.diagnostics[reported..].iter().all(|found| match found.severity {
            Severity::Error => false,
            Severity::ErrorUnlessStored => stored,
            Severity::Warning => true,
        })
    }

    /// The stream of a node with one input.
    pub fn input(&self) -> Option<&'a Arc<Stream>> {
        self.inputs.first()?.as_ref()
    }

    /// The facts about the columns of a node with one input.
    pub fn input_facts(&self) -> &'a [Facts] {
        self.input().map_or(&[], |input| &input.facts)
    }

    /// The nullness of a value that this node makes null at `at`. `cause` follows "null when".
    pub fn maybe_null(&mut self, at: Loc, cause: impl Into<String>) -> Nullness {
        let (node, index) =
            (format!("{}{}", self.globals.prefix(), self.name), self.report.null_origins.len());
        self.report.null_origins.push(at);
        Nullness::Maybe(Arc::new(NullOrigin { node: node.into(), index: index as u32, cause: cause.into() }))
    }

    /// Opens the first of `places` that exists, or else the last. A plan stores the file as `name`, which must be the
    /// same on every machine.
    pub fn open(&mut self, name: &str, places: &[PathBuf]) -> File {
        let exists = |file: &File| !file.bytes(self.db).as_ref().is_err_and(|unreadable| unreadable.missing);
        let file = match places.split_last() {
            Some((last, others)) if !self.unit.options(self.db).stored => others
                .iter()
                .map(|place| self.db.file(place))
                .find(exists)
                .unwrap_or_else(|| self.db.file(last)),
            _ => self.db.file(name.as_ref()),
        };
        self.report.files.insert(name.to_owned(), file.path(self.db).into());
        file
    }
}

/// A node's configuration, turned into its part of the plan.
#[derive(Debug, Default, PartialEq)]
pub struct Lowered {
    /// `None` after an error in this node or upstream.
    pub kind: Option<NodeKind>,
    /// The node's output, which is often known in spite of an error.
    pub stream: Option<Arc<Stream>>,
    /// The stream on each port, if they differ in their facts.
    pub branches: Vec<Arc<Stream>>,
    /// The names of its outputs, unless it has just one. An empty one is read by the node's name alone.
    pub ports: Option<Vec<Name>>,
    /// The merge that a sink with several inputs reads.
    pub merge: Option<Merge>,
}

impl Lowered {
    /// The known columns that it writes, in order, if it is a sink that has no error. Those that name folders are last.
    pub fn written_columns(&self) -> Option<Vec<WrittenColumn>> {
        let (Some(NodeKind::Sink(sink)), Some(stream)) = (&self.kind, &self.stream) else { return None };
        let in_folders = sink.partitioning().into_iter().flat_map(|partitioning| &partitioning.columns);
        let in_folders = in_folders.filter(|column| sink.projection.in_folders.contains(&column.name));
        let in_folders = in_folders
            .map(|column| OutputColumn { name: column.name.clone(), from: Incoming::Known(column.slot) });
        let columns =
            sink.projection.columns.iter().cloned().chain(in_folders).map(|OutputColumn { name, from }| {
                let (incoming, ty, mut facts) = match &from {
                    Incoming::Known(slot) => {
                        let field = stream.schema.field(*slot);
                        (field.name.clone(), field.ty, stream.facts_of(*slot))
                    }
                    Incoming::Carried(incoming) => (incoming.clone(), Type::Any, Facts::default()),
                };
                if sink
                    .sort
                    .iter()
                    .any(|key| Incoming::Known(key.slot) == from && key.nulls == NullOrder::Drop)
                {
                    facts.nullness = Nullness::Never;
                }
                WrittenColumn { name, incoming, ty, facts }
            });
        Some(columns.collect())
    }
}

/// A column as a sink writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenColumn {
    pub name: Name,
    /// Its name before any `mapping`.
    pub incoming: Name,
    pub ty: Type,
    pub(crate) facts: Facts,
}

impl WrittenColumn {
    /// Whether the compiler has proved that no record has a null here.
    pub fn is_never_null(&self) -> bool {
        self.facts.is_never_null()
    }

    /// All that a value can be if it is not null, where that is known.
    pub fn values(&self) -> Option<&[Value]> {
        self.facts.values.as_deref()
    }
}

/// The result of checking one node.
#[derive(Debug, PartialEq)]
pub struct CheckedNode {
    pub lowered: Lowered,
    pub report: Report,
}
