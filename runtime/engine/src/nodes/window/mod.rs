//! A transform with an analytic window.
//!
//! Its input is spooled as it comes. Only what the calls need is brought into partitions, where their results are
//! computed (`partition`). The transform gets the spooled rows with those results as further columns.
//!
//! While that fits in memory it is held in [`Buckets`], and only row numbers are sorted (`resident`). Otherwise it is
//! taken from the spool again and sorted into partitions, and the results are sorted back into arrival order.
//! Where only the first rows of each partition are wanted, most others are dropped before all this (`leaders`).

mod array_store;
mod collection;
mod functions;
mod layout;
mod leaders;
mod partition;
mod positions;
mod resident;
mod sliding;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, SpooledBatch};
use clinker_columns::sync::lock;
use clinker_plan::expr::{Arena, ExprId};
use clinker_plan::node::Transform;
use clinker_plan::operators::Window;
use clinker_plan::schema::SortKey;
use clinker_plan::{Node, NodeId, Slot, Value};

use self::array_store::ArrayStore;
use self::collection::collects;
use self::layout::Layout;
use self::leaders::Leaders;
use self::partition::Results;
use super::transform::TransformStage;
use crate::eval::{Abort, Piece, Report, Script, Selection, batch_in_parts, blend};
use crate::grouping::{
    Bucket, BucketResults, Buckets, Keys, Ordered, Ordinals, Partitions, Passes, inverse, screen_keys,
    unknown_origins, widest_cell,
};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// The shares of the memory that the two sorters leave unused while the buckets serve.
const IDLE_SHARES: usize = 2;
/// What ordering a bucket takes for each row, and what a call's result does beside its operands.
const SORTING_BYTES: usize = 96;
const RESULT_BYTES: usize = 32;

/// The stage that runs a transform with an analytic window.
pub struct WindowStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    window: &'r Window,
    arena: &'r Arena,
    transform: TransformStage<'r>,
    layout: Layout,
    /// The operands of every call, as the layout has them.
    operands: Vec<Script<'r>>,
    leaders: Option<Leaders<'r>>,
    ordinals: Ordinals,
    spool: Spool,
    spooled: Mutex<Vec<Spooled>>,
    /// The window's order, by the slots of the layout.
    order: Vec<SortKey>,
    /// `None` for a window over another source, or one that collects arrays.
    buckets: Option<Buckets>,
    /// At least what the operands of any one row take.
    widest_operands: AtomicUsize,
    partitions: Partitions,
    results: Ordered,
    array_store: ArrayStore,
    passes: Passes,
}

/// A batch of the node's first input.
#[derive(Clone)]
struct Spooled {
    block: u64,
    len: usize,
    batch: Arc<SpooledBatch>,
}

impl<'r> WindowStage<'r> {
    pub fn new(
        run: &'r Run<'r>,
        id: NodeId,
        node: &'r Node,
        transform: &'r Transform,
        window: &'r Window,
    ) -> Self {
        let layout = Layout::new(window);
        let script = |id: ExprId| Script::values(run, &transform.program.arena, [id].into_iter(), node.place);
        let keys: Vec<Slot> = (0..layout.keys as u32).map(Slot).collect();
        let order = window.order.iter().zip(layout.order_slots()).map(|(key, slot)| SortKey { slot, ..*key });
        let order: Vec<SortKey> = order.collect();
        let may_reside = window.on.is_none() && !window.calls.iter().any(|call| collects(call.function));
        Self {
            run,
            node,
            window,
            arena: &transform.program.arena,
            transform: TransformStage::new(run, node, transform),
            layout,
            operands: window.calls.iter().flat_map(layout::operands).flatten().map(script).collect(),
            leaders: run.hints.of(id).rank_limit.map(|limit| Leaders::new(run, node, window, limit)),
            ordinals: Ordinals::new(run),
            spool: Spool::new(&run.memory),
            spooled: Mutex::default(),
            partitions: Partitions::new(&run.memory, &keys, &order),
            order,
            buckets: may_reside.then(|| Buckets::new(run, IDLE_SHARES)),
            widest_operands: AtomicUsize::new(0),
            results: Ordered::new(&run.memory),
            array_store: ArrayStore::new(&run.memory),
            passes: Passes::default(),
        }
    }

