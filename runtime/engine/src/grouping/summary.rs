//! Runs the two halves of a summary: its arguments on each row, and its emits on each group.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, Data, RowOrigins, null_columns};
use clinker_columns::error::Result;
use clinker_plan::expr::emitted_slots;
use clinker_plan::operators::{AggregateFunction, Summary};
use clinker_plan::{Schema, Slot};
use clinker_semantics::fault::Fault;

use super::totals::decimal_product;
use super::{Calls, Totals};
use crate::eval::{Abort, Evaluated, Report, Script, ScriptOutput, SelectedColumn, Selection, ZeroDivisor};
use crate::run::Run;

/// Evaluates the expressions of an aggregate, before and after its rows are totalled.
pub struct Summarizer<'r> {
    summary: &'r Summary,
    input_width: usize,
    per_row: Script<'r>,
    per_group: Script<'r>,
    /// The slots that it emits, ascending.
    pub emitted: Vec<Slot>,
}

impl<'r> Summarizer<'r> {
    pub fn new(run: &'r Run<'r>, summary: &'r Summary, input: &Schema) -> Self {
        let arguments = summary
            .calls
            .iter()
            .flat_map(|call| call.arguments.iter().map(|&id| ScriptOutput::Value(id, call.site.place)));
        let emitted = Vec::from_iter(emitted_slots(&summary.per_group));
        let wanted = emitted.iter().copied().map(ScriptOutput::Emitted).collect();
        Self {
            summary,
            input_width: input.fields.len(),
            per_row: Script::new(
                run,
                &summary.arena,
                &summary.per_row,
                arguments.collect(),
                ZeroDivisor::Fails,
            ),
            per_group: Script::new(run, &summary.arena, &summary.per_group, wanted, ZeroDivisor::GivesNull),
            emitted,
        }
    }

    /// Makes a fault in an emit say which column of `output` it was for.
    pub fn naming(self, output: &'r Schema) -> Self {
        Self { per_group: self.per_group.naming(output), ..self }
    }

    pub fn totals(&self) -> Totals<'r> {
        Totals::new(Calls { calls: &self.summary.calls, lanes: 1 })
    }

    /// The arguments of all the calls, end to end, for some rows. `screen` may fail further ones.
    pub fn arguments(
        &self,
        batch: &Batch,
        rows: &Selection,
        worker: usize,
        screen: impl FnOnce(&[u32], &mut Report),
    ) -> Result<Evaluated> {
        Ok(self.screened(self.per_row.run(batch, rows, worker)?, screen))
    }

    /// Like [`arguments`](Self::arguments), but gives up if the rows are too many.
    pub fn attempt_arguments(
        &self,
        batch: &Batch,
        rows: &Selection,
        worker: usize,
        screen: impl FnOnce(&[u32], &mut Report),
    ) -> Result<Evaluated, Abort> {
        Ok(self.screened(self.per_row.attempt(batch, rows, worker)?, screen))
    }

    fn screened(&self, arguments: Evaluated, screen: impl FnOnce(&[u32], &mut Report)) -> Evaluated {
        let Evaluated { rows, columns, mut report } = arguments;
        self.screen_products(&rows, &columns, &mut report);
        screen(&rows, &mut report);
        let valid = rows.without_failed(&report);
        let columns = columns
            .into_iter()
            .map(|column| SelectedColumn { rows: rows.clone(), column }.read(&valid))
            .collect();
        Evaluated { rows: valid, columns, report }
    }

    /// A row whose product fails must count in no call, so that is found out first.
    fn screen_products(&self, rows: &[u32], mut arguments: &[Arc<Column>], report: &mut Report) {
        let is_plain = |column: &Column| matches!(column.data, Data::Int(_) | Data::Float(_));
        for call in &self.summary.calls {
            let own = arguments.split_off(..call.arguments.len());
            let (AggregateFunction::WeightedAvg, Some([v, w])) = (call.function, own) else { continue };
            if is_plain(v) && is_plain(w) {
                continue;
            }
            for at in (0..rows.len()).filter(|&at| decimal_product(v.cell(at), w.cell(at)) == Some(None)) {
                let (v, w) = (v.value(at), w.value(at));
                let mut fault = Fault::new(format!(
                    "`weighted_avg` cannot multiply the {} {v} by the {} {w}: the product must be a decimal in range",
                    v.ty(),
                    w.ty()
                ));
                fault.blame.place = call.site.place;
                report.fail(rows[at], fault);
            }
        }
    }

    /// The emitted columns, in the order of `emitted`. `keys` and `origins` have a row for each lane of each group.
    pub fn emits(
        &self,
        totals: Totals<'_>,
        keys: impl Iterator<Item = (Slot, Arc<Column>)>,
        origins: RowOrigins,
        worker: usize,
    ) -> Result<Evaluated> {
        self.results(totals, keys, origins, worker).map(|(_, emitted)| emitted)
    }

    /// Like [`emits`](Self::emits), and first the result of each call.
    pub fn results(
        &self,
        totals: Totals<'_>,
        keys: impl Iterator<Item = (Slot, Arc<Column>)>,
        origins: RowOrigins,
        worker: usize,
    ) -> Result<(Vec<Arc<Column>>, Evaluated)> {
        let (mut groups, mut report) = self.groups(totals, keys, origins);
        let emitted =
            self.per_group.run(&groups, &Selection::all(groups.len()).without_failed(&report), worker)?;
        report.absorb(emitted.report);
        Ok((groups.columns.split_off(self.input_width), Evaluated { report, ..emitted }))
    }

    /// Like [`emits`](Self::emits), but gives `take` the results of as many groups at a time as fit, and says which those
    /// are, for as long as it returns true. Each group has so many `lanes`.
    pub fn emits_in_parts(
        &self,
        (totals, lanes): (Totals<'_>, u32),
        keys: impl Iterator<Item = (Slot, Arc<Column>)>,
        origins: RowOrigins,
        worker: usize,
        mut take: impl FnMut(Evaluated, Range<u32>) -> Result<bool>,
    ) -> Result<()> {
        let ((batch, mut failed), mut is_wanted) = (self.groups(totals, keys, origins), true);
        Selection::all(batch.len() / lanes as usize).in_parts(&mut |groups| {
            let (Some(&first), Some(&last), true) = (groups.first(), groups.last(), is_wanted) else {
                return Ok(());
            };
            let end = (last + 1) * lanes;
            let rows = Selection::from_iter(first * lanes..end).without_failed(&failed);
            let mut emitted = match first == last {
                true => self.per_group.run(&batch, &rows, worker)?,
                false => self.per_group.attempt(&batch, &rows, worker)?,
            };
            emitted.report.faults.extend(failed.faults.extract_if(..end, |_, _| true));
            is_wanted = take(emitted, first..last + 1)?;
            Ok(())
        })
    }

    /// What the emits read: the keys, and the results of the calls. The report has the groups in which a call fails.
    fn groups(
        &self,
        totals: Totals<'_>,
        keys: impl Iterator<Item = (Slot, Arc<Column>)>,
        origins: RowOrigins,
    ) -> (Batch, Report) {
        let mut report = Report::default();
        let mut columns = null_columns(self.input_width, origins.len());
        keys.for_each(|(slot, column)| columns[slot.index()] = column);
        columns.extend(totals.finish(&self.summary.arena, &mut report));
        (Batch { columns, carried: Carried::default(), origins }, report)
    }
}
