//! A Console sink: a numbered line for each row.

use std::sync::Mutex;

use clinker_plan::{Deferred, Name, NodeId};
use foldhash::HashMap;

use super::Lines;
use crate::batch::Batch;
use crate::engine::{Flow, Stage};
use crate::error::Result;
use crate::memory::ByteLog;
use crate::run::{Counter, lock};

pub struct ConsoleStage<'r> {
    lines: Lines<'r>,
    /// By source, what stands between a row's number and its values.
    labels: HashMap<NodeId, String>,
    rows: Counter,
    printed: Mutex<Option<ByteLog>>,
}

impl<'r> ConsoleStage<'r> {
    pub(super) fn new(lines: Lines<'r>, tables: &[(Name, Deferred)]) -> Self {
        let filled = |id: &Deferred| {
            id.resolve(|name| lines.run.options.environment(name)).unwrap_or_else(|_| id.to_string())
        };
        let tables: HashMap<_, _> = tables.iter().map(|(source, table)| (source, filled(table))).collect();
        let labels = lines.run.plan.nodes().filter_map(|(id, node)| {
            Some((
                id,
                format!(":  SeaTunnelRow#tableId={} SeaTunnelRow#kind=INSERT : ", tables.get(&node.name)?),
            ))
        });
        let printed = Mutex::new(Some(ByteLog::new(&lines.run.memory)));
        Self { labels: labels.collect(), rows: Counter::default(), printed, lines }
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
            bytes.extend_from_slice(b"subtaskIndex=0  rowIndex=");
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
