//! What every part of a run may read: the plan, the caller's options, the run's identity, its inputs and its counts.
//! The services that write outputs are apart from it, in [`Run`](crate::run::Run).

pub mod connectors;
mod counters;
mod hints;
mod host;
mod inputs;
mod meter;
mod observer;
mod options;
mod parameters;
mod path_columns;
mod progress;
mod storage;
mod stores;
mod variables;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use clinker_columns::batch::RowOrigin;
use clinker_columns::error::Result;
use clinker_columns::log::Log;
use clinker_columns::memory::Memory;
use clinker_columns::usage::Charge;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::{Reading, Watch};
use clinker_formats::store::FileVersion;
use clinker_plan::expr::Arena;
use clinker_plan::file_names::PathValues;
use clinker_plan::source::Source;
use clinker_plan::{NodeId, Plan, Schema, hidden};

pub use self::counters::{Counters, RowSet};
pub use self::hints::{Hints, NodeHints, RankLimit, ScanFilter};
pub use self::host::{
    Artifact, ArtifactKind, ArtifactState, Event, Host, Outcome, Phase, Progress, SystemHost,
};
pub use self::inputs::Inputs;
pub use self::meter::{Meter, NodeMeter};
pub use self::observer::{FailedRecord, Observer, TransformStep};
pub use self::options::{Options, Preview, StateUse};
pub use self::parameters::Argument;
use self::path_columns::PathLayouts;
pub use self::path_columns::{PathLayout, PathValue};
use self::progress::Gauges;
pub use self::storage::Settings;
pub use self::stores::Stores;
pub use self::variables::{Sharers, Variables};
use crate::documents::{Cursor, Documents};

/// The facts of one run. Making it touches no file.
pub struct Context<'p> {
    /// The plan that runs.
    pub plan: &'p Plan,
    /// The plan as it was compiled, before the optimiser. It has the same nodes and columns.
    pub compiled: &'p Plan,
    pub hints: Hints,
    pub options: &'p Options,
    pub host: &'p dyn Host,
    pub threads: usize,
    pub memory: Memory,
    pub execution_id: String,
    pub batch_id: String,
    /// What `{increment}` stands for. It is that of a first run until the state has been read.
    pub increment: String,
    pub started: DateTime<Utc>,
    pub log: Log,
    pub stores: Arc<Stores>,
    /// Empty until the run has found its files.
    pub inputs: Inputs,
    path_layouts: PathLayouts,
    pub documents: Documents,
    pub counters: Counters,
    pub gauges: Gauges,
    pub watch: Watch,
    /// Only a run in a sandbox has one.
    pub observer: Option<&'p dyn Observer>,
}

/// A block that is being worked on.
#[derive(Clone, Copy)]
pub struct BlockId {
    /// Its place in the order of the whole run.
    pub number: u64,
    /// The thread that has it, from 0.
    pub worker: usize,
}

impl<'p> Context<'p> {
    pub fn new(plan: &'p Plan, options: &'p Options) -> Self {
        let threads = options.threads.or(plan.settings.threads).or(std::thread::available_parallelism().ok());
        let (threads, host) = (threads.map_or(1, NonZeroUsize::get), &*options.host);
        let memory_limit = options.memory_limit.unwrap_or(plan.settings.memory_limit);
        let memory = Memory::new(memory_limit, options.spill_folder().map(Path::to_owned), threads)
            .capped(options.spill_cap)
            .cancelled_by(&options.cancellation);
        Self {
            plan,
            compiled: plan,
            hints: Hints::default(),
            options,
            host,
            threads,
            documents: Documents::new(plan, &memory),
            memory,
            execution_id: options.execution_id.clone().unwrap_or_else(|| host.new_id().to_string()),
            batch_id: options.batch_id.clone().unwrap_or_else(|| host.new_id().to_string()),
            increment: increment_text(1),
            started: host.now(),
            log: Log { level: options.log_level },
            stores: Arc::default(),
            inputs: Inputs::new(plan),
            path_layouts: PathLayouts::new(plan),
            counters: Counters::new(plan),
            gauges: Gauges::default(),
            watch: Watch::default(),
            observer: None,
        }
    }

