//! A source: its files, one after another, as one stream of typed and numbered records.

mod block;
mod correlation;
mod dates;
pub mod head;
mod notice;
mod order;
mod partition_filter;
mod read_ahead;
mod unchanged;

use std::iter;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, Column, Data, Fields, FileId, RowOrigin};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_formats::input_file::InputFile;
use clinker_formats::pushdown::Condition;
use clinker_formats::reader::{Block, FileRange, Reader, Reading, Records};
use clinker_plan::errors::Category;
use clinker_plan::source::{Origin, Source};
use clinker_plan::{Cell, Level, Node, NodeId, Value};

use self::block::{FileProgress, TypedBlock};
use self::correlation::Correlator;
use self::notice::Notice;
use self::order::OrderCheck;
pub use self::partition_filter::filter_evaluator;
use self::read_ahead::ReadAhead;
use crate::context::ScanFilter;
use crate::dead_letters::{Failure, FailureKind};
use crate::grouping::Passes;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// The stage that reads a source's inputs.
pub struct SourceStage<'r> {
    run: &'r Run<'r>,
    id: NodeId,
    source: &'r Source,
    order: Option<OrderCheck<'r>>,
    correlator: Option<Correlator<'r>>,
    passes: Passes,
    notice: Mutex<Notice>,
    /// Given if its readers may skip records.
    filter: Option<&'r ScanFilter>,
    /// The conditions of `filter` as the readers of a partitioned source take them.
    narrowed: OnceLock<Vec<Condition>>,
    /// The files that it reads. `range` says which part of each.
    files: Range<FileId>,
    range: Option<FileRange>,
}

/// The file that a block belongs to.
struct SourceFile<'r> {
    id: FileId,
    reading: Reading<'r>,
    progress: Mutex<FileProgress>,
    /// Its first record and that record's row, if it may be dead-lettered whole.
    first: OnceLock<(u64, Fields)>,
}

impl<'r> SourceStage<'r> {
    pub fn new(run: &'r Run<'r>, id: NodeId, node: &'r Node, source: &'r Source) -> Self {
        Self {
            run,
            id,
            source,
            order: source.order.as_ref().map(|order| OrderCheck::new(run, node, order)),
            correlator: source
                .correlation
                .as_ref()
                .map(|correlation| Correlator::new(run, id, node, correlation)),
            passes: Passes::default(),
            notice: Mutex::default(),
            filter: run.hints.of(id).scan_filter.as_ref().filter(|_| run.options.preview.is_none()),
            narrowed: OnceLock::new(),
            files: FileId(0)..FileId::NONE,
            range: None,
        }
    }

    /// Restricts it to a share of the source, for a task of a distributed run.
    pub fn reading_only(self, files: Range<FileId>, range: Option<FileRange>) -> Self {
        Self { files, range, ..self }
    }

    /// Those of `conditions` that the reader of `file` can test. It skips nothing if the file's path fails every record.
    fn conditions_for<'s>(&'s self, file: &InputFile, conditions: &'s [Condition]) -> &'s [Condition] {
        let Some(layout) = self.run.path_layout(file).filter(|_| !conditions.is_empty()) else {
            return conditions;
        };
        let values = self.run.path_values_of(self.source, &layout.columns, &file.shown, "");
        if !values.is_ok_and(|values| values.iter().all(|each| each.value.is_ok())) {
            return &[];
        }
        let narrow =
            |own: &Condition| Some(Condition { column: layout.slot_in_files(own.column)?, ..own.clone() });
        self.narrowed.get_or_init(|| conditions.iter().filter_map(narrow).collect())
    }

