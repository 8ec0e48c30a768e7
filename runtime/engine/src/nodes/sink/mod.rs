//! The sink: everything about writing that is the same for every format.
//!
//! A worker projects and encodes its block at once. Only bytes then wait for their turn at the files, or,
//! if their order or header is not yet settled, go through the sorter.

mod assert;
mod checks;
mod columnar;
mod console;
mod database;
mod encoder;
mod exclusion;
mod folder;
mod frames;
mod header;
mod held;
mod message;
mod output_factory;
mod outputs;
mod partitioner;
mod projection;
mod records;
mod regroup;
mod series;
mod sidecar;
pub mod tap;
#[cfg(test)]
mod tests;
mod workbook;

use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, RowOrigin};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::analysis::documents::Boundary;
use clinker_plan::schema::SortKey;
use clinker_plan::sink::{Destination, LineStyle, Sink, WriteFormat};
use clinker_plan::{Level, Node};

pub use checks::checked;
pub use database::DatabaseStage;
pub use encoder::{Encoder, EncoderNotes};
pub use records::{OutputId, Records, Shape};

use self::columnar::ColumnarSink;
use self::frames::Frames;
use self::header::Header;
use self::held::HeldRecords;
use self::message::MessageSink;
use self::output_factory::OutputFactory;
use self::outputs::Outputs;
use self::regroup::Regrouped;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// The stage of any sink that does not write a database.
pub fn stage<'r>(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink) -> Result<Box<dyn Stage + 'r>> {
    if let Destination::Assert(rules) = &sink.destination {
        return Ok(Box::new(assert::AssertStage::new(run, node, rules)));
    }
    if let Some(WriteFormat::Lines(format)) = sink.format()
        && let LineStyle::Numbered { prefix, labels } = &format.style
    {
        return Ok(Box::new(console::ConsoleStage::new(run, node, sink, format, prefix, labels)));
    }
    let boundary = Boundary::of(run.plan, node, sink);
    let sort = if boundary.is_some() { &[] } else { &sink.sort[..] };
    let stage: Box<dyn Stage> = match sink.format() {
        Some(WriteFormat::Message(format)) => Box::new(MessageSink::new(run, node, sink, format)?),
        Some(WriteFormat::Parquet(format)) if run.options.preview.is_none() => {
            Box::new(ColumnarSink::new(run, node, sink, sort, format)?)
        }
        _ => Box::new(SinkStage::new(run, node, sink, sort)?),
    };
    Ok(match boundary {
        Some(boundary) => Box::new(Regrouped::new(run, node, sink, boundary, stage)),
        None => stage,
    })
}

/// The error that stops the run because `subject` of the record at `origin` cannot be written.
fn unwritable(run: &Run<'_>, node: &Node, subject: &str, origin: RowOrigin, cause: &str) -> RunError {
    let (sink, file, row) = (&node.name, run.file_name(origin), origin.row);
    RunError::io(format!(
        "sink `{sink}` cannot write {subject} (row {row} of the source, in `{file}`): {cause}"
    ))
}

/// A sink whose records are encoded one by one, as CSV, JSON, XML or fixed-width text.
pub struct SinkStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    pub encoder: Encoder<'r>,
    held: Option<HeldRecords>,
    frames: Option<Mutex<Frames<'r>>>,
    header: Mutex<Header>,
    outputs: Mutex<Outputs<'r>>,
}

