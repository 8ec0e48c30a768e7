//! The nodes and their wiring.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use clinker_grammar::Span;
use clinker_plan::Name;
use foldhash::HashMap;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc, Owner, listed};
use crate::nodes::{self, Checked, NODE, Stream};
use crate::report::Report;

pub struct Vertex {
    pub name: Name,
    pub kind: Option<&'static str>,
    /// Its first item in the pipeline's tree.
    pub item: usize,
    pub name_at: Loc,
    /// `None` where a reference leads nowhere.
    pub inputs: Vec<Option<Link>>,
    pub after: Vec<usize>,
    pub checked: Option<Arc<Checked>>,
}

#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub port: u32,
}

/// Nodes are known by their position as declared.
pub struct Graph<'a> {
    pub vertices: Vec<Vertex>,
    pub nodes: Vec<Setting<'a>>,
    pub edges: DiGraph<(), ()>,
    by_name: HashMap<Name, usize>,
}

impl Vertex {
    /// A place in this node's report, as a place in the pipeline.
    pub fn place(&self, loc: &Loc) -> Loc {
        match *loc {
            Loc::Item { owner: Owner::Node, item, inner } => {
                Loc::Item { owner: Owner::Pipeline, item: self.item as u32 + item, inner }
            }
            _ => loc.clone(),
        }
    }

    /// As in "sink `orders`".
    pub fn title(&self) -> String {
        format!("{} `{}`", self.kind.unwrap_or("node"), self.name)
    }
}

impl<'a> Graph<'a> {
    pub fn new(list: Setting<'a>, report: &mut Report) -> Self {
        let nodes: Vec<_> = list.items().map(|node| node.read_as(&NODE)).collect();
        let vertex = |node: &Setting<'_>| Vertex {
            name: node.get("name").text().unwrap_or_default().into(),
            kind: node.variant(),
            item: node.index(),
            name_at: node.get("name").loc(),
            inputs: Vec::new(),
            after: Vec::new(),
            checked: None,
        };
        let edges = DiGraph::with_capacity(nodes.len(), nodes.len());
        let mut graph =
            Self { vertices: nodes.iter().map(vertex).collect(), nodes, edges, by_name: HashMap::default() };
        graph.check_names(report);
        graph.check_ends(list, report);
        for index in 0..graph.nodes.len() {
            graph.edges.add_node(());
            graph.vertices[index].inputs = graph.inputs(index, report);
        }
        for (index, vertex) in graph.vertices.iter().enumerate() {
            graph.edges.extend_with_edges(
                vertex.inputs.iter().flatten().map(|link| (link.from as u32, index as u32)),
            );
        }
        graph.break_cycles(report);
        graph
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = usize> {
        (0..self.vertices.len()).filter(move |&index| self.vertices[index].kind == Some(kind))
    }

