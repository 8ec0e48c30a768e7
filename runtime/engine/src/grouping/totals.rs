//! The running results of aggregate calls, for many groups: a vector for each call.
//!
//! No result depends on the order in which rows or partial results are added, since each value that could tie
//! keeps its ordinal.
//!
//! A group of a pivot has a *lane* for each listed value, with accumulators of its own. Any other group has one lane.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Column, Data};
use clinker_columns::cpu::prefetch;
use clinker_columns::error::Result;
use clinker_columns::memory::make_room;
use clinker_columns::memory::wire::{Reader, put_cell, put_count, put_sum};
use clinker_plan::expr::Arena;
use clinker_plan::operators::{AggregateCall, AggregateFunction};
use clinker_plan::{Cell, Decimal, Value};
use clinker_semantics::fault::Outcome;
use clinker_semantics::order::compare;
use clinker_semantics::sum::ExactSum;

use super::few::{add_counts, add_subtotals};
use super::holistic::Holistic;
use super::moments::{Correlation, Variance};
use super::picks::{Pick, Preference};
use super::{Part, PartWriter};
use crate::eval::{Report, equals_bool};
use crate::failures::{groups_in, groups_value};

/// Far enough to cover the latency of memory, in loops that take a few cycles for each row.
const PREFETCH_ROWS: usize = 48;

/// What is computed for each group.
#[derive(Clone, Copy)]
pub struct Calls<'r> {
    pub calls: &'r [AggregateCall],
    pub lanes: usize,
}

impl Calls<'_> {
    /// How many groups may be made in one step. A lane takes far more memory than the bytes that it is made from.
    pub fn groups_at_once(self) -> usize {
        const LANES: usize = 4096;
        LANES.div_ceil(self.lanes)
    }
}

/// The accumulators of an aggregate's calls.
pub struct Totals<'r> {
    calls: &'r [AggregateCall],
    lanes: usize,
    states: Vec<Accumulators<'r>>,
    groups: usize,
    /// The memory that the states point to. A holistic call counts its own.
    heap: usize,
}

/// One call's running result for each lane of each group.
enum Accumulators<'r> {
    Count(Vec<u64>),
    Sum(Vec<ExactSum>),
    /// The products, and the weights.
    Weighted(Vec<[ExactSum; 2]>),
    /// The value so far and its ordinal, and how a better one compares with it.
    Extreme(Vec<(Value, u64)>, Ordering),
    Collect(Vec<Vec<(u64, Value)>>),
    /// Only a group's first lane is used.
    Groups(Vec<BTreeSet<u64>>),
    Pick(Vec<Pick>, Preference),
    Variance(Vec<Variance>),
    Correlation(Vec<Correlation>),
    Holistic(Box<Holistic<'r>>),
}

