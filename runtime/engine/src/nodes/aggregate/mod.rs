//! An aggregate: one row for each group.
//!
//! Each worker totals its blocks in a `table` of its own (`partials`). If all fit, the parts of each group are added
//! up where they lie (`resident`). Otherwise the tables are emptied into a sort by key, which brings the parts together
//! (`merging`). Documents (`units`) and time windows (`time`, `sessions`) are further keys. A `pivot` is an aggregate too.
//! Where few rows share a group, the rows are held instead, and totalled by the hash of their keys (`many_groups`).

mod lateness;
mod many_groups;
mod merging;
mod partials;
mod pivot;
mod resident;
mod runs;
mod scope;
mod sessions;
mod table;
mod time;
pub(super) mod units;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use clinker_columns::batch::{
    Batch, Carried, Column, Fields, RowOrigin, RowOrigins, column_of_numbers, null_columns,
};
use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, put_ordered};
use clinker_columns::order::KeyEncoder;
use clinker_plan::analysis::barriers::Barrier;
use clinker_plan::errors::Category;
use clinker_plan::operators::{Aggregate, GroupScope, TimeShape};
use clinker_plan::{Name, Node, NodeId, Schema, Slot, hidden};
use clinker_semantics::fault::Fault;

use self::lateness::LatenessCheck;
use self::many_groups::HeldRows;
use self::partials::{Partials, Rows};
use self::pivot::{Lanes, UNLISTED};
use self::scope::ScopeCheck;
use self::sessions::Sessions;
use self::table::{First, Groups};
use self::time::{Hops, Watermarks};
use self::units::DocumentScopes;
use crate::dead_letters::{Failure, FailureKind};
use crate::eval::{Abort, Evaluated, LogLine, Report, SelectedColumn, Selection, batch_in_parts};
use crate::failures::{group_number, rejectable_file};
use crate::grouping::{Calls, Ordered, Ordinals, Passes, Rejections, Summarizer, canonical, screen_keys};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Stage, replay_to};

pub fn stage<'r>(
    run: &'r Run<'r>,
    id: NodeId,
    node: &'r Node,
    aggregate: &'r Aggregate,
) -> Box<dyn Stage + 'r> {
    let stage = AggregateStage::new(run, id, node, aggregate);
    match &run.failures {
        Some(failures) if matches!(failures.barrier(id, 0), Some(Barrier::TimeWindow(_))) => {
            Box::new(LatenessCheck::new(failures, stage))
        }
        _ => Box::new(stage),
    }
}

struct AggregateStage<'r> {
    run: &'r Run<'r>,
    id: NodeId,
    node: &'r Node,
    aggregate: &'r Aggregate,
    input: &'r Schema,
    keys: Vec<Slot>,
    stages: [Name; 2],
    summarizer: Summarizer<'r>,
    lanes: Option<Lanes<'r>>,
    /// The slots of the output that the summary fills.
    emitted: Vec<Slot>,
    division: Division<'r>,
    ordinals: Ordinals,
    partials: Partials<'r>,
    /// Present if the keys alone make a group, and no dead letter would show its first row.
    held: Option<HeldRows>,
    /// Made when the tables have given up their share of the memory.
    finished: OnceLock<Finished>,
    rejections: Rejections,
    passes: Passes,
    sent: AtomicU64,
    scope_check: Option<ScopeCheck>,
    /// Whether it only finds the late rows, and totals nothing.
    is_trial: bool,
}

/// The output rows, which wait until the failures have been reported.
enum Finished {
    InOrder(Spool),
    ToSort(Ordered),
}

