//! Checks one node. The query is keyed by what the node says and by what reaches it, so an edit that leaves a
//! node's output alone leaves every other node's result standing.

pub mod aggregate;
pub mod allow;
pub mod call;
pub mod columns;
pub mod combine;
pub mod creation;
pub mod cull;
pub mod database;
pub mod envelope;
pub mod groups;
pub mod merge;
pub mod order;
pub mod parameters;
pub mod remote;
pub mod reshape;
pub mod route;
pub mod sections;
pub mod sink;
pub mod sort;
pub mod source;
pub mod transform;
pub mod unpivot;
pub mod variables;

use std::sync::Arc;

use clinker_grammar::yaml::Item;

use crate::config::{Document, Key, NOTES, Setting, Shape, Tagged, keys, validate};
use crate::db::{Db, Unit};
use crate::diagnostic::{Code, Owner};
use crate::model::{Check, CheckedNode, GlobalsId, Lowered, Report, Stream, VertexKind};

pub static NODE: Shape = Shape::Tagged(&Tagged {
    what: "node type",
    tag: crate::config::TYPE,
    doc: "What the node does.",
    common: &[COMMON],
    variants: &[
        source::KIND,
        transform::KIND,
        route::KIND,
        merge::KIND,
        aggregate::KIND,
        combine::KIND,
        reshape::KIND,
        cull::KIND,
        sort::KIND,
        aggregate::pivot::KIND,
        unpivot::KIND,
        envelope::KIND,
        sink::KIND,
        call::KIND,
    ],
    renamed: &[("output", "sink", Code::E376)],
});

keys! { pub COMMON:
    name: Text, required, "The name by which other nodes read this one.";
    description: Text, "What the node is for.";
    ..allow::ALLOW;
    ..NOTES;
}

pub const INPUT: Key =
    Key::new("input", Shape::Reference, "The node, or `node.port`, whose records it reads.").required();

/// The `config` key, to which each kind of node gives its own shape.
const fn config_key(shape: Shape, doc: &'static str) -> Key {
    Key::new("config", shape, doc)
}

/// The `config` of a node of any kind.
pub fn config(node: Setting<'_>) -> Setting<'_> {
    node.get(config_key(Shape::Anything, ""))
}

/// All that the check of one node depends on, and so the key of its query.
#[salsa::interned(debug)]
pub struct NodeInput<'db> {
    #[returns(copy)]
    pub unit: Unit,
    #[returns(copy)]
    pub globals: GlobalsId<'db>,
    #[returns(deref)]
    pub items: Vec<Item>,
    /// The stream of each input. `None` where an error upstream has hidden it, which suppresses follow-on errors.
    #[returns(deref)]
    pub inputs: Vec<Option<Arc<Stream>>>,
}

/// Validates one node, and lowers it.
#[salsa::tracked]
pub fn check_node<'db>(db: &'db dyn Db, input: NodeInput<'db>) -> Arc<CheckedNode> {
    let unit = input.unit(db);
    let globals = input.globals(db).get(db);
    let environment = globals.body.is_none().then(|| &unit.options(db).environment);
    let document = Document::new(input.items(db), Owner::Node, environment);
    let node = document.root(&NODE);
    let name = node.get(COMMON::name).text().unwrap_or_default();
    let (inputs, placeholders) = (input.inputs(db), &document.placeholders());
    let mut check = Check { db, unit, globals, name, inputs, placeholders, report: Report::default() };
    validate(node, "the node", &mut check.report);
    check.report.allowed = allow::allowed(node.get(allow::ALLOW), &mut check.report);
    let kind = VertexKind::of_type(node.variant());
    let lowered = match kind {
        VertexKind::Source => source::lower(&mut check, config(node)),
        VertexKind::Transform => transform::lower(&mut check, config(node)),
        VertexKind::Route => route::lower(&mut check, config(node)),
        VertexKind::Merge => merge::lower(&mut check, node),
        VertexKind::Aggregate => aggregate::lower(&mut check, config(node)),
        VertexKind::Combine => combine::lower(&mut check, node),
        VertexKind::Reshape => reshape::lower(&mut check, config(node)),
        VertexKind::Cull => cull::lower(&mut check, config(node)),
        VertexKind::Sort => sort::lower(&mut check, config(node)),
        VertexKind::Pivot => aggregate::pivot::lower(&mut check, config(node)),
        VertexKind::Unpivot => unpivot::lower(&mut check, config(node)),
        VertexKind::Envelope => envelope::lower(&mut check, config(node)),
        VertexKind::Sink => sink::lower(&mut check, node),
        _ => Lowered::default(),
    };
    if !name.is_empty() {
        check.report.prefix_messages(|| format!("{} `{}{name}`", kind.name(), globals.prefix()));
    }
    Arc::new(CheckedNode { lowered, report: check.report })
}

/// The references by which `node` names its inputs.
pub fn references(node: Setting<'_>) -> impl Iterator<Item = Setting<'_>> {
    let references: Vec<_> = match VertexKind::of_type(node.variant()) {
        VertexKind::Merge => node.get(merge::NODE_KEYS::inputs).items().collect(),
        VertexKind::Sink => {
            node.get(INPUT).one_or_more().chain(sink::checks::references(config(node))).collect()
        }
        VertexKind::Combine => node.get(INPUT).pairs().map(|(_, reference)| reference).collect(),
        VertexKind::Envelope => {
            let keys = [envelope::NODE_KEYS::body, envelope::NODE_KEYS::header];
            keys.into_iter().filter_map(|key| node.get(key).given()).collect()
        }
        _ => {
            let window = config(node).get(transform::CONFIG::analytic_window);
            node.get(INPUT)
                .one_or_more()
                .chain(window.get(transform::window::WINDOW::source).given())
                .collect()
        }
    };
    references.into_iter()
}
