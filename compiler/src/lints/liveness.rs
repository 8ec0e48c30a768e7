//! Which columns are used further on. It errs towards "used": a column that is set again later still counts.

use clinker_grammar::yaml::Item;
use clinker_plan::combine::CombineColumn;
use clinker_plan::expr::{Action, Expr};
use clinker_plan::node::{Merge, MergeColumn};
use clinker_plan::sink::Incoming;
use clinker_plan::{Name, NodeKind, Slot};

use super::node::default_findings;
use super::{Node, Pipeline};
use crate::diagnostic::Loc;
use crate::model::{Meaning, TextKind, VertexId, VertexKind};
use crate::nodes::sink::projection;

/// What one node does with columns.
#[derive(Default, PartialEq)]
pub struct ColumnUses {
    /// The columns that it reads, each with the position of its input.
    reads: Vec<(usize, Slot)>,
    /// For a sink, the columns of the records that reach it that it writes or reads.
    writes: Vec<Slot>,
    /// The new columns that it emits and does not read itself, with their names.
    unread_emits: Vec<(Slot, Name, Loc)>,
}

impl ColumnUses {
    pub fn of(node: &Node<'_>) -> Self {
        let names = names_used(node);
        let mut statements = node.checked.report.texts.iter().flat_map(|text| &text.statements);
        let reads_all =
            statements.any(|each| matches!(&each.action, Action::Distinct(keys) if keys.is_empty()));
        // A placeholder in a setting may name any column.
        let is_in_cxl =
            |filled: &Loc| node.checked.report.texts.iter().any(|text| filled.is_within(&text.at));
        let reads_all = reads_all || !node.placeholders.iter().all(is_in_cxl);
        let mut reads = Vec::new();
        for (input, stream) in node.inputs().enumerate() {
            reads.extend(names.iter().filter_map(|name| Some((input, stream.schema.find(name)?))));
            // The array of `match: collect` has every column of its input.
            let is_collected = matches!(node.kind, NodeKind::Combine(combine)
                if input != combine.driver && combine.columns.contains(&CombineColumn::Matches));
            if reads_all || is_collected {
                reads.extend(stream.schema.slots().map(|(slot, _)| (input, slot)));
            }
        }
        if let NodeKind::Combine(combine) = node.kind {
            // `emit input.*` names no column.
            reads.extend(combine.body.arena.columns().map(|wide| combine.locate(wide)));
        }
        Self { reads, writes: written_by(node, &names), unread_emits: unread_emits(node) }
    }
}

/// For a sink that uses `names`, the columns of its records that it writes or reads.
fn written_by(node: &Node<'_>, names: &[&str]) -> Vec<Slot> {
    let Some(sink) = node.sink() else { return Vec::new() };
    let written = sink.projection.columns.iter().filter_map(|column| match column.from {
        Incoming::Known(slot) => Some(slot),
        Incoming::Carried(_) => None,
    });
    written.chain(names.iter().filter_map(|name| node.output.schema.find(name))).collect()
}

/// The columns that the node's CXL reads, and every scalar of its `config` but those of `exclude`, since any may name one.
fn names_used<'a>(node: &Node<'a>) -> Vec<&'a str> {
    let config = node.config();
    let exclude = node.sink().and_then(|_| config.get(projection::KEYS::exclude).given());
    let excluded = exclude.map_or(0..0, |list| list.index()..list.index() + list.own_items().len());
    let items = config.given().into_iter().flat_map(|config| (config.index()..).zip(config.own_items()));
    let scalars = items.filter_map(|(index, item)| match item {
        Item::Scalar(scalar) if !excluded.contains(&index) => Some(&*scalar.text),
        _ => None,
    });
    let mentioned = node.checked.report.mentions.iter().filter_map(|mention| match &mention.meaning {
        Meaning::Column(name) => Some(&**name),
        _ => None,
    });
    mentioned.chain(scalars).collect()
}

