//! The part of a sink that needs no order: from a batch to its encoded records.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clinker_columns::batch::{Batch, Carried};
use clinker_columns::error::{Result, RunError};
use clinker_columns::order::{self, KeyEncoder};
use clinker_columns::sync::Counter;
use clinker_formats::writer::{Fault, Writer};
use clinker_plan::errors::Category;
use clinker_plan::schema::SortKey;
use clinker_plan::sink::{Incoming, Join, JsonFormat, Nulls, OutputColumn, Sink, WriteFormat};
use clinker_plan::{Name, Node};
use serde::{Deserialize, Serialize};

use super::output_factory::OutputFactory;
use super::partitioner::Partitioner;
use super::projection::{Projector, group_keys};
use super::records::Records;
use super::unwritable;
use crate::dead_letters::{Failure, FailureKind};
use crate::run::Run;
use crate::scheduler::Flow;

/// Projects and encodes a sink's batches, on any thread.
pub struct Encoder<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    sink: &'r Sink,
    sort: &'r [SortKey],
    projector: Projector<'r>,
    pub(super) writer: Box<dyn Writer + 'r>,
    fans_out: bool,
    pub(super) partitioner: Option<Arc<Partitioner<'r>>>,
    group_key: Option<&'r Incoming>,
    conflicts: Counter,
}

/// What an encoder has seen that the warnings and counts at the end of the run need.
#[derive(Serialize, Deserialize)]
pub struct EncoderNotes {
    conflicts: u64,
    tallies: Vec<u64>,
    /// `None` if it had no record.
    carried: Option<Vec<Name>>,
}

