//! Rows that fail together. A *failure group* is an input file of a source with `dlq_granularity: document`, or a
//! correlation group; a pipeline has only one kind. The rows of a group that has failed are *withdrawn*, and all
//! others are *valid*.
//!
//! The engine holds batches at `barriers` until nothing else can go on, and then lets only the valid rows through.
//! Failures and withdrawn rows become dead letters at the end of the run, group by group (`listing`). A group may
//! also fail after a node has used its rows, which `late` reports.

mod groups;
mod late;
mod listing;
mod membership;
mod numbers;
mod sizes;

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use clinker_columns::batch::{Batch, Column, FileId, RowOrigin};
use clinker_columns::error::Result;
use clinker_columns::memory::Memory;
use clinker_columns::sync::lock;
use clinker_plan::analysis::barriers::{self, Barrier, FailureGroup};
use clinker_plan::errors::{Category, Strategy};
use clinker_plan::{Cell, NodeId, NodeKind, Plan, hidden};

pub use self::groups::{groups_of, rejectable_file};
use self::late::Usage;
use self::listing::{Class, Entry, Listing};
pub use self::membership::{group_number, groups_in, groups_value, node_of_group};
use self::numbers::Numbers;
use self::sizes::Sizes;
use crate::context::{BlockId, Context};
use crate::dead_letters::{DeadLetters, Failure, FailureKind};

/// Knows which failure groups have failed, and keeps their rows from the nodes that must not see them.
pub struct FailureTracker {
    kind: FailureGroup,
    /// By node and input.
    barriers: Vec<Vec<Option<Barrier>>>,
    /// By node: whether a key-omitting aggregate is upstream of it.
    follows_totals: Vec<bool>,
    /// By node.
    usage: Vec<Usage>,
    /// What has failed since a barrier last opened. Barriers ignore it, so that no output depends on thread timing.
    recent: Mutex<Failed>,
    settled: RwLock<Settled>,
    sizes: Sizes,
    listing: Listing,
}

#[derive(Default)]
struct Failed {
    groups: Numbers,
    /// The rows that failed by their own fault, as [`row_id`] numbers them.
    rows: Numbers,
    /// The rows that no key-omitting aggregate counts.
    uncounted: Numbers,
}

/// What was known when a barrier last opened.
#[derive(Default)]
struct Settled {
    failed: Failed,
    /// The groups that failed by their size alone.
    oversize: Numbers,
    /// The nodes whose barriers are open.
    opened: foldhash::HashSet<NodeId>,
}

impl FailureTracker {
    /// `None` if every row of the pipeline fails alone.
    pub fn new(plan: &Plan, memory: &Memory) -> Option<Self> {
        let kind = FailureGroup::of(plan)?;
        Some(Self {
            kind,
            barriers: plan.nodes.iter().map(|node| barriers::of(plan, node, kind).collect()).collect(),
            follows_totals: barriers::following_totals(plan),
            usage: plan.nodes.iter().map(|_| Usage::default()).collect(),
            recent: Mutex::default(),
            settled: RwLock::default(),
            sizes: Sizes::new(plan, memory),
            listing: Listing::new(memory),
        })
    }

    pub fn barrier(&self, node: NodeId, input: usize) -> Option<Barrier> {
        self.barriers[node.index()][input]
    }

    /// Whether `file` had been rejected when a barrier last opened.
    pub fn has_rejected(&self, file: FileId) -> bool {
        self.kind == FailureGroup::File && self.settled().failed.groups.contains(file.0.into())
    }

    /// Whether one of a row's `groups` had failed when a barrier last opened.
    pub fn is_withdrawn(&self, groups: Cell<'_>) -> bool {
        self.settled().failed.groups.contains_any(groups)
    }

    /// Whether a barrier has kept any row from `node`.
    pub fn has_withheld_from(&self, node: NodeId) -> bool {
        self.usage[node.index()].has_withheld()
    }

