//! Which nodes stream, and what the others keep until their input ends.

use super::barriers::has_barrier;
use super::documents::Boundary;
use crate::combine::Combine;
use crate::operators::{GroupScope, TimeShape, TimeWindow};
use crate::schema::SortKey;
use crate::sink::{Sink, WriteFormat};
use crate::{Node, NodeKind, Plan};

/// Why a node cannot stream.
#[derive(Clone, Copy, Debug)]
pub enum Buffering<'p> {
    /// A source sorts all its records by their correlation key.
    CorrelationSort(&'p [SortKey]),
    /// A source checks that each file is in this order.
    OrderCheck(&'p [SortKey]),
    /// A window needs whole partitions.
    Partitions,
    /// A reshape or a cull needs whole groups.
    Groups,
    /// A merge interleaves its inputs.
    Interleaving { seed: u64 },
    /// An aggregate needs whole sessions.
    Sessions,
    /// An aggregate keeps the totals of each group.
    Totals,
    /// An aggregate keeps the totals of each group, and the values that its holistic calls need.
    TotalsAndValues,
    /// A combine keeps every input but its driver.
    BuildSides(&'p Combine),
    /// An envelope must know the sections of every document.
    Sections,
    /// A sink gathers each set of records, and sorts it by these keys.
    Regrouping(Boundary, &'p [SortKey]),
    /// A sort node or a sink sorts its input.
    Sort(&'p [SortKey]),
    /// A sort with a limit keeps only that many rows: the first so far.
    TopRows(&'p [SortKey], u64),
    /// A sink writes its partitions one after another.
    Folders,
    /// An xlsx sink keeps its rows until its workbook has every sheet.
    Sheet,
    /// A sink that merges into a table must know which row of each key wins.
    Winners,
    /// A sink prints nothing until the run has succeeded.
    Console,
    /// A Parquet sink needs the name of every carried column, and only the records have them.
    CarriedNames,
    /// A Parquet sink writes a file for each input, one after another.
    FanOut,
    /// A CSV sink that splits by size needs every carried column for its header.
    Header,
    /// The node is behind a [barrier](super::barriers).
    Barrier,
    /// The node reads a variable that its own input writes.
    Variables,
}

impl<'p> Buffering<'p> {
    /// The first reason for which `node` cannot stream. `None` if it streams.
    pub fn of(plan: &'p Plan, node: &'p Node) -> Option<Self> {
        let own = match &node.kind {
            NodeKind::Source(source) => match (&source.correlation, &source.order) {
                (Some(correlation), _) => Some(Self::CorrelationSort(&correlation.order)),
                (None, order) => order.as_ref().map(|order| Self::OrderCheck(&order.keys)),
            },
            NodeKind::Sink(sink) => Self::of_sink(plan, node, sink),
            _ => Self::of_operator(node),
        };
        let awaits_own_input =
            || !node.after.is_empty() && plan.upstream(node).iter().any(|id| node.after.contains(id));
        own.or_else(|| has_barrier(plan, node).then_some(Self::Barrier))
            .or_else(|| awaits_own_input().then_some(Self::Variables))
    }

    fn of_operator(node: &'p Node) -> Option<Self> {
        match &node.kind {
            NodeKind::Source(_) | NodeKind::Route(_) | NodeKind::Unpivot(_) | NodeKind::Sink(_) => None,
            NodeKind::Transform(transform) => transform.window.is_some().then_some(Self::Partitions),
            NodeKind::Merge(merge) => merge.seed.map(|seed| Self::Interleaving { seed }),
            NodeKind::Aggregate(aggregate) => Some(match aggregate.extent {
                GroupScope::Time(TimeWindow { shape: TimeShape::Session { .. }, .. }) => Self::Sessions,
                _ if aggregate.summary.calls.iter().any(|call| call.function.is_holistic()) => {
                    Self::TotalsAndValues
                }
                _ => Self::Totals,
            }),
            NodeKind::Combine(combine) => Some(Self::BuildSides(combine)),
            NodeKind::Reshape(_) | NodeKind::Cull(_) => Some(Self::Groups),
            NodeKind::Sort(sort) => {
                Some(sort.limit.map_or(Self::Sort(&sort.order), |limit| Self::TopRows(&sort.order, limit)))
            }
            NodeKind::Envelope(envelope) => {
                (envelope.reads_ahead() || node.inputs.len() > 1).then_some(Self::Sections)
            }
        }
    }

    fn of_sink(plan: &Plan, node: &Node, sink: &'p Sink) -> Option<Self> {
        let widens = node.schema.open && sink.projection.carried;
        Some(match sink.format() {
            _ if let Some(boundary) = Boundary::of(plan, node, sink) => {
                Self::Regrouping(boundary, &sink.sort)
            }
            _ if !sink.sort.is_empty() => Self::Sort(&sink.sort),
            _ if sink.partitioning().is_some() => Self::Folders,
            Some(WriteFormat::Xlsx(_)) => Self::Sheet,
            _ if sink.newest_by().is_some() || sink.delete_when().is_some() => Self::Winners,
            _ if sink.writes_standard_output() => Self::Console,
            Some(WriteFormat::Parquet(_)) if sink.files().is_some_and(|files| files.path.fans_out()) => Self::FanOut,
            Some(WriteFormat::Parquet(format))
                if widens
                    && format.carried_from.iter().any(|&id| {
                        matches!(&plan.node(id).kind, NodeKind::Source(source) if !source.lists_carried_columns())
                    }) =>
            {
                Self::CarriedNames
            }
            Some(WriteFormat::Csv(_))
                if widens
                    && sink
                        .files()
                        .and_then(|files| files.split.as_ref())
                        .is_some_and(|split| split.max_bytes.is_some()) =>
            {
                Self::Header
            }
            _ => return None,
        })
    }
}

/// Whether `node` is an operator that sends nothing on while it takes the records of `input`.
pub fn is_blocking(node: &Node, input: usize) -> bool {
    match Buffering::of_operator(node) {
        Some(Buffering::BuildSides(combine)) => input != combine.driver,
        other => other.is_some(),
    }
}