impl<'r> SinkStage<'r> {
    /// Reserves the files whose names are known, so that a destination that is taken stops the run early.
    pub fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink, sort: &'r [SortKey]) -> Result<Self> {
        let encoder = Encoder::new(run, node, sink, sort)?;
        let writer = &encoder.writer;
        let mut factory = OutputFactory::new(run, node, sink);
        factory.partitioner.clone_from(&encoder.partitioner);
        let (is_partitioned, split) = (factory.partitioner.is_some(), factory.split());
        let has_several = factory.fans_out() || is_partitioned;
        let (grid, mut frame) = (writer.grid().filter(|_| sink.framing().is_none()), writer.frame());
        frame
            .open
            .extend(writer.grid().filter(|_| sink.framing().is_some()).map_or(&[][..], |grid| grid.mark()));
        if let (Some(_), Some(WriteFormat::Lines(_))) = (&run.options.preview, sink.format()) {
            // The file would have no line end here, but what is printed next needs one.
            frame.close.push(b'\n');
            frame.close_empty.extend((!frame.open.is_empty()).then_some(b'\n'));
        }
        let widens = grid.is_some() && sink.projection.carried && node.schema.open;
        // A header that widens late is mended by rewriting the file, which cannot move a cut.
        let needs_final_header =
            !factory.can_rewrite() || split.is_some_and(|split| split.max_bytes.is_some());
        let group_key = split.and_then(|split| split.group_key.as_ref());
        let holds = !sort.is_empty() || is_partitioned || (widens && needs_final_header);
        Ok(Self {
            run,
            node,
            frames: sink
                .bytes()
                .zip(sink.framing())
                .map(|(output, framing)| Mutex::new(Frames::new(run, node, output, framing))),
            held: holds.then(|| {
                HeldRecords::new(
                    &run.memory,
                    held::Tags { outputs: has_several, groups: group_key.is_some(), shapes: widens },
                )
            }),
            header: Mutex::new(Header::new(&sink.projection)),
            outputs: Mutex::new(Outputs::new(factory, frame)?),
            encoder,
        })
    }

    /// Takes the next records of a sink that neither sorts nor frames them.
    pub fn accept(&self, records: Records, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(held) = &self.held {
            return held.add(&records, |_, _| {}, flow);
        }
        flow.wait_turn()?;
        let mut header = lock(&self.header);
        if self.encoder.writer.grid().is_some() {
            records.shapes.iter().for_each(|shape| header.widen(shape));
        }
        self.write(records, &header, flow)
    }

    /// Framed CSV has no row of names that could widen, so its first record settles the columns.
    fn fit_frames(&self, records: &mut Records, batch: &Batch) -> Result<()> {
        let (mut header, Some(grid)) = (lock(&self.header), self.encoder.writer.grid()) else {
            return Ok(());
        };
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

    /// Writes `records`, whose columns `header` has, in the block's turn.
    fn write(&self, records: Records, header: &Header, flow: &mut Flow<'_>) -> Result<()> {
        let mut write = |records: Records| {
            self.run.check_cancelled()?;
            flow.wait_turn()?;
            let warnings = lock(&self.outputs).write(&records, header.of(&*self.encoder.writer))?;
            warnings.into_iter().for_each(|warning| flow.log(Level::Warn, format!("warning: {warning}")));
            Ok(())
        };
        match self.encoder.writer.grid() {
            Some(grid) => header.conform_in_parts(records, grid, self.run.memory.part_bytes(), write),
            None => write(records),
        }
    }
}

impl Stage for SinkStage<'_> {
    fn push(&self, _input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        self.encoder.encode(batch, flow, |batch, mut records, flow| match (&self.frames, &self.held) {
            (Some(frames), None) => {
                flow.wait_turn()?;
                self.fit_frames(&mut records, batch)?;
                lock(frames).write(&records.encoded, &batch.origins, &mut lock(&self.outputs))
            }
            (_, Some(held)) => held.add(&records, self.encoder.keys(batch, &records), flow),
            (None, None) => self.accept(records, flow),
        })
    }

    fn screen(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        self.encoder.screen(batch, flow)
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
                let records = held.records(&chunk.load()?);
                self.write(records, &header, flow)
            }) as Job<'_>)
        });
        Ok(Some(Box::new(jobs)))
    }

    fn finish(&self) -> Result<()> {
        let (mut outputs, header) = (lock(&self.outputs), lock(&self.header));
        self.frames.iter().try_for_each(|frames| lock(frames).finish(&mut outputs))?;
        outputs.finish(
            header.of(&*self.encoder.writer).filter(|_| self.frames.is_none()),
            self.encoder.conflicts(),
        )?;
        self.encoder.advise();
        Ok(())
    }
}
