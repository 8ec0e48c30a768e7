//! A sink that prints a numbered line for each row.

use std::sync::Mutex;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::ByteLog;
use clinker_columns::sync::{Counter, lock};
use clinker_plan::{Deferred, Name, NodeId};
use foldhash::HashMap;

use super::Lines;
use crate::scheduler::{Flow, Stage};

pub struct ConsoleStage<'r> {
    lines: Lines<'r>,
    prefix: &'r str,
    /// By source, what stands between a row's number and its values.
    labels: HashMap<NodeId, String>,
    rows: Counter,
    printed: Mutex<Option<ByteLog>>,
}

impl<'r> ConsoleStage<'r> {
    pub(super) fn new(lines: Lines<'r>, prefix: &'r str, labels: &[(Name, Deferred)]) -> Self {
        let filled = |label: &Deferred| {
            label.resolve(|name| lines.run.options.environment(name)).unwrap_or_else(|_| label.to_string())
        };
        let labels: HashMap<_, _> = labels.iter().map(|(source, label)| (source, label)).collect();
        let labels =
            lines.run.plan.nodes().filter_map(|(id, node)| Some((id, filled(labels.get(&node.name)?))));
        let printed = Mutex::new(Some(ByteLog::new(&lines.run.memory)));
        Self { prefix, labels: labels.collect(), rows: Counter::default(), printed, lines }
    }
}

impl Stage for ConsoleStage<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let values = self.lines.encode(&batch, flow)?;
        flow.wait_turn()?;
        let first = self.rows.add(batch.len() as u64) + 1;
        flow.end_turn();
        let mut bytes = Vec::with_capacity(values.bytes.len() + 128 * batch.len());
        for (row, origin) in batch.origins.iter().enumerate() {
            bytes.extend_from_slice(self.prefix.as_bytes());
            bytes.extend_from_slice(itoa::Buffer::new().format(first + row as u64).as_bytes());
            bytes.extend_from_slice(self.labels[&self.lines.run.inputs.file(origin.file).source].as_bytes());
            bytes.extend_from_slice(values.row(row));
        }
        lock(&self.printed).as_ref().map_or(Ok(()), |log| log.push(first, &bytes))
    }

    fn finish(&self) -> Result<()> {
        if let Some(log) = lock(&self.printed).take() {
            self.lines.run.printed.add(self.lines.node.declared, log);
        }
        Ok(())
    }
}
