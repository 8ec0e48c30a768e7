//! Forward dataflow: carries a fact about each column from the sources to the sinks.
//!
//! This module knows how values move through every kind of node. A [`Domain`] says what a fact is, and what an
//! expression or a function makes of one.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::columns::copied_from;
use crate::combine::{Combine, CombineColumn};
use crate::expr::{Action, Arena, Expr, ExprId, Expression, Local, Scope, Statement, System, has_block};
use crate::node::{MergeColumn, Route, Transform};
use crate::operators::{
    AggregateFunction, GroupScope, Pivot, Reshape, Summary, Unpivot, Window, WindowFunction,
};
use crate::schema::{NullOrder, SortKey};
use crate::sink::{Checks, Incoming};
use crate::source::{Source, SourceColumn};
use crate::{Field, Name, Node, NodeId, NodeKind, Plan, Slot, Value, hidden};

/// What is known about a value. The default is true of null, and of a value that never exists.
pub trait Fact: Clone + Default + PartialEq {
    /// Widens this fact until it is true of the values of `other` too.
    fn join(&mut self, other: &Self);
}

/// The rules of one analysis.
pub trait Domain {
    type Fact: Fact;

    /// The fact about a column that the source `id` reads.
    fn source_column(&mut self, id: NodeId, source: &Source, column: &SourceColumn) -> Self::Fact;

    /// The fact about the expression `root`.
    fn expression(&mut self, arena: &Arena, root: ExprId, names: &Bindings<'_, Self::Fact>) -> Self::Fact;

    /// The fact about a value that a node makes from `operands` without an expression.
    fn operation(&mut self, operation: Operation<'_>, operands: &[Self::Fact]) -> Self::Fact;

    /// Sees the facts on the `ports` of a node before its readers do, and may change them.
    fn leave(&mut self, _id: NodeId, _ports: &mut [Stream<Self::Fact>]) {}
}

/// How a node makes a value, other than by an expression.
#[derive(Clone, Copy)]
pub enum Operation<'p> {
    Constant(&'p Value),
    /// Fills this hidden column.
    Hidden(&'p Field),
    /// Takes an element of an array, for `emit each`.
    Element,
    /// Collects the records that a combine matched, from all their columns.
    Matches,
    Aggregate(AggregateFunction),
    Window(WindowFunction),
}

/// How a value decides which rows there are, or their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Influence {
    Filter,
    Join,
    GroupBy,
    Sort,
    Conditional,
}

/// The facts about the records on one port.
#[derive(Clone, Default)]
pub struct Stream<F> {
    /// By slot.
    pub columns: Vec<F>,
    /// The values that have decided on its rows, here or upstream.
    pub influences: BTreeMap<Influence, F>,
    /// The sources whose undeclared fields it may carry.
    pub carried: BTreeSet<NodeId>,
}

impl<F: Fact> Stream<F> {
    fn influence(&mut self, how: Influence, value: &F) {
        self.influences.entry(how).or_default().join(value);
    }

    /// Adds the influence of the `keys`, which are slots of `columns`.
    fn influence_of(&mut self, how: Influence, columns: &[F], keys: impl IntoIterator<Item = Slot>) {
        keys.into_iter().for_each(|key| self.influence(how, &columns[key.index()]));
    }

    fn sorted_by(&mut self, columns: &[F], keys: &[SortKey]) {
        self.influence_of(Influence::Sort, columns, keys.iter().map(|key| key.slot));
        let dropping = keys.iter().filter(|key| key.nulls == NullOrder::Drop);
        self.influence_of(Influence::Filter, columns, dropping.map(|key| key.slot));
    }

    fn partitioned_by(&mut self, columns: &[F], keys: &[Slot], order: &[SortKey]) {
        self.influence_of(Influence::GroupBy, columns, keys.iter().copied());
        self.sorted_by(columns, order);
    }

    /// What is known of a pivot's first column is true of the others too.
    fn pivoted(&mut self, input: &[F], pivot: &Pivot) {
        self.influence_of(Influence::GroupBy, input, [pivot.on]);
        self.influence_of(Influence::Filter, input, pivot.skips_unlisted.then_some(pivot.on));
        let first = self.columns[pivot.columns[0].0.index()].clone();
        pivot.columns.iter().for_each(|(slot, _)| self.columns[slot.index()] = first.clone());
    }
}

/// The facts about what an expression can name.
pub struct Bindings<'a, F> {
    input: &'a [F],
    output: &'a [F],
    locals: &'a HashMap<Local, F>,
    variables: &'a HashMap<(Scope, Name), F>,
}

impl<F> Bindings<'_, F> {
    /// The fact about the column, variable or statement's local that `expr` names. `None` for any other expression,
    /// and for a local that an expression binds.
    pub fn get(&self, expr: &Expr) -> Option<&F> {
        match expr {
            Expr::Column(slot) | Expr::Windowed(slot) => self.input.get(slot.index()),
            Expr::Emitted(slot) => self.output.get(slot.index()),
            Expr::Local(local) => self.locals.get(local),
            Expr::System(System::Variable(scope, name)) => self.variables.get(&(*scope, name.clone())),
            Expr::System(System::InputVariable { name, .. }) => {
                self.variables.get(&(Scope::Source, name.clone()))
            }
            _ => None,
        }
    }
}

