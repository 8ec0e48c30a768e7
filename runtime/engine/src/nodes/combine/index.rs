//! Finds the rows of a table whose links hold with a given row, in the table's order.
//!
//! Rows that agree on every equality are a *group*, which a hash table finds. Within a group, a
//! [`Ladder`] or else a [`RangeTree`] answers the other links.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Column, Data, NO_ROW};
use clinker_columns::cpu::prefetch;
use clinker_plan::combine::JoinPredicate;
use clinker_plan::expr::BinaryOp;
use clinker_plan::{Cell, Type, Value};
use clinker_semantics::convert::Convert;

use super::bitmap::RankedBitmap;
use super::ladder::Ladder;
use super::ranges::{RangeTree, Search};
use crate::grouping::{KeyTable, Keys, column_bytes};

const NO_GROUP: u32 = KeyTable::ABSENT;
/// An array with this many places for each row is still no larger than a hash table.
const MOST_SPARSE: u64 = 8;
/// Nor is a bitmap with this many.
const MOST_BITS: u64 = 192;
/// How many keys are encoded at a time, as they go into a hash table.
const ENCODED_ROWS: usize = 4096;
/// What a hashed index takes for each row, apart from its entries and keys; and what each range adds to that.
const HASHED_ROW_BYTES: usize = 24;
const RANGE_ROW_BYTES: usize = 96;

/// A column for each link of a step, with the values of one of its two sides.
#[derive(Clone, Copy)]
pub struct LinkValues<'a> {
    pub links: &'a [JoinPredicate],
    pub columns: &'a [Arc<Column>],
}

/// Looks up the rows of a build side by its equality and range conditions.
pub struct Index {
    groups: Groups,
    /// Where each group starts in `rows`, and where the last one ends. Both are empty if each row is a group and
    /// all links are equalities.
    starts: Vec<u32>,
    rows: Vec<u32>,
    ranges: Ranges,
}

/// Estimates, as a side's rows come, what their [`Index`] will take while it is built.
#[derive(Default)]
pub struct IndexSize {
    rows: usize,
    /// If it has a hash table: all but the entries of that.
    hashed_bytes: usize,
    /// The least and the greatest key, if there is one key and it has only been ints.
    ints: Option<(i64, i64)>,
    /// The greatest estimate so far.
    reported: usize,
}

/// What answers the links that are no equalities.
enum Ranges {
    None,
    Ladder(Ladder),
    Tree(RangeTree),
}

/// The state of a [`Probe`] for its index's [`Ranges`].
enum RangeProbe<'a> {
    None,
    Ladder(&'a Ladder, Keys),
    Tree(Search<'a>),
}

enum Groups {
    Hashed(KeyTable),
    /// For one key whose values are ints that lie close together: the group of each, from the least.
    Dense {
        least: i64,
        groups: Vec<u32>,
    },
    /// For ints that lie further apart: which occur, from the least, and the group of each of those.
    Sparse {
        least: i64,
        present: RankedBitmap,
        groups: Vec<u32>,
    },
    /// Where the ints count up from row to row, as ids do, so that no memory need be read.
    Counting {
        least: i64,
        count: u64,
    },
}

/// The matches of some rows, taken one row at a time.
pub struct Probe<'a> {
    index: &'a Index,
    groups: Vec<u32>,
    ranges: RangeProbe<'a>,
    rest: Range<u32>,
}

