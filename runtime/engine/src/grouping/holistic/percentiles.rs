//! `percentile` and `median`: the two numbers around a position, and the exact point between them.

use std::cmp::Ordering;

use clinker_columns::batch::Column;
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_cell, put_count};
use clinker_plan::{Cell, Value};
use clinker_semantics::fault::Outcome;
use clinker_semantics::order::{compare, write_key};
use clinker_semantics::sum::rounded_decimal;
use num_bigint::{BigInt, Sign};

use crate::grouping::scaled::{Number, Scaled};
use crate::grouping::totals::{each, resize};
use crate::grouping::{Part, PartWriter};

// What a group has met, besides ints.
const DECIMAL: u8 = 1;
const FLOAT: u8 = 2;
const NOT_FINITE: u8 = 4;

/// The numbers of each group.
pub struct Percentiles {
    /// How far through the sorted numbers the result lies.
    fraction: Scaled,
    groups: Vec<Sample>,
    /// The memory of all their numbers.
    heap: usize,
    /// The group of the latest sorted number, and how many of its numbers lie before those that it needs.
    latest: Option<(usize, u64)>,
}

#[derive(Default)]
struct Sample {
    tally: Tally,
    numbers: Numbers,
    /// How many of the least numbers came back from a sort, and were not kept.
    skipped: u64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    /// The largest among the decimals.
    scale: u8,
    met: u8,
}

/// Finite numbers in no order, in the most compact form that fits them all.
enum Numbers {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Mixed(Vec<Value>),
}

impl Percentiles {
    pub fn new(digits: &[u8], places: u32) -> Self {
        let mantissa = digits.iter().fold(BigInt::ZERO, |number, &digit| number * 10 + digit);
        Self {
            fraction: Scaled { mantissa, twos: 0, scale: places },
            groups: Vec::new(),
            heap: 0,
            latest: None,
        }
    }

    pub fn resize(&mut self, groups: usize) {
        resize(&mut self.groups, groups);
        self.heap *= usize::from(groups > 0);
    }

    pub fn weight(&self) -> usize {
        self.heap + size_of_val(&self.groups[..])
    }

    pub fn add(&mut self, values: &Column, groups: &[u32]) {
        each(&mut self.groups, groups, |sample, row| {
            let number = values.cell(row).approximated();
            let (scale, met) = match number {
                Cell::Int(_) => (0, 0),
                Cell::Decimal(value) => (value.scale() as u8, DECIMAL),
                Cell::Float(value) => (0, if value.is_finite() { FLOAT } else { NOT_FINITE }),
                _ => return,
            };
            sample.tally.absorb(Tally { count: 1, scale, met });
            if met != NOT_FINITE {
                sample.numbers.push(number, &mut self.heap);
            }
        });
    }

    pub fn absorb(&mut self, groups: &[u32], other: &Self, parts: &[u32]) {
        for (&group, &part) in groups.iter().zip(parts) {
            let (own, other) = (&mut self.groups[group as usize], &other.groups[part as usize]);
            own.tally.absorb(other.tally);
            other.numbers.iter().for_each(|number| own.numbers.push(number, &mut self.heap));
        }
    }

    pub fn put(&self, group: usize, out: &mut Vec<u8>) {
        let Tally { count, scale, met } = self.groups[group].tally;
        put_count(count, out);
        out.extend([scale, met]);
    }

    pub fn merge(&mut self, group: usize, input: &mut Reader<'_>) {
        self.groups[group].tally.absorb(Tally {
            count: input.count(),
            scale: input.byte(),
            met: input.byte(),
        });
    }

    pub fn spill(&self, group: usize, out: &mut PartWriter<'_>) -> Result<()> {
        let mut numbers = self.groups[group].numbers.iter();
        numbers.try_for_each(|number| {
            out.push(|key| write_key(number, key), |payload| put_cell(number, payload))
        })
    }

    pub fn forget_values(&mut self) {
        self.groups.iter_mut().for_each(|sample| sample.numbers = Numbers::default());
        self.heap = 0;
    }

    #[inline]
    pub fn take_sorted(&mut self, group: usize, part: &Part<'_>) {
        let sample = &mut self.groups[group];
        let index = match self.latest {
            Some((latest, index)) if latest == group => index,
            _ => self.latest.insert((group, position(&self.fraction, sample.tally.count).0)).1,
        };
        if sample.skipped < index {
            sample.skipped += 1;
        } else if sample.numbers.len() < 2 {
            Reader(part.payload).cell(|number| sample.numbers.push(number, &mut self.heap));
        }
    }

