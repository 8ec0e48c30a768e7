//! What a change to a pipeline means for those who read its outputs and supply its inputs. No data is read.
//!
//! `flow` and `expressions` follow each column, and each choice of rows, back to a tree over input fields (`terms`).
//! `outputs` and `inputs` compare the sinks and the sources that the two sides have, and `report` prints the result.

mod expressions;
mod flow;
mod inputs;
mod outputs;
pub mod report;
mod side;
mod terms;

use std::collections::BTreeSet;
use std::convert::Infallible;

use clinker_plan::{Deferred, Node, NodeId, NodeKind, Plan};

use self::expressions::Records;
pub use self::side::{Side, Whereabouts};
use self::terms::{TermId, Terms};

/// One difference between two versions of a pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub pipeline: String,
    pub class: Class,
    /// As the report names it, such as `column_removed`.
    pub kind: &'static str,
    /// The sink or the source.
    pub target: String,
    pub column: Option<String>,
    /// The old and the new name, type or path.
    pub values: Option<(String, String)>,
    /// For a change of logic, what differs furthest upstream.
    pub cause: Option<Whereabouts>,
}

/// What a change asks of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A reader or a supplier may have to change too.
    Breaking,
    /// The output keeps its shape, but may have other values or rows.
    Logic,
    Compatible,
}

/// The changes from `old` to `new`. A side that is `None` has no nodes.
pub fn diff(old: Option<&Side>, new: Option<&Side>) -> Vec<Change> {
    let sources = pairs(old, new, |plan, node| {
        if let NodeKind::Source(source) = &node.kind { Some(inputs::place(plan, source)) } else { None }
    });
    let sinks = pairs(old, new, |plan, node| {
        if let NodeKind::Sink(sink) = &node.kind { Some(outputs::place(plan, sink)) } else { None }
    });
    let pipeline = new.or(old).map_or("", |side| &side.plan.name);
    let mut changes = Changes { pipeline, target: String::new(), all: Vec::new() };
    for &(before, after) in &sources {
        changes.aim_at(before, after);
        let [before, after] = [old.zip(before), new.zip(after)].map(|found| {
            let (side, (_, node)) = found?;
            if let NodeKind::Source(source) = &node.kind { Some((&side.plan, &**source)) } else { None }
        });
        inputs::compare(before, after, &mut changes);
    }
    let mut terms = Terms::default();
    let versions = old.zip(new).map(|(old, new)| {
        // A source is known by the number of its pair.
        let mut version = |side, pick: fn(&Pair<'_>) -> Option<NodeId>| {
            let numbers = sources.iter().enumerate().filter_map(|(number, pair)| Some((pick(pair)?, number)));
            Version::new(side, numbers.collect(), &mut terms)
        };
        (version(old, |pair| Some(pair.0?.0)), version(new, |pair| Some(pair.1?.0)))
    });
    for (before, after) in sinks {
        changes.aim_at(before, after);
        match (before.zip(after), &versions) {
            (Some(((before, _), (after, _))), Some((old, new))) => {
                outputs::compare((old, before), (new, after), &mut terms, &mut changes)
            }
            _ if after.is_some() => changes.add(Class::Compatible, "output_added", None),
            _ => changes.add(Class::Breaking, "output_removed", None),
        }
    }
    changes.all
}

/// A node of the old side and its partner of the new. At least one is there.
type Pair<'p> = (Option<(NodeId, &'p Node)>, Option<(NodeId, &'p Node)>);

/// Pairs the nodes that have a `place`: by name, and those that are left by that place, unless it is empty.
fn pairs<'p>(
    old: Option<&'p Side>,
    new: Option<&'p Side>,
    place: fn(&Plan, &Node) -> Option<String>,
) -> Vec<Pair<'p>> {
    let nodes = |side: Option<&'p Side>| {
        side.into_iter().flat_map(move |side| {
            side.plan.nodes().filter(move |(_, node)| place(&side.plan, node).is_some())
        })
    };
    let (mut pairs, mut left): (Vec<Pair<'p>>, Vec<_>) =
        (nodes(old).map(|node| (Some(node), None)).collect(), nodes(new).collect());
    let keys: [fn(&Plan, &Node) -> Option<String>; 2] = [|_, node| Some(node.name.to_string()), place];
    for key in keys {
        let key = |side: Option<&Side>, node: &Node| key(&side?.plan, node);
        for (before, after) in pairs.iter_mut().filter(|(_, after)| after.is_none()) {
            let wanted = before.and_then(|(_, node)| key(old, node)).filter(|key| !key.is_empty());
            *after = left.iter().position(|(_, node)| key(new, node) == wanted).map(|at| left.remove(at));
        }
    }
    pairs.extend(left.into_iter().map(|node| (None, Some(node))));
    pairs
}

/// A path or a table's name, with each `{vars.NAME}` that has a default filled in.
fn with_defaults(plan: &Plan, place: &Deferred) -> String {
    let Ok(filled) = place.bind(|name| {
        let variable = plan.vars.iter().find(|variable| *variable.name == *name && !variable.required);
        Ok::<_, Infallible>(variable.map(|variable| variable.default.to_string()))
    });
    filled.to_string()
}

/// One side, and the records on each of its ports.
struct Version<'s> {
    side: &'s Side,
    /// The number that both sides have for each source.
    sources: foldhash::HashMap<NodeId, usize>,
    ports: Vec<Vec<Records>>,
    /// The statements that an output depends on.
    used: BTreeSet<TermId>,
}

impl<'s> Version<'s> {
    fn new(side: &'s Side, sources: foldhash::HashMap<NodeId, usize>, terms: &mut Terms) -> Self {
        let ports = flow::ports(&side.plan, terms, &|source| sources[&source]);
        let mut version = Self { side, ports, sources, used: BTreeSet::new() };
        version.used = outputs::used(&version, terms);
        version
    }
}

/// The changes so far, and the sink or source that the next ones are about.
struct Changes<'p> {
    pipeline: &'p str,
    target: String,
    all: Vec<Change>,
}

impl Changes<'_> {
    fn aim_at(&mut self, before: Option<(NodeId, &Node)>, after: Option<(NodeId, &Node)>) {
        self.target = after.or(before).map(|(_, node)| node.name.to_string()).unwrap_or_default();
    }

    fn add(&mut self, class: Class, kind: &'static str, column: Option<&str>) {
        let (pipeline, target, column) =
            (self.pipeline.to_owned(), self.target.clone(), column.map(str::to_owned));
        self.all.push(Change { pipeline, class, kind, target, column, values: None, cause: None });
    }

    /// Adds a breaking change from one value to another.
    fn add_values(&mut self, kind: &'static str, column: Option<&str>, old: &str, new: &str) {
        self.add(Class::Breaking, kind, column);
        self.all.last_mut().expect("one was added").values = Some((old.to_owned(), new.to_owned()));
    }

    fn add_logic(&mut self, kind: &'static str, column: Option<&str>, cause: Option<Whereabouts>) {
        self.add(Class::Logic, kind, column);
        self.all.last_mut().expect("one was added").cause = cause;
    }
}
