//! Which input columns a node passes on, and which it computes on.

use std::collections::BTreeSet;

use crate::combine::CombineColumn;
use crate::expr::{Arena, emitted_slots};
use crate::node::MergeColumn;
use crate::sink::{Incoming, WriteFormat};
use crate::source::SourceColumn;
use crate::{Node, NodeId, NodeKind, Plan, Slot};

/// The position of one of a node's inputs, and a column of that input.
pub type InputColumn = (usize, Slot);

/// The input columns that the output column `slot` of `node` starts as a copy of. The node's CXL may then
/// overwrite it. Only a merge and an unpivot have more than one.
pub fn copied_from(plan: &Plan, node: &Node, slot: Slot) -> Vec<InputColumn> {
    match &node.kind {
        NodeKind::Source(_) => Vec::new(),
        NodeKind::Merge(merge) => {
            let copied = |(input, layout): (usize, &Vec<MergeColumn>)| match layout[slot.index()] {
                MergeColumn::Column(from) => Some((input, from)),
                MergeColumn::Constant(_) => None,
            };
            merge.layouts.iter().enumerate().filter_map(copied).collect()
        }
        NodeKind::Aggregate(aggregate) => {
            aggregate.keys.iter().filter(|(_, to)| *to == slot).map(|&(from, _)| (0, from)).collect()
        }
        NodeKind::Combine(combine) => match combine.columns[slot.index()] {
            CombineColumn::Column(wide) => vec![combine.locate(wide)],
            CombineColumn::Emitted | CombineColumn::Matches | CombineColumn::Groups { .. } => Vec::new(),
        },
        NodeKind::Unpivot(unpivot) => match unpivot.kept.get(slot.index()) {
            Some(&from) => vec![(0, from)],
            None if slot.index() == unpivot.kept.len() => Vec::new(),
            None => unpivot.columns.iter().map(|&from| (0, from)).collect(),
        },
        NodeKind::Transform(_)
        | NodeKind::Route(_)
        | NodeKind::Sort(_)
        | NodeKind::Reshape(_)
        | NodeKind::Cull(_)
        | NodeKind::Envelope(_)
        | NodeKind::Sink(_) => {
            Vec::from_iter((slot.index() < plan.input_schema(node).fields.len()).then_some((0, slot)))
        }
    }
}

/// The input columns whose typed values `node` computes on. It may list more, and the same one twice.
fn computed_on(plan: &Plan, node: &Node) -> Vec<InputColumn> {
    let read = node.kind.arenas().into_iter().flat_map(Arena::columns);
    let slots: Vec<Slot> = match &node.kind {
        NodeKind::Combine(combine) => return read.map(|wide| combine.locate(wide)).collect(),
        NodeKind::Aggregate(aggregate) => {
            let keys = aggregate.keys.iter().map(|&(key, _)| key);
            read.chain(keys).chain(aggregate.pivot.as_ref().map(|pivot| pivot.on)).collect()
        }
        NodeKind::Unpivot(unpivot) => unpivot.columns.clone(),
        // With a limit, most rows are dropped by their keys alone.
        NodeKind::Sort(sort) if sort.limit.is_some() => Vec::new(),
        // A sort converts every value.
        NodeKind::Reshape(_) | NodeKind::Cull(_) | NodeKind::Sort(_) => {
            node.schema.slots().map(|(slot, _)| slot).collect()
        }
        // These formats store numbers and dates in binary.
        NodeKind::Sink(sink)
            if matches!(sink.format(), Some(WriteFormat::Parquet(_) | WriteFormat::Xlsx(_))) =>
        {
            plan.input_schema(node).slots().map(|(slot, _)| slot).collect()
        }
        NodeKind::Sink(sink) => {
            let folders =
                sink.partitioning().into_iter().flat_map(|own| &own.columns).map(|column| column.slot);
            let checked = read.filter_map(|slot| {
                match sink.checks.as_ref()?.projection.columns.get(slot.index())?.from {
                    Incoming::Known(slot) => Some(slot),
                    Incoming::Carried(_) => None,
                }
            });
            folders.chain(checked).collect()
        }
        _ => read.collect(),
    };
    // A window's arguments read the second input. Slots beyond an input's own hold the results of calls.
    let widths = node.inputs.iter().map(|input| plan.node(input.node).schema.fields.len()).enumerate();
    let within = |(input, width): (usize, usize)| {
        slots.iter().filter(move |slot| slot.index() < width).map(move |&slot| (input, slot))
    };
    widths.flat_map(within).collect()
}

/// Sets [`SourceColumn::computed`] for the columns that some node computes on, and clears it for the others.
/// Only speed depends on this: a column that is left as text converts when it is first needed.
pub fn mark_computed(plan: &mut Plan) {
    let mut computed = vec![BTreeSet::new(); plan.nodes.len()];
    for (id, node) in plan.nodes().rev() {
        let mut needed = computed_on(plan, node);
        needed.extend(computed[id.index()].iter().flat_map(|&slot| copied_from(plan, node, slot)));
        for (input, slot) in needed {
            computed[node.inputs[input].node.index()].insert(slot);
        }
    }
    for (node, mut computed) in plan.nodes.iter_mut().zip(computed) {
        if let NodeKind::Source(source) = &mut node.kind {
            computed.extend(source.watermark.map(|watermark| watermark.column));
            for (slot, column) in (0..).map(Slot).zip(&mut source.columns) {
                column.computed = computed.contains(&slot);
            }
        }
    }
}

/// The source columns whose values reach column `slot` of `node` unchanged, through transforms, routes, merges,
/// sorts and unpivots. `None` if any of its values comes another way.
pub fn unchanged_source_columns(plan: &Plan, node: NodeId, slot: Slot) -> Option<Vec<&SourceColumn>> {
    let (mut pending, mut seen, mut found) = (vec![(node, slot)], BTreeSet::new(), Vec::new());
    while let Some((id, slot)) = pending.pop() {
        let node = plan.node(id);
        let copied = copied_from(plan, node, slot);
        match &node.kind {
            _ if !seen.insert((id, slot)) => continue,
            NodeKind::Source(source) => found.push(source.columns.get(slot.index())?),
            NodeKind::Transform(transform)
                if !copied.is_empty() && !emitted_slots(&transform.program.statements).contains(&slot) => {}
            NodeKind::Route(_) | NodeKind::Merge(_) if copied.len() == node.inputs.len() => {}
            NodeKind::Sort(_) | NodeKind::Unpivot(_) if !copied.is_empty() => {}
            _ => return None,
        }
        pending.extend(copied.into_iter().map(|(input, slot)| (node.inputs[input].node, slot)));
    }
    Some(found)
}
