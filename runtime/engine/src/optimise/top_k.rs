//! Top k: a window whose transform starts by keeping the first rows of each partition, as in
//! `filter $window.row_number() <= 3`, drops most of the others as they arrive.

use clinker_plan::expr::{Action, Arena, BinaryOp, Expr, ExprId, Step, System};
use clinker_plan::node::Transform;
use clinker_plan::operators::WindowFunction;
use clinker_plan::{NodeKind, Plan, Value};

use super::{Change, counted};
use crate::context::{Hints, Options, RankLimit};

pub fn limit_ranks(plan: &mut Plan, hints: &mut Hints, _: &Options) -> Vec<Change> {
    let mut changes = Vec::new();
    for (id, node) in plan.nodes() {
        if let NodeKind::Transform(transform) = &node.kind
            && transform.window.is_some()
            && let Some(limit) = rank_limit(transform, plan.input_schema(node).fields.len())
        {
            hints.of_mut(id).rank_limit = Some(limit);
            let (rows, ties) =
                (counted(limit.rows, "row"), if limit.keeps_ties { ", and ties," } else { "" });
            changes.push((id, format!("holds about {rows}{ties} of each partition")));
        }
    }
    changes
}

/// The limit beyond which a row is filtered before anything else can happen to it, and counts for no other row.
fn rank_limit(transform: &Transform, input_width: usize) -> Option<RankLimit> {
    use WindowFunction::{DenseRank, Rank, RowNumber};
    let (window, arena) = (transform.window.as_ref()?, &transform.program.arena);
    let only_ranks = window.calls.iter().all(|call| matches!(call.function, RowNumber | Rank | DenseRank));
    let sees_count = arena.exprs.contains(&Expr::System(System::FilteredCount));
    if !only_ranks || sees_count || !transform.log.is_empty() {
        return None;
    }
    // What each local and each emitted column is another name for, the latest last.
    let mut names: Vec<(Expr, &Expr)> = Vec::new();
    for statement in &transform.program.statements {
        let (name, value) = match statement.action {
            Action::Let(local, value) => (Expr::Local(local), value),
            Action::Emit(slot, value) => (Expr::Emitted(slot), value),
            Action::Filter(condition) => {
                let (subject, rows) = upper_bound(arena, condition)?;
                let Expr::Windowed(slot) = resolve(&names, &arena[subject]) else { return None };
                let function = window.calls[(slot.index() - input_width) / 2].function;
                return (function != DenseRank).then_some(RankLimit { rows, keeps_ties: function == Rank });
            }
            _ => return None,
        };
        match resolve(&names, &arena[value]) {
            value @ (Expr::Windowed(_) | Expr::Column(_) | Expr::Literal(_)) => names.push((name, value)),
            _ => return None,
        }
    }
    None
}

fn resolve<'a>(names: &[(Expr, &'a Expr)], expr: &'a Expr) -> &'a Expr {
    names.iter().rfind(|(name, _)| name == expr).map_or(expr, |&(_, value)| value)
}

/// What `condition` compares first, and the positive int above which that makes it false with nothing more evaluated.
fn upper_bound(arena: &Arena, condition: ExprId) -> Option<(ExprId, usize)> {
    use BinaryOp::{And, Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let Expr::Chain { first, steps } = &arena[condition] else { return None };
    let conjuncts = steps.iter().rev().take_while(|step| matches!(step, Step::Binary(And, _))).count();
    let (op, second) = match steps[..steps.len() - conjuncts] {
        [] => return upper_bound(arena, *first),
        [Step::Binary(op, second)] => (op, second),
        _ => return None,
    };
    let (subject, most) = match (&arena[*first], op, &arena[second]) {
        (_, LessOrEqual | Equal, &Expr::Literal(Value::Int(bound))) => (*first, bound),
        (_, Less, &Expr::Literal(Value::Int(bound))) => (*first, bound.checked_sub(1)?),
        (&Expr::Literal(Value::Int(bound)), GreaterOrEqual | Equal, _) => (second, bound),
        (&Expr::Literal(Value::Int(bound)), Greater, _) => (second, bound.checked_sub(1)?),
        _ => return None,
    };
    Some((subject, usize::try_from(most).ok().filter(|&most| most > 0)?))
}