    pub fn finish(self) -> impl Iterator<Item = Outcome<Value>> {
        let Self { fraction, groups, .. } = self;
        groups.into_iter().map(move |sample| sample.percentile(&fraction))
    }
}

/// Where `fraction` lies among `count` sorted numbers: the index of the one at or before it, and how far it is from there
/// to the next.
fn position(fraction: &Scaled, count: u64) -> (u64, Scaled) {
    let (whole, unit) = (&fraction.mantissa * (count - 1), BigInt::from(10).pow(fraction.scale));
    let index = u64::try_from(&whole / &unit).expect("the fraction is from 0 to 1");
    (index, Scaled { mantissa: whole % unit, twos: 0, scale: fraction.scale })
}

impl Sample {
    fn percentile(mut self, fraction: &Scaled) -> Outcome<Value> {
        let Tally { count, scale, met } = self.tally;
        if count == 0 || met & NOT_FINITE != 0 {
            return Ok((count > 0).then_some(f64::NAN).into());
        }
        let (index, between) = position(fraction, count);
        let [low, high] = self.numbers.neighbours((index - self.skipped) as usize).map(|number| {
            let Some(Number::Finite(number)) = Number::of((&number).into()) else {
                unreachable!("only finite numbers are kept")
            };
            Scaled::from(number)
        });
        let mut point = &(high - low.clone()) * &between + low;
        if met != DECIMAL {
            return Ok(point.over(1.into()).into());
        }
        // Adding a zero gives the point at least the group's scale.
        point = point + Scaled { scale: scale.into(), ..Scaled::default() };
        while point.scale > scale.into() && (&point.mantissa % 10u8).sign() == Sign::NoSign {
            (point.mantissa, point.scale) = (point.mantissa / 10u8, point.scale - 1);
        }
        rounded_decimal(point.mantissa, point.scale).map(Value::from)
    }
}

impl Tally {
    #[inline]
    fn absorb(&mut self, other: Self) {
        *self = Self {
            count: self.count + other.count,
            scale: self.scale.max(other.scale),
            met: self.met | other.met,
        };
    }
}

impl Default for Numbers {
    fn default() -> Self {
        Self::Ints(Vec::new())
    }
}

impl Numbers {
    fn len(&self) -> usize {
        match self {
            Self::Ints(all) => all.len(),
            Self::Floats(all) => all.len(),
            Self::Mixed(all) => all.len(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        (0..self.len()).map(move |at| match self {
            Self::Ints(all) => Cell::Int(all[at]),
            Self::Floats(all) => Cell::Float(all[at]),
            Self::Mixed(all) => (&all[at]).into(),
        })
    }

    /// `heap` counts the memory that this takes.
    #[inline]
    fn push(&mut self, number: Cell<'_>, heap: &mut usize) {
        fn push<T>(all: &mut Vec<T>, number: T, heap: &mut usize) {
            let before = all.capacity();
            all.push(number);
            *heap += (all.capacity() - before) * size_of::<T>();
        }
        match (&mut *self, number) {
            (Self::Ints(all), Cell::Int(number)) => push(all, number, heap),
            (Self::Floats(all), Cell::Float(number)) => push(all, number, heap),
            (Self::Mixed(all), _) => push(all, number.into(), heap),
            _ => self.widen_and_push(number, heap),
        }
    }

    #[cold]
    fn widen_and_push(&mut self, number: Cell<'_>, heap: &mut usize) {
        *heap += self.len() * size_of::<Value>();
        *self = match number {
            Cell::Float(_) if self.len() == 0 => Self::Floats(Vec::new()),
            _ => Self::Mixed(self.iter().map(Value::from).collect()),
        };
        self.push(number, heap);
    }

    /// The number that a sort would put at `index`, and the next. The greatest number is its own next.
    fn neighbours(&mut self, index: usize) -> [Value; 2] {
        fn select<T: Clone + Into<Value>>(
            all: &mut [T],
            index: usize,
            order: impl Fn(&T, &T) -> Ordering,
        ) -> [Value; 2] {
            let (_, low, above) = all.select_nth_unstable_by(index, &order);
            [&*low, above.iter().min_by(|a, b| order(a, b)).unwrap_or(low)]
                .map(|number| number.clone().into())
        }
        match self {
            Self::Ints(all) => select(all, index, i64::cmp),
            Self::Floats(all) => select(all, index, f64::total_cmp),
            Self::Mixed(all) => select(all, index, |a, b| compare(a.into(), b.into())),
        }
    }
}
