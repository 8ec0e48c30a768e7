//! The aggregates that need a group's values themselves: `count_distinct`, `percentile` and `string_agg`.
//!
//! The values stay in memory while they fit. Otherwise each is spilled as a [`Part`] of its own, and only a small
//! *tally* stays with the totals. The values come back sorted, after all the tallies of their group, so that one look at
//! each is enough.

mod distinct;
mod percentiles;
mod texts;

use clinker_columns::batch::Column;
use clinker_columns::error::Result;
use clinker_columns::memory::wire::Reader;
use clinker_plan::Value;
use clinker_plan::operators::{AggregateCall, CallLiteral};
use clinker_semantics::fault::Outcome;

use self::distinct::DistinctValues;
use self::percentiles::Percentiles;
use self::texts::Texts;
use super::{Part, PartWriter};

/// One holistic call's values, for each group.
pub enum Holistic<'r> {
    Distinct(DistinctValues),
    Percentiles(Percentiles),
    Texts(Texts<'r>),
}

/// Calls a method that all three kinds have.
macro_rules! any_kind {
    ($holistic:expr, $each:ident => $call:expr) => {
        match $holistic {
            Holistic::Distinct($each) => $call,
            Holistic::Percentiles($each) => $call,
            Holistic::Texts($each) => $call,
        }
    };
}

impl<'r> Holistic<'r> {
    pub fn new(call: &'r AggregateCall) -> Self {
        match &call.literal {
            None => Self::Distinct(DistinctValues::default()),
            Some(CallLiteral::Fraction { digits, places }) => {
                Self::Percentiles(Percentiles::new(digits, *places))
            }
            Some(CallLiteral::Separator(separator)) => Self::Texts(Texts::new(separator)),
        }
    }

    /// Adds groups that have no values yet or, given 0, drops them all.
    pub fn resize(&mut self, groups: usize) {
        any_kind!(self, each => each.resize(groups))
    }

    /// Roughly the memory in use.
    pub fn weight(&self) -> usize {
        any_kind!(self, each => each.weight())
    }

    /// The size of its results, where that has no bound.
    pub fn result_bytes(&self) -> usize {
        if let Self::Texts(texts) = self { texts.result_bytes() } else { 0 }
    }

    pub fn add(&mut self, values: &Column, groups: &[u32], ordinals: &[u64]) {
        match self {
            Self::Distinct(distinct) => distinct.add(values, groups),
            Self::Percentiles(percentiles) => percentiles.add(values, groups),
            Self::Texts(texts) => texts.add(values, groups, ordinals),
        }
    }

    /// Adds to each of `groups` the values of the group of `other` that `parts` has in its place.
    pub fn absorb(&mut self, groups: &[u32], other: &Holistic<'_>, parts: &[u32]) {
        match (self, other) {
            (Self::Distinct(own), Holistic::Distinct(other)) => own.absorb(groups, other, parts),
            (Self::Percentiles(own), Holistic::Percentiles(other)) => own.absorb(groups, other, parts),
            (Self::Texts(own), Holistic::Texts(other)) => own.absorb(groups, other, parts),
            _ => unreachable!("both are of the same call"),
        }
    }

    /// Writes the tally of `group`.
    pub fn put(&self, group: usize, out: &mut Vec<u8>) {
        match self {
            Self::Distinct(_) => {}
            Self::Percentiles(percentiles) => percentiles.put(group, out),
            Self::Texts(texts) => texts.put(group, out),
        }
    }

    /// Adds to `group` a tally that [`put`](Self::put) wrote.
    pub fn merge(&mut self, group: usize, input: &mut Reader<'_>) {
        match self {
            Self::Distinct(_) => {}
            Self::Percentiles(percentiles) => percentiles.merge(group, input),
            Self::Texts(texts) => texts.merge(group, input),
        }
    }

    /// Writes a part for each value of `group`.
    pub fn spill(&self, group: usize, out: &mut PartWriter<'_>) -> Result<()> {
        any_kind!(self, each => each.spill(group, out))
    }

    /// Drops all values, once they are spilled. The tallies stay.
    pub fn forget_values(&mut self) {
        any_kind!(self, each => each.forget_values())
    }

    /// Takes back the next value of `group`, whose tally is complete. One group's values all come before another's.
    #[inline]
    pub fn take_sorted(&mut self, group: usize, part: &Part<'_>) {
        any_kind!(self, each => each.take_sorted(group, part))
    }

    /// The result for each group.
    pub fn finish(self) -> Vec<Outcome<Value>> {
        any_kind!(self, each => each.finish().collect())
    }
}
