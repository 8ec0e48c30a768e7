//! Session windows. A session is known only when all the rows of its key are, so they are sorted first.
//!
//! A late row is older than the watermark and cannot move it. The watermark that each row meets is therefore noted
//! on arrival, before any row is known to be late.

use std::sync::Arc;

use chrono::{NaiveDateTime, TimeDelta};
use clinker_columns::batch::{Batch, Carried, Column, Data, column_of_numbers, numbers};
use clinker_columns::error::Result;
use clinker_plan::schema::SortKey;
use clinker_plan::{Cell, Schema, Slot, Value};

use super::partials::Rows;
use super::time::{Watermarks, late, time};
use crate::eval::Report;
use crate::grouping::{Partitions, Stretch, ascending};
use crate::run::Run;
use crate::scheduler::{Feed, Flow};

/// A held row has the input's columns, then these, then the calls' arguments.
const TIME: usize = 0;
const HORIZON: usize = 1;
const ORDINAL: usize = 2;
const ARGUMENTS: usize = 3;

/// Divides the rows of each key into session windows.
pub struct Sessions<'r> {
    clock: Watermarks<'r>,
    gap: TimeDelta,
    keys: Vec<Slot>,
    width: usize,
    /// Whether a dead letter would show a row's other columns.
    keeps_records: bool,
    /// Latest first, so that a session's end comes before its other rows.
    partitions: Partitions,
}

impl<'r> Sessions<'r> {
    pub fn new(run: &'r Run<'r>, clock: Watermarks<'r>, gap: u64, keys: &[Slot], input: &Schema) -> Self {
        let width = input.fields.len();
        let latest_first = SortKey { descending: true, ..ascending(Slot((width + TIME) as u32)) };
        Self {
            clock,
            gap: TimeDelta::milliseconds(gap as i64),
            keys: keys.to_vec(),
            width,
            keeps_records: run.needs_failed_records(input),
            partitions: Partitions::new(&run.memory, keys, &[latest_first]),
        }
    }

    pub fn push(&self, rows: Rows<'_>, flow: &mut Flow<'_>) -> Result<()> {
        let times = self.clock.times(rows.batch, &rows.rows);
        let mut clock = self.clock.read(flow)?;
        let horizons = rows.rows.iter().zip(&times).map(|(&row, &time)| {
            let horizon = clock.horizon().filter(|&horizon| horizon > time);
            clock.advance(rows.batch, row, time);
            horizon.map_or(Cell::Null, Cell::DateTime)
        });
        let horizons: Column = horizons.collect();
        drop(clock);
        flow.end_turn();

        let mut held = rows.batch.clone();
        if !self.keeps_records {
            let nulls = Arc::new(Column::constant(Value::Null, held.len()));
            held.columns.fill(nulls);
            self.keys.iter().for_each(|&key| held.columns[key.index()] = rows.batch.column(key).clone());
            held.carried = Carried::default();
        }
        let mut held = held.keep(&rows.rows);
        let own = [Data::DateTime(times).into(), horizons, column_of_numbers(rows.ordinals.into_iter())];
        held.columns.extend(own.map(Arc::new).into_iter().chain(rows.arguments));
        self.partitions.push(&held, flow)
    }

    /// A pass that gives `add` the rows that are on time, with their session's last time as a further key. It also
    /// gets the late rows of the same batch, and the ordinals of all.
    pub fn feed<'a>(
        &'a self,
        add: impl Fn(Rows<'_>, Report, &[u64], &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Result<Feed<'a>> {
        self.partitions.feed(move |stretch: &Stretch, flow: &mut Flow<'_>| {
            let mut session = None;
            for piece in stretch.pieces() {
                let piece = piece?;
                let (lasts, late) = self.divide(&piece.batch, &piece.groups, &mut session);
                let ordinals = numbers(&piece.batch.columns[self.width + ORDINAL]);
                let mut on_time: Vec<u32> =
                    (0..lasts.len() as u32).filter(|&row| !late.has_failed(row)).collect();
                on_time.sort_unstable_by_key(|&row| ordinals[row as usize]);
                let keys = self.keys.iter().map(|&key| piece.batch.column(key).clone());
                let all = Rows {
                    batch: &piece.batch,
                    rows: (0..lasts.len() as u32).collect(),
                    ordinals: ordinals.clone(),
                    identity: keys.chain([Arc::new(Data::DateTime(lasts).into())]).collect(),
                    arguments: piece.batch.columns[self.width + ARGUMENTS..].to_vec(),
                    lanes: None,
                };
                add(all.take(&on_time), late, &ordinals, flow)?;
            }
            Ok(())
        })
    }

    /// The last time of each row's session, and the rows that are late.
    fn divide(
        &self,
        batch: &Batch,
        groups: &[u32],
        session: &mut Option<Session>,
    ) -> (Vec<NaiveDateTime>, Report) {
        let (times, horizons) = (&batch.columns[self.width + TIME], &batch.columns[self.width + HORIZON]);
        let mut report = Report::default();
        let last = |(row, &group): (usize, &u32)| {
            let first = time(times, row).expect("an event time is never null");
            let goes_on = |open: &Session| open.group == group && open.first - first <= self.gap;
            let last = session.take().filter(goes_on).map_or(first, |open| open.last);
            *session = Some(Session { group, first, last });
            if let Some(horizon) = time(horizons, row).filter(|&horizon| horizon - last >= self.gap) {
                report.fail(row as u32, late(first, horizon));
            }
            last
        };
        (groups.iter().enumerate().map(last).collect(), report)
    }
}

/// The part of a session that has been seen so far.
struct Session {
    group: u32,
    first: NaiveDateTime,
    last: NaiveDateTime,
}
