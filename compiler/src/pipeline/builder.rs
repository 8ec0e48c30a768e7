//! Builds the graph of a pipeline and of the compositions that it calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_plan::Name;
use foldhash::HashMap;

use super::calls::{ExpandedCall, Port};
use crate::composition::Library;
use crate::config::{Document, Setting};
use crate::diagnostic::{Code, Diagnostic, Owner};
use crate::model::{Effective, Graph, Report, Vertex, VertexId, VertexKind};
use crate::nodes::{self, COMMON, NODE};

/// A graph that is being checked, with the configuration that its vertices came from.
pub struct GraphBuilder<'a> {
    pub graph: Graph,
    /// The pipeline's own file.
    document: &'a Document<'a>,
    /// The same tree for the nodes of bodies that overlays have edited, which have no placeholders.
    pub(super) edited_bodies: &'a Document<'a>,
    pub calls: BTreeMap<VertexId, ExpandedCall<'a>>,
    pub ports: BTreeMap<VertexId, Port<'a>>,
    /// The vertices that can be read, by the call whose body they are in and their name.
    by_name: HashMap<(Option<VertexId>, Name), VertexId>,
}

impl<'a> GraphBuilder<'a> {
    /// Builds an acyclic graph from `list`, the `nodes` of `document`.
    pub fn new(
        [document, edited_bodies]: [&'a Document<'a>; 2],
        effective: Option<Arc<Effective>>,
        list: Setting<'a>,
        library: &'a Library<'a>,
        report: &mut Report,
    ) -> Self {
        let (graph, calls, ports, by_name) = Default::default();
        let mut builder = Self { graph, document, edited_bodies, calls, ports, by_name };
        builder.graph.effective = effective;
        let nodes = list.items().map(|node| (builder.graph.add(node_vertex(node)), node)).collect();
        builder.inline_calls(nodes, library, report);
        builder.check_names(report);
        builder.check_ends(list, report);
        for id in builder.graph.ids() {
            let inputs = builder.inputs(id, report);
            builder.graph.set_inputs(id, inputs);
        }
        builder.graph.break_cycles(report);
        builder
    }

    /// A node as its file has it. A port reads as a node with no keys.
    pub fn node(&self, id: VertexId) -> Setting<'a> {
        let document = match (self.graph[id].call, &self.graph[id].owner) {
            (None, _) => self.document,
            (Some(_), Owner::Pipeline) => self.edited_bodies,
            (Some(call), _) => &self.calls[&call].composition.document,
        };
        document.at(self.graph[id].item, &NODE)
    }

    /// The `config` of a node.
    pub fn config(&self, id: VertexId) -> Setting<'a> {
        nodes::config(self.node(id))
    }

    /// The node or input port called `name` in the body of `call`, or else among the pipeline's own nodes.
    pub fn find(&self, call: Option<VertexId>, name: &str) -> Option<VertexId> {
        self.by_name.get(&(call, name.into())).copied()
    }

    fn check_names(&mut self, report: &mut Report) {
        let names = self.graph.ids().map(|id| self.node(id).get(COMMON::name));
        for name in names.filter(|name| name.text() == Some("")) {
            let diagnostic = name.diagnostic(Code::E504, "a node's name is empty");
            report.add(diagnostic.help("give it a name, by which other nodes can read it"));
        }
        let mut by_lower_case = HashMap::default();
        let is_named = |vertex: &Vertex| !vertex.name.is_empty() && vertex.kind != VertexKind::OutputPort;
        for (id, vertex) in self.graph.vertices().filter(|(_, vertex)| is_named(vertex)) {
            let (name, at) = (&vertex.name, vertex.name_at.clone());
            if name.contains('.') {
                let mended = name.replace('.', "_");
                let diagnostic =
                    Diagnostic::new(Code::E010, at.clone(), format!("the node name `{name}` holds a dot"));
                report.add(diagnostic.here("a dot separates a node from its port").suggest(
                    format!("call it `{mended}`"),
                    at.clone(),
                    mended,
                ));
            }
            let first = &self.graph[*self.by_name.entry((vertex.call, name.clone())).or_insert(id)];
            let similar =
                &self.graph[*by_lower_case.entry((vertex.call, name.to_ascii_lowercase())).or_insert(id)];
            if first.item != vertex.item {
                let diagnostic = Diagnostic::new(Code::E001, at, format!("two nodes are called `{name}`"))
                    .here("called so again");
                report.add(diagnostic.label(first.name_at.clone(), "the first").help("rename one of them"));
            } else if similar.item != vertex.item {
                let message = format!("the node names `{}` and `{name}` differ only in case", similar.name);
                report.add(
                    Diagnostic::new(Code::W002, at, message).label(similar.name_at.clone(), "the other"),
                );
            }
        }
    }

    fn check_ends(&self, list: Setting<'_>, report: &mut Report) {
        let is_known = |(id, vertex): (VertexId, &Vertex)| match vertex.kind {
            VertexKind::Call => self.calls.contains_key(&id),
            kind => kind != VertexKind::Unknown,
        };
        if list.is_list() && self.graph.vertices().all(is_known) {
            let is_missing = |kind: &VertexKind| self.graph.of_kind(*kind).next().is_none();
            for kind in
                [VertexKind::Source, VertexKind::Sink].into_iter().filter(is_missing).map(VertexKind::name)
            {
                let diagnostic = list.key_diagnostic(Code::E507, format!("the pipeline has no {kind}"));
                report.add(diagnostic.help(format!("add a node of `type: {kind}`")));
            }
        }
    }
}

/// The vertex for an item of a `nodes` list.
pub fn node_vertex(node: Setting<'_>) -> Vertex {
    let node = node.read_as(&NODE);
    let name = node.get(COMMON::name);
    Vertex::new(
        VertexKind::of_type(node.variant()),
        name.text().unwrap_or_default(),
        name.loc(),
        node.index(),
    )
}
