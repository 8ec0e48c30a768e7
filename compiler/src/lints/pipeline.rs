//! The whole graph, as the lints that need it see it.

use clinker_plan::NodeKind;

use super::node::{Node, with_node};
use crate::config::Setting;
use crate::db::{Db, Unit};
use crate::model::{Analysis, Graph, Link, VertexId};
use crate::nodes::NodeInput;

/// A pipeline that has no error.
pub struct Pipeline<'a> {
    pub db: &'a dyn Db,
    pub unit: Unit,
    pub graph: &'a Graph,
    /// The vertices in flow order.
    pub order: &'a [VertexId],
    /// The pipeline's own file.
    pub root: Setting<'a>,
    /// By vertex: its query, unless it is a port; what it reads; and which of its ports are read.
    pub queries: &'a [Option<NodeInput<'a>>],
    links: Vec<Vec<Link<'a>>>,
    read_ports: Vec<Vec<u32>>,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        db: &'a dyn Db,
        unit: Unit,
        analysis: &'a Analysis,
        root: Setting<'a>,
        queries: &'a [Option<NodeInput<'a>>],
    ) -> Self {
        let graph = &analysis.graph;
        let links: Vec<Vec<_>> =
            graph.ids().map(|id| graph.inputs(id).into_iter().flatten().collect()).collect();
        let mut read_ports = vec![Vec::new(); graph.len()];
        links.iter().flatten().for_each(|link| read_ports[link.from.index()].push(link.port));
        Self { db, unit, graph, order: &analysis.order, root, queries, links, read_ports }
    }

    pub fn inputs(&self, id: VertexId) -> &[Link<'a>] {
        &self.links[id.index()]
    }

    /// The ports of `id` that some vertex reads, a port once for each reader.
    pub fn read_ports(&self, id: VertexId) -> &[u32] {
        &self.read_ports[id.index()]
    }

    pub fn kind(&self, id: VertexId) -> Option<&'a NodeKind> {
        self.graph[id].checked.as_ref()?.lowered.kind.as_ref()
    }

    /// Every vertex that is a node of the plan, with that node.
    pub fn kinds(&self) -> impl Iterator<Item = (VertexId, &'a NodeKind)> {
        self.graph.ids().filter_map(|id| Some((id, self.kind(id)?)))
    }

    /// Calls `ask` on the node `id`, with its settings.
    pub fn with_node<T>(&self, id: VertexId, ask: impl FnOnce(&Node<'_>) -> Option<T>) -> Option<T> {
        with_node(self.db, self.queries[id.index()]?, ask)
    }
}
