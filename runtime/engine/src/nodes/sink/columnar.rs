//! A sink whose format stores columns, such as Parquet.
//!
//! The schema depends on the values, so workers project their batches and spool them, still as columns. When the
//! input has ended, the rows are divided into files and row groups, which the format's writer encodes.

use std::mem;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Data, FileId, RowOrigins};
use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, SpooledBatch};
use clinker_columns::order::{self, BatchSorter, KeyEncoder};
use clinker_columns::sync::lock;
use clinker_formats::writer::Fault;
use clinker_formats::writer::columnar::{ColumnarFile, ColumnarWriter, RowGroup};
use clinker_plan::schema::SortKey;
use clinker_plan::sink::Sink;
use clinker_plan::{Cell, Name, Node};
use indexmap::{IndexMap, IndexSet};

use super::output_factory::{Output, OutputFactory};
use super::projection::{CarriedColumns, Projector, group_keys};
use super::records::AlikeRows;
use super::series::oversize;
use super::sidecar::Totals;
use super::unwritable;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// A row group also ends at this many bytes, which bounds the memory of the thread that encodes it.
const GROUP_BYTES: u64 = 16 << 20;

/// A row of nulls counts as this many bytes, and one more for each column.
const ROW_BYTES: u64 = 5;

/// A part is read back once for each row group that has some of its rows, so it is kept small.
const PART_ROWS: usize = 4096;

pub struct ColumnarSink<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    sort: &'r [SortKey],
    writer: Box<dyn ColumnarWriter + 'r>,
    projector: Projector<'r>,
    factory: OutputFactory<'r>,
    sorter: BatchSorter,
    spool: Spool,
    pending: Mutex<Pending>,
}

/// What is to be written, in order.
struct Pending {
    /// The listed columns, and then the carried ones in the order of their first rows.
    names: IndexSet<Name>,
    /// One for each input file under fan-out, and otherwise one.
    paths: IndexMap<Option<FileId>, PendingPath>,
}

struct PendingPath {
    path: String,
    /// The reserved file, unless `split` makes segments of the path.
    output: Option<Output>,
    parts: Vec<Part>,
}

/// Consecutive rows for one path.
struct Part {
    rows: Arc<SpooledBatch>,
    /// What decides where files and row groups end: each row's size, and its group key if `split` has one.
    index: SpooledBatch,
}

impl<'r> ColumnarSink<'r> {
    /// Reserves the files whose names are known, so that a destination that is taken stops the run early.
    pub fn new(
        run: &'r Run<'r>,
        node: &'r Node,
        sink: &'r Sink,
        sort: &'r [SortKey],
        writer: Box<dyn ColumnarWriter + 'r>,
    ) -> Result<Self> {
        let (factory, mut paths) = (OutputFactory::new(run, node, sink), IndexMap::new());
        for (input, path) in factory.paths()? {
            let output = factory.split().is_none().then(|| factory.open(&path)).transpose()?;
            paths.insert(input, PendingPath { path, output, parts: Vec::new() });
        }
        let names = sink.projection.columns.iter().map(|column| column.name.clone()).collect();
        Ok(Self {
            run,
            node,
            sort,
            writer,
            projector: Projector::new(&sink.projection),
            factory,
            sorter: BatchSorter::new(&run.memory, &[]),
            spool: Spool::new(&run.memory),
            pending: Mutex::new(Pending { names, paths }),
        })
    }

    /// The rows as they are written. The columns of a [`Part::index`] follow the listed ones.
    fn project(&self, batch: &Batch) -> Result<Batch> {
        let mut faults = Vec::new();
        let mut projected = match &batch.carried {
            Carried::Rows(rows) if self.projector.uses_carried() => {
                let (sets, mut picks) = (AlikeRows::of(rows), vec![(0, 0); rows.len()]);
                let mut parts = Vec::new();
                for (AlikeRows { rows, carried }, part) in sets.iter().zip(0..) {
                    rows.iter().zip(0..).for_each(|(&row, place)| picks[row as usize] = (part, place));
                    parts.push(self.project_alike(batch, Some(rows), carried, &mut faults));
                }
                Batch::gather(&parts.iter().collect::<Vec<_>>(), &picks)
            }
            Carried::Rows(_) => self.project_alike(batch, None, &[], &mut faults),
            Carried::Columns(carried) => self.project_alike(batch, None, carried, &mut faults),
        };
        if let Some(Fault { row, column, problem }) = faults.into_iter().min_by_key(|fault| fault.row) {
            let (subject, origin) = (format!("column `{column}`"), batch.origins.get(row));
            return Err(unwritable(self.run, self.node, &subject, origin, &problem.cause).help(problem.help));
        }
        let group_key = self.factory.split().and_then(|split| split.group_key.as_ref());
        projected.columns.extend(group_key.map(|key| self.projector.group_column(key, batch)));
        Ok(projected)
    }

