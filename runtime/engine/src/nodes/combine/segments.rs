//! A side on disk, in segments that each fit in memory, and the choice of segments for a row.
//!
//! Segments are cut from the side in the order of its group keys. Most keys have all their rows in one, which a search
//! of the fences finds. A key that has rows in several makes an *edge* in each. The rows of an edge are summed up as one
//! that matches whatever any of them might, and an [`Index`] over these tells which segments are worth a visit.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, numbers};
use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, SpooledBatch};
use clinker_plan::Value;
use clinker_plan::combine::JoinPredicate;
use clinker_plan::expr::BinaryOp;
use clinker_semantics::order::compare;

use super::FEW_MATCHES;
use super::index::{Index, LinkValues};
use super::ranges::prefers_least;
use super::side::{BuildTable, link_values, ordinal_slot};

/// A spilled build side, and an index of which segments may match a row.
pub struct Segments {
    stored: Vec<SpooledBatch>,
    fences: Vec<Vec<u8>>,
    /// The ordinal of each edge's earliest row, ascending, and its segment.
    edges: Vec<(u64, u32)>,
    /// Of their loosest values and of their earliest rows, if there are any.
    indexes: Option<[Index; 2]>,
    rows: usize,
    /// Whether more than a few rows have one key.
    pub has_common_key: bool,
}

/// What is kept in memory of the segments so far.
#[derive(Default)]
pub struct Outline {
    /// For each, the shortest start of its first key that is greater than any other key before it.
    fences: Vec<Vec<u8>>,
    edges: Vec<(u32, Edge)>,
    /// The last key, and its edge unless that is among `edges` already.
    open: Option<(Vec<u8>, Option<Edge>)>,
    rows: usize,
    has_common_key: bool,
}

/// Which of the segments that may have a match for a row it visits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The earliest that may have a row with which its links hold, until this many certainly do.
    Leading(usize),
    /// Those whose rows of its key start at this ordinal or later.
    From(u64),
}

/// How one segment starts and ends.
pub struct SegmentSummary {
    /// Its first group key and its last.
    keys: [Vec<u8>; 2],
    first: Edge,
    /// `None` if it has only one key.
    last: Option<Edge>,
    rows: usize,
    has_common_key: bool,
}

/// The rows of a segment that have its first group key, or its last.
struct Edge {
    /// The ordinal and the link values of the earliest.
    ordinal: u64,
    earliest: Vec<Value>,
    /// For each link, the value with which it holds most easily.
    loosest: Vec<Value>,
}

impl SegmentSummary {
    /// Returns the rows of `sorted` in the order of their ordinals too, as a table has them.
    pub fn of(sorted: &Batch, links: &[JoinPredicate]) -> (Self, Batch) {
        let (values, ordinals) = (link_values(sorted, links), numbers(sorted.column(ordinal_slot(sorted))));
        let keys = values.group_keys();
        let runs = keys.runs();
        let edge = |run: &[usize]| {
            let rows = run[0]..run[1];
            let earliest = rows.clone().min_by_key(|&row| ordinals[row]).unwrap_or(run[0]);
            let loosest = links.iter().zip(values.columns).map(|(link, column)| {
                let (cells, order) =
                    (rows.clone().map(|row| column.cell(row)), |a: &_, b: &_| compare(*a, *b));
                Value::from(match link.op {
                    BinaryOp::Equal => Some(column.cell(earliest)),
                    op if prefers_least(op) => cells.min_by(order),
                    _ => cells.max_by(order),
                })
            });
            Edge {
                ordinal: ordinals[earliest],
                earliest: values.columns.iter().map(|column| column.value(earliest)).collect(),
                loosest: loosest.collect(),
            }
        };
        let mut all = runs.windows(2);
        let summary = Self {
            keys: [0, sorted.len() - 1].map(|row| keys.get(row).to_vec()),
            first: all.next().map(edge).expect("a segment has a row"),
            last: all.next_back().map(edge),
            rows: sorted.len(),
            has_common_key: runs.windows(2).any(|run| run[1] - run[0] > FEW_MATCHES),
        };
        let mut rows: Vec<u32> = (0..sorted.len() as u32).collect();
        rows.sort_by_key(|&row| ordinals[row as usize]);
        (summary, sorted.take(&rows))
    }
}

