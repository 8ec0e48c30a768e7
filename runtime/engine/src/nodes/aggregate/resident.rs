//! Adds up the parts of each group where they lie, when no table has overflowed.
//!
//! A table's groups ascend by the ordinal of their first row, so a span of ordinals is a slice of each table. A block
//! takes a span, and finishes the groups that no other table had met earlier. It only reads the tables.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::error::Result;

use super::table::{First, GroupTable, Groups};
use crate::grouping::{Calls, KeyTable, Keys, Totals};
use crate::scheduler::{Feed, Flow, Job};

/// The most groups that a span takes from one table, or the most lanes if a group has several.
const SPAN_GROUPS: usize = 1024;

/// Merges the workers' tables in memory.
pub struct Resident<'r> {
    pub calls: Calls<'r>,
    pub width: usize,
    pub tables: Vec<GroupTable<'r>>,
}

/// Some groups of one table, and the number that each has in every table.
struct Numbers(Vec<Vec<u32>>);

impl<'r> Resident<'r> {
    /// A pass that gives every group to `finish`, in the order of their first rows.
    pub fn feed(
        self,
        finish: impl Fn(Groups<'_>, &mut Flow<'_>) -> Result<()> + Copy + Send + 'r,
    ) -> Feed<'r> {
        let mut starts = Vec::new();
        for table in &self.tables {
            let groups = (0..table.keys.count()).step_by(SPAN_GROUPS.div_ceil(self.calls.lanes));
            starts.extend(groups.map(|group| First::ordinal(table.first(group))));
        }
        starts.sort_unstable();
        let resident = Arc::new(self);
        Box::new((0..starts.len()).map(move |index| {
            let span = starts[index]..starts.get(index + 1).copied().unwrap_or(u64::MAX);
            let resident = resident.clone();
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                resident.groups(span).map_or(Ok(()), |groups| finish(groups, flow))
            }) as Job<'r>)
        }))
    }

    /// The groups whose first row is in `span`, if there are any.
    fn groups(&self, span: Range<u64>) -> Option<Groups<'_>> {
        let slices: Vec<_> = self
            .tables
            .iter()
            .map(|table| table.count_before(span.start)..table.count_before(span.end))
            .collect();
        let led: Vec<Numbers> = (0..self.tables.len()).map(|own| self.led_by(own, &slices)).collect();
        let mut order = Vec::new();
        for (own, (table, numbers)) in self.tables.iter().zip(&led).enumerate() {
            let ordinals = numbers.0[own].iter().map(|&group| First::ordinal(table.first(group as usize)));
            order.extend(ordinals.enumerate().map(|(at, ordinal)| (ordinal, own, at)));
        }
        // This merges the tables' runs.
        order.sort_by_key(|&(ordinal, ..)| ordinal);

        let mut totals = Totals::new(self.calls);
        totals.resize(order.len());
        for (index, table) in self.tables.iter().enumerate() {
            let numbers = order.iter().map(|&(_, own, at)| led[own].0[index][at]);
            let (groups, parts): (Vec<u32>, Vec<u32>) =
                (0..).zip(numbers).filter(|&(_, part)| part != KeyTable::ABSENT).unzip();
            totals.absorb(&groups, &table.totals, &parts);
        }
        let first = |&(_, own, at): &(_, usize, usize)| {
            First::read(self.tables[own].first(led[own].0[own][at] as usize))
        };
        (!order.is_empty()).then(|| Groups::new(self.width, totals, order.iter().map(first).collect()))
    }

    /// The groups in the slice of table `own` that it was the first to meet.
    fn led_by(&self, own: usize, slices: &[Range<usize>]) -> Numbers {
        let table = &self.tables[own];
        let mut numbers = vec![Vec::new(); self.tables.len()];
        numbers[own] = slices[own].clone().map(|group| group as u32).collect();
        for (index, other) in self.tables.iter().enumerate().filter(|&(index, _)| index != own) {
            let keys = Keys::of_bytes(numbers[own].iter().map(|&group| table.keys.key(group as usize)));
            numbers[index] = other.keys.find(&keys);
            let leads = |(&ours, &theirs): (&u32, &u32)| match theirs as usize {
                theirs if slices[index].contains(&theirs) => {
                    First::ordinal(table.first(ours as usize)) < First::ordinal(other.first(theirs))
                }
                // So is a group that is absent.
                theirs => theirs >= slices[index].end,
            };
            let kept: Vec<bool> = numbers[own].iter().zip(&numbers[index]).map(leads).collect();
            for found in &mut numbers {
                let mut kept = kept.iter();
                found.retain(|_| kept.next() == Some(&true));
            }
        }
        Numbers(numbers)
    }
}