/// The facts on each port, by node. Every node has at least one, and a sink's is about the records that it writes.
pub fn solve<D: Domain>(plan: &Plan, domain: &mut D) -> Vec<Vec<Stream<D::Fact>>> {
    let mut walk = Walk { domain, variables: HashMap::default(), locals: HashMap::default(), yielded: None };
    for start in &plan.overlays.starting_values {
        let value = walk.domain.operation(Operation::Constant(&start.value), &[]);
        walk.variables.entry((start.scope, start.name.clone())).or_default().join(&value);
    }
    // A variable may be read before the statement that writes it, so this repeats until no variable changes.
    loop {
        let (before, mut ports) = (walk.variables.clone(), Vec::<Vec<_>>::new());
        for (id, node) in plan.nodes() {
            let inputs = node.inputs.iter().map(|input| &ports[input.node.index()][input.port as usize]);
            let mut outputs = walk.node(plan, id, &inputs.collect::<Vec<_>>());
            walk.domain.leave(id, &mut outputs);
            ports.push(outputs);
        }
        if walk.variables == before {
            return ports;
        }
    }
}

struct Walk<'d, D: Domain> {
    domain: &'d mut D,
    variables: HashMap<(Scope, Name), D::Fact>,
    /// What the statements so far have bound. It is emptied after each program.
    locals: HashMap<Local, D::Fact>,
    /// The columns of the records that the program's blocks have yielded so far.
    yielded: Option<Vec<D::Fact>>,
}

