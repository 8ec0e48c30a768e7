//! Runs the two halves of a summary: its arguments on each row, and its emits on each group.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, Data, RowOrigins, null_columns};
use clinker_columns::error::Result;
use clinker_plan::expr::emitted_slots;
use clinker_plan::operators::{AggregateFunction, Summary};
use clinker_plan::{Schema, Slot};
use clinker_semantics::fault::Fault;

use super::totals::decimal_product;
use super::{Calls, Totals};
use crate::eval::{Evaluated, Report, Script, ScriptOutput, SelectedColumn, Selection, ZeroDivisor};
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
        let Evaluated { rows, columns, mut report } = self.per_row.run(batch, rows, worker)?;
        self.screen_products(&rows, &columns, &mut report);
        screen(&rows, &mut report);
        let valid = rows.without_failed(&report);
        let columns = columns
            .into_iter()
            .map(|column| SelectedColumn { rows: rows.clone(), column }.read(&valid))
            .collect();
        Ok(Evaluated { rows: valid, columns, report })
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
        let mut report = Report::default();
        let mut columns = null_columns(self.input_width, origins.len());
        keys.for_each(|(slot, column)| columns[slot.index()] = column);
        columns.extend(totals.finish(&self.summary.arena, &mut report));
        let mut groups = Batch { columns, carried: Carried::default(), origins };
        let emitted =
            self.per_group.run(&groups, &Selection::all(groups.len()).without_failed(&report), worker)?;
        report.absorb(emitted.report);
        Ok((groups.columns.split_off(self.input_width), Evaluated { report, ..emitted }))
    }
}
