//! A sink's checks. They watch the records on their way into the sink, and are judged when its input has ended.

mod condition;
mod converted;
mod keys;
mod nulls;

use std::collections::BTreeMap;

use clinker_columns::batch::{Batch, Carried, RowOrigin};
use clinker_columns::error::Result;
use clinker_columns::order;
use clinker_plan::checks::Rule;
use clinker_plan::sink::{Checks, Incoming, Sink};
use clinker_plan::{Node, Schema, Slot};

use self::condition::ConditionJudge;
use self::keys::KeyJudge;
use self::nulls::NullJudge;
use super::projection::Projector;
use crate::grouping::{Ordinals, Passes};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Stage};

/// How many of the keys or rows at fault a message shows.
const SHOWN: usize = 5;

/// `stage`, behind the checks of its sink if it has any.
pub fn checked<'r>(
    run: &'r Run<'r>,
    node: &'r Node,
    sink: &'r Sink,
    stage: Box<dyn Stage + 'r>,
) -> Box<dyn Stage + 'r> {
    let Some(checks) = &sink.checks else { return stage };
    let judge = |rule: &'r Rule| -> Box<dyn Judge + 'r> {
        match rule {
            Rule::Unique(columns) | Rule::References { columns, .. } => {
                Box::new(KeyJudge::new(run, rule, columns, &checks.schema))
            }
            Rule::NotNull(columns) => Box::new(NullJudge::new(run, columns, &checks.schema)),
            Rule::Condition { summary, calls } => {
                Box::new(ConditionJudge::new(run, node, summary, calls, &checks.schema))
            }
        }
    };
    // A preview reads only some of the records.
    let judged = checks.list.iter().filter(|_| run.options.preview.is_none());
    Box::new(CheckedSink {
        run,
        node,
        sink,
        checks,
        judges: judged.map(|check| judge(&check.rule)).collect(),
        projector: Projector::new(&checks.projection),
        ordinals: Ordinals::new(run),
        passes: Passes::default(),
        inner: stage,
    })
}

/// Gathers the evidence for one check. Workers call it at once, and in no order.
trait Judge: Sync {
    /// Takes records by their output columns. They arrived with the ordinals from `first` on.
    fn add(&self, written: &Batch, first: u64, flow: &Flow<'_>) -> Result<()>;

    /// Takes a batch of one of the sink's further inputs.
    fn add_referenced(&self, _input: usize, _batch: &Batch, _flow: &Flow<'_>) -> Result<()> {
        Ok(())
    }

    /// The work that is left once every record has come.
    fn conclude(&self) -> Result<Option<Feed<'_>>> {
        Ok(None)
    }

    /// Why the check fails, if it does. It is asked once, after that work.
    fn finding(&self) -> Option<String>;
}

struct CheckedSink<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    sink: &'r Sink,
    checks: &'r Checks,
    /// One for each check, or none in a preview.
    judges: Vec<Box<dyn Judge + 'r>>,
    projector: Projector<'r>,
    ordinals: Ordinals,
    passes: Passes,
    inner: Box<dyn Stage + 'r>,
}

impl CheckedSink<'_> {
    /// The rows of `batch` that will be written, with the values that they will have.
    fn written(&self, batch: &Batch) -> Batch {
        let kept = order::undropped_rows(&self.sink.sort, batch).map(|rows| batch.take(&rows));
        let batch = kept.as_ref().unwrap_or(batch);
        // The sink itself reports a decimal that cannot take its scale.
        let table = self.projector.table(batch, None, &[], &mut Vec::new());
        let columns =
            table.columns.into_iter().zip(&self.checks.projection.columns).map(|((_, column), output)| {
                match &output.from {
                    Incoming::Known(_) => column,
                    carried => self.projector.group_column(carried, batch),
                }
            });
        let mut columns = Vec::from_iter(columns);
        for (slot, declared) in &self.checks.converted {
            converted::convert(&mut columns[slot.index()], declared);
        }
        Batch { columns, carried: Carried::default(), origins: batch.origins.clone() }
    }
}

impl Stage for CheckedSink<'_> {
    fn push(&self, input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if input > 0 {
            return self.judges.iter().try_for_each(|judge| judge.add_referenced(input, &batch, flow));
        }
        // A record that the sink dead-letters is not written, and so not checked.
        let batch = self.inner.screen(batch, flow)?;
        let written = self.written(&batch);
        if !written.is_empty() {
            let first = self.ordinals.take(flow, written.len());
            self.judges.iter().try_for_each(|judge| judge.add(&written, first, flow))?;
        }
        if batch.is_empty() { Ok(()) } else { self.inner.push(0, batch, flow) }
    }

    fn screen(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        self.inner.screen(batch, flow)
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        while let Some(judge) = self.judges.get(self.passes.next()) {
            if let Some(feed) = judge.conclude()? {
                return Ok(Some(feed));
            }
        }
        self.inner.prepare()
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        self.inner.drain()
    }

    fn finish(&self) -> Result<()> {
        for (index, (judge, check)) in self.judges.iter().zip(&self.checks.list).enumerate() {
            judge.finding().inspect(|finding| self.run.failed_checks.add(self.node, index, check, finding));
        }
        self.inner.finish()
    }

    fn holds(&self, input: usize) -> bool {
        input == 0 && self.inner.holds(0)
    }
}

/// The records that break a rule: how many there are, and words for the earliest few.
#[derive(Default)]
struct Offenders {
    records: u64,
    /// By ordinal.
    earliest: BTreeMap<u64, String>,
    /// Whether there are more than those.
    has_more: bool,
}

impl Offenders {
    /// Adds `records` that have one description, of which the first has `ordinal`.
    fn add(&mut self, ordinal: u64, records: u64, describe: impl FnOnce() -> String) {
        self.records += records;
        self.has_more |= self.earliest.len() == SHOWN;
        if !self.has_more || self.earliest.last_key_value().is_some_and(|(&last, _)| ordinal < last) {
            self.earliest.insert(ordinal, describe());
        }
        if self.earliest.len() > SHOWN {
            self.earliest.pop_last();
        }
    }

    /// Says that the records do as `predicate` says, and lists the earliest. `None` if there is no record.
    fn finding(&self, predicate: &str) -> Option<String> {
        let (list, more) = (
            Vec::from_iter(self.earliest.values().map(String::as_str)).join(", "),
            if self.has_more { ", ..." } else { "" },
        );
        (self.records > 0).then(|| format!("{} record(s) {predicate}: {list}{more}", self.records))
    }
}

/// The names of `columns`, for a message.
fn names(columns: &[Slot], schema: &Schema, joint: &str) -> String {
    Vec::from_iter(columns.iter().map(|&slot| format!("`{}`", schema.field(slot).name))).join(joint)
}

/// Where a record came from, for a message.
fn place(run: &Run<'_>, origin: RowOrigin) -> String {
    match run.source_of(origin) {
        Some(_) => format!("row {} of `{}`", run.row_in_file(origin), run.file_name(origin)),
        None => format!("the group of row {}", origin.row),
    }
}
