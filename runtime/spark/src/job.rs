//! What the coordinator tells its tasks, and what they tell it. Both ends are the same binary, so none of this is
//! a format to keep.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use clinker_columns::batch::{FileId, RowOrigin, RowOrigins, View};
use clinker_columns::error::{Cause, Result, RunError, Status};
use clinker_engine::context::Options;
use clinker_engine::nodes::sink::EncoderNotes;
use clinker_engine::run::Run;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::FileRange;
use clinker_formats::store::FileVersion;
use clinker_plan::{Level, Name, NodeId, NodeKind, Plan};
use clinker_semantics::paths::resolve;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::task_output::{Channel, FrameLocation};

/// What all the tasks of a run have in common.
#[derive(Serialize, Deserialize)]
pub struct JobSpec {
    /// As it was compiled. Each task optimises it as the coordinator did.
    pub plan: Plan,
    pub layout: Layout,
    /// The folder, which every worker mounts, where tasks leave their files.
    pub scratch: PathBuf,
    files: Vec<(NodeId, Option<PathBuf>, String, Option<FileVersion>)>,
    /// The sources whose files [may be excerpts](InputFile::may_be_excerpt).
    replayed: Vec<NodeId>,
    vars: Vec<(String, String)>,
    memory_limit: Option<u64>,
    spill_dir: Option<PathBuf>,
    spill_cap: Option<u64>,
    block_bytes: usize,
    disabled_passes: Vec<String>,
    log_level: Level,
    quiet: bool,
    started: DateTime<Utc>,
    execution_id: String,
    batch_id: String,
    source_batches: Vec<String>,
}

/// What the driver asks one task to do.
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Counts the records of a split, which also shows whether it ends where a record does.
    Count(Split),
    /// `counts` has the number of partitions of each stage.
    Work { stage: usize, partition: usize, counts: Vec<usize>, split: Option<Split> },
}

/// One task's share of a source.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub files: Range<u32>,
    /// Set if the split is only a part of one file.
    pub range: Option<FileRange>,
    /// What the head of that range holds, which belongs to another split.
    pub head: SplitCounts,
    /// How many records of the source come before it.
    pub preceding: u64,
}

/// What a first reading of a split has found.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitCounts {
    pub records: u64,
    pub lines: u64,
    pub failed: bool,
    /// Whether it has a date whose order of day and month only the whole file settles.
    pub has_ambiguous_dates: bool,
}

/// What a task tells the coordinator when it ends.
#[derive(Default, Serialize, Deserialize)]
pub struct TaskReport {
    pub counted: SplitCounts,
    /// What stopped the task, and the rank of the row at fault.
    pub stop: Option<(u64, TaskError)>,
    pub frames: BTreeMap<Channel, Vec<FrameLocation>>,
    pub read: u64,
    /// The files that it had records of, each with the row number of the first.
    pub first_rows: Vec<(u32, u64)>,
    /// The values of the counters that [`totals`] lists.
    pub totals: Vec<u64>,
    /// For each sink, what it has to say at the end, and the carried columns of its records.
    pub sinks: BTreeMap<NodeId, (EncoderNotes, Vec<Vec<Name>>)>,
}

/// The counts that are simply added up over tasks.
pub fn totals<'r>(run: &'r Run<'_>) -> [&'r clinker_columns::sync::Counter; 5] {
    let counters = &run.counters;
    [&counters.written, &counters.null_dropped, &counters.filtered, &counters.duplicates, &run.watch.bytes]
}

/// A [`RunError`] on its way from a task to the coordinator.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskError {
    status: u8,
    code: Option<String>,
    message: String,
    help: Option<String>,
    cause: Option<Cause>,
}

impl From<RunError> for TaskError {
    fn from(RunError { status, code, message, help, cause, .. }: RunError) -> Self {
        Self { status: status as u8, code: code.map(str::to_owned), message, help, cause }
    }
}

impl From<TaskError> for RunError {
    fn from(TaskError { status, code, message, help, cause }: TaskError) -> Self {
        let status = [Status::Config, Status::Data]
            .into_iter()
            .find(|&each| each as u8 == status)
            .unwrap_or(Status::Io);
        Self { code: code.map(|code| &*code.leak()), help, cause, ..Self::new(status, message) }
    }
}

