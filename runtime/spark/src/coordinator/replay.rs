//! The stages that stand for distributed nodes in the coordinator's run.

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::batch_codec;
use clinker_engine::dead_letters::Failure;
use clinker_engine::grouping::Passes;
use clinker_engine::nodes::sink::{Shape, SinkStage};
use clinker_engine::run::Run;
use clinker_engine::scheduler::{Feed, Flow, Job, Stage};
use clinker_plan::sink::Sink;
use clinker_plan::{Node, NodeId};

use super::{Coordinator, outputs};
use crate::layout::{Exit, Root};
use crate::records::RecordsBuilder;
use crate::task_output::{self, Channel, EntryBlock, EntryBlocks};

/// Rejects the rows that failed in the node's tasks, and sends its rows to those of its readers that run here.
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

    fn stages(&self) -> &[crate::layout::SparkStage] {
        &self.coordinator.layout.get().expect("the layout has made this stage").stages
    }

    fn blocks(&self, stage: usize, channel: Channel, by_key: bool) -> EntryBlocks<'r> {
        let partitions = outputs(self.coordinator.attempts(stage), channel);
        if by_key { task_output::merged_by_key(partitions) } else { task_output::concatenated(partitions) }
    }

    fn failures(&self) -> Feed<'r> {
        let is_keyed = self.stages()[self.stage].root == Root::Keyed(self.id);
        feed(self.blocks(self.stage, Channel::Failures(self.id), is_keyed), |block, flow| {
            block.each(|_, failure| flow.reject(Failure::read(failure)))
        })
    }
}

fn feed<'a>(
    blocks: EntryBlocks<'a>,
    take: impl Fn(EntryBlock<'a>, &mut Flow<'_>) -> Result<()> + Clone + Send + 'a,
) -> Feed<'a> {
    Box::new(blocks.map(move |block| {
        let (block, take) = (block?, take.clone());
        Ok(Box::new(move |flow: &mut Flow<'_>| take(block, flow)) as Job<'a>)
    }))
}

impl Stage for Replay<'_> {
    /// Drops the rows, which were sent for another reader of the same port.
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
            feed(self.blocks(stage, Channel::Rows(self.id, port), false), move |block, flow| {
                block.each(|_, batch| flow.send_part(port as usize, batch_codec::decode(batch)))
            })
        }))))
    }

    fn holds(&self, _: usize) -> bool {
        true
    }
}

/// Writes the records that a sink's tasks have encoded, merging them if they are sorted.
pub struct SinkReplay<'r> {
    replay: Replay<'r>,
    is_sorted: bool,
    sink: SinkStage<'r>,
}

impl<'r> SinkReplay<'r> {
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
        feed(self.replay.blocks(stage, Channel::Records(id), self.is_sorted), move |block, flow| {
            let mut builder = RecordsBuilder::default();
            block.each(|partition, record| {
                builder.add(partition, &shapes[partition], record);
                Ok(())
            })?;
            self.sink.accept(builder.records, flow)
        })
    }
}

impl Stage for SinkReplay<'_> {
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
