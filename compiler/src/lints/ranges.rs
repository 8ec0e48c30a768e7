//! The range to which a condition holds one name, by comparing it with number or date literals.

use std::cmp::Ordering;

use clinker_plan::expr::BinaryOp;
use clinker_plan::{Type, Value};
use clinker_semantics::scalar::operators::compare;

use crate::model::{Place, Term};

/// The values of one name for which a condition is true.
#[derive(Clone)]
pub struct Range {
    pub place: Place,
    low: Option<Bound>,
    high: Option<Bound>,
}

#[derive(Clone)]
struct Bound {
    value: Value,
    is_included: bool,
}

impl Range {
    /// The range of a condition that has nothing but comparisons of one name, joined by `and`.
    pub fn of(condition: Term<'_>) -> Option<Self> {
        let mut parts = condition.operands(BinaryOp::And).into_iter().map(Self::of_comparison);
        let first = parts.next()??;
        parts.try_fold(first, |range, part| range.intersection(&part?))
    }

    /// The range of one comparison.
    pub fn of_comparison(comparison: Term<'_>) -> Option<Self> {
        use BinaryOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
        let (left, op, right) = comparison.binary()?;
        let is_mirrored = left.place().is_none();
        let (place, value) = if is_mirrored {
            right.place().zip(left.literal())?
        } else {
            left.place().zip(right.literal())?
        };
        (value.ty().is_number() || value.ty() == Type::Date).then_some(())?;
        let bound = Some(Bound { value, is_included: !matches!(op, Less | Greater) });
        let (low, high) = match (op, is_mirrored) {
            (Equal, _) => (bound.clone(), bound),
            (Greater | GreaterOrEqual, false) | (Less | LessOrEqual, true) => (bound, None),
            (Less | LessOrEqual, false) | (Greater | GreaterOrEqual, true) => (None, bound),
            _ => return None,
        };
        Some(Self { place, low, high })
    }

    /// The values in both, if both are of one name.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let tighter = |own: &Option<Bound>, others: &Option<Bound>, inward| {
            if admits(own, others, inward) { others.clone() } else { own.clone() }
        };
        (self.place == other.place).then(|| Self {
            place: self.place,
            low: tighter(&self.low, &other.low, Ordering::Greater),
            high: tighter(&self.high, &other.high, Ordering::Less),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.low.as_ref().zip(self.high.as_ref()).is_some_and(|(low, high)| match order(low, high) {
            Some(Ordering::Equal) => !(low.is_included && high.is_included),
            order => order == Some(Ordering::Greater),
        })
    }

    /// Whether every value lies in this range, which is open below, or in `upper`, which is open above.
    pub fn covers_all_with(&self, upper: &Self) -> bool {
        let (None, Some(high), Some(low), None) = (&self.low, &self.high, &upper.low, &upper.high) else {
            return false;
        };
        self.place == upper.place
            && match order(low, high) {
                Some(Ordering::Equal) => low.is_included || high.is_included,
                order => order == Some(Ordering::Less),
            }
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.place == other.place
            && admits(&self.low, &other.low, Ordering::Greater)
            && admits(&self.high, &other.high, Ordering::Less)
    }
}

/// Whether the bound `outer` lets through all that `inner` does. `inward` is the direction of the range from them.
fn admits(outer: &Option<Bound>, inner: &Option<Bound>, inward: Ordering) -> bool {
    match (outer, inner) {
        (None, _) => true,
        (_, None) => false,
        (Some(outer), Some(inner)) => match order(inner, outer) {
            Some(Ordering::Equal) => outer.is_included || !inner.is_included,
            order => order == Some(inward),
        },
    }
}

fn order(one: &Bound, other: &Bound) -> Option<Ordering> {
    compare((&one.value).into(), (&other.value).into()).ok().flatten()
}