impl<'a> LinkValues<'a> {
    /// The values of the only link, if that is an equality of ints.
    fn ints(self) -> Option<&'a [i64]> {
        match (self.links, &self.columns[0].data) {
            ([JoinPredicate { op: BinaryOp::Equal, .. }], Data::Int(keys)) => Some(keys),
            _ => None,
        }
    }

    pub fn len(self) -> usize {
        self.columns[0].len()
    }

    /// The links that are no equalities, and their values.
    pub fn ranges(&self) -> impl Iterator<Item = (BinaryOp, &Arc<Column>)> {
        self.links.iter().map(|link| link.op).zip(self.columns).filter(|(op, _)| *op != BinaryOp::Equal)
    }

    /// What two rows must have in common to match: the values of the equalities and, since only values of one
    /// kind have an order, the kind of each other value.
    pub fn group_keys(self) -> Keys {
        let kinds: Vec<Column> = self.ranges().map(|(_, column)| kinds(column)).collect();
        let equal = self.columns[..self.columns.len() - kinds.len()].iter().map(|column| &**column);
        Keys::new(&kinds.iter().chain(equal).collect::<Vec<_>>(), self.len())
    }

    /// The rows that can match at all.
    pub fn usable(self) -> Vec<u32> {
        let mut rows: Vec<u32> = (0..self.len() as u32).collect();
        for (link, column) in self.links.iter().zip(self.columns).filter(|(_, column)| !is_uniform(column)) {
            rows.retain(|&row| match column.cell(row as usize) {
                Cell::Array(_) | Cell::Map(_) => link.op == BinaryOp::Equal,
                cell => kind(cell).is_some(),
            });
        }
        rows
    }
}

/// Whether its form shows that all its values have one kind.
fn is_uniform(column: &Column) -> bool {
    column.nulls.is_none() && !matches!(column.data, Data::Float(_) | Data::Mixed(_) | Data::Constant(..))
}

fn kinds(column: &Column) -> Column {
    let kind_at = |row| Value::from(kind(column.cell(row)));
    match is_uniform(column) && !column.is_empty() {
        true => Column::constant(kind_at(0), column.len()),
        false => (0..column.len()).map(kind_at).collect(),
    }
}

/// One number for all the values that `cell` has an order with, if there are any.
fn kind(cell: Cell<'_>) -> Option<i64> {
    match cell {
        Cell::Null | Cell::Array(_) | Cell::Map(_) => None,
        Cell::Float(value) if value.is_nan() => None,
        Cell::Int(_) | Cell::Float(_) | Cell::Decimal(_) | Cell::Numeral(_) => Some(1),
        Cell::Bool(_) => Some(0),
        Cell::String(_) => Some(2),
        Cell::Date(_) => Some(3),
        Cell::DateTime(_) => Some(4),
        Cell::Timestamp(_) => Some(5),
        Cell::Time(_) => Some(6),
        Cell::Bytes(_) => Some(7),
    }
}

impl IndexSize {
    pub fn of(values: LinkValues<'_>) -> Self {
        let keys: usize = values.columns.iter().map(|column| column_bytes(column)).sum();
        let hashed_bytes =
            values.len() * (HASHED_ROW_BYTES + RANGE_ROW_BYTES * values.ranges().count()) + keys + keys / 2;
        Self { rows: values.len(), hashed_bytes, ints: values.ints().and_then(bounds), reported: 0 }
    }

    /// Takes in the estimate for further rows. Returns by how many bytes that exceeds all earlier ones.
    pub fn grow(&mut self, more: &Self) -> usize {
        let earlier = if self.rows == 0 { more.ints } else { self.ints };
        self.ints = earlier.zip(more.ints).map(|(own, more)| (own.0.min(more.0), own.1.max(more.1)));
        self.rows += more.rows;
        self.hashed_bytes += more.hashed_bytes;
        let bytes = match self.ints.and_then(|bounds| dense_span(bounds, self.rows)) {
            // The array, and for each row its group, its place and a start.
            Some(span) => (span as usize + 3 * self.rows) * size_of::<u32>(),
            None => self.hashed_bytes + KeyTable::entry_bytes(self.rows),
        };
        let growth = bytes.saturating_sub(self.reported);
        self.reported += growth;
        growth
    }
}

fn bounds(keys: &[i64]) -> Option<(i64, i64)> {
    Some((*keys.iter().min()?, *keys.iter().max()?))
}

/// How far apart the least and the greatest key of `rows` rows are, if that is near enough for an array.
fn dense_span((least, most): (i64, i64), rows: usize) -> Option<u64> {
    Some(most.abs_diff(least)).filter(|&span| span < (rows as u64 * MOST_SPARSE).min(u32::MAX.into()))
}

impl Index {
    /// Whether no two rows can match the same one.
    pub fn is_unique(&self) -> bool {
        self.starts.is_empty()
    }

