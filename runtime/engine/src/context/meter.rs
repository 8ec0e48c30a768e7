//! What each node of a run has done, for `--analyze`.

use std::sync::{Arc, Mutex};

use clinker_columns::sync::{Counter, lock};
use clinker_columns::usage::Usage;
use clinker_plan::{NodeId, NodeKind, Plan};

/// The figures of one run. They can be read however it ends.
#[derive(Debug)]
pub struct Meter(Vec<NodeMeter>);

/// The figures of one node.
#[derive(Debug, Default)]
pub struct NodeMeter {
    /// The records that a source has read.
    pub read: Counter,
    pub rejected: Counter,
    pub usage: Arc<Usage>,
    /// By port. What a sink writes leaves by port 0.
    sent: Mutex<Vec<u64>>,
}

impl Meter {
    pub fn new(plan: &Plan) -> Self {
        Self(plan.nodes.iter().map(|_| NodeMeter::default()).collect())
    }

    pub fn of(&self, node: NodeId) -> &NodeMeter {
        &self.0[node.index()]
    }

    /// The records that `node` has read, or has been sent.
    pub fn rows_in(&self, plan: &Plan, node: NodeId) -> u64 {
        if let NodeKind::Source(_) = plan.node(node).kind {
            return self.of(node).read.get();
        }
        let inputs = plan.node(node).inputs.iter();
        inputs.filter_map(|input| lock(&self.of(input.node).sent).get(input.port as usize).copied()).sum()
    }
}

impl NodeMeter {
    /// The records that have left it, by any port.
    pub fn rows_out(&self) -> u64 {
        lock(&self.sent).iter().sum()
    }

    pub(crate) fn note_sent(&self, port: usize, rows: usize) {
        let sent = &mut *lock(&self.sent);
        sent.resize(sent.len().max(port + 1), 0);
        sent[port] += rows as u64;
    }
}
