//! The nodes of a pipeline and of the compositions that it calls, as one graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use clinker_plan::Name;
use foldhash::HashMap;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};

use super::calls::Call;
use super::vertex::{Link, Role, Vertex, declared_order};
use crate::composition::Library;
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::nodes::NODE;
use crate::report::Report;

/// A vertex is known by its position. The pipeline's own nodes come first, as declared.
#[derive(Default)]
pub struct Graph<'a> {
    pub vertices: Vec<Vertex>,
    /// What each vertex is in its file: a node, or the reference that a port reads.
    pub nodes: Vec<Setting<'a>>,
    pub edges: DiGraph<(), ()>,
    pub(super) calls: BTreeMap<usize, Call<'a>>,
    /// By the call whose body they are in.
    by_name: HashMap<(Option<usize>, Name), usize>,
}

impl<'a> Graph<'a> {
    pub fn new(list: Setting<'a>, library: &'a Library<'a>, report: &mut Report) -> Self {
        let mut graph = Self::default();
        for node in list.items().map(|node| node.read_as(&NODE)) {
            graph.add(Role::Node, node.get("name"), node, &Owner::Pipeline, None);
        }
        graph.inline_calls(library, report);
        graph.check_names(report);
        graph.check_ends(list, report);
        for index in 0..graph.nodes.len() {
            graph.vertices[index].inputs = graph.inputs(index, report);
            let links = graph.vertices[index].inputs.iter().flatten();
            graph.edges.extend_with_edges(links.map(|link| (link.from as u32, index as u32)));
        }
        graph.break_cycles(report);
        graph
    }

    /// Adds a vertex to the body of `call`, or to the pipeline. Its `name` stands in the file of `owner`.
    pub fn add(
        &mut self,
        role: Role,
        name: Setting<'a>,
        setting: Setting<'a>,
        owner: &Owner,
        call: Option<usize>,
    ) -> usize {
        let own: Name = name.text().unwrap_or_default().into();
        let (kind, item) = match role {
            Role::Node => (setting.variant(), setting.index()),
            Role::Entry | Role::Unbound => (Some("port"), name.index()),
            Role::Exit => (Some("composition"), name.index()),
        };
        self.vertices.push(Vertex {
            path: call.map_or_else(|| own.clone(), |_| format!("{}{own}", self.prefix(call)).into()),
            name: own,
            kind,
            role,
            call,
            owner: owner.clone(),
            item,
            name_at: name.loc(),
            uses: None,
            inputs: Vec::new(),
            after: Vec::new(),
            checked: None,
        });
        self.nodes.push(setting);
        self.edges.add_node(()).index()
    }

