//! Dead columns: finds, from the sinks backwards, the columns that nothing reads. Each travels on as a constant null,
//! which costs nothing to gather, sort or spill.

use std::collections::BTreeSet;

use clinker_plan::analysis::barriers::FailureGroup;
use clinker_plan::analysis::columns::copied_from;
use clinker_plan::checks::Rule;
use clinker_plan::combine::{Combine, CombineColumn, Matching};
use clinker_plan::errors::Strategy;
use clinker_plan::expr::{Action, Arena, Expr, ExprId, ExprType, Program, emitted_slots, flatten, has_block};
use clinker_plan::node::Transform;
use clinker_plan::operators::GroupScope;
use clinker_plan::sink::{Incoming, Sink, WriteFormat};
use clinker_plan::{Node, NodeId, NodeKind, Plan, Schema, Slot, Value};

use super::Change;
use super::fallible::{any_can_fail, is_infallible};
use crate::context::{Hints, Options};

/// The columns of a stream that something reads.
#[derive(Clone, Default)]
struct Live {
    columns: BTreeSet<Slot>,
    carried: bool,
}

impl Live {
    fn all(schema: &Schema) -> Self {
        Self { columns: schema.slots().map(|(slot, _)| slot).collect(), carried: true }
    }
}

pub fn eliminate(plan: &mut Plan, hints: &mut Hints, _: &Options) -> Vec<Change> {
    // A row that is withdrawn with its group is dead-lettered as it stands, wherever that is.
    if FailureGroup::of(plan).is_some() {
        return Vec::new();
    }
    let (mut live, mut changes) = (vec![Live::default(); plan.nodes.len()], Vec::new());
    for id in (0..plan.nodes.len() as u32).rev().map(NodeId) {
        let mut output = std::mem::take(&mut live[id.index()]);
        add_own_reads(plan.node(id), &mut output);
        let is_shown = shows_records(plan, plan.node(id));
        simplify(&mut plan.nodes[id.index()], &output, is_shown);
        let node = plan.node(id);
        for (input, read) in node.inputs.iter().zip(reads(plan, node, &output)) {
            live[input.node.index()].columns.extend(read.columns);
            live[input.node.index()].carried |= read.carried;
        }
        if matches!(node.kind, NodeKind::Sink(_)) {
            continue;
        }
        let hints = hints.of_mut(id);
        hints.dead =
            node.schema.slots().map(|(slot, _)| slot).filter(|slot| !output.columns.contains(slot)).collect();
        hints.dead_carried = node.schema.open && !output.carried;
        let names = hints.dead.iter().map(|&slot| &*node.schema.field(slot).name);
        let names: Vec<_> = names.chain(hints.dead_carried.then_some("any carried")).collect();
        if !names.is_empty() {
            changes.push((id, format!("drops {}", names.join(", "))));
        }
    }
    changes.reverse();
    changes
}

/// Adds the columns of its output that `node` itself, or the engine, reads.
fn add_own_reads(node: &Node, output: &mut Live) {
    output.columns.extend(node.schema.slots().filter(|(_, field)| field.hidden).map(|(slot, _)| slot));
    match &node.kind {
        NodeKind::Source(source) => output.columns.extend(source.watermark.map(|watermark| watermark.column)),
        NodeKind::Transform(transform) => {
            for validation in &transform.validations {
                output.columns.extend(named_slots(&validation.check.arena).chain(validation.field));
            }
        }
        _ => {}
    }
}

/// Takes from `node` the work that only dead columns need. `is_shown` says that its dead letters show records.
fn simplify(node: &mut Node, output: &Live, is_shown: bool) {
    match &mut node.kind {
        NodeKind::Source(source) if !is_shown && source.order.is_none() => {
            source.carried_unread = !output.carried;
            for (slot, column) in (0..).map(Slot).zip(&mut source.columns) {
                column.unread = !output.columns.contains(&slot);
                column.computed &= !column.unread;
            }
        }
        NodeKind::Transform(transform) => {
            let calls = transform.window.iter().flat_map(|window| &window.calls);
            let operands =
                calls.flat_map(|call| [call.argument, call.distance, call.default]).flatten().collect();
            drop_dead_emits(&mut transform.program, operands, output);
        }
        NodeKind::Combine(combine) => drop_dead_emits(&mut combine.body, Vec::new(), output),
        _ => {}
    }
}