    /// Projects `rows` of `batch`, or all of them, which all have the columns `carried`.
    fn project_alike(
        &self,
        batch: &Batch,
        rows: Option<&[u32]>,
        carried: &CarriedColumns,
        faults: &mut Vec<Fault>,
    ) -> Batch {
        let earlier = faults.len();
        let mut table = self.projector.table(batch, rows, carried, faults);
        for fault in &mut faults[earlier..] {
            fault.row = rows.map_or(fault.row, |rows| rows[fault.row] as usize);
        }
        self.projector.note_written(carried.iter().map(|(name, _)| name));
        let sizes = Arc::new(Data::Int(self.writer.prepare(&mut table)).into());
        let carried = Carried::Columns(table.columns.split_off(self.projector.listed_columns()));
        Batch {
            columns: table.columns.into_iter().map(|(_, column)| column).chain([sizes]).collect(),
            carried,
            origins: rows.map_or_else(|| batch.origins.clone(), |rows| batch.origins.take(rows)),
        }
    }

    /// Spools the next projected batches, and takes the block's turn only to note their order.
    fn append(&self, batches: impl IntoIterator<Item = Batch>, flow: &mut Flow<'_>) -> Result<()> {
        let (mut names, mut parts, fans_out) = (IndexSet::new(), Vec::new(), self.factory.fans_out());
        for batch in batches {
            match &batch.carried {
                Carried::Columns(columns) => names.extend(columns.iter().map(|(name, _)| name.clone())),
                Carried::Rows(rows) => {
                    names.extend(rows.iter().flat_map(|fields| fields.iter().map(|(name, _)| name.clone())))
                }
            }
            let input = |&row: &u32| fans_out.then(|| batch.origins.get(row as usize).file);
            let mut rows: Vec<u32> = (0..batch.len() as u32).collect();
            rows.sort_by_key(input);
            for rows in rows.chunk_by(|a, b| input(a) == input(b)).flat_map(|rows| rows.chunks(PART_ROWS)) {
                parts.push((input(&rows[0]), self.store(batch.clone().keep(rows))?));
            }
        }
        flow.wait_turn()?;
        let mut pending = lock(&self.pending);
        pending.names.extend(names);
        parts.into_iter().for_each(|(input, part)| pending.paths[&input].parts.push(part));
        Ok(())
    }

    fn store(&self, mut batch: Batch) -> Result<Part> {
        // Nothing asks for the origins again, and a run of them takes no room.
        batch.origins = RowOrigins::Run { first: batch.origins.get(0), len: batch.len() };
        let columns = batch.columns.split_off(self.projector.listed_columns());
        let index = Batch { columns, carried: Carried::default(), origins: batch.origins.clone() };
        Ok(Part { rows: Arc::new(self.spool.store(&batch)?), index: self.spool.store(&index)? })
    }

    /// Writes the file of one path, or its segments.
    fn write_path(&self, pending: PendingPath, names: &Arc<IndexSet<Name>>) -> Result<()> {
        let split = self.factory.split().map(|split| (split, split.segment_names(&pending.path)));
        let new_file = |output| PendingFile::new(output, names, self.writer.group_rows());
        let (mut open, mut segments, mut latest_key) = (pending.output.map(new_file), 0, Vec::new());
        for part in pending.parts {
            let index = part.index.read()?;
            let keys = index.columns.get(1).map(|column| group_keys(column));
            for row in 0..index.len() {
                if let Some((split, segment_names)) = &split {
                    let key = keys.as_ref().map(|keys| keys.row(row));
                    let is_full = |file: &PendingFile| file.size.reaches(split.max_records, split.max_bytes);
                    if let Some(file) = open.take_if(|file| is_full(file) && key != Some(&latest_key[..])) {
                        self.write_file(file)?;
                    } else if let Some(file) = open.as_mut().filter(|file| is_full(file))
                        && !mem::replace(&mut file.is_oversize, true)
                        && let Some(warning) = oversize(split, &self.factory, &file.output)?
                    {
                        self.run.log.warn(warning);
                    }
                    if open.is_none() {
                        segments += 1;
                        open = Some(new_file(self.factory.open_segment(segment_names, segments)?));
                    }
                    key.unwrap_or_default().clone_into(&mut latest_key);
                }
                let Cell::Int(bytes) = index.columns[0].cell(row) else { unreachable!("a size is an int") };
                open.as_mut().expect("a file is reserved or opened").add(&part.rows, row, bytes as u64);
            }
        }
        split.inspect(|(_, segment_names)| self.factory.retire_segments(segment_names, segments));
        open.map_or(Ok(()), |file| self.write_file(file))
    }

