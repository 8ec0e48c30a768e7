//! A sink whose format stores columns, such as Parquet.
//!
//! Workers convert their batches to the types that the plan has chosen, and spool them, still as columns. In its turn,
//! each batch joins a row group, and a full group is encoded and written. Where only the records can name the carried
//! columns, the batches wait until the input has ended.

mod carried;
mod files;

use std::mem;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Data, RowOrigins, column_of_numbers, number};
use clinker_columns::error::Result;
use clinker_columns::memory::Spool;
use clinker_columns::order::{self, BatchSorter, KeyEncoder};
use clinker_columns::sync::lock;
use clinker_formats::writer::Fault;
use clinker_formats::writer::columnar::FileSchema;
use clinker_plan::parquet::{ParquetFormat, ParquetType};
use clinker_plan::schema::SortKey;
use clinker_plan::sink::{Incoming, OutputColumn, Sink};
use clinker_plan::{Name, Node};
use indexmap::{IndexMap, IndexSet};

use self::carried::CarriedTypes;
use self::files::{Part, PathFiles, Target};
use super::output_factory::OutputFactory;
use super::projection::{CarriedColumns, Projector};
use super::records::{AlikeRows, OutputId};
use super::unwritable;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// A part is read back once for each row group that has some of its rows, so it is kept small.
const PART_ROWS: usize = 4096;

pub struct ColumnarSink<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    sort: &'r [SortKey],
    format: &'r ParquetFormat,
    listed: &'r [OutputColumn],
    carried: CarriedTypes<'r>,
    projector: Projector<'r>,
    target: Target<'r>,
    sorter: BatchSorter,
    spool: Spool,
    pending: Mutex<Pending>,
}

/// What is being written, in order.
struct Pending {
    /// The listed columns, the carried ones that headers name, and then any others in the order of their first rows.
    names: IndexSet<Name>,
    /// Given if rows are written as they come.
    schema: Option<Arc<FileSchema>>,
    /// One for each input file under fan-out, or for each partition that is not complete, and otherwise one.
    paths: IndexMap<Option<OutputId>, PathFiles>,
}

impl<'r> ColumnarSink<'r> {
    /// Reserves the files whose names are known, so that a destination that is taken stops the run early.
    pub fn new(
        run: &'r Run<'r>,
        node: &'r Node,
        sink: &'r Sink,
        sort: &'r [SortKey],
        format: &'r ParquetFormat,
    ) -> Result<Self> {
        let writer = run.options.connectors()?.parquet_writer(format)?;
        let (factory, mut paths) = (OutputFactory::new(run, node, sink), IndexMap::new());
        for (input, path) in factory.paths()? {
            paths.insert(input, PathFiles::reserve(&factory, path)?);
        }
        let listed = &sink.projection.columns;
        let names = listed.iter().map(|column| column.name.clone()).collect();
        let stage = Self {
            run,
            node,
            sort,
            format,
            listed,
            carried: CarriedTypes::survey(run, &format.carried_from),
            projector: Projector::new(&sink.projection),
            target: Target { run, factory, writer },
            sorter: BatchSorter::new(&run.memory, &[]),
            spool: Spool::new(&run.memory),
            pending: Mutex::new(Pending { names, schema: None, paths }),
        };
        let mut pending = lock(&stage.pending);
        pending.names.extend(stage.named_by_headers());
        if (stage.carried.is_complete || !sink.projection.carried) && !stage.target.factory.fans_out() {
            pending.schema = Some(stage.schema(&pending.names));
        }
        drop(pending);
        Ok(stage)
    }

    /// The carried columns that are written whether or not any record is.
    fn named_by_headers(&self) -> impl Iterator<Item = Name> {
        let is_written = |name: &Name| {
            self.projector.would_pass(name)
                && !self.projector.is_taken(name)
                && self.node.schema.find(name).is_none()
        };
        self.carried.names().into_iter().filter(is_written)
    }

    fn schema(&self, names: &IndexSet<Name>) -> Arc<FileSchema> {
        Arc::new(names.iter().enumerate().map(|(at, name)| (name.clone(), self.type_of(at, name))).collect())
    }

