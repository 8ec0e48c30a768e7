//! `clinker preview --trace`: what each node does to one record.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use clinker_columns::batch::{Batch, Fields, RowOrigin, RowOrigins};
use clinker_columns::sync::lock;
use clinker_compiler::diagnostic::listed;
use clinker_engine::context::{Context, FailedRecord, Observer, TransformStep};
use clinker_engine::sandbox::Sandbox;
use clinker_plan::analysis::barriers::FailureGroup;
use clinker_plan::analysis::buffering::Buffering;
use clinker_plan::combine::Matching;
use clinker_plan::errors::Category;
use clinker_plan::expr::{Action, Statement, flatten};
use clinker_plan::{Name, Node, NodeId, NodeKind, Place, Plan, Schema, Value};
use clinker_semantics::text::escaped;

use crate::show::{relative, shown, shown_row};
use crate::{Program, Result, RunError, RunOptions};

impl Program {
    /// A `NODE: EVENT` line for all that happens to the record of `source` whose `$source.row` is `row`. `folder` is
    /// that of the pipeline, for the places in those lines.
    pub fn trace(&self, source: &str, row: u64, folder: &Path, options: RunOptions) -> Result<String> {
        let (plan, mut real_sources) = (&self.plan, self.all_sources());
        let id = self.node(source).filter(|id| real_sources.contains_key(id)).ok_or_else(|| {
            let names = listed(real_sources.keys().map(|&id| &plan.node(id).name));
            RunError::config(format!("there is no source `{source}`"))
                .code("E880")
                .help(format!("the sources are {names}"))
        })?;
        let (roots, needs_later_records) = nodes_to_run(plan, id);
        real_sources.insert(id, (!needs_later_records).then_some(row));
        let options = self.complete(options).with_storage()?;
        self.check_environment(&options)?;
        let tracer = Tracer { source, row, nodes: Mutex::default() };
        let sandbox = Sandbox { real_sources, roots, passes_over_failures: true, ..Sandbox::default() };
        sandbox.run(plan, &options, Some(&tracer))?;
        let lines = Story { plan, folder, seen: std::mem::take(&mut *lock(&tracer.nodes)) }.tell(id);
        if lines.is_empty() {
            let help = "records count from 1, across the source's files, and a header is none";
            return Err(RunError::config(format!("source `{source}` has no record {row}"))
                .code("E881")
                .help(help));
        }
        Ok(lines)
    }
}

/// Whether a record that reaches `node` on this input can be told among those that leave it.
fn follows(node: &Node, input: usize) -> bool {
    !matches!(node.kind, NodeKind::Aggregate(_) | NodeKind::Reshape(_) | NodeKind::Cull(_))
        && node.record_input_numbers().contains(&input)
}

/// The nodes that decide what becomes of a record of `source`, and whether later records of it have a say.
fn nodes_to_run(plan: &Plan, source: NodeId) -> (Vec<NodeId>, bool) {
    let fails_in_groups = FailureGroup::of(plan).is_some();
    let (mut downstream, mut followed) = (vec![false; plan.nodes.len()], Vec::new());
    let has_sections =
        matches!(&plan.node(source).kind, NodeKind::Source(own) if own.documents.used().next().is_some());
    let mut needs_later_records = fails_in_groups || has_sections;
    for (id, node) in plan.nodes() {
        let reached = || node.inputs.iter().enumerate().filter(|(_, from)| downstream[from.node.index()]);
        let is_followed = |(input, from): (usize, &clinker_plan::PortRef)| {
            (fails_in_groups || follows(node, input)) && followed.contains(&from.node)
        };
        if id == source || reached().any(is_followed) {
            let streams = matches!(node.kind, NodeKind::Sink(_) | NodeKind::Combine(_))
                || Buffering::of(plan, node).is_none();
            let has_other_way = reached().any(|edge| !is_followed(edge));
            needs_later_records |= !streams || has_other_way || !node.after.is_empty();
            followed.push(id);
        }
        downstream[id.index()] = id == source || reached().next().is_some();
    }
    (followed, needs_later_records)
}

/// Notes what the nodes do to one record, and to those that are made from it.
struct Tracer<'a> {
    source: &'a str,
    row: u64,
    /// By the node's name.
    nodes: Mutex<BTreeMap<Name, Seen>>,
}

/// What has been seen of one node.
#[derive(Default)]
struct Seen {
    /// Each record that has left it, with its port.
    sent: Vec<(u32, Fields)>,
    events: Vec<Event>,
}

