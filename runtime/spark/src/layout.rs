//! A plan as stages, each of which one task runs for one partition.

use clinker_plan::analysis::partitioning::{is_keyed, single_task_reasons};
use clinker_plan::{Node, NodeId, NodeKind, Plan, PortRef};
use serde::{Deserialize, Serialize};

/// How a plan is divided between Spark and the coordinator.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// Each after those that it reads.
    pub stages: Vec<SparkStage>,
    /// By node: why it is in no stage.
    pub single_task: Vec<Option<String>>,
}

/// The nodes that run together between two shuffles.
#[derive(Clone, Serialize, Deserialize)]
pub struct SparkStage {
    pub root: Root,
    /// The nodes that it runs, in flow order.
    pub nodes: Vec<NodeId>,
    /// For each input of its root, the stage whose blocks come there.
    pub reads: Vec<usize>,
    pub exits: Vec<(PortRef, Exit)>,
}

/// Where a stage's rows come from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Root {
    /// Each task reads some of a source's files, or a range of one.
    Read(NodeId),
    /// Each task has one partition of one input.
    Merge(NodeId),
    /// Each task has all the rows of some keys, in their order.
    Keyed(NodeId),
    /// Each task has what a keyed node made of one partition of its leading input.
    Restore(PortRef),
}

/// Where rows go from a stage.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Stage {
        stage: usize,
        input: usize,
    },
    /// To the nodes that run as one task.
    Coordinator,
}

impl Layout {
    pub fn new(plan: &Plan, is_stream: impl Fn(NodeId) -> bool) -> Self {
        let mut layout = Self { stages: Vec::new(), single_task: single_task_reasons(plan, is_stream) };
        for (id, node) in plan.nodes() {
            let distributed =
                node.inputs.iter().filter(|input| layout.single_task[input.node.index()].is_none());
            let inputs: Vec<PortRef> = distributed.copied().collect();
            let reads: Vec<usize> = inputs.iter().map(|&input| layout.stage_of(input)).collect();
            let root = match &node.kind {
                _ if layout.single_task[id.index()].is_some() => {
                    inputs
                        .into_iter()
                        .zip(reads)
                        .for_each(|(port, from)| layout.add_exit(from, port, Exit::Coordinator));
                    continue;
                }
                NodeKind::Source(_) => Root::Read(id),
                NodeKind::Merge(_) => Root::Merge(id),
                _ if is_keyed(node) => Root::Keyed(id),
                _ => {
                    layout.stages[reads[0]].nodes.push(id);
                    continue;
                }
            };
            layout.add_stage(root, vec![id], inputs.into_iter().zip(reads).collect());
        }
        layout
    }

    /// The stage that has the rows of `port` in their order. For a keyed node's it is added when first asked for.
    fn stage_of(&mut self, port: PortRef) -> usize {
        let own = self.stage_running(port.node).expect("a distributed node is in a stage");
        if self.stages[own].root != Root::Keyed(port.node) {
            return own;
        }
        let restores = self.stages.iter().position(|stage| stage.root == Root::Restore(port));
        restores.unwrap_or_else(|| self.add_stage(Root::Restore(port), Vec::new(), vec![(port, own)]))
    }

    fn add_stage(&mut self, root: Root, nodes: Vec<NodeId>, inputs: Vec<(PortRef, usize)>) -> usize {
        let stage = self.stages.len();
        for (input, &(port, from)) in inputs.iter().enumerate() {
            self.add_exit(from, port, Exit::Stage { stage, input });
        }
        let reads = inputs.into_iter().map(|(_, from)| from).collect();
        self.stages.push(SparkStage { root, nodes, reads, exits: Vec::new() });
        stage
    }

    fn add_exit(&mut self, from: usize, port: PortRef, exit: Exit) {
        if !self.stages[from].exits.contains(&(port, exit)) {
            self.stages[from].exits.push((port, exit));
        }
    }

    /// The stage that runs `node`.
    pub fn stage_running(&self, node: NodeId) -> Option<usize> {
        self.stages.iter().position(|stage| stage.nodes.contains(&node))
    }
}

/// The input whose order a keyed node's output follows.
pub fn leading_input(node: &Node) -> usize {
    if let NodeKind::Combine(combine) = &node.kind { combine.driver } else { 0 }
}

const ROW_BITS: u32 = 40;
const PARTITION_BITS: u32 = 20;
pub const MAX_PARTITIONS: usize = 1 << PARTITION_BITS;

/// The rank of the first row that `partition` sends to an input of a keyed node. A node takes its leading input
/// last, and that of the other rows shows only in the order of dead letters.
pub fn first_rank(node: &Node, input: usize, partition: usize) -> u64 {
    let turn = if input == leading_input(node) { 15 } else { input as u64 };
    (turn << PARTITION_BITS | partition as u64) << ROW_BITS
}

pub fn partition_of_rank(rank: u64) -> usize {
    (rank >> ROW_BITS) as usize % MAX_PARTITIONS
}