impl<'r> Totals<'r> {
    pub fn new(Calls { calls, lanes }: Calls<'r>) -> Self {
        let state = |call: &'r AggregateCall| match call.function {
            AggregateFunction::Rows | AggregateFunction::Count | AggregateFunction::CountIf => {
                Accumulators::Count(Vec::new())
            }
            AggregateFunction::Sum | AggregateFunction::Avg => Accumulators::Sum(Vec::new()),
            AggregateFunction::WeightedAvg => Accumulators::Weighted(Vec::new()),
            AggregateFunction::Min => Accumulators::Extreme(Vec::new(), Ordering::Less),
            AggregateFunction::Max => Accumulators::Extreme(Vec::new(), Ordering::Greater),
            AggregateFunction::Collect => Accumulators::Collect(Vec::new()),
            AggregateFunction::Groups => Accumulators::Groups(Vec::new()),
            AggregateFunction::First
            | AggregateFunction::Last
            | AggregateFunction::ArgMin
            | AggregateFunction::ArgMax => Accumulators::Pick(Vec::new(), Preference::of(call.function)),
            AggregateFunction::Variance | AggregateFunction::Stddev => Accumulators::Variance(Vec::new()),
            AggregateFunction::Corr => Accumulators::Correlation(Vec::new()),
            AggregateFunction::CountDistinct
            | AggregateFunction::Percentile
            | AggregateFunction::StringAgg => Accumulators::Holistic(Box::new(Holistic::new(call))),
        };
        Self { calls, lanes, states: calls.iter().map(state).collect(), groups: 0, heap: 0 }
    }

    /// Adds groups that have no rows yet, or, given 0, drops them all.
    pub fn resize(&mut self, groups: usize) {
        self.groups = groups;
        self.heap *= usize::from(groups > 0);
        let lanes = groups * self.lanes;
        for state in &mut self.states {
            match state {
                Accumulators::Count(all) => resize(all, lanes),
                Accumulators::Sum(all) => resize(all, lanes),
                Accumulators::Weighted(all) => resize(all, lanes),
                Accumulators::Extreme(all, _) => resize(all, lanes),
                Accumulators::Collect(all) => resize(all, lanes),
                Accumulators::Groups(all) => resize(all, lanes),
                Accumulators::Pick(all, _) => resize(all, lanes),
                Accumulators::Variance(all) => resize(all, lanes),
                Accumulators::Correlation(all) => resize(all, lanes),
                Accumulators::Holistic(all) => all.resize(lanes),
            }
        }
    }

    /// Roughly the memory of the values that its results hold, such as those of `collect`.
    pub fn heap(&self) -> usize {
        self.heap + self.holistic().map(Holistic::result_bytes).sum::<usize>()
    }

    /// Roughly the memory of the values that can be [spilled](Self::spill_values).
    pub fn spillable_bytes(&self) -> usize {
        self.holistic().map(Holistic::weight).sum()
    }

    /// Roughly the memory in use.
    pub fn weight(&self) -> usize {
        let width = |state: &Accumulators<'_>| match state {
            Accumulators::Count(_) => size_of::<u64>(),
            Accumulators::Weighted(_) => 2 * size_of::<ExactSum>(),
            Accumulators::Pick(..) => size_of::<Pick>(),
            Accumulators::Variance(_) => size_of::<Variance>(),
            Accumulators::Correlation(_) => size_of::<Correlation>(),
            Accumulators::Holistic(_) => 0,
            _ => size_of::<ExactSum>(),
        };
        self.heap
            + self.spillable_bytes()
            + self.groups * self.lanes * self.states.iter().map(width).sum::<usize>()
    }

    fn holistic(&self) -> impl Iterator<Item = &Holistic<'r>> {
        self.states.iter().filter_map(|state| match state {
            Accumulators::Holistic(all) => Some(&**all),
            _ => None,
        })
    }

    /// The numbers of the lanes of `group`, among those of all groups.
    fn lanes_of(&self, group: usize) -> Range<usize> {
        group * self.lanes..(group + 1) * self.lanes
    }

    /// Adds rows. `arguments` are those of all the calls, end to end. For a pivot, `groups` has the number of each row's
    /// lane among those of all groups.
    pub fn add(&mut self, mut arguments: &[Arc<Column>], groups: &[u32], ordinals: &[u64]) {
        let heap = &mut self.heap;
        for (call, state) in self.calls.iter().zip(&mut self.states) {
            let own = arguments.split_off(..call.arguments.len()).expect("each call has its arguments");
            match (state, own) {
                (Accumulators::Count(all), []) => {
                    if !add_counts(all, groups) {
                        each(all, groups, |count, _| *count += 1);
                    }
                }
                (Accumulators::Count(all), [test]) if call.function == AggregateFunction::CountIf => {
                    let passes = equals_bool(test, true);
                    each(all, groups, |count, row| *count += u64::from(passes[row]))
                }
                (Accumulators::Count(all), [x]) => {
                    each(all, groups, |count, row| *count += u64::from(!x.is_null(row)))
                }
                (Accumulators::Sum(all), [x]) => match (&x.data, &x.nulls) {
                    _ if add_subtotals(all, groups, x) => {}
                    (Data::Int(x), None) => each(all, groups, |total, row| total.add_integer(x[row].into())),
                    (Data::Decimal(x), None) => each(all, groups, |total, row| total.add_decimal(x.get(row))),
                    _ => each(all, groups, |total, row| total.add(x.cell(row))),
                },
                (Accumulators::Weighted(all), [v, w]) => {
                    each(all, groups, |totals, row| add_weighted(totals, v.cell(row), w.cell(row)))
                }
                (&mut Accumulators::Extreme(ref mut all, better), [x]) => {
                    let mut any = |best: &mut _, row| offer(best, x.cell(row), ordinals[row], better, heap);
                    macro_rules! typed {
                        ($values:ident, $variant:ident) => {
                            each(all, groups, |best, row| match best {
                                (Value::$variant(held), at) => {
                                    offer_alike((held, at), ($values[row], ordinals[row]), better)
                                }
                                _ => any(best, row),
                            })
                        };
                    }
                    match (&x.data, &x.nulls) {
                        (Data::Int(values), None) => typed!(values, Int),
                        (Data::Date(values), None) => typed!(values, Date),
                        _ => each(all, groups, any),
                    }
                }
                (Accumulators::Collect(all), [x]) => each(all, groups, |items, row| {
                    *heap += weight(x.cell(row));
                    items.push((ordinals[row], x.value(row)));
                }),
                (Accumulators::Groups(all), [x]) => {
                    let firsts: Vec<u32> =
                        groups.iter().map(|lane| lane - lane % self.lanes as u32).collect();
                    each(all, &firsts, |known, row| {
                        groups_in(x.cell(row))
                            .for_each(|group| *heap += 128 * usize::from(known.insert(group)));
                    })
                }
                (Accumulators::Pick(all, preference), [x, ..]) => {
                    preference.add(all, [x, &own[own.len() - 1]], groups, ordinals, heap)
                }
                (Accumulators::Variance(all), [x]) => {
                    each(all, groups, |sums, row| sums.add(x.cell(row), heap))
                }
                (Accumulators::Correlation(all), [x, y]) => {
                    each(all, groups, |sums, row| sums.add(x.cell(row), y.cell(row), heap))
                }
                (Accumulators::Holistic(all), [x]) => all.add(x, groups, ordinals),
                _ => unreachable!("the compiler has counted the arguments"),
            }
        }
    }

    /// Writes the state of `group`, but for the values of its holistic calls.
    pub fn put(&self, group: usize, out: &mut Vec<u8>) {
        self.lanes_of(group).for_each(|lane| self.put_lane(lane, out));
    }

    fn put_lane(&self, lane: usize, out: &mut Vec<u8>) {
        for state in &self.states {
            match state {
                Accumulators::Count(all) => put_count(all[lane], out),
                Accumulators::Sum(all) => put_sum(&all[lane], out),
                Accumulators::Weighted(all) => all[lane].iter().for_each(|total| put_sum(total, out)),
                Accumulators::Extreme(all, _) => {
                    put_count(all[lane].1, out);
                    put_cell((&all[lane].0).into(), out);
                }
                Accumulators::Collect(all) => {
                    put_count(all[lane].len() as u64, out);
                    for (ordinal, value) in &all[lane] {
                        put_count(*ordinal, out);
                        put_cell(value.into(), out);
                    }
                }
                Accumulators::Groups(all) => {
                    put_count(all[lane].len() as u64, out);
                    all[lane].iter().for_each(|&number| put_count(number, out));
                }
                Accumulators::Pick(all, _) => all[lane].put(out),
                Accumulators::Variance(all) => all[lane].put(out),
                Accumulators::Correlation(all) => all[lane].put(out),
                Accumulators::Holistic(all) => all.put(lane, out),
            }
        }
    }

    /// Adds to `group` a state that [`put`](Self::put) wrote.
    pub fn merge(&mut self, group: usize, input: &mut Reader<'_>) {
        self.lanes_of(group).for_each(|lane| self.merge_lane(lane, input));
    }

    fn merge_lane(&mut self, lane: usize, input: &mut Reader<'_>) {
        for state in &mut self.states {
            match state {
                Accumulators::Count(all) => all[lane] += input.count(),
                Accumulators::Sum(all) => all[lane].absorb(&input.sum()),
                Accumulators::Weighted(all) => {
                    all[lane].iter_mut().for_each(|total| total.absorb(&input.sum()))
                }
                Accumulators::Extreme(all, better) => {
                    let ordinal = input.count();
                    input.cell(|cell| offer(&mut all[lane], cell, ordinal, *better, &mut self.heap));
                }
                Accumulators::Collect(all) => {
                    for _ in 0..input.size() {
                        let (ordinal, value) = (input.count(), input.value());
                        self.heap += weight((&value).into());
                        all[lane].push((ordinal, value));
                    }
                }
                Accumulators::Groups(all) => all[lane].extend((0..input.size()).map(|_| input.count())),
                Accumulators::Pick(all, preference) => {
                    all[lane].absorb(&Pick::read(input), *preference, &mut self.heap)
                }
                Accumulators::Variance(all) => all[lane].merge(input, &mut self.heap),
                Accumulators::Correlation(all) => all[lane].merge(input, &mut self.heap),
                Accumulators::Holistic(all) => all.merge(lane, input),
            }
        }
    }

    /// Writes the values of the holistic calls of `group`, in a section for each lane and call.
    pub fn spill_values(&self, group: usize, out: &mut PartWriter<'_>) -> Result<()> {
        for (call, state) in self.states.iter().enumerate() {
            let Accumulators::Holistic(all) = state else { continue };
            for (index, lane) in self.lanes_of(group).enumerate() {
                out.start_section(Part::TOTALS + 1 + call * self.lanes + index);
                all.spill(lane, out)?;
            }
        }
        Ok(())
    }

    /// Drops the values of the holistic calls, once all are spilled.
    pub fn forget_values(&mut self) {
        for state in &mut self.states {
            if let Accumulators::Holistic(all) = state {
                all.forget_values();
            }
        }
    }

    /// Takes back one spilled value of `group`. They must come in their sorted order, and after all its totals.
    #[inline]
    pub fn take_sorted(&mut self, group: usize, part: &Part<'_>) {
        let section = part.section - Part::TOTALS - 1;
        let Accumulators::Holistic(all) = &mut self.states[section / self.lanes] else {
            unreachable!("only a holistic call spills its values")
        };
        all.take_sorted(group * self.lanes + section % self.lanes, part);
    }

    /// Adds to each of `groups` the state of the group of `other` that `parts` has in its place.
    pub fn absorb(&mut self, groups: &[u32], other: &Totals<'_>, parts: &[u32]) {
        fn pairs<S>(
            own: &mut [S],
            groups: &[u32],
            other: &[S],
            parts: &[u32],
            mut add: impl FnMut(&mut S, &S),
        ) {
            for (at, (&group, &part)) in groups.iter().zip(parts).enumerate() {
                if let Some(&ahead) = parts.get(at + PREFETCH_ROWS) {
                    prefetch(&other[ahead as usize]);
                }
                add(&mut own[group as usize], &other[part as usize]);
            }
        }
        let lanes = |groups: &[u32]| -> Vec<u32> {
            groups.iter().flat_map(|&group| self.lanes_of(group as usize)).map(|lane| lane as u32).collect()
        };
        let (groups, parts) = (&lanes(groups), &lanes(parts));
        let heap = &mut self.heap;
        for states in self.states.iter_mut().zip(&other.states) {
            match states {
                (Accumulators::Count(own), Accumulators::Count(other)) => {
                    pairs(own, groups, other, parts, |own, other| *own += other)
                }
                (Accumulators::Sum(own), Accumulators::Sum(other)) => {
                    pairs(own, groups, other, parts, ExactSum::absorb)
                }
                (Accumulators::Weighted(own), Accumulators::Weighted(other)) => {
                    pairs(own, groups, other, parts, |own, other| {
                        own.iter_mut().zip(other).for_each(|(own, other)| own.absorb(other))
                    })
                }
                (Accumulators::Extreme(own, better), Accumulators::Extreme(other, _)) => {
                    pairs(own, groups, other, parts, |best, (value, ordinal)| {
                        offer(best, value.into(), *ordinal, *better, heap)
                    })
                }
                (Accumulators::Collect(own), Accumulators::Collect(other)) => {
                    pairs(own, groups, other, parts, |own, other| own.extend_from_slice(other))
                }
                (Accumulators::Groups(own), Accumulators::Groups(other)) => {
                    pairs(own, groups, other, parts, |own, other| own.extend(other))
                }
                (Accumulators::Pick(own, preference), Accumulators::Pick(other, _)) => {
                    pairs(own, groups, other, parts, |own, other| own.absorb(other, *preference, heap))
                }
                (Accumulators::Variance(own), Accumulators::Variance(other)) => {
                    pairs(own, groups, other, parts, |own, other| own.absorb(other, heap))
                }
                (Accumulators::Correlation(own), Accumulators::Correlation(other)) => {
                    pairs(own, groups, other, parts, |own, other| own.absorb(other, heap))
                }
                (Accumulators::Holistic(own), Accumulators::Holistic(other)) => {
                    own.absorb(groups, other, parts)
                }
                _ => unreachable!("both are totals of the same calls"),
            }
        }
    }

    /// A column for each call, with a row for each lane of each group. One whose total fails has null there.
    pub fn finish(self, arena: &Arena, report: &mut Report) -> Vec<Arc<Column>> {
        let finish = |(call, state): (&AggregateCall, Accumulators<'_>)| {
            let mut checked = |(group, outcome): (usize, Outcome<Value>)| {
                outcome.unwrap_or_else(|mut fault| {
                    fault.blame.place = call.site.place;
                    report.fail(group as u32, fault);
                    Value::Null
                })
            };
            let result = |sum: &ExactSum| match call.function {
                AggregateFunction::Sum => sum.total(arena.has_known_scale(call.arguments[0])),
                _ => sum.average(),
            };
            Arc::new(match state {
                Accumulators::Count(all) => clinker_columns::batch::column_of_numbers(all.into_iter()),
                Accumulators::Sum(all) => all.iter().map(result).enumerate().map(&mut checked).collect(),
                Accumulators::Weighted(all) => {
                    all.iter().map(|[v, w]| v.over(w)).enumerate().map(&mut checked).collect()
                }
                Accumulators::Extreme(all, _) => all.into_iter().map(|(value, _)| value).collect(),
                Accumulators::Collect(all) => all.into_iter().map(in_arrival_order).collect(),
                Accumulators::Groups(all) => all.into_iter().map(groups_value).collect(),
                Accumulators::Pick(all, _) => all.into_iter().map(Pick::finish).collect(),
                Accumulators::Variance(all) if call.function == AggregateFunction::Stddev => {
                    all.iter().map(|sums| Value::from(sums.finish().map(f64::sqrt))).collect()
                }
                Accumulators::Variance(all) => all.iter().map(|sums| Value::from(sums.finish())).collect(),
                Accumulators::Correlation(all) => all.iter().map(|sums| Value::from(sums.finish())).collect(),
                Accumulators::Holistic(all) => {
                    all.finish().into_iter().enumerate().map(&mut checked).collect()
                }
            })
        };
        self.calls.iter().zip(self.states).map(finish).collect()
    }
}

