//! Evaluates constants, with the definitions that a run uses.

use clinker_plan::Value;
use clinker_plan::expr::Expr;
use clinker_semantics::scalar::Scratch;
use clinker_semantics::scalar::operators::{self, ZeroDivisor};

use crate::model::typed::is_arithmetic;
use crate::model::{Form, Term};

/// How many operations a constant may have. `let`s can repeat each other exponentially often.
const MAX_STEPS: usize = 64;

/// The value of a literal, of arithmetic over constants, or of a `let` or a module's constant that is one.
pub fn value(term: Term<'_>) -> Option<Value> {
    evaluate(term, &mut { MAX_STEPS })
}

fn evaluate(term: Term<'_>, steps: &mut usize) -> Option<Value> {
    *steps = steps.checked_sub(1)?;
    match (term.binary(), term.expr(), term.form()) {
        (Some((left, op, right)), ..) if is_arithmetic(op) => {
            let (left, right) = (evaluate(left, steps)?, evaluate(right, steps)?);
            let mut scratch = Scratch::default();
            operators::binary(op, (&left).into(), (&right).into(), ZeroDivisor::Fails, &mut scratch)
                .ok()
                .map(Value::from)
        }
        (_, Expr::Negate(operand), _) => {
            operators::negate((&evaluate(term.at(*operand), steps)?).into()).ok().map(Value::from)
        }
        (.., Form::Bound(value)) => evaluate(term.at(*value), steps),
        _ => term.literal(),
    }
}

/// Whether `term` is a literal zero of any number type.
pub fn is_zero(term: Term<'_>) -> bool {
    term.literal().is_some_and(|value| value.ty().is_number() && are_equal(&value, &Value::Int(0)))
}

/// Whether the two are equal by CXL's `==`.
pub fn are_equal(one: &Value, other: &Value) -> bool {
    operators::equal(one.into(), other.into()) == Ok(true)
}
