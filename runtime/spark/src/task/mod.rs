//! One task: a process that runs one stage for one partition, between the driver's pipes.
//!
//! It runs the whole plan with other stages for most nodes. Those of its own stage are the runtime's, the rest are
//! idle, and further nodes are spliced in where rows come (`shuffle_read`) and go (`shuffle_write`).

pub mod count;
mod keys;
mod pipes;
mod shuffle_read;
mod shuffle_write;
mod sink;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, FileId};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_engine::context::connectors::Connectors;
use clinker_engine::context::{Context, Options};
use clinker_engine::dead_letters::{self, Failure};
use clinker_engine::nodes;
use clinker_engine::nodes::source::SourceStage;
use clinker_engine::optimise::{Optimised, optimise};
use clinker_engine::run::Run;
use clinker_engine::scheduler::{self, Flow, Stage};
use clinker_plan::node::Merge;
use clinker_plan::{Node, NodeId, NodeKind, Plan, PortRef};

use self::shuffle_read::{ShuffleReader, SkipHead};
use self::shuffle_write::ShuffleWriter;
use self::sink::EncodingSink;
use crate::job::{self, JobSpec, Split, Task, TaskReport};
use crate::layout::{self, Root};
use crate::task_output::{self, Channel, TaskOutputWriter};

/// Runs one task. An error is one of the machine, for Spark to try again. Whatever would stop a local run goes in the
/// report.
pub fn run_task(job: &Path, task: &str, attempt: &str, connectors: &'static dyn Connectors) -> Result<()> {
    let job: JobSpec = job::load(job)?;
    let task = serde_json::from_str(task).map_err(|cause| RunError::config(format!("no task: {cause}")))?;
    let options = Options { connectors: Some(connectors), ..job.options() };
    let report = match task {
        Task::Count(split) => TaskReport {
            counted: count::count_split(&job.run(&job.plan, &options)?, &split),
            ..TaskReport::default()
        },
        Task::Work { stage, partition, counts, split } => {
            let path = task_output::data_path(&job.scratch, attempt);
            let output = TaskOutputWriter::create(&path).map_err(|cause| {
                RunError::file("create", path.display(), &cause)
                    .help("every worker must mount this folder, at this path")
            })?;
            let shared = Arc::new(Mutex::new(TaskState {
                output,
                report: TaskReport::default(),
                rank: u64::MAX,
                broken: None,
            }));
            TaskRun { job: &job, stage: &job.layout.stages[stage], partition, counts: &counts, split, shared }
                .run(&options)?
        }
    };
    job::save(&report, &task_output::report_path(&job.scratch, attempt))
}

struct TaskRun<'j> {
    job: &'j JobSpec,
    stage: &'j layout::SparkStage,
    partition: usize,
    counts: &'j [usize],
    split: Option<Split>,
    shared: Arc<Mutex<TaskState>>,
}

/// What all the stages of a task add to.
struct TaskState {
    output: TaskOutputWriter,
    report: TaskReport,
    /// The rank of the latest row to fail by its own fault.
    rank: u64,
    /// Why the output file or a pipe failed.
    broken: Option<RunError>,
}

impl TaskState {
    fn write_output(&mut self, channel: Channel, key: &[u8], payload: &[u8]) -> Result<()> {
        let added = self.output.add(channel, key, payload);
        self.checked(added)
    }

    fn checked<T>(&mut self, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| {
            self.broken
                .insert(RunError::transient(format!("a task cannot pass on its rows: {cause}")))
                .clone()
        })
    }

    fn fail(&mut self, run: &Context<'_>, node: NodeId, mut failure: Failure) -> Result<()> {
        if failure.trigger || self.rank == u64::MAX {
            self.rank = failure.origin.rank;
        }
        if let Err(error) = dead_letters::check(run, node, &failure) {
            self.report.stop.get_or_insert((self.rank, error.clone().into()));
            return Err(error);
        }
        let mut payload = Vec::new();
        failure.origin.rank = 0;
        failure.put(&mut payload);
        self.write_output(Channel::Failures(node), &self.rank.to_be_bytes(), &payload)
    }
}

