//! What the outcome of a condition says about the names in it.

use clinker_plan::expr::{BinaryOp, Expr, Step};
use clinker_plan::{Builtin, Value};

use super::typed::{is_arithmetic, is_equality, is_ordering};
use super::{Facts, Form, Nullness, Place, Term, ValueSet};

/// What is known of a condition's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    True,
    False,
    /// False or null, as in an `else`.
    NotTrue,
    NotFalse,
}

impl Truth {
    fn negated(self) -> Self {
        match self {
            Self::True => Self::False,
            Self::False => Self::True,
            Self::NotTrue => Self::NotFalse,
            Self::NotFalse => Self::NotTrue,
        }
    }

    /// The condition's value, if it is not null.
    fn holds(self) -> bool {
        matches!(self, Self::True | Self::NotFalse)
    }
}

/// The constraints that a condition puts on names. By default there are none.
#[derive(Clone, Default)]
pub struct Narrowing(Vec<(Place, Constraint)>);

/// What a condition says about one name.
#[derive(Clone, Default)]
pub struct Constraint {
    is_never_null: bool,
    /// If it is not null, it is one of `only`, and none of `except`.
    only: Option<ValueSet>,
    except: Vec<Value>,
}

impl Narrowing {
    /// What follows from `condition` having this `truth`.
    pub fn of(condition: Term<'_>, truth: Truth) -> Self {
        Self::of_part(condition, truth, true)
    }

    /// A `let` that names a condition is followed only if `follows_lets`, and so only once: `let`s can repeat each
    /// other exponentially often.
    fn of_part(condition: Term<'_>, truth: Truth, follows_lets: bool) -> Self {
        let part = |term, truth| Self::of_part(term, truth, follows_lets);
        if let Some((left, op, right)) = condition.binary() {
            if matches!(op, BinaryOp::And | BinaryOp::Or) {
                let parts = condition.operands(op).into_iter().map(|operand| part(operand, truth));
                let combine = if (op == BinaryOp::And) == truth.holds() { Self::both } else { Self::either };
                return parts.reduce(combine).unwrap_or_default();
            } else if is_equality(op) {
                let are_equal = (op == BinaryOp::Equal) == truth.holds();
                return Self::of_equality(left, right, are_equal)
                    .both(Self::of_equality(right, left, are_equal));
            }
        }
        if let Some((receiver, Builtin::IsNull | Builtin::IsEmpty, _)) = condition.method() {
            return if truth.holds() { Self::default() } else { Self::never_null(receiver) };
        }
        // The rest may be null, and then says nothing.
        let own = matches!(truth, Truth::True | Truth::False).then(|| Self::never_null(condition));
        own.unwrap_or_default().both(match (condition.expr(), condition.form()) {
            (Expr::Not(operand), _) => part(condition.at(*operand), truth.negated()),
            (Expr::Coalesce(operands), _)
                if let [test, default] = operands[..]
                    && condition.at(default).literal() == Some(false.into()) =>
            {
                part(condition.at(test), if truth.holds() { Truth::True } else { Truth::NotTrue })
            }
            (Expr::Local(_), Form::Bound(value)) if follows_lets => {
                let mut named = Self::of_part(condition.at(*value), truth, false);
                // A column may have been emitted again since the `let`.
                named.0.retain(|(place, _)| !matches!(place, Place::Emitted(_)));
                named
            }
            _ => Self::default(),
        })
    }

    /// What follows for `subject` from its being equal to `other`, or from its not being so.
    pub fn of_equality(subject: Term<'_>, other: Term<'_>, are_equal: bool) -> Self {
        let constrained = |constraint| Self(Vec::from_iter(subject.place().map(|place| (place, constraint))));
        match (other.literal(), are_equal) {
            (None, _) | (Some(Value::Null), true) => Self::default(),
            (Some(Value::Null), false) => Self::never_null(subject),
            (Some(value), true) => {
                // A float or a decimal can equal an int without being one.
                let only = (value.ty() == subject.ty()).then(|| ValueSet::new([value])).flatten();
                Self::never_null(subject).both(constrained(Constraint { only, ..Constraint::default() }))
            }
            (Some(value), false) => constrained(Constraint { except: vec![value], ..Constraint::default() }),
        }
    }