    /// The most rows that can match the same one.
    pub fn largest_group(&self) -> usize {
        self.starts.windows(2).map(|group| (group[1] - group[0]) as usize).max().unwrap_or(1)
    }

    /// `values` has only [usable](LinkValues::usable) rows, so a null or a NaN finds no group.
    pub fn new(values: LinkValues<'_>) -> Self {
        let (groups, numbers) = Groups::dense(values)
            .or_else(|| Groups::sparse(values))
            .unwrap_or_else(|| Groups::hashed(values));
        let count = numbers.iter().max().map_or(0, |&last| last as usize + 1);
        let has_ranges = values.ranges().next().is_some();
        if count == numbers.len() && !has_ranges {
            return Self { groups, starts: Vec::new(), rows: Vec::new(), ranges: Ranges::None };
        }
        let mut starts = vec![0; count + 1];
        numbers.iter().for_each(|&group| starts[group as usize] += 1);
        (1..=count).for_each(|group| starts[group] += starts[group - 1]);
        let mut rows = vec![0; numbers.len()];
        for (row, &group) in numbers.iter().enumerate().rev() {
            starts[group as usize] -= 1;
            rows[starts[group as usize] as usize] = row as u32;
        }
        let ranges = match Ladder::new(values, &rows, &starts) {
            Some(ladder) => Ranges::Ladder(ladder),
            None if has_ranges => Ranges::Tree(RangeTree::new(values, std::mem::take(&mut rows), &starts)),
            None => Ranges::None,
        };
        Self { groups, starts, rows, ranges }
    }

    pub fn probe(&self, values: LinkValues<'_>) -> Probe<'_> {
        let ranges = match &self.ranges {
            Ranges::None => RangeProbe::None,
            Ranges::Ladder(ladder) => RangeProbe::Ladder(ladder, Ladder::keys_of(values)),
            Ranges::Tree(tree) => RangeProbe::Tree(tree.search(values)),
        };
        Probe { index: self, groups: self.groups.find(values), ranges, rest: 0..0 }
    }
}

impl Groups {
    /// With the group of each row, numbered by first appearance.
    fn dense(values: LinkValues<'_>) -> Option<(Self, Vec<u32>)> {
        let keys = values.ints()?;
        let (least, most) = bounds(keys)?;
        let span = dense_span((least, most), keys.len())?;
        if keys.iter().enumerate().all(|(row, key)| key.abs_diff(least) == row as u64) {
            return Some((Self::Counting { least, count: span + 1 }, (0..keys.len() as u32).collect()));
        }
        let places = keys.iter().map(|key| key.abs_diff(least) as usize);
        let (groups, numbers) = number_places(places, span as usize + 1);
        Some((Self::Dense { least, groups }, numbers))
    }

    /// With the group of each row, numbered by first appearance.
    fn sparse(values: LinkValues<'_>) -> Option<(Self, Vec<u32>)> {
        let keys = values.ints()?;
        let (least, most) = bounds(keys)?;
        let span = Some(most.abs_diff(least)).filter(|&span| span < keys.len() as u64 * MOST_BITS)?;
        let offsets = keys.iter().map(|key| key.abs_diff(least));
        let present = RankedBitmap::new(offsets.clone(), span);
        let places = offsets.map(|offset| present.rank(offset).expect("every key is a member"));
        let (groups, numbers) = number_places(places, keys.len());
        Some((Self::Sparse { least, present, groups }, numbers))
    }

    /// With the group of each row, numbered by first appearance.
    fn hashed(values: LinkValues<'_>) -> (Self, Vec<u32>) {
        let len = values.len();
        let (mut table, mut numbers) = (KeyTable::with_capacity(len), Vec::with_capacity(len));
        for start in (0..len).step_by(ENCODED_ROWS) {
            let rows: Vec<u32> = (start as u32..len.min(start + ENCODED_ROWS) as u32).collect();
            let columns: Vec<_> = values.columns.iter().map(|column| Arc::new(column.take(&rows))).collect();
            numbers.extend(table.insert(&LinkValues { columns: &columns, ..values }.group_keys()));
        }
        (Self::Hashed(table), numbers)
    }

