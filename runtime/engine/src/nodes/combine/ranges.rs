//! Answers the links `<`, `<=`, `>` and `>=`, any number at once.
//!
//! Each row's value for a link is replaced by its *rank*, counted from the end at which the link is easiest to
//! satisfy, so that every link reads "the rank is below a bound". The rows of a group form a k-d tree over these
//! ranks in which each node is the earliest row of its subtree. Visiting nodes earliest first gives the matches
//! in the table's order, and a search that wants only the first stops there.
//!
//! A tree does poorly in many dimensions. So where two of three or more links bound one value from both sides, and
//! leave few rows between them, those rows are tested one by one instead.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use clinker_plan::expr::BinaryOp;

use super::index::LinkValues;
use crate::grouping::{Keys, inverse};

/// A subtree is a range of positions: its root, then its two halves.
pub struct RangeTree {
    scales: Vec<Scale>,
    rows: Vec<u32>,
    /// For each position: the rank of its row on each scale, then the least of each in its subtree.
    ranks: Vec<u32>,
    /// The pairs of scales that order the rows alike, of which the first prefers the least and the second the greatest.
    bands: Vec<[usize; 2]>,
    /// The position of each row, if there are bands.
    positions: Vec<u32>,
}

/// The values of one link, in ascending order.
struct Scale {
    op: BinaryOp,
    keys: Keys,
    /// The first bytes of each key, which mostly settle a comparison, and its row.
    sorted: Vec<(u64, u32)>,
}

/// One search of a [`RangeTree`], which gives its matches in the table's order.
pub struct Search<'a> {
    tree: &'a RangeTree,
    keys: Vec<Keys>,
    bounds: Vec<u32>,
    /// The subtrees that may still have a match: the root's row, and the range.
    open: BinaryHeap<Reverse<(u32, u32, u32)>>,
    /// The matches that a band has given, the last first.
    listed: Vec<u32>,
}

impl RangeTree {
    /// `rows` lists each group's rows, and `starts` says where each group begins.
    pub fn new(values: LinkValues<'_>, rows: Vec<u32>, starts: &[u32]) -> Self {
        let scales: Vec<_> =
            values.ranges().map(|(op, column)| Scale::new(op, Keys::new(&[column], rows.len()))).collect();
        let by_row: Vec<Vec<u32>> = scales.iter().map(Scale::ranks).collect();
        let (ranks, bands) = (vec![0; rows.len() * scales.len() * 2], bands(&scales));
        let mut tree = Self { ranks, scales, rows, bands, positions: Vec::new() };
        starts.windows(2).for_each(|group| tree.arrange(group[0]..group[1], 0, &by_row));
        if !tree.bands.is_empty() {
            tree.positions = inverse(&tree.rows);
        }
        tree
    }

    fn arrange(&mut self, subtree: Range<u32>, depth: usize, by_row: &[Vec<u32>]) {
        let (root, width) = (subtree.start as usize, by_row.len());
        let rows = &mut self.rows[root..subtree.end as usize];
        let Some(earliest) = (0..rows.len()).min_by_key(|&at| rows[at]) else { return };
        rows.swap(0, earliest);
        let (row, halves) = (rows[0] as usize, halves(subtree));
        if rows.len() > 2 {
            rows[1..].select_nth_unstable_by_key(halves[0].len(), |&row| by_row[depth % width][row as usize]);
        }
        halves.iter().for_each(|half| self.arrange(half.clone(), depth + 1, by_row));
        for (scale, ranks) in by_row.iter().enumerate() {
            let below =
                halves.iter().filter(|half| !half.is_empty()).map(|half| self.at(half.start).1[scale]);
            self.ranks[(root * 2 + 1) * width + scale] = below.fold(ranks[row], u32::min);
            self.ranks[root * 2 * width + scale] = ranks[row];
        }
    }

    /// The ranks of the row at `position`, and the least ones of its subtree.
    #[inline]
    fn at(&self, position: u32) -> (&[u32], &[u32]) {
        let width = self.scales.len();
        self.ranks[position as usize * 2 * width..][..2 * width].split_at(width)
    }

