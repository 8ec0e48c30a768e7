//! Joins of three inputs or more: keeps an early step from making pairs that a later one can only rule out.
//!
//! Such pairs would take their errors with them, so the expressions that they would meet must be unable to fail.

use std::collections::{BTreeMap, BTreeSet};

use clinker_plan::combine::{Combine, JoinPredicate, JoinStep, OnMiss};
use clinker_plan::expr::{BinaryOp, Expr, ExprId};
use clinker_plan::{NodeId, NodeKind, Plan};

use super::fallible::is_infallible;
use super::{Change, counted};
use crate::context::{Hints, Options};

pub fn shorten(plan: &mut Plan, hints: &mut Hints, _: &Options) -> Vec<Change> {
    let mut changes = Vec::new();
    for (id, node) in (0..).map(NodeId).zip(&mut plan.nodes) {
        let NodeKind::Combine(combine) = &mut node.kind else { continue };
        let skips = combine.on_miss == OnMiss::Skip;
        let implied = if skips { add_implied_links(combine) } else { 0 };
        if implied > 0 {
            changes.push((id, format!("looks up {} that its others imply", counted(implied, "link"))));
        }
        let reducible = reducible(combine);
        if (skips || combine.matching.stops_at_first()) && !reducible.is_empty() {
            let inputs = counted(reducible.len(), "input");
            changes.push((
                id,
                format!("may first drop the rows of {inputs} that later steps find no match for"),
            ));
            hints.of_mut(id).reducible = reducible;
        }
    }
    changes
}

/// Where `c.x == a.y` and `c.x == b.z`, the step that adds `b` gets `b.z == a.y`. Returns how many links are new.
fn add_implied_links(combine: &mut Combine) -> usize {
    let mut count = 0;
    for last in (1..combine.steps.len()).rev() {
        let column = |id: ExprId| combine.condition[id].column();
        let equalities = combine.steps[last].links.iter().filter(|link| link.op == BinaryOp::Equal);
        let equalities: Vec<_> = equalities
            .filter_map(|link| Some((column(link.added)?, column(link.joined)?, link.joined)))
            .collect();
        let pairs = equalities.iter().flat_map(|one| equalities.iter().map(move |other| (*one, *other)));
        for ((_, own, added), (_, earlier, joined)) in pairs.filter(|(one, other)| one.0 == other.0) {
            let step_of = |slot| combine.steps.iter().position(|step| step.input == combine.locate(slot).0);
            let Some(step) = step_of(own).filter(|&step| step_of(earlier) < Some(step)) else { continue };
            let is_known = |link: &JoinPredicate| {
                let columns = [link.added, link.joined].map(|id| combine.condition[id].column());
                link.op == BinaryOp::Equal && columns == [Some(own), Some(earlier)]
            };
            if !combine.steps[step].links.iter().any(is_known)
                && combine.steps[step..].iter().all(|step| cannot_fail(combine, tests(step)))
            {
                combine.steps[step].links.insert(0, JoinPredicate { added, op: BinaryOp::Equal, joined });
                count += 1;
            }
        }
    }
    count
}

/// See [`NodeHints::reducible`](crate::context::NodeHints::reducible).
fn reducible(combine: &Combine) -> BTreeMap<usize, Vec<usize>> {
    let steps = &combine.steps;
    let reads: Vec<BTreeSet<usize>> = steps.iter().map(|step| earlier_inputs(combine, step)).collect();
    let readers = |step: usize| {
        (step + 1..steps.len()).filter(|&later| reads[later].contains(&steps[step].input)).collect::<Vec<_>>()
    };
    // Each reducible step's readers, their readers, and so on.
    let (mut found, mut below) = (BTreeMap::new(), vec![BTreeSet::new(); steps.len()]);
    for step in (0..steps.len()).rev() {
        let own = readers(step);
        below[step] = own.iter().flat_map(|&reader| below[reader].iter().copied().chain([reader])).collect();
        let is_branch = |reader: &usize| {
            reads[*reader].len() == 1 && (found.contains_key(reader) || below[*reader].is_empty())
        };
        let mut others = (step + 1..steps.len()).filter(|later| !below[step].contains(later));
        if !own.is_empty()
            && own.iter().all(is_branch)
            && cannot_fail(combine, steps[step].conditions.iter().copied())
            && others.all(|other| cannot_fail(combine, tests(&steps[other])))
        {
            found.insert(step, own);
        }
    }
    found
}

/// The expressions that `step` evaluates for the combinations that reach it.
fn tests(step: &JoinStep) -> impl Iterator<Item = ExprId> {
    step.links.iter().map(|link| link.joined).chain(step.conditions.iter().copied())
}

fn cannot_fail(combine: &Combine, mut ids: impl Iterator<Item = ExprId>) -> bool {
    ids.all(|id| is_infallible(&combine.condition, id))
}

/// The other inputs that `step` reads.
fn earlier_inputs(combine: &Combine, step: &JoinStep) -> BTreeSet<usize> {
    let input = |expr: &Expr| match expr {
        Expr::Column(slot) => Some(combine.locate(*slot).0),
        Expr::System(system) => system.follows_the_record().then_some(combine.driver),
        _ => None,
    };
    combine.condition.reachable(tests(step)).filter_map(input).filter(|&input| input != step.input).collect()
}
