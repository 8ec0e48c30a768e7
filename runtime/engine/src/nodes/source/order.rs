//! A source's declared order: each file is checked in full, and repaired if need be, before it goes on.

use std::sync::Mutex;

use clinker_columns::batch::{Batch, FileId, RowOrigin};
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::Spool;
use clinker_columns::order::{BatchSorter, KeyEncoder};
use clinker_columns::sync::lock;
use clinker_plan::source::DeclaredOrder;
use clinker_plan::{Level, Node};
use clinker_semantics::text::excerpt;

use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, replay};

/// Checks a source's files against its declared order, and holds their records meanwhile.
pub struct OrderCheck<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    order: &'r DeclaredOrder,
    held: Spool,
    /// Used only if some file is out of order.
    sorter: BatchSorter,
    state: Mutex<OrderProgress>,
}

#[derive(Default)]
struct OrderProgress {
    passes: usize,
    /// The last record so far, alone in a batch, and its key.
    previous: Option<(Batch, Vec<u8>)>,
    last_unsorted: Option<FileId>,
}

impl<'r> OrderCheck<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, order: &'r DeclaredOrder) -> Self {
        let (held, sorter) = (Spool::new(&run.memory), BatchSorter::new(&run.memory, &order.keys));
        Self { run, node, order, held, sorter, state: Mutex::default() }
    }

    /// The next pass: first `read`, whose jobs call `hold`; then, if a file was out of order, one that sorts.
    pub fn next_pass<'a>(&'a self, read: impl FnOnce() -> Feed<'a>) -> Option<Feed<'a>> {
        let mut state = lock(&self.state);
        state.passes += 1;
        match state.passes {
            1 => Some(read()),
            2 if state.last_unsorted.is_some() => {
                Some(Box::new(self.held.drain().into_iter().map(move |spooled| {
                    Ok(Box::new(move |flow: &mut Flow<'_>| {
                        let batch = spooled.read()?;
                        let by_file =
                            |row, key: &mut Vec<u8>| key.extend(batch.origins.get(row).file.0.to_be_bytes());
                        self.sorter.push_with(flow.worker(), flow.block(), &batch, by_file)
                    }) as Job<'a>)
                })))
            }
            _ => None,
        }
    }

    /// Takes the next batch of one file, in its block's turn.
    pub fn hold(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        self.check(&batch, flow)?;
        flow.end_turn();
        self.held.push(flow.block(), &batch)
    }

    pub fn release(&self) -> Result<Feed<'_>> {
        if lock(&self.state).last_unsorted.is_none() {
            return Ok(replay(&self.held));
        }
        Ok(Box::new(self.sorter.finish()?.map(|sorted| {
            let sorted = sorted?;
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                sorted.load()?.try_for_each(|batch| flow.send_part(0, batch))
            }) as Job<'_>)
        })))
    }

    /// Checks the order of a batch without holding it, for a caller that will sort it anyway.
    pub fn check(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let (mut state, file) = (lock(&self.state), batch.origins.get(0).file);
        if state.last_unsorted == Some(file) {
            return Ok(());
        }
        let previous = state.previous.take().filter(|(record, _)| record.origins.get(0).file == file);
        let (earlier_record, mut earlier_key) =
            previous.map_or((None, Vec::new()), |(record, key)| (Some(record), key));
        let (encoder, mut key) = (KeyEncoder::new(&self.order.keys, batch), Vec::new());
        for row in 0..batch.len() {
            key.clear();
            encoder.write(row, &mut key);
            if key < earlier_key {
                let earlier = match (row, &earlier_record) {
                    (0, Some(record)) => self.show(record, 0),
                    _ => self.show(batch, row - 1),
                };
                state.last_unsorted = Some(file);
                return self.report(file, &earlier, &self.show(batch, row), flow);
            }
            std::mem::swap(&mut key, &mut earlier_key);
        }
        state.previous = Some((batch.take(&[batch.len() as u32 - 1]), earlier_key));
        Ok(())
    }

    fn show(&self, batch: &Batch, row: usize) -> String {
        let RowOrigin { row: number, .. } = batch.origins.get(row);
        let keys = self.order.keys.iter().map(|key| {
            let value = batch.column(key.slot).value(row);
            let text = if value.is_null() { "null".to_owned() } else { excerpt(&value.to_string()) };
            format!("{} = {text}", self.node.schema.field(key.slot).name)
        });
        format!("row {number} ({})", keys.collect::<Vec<_>>().join(", "))
    }

    fn report(&self, file: FileId, earlier: &str, later: &str, flow: &mut Flow<'_>) -> Result<()> {
        let (node, file) = (&self.node.name, &self.run.inputs.file(file).shown);
        let message = format!(
            "source `{node}`: {file} is not in its declared `sort_order`: {later} belongs before {earlier}"
        );
        if !self.order.repair {
            return Err(RunError::config(message)
                .code("E366")
                .help("to have such a file sorted, set `on_unsorted: warn`"));
        }
        flow.log(Level::Warn, format!("warning[W307]: {message}; the file was sorted"));
        Ok(())
    }
}
