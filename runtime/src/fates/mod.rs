//! Records that stand or fall together: the files of a source with `dlq_granularity: document`, or correlation
//! groups. Either is a *unit* here, and a pipeline has only one kind.
//!
//! A failure marks its record's units. The engine withholds the batches on some edges (`gates`) until nothing else
//! can go on, and then lets through only the rows of sound units. The failures and the rows that were kept back
//! become dead letters at the end of the run, unit by unit (`listing`).

mod gates;
mod listing;
mod numbers;
mod sizes;

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use clinker_plan::errors::Strategy;
use clinker_plan::{NodeId, NodeKind, Plan, hidden};

pub use self::gates::{Gate, is_gated};
use self::listing::{Class, Entry, Listing};
use self::numbers::Numbers;
use self::sizes::Sizes;
use crate::batch::{Batch, FileId, Origin};
use crate::dead_letters::{Category, Failure, FailureKind};
use crate::engine::Flow;
use crate::error::Result;
use crate::grouping::groups_in;
use crate::memory::Memory;
use crate::run::{Run, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    File,
    Group,
}

impl Unit {
    fn of(plan: &Plan) -> Option<Self> {
        plan.nodes.iter().find_map(|node| match &node.kind {
            NodeKind::Source(source) if source.correlation.is_some() => Some(Self::Group),
            _ => node.rejects_files().then_some(Self::File),
        })
    }
}

pub struct Fates {
    unit: Unit,
    /// By node and input.
    gates: Vec<Vec<Option<Gate>>>,
    /// By node: whether a key-omitting aggregate is upstream of it.
    follows_totals: Vec<bool>,
    /// What has failed since gates were last opened. No gate looks at it, so that none depends on timing.
    recent: Mutex<Marks>,
    settled: RwLock<Settled>,
    sizes: Sizes,
    listing: Listing,
}

#[derive(Default)]
struct Marks {
    units: Numbers,
    rows: Numbers,
    /// The rows that no key-omitting aggregate counts.
    uncounted: Numbers,
}

#[derive(Default)]
struct Settled {
    failed: Marks,
    /// The groups that failed by their size alone.
    oversize: Numbers,
    opened: foldhash::HashSet<NodeId>,
}

impl Fates {
    /// `None` if every record fails alone.
    pub fn new(plan: &Plan, memory: &Memory) -> Option<Self> {
        let unit = Unit::of(plan)?;
        Some(Self {
            unit,
            gates: plan.nodes.iter().map(|node| gates::of(plan, node, unit).collect()).collect(),
            follows_totals: gates::following_totals(plan),
            recent: Mutex::default(),
            settled: RwLock::default(),
            sizes: Sizes::new(plan, memory),
            listing: Listing::new(memory),
        })
    }

    pub fn gate(&self, node: NodeId, input: usize) -> Option<Gate> {
        self.gates[node.index()][input]
    }

    /// As the gates that are open know it.
    pub fn has_rejected(&self, file: FileId) -> bool {
        self.unit == Unit::File && self.settled().failed.units.contains(file.0.into())
    }

    /// Takes a failure at `node`, and gives it back if it concerns its own record alone.
    pub fn fail(
        &self,
        run: &Run<'_>,
        node: NodeId,
        mut failure: Failure,
        flow: &Flow<'_>,
    ) -> Result<Option<Failure>> {
        let groups = self.take_groups(&mut failure);
        let stops = run.plan.errors.strategy == Strategy::FailFast && failure.kind != FailureKind::Excluded;
        // A row that a combine shows beside a failed one has not failed.
        let is_bystander = !failure.trigger && failure.category != Category::Correlated;
        // An aggregate that has counted a file cannot take it back.
        let is_counted = self.unit == Unit::File
            && self.gates[node.index()].first() == Some(&Some(Gate::Totals))
            && self.settled().opened.contains(&node);
        if stops || is_bystander || is_counted {
            return Ok(Some(failure));
        }
        let (origin, maker) = (failure.origin, run.documents.aggregated_by(run.plan, failure.origin.view));
        let units = match self.unit {
            Unit::File => Vec::from_iter(rejectable(run, origin, maker)),
            Unit::Group => groups,
        };
        let class = if failure.category == Category::StructuralValidation && *failure.stage != *"source" {
            Class::Structure
        } else {
            Class::Failed
        };
        let mut recent = lock(&self.recent);
        units.iter().for_each(|&unit| _ = recent.units.insert(unit.into()));
        if class == Class::Failed {
            recent.rows.insert(row_number(origin, maker));
        }
        if self.unit == Unit::Group && !self.follows_totals[node.index()] {
            recent.uncounted.insert(row_number(origin, maker));
        }
        drop(recent);
        let Some(&unit) = units.first() else { return Ok(Some(failure)) };
        self.listing.push(run, self.unit, Entry { unit, class, node, maker, failure }, flow).map(|()| None)
    }

