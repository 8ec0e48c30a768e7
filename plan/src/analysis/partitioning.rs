//! Which nodes can work on a part of their input at a time, as a distributed run needs, and by what key.

use super::documents::{Boundary, mixes_documents};
use crate::combine::{Combine, JoinPredicate, OnMiss};
use crate::expr::{Arena, BinaryOp, Expr, ExprId, System, has_block};
use crate::node::Transform;
use crate::operators::{Aggregate, GroupScope};
use crate::sink::{Sink, WriteFormat};
use crate::source::Source;
use crate::{Node, NodeId, NodeKind, Plan};

/// By node: why it needs its whole input in one task, or `None` if it can be partitioned. `is_stream` says that a
/// source can be read only once, or only by the starting process.
pub fn single_task_reasons(plan: &Plan, is_stream: impl Fn(NodeId) -> bool) -> Vec<Option<String>> {
    let withholds = |node: &Node| {
        matches!(&node.kind, NodeKind::Source(source) if source.correlation.is_some()) || node.rejects_files()
    };
    if let Some(source) = plan.nodes.iter().find(|node| withholds(node)) {
        let reason = format!("any failure may withhold other records of the source `{}`", source.name);
        return vec![Some(reason); plan.nodes.len()];
    }
    let mut reasons: Vec<Option<String>> = Vec::new();
    for (id, node) in plan.nodes() {
        let is_awaited = plan.nodes.iter().any(|other| other.after.contains(&id));
        let own = match &node.kind {
            _ if is_awaited || !node.after.is_empty() => Some(VARIABLES),
            _ if node.kind.arenas().into_iter().any(reads_counts) => Some("it reads the run's counts"),
            NodeKind::Source(_) if is_stream(id) => Some("its input is no regular file of this machine"),
            _ => of_kind(plan, node),
        };
        let follows = || {
            let whole = node.inputs.iter().find(|input| reasons[input.node.index()].is_some())?;
            Some(format!("it reads `{}`", plan.node(whole.node).name))
        };
        reasons.push(own.map(str::to_owned).or_else(follows));
    }
    reasons
}

const VARIABLES: &str = "a variable's value depends on the order of all records";
const ONE_GROUP: &str = "all its records are one group";

fn of_kind(plan: &Plan, node: &Node) -> Option<&'static str> {
    match &node.kind {
        NodeKind::Source(source) => of_source(source),
        NodeKind::Transform(transform) => of_transform(transform),
        NodeKind::Route(_) | NodeKind::Unpivot(_) => None,
        NodeKind::Sort(_) => Some("it puts all its records in one order"),
        NodeKind::Merge(_) if node.inputs.is_empty() => Some("it is a port that nothing is bound to"),
        NodeKind::Merge(merge) => merge.seed.map(|_| "a seeded merge draws its records one by one"),
        NodeKind::Aggregate(aggregate) => of_aggregate(plan, node, aggregate),
        NodeKind::Combine(combine) if combine.on_miss == OnMiss::Error => Some("it must find the first miss"),
        NodeKind::Combine(combine) if combine.max_output_rows.is_some() => Some("it counts its output rows"),
        NodeKind::Combine(combine) if combine.keeps_unmatched => {
            Some("its unmatched rows follow all the others")
        }
        NodeKind::Combine(combine) => {
            shared_key(combine).is_none().then_some("no one equality links all its inputs")
        }
        NodeKind::Reshape(reshape) => reshape.partition.is_empty().then_some(ONE_GROUP),
        NodeKind::Cull(cull) => cull.partition.is_empty().then_some(ONE_GROUP),
        NodeKind::Envelope(_) => Some("it works on whole documents"),
        NodeKind::Sink(sink) if sink.checks.is_some() => Some("its checks see all its records"),
        NodeKind::Sink(sink) => (!encodes_independently(plan, node, sink))
            .then_some("its output is written by one writer, in order"),
    }
}