    fn read(&self) -> Feed<'_> {
        let files = || self.run.inputs.of(self.id).filter(|(id, _)| self.files.contains(id));
        let ahead = Arc::new(ReadAhead::new(self.run, self.source, files().map(|(_, file)| file)));
        let filter =
            self.filter.filter(|filter| !filter.watches_files || self.run.inputs.of(self.id).count() == 1);
        let conditions = filter.map_or(&[][..], |filter| &filter.conditions[..]);
        let mut blocks = files().enumerate().flat_map(move |(index, (id, file))| {
            let _open = ahead.take(index);
            let (reading, reader) =
                open(self.run, self.source, file, self.range, self.conditions_for(file, conditions));
            let file =
                Arc::new(SourceFile { id, reading, progress: Mutex::default(), first: OnceLock::new() });
            let mut ahead = Some((ahead.clone(), index));
            let is_file = reading.file.path().is_some() || reading.file.is_standard_input();
            let done = iter::from_fn(move || {
                self.run.gauges.files_done.add(is_file.into());
                None
            });
            reader.map(move |block| (file.clone(), block, ahead.take())).chain(done)
        });
        let mut failed = false;
        let jobs = iter::from_fn(move || {
            if failed || self.still_wanted() == 0 {
                return None;
            }
            let (file, block, ahead) = blocks.next()?;
            failed = block.as_ref().is_err_and(|error| !self.rejects_only_its_file(error));
            Some(Ok(Box::new(move |flow: &mut Flow<'_>| {
                ahead.inspect(|(ahead, index)| ahead.look_beyond(*index));
                self.process(&file, block, flow)
            }) as Job<'_>))
        });
        Box::new(jobs.chain(iter::once_with(move || {
            Ok(Box::new(move |flow: &mut Flow<'_>| self.announce(flow)) as Job<'_>)
        })))
    }

    fn process<'s>(
        &'s self,
        file: &SourceFile<'s>,
        block: Result<Block<'s>>,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        let take = |records, is_last| {
            flow.in_part(is_last, |flow| self.process_part(file, Ok(records), flow))?;
            Ok(self.still_wanted() > 0)
        };
        match block.and_then(|parse| parse()) {
            Ok(records) => records.each_part(take).map(drop),
            Err(error) => self.process_part(file, Err(error), flow),
        }
    }

    fn process_part<'s>(
        &'s self,
        file: &SourceFile<'s>,
        records: Result<Records<'s>>,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        let typed = records
            .and_then(|records| TypedBlock::new(records, file.reading).in_folders(self.run, self.source));

        flow.wait_turn()?;
        let wanted = self.still_wanted();
        if wanted == 0 {
            return Ok(());
        }
        let mut typed = match typed {
            Err(error) if self.rejects_only_its_file(&error) => {
                return flow.reject(self.structural(file, error));
            }
            typed => typed?,
        };
        typed.limit(wanted);
        let count = typed.count() as u64 + typed.skipped();
        let first_row = self.run.counters.read_by(self.id).add(count) + 1;
        if count > 0 {
            self.run.inputs.note_record(file.id, first_row);
        }
        self.note_skipped(file.id, typed.skipped());
        self.follow(&mut typed, file);
        let first = RowOrigin::new(file.id, first_row);
        typed.note_documents(&self.run.documents, self.id, first)?;
        if self.source.documents.rejects_files {
            if file.first.get().is_none()
                && let Some(record) = typed.first_record()
            {
                file.first.get_or_init(|| (first_row, record));
            }
            typed.take_structural_stop().map_or(Ok(()), |error| flow.reject(self.structural(file, error)))?;
        }
        if self.order.is_none() {
            flow.end_turn();
        }

        // A record of a correlation group must first learn the group's number.
        let key = self.source.correlation.as_ref().filter(|_| !flow.fails_fast()).map(|own| &own.key[..]);
        let mut keyed_failures = Vec::new();
        let mut batch = typed.finish(first, key.unwrap_or_default(), |keyed| match key {
            Some(_) => {
                keyed_failures.push(keyed);
                Ok(())
            }
            None => flow.reject(keyed.failure),
        })?;
        if let Some(watermark) = self.source.watermark {
            batch.columns.push(event_times(batch.column(watermark.column)));
        }
        match (&self.correlator, &self.order) {
            (Some(correlator), order) => {
                order.iter().try_for_each(|order| order.check(&batch, flow))?;
                flow.end_turn();
                correlator.hold(batch, keyed_failures, flow)
            }
            (None, Some(order)) => order.hold(batch, flow),
            (None, None) => flow.send(0, batch),
        }
    }

    /// Gives the block what its file's earlier ones have shown, and notes what the file has newly settled.
    fn follow(&self, typed: &mut TypedBlock<'_>, file: &SourceFile<'_>) {
        let mut progress = lock(&file.progress);
        let had_proof = progress.day_orders.proof.is_some();
        typed.follow(self.run, &mut progress);
        if progress.blocks == 1 && self.range.is_none_or(|range| range.start == 0) {
            lock(&self.notice).add_dialect(file.reading);
        }
        if let Some(proof) = progress.day_orders.proof.as_ref().filter(|_| !had_proof) {
            lock(&self.notice).add_day_order(file.reading, proof);
        }
    }

    /// Says what the files have settled, once all are read.
    fn announce(&self, flow: &mut Flow<'_>) -> Result<()> {
        flow.wait_turn()?;
        let line = std::mem::take(&mut *lock(&self.notice)).line(&self.run.plan.node(self.id).name);
        if let Some(line) = line.filter(|_| !self.run.options.quiet) {
            flow.log(Level::Info, line);
        }
        self.run.note_source_read()
    }

    /// Leaves the traces that `count` records would have, had they been sent and then dropped by the filter.
    fn note_skipped(&self, file: FileId, count: u64) {
        if let Some(filter) = self.filter.filter(|_| count > 0) {
            self.run.inputs.note_sent(self.id, file);
            if filter.is_counted {
                self.run.counters.filtered.add(count);
            }
        }
    }

    fn rejects_only_its_file(&self, error: &RunError) -> bool {
        error.is_structural && self.source.documents.rejects_files
    }

    /// The failure of a whole file, for which its first record stands.
    fn structural(&self, file: &SourceFile<'_>, error: RunError) -> Failure {
        let blank =
            || (0, self.source.columns.iter().map(|column| (column.input.clone(), Value::Null)).collect());
        let (row, record) = file.first.get().cloned().unwrap_or_else(blank);
        Failure {
            origin: RowOrigin::new(file.id, row),
            kind: FailureKind::Format,
            category: Category::StructuralValidation,
            stage: Category::StructuralValidation.name().into(),
            field: None,
            value: String::new(),
            detail: error.code.map_or_else(String::new, |code| format!("{code}: ")) + &error.message,
            record: Some(record),
            trigger: true,
        }
    }

    /// How many more records to read. Only a preview or a sandbox sets a limit.
    fn still_wanted(&self) -> u64 {
        let previewed = self.run.options.preview.as_ref().map(|preview| preview.records.get());
        let limit = previewed.or(self.run.hints.of(self.id).record_limit).unwrap_or(u64::MAX);
        limit - self.run.counters.read_by(self.id).get()
    }
}