enum Event {
    /// A transform has made the second record of the first.
    Made(Fields, Fields),
    Missed,
    Dropped(Place),
    Failed(Category),
    Written,
}

impl Tracer<'_> {
    fn is_traced(&self, context: &Context<'_>, origin: RowOrigin) -> bool {
        origin.row == self.row
            && context.source_of(origin).is_some()
            && context.source_name(origin) == self.source
    }

    fn rows<'a>(&'a self, context: &'a Context<'_>, origins: &'a RowOrigins) -> impl Iterator<Item = usize> {
        (0..origins.len()).filter(move |&row| self.is_traced(context, origins.get(row)))
    }

    fn note(&self, context: &Context<'_>, node: NodeId, origin: RowOrigin, event: Event) {
        if self.is_traced(context, origin) {
            lock(&self.nodes).entry(context.plan.node(node).name.clone()).or_default().events.push(event);
        }
    }
}

/// The visible columns of one row, and then the carried ones.
fn record(batch: &Batch, schema: &Schema, row: usize) -> Fields {
    let known = schema.visible().map(|(slot, field)| (field.name.clone(), batch.column(slot).value(row)));
    known.chain(batch.carried.fields(row)).collect()
}

impl Observer for Tracer<'_> {
    fn sent(&self, context: &Context<'_>, node: NodeId, port: usize, batch: &Batch) {
        let node = context.plan.node(node);
        for row in self.rows(context, &batch.origins) {
            lock(&self.nodes)
                .entry(node.name.clone())
                .or_default()
                .sent
                .push((port as u32, record(batch, &node.schema, row)));
        }
    }

    fn written(&self, context: &Context<'_>, node: NodeId, origins: &RowOrigins) {
        origins.iter().for_each(|origin| self.note(context, node, origin, Event::Written));
    }

    fn failed(&self, context: &Context<'_>, node: NodeId, record: FailedRecord<'_>) {
        self.note(context, node, record.origin, Event::Failed(record.category));
    }

    fn transformed(
        &self,
        context: &Context<'_>,
        id: NodeId,
        TransformStep { input, output, parents, dropped }: TransformStep<'_>,
    ) {
        let node = context.plan.node(id);
        for row in self.rows(context, &input.origins) {
            let note = |event| self.note(context, id, input.origins.get(row), event);
            dropped
                .iter()
                .filter(|(own, _)| *own as usize == row)
                .for_each(|&(_, place)| note(Event::Dropped(place)));
            for made in (0..parents.len()).filter(|&made| parents[made] as usize == row) {
                note(Event::Made(
                    record(input, context.plan.input_schema(node), row),
                    record(output, &node.schema, made),
                ));
            }
        }
    }

    fn missed(&self, context: &Context<'_>, node: NodeId, origin: RowOrigin) {
        self.note(context, node, origin, Event::Missed);
    }

    fn dropped(&self, context: &Context<'_>, node: NodeId, origin: RowOrigin, place: Place) {
        self.note(context, node, origin, Event::Dropped(place));
    }
}

/// Puts into words what a [`Tracer`] has seen.
struct Story<'a> {
    plan: &'a Plan,
    folder: &'a Path,
    seen: BTreeMap<Name, Seen>,
}

