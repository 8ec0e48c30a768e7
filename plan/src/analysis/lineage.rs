//! Column lineage: the source fields that each written column comes from, and those that decide on the rows.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexMap;

use super::dataflow::{self, Bindings, Domain, Fact, Influence, Operation, Stream};
use crate::expr::{Arena, Expr, ExprId};
use crate::operators::WindowFunction::{FillDown, First, FirstValue, Lag, Last, LastValue, Lead};
use crate::sink::{Incoming, Sink};
use crate::source::{Source, SourceColumn};
use crate::{Name, NodeId, NodeKind, Plan};

/// The lineage of each sink, in flow order.
pub fn of_sinks(plan: &Plan) -> Vec<(NodeId, SinkLineage)> {
    let ports = plan.nodes().zip(dataflow::solve(plan, &mut Lineage));
    let sinks = ports.filter_map(|((id, node), ports)| match &node.kind {
        NodeKind::Sink(sink) => Some((id, SinkLineage::new(sink, &ports[0]))),
        _ => None,
    });
    sinks.collect()
}

/// By node and column name: the columns of earlier nodes that it is made from directly. A sink's columns have their
/// output names, and a source's come from nothing.
pub fn of_nodes(plan: &Plan) -> Vec<IndexMap<Name, Derivation>> {
    let mut stepwise = Stepwise { plan, columns: vec![IndexMap::new(); plan.nodes.len()] };
    dataflow::solve(plan, &mut stepwise);
    stepwise.columns
}

/// The sources whose undeclared fields may reach `node`.
pub fn carried_into(plan: &Plan, node: NodeId) -> impl Iterator<Item = NodeId> {
    dataflow::solve(plan, &mut Lineage).swap_remove(node.index()).swap_remove(0).carried.into_iter()
}

/// Where the output of one sink comes from.
#[derive(Default)]
pub struct SinkLineage {
    /// By the name under which the column is written.
    pub columns: IndexMap<Name, Derivation>,
    /// The fields that decide which rows there are, or their order.
    pub rows: BTreeSet<(SourceField, Influence)>,
}

impl SinkLineage {
    fn new(sink: &Sink, input: &Stream<Derivation>) -> Self {
        let projection = sink.projection_with_folders();
        let columns = projection.columns.iter().map(|column| {
            let derivation = match &column.from {
                Incoming::Known(slot) => input.columns[slot.index()].clone(),
                Incoming::Carried(name) => {
                    Derivation::of(input.carried.iter().map(|&source| (source, name.clone())))
                }
            };
            (column.name.clone(), derivation)
        });
        let rows = input.influences.iter();
        let rows = rows.flat_map(|(&how, value)| value.iter().map(move |(field, _)| (field.clone(), how)));
        Self { columns: columns.collect(), rows: rows.collect() }
    }

    /// Adds the lineage of another sink that writes the same dataset.
    pub fn merge(&mut self, other: &Self) {
        for (name, derivation) in &other.columns {
            self.columns.entry(name.clone()).or_default().join(derivation);
        }
        self.rows.extend(other.rows.iter().cloned());
    }
}

/// A source, and a field as its input names it.
pub type SourceField = (NodeId, Name);

/// How a value depends on a field. Along a path, and between paths, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    Identity,
    Transformation,
    Aggregation,
}

/// The fields that one value comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Derivation(Rc<BTreeMap<SourceField, Dependence>>);

impl Derivation {
    /// Each field, and how the value depends on it.
    pub fn iter(&self) -> impl Iterator<Item = (&SourceField, Dependence)> {
        self.0.iter().map(|(field, &how)| (field, how))
    }

    fn of(fields: impl IntoIterator<Item = SourceField>) -> Self {
        Self(Rc::new(fields.into_iter().map(|field| (field, Dependence::Identity)).collect()))
    }

    /// Adds the fields of `other`, which reach this value by a step of the kind `step`.
    fn add(&mut self, other: &Self, step: Dependence) {
        for (field, how) in other.iter() {
            let known = Rc::make_mut(&mut self.0).entry(field.clone()).or_insert(step);
            *known = (*known).max(how).max(step);
        }
    }
}

impl Fact for Derivation {
    fn join(&mut self, other: &Self) {
        if self.0.is_empty() { self.clone_from(other) } else { self.add(other, Dependence::Identity) }
    }
}

struct Lineage;

impl Domain for Lineage {
    type Fact = Derivation;

    fn source_column(&mut self, id: NodeId, _: &Source, column: &SourceColumn) -> Derivation {
        Derivation::of([(id, column.input.clone())])
    }

    /// A local that the expression binds comes from another part of it, so it need not be followed.
    fn expression(&mut self, arena: &Arena, root: ExprId, names: &Bindings<'_, Derivation>) -> Derivation {
        let mut derivation = Derivation::default();
        for (index, expr) in arena.reachable([root]).enumerate() {
            let is_copy = index == 0 && !matches!(expr, Expr::System(_));
            if let Some(named) = names.get(expr) {
                derivation
                    .add(named, if is_copy { Dependence::Identity } else { Dependence::Transformation });
            }
        }
        derivation
    }

    fn operation(&mut self, operation: Operation<'_>, operands: &[Derivation]) -> Derivation {
        let step = match operation {
            Operation::Constant(_) | Operation::Hidden(_) => Dependence::Identity,
            Operation::Element
            | Operation::Window(FirstValue | LastValue | First | Last | FillDown | Lag | Lead) => {
                Dependence::Transformation
            }
            Operation::Matches | Operation::Aggregate(_) | Operation::Window(_) => Dependence::Aggregation,
        };
        let mut derivation = Derivation::default();
        operands.iter().for_each(|operand| derivation.add(operand, step));
        derivation
    }
}

/// [`Lineage`], with the output of every node taken for a source.
struct Stepwise<'p> {
    plan: &'p Plan,
    columns: Vec<IndexMap<Name, Derivation>>,
}

impl Domain for Stepwise<'_> {
    type Fact = Derivation;

    fn source_column(&mut self, _: NodeId, _: &Source, _: &SourceColumn) -> Derivation {
        Derivation::default()
    }

    fn expression(&mut self, arena: &Arena, root: ExprId, names: &Bindings<'_, Derivation>) -> Derivation {
        Lineage.expression(arena, root, names)
    }

    fn operation(&mut self, operation: Operation<'_>, operands: &[Derivation]) -> Derivation {
        Lineage.operation(operation, operands)
    }

    fn leave(&mut self, id: NodeId, ports: &mut [Stream<Derivation>]) {
        let (node, columns) = (self.plan.node(id), &mut self.columns[id.index()]);
        if let NodeKind::Sink(sink) = &node.kind {
            *columns = SinkLineage::new(sink, &ports[0]).columns;
            return;
        }
        for (slot, field) in node.schema.visible() {
            columns.insert(field.name.clone(), ports[0].columns[slot.index()].clone());
            let own = Derivation::of([(id, field.name.clone())]);
            ports.iter_mut().for_each(|port| port.columns[slot.index()] = own.clone());
        }
    }
}