impl JobSpec {
    pub fn new(run: &Run<'_>, layout: &Layout, scratch: &Path) -> Result<Self> {
        let absolute = |path: &Path| {
            std::path::absolute(path).map_err(|cause| RunError::file("find", path.display(), &cause))
        };
        let file = |(id, file): (FileId, &InputFile)| {
            let Some(path) = file.path().filter(|_| layout.single_task[file.source.index()].is_none()) else {
                return Ok((file.source, None, file.shown.clone(), file.named_version()));
            };
            // Tasks share no open file. Where one can be made, a hard link keeps the input for them if another
            // takes its name. Otherwise they see that as a change.
            let link = scratch.join(format!("input-{}", id.0));
            let path = absolute(if std::fs::hard_link(resolve(path), &link).is_ok() { &link } else { path })?;
            let input = InputFile::new(file.source, path.clone(), file.shown.clone());
            let held = input.hold().map_err(|cause| RunError::file("read", &file.shown, &cause))?;
            Ok((input.source, Some(path), input.shown, held.map(|held| held.version)))
        };
        Ok(Self {
            plan: run.compiled.clone(),
            layout: layout.clone(),
            scratch: absolute(scratch)?,
            files: run.inputs.all().map(file).collect::<Result<_>>()?,
            replayed: run
                .inputs
                .all()
                .filter_map(|(_, file)| file.may_be_excerpt.then_some(file.source))
                .collect(),
            vars: run.options.vars.clone(),
            memory_limit: run.options.memory_limit,
            spill_dir: run.options.spill_folder().map(absolute).transpose()?,
            spill_cap: run.options.spill_cap,
            block_bytes: run.options.block_bytes,
            disabled_passes: run.options.disabled_passes.clone(),
            log_level: run.options.log_level,
            quiet: run.options.quiet,
            started: run.started,
            execution_id: run.execution_id.clone(),
            batch_id: run.batch_id.clone(),
            source_batches: run
                .plan
                .nodes()
                .map(|(id, _)| run.inputs.batch_id(id, run.host).to_owned())
                .collect(),
        })
    }

    /// Spark gives a task one core, and so all that a task does happens in order.
    pub fn options(&self) -> Options {
        Options {
            threads: Some(NonZeroUsize::MIN),
            memory_limit: self.memory_limit,
            spill_dir: self.spill_dir.clone(),
            spill_cap: self.spill_cap,
            block_bytes: self.block_bytes,
            disabled_passes: self.disabled_passes.clone(),
            vars: self.vars.clone(),
            batch_id: Some(self.batch_id.clone()),
            log_level: self.log_level,
            quiet: self.quiet,
            ..Options::default()
        }
    }

    /// A run of `plan`, which starts with the job's nodes, that has the coordinator's identity and files.
    pub fn run<'p>(&self, plan: &'p Plan, options: &'p Options) -> Result<Run<'p>> {
        let mut run = Run::new(plan, options)?;
        (run.context.started, run.context.execution_id) = (self.started, self.execution_id.clone());
        for (source, path, shown, version) in self.files.iter().cloned() {
            let mut file = match path {
                Some(path) => InputFile::new(source, path, shown),
                None => InputFile::without_file(source, shown),
            };
            file.may_be_excerpt = self.replayed.contains(&source);
            run.context.inputs.add(file.expecting(version));
        }
        self.plan
            .nodes()
            .zip(&self.source_batches)
            .for_each(|((id, _), batch)| run.inputs.set_batch_id(id, batch));
        number_views(&run, &self.plan, &self.layout);
        Ok(run)
    }
}

/// Numbers every view that a task can meet, in a fixed order, so that a number means the same in every process.
pub fn number_views(run: &Run<'_>, plan: &Plan, layout: &Layout) {
    let mut views: Vec<BTreeSet<View>> = Vec::new();
    for (id, node) in plan.nodes() {
        let incoming = node.record_inputs().iter().flat_map(|input| &views[input.node.index()]).copied();
        let incoming = incoming.chain(node.inputs.is_empty().then_some(View::AS_READ));
        let mut origins: RowOrigins =
            incoming.map(|view| RowOrigin { view, ..RowOrigin::new(FileId::NONE, 0) }).collect();
        match node.kind {
            _ if layout.single_task[id.index()].is_some() => {}
            NodeKind::Aggregate(_) => run.documents.join_documents(id, &mut origins),
            NodeKind::Reshape(_) => run.documents.join_units(id, &mut origins),
            _ => {}
        }
        views.push(origins.iter().map(|origin| origin.view).collect());
    }
}

pub fn save(value: &impl Serialize, path: &Path) -> Result<()> {
    let bytes = bincode::serde::encode_to_vec(value, bincode::config::standard());
    let written = bytes.map_err(std::io::Error::other).and_then(|bytes| std::fs::write(path, bytes));
    written.map_err(|cause| RunError::file("write", path.display(), &cause))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let decode = |bytes: Vec<u8>| {
        bincode::serde::decode_from_slice(&bytes, bincode::config::standard()).map_err(std::io::Error::other)
    };
    std::fs::read(path)
        .and_then(decode)
        .map(|(value, _)| value)
        .map_err(|cause| RunError::file("read", path.display(), &cause))
}
