//! Brings each document's records together, and sorts within each, before a sink that needs them so.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::order::{self, BatchSorter};
use clinker_columns::sync::lock;
use clinker_plan::Node;
use clinker_plan::analysis::documents::Boundary;
use clinker_plan::sink::Sink;
use foldhash::HashMap;

use crate::documents::DocumentKey;
use crate::failures;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// Wraps a sink's stage, and gives it the records of each document or file together.
pub struct Regrouped<'r> {
    run: &'r Run<'r>,
    sink: &'r Sink,
    boundary: Boundary,
    /// The wrapped stage, which does not sort.
    inner: Box<dyn Stage + 'r>,
    sorter: BatchSorter,
    /// Whether a set that has ended never comes back, so that only the latest need be known.
    is_contiguous: bool,
    sets: Mutex<GroupNumbers>,
    released: AtomicBool,
}

#[derive(Default)]
struct GroupNumbers {
    numbers: HashMap<Option<DocumentKey>, u64>,
    count: u64,
}

impl<'r> Regrouped<'r> {
    pub fn new(
        run: &'r Run<'r>,
        node: &Node,
        sink: &'r Sink,
        boundary: Boundary,
        inner: Box<dyn Stage + 'r>,
    ) -> Self {
        let (sorter, is_contiguous) =
            (BatchSorter::new(&run.memory, &sink.sort), boundary.is_contiguous(run.plan, node));
        Self {
            run,
            sink,
            boundary,
            inner,
            sorter,
            is_contiguous,
            sets: Mutex::default(),
            released: false.into(),
        }
    }

    /// The number of each row's set.
    fn number(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<Vec<u64>> {
        let mut cursor = self.run.document_cursor();
        let mut makers = self.run.documents.makers(self.run.plan);
        let keys = batch.origins.iter().map(|origin| match self.boundary {
            Boundary::Documents => cursor.document(origin).map(Some),
            Boundary::Files => {
                let file = failures::rejectable_file(self.run, origin, makers(origin.view));
                Ok(file.map(|_| DocumentKey::Read(origin.file, 0)))
            }
        });
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        flow.wait_turn()?;
        let (GroupNumbers { numbers, count }, mut numbered) =
            (&mut *lock(&self.sets), Vec::with_capacity(keys.len()));
        for same in keys.chunk_by(|a, b| a == b) {
            if self.is_contiguous {
                numbers.retain(|key, _| *key == same[0]);
            }
            let number = *numbers.entry(same[0]).or_insert(*count);
            *count = (*count).max(number + 1);
            numbered.resize(numbered.len() + same.len(), number);
        }
        Ok(numbered)
    }
}

impl Stage for Regrouped<'_> {
    fn push(&self, _: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(rows) = order::undropped_rows(&self.sink.sort, &batch) {
            self.run.counters.null_dropped.add((batch.len() - rows.len()) as u64);
            batch = batch.keep(&rows);
        }
        let numbers = self.number(&batch, flow)?;
        flow.end_turn();
        self.sorter
            .push_with(flow.worker(), flow.block(), &batch, |row, key| key.extend(numbers[row].to_be_bytes()))
    }

    fn screen(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<Batch> {
        self.inner.screen(batch, flow)
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        if self.released.swap(true, Relaxed) {
            return self.inner.prepare();
        }
        Ok(Some(Box::new(self.sorter.finish()?.map(move |sorted| {
            let sorted = sorted?;
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                sorted.load()?.try_for_each(|batch| self.inner.push(0, batch, flow))
            }) as Job<'_>)
        }))))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        self.inner.drain()
    }

    fn finish(&self) -> Result<()> {
        self.inner.finish()
    }
}
