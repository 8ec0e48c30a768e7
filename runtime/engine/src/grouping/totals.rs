//! The running results of aggregate calls, for many groups: a vector for each call.
//!
//! No result depends on the order in which rows or partial results are added, since each value that could tie
//! keeps its ordinal.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hint::select_unpredictable;
use std::sync::Arc;

use clinker_columns::batch::{Column, Data};
use clinker_columns::cpu::prefetch;
use clinker_columns::memory::make_room;
use clinker_columns::memory::wire::{Reader, put_cell, put_count};
use clinker_plan::operators::{AggregateCall, AggregateFunction};
use clinker_plan::{Cell, Value};
use clinker_semantics::fault::Outcome;
use clinker_semantics::order::compare;
use rust_decimal::Decimal;

use super::exact::ExactSum;
use crate::eval::Report;
use crate::failures::{groups_in, groups_value};

/// Far enough to cover the latency of memory.
const PREFETCH_ROWS: usize = 16;

/// The accumulators of an aggregate's calls.
pub struct Totals<'r> {
    calls: &'r [AggregateCall],
    states: Vec<Accumulators>,
    groups: usize,
    /// The memory that the states point to.
    heap: usize,
}

/// One call's running result for each group.
enum Accumulators {
    Count(Vec<u64>),
    Sum(Vec<ExactSum>),
    /// The products, and the weights.
    Weighted(Vec<[ExactSum; 2]>),
    /// The value so far and its ordinal, and how a better one compares with it.
    Extreme(Vec<(Value, u64)>, Ordering),
    Collect(Vec<Vec<(u64, Value)>>),
    Groups(Vec<BTreeSet<u64>>),
}

impl<'r> Totals<'r> {
    pub fn new(calls: &'r [AggregateCall]) -> Self {
        let state = |call: &AggregateCall| match call.function {
            AggregateFunction::Rows | AggregateFunction::Count => Accumulators::Count(Vec::new()),
            AggregateFunction::Sum | AggregateFunction::Avg => Accumulators::Sum(Vec::new()),
            AggregateFunction::WeightedAvg => Accumulators::Weighted(Vec::new()),
            AggregateFunction::Min => Accumulators::Extreme(Vec::new(), Ordering::Less),
            AggregateFunction::Max => Accumulators::Extreme(Vec::new(), Ordering::Greater),
            AggregateFunction::Collect => Accumulators::Collect(Vec::new()),
            AggregateFunction::Groups => Accumulators::Groups(Vec::new()),
        };
        Self { calls, states: calls.iter().map(state).collect(), groups: 0, heap: 0 }
    }

    /// Adds groups that have no rows yet, or drops the last ones.
    pub fn resize(&mut self, groups: usize) {
        self.groups = groups;
        self.heap *= usize::from(groups > 0);
        for state in &mut self.states {
            match state {
                Accumulators::Count(all) => resize(all, groups),
                Accumulators::Sum(all) => resize(all, groups),
                Accumulators::Weighted(all) => resize(all, groups),
                Accumulators::Extreme(all, _) => resize(all, groups),
                Accumulators::Collect(all) => resize(all, groups),
                Accumulators::Groups(all) => resize(all, groups),
            }
        }
    }

    /// Roughly the memory of the values that it keeps, such as those of `collect`.
    pub fn heap(&self) -> usize {
        self.heap
    }

    /// Roughly the memory in use.
    pub fn weight(&self) -> usize {
        let width = |state: &Accumulators| match state {
            Accumulators::Count(_) => size_of::<u64>(),
            Accumulators::Weighted(_) => 2 * size_of::<ExactSum>(),
            _ => size_of::<ExactSum>(),
        };
        self.heap + self.groups * self.states.iter().map(width).sum::<usize>()
    }

