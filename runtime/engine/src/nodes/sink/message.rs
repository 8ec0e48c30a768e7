//! A sink of a message format. Workers turn their blocks into text; envelopes and counts follow in turn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Column, Fields, RowOrigin};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_formats::message::write::{Echoed, Group, MessageWriter, Provenance, Refusal, Rows};
use clinker_formats::writer::{Fault, Frame, NamedColumns};
use clinker_plan::message::{LEVELS, MessageWriting, Standard};
use clinker_plan::sink::Sink;
use clinker_plan::{Cell, Name, Node};
use clinker_semantics::text::excerpt;
use indexmap::IndexMap;

use super::output_factory::OutputFactory;
use super::outputs::Outputs;
use super::projection::Projector;
use super::records::OutputId;
use super::unwritable;
use crate::documents::{Cursor, DocumentKey, Side};
use crate::run::Run;
use crate::scheduler::{Flow, Stage};

/// Rows that carry different names get a column for each name, so only this many are taken together.
const UNEVEN_ROWS: usize = 256;

/// The stage that writes EDIFACT, X12, HL7 or SWIFT.
pub struct MessageSink<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    format: &'r MessageWriting,
    standard: Standard,
    projector: Projector<'r>,
    state: Mutex<MessageOutputs<'r>>,
}

struct MessageOutputs<'r> {
    outputs: Outputs<'r>,
    open: BTreeMap<Option<OutputId>, OpenMessageFile<'r>>,
    /// Lent to the writer at hand, so that thousands of outputs do not keep one each.
    buffer: Vec<u8>,
}

/// An output that has had a record.
struct OpenMessageFile<'r> {
    writer: MessageWriter<'r>,
    document: DocumentKey,
    latest: RowOrigin,
}

/// Neighbouring records that were read under the same headers.
struct HeaderRun {
    rows: Range<usize>,
    first: RowOrigin,
    document: DocumentKey,
    /// The sections to copy. `None` if the run before is of the same document and file.
    echoed: Option<Box<Echoed>>,
    provenance: Provenance,
}

