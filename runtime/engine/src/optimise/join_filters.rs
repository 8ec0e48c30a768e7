//! Filters through joins: a condition of `where` that reads one side of its step, and cannot fail, is tested on that
//! side's rows alone, before the table is built or probed.

use clinker_plan::combine::{Combine, JoinStep};
use clinker_plan::expr::ExprId;
use clinker_plan::{NodeId, NodeKind, Plan};

use super::fallible::is_infallible;
use super::{Change, counted};
use crate::context::{Hints, Options};

pub fn push_down(plan: &mut Plan, hints: &mut Hints, _: &Options) -> Vec<Change> {
    let mut changes = Vec::new();
    for (id, node) in (0..).map(NodeId).zip(&mut plan.nodes) {
        let NodeKind::Combine(combine) = &mut node.kind else { continue };
        let one_sided: Vec<ExprId> = combine.steps.iter().flat_map(|step| one_sided(combine, step)).collect();
        if one_sided.is_empty() {
            continue;
        }
        for step in &mut combine.steps {
            step.conditions.sort_by_key(|condition| !one_sided.contains(condition));
        }
        changes.push((id, format!("tests {} before it pairs rows", counted(one_sided.len(), "condition"))));
        hints.of_mut(id).one_sided = one_sided;
    }
    changes
}

/// No condition moves ahead of one that can fail, as the rows that it rules out would take their errors with them.
fn one_sided(combine: &Combine, step: &JoinStep) -> Vec<ExprId> {
    let reads_one_side = |&id: &ExprId| {
        let columns = combine.condition.columns_of([id]);
        let added = columns.iter().filter(|&&slot| combine.locate(slot).0 == step.input).count();
        added == 0 || added == columns.len()
    };
    let movable = step.conditions.iter().copied().take_while(|&id| is_infallible(&combine.condition, id));
    movable.filter(reads_one_side).collect()
}
