//! Column lineage: follows each source column through the plan, to the columns and rows that it shapes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use clinker_plan::expr::{Action, Statement};
use clinker_plan::node::{Fill, Merge, NullOrder, Route, SortKey, Transform};
use clinker_plan::sink::{Incoming, Sink};
use clinker_plan::source::Source;
use clinker_plan::{Name, Node, NodeId, NodeKind, Plan, hidden};
use indexmap::IndexMap;

use super::expressions::{Reader, Variables};
use super::groups;

/// A source, and a field as its input names it.
pub type SourceField = (NodeId, Name);

/// How a value comes from a field. Along a path, and between paths, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direct {
    Identity,
    Transformation,
    Aggregation,
}

/// How a field decides which rows there are, or their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Indirect {
    Filter,
    Join,
    GroupBy,
    Sort,
    Conditional,
}

impl Direct {
    pub fn name(self) -> &'static str {
        match self {
            Self::Identity => "IDENTITY",
            Self::Transformation => "TRANSFORMATION",
            Self::Aggregation => "AGGREGATION",
        }
    }
}

impl Indirect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "FILTER",
            Self::Join => "JOIN",
            Self::GroupBy => "GROUP_BY",
            Self::Sort => "SORT",
            Self::Conditional => "CONDITIONAL",
        }
    }
}

/// The fields that one value comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Derivation(Rc<BTreeMap<SourceField, Direct>>);

impl Derivation {
    fn of(fields: impl IntoIterator<Item = SourceField>) -> Self {
        Self(Rc::new(fields.into_iter().map(|field| (field, Direct::Identity)).collect()))
    }

    /// Adds the fields of `other`, which reach this value by a step of the kind `step`.
    pub fn add(&mut self, other: &Self, step: Direct) {
        for (field, how) in other.iter() {
            let known = Rc::make_mut(&mut self.0).entry(field.clone()).or_insert(step);
            *known = (*known).max(how).max(step);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SourceField, Direct)> {
        self.0.iter().map(|(field, &how)| (field, how))
    }
}

/// What one sink writes.
#[derive(Default)]
pub struct Written {
    pub columns: IndexMap<Name, Derivation>,
    pub rows: BTreeSet<(SourceField, Indirect)>,
}

impl Written {
    pub fn absorb(&mut self, other: &Self) {
        for (name, derivation) in &other.columns {
            self.columns.entry(name.clone()).or_default().add(derivation, Direct::Identity);
        }
        self.rows.extend(other.rows.iter().cloned());
    }
}

/// The records on one port.
#[derive(Clone, Default)]
pub(super) struct Stream {
    /// By slot.
    pub columns: Vec<Derivation>,
    /// The sources whose undeclared fields it may carry.
    pub carried: BTreeSet<NodeId>,
    pub rows: BTreeSet<(SourceField, Indirect)>,
}

impl Stream {
    pub fn decided_by(&mut self, value: &Derivation, how: Indirect) {
        self.rows.extend(value.iter().map(|(field, _)| (field.clone(), how)));
    }

