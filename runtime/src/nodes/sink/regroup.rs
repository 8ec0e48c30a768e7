//! Brings each document's records together, and sorts within each, before a sink that needs them so.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clinker_plan::sink::{Sink, WriteFormat};
use clinker_plan::{Node, NodeKind, Plan};
use foldhash::HashMap;

use crate::batch::Batch;
use crate::documents::DocumentKey;
use crate::engine::{Feed, Flow, Job, Stage};
use crate::error::Result;
use crate::failures;
use crate::order::{self, BatchSorter};
use crate::run::{Run, lock};

/// What a sink writes one after another, in the order of their first records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Documents,
    /// Each file that is dead-lettered whole, and all other records as one more set.
    Files,
}

impl Boundary {
    /// `None` if the records can go to the sink as they come.
    pub fn of(plan: &Plan, node: &Node, sink: &Sink) -> Option<Self> {
        if sink.framing.is_some() || matches!(sink.format, WriteFormat::Message(_)) {
            return (!sink.sort.is_empty() || !Self::Documents.arrives_whole(plan, node))
                .then_some(Self::Documents);
        }
        (!sink.sort.is_empty() && plan.upstream(node).any(Node::rejects_files)).then_some(Self::Files)
    }

    /// Whether nothing between a source and `node` can put one set's records among another's.
    fn arrives_whole(self, plan: &Plan, node: &Node) -> bool {
        let mut earlier = plan.node(node.inputs[0].node);
        loop {
            match &earlier.kind {
                NodeKind::Source(source) => {
                    let is_sorted = source.order.as_ref().is_some_and(|order| order.repair);
                    return source.correlation.is_none() && !(is_sorted && source.format.message().is_some());
                }
                NodeKind::Envelope(envelope) if envelope.concat && self == Self::Documents => return true,
                NodeKind::Transform(_) | NodeKind::Route(_) | NodeKind::Envelope(_) => {
                    earlier = plan.node(earlier.inputs[0].node);
                }
                _ => return false,
            }
        }
    }
}

pub struct Regrouped<'r> {
    run: &'r Run<'r>,
    sink: &'r Sink,
    boundary: Boundary,
    /// It does not sort.
    inner: Box<dyn Stage + 'r>,
    sorter: BatchSorter,
    /// Whether a set that has ended never comes back, so that only the latest need be known.
    is_contiguous: bool,
    sets: Mutex<Sets>,
    released: AtomicBool,
}

#[derive(Default)]
struct Sets {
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
            (BatchSorter::new(&run.memory, &sink.sort), boundary.arrives_whole(run.plan, node));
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
        let mut cursor = self.run.documents.cursor(self.run);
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
        let (Sets { numbers, count }, mut numbered) =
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