    /// What the partitions need of `batch`, which came on the node's input number `input`. It has no ordinals
    /// unless it `is_numbered`.
    fn narrow(
        &self,
        input: usize,
        batch: &Batch,
        is_numbered: bool,
        flow: &Flow<'_>,
    ) -> Result<Batch, Abort> {
        let nulls = Arc::new(Column::constant(Value::Null, batch.len()));
        let (keys, is_member) = match &self.window.on {
            Some(on) if input == 0 => (on, false),
            _ => (&self.window.partition, true),
        };
        let of_members = |column: &Arc<Column>| if is_member { column } else { &nulls }.clone();
        let mut columns: Vec<_> = keys.iter().map(|&key| batch.column(key).clone()).collect();
        let order = self
            .window
            .order
            .iter()
            .map(|key| batch.columns.get(key.slot.index()).map_or(nulls.clone(), of_members));
        columns.extend(order);
        columns.push(if is_numbered { self.ordinals.column(flow, batch.len()) } else { nulls.clone() });
        for script in &self.operands {
            match is_member {
                true => columns.extend(operand(script, batch, flow.worker())?),
                false => columns.extend([nulls.clone(), nulls.clone()]),
            }
        }
        Ok(Batch { columns, carried: Carried::default(), origins: batch.origins.clone() })
    }

    fn sort(&self, input: usize, batch: &Batch, flow: &Flow<'_>) -> Result<(), Abort> {
        Ok(self.partitions.push(&self.narrow(input, batch, input == 0, flow)?, flow)?)
    }

    fn hold(&self, buckets: &Buckets, batch: &Batch, flow: &Flow<'_>) -> Result<(), Abort> {
        if buckets.is_abandoned() {
            buckets.release(flow.worker());
            return Ok(());
        }
        let narrow = self.narrow(0, batch, false, flow)?;
        let widest = self.layout.operands(&narrow).iter().map(|column| widest_cell(column)).sum();
        self.widest_operands.fetch_max(widest, Relaxed);
        let hashes = buckets.hashes(&Keys::of_columns(&narrow.columns[..self.layout.keys], batch.len()));
        let first = self.ordinals.take(flow, batch.len());
        buckets.push(flow.worker(), first, &hashes, narrow.columns.iter(), unknown_origins(batch.len()));
        Ok(())
    }

    /// The buckets, if they have not been abandoned.
    fn resident(&self) -> Option<&Buckets> {
        self.buckets.as_ref().filter(|buckets| !buckets.is_abandoned())
    }

    fn calculator(&self) -> Results<'_> {
        let Self { run, node, window, arena, ref layout, ref array_store, .. } = *self;
        Results { run, node, window, arena, layout, array_store, out: &self.results }
    }

    fn compute_bucket(&self, bucket: Bucket<'_>) -> Result<BucketResults> {
        let (stretch, rows) = resident::partitioned(bucket, self.layout.keys, &self.order);
        let (sorted, positions) = (self.calculator().columns(&stretch)?, inverse(&rows));
        let columns = sorted.iter().map(|column| Arc::new(column.take(&positions))).collect();
        Ok(BucketResults { rows: (0..rows.len() as u32).collect(), columns })
    }

    /// The pass that sorts what abandoned buckets held, and what came after.
    fn sort_spooled(&self, buckets: &Buckets) -> Feed<'_> {
        (0..self.run.threads).for_each(|worker| drop(buckets.release(worker)));
        let spooled = lock(&self.spooled).clone();
        Box::new(spooled.into_iter().map(move |Spooled { batch, .. }| {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                batch_in_parts(&batch.read()?, flow, |part, _, flow| self.sort(0, part, flow))
            }) as Job<'_>)
        }))
    }

    fn drain_resident(&self, buckets: &Buckets, spooled: Vec<Spooled>) -> Feed<'_> {
        Box::new(spooled.into_iter().zip(buckets.finish()).map(move |(Spooled { batch, .. }, finished)| {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let (_, results) = finished.results().expect("every row has results");
                self.resume(batch.read()?, results, flow)
            }) as Job<'_>)
        }))
    }

    /// Sends spooled rows through the transform, as many at a time as there is room for their arrays.
    fn resume(&self, mut batch: Batch, results: Vec<Arc<Column>>, flow: &mut Flow<'_>) -> Result<()> {
        let calls = (batch.columns.len()..).step_by(2).zip(&self.window.calls);
        let arrays: Vec<usize> =
            calls.filter(|(_, call)| collects(call.function)).map(|(slot, _)| slot).collect();
        batch.columns.extend(results);
        if arrays.is_empty() {
            return self.transform_rows(batch, flow);
        }
        let (stored, mut start) = (Vec::from_iter(arrays.iter().map(|&slot| &*batch.columns[slot])), 0);
        while start < batch.len() {
            let fetched = self.array_store.fetch(&stored, start)?;
            let end = start + fetched[0].len();
            let mut part = batch.take(&Vec::from_iter(start as u32..end as u32));
            arrays.iter().zip(fetched).for_each(|(&slot, column)| part.columns[slot] = Arc::new(column));
            flow.in_part(end == batch.len(), |flow| self.transform_rows(part, flow))?;
            start = end;
        }
        Ok(())
    }

    /// `batch` has the results of the calls.
    fn transform_rows(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let (keys, mut unkeyed) =
            (self.window.on.as_ref().unwrap_or(&self.window.partition), Report::default());
        let all = Selection::all(batch.len());
        screen_keys(&batch, self.run.plan.input_schema(self.node), keys, &all, self.node.place, &mut unkeyed);
        self.transform.push_failing(batch, unkeyed, flow)
    }
}