impl<F: Fact, D: Domain<Fact = F>> Walk<'_, D> {
    fn node(&mut self, plan: &Plan, id: NodeId, inputs: &[&Stream<F>]) -> Vec<Stream<F>> {
        let (node, input) = (plan.node(id), inputs.first().map_or(&[][..], |input| &input.columns));
        let mut output = passed_on(plan, node, inputs);
        match &node.kind {
            NodeKind::Source(source) => self.source(id, node, source, &mut output),
            NodeKind::Transform(transform) => self.transform(transform, inputs, &mut output),
            NodeKind::Route(route) => return self.route(route, &output),
            NodeKind::Merge(merge) => {
                for (slot, fill) in merge.layouts.iter().flat_map(|layout| layout.iter().enumerate()) {
                    if let MergeColumn::Constant(value) = fill {
                        output.columns[slot].join(&self.domain.operation(Operation::Constant(value), &[]));
                    }
                }
            }
            NodeKind::Aggregate(aggregate) => {
                output.influence_of(Influence::GroupBy, input, aggregate.keys.iter().map(|&(key, _)| key));
                if let GroupScope::Time(window) = &aggregate.extent {
                    output.influence_of(Influence::GroupBy, input, [window.event_time]);
                }
                if aggregate.omits_key {
                    self.fill_hidden(node, |_| true, &mut output);
                }
                self.summary(&aggregate.summary, input, &mut output);
                aggregate.pivot.iter().for_each(|pivot| output.pivoted(input, pivot));
            }
            NodeKind::Unpivot(unpivot) => self.unpivot(unpivot, input, &mut output),
            NodeKind::Sort(sort) => {
                output.sorted_by(input, &sort.order);
                let deciding = sort.order.iter().filter(|_| sort.limit.is_some());
                output.influence_of(Influence::Filter, input, deciding.map(|key| key.slot));
            }
            NodeKind::Combine(combine) => self.combine(combine, inputs, &mut output),
            NodeKind::Reshape(reshape) => {
                self.fill_hidden(node, |name| name.starts_with(hidden::AUDIT_PREFIX), &mut output);
                self.reshape(reshape, input, &mut output);
            }
            NodeKind::Cull(cull) => {
                output.partitioned_by(input, &cull.partition, &cull.order);
                for rule in &cull.rules {
                    output.influence(Influence::Filter, &self.lone_total(rule, input));
                }
                return vec![output; 2];
            }
            NodeKind::Envelope(envelope) => {
                envelope.header_values().for_each(|value| drop(self.expression(value, input)));
                envelope.footer_totals().for_each(|total| drop(self.lone_total(total, input)));
            }
            NodeKind::Sink(sink) => {
                output.sorted_by(input, &sink.sort);
                sink.checks.iter().for_each(|checks| self.checks(checks, input));
                if let Some(test) = sink.delete_when() {
                    output.influence(Influence::Filter, &self.expression(test, input));
                }
                output.influence_of(Influence::Filter, input, sink.newest_by());
            }
        }
        vec![output]
    }

    fn source(&mut self, id: NodeId, node: &Node, source: &Source, output: &mut Stream<F>) {
        self.fill_hidden(node, |_| true, output);
        let columns = &mut output.columns;
        for ((slot, _), column) in node.schema.visible().zip(&source.columns) {
            columns[slot.index()] = self.domain.source_column(id, source, column);
        }
        if let Some((watermark, slot)) = source.watermark.zip(node.schema.find_hidden(hidden::EVENT_TIME)) {
            let read = [columns[watermark.column.index()].clone()];
            columns[slot.index()] = self.domain.operation(Operation::Hidden(node.schema.field(slot)), &read);
        }
        if let Some(correlation) = &source.correlation {
            let copies = columns.len() - correlation.key.len() - 1..;
            copies.zip(&correlation.key).for_each(|(copy, key)| columns[copy] = columns[key.index()].clone());
        }
        let columns = columns.clone();
        source.correlation.iter().for_each(|correlation| output.sorted_by(&columns, &correlation.order));
        source.order.iter().for_each(|order| output.sorted_by(&columns, &order.keys));
        if let Some(filter) = source.partition_filter() {
            output.influence(Influence::Filter, &self.expression(filter, &columns));
        }
        output.carried.extend(node.schema.open.then_some(id));
    }

    /// Adds the values that `node` itself gives to the hidden columns whose names it `fills`.
    fn fill_hidden(&mut self, node: &Node, fills: impl Fn(&str) -> bool, output: &mut Stream<F>) {
        for (slot, field) in node.schema.slots().filter(|(_, field)| field.hidden && fills(&field.name)) {
            output.columns[slot.index()].join(&self.domain.operation(Operation::Hidden(field), &[]));
        }
    }

    fn transform(&mut self, transform: &Transform, inputs: &[&Stream<F>], output: &mut Stream<F>) {
        let (arena, mut input) = (&transform.program.arena, inputs[0].columns.clone());
        for (column, value) in output.columns[input.len()..].iter_mut().zip(&transform.new_columns) {
            *column = self.domain.operation(Operation::Constant(value), &[]);
        }
        for (scope, variable) in &transform.declares {
            let default = self.domain.operation(Operation::Constant(&variable.default), &[]);
            self.variables.entry((*scope, variable.name.clone())).or_default().join(&default);
        }
        if let Some(window) = &transform.window {
            output.influence_of(Influence::Join, &input, window.on.iter().flatten().copied());
            input.extend(self.window(arena, window, &inputs[inputs.len() - 1].columns, output));
        }
        transform.log_conditions().for_each(|condition| drop(self.expression(condition, &input)));
        self.program(arena, &transform.program.statements, &input, output);
        for validation in &transform.validations {
            let check = self.expression(&validation.check, &output.columns);
            if !validation.warn_only {
                output.influence(Influence::Filter, &check);
            }
        }
    }

    /// The two columns that each call adds to the program's input. `members` are the columns of the partitions.
    fn window(&mut self, arena: &Arena, window: &Window, members: &[F], output: &mut Stream<F>) -> Vec<F> {
        output.partitioned_by(members, &window.partition, &window.order);
        let columns = window.calls.iter().flat_map(|call| {
            let operands = self.values(arena, call.argument.into_iter().chain(call.distance), members);
            let mut result = self.domain.operation(Operation::Window(call.function), &operands);
            call.default.iter().for_each(|&default| result.join(&self.value(arena, default, members, &[])));
            [result, F::default()]
        });
        columns.collect()
    }

    fn route(&mut self, route: &Route, input: &Stream<F>) -> Vec<Stream<F>> {
        let tests: Vec<F> =
            route.conditions.iter().map(|test| self.expression(test, &input.columns)).collect();
        let branch = |port: usize| {
            let deciding = match (port == route.default as usize, route.inclusive) {
                (true, _) => &tests[..],
                (false, true) => &tests[port..=port],
                (false, false) => &tests[..=port],
            };
            let mut stream = input.clone();
            deciding.iter().for_each(|test| stream.influence(Influence::Filter, test));
            stream
        };
        (0..route.branches.len()).map(branch).collect()
    }

    fn summary(&mut self, summary: &Summary, input: &[F], output: &mut Stream<F>) {
        self.statements(&summary.arena, &summary.per_row, input, output);
        let mut group = input.to_vec();
        for call in &summary.calls {
            let arguments = self.values(&summary.arena, call.arguments.iter().copied(), input);
            group.push(self.domain.operation(Operation::Aggregate(call.function), &arguments));
        }
        self.program(&summary.arena, &summary.per_group, &group, output);
    }

    fn unpivot(&mut self, unpivot: &Unpivot, input: &[F], output: &mut Stream<F>) {
        output.columns[unpivot.kept.len()] = self.domain.operation(Operation::Constant(&"".into()), &[]);
        if !unpivot.keeps_nulls {
            output.influence_of(Influence::Filter, input, unpivot.columns.iter().copied());
        }
    }

    /// A check decides whether anything is written, and has no say in what.
    fn checks(&mut self, checks: &Checks, input: &[F]) {
        let written = checks.projection.columns.iter().zip(&checks.schema.fields).map(|(column, field)| {
            match column.from {
                Incoming::Known(slot) => input[slot.index()].clone(),
                Incoming::Carried(_) => self.domain.operation(Operation::Hidden(field), &[]),
            }
        });
        let mut written: Vec<F> = written.collect();
        for &(slot, _) in &checks.converted {
            written[slot.index()] = self.domain.operation(Operation::Hidden(checks.schema.field(slot)), &[]);
        }
        for summary in checks.list.iter().filter_map(|check| check.summary()) {
            self.lone_total(summary, &written);
        }
    }

    /// The value of a summary that emits to slot 0 alone.
    fn lone_total(&mut self, summary: &Summary, input: &[F]) -> F {
        let mut output = Stream { columns: vec![F::default()], ..Stream::default() };
        self.summary(summary, input, &mut output);
        output.columns.remove(0)
    }

    fn combine(&mut self, combine: &Combine, inputs: &[&Stream<F>], output: &mut Stream<F>) {
        let wide: Vec<F> = inputs.iter().flat_map(|input| input.columns.iter().cloned()).collect();
        for (column, from) in output.columns.iter_mut().zip(&combine.columns) {
            let (operation, operands) = match from {
                CombineColumn::Matches => (Operation::Matches, &inputs[1 - combine.driver].columns[..]),
                CombineColumn::Groups { .. } => (Operation::Aggregate(AggregateFunction::Groups), &[][..]),
                CombineColumn::Emitted | CombineColumn::Column(_) => continue,
            };
            *column = self.domain.operation(operation, operands);
        }
        for step in &combine.steps {
            let sides = step.links.iter().flat_map(|link| [link.added, link.joined]);
            for test in self.values(&combine.condition, sides.chain(step.conditions.iter().copied()), &wide) {
                output.influence(Influence::Join, &test);
            }
            output.sorted_by(&inputs[step.input].columns, &step.order);
        }
        self.program(&combine.body.arena, &combine.body.statements, &wide, output);
    }

    fn reshape(&mut self, reshape: &Reshape, input: &[F], output: &mut Stream<F>) {
        output.partitioned_by(input, &reshape.partition, &reshape.order);
        for rule in &reshape.rules {
            output.influence(Influence::Conditional, &self.expression(&rule.when, input));
            for (slot, value) in rule.assignments() {
                output.columns[slot.index()].join(&self.expression(value, input));
            }
        }
    }

    fn program(&mut self, arena: &Arena, statements: &[Statement], input: &[F], output: &mut Stream<F>) {
        self.statements(arena, statements, input, output);
        self.locals.clear();
        if let Some(yielded) = self.yielded.take() {
            output.columns = yielded;
        }
    }

    fn statements(&mut self, arena: &Arena, statements: &[Statement], input: &[F], output: &mut Stream<F>) {
        for statement in statements {
            let mut value = |id| self.value(arena, id, input, &output.columns);
            match &statement.action {
                Action::Let(local, id) => {
                    let value = value(*id);
                    self.locals.insert(*local, value);
                }
                Action::Emit(slot, id) => output.columns[slot.index()] = value(*id),
                Action::Assign(scope, name, id) => {
                    let value = value(*id);
                    self.variables.entry((*scope, name.clone())).or_default().join(&value);
                }
                Action::Each { binding, source, body, .. } => {
                    let (array, before) = (value(*source), output.columns.clone());
                    let element = self.domain.operation(Operation::Element, &[array]);
                    output.influence(Influence::Conditional, &element);
                    self.locals.insert(*binding, element);
                    self.statements(arena, body, input, output);
                    self.leave_block(body, before, &mut output.columns);
                }
                Action::Filter(test) => {
                    let test = value(*test);
                    output.influence(Influence::Filter, &test);
                }
                Action::Distinct(keys) => {
                    let keys: Vec<F> = keys.iter().map(|&key| value(key)).collect();
                    let keys = if keys.is_empty() { input } else { &keys };
                    keys.iter().for_each(|key| output.influence(Influence::Filter, key));
                }
                Action::Trace { guard, message, .. } => {
                    guard.iter().chain([message]).for_each(|&id| drop(value(id)));
                }
                Action::Evaluate(id) => drop(value(*id)),
            }
        }
    }

    /// Only the innermost blocks yield records, and the emits of a block do not outlast it.
    fn leave_block(&mut self, body: &[Statement], before: Vec<F>, columns: &mut Vec<F>) {
        let yielded = std::mem::replace(columns, before);
        if !has_block(body) {
            join_each(self.yielded.get_or_insert_with(|| yielded.clone()), &yielded);
        }
    }

    fn expression(&mut self, expression: &Expression, input: &[F]) -> F {
        self.value(&expression.arena, expression.root, input, input)
    }

    fn values(&mut self, arena: &Arena, ids: impl Iterator<Item = ExprId>, input: &[F]) -> Vec<F> {
        ids.map(|id| self.value(arena, id, input, &[])).collect()
    }

    fn value(&mut self, arena: &Arena, id: ExprId, input: &[F], output: &[F]) -> F {
        let names = Bindings { input, output, locals: &self.locals, variables: &self.variables };
        self.domain.expression(arena, id, &names)
    }
}

/// What the output of `node` has from its inputs, before the node's own work.
fn passed_on<F: Fact>(plan: &Plan, node: &Node, inputs: &[&Stream<F>]) -> Stream<F> {
    let mut output = Stream { columns: vec![F::default(); node.schema.fields.len()], ..Stream::default() };
    for (slot, column) in (0..).map(Slot).zip(&mut output.columns) {
        for (input, from) in copied_from(plan, node, slot) {
            column.join(&inputs[input].columns[from.index()]);
        }
    }
    // The further inputs of an envelope and of a sink give sections and keys, and have no say in the rows.
    let deciding =
        if matches!(node.kind, NodeKind::Envelope(_) | NodeKind::Sink(_)) { &inputs[..1] } else { inputs };
    for (&how, value) in deciding.iter().flat_map(|input| &input.influences) {
        output.influence(how, value);
    }
    if !matches!(node.kind, NodeKind::Aggregate(_)) {
        output.carried.extend(inputs[node.record_input_numbers()].iter().flat_map(|input| &input.carried));
    }
    output
}

fn join_each<F: Fact>(columns: &mut [F], others: &[F]) {
    columns.iter_mut().zip(others).for_each(|(column, other)| column.join(other));
}
