//! The user's own process: has the `driver` run each stage on the `splits` of the sources, and then runs the plan
//! itself, with a `replay` for each distributed node.

mod driver;
mod replay;
mod splits;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError};
use clinker_engine::context::Options;
use clinker_engine::run::Run;
use clinker_engine::scheduler::Stage;
use clinker_engine::{RemoteExecutor, Summary};
use clinker_plan::{Node, NodeId, NodeKind, Plan};
use tempfile::TempDir;

use self::driver::{Attempt, Driver};
use self::replay::{Replay, SinkReplay};
use crate::job::{self, JobSpec, Split, Task};
use crate::layout::{self, Layout, MAX_PARTITIONS, Root};
use crate::task_output::{self, Channel, TaskOutput};

/// Below this, a task takes longer to start than to run. Above the end, it is slow to run again.
const SPLIT_BYTES: std::ops::RangeInclusive<u64> = 4 << 20..=256 << 20;

/// Where and how to run on Spark.
pub struct Cluster {
    /// The value of `spark-submit --master`.
    pub master: String,
    pub partitions: Option<NonZeroUsize>,
    /// Where tasks leave their files. By default it is the folder that outputs start from.
    pub scratch: Option<PathBuf>,
    /// Further arguments of `spark-submit`.
    pub arguments: Vec<String>,
}

/// Runs `plan` on the cluster, with the output of a local run.
pub fn execute(plan: &Plan, options: &Options, cluster: &Cluster) -> Result<Summary> {
    let program =
        driver::find(cluster).inspect_err(|error| clinker_engine::record_refusal(plan, options, error))?;
    clinker_engine::execute_with(
        plan,
        options,
        Some(&Coordinator { cluster, program, layout: OnceLock::new(), done: OnceLock::new() }),
    )
}

struct Coordinator<'c> {
    cluster: &'c Cluster,
    program: PathBuf,
    layout: OnceLock<Layout>,
    done: OnceLock<CompletedTasks>,
}

/// What the tasks have left.
struct CompletedTasks {
    /// By stage and partition.
    attempts: Vec<Vec<Attempt>>,
    _scratch: TempDir,
}

impl RemoteExecutor for Coordinator<'_> {
    fn stage<'r>(
        &'r self,
        run: &'r Run<'r>,
        id: NodeId,
        node: &'r Node,
    ) -> Option<Result<Box<dyn Stage + 'r>>> {
        let replay = Replay::new(self, id, self.layout(run).stage_running(id)?);
        Some(match &node.kind {
            NodeKind::Sink(sink) => {
                SinkReplay::new(run, node, sink, replay).map(|stage| Box::new(stage) as Box<dyn Stage>)
            }
            _ => Ok(Box::new(replay)),
        })
    }

    fn work(&self, run: &Run<'_>) -> Result<()> {
        let layout = self.layout(run);
        if layout.stages.is_empty() {
            let reason = layout.single_task.iter().flatten().next().map_or("", String::as_str);
            run.log.warn(format_args!(
                "Spark is not used, since `{}` and all after it are one task: {reason}",
                run.plan.nodes[0].name
            ));
            return Ok(());
        }
        job::number_views(run, run.plan, layout);
        let folder = Path::new(".").join(self.cluster.scratch.as_ref().unwrap_or(&run.options.output_base));
        let scratch = TempDir::with_prefix_in(".clinker-spark-", &folder).map_err(|cause| {
            RunError::file("make a folder in", folder.display(), &cause)
                .help("name one that all workers mount, with `--spark-scratch`")
        })?;
        let job = JobSpec::new(run, layout, scratch.path())?;
        let mut driver =
            Driver::start(&self.program, self.cluster, &job, run.log, &run.options.cancellation)?;
        let attempts = self.run_stages(run, &job, &mut driver)?;
        self.done.get_or_init(|| CompletedTasks { attempts, _scratch: scratch });
        Ok(())
    }
}

