//! The limits on how many records may fail. They are judged on the totals of the whole run.

use clinker_plan::errors::Ceiling;

use super::DeadLetters;
use crate::error::{Result, RunError};
use crate::run::Run;

impl DeadLetters {
    pub fn check_ceilings(&self, run: &Run<'_>) -> Result<()> {
        let (errors, tally, read) = (&run.plan.errors, self.tally(), run.counters.total());
        if let Some(threshold) = errors.type_error_threshold
            && rate(tally.type_failures, read) > threshold
        {
            let cause = share(tally.type_failures, read, "had a value that does not fit its column");
            return Err(breach(
                format!("{cause}, which is above `type_error_threshold: {threshold}`"),
                "E368",
            ));
        }
        let Some(config) = &errors.dead_letters else { return Ok(()) };
        for own in &config.per_source {
            let entries = tally.by_source.get(&own.source).copied().unwrap_or(0);
            if let Some(cause) = reached(own.ceiling, entries, run.counters.read_by(own.source).get()) {
                return Err(breach(format!("source `{}`: {cause}", run.plan.node(own.source).name), "E316"));
            }
        }
        reached(config.ceiling, tally.total, read).map_or(Ok(()), |cause| Err(breach(cause, "E315")))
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

fn breach(message: String, code: &'static str) -> RunError {
    RunError::data(message)
        .code(code)
        .help("nothing was published; to see the failed records, run once with a higher limit")
}
