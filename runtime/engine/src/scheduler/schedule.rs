//! Chooses the passes of a run, and their order.
//!
//! A batch that reaches a node too early (the second input of a merge, a reader of a variable whose writer
//! is still at work) is spooled, and replayed in a pass of its own. Nothing ever blocks on another node, so
//! no shape of graph can deadlock. Passes that spool nothing go first, which leaves spooling to graphs that
//! cannot do without it.
//!
//! An edge with a [`Barrier`] spools too. It opens only when nothing else can go on, for then every failure that can
//! be known without its rows is known.

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, SpooledBatch};
use clinker_columns::usage::Charge;
use clinker_plan::NodeId;
use clinker_plan::analysis::barriers::Barrier;
use clinker_plan::analysis::buffering::is_blocking;
use foldhash::HashMap;

use super::pass::Pass;
use super::steps::{Edge, Passage, Steps, Wiring};
use super::turns::Turns;
use super::{Feed, Flow, Job, Stage};
use crate::run::Run;

/// Runs every stage to its end. `stages` has one for each node of the plan.
pub fn execute<'r>(run: &'r Run<'r>, stages: &'r [Box<dyn Stage + 'r>]) -> Result<()> {
    let mut schedule = Schedule::new(run, stages);
    while schedule.finished.contains(&false) {
        let progressed = schedule.sweep(Patience::AvoidSpools)?
            || schedule.sweep(Patience::SpoolOnce)?
            || schedule.open_barriers()?;
        assert!(progressed, "a plan has no cycle, so some node can always go on");
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Patience {
    AvoidSpools,
    SpoolOnce,
}

struct Schedule<'r> {
    run: &'r Run<'r>,
    stages: &'r [Box<dyn Stage + 'r>],
    /// By node and port.
    readers: Vec<Vec<Vec<Edge>>>,
    finished: Vec<bool>,
    /// By node and input: whether the node has been given all that will come.
    ended: Vec<Vec<bool>>,
    spools: HashMap<Edge, Spool>,
    closed: HashMap<Edge, Barrier>,
    next_block: u64,
}

