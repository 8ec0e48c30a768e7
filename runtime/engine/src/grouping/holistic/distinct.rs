//! `count_distinct`: one hash table of all pairs of a group and a value.

use clinker_columns::batch::Column;
use clinker_columns::error::Result;
use clinker_columns::order::KeyEncoder;
use clinker_plan::Value;
use clinker_semantics::fault::Outcome;

use crate::grouping::{KeyTable, Keys, Part, PartWriter};

/// A pair's key is its group's number in this many bytes, and then its value's key.
const GROUP_BYTES: usize = size_of::<u32>();
/// How many pairs are moved from one table to another at a time.
const MOVED_PAIRS: usize = 2048;

/// The different values of each group.
#[derive(Default)]
pub struct DistinctValues {
    pairs: KeyTable,
    /// For each pair, the one before it in its group.
    earlier: Vec<u32>,
    groups: Vec<Set>,
    /// The key of the latest sorted value.
    previous: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Set {
    count: u64,
    /// Its newest pair.
    latest: u32,
}

impl Set {
    const EMPTY: Self = Self { count: 0, latest: KeyTable::ABSENT };
}

impl DistinctValues {
    pub fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Set::EMPTY);
        if groups == 0 {
            self.forget_values();
        }
    }

    pub fn weight(&self) -> usize {
        self.pairs.weight() + size_of_val(&self.earlier[..]) + size_of_val(&self.groups[..])
    }

    pub fn add(&mut self, values: &Column, groups: &[u32]) {
        let rows: Vec<usize> = (0..groups.len()).filter(|&row| !values.is_null(row)).collect();
        let encoder = KeyEncoder::ascending(&[values]);
        self.insert(rows.len(), |at| groups[rows[at]], |at, out| encoder.write(rows[at], out));
    }

    /// Adds `count` pairs, some of which it may have already.
    fn insert(
        &mut self,
        count: usize,
        group: impl Fn(usize) -> u32,
        write_value: impl Fn(usize, &mut Vec<u8>),
    ) {
        let keys = Keys::written(&[], count, |at, out| {
            out.extend_from_slice(&group(at).to_le_bytes());
            write_value(at, out);
        });
        for (at, pair) in self.pairs.insert(&keys).into_iter().enumerate() {
            if pair as usize == self.earlier.len() {
                let set = &mut self.groups[group(at) as usize];
                self.earlier.push(set.latest);
                *set = Set { count: set.count + 1, latest: pair };
            }
        }
    }

    fn pairs_of(&self, group: usize) -> impl Iterator<Item = usize> {
        let present = |pair: u32| (pair != KeyTable::ABSENT).then_some(pair as usize);
        std::iter::successors(present(self.groups[group].latest), move |&pair| present(self.earlier[pair]))
    }

    fn value_of(&self, pair: usize) -> &[u8] {
        &self.pairs.key(pair)[GROUP_BYTES..]
    }

    pub fn absorb(&mut self, groups: &[u32], other: &Self, parts: &[u32]) {
        let places = groups.iter().copied().zip(parts.iter().map(|&part| part as usize));
        if other.groups.len() > 8 * parts.len() {
            let pairs = places.flat_map(|(group, part)| other.pairs_of(part).map(move |pair| (group, pair)));
            return self.insert_from(other, pairs);
        }
        // So much of the other table is wanted that reading it in order is quicker than following its chains.
        let mut targets = vec![None; other.groups.len()];
        places.for_each(|(group, part)| targets[part] = Some(group));
        let target = |pair: usize| {
            let part = other.pairs.key(pair).first_chunk().expect("a key starts with its group");
            Some((targets[u32::from_le_bytes(*part) as usize]?, pair))
        };
        self.insert_from(other, (0..other.earlier.len()).filter_map(target));
    }

    /// Each item is a group, and the pair of `other` whose value it gets.
    fn insert_from(&mut self, other: &Self, pairs: impl Iterator<Item = (u32, usize)>) {
        let mut pairs = pairs.peekable();
        while pairs.peek().is_some() {
            let some: Vec<_> = pairs.by_ref().take(MOVED_PAIRS).collect();
            self.insert(
                some.len(),
                |at| some[at].0,
                |at, out| out.extend_from_slice(other.value_of(some[at].1)),
            );
        }
    }

    pub fn spill(&self, group: usize, out: &mut PartWriter<'_>) -> Result<()> {
        self.pairs_of(group)
            .try_for_each(|pair| out.push(|key| key.extend_from_slice(self.value_of(pair)), |_| {}))
    }

    pub fn forget_values(&mut self) {
        self.pairs.clear();
        self.earlier.clear();
        self.groups.fill(Set::EMPTY);
    }

    #[inline]
    pub fn take_sorted(&mut self, group: usize, part: &Part<'_>) {
        if self.previous != part.key() {
            self.groups[group].count += 1;
            self.previous.clear();
            self.previous.extend_from_slice(part.key());
        }
    }

    pub fn finish(self) -> impl Iterator<Item = Outcome<Value>> {
        self.groups.into_iter().map(|set| Ok(Value::Int(set.count as i64)))
    }
}