fn of_source(source: &Source) -> Option<&'static str> {
    if source.format().is_none() || source.rest().is_some() {
        Some("it reads no files")
    } else if source.text.verbatim {
        Some("a job's files are not divided")
    } else if source.message().is_some() || source.documents.used().next().is_some() {
        Some("the sections of its documents are read downstream")
    } else {
        None
    }
}

fn of_transform(transform: &Transform) -> Option<&'static str> {
    if !transform.declares.is_empty() {
        Some(VARIABLES)
    } else if !transform.log.is_empty() || transform.validations.iter().any(|validation| validation.warn_only)
    {
        Some("its log lines count all records")
    } else if transform.distincts().count() + usize::from(transform.window.is_some()) > 1 {
        Some("it groups its records in more than one way")
    } else if transform.window.as_ref().is_some_and(|window| window.partition.is_empty()) {
        Some(ONE_GROUP)
    } else {
        transform.distincts().any(|(before, _)| has_block(before)).then_some("`distinct` follows `emit each`")
    }
}

fn of_aggregate(plan: &Plan, node: &Node, aggregate: &Aggregate) -> Option<&'static str> {
    match aggregate.extent {
        GroupScope::Time(_) => Some("lateness depends on the order of all records"),
        _ if aggregate.keys.is_empty() => Some(ONE_GROUP),
        GroupScope::OneFile => Some("it has no `scope`, so it must see every file that reaches it"),
        GroupScope::Documents if mixes_documents(plan, node) => {
            Some("the records of its documents arrive mixed")
        }
        _ => None,
    }
}

/// Whether the bytes of a record of `sink` depend on no other record.
fn encodes_independently(plan: &Plan, node: &Node, sink: &Sink) -> bool {
    sink.format().is_some_and(|format| {
        !matches!(format, WriteFormat::Message(_) | WriteFormat::Parquet(_) | WriteFormat::Xlsx(_))
    }) && sink.framing().is_none()
        && sink.partitioning().is_none()
        && Boundary::of(plan, node, sink).is_none()
}

fn reads_counts(arena: &Arena) -> bool {
    use System::{DeadLetterCount, DistinctCount, FilteredCount, OkCount, TotalCount};
    let is_count = |expr: &Expr| {
        matches!(expr, Expr::System(TotalCount | OkCount | DeadLetterCount | FilteredCount | DistinctCount))
    };
    arena.exprs.iter().any(is_count)
}

/// Whether `node` needs all the rows of one key in one partition.
pub fn is_keyed(node: &Node) -> bool {
    match &node.kind {
        NodeKind::Transform(transform) => {
            transform.window.is_some() || transform.distincts().next().is_some()
        }
        NodeKind::Aggregate(_) | NodeKind::Combine(_) | NodeKind::Reshape(_) | NodeKind::Cull(_) => true,
        _ => false,
    }
}

/// For each input, expressions whose values all the rows of one combination have in common.
pub fn shared_key(combine: &Combine) -> Option<Vec<Vec<ExprId>>> {
    let equalities = |step: usize| combine.steps[step].links.iter().filter(|link| link.op == BinaryOp::Equal);
    let column = |id: ExprId| combine.condition[id].column();
    let extend = |first: &JoinPredicate| {
        let mut keys = vec![Vec::new(); combine.inputs.len()];
        keys[combine.driver].push(first.joined);
        keys[combine.steps[0].input].push(first.added);
        for step in 1..combine.steps.len() {
            let is_key =
                |id| column(id).is_some() && keys.iter().flatten().any(|&key| column(key) == column(id));
            let link = equalities(step).find(|link| is_key(link.joined))?;
            keys[combine.steps[step].input].push(link.added);
        }
        Some(keys)
    };
    equalities(0).filter_map(extend).reduce(|mut all, more| {
        all.iter_mut().zip(more).for_each(|(all, more)| all.extend(more));
        all
    })
}