impl<'r> Schedule<'r> {
    fn new(run: &'r Run<'r>, stages: &'r [Box<dyn Stage + 'r>]) -> Self {
        let (mut readers, mut closed) = (vec![Vec::new(); stages.len()], HashMap::default());
        for (node, definition) in run.plan.nodes() {
            for (input, from) in definition.inputs.iter().enumerate() {
                let (ports, port): (&mut Vec<Vec<Edge>>, _) =
                    (&mut readers[from.node.index()], from.port as usize);
                ports.resize(ports.len().max(port + 1), Vec::new());
                ports[port].push(Edge { node, input });
                let barrier = run.failures.as_ref().and_then(|failures| failures.barrier(node, input));
                closed.extend(barrier.map(|barrier| (Edge { node, input }, barrier)));
            }
        }
        let ended = run.plan.nodes.iter().map(|node| vec![false; node.inputs.len()]).collect();
        let finished = vec![false; stages.len()];
        Self { run, stages, readers, finished, ended, spools: HashMap::default(), closed, next_block: 0 }
    }

    /// Of the barriers whose nodes wait for nothing else, opens those of the first kind. Returns whether any opened.
    fn open_barriers(&mut self) -> Result<bool> {
        let (plan, finished) = (self.run.plan, &self.finished);
        // Every failure upstream of the node is then known, on whichever input it lies.
        let is_due = |edge: &Edge| {
            let node = plan.node(edge.node);
            node.inputs.iter().map(|input| &input.node).chain(&node.after).all(|node| finished[node.index()])
        };
        let first = self.closed.iter().filter(|(edge, _)| is_due(edge)).map(|(_, &barrier)| barrier).min();
        let Some((failures, first)) = self.run.failures.as_ref().zip(first) else { return Ok(false) };
        let opened = self.closed.extract_if(|edge, barrier| *barrier == first && is_due(edge));
        failures.open(self.run, first, opened.map(|(edge, _)| edge.node)).map(|()| true)
    }

    /// Goes once through the nodes in flow order, doing what can be done. Returns whether anything could.
    fn sweep(&mut self, patience: Patience) -> Result<bool> {
        let mut progressed = false;
        for (node, definition) in self.run.plan.nodes() {
            let edges = (0..definition.inputs.len()).map(|input| Some(Edge { node, input }));
            for edge in edges.chain([None]) {
                progressed |= match edge {
                    Some(edge) => self.advance_input(edge, patience)?,
                    None => self.advance_node(node, patience).map_err(|error| error.in_node(node))?,
                };
                if progressed && patience == Patience::SpoolOnce {
                    return Ok(true);
                }
            }
        }
        Ok(progressed)
    }

    /// Replays what was spooled on `edge`, and ends it if its writer has finished.
    fn advance_input(&mut self, edge: Edge, patience: Patience) -> Result<bool> {
        if self.ended[edge.node.index()][edge.input] || !self.is_ready_for(edge) {
            return Ok(false);
        }
        let writer = self.run.plan.node(edge.node).inputs[edge.input].node;
        let mut replayed = false;
        if let Some(spool) = self.spools.remove(&edge) {
            let steps = Steps::new(writer, &[vec![edge]], self);
            if !patience.allows(&steps) {
                self.spools.insert(edge, spool);
                return Ok(false);
            }
            self.pass(&steps, replay_to(&spool, |batch, flow| flow.resend(batch)), false)?;
            replayed = true;
        }
        self.ended[edge.node.index()][edge.input] = self.finished[writer.index()];
        Ok(replayed || self.finished[writer.index()])
    }

    /// Drains and finishes `node`, if all its input has come.
    fn advance_node(&mut self, node: NodeId, patience: Patience) -> Result<bool> {
        let ended = &self.ended[node.index()];
        if self.finished[node.index()] || ended.contains(&false) || !self.may_start(node) {
            return Ok(false);
        }
        let stage = &self.stages[node.index()];
        let is_source = ended.is_empty();
        let sends = is_source || (0..ended.len()).any(|input| self.holds(Edge { node, input }));
        let steps = Steps::new(node, if sends { self.readers(node) } else { &[] }, self);
        if !patience.allows(&steps) {
            return Ok(false);
        }
        let _charge = self.run.charge(node);
        while let Some(feed) = stage.prepare()? {
            self.pass(&Steps::new(node, &[], self), feed, false)?;
        }
        if let Some(feed) = stage.drain()? {
            let streams = steps.edges(Passage::Stream).count() + 1 == steps.count();
            self.pass(&steps, feed, is_source && streams)?;
        }
        stage.finish()?;
        self.finished[node.index()] = true;
        Ok(true)
    }

    fn pass(&mut self, steps: &Steps, feed: Feed<'_>, finishes_records: bool) -> Result<()> {
        let (run, stages) = (self.run, self.stages);
        for edge in steps.edges(Passage::Spool).chain(steps.edges(Passage::Withhold)) {
            let _charge = run.charge(edge.node);
            self.spools.entry(edge).or_insert_with(|| Spool::new(&run.memory));
        }
        let pass = Pass {
            run,
            stages,
            spools: &self.spools,
            steps,
            finishes_records,
            turns: Turns::new(run.threads),
        };
        let _waiting = run.options.meter.is_some().then(Charge::to_nobody);
        pass.execute(feed, &mut self.next_block)
    }

    fn holds(&self, Edge { node, input }: Edge) -> bool {
        is_blocking(self.run.plan.node(node), input) || self.stages[node.index()].holds(input)
    }

    fn may_start(&self, node: NodeId) -> bool {
        self.run.plan.node(node).after.iter().all(|earlier| self.finished[earlier.index()])
    }

    fn is_ready_for(&self, edge: Edge) -> bool {
        let earlier = self.stages[edge.node.index()].waits_for(edge.input);
        !self.closed.contains_key(&edge)
            && self.may_start(edge.node)
            && earlier.iter().all(|&input| self.ended[edge.node.index()][input])
    }
}

impl Wiring for Schedule<'_> {
    fn readers(&self, node: NodeId) -> &[Vec<Edge>] {
        &self.readers[node.index()]
    }

    fn passage(&self, edge: Edge) -> Passage {
        if self.closed.contains_key(&edge) {
            Passage::Withhold
        } else if !self.is_ready_for(edge) || self.spools.contains_key(&edge) {
            Passage::Spool
        } else if self.holds(edge) {
            Passage::Hold
        } else {
            Passage::Stream
        }
    }
}

impl Patience {
    fn allows(self, steps: &Steps) -> bool {
        self == Self::SpoolOnce || steps.edges(Passage::Spool).next().is_none()
    }
}

/// A feed that sends the spool's batches on port 0.
pub fn replay<'a>(spool: &Spool) -> Feed<'a> {
    replay_to(spool, |batch, flow| flow.send(0, batch))
}

/// A feed that gives the spool's batches to `take`, one in each block.
pub fn replay_to<'a>(
    spool: &Spool,
    take: impl Fn(Batch, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
) -> Feed<'a> {
    let job = move |spooled: SpooledBatch| {
        Box::new(move |flow: &mut Flow<'_>| take(spooled.read()?, flow)) as Job<'a>
    };
    Box::new(spool.drain().into_iter().map(job).map(Ok))
}
