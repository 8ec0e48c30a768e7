//! The types that a sink's columns have in a table that it creates.

use clinker_plan::database::{ColumnType, UnresolvedSink};
use clinker_plan::expr::{Action, Statement};
use clinker_plan::node::Fill;
use clinker_plan::sink::{Incoming, OutputColumn, Sink};
use clinker_plan::{Name, Node, NodeKind, Plan, Slot, Type};

/// The sink's own `schema` speaks first. A decimal that comes unchanged from a source keeps its digits.
pub fn of_sink(plan: &Plan, node: &Node, sink: &Sink, target: &UnresolvedSink) -> Vec<(Name, ColumnType)> {
    let column_type = |column: &OutputColumn| {
        let incoming = match column.from {
            Incoming::Known(slot) => as_read(plan, plan.node(node.inputs[0].node), slot)
                .unwrap_or(node.schema.field(slot).ty.into()),
            Incoming::Carried(_) => Type::Any.into(),
        };
        let says_more = |declared: &&ColumnType| **declared != incoming.ty.into();
        target.declared.get(&column.name).filter(says_more).copied().unwrap_or(incoming)
    };
    sink.projection.columns.iter().map(|column| (column.name.clone(), column_type(column))).collect()
}

/// The declaration of the source column that `slot` of `node` holds, if nothing on the way can change it.
fn as_read(plan: &Plan, node: &Node, slot: Slot) -> Option<ColumnType> {
    let mut pending = vec![(node, slot)];
    let (mut seen, mut found) = (foldhash::HashSet::default(), None);
    while let Some((node, slot)) = pending.pop() {
        let input = |index: usize| plan.node(node.inputs[index].node);
        match &node.kind {
            _ if !seen.insert((std::ptr::from_ref(node), slot)) => {}
            NodeKind::Source(source) => {
                let conversion =
                    &source.columns.get(slot.index()).filter(|column| !column.multiple)?.conversion;
                let own = ColumnType {
                    ty: conversion.ty,
                    precision: conversion.precision,
                    scale: conversion.scale,
                };
                if *found.get_or_insert(own) != own {
                    return None;
                }
            }
            NodeKind::Transform(transform)
                if slot.index() < input(0).schema.fields.len()
                    && !emits(&transform.program.statements, slot) =>
            {
                pending.push((input(0), slot));
            }
            NodeKind::Route(_) => pending.push((input(0), slot)),
            NodeKind::Merge(merge) => {
                for (index, layout) in merge.layouts.iter().enumerate() {
                    let Fill::Column(slot) = layout[slot.index()] else { return None };
                    pending.push((input(index), slot));
                }
            }
            _ => return None,
        }
    }
    found
}

fn emits(statements: &[Statement], slot: Slot) -> bool {
    statements.iter().any(|statement| match &statement.action {
        Action::Emit(target, _) => *target == slot,
        Action::Each { body, .. } => emits(body, slot),
        _ => false,
    })
}
