//! Filters into scans: offers a Parquet source the comparisons of the filter that directly follows it, so that it can
//! skip rows without decoding them. The filter stays, and tests every record that is read.

use clinker_formats::pushdown::Condition;
use clinker_plan::analysis::barriers::FailureGroup;
use clinker_plan::expr::{Action, Arena, BinaryOp, Expr, ExprId, Statement, Step};
use clinker_plan::operators::GroupScope;
use clinker_plan::source::ReadFormat;
use clinker_plan::{Node, NodeKind, Plan};

use super::fallible::{always_compare, is_infallible};
use super::{Change, counted};
use crate::context::{Hints, Options, ScanFilter};

pub fn push_down(plan: &mut Plan, hints: &mut Hints, _: &Options) -> Vec<Change> {
    // A record that a filter drops may still be withdrawn with its group.
    if FailureGroup::of(plan).is_some() {
        return Vec::new();
    }
    let mut changes = Vec::new();
    for (id, _) in plan.nodes().filter(|(_, node)| can_skip(node)) {
        let mut readers = plan
            .nodes
            .iter()
            .flat_map(|node| node.inputs.iter().filter(|input| input.node == id).map(move |_| node));
        let (Some(reader), None) = (readers.next(), readers.next()) else { continue };
        let Some(filter) = filter_of(reader).filter(|filter| !filter.conditions.is_empty()) else { continue };
        let conditions = counted(filter.conditions.len(), "condition");
        changes.push((id, format!("skips rows by {conditions} of {}", reader.name)));
        hints.of_mut(id).scan_filter = Some(filter);
    }
    changes
}

/// Whether `node` is a source that has statistics, and does nothing with its records but send them on.
fn can_skip(node: &Node) -> bool {
    matches!(&node.kind, NodeKind::Source(source)
        if matches!(source.format(), Some(ReadFormat::Parquet)) && source.order.is_none() && source.watermark.is_none())
}

/// `None` if `node` does anything with a record before its statements do.
fn filter_of(node: &Node) -> Option<ScanFilter> {
    match &node.kind {
        NodeKind::Transform(transform) if transform.window.is_none() && transform.log.is_empty() => {
            Some(ScanFilter {
                conditions: conditions(&transform.program.arena, &transform.program.statements),
                is_counted: true,
                watches_files: false,
            })
        }
        NodeKind::Aggregate(aggregate) if aggregate.pivot.is_none() && !aggregate.extent.is_time() => {
            Some(ScanFilter {
                conditions: conditions(&aggregate.summary.arena, &aggregate.summary.per_row),
                is_counted: false,
                watches_files: aggregate.extent == GroupScope::OneFile,
            })
        }
        _ => None,
    }
}

/// The conditions that a record meets before anything that could fail it or leave a trace.
fn conditions(arena: &Arena, statements: &[Statement]) -> Vec<Condition> {
    let mut found = Vec::new();
    for statement in statements {
        match statement.action {
            Action::Let(_, id) | Action::Emit(_, id) if is_infallible(arena, id) => {}
            Action::Filter(id) if is_infallible(arena, id) => {
                found.extend(conjuncts(arena, id).into_iter().flatten());
            }
            Action::Filter(id) => {
                // After a null, `and` goes on to the part that may fail.
                let leading = conjuncts(arena, id).into_iter().map_while(|condition| condition);
                found.extend(leading.map(|condition| Condition { drops_nulls: false, ..condition }));
                break;
            }
            _ => break,
        }
    }
    found
}

/// Each operand of the `and`s that make up `root`, in order: as a condition, or `None` if it is anything else.
fn conjuncts(arena: &Arena, root: ExprId) -> Vec<Option<Condition>> {
    let (mut pending, mut found) = (vec![root], Vec::new());
    while let Some(id) = pending.pop() {
        let Expr::Chain { first, steps } = &arena[id] else {
            found.push(None);
            continue;
        };
        let mut head = &steps[..];
        while let [earlier @ .., Step::Binary(BinaryOp::And, last)] = head {
            pending.push(*last);
            head = earlier;
        }
        match *head {
            [] => pending.push(*first),
            [Step::Binary(op, second)] => found.push(comparison(arena, *first, op, second)),
            _ => found.push(None),
        }
    }
    found
}

/// `left op right`, if that compares a column with a literal and cannot fail.
fn comparison(arena: &Arena, left: ExprId, op: BinaryOp, right: ExprId) -> Option<Condition> {
    use BinaryOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let mirrored = match op {
        Equal => Equal,
        Less => Greater,
        LessOrEqual => GreaterOrEqual,
        Greater => Less,
        GreaterOrEqual => LessOrEqual,
        _ => return None,
    };
    let (column, op, literal) = match (&arena[left], &arena[right]) {
        (Expr::Column(column), Expr::Literal(literal)) => (*column, op, literal),
        (Expr::Literal(literal), Expr::Column(column)) => (*column, mirrored, literal),
        _ => return None,
    };
    (!literal.is_null() && always_compare(arena.type_of(left), arena.type_of(right))).then(|| Condition {
        column,
        op,
        literal: literal.clone(),
        drops_nulls: true,
    })
}
