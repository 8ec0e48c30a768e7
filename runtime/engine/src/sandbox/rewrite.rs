//! Builds the plan that a sandbox runs.

use std::collections::BTreeMap;

use clinker_formats::input_file::InputFile;
use clinker_plan::analysis::{columns, scales, types};
use clinker_plan::errors::{DeadLetters, ErrorHandling, Strategy};
use clinker_plan::node::{Merge, MergeColumn};
use clinker_plan::schema::SortKey;
use clinker_plan::sink::{Destination, Incoming, OutputColumn, Projection, Sink};
use clinker_plan::{GivenRows, Node, NodeId, NodeKind, Plan, PortRef, Settings};

use super::{Given, Sandbox, Tapped, stand_in};

/// A plan with no output, and what its run must know beside it. Every id is one of `plan`.
pub struct Rewritten {
    pub plan: Plan,
    /// The order and the columns of each sink.
    pub sinks: BTreeMap<NodeId, Sink>,
    /// The sink of each tap.
    pub taps: Vec<NodeId>,
    /// The one input of each source that is not real.
    pub inputs: BTreeMap<NodeId, InputFile>,
    /// The real sources of which only so many records are read.
    pub limits: Vec<(NodeId, u64)>,
}

pub fn rewrite(plan: &Plan, sandbox: &Sandbox) -> Rewritten {
    let mut rewriter = Rewriter {
        plan,
        sandbox,
        ids: vec![None; plan.nodes.len()],
        given: vec![None; sandbox.given.len()],
        part: Rewritten {
            plan: Plan {
                settings: Settings { metrics_spool: None, ..plan.settings.clone() },
                nodes: Vec::new(),
                ..plan.clone()
            },
            sinks: BTreeMap::new(),
            taps: Vec::new(),
            inputs: BTreeMap::new(),
            limits: Vec::new(),
        },
    };
    let needed = rewriter.needed();
    for (id, node) in plan.nodes().filter(|(id, _)| needed[id.index()]) {
        rewriter.ids[id.index()] = Some(rewriter.copy(id, node));
    }
    let taps = sandbox.taps.iter().map(|tap| rewriter.tap(&tap.from)).collect();
    let errors = rewriter.errors();
    let mut part = Rewritten { taps, ..rewriter.part };
    part.plan.errors = errors;
    // Given rows may have any value of a column's declared type, and not only those that the node can give.
    types::infer(&mut part.plan);
    scales::infer(&mut part.plan);
    columns::mark_computed(&mut part.plan);
    part
}

struct Rewriter<'a> {
    plan: &'a Plan,
    sandbox: &'a Sandbox,
    /// The new id of each node that has been copied.
    ids: Vec<Option<NodeId>>,
    /// The node that sends the rows of each entry of `Sandbox::given`, once something reads them.
    given: Vec<Option<NodeId>>,
    part: Rewritten,
}