    /// Whether the run stores a state, so that no later one reads the same input.
    pub fn advances_state(&self) -> bool {
        self.plan.settings.state.is_some()
            && self.options.state == StateUse::Advance
            && self.options.preview.is_none()
    }

    pub fn set_increment(&mut self, number: u64) {
        self.increment = increment_text(number);
    }

    /// Fails once the run has been cancelled.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.options.cancellation.check()
    }

    /// The figures of `node`, if the run is measured.
    #[inline]
    pub fn meter(&self, node: NodeId) -> Option<&NodeMeter> {
        self.options.meter.as_ref().map(|meter| meter.of(node))
    }

    /// Charges this thread's work to `node` while the result lives, if the run is measured.
    #[inline]
    pub fn charge(&self, node: NodeId) -> Option<Charge> {
        self.meter(node).map(|meter| Charge::to(&meter.usage))
    }

    /// The observer, if there is one, and the node that has `arena`.
    #[inline]
    pub fn observer_of(&self, arena: &Arena) -> Option<(&dyn Observer, NodeId)> {
        let observer = self.observer?;
        let has_it = |own: &&Arena| std::ptr::eq(*own, arena);
        self.plan
            .nodes()
            .find(|(_, node)| node.kind.arenas().iter().any(has_it))
            .map(|(id, _)| (observer, id))
    }

    /// The time, which is never before the run's start even if the clock is set back.
    pub fn now(&self) -> DateTime<Utc> {
        self.host.now().max(self.started)
    }

    /// How the source called `node` reads the whole of `file`.
    pub fn reading<'a>(&'a self, node: &'a str, source: &'a Source, file: &'a InputFile) -> Reading<'a> {
        let Options { block_bytes, ref cancellation, .. } = *self.options;
        Reading {
            node,
            source: self.path_layout(file).map_or(source, |layout| &layout.in_files),
            file,
            range: None,
            page: None,
            conditions: &[],
            block_bytes,
            log: self.log,
            watch: &self.watch,
            cancellation,
            memory: &self.memory,
        }
    }

    /// Finds the documents of one batch's records. It must not outlive the batch, since later blocks add headers.
    pub fn document_cursor(&self) -> Cursor<'_> {
        Cursor::new(self.plan, &self.documents, self.inputs.sources())
    }

    /// The source that read a record. None has read one that an aggregate made.
    pub fn source_of(&self, origin: RowOrigin) -> Option<NodeId> {
        self.documents
            .aggregated_by(self.plan, origin.view)
            .is_none()
            .then(|| self.inputs.file(origin.file).source)
    }

    /// `$source.name`.
    pub fn source_name(&self, origin: RowOrigin) -> &str {
        self.source_of(origin).map_or(inputs::MERGED, |source| &self.plan.node(source).name)
    }

    /// `$source.file`.
    pub fn file_name(&self, origin: RowOrigin) -> &str {
        self.source_of(origin).map_or(inputs::MERGED, |_| &self.inputs.file(origin.file).shown)
    }

    /// The size and time of the record's file, if that is a named regular one.
    pub fn file_version(&self, origin: RowOrigin) -> Option<FileVersion> {
        self.source_of(origin).and_then(|_| self.inputs.file(origin.file).named_version())
    }

    /// The record's number within that file, from 1.
    pub fn row_in_file(&self, origin: RowOrigin) -> u64 {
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
        let Self { plan, started, increment, execution_id, batch_id, .. } = self;
        PathValues {
            source_path,
            pipeline_hash: &plan.source_hash,
            started: *started,
            increment,
            execution_id,
            batch_id,
        }
    }
}

fn increment_text(number: u64) -> String {
    format!("{number:06}")
}
