//! The stages that stand for distributed nodes in the coordinator's run.

use clinker_plan::sink::Sink;
use clinker_plan::{Node, NodeId};
use clinker_runtime::batch::Batch;
use clinker_runtime::dead_letters::Failure;
use clinker_runtime::engine::{Feed, Flow, Job, Stage};
use clinker_runtime::error::Result;
use clinker_runtime::grouping::Passes;
use clinker_runtime::memory::batch_codec;
use clinker_runtime::nodes::sink::{Shape, SinkStage};
use clinker_runtime::run::Run;

use super::{Coordinator, shelved};
use crate::layout::{Exit, Root};
use crate::records::Gatherer;
use crate::shelf::{self, Channel, Lot, Lots};

/// Rejects what the node's tasks did, and sends its rows to those of its readers that run here.
pub struct Replay<'r> {
    coordinator: &'r Coordinator<'r>,
    id: NodeId,
    stage: usize,
    passes: Passes,
}

impl<'r> Replay<'r> {
    pub fn new(coordinator: &'r Coordinator<'r>, id: NodeId, stage: usize) -> Self {
        Self { coordinator, id, stage, passes: Passes::default() }
    }

    fn stages(&self) -> &[crate::layout::Stage] {
        &self.coordinator.layout.get().expect("the layout has made this stage").stages
    }

    fn lots(&self, stage: usize, channel: Channel, by_key: bool) -> Lots<'r> {
        let partitions = shelved(self.coordinator.attempts(stage), channel);
        if by_key { shelf::by_key(partitions) } else { shelf::in_turn(partitions) }
    }

    fn failures(&self) -> Feed<'r> {
        let is_keyed = self.stages()[self.stage].root == Root::Keyed(self.id);
        feed(self.lots(self.stage, Channel::Failures(self.id), is_keyed), |lot, flow| {
            lot.each(|_, failure| flow.reject(Failure::read(failure)))
        })
    }
}

fn feed<'a>(
    lots: Lots<'a>,
    take: impl Fn(Lot<'a>, &mut Flow<'_>) -> Result<()> + Clone + Send + 'a,
) -> Feed<'a> {
    Box::new(lots.map(move |lot| {
        let (lot, take) = (lot?, take.clone());
        Ok(Box::new(move |flow: &mut Flow<'_>| take(lot, flow)) as Job<'a>)
    }))
}

impl Stage for Replay<'_> {
    /// These rows are for another reader of its input.
    fn push(&self, _: usize, _: Batch, _: &mut Flow<'_>) -> Result<()> {
        Ok(())
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        Ok((self.passes.next() == 0).then(|| self.failures()))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let exits = self
            .stages()
            .iter()
            .enumerate()
            .flat_map(|(index, stage)| stage.exits.iter().map(move |exit| (index, exit)));
        let own = exits.filter(|(_, (port, exit))| port.node == self.id && *exit == Exit::Coordinator);
        let ports: Vec<_> = own.map(|(stage, (port, _))| (stage, port.port)).collect();
        Ok(Some(Box::new(ports.into_iter().flat_map(move |(stage, port)| {
            feed(self.lots(stage, Channel::Rows(self.id, port), false), move |lot, flow| {
                lot.each(|_, batch| flow.send_part(port as usize, batch_codec::decode(batch)))
            })
        }))))
    }

    fn holds(&self, _: usize) -> bool {
        true
    }
}

/// Writes the records that a sink's tasks have encoded, merging them if they are sorted.
pub struct Assembly<'r> {
    replay: Replay<'r>,
    is_sorted: bool,
    sink: SinkStage<'r>,
}

impl<'r> Assembly<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink, replay: Replay<'r>) -> Result<Self> {
        Ok(Self { replay, is_sorted: !sink.sort.is_empty(), sink: SinkStage::new(run, node, sink, &[])? })
    }

    fn records(&self) -> Feed<'_> {
        let Replay { coordinator, id, stage, .. } = self.replay;
        let reports = coordinator.attempts(stage).iter().map(|attempt| &attempt.report.sinks[&id]);
        let shapes = reports.map(|(notes, shapes)| {
            self.sink.encoder.absorb(notes);
            shapes.iter().map(|names| Shape::from(&names[..])).collect()
        });
        let shapes: std::sync::Arc<[Vec<Shape>]> = shapes.collect();
        feed(self.replay.lots(stage, Channel::Records(id), self.is_sorted), move |lot, flow| {
            let mut gatherer = Gatherer::default();
            lot.each(|partition, record| {
                gatherer.add(partition, &shapes[partition], record);
                Ok(())
            })?;
            self.sink.accept(gatherer.records, flow)
        })
    }
}

impl Stage for Assembly<'_> {
    fn push(&self, input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        self.replay.push(input, batch, flow)
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        Ok(match self.replay.passes.next() {
            0 => Some(self.replay.failures()),
            1 => Some(self.records()),
            _ => None,
        })
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        self.sink.drain()
    }

    fn finish(&self) -> Result<()> {
        self.sink.finish()
    }
}
