//! A sink that prints a numbered line for each row.

use std::sync::Mutex;

use clinker_columns::batch::Batch;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::ByteLog;
use clinker_columns::sync::{Counter, lock};
use clinker_formats::lines::LineWriter;
use clinker_formats::writer::{Encoded, Writer};
use clinker_plan::sink::{LineFormat, Sink};
use clinker_plan::{Deferred, Name, Node, NodeId};
use foldhash::HashMap;

use super::projection::Projector;
use crate::run::Run;
use crate::scheduler::{Flow, Stage};

pub struct ConsoleStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    projector: Projector<'r>,
    writer: LineWriter<'r>,
    prefix: &'r str,
    /// By source, what stands between a row's number and its values.
    labels: HashMap<NodeId, String>,
    rows: Counter,
    printed: Mutex<Option<ByteLog>>,
}

impl<'r> ConsoleStage<'r> {
    pub(super) fn new(
        run: &'r Run<'r>,
        node: &'r Node,
        sink: &'r Sink,
        format: &'r LineFormat,
        prefix: &'r str,
        labels: &[(Name, Deferred)],
    ) -> Self {
        let filled = |label: &Deferred| {
            label.resolve(|name| run.options.environment(name)).unwrap_or_else(|_| label.to_string())
        };
        let labels: HashMap<_, _> = labels.iter().map(|(source, label)| (source, label)).collect();
        let labels = run.plan.nodes().filter_map(|(id, node)| Some((id, filled(labels.get(&node.name)?))));
        let printed = Mutex::new(Some(ByteLog::new(&run.memory)));
        let (projector, writer) = (Projector::new(&sink.projection), LineWriter::new(format));
        Self {
            run,
            node,
            projector,
            writer,
            prefix,
            labels: labels.collect(),
            rows: Counter::default(),
            printed,
        }
    }

    /// The values of each row, which then counts as written.
    fn encode(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<Encoded> {
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);
        self.writer.encode(&self.projector.table(batch, None, &[], &mut Vec::new())).map_err(|mut faults| {
            faults.sort_by_key(|fault| fault.row);
            let fault = faults.swap_remove(0);
            let message = format!(
                "sink `{}` cannot write column `{}`: {}",
                self.node.name, fault.column, fault.problem.cause
            );
            RunError::io(message).help(fault.problem.help)
        })
    }
}

impl Stage for ConsoleStage<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let values = self.encode(&batch, flow)?;
        flow.wait_turn()?;
        let first = self.rows.add(batch.len() as u64) + 1;
        flow.end_turn();
        let mut bytes = Vec::with_capacity(values.bytes.len() + 128 * batch.len());
        for (row, origin) in batch.origins.iter().enumerate() {
            bytes.extend_from_slice(self.prefix.as_bytes());
            bytes.extend_from_slice(itoa::Buffer::new().format(first + row as u64).as_bytes());
            bytes.extend_from_slice(self.labels[&self.run.inputs.file(origin.file).source].as_bytes());
            bytes.extend_from_slice(values.row(row));
        }
        lock(&self.printed).as_ref().map_or(Ok(()), |log| log.push(first, &bytes))
    }

    fn finish(&self) -> Result<()> {
        if let Some(log) = lock(&self.printed).take() {
            self.run.printed.add(self.node.declared, log);
        }
        Ok(())
    }
}
