//! Fused transforms: along a chain of plain transforms, a column is gathered when one of them reads it, or else once
//! at the end, and not after every filter. Each still runs as its own node, and so keeps its errors and dead letters.

use clinker_plan::analysis::barriers::FailureGroup;
use clinker_plan::expr::Action;
use clinker_plan::{Node, NodeKind, Plan};

use super::Change;
use crate::context::{Hints, Options};

pub fn fuse(plan: &mut Plan, hints: &mut Hints, _: &Options) -> Vec<Change> {
    if FailureGroup::of(plan).is_some() {
        return Vec::new();
    }
    let mut readers = vec![0; plan.nodes.len()];
    plan.nodes.iter().flat_map(|node| &node.inputs).for_each(|input| readers[input.node.index()] += 1);
    let mut changes = Vec::new();
    for (id, node) in plan.nodes().filter(|(_, node)| is_plain(node)) {
        let previous = node.inputs[0].node;
        if readers[previous.index()] == 1 && is_plain(plan.node(previous)) {
            hints.of_mut(previous).fuses_with_next = true;
            changes.push((id, format!("is fused with {}", plan.node(previous).name)));
        }
    }
    changes
}

/// Whether `node` is a transform that reads only the columns that its program names, and keeps no state.
fn is_plain(node: &Node) -> bool {
    let NodeKind::Transform(transform) = &node.kind else { return false };
    let is_stateless =
        |action: &Action| !matches!(action, Action::Assign(..) | Action::Each { .. } | Action::Distinct(_));
    transform.window.is_none()
        && transform.validations.is_empty()
        && transform.log.is_empty()
        && transform.declares.is_empty()
        && transform.program.statements.iter().all(|statement| is_stateless(&statement.action))
}
