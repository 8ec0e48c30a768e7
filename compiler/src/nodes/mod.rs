//! Checks one node. The query is keyed by what the node says and by what reaches it, so an edit that leaves a
//! node's output alone leaves every other node's result standing.

pub mod aggregate;
pub mod columns;
pub mod combine;
pub mod cull;
pub mod database;
pub mod envelope;
pub mod groups;
pub mod merge;
pub mod order;
pub mod reshape;
pub mod route;
pub mod sections;
pub mod sink;
pub mod source;
pub mod transform;

use std::path::PathBuf;
use std::sync::Arc;

use clinker_grammar::yaml::Item;
use clinker_plan::node::Merge;
use clinker_plan::{Deferred, Field, Name, NodeKind, Schema, Slot, Type};

use crate::composition;
use crate::config::{Document, Key, NOTES, Setting, Shape, Tagged, validate};
use crate::diagnostic::{Code, Owner};
use crate::model::VertexKind;
use crate::pipeline::{Globals, GlobalsId};
use crate::queries::{Db, File, Job};
use crate::report::Report;

pub static NODE: Shape = Shape::Tagged(&Tagged {
    what: "node type",
    doc: "What the node does.",
    common: &[&[
        Key::new("name", Shape::Text, "The name by which other nodes read this one.").required(),
        Key::new("description", Shape::Text, "What the node is for."),
        NOTES,
    ]],
    variants: &[
        source::KIND,
        transform::KIND,
        route::KIND,
        merge::KIND,
        aggregate::KIND,
        combine::KIND,
        reshape::KIND,
        cull::KIND,
        envelope::KIND,
        sink::KIND,
        composition::CALL,
    ],
    renamed: &[("output", "sink", Code::E376)],
    unsupported: &[],
});

const INPUT: Key =
    Key::new("input", Shape::Reference, "The node, or `node.port`, whose records it reads.").required();

/// What is known of the records on an output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stream {
    pub schema: Arc<Schema>,
    /// What the nearest transform emitted, looking back through routes. Empty if there is none.
    pub emitted: Vec<Slot>,
    pub sources: Vec<Arc<SourceFacts>>,
    /// The names under which transforms have emitted a `multiple` column unchanged.
    pub multiple_aliases: Vec<Name>,
    /// The sections that envelope nodes upstream have made.
    pub made: Vec<Arc<sections::SectionFacts>>,
    /// Whether several streams have met on the way.
    pub merged: bool,
    /// The node since which all its records are one document to an aggregate.
    pub joined_by: Option<Name>,
    /// Whether an aggregate made any of them.
    pub aggregated: bool,
}

impl Stream {
    /// Whether the column `field` comes from a source's `multiple` declaration.
    pub fn is_multiple(&self, field: &Field) -> bool {
        let declared = self.sources.iter().flat_map(|source| &source.multiple);
        matches!(field.ty, Type::Array(_) | Type::Any)
            && declared.chain(&self.multiple_aliases).any(|name| *name == field.name)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SourceFacts {
    pub name: Name,
    /// If it reads one `path`.
    pub path: Option<Deferred>,
    /// The columns that it declares `multiple`.
    pub multiple: Vec<Name>,
    pub provided: sections::Provided,
    /// Whether it may read more than one file.
    pub many_files: bool,
    /// Whether it has a `watermark`.
    pub timed: bool,
    /// Whether it may carry `xmlns` attributes.
    pub carries_namespaces: bool,
}

#[salsa::interned(debug)]
pub struct NodeInput<'db> {
    #[returns(copy)]
    job: Job,
    #[returns(copy)]
    globals: GlobalsId<'db>,
    #[returns(deref)]
    items: Vec<Item>,
    /// `None` for an input whose columns a mistake has left unknown. It silences what would follow from it.
    #[returns(deref)]
    inputs: Vec<Option<Arc<Stream>>>,
}

/// What a kind of node makes of its configuration.
#[derive(Debug, Default, PartialEq)]
pub struct Lowered {
    /// `None` after a mistake, here or upstream.
    pub kind: Option<NodeKind>,
    /// Often known in spite of one.
    pub stream: Option<Arc<Stream>>,
    /// The names of its outputs, unless it has just one. An empty one is read by the node's name alone.
    pub ports: Option<Vec<Name>>,
    /// The merge that a sink with several inputs reads.
    pub merge: Option<Merge>,
}

#[derive(Debug, PartialEq)]
pub struct Checked {
    pub lowered: Lowered,
    pub report: Report,
}

/// What a node is checked against.
pub struct Check<'a> {
    pub db: &'a dyn Db,
    pub job: Job,
    pub globals: &'a Globals,
    pub name: &'a str,
    pub inputs: &'a [Option<Arc<Stream>>],
    pub report: Report,
}