    pub fn sorted_by(&mut self, keys: &[SortKey]) {
        for key in keys {
            let value = self.columns[key.slot.index()].clone();
            self.decided_by(&value, Indirect::Sort);
            if key.nulls == NullOrder::Drop {
                self.decided_by(&value, Indirect::Filter);
            }
        }
    }
}

/// The lineage of each sink, in flow order.
pub fn trace(plan: &Plan) -> Vec<(NodeId, Written)> {
    let mut variables = Variables::default();
    // A variable may be read before the statement that writes it, so this goes round until none gains a field.
    loop {
        let before = variables.clone();
        let sinks = trace_once(plan, &mut variables);
        if variables == before {
            return sinks;
        }
    }
}

fn trace_once(plan: &Plan, variables: &mut Variables) -> Vec<(NodeId, Written)> {
    let (mut ports, mut sinks): (Vec<Vec<Stream>>, _) = (Vec::new(), Vec::new());
    for (id, node) in plan.nodes() {
        let inputs: Vec<_> =
            node.inputs.iter().map(|input| &ports[input.node.index()][input.port as usize]).collect();
        let outputs = match &node.kind {
            NodeKind::Source(source) => vec![read(id, node, source)],
            NodeKind::Transform(transform) => vec![transformed(&inputs, node, transform, variables)],
            NodeKind::Route(route) => routed(inputs[0], route, variables),
            NodeKind::Merge(merge) => vec![merged(&inputs, node, merge)],
            NodeKind::Aggregate(aggregate) => vec![groups::aggregated(inputs[0], node, aggregate, variables)],
            NodeKind::Combine(combine) => vec![groups::combined(&inputs, combine, variables)],
            NodeKind::Reshape(reshape) => vec![groups::reshaped(inputs[0], node, reshape, variables)],
            NodeKind::Cull(cull) => vec![groups::culled(inputs[0], cull, variables); 2],
            NodeKind::Envelope(_) => vec![inputs[0].clone()],
            NodeKind::Sink(sink) => {
                sinks.push((id, written(inputs[0].clone(), sink)));
                Vec::new()
            }
        };
        ports.push(outputs);
    }
    sinks
}

fn read(id: NodeId, node: &Node, source: &Source) -> Stream {
    let mut stream =
        Stream { columns: vec![Derivation::default(); node.schema.fields.len()], ..Stream::default() };
    for ((slot, _), column) in node.schema.visible().zip(&source.columns) {
        stream.columns[slot.index()] = Derivation::of([(id, column.input.clone())]);
    }
    if let Some((watermark, slot)) = source.watermark.zip(node.schema.find_hidden(hidden::EVENT_TIME)) {
        stream.columns[slot.index()] = stream.columns[watermark.column.index()].clone();
    }
    stream.carried.extend(node.schema.open.then_some(id));
    if let Some(correlation) = &source.correlation {
        let copies = stream.columns.len() - correlation.key.len() - 1..;
        copies
            .zip(&correlation.key)
            .for_each(|(copy, key)| stream.columns[copy] = stream.columns[key.index()].clone());
        stream.sorted_by(&correlation.order);
    }
    if let Some(order) = &source.order {
        stream.sorted_by(&order.keys);
    }
    stream
}

fn transformed(inputs: &[&Stream], node: &Node, transform: &Transform, variables: &mut Variables) -> Stream {
    let seen = transform
        .window
        .as_ref()
        .map(|window| groups::windowed(inputs, &transform.program.arena, window, variables));
    let input = seen.as_ref().unwrap_or(inputs[0]);
    let mut output = Stream { columns: inputs[0].columns.clone(), ..input.clone() };
    output.columns.resize(node.schema.fields.len(), Derivation::default());
    let mut reader = Reader::new(&transform.program.arena, &input.columns, variables);
    execute(&transform.program.statements, &mut reader, &mut output);
    for validation in transform.validations.iter().filter(|validation| !validation.warn_only) {
        let check = Reader::expression(&validation.check, &output.columns, variables);
        output.decided_by(&check, Indirect::Filter);
    }
    output
}

pub(super) fn execute(statements: &[Statement], reader: &mut Reader<'_>, output: &mut Stream) {
    for statement in statements {
        let read = |expr| reader.read(expr, &output.columns);
        match &statement.action {
            Action::Let(local, value) => reader.bind(*local, read(*value)),
            Action::Emit(slot, value) => output.columns[slot.index()] = read(*value),
            Action::Assign(scope, name, value) => reader.assign(*scope, name, &read(*value)),
            Action::Each { binding, source, outer, body } => {
                let (mut element, before) = (Derivation::default(), output.columns.clone());
                element.add(&read(*source), Direct::Transformation);
                output.decided_by(&element, Indirect::Conditional);
                reader.bind(*binding, element);
                execute(body, reader, output);
                // An empty array leaves the columns as they were.
                for (column, before) in output.columns.iter_mut().zip(&before).filter(|_| *outer) {
                    column.add(before, Direct::Identity);
                }
            }
            Action::Filter(test) | Action::Distinct(Some(test)) => {
                output.decided_by(&read(*test), Indirect::Filter)
            }
            Action::Distinct(None) => {
                reader.input().iter().for_each(|column| output.decided_by(column, Indirect::Filter));
            }
            Action::Trace { .. } | Action::Evaluate(_) => {}
        }
    }
}

fn routed(input: &Stream, route: &Route, variables: &mut Variables) -> Vec<Stream> {
    let tests = route.conditions.iter().map(|test| Reader::expression(test, &input.columns, variables));
    let tests: Vec<_> = tests.collect();
    let branch = |port: usize| {
        let deciding = match (port == route.default as usize, route.inclusive) {
            (true, _) => &tests[..],
            (false, true) => &tests[port..=port],
            (false, false) => &tests[..=port],
        };
        let mut stream = input.clone();
        deciding.iter().for_each(|test| stream.decided_by(test, Indirect::Filter));
        stream
    };
    (0..route.branches.len()).map(branch).collect()
}

fn merged(inputs: &[&Stream], node: &Node, merge: &Merge) -> Stream {
    let mut output =
        Stream { columns: vec![Derivation::default(); node.schema.fields.len()], ..Stream::default() };
    for (input, layout) in inputs.iter().zip(&merge.layouts) {
        for (column, fill) in output.columns.iter_mut().zip(layout) {
            if let Fill::Column(slot) = fill {
                column.add(&input.columns[slot.index()], Direct::Identity);
            }
        }
        output.carried.extend(&input.carried);
        output.rows.extend(input.rows.iter().cloned());
    }
    output
}

fn written(mut input: Stream, sink: &Sink) -> Written {
    input.sorted_by(&sink.sort);
    let columns = sink.projection.columns.iter().map(|column| {
        let derivation = match &column.from {
            Incoming::Known(slot) => input.columns[slot.index()].clone(),
            Incoming::Carried(name) => {
                Derivation::of(input.carried.iter().map(|&source| (source, name.clone())))
            }
        };
        (column.name.clone(), derivation)
    });
    Written { columns: columns.collect(), rows: input.rows }
}