    /// One of the pipeline's own nodes.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.find_in(None, name)
    }

    /// A node or an input port in the body of `call`.
    pub fn find_in(&self, call: Option<usize>, name: &str) -> Option<usize> {
        self.by_name.get(&(call, name.into())).copied()
    }

    /// What comes before the names of the body of `call` in a plan.
    pub fn prefix(&self, call: Option<usize>) -> String {
        call.map(|call| format!("{}.", self.vertices[call].path)).unwrap_or_default()
    }

    pub fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = usize> {
        (0..self.vertices.len()).filter(move |&index| self.vertices[index].kind == Some(kind))
    }

    /// `diagnostic` as one about the vertex at `index`.
    pub fn about(&self, index: usize, diagnostic: Diagnostic<Loc>) -> Diagnostic<Loc> {
        let vertex = &self.vertices[index];
        let message = format!("{}: {}", vertex.title(), diagnostic.message);
        vertex.in_context(&self.vertices, Diagnostic { message, ..diagnostic })
    }

    /// Each node after its inputs, and otherwise as declared.
    pub fn flow_order(&self) -> Vec<usize> {
        let mut waiting: Vec<usize> = self
            .edges
            .node_indices()
            .map(|node| self.edges.neighbors_directed(node, Incoming).count())
            .collect();
        let declared = declared_order(&self.vertices);
        // A port is no node, and so keeps none from its place.
        let entry = |index: usize| Reverse((self.vertices[index].role == Role::Node, declared[index], index));
        let mut ready: BinaryHeap<_> =
            (0..waiting.len()).filter(|&index| waiting[index] == 0).map(entry).collect();
        let mut order = Vec::with_capacity(waiting.len());
        while let Some(Reverse((.., index))) = ready.pop() {
            order.push(index);
            for next in self.edges.neighbors_directed(NodeIndex::new(index), Outgoing) {
                waiting[next.index()] -= 1;
                ready.extend((waiting[next.index()] == 0).then(|| entry(next.index())));
            }
        }
        order
    }

    fn check_names(&mut self, report: &mut Report) {
        for node in self.nodes.iter().map(|node| node.get("name")).filter(|name| name.text() == Some("")) {
            let diagnostic = Diagnostic::new(Code::E504, node.loc(), "a node's name is empty");
            report.add(diagnostic.help("give it a name, by which other nodes can read it"));
        }
        let mut by_lower_case = HashMap::default();
        let is_named = |vertex: &Vertex| !vertex.name.is_empty() && vertex.role != Role::Exit;
        for (index, vertex) in self.vertices.iter().enumerate().filter(|(_, vertex)| is_named(vertex)) {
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
            let first = &self.vertices[*self.by_name.entry((vertex.call, name.clone())).or_insert(index)];
            let similar = &self.vertices
                [*by_lower_case.entry((vertex.call, name.to_ascii_lowercase())).or_insert(index)];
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
        let is_known = |(index, vertex): (usize, &Vertex)| {
            vertex.kind.is_some() && (!vertex.is_call() || self.calls.contains_key(&index))
        };
        if list.is_list() && self.vertices.iter().enumerate().all(is_known) {
            for kind in ["source", "sink"].into_iter().filter(|kind| self.of_kind(kind).next().is_none()) {
                let diagnostic =
                    Diagnostic::new(Code::E507, list.key_loc(), format!("the pipeline has no {kind}"));
                report.add(diagnostic.help(format!("add a node of `type: {kind}`")));
            }
        }
    }

    /// Reports each cycle and cuts its edges, so that its nodes are checked with unknown inputs.
    pub fn break_cycles(&mut self, report: &mut Report) {
        for members in
            petgraph::algo::kosaraju_scc(&self.edges).into_iter().filter(|members| members.len() > 1)
        {
            let members: std::collections::BTreeSet<usize> =
                members.into_iter().map(NodeIndex::index).collect();
            let inside = |link: &Option<Link>| link.is_some_and(|link| members.contains(&link.from));
            // Going upstream from any member comes round to one already seen.
            let (mut walk, mut seen, mut next) = (Vec::new(), HashMap::default(), members.first().copied());
            while let Some(index) = next.filter(|index| !seen.contains_key(index)) {
                seen.insert(index, walk.len());
                let input = self.vertices[index].inputs.iter().position(inside).unwrap_or(0);
                walk.push((index, self.references(index).nth(input).unwrap_or(self.nodes[index]).loc()));
                next = self.vertices[index].inputs[input].map(|link| link.from);
            }
            let cycle = &walk[next.map_or(0, |index| seen[&index])..];
            let names: Vec<&str> = cycle[..1]
                .iter()
                .chain(cycle.iter().rev())
                .map(|(index, _)| &*self.vertices[*index].path)
                .collect();
            let is_in_body = members.iter().all(|&index| self.vertices[index].call.is_some());
            let diagnostic = Diagnostic::new(
                if is_in_body { Code::E107 } else { Code::E003 },
                cycle[0].1.clone(),
                format!("the nodes form a cycle: {}", names.join(" -> ")),
            );
            let diagnostic = cycle[1..]
                .iter()
                .take(8)
                .fold(diagnostic, |diagnostic, (_, at)| diagnostic.label(at.clone(), "and here"));
            report.add(diagnostic.help("records must flow one way, from sources to sinks"));

            for &index in &members {
                self.vertices[index]
                    .inputs
                    .iter_mut()
                    .filter(|link| inside(link))
                    .for_each(|link| *link = None);
            }
            self.edges.retain_edges(|edges, edge| {
                edges
                    .edge_endpoints(edge)
                    .is_none_or(|(a, b)| !members.contains(&a.index()) || !members.contains(&b.index()))
            });
        }
    }
}