    /// Sees a batch that is withheld from `node`.
    pub fn note_arrival(&self, run: &Run<'_>, node: NodeId, batch: &Batch, flow: &Flow<'_>) -> Result<()> {
        let definition = run.plan.node(node);
        match (&definition.kind, definition.schema.find_hidden(hidden::GROUPS)) {
            (NodeKind::Sink(_), Some(slot)) => self.sizes.add(node, batch.column(slot), flow),
            _ => Ok(()),
        }
    }

    /// Settles what has failed so far, for the gates of `nodes`, which are all of the kind `gate`.
    pub fn open(&self, gate: Gate, nodes: impl Iterator<Item = NodeId>) -> Result<()> {
        let recent = std::mem::take(&mut *lock(&self.recent));
        let Settled { failed, oversize, opened } =
            &mut *self.settled.write().unwrap_or_else(PoisonError::into_inner);
        failed.units.absorb(recent.units);
        failed.rows.absorb(recent.rows);
        failed.uncounted.absorb(recent.uncounted);
        opened.extend(nodes);
        if gate != Gate::Output {
            return Ok(());
        }
        self.sizes.each_oversize(|group| {
            if failed.units.insert(group.into()) {
                oversize.insert(group.into());
            }
        })
    }

    /// The rows of `batch` that may pass the open gate on `input` of `node`.
    pub fn sift(
        &self,
        run: &Run<'_>,
        node: NodeId,
        input: usize,
        batch: Batch,
        flow: &Flow<'_>,
    ) -> Result<Batch> {
        let failed = &self.settled().failed;
        if failed.units.is_empty() && failed.uncounted.is_empty() {
            return Ok(batch);
        }
        let schema = &run.plan.node(run.plan.node(node).inputs[input].node).schema;
        let groups = schema.find_hidden(hidden::GROUPS).map(|slot| batch.column(slot));
        let has_failed = |&unit: &u64| failed.units.contains(unit.into());
        let (mut kept, mut makers) = (Vec::with_capacity(batch.len()), run.documents.makers(run.plan));
        for (row, origin) in batch.origins.iter().enumerate() {
            let maker = makers(origin.view);
            let unit = match (self.unit, self.gate(node, input)) {
                (Unit::File, _) => rejectable(run, origin, maker).filter(has_failed),
                (Unit::Group, Some(Gate::Totals)) if failed.uncounted.contains(row_number(origin, maker)) => {
                    continue;
                }
                (Unit::Group, Some(Gate::Totals)) => None,
                (Unit::Group, _) => groups.and_then(|groups| groups_in(groups.cell(row)).find(has_failed)),
            };
            match unit {
                None => kept.push(row as u32),
                Some(_) if failed.rows.contains(row_number(origin, maker)) => {}
                Some(unit) => {
                    let record = run.shows_failed_records().then(|| batch.record(schema, row));
                    let mut failure = listing::companion(self.unit, origin, record);
                    self.take_groups(&mut failure);
                    let entry = Entry { unit, class: Class::Withheld, node, maker, failure };
                    self.listing.push(run, self.unit, entry, flow)?;
                }
            }
        }
        Ok(batch.keep(&kept))
    }

    /// Turns what was kept back into dead letters, once every node has finished.
    pub fn list(&self, run: &Run<'_>) -> Result<()> {
        self.listing.write(run, self.unit, &self.settled().oversize)
    }

    /// Takes its groups out of a failure's record, where they are no column to show.
    fn take_groups(&self, failure: &mut Failure) -> Vec<u64> {
        let record = failure.record.as_mut().filter(|_| self.unit == Unit::Group);
        let taken = record.and_then(|record| {
            record.iter().position(|(name, _)| &**name == hidden::GROUPS).map(|at| record.remove(at).1)
        });
        groups_in((&taken.unwrap_or_default()).into()).collect()
    }

    fn settled(&self) -> RwLockReadGuard<'_, Settled> {
        self.settled.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The record's file, if that is dead-lettered whole. `maker` is the aggregate that made the record.
pub fn rejectable(run: &Run<'_>, origin: Origin, maker: Option<NodeId>) -> Option<u64> {
    let source = run.plan.node(run.inputs.file(origin.file).source);
    (maker.is_none() && source.rejects_files()).then_some(origin.file.0.into())
}

/// The same for all the copies of one row.
fn row_number(origin: Origin, maker: Option<NodeId>) -> u128 {
    u128::from(maker.map_or(0, |node| node.0 + 1)) << 96
        | u128::from(origin.file.0) << 64
        | u128::from(origin.row)
}
