//! Whether the records of a document stay together on their way through a plan.

use crate::sink::{Sink, WriteFormat};
use crate::source::Matcher;
use crate::{Node, NodeKind, Plan};

/// The sets of records that a sink writes one after another, in the order of their first records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Documents,
    /// Each file that is dead-lettered whole, and all other records as one more set.
    Files,
}

impl Boundary {
    /// The sets that must be gathered before `sink`. `None` if it can take the records as they come.
    pub fn of(plan: &Plan, node: &Node, sink: &Sink) -> Option<Self> {
        if sink.framing().is_some() || matches!(sink.format(), Some(WriteFormat::Message(_))) {
            return (!sink.sort.is_empty() || !Self::Documents.is_contiguous(plan, node))
                .then_some(Self::Documents);
        }
        let rejects_files = || plan.upstream(node).into_iter().any(|id| plan.node(id).rejects_files());
        (!sink.sort.is_empty() && rejects_files()).then_some(Self::Files)
    }

    /// Whether nothing between a source and the sink `node` can put one set's records among another's.
    pub fn is_contiguous(self, plan: &Plan, node: &Node) -> bool {
        let mut earlier = plan.node(node.inputs[0].node);
        loop {
            match &earlier.kind {
                NodeKind::Source(source) => {
                    let is_sorted = source.order.as_ref().is_some_and(|order| order.repair);
                    return source.correlation.is_none() && !(is_sorted && source.message().is_some());
                }
                NodeKind::Envelope(envelope) if envelope.concat && self == Self::Documents => return true,
                NodeKind::Transform(_)
                | NodeKind::Route(_)
                | NodeKind::Unpivot(_)
                | NodeKind::Envelope(_) => {
                    earlier = plan.node(earlier.inputs[0].node);
                }
                _ => return false,
            }
        }
    }
}

/// Whether the records of each file reach `node` in the order in which they were read.
pub fn keeps_read_order(plan: &Plan, node: &Node) -> bool {
    let (mut seen, mut pending) = (vec![false; plan.nodes.len()], node.record_inputs().to_vec());
    while let Some(input) = pending.pop() {
        let earlier = plan.node(input.node);
        let keeps_order = match &earlier.kind {
            NodeKind::Source(source) => source.correlation.is_none() && source.order.is_none(),
            NodeKind::Combine(combine) => !combine.keeps_unmatched,
            NodeKind::Transform(_) | NodeKind::Route(_) | NodeKind::Unpivot(_) | NodeKind::Merge(_) => true,
            _ => false,
        };
        // Records that arrive by two ways are out of order.
        if !keeps_order || std::mem::replace(&mut seen[input.node.index()], true) {
            return false;
        }
        pending.extend(earlier.record_inputs());
    }
    true
}

/// Whether a record may reach the aggregate `node` after one of a later document.
pub fn mixes_documents(plan: &Plan, node: &Node) -> bool {
    let is_one = |node: &Node| match &node.kind {
        NodeKind::Source(source) => {
            source.reads_standard_input()
                || source.rest().is_some()
                || source.files().is_some_and(|files| matches!(files.matcher, Matcher::Path(_)))
        }
        _ => true,
    };
    let origins = plan.record_origins(node, NodeKind::merges_documents);
    if matches!(origins[..], [only] if is_one(plan.node(only))) {
        return false;
    }
    let (mut seen, mut pending) = (vec![false; plan.nodes.len()], node.record_inputs().to_vec());
    while let Some(input) = pending.pop() {
        let earlier = plan.node(input.node);
        if std::mem::replace(&mut seen[input.node.index()], true) || matches!(earlier.kind, NodeKind::Cull(_))
        {
            return true;
        }
        pending.extend(earlier.record_inputs().iter().filter(|_| !earlier.kind.merges_documents()));
    }
    false
}
