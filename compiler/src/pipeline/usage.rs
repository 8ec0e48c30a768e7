//! Finds the source columns that something computes on. The others need not be converted.

use clinker_plan::combine::Combined;
use clinker_plan::expr::{Arena, Expr};
use clinker_plan::node::{Fill, LogWhen};
use clinker_plan::{Node, NodeKind};

/// Only speed depends on this: a column that is left as text converts when it is first needed.
pub fn mark_computed(nodes: &mut [Node]) {
    let mut computed: Vec<Vec<bool>> =
        nodes.iter().map(|node| vec![false; node.schema.fields.len()]).collect();
    for (index, node) in nodes.iter_mut().enumerate().rev() {
        let mut own = std::mem::take(&mut computed[index]);
        match &mut node.kind {
            NodeKind::Source(source) => {
                source.watermark.inspect(|watermark| own[watermark.column.index()] = true);
                source.columns.iter_mut().zip(&own).for_each(|(column, used)| column.computed = *used)
            }
            NodeKind::Transform(transform) => {
                mark(&transform.program.arena, &mut own);
                transform.validations.iter().for_each(|validation| mark(&validation.check.arena, &mut own));
                for event in &transform.log {
                    if let LogWhen::PerRecord { condition: Some(condition), .. } = &event.when {
                        mark(&condition.arena, &mut own);
                    }
                }
            }
            NodeKind::Route(route) => {
                route.conditions.iter().for_each(|condition| mark(&condition.arena, &mut own))
            }
            NodeKind::Merge(merge) => {
                for (input, layout) in node.inputs.iter().zip(&merge.layouts) {
                    for (fill, used) in layout.iter().zip(&own) {
                        if let Fill::Column(slot) = fill {
                            computed[input.node.index()][slot.index()] |= used;
                        }
                    }
                }
                continue;
            }
            NodeKind::Aggregate(aggregate) => {
                let theirs = &mut computed[node.inputs[0].node.index()];
                aggregate.keys.iter().for_each(|(slot, _)| theirs[slot.index()] = true);
                mark(&aggregate.summary.arena, theirs);
                continue;
            }
            NodeKind::Combine(combine) => {
                let mut wide = vec![false; combine.width()];
                [&combine.condition, &combine.body.arena]
                    .into_iter()
                    .for_each(|arena| mark(arena, &mut wide));
                for (column, used) in combine.columns.iter().zip(own) {
                    if let Combined::Column(slot) = column {
                        wide[slot.index()] |= used;
                    }
                }
                for (input, qualified) in node.inputs.iter().zip(&combine.inputs) {
                    let theirs = computed[input.node.index()].iter_mut();
                    theirs.zip(&wide[qualified.slots.clone()]).for_each(|(theirs, used)| *theirs |= used);
                }
                continue;
            }
            // A sort converts every value.
            NodeKind::Reshape(_) | NodeKind::Cull(_) => own.fill(true),
            NodeKind::Envelope(envelope) => {
                let totals = envelope.footer.iter().flat_map(|(_, fields)| fields);
                totals.for_each(|(_, total)| mark(&total.arena, &mut own));
            }
            NodeKind::Sink(_) => {}
        }
        // These nodes keep their input's columns in their slots.
        for input in &node.inputs {
            computed[input.node.index()].iter_mut().zip(&own).for_each(|(theirs, used)| *theirs |= used);
        }
    }
}

fn mark(arena: &Arena, computed: &mut [bool]) {
    for expr in &arena.exprs {
        // Slots beyond the input's hold the results of calls.
        if let Expr::Column(slot) = expr
            && let Some(column) = computed.get_mut(slot.index())
        {
            *column = true;
        }
    }
}