    pub fn search(&self, values: LinkValues<'_>) -> Search<'_> {
        let keys = values.ranges().map(|(_, column)| Keys::new(&[column], column.len())).collect();
        Search { tree: self, keys, bounds: Vec::new(), open: BinaryHeap::new(), listed: Vec::new() }
    }
}

fn bands(scales: &[Scale]) -> Vec<[usize; 2]> {
    let of_kind = |least| {
        (0..scales.len()).filter(move |&at| scales.len() > 2 && prefers_least(scales[at].op) == least)
    };
    let rows = |scale: usize| scales[scale].sorted.iter().map(|&(_, row)| row);
    let pairs = of_kind(true).flat_map(|upper| of_kind(false).map(move |lower| [upper, lower]));
    pairs.filter(|&[upper, lower]| rows(upper).eq(rows(lower))).collect()
}

fn halves(Range { start, end }: Range<u32>) -> [Range<u32>; 2] {
    let middle = start + 1 + (end - start - 1) / 2;
    [start + 1..middle, middle..end]
}

impl Scale {
    fn new(op: BinaryOp, keys: Keys) -> Self {
        let mut sorted: Vec<_> = (0..keys.count()).map(|row| (head(keys.get(row)), row as u32)).collect();
        sorted.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| keys.get(a.1 as usize).cmp(keys.get(b.1 as usize))).then(a.1.cmp(&b.1))
        });
        Self { op, keys, sorted }
    }

    fn ranks(&self) -> Vec<u32> {
        let (mut ranks, count) = (vec![0; self.sorted.len()], self.sorted.len() as u32);
        for (place, &(_, row)) in (0..).zip(&self.sorted) {
            ranks[row as usize] = if prefers_least(self.op) { place } else { count - 1 - place };
        }
        ranks
    }

    /// How many rows the link holds for, with `key` on its other side.
    fn bound(&self, key: &[u8]) -> u32 {
        let (first, counts_equal) = (head(key), matches!(self.op, BinaryOp::LessOrEqual | BinaryOp::Greater));
        let below = self.sorted.partition_point(|&(own, row)| {
            let order = own.cmp(&first).then_with(|| self.keys.get(row as usize).cmp(key));
            order.is_lt() || (counts_equal && order.is_eq())
        });
        (if prefers_least(self.op) { below } else { self.sorted.len() - below }) as u32
    }
}

/// Whether a link is the likelier to hold, the less the added row's value is.
pub fn prefers_least(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::Less | BinaryOp::LessOrEqual)
}

fn head(key: &[u8]) -> u64 {
    key.iter().zip((0..8).rev()).fold(0, |head, (&byte, place)| head | u64::from(byte) << (8 * place))
}

impl Search<'_> {
    /// Turns to the row at `position` of the values searched for, and to the tree of its group.
    pub fn seek(&mut self, position: usize, group: Range<u32>) {
        self.open.clear();
        self.listed.clear();
        if !group.is_empty() {
            let scales = self.tree.scales.iter().zip(&self.keys);
            self.bounds.clear();
            self.bounds.extend(scales.map(|(scale, keys)| scale.bound(keys.get(position))));
            if !self.list_band(&group) {
                self.visit(group);
            }
        }
    }

    /// Lists the matches in the narrowest band, if that has fewer rows than the tree would look at.
    fn list_band(&mut self, group: &Range<u32>) -> bool {
        let (tree, mut listed) = (self.tree, std::mem::take(&mut self.listed));
        let between = |&[upper, lower]: &[usize; 2]| {
            let (sorted, end) = (&tree.scales[upper].sorted, self.bounds[upper] as usize);
            &sorted[(sorted.len() - self.bounds[lower] as usize).min(end)..end]
        };
        let narrowest = tree.bands.iter().map(between).min_by_key(|band| band.len());
        let band = narrowest.filter(|band| band.len() <= 2 * group.len().isqrt());
        let is_match = |&row: &u32| {
            let position = tree.positions[row as usize];
            group.contains(&position) && self.admits(tree.at(position).0)
        };
        listed.extend(band.into_iter().flatten().map(|&(_, row)| row).filter(is_match));
        listed.sort_unstable_by_key(|&row| Reverse(row));
        self.listed = listed;
        band.is_some()
    }

    #[inline]
    fn visit(&mut self, subtree: Range<u32>) {
        if !subtree.is_empty() && self.admits(self.tree.at(subtree.start).1) {
            self.open.push(Reverse((self.tree.rows[subtree.start as usize], subtree.start, subtree.end)));
        }
    }

    #[inline]
    fn admits(&self, ranks: &[u32]) -> bool {
        ranks.iter().zip(&self.bounds).all(|(rank, bound)| rank < bound)
    }
}

impl Iterator for Search<'_> {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        loop {
            let Some(Reverse((row, start, end))) = self.open.pop() else { return self.listed.pop() };
            halves(start..end).into_iter().for_each(|half| self.visit(half));
            if self.admits(self.tree.at(start).0) {
                return Some(row);
            }
        }
    }
}
