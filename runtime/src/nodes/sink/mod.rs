//! The sink: everything about writing that is the same for every format.
//!
//! A worker projects and encodes its block at once. Only bytes then wait for their turn at the files, or,
//! if their order or header is not yet settled, go through the sorter.

mod database;
mod destination;
mod frames;
mod header;
mod held;
mod message;
mod outputs;
mod printed;
mod projection;
mod records;
mod regroup;
mod series;
mod sidecar;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};

use clinker_plan::node::SortKey;
use clinker_plan::sink::{Incoming, Join, Sink, WriteFormat};
use clinker_plan::{Level, Node};

pub use database::DatabaseStage;
pub use printed::{Printed, print};
pub use regroup::Boundary;

use self::destination::Destination;
use self::frames::Frames;
use self::header::Header;
use self::held::Held;
use self::message::MessageSink;
use self::outputs::Outputs;
use self::projection::Projector;
use self::records::Records;
use self::regroup::Regrouped;
use crate::batch::{Batch, Origin};
use crate::dead_letters::{Category, Failure, FailureKind};
use crate::engine::{Feed, Flow, Job, Stage};
use crate::error::{Result, RunError};
use crate::formats::writer::{self, Fault, Writer};
use crate::order;
use crate::run::{Counter, Run, lock};

/// How much a batch may grow to through padding alone before it is encoded in parts.
const PART_BYTES: usize = 4 << 20;

pub fn stage<'r>(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink) -> Result<Box<dyn Stage + 'r>> {
    let boundary = Boundary::of(run.plan, node, sink);
    let stage: Box<dyn Stage> = match &sink.format {
        WriteFormat::Message(format) => Box::new(MessageSink::new(run, node, sink, format)?),
        _ => Box::new(SinkStage::new(run, node, sink, if boundary.is_some() { &[] } else { &sink.sort })?),
    };
    Ok(match boundary {
        Some(boundary) => Box::new(Regrouped::new(run, node, sink, boundary, stage)),
        None => stage,
    })
}

/// `subject` of the record at `origin` stops the run.
fn unwritable(run: &Run<'_>, node: &Node, subject: &str, origin: Origin, cause: &str) -> RunError {
    let (sink, file, row) = (&node.name, run.file_name(origin), origin.row);
    RunError::io(format!(
        "sink `{sink}` cannot write {subject} (row {row} of the source, in `{file}`): {cause}"
    ))
}

pub struct SinkStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    sink: &'r Sink,
    sort: &'r [SortKey],
    projector: Projector<'r>,
    writer: Box<dyn Writer + 'r>,
    fans_out: bool,
    group_key: Option<&'r Incoming>,
    held: Option<Held>,
    frames: Option<Mutex<Frames<'r>>>,
    header: Mutex<Header>,
    outputs: Mutex<Outputs<'r>>,
    conflicts: Counter,
}