    /// What follows from `term` not being null: nor is any name whose null it would pass on.
    pub fn never_null(term: Term<'_>) -> Self {
        let (mut pending, mut found) = (vec![term], Self::default());
        while let Some(term) = pending.pop() {
            match (term.step(), term.expr()) {
                (Some((left, &Step::Binary(op, right))), _) if is_arithmetic(op) || is_ordering(op) => {
                    pending.extend([left, term.at(right)]);
                }
                (Some((receiver, Step::Method(method, _))), _) if passes_null(*method) => {
                    pending.push(receiver)
                }
                (Some((receiver, Step::Closure { .. } | Step::Index(_))), _) => pending.push(receiver),
                (_, Expr::Negate(operand)) => pending.push(term.at(*operand)),
                _ if let Some(place) = term.place() => {
                    found.add(place, Constraint { is_never_null: true, ..Constraint::default() });
                }
                _ => {}
            }
        }
        found
    }

    fn add(&mut self, place: Place, constraint: Constraint) {
        let Some((_, own)) = self.0.iter_mut().find(|(own, _)| *own == place) else {
            return self.0.push((place, constraint));
        };
        own.is_never_null |= constraint.is_never_null;
        own.only = match (own.only.take(), constraint.only) {
            (Some(own), Some(others)) => Some(own.retained(|value| others.contains(value))),
            (own, others) => own.or(others),
        };
        own.except.extend(constraint.except);
    }

    /// What is known if both hold.
    pub fn both(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|(place, constraint)| self.add(place, constraint));
        self
    }

    /// What is known if at least one of the two holds.
    pub fn either(self, other: Self) -> Self {
        let shared = |(place, own): (Place, Constraint)| Some((place, own.either(other.get(place)?)));
        Self(self.0.into_iter().filter_map(shared).collect())
    }

    fn get(&self, place: Place) -> Option<&Constraint> {
        self.0.iter().find(|(own, _)| *own == place).map(|(_, constraint)| constraint)
    }

    pub fn excludes_null(&self, place: Place) -> bool {
        self.get(place).is_some_and(|constraint| constraint.is_never_null)
    }

    pub fn constraints(&self) -> impl Iterator<Item = (Place, &Constraint)> {
        self.0.iter().map(|(place, constraint)| (*place, constraint))
    }

    /// The facts about `columns`, which the condition read, where it holds.
    pub fn applied(&self, columns: &[Facts]) -> Vec<Facts> {
        let mut narrowed = columns.to_vec();
        for (place, constraint) in self.constraints() {
            if let Place::Column(slot) = place
                && let Some(facts) = narrowed.get_mut(slot.index())
            {
                *facts = constraint.applied(facts);
            }
        }
        narrowed
    }
}

impl Constraint {
    fn allows(&self, value: &Value) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(value)) && !self.except.contains(value)
    }

    fn either(&self, other: &Self) -> Self {
        let excluded = self.except.iter().chain(&other.except);
        let mut except: Vec<_> =
            excluded.filter(|value| !self.allows(value) && !other.allows(value)).cloned().collect();
        except.truncate(ValueSet::MAX_MEMBERS);
        Self {
            is_never_null: self.is_never_null && other.is_never_null,
            only: self.only.as_ref().zip(other.only.as_ref()).and_then(|(own, others)| own.union(others)),
            except,
        }
    }

    /// `facts`, narrowed.
    pub fn applied(&self, facts: &Facts) -> Facts {
        let values = facts.values.as_ref().or(self.only.as_ref());
        Facts {
            nullness: if self.is_never_null { Nullness::Never } else { facts.nullness.clone() },
            values: values.map(|values| values.retained(|value| self.allows(value))),
            unnarrowed: facts.unnarrowed.clone(),
            is_csv_text: facts.is_csv_text && self.allows(&"".into()),
        }
    }
}

/// Whether `method` gives null for a null receiver.
fn passes_null(method: Builtin) -> bool {
    !matches!(method, Builtin::IsNull | Builtin::IsEmpty | Builtin::TypeOf | Builtin::Catch)
}
