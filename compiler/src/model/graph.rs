//! The dataflow graph that both front ends build.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::iter::successors;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use clinker_grammar::yaml::Item;
use foldhash::HashMap;
use petgraph::Direction::Incoming;
use petgraph::algo::{has_path_connecting, kosaraju_scc};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::{Dfs, EdgeFiltered, EdgeRef, Walker};

use super::{Effective, Layer, Origin, Report, Vertex, VertexKind};
use crate::db::{self, Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};

/// The nodes of a pipeline as declared, followed by the ports and the body of each call.
#[derive(Default)]
pub struct Graph {
    flow: DiGraph<Vertex, Edge>,
    /// If overlays apply, the tree that stands for the pipeline's own file.
    pub effective: Option<Arc<Effective>>,
}

/// Identifies a vertex of a [`Graph`]. Ids are ordered as the vertices were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VertexId(NodeIndex);

enum Edge {
    /// Records flow along it.
    Data {
        /// Which of the reader's inputs it is.
        input: usize,
        /// Which of the producer's outputs it is. `None` if the reference names no output.
        port: Option<u32>,
        reference: Loc,
    },
    /// The edge's target uses a variable of its source, which must finish first.
    After,
}

/// The output that one input of a vertex reads.
#[derive(Clone, Copy)]
pub struct Link<'g> {
    pub from: VertexId,
    pub port: u32,
    /// Where the reader names it.
    pub reference: &'g Loc,
}

impl VertexId {
    /// Its position, for a table with an entry for each vertex.
    pub fn index(self) -> usize {
        self.0.index()
    }
}

impl Index<VertexId> for Graph {
    type Output = Vertex;

    fn index(&self, id: VertexId) -> &Vertex {
        &self.flow[id.0]
    }
}

impl IndexMut<VertexId> for Graph {
    fn index_mut(&mut self, id: VertexId) -> &mut Vertex {
        &mut self.flow[id.0]
    }
}

impl Graph {
    pub fn add(&mut self, vertex: Vertex) -> VertexId {
        VertexId(self.flow.add_node(vertex))
    }

    /// Makes `reader` read the first output of each of `inputs`. `None` is a reference that does not resolve.
    pub fn set_inputs(&mut self, reader: VertexId, inputs: Vec<Option<(VertexId, Loc)>>) {
        self[reader].input_count = inputs.len();
        for (input, resolved) in inputs.into_iter().enumerate() {
            if let Some((from, reference)) = resolved {
                self.flow.add_edge(from.0, reader.0, Edge::Data { input, port: Some(0), reference });
            }
        }
    }

    /// Sets which output each input of `reader` reads.
    pub fn set_ports(&mut self, reader: VertexId, ports: &[Option<u32>]) {
        let mut edges = self.flow.neighbors_directed(reader.0, Incoming).detach();
        while let Some(edge) = edges.next_edge(&self.flow) {
            if let Edge::Data { input, port, .. } = &mut self.flow[edge] {
                *port = ports[*input];
            }
        }
    }

    /// Makes `later` wait until `earlier` has finished.
    pub fn add_wait(&mut self, earlier: VertexId, later: VertexId) {
        self.flow.add_edge(earlier.0, later.0, Edge::After);
    }

    pub fn len(&self) -> usize {
        self.flow.node_count()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = VertexId> + use<> {
        self.flow.node_indices().map(VertexId)
    }

    pub fn vertices(&self) -> impl DoubleEndedIterator<Item = (VertexId, &Vertex)> {
        self.ids().map(|id| (id, &self[id]))
    }

    pub fn of_kind(&self, kind: VertexKind) -> impl Iterator<Item = VertexId> {
        self.ids().filter(move |&id| self[id].kind == kind)
    }

    /// Whether `allow` lists `code` on the vertex, or on a call that encloses it.
    pub fn allows(&self, id: VertexId, code: Code) -> bool {
        let mut reports = [id].into_iter().chain(self.callers(id)).filter_map(|id| self[id].report());
        reports.any(|report| report.allowed.contains(&code))
    }

    /// The report of each vertex that has been checked.
    pub fn reports(&self) -> impl Iterator<Item = (VertexId, &Report)> {
        self.vertices().filter_map(|(id, vertex)| Some((id, vertex.report()?)))
    }

    /// What each input of `reader` reads, in order. `None` is an input that a mistake leaves unconnected.
    pub fn inputs(&self, reader: VertexId) -> Vec<Option<Link<'_>>> {
        let mut inputs = vec![None; self[reader].input_count];
        for edge in self.flow.edges_directed(reader.0, Incoming) {
            if let Edge::Data { input, port: Some(port), ref reference } = *edge.weight() {
                inputs[input] = Some(Link { from: VertexId(edge.source()), port, reference });
            }
        }
        inputs
    }

