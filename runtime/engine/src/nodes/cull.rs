//! A cull: sends each group, whole, to one of two ports.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, Data, RowOrigin, RowOrigins, column_of_numbers, numbers};
use clinker_columns::error::Result;
use clinker_plan::analysis::barriers::has_barrier;
use clinker_plan::errors::Category;
use clinker_plan::operators::Cull;
use clinker_plan::{Name, Node, Schema, Slot};
use clinker_semantics::fault::Fault;

use crate::dead_letters::Failure;
use crate::eval::{Abort, Report, SelectedColumn, Selection, equals_bool};
use crate::grouping::{
    Ordered, Ordinals, Partitions, Passes, Piece, Rejections, Stretch, Summarizer, ValueSpill, canonical,
    check_collected, screen_keys,
};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Stage};

pub struct CullStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    cull: &'r Cull,
    schema: &'r Schema,
    stage: Name,
    rules: Vec<Summarizer<'r>>,
    ordinals: Ordinals,
    /// Each row with its ordinal.
    partitions: Partitions,
    /// Whether rows may be withdrawn later, so that those sent to an unread port must be kept.
    keeps_dropped: bool,
    /// Each row with a number for its partition, if `keeps_dropped`, and with whether it is removed.
    ordered: Ordered,
    rejections: Rejections,
    passes: Passes,
}

/// What the rules make of the groups of a stretch.
struct Verdicts {
    firsts: FirstRows,
    removed: Vec<bool>,
    /// By group.
    faults: Report,
}

impl<'r> CullStage<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, cull: &'r Cull) -> Self {
        Self {
            run,
            node,
            cull,
            schema: &node.schema,
            stage: format!("cull:{}", node.own_name()).into(),
            rules: cull.rules.iter().map(|rule| Summarizer::new(run, rule, &node.schema)).collect(),
            ordinals: Ordinals::new(run),
            partitions: Partitions::new(&run.memory, &cull.partition, &cull.order),
            keeps_dropped: has_barrier(run.plan, node),
            ordered: Ordered::new(&run.memory),
            rejections: Rejections::new(&run.memory),
            passes: Passes::default(),
        }
    }

    fn divide(&self, stretch: &Stretch, flow: &mut Flow<'_>) -> Result<()> {
        let (verdicts, last_report) = self.judge(stretch, flow)?;
        // A stretch of several pieces may be larger than memory, and so may the list of its failures.
        let mut known = Some(last_report).filter(|_| stretch.is_one_piece());
        for piece in stretch.pieces() {
            let piece = piece?;
            let mut report = match known.take() {
                Some(report) => report,
                None => self.in_parts(&piece.batch, flow, |_, _, _| Ok(()))?,
            };
            for (row, _, group) in piece.rows() {
                if let Some(fault) = verdicts.faults.faults.get(&(group as u32)) {
                    report.fail(row as u32, fault.clone());
                }
            }
            let rows = Selection::all(piece.groups.len()).without_failed(&report);
            let mut batch = piece.batch.into_owned();
            let ordinals = numbers(&batch.columns.pop().expect("a held row has its ordinal"));
            self.rejections
                .push_report(report, flow, |row, fault| (ordinals[row], self.failure(fault, &batch, row)))?;

            let group = |at: usize| piece.groups[rows[at] as usize] as usize;
            let mut batch = batch.keep(&rows);
            batch.origins.set_ranks(|at| verdicts.firsts.origins[group(at)].rank);
            if self.keeps_dropped {
                let partitions = (0..rows.len()).map(|at| verdicts.firsts.ordinals[group(at)]);
                batch.columns.push(Arc::new(column_of_numbers(partitions)));
            }
            batch.columns.push(Arc::new(
                Data::Bool((0..rows.len()).map(|at| verdicts.removed[group(at)]).collect()).into(),
            ));
            self.ordered.push(&batch, flow, |at| {
                [verdicts.firsts.ordinals[group(at)], (piece.start + rows[at] as usize) as u64]
            })?;
        }
        Ok(())
    }

    /// Also gives the failed rows of the last piece.
    fn judge(&self, stretch: &Stretch, flow: &mut Flow<'_>) -> Result<(Verdicts, Report)> {
        let count = stretch.group_count();
        let mut totals: Vec<_> = self.rules.iter().map(Summarizer::totals).collect();
        totals.iter_mut().for_each(|totals| totals.resize(count));
        let mut spills: Vec<_> = self.rules.iter().map(|_| ValueSpill::new(self.run)).collect();
        let (mut firsts, mut last_report) = (FirstRows::new(count), Report::default());
        for piece in stretch.pieces() {
            let piece = piece?;
            let (all, mut valid) = (numbers(&piece.batch.columns[self.schema.fields.len()]), Vec::new());
            let ordinals = |rows: &[u32]| Vec::from_iter(rows.iter().map(|&row| all[row as usize]));
            last_report = self.in_parts(&piece.batch, flow, |rows, arguments, flow| {
                let (ordinals, groups) =
                    (ordinals(rows), Vec::from_iter(rows.iter().map(|&row| piece.groups[row as usize])));
                for ((totals, spill), arguments) in totals.iter_mut().zip(&mut spills).zip(arguments) {
                    totals.add(&arguments, &groups, &ordinals);
                    check_collected(self.run, self.node, if count == 1 { totals.heap() } else { 0 })?;
                    // A stretch of several pieces is one group.
                    if !stretch.is_one_piece() {
                        spill.relieve(totals, flow)?;
                    }
                }
                valid.extend_from_slice(rows);
                Ok(())
            })?;
            firsts.offer(&piece, &valid, &ordinals(&valid), &self.cull.partition);
        }

        let (mut removed, mut faults) = (vec![false; count], Report::default());
        for ((rule, mut totals), spill) in self.rules.iter().zip(totals).zip(spills) {
            spill.restore(&mut totals, flow)?;
            let keys = self.cull.partition.iter().copied().zip(firsts.keys.iter().map(canonical));
            let verdicts =
                rule.emits(totals, keys, RowOrigins::Each(firsts.origins.clone()), flow.worker())?;
            let fired = verdicts.rows.iter().zip(equals_bool(&verdicts.columns[0], true));
            fired.for_each(|(&group, fired)| removed[group as usize] |= fired);
            faults.absorb(verdicts.report);
        }
        faults.notes.drain(..).for_each(|note| flow.log(note.level, note.line));
        Ok((Verdicts { firsts, removed, faults }, last_report))
    }

    /// Gives `take` the rows of `batch` that are valid for every rule, and each rule's arguments for them, as many at a
    /// time as fit. Returns the faults of the others.
    fn in_parts(
        &self,
        batch: &Batch,
        flow: &Flow<'_>,
        mut take: impl FnMut(&Selection, Vec<Arguments>, &Flow<'_>) -> Result<()>,
    ) -> Result<Report> {
        let mut all = Report::default();
        Selection::all(batch.len()).in_parts(&mut |rows| {
            let (valid, arguments, report) = self.arguments(batch, rows, flow)?;
            all.absorb(report);
            Ok(take(&valid, arguments, flow)?)
        })?;
        Ok(all)
    }

    fn arguments(
        &self,
        batch: &Batch,
        all: &Selection,
        flow: &Flow<'_>,
    ) -> Result<(Selection, Vec<Arguments>, Report), Abort> {
        let mut report = Report::default();
        screen_keys(batch, self.schema, &self.cull.partition, all, self.node.place, &mut report);
        let mut evaluated = Vec::new();
        for rule in &self.rules {
            let own = rule.attempt_arguments(batch, all, flow.worker(), |_, _| {})?;
            report.absorb(own.report);
            evaluated.push((own.rows, own.columns));
        }
        let valid = all.without_failed(&report);
        let narrow = |(rows, columns): (Selection, Vec<_>)| {
            columns
                .into_iter()
                .map(|column| SelectedColumn { rows: rows.clone(), column }.read(&valid))
                .collect()
        };
        let arguments = evaluated.into_iter().map(narrow).collect();
        Ok((valid, arguments, report))
    }

    fn failure(&self, mut fault: Fault, batch: &Batch, row: usize) -> Failure {
        (fault.category, fault.value) = (Category::AggregateFinalize, String::new());
        Failure::of_fault(
            fault,
            self.run.plan,
            &self.stage,
            batch.origins.get(row),
            Some(batch.record(self.schema, row)),
        )
    }
}