impl TaskRun<'_> {
    fn run(self, options: &Options) -> Result<TaskReport> {
        let Optimised { plan, hints, .. } = optimise(&self.job.plan, options);
        let (plan, input_count) = self.spliced(plan);
        let mut run = self.job.run(&plan, options)?;
        run.context.hints = hints;
        let (shared, preceding) =
            (self.shared.clone(), self.split.as_ref().map_or(0, |split| split.preceding));
        run.dead_letters.divert(move |run, node, failure| match failure.origin.row {
            row if preceding > 0 && row <= preceding => Ok(()),
            _ => lock(&shared).fail(run, node, failure),
        });
        let stages = self.stages(&run, input_count)?;
        let result = scheduler::execute(&run, &stages);

        let mut shared = lock(&self.shared);
        shared.broken.take().map_or(Ok(()), Err)?;
        shared.write_output(Channel::Reached, &[], &run.counters.take_reached())?;
        let frames = shared.output.finish();
        let mut report = TaskReport { frames: shared.checked(frames)?, ..std::mem::take(&mut shared.report) };
        report.stop = report.stop.or(result.err().map(|error| (u64::MAX, error.into())));
        report.read = run.counters.total().saturating_sub(preceding);
        report.totals = job::totals(&run).iter().map(|counter| counter.get()).collect();
        report.first_rows =
            run.inputs.all().filter_map(|(file, _)| Some((file.0, run.inputs.first_row(file)?))).collect();
        Ok(report)
    }

    /// The plan with a node after each port that rows come from, then one for each exit; and how many come first.
    fn spliced(&self, mut plan: Plan) -> (Plan, usize) {
        let splice = |plan: &mut Plan, port: PortRef| {
            let Node { name, place, schema, column_types, .. } = plan.node(port.node).clone();
            let (inputs, kind) = (vec![port], NodeKind::Merge(Merge::default()));
            plan.nodes.push(Node {
                name,
                place,
                declared: 0,
                inputs,
                after: Vec::new(),
                schema,
                column_types,
                kind,
            });
            PortRef { node: NodeId(plan.nodes.len() as u32 - 1), port: 0 }
        };
        let mut before_all = |port: PortRef| {
            let spliced = splice(&mut plan, port);
            let readers = plan.nodes[..spliced.node.index()].iter_mut().flat_map(|node| &mut node.inputs);
            readers.filter(|input| **input == port).for_each(|input| *input = spliced);
            Some((port, spliced))
        };
        let replaced = match self.stage.root {
            Root::Read(node) => before_all(PortRef { node, port: 0 }),
            Root::Restore(port) => before_all(port),
            Root::Merge(node) | Root::Keyed(node) => {
                for (input, &port) in self.job.plan.node(node).inputs.iter().enumerate() {
                    plan.nodes[node.index()].inputs[input] = splice(&mut plan, port);
                }
                None
            }
        };
        let input_count = plan.nodes.len() - self.job.plan.nodes.len();
        for &(port, _) in &self.stage.exits {
            splice(&mut plan, replaced.filter(|(old, _)| *old == port).map_or(port, |(_, new)| new));
        }
        (plan, input_count)
    }

    /// One for each node of the spliced plan.
    fn stages<'r>(&'r self, run: &'r Run<'r>, input_count: usize) -> Result<Vec<Box<dyn Stage + 'r>>> {
        let mut stages: Vec<Box<dyn Stage + 'r>> = Vec::new();
        for (id, node) in run.plan.nodes().take(self.job.plan.nodes.len()) {
            stages.push(match (&node.kind, &self.split) {
                _ if !self.stage.nodes.contains(&id) => Box::new(Idle),
                (NodeKind::Source(source), Some(split)) => {
                    run.counters.read_by(id).add(split.preceding - split.head.records);
                    let files = FileId(split.files.start)..FileId(split.files.end);
                    Box::new(SourceStage::new(run, id, node, source).reading_only(files, split.range))
                }
                (NodeKind::Sink(sink), _) => Box::new(EncodingSink::new(run, id, sink, &self.shared)?),
                _ => nodes::stage(run, id, node)?,
            });
        }
        match &self.split {
            Some(split) => stages.push(Box::new(SkipHead { preceding: split.preceding })),
            None => {
                let restores = matches!(self.stage.root, Root::Restore(_));
                for blocks in pipes::receive(&run.memory, input_count)? {
                    stages.push(Box::new(ShuffleReader::new(run, blocks, restores)));
                }
            }
        }
        for &(port, exit) in &self.stage.exits {
            stages.push(Box::new(ShuffleWriter::new(run, self, port, exit)));
        }
        Ok(stages)
    }
}

/// A node of another stage.
struct Idle;

impl Stage for Idle {
    fn push(&self, _: usize, _: Batch, _: &mut Flow<'_>) -> Result<()> {
        Ok(())
    }

    fn holds(&self, _: usize) -> bool {
        true
    }
}