impl<'r> MessageSink<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink, format: &'r MessageWriting) -> Result<Self> {
        let outputs = Outputs::new(OutputFactory::new(run, node, sink), Frame::default())?;
        let state = Mutex::new(MessageOutputs { outputs, open: BTreeMap::new(), buffer: Vec::new() });
        let (standard, projector) = (format.wrapping.standard(), Projector::new(&sink.projection));
        Ok(Self { run, node, format, standard, projector, state })
    }

    fn take(&self, batch: &Batch, carried: &[(Name, Arc<Column>)], flow: &mut Flow<'_>) -> Result<()> {
        let mut faults = Vec::new();
        let table = self.projector.table(batch, None, carried, &mut faults);
        let segments = self.format.segments_as_read.map(|slot| &**batch.column(slot));
        let rows = Rows::new(&table, segments, self.standard).map_err(|fault| faults.push(fault));
        if let Some(fault) = faults.into_iter().min_by_key(|fault| fault.row) {
            return Err(self.faulted(fault, &table, batch));
        }
        let (rows, stretches) = (rows.unwrap_or_default(), self.stretches(batch)?);
        self.projector.note_written(carried.iter().map(|(name, _)| name));
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);

        flow.wait_turn()?;
        let MessageOutputs { outputs, open, buffer } = &mut *lock(&self.state);
        for stretches in stretches.chunk_by(|a, b| a.first.file == b.first.file) {
            let (HeaderRun { document, first, .. }, mut is_new) = (&stretches[0], false);
            let output = outputs.route(first.file);
            let open = open.entry(output).or_insert_with(|| {
                is_new = true;
                OpenMessageFile {
                    writer: MessageWriter::new(self.format),
                    document: *document,
                    latest: *first,
                }
            });
            std::mem::swap(open.writer.bytes(), buffer);
            for stretch in stretches {
                self.compose(open, std::mem::take(&mut is_new), stretch, &rows, batch)?;
            }
            std::mem::swap(open.writer.bytes(), buffer);
            outputs.write_bytes(output, buffer, stretches.iter().map(|stretch| stretch.rows.len()).sum())?;
            buffer.clear();
        }
        Ok(())
    }

    fn stretches(&self, batch: &Batch) -> Result<Vec<HeaderRun>> {
        let (mut cursor, mut stretches) = (self.run.document_cursor(), Vec::<HeaderRun>::new());
        let mut start = 0;
        while start < batch.len() {
            let first = batch.origins.get(start);
            let (rows, document) = (cursor.stretch_at(&batch.origins, start)?, cursor.document(first)?);
            let goes_on = stretches
                .last()
                .is_some_and(|last| (last.document, last.first.file) == (document, first.file));
            let echoed = (!goes_on).then(|| self.echoed(&mut cursor, first)).transpose()?;
            start = rows.end;
            stretches.push(HeaderRun {
                rows,
                first,
                document,
                echoed,
                provenance: self.provenance(&mut cursor, first)?,
            });
        }
        Ok(stretches)
    }

    fn echoed(&self, cursor: &mut Cursor<'_>, origin: RowOrigin) -> Result<Box<Echoed>> {
        let mut echoed = Box::<Echoed>::default();
        for (level, name) in self.format.wrapping.echoed().into_iter().enumerate() {
            // Only SWIFT has the last level, which is its trailer.
            let side = if level + 1 == LEVELS { Side::Footer } else { Side::Header };
            echoed[level] = name.map(|name| cursor.section(origin, name, side)).transpose()?.flatten();
        }
        Ok(echoed)
    }

    fn provenance(&self, cursor: &mut Cursor<'_>, origin: RowOrigin) -> Result<Provenance> {
        let standard = self.standard;
        let syntax =
            cursor.header(origin, standard, standard.document_level())?.map(|(_, header)| header.syntax);
        let has_groups = matches!(standard, Standard::Edifact | Standard::X12);
        let group = if has_groups { cursor.header(origin, standard, 1)? } else { None };
        Ok(Provenance { syntax, group: group.map(|(row, header)| Group { id: (origin.file, row), header }) })
    }

    fn compose(
        &self,
        open: &mut OpenMessageFile<'r>,
        is_new: bool,
        stretch: &HeaderRun,
        rows: &Rows,
        batch: &Batch,
    ) -> Result<()> {
        if let Some(echoed) = stretch.echoed.as_ref().filter(|_| is_new || open.document != stretch.document)
        {
            self.check_one_input(open.document, stretch.document)?;
            open.writer.begin_document(echoed).map_err(|refusal| self.refused(&refusal, stretch.first))?;
        }
        (open.document, open.latest) = (stretch.document, batch.origins.get(stretch.rows.end - 1));
        let written = open.writer.write(rows, stretch.rows.clone(), &stretch.provenance);
        written.map_err(|(row, refusal)| self.refused(&refusal, batch.origins.get(row)))
    }

    /// A preview shows all of a fan-out's files as one.
    fn check_one_input(&self, earlier: DocumentKey, later: DocumentKey) -> Result<()> {
        let is_one = earlier == later || earlier.file().is_some_and(|file| later.file() == Some(file));
        if is_one || self.run.options.preview.is_some() {
            return Ok(());
        }
        let [earlier, later] = [earlier, later].map(|document| match document {
            DocumentKey::Read(file, _) => format!("`{}`", self.run.inputs.file(file).shown),
            DocumentKey::Joined(node) => format!("the node `{}`", self.run.plan.node(node).name),
        });
        let (sink, format) = (&self.node.name, self.standard.name());
        let message = format!(
            "sink `{sink}`: one {format} file takes the documents of one input, but they come from {earlier} and {later}"
        );
        Err(RunError::io(message)
            .help("join them in an envelope node with `strategy: concat`, or put `{source_file}` in `path`"))
    }

    fn refused(&self, refusal: &Refusal, origin: RowOrigin) -> RunError {
        unwritable(self.run, self.node, &refusal.subject, origin, &refusal.cause).help(&refusal.help)
    }

    fn faulted(
        &self,
        Fault { row, column, problem }: Fault,
        table: &NamedColumns,
        batch: &Batch,
    ) -> RunError {
        let tags = self.standard.leading_columns()[usize::from(self.standard == Standard::Swift)];
        let tag = table.columns.iter().find(|(name, _)| &**name == tags).map(|(_, tags)| tags.value(row));
        let subject = match tag.filter(|tag| !tag.is_null()) {
            Some(tag) => format!("`{column}` of `{}`", excerpt(&tag.to_string())),
            None => format!("column `{column}`"),
        };
        unwritable(self.run, self.node, &subject, batch.origins.get(row), &problem.cause).help(problem.help)
    }
}

/// A column for every name that any row carries. To a message format, a field that is absent is a null.
fn united(rows: &[Arc<Fields>]) -> Vec<(Name, Arc<Column>)> {
    let mut columns: IndexMap<&Name, Vec<Cell<'_>>, foldhash::fast::RandomState> = IndexMap::default();
    for (row, fields) in rows.iter().enumerate() {
        for (name, value) in fields.iter() {
            columns.entry(name).or_insert_with(|| vec![Cell::Null; rows.len()])[row] = value.into();
        }
    }
    columns.into_iter().map(|(name, cells)| (name.clone(), Arc::new(cells.into_iter().collect()))).collect()
}

impl Stage for MessageSink<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        match &batch.carried {
            Carried::Columns(columns) => self.take(&batch, columns, flow),
            Carried::Rows(_) if !self.projector.uses_carried() => self.take(&batch, &[], flow),
            Carried::Rows(carried) => {
                let rows: Vec<u32> = (0..batch.len() as u32).collect();
                let mut parts = rows.chunks(UNEVEN_ROWS).zip(carried.chunks(UNEVEN_ROWS));
                parts.try_for_each(|(rows, carried)| self.take(&batch.take(rows), &united(carried), flow))
            }
        }
    }

    fn finish(&self) -> Result<()> {
        let MessageOutputs { outputs, open, .. } = &mut *lock(&self.state);
        for (output, mut open) in std::mem::take(open) {
            open.writer.finish().map_err(|refusal| self.refused(&refusal, open.latest))?;
            outputs.write_bytes(output, open.writer.bytes(), 0)?;
        }
        outputs.finish(None, 0)?;
        self.projector.advise(self.run.log, &self.node.name);
        Ok(())
    }
}
