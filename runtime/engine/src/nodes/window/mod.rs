//! A transform with an analytic window.
//!
//! Its input is spooled as it comes. Only what the calls need is sorted into partitions, where their results are
//! computed (`partition`) and then sorted back into arrival order. The transform gets the spooled rows with those
//! results as further columns.

mod array_store;
mod collection;
mod functions;
mod layout;
mod partition;
mod positions;
mod sliding;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::Spool;
use clinker_columns::sync::lock;
use clinker_plan::expr::{Arena, ExprId};
use clinker_plan::node::Transform;
use clinker_plan::operators::Window;
use clinker_plan::schema::SortKey;
use clinker_plan::{Node, Slot, Value};

use self::array_store::ArrayStore;
use self::collection::collects;
use self::layout::Layout;
use self::partition::{Results, moving_frame};
use super::transform::TransformStage;
use crate::eval::{Piece, Report, Script, Selection, blend};
use crate::grouping::{Ordered, Ordinals, Partitions, Passes, screen_keys};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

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
    ordinals: Ordinals,
    spool: Spool,
    /// The block and the length of each spooled batch.
    lengths: Mutex<Vec<(u64, usize)>>,
    partitions: Partitions,
    results: Ordered,
    array_store: ArrayStore,
    passes: Passes,
}

impl<'r> WindowStage<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, transform: &'r Transform, window: &'r Window) -> Self {
        let layout = Layout::new(window);
        let script = |id: ExprId| Script::values(run, &transform.program.arena, [id].into_iter(), node.place);
        let keys: Vec<Slot> = (0..layout.keys as u32).map(Slot).collect();
        let order = window.order.iter().zip(layout.order_slots()).map(|(key, slot)| SortKey { slot, ..*key });
        Self {
            run,
            node,
            window,
            arena: &transform.program.arena,
            transform: TransformStage::new(run, node, transform),
            layout,
            operands: window.calls.iter().flat_map(layout::operands).flatten().map(script).collect(),
            ordinals: Ordinals::new(run),
            spool: Spool::new(&run.memory),
            lengths: Mutex::default(),
            partitions: Partitions::new(&run.memory, &keys, &order.collect::<Vec<_>>()),
            results: Ordered::new(&run.memory),
            array_store: ArrayStore::new(&run.memory),
            passes: Passes::default(),
        }
    }

    /// What the partitions need of `batch`, which came on the node's input number `input`.
    fn narrow(&self, input: usize, batch: &Batch, flow: &Flow<'_>) -> Result<Batch> {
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
        columns.push(if input == 0 { self.ordinals.column(flow, batch.len()) } else { nulls.clone() });
        for script in &self.operands {
            match is_member {
                true => columns.extend(operand(script, batch, flow.worker())?),
                false => columns.extend([nulls.clone(), nulls.clone()]),
            }
        }
        Ok(Batch { columns, carried: Carried::default(), origins: batch.origins.clone() })
    }

    /// Sends spooled rows through the transform.
    fn resume(&self, mut batch: Batch, mut results: Vec<Arc<Column>>, flow: &mut Flow<'_>) -> Result<()> {
        let (keys, mut unkeyed) =
            (self.window.on.as_ref().unwrap_or(&self.window.partition), Report::default());
        let all = Selection::all(batch.len());
        screen_keys(&batch, self.run.plan.input_schema(self.node), keys, &all, self.node.place, &mut unkeyed);
        for (call, pair) in self.window.calls.iter().zip(results.chunks_mut(2)) {
            if collects(call.function) {
                pair[0] = self.array_store.fetch(&pair[0])?;
            }
        }
        batch.columns.extend(results);
        self.transform.push_failing(batch, unkeyed, flow)
    }
}

/// The value of `script` for every row, and its fault.
fn operand(script: &Script<'_>, batch: &Batch, worker: usize) -> Result<[Arc<Column>; 2]> {
    let evaluated = script.run(batch, &Selection::all(batch.len()), worker)?;
    let faults = &evaluated.report.faults;
    let values = Piece { positions: evaluated.rows.to_vec(), column: evaluated.columns[0].clone() };
    let faults = Piece {
        positions: faults.keys().copied().collect(),
        column: Arc::new(faults.values().map(|fault| fault.to_value()).collect()),
    };
    Ok([values, faults].map(|piece| blend(batch.len(), vec![piece])))
}

impl Stage for WindowStage<'_> {
    fn push(&self, input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if input == 0 {
            lock(&self.lengths).push((flow.block(), batch.len()));
            self.spool.push(flow.block(), &batch)?;
        }
        self.partitions.push(&self.narrow(input, &batch, flow)?, flow)
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        if self.passes.next() > 0 {
            return Ok(None);
        }
        let (run, node, window, layout) = (self.run, self.node, self.window, &self.layout);
        let results = Results {
            run,
            node,
            window,
            arena: self.arena,
            layout,
            array_store: &self.array_store,
            out: &self.results,
        };
        self.partitions.feed(move |stretch, flow| results.compute(stretch, flow)).map(Some)
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let (mut lengths, mut results) =
            (std::mem::take(&mut *lock(&self.lengths)), self.results.rereader()?);
        lengths.sort_by_key(|&(block, _)| block);
        // Where each row has an array of its own, a batch is cut to what the sorter brings back at a time.
        let is_heavy = (self.window.calls.iter())
            .any(|call| collects(call.function) && moving_frame(self.window, call.function).is_some());
        let mut batches = (self.spool.drain().into_iter().zip(lengths))
            .map(|(spooled, (_, len))| (Arc::new(spooled), 0..len))
            .peekable();
        let mut next = move || {
            let Some((spooled, rest)) = batches.peek_mut() else { return Ok(None) };
            let len = if is_heavy { results.loaded()?.min(rest.len()) } else { rest.len() };
            let (spooled, rows) = (spooled.clone(), rest.start..rest.start + len);
            rest.start += len;
            batches.next_if(|(_, rest)| Range::is_empty(rest));
            let results = results.next_columns(len)?;
            Ok(Some(Box::new(move |flow: &mut Flow<'_>| {
                let rows: Vec<u32> = rows.map(|row| row as u32).collect();
                self.resume(spooled.read()?.keep(&rows), results, flow)
            }) as Job<'_>))
        };
        Ok(Some(Box::new(std::iter::from_fn(move || next().transpose()))))
    }

    fn finish(&self) -> Result<()> {
        self.array_store.clear();
        self.transform.finish()
    }
}
