//! The edges on which batches wait until the fate of their rows is known.

use clinker_plan::{Node, NodeKind, Plan, hidden};

use super::Unit;

/// The kinds open in this order, so that each knows the failures that come to light behind the earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    /// Before rows that lend their values to others.
    Lookup,
    /// Before an envelope that makes one document of several files.
    Concat,
    Totals,
    Output,
}

pub fn is_gated(plan: &Plan, node: &Node) -> bool {
    Unit::of(plan).is_some_and(|unit| of(plan, node, unit).any(|gate| gate.is_some()))
}

/// By input.
pub(super) fn of(plan: &Plan, node: &Node, unit: Unit) -> impl Iterator<Item = Option<Gate>> {
    let writers = node.inputs.iter().map(|input| plan.node(input.node)).enumerate();
    writers.map(move |(input, writer)| kind(node, input, unit).filter(|_| sends_units(plan, writer, unit)))
}

fn sends_units(plan: &Plan, node: &Node, unit: Unit) -> bool {
    let is_aggregate = |kind: &NodeKind| matches!(kind, NodeKind::Aggregate(_));
    match unit {
        Unit::Group => node.schema.find_hidden(hidden::GROUPS).is_some(),
        Unit::File if is_aggregate(&node.kind) => false,
        Unit::File => {
            node.rejects_files()
                || plan.beginnings(node, is_aggregate).iter().any(|&id| plan.node(id).rejects_files())
        }
    }
}

fn kind(node: &Node, input: usize, unit: Unit) -> Option<Gate> {
    match (&node.kind, unit) {
        (NodeKind::Sink(_), _) => Some(Gate::Output),
        (NodeKind::Aggregate(aggregate), _) => {
            (unit == Unit::File || aggregate.omits_key).then_some(Gate::Totals)
        }
        (_, Unit::File) if !node.record_input_numbers().contains(&input) => Some(Gate::Lookup),
        (NodeKind::Envelope(envelope), Unit::File) => envelope.concat.then_some(Gate::Concat),
        _ => None,
    }
}

/// By node: whether a key-omitting aggregate is upstream of it.
pub(super) fn following_totals(plan: &Plan) -> Vec<bool> {
    let mut follows: Vec<bool> = Vec::new();
    for node in &plan.nodes {
        follows.push(node.inputs.iter().any(|input| {
            follows[input.node.index()]
                || matches!(&plan.node(input.node).kind, NodeKind::Aggregate(aggregate) if aggregate.omits_key)
        }));
    }
    follows
}
