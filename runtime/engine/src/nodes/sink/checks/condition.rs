//! A `check`: a condition on aggregates of all the records.

use std::iter;
use std::sync::{Mutex, OnceLock};

use clinker_columns::batch::{Batch, FileId, RowOrigin, RowOrigins};
use clinker_columns::error::Result;
use clinker_columns::sync::{Counter, lock};
use clinker_formats::json_writer::cell_text;
use clinker_plan::operators::Summary;
use clinker_plan::{Cell, Node, Schema, Value};
use clinker_semantics::text::excerpt;

use super::{Judge, Offenders, place};
use crate::eval::{Evaluated, Selection};
use crate::grouping::{Summarizer, Totals, ValueSpill, check_collected};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job};

pub(super) struct ConditionJudge<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    summarizer: Summarizer<'r>,
    /// The text of each aggregate call.
    calls: &'r [String],
    records: Counter,
    /// The one group, until it is judged.
    totals: Mutex<Option<(Totals<'r>, ValueSpill<'r>)>>,
    /// The records for which an argument of a call has no value.
    faults: Mutex<Offenders>,
    /// Why the condition is not true.
    failure: OnceLock<String>,
}

impl<'r> ConditionJudge<'r> {
    pub fn new(
        run: &'r Run<'r>,
        node: &'r Node,
        summary: &'r Summary,
        calls: &'r [String],
        schema: &Schema,
    ) -> Self {
        let summarizer = Summarizer::new(run, summary, schema);
        let totals = Mutex::new(Some((one_group(&summarizer), ValueSpill::new(run))));
        let (records, faults, failure) = Default::default();
        Self { run, node, summarizer, calls, records, totals, faults, failure }
    }

    /// Adds the `arguments` of some rows of `written`, whose first row has the ordinal `first`.
    fn total(&self, written: &Batch, first: u64, arguments: &Evaluated, flow: &Flow<'_>) -> Result<()> {
        for (&row, fault) in &arguments.report.faults {
            let describe =
                || format!("{} ({})", place(self.run, written.origins.get(row as usize)), fault.cause);
            lock(&self.faults).add(first + u64::from(row), 1, describe);
        }
        let ordinals: Vec<u64> = arguments.rows.iter().map(|&row| first + u64::from(row)).collect();
        let mut own = one_group(&self.summarizer);
        own.add(&arguments.columns, &vec![0; ordinals.len()], &ordinals);
        let mut shared = lock(&self.totals);
        let (totals, spill) = shared.as_mut().expect("every record comes before the check is judged");
        totals.absorb(&[0], &own, &[0]);
        check_collected(self.run, self.node, totals.heap())?;
        spill.relieve(totals, flow)
    }

    fn judge(&self, flow: &Flow<'_>) -> Result<()> {
        let (mut totals, spill) = lock(&self.totals).take().expect("a check is judged once");
        spill.restore(&mut totals, flow)?;
        let origins = RowOrigins::Run { first: RowOrigin::new(FileId::NONE, 0), len: 1 };
        let (results, verdict) = self.summarizer.results(totals, iter::empty(), origins, flow.worker())?;
        let outcome = match verdict.report.faults.values().next() {
            Some(fault) => format!("has no value ({})", fault.cause),
            None => match verdict.columns[0].cell(0) {
                Cell::Bool(true) => return Ok(()),
                Cell::Null => "is null".to_owned(),
                _ => "is false".to_owned(),
            },
        };
        let mut failure = format!("over {} record(s), it {outcome}", self.records.get());
        for (index, (call, result)) in self.calls.iter().zip(results).enumerate() {
            let value = match result.value(0) {
                Value::Null => "null".to_owned(),
                value => excerpt(&cell_text(&value)).to_string(),
            };
            failure += &format!("{} `{call}` is {value}", if index == 0 { ":" } else { "," });
        }
        self.failure.get_or_init(|| failure);
        Ok(())
    }
}

fn one_group<'r>(summarizer: &Summarizer<'r>) -> Totals<'r> {
    let mut totals = summarizer.totals();
    totals.resize(1);
    totals
}

impl Judge for ConditionJudge<'_> {
    fn add(&self, written: &Batch, first: u64, flow: &Flow<'_>) -> Result<()> {
        self.records.add(written.len() as u64);
        Selection::all(written.len()).in_parts(&mut |rows| {
            let arguments = self.summarizer.attempt_arguments(written, rows, flow.worker(), |_, _| {})?;
            Ok(self.total(written, first, &arguments, flow)?)
        })
    }

    fn conclude(&self) -> Result<Option<Feed<'_>>> {
        Ok(Some(Box::new(iter::once_with(move || {
            Ok(Box::new(move |flow: &mut Flow<'_>| self.judge(flow)) as Job<'_>)
        }))))
    }

    fn finding(&self) -> Option<String> {
        lock(&self.faults).finding("cannot be evaluated").or_else(|| self.failure.get().cloned())
    }
}
