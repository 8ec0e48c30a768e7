//! The aggregates that pick one row of each group: `first`, `last`, `arg_min` and `arg_max`.

use std::cmp::Ordering;

use clinker_columns::batch::Column;
use clinker_columns::memory::wire::{Reader, put_cell, put_count};
use clinker_plan::operators::AggregateFunction;
use clinker_plan::{Cell, Value};
use clinker_semantics::order::compare;

use super::weight;

/// Which of two rows is picked.
#[derive(Clone, Copy)]
pub struct Preference {
    /// How the key of the better row compares with the other's. `None` if rows have no key.
    key: Option<Ordering>,
    /// How its ordinal does, where the keys do not decide.
    ordinal: Ordering,
}

/// The best row of one group so far.
#[derive(Default)]
pub struct Pick {
    ordinal: Option<u64>,
    key: Value,
    value: Value,
    /// While a batch is added: a better row in it, whose key and value are not copied until it has beaten the rest.
    pending: Option<u32>,
}

impl Preference {
    pub fn of(function: AggregateFunction) -> Self {
        let (key, ordinal) = match function {
            AggregateFunction::ArgMin => (Some(Ordering::Less), Ordering::Less),
            AggregateFunction::ArgMax => (Some(Ordering::Greater), Ordering::Less),
            AggregateFunction::Last => (None, Ordering::Greater),
            _ => (None, Ordering::Less),
        };
        Self { key, ordinal }
    }

    /// Whether a row beats the one that is held. Each is a key and an ordinal.
    #[inline]
    fn beats(self, (key, ordinal): (Cell<'_>, u64), held: (Cell<'_>, Option<u64>)) -> bool {
        let (held_key, Some(held_ordinal)) = held else { return true };
        match self.key.map(|better| (compare(key, held_key), better)) {
            None | Some((Ordering::Equal, _)) => ordinal.cmp(&held_ordinal) == self.ordinal,
            Some((found, better)) => found == better,
        }
    }

    /// Offers each row to the pick of its group. `arguments` are the values and, if rows have keys, those.
    pub fn add(
        self,
        picks: &mut [Pick],
        arguments: [&Column; 2],
        groups: &[u32],
        ordinals: &[u64],
        heap: &mut usize,
    ) {
        let [values, keys] = arguments;
        let key = |row: usize| if self.key.is_some() { keys.cell(row) } else { Cell::Null };
        let mut improved = Vec::new();
        for (row, &group) in groups.iter().enumerate().filter(|&(row, _)| !keys.is_null(row)) {
            let pick = &mut picks[group as usize];
            let held = pick.pending.map_or_else(|| (&pick.key).into(), |pending| key(pending as usize));
            if self.beats((key(row), ordinals[row]), (held, pick.ordinal)) {
                pick.ordinal = Some(ordinals[row]);
                improved.extend(pick.pending.replace(row as u32).is_none().then_some(group));
            }
        }
        for group in improved {
            let pick = &mut picks[group as usize];
            let row = pick.pending.take().expect("a row of this batch is pending") as usize;
            pick.hold(key(row).into(), values.value(row), heap);
        }
    }
}

impl Pick {
    fn hold(&mut self, key: Value, value: Value, heap: &mut usize) {
        let both = |key: &Value, value: &Value| weight(key.into()) + weight(value.into());
        *heap = (*heap + both(&key, &value)).saturating_sub(both(&self.key, &self.value));
        (self.key, self.value) = (key, value);
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        put_count(self.ordinal.map_or(0, |ordinal| ordinal + 1), out);
        [&self.key, &self.value].into_iter().for_each(|each| put_cell(each.into(), out));
    }

    /// What [`put`](Self::put) wrote.
    pub fn read(input: &mut Reader<'_>) -> Self {
        Self {
            ordinal: input.count().checked_sub(1),
            key: input.value(),
            value: input.value(),
            pending: None,
        }
    }

    pub fn absorb(&mut self, other: &Self, preference: Preference, heap: &mut usize) {
        let Some(ordinal) = other.ordinal else { return };
        if preference.beats(((&other.key).into(), ordinal), ((&self.key).into(), self.ordinal)) {
            self.ordinal = Some(ordinal);
            self.hold(other.key.clone(), other.value.clone(), heap);
        }
    }

    pub fn finish(self) -> Value {
        self.value
    }
}
