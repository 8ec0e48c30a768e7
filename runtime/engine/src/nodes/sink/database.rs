//! A sink that writes a database. It sorts and projects as any other, and hands over columns, not bytes.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Data, Fields, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_columns::order::{self, BatchSorter};
use clinker_formats::writer::NamedColumns;
use clinker_plan::Node;
use clinker_plan::sink::Sink;

use super::projection::Projector;
use crate::context::BlockId;
use crate::database::{Inlet, Rows};
use crate::eval::{ExpressionEvaluator, Selection, ZeroDivisor, equals_bool};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// The stage that sorts and projects records for a database.
pub struct DatabaseStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    sink: &'r Sink,
    projector: Projector<'r>,
    sorter: Option<BatchSorter>,
    delete_when: Option<ExpressionEvaluator<'r>>,
    inlet: Inlet<'r>,
}

impl<'r> DatabaseStage<'r> {
    pub(crate) fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink, inlet: Inlet<'r>) -> Result<Self> {
        inlet.open(run)?;
        let sorter = (!sink.sort.is_empty()).then(|| BatchSorter::new(&run.memory, &sink.sort));
        let delete_when =
            sink.delete_when().map(|test| ExpressionEvaluator::new(run, test, ZeroDivisor::Fails));
        Ok(Self { run, node, sink, projector: Projector::new(&sink.projection), sorter, delete_when, inlet })
    }

    /// A row that lacks a carried column leaves it to the table, so each run of rows with the same columns
    /// goes by itself.
    fn send(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        self.refuse_null_versions(batch)?;
        let deletes = self.deletes(batch, flow)?;
        let mut parts: Vec<_> = match &batch.carried {
            Carried::Rows(rows) if self.projector.uses_carried() => {
                let alike = |a: &Arc<Fields>, b: &Arc<Fields>| {
                    a.iter().map(|(name, _)| name).eq(b.iter().map(|(name, _)| name))
                };
                let mut start = 0;
                let part = |run: &[Arc<Fields>]| {
                    let rows: Vec<u32> = (start..start + run.len() as u32).collect();
                    start += run.len() as u32;
                    let carried = Carried::from_rows(run.iter().map(|fields| fields.to_vec()).collect());
                    self.project(&Batch { carried, ..batch.take(&rows) })
                };
                rows.chunk_by(alike).map(part).collect::<Result<_>>()?
            }
            _ => vec![self.project(batch)?],
        };
        if let Some(mut deletes) = deletes.map(Vec::into_iter) {
            for (table, _) in &mut parts {
                let own = Data::Bool(deletes.by_ref().take(table.len).collect());
                table.columns.push((Rows::DELETES.into(), Arc::new(own.into())));
            }
        }
        self.inlet.send(parts, BlockId { number: flow.block(), worker: flow.worker() }, || flow.wait_turn())
    }

    fn refuse_null_versions(&self, batch: &Batch) -> Result<()> {
        let Some(slot) = self.sink.newest_by() else { return Ok(()) };
        let Some(row) = (0..batch.len()).find(|&row| batch.column(slot).is_null(row)) else { return Ok(()) };
        let column = format!("column `{}`", self.node.schema.field(slot).name);
        let cause = "it is null, so `newest_by` cannot tell whether the row is the newest";
        Err(super::unwritable(self.run, self.node, &column, batch.origins.get(row), cause)
            .help("give it a value with `??`, or filter such rows out"))
    }

    /// For each row, whether `delete_when` is true of it. To set a failed row aside could let an older one win.
    fn deletes(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<Option<Vec<bool>>> {
        let Some(condition) = &self.delete_when else { return Ok(None) };
        let (values, mut report) = condition.evaluate(batch, &Selection::all(batch.len()), flow.worker())?;
        if let Some((row, fault)) = report.faults.pop_first() {
            let (sink, origin) = (&self.node.name, batch.origins.get(row as usize));
            return Err(RunError::data(format!(
                "sink `{sink}`: `delete_when` failed (row {} of the source, in `{}`): {} (at {})",
                origin.row,
                self.run.file_name(origin),
                fault.describe(),
                self.run.plan.locate(fault.blame.place)
            )));
        }
        report.notes.sort_by_key(|note| note.row);
        report.notes.into_iter().for_each(|note| flow.log(note.level, note.line));
        Ok(Some(equals_bool(&values, true)))
    }

    fn project(&self, batch: &Batch) -> Result<(NamedColumns, RowOrigins)> {
        let carried = if let Carried::Columns(columns) = &batch.carried { &columns[..] } else { &[] };
        let mut faults = Vec::new();
        let table = self.projector.table(batch, None, carried, &mut faults);
        if let Some(fault) = faults.into_iter().min_by_key(|fault| fault.row) {
            let (name, row, problem) = (&self.node.name, batch.origins.get(fault.row).row, fault.problem);
            let place = format!("column `{}` (row {row} of the source)", fault.column);
            return Err(RunError::io(format!("sink `{name}` cannot write {place}: {}", problem.cause))
                .help(problem.help));
        }
        self.projector.note_written(carried.iter().map(|(name, _)| name));
        Ok((table, batch.origins.clone()))
    }
}

impl Stage for DatabaseStage<'_> {
    fn push(&self, _input: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(rows) = order::undropped_rows(&self.sink.sort, &batch) {
            self.run.counters.null_dropped.add((batch.len() - rows.len()) as u64);
            batch = batch.keep(&rows);
        }
        if batch.is_empty() {
            return Ok(());
        }
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);
        match &self.sorter {
            Some(sorter) => sorter.push(flow.worker(), flow.block(), &batch),
            None => self.send(&batch, flow),
        }
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let Some(sorter) = &self.sorter else { return Ok(None) };
        let jobs = sorter.finish()?.map(move |sorted| {
            let sorted = sorted?;
            let job = move |flow: &mut Flow<'_>| sorted.load()?.try_for_each(|batch| self.send(&batch, flow));
            Ok(Box::new(job) as Job<'_>)
        });
        Ok(Some(Box::new(jobs)))
    }

    fn finish(&self) -> Result<()> {
        for (code, advice) in self.projector.advice() {
            self.run.log.warn_with_code(code, format_args!("sink `{}`: {advice}", self.node.name));
        }
        Ok(())
    }
}