/// What the aggregate calls of one rule are given.
type Arguments = Vec<Arc<Column>>;

/// The first row to arrive of each group.
struct FirstRows {
    ordinals: Vec<u64>,
    origins: Vec<RowOrigin>,
    keys: Vec<Arc<Column>>,
}

impl FirstRows {
    fn new(count: usize) -> Self {
        Self { ordinals: vec![u64::MAX; count], origins: Vec::new(), keys: Vec::new() }
    }

    /// A piece has rows of every group of its stretch. One with no valid row is represented by any.
    fn offer(&mut self, piece: &Piece<'_>, rows: &[u32], ordinals: &[u64], keys: &[Slot]) {
        let mut picks = vec![0; self.ordinals.len()];
        piece.rows().for_each(|(row, _, group)| picks[group] = row as u32);
        let mut improved = self.origins.is_empty();
        for (&row, &ordinal) in rows.iter().zip(ordinals) {
            let group = piece.groups[row as usize] as usize;
            if ordinal < self.ordinals[group] {
                (self.ordinals[group], picks[group], improved) = (ordinal, row, true);
            }
        }
        if improved {
            self.origins = piece.batch.origins.take(&picks).iter().collect();
            self.keys = keys.iter().map(|&key| Arc::new(piece.batch.column(key).take(&picks))).collect();
        }
    }
}

impl Stage for CullStage<'_> {
    fn push(&self, _: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        batch.columns.push(self.ordinals.column(flow, batch.len()));
        self.partitions.push(&batch, flow)
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        Ok(Some(match self.passes.next() {
            0 => self.partitions.feed(move |stretch, flow| self.divide(stretch, flow))?,
            1 => self.rejections.feed()?,
            _ => return Ok(None),
        }))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let send = move |mut batch: Batch, flow: &mut Flow<'_>| {
            let verdicts = batch.columns.pop().expect("a judged row has its verdict");
            let partitions = self.keeps_dropped.then(|| batch.columns.pop()).flatten();
            let (removed, kept) = Selection::all(batch.len()).split(&verdicts);
            for (port, rows) in [kept, removed].iter().enumerate() {
                if flow.is_read(port) {
                    flow.send(port, batch.clone().keep(rows))?;
                } else if let Some(partitions) = partitions.as_ref().filter(|_| !rows.is_empty()) {
                    flow.note_dropped(batch.take(rows), partitions.take(rows))?;
                }
            }
            Ok(())
        };
        self.ordered.feed(send).map(Some)
    }
}
