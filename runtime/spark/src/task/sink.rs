//! A task's part of a sink: it encodes its records and sorts them, and leaves the files to the coordinator.

use std::sync::Mutex;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::Sorter;
use clinker_columns::sync::lock;
use clinker_engine::nodes::sink::{Encoder, Records, Shape};
use clinker_engine::run::Run;
use clinker_engine::scheduler::{Flow, Stage};
use clinker_plan::NodeId;
use clinker_plan::sink::Sink;
use indexmap::IndexSet;

use super::TaskState;
use crate::records;
use crate::task_output::Channel;

/// The part of a sink that runs in a task.
pub struct EncodingSink<'r> {
    id: NodeId,
    shared: &'r Mutex<TaskState>,
    encoder: Encoder<'r>,
    sorter: Option<Sorter>,
    shapes: Mutex<IndexSet<Shape>>,
}

impl<'r> EncodingSink<'r> {
    pub fn new(run: &'r Run<'r>, id: NodeId, sink: &'r Sink, shared: &'r Mutex<TaskState>) -> Result<Self> {
        Ok(Self {
            id,
            shared,
            encoder: Encoder::new(run, run.plan.node(id), sink, &sink.sort)?,
            sorter: (!sink.sort.is_empty()).then(|| Sorter::new(&run.memory)),
            shapes: Mutex::default(),
        })
    }

    fn take(&self, batch: &Batch, encoded: &Records, flow: &Flow<'_>) -> Result<()> {
        let shapes: Vec<usize> =
            encoded.shapes.iter().map(|shape| lock(&self.shapes).insert_full(shape.clone()).0).collect();
        let mut sorted = self.sorter.as_ref().map(|sorter| sorter.block(flow.worker(), flow.block()));
        let (mut shared, mut payload, write_key) =
            (lock(self.shared), Vec::new(), self.encoder.keys(batch, encoded));
        for row in 0..batch.len() {
            payload.clear();
            records::put(encoded, row, shapes[encoded.shape_index(row)], &mut payload);
            match &mut sorted {
                Some(sorted) => sorted.push(|key| write_key(row, key), &payload)?,
                None => shared.write_output(Channel::Records(self.id), &[], &payload)?,
            }
        }
        Ok(())
    }
}

impl Stage for EncodingSink<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        self.encoder.encode(batch, flow, |batch, encoded, flow| self.take(batch, &encoded, flow))
    }

    fn finish(&self) -> Result<()> {
        let mut shared = lock(self.shared);
        for chunk in self.sorter.as_ref().map(Sorter::finish).transpose()?.into_iter().flatten() {
            chunk?.load()?.iter().try_for_each(|(key, payload)| {
                shared.write_output(Channel::Records(self.id), key, payload)
            })?;
        }
        let shapes = lock(&self.shapes).iter().map(|shape| shape.to_vec()).collect();
        shared.report.sinks.insert(self.id, (self.encoder.notes(), shapes));
        Ok(())
    }

    /// So that the records that reach it are remembered: other tasks may take them to other sinks.
    fn holds(&self, _: usize) -> bool {
        true
    }
}