#[salsa::tracked]
pub fn check_node<'db>(db: &'db dyn Db, input: NodeInput<'db>) -> Arc<Checked> {
    let job = input.job(db);
    let globals = input.globals(db).get(db);
    let environment = globals.body.is_none().then(|| &job.options(db).environment);
    let document = Document::new(input.items(db), Owner::Node, environment);
    let node = document.root(&NODE);
    let name = node.get("name").text().unwrap_or_default();
    let mut check = Check { db, job, globals, name, inputs: input.inputs(db), report: Report::default() };
    validate(node, "the node", &mut check.report);
    let kind = VertexKind::of_type(node.variant());
    let lowered = match kind {
        VertexKind::Source if globals.body.is_some() => {
            check.report.add(composition::source_in_body(node));
            Lowered::default()
        }
        VertexKind::Source => source::lower(&mut check, node.get("config")),
        VertexKind::Transform => transform::lower(&mut check, node.get("config")),
        VertexKind::Route => route::lower(&mut check, node.get("config")),
        VertexKind::Merge => merge::lower(&mut check, node),
        VertexKind::Aggregate => aggregate::lower(&mut check, node.get("config")),
        VertexKind::Combine => combine::lower(&mut check, node),
        VertexKind::Reshape => reshape::lower(&mut check, node.get("config")),
        VertexKind::Cull => cull::lower(&mut check, node.get("config")),
        VertexKind::Envelope => envelope::lower(&mut check, node.get("config")),
        VertexKind::Sink => sink::lower(&mut check, node),
        _ => Lowered::default(),
    };
    if !name.is_empty() {
        check.report.prefix_messages(|| format!("{} `{}{name}`", kind.name(), globals.prefix()));
    }
    Arc::new(Checked { lowered, report: check.report })
}

/// The references by which `node` names its inputs.
pub fn references(node: Setting<'_>) -> impl Iterator<Item = Setting<'_>> {
    let looked_up = node.get("config").get("analytic_window").get("source").given();
    let input = node.get("input");
    let is_qualified = matches!(input.shape(), Shape::Map(_));
    let qualified = input.pairs().filter(move |_| is_qualified).map(|(_, reference)| reference);
    let plain = input.one_or_more().filter(move |_| !is_qualified);
    let enveloped = ["body", "header"].into_iter().filter_map(move |key| node.get(key).given());
    plain.chain(qualified).chain(node.get("inputs").items()).chain(looked_up).chain(enveloped)
}

impl<'a> Check<'a> {
    /// The stream of a node with one input.
    pub fn input(&self) -> Option<&'a Arc<Stream>> {
        self.inputs.first()?.as_ref()
    }

    /// The first of `places` that exists, or else the last. A plan stores the file as `name`, which must be the
    /// same on every machine.
    pub fn open(&mut self, name: &str, places: &[PathBuf]) -> File {
        let exists = |file: &File| !file.bytes(self.db).as_ref().is_err_and(|unreadable| unreadable.missing);
        let file = match places.split_last() {
            Some((last, others)) if !self.job.options(self.db).stored => others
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