/// What keeps the rows of one key apart. Its columns follow the keys in a group's identity.
enum Division<'r> {
    DocumentScopes(DocumentScopes<'r>),
    Hops(Watermarks<'r>, Hops),
    Sessions(Box<Sessions<'r>>),
}

impl<'r> AggregateStage<'r> {
    fn new(run: &'r Run<'r>, id: NodeId, node: &'r Node, aggregate: &'r Aggregate) -> Self {
        let input = run.plan.input_schema(node);
        let keys: Vec<Slot> = aggregate.keys.iter().map(|&(slot, _)| slot).collect();
        let summarizer = Summarizer::new(run, &aggregate.summary, input).naming(&node.schema);
        let lanes = aggregate.pivot.as_ref().map(|pivot| Lanes::new(node, input, pivot));
        let calls = Calls { calls: &aggregate.summary.calls, lanes: lanes.as_ref().map_or(1, Lanes::count) };
        let (division, width) = match &aggregate.extent {
            GroupScope::Time(window) => match (window.shape, Watermarks::new(run, node, window)) {
                (TimeShape::Hopping { size, slide }, clock) => {
                    (Division::Hops(clock, Hops::new(size, slide)), 1)
                }
                (TimeShape::Session { gap }, clock) => {
                    (Division::Sessions(Box::new(Sessions::new(run, clock, gap, &keys, input))), 1)
                }
            },
            extent => {
                let units = DocumentScopes::new(run, node, extent.is_per_document());
                let width = units.width();
                (Division::DocumentScopes(units), width)
            }
        };
        let partials = Partials::new(run, node, calls, keys.len() + width);
        let may_hold = width == 0 && !keys.is_empty() && lanes.is_none() && !partials.keeps_records();
        Self {
            run,
            id,
            node,
            aggregate,
            input,
            scope_check: matches!(&division, Division::DocumentScopes(units) if units.spans_files())
                .then(ScopeCheck::default)
                .filter(|_| aggregate.extent == GroupScope::OneFile),
            is_trial: false,
            stages: [node.kind.name(), "time_window"]
                .map(|stage| format!("{stage}:{}", node.own_name()).into()),
            partials,
            held: may_hold.then(|| HeldRows::new(run)),
            keys,
            emitted: lanes
                .as_ref()
                .map_or_else(|| summarizer.emitted.clone(), |lanes| lanes.emitted(&summarizer)),
            summarizer,
            lanes,
            division,
            ordinals: Ordinals::new(run),
            finished: OnceLock::new(),
            rejections: Rejections::new(&run.memory),
            passes: Passes::default(),
            sent: AtomicU64::new(0),
        }
    }

    fn failure(&self, mut fault: Fault, origin: RowOrigin, record: Option<Fields>) -> Failure {
        if fault.category == Category::LateRecord {
            let failure = Failure::of_fault(fault, self.run.plan, &self.stages[1], origin, record);
            return Failure { kind: FailureKind::Excluded, ..failure };
        }
        if fault.category == UNLISTED {
            let failure = Failure::of_fault(fault, self.run.plan, &self.stages[0], origin, record);
            return Failure { kind: FailureKind::Unlisted, category: Category::AggregateFinalize, ..failure };
        }
        (fault.category, fault.value) = (Category::AggregateFinalize, String::new());
        Failure { field: None, ..Failure::of_fault(fault, self.run.plan, &self.stages[0], origin, record) }
    }

    /// For a pivot, also gives the lane of each row that goes on.
    fn arguments(&self, batch: &Batch, flow: &Flow<'_>) -> Result<(Evaluated, Option<Vec<u32>>), Abort> {
        let mut unlisted = Report::default();
        let (lanes, listed) = self.lanes.as_ref().map(|lanes| lanes.find(batch, &mut unlisted)).unzip();
        let rows = listed.unwrap_or_else(|| Selection::all(batch.len()));
        let mut arguments =
            self.summarizer.attempt_arguments(batch, &rows, flow.worker(), |rows, report| {
                screen_keys(batch, self.input, &self.keys, rows, self.node.place, report)
            })?;
        arguments.report.absorb(unlisted);
        let lanes = lanes.map(|lanes| arguments.rows.iter().map(|&row| lanes[row as usize]).collect());
        Ok((arguments, lanes))
    }

    /// Adds the rows of `batch` to their groups, given what [`arguments`](Self::arguments) has made of them.
    fn add(
        &self,
        batch: &Batch,
        arguments: Evaluated,
        lanes: Option<Vec<u32>>,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        let first = self.ordinals.take(flow, batch.len());
        self.scope_check.iter().try_for_each(|check| check.note(self.run, batch.origins.iter()))?;
        let Evaluated { rows, columns, mut report } = arguments;
        if flow.fails_fast()
            && let Some((row, fault)) = report.faults.pop_first()
        {
            report.notes.retain(|note| note.row <= row);
            report.faults = [(row, fault)].into();
            return report.deliver(flow, |row, fault| self.failure(fault, batch.origins.get(row), None));
        }
        let all = Selection::all(batch.len());
        let key = |&slot: &Slot| {
            SelectedColumn { rows: all.clone(), column: batch.column(slot).clone() }.read(&rows)
        };
        let mut rows = Rows {
            batch,
            identity: self.keys.iter().map(key).collect(),
            arguments: columns,
            lanes,
            ordinals: rows.iter().map(|&row| first + u64::from(row)).collect(),
            rows: rows.to_vec(),
        };
        match &self.division {
            Division::DocumentScopes(units) => {
                rows.identity.extend(units.of(&batch.origins, &rows.rows)?);
                self.hold_or_add(&rows, flow)?;
            }
            Division::Hops(clock, hops) => {
                hops.check_size(self.run, self.node)?;
                let windows = hops.place(clock, &rows, &mut report, flow)?;
                if !self.is_trial {
                    hops.expand(&rows, &windows, &self.run.options.cancellation, |rows| {
                        self.partials.add(rows, flow)
                    })?;
                }
            }
            Division::Sessions(sessions) => sessions.push(rows, flow)?,
        }
        self.reject(report, batch, |row| first + row as u64, flow)
    }

    /// `ordinal` gives that of a row of `batch`.
    fn reject(
        &self,
        mut report: Report,
        batch: &Batch,
        ordinal: impl Fn(usize) -> u64,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        if self.is_trial {
            // The real run judges the rows that fail alone.
            report
                .faults
                .retain(|&row, _| rejectable_file(self.run, batch.origins.get(row as usize), None).is_some());
            report.notes.clear();
        }
        let describe = |row, fault| {
            let record = self.run.needs_failed_records(self.input).then(|| batch.record(self.input, row));
            (ordinal(row), self.failure(fault, batch.origins.get(row), record))
        };
        self.rejections.push_report(report, flow, describe)
    }

    fn total_sessions<'a>(&'a self, sessions: &'a Sessions<'_>) -> Result<Feed<'a>> {
        sessions.feed(move |rows, late, ordinals, flow| {
            self.reject(late, rows.batch, |row| ordinals[row], flow)?;
            if self.is_trial {
                return Ok(());
            }
            self.partials.add(&rows, flow)?;
            self.partials.empty(flow.worker(), flow)
        })
    }

    /// Computes the emits of whole groups, and gives each row its place.
    fn finish_groups(&self, groups: Groups<'_>, flow: &mut Flow<'_>) -> Result<()> {
        let Groups { identity, totals, firsts } = groups;
        let keys: Vec<Arc<Column>> = identity[..self.keys.len()].iter().map(canonical).collect();
        let mut origins: RowOrigins = firsts.iter().map(|first| first.origin).collect();
        self.run.documents.join_documents(self.id, &mut origins);
        let inputs = self.keys.iter().copied().zip(keys.iter().cloned());
        let blank = self.keyed(keys.clone(), origins.clone());
        let worker = flow.worker();
        let mut place = |emitted| self.place_groups(emitted, &blank, &identity, &firsts, flow);
        match &self.lanes {
            Some(lanes) => lanes.emits(&self.summarizer, totals, inputs, &origins, worker, place),
            None => {
                let take = |emitted, _| place(emitted).map(|()| true);
                self.summarizer.emits_in_parts((totals, 1), inputs, origins, worker, take)
            }
        }
    }

    /// Takes the emits of some groups. The other arguments have all those that were finished together.
    fn place_groups(
        &self,
        Evaluated { rows, columns: emitted, mut report }: Evaluated,
        keyed: &Batch,
        identity: &[Arc<Column>],
        firsts: &[First<'_>],
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        for note in report.notes.drain(..).filter(|note| self.run.log.shows(note.level)) {
            self.rejections.push_line(
                [firsts[note.row as usize].ordinal, 0],
                note.level,
                &note.line,
                flow,
            )?;
        }
        self.rejections.push_report(report, flow, |group, fault| {
            let first = &firsts[group];
            (first.ordinal, self.failure(fault, first.origin, first.record()))
        })?;

        let mut batch = keyed.clone().keep(&rows);
        self.put_emitted(&mut batch, emitted);

        let ordered = match self.finished() {
            Finished::InOrder(spool) => return spool.push(flow.block(), &batch),
            Finished::ToSort(ordered) => ordered,
        };
        let leading: Vec<&Column> =
            identity[self.leading(identity.len())].iter().map(|column| &**column).collect();
        let encoder = KeyEncoder::ascending(&leading);
        ordered.push_keyed(&batch, flow, |row, key| {
            encoder.write(rows[row] as usize, key);
            put_ordered(firsts[rows[row] as usize].ordinal, key);
        })
    }

    /// Output rows that have only their keys.
    fn keyed(&self, keys: Vec<Arc<Column>>, origins: RowOrigins) -> Batch {
        let mut columns = null_columns(self.node.schema.fields.len(), origins.len());
        self.aggregate.keys.iter().zip(keys).for_each(|((_, slot), key)| columns[slot.index()] = key);
        Batch { columns, carried: Carried::default(), origins }
    }

    fn put_emitted(&self, batch: &mut Batch, emitted: Vec<Arc<Column>>) {
        self.emitted.iter().zip(emitted).for_each(|(slot, column)| batch.columns[slot.index()] = column);
    }

    /// The columns of a group's identity that order it, before its first appearance does.
    fn leading(&self, width: usize) -> Range<usize> {
        if let Division::Sessions(_) = self.division { 0..width } else { self.keys.len()..width }
    }

    fn finished(&self) -> &Finished {
        self.finished.get_or_init(|| match &self.division {
            Division::DocumentScopes(units) if units.width() == 0 && self.partials.is_resident() => {
                Finished::InOrder(Spool::sharing(&self.run.memory))
            }
            _ => Finished::ToSort(Ordered::new(&self.run.memory)),
        })
    }

    fn send(&self, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if self.aggregate.omits_key {
            flow.wait_turn()?;
            let first = self.sent.fetch_add(batch.len() as u64, Ordering::Relaxed);
            let positions = first..first + batch.len() as u64;
            for (slot, field) in self.node.schema.slots().filter(|(_, field)| field.hidden) {
                let is_group = &*field.name == hidden::GROUPS;
                let numbers =
                    positions.clone().map(|at| if is_group { group_number(self.id, at) } else { at });
                batch.columns[slot.index()] = Arc::new(column_of_numbers(numbers));
            }
        }
        flow.send(0, batch)
    }
}

impl Stage for AggregateStage<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        batch_in_parts(&batch, flow, |part, _, flow| {
            let (arguments, lanes) = self.arguments(part, flow)?;
            Ok(self.add(part, arguments, lanes, flow)?)
        })
    }

    fn screen(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        let Report { mut faults, mut notes, .. } = Report::default();
        batch_in_parts(&batch, flow, |part, first, flow| {
            let (own, first) = (self.arguments(part, flow)?.0.report, first as u32);
            faults.extend(own.faults.into_iter().map(|(row, fault)| (first + row, fault)));
            notes.extend(own.notes.into_iter().map(|note| LogLine { row: first + note.row, ..note }));
            Ok(())
        })?;
        // The others will log their lines when they are pushed.
        notes.retain(|note| faults.contains_key(&note.row));
        let report = Report { faults, notes, ..Report::default() };
        let valid = Selection::all(batch.len()).without_failed(&report);
        report.deliver(flow, |row, fault| {
            self.failure(fault, batch.origins.get(row), Some(batch.record(self.input, row)))
        })?;
        Ok(batch.keep(&valid))
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        Ok(Some(match (self.passes.next(), &self.division) {
            (0, Division::Sessions(sessions)) => self.total_sessions(sessions)?,
            (0, Division::DocumentScopes(units)) => {
                // A global aggregate gives a row even for a file of which no record arrives.
                let starts = || self.keys.is_empty().then(|| units.starts()).into_iter().flatten();
                if let Some(check) = &self.scope_check {
                    starts().try_for_each(|some| check.note(self.run, some?.into_iter()))?;
                    check.judge(self.run, self.node)?;
                }
                self.partials.seed(starts(), units)
            }
            (0, _) => Box::new(std::iter::empty()),
            (1, _) => self.total_buckets(),
            (2, _) => self.release_buckets(),
            (3, _) => self.partials.settle(),
            (4, _) => self.partials.merge(move |groups, flow| self.finish_groups(groups, flow))?,
            (5, _) => self.rejections.feed()?,
            _ => return Ok(None),
        }))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        if let Some(feed) = self.drain_buckets() {
            return Ok(Some(feed));
        }
        let send = move |batch, flow: &mut Flow<'_>| self.send(batch, flow);
        Ok(Some(match self.finished() {
            Finished::InOrder(spool) => replay_to(spool, send),
            Finished::ToSort(ordered) => ordered.feed(send)?,
        }))
    }
}