    /// The output whose records `link` gets, by way of any ports of compositions.
    pub fn past_ports<'g>(&'g self, mut link: Link<'g>) -> Option<Link<'g>> {
        while !self[link.from].kind.is_planned() {
            link = (*self.inputs(link.from).first()?)?;
        }
        Some(link)
    }

    /// The vertices that `reader` reads, in the order of its inputs.
    pub fn producers(&self, reader: VertexId) -> impl Iterator<Item = VertexId> + Clone {
        self.inputs(reader).into_iter().flatten().map(|link| link.from)
    }

    pub fn first_input(&self, reader: VertexId) -> Option<VertexId> {
        Some(self.inputs(reader).into_iter().next()??.from)
    }

    /// The first input of `reader`, then the first input of that, and so on.
    pub fn first_inputs(&self, reader: VertexId) -> impl Iterator<Item = VertexId> {
        successors(self.first_input(reader), |&id| self.first_input(id))
    }

    /// The vertices that must finish before `later` starts.
    pub fn awaited_by(&self, later: VertexId) -> BTreeSet<VertexId> {
        let waits = self.flow.edges_directed(later.0, Incoming).filter(|edge| !carries_records(*edge));
        waits.map(|edge| VertexId(edge.source())).collect()
    }

    /// Whether the records of `from` reach each vertex, by its index.
    pub fn downstream(&self, from: VertexId) -> Vec<bool> {
        let (flow, mut reached) =
            (EdgeFiltered::from_fn(&self.flow, carries_records), vec![false; self.len()]);
        Dfs::new(&flow, from.0).iter(&flow).for_each(|vertex| reached[vertex.index()] = true);
        reached
    }

    /// Whether `later` needs the records or the variables of `earlier`, directly or not.
    pub fn depends_on(&self, later: VertexId, earlier: VertexId) -> bool {
        has_path_connecting(&self.flow, earlier.0, later.0, None)
    }

    /// The overlays that apply, the lowest first.
    pub fn layers(&self) -> &[Layer] {
        self.effective.as_ref().map_or(&[], |effective| &effective.layers)
    }

    /// The YAML tree of `owner`, in the pipeline of `unit`.
    pub fn items_of<'a>(&'a self, db: &'a dyn Db, unit: Unit, owner: &Owner) -> &'a [Item] {
        match (owner, &self.effective) {
            (Owner::File(path), _) => &db::tree(db, db.file(path)).items,
            (_, Some(effective)) => &effective.items,
            (_, None) => &db::tree(db, unit.file(db)).items,
        }
    }

    /// The YAML tree of one vertex.
    pub fn own_items<'a>(&'a self, db: &'a dyn Db, unit: Unit, id: VertexId) -> &'a [Item] {
        let items = &self.items_of(db, unit, &self[id].owner)[self[id].item..];
        &items[..items[0].size()]
    }

    /// Where `item` of the tree of `owner` is written.
    pub fn origin(&self, db: &dyn Db, unit: Unit, owner: &Owner, item: usize) -> Origin {
        match (owner, &self.effective) {
            (Owner::File(path), _) => Origin { file: db.file(path), item: item as u32 },
            (_, Some(effective)) => effective.origins[item],
            (_, None) => Origin { file: unit.file(db), item: item as u32 },
        }
    }

    /// The calls that enclose a vertex, the innermost first.
    pub fn callers(&self, id: VertexId) -> impl Iterator<Item = VertexId> {
        successors(self[id].call, |&call| self[call].call)
    }

    /// What comes before the names of the body of `call` in a plan.
    pub fn prefix(&self, call: Option<VertexId>) -> String {
        call.map(|call| format!("{}.", self[call].path)).unwrap_or_default()
    }

    /// Starts the message of `diagnostic` with the vertex's title, and puts it [`in_context`](Self::in_context).
    pub fn about(&self, id: VertexId, diagnostic: Diagnostic<Loc>) -> Diagnostic<Loc> {
        let message = format!("{}: {}", self[id].title(), diagnostic.message);
        self.in_context(id, Diagnostic { message, ..diagnostic })
    }