fn unread_emits(node: &Node<'_>) -> Vec<(Slot, Name, Loc)> {
    let passed = match node.kind {
        NodeKind::Transform(_) => node.inputs().next().map_or(0, |input| input.schema.fields.len()),
        NodeKind::Aggregate(aggregate) => node.inputs().next().map_or(0, |input| {
            aggregate.keys.iter().filter(|(key, _)| !input.schema.field(*key).hidden).count()
        }),
        _ => 0,
    };
    let mut unread = Vec::<(Slot, Name, Loc)>::new();
    for text in &node.checked.report.texts {
        for statement in &text.statements {
            let (&Action::Emit(slot, value), Some((name, span))) = (&statement.action, &statement.name)
            else {
                continue;
            };
            // A combine passes a column on by emitting it.
            let only_passes = text.kind == TextKind::JoinBody && text.arena[value].column().is_some();
            if slot.index() >= passed && !only_passes {
                unread.push((slot, name.clone(), text.at.within(*span)));
            }
        }
        let mut read: Vec<Slot> = text.arena.exprs.iter().filter_map(emitted_slot).collect();
        read.sort_unstable();
        unread.retain(|(slot, ..)| read.binary_search(slot).is_err());
    }
    unread.sort_by_key(|(slot, ..)| *slot);
    unread.dedup_by_key(|(slot, ..)| *slot);
    unread
}

fn emitted_slot(expr: &Expr) -> Option<Slot> {
    if let Expr::Emitted(slot) = expr { Some(*slot) } else { None }
}

/// Each new column that nothing reads and no sink writes, with the node that emits it and its place there.
pub fn unused_columns<'a>(pipeline: &Pipeline<'a>) -> Vec<(VertexId, &'a Name, &'a Loc)> {
    let graph = pipeline.graph;
    let width = |id: VertexId| graph[id].stream().map_or(0, |stream| stream.schema.fields.len());
    let (mut live, mut unused) =
        (graph.ids().map(|id| vec![false; width(id)]).collect::<Vec<_>>(), Vec::new());
    for &id in pipeline.order.iter().rev() {
        let (mut own, inputs) = (std::mem::take(&mut live[id.index()]), pipeline.inputs(id));
        let is_dead_end = graph[id].kind != VertexKind::Sink && pipeline.read_ports(id).is_empty();
        let shows_records = matches!(pipeline.kind(id), Some(NodeKind::Transform(transform))
            if !transform.log.is_empty() || !transform.validations.is_empty());
        if is_dead_end || shows_records {
            inputs.iter().for_each(|link| live[link.from.index()].fill(true));
            continue;
        }
        let mut mark = |input: usize, slot: Slot| {
            let column = inputs.get(input).and_then(|link| live[link.from.index()].get_mut(slot.index()));
            column.into_iter().for_each(|column| *column = true);
        };
        if let Some(query) = pipeline.queries[id.index()] {
            let uses = &default_findings(pipeline.db, query).uses;
            uses.writes.iter().for_each(|slot| own[slot.index()] = true);
            uses.reads.iter().for_each(|&(input, slot)| mark(input, slot));
            let unread = uses.unread_emits.iter().filter(|(slot, ..)| !own[slot.index()]);
            unused.extend(unread.map(|(_, name, at)| (id, name, at)));
        }
        let merge = graph[id].checked.as_ref().and_then(|checked| checked.lowered.merge.as_ref());
        let kind = pipeline.kind(id);
        for (slot, _) in (0..).map(Slot).zip(&own).filter(|(_, is_live)| **is_live) {
            passed_from(kind, merge, slot, &mut mark);
        }
    }
    unused
}

/// Calls `mark` with each input column that the node passes on as its column `slot`. `merge` is a sink's own.
fn passed_from(
    kind: Option<&NodeKind>,
    merge: Option<&Merge>,
    slot: Slot,
    mark: &mut impl FnMut(usize, Slot),
) {
    match (kind, merge) {
        (Some(NodeKind::Merge(merge)), _) | (_, Some(merge)) => {
            for (input, layout) in merge.layouts.iter().enumerate() {
                if let MergeColumn::Column(from) = layout[slot.index()] {
                    mark(input, from);
                }
            }
        }
        (Some(NodeKind::Combine(combine)), _) => {
            if let CombineColumn::Column(wide) = combine.columns[slot.index()] {
                let (input, from) = combine.locate(wide);
                mark(input, from);
            }
        }
        (Some(NodeKind::Unpivot(unpivot)), _) => {
            unpivot.kept.get(slot.index()).into_iter().for_each(|&from| mark(0, from))
        }
        // Its keys are among the columns that it reads.
        (Some(NodeKind::Aggregate(_)), _) => {}
        _ => mark(0, slot),
    }
}