/// The value of `script` for every row, and its fault.
fn operand(script: &Script<'_>, batch: &Batch, worker: usize) -> Result<[Arc<Column>; 2], Abort> {
    let evaluated = script.attempt(batch, &Selection::all(batch.len()), worker)?;
    let faults = &evaluated.report.faults;
    let values = Piece { positions: evaluated.rows.to_vec(), column: evaluated.columns[0].clone() };
    let faults = Piece {
        positions: faults.keys().copied().collect(),
        column: Arc::new(faults.values().map(|fault| fault.to_value()).collect()),
    };
    Ok([values, faults].map(|piece| blend(batch.len(), vec![piece])))
}

impl Stage for WindowStage<'_> {
    fn push(&self, input: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(leaders) = &self.leaders {
            batch = leaders.keep(batch, flow.worker());
        }
        if batch.is_empty() {
            return Ok(());
        }
        batch_in_parts(&batch, flow, |part, _, flow| {
            match &self.buckets {
                Some(buckets) => self.hold(buckets, part, flow)?,
                None => self.sort(input, part, flow)?,
            }
            if input == 0 {
                let stored = Arc::new(self.spool.store(part)?);
                lock(&self.spooled).push(Spooled { block: flow.block(), len: part.len(), batch: stored });
            }
            Ok(())
        })
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        self.leaders.iter().for_each(Leaders::release);
        lock(&self.spooled).sort_by_key(|spooled| spooled.block);
        Ok(Some(match (self.passes.next(), &self.buckets) {
            (0, Some(buckets)) => {
                let results = self.widest_operands.load(Relaxed) + self.window.calls.len() * RESULT_BYTES;
                buckets.feed(SORTING_BYTES + results, move |bucket, _| self.compute_bucket(bucket).map(Some))
            }
            _ if self.resident().is_some() => return Ok(None),
            (1, Some(buckets)) => self.sort_spooled(buckets),
            (0, None) | (2, Some(_)) => {
                let results = self.calculator();
                self.partitions.feed(move |stretch, flow| results.compute(stretch, flow))?
            }
            _ => return Ok(None),
        }))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let spooled = std::mem::take(&mut *lock(&self.spooled));
        if let Some(buckets) = self.resident() {
            return Ok(Some(self.drain_resident(buckets, spooled)));
        }
        let mut results = self.results.rereader()?;
        let mut batches = spooled.into_iter().map(|Spooled { batch, len, .. }| (batch, 0..len)).peekable();
        let mut next = move || {
            let Some((spooled, rest)) = batches.peek_mut() else { return Ok(None) };
            let results = results.next_columns(rest.len(), self.run.memory.part_bytes())?;
            let len = results.first().map_or(rest.len(), |column| column.len());
            let (spooled, rows) = (spooled.clone(), rest.start..rest.start + len);
            rest.start += len;
            batches.next_if(|(_, rest)| Range::is_empty(rest));
            Ok(Some(Box::new(move |flow: &mut Flow<'_>| {
                let rows: Vec<u32> = rows.map(|row| row as u32).collect();
                self.resume(spooled.read()?.keep(&rows), results, flow)
            }) as Job<'_>))
        };
        Ok(Some(Box::new(std::iter::from_fn(move || next().transpose()))))
    }

    fn finish(&self) -> Result<()> {
        self.run.counters.filtered.add(self.leaders.as_ref().map_or(0, Leaders::dropped));
        self.array_store.clear();
        self.transform.finish()
    }
}