pub(super) fn resize<S: Default>(states: &mut Vec<S>, groups: usize) {
    make_room(states, groups);
    states.resize_with(groups, S::default);
}

/// Updates the state of each row's group.
#[inline]
pub(super) fn each<S>(states: &mut [S], groups: &[u32], mut update: impl FnMut(&mut S, usize)) {
    for (row, &group) in groups.iter().enumerate() {
        if let Some(&ahead) = groups.get(row + PREFETCH_ROWS) {
            prefetch(&states[ahead as usize]);
        }
        update(&mut states[group as usize], row);
    }
}

#[inline]
fn offer(best: &mut (Value, u64), cell: Cell<'_>, ordinal: u64, better: Ordering, heap: &mut usize) {
    let wins = match (cell, Cell::from(&best.0)) {
        (Cell::Null, _) => false,
        (_, Cell::Null) => true,
        (_, held) => {
            compare(cell, held).then(if ordinal < best.1 { better } else { Ordering::Equal }) == better
        }
    };
    if wins {
        *heap = (*heap + weight(cell)).saturating_sub(weight((&best.0).into()));
        *best = (cell.into(), ordinal);
    }
}

/// [`offer`] for two values of one type. It has no branch, since which of them wins cannot be predicted.
#[inline(always)]
fn offer_alike<T: Copy + Ord>((held, at): (&mut T, &mut u64), (value, ordinal): (T, u64), better: Ordering) {
    let wins = (value.cmp(held) == better) | ((value == *held) & (ordinal < *at));
    *held = select_unpredictable(wins, value, *held);
    *at = select_unpredictable(wins, ordinal, *at);
}

