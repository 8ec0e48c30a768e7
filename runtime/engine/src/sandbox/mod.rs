//! Runs a part of a plan and writes nothing: the ground of tests, previews, traces and the editor's samples.
//!
//! A sandbox builds a plan of its own from the nodes that it needs (`rewrite`). In that plan no sink has a
//! destination, and a source is real only if the caller asks for that (`stand_in`). It then runs the ordinary stages,
//! but has no step that reserves an output, loads a state, commits, or reports to a service. So whatever a real run
//! learns to touch, a sandbox does not.

mod rewrite;
mod stand_in;

use std::collections::BTreeMap;
use std::path::Path;

use clinker_columns::batch::Fields;
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_formats::input_file::InputFile;
use clinker_plan::sink::Sink;
use clinker_plan::{GivenRows, Node, NodeId, NodeKind, Plan, PortRef};

use self::rewrite::Rewritten;
use crate::context::{Context, Observer, Options, StateUse, Variables};
pub use crate::nodes::sink::tap::Choice;
use crate::nodes::sink::tap::{self, Kept};
use crate::optimise::{PASSES, optimise};
use crate::run::Run;
use crate::{database, discover, nodes, scheduler};

/// What to run of a plan. Its ids are those of that plan.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    /// The sources that read their real input, each with the most records to read. Any other has no rows, unless it
    /// is given some.
    pub real_sources: BTreeMap<NodeId, Option<u64>>,
    pub given: Vec<Given>,
    pub taps: Vec<Tap>,
    /// The nodes to run, besides those that the taps need.
    pub roots: Vec<NodeId>,
    /// Whether every failed record is only reported, whatever `error_handling` says, and no sink's checks are judged.
    pub passes_over_failures: bool,
}

/// Rows that take the place of a node's own.
#[derive(Clone, Debug)]
pub struct Given {
    /// The node whose columns they have.
    pub node: NodeId,
    /// The inputs that get them, each as a node and a position among its inputs. With `None`, `node` is a source,
    /// and they replace what it reads.
    pub readers: Option<Vec<(NodeId, usize)>>,
    /// What `$source.file` and messages call them.
    pub shown: String,
    pub rows: GivenRows,
}

/// A place whose rows the caller wants.
#[derive(Clone, Debug)]
pub struct Tap {
    pub from: Tapped,
    pub choice: Choice,
}

/// Which rows a [`Tap`] gets.
#[derive(Clone, Debug)]
pub enum Tapped {
    /// Those that a sink would write.
    Sink(NodeId),
    /// Those that leave one node by these ports, one port after another.
    Ports(Vec<PortRef>),
    /// Those of this entry of [`Sandbox::given`].
    Given(usize),
}

impl Sandbox {
    /// The rows of each tap. With an `observer` the optimiser is off, so that all of the work shows.
    pub fn run(
        &self,
        plan: &Plan,
        options: &Options,
        observer: Option<&dyn Observer>,
    ) -> Result<Vec<Vec<Fields>>> {
        let Rewritten { plan: part, sinks, taps, inputs, limits } = rewrite::rewrite(plan, self);
        let offline = options.offline || self.real_sources.is_empty();
        let mut options =
            Options { meter: None, preview: None, state: StateUse::Ignore, offline, ..options.clone() };
        if observer.is_some() {
            options.disabled_passes = PASSES.iter().map(|pass| pass.name.to_owned()).collect();
        }
        let mut optimised = optimise(&part, &options);
        for (source, limit) in limits {
            let hints = optimised.hints.of_mut(source);
            (hints.record_limit, hints.scan_filter) = (Some(limit), None);
        }
        let mut run = Run::new(&optimised.plan, &options)?;
        (run.context.compiled, run.context.hints, run.context.observer) = (&part, optimised.hints, observer);
        run.dead_letters.passes_over = self.passes_over_failures;
        self.execute(&mut run, inputs, &sinks, &taps).map_err(|error| run.stores.as_written(error))
    }

    fn execute(
        &self,
        run: &mut Run<'_>,
        stand_ins: BTreeMap<NodeId, InputFile>,
        sinks: &BTreeMap<NodeId, Sink>,
        taps: &[NodeId],
    ) -> Result<Vec<Vec<Fields>>> {
        Variables::require(run.plan, &run.options.vars)?;
        run.variables.require_secrets()?;
        open_inputs(run, stand_ins)?;

        let kept = self.taps.iter().map(|tap| Kept { choice: tap.choice.clone(), ..Kept::default() });
        let (run, kept) = (&*run, Vec::from_iter(kept));
        let stage = |id: NodeId| match (sinks.get(&id), run.plan.node(id)) {
            (Some(sink), node @ Node { kind: NodeKind::Sink(inert), .. }) => {
                let own = taps.iter().position(|&tap| tap == id).map(|tap| &kept[tap]);
                Ok(nodes::sink::checked(run, node, inert, tap::stage(run, node, sink, own)))
            }
            (_, node) => nodes::stage(run, id, node),
        };
        let stages = run.plan.nodes().map(|(id, _)| stage(id)).collect::<Result<Vec<_>>>()?;
        let ran = scheduler::execute(run, &stages);
        run.check_cancelled()?;
        if !kept.iter().any(Kept::is_full) {
            ran?;
        }
        run.failures.iter().try_for_each(|failures| failures.report(run, &run.dead_letters))?;
        run.failed_checks.report(run.log)?;
        run.dead_letters.check_ceilings(run)?;
        Ok(kept.iter().map(|kept| std::mem::take(&mut *lock(&kept.rows))).collect())
    }
}

/// Adds the one input of each stand-in, and finds those of the real sources.
fn open_inputs(run: &mut Run<'_>, mut stand_ins: BTreeMap<NodeId, InputFile>) -> Result<()> {
    database::locate(&mut run.context, &mut run.databases)?;
    let (plan, evaluate) = (run.plan, nodes::source::filter_evaluator(run.plan, run.options));
    for (id, _) in plan.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Source(_))) {
        match stand_ins.remove(&id) {
            Some(input) => drop(run.context.inputs.add(input)),
            None => discover::find_inputs_of(&mut run.context, id, &evaluate)?,
        }
    }
    database::connect(&run.context, &mut run.databases)
}

/// Whether all that the source `id` reads are regular files of this machine, at paths that a run accepts. It opens
/// nothing to find out.
pub fn reads_only_local_files(plan: &Plan, id: NodeId, options: &Options) -> bool {
    let NodeKind::Source(source) = &plan.node(id).kind else { return false };
    // Whatever lies beyond this machine is reached through a connector.
    let options = Options { offline: true, connectors: None, ..options.clone() };
    let mut context = Context::new(plan, &options);
    source.files().is_some()
        && discover::find_inputs_of(&mut context, id, discover::UNFILTERED).is_ok()
        && context.inputs.of(id).next().is_some()
        && context.inputs.of(id).all(|(_, file)| file.path().is_some_and(Path::is_file))
}