    /// Records a failure at `node`. A failure that concerns only its own row is returned, to be dead-lettered at once.
    pub fn fail(
        &self,
        context: &Context<'_>,
        node: NodeId,
        mut failure: Failure,
        block: BlockId,
    ) -> Result<Option<Failure>> {
        let correlation_groups = self.take_groups(&mut failure);
        let stops =
            context.plan.errors.strategy == Strategy::FailFast && failure.kind != FailureKind::Excluded;
        // A row that a combine shows beside a failed one has not failed.
        let is_bystander = !failure.trigger && failure.category != Category::Correlated;
        // An aggregate's rows were screened at its barrier, so what fails afterwards is a total, and no file's record.
        let is_total = self.kind == FailureGroup::File
            && failure.category == Category::AggregateFinalize
            && matches!(context.plan.node(node).kind, NodeKind::Aggregate(_))
            && self.settled().opened.contains(&node);
        if stops || is_bystander || is_total {
            return Ok(Some(failure));
        }
        let (origin, maker) =
            (failure.origin, context.documents.aggregated_by(context.plan, failure.origin.view));
        let groups = match self.kind {
            FailureGroup::File => Vec::from_iter(rejectable_file(context, origin, maker)),
            FailureGroup::Correlation => correlation_groups,
        };
        let class = if failure.category == Category::StructuralValidation && *failure.stage != *"source" {
            Class::Structure
        } else {
            Class::Failed
        };
        let mut recent = lock(&self.recent);
        groups.iter().for_each(|&group| _ = recent.groups.insert(group.into()));
        if class == Class::Failed {
            recent.rows.insert(row_id(origin, maker));
        }
        if self.kind == FailureGroup::Correlation && !self.follows_totals[node.index()] {
            recent.uncounted.insert(row_id(origin, maker));
        }
        drop(recent);
        let Some(&group) = groups.first() else { return Ok(Some(failure)) };
        self.listing
            .push(context, self.kind, Entry { group, class, node, maker, failure }, block)
            .map(|()| None)
    }

    /// Takes note of a batch that has come to the closed barrier of `node`.
    pub fn note_arrival(
        &self,
        context: &Context<'_>,
        node: NodeId,
        batch: &Batch,
        block: BlockId,
    ) -> Result<()> {
        let definition = context.plan.node(node);
        match (&definition.kind, definition.schema.find_hidden(hidden::GROUPS)) {
            (NodeKind::Sink(_), Some(slot)) => self.sizes.add(node, batch.column(slot), block),
            _ => Ok(()),
        }
    }

    /// Opens the barriers of `nodes`, which are all of the kind `barrier`. No block may be in flight.
    pub fn open(
        &self,
        context: &Context<'_>,
        barrier: Barrier,
        nodes: impl Iterator<Item = NodeId>,
    ) -> Result<()> {
        self.settle();
        let Settled { failed, oversize, opened } =
            &mut *self.settled.write().unwrap_or_else(PoisonError::into_inner);
        opened.extend(nodes);
        if barrier != Barrier::Output {
            return Ok(());
        }
        self.sizes.each_oversize(context, |group| {
            if failed.groups.insert(group.into()) {
                oversize.insert(group.into());
            }
        })
    }

    /// For a node that discards its work, to take its input through the barrier again. No block may be in flight.
    pub fn reopen(&self, node: NodeId) {
        self.settle();
        self.usage[node.index()].reset();
    }

    /// Lets the barriers see every failure so far.
    fn settle(&self) {
        let recent = std::mem::take(&mut *lock(&self.recent));
        let failed = &mut self.settled.write().unwrap_or_else(PoisonError::into_inner).failed;
        failed.groups.absorb(recent.groups);
        failed.rows.absorb(recent.rows);
        failed.uncounted.absorb(recent.uncounted);
    }