    /// The type of the column `name`, which is number `at` of a file or of a projected batch.
    fn type_of(&self, at: usize, name: &Name) -> ParquetType {
        match (self.format.columns.get(name), self.listed.get(at)) {
            (Some(&ty), _) => ty,
            (None, Some(OutputColumn { from: Incoming::Carried(incoming), .. })) => self.carried.of(incoming),
            (None, _) => self.carried.of(name),
        }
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
            let error = unwritable(self.run, self.node, &subject, origin, &problem.cause);
            return Err(error.code("E616").help(problem.help));
        }
        let group_key = self.target.factory.split().and_then(|split| split.group_key.as_ref());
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
        let mut sizes = vec![0; table.len];
        for (at, (name, column)) in table.columns.iter_mut().enumerate() {
            if let Err((row, problem)) =
                self.target.writer.prepare(column, self.type_of(at, name), &mut sizes)
            {
                faults.push(Fault { row, column: name.clone(), problem });
            }
        }
        for fault in &mut faults[earlier..] {
            fault.row = rows.map_or(fault.row, |rows| rows[fault.row] as usize);
        }
        self.projector.note_written(carried.iter().map(|(name, _)| name));
        let sizes = Arc::new(Data::Int(sizes).into());
        let carried = Carried::Columns(table.columns.split_off(self.projector.listed_columns()));
        Batch {
            columns: table.columns.into_iter().map(|(_, column)| column).chain([sizes]).collect(),
            carried,
            origins: rows.map_or_else(|| batch.origins.clone(), |rows| batch.origins.take(rows)),
        }
    }

    /// Spools the next projected batches, and then takes the block's turn at the files.
    fn append(&self, batches: impl IntoIterator<Item = Batch>, flow: &mut Flow<'_>) -> Result<()> {
        let (mut names, mut parts, fans_out) = (IndexSet::new(), Vec::new(), self.target.factory.fans_out());
        for mut batch in batches {
            let partitions = self.target.factory.partitioner.as_ref().and_then(|_| batch.columns.pop());
            match &batch.carried {
                Carried::Columns(columns) => names.extend(columns.iter().map(|(name, _)| name.clone())),
                Carried::Rows(rows) => {
                    names.extend(rows.iter().flat_map(|fields| fields.iter().map(|(name, _)| name.clone())))
                }
            }
            let input = |&row: &u32| match &partitions {
                Some(partitions) => Some(OutputId(number(partitions, row as usize) as u32)),
                None => fans_out.then(|| batch.origins.get(row as usize).file.into()),
            };
            let mut rows: Vec<u32> = (0..batch.len() as u32).collect();
            if fans_out {
                rows.sort_by_key(input);
            }
            for rows in rows.chunk_by(|a, b| input(a) == input(b)).flat_map(|rows| rows.chunks(PART_ROWS)) {
                parts.push((input(&rows[0]), self.store(batch.clone().keep(rows))?));
            }
        }
        flow.wait_turn()?;
        let mut pending = lock(&self.pending);
        pending.names.extend(names);
        for (output, part) in parts {
            if let Some(partition) = output.filter(|_| !pending.paths.contains_key(&output)) {
                self.begin_partition(&mut pending, partition)?;
            }
            pending.paths[&output].parts.push(part);
        }
        let Pending { schema: Some(schema), paths, names } = &mut *pending else { return Ok(()) };
        debug_assert_eq!(names.len(), schema.len(), "the headers have named every carried column");
        paths.values_mut().try_for_each(|files| files.write_parts(&self.target, schema))
    }

    /// Partitions come one after another, so the last is complete, and is written if its columns are known.
    fn begin_partition(&self, pending: &mut Pending, partition: OutputId) -> Result<()> {
        if let Some(schema) = &pending.schema {
            pending.paths.pop().map_or(Ok(()), |(_, last)| last.finish(&self.target, schema))?;
        }
        let factory = &self.target.factory;
        if let Some(partitioner) = factory
            .partitioner
            .as_ref()
            .filter(|_| pending.schema.as_ref().is_some_and(|schema| schema.is_empty()))
        {
            return Err(partitioner.no_column_left());
        }
        pending
            .paths
            .insert(Some(partition), PathFiles::reserve(factory, factory.begin_partition(partition)?)?);
        Ok(())
    }

    /// Whether the rows go through the sorter.
    fn sorts(&self) -> bool {
        !self.sort.is_empty() || self.target.factory.partitioner.is_some()
    }

    fn store(&self, mut batch: Batch) -> Result<Part> {
        // Nothing asks for the origins again, and a run of them takes no room.
        batch.origins = RowOrigins::Run { first: batch.origins.get(0), len: batch.len() };
        let columns = batch.columns.split_off(self.projector.listed_columns());
        let index = Batch { columns, carried: Carried::default(), origins: batch.origins.clone() };
        Ok(Part { rows: Arc::new(self.spool.store(&batch)?), index: self.spool.store(&index)? })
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
        let mut projected = self.project(&batch)?;
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);
        if !self.sorts() {
            return self.append([projected], flow);
        }
        let partitions =
            self.target.factory.partitioner.as_ref().map(|own| own.assign(&batch)).transpose()?;
        projected.columns.extend(
            partitions.iter().map(|(ids, _)| Arc::new(column_of_numbers(ids.iter().map(|id| id.0.into())))),
        );
        let (keys, fans_out) = (KeyEncoder::new(self.sort, &batch), self.target.factory.fans_out());
        self.sorter.push_with(flow.worker(), flow.block(), &projected, |row, key| {
            if fans_out {
                key.extend(batch.origins.get(row).file.0.to_be_bytes());
            } else if let Some((_, partition_keys)) = &partitions {
                key.extend_from_slice(partition_keys.row(row));
            }
            keys.write(row, key);
        })
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        if !self.sorts() {
            return Ok(None);
        }
        Ok(Some(Box::new(self.sorter.finish()?.map(move |sorted| {
            let sorted = sorted?;
            Ok(Box::new(move |flow: &mut Flow<'_>| self.append(sorted.load()?, flow)) as Job<'_>)
        }))))
    }

    fn finish(&self) -> Result<()> {
        let mut pending = lock(&self.pending);
        let mut names = mem::take(&mut pending.names);
        names.extend(self.named_by_headers());
        let schema = pending.schema.take().unwrap_or_else(|| self.schema(&names));
        for (input, files) in pending.paths.drain(..) {
            match input.filter(|&input| self.target.factory.is_rejected(input)) {
                Some(_) => files.discard(),
                None => files.finish(&self.target, &schema)?,
            }
        }
        if let Some(output) = self.target.factory.empty_file()? {
            files::write_empty(output, &self.target, &schema)?;
        }
        self.projector.advise(self.run.log, &self.node.name);
        self.target.factory.partitioner.iter().for_each(|partitioner| partitioner.advise(self.run.log));
        Ok(())
    }
}
