//! A merge: several inputs with the same columns, as one stream.

use std::sync::Arc;

use clinker_plan::node::{Merge, MergeColumn};
use clinker_plan::{Field, NodeKind, Schema, Slot, Type};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::{config_key, references};
use crate::config::{Setting, Shape, Variant, keys};
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::{Check, Facts, Lowered, Stream};
use crate::nodes;

pub const KIND: Variant =
    Variant { name: "merge", doc: "Joins streams that have the same columns into one.", keys: &[NODE_KEYS] };

keys! { pub NODE_KEYS:
    inputs: List(&Reference), required, "The nodes, or `node.port`s, whose records it reads.";
    ..config_key(Shape::Record(&[CONFIG]), "The order of the records.");
}

keys! { CONFIG:
    mode: Word(&["concat", "interleave"]), default("concat"), "One input after another, or mixed.";
    interleave_seed: Text, "An unsigned 64-bit number that fixes the order of `interleave`.";
}

pub fn lower(check: &mut Check<'_>, node: Setting<'_>) -> Lowered {
    let (inputs, config) = (node.get(NODE_KEYS::inputs), nodes::config(node));
    if inputs.is_list() && inputs.items().next().is_none() {
        check.report.add(inputs.diagnostic(Code::E504, "`inputs` is empty").help("list the nodes to merge"));
    }
    let seed = config.get(CONFIG::interleave_seed);
    let seed = seed.text().and_then(|text| {
        let message =
            format!("`interleave_seed` must be a whole number from 0 to {}, but is `{text}`", u64::MAX);
        text.parse().ok().or_else(|| check.report.fail(seed.diagnostic(Code::E504, message)))
    });
    let Some((merge, stream)) = join(check, node) else { return Lowered::default() };
    let seed = seed.filter(|_| config.get(CONFIG::mode).word() == Some("interleave"));
    Lowered {
        kind: Some(NodeKind::Merge(Merge { seed, ..merge })),
        stream: Some(Arc::new(stream)),
        ..Lowered::default()
    }
}

/// Merges the inputs of `node`, one after another.
pub fn join(check: &mut Check<'_>, node: Setting<'_>) -> Option<(Merge, Stream)> {
    let known: Vec<_> =
        references(node).zip(check.inputs).filter_map(|(at, input)| Some((at, input.as_deref()?))).collect();
    let (&(first_at, first), others) = known.split_first()?;
    let mismatches = others
        .iter()
        .filter(|&&(at, other)| !has_same_columns(check, (first_at, &first.schema), (at, &other.schema)));
    if mismatches.count() > 0 || known.len() < check.inputs.len() {
        return None;
    }
    let mut schema = Schema { fields: Vec::new(), open: known.iter().any(|(_, input)| input.schema.open) };
    let mut slots: HashMap<(bool, &str), usize> = HashMap::default();
    let mut types: Vec<Vec<Type>> = Vec::new();
    for field in known.iter().flat_map(|(_, input)| &input.schema.fields) {
        let slot = *slots.entry((field.hidden, &field.name)).or_insert_with(|| {
            schema.fields.push(field.clone());
            types.push(Vec::new());
            schema.fields.len() - 1
        });
        schema.fields[slot].nullable |= field.nullable;
        types[slot].push(field.ty);
    }
    for (field, types) in schema.fields.iter_mut().zip(types) {
        if let Some(index) = Type::wall_clock_among_instants(&types) {
            check.report.add(lacks_zone(known[index].0, &field.name, types[index]));
        }
        field.ty = Type::common(types);
    }
    let layout = |input: &Stream| {
        let own: HashMap<(bool, &str), Slot> =
            input.schema.slots().map(|(slot, field)| ((field.hidden, &*field.name), slot)).collect();
        let fill = |field: &Field| match own.get(&(field.hidden, &*field.name)) {
            Some(&slot) => MergeColumn::Column(slot),
            None => MergeColumn::Constant(check.globals.hidden_default(&field.name)),
        };
        schema.fields.iter().map(fill).collect()
    };
    let layouts: Vec<Vec<MergeColumn>> = known.iter().map(|(_, input)| layout(input)).collect();
    let facts = (0..schema.fields.len()).map(|slot| {
        Facts::join_all(known.iter().zip(&layouts).map(|((_, input), layout)| match layout[slot] {
            MergeColumn::Column(from) => input.facts_of(from),
            MergeColumn::Constant(_) => Facts::default(),
        }))
    });
    let facts = facts.collect();
    let mut seen = HashSet::default();
    let sources = known
        .iter()
        .flat_map(|(_, input)| &input.sources)
        .filter(|source| seen.insert(&source.name))
        .cloned()
        .collect();
    let unmatched: IndexSet<_> = known.iter().flat_map(|(_, input)| &input.unmatched_sources).collect();
    let made: IndexSet<_> = known.iter().flat_map(|(_, input)| &input.made).collect();
    let made = made.into_iter().cloned().collect();
    Some((
        Merge { layouts, seed: None },
        Stream {
            schema: Arc::new(schema),
            facts,
            emitted: Vec::new(),
            sources,
            multiple_aliases: known.iter().flat_map(|(_, input)| input.multiple_aliases.clone()).collect(),
            made,
            merged: true,
            joined_by: first
                .joined_by
                .clone()
                .filter(|_| others.iter().all(|(_, other)| other.joined_by == first.joined_by)),
            aggregated: known.iter().any(|(_, input)| input.aggregated),
            unmatched_sources: unmatched.into_iter().cloned().collect(),
        },
    ))
}

/// The mistake of merging `input`, whose `column` is a wall clock of type `ty`, with one where it is an instant.
fn lacks_zone(input: Setting<'_>, column: &str, ty: Type) -> Diagnostic<Loc> {
    let message = format!("the column `{column}` is a {ty} in this input, but a timestamp in another");
    let value = clinker_grammar::cxl::spell(column);
    crate::cxl::advise_zone(input.diagnostic(Code::E610, message), &value, ty, Type::Timestamp)
}

fn has_same_columns(
    check: &mut Check<'_>,
    first: (Setting<'_>, &Schema),
    other: (Setting<'_>, &Schema),
) -> bool {
    let only_in = |(at, schema): (Setting<'_>, &Schema), rival: &Schema| {
        let theirs: HashSet<&str> = rival.visible().map(|(_, field)| &*field.name).collect();
        let own: Vec<&str> =
            schema.visible().map(|(_, field)| &*field.name).filter(|name| !theirs.contains(name)).collect();
        (!own.is_empty()).then(|| format!("only `{}` has {}", at.text().unwrap_or_default(), listed(own)))
    };
    let differences: Vec<String> =
        only_in(first, other.1).into_iter().chain(only_in(other, first.1)).collect();
    if !differences.is_empty() {
        let diagnostic = other
            .0
            .diagnostic(Code::E314, format!("the inputs' columns differ: {}", differences.join("; ")))
            .here("has other columns")
            .label(first.0.loc(), "the first input")
            .help("give each input the same columns, with a transform that emits the missing ones as `null`");
        check.report.add(diagnostic);
    }
    differences.is_empty()
}
