//! A whole run: find the inputs, move the records, judge the failures, publish.

use std::fmt::{self, Display, Formatter};

use clinker_columns::error::{Result, RunError, Status};
use clinker_plan::{Node, NodeId, NodeKind, Plan};

use crate::committer::{Committer, commit_all};
use crate::context::{Options, Phase, Variables};
use crate::observe::{Lineage, Spool, outcome, progress};
use crate::optimise::optimise;
use crate::publish::{self, Published};
use crate::run::Run;
use crate::scheduler::{self, Stage};
use crate::state::Increment;
use crate::{database, dead_letters, discover, nodes};

/// The counts of a run that finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub total: u64,
    pub ok: u64,
    pub written: u64,
    pub dead_letters: u64,
    pub null_dropped: u64,
    pub outputs: Vec<Published>,
}

/// After an error no output has changed, unless publication itself failed, which the error then says.
pub fn execute(plan: &Plan, options: &Options) -> Result<Summary> {
    execute_with(plan, options, None)
}

/// Has some of a run's nodes do their work in other processes.
pub trait RemoteExecutor: Sync {
    /// The stage that stands for `node` in this process, if it is one of them.
    fn stage<'r>(
        &'r self,
        run: &'r Run<'r>,
        id: NodeId,
        node: &'r Node,
    ) -> Option<Result<Box<dyn Stage + 'r>>>;

    /// Called when the inputs are found and the outputs reserved, before any stage runs.
    fn work(&self, run: &Run<'_>) -> Result<()>;
}

pub fn execute_with(plan: &Plan, options: &Options, remote: Option<&dyn RemoteExecutor>) -> Result<Summary> {
    let optimised = optimise(plan, options);
    let mut run =
        Run::new(&optimised.plan, options).inspect_err(|error| record_refusal(plan, options, error))?;
    (run.context.compiled, run.context.hints) = (plan, optimised.hints);
    let lineage = options.lineage_events.as_ref().map(|path| Lineage::start(&run, path)).transpose();
    let lineage = lineage.inspect_err(|error| write_metrics(&run, Err(error)))?;
    let result = process(&mut run, remote).map(|()| Summary::of(&run));
    let result = result.map_err(|error| run.stores.as_written(error));
    for (id, _) in plan.nodes() {
        run.meter(id).map(|meter| meter.read.add(run.counters.read_by(id).get()));
    }
    let ending = result.as_ref().map(Summary::status);
    run.staged.clean_up(&run, ending.unwrap_or_else(|error| error.status));
    run.host.conclude(&|| outcome(&run));
    write_metrics(&run, ending);
    if let Some(lineage) = lineage {
        lineage.finish(&run, ending);
    }
    result
}

/// Writes the metrics file of a run that `error` keeps from starting.
pub fn record_refusal(plan: &Plan, options: &Options, error: &RunError) {
    write_metrics(&Run::without_variables(plan, options), Err(error));
}

fn write_metrics(run: &Run<'_>, ending: Result<Status, &RunError>) {
    if let Ok(Some(spool)) = Spool::find(run) {
        spool.write(run, ending);
    }
}

fn process(run: &mut Run<'_>, remote: Option<&dyn RemoteExecutor>) -> Result<()> {
    Variables::require(run.plan, &run.options.vars)?;
    run.variables.require_secrets()?;
    // A spool whose path is refused stops the run, since nothing could record it.
    Spool::find(run)?;
    database::locate(&mut run.context, &mut run.databases)?;
    let evaluate = nodes::source::filter_evaluator(run.plan, run.options);
    run.increment = Increment::open(&mut run.context, &mut run.databases)?;
    publish::check_paths(run, &run.ledger)?;
    match &mut run.increment {
        Some(increment) => increment.find_inputs(&mut run.context, &evaluate)?,
        None => discover::find_inputs(&mut run.context, &evaluate)?,
    }
    publish::protect_files(&run.context, &run.databases, &mut run.ledger)?;
    run.staged.stage(&mut run.context)?;
    database::connect(&run.context, &mut run.databases)?;
    if let Some(increment) = &mut run.increment
        && !increment.begin(&run.context, &run.databases, &mut run.ledger)?
    {
        return Ok(());
    }
    let run = &*run;
    let stage = |(id, node)| {
        remote
            .and_then(|remote| remote.stage(run, id, node))
            .unwrap_or_else(|| nodes::stage(run, id, node))
            .map_err(|error| error.in_node(id))
    };
    let stages = run.plan.nodes().map(stage).collect::<Result<Vec<_>>>();
    let state = run.increment.as_ref();
    let state =
        state.and_then(|state| state.committer(run, (&run.databases, &run.ledger), run.failures.as_ref()));
    let state = Vec::from_iter(state.iter().map(|state| state as &dyn Committer));
    let (databases, with_state) = run.databases.committers();
    let outputs = [&run.printed as &dyn Committer, &run.ledger];
    // A commit that a database refuses must leave the files as they were, so the files come later. But the state says
    // that the files are final, so it comes last, and with it the rows of the database that holds it.
    let to_prepare = [&databases[..], &with_state, &outputs, &state].concat();
    let to_commit = [&databases[..], &outputs, &with_state, &state].concat();
    let staged = stages.and_then(|stages| {
        run.enter(Phase::Executing)?;
        progress::during(run, || {
            dead_letters::record_pipes(run)?;
            remote.map_or(Ok(()), |remote| remote.work(run))?;
            stage_outputs(run, &stages)?;
            to_prepare.iter().try_for_each(|committer| committer.prepare(run))
        })
    });
    // A signal often shows first as a failed read.
    run.check_cancelled().and(staged)?;
    run.enter(Phase::Publishing)?;
    commit_all(&to_commit)
}

fn stage_outputs<'r>(run: &'r Run<'r>, stages: &[Box<dyn Stage + 'r>]) -> Result<()> {
    scheduler::execute(run, stages)?;
    run.enter(Phase::Finalizing)?;
    run.failures.iter().try_for_each(|failures| failures.report(run, &run.dead_letters))?;
    run.failed_checks.report(run.log)?;
    run.dead_letters.check_ceilings(run)?;
    run.dead_letters.write_rejects(run, &run.ledger)?;
    run.dead_letters.write_files(run, &run.ledger)
}

/// Whether a sink's records go to standard output, which then has room for nothing else.
pub fn writes_to_stdout(plan: &Plan) -> bool {
    plan.nodes.iter().any(|node| matches!(&node.kind, NodeKind::Sink(sink) if sink.writes_standard_output()))
}

impl Summary {
    fn of(run: &Run<'_>) -> Self {
        Self {
            total: run.counters.total(),
            ok: run.counters.ok.get(),
            written: run.counters.written.get(),
            dead_letters: run.dead_letters.tally().total,
            null_dropped: run.counters.null_dropped.get(),
            outputs: run.ledger.published(),
        }
    }

    pub fn status(&self) -> Status {
        if self.dead_letters == 0 { Status::Success } else { Status::DeadLetters }
    }
}

impl Display for Summary {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { total, ok, written, dead_letters, null_dropped, .. } = self;
        writeln!(out, "Pipeline complete: {total} total, {ok} ok, {written} written, {dead_letters} dlq")?;
        if *null_dropped > 0 {
            writeln!(out, "{null_dropped} record(s) excluded by null_order: drop")?;
        }
        Ok(())
    }
}
