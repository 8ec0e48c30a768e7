//! The way that a block takes through the graph in one pass.

use clinker_plan::NodeId;

/// An input of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub node: NodeId,
    pub input: usize,
}

/// What becomes of a batch on an edge during a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passage {
    /// The node takes it, and may send on.
    Stream,
    /// The node takes it and keeps it.
    Hold,
    /// The node is not ready for it.
    Spool,
    /// It waits at a barrier, until it is known which of its rows are withdrawn.
    Withhold,
}

/// A tree, in the order in which a block walks it. Step 0 is the feed.
pub struct Steps(Vec<Step>);

pub struct Step {
    pub edge: Edge,
    pub passage: Passage,
    /// The steps that read each of the node's ports.
    pub ports: Vec<Vec<usize>>,
}

/// The graph as it stands when a pass begins.
pub trait Wiring {
    /// The edges that read each port of `node`.
    fn readers(&self, node: NodeId) -> &[Vec<Edge>];
    fn passage(&self, edge: Edge) -> Passage;
}

impl Steps {
    /// For a feed of `node` that sends on the ports given.
    pub fn new(node: NodeId, ports: &[Vec<Edge>], wiring: &impl Wiring) -> Self {
        let mut steps =
            Self(vec![Step { edge: Edge { node, input: 0 }, passage: Passage::Stream, ports: Vec::new() }]);
        steps.0[0].ports = steps.add(ports, wiring);
        steps
    }

    fn add(&mut self, ports: &[Vec<Edge>], wiring: &impl Wiring) -> Vec<Vec<usize>> {
        let mut add_edge = |&edge: &Edge| {
            let (index, passage) = (self.0.len(), wiring.passage(edge));
            self.0.push(Step { edge, passage, ports: Vec::new() });
            if passage == Passage::Stream {
                self.0[index].ports = self.add(wiring.readers(edge.node), wiring);
            }
            index
        };
        ports.iter().map(|edges| edges.iter().map(&mut add_edge).collect()).collect()
    }

    pub fn get(&self, step: usize) -> &Step {
        &self.0[step]
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn edges(&self, passage: Passage) -> impl Iterator<Item = Edge> {
        self.0[1..].iter().filter(move |step| step.passage == passage).map(|step| step.edge)
    }
}
