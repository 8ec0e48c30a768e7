//! Event time: the watermark, and the tumbling and hopping windows that a row joins.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use chrono::{NaiveDateTime, TimeDelta};
use clinker_columns::batch::{Batch, Column, Data};
use clinker_columns::cancel::Cancellation;
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_plan::errors::Category;
use clinker_plan::operators::TimeWindow;
use clinker_plan::{Cell, Node, NodeId, NodeKind};
use clinker_semantics::fault::Fault;

use super::partials::Rows;
use crate::eval::Report;
use crate::run::Run;
use crate::scheduler::Flow;

/// A row may join very many windows, so this many pairs of the two are made at a time.
const EXPANDED_ROWS: usize = 8192;

/// Tracks the watermark of each source that feeds a time window.
pub struct Watermarks<'r> {
    run: &'r Run<'r>,
    window: &'r TimeWindow,
    sources: Mutex<Vec<Progress>>,
}

struct Progress {
    source: NodeId,
    /// The source's delay, and the node's allowed lateness.
    grace: TimeDelta,
    /// The source's watermark, less the allowed lateness.
    horizon: Option<NaiveDateTime>,
}

/// The watermarks, locked for one block's turn.
pub struct WatermarkGuard<'c> {
    run: &'c Run<'c>,
    sources: MutexGuard<'c, Vec<Progress>>,
}

impl<'r> Watermarks<'r> {
    pub fn new(run: &'r Run<'r>, node: &Node, window: &'r TimeWindow) -> Self {
        let progress = |source: NodeId| {
            let NodeKind::Source(config) = &run.plan.node(source).kind else { return None };
            let grace = TimeDelta::milliseconds((config.watermark?.delay + window.allowed_lateness) as i64);
            Some(Progress { source, grace, horizon: None })
        };
        let sources = run.plan.record_origins(node, |_| false).into_iter().filter_map(progress);
        Self { run, window, sources: Mutex::new(sources.collect()) }
    }

    pub fn times(&self, batch: &Batch, rows: &[u32]) -> Vec<NaiveDateTime> {
        let column = batch.column(self.window.event_time);
        rows.iter().map(|&row| time(column, row as usize).expect("an event time is never null")).collect()
    }

    pub fn read(&self, flow: &mut Flow<'_>) -> Result<WatermarkGuard<'_>> {
        flow.wait_turn()?;
        Ok(WatermarkGuard { run: self.run, sources: lock(&self.sources) })
    }
}

impl WatermarkGuard<'_> {
    /// A window that ends at this time or earlier is closed.
    pub fn horizon(&self) -> Option<NaiveDateTime> {
        self.sources.iter().map(|progress| progress.horizon).min().flatten()
    }

    /// Notes that a row of `batch` has been placed in a window.
    pub fn advance(&mut self, batch: &Batch, row: u32, time: NaiveDateTime) {
        let source = self.run.inputs.file(batch.origins.get(row as usize).file).source;
        if let Some(own) = self.sources.iter_mut().find(|progress| progress.source == source) {
            own.horizon =
                own.horizon.max(Some(time.checked_sub_signed(own.grace).unwrap_or(NaiveDateTime::MIN)));
        }
    }
}

pub fn time(column: &Column, row: usize) -> Option<NaiveDateTime> {
    if let Cell::DateTime(time) = column.cell(row) { Some(time) } else { None }
}

pub fn late(time: NaiveDateTime, horizon: NaiveDateTime) -> Box<Fault> {
    let mut fault = Fault::new(format!(
        "the record's event time is {time}, but the windows that end by {horizon} were closed when it arrived; \
         to wait longer, raise `allowed_lateness`"
    ));
    fault.category = Category::LateRecord;
    fault
}

/// Window `k` starts at `k * slide` milliseconds after 1970 began.
pub struct Hops {
    size: i64,
    slide: i64,
}

impl Hops {
    pub fn new(size: u64, slide: u64) -> Self {
        Self { size: size as i64, slide: slide as i64 }
    }

    /// Fails if one row would join more windows than memory could even list.
    pub fn check_size(&self, run: &Run<'_>, node: &Node) -> Result<()> {
        let count = (self.size / self.slide) as u64;
        if count <= (run.memory.largest_whole() / size_of::<Range<i64>>()) as u64 {
            return Ok(());
        }
        let what = format!("aggregate `{}`: the {count} windows that each record joins", node.name);
        Err(run.memory.refusal(what, "give `hopping` a longer `slide` or a shorter `size`"))
    }

    /// The open windows of each row. One that has only closed ones is late.
    pub fn place(
        &self,
        clock: &Watermarks<'_>,
        rows: &Rows<'_>,
        report: &mut Report,
        flow: &mut Flow<'_>,
    ) -> Result<Vec<Range<i64>>> {
        let times = clock.times(rows.batch, &rows.rows);
        let holding = |&time: &NaiveDateTime| self.first_after(time)..millis(time).div_euclid(self.slide) + 1;
        let mut windows: Vec<_> = times.iter().map(holding).collect();
        let mut clock = clock.read(flow)?;
        for ((windows, time), &row) in windows.iter_mut().zip(times).zip(&rows.rows) {
            if let Some(horizon) = clock.horizon().filter(|&horizon| horizon > time && !windows.is_empty()) {
                windows.start = self.first_after(horizon);
                if windows.is_empty() {
                    report.fail(row, late(time, horizon));
                }
            }
            if !windows.is_empty() {
                clock.advance(rows.batch, row, time);
            }
        }
        drop(clock);
        flow.end_turn();
        Ok(windows)
    }

    /// The first window that ends after `time`.
    fn first_after(&self, time: NaiveDateTime) -> i64 {
        (millis(time) - self.size).div_euclid(self.slide) + 1
    }

    /// Gives `add` each row once for each of its windows, with the window's number as a further key.
    pub fn expand(
        &self,
        rows: &Rows<'_>,
        windows: &[Range<i64>],
        cancellation: &Cancellation,
        mut add: impl FnMut(&Rows<'_>) -> Result<()>,
    ) -> Result<()> {
        let pairs =
            windows.iter().zip(0u32..).flat_map(|(windows, at)| windows.clone().map(move |k| (at, k)));
        let mut pairs = pairs.peekable();
        while pairs.peek().is_some() {
            cancellation.check()?;
            let (positions, numbers): (Vec<u32>, Vec<i64>) = pairs.by_ref().take(EXPANDED_ROWS).unzip();
            let mut expanded = rows.take(&positions);
            expanded.identity.push(Arc::new(Data::Int(numbers).into()));
            add(&expanded)?;
        }
        Ok(())
    }
}

/// Rounded down, which keeps its side of every window's bounds.
fn millis(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_millis()
}
