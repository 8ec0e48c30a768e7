//! Which expressions can be skipped or moved without a trace: those that neither fail nor log for any record.

use clinker_plan::expr::{Action, Arena, BinaryOp, Expr, ExprId, Statement, Step};
use clinker_plan::{Builtin, Type, TypeSet};

/// Whether `id` is proved to give a value for every record, and to do nothing else.
pub fn is_infallible(arena: &Arena, id: ExprId) -> bool {
    let mut pending = vec![id];
    while let Some(id) = pending.pop() {
        if !operation_is_infallible(arena, id) {
            return false;
        }
        arena[id].push_operands(&mut pending);
    }
    true
}

/// Whether one of `statements` may fail a record.
pub fn any_can_fail(arena: &Arena, statements: &[Statement]) -> bool {
    statements.iter().any(|statement| match statement.action {
        Action::Let(_, id) | Action::Emit(_, id) | Action::Filter(id) => !is_infallible(arena, id),
        _ => true,
    })
}

/// Looks at the expression itself, and not at its operands.
fn operation_is_infallible(arena: &Arena, id: ExprId) -> bool {
    match &arena[id] {
        Expr::Literal(_) | Expr::Column(_) | Expr::Emitted(_) | Expr::Local(_) => true,
        Expr::Not(_) | Expr::Coalesce(_) => true,
        Expr::Choose { subject, arms, .. } => subject.is_none_or(|subject| {
            arms.iter().all(|arm| always_compare(arena.type_of(subject), arena.type_of(arm.test)))
        }),
        Expr::Chain { first, steps } => steps.iter().enumerate().all(|(index, step)| {
            let left = index.checked_sub(1).map_or(arena.type_of(*first), |last| arena.type_after(id, last));
            step_is_infallible(arena, left, step)
        }),
        _ => false,
    }
}

fn step_is_infallible(arena: &Arena, left: TypeSet, step: &Step) -> bool {
    use BinaryOp::*;
    use Builtin::*;
    match step {
        Step::Binary(And | Or, _) | Step::Index(_) => true,
        Step::Binary(Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, right) => {
            always_compare(left, arena.type_of(*right))
        }
        // Floats do not overflow.
        Step::Binary(Add | Subtract | Multiply, right) => {
            let float = TypeSet::from(Type::Float);
            let (right, numbers) = (arena.type_of(*right), float | Type::Int.into());
            (left == float && right | numbers == numbers) || (right == float && left | numbers == numbers)
        }
        Step::Method(method, _) => matches!(
            method,
            IsNull
                | IsEmpty
                | Length
                | Trim
                | TrimStart
                | TrimEnd
                | StartsWith
                | EndsWith
                | Year
                | Month
                | Day
        ),
        _ => false,
    }
}

/// A comparison fails only where a decimal meets a float, which may be inside two arrays or maps.
pub fn always_compare(left: TypeSet, right: TypeSet) -> bool {
    let meet = |a: Type, b: Type| left.admits(a) && right.admits(b);
    !(meet(Type::DECIMAL, Type::Float)
        || meet(Type::Float, Type::DECIMAL)
        || meet(Type::ARRAY, Type::ARRAY)
        || meet(Type::MAP, Type::MAP))
}