    /// Each node after its inputs, and otherwise as declared.
    pub fn flow_order(&self) -> Vec<usize> {
        let mut waiting: Vec<usize> = self
            .edges
            .node_indices()
            .map(|node| self.edges.neighbors_directed(node, Incoming).count())
            .collect();
        let mut ready: BinaryHeap<_> =
            (0..waiting.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(waiting.len());
        while let Some(Reverse(index)) = ready.pop() {
            order.push(index);
            for next in self.edges.neighbors_directed(NodeIndex::new(index), Outgoing) {
                waiting[next.index()] -= 1;
                ready.extend((waiting[next.index()] == 0).then_some(Reverse(next.index())));
            }
        }
        order
    }

    /// Resolves the ports that a node reads, once the nodes that have them are checked, and gives their streams.
    pub fn connect(&mut self, index: usize, report: &mut Report) -> Vec<Option<Arc<Stream>>> {
        let mut references = nodes::references(self.nodes[index]);
        let count = self.vertices[index].inputs.len();
        let connect = |input: usize| {
            let reference = references.next();
            let from = self.vertices[index].inputs[input]?.from;
            let port = reference.map_or(Some(0), |reference| self.port(index, from, reference, report));
            self.vertices[index].inputs[input] = port.map(|port| Link { from, port });
            // Every port of a node has the same columns, so a wrong port hides no further mistake.
            self.vertices[from].checked.as_ref()?.lowered.stream.clone()
        };
        (0..count).map(connect).collect()
    }

    fn check_names(&mut self, report: &mut Report) {
        let mut by_lower_case = HashMap::default();
        for (index, vertex) in self.vertices.iter().enumerate().filter(|(_, vertex)| !vertex.name.is_empty())
        {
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
            let first = &self.vertices[*self.by_name.entry(name.clone()).or_insert(index)];
            let similar = &self.vertices[*by_lower_case.entry(name.to_ascii_lowercase()).or_insert(index)];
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
        if list.is_list() && self.vertices.iter().all(|vertex| vertex.kind.is_some()) {
            for kind in ["source", "sink"].into_iter().filter(|kind| self.of_kind(kind).next().is_none()) {
                let diagnostic =
                    Diagnostic::new(Code::E507, list.key_loc(), format!("the pipeline has no {kind}"));
                report.add(diagnostic.help(format!("add a node of `type: {kind}`")));
            }
        }
    }

    fn inputs(&self, index: usize, report: &mut Report) -> Vec<Option<Link>> {
        let link = |from| Link { from, port: 0 };
        if self.vertices[index].kind == Some("sink") && !self.nodes[index].get("input").is_given() {
            return vec![self.implied_input(index, report).map(link)];
        }
        nodes::references(self.nodes[index])
            .map(|reference| self.target(index, reference, report).map(link))
            .collect()
    }

    fn implied_input(&self, sink: usize, report: &mut Report) -> Option<usize> {
        let (source, transform) = (self.of_kind("source").next(), self.of_kind("transform").next());
        if self.vertices.len() == 2 + usize::from(transform.is_some()) && source.is_some() {
            return transform.or(source);
        }
        let vertex = &self.vertices[sink];
        let diagnostic = Diagnostic::new(
            Code::E508,
            vertex.name_at.clone(),
            format!("{} needs an `input`", vertex.title()),
        );
        report.fail(
            diagnostic.help(
                "it may be left out only where there is one source, at most one transform, and one sink",
            ),
        )
    }

    /// The node that `reference` names.
    fn target(&self, index: usize, reference: Setting<'_>, report: &mut Report) -> Option<usize> {
        let (text, title) = (reference.text()?, self.vertices[index].title());
        let name = if self.by_name.contains_key(text) { text } else { text.split('.').next()? };
        let at = reference.loc().within(Span::new(0, name.len()));
        match self.find(name) {
            Some(found) if found == index => report.fail(
                Diagnostic::new(Code::E002, at, format!("{title} is its own input"))
                    .help("name the node that comes before it"),
            ),
            Some(found) if self.vertices[found].kind == Some("sink") => report.fail(
                Diagnostic::new(
                    Code::E004,
                    at,
                    format!("{title} reads `{name}`, a sink, which has no output"),
                )
                .label(self.vertices[found].name_at.clone(), "a sink")
                .help("read the sink's own input instead: any number of nodes may"),
            ),
            Some(found) => Some(found),
            None => {
                let readable = self
                    .vertices
                    .iter()
                    .enumerate()
                    .filter(|(other, vertex)| *other != index && vertex.kind != Some("sink"));
                let diagnostic = Diagnostic::new(
                    Code::E004,
                    at,
                    format!("{title} reads `{name}`, but no node is called that"),
                );
                report.fail(diagnostic.here("no such node").choices(
                    name,
                    "it could read",
                    readable.map(|(_, vertex)| &*vertex.name),
                ))
            }
        }
    }

    fn port(&self, reader: usize, from: usize, reference: Setting<'_>, report: &mut Report) -> Option<u32> {
        let (reader, from, text) = (&self.vertices[reader], &self.vertices[from], reference.text()?);
        let written = text.get(from.name.len() + 1..);
        let at = reference.loc().within(Span::new(written.map_or(0, |_| from.name.len() + 1), text.len()));
        let refuse = |cause: String| {
            Diagnostic::new(Code::E004, at.clone(), format!("{} reads `{text}`, but {cause}", reader.title()))
        };
        let Some(ports) = &from.checked.as_ref()?.lowered.ports else {
            if written.is_none() || matches!(from.kind, None | Some("route")) {
                return Some(0);
            }
            let diagnostic = refuse(format!("{} has no ports", from.title()));
            return report.fail(diagnostic.suggest(
                format!("write `{}`", from.name),
                reference.loc(),
                &*from.name,
            ));
        };
        let has_plain_output = ports.first().is_some_and(|port| port.is_empty());
        let wanted = written.unwrap_or(if has_plain_output { "" } else { &reader.name });
        ports.iter().position(|port| &**port == wanted).map(|port| port as u32).or_else(|| {
            let diagnostic = refuse(format!("{} has no branch `{wanted}`", from.title()))
                .label(from.name_at.clone(), "declared here");
            let diagnostic =
                diagnostic.did_you_mean(written.unwrap_or_default(), ports.iter().map(|port| &**port));
            report.fail(diagnostic.help(format!(
                "its outputs are {}",
                listed(ports.iter().map(|port| format!(
                    "{}{}{port}",
                    from.name,
                    if port.is_empty() { "" } else { "." }
                )))
            )))
        })
    }

    /// Reports each cycle and cuts its edges, so that its nodes are checked with unknown inputs.
    fn break_cycles(&mut self, report: &mut Report) {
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
                walk.push((
                    index,
                    nodes::references(self.nodes[index]).nth(input).unwrap_or(self.nodes[index]).loc(),
                ));
                next = self.vertices[index].inputs[input].map(|link| link.from);
            }
            let cycle = &walk[next.map_or(0, |index| seen[&index])..];
            let names: Vec<&str> = cycle[..1]
                .iter()
                .chain(cycle.iter().rev())
                .map(|(index, _)| &*self.vertices[*index].name)
                .collect();
            let diagnostic = Diagnostic::new(
                Code::E003,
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