    /// Makes a diagnostic about a vertex of a body point at the calls that lead there too.
    pub fn in_context(&self, id: VertexId, mut diagnostic: Diagnostic<Loc>) -> Diagnostic<Loc> {
        if self[id].call.is_some() && diagnostic.code.is_general() {
            diagnostic.code = Code::E115;
        }
        let callers = self.callers(id).skip(usize::from(self[id].kind == VertexKind::InputPort)).take(8);
        callers
            .fold(diagnostic, |diagnostic, call| diagnostic.label(self[call].name_at.clone(), "in this call"))
    }

    /// The position that each vertex would have, by its index, if every body stood in the place of its call.
    pub fn declared_order(&self) -> Vec<usize> {
        let mut sizes = vec![1; self.len()];
        for (id, vertex) in self.vertices().rev() {
            vertex.call.into_iter().for_each(|call| sizes[call.index()] += sizes[id.index()]);
        }
        // A call comes before its body, and `next` has the position of the body's next vertex.
        let (mut next, mut outermost) = (vec![0; self.len()], 0);
        let place = |(id, vertex): (VertexId, &Vertex)| {
            let free = vertex.call.map_or(&mut outermost, |call| &mut next[call.index()]);
            let position = std::mem::replace(free, *free + sizes[id.index()]);
            next[id.index()] = position + 1;
            position
        };
        self.vertices().map(place).collect()
    }

    /// A topological order: each vertex after its inputs, and otherwise as declared.
    pub fn flow_order(&self) -> Vec<VertexId> {
        let in_degree = |id: VertexId| self.flow.neighbors_directed(id.0, Incoming).count();
        let (mut waiting, declared): (Vec<_>, _) =
            (self.ids().map(in_degree).collect(), self.declared_order());
        // Ports go first, so that none delays a node.
        let entry = |id: VertexId| Reverse((!self[id].kind.is_port(), declared[id.index()], id));
        let mut ready: BinaryHeap<_> = self.ids().filter(|id| waiting[id.index()] == 0).map(entry).collect();
        let mut order = Vec::with_capacity(self.len());
        while let Some(Reverse((.., id))) = ready.pop() {
            order.push(id);
            for next in self.flow.neighbors(id.0) {
                waiting[next.index()] -= 1;
                ready.extend((waiting[next.index()] == 0).then(|| entry(VertexId(next))));
            }
        }
        order
    }

    /// Reports each cycle and removes its edges, so that its nodes are checked with unknown inputs.
    pub fn break_cycles(&mut self, report: &mut Report) {
        for component in kosaraju_scc(&self.flow).into_iter().filter(|members| members.len() > 1) {
            let members: BTreeSet<_> = component.into_iter().map(VertexId).collect();
            report.add(self.cycle_among(&members));
            let is_member = |vertex| members.contains(&VertexId(vertex));
            self.flow.retain_edges(|graph, edge| {
                graph.edge_endpoints(edge).is_none_or(|(from, to)| !is_member(from) || !is_member(to))
            });
        }
    }

    /// Describes one cycle of a strongly connected component.
    fn cycle_among(&self, members: &BTreeSet<VertexId>) -> Diagnostic<Loc> {
        // Going upstream from any member comes round to one already seen.
        let (mut walk, mut seen, mut next) = (Vec::new(), HashMap::default(), members.first().copied());
        while let Some(id) = next.filter(|id| !seen.contains_key(id)) {
            seen.insert(id, walk.len());
            let link = self.inputs(id).into_iter().flatten().find(|link| members.contains(&link.from));
            walk.extend(link.map(|link| (id, link.reference)));
            next = link.map(|link| link.from);
        }
        let cycle = &walk[next.map_or(0, |id| seen[&id])..];
        let names: Vec<_> =
            cycle[..1].iter().chain(cycle.iter().rev()).map(|&(id, _)| &*self[id].path).collect();
        let code = if members.iter().all(|&id| self[id].call.is_some()) { Code::E107 } else { Code::E003 };
        let message = format!("the nodes form a cycle: {}", names.join(" -> "));
        let diagnostic = Diagnostic::new(code, cycle[0].1.clone(), message)
            .help("records must flow one way, from sources to sinks");
        cycle[1..]
            .iter()
            .take(8)
            .fold(diagnostic, |diagnostic, &(_, at)| diagnostic.label(at.clone(), "and here"))
    }
}

fn carries_records(edge: EdgeReference<'_, Edge>) -> bool {
    matches!(edge.weight(), Edge::Data { .. })
}