#[inline]
fn add_weighted([products, weights]: &mut [ExactSum; 2], value: Cell<'_>, weight: Cell<'_>) {
    let (value, weight) = (value.approximated(), weight.approximated());
    match (value, weight) {
        (Cell::Int(v), Cell::Int(w)) => products.add_integer(i128::from(v) * i128::from(w)),
        (Cell::Float(v), Cell::Float(w)) => products.add_float(v * w),
        (Cell::Float(v), Cell::Int(w)) => products.add_float(v * w as f64),
        (Cell::Int(v), Cell::Float(w)) => products.add_float(v as f64 * w),
        _ => match decimal_product(value, weight) {
            Some(Some(product)) => products.add_decimal(product),
            _ => return,
        },
    }
    weights.add(weight);
}

/// `Some` if the two meet as decimals, holding their product unless they cannot be multiplied.
pub(super) fn decimal_product(value: Cell<'_>, weight: Cell<'_>) -> Option<Option<Decimal>> {
    match (value, weight) {
        (Cell::Decimal(v), Cell::Decimal(w)) => Some(v.checked_mul(w)),
        (Cell::Decimal(v), Cell::Int(w)) | (Cell::Int(w), Cell::Decimal(v)) => Some(v.checked_mul(w.into())),
        (Cell::Decimal(_), Cell::Float(_)) | (Cell::Float(_), Cell::Decimal(_)) => Some(None),
        _ => None,
    }
}

fn in_arrival_order(mut items: Vec<(u64, Value)>) -> Value {
    items.sort_by_key(|&(ordinal, _)| ordinal);
    items.into_iter().map(|(_, value)| value).collect::<Vec<_>>().into()
}

/// Roughly the memory that a value takes as an element of an array.
#[inline]
pub fn weight(cell: Cell<'_>) -> usize {
    const ELEMENT: usize = 32;
    ELEMENT
        + match cell {
            Cell::String(text) => text.len() + 16,
            Cell::Bytes(bytes) => bytes.len() + 16,
            Cell::Array(items) => items.iter().map(|item| weight(item.into())).sum(),
            Cell::Map(map) => map.values().map(|value| ELEMENT + weight(value.into())).sum(),
            _ => 0,
        }
}