/// Opens one input. A failure to do so is the reader's first block.
fn open<'r>(
    run: &'r Run<'r>,
    source: &'r Source,
    file: &'r InputFile,
    range: Option<FileRange>,
    conditions: &'r [Condition],
) -> (Reading<'r>, Reader<'r>) {
    let reading =
        Reading { range, conditions, ..run.reading(&run.plan.node(file.source).name, source, file) };
    let reading = dates::with_head_in_one_block(reading);
    let reader = reader(run, reading).unwrap_or_else(|error| Box::new(iter::once(error).map(Err)));
    (reading.settled(), reader)
}

/// Opens a file or a table, of any format.
pub fn reader<'r>(run: &'r Run<'r>, reading: Reading<'r>) -> Result<Reader<'r>> {
    if let Origin::Database(_) = reading.source.origin {
        return run.databases.read(reading.file.source, reading);
    }
    if let Some(api) = run.inputs.api(reading.file.source) {
        return api.read(reading);
    }
    unchanged::read(reading, || {
        clinker_formats::read(reading).unwrap_or_else(|| run.options.connectors()?.read(reading))
    })
}

/// The watermark column as date-times, where a date stands for its midnight and a timestamp is in UTC.
fn event_times(column: &Arc<Column>) -> Arc<Column> {
    let time = |row| match column.cell(row) {
        Cell::Date(date) => Cell::DateTime(date.into()),
        Cell::Timestamp(instant) => Cell::DateTime(instant.utc()),
        other => other,
    };
    if let Data::DateTime(_) = column.data {
        column.clone()
    } else {
        Arc::new((0..column.len()).map(time).collect())
    }
}

impl Stage for SourceStage<'_> {
    fn push(&self, _: usize, _: Batch, _: &mut Flow<'_>) -> Result<()> {
        unreachable!("a source has no input")
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        if self.correlator.is_some() {
            return Ok((self.passes.next() == 0).then(|| self.read()));
        }
        Ok(self.order.as_ref().and_then(|order| order.next_pass(|| self.read())))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        match (&self.correlator, &self.order) {
            (Some(correlator), _) => correlator.release().map(Some),
            (None, Some(order)) => order.release().map(Some),
            (None, None) => Ok(Some(self.read())),
        }
    }
}