/// Makes each emit that is dead and cannot fail give null. `roots` are the arena's other expressions in use.
fn drop_dead_emits(Program { arena, statements }: &mut Program, mut roots: Vec<ExprId>, output: &Live) {
    let reread: BTreeSet<Slot> = arena
        .exprs
        .iter()
        .filter_map(|expr| if let Expr::Emitted(slot) = *expr { Some(slot) } else { None })
        .collect();
    for statement in statements.iter_mut() {
        if let Action::Emit(slot, value) = &mut statement.action
            && !(output.columns.contains(slot) || reread.contains(slot))
            && is_infallible(arena, *value)
        {
            *value = arena.push(Expr::Literal(Value::Null));
            arena.types.push(ExprType::default());
        }
    }
    for action in flatten(statements) {
        match action {
            Action::Let(_, id) | Action::Emit(_, id) | Action::Assign(_, _, id) => roots.push(*id),
            Action::Each { source: id, .. } | Action::Filter(id) | Action::Evaluate(id) => roots.push(*id),
            Action::Distinct(keys) => roots.extend(keys),
            Action::Trace { guard, message, .. } => roots.extend(guard.iter().chain([message])),
        }
    }
    // Stages take the columns that an arena names for those that it reads.
    let read = arena.columns_of(roots);
    for expr in arena.exprs.iter_mut().filter(|expr| expr.column().is_some_and(|slot| !read.contains(&slot)))
    {
        *expr = Expr::Literal(Value::Null);
    }
}

/// What `node` reads of each of its inputs, if `output` is what is read of its own records.
fn reads(plan: &Plan, node: &Node, output: &Live) -> Vec<Live> {
    let schemas: Vec<&Schema> = node.inputs.iter().map(|input| &*plan.node(input.node).schema).collect();
    let mut inputs = vec![Live::default(); schemas.len()];
    if shows_records(plan, node) || reads_whole_records(node) {
        return schemas.into_iter().map(Live::all).collect();
    }
    let overwritten = match &node.kind {
        NodeKind::Transform(transform) if !has_block(&transform.program.statements) => {
            emitted_slots(&transform.program.statements)
        }
        _ => BTreeSet::new(),
    };
    for (input, slot) in
        output.columns.difference(&overwritten).flat_map(|&slot| copied_from(plan, node, slot))
    {
        inputs[input].columns.insert(slot);
    }
    for input in &mut inputs[node.record_input_numbers()] {
        input.carried = output.carried;
    }
    let mut slots: Vec<Slot> = Vec::new();
    match &node.kind {
        NodeKind::Transform(transform) => slots = transform_reads(transform),
        NodeKind::Combine(combine) => add_combine_reads(combine, &schemas, &mut inputs),
        NodeKind::Sink(sink) => {
            add_sink_reads(sink, &mut inputs[0]);
            for check in sink.each_check() {
                if let Rule::References { input, node_columns, .. } = &check.rule {
                    inputs[*input].columns.extend(node_columns);
                }
            }
        }
        NodeKind::Route(route) => {
            slots.extend(route.conditions.iter().flat_map(|test| named_slots(&test.arena)))
        }
        NodeKind::Sort(sort) => slots.extend(sort.order.iter().map(|key| key.slot)),
        NodeKind::Aggregate(aggregate) => {
            slots.extend(aggregate.summary.arena.columns().chain(aggregate.keys.iter().map(|&(key, _)| key)));
            slots.extend(aggregate.pivot.as_ref().map(|pivot| pivot.on));
            if let GroupScope::Time(window) = &aggregate.extent {
                slots.push(window.event_time);
            }
            inputs[0].carried = false;
        }
        NodeKind::Unpivot(unpivot) => {
            slots.extend(&unpivot.columns);
            // It stops at a carried column that has the name of one of its own.
            inputs[0].carried = true;
        }
        NodeKind::Source(_) | NodeKind::Merge(_) => {}
        NodeKind::Reshape(_) | NodeKind::Cull(_) | NodeKind::Envelope(_) => {
            unreachable!("they read whole records")
        }
    }
    // A window's calls read its last input. Slots beyond an input's own hold the results of calls.
    for (input, schema) in inputs.iter_mut().zip(schemas) {
        input.columns.extend(slots.iter().filter(|slot| slot.index() < schema.fields.len()));
    }
    inputs
}