impl Story<'_> {
    fn tell(mut self, source: NodeId) -> String {
        let (plan, mut lines) = (self.plan, String::new());
        // By node: the records that it has passed on and that are still followed.
        let mut sent: Vec<Vec<(u32, Fields)>> = Vec::new();
        for (id, node) in plan.nodes() {
            let arrivals = node.inputs.iter().enumerate().filter_map(|(input, from)| {
                let (_, record) = sent[from.node.index()].iter().find(|(port, _)| *port == from.port)?;
                Some((follows(node, input), record))
            });
            let (followed, others): (Vec<_>, Vec<_>) = arrivals.partition(|&(is_followed, _)| is_followed);
            let seen = self.seen.remove(&node.name).filter(|_| id == source || !followed.is_empty());
            let mut events = match (&seen, followed.first()) {
                (None, None) => Vec::new(),
                (seen, arrived) => self.events(
                    node,
                    seen.as_ref().unwrap_or(&Seen::default()),
                    arrived.map_or(&[][..], |(_, record)| &record[..]),
                ),
            };
            events.extend(others.first().map(|_| "not followed".to_owned()));
            if !plan.is_sink_merge(id) {
                lines.extend(events.iter().map(|event| format!("{}: {event}\n", escaped(&node.name))));
            }
            sent.push(seen.unwrap_or_default().sent);
        }
        lines
    }

    /// The events of `node`, which the record has reached as `arrived`.
    fn events(&self, node: &Node, seen: &Seen, arrived: &[(Name, Value)]) -> Vec<String> {
        let known = node.schema.visible().count();
        let mut events = Vec::new();
        let (early, late): (Vec<_>, Vec<_>) =
            seen.events.iter().partition(|event| matches!(event, Event::Missed));
        events.extend(early.into_iter().flat_map(|event| self.describe(node, event)));
        for (port, record) in &seen.sent {
            events.extend(match &node.kind {
                NodeKind::Source(_) => vec![format!("read {}", shown_row(&record[..known]))],
                NodeKind::Route(route) => {
                    vec![format!("branch {}", escaped(&route.branches[*port as usize]))]
                }
                NodeKind::Transform(_) => Vec::new(),
                NodeKind::Combine(_) => {
                    // Its body must emit even the columns that it only copies from the driver, and those are no news.
                    let set = record[..known].iter().filter(|&field| !arrived.contains(field));
                    changes(&Vec::from_iter(set.map(|(name, _)| name)), arrived, record)
                }
                NodeKind::Unpivot(_) => changes(
                    &Vec::from_iter(record[known - 2..known].iter().map(|(name, _)| name)),
                    &[],
                    record,
                ),
                _ => changes(&[], arrived, record),
            });
        }
        events.extend(late.into_iter().flat_map(|event| self.describe(node, event)));
        if events.is_empty() { self.vanished(node) } else { events }
    }

    fn describe(&self, node: &Node, event: &Event) -> Vec<String> {
        match (event, &node.kind) {
            (Event::Made(before, after), NodeKind::Transform(transform)) => {
                changes(&emitted(&node.schema, &transform.program.statements), before, after)
            }
            (Event::Made(..), _) => Vec::new(),
            (Event::Missed, _) => vec!["no match".to_owned()],
            (Event::Dropped(place), _) => vec![self.dropped_at(*place)],
            (Event::Failed(category), _) => vec![format!("failed: {}", category.name())],
            (Event::Written, _) => vec!["written".to_owned()],
        }
    }

    /// The events of a node that has made nothing of the record, and has reported no reason.
    fn vanished(&self, node: &Node) -> Vec<String> {
        match &node.kind {
            NodeKind::Combine(combine) => {
                let missed = (combine.matching != Matching::Anti).then(|| "no match".to_owned());
                missed.into_iter().chain([self.dropped_at(combine.drop_place)]).collect()
            }
            NodeKind::Transform(transform) => {
                let mut statements = transform.program.statements.iter();
                let each = statements.find(|statement| matches!(statement.action, Action::Each { .. }));
                vec![self.dropped_at(each.map_or(node.place, |each| each.site.place))]
            }
            _ => vec![self.dropped_at(node.place)],
        }
    }

    fn dropped_at(&self, place: Place) -> String {
        let file = relative(&self.folder.join(&self.plan.files[place.file as usize]));
        format!("dropped at {}:{}", file.display(), place.line)
    }
}

/// The visible columns that `statements` emit, in the order in which they first do.
fn emitted<'s>(schema: &'s Schema, statements: &[Statement]) -> Vec<&'s Name> {
    let mut names = Vec::new();
    for action in flatten(statements) {
        if let Action::Emit(slot, _) = action
            && let field = schema.field(*slot)
            && !(field.hidden || names.contains(&&field.name))
        {
            names.push(&field.name);
        }
    }
    names
}

/// The events of a node that sets `columns`, and so makes `after` of `before`.
fn changes(columns: &[&Name], before: &[(Name, Value)], after: &[(Name, Value)]) -> Vec<String> {
    let value = |record: &[(Name, Value)], name: &Name| {
        record.iter().find(|(own, _)| own == name).map(|(_, value)| shown(value))
    };
    let set = |name: &&Name| {
        let was = value(before, name).map(|old| format!(" (was {old})")).unwrap_or_default();
        format!("set {} = {}{was}", escaped(name), value(after, name).unwrap_or_default())
    };
    if columns.is_empty() { vec!["unchanged".to_owned()] } else { columns.iter().map(set).collect() }
}
