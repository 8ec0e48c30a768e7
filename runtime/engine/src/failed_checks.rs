//! The checks of data sets that have failed, which are reported together once every sink has finished.

use std::collections::BTreeMap;
use std::sync::Mutex;

use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_columns::sync::lock;
use clinker_plan::Node;
use clinker_plan::checks::DataCheck;

/// Whether each failure only warns, and its message. They are ordered as their sinks and checks are declared.
#[derive(Default)]
pub struct FailedChecks(Mutex<BTreeMap<(u32, usize), (bool, String)>>);

impl FailedChecks {
    /// Notes that `check`, which is number `index` of `sink`, has failed as `finding` says.
    pub fn add(&self, sink: &Node, index: usize, check: &DataCheck, finding: &str) {
        let message = format!("sink `{}`: the check `{}` fails: {finding}", sink.name, check.name);
        lock(&self.0).insert((sink.declared, index), (check.warn_only, message));
    }

    /// Logs the failures that only warn, and fails with all the others.
    pub fn report(&self, log: Log) -> Result<()> {
        let (warnings, errors): (Vec<_>, Vec<_>) =
            std::mem::take(&mut *lock(&self.0)).into_values().partition(|(warns, _)| *warns);
        warnings.iter().for_each(|(_, message)| log.warn_with_code("W425", message));
        let message = match &errors[..] {
            [] => return Ok(()),
            [(_, only)] => only.clone(),
            all => all
                .iter()
                .fold(format!("{} checks failed", all.len()), |text, (_, each)| format!("{text}\n  {each}")),
        };
        Err(RunError::data(message)
            .code("E425")
            .help("nothing was published; mend the input, or give the check `severity: warn`"))
    }
}