/// Whether `node` reads every column of its inputs, or is not looked into.
fn reads_whole_records(node: &Node) -> bool {
    use WriteFormat::{Csv, FixedWidth, Json, Parquet, Xlsx, Xml};
    match &node.kind {
        NodeKind::Transform(transform) => transform.distincts().any(|(_, keys)| keys.is_empty()),
        NodeKind::Sink(sink) => {
            !matches!(sink.format(), Some(Csv(_) | Json(_) | Xml(_) | FixedWidth(_) | Parquet(_) | Xlsx(_)))
        }
        NodeKind::Reshape(_) | NodeKind::Cull(_) | NodeKind::Envelope(_) => true,
        _ => false,
    }
}

/// Whether a dead letter may show a record that `node` takes.
fn shows_records(plan: &Plan, node: &Node) -> bool {
    let continues = plan.errors.strategy == Strategy::Continue;
    let dead_letters = match &node.kind {
        // Late rows are set aside under either strategy.
        NodeKind::Aggregate(aggregate) => continues || aggregate.extent.is_time(),
        _ if !continues => false,
        NodeKind::Transform(transform) => {
            let Program { arena, statements } = &transform.program;
            transform.window.is_some() || !transform.validations.is_empty() || any_can_fail(arena, statements)
        }
        NodeKind::Route(route) => route.conditions.iter().any(|test| !is_infallible(&test.arena, test.root)),
        NodeKind::Sink(sink) => {
            matches!(sink.format(), Some(WriteFormat::Csv(format)) if !format.arrays.is_empty())
        }
        NodeKind::Merge(_) | NodeKind::Sort(_) | NodeKind::Unpivot(_) => false,
        _ => true,
    };
    dead_letters && plan.errors.dead_letters.as_ref().is_some_and(|config| config.include_source_row)
}

fn transform_reads(transform: &Transform) -> Vec<Slot> {
    let mut slots: Vec<Slot> = named_slots(&transform.program.arena).collect();
    slots.extend(transform.log.iter().flat_map(|event| &event.fields));
    slots.extend(transform.log_conditions().flat_map(|condition| named_slots(&condition.arena)));
    if let Some(window) = &transform.window {
        slots.extend(window.partition.iter().chain(window.on.iter().flatten()));
        slots.extend(window.order.iter().map(|key| key.slot));
    }
    slots
}

fn add_combine_reads(combine: &Combine, schemas: &[&Schema], inputs: &mut [Live]) {
    let mut wide: Vec<Slot> = combine.condition.columns().chain(combine.body.arena.columns()).collect();
    for column in &combine.columns {
        if let CombineColumn::Groups { driver, added, .. } = column {
            wide.extend(driver.iter().chain(added));
        }
    }
    for (input, slot) in wide.into_iter().map(|slot| combine.locate(slot)) {
        inputs[input].columns.insert(slot);
    }
    for step in &combine.steps {
        inputs[step.input].columns.extend(step.order.iter().map(|key| key.slot));
        inputs[step.input].carried |= combine.keeps_unmatched;
        if combine.matching == Matching::Collect {
            inputs[step.input] = Live::all(schemas[step.input]);
        }
    }
}

fn add_sink_reads(sink: &Sink, input: &mut Live) {
    let group_key = sink.files().and_then(|files| files.split.as_ref()?.group_key.as_ref());
    input.columns.extend(sink.sort.iter().map(|key| key.slot));
    input.columns.extend(sink.partitioning().iter().flat_map(|own| &own.columns).map(|column| column.slot));
    input.carried = sink.projection.carried;
    for from in sink.projection.columns.iter().map(|column| &column.from).chain(group_key) {
        match from {
            Incoming::Known(slot) => input.columns.extend([slot]),
            Incoming::Carried(_) => input.carried = true,
        }
    }
}

/// A column that is read as emitted is the input's until an emit sets it.
fn named_slots(arena: &Arena) -> impl Iterator<Item = Slot> {
    arena.exprs.iter().filter_map(Expr::slot)
}
