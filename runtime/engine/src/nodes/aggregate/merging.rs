//! Adds up the parts of each group, which a sort by key has made neighbours.

use std::iter;
use std::sync::Mutex;

use clinker_columns::error::Result;
use clinker_columns::memory::wire::Reader;
use clinker_columns::memory::{Chunks, Rows};
use clinker_columns::sync::lock;
use clinker_plan::Node;

use super::table::{First, Groups};
use crate::grouping::{Calls, Part, Totals, check_collected};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job};

/// Merges the sorted partial totals of an aggregate that has spilled.
pub struct Merger<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    calls: Calls<'r>,
    width: usize,
    open: Mutex<Option<Open<'r>>>,
}

/// The group with which the chunks so far have ended.
struct Open<'r> {
    key: Vec<u8>,
    first: Vec<u8>,
    totals: Totals<'r>,
}

impl<'r> Merger<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, calls: Calls<'r>, width: usize) -> Self {
        Self { run, node, calls, width, open: Mutex::default() }
    }

    pub fn feed<'a>(
        &'a self,
        chunks: Chunks,
        finish: impl Fn(Groups<'_>, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Feed<'a> {
        let chunks = chunks.map(move |chunk| {
            let chunk = chunk?;
            Ok(Box::new(move |flow: &mut Flow<'_>| self.merge(&chunk.load()?, flow, finish)) as Job<'a>)
        });
        let last = iter::once_with(move || {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                flow.wait_turn()?;
                let closed = lock(&self.open).take();
                self.close(closed, flow, finish)
            }) as Job<'a>)
        });
        Box::new(chunks.chain(last))
    }

    fn merge(
        &self,
        rows: &Rows,
        flow: &mut Flow<'_>,
        finish: impl Fn(Groups<'_>, &mut Flow<'_>) -> Result<()> + Copy,
    ) -> Result<()> {
        let rows: Vec<Part<'_>> = rows.iter().map(Part::read).collect();
        let mut groups = rows.chunk_by(|a, b| a.group() == b.group()).peekable();
        flow.wait_turn()?;
        let mut open = lock(&self.open);
        if let Some(open) = open.as_mut()
            && let Some(parts) = groups.next_if(|parts| parts[0].group() == open.key)
        {
            self.extend(open, parts)?;
        }
        let Some(parts) = groups.next_back() else { return Ok(()) };
        let mut last =
            Open { key: parts[0].group().to_vec(), first: Vec::new(), totals: Totals::new(self.calls) };
        last.totals.resize(1);
        self.extend(&mut last, parts)?;
        let closed = open.replace(last);
        drop(open);
        flow.end_turn();

        self.close(closed, flow, finish)?;
        let groups: Vec<_> = groups.collect();
        groups.chunks(self.calls.groups_at_once()).try_for_each(|some| finish(self.whole_groups(some)?, flow))
    }

    /// Each of `groups` is all the parts of one.
    fn whole_groups<'a>(&'a self, groups: &[&[Part<'a>]]) -> Result<Groups<'a>> {
        let mut totals = Totals::new(self.calls);
        totals.resize(groups.len());
        let mut firsts = Vec::with_capacity(groups.len());
        for (group, parts) in groups.iter().enumerate() {
            let before = totals.heap();
            firsts.push(First::read(
                absorb(&mut totals, group, parts).expect("a group starts with its totals"),
            ));
            check_collected(self.run, self.node, totals.heap().saturating_sub(before))?;
        }
        Ok(Groups::new(self.width, totals, firsts))
    }

    fn extend(&self, open: &mut Open<'_>, parts: &[Part<'_>]) -> Result<()> {
        if let Some(first) = absorb(&mut open.totals, 0, parts)
            && (open.first.is_empty() || First::ordinal(first) < First::ordinal(&open.first))
        {
            open.first = first.to_vec();
        }
        check_collected(self.run, self.node, open.totals.heap())
    }

    fn close(
        &self,
        open: Option<Open<'_>>,
        flow: &mut Flow<'_>,
        finish: impl Fn(Groups<'_>, &mut Flow<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(Open { first, totals, .. }) = open else { return Ok(()) };
        finish(Groups::new(self.width, totals, vec![First::read(&first)]), flow)
    }
}

/// Adds `parts` to `group`. Gives the earliest of their first rows, unless they are all spilled values.
fn absorb<'a>(totals: &mut Totals<'_>, group: usize, parts: &[Part<'a>]) -> Option<&'a [u8]> {
    let firsts = parts.iter().filter_map(|part| {
        if part.section != Part::TOTALS {
            totals.take_sorted(group, part);
            return None;
        }
        let mut input = Reader(part.payload);
        let first = input.bytes();
        totals.merge(group, &mut input);
        Some(first)
    });
    firsts.min_by_key(|first| First::ordinal(first))
}
