//! Walks over the edges of a plan.

use crate::{Node, NodeId, NodeKind, Plan, PortRef};

impl Plan {
    /// Whether `id` is the merge that the compiler puts before a sink with several inputs.
    pub fn is_sink_merge(&self, id: NodeId) -> bool {
        self.nodes.get(id.index() + 1).is_some_and(|next| {
            matches!(next.kind, NodeKind::Sink(_))
                && self.node(id).name.strip_suffix(".input") == Some(&*next.name)
        })
    }

    /// Every node that has a path to `node`.
    pub fn upstream(&self, node: &Node) -> Vec<NodeId> {
        self.search(&node.inputs, |node| &node.inputs)
    }

    /// Whether an incremental source is upstream of `node`.
    pub fn is_fed(&self, node: &Node) -> bool {
        self.settings.state.is_some()
            && self.upstream(node).into_iter().any(|id| self.node(id).is_incremental())
    }

    /// The nodes where the records that reach `node` start, in the order of its inputs. On each path that is the
    /// nearest node for which `is_origin` holds, or else the source.
    pub fn record_origins(&self, node: &Node, is_origin: impl Fn(&NodeKind) -> bool) -> Vec<NodeId> {
        self.origins(node, is_origin, Node::record_inputs)
    }

    /// Like [`record_origins`](Self::record_origins), and also where the rows start that a combine keeps unmatched.
    /// Those are in a document of its driver, but keep the file that they were read from.
    pub fn file_origins(&self, node: &Node, is_origin: impl Fn(&NodeKind) -> bool) -> Vec<NodeId> {
        fn inputs(node: &Node) -> &[PortRef] {
            match &node.kind {
                NodeKind::Combine(combine) if combine.keeps_unmatched => &node.inputs,
                _ => node.record_inputs(),
            }
        }
        self.origins(node, is_origin, inputs)
    }

    fn origins(
        &self,
        node: &Node,
        is_origin: impl Fn(&NodeKind) -> bool,
        inputs: fn(&Node) -> &[PortRef],
    ) -> Vec<NodeId> {
        let stops = |node: &Node| matches!(node.kind, NodeKind::Source(_)) || is_origin(&node.kind);
        let mut found = self.search(inputs(node), |node| if stops(node) { &[] } else { inputs(node) });
        found.retain(|&id| stops(self.node(id)));
        found
    }

    /// The nodes behind `start`, depth first and each once. `follow` chooses the inputs of each to go on by.
    fn search(&self, start: &[PortRef], follow: impl Fn(&Node) -> &[PortRef]) -> Vec<NodeId> {
        let (mut found, mut seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut pending: Vec<_> = start.iter().rev().collect();
        while let Some(input) = pending.pop() {
            if !std::mem::replace(&mut seen[input.node.index()], true) {
                found.push(input.node);
                pending.extend(follow(self.node(input.node)).iter().rev());
            }
        }
        found
    }
}