    /// Adds rows. `arguments` are those of all the calls, end to end.
    pub fn add(&mut self, mut arguments: &[Arc<Column>], groups: &[u32], ordinals: &[u64]) {
        let heap = &mut self.heap;
        for (call, state) in self.calls.iter().zip(&mut self.states) {
            let own = arguments.split_off(..call.arguments.len()).expect("each call has its arguments");
            match (state, own) {
                (Accumulators::Count(all), []) => each(all, groups, |count, _| *count += 1),
                (Accumulators::Count(all), [x]) => {
                    each(all, groups, |count, row| *count += u64::from(!x.is_null(row)))
                }
                (Accumulators::Sum(all), [x]) => match (&x.data, &x.nulls) {
                    (Data::Int(x), None) => each(all, groups, |total, row| total.add_integer(x[row].into())),
                    (Data::Decimal(x), None) => each(all, groups, |total, row| total.add_decimal(x[row])),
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
                (Accumulators::Groups(all), [x]) => each(all, groups, |known, row| {
                    groups_in(x.cell(row)).for_each(|group| *heap += 128 * usize::from(known.insert(group)));
                }),
                _ => unreachable!("the compiler has counted the arguments"),
            }
        }
    }

    /// Writes the state of `group`.
    pub fn put(&self, group: usize, out: &mut Vec<u8>) {
        for state in &self.states {
            match state {
                Accumulators::Count(all) => put_count(all[group], out),
                Accumulators::Sum(all) => all[group].put(out),
                Accumulators::Weighted(all) => all[group].iter().for_each(|total| total.put(out)),
                Accumulators::Extreme(all, _) => {
                    put_count(all[group].1, out);
                    put_cell((&all[group].0).into(), out);
                }
                Accumulators::Collect(all) => {
                    put_count(all[group].len() as u64, out);
                    for (ordinal, value) in &all[group] {
                        put_count(*ordinal, out);
                        put_cell(value.into(), out);
                    }
                }
                Accumulators::Groups(all) => {
                    put_count(all[group].len() as u64, out);
                    all[group].iter().for_each(|&number| put_count(number, out));
                }
            }
        }
    }

    /// Adds to `group` a state that [`put`](Self::put) wrote.
    pub fn merge(&mut self, group: usize, input: &mut Reader<'_>) {
        for state in &mut self.states {
            match state {
                Accumulators::Count(all) => all[group] += input.count(),
                Accumulators::Sum(all) => all[group].merge(input),
                Accumulators::Weighted(all) => all[group].iter_mut().for_each(|total| total.merge(input)),
                Accumulators::Extreme(all, better) => {
                    let ordinal = input.count();
                    input.cell(|cell| offer(&mut all[group], cell, ordinal, *better, &mut self.heap));
                }
                Accumulators::Collect(all) => {
                    for _ in 0..input.size() {
                        let (ordinal, value) = (input.count(), input.value());
                        self.heap += weight((&value).into());
                        all[group].push((ordinal, value));
                    }
                }
                Accumulators::Groups(all) => all[group].extend((0..input.size()).map(|_| input.count())),
            }
        }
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
                _ => unreachable!("both are totals of the same calls"),
            }
        }
    }

    /// A column for each call, with a row for each group. A group whose total fails has null there.
    pub fn finish(self, report: &mut Report) -> Vec<Arc<Column>> {
        let finish = |(call, state): (&AggregateCall, Accumulators)| {
            let mut checked = |(group, outcome): (usize, Outcome<Value>)| {
                outcome.unwrap_or_else(|mut fault| {
                    fault.blame.place = call.site.place;
                    report.fail(group as u32, fault);
                    Value::Null
                })
            };
            let result =
                if call.function == AggregateFunction::Sum { ExactSum::sum } else { ExactSum::average };
            Arc::new(match state {
                Accumulators::Count(all) => clinker_columns::batch::column_of_numbers(all.into_iter()),
                Accumulators::Sum(all) => all.iter().map(result).enumerate().map(&mut checked).collect(),
                Accumulators::Weighted(all) => {
                    all.iter().map(|[v, w]| v.over(w)).enumerate().map(&mut checked).collect()
                }
                Accumulators::Extreme(all, _) => all.into_iter().map(|(value, _)| value).collect(),
                Accumulators::Collect(all) => all.into_iter().map(in_arrival_order).collect(),
                Accumulators::Groups(all) => all.into_iter().map(groups_value).collect(),
            })
        };
        self.calls.iter().zip(self.states).map(finish).collect()
    }
}

fn resize<S: Default>(states: &mut Vec<S>, groups: usize) {
    make_room(states, groups);
    states.resize_with(groups, S::default);
}

/// Updates the state of each row's group.
#[inline]
fn each<S>(states: &mut [S], groups: &[u32], mut update: impl FnMut(&mut S, usize)) {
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