impl Coordinator<'_> {
    fn layout(&self, run: &Run<'_>) -> &Layout {
        self.layout.get_or_init(|| {
            Layout::new(run.plan, |source| {
                run.inputs
                    .of(source)
                    .any(|(_, file)| file.is_remote() || !matches!(file.regular_size(), Ok(Some(_))))
            })
        })
    }

    fn run_stages(&self, run: &Run<'_>, job: &JobSpec, driver: &mut Driver) -> Result<Vec<Vec<Attempt>>> {
        let (layout, mut counts, mut splits) = (self.layout(run), Vec::new(), Vec::<Vec<Split>>::new());
        // The cuts must be made in the very files that the tasks read.
        let as_task = job.run(run.plan, run.options)?;
        for stage in &layout.stages {
            splits.push(match stage.root {
                Root::Read(source) => {
                    splits::divide(&as_task, source, |bytes| self.split_bytes(bytes, driver.cores), driver)?
                }
                _ => Vec::new(),
            });
            let inputs = stage.reads.iter().map(|&read| counts[read]);
            counts.push(match stage.root {
                Root::Read(_) => splits[counts.len()].len(),
                Root::Merge(_) => inputs.sum(),
                Root::Keyed(_) => {
                    self.cluster.partitions.map_or(driver.cores.max(inputs.max().unwrap_or(1)), usize::from)
                }
                Root::Restore(port) => {
                    counts
                        [layout.stages[stage.reads[0]].reads[layout::leading_input(run.plan.node(port.node))]]
                }
            });
        }
        if counts.iter().any(|&count| count > MAX_PARTITIONS) {
            return Err(RunError::config(format!(
                "a stage would have more than {MAX_PARTITIONS} partitions"
            ))
            .help("lower `--partitions`"));
        }
        let mut attempts = Vec::new();
        for (index, (stage, splits)) in layout.stages.iter().zip(splits).enumerate() {
            let task = |partition| Task::Work {
                stage: index,
                partition,
                counts: counts.clone(),
                split: splits.get(partition).cloned(),
            };
            let done = driver.run(Some(index), &stage.reads, (0..counts[index]).map(task).collect())?;
            absorb(run, stage.root, &done)?;
            attempts.push(done);
        }
        Ok(attempts)
    }

    /// How much of a source of this size one task reads.
    fn split_bytes(&self, bytes: u64, cores: usize) -> u64 {
        match self.cluster.partitions {
            Some(count) => bytes.div_ceil(count.get() as u64),
            None => bytes.div_ceil(cores as u64).clamp(*SPLIT_BYTES.start(), *SPLIT_BYTES.end()),
        }
    }

    fn attempts(&self, stage: usize) -> &[Attempt] {
        &self.done.get().expect("the tasks have run before any stage does").attempts[stage]
    }
}

fn outputs(attempts: &[Attempt], channel: Channel) -> Vec<TaskOutput<'_>> {
    let frames =
        attempts.iter().map(|attempt| attempt.report.frames.get(&channel).map_or(&[][..], Vec::as_slice));
    attempts.iter().zip(frames).map(|(attempt, frames)| TaskOutput { path: &attempt.data, frames }).collect()
}

/// Takes over the counts and the lines of a stage's tasks, and the error that a local run would have met first.
fn absorb(run: &Run<'_>, root: Root, attempts: &[Attempt]) -> Result<()> {
    let stops = attempts
        .iter()
        .enumerate()
        .filter_map(|(partition, attempt)| Some((partition, attempt.report.stop.as_ref()?)));
    let stop = stops.min_by_key(|&(partition, &(rank, _))| {
        (if matches!(root, Root::Keyed(_)) { rank } else { 0 }, partition)
    });
    let mut warnings = BTreeSet::new();
    for Attempt { report, log, .. } in
        &attempts[..stop.map_or(attempts.len(), |(partition, _)| partition + 1)]
    {
        // Each range of a file has the warnings of its head.
        let lines = log.lines().filter(|&line| !line.starts_with("warning: source") || warnings.insert(line));
        lines.for_each(|line| run.log.line(run.log.level, line));
        if let Root::Read(source) = root {
            run.counters.read_by(source).add(report.read);
        }
        for (counter, &count) in job::totals(run).iter().zip(&report.totals) {
            counter.add(count);
        }
        report.first_rows.iter().for_each(|&(file, row)| run.inputs.note_record(FileId(file), row));
    }
    stop.map_or(Ok(()), |(_, (_, stop))| Err(RunError::from(stop.clone())))?;
    task_output::concatenated(outputs(attempts, Channel::Reached)).try_for_each(|block| {
        block?.each(|_, rows| {
            run.counters.add_reached(rows);
            Ok(())
        })
    })
}