impl Outline {
    pub fn is_empty(&self) -> bool {
        self.fences.is_empty()
    }

    /// Adds the next segment.
    pub fn push(&mut self, next: SegmentSummary) {
        let SegmentSummary { keys: [first_key, last_key], first, last, rows, has_common_key } = next;
        let (segment, mut first, mut fence) = (self.fences.len() as u32, Some(first), 0);
        if let Some((key, edge)) = self.open.take() {
            fence = 1 + key.iter().zip(&first_key).take_while(|(a, b)| a == b).count();
            if key == first_key {
                self.edges.extend(edge.map(|edge| (segment - 1, edge)));
                self.edges.extend(first.take().map(|edge| (segment, edge)));
                self.has_common_key |= last.is_none();
            }
        }
        self.fences.push(first_key[..fence.min(first_key.len())].to_vec());
        self.open = Some((last_key, last.or(first)));
        self.rows += rows;
        self.has_common_key |= has_common_key;
    }
}

impl Segments {
    /// `spool` has a batch for each segment of `outline`, in the same order.
    pub fn new(outline: Outline, spool: &Spool, links: &[JoinPredicate]) -> Self {
        let Outline { fences, mut edges, rows, has_common_key, .. } = outline;
        edges.sort_unstable_by_key(|(_, edge)| edge.ordinal);
        let index = |values: fn(&Edge) -> &[Value]| {
            let column =
                |link: usize| edges.iter().map(|(_, edge)| values(edge)[link].clone()).collect::<Column>();
            let columns: Vec<_> = (0..links.len()).map(column).map(Arc::new).collect();
            Index::new(LinkValues { links, columns: &columns })
        };
        Self {
            stored: spool.drain(),
            fences,
            rows,
            has_common_key,
            indexes: (!edges.is_empty()).then(|| [index(|edge| &edge.loosest), index(|edge| &edge.earliest)]),
            edges: edges.iter().map(|(segment, edge)| (edge.ordinal, *segment)).collect(),
        }
    }

    /// How many segments a key needs to have about so many `matches`. Its first may have only one.
    pub fn count_for(&self, matches: usize) -> usize {
        2 + matches / (self.rows / self.fences.len()).max(1)
    }

    pub fn load(&self, segment: usize, links: &[JoinPredicate]) -> Result<BuildTable> {
        Ok(BuildTable::new(self.stored[segment].read()?, links))
    }

    /// Calls `visit` with each position of `values` and each segment within its `reach`; with one segment at least, so
    /// that a miss is noticed. If later segments are left out, the last call has the ordinal at which they start.
    pub fn choose(
        &self,
        values: LinkValues<'_>,
        reach: impl Fn(usize) -> Reach,
        mut visit: impl FnMut(usize, u32, Option<u64>) -> Result<()>,
    ) -> Result<()> {
        let keys = values.group_keys();
        let by_key =
            |position| self.fences.partition_point(|fence| **fence <= *keys.get(position)) as u32 - 1;
        let Some([loosest, earliest]) = &self.indexes else {
            return (0..values.len()).try_for_each(|position| visit(position, by_key(position), None));
        };
        let (mut possible, mut certain) = (loosest.probe(values), earliest.probe(values));
        for position in 0..values.len() {
            let (first, last) = match reach(position) {
                Reach::From(first) => (first, None),
                // No edge that begins later than one whose first row matches can have an earlier match.
                Reach::Leading(count) => {
                    certain.seek(position);
                    (0, certain.nth(count - 1).map(|edge| self.edges[edge as usize].0))
                }
            };
            possible.seek(position);
            let edges = possible.by_ref().map(|edge| self.edges[edge as usize]);
            let mut edges = edges.skip_while(|&(ordinal, _)| ordinal < first).peekable();
            if edges.peek().is_none() {
                visit(position, by_key(position), None)?;
            }
            while let Some((ordinal, segment)) = edges.next() {
                if Some(ordinal) == last {
                    visit(position, segment, edges.peek().map(|&(rest, _)| rest))?;
                    break;
                }
                visit(position, segment, None)?;
            }
        }
        Ok(())
    }
}