    fn find(&self, values: LinkValues<'_>) -> Vec<u32> {
        match *self {
            Self::Hashed(ref table) => table.find(&values.group_keys()),
            Self::Dense { least, ref groups } => find_ints(&values.columns[0], least, |place| {
                usize::try_from(place).ok().and_then(|place| groups.get(place)).copied().unwrap_or(NO_GROUP)
            }),
            Self::Sparse { least, ref present, ref groups } => {
                find_ints(&values.columns[0], least, |place| {
                    present.rank(place).map_or(NO_GROUP, |rank| groups[rank])
                })
            }
            Self::Counting { least, count } => {
                find_ints(
                    &values.columns[0],
                    least,
                    |place| if place < count { place as u32 } else { NO_GROUP },
                )
            }
        }
    }
}

/// Numbers `places`, all below `len`, by first appearance. Gives the number at each place, and that of each row.
fn number_places(places: impl Iterator<Item = usize>, len: usize) -> (Vec<u32>, Vec<u32>) {
    const AHEAD: usize = 32;
    let (mut groups, mut count) = (vec![NO_GROUP; len], 0);
    // Each holds a row's place until it gets the row's number.
    let mut numbers = Vec::from_iter(places.map(|place| place as u32));
    for row in 0..numbers.len() {
        numbers.get(row + AHEAD).inspect(|&&ahead| prefetch(&groups[ahead as usize]));
        let group = &mut groups[numbers[row] as usize];
        if *group == NO_GROUP {
            (*group, count) = (count, count + 1);
        }
        numbers[row] = *group;
    }
    (groups, numbers)
}

/// `group_at` is given how far a key is above `least`, which wraps for one below it.
fn find_ints(keys: &Column, least: i64, group_at: impl Fn(u64) -> u32) -> Vec<u32> {
    let find = |key: i64| group_at(key.wrapping_sub(least) as u64);
    match keys {
        Column { data: Data::Int(keys), nulls: None } => keys.iter().map(|&key| find(key)).collect(),
        other => (0..other.len()).map(|row| exact_int(other.cell(row)).map_or(NO_GROUP, find)).collect(),
    }
}

fn exact_int(cell: Cell<'_>) -> Option<i64> {
    match cell {
        Cell::Int(value) => Some(value),
        Cell::Float(value) if value.fract() == 0.0 => i64::try_from(value as i128).ok(),
        Cell::Numeral(digits) => clinker_plan::conversion::Conversion::to(Type::Int)
            .number(digits)
            .ok()
            .and_then(|int| exact_int((&int).into())),
        Cell::Decimal(value) if value.is_integer() => value.trunc().small_mantissa(),
        _ => None,
    }
}

impl Probe<'_> {
    /// The first match of each row, or `NO_ROW`.
    pub fn firsts(mut self) -> Vec<u32> {
        const { assert!(NO_GROUP == NO_ROW) };
        if self.index.is_unique() {
            return self.groups;
        }
        let len = self.groups.len();
        let first = |position| {
            self.seek(position);
            self.next().unwrap_or(NO_ROW)
        };
        (0..len).map(first).collect()
    }

    /// Turns to the row at `position` of the values that were probed with.
    #[inline]
    pub fn seek(&mut self, position: usize) {
        let starts = &self.index.starts;
        self.rest = match self.groups[position] {
            NO_GROUP => 0..0,
            row if starts.is_empty() => row..row + 1,
            group => starts[group as usize]..starts[group as usize + 1],
        };
        match &mut self.ranges {
            RangeProbe::None => {}
            RangeProbe::Ladder(ladder, keys) => self.rest = ladder.matches(self.rest.clone(), keys, position),
            RangeProbe::Tree(search) => search.seek(position, self.rest.clone()),
        }
    }
}

impl Iterator for Probe<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        match &mut self.ranges {
            RangeProbe::Tree(search) => search.next(),
            _ => self.rest.next().map(|at| self.index.rows.get(at as usize).copied().unwrap_or(at)),
        }
    }
}
