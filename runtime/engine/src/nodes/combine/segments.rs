//! A side on disk, in segments that each fit in memory, and the choice of segments for a row.
//!
//! Segments are cut from the side in the order of its group keys. A key that is not at the edge of a segment has
//! all its rows in that one. For each edge, the rows of its key are summed up as one row that matches whatever
//! any of them might, and an [`Index`] over these tells which segments are worth a visit.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, numbers};
use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, SpooledBatch};
use clinker_plan::Value;
use clinker_plan::combine::JoinPredicate;
use clinker_plan::expr::BinaryOp;
use clinker_semantics::order::compare;

use super::index::{Index, LinkValues};
use super::ranges::prefers_least;
use super::side::{BuildTable, link_values, ordinal_slot};

/// A spilled build side, and an index of which segments may match a row.
pub struct Segments {
    stored: Vec<SpooledBatch>,
    /// The last group key of each segment.
    fences: Vec<Vec<u8>>,
    /// The ordinal of each edge's earliest row, ascending, and its segment.
    edges: Vec<(u64, u32)>,
    loosest: Index,
    earliest: Index,
}

/// Which of the segments that may have a match for a row it visits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Those that may have the earliest row with which its links hold.
    Earliest,
    /// Those whose rows of its key start at this ordinal or later.
    From(u64),
}

/// What is kept in memory of one segment.
pub struct SegmentSummary {
    fence: Vec<u8>,
    edges: Vec<Edge>,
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
        let edges = all.next().into_iter().chain(all.next_back()).map(edge).collect();
        let mut rows: Vec<u32> = (0..sorted.len() as u32).collect();
        rows.sort_by_key(|&row| ordinals[row as usize]);
        (Self { fence: keys.get(sorted.len() - 1).to_vec(), edges }, sorted.take(&rows))
    }
}

impl Segments {
    /// `spool` has a batch for each outline, in the same order.
    pub fn new(outlines: Vec<SegmentSummary>, spool: &Spool, links: &[JoinPredicate]) -> Self {
        let (mut fences, mut edges) = (Vec::new(), Vec::new());
        for (segment, outline) in (0..).zip(outlines) {
            fences.push(outline.fence);
            edges.extend(outline.edges.into_iter().map(|edge| (segment, edge)));
        }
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
            loosest: index(|edge| &edge.loosest),
            earliest: index(|edge| &edge.earliest),
            edges: edges.iter().map(|(segment, edge)| (edge.ordinal, *segment)).collect(),
        }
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
        let (keys, mut possible, mut certain) =
            (values.group_keys(), self.loosest.probe(values), self.earliest.probe(values));
        for position in 0..values.len() {
            let (first, last) = match reach(position) {
                Reach::From(first) => (first, None),
                // No edge that begins later than one whose first row matches can have an earlier match.
                Reach::Earliest => {
                    certain.seek(position);
                    (0, certain.next().map(|edge| self.edges[edge as usize].0))
                }
            };
            possible.seek(position);
            let edges = possible.by_ref().map(|edge| self.edges[edge as usize]);
            let mut edges = edges.skip_while(|&(ordinal, _)| ordinal < first).peekable();
            if edges.peek().is_none() {
                let segment = self.fences.partition_point(|fence| **fence < *keys.get(position));
                visit(position, segment.min(self.fences.len() - 1) as u32, None)?;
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