impl<'r> SinkStage<'r> {
    /// Reserves the files whose names are known, so that a destination that is taken stops the run early.
    fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink, sort: &'r [SortKey]) -> Result<Self> {
        let writer = writer::writer(&sink.format, sink.nulls);
        let destination = Destination::new(run, node, &sink.target);
        let (fans_out, split) = (destination.fans_out(), destination.split());
        let (grid, mut frame) = (writer.grid().filter(|_| sink.framing.is_none()), writer.frame());
        frame
            .open
            .extend(writer.grid().filter(|_| sink.framing.is_some()).map_or(&[][..], |grid| grid.mark()));
        let widens = grid.is_some() && sink.projection.carried && node.schema.open;
        // A header that widens late is mended by rewriting the file, which cannot move a cut.
        let needs_final_header =
            !destination.can_rewrite() || split.is_some_and(|split| split.max_bytes.is_some());
        let group_key = split.and_then(|split| split.group_key.as_ref());
        let holds = !sort.is_empty() || (widens && needs_final_header);
        Ok(Self {
            run,
            node,
            sink,
            sort,
            frames: sink.framing.as_ref().map(|framing| Mutex::new(Frames::new(run, node, sink, framing))),
            projector: Projector::new(&sink.projection),
            fans_out,
            group_key,
            held: holds.then(|| {
                Held::new(
                    &run.memory,
                    held::Tags { files: fans_out, groups: group_key.is_some(), shapes: widens },
                )
            }),
            header: Mutex::new(Header::new(&sink.projection)),
            outputs: Mutex::new(Outputs::new(destination, frame)?),
            writer,
            conflicts: Counter::default(),
        })
    }

    fn take(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let (batch, mut records) = self.encode(batch, flow)?;
        if batch.is_empty() {
            return Ok(());
        }
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);
        if self.fans_out {
            records.files = batch.origins.iter().map(|origin| origin.file).collect();
        }
        if let Some(key) = self.group_key {
            records.groups = self.projector.group_keys(key, &batch);
        }
        match (&self.held, &self.frames) {
            (Some(held), _) => held.add(&records, &batch, self.sort, flow),
            (None, Some(frames)) => {
                flow.wait_turn()?;
                self.fit_frames(&mut records, &batch)?;
                lock(frames).write(&records.encoded, &batch.origins, &mut lock(&self.outputs))
            }
            (None, None) => {
                flow.wait_turn()?;
                let mut header = lock(&self.header);
                if let Some(grid) = self.writer.grid() {
                    records.shapes.iter().for_each(|shape| header.widen(shape));
                    header.conform(&mut records, grid);
                }
                self.write(&records, &header, flow)
            }
        }
    }

    /// Framed CSV has no row of names that could widen, so its first record settles the columns.
    fn fit_frames(&self, records: &mut Records, batch: &Batch) -> Result<()> {
        let (mut header, Some(grid)) = (lock(&self.header), self.writer.grid()) else { return Ok(()) };
        if let Some((shape, name)) = header.settle(&records.shapes) {
            let row = (0..batch.len()).find(|&row| records.shape_index(row) == shape).unwrap_or(0);
            let cause =
                "the first record did not carry it, and framed CSV has no header to add it to (SchemaDrift)";
            return Err(unwritable(
                self.run,
                self.node,
                &format!("column `{name}`"),
                batch.origins.get(row),
                cause,
            )
            .help("declare it in the source's `schema`, name it in `mapping`, or `exclude` it"));
        }
        header.conform(records, grid);
        Ok(())
    }

    /// Encodes `batch`, and gives it back without the records that were rejected.
    fn encode(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<(Batch, Records)> {
        let batch = match Records::encode(&batch, &self.projector, &*self.writer) {
            Ok(records) => return Ok((batch, records)),
            Err(faults) => self.without(faults, batch, flow)?,
        };
        if batch.is_empty() { Ok((batch, Records::default())) } else { self.encode(batch, flow) }
    }

    /// Rejects the rows at fault, and gives the others.
    fn without(&self, mut faults: Vec<Fault>, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        faults.sort_by_key(|fault| (fault.row, fault.problem.conflict.is_some()));
        faults.dedup_by_key(|fault| fault.row);
        let mut kept = vec![true; batch.len()];
        for fault in faults {
            kept[fault.row] = false;
            self.reject(fault, &batch, flow)?;
        }
        let rows: Vec<u32> = (0..batch.len() as u32).filter(|&row| kept[row as usize]).collect();
        Ok(batch.keep(&rows))
    }

    fn reject(
        &self,
        Fault { row, column, problem }: Fault,
        batch: &Batch,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        let (origin, name) = (batch.origins.get(row), &self.node.name);
        let Some(value) = problem.conflict else {
            let subject = format!("column `{column}`");
            return Err(unwritable(self.run, self.node, &subject, origin, &problem.cause).help(problem.help));
        };
        self.conflicts.add(1);
        flow.reject(Failure {
            origin,
            kind: FailureKind::Format,
            category: Category::MultiValueJoinCollision,
            stage: format!("output:{name}").into(),
            detail: format!("column `{column}`: {}; {}", problem.cause, problem.help),
            field: Some(column),
            value,
            record: Some(batch.record(&self.node.schema, row)),
            trigger: true,
        })
    }

    /// To be called in the block's turn.
    fn write(&self, records: &Records, header: &Header, flow: &mut Flow<'_>) -> Result<()> {
        let warnings = lock(&self.outputs).write(records, header.of(&*self.writer))?;
        warnings.into_iter().for_each(|warning| flow.log(Level::Warn, format!("warning: {warning}")));
        Ok(())
    }
}

impl Stage for SinkStage<'_> {
    fn push(&self, _input: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(rows) = order::undropped_rows(self.sort, &batch) {
            self.run.counters.null_dropped.add((batch.len() - rows.len()) as u64);
            batch = batch.keep(&rows);
        }
        let part_rows = (PART_BYTES / self.writer.least_record_bytes().max(1)).max(1);
        if (1..=part_rows).contains(&batch.len()) {
            return self.take(batch, flow);
        }
        let rows: Vec<u32> = (0..batch.len() as u32).collect();
        rows.chunks(part_rows).try_for_each(|rows| self.take(batch.take(rows), flow))
    }

    /// Only a joined array can fail its record. Any other fault ends the run, if its record is let through.
    fn screen(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        let WriteFormat::Csv(format) = &self.sink.format else { return Ok(batch) };
        if !format.arrays.values().any(|join| matches!(join, Join::Plain { .. })) {
            return Ok(batch);
        }
        let trial = Records::encode(&batch, &Projector::new(&self.sink.projection), &*self.writer);
        let (mut faults, written) =
            (trial.err().unwrap_or_default(), order::undropped_rows(&self.sink.sort, &batch));
        let is_written = |row| written.as_ref().is_none_or(|rows| rows.binary_search(&(row as u32)).is_ok());
        faults.retain(|fault| fault.problem.conflict.is_some() && is_written(fault.row));
        self.without(faults, batch, flow)
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let Some(held) = &self.held else { return Ok(None) };
        let (shapes, chunks) = held.finish()?;
        let mut header = lock(&self.header);
        shapes.iter().for_each(|shape| header.widen(shape));
        let header = Arc::new(header.clone());
        let jobs = chunks.map(move |chunk| {
            let (chunk, header) = (chunk?, header.clone());
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let mut records = held.records(&chunk.load()?);
                if let Some(grid) = self.writer.grid() {
                    header.conform(&mut records, grid);
                }
                flow.wait_turn()?;
                self.write(&records, &header, flow)
            }) as Job<'_>)
        });
        Ok(Some(Box::new(jobs)))
    }

    fn finish(&self) -> Result<()> {
        let (mut outputs, header) = (lock(&self.outputs), lock(&self.header));
        self.frames.iter().try_for_each(|frames| lock(frames).finish(&mut outputs))?;
        outputs.finish(header.of(&*self.writer).filter(|_| self.frames.is_none()), self.conflicts.get())?;
        let (log, name) = (self.run.log, &self.node.name);
        self.writer.warnings().iter().for_each(|warning| log.warn(format_args!("sink `{name}`: {warning}")));
        self.projector.advise(log, name);
        Ok(())
    }
}
