//! Answers one range link by binary search, where the rows of each group already run from the value with which the link
//! is hardest to satisfy to the easiest. The matches of a row are then the end of its group.
//!
//! That is so in an as-of join, whose `order_by` puts the latest first, and in a table of ascending thresholds.

use std::cmp::Ordering;
use std::ops::Range;

use clinker_plan::expr::BinaryOp;

use super::index::LinkValues;
use super::ranges::prefers_least;
use crate::grouping::Keys;

/// The values of the one range link, in the order of an index's rows.
pub struct Ladder {
    op: BinaryOp,
    keys: Keys,
    /// The [head](Keys::head) of each key.
    heads: Vec<u128>,
}

impl Ladder {
    /// `rows` lists each group's rows, and `starts` says where each group begins. `None` unless they are in that order.
    pub fn new(values: LinkValues<'_>, rows: &[u32], starts: &[u32]) -> Option<Self> {
        let [(op, column)] = values.ranges().collect::<Vec<_>>()[..] else { return None };
        let keys = Keys::new(&[&column.take(rows)], rows.len());
        let wrong_way = if prefers_least(op) { Ordering::Less } else { Ordering::Greater };
        let mut steps = starts.windows(2).flat_map(|group| group[0] as usize + 1..group[1] as usize);
        let is_ordered = steps.all(|at| keys.get(at - 1).cmp(keys.get(at)) != wrong_way);
        is_ordered.then(|| Self { op, heads: (0..rows.len()).map(|at| keys.head(at)).collect(), keys })
    }

    /// The keys to search with, for the values on the link's other side.
    pub fn keys_of(values: LinkValues<'_>) -> Keys {
        Keys::new(&values.ranges().map(|(_, column)| &**column).collect::<Vec<_>>(), values.len())
    }

    /// The positions in `group` at which the link holds with the key of `row` on its other side.
    #[inline]
    pub fn matches(&self, group: Range<u32>, keys: &Keys, row: usize) -> Range<u32> {
        let (head, key) = (keys.head(row), keys.get(row));
        let holds = |at: usize| {
            let order = self.heads[at].cmp(&head).then_with(|| self.keys.get(at).cmp(key));
            match self.op {
                BinaryOp::Less => order.is_lt(),
                BinaryOp::LessOrEqual => order.is_le(),
                BinaryOp::Greater => order.is_gt(),
                _ => order.is_ge(),
            }
        };
        let (mut low, mut high) = (group.start, group.end);
        while low < high {
            let middle = low + (high - low) / 2;
            (low, high) = if holds(middle as usize) { (low, middle) } else { (middle + 1, high) };
        }
        low..group.end
    }
}
