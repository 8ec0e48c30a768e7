//! The names by which a user means the rows that leave a node: `NODE`, `NODE.PORT`, or the port of a composition.

use std::collections::BTreeMap;
use std::iter::successors;

use clinker_plan::Name;
use clinker_plan::container::Sources;

use super::{analyse, stored_unit};
use crate::model::sealing::opened;
use crate::model::{Graph, VertexId, VertexKind};

/// One output of a vertex. What a sink writes counts as its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Output {
    pub vertex: VertexId,
    pub port: u32,
}

/// An output, and one way to write it.
pub struct NamedOutput {
    pub name: String,
    /// The node that the name starts with.
    pub node: VertexId,
    pub output: Output,
}

/// The outputs that can be named in the body of the call `scope`, or else in the pipeline. The body's own output
/// ports come first.
pub fn named(graph: &Graph, scope: Option<VertexId>) -> Vec<NamedOutput> {
    let mut all = Vec::new();
    for (node, vertex) in graph.vertices().filter(|(_, vertex)| vertex.call == scope) {
        let mut add = |port_name: &str, owner, port| {
            let dot = if port_name.is_empty() { "" } else { "." };
            let name = format!("{}{dot}{port_name}", vertex.name);
            all.push(NamedOutput { name, node, output: Output { vertex: owner, port } });
        };
        if vertex.kind == VertexKind::Call {
            let ports = Vec::from_iter(
                graph.of_kind(VertexKind::OutputPort).filter(|&id| graph[id].call == Some(node)),
            );
            ports.iter().filter(|_| ports.len() == 1).for_each(|&only| add("", only, 0));
            ports.iter().for_each(|&port| add(&graph[port].name, port, 0));
        } else if let Some(ports) = vertex.ports() {
            ports.iter().zip(0..).for_each(|(name, port)| add(name, node, port));
        } else {
            add("", node, 0);
        }
    }
    // No port leads to a source in a body, and a test must be able to replace it.
    for source in graph.of_kind(VertexKind::Source).filter(|&source| graph[source].call != scope) {
        let Some(node) = graph.callers(source).find(|&call| graph[call].call == scope) else { continue };
        let name = graph[source].path[graph.prefix(scope).len()..].to_owned();
        if all.iter().all(|named| named.name != name) {
            all.push(NamedOutput { name, node, output: Output { vertex: source, port: 0 } });
        }
    }
    all.sort_by_key(|named| graph[named.node].kind != VertexKind::OutputPort);
    all
}

impl Output {
    /// This output, and then those that it only passes on, as the port of a composition does. The last is a node's,
    /// unless a mistake has broken the way.
    pub fn origins(self, graph: &Graph) -> impl Iterator<Item = Self> {
        successors(Some(self), |output| {
            let passes_on = !graph[output.vertex].kind.is_planned();
            let link = passes_on.then(|| *graph.inputs(output.vertex).first()?).flatten()?;
            Some(Self { vertex: link.from, port: link.port })
        })
    }

    /// The name in a plan of the node that gives its rows, and that node's port.
    pub fn in_plan(self, graph: &Graph) -> (Name, u32) {
        let origin = self.origins(graph).last().unwrap_or(self);
        (graph[origin.vertex].path.clone(), origin.port)
    }
}

/// What `name` means in the pipeline that these `sources` make up: a node of its plan and a port. If it means
/// nothing, the error has every name that does.
pub fn find_output(sources: &Sources, name: &str) -> Result<(Name, u32), Vec<String>> {
    let (database, unit) = stored_unit(sources);
    let graph = &analyse(&database, unit).graph;
    let all = named(graph, None);
    match all.iter().find(|named| named.name == name) {
        Some(found) => Ok(found.output.in_plan(graph)),
        None => Err(all.into_iter().map(|named| named.name).collect()),
    }
}

/// The type of each known column that leaves the plan's `node` by `port`, or by any, as the editor's hover names it.
pub fn type_names(sources: &Sources, node: &str, port: Option<u32>) -> Option<BTreeMap<Name, String>> {
    let (database, unit) = stored_unit(sources);
    let mut vertices = analyse(&database, unit).graph.vertices().map(|(_, vertex)| vertex);
    let vertex = vertices.find(|vertex| vertex.kind.is_planned() && &*vertex.path == node)?;
    if let Some(written) = vertex.checked.as_ref()?.lowered.written_columns() {
        return Some(
            written.into_iter().map(|column| (column.name, column.facts.type_name(column.ty))).collect(),
        );
    }
    let stream = opened(port.map_or(vertex.stream(), |port| vertex.stream_on(port))?);
    let columns = stream.schema.visible();
    Some(
        columns
            .map(|(slot, field)| (field.name.clone(), stream.facts_of(slot).type_name(field.ty)))
            .collect(),
    )
}
