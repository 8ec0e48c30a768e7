//! Conditions that a reader may test against a file's statistics, to skip rows that the next node would drop.

use std::cmp::Ordering;

use clinker_plan::expr::BinaryOp;
use clinker_plan::{Cell, Slot, Value};
use clinker_semantics::scalar::operators::compare;

/// `column op literal`. A record for which it is false is dropped, and leaves no trace but in the counts.
#[derive(Clone, Debug)]
pub struct Condition {
    pub column: Slot,
    /// `==`, `<`, `<=`, `>` or `>=`.
    pub op: BinaryOp,
    /// It is not null.
    pub literal: Value,
    /// Whether that holds too for a record with a null in the column.
    pub drops_nulls: bool,
}

impl Condition {
    /// Whether it is false for every value from `min` to `max`.
    pub fn excludes(&self, min: Cell<'_>, max: Cell<'_>) -> bool {
        let order = |bound: Cell<'_>| compare(bound, (&self.literal).into()).ok().flatten();
        let (Some(min), Some(max)) = (order(min), order(max)) else { return false };
        match self.op {
            BinaryOp::Less => min != Ordering::Less,
            BinaryOp::LessOrEqual => min == Ordering::Greater,
            BinaryOp::Greater => max != Ordering::Greater,
            BinaryOp::GreaterOrEqual => max == Ordering::Less,
            BinaryOp::Equal => min == Ordering::Greater || max == Ordering::Less,
            _ => false,
        }
    }
}
