//! What stands for a sink in a [sandbox](crate::sandbox). It sorts and projects as the sink would, and then keeps
//! the rows in memory.

use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Column, Fields};
use clinker_columns::error::{Result, RunError};
use clinker_columns::order::{self, BatchSorter};
use clinker_columns::sync::lock;
use clinker_plan::analysis::documents::Boundary;
use clinker_plan::expr::Expression;
use clinker_plan::sink::Sink;
use clinker_plan::{Name, Node};
use clinker_semantics::fault::Fault;

use super::projection::Projector;
use super::records::AlikeRows;
use super::regroup::Regrouped;
use super::unwritable;
use crate::dead_letters::Failure;
use crate::eval::{ExpressionEvaluator, Selection, ZeroDivisor};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// Which rows a tap keeps.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// A test over the columns that the tap lists, in their order.
    pub condition: Option<Expression>,
    /// Once the tap has this many rows, the run ends.
    pub limit: Option<usize>,
}

/// The rows that a tap has kept.
#[derive(Default)]
pub struct Kept {
    pub rows: Mutex<Vec<Fields>>,
    pub choice: Choice,
}

impl Kept {
    /// Whether the tap has ended the run, because it needs no more.
    pub fn is_full(&self) -> bool {
        self.choice.limit.is_some_and(|limit| lock(&self.rows).len() >= limit)
    }
}

/// The stage for `node`, which takes its order and its columns from `sink`. With no `kept`, the rows go nowhere.
pub fn stage<'r>(
    run: &'r Run<'r>,
    node: &'r Node,
    sink: &'r Sink,
    kept: Option<&'r Kept>,
) -> Box<dyn Stage + 'r> {
    let boundary = Boundary::of(run.plan, node, sink);
    let sorts = boundary.is_none() && !sink.sort.is_empty() && kept.is_some();
    let condition = kept.and_then(|kept| kept.choice.condition.as_ref());
    let tap = Box::new(TapStage {
        run,
        node,
        sink,
        projector: Projector::new(&sink.projection),
        sorter: sorts.then(|| BatchSorter::new(&run.memory, &sink.sort)),
        condition: condition.map(|condition| ExpressionEvaluator::new(run, condition, ZeroDivisor::Fails)),
        kept,
    });
    match boundary {
        Some(boundary) => Box::new(Regrouped::new(run, node, sink, boundary, tap)),
        None => tap,
    }
}

struct TapStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    sink: &'r Sink,
    projector: Projector<'r>,
    sorter: Option<BatchSorter>,
    condition: Option<ExpressionEvaluator<'r>>,
    kept: Option<&'r Kept>,
}

impl TapStage<'_> {
    fn keep(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        let projected = self.project(batch)?;
        let Some(kept) = self.kept else { return Ok(()) };
        let chosen = self.chosen(&projected, flow)?;
        flow.wait_turn()?;
        let mut rows = lock(&kept.rows);
        let room = kept.choice.limit.map_or(usize::MAX, |limit| limit - rows.len());
        rows.extend(chosen.iter().take(room).map(|&row| {
            let listed = self.sink.projection.columns.iter().zip(&projected.columns);
            let listed = listed.map(|(output, column)| (output.name.clone(), column.value(row as usize)));
            listed.chain(projected.carried.fields(row as usize)).collect()
        }));
        drop(rows);
        // An error is how a stage ends a run. The sandbox knows this one for what it is.
        if kept.is_full() { Err(RunError::interrupted()) } else { Ok(()) }
    }

    /// `batch` with the listed columns in its slots, and the carried columns that are written.
    fn project(&self, batch: &Batch) -> Result<Batch> {
        let listed = self.projector.listed_columns();
        let table = |rows: Option<&[u32]>, carried: &[(Name, Arc<Column>)]| {
            let mut faults = Vec::new();
            let table = self.projector.table(batch, rows, carried, &mut faults);
            let Some(fault) = faults.into_iter().min_by_key(|fault| fault.row) else {
                return Ok(table.columns);
            };
            let origin = batch.origins.get(rows.map_or(fault.row, |rows| rows[fault.row] as usize));
            let subject = format!("column `{}`", fault.column);
            Err(unwritable(self.run, self.node, &subject, origin, &fault.problem.cause)
                .help(fault.problem.help))
        };
        let (columns, carried) = match &batch.carried {
            Carried::Columns(carried) => {
                let mut columns = table(None, carried)?;
                let carried = Carried::Columns(columns.split_off(listed));
                (columns.into_iter().map(|(_, column)| column).collect(), carried)
            }
            Carried::Rows(carried) => {
                let mut records = vec![Fields::new(); batch.len()];
                for AlikeRows { rows, carried } in AlikeRows::of(carried) {
                    let columns = table(Some(&rows), &carried)?;
                    for (position, &row) in rows.iter().enumerate() {
                        records[row as usize] = columns
                            .iter()
                            .map(|(name, column)| (name.clone(), column.value(position)))
                            .collect();
                    }
                }
                let column =
                    |index: usize| Arc::new(records.iter().map(|record| record[index].1.clone()).collect());
                let columns = (0..listed).map(column).collect();
                (
                    columns,
                    Carried::from_rows(records.iter().map(|record| record[listed..].to_vec()).collect()),
                )
            }
        };
        Ok(Batch { columns, carried, origins: batch.origins.clone() })
    }

    /// The rows that meet the condition. One for which it has no value is a failed record.
    fn chosen(&self, projected: &Batch, flow: &mut Flow<'_>) -> Result<Selection> {
        let all = Selection::all(projected.len());
        let Some(condition) = &self.condition else { return Ok(all) };
        let (verdicts, report) = condition.evaluate(projected, &all, flow.worker())?;
        let chosen = all.filter(&verdicts).without_failed(&report);
        report.deliver(flow, |row, fault: Fault| {
            let detail = format!("the condition of `--where` failed: {}", fault.describe());
            let stage = "preview".into();
            Failure {
                detail,
                ..Failure::of_fault(fault, self.run.plan, &stage, projected.origins.get(row), None)
            }
        })?;
        Ok(chosen)
    }
}

impl Stage for TapStage<'_> {
    fn push(&self, _: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(rows) = order::undropped_rows(&self.sink.sort, &batch) {
            batch = batch.keep(&rows);
        }
        if batch.is_empty() {
            return Ok(());
        }
        flow.reached_sink(&batch.origins);
        match &self.sorter {
            Some(sorter) => sorter.push(flow.worker(), flow.block(), &batch),
            None => self.keep(&batch, flow),
        }
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let Some(sorter) = &self.sorter else { return Ok(None) };
        let jobs = sorter.finish()?.map(move |sorted| {
            let sorted = sorted?;
            let job = move |flow: &mut Flow<'_>| sorted.load()?.try_for_each(|batch| self.keep(&batch, flow));
            Ok(Box::new(job) as Job<'_>)
        });
        Ok(Some(Box::new(jobs)))
    }
}
