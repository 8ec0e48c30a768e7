//! What every node of one run shares: its options, identity, input files, counters and variables.

mod counters;
mod input_file;
mod inputs;
mod log;
mod options;
mod variables;
mod watch;

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::{DateTime, Utc};
use clinker_plan::paths::PathValues;
use clinker_plan::{Deferred, NodeId, Plan, Schema, hidden};
use uuid::Uuid;

pub use counters::{Counter, Counters, RowSet};
pub use input_file::{FileVersion, InputFile, OpenInput};
pub use inputs::Inputs;
pub use log::Log;
pub use options::{Options, Preview};
pub use variables::Variables;
pub use watch::Watch;

use crate::batch::Origin;
use crate::database::Databases;
use crate::dead_letters::DeadLetters;
use crate::documents::Documents;
use crate::error::{Result, RunError};
use crate::failures::FailureTracker;
use crate::memory::Memory;
use crate::nodes::sink::Printed;
use crate::publish::Ledger;

pub struct Run<'p> {
    pub plan: &'p Plan,
    pub options: &'p Options,
    pub threads: usize,
    pub memory: Memory,
    pub execution_id: String,
    pub batch_id: String,
    pub started: DateTime<Utc>,
    pub log: Log,
    /// Empty until the run has found its files.
    pub inputs: Inputs,
    pub documents: Documents,
    pub counters: Counters,
    pub watch: Watch,
    pub variables: Variables,
    pub dead_letters: DeadLetters,
    /// If a failure takes other records with it.
    pub failures: Option<FailureTracker>,
    pub ledger: Ledger,
    pub printed: Printed,
    pub databases: Databases,
}

impl<'p> Run<'p> {
    /// Touches no file.
    pub fn new(plan: &'p Plan, options: &'p Options) -> Result<Self> {
        Ok(Self { variables: Variables::new(plan, &options.vars)?, ..Self::without_variables(plan, options) })
    }

    /// A run that can find its files and describe itself, but must evaluate nothing.
    pub(crate) fn without_variables(plan: &'p Plan, options: &'p Options) -> Self {
        let threads = options.threads.or(plan.settings.threads).or(std::thread::available_parallelism().ok());
        let threads = threads.map_or(1, NonZeroUsize::get);
        let memory_limit = options.memory_limit.unwrap_or(plan.settings.memory_limit);
        let memory = Memory::new(memory_limit, options.spill_dir.clone(), threads);
        Self {
            plan,
            options,
            threads,
            documents: Documents::new(plan, &memory),
            failures: FailureTracker::new(plan, &memory),
            memory,
            execution_id: Uuid::now_v7().to_string(),
            batch_id: options.batch_id.clone().unwrap_or_else(|| Uuid::now_v7().to_string()),
            started: Utc::now(),
            log: Log { level: options.log_level },
            inputs: Inputs::new(plan),
            counters: Counters::new(plan),
            watch: Watch::default(),
            variables: Variables::default(),
            dead_letters: DeadLetters::default(),
            ledger: Ledger::new(options).with_threads(threads),
            printed: Printed::default(),
            databases: Databases::default(),
        }
    }

    /// Fails once the run has been asked to stop.
    pub fn check_interrupt(&self) -> Result<()> {
        crate::interrupt::check()
    }

    /// The source that read a record. None has read one that an aggregate made.
    pub fn source_of(&self, origin: Origin) -> Option<NodeId> {
        self.documents
            .aggregated_by(self.plan, origin.view)
            .is_none()
            .then(|| self.inputs.file(origin.file).source)
    }

    /// `$source.name`.
    pub fn source_name(&self, origin: Origin) -> &str {
        self.source_of(origin).map_or(inputs::MERGED, |source| &self.plan.node(source).name)
    }

    /// `$source.file`.
    pub fn file_name(&self, origin: Origin) -> &str {
        self.source_of(origin).map_or(inputs::MERGED, |_| &self.inputs.file(origin.file).shown)
    }

    /// The record's number within that file, from 1.
    pub fn row_in_file(&self, origin: Origin) -> u64 {
        let first = self.source_of(origin).and_then(|_| self.inputs.first_row(origin.file));
        origin.row.saturating_sub(first.map_or(0, |first| first - 1))
    }

    /// Whether a dead letter shows its record's columns.
    pub fn shows_failed_records(&self) -> bool {
        self.plan.errors.dead_letters.as_ref().is_some_and(|config| config.include_source_row)
    }

    /// Whether a failure needs its record, of these columns: to show it, or to find its correlation groups.
    pub fn needs_failed_records(&self, schema: &Schema) -> bool {
        self.shows_failed_records() || schema.find_hidden(hidden::GROUPS).is_some()
    }

    /// What the tokens of a sink's path stand for. `source_path` is the input file's, under fan-out.
    pub fn path_values<'a>(&'a self, source_path: &'a str) -> PathValues<'a> {
        let Self { plan, started, execution_id, batch_id, .. } = self;
        PathValues {
            source_path,
            pipeline_hash: &plan.source_hash,
            started: *started,
            execution_id,
            batch_id,
        }
    }

    /// Fills in the placeholders of `text`. `owner` says whose it is, as in "source `orders`".
    pub fn resolve(&self, text: &Deferred, owner: &str) -> Result<String> {
        text.resolve(|name| self.options.environment(name)).map_err(|name| {
            RunError::config(format!("{owner}: the environment variable `{name}` in `{text}` is not set"))
                .help(format!("set it, or give it a default: `${{{name}:-TEXT}}`"))
        })
    }
}

/// A panic on another thread already ends the run, so a poisoned lock needs no second one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
