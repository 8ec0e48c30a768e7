//! The limits on how many records may fail. They are judged on the totals of the whole run.

use std::collections::BTreeMap;

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::NodeId;
use clinker_plan::errors::Ceiling;

use super::DeadLetters;
use crate::context::Context;

/// How many entries the message of a ceiling quotes.
const REASONS_SHOWN: usize = 5;

impl DeadLetters {
    pub fn check_ceilings(&self, context: &Context<'_>) -> Result<()> {
        let (errors, tally, read) = (&context.plan.errors, self.tally(), context.counters.total());
        let reasons = lock(&self.reasons);
        if let Some(threshold) = errors.type_error_threshold
            && rate(tally.type_failures, read) > threshold
        {
            let cause = share(tally.type_failures, read, "had a value that does not fit its column");
            return Err(breach(
                format!("{cause}, which is above `type_error_threshold: {threshold}`"),
                "E368",
                &reasons.first(|reason| reason.is_type_failure),
            ));
        }
        let Some(config) = &errors.dead_letters else { return Ok(()) };
        for own in &config.per_source {
            let entries = tally.by_source.get(&own.source).copied().unwrap_or(0);
            if let Some(cause) = reached(own.ceiling, entries, context.counters.read_by(own.source).get()) {
                let message = format!("source `{}`: {cause}", context.plan.node(own.source).name);
                return Err(breach(
                    message,
                    "E316",
                    &reasons.first(|reason| reason.source == Some(own.source)),
                ));
            }
        }
        reached(config.ceiling, tally.total, read)
            .map_or(Ok(()), |cause| Err(breach(cause, "E315", &reasons.first(|_| true))))
    }
}

fn reached(ceiling: Option<Ceiling>, entries: u64, read: u64) -> Option<String> {
    let ceiling =
        ceiling.filter(|ceiling| read >= ceiling.min_records && rate(entries, read) >= ceiling.max_rate)?;
    Some(format!(
        "{}, which reaches `max_rate: {}`",
        share(entries, read, "were dead-lettered"),
        ceiling.max_rate
    ))
}

fn rate(count: u64, read: u64) -> f64 {
    count as f64 / read.max(1) as f64
}

fn share(count: u64, read: u64, what: &str) -> String {
    format!("{count} of {read} records ({:.1}%) {what}", 100.0 * rate(count, read))
}

fn breach(message: String, code: &'static str, reasons: &[&str]) -> RunError {
    RunError::data(reasons.iter().fold(message, |message, reason| message + "\n  " + reason))
        .code(code)
        .help("nothing was published; to see all the failed records, run once with a higher limit")
}

/// The reasons of the first entries, since a run that trips a ceiling publishes no dead-letter file.
#[derive(Default)]
pub struct FirstReasons {
    /// By node, as a dead-letter file is ordered. Each has enough for any ceiling's own first entries.
    by_node: BTreeMap<NodeId, Vec<Reason>>,
}

struct Reason {
    source: Option<NodeId>,
    is_type_failure: bool,
    text: String,
}

impl FirstReasons {
    pub fn add(
        &mut self,
        node: NodeId,
        source: Option<NodeId>,
        is_type_failure: bool,
        text: impl FnOnce() -> String,
    ) {
        let kept = self.by_node.entry(node).or_default();
        let alike =
            kept.iter().filter(|kept| (kept.source, kept.is_type_failure) == (source, is_type_failure));
        if alike.count() < REASONS_SHOWN {
            kept.push(Reason { source, is_type_failure, text: text() });
        }
    }

    pub fn absorb(&mut self, later: Self) {
        for (node, reasons) in later.by_node {
            reasons
                .into_iter()
                .for_each(|reason| self.add(node, reason.source, reason.is_type_failure, || reason.text));
        }
    }

    fn first(&self, counts: impl Fn(&Reason) -> bool) -> Vec<&str> {
        let reasons = self.by_node.values().flatten().filter(|reason| counts(reason));
        reasons.take(REASONS_SHOWN).map(|reason| &*reason.text).collect()
    }
}
