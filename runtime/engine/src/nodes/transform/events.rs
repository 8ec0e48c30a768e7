//! The lines that a transform's `log` asks for. They never affect its records.

use std::fmt::Write;
use std::sync::Once;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::sync::Counter;
use clinker_plan::node::{LogEvent, LogWhen};
use clinker_plan::{Node, Value};
use clinker_semantics::text::{escaped, excerpt};

use crate::eval::{ExpressionEvaluator, LogLine, Report, Selection, ZeroDivisor};
use crate::run::Run;

/// Logs the events of one transform.
pub struct Events<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    /// The events that the log level admits, each with its condition.
    shown: Vec<(&'r LogEvent, Option<ExpressionEvaluator<'r>>)>,
    begun: Once,
    records: Counter,
}

impl<'r> Events<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, events: &'r [LogEvent]) -> Self {
        let shown = events.iter().filter(|event| run.log.shows(event.level)).map(|event| {
            (
                event,
                event
                    .condition()
                    .map(|condition| ExpressionEvaluator::new(run, condition, ZeroDivisor::Fails)),
            )
        });
        Self { run, node, shown: shown.collect(), begun: Once::new(), records: Counter::default() }
    }

    /// Whether an event picks records by their number, so that batches must be counted in order.
    pub fn counts_records(&self) -> bool {
        self.shown
            .iter()
            .any(|(event, _)| matches!(event.when, LogWhen::PerRecord { every, .. } if every.get() > 1))
    }

    /// Counts more records, and returns how many came before them.
    pub fn count(&self, records: usize) -> u64 {
        self.records.add(records as u64)
    }

    pub fn begin(&self) {
        self.begun.call_once(|| self.announce(&LogWhen::Before));
    }

    pub fn end(&self) {
        self.begin();
        self.announce(&LogWhen::After);
    }

    fn announce(&self, when: &LogWhen) {
        self.at(when).for_each(|event| self.run.log.line(event.level, self.heading(event)));
    }

    pub fn per_record(
        &self,
        batch: &Batch,
        rows: &Selection,
        preceding: u64,
        worker: usize,
    ) -> Result<Vec<LogLine>> {
        let mut notes = Vec::new();
        for (event, condition) in &self.shown {
            let LogWhen::PerRecord { every, .. } = event.when else { continue };
            let mut due: Selection =
                rows.iter().copied().filter(|&row| (preceding + u64::from(row)) % every == 0).collect();
            if let Some(condition) = condition {
                let (results, report) = condition.evaluate(batch, &due, worker)?;
                due = due.split(&results).0.without_failed(&report);
            }
            notes.extend(due.iter().map(|&row| self.note(event, batch, row)));
        }
        Ok(notes)
    }

    pub fn on_error(&self, batch: &Batch, report: &mut Report) {
        for event in self.at(&LogWhen::OnError) {
            report.notes.extend(report.faults.keys().map(|&row| self.note(event, batch, row)));
        }
    }

    fn at(&self, when: &LogWhen) -> impl Iterator<Item = &LogEvent> {
        self.shown.iter().map(|&(event, _)| event).filter(move |event| event.when == *when)
    }

    fn heading(&self, event: &LogEvent) -> String {
        let message = event.message.trim_end().replace(['\r', '\n'], " ");
        escaped(&format!("{}: transform `{}`: {}: {message}", event.level.name(), self.node.name, event.name))
    }

    fn note(&self, event: &LogEvent, batch: &Batch, row: u32) -> LogLine {
        let mut line = self.heading(event);
        for &slot in &event.fields {
            let value = match batch.column(slot).value(row as usize) {
                Value::Null => "null".to_owned(),
                value => excerpt(&value.to_string()),
            };
            write!(line, " {}={value}", self.node.schema.field(slot).name).expect("text formats into memory");
        }
        LogLine { row, level: event.level, line }
    }
}
