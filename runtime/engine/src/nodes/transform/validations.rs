//! The checks on each record that a transform's program gives.

use std::collections::BTreeMap;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::sync::Counter;
use clinker_plan::Node;
use clinker_plan::errors::Category;
use clinker_plan::node::Validation;
use clinker_semantics::fault::Fault;

use crate::eval::{ExpressionEvaluator, LogLine, Report, Selection, ZeroDivisor, equals_bool};
use crate::run::Run;

/// Applies the `validations` of one transform.
pub struct Validations<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    checks: Vec<Check<'r>>,
}

struct Check<'r> {
    validation: &'r Validation,
    formula: ExpressionEvaluator<'r>,
    warned: Counter,
}

impl<'r> Validations<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, validations: &'r [Validation]) -> Self {
        let check = |validation: &'r Validation| Check {
            validation,
            formula: ExpressionEvaluator::new(run, &validation.check, ZeroDivisor::Fails),
            warned: Counter::default(),
        };
        Self { run, node, checks: validations.iter().map(check).collect() }
    }

    /// Fails each input row that has an invalid record, and returns the records of the others. `parents` has the
    /// input row of each record.
    pub fn apply(&self, output: Batch, parents: &[u32], worker: usize, report: &mut Report) -> Result<Batch> {
        if self.checks.is_empty() {
            return Ok(output);
        }
        let (by_record, warnings) = self.check(&output, worker)?;
        // An input's records after its first invalid one count as never checked.
        let mut first_invalid = BTreeMap::new();
        for (record, fault) in by_record.faults {
            first_invalid.entry(parents[record as usize]).or_insert(record);
            report.fail(parents[record as usize], fault);
        }
        let checked =
            |record: u32| first_invalid.get(&parents[record as usize]).is_none_or(|&first| record <= first);
        for (check, records) in self.checks.iter().zip(warnings) {
            check.warned.add(records.into_iter().filter(|&record| checked(record)).count() as u64);
        }
        let notes = by_record.notes.into_iter().filter(|note| checked(note.row));
        report.notes.extend(notes.map(|note| LogLine { row: parents[note.row as usize], ..note }));
        let valid = (0..).zip(parents).filter(|(_, parent)| !first_invalid.contains_key(parent));
        Ok(output.keep(&valid.map(|(record, _)| record).collect::<Vec<_>>()))
    }

    /// The invalid records, and for each check the records that it warns of.
    fn check(&self, output: &Batch, worker: usize) -> Result<(Report, Vec<Vec<u32>>)> {
        let (mut report, mut warnings) = (Report::default(), Vec::new());
        let mut records = Selection::all(output.len());
        for (position, Check { validation, formula, .. }) in self.checks.iter().enumerate() {
            let (results, mut found) = formula.evaluate(output, &records, worker)?;
            for fault in found.faults.values_mut() {
                fault.cause = format!("cannot check the validation `{}`: {}", validation.name, fault.cause);
            }
            report.absorb(found);
            let refused = records.iter().zip(equals_bool(&results, false));
            let refused = refused.filter(|&(&record, refused)| refused && !report.has_failed(record));
            let mut refused: Vec<u32> = refused.map(|(&record, _)| record).collect();
            if let Some((observer, node)) = self.run.observer_of(&validation.check.arena)
                && !refused.is_empty()
            {
                observer.refused(self.run, node, position);
            }
            if !validation.warn_only {
                refused
                    .drain(..)
                    .for_each(|record| report.fail(record, self.fault(validation, output, record)));
            }
            warnings.push(refused);
            records = records.without_failed(&report);
        }
        Ok((report, warnings))
    }

    fn fault(&self, validation: &Validation, output: &Batch, record: u32) -> Box<Fault> {
        let mut fault = Fault::new(validation.message.as_ref().unwrap_or(&validation.name));
        fault.category = Category::ValidationFailure;
        if let Some(slot) = validation.field {
            fault.blame.field = Some(self.node.schema.field(slot).name.clone());
            fault.value = output.column(slot).value(record as usize).to_string();
        }
        fault
    }

    /// Gives one warning for each check that some record did not pass.
    pub fn warn(&self) {
        for Check { validation, warned, .. } in self.checks.iter().filter(|check| check.warned.get() > 0) {
            let (node, name, count) = (&self.node.name, &validation.name, warned.get());
            let records = if count == 1 { "record" } else { "records" };
            let message =
                validation.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
            self.run.log.warn(format_args!(
                "transform `{node}`: {count} {records} failed the validation `{name}`{message}"
            ));
        }
    }
}
