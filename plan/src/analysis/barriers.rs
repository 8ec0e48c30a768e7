//! Where batches wait until it is known which failure groups have failed: before each sink, and before each node
//! whose result for one row depends on other rows.

use crate::combine::{Combine, CombineColumn, OnMiss};
use crate::node::Transform;
use crate::{Node, NodeId, NodeKind, Plan, hidden};

/// What fails as a whole in a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureGroup {
    File,
    Correlation,
}

impl FailureGroup {
    /// `None` if every row of the pipeline fails alone.
    pub fn of(plan: &Plan) -> Option<Self> {
        plan.nodes.iter().find_map(|node| match &node.kind {
            NodeKind::Source(source) if source.correlation.is_some() => Some(Self::Correlation),
            _ => node.rejects_files().then_some(Self::File),
        })
    }

    /// What a message calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Correlation => "correlation group",
        }
    }
}

/// The kinds open in this order, so that each knows of the failures that are found behind the earlier ones. The
/// barriers of one node are of one kind, and open together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Barrier {
    /// Before `distinct`, a window, a variable's writer, a reshape, a cull, a sort with a limit or a seeded merge.
    Stateful,
    Combine,
    Envelope,
    /// Before a time window, whose late rows reject their files. It has the node's position, since these open
    /// one at a time.
    TimeWindow(u32),
    /// Before any other aggregate.
    Totals,
    Output,
}

/// Whether some input of `node` has a barrier.
pub fn has_barrier(plan: &Plan, node: &Node) -> bool {
    FailureGroup::of(plan).is_some_and(|kind| of(plan, node, kind).any(|barrier| barrier.is_some()))
}

/// The barrier on each input of `node`.
pub fn of(plan: &Plan, node: &Node, kind: FailureGroup) -> impl Iterator<Item = Option<Barrier>> {
    let writers = node.inputs.iter().map(|input| input.node).enumerate();
    writers.map(move |(input, writer)| {
        needed(plan, node, input, kind).filter(|_| sends_groups(plan, writer, kind))
    })
}

/// Whether some rows of `writer` may be in a failure group.
fn sends_groups(plan: &Plan, writer: NodeId, kind: FailureGroup) -> bool {
    match kind {
        FailureGroup::Correlation => plan.node(writer).schema.find_hidden(hidden::GROUPS).is_some(),
        FailureGroup::File => {
            let spans_files = |kind: &NodeKind| matches!(kind, NodeKind::Aggregate(aggregate) if !aggregate.extent.is_per_document());
            let writer = plan.node(writer);
            let mut origins = plan.file_origins(writer, spans_files).into_iter().map(|id| plan.node(id));
            writer.rejects_files() || !spans_files(&writer.kind) && origins.any(Node::rejects_files)
        }
    }
}

fn needed(plan: &Plan, node: &Node, input: usize, kind: FailureGroup) -> Option<Barrier> {
    match &node.kind {
        NodeKind::Source(_) | NodeKind::Route(_) | NodeKind::Unpivot(_) => None,
        // Without a limit, rows that are withdrawn later leave the others as they would have been.
        NodeKind::Sort(sort) => sort.limit.map(|_| Barrier::Stateful),
        NodeKind::Transform(transform) => is_stateful(transform).then_some(Barrier::Stateful),
        NodeKind::Merge(merge) => merge.seed.map(|_| Barrier::Stateful),
        NodeKind::Reshape(_) | NodeKind::Cull(_) => Some(Barrier::Stateful),
        NodeKind::Combine(combine) => {
            (input != combine.driver || screens_driver(plan, node, combine)).then_some(Barrier::Combine)
        }
        NodeKind::Envelope(envelope) => {
            (envelope.concat || envelope.reads_ahead() || node.inputs.len() > 1).then_some(Barrier::Envelope)
        }
        NodeKind::Aggregate(aggregate) => match kind {
            FailureGroup::File if aggregate.extent.is_time() => Some(Barrier::TimeWindow(node.declared)),
            FailureGroup::File => Some(Barrier::Totals),
            FailureGroup::Correlation => aggregate.omits_key.then_some(Barrier::Totals),
        },
        NodeKind::Sink(_) => Some(Barrier::Output),
    }
}

fn is_stateful(transform: &Transform) -> bool {
    transform.window.is_some() || !transform.declares.is_empty() || transform.distincts().next().is_some()
}

/// Whether a withdrawn driver row could stop the run, keep its match from being unmatched, or be skipped unlisted since
/// its match was withdrawn with it.
fn screens_driver(plan: &Plan, node: &Node, combine: &Combine) -> bool {
    let sources = |input: usize| {
        let writer = node.inputs[input].node;
        [plan.record_origins(plan.node(writer), |_| false), vec![writer]].concat()
    };
    let shares_a_source = || {
        let drivers = sources(combine.driver);
        combine.steps.iter().flat_map(|step| sources(step.input)).any(|source| drivers.contains(&source))
    };
    combine.max_output_rows.is_some()
        || combine.keeps_unmatched
        || combine.on_miss == OnMiss::Error
        || combine.on_miss == OnMiss::Skip && shares_a_source()
}

/// Whether a row on `input` of `node` can affect what the node gives for the rows of another failure group.
pub fn mixes_groups(plan: &Plan, node: &Node, input: usize, kind: FailureGroup) -> bool {
    let spans_files = || {
        let origins = plan.record_origins(node, NodeKind::merges_documents);
        kind != FailureGroup::File || origins.iter().any(|&id| plan.node(id).kind.merges_documents())
    };
    match &node.kind {
        NodeKind::Sink(_) => false,
        NodeKind::Combine(combine) => input != combine.driver || combine.keeps_unmatched,
        NodeKind::Envelope(envelope) => envelope.concat || spans_files(),
        NodeKind::Aggregate(aggregate) => !aggregate.extent.is_per_document() || spans_files(),
        _ => true,
    }
}

/// By node: whether a combine's output inherits that node's correlation groups from `input`, through `propagate_ck`.
/// Their rows pass the barrier even when withdrawn, so that what they match is withdrawn with them.
pub fn inherited_groups(plan: &Plan, node: &Node, input: usize) -> Vec<bool> {
    let keys = match &node.kind {
        NodeKind::Combine(combine) => combine.columns.iter().find_map(|column| match column {
            CombineColumn::Groups { added, keys, .. } => {
                added.iter().any(|&slot| combine.locate(slot).0 == input).then_some(keys.as_deref())
            }
            _ => None,
        }),
        _ => None,
    };
    let is_named = |node: &Node| {
        keys.is_some_and(|keys| {
            keys.is_none_or(|keys| keys.iter().any(|key| node.schema.find_hidden(key).is_some()))
        })
    };
    plan.nodes.iter().map(is_named).collect()
}

/// By node: whether a key-omitting aggregate is upstream of it.
pub fn following_totals(plan: &Plan) -> Vec<bool> {
    let mut follows: Vec<bool> = Vec::new();
    for node in &plan.nodes {
        follows.push(node.inputs.iter().any(|input| {
            follows[input.node.index()]
                || matches!(&plan.node(input.node).kind, NodeKind::Aggregate(aggregate) if aggregate.omits_key)
        }));
    }
    follows
}