    fn write_file(&self, PendingFile { mut output, names, groups, size, .. }: PendingFile) -> Result<()> {
        let file =
            ColumnarFile { owner: self.factory.owner(), names: &names, groups, threads: self.run.threads };
        let mut bytes = 0;
        self.writer.write_file(file, &mut |piece| {
            self.run.check_cancelled()?;
            bytes += piece.len() as u64;
            output.write(piece)
        })?;
        self.factory.finish(output, Totals { records: size.rows, bytes, conflicts: 0 })
    }
}

impl Stage for ColumnarSink<'_> {
    fn push(&self, _input: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(rows) = order::undropped_rows(self.sort, &batch) {
            self.run.counters.null_dropped.add((batch.len() - rows.len()) as u64);
            batch = batch.keep(&rows);
        }
        if batch.is_empty() {
            return Ok(());
        }
        let projected = self.project(&batch)?;
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);
        if self.sort.is_empty() {
            return self.append([projected], flow);
        }
        let (keys, fans_out) = (KeyEncoder::new(self.sort, &batch), self.factory.fans_out());
        self.sorter.push_with(flow.worker(), flow.block(), &projected, |row, key| {
            if fans_out {
                key.extend(batch.origins.get(row).file.0.to_be_bytes());
            }
            keys.write(row, key);
        })
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        if self.sort.is_empty() {
            return Ok(None);
        }
        Ok(Some(Box::new(self.sorter.finish()?.map(move |sorted| {
            let sorted = sorted?;
            Ok(Box::new(move |flow: &mut Flow<'_>| self.append(sorted.load()?, flow)) as Job<'_>)
        }))))
    }

    fn finish(&self) -> Result<()> {
        let mut pending = lock(&self.pending);
        let names = Arc::new(mem::take(&mut pending.names));
        for (input, path) in pending.paths.drain(..) {
            if !input.is_some_and(|input| self.factory.is_rejected(input)) {
                self.write_path(path, &names)?;
            } else if let Some(Output::File(staged)) = path.output {
                staged.discard();
            }
        }
        self.projector.advise(self.run.log, &self.node.name);
        Ok(())
    }
}

/// A file whose rows are being divided into row groups.
struct PendingFile {
    output: Output,
    names: Arc<IndexSet<Name>>,
    groups: Vec<RowGroup>,
    group_rows: Option<NonZeroU64>,
    size: Size,
    last_group: Size,
    /// Whether it has taken a row when it was full, to keep a `group_key` group whole.
    is_oversize: bool,
}

impl PendingFile {
    fn new(output: Output, names: &Arc<IndexSet<Name>>, group_rows: u64) -> Self {
        Self {
            output,
            names: names.clone(),
            groups: Vec::new(),
            group_rows: NonZeroU64::new(group_rows),
            size: Size::default(),
            last_group: Size::default(),
            is_oversize: false,
        }
    }

    /// Adds `row` of `batch`, which has `bytes` more than a row of nulls.
    fn add(&mut self, batch: &Arc<SpooledBatch>, row: usize, bytes: u64) {
        if self.groups.is_empty() || self.last_group.reaches(self.group_rows, NonZeroU64::new(GROUP_BYTES)) {
            self.groups.push(RowGroup { names: self.names.clone(), slices: Vec::new() });
            self.last_group = Size::default();
        }
        let slices = &mut self.groups.last_mut().expect("a row group was added").slices;
        match slices.last_mut() {
            Some((_, rows)) if row > 0 => rows.end += 1,
            _ => slices.push((batch.clone(), row..row + 1)),
        }
        for size in [&mut self.size, &mut self.last_group] {
            size.rows += 1;
            size.bytes += ROW_BYTES + self.names.len() as u64 + bytes;
        }
    }
}

/// How much a file or a row group holds, before it is encoded.
#[derive(Clone, Copy, Default)]
struct Size {
    rows: u64,
    bytes: u64,
}

impl Size {
    fn reaches(self, rows: Option<NonZeroU64>, bytes: Option<NonZeroU64>) -> bool {
        rows.is_some_and(|rows| self.rows >= rows.get())
            || bytes.is_some_and(|bytes| self.bytes >= bytes.get())
    }
}