impl Rewriter<'_> {
    /// By node: whether it must run.
    fn needed(&self) -> Vec<bool> {
        let mut needed = vec![false; self.plan.nodes.len()];
        let tapped = self.sandbox.taps.iter().filter_map(|tap| match &tap.from {
            Tapped::Sink(sink) => Some(*sink),
            Tapped::Ports(ports) => Some(ports[0].node),
            Tapped::Given(_) => None,
        });
        let mut pending: Vec<_> = tapped.chain(self.sandbox.roots.iter().copied()).collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut needed[id.index()], true) {
                let node = self.plan.node(id);
                let inputs = self
                    .inputs_of(node)
                    .iter()
                    .enumerate()
                    .filter(|&(input, _)| self.given_to(id, input).is_none());
                pending.extend(inputs.map(|(_, from)| from.node).chain(node.after.iter().copied()));
            }
        }
        needed
    }

    /// The inputs that `node` keeps. Only its checks read the further inputs of a sink.
    fn inputs_of<'n>(&self, node: &'n Node) -> &'n [PortRef] {
        let skips_checks = self.sandbox.passes_over_failures && matches!(node.kind, NodeKind::Sink(_));
        if skips_checks { &node.inputs[..1] } else { &node.inputs }
    }

    /// The entry of `Sandbox::given` whose rows this input gets.
    fn given_to(&self, reader: NodeId, input: usize) -> Option<usize> {
        let is_read = |given: &Given| given.readers.iter().flatten().any(|&edge| edge == (reader, input));
        self.sandbox.given.iter().position(is_read)
    }

    fn id(&self, old: NodeId) -> NodeId {
        self.ids[old.index()].expect("a node is copied after all that it needs")
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.part.plan.nodes.push(node);
        NodeId(self.part.plan.nodes.len() as u32 - 1)
    }

    fn copy(&mut self, id: NodeId, node: &Node) -> NodeId {
        let kept = self.inputs_of(node);
        let input = |(input, from): (usize, &PortRef)| match self.given_to(id, input) {
            Some(given) => self.given_port(given),
            None => PortRef { node: self.id(from.node), port: from.port },
        };
        let inputs = kept.iter().enumerate().map(input).collect();
        let copy = Node {
            inputs,
            after: node.after.iter().map(|&writer| self.id(writer)).collect(),
            ..node.clone()
        };
        match &node.kind {
            NodeKind::Sink(sink) => self.add_sink(copy, Sink::clone(sink)),
            NodeKind::Source(_) if let Some(limit) = self.sandbox.real_sources.get(&id) => {
                let real = self.add(copy);
                self.part.limits.extend(limit.map(|limit| (real, limit)));
                real
            }
            NodeKind::Source(source) => {
                let given =
                    self.sandbox.given.iter().find(|given| given.node == id && given.readers.is_none());
                let kind = stand_in::for_source(node, source, given.map(|given| &given.rows));
                self.add_stand_in(Node { kind: NodeKind::Source(Box::new(kind)), ..copy }, given)
            }
            _ => self.add(copy),
        }
    }

    fn add_stand_in(&mut self, source: Node, given: Option<&Given>) -> NodeId {
        let (id, shown) = (self.add(source), given.map(|given| given.shown.clone()).unwrap_or_default());
        let input = match given.map(|given| &given.rows) {
            Some(GivenRows::Native(path) | GivenRows::Csv(path, _)) => {
                InputFile::new(id, path.clone(), shown)
            }
            Some(GivenRows::Listed(_)) | None => InputFile::without_file(id, shown),
        };
        self.part.inputs.insert(id, input);
        id
    }

    /// Where the rows of an entry of `Sandbox::given` come out.
    fn given_port(&mut self, index: usize) -> PortRef {
        let (plan, given) = (self.plan, &self.sandbox.given[index]);
        let node = self.given[index].unwrap_or_else(|| {
            let (source, layout) = stand_in::for_node(plan, given.node, &given.rows);
            let inputs = vec![PortRef { node: self.add_stand_in(source, Some(given)), port: 0 }];
            self.add(node_like(
                plan.node(given.node),
                inputs,
                NodeKind::Merge(Merge { layouts: vec![layout], seed: None }),
            ))
        });
        self.given[index] = Some(node);
        PortRef { node, port: 0 }
    }

    /// Adds a sink that has nothing of `sink` but its order, its columns and its checks.
    fn add_sink(&mut self, node: Node, mut sink: Sink) -> NodeId {
        sink.projection = sink.projection_with_folders();
        let checks = sink.checks.take().filter(|_| !self.sandbox.passes_over_failures);
        let inert = Sink { checks, ..sink_to_nowhere(sink.sort.clone(), sink.projection.clone()) };
        let id = self.add(Node { kind: NodeKind::Sink(Box::new(inert)), ..node });
        self.part.sinks.insert(id, sink);
        id
    }

    fn tap(&mut self, from: &Tapped) -> NodeId {
        let mut ports = match from {
            Tapped::Sink(sink) => return self.id(*sink),
            Tapped::Given(given) => vec![self.given_port(*given)],
            Tapped::Ports(ports) => {
                ports.iter().map(|port| PortRef { node: self.id(port.node), ..*port }).collect()
            }
        };
        let tapped = self.part.plan.node(ports[0].node).clone();
        if ports.len() > 1 {
            let layout: Vec<_> = tapped.schema.slots().map(|(slot, _)| MergeColumn::Column(slot)).collect();
            let merge = NodeKind::Merge(Merge { layouts: vec![layout; ports.len()], seed: None });
            ports = vec![PortRef { node: self.add(node_like(&tapped, ports, merge)), port: 0 }];
        }
        let columns = tapped.schema.visible();
        let columns = columns
            .map(|(slot, field)| OutputColumn { name: field.name.clone(), from: Incoming::Known(slot) });
        let projection = Projection {
            columns: columns.collect(),
            carried: true,
            excluded: Vec::new(),
            in_folders: Vec::new(),
            scales: BTreeMap::new(),
        };
        let sink = sink_to_nowhere(Vec::new(), projection);
        self.add_sink(node_like(&tapped, ports, NodeKind::Merge(Merge::default())), sink)
    }

    /// The paths of dead-letter and reject files stay, since they decide whether a run goes on. Nothing opens them.
    fn errors(&self) -> ErrorHandling {
        let mut errors = self.plan.errors.clone();
        if self.sandbox.passes_over_failures {
            let unlisted = DeadLetters::unlisted();
            (errors.strategy, errors.type_error_threshold, errors.dead_letters) =
                (Strategy::Continue, None, Some(unlisted));
        }
        if let Some(config) = &mut errors.dead_letters {
            let renumber = |source: &mut NodeId| self.ids[source.index()].map(|id| *source = id).is_some();
            config.per_source.retain_mut(|own| renumber(&mut own.source));
            config.rejects.retain_mut(|own| renumber(&mut own.source));
        }
        errors
    }
}

fn sink_to_nowhere(sort: Vec<SortKey>, projection: Projection) -> Sink {
    Sink { sort, projection, destination: Destination::Assert(Default::default()), checks: None }
}

/// A node with the name, the place and the columns of `other`.
pub fn node_like(other: &Node, inputs: Vec<PortRef>, kind: NodeKind) -> Node {
    Node { inputs, after: Vec::new(), kind, ..other.clone() }
}