impl<'r> Encoder<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink, sort: &'r [SortKey]) -> Result<Self> {
        let factory = OutputFactory::new(run, node, sink);
        let writer = match sink.bytes() {
            Some(output) if factory.writes_sheet() || !matches!(output.format, WriteFormat::Xlsx(_)) => {
                clinker_formats::output_writer(output)
            }
            // Only a preview gets here.
            _ => clinker_formats::writer(&WriteFormat::Json(JsonFormat::Ndjson), Nulls::Preserve),
        };
        for OutputColumn { name, .. } in &sink.projection.columns {
            writer.check_name(name).map_err(|problem| {
                let message = format!(
                    "sink `{}` cannot write the name of column `{name}`: {}",
                    node.name, problem.cause
                );
                RunError { code: problem.code, ..RunError::io(message) }.help("rename it in `mapping`")
            })?;
        }
        Ok(Self {
            run,
            node,
            sink,
            sort,
            projector: Projector::new(&sink.projection),
            writer,
            fans_out: factory.fans_out(),
            partitioner: factory.partitioner.clone(),
            group_key: factory.split().and_then(|split| split.group_key.as_ref()),
            conflicts: Counter::default(),
        })
    }

    /// Counts the rows that are to be written, and gives them to `take` with their records, some at a time.
    pub fn encode(
        &self,
        mut batch: Batch,
        flow: &mut Flow<'_>,
        take: impl Fn(&Batch, Records, &mut Flow<'_>) -> Result<()>,
    ) -> Result<()> {
        if let Some(rows) = order::undropped_rows(self.sort, &batch) {
            self.run.counters.null_dropped.add((batch.len() - rows.len()) as u64);
            batch = batch.keep(&rows);
        }
        let mut encode_part = |batch| {
            let (batch, mut records) = self.encode_valid(batch, flow)?;
            if batch.is_empty() {
                return Ok(());
            }
            flow.reached_sink(&batch.origins);
            self.run.counters.written.add(batch.len() as u64);
            if self.fans_out {
                records.outputs = batch.origins.iter().map(|origin| origin.file.into()).collect();
            } else if let Some(partitioner) = &self.partitioner {
                if self.projector.listed_columns() == 0 && records.shapes.iter().any(|shape| shape.is_empty())
                {
                    return Err(partitioner.no_column_left());
                }
                (records.outputs, records.partition_keys) = partitioner.assign(&batch)?;
            }
            if let Some(key) = self.group_key {
                records.groups = group_keys(&self.projector.group_column(key, &batch));
            }
            take(&batch, records, flow)
        };
        let part_rows = (self.run.memory.part_bytes() / self.fixed_bytes(&batch).max(1)).max(1);
        if (1..=part_rows).contains(&batch.len()) {
            return encode_part(batch);
        }
        let rows: Vec<u32> = (0..batch.len() as u32).collect();
        rows.chunks(part_rows).try_for_each(|rows| encode_part(batch.take(rows)))
    }

    /// Roughly what a record of `batch` takes whatever its values: its padding, or the names that it repeats.
    fn fixed_bytes(&self, batch: &Batch) -> usize {
        let carried = if let Carried::Columns(columns) = &batch.carried { &columns[..] } else { &[] };
        let listed = self.sink.projection.columns.iter().map(|column| &column.name);
        let names = listed.chain(carried.iter().map(|(name, _)| name));
        match self.writer.least_record_bytes() {
            0 if self.writer.grid().is_none() => names.map(|name| name.len()).sum(),
            padding => padding,
        }
    }

    /// A function that appends a row's sort key to a buffer.
    pub fn keys<'b>(&'b self, batch: &'b Batch, records: &'b Records) -> impl Fn(usize, &mut Vec<u8>) + 'b {
        let (encoder, by_file) = (KeyEncoder::new(self.sort, batch), self.fans_out && !self.sort.is_empty());
        move |row, key| {
            if by_file {
                key.extend_from_slice(&records.outputs[row].0.to_be_bytes());
            } else if self.partitioner.is_some() {
                key.extend_from_slice(records.partition_keys.row(row));
            }
            encoder.write(row, key);
        }
    }

    /// Only a joined array can fail its record. Any other fault ends the run, if its record is let through.
    pub(super) fn screen(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        let Some(WriteFormat::Csv(format)) = self.sink.format() else { return Ok(batch) };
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

    /// Encodes `batch`, and gives it back without the records that were rejected.
    fn encode_valid(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<(Batch, Records)> {
        let batch = match Records::encode(&batch, &self.projector, &*self.writer) {
            Ok(records) => return Ok((batch, records)),
            Err(faults) => self.without(faults, batch, flow)?,
        };
        if batch.is_empty() { Ok((batch, Records::default())) } else { self.encode_valid(batch, flow) }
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
            let error = unwritable(self.run, self.node, &subject, origin, &problem.cause);
            let code = if self.writes_sheet() { Some("E436") } else { problem.code };
            return Err(RunError { code, ..error }.help(problem.help));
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

    fn writes_sheet(&self) -> bool {
        matches!(self.sink.format(), Some(WriteFormat::Xlsx(_)))
    }

    /// How many records it has dead-lettered.
    pub(super) fn conflicts(&self) -> u64 {
        self.conflicts.get()
    }

    /// Gives the warnings that only the whole run could show.
    pub(super) fn advise(&self) {
        let (log, name) = (self.run.log, &self.node.name);
        for warning in self.writer.warnings().iter().map(|warning| format!("sink `{name}`: {warning}")) {
            if self.writes_sheet() { log.warn_with_code("W435", warning) } else { log.warn(warning) }
        }
        self.projector.advise(log, name);
        self.partitioner.iter().for_each(|partitioner| partitioner.advise(log));
    }

    pub fn notes(&self) -> EncoderNotes {
        let tallies = self.writer.tallies().iter().map(|tally| tally.load(Relaxed)).collect();
        EncoderNotes { conflicts: self.conflicts(), tallies, carried: self.projector.noted() }
    }

    /// Adds what another encoder of this sink has seen to its own.
    pub fn absorb(&self, notes: &EncoderNotes) {
        self.conflicts.add(notes.conflicts);
        for (tally, &count) in self.writer.tallies().iter().zip(&notes.tallies) {
            tally.fetch_add(count, Relaxed);
        }
        notes.carried.iter().for_each(|names| self.projector.note_written(names));
    }
}