    /// The rows of `batch` that pass the open barrier on `input` of `node`. The withdrawn ones are listed.
    pub fn admit(
        &self,
        context: &Context<'_>,
        node: NodeId,
        input: usize,
        batch: Batch,
        block: BlockId,
    ) -> Result<Batch> {
        let (failed, barrier) = (&self.settled().failed, self.barrier(node, input));
        if self.kind == FailureGroup::Correlation && barrier == Some(Barrier::Totals) {
            return Ok(counted_rows(context, batch, &failed.uncounted));
        }
        if barrier == Some(Barrier::Output) && failed.groups.is_empty() {
            return Ok(batch);
        }
        let (definition, usage) = (context.plan.node(node), &self.usage[node.index()]);
        let schema = &context.plan.node(definition.inputs[input].node).schema;
        let groups = groups_of(context, schema, &batch);
        let inherited = barriers::inherited_groups(context.plan, definition, input);
        let is_inherited = |group| inherited[node_of_group(group).index()];
        let (mut kept, mut used) = (Vec::with_capacity(batch.len()), Vec::new());
        let mut makers = context.documents.makers(context.plan);
        for (row, origin) in batch.origins.iter().enumerate() {
            let failed_groups =
                || groups_in(groups.cell(row)).filter(|&group| failed.groups.contains(group.into()));
            let Some(group) = failed_groups().next().filter(|_| !failed_groups().any(is_inherited)) else {
                kept.push(row as u32);
                used.extend(groups_in(groups.cell(row)).filter(|&group| !is_inherited(group)));
                continue;
            };
            let maker = makers(origin.view);
            // A rejected file's totals vanish, as they would had it failed before it was counted.
            let is_total = self.kind == FailureGroup::File && maker.is_some();
            if !is_total && !failed.rows.contains(row_id(origin, maker)) {
                let record = context.shows_failed_records().then(|| batch.record(schema, row));
                let mut failure = listing::withdrawn(self.kind, origin, record);
                self.take_groups(&mut failure);
                let entry = Entry { group, class: Class::Withheld, node, maker, failure };
                self.listing.push(context, self.kind, entry, block)?;
            }
        }
        if kept.len() < batch.len() {
            usage.note_withheld();
        }
        if barriers::mixes_groups(context.plan, definition, input, self.kind) {
            usage.note_used(used);
        }
        Ok(batch.keep(&kept))
    }

    /// Keeps the rows that `node` has dropped because of other rows, in case those are withdrawn later. For a
    /// `distinct`, `causes` has the failure groups of each row's original; for a cull, a number for its partition.
    pub fn note_dropped(
        &self,
        context: &Context<'_>,
        node: NodeId,
        batch: Batch,
        causes: Column,
        block: BlockId,
    ) -> Result<()> {
        self.usage[node.index()].note_dropped(&context.memory, batch, causes, block)
    }

    /// Writes the dead letters and the warnings, once every node has finished.
    pub fn report(&self, context: &Context<'_>, letters: &DeadLetters) -> Result<()> {
        self.settle();
        let Settled { failed, oversize, .. } = &*self.settled();
        for ((node, _), usage) in context.plan.nodes().zip(&self.usage) {
            usage.report(context, letters, node, self.kind, &failed.groups)?;
        }
        self.listing.write(context, letters, self.kind, oversize)
    }

    /// Removes the hidden column of correlation groups from a failure's record, and returns those groups.
    fn take_groups(&self, failure: &mut Failure) -> Vec<u64> {
        let record = failure.record.as_mut().filter(|_| self.kind == FailureGroup::Correlation);
        let taken = record.and_then(|record| {
            record.iter().position(|(name, _)| &**name == hidden::GROUPS).map(|at| record.remove(at).1)
        });
        groups_in((&taken.unwrap_or_default()).into()).collect()
    }

    fn settled(&self) -> RwLockReadGuard<'_, Settled> {
        self.settled.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a key-omitting aggregate counts: all but the rows that have themselves failed.
fn counted_rows(context: &Context<'_>, batch: Batch, uncounted: &Numbers) -> Batch {
    if uncounted.is_empty() {
        return batch;
    }
    let mut makers = context.documents.makers(context.plan);
    let is_counted = |&row: &u32| {
        let origin = batch.origins.get(row as usize);
        !uncounted.contains(row_id(origin, makers(origin.view)))
    };
    let counted: Vec<u32> = (0..batch.len() as u32).filter(is_counted).collect();
    batch.keep(&counted)
}

/// A number that the copies of one row share, on every branch. `maker` is the aggregate that made the row.
fn row_id(origin: RowOrigin, maker: Option<NodeId>) -> u128 {
    u128::from(maker.map_or(0, |node| node.0 + 1)) << 96
        | u128::from(origin.file.0) << 64
        | u128::from(origin.row)
}
