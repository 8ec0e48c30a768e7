//! Tells sources and envelopes what the nodes after them want of their documents.

use std::collections::BTreeSet;

use clinker_plan::document::SharedSection;
use clinker_plan::expr::Action;
use clinker_plan::expr::Scope;
use clinker_plan::message::Standard;
use clinker_plan::sink::WriteFormat;
use clinker_plan::source::{Origin, ReadFormat};
use clinker_plan::{Name, Node, NodeId, NodeKind, PortRef, Slot};

use crate::model::{Graph, Need};

/// What is wanted of the records that leave a node.
#[derive(Clone, Default)]
struct Wanted {
    sections: BTreeSet<Name>,
    /// The sections that a message sink writes as its headers.
    echoed: BTreeSet<Name>,
    written_as: Vec<Standard>,
}

/// Marks the sections that some node reads. `ids` has the plan's node for each vertex.
pub fn mark_used(nodes: &mut [Node], graph: &Graph, ids: &[NodeId]) {
    let mut reads: Vec<Vec<&Name>> = vec![Vec::new(); nodes.len()];
    for (vertex, report) in graph.reports() {
        for (need, _) in &report.needs {
            if let Need::Section(name) = need {
                reads[ids[vertex.index()].index()].push(name);
            }
        }
    }
    let mut all = vec![Wanted::default(); nodes.len()];
    for index in (0..nodes.len()).rev() {
        let (earlier, [node, ..]) = nodes.split_at_mut(index) else { unreachable!("the index is a node's") };
        let mut wanted = std::mem::take(&mut all[index]);
        match &mut node.kind {
            NodeKind::Source(source) => {
                source
                    .documents
                    .sections
                    .iter_mut()
                    .for_each(|own| own.used = wanted.sections.contains(&own.name));
                if let Origin::Bytes { format: ReadFormat::Message(reading), .. } = &mut source.origin {
                    reading.copied = wanted.written_as.contains(&reading.standard);
                }
            }
            NodeKind::Envelope(envelope) => {
                for names in [&mut wanted.sections, &mut wanted.echoed] {
                    names.retain(|name| envelope.made().all(|made| made != name));
                }
                let shared =
                    |name: &Name| SharedSection { name: name.clone(), echoed: wanted.echoed.contains(name) };
                envelope.shared = wanted.sections.iter().filter(|_| envelope.concat).map(shared).collect();
                if let [body, header] = node.inputs[..] {
                    envelope.overwrites = emitted_on_branch(earlier, header, body);
                }
            }
            NodeKind::Sink(sink) if let Some(WriteFormat::Message(format)) = sink.format() => {
                wanted.written_as.push(format.wrapping.standard());
                wanted.echoed.extend(format.wrapping.echoed().into_iter().flatten().cloned());
            }
            _ => {}
        }
        wanted.sections.extend(reads[index].iter().copied().cloned());
        node.inputs.iter().for_each(|input| all[input.node.index()].add(&wanted));
    }
}

impl Wanted {
    fn add(&mut self, other: &Self) {
        self.sections.extend(other.sections.iter().cloned());
        self.echoed.extend(other.echoed.iter().cloned());
        for standard in &other.written_as {
            self.written_as.extend((!self.written_as.contains(standard)).then_some(standard));
        }
    }
}

/// The columns of `header` that a transform emitted after its records parted from those of `body`.
fn emitted_on_branch(nodes: &[Node], header: PortRef, body: PortRef) -> Vec<(Name, Slot)> {
    let (own, common) = (leading_to(nodes, header), leading_to(nodes, body));
    let mut names = BTreeSet::new();
    for node in own.difference(&common).map(|id| &nodes[id.index()]) {
        let NodeKind::Transform(transform) = &node.kind else { continue };
        let mut statements: Vec<_> = transform.program.statements.iter().collect();
        while let Some(statement) = statements.pop() {
            match &statement.action {
                Action::Emit(slot, _) => _ = names.insert(&node.schema.field(*slot).name),
                Action::Each { body, .. } => statements.extend(body),
                _ => {}
            }
        }
    }
    let columns =
        nodes[header.node.index()].schema.visible().filter(|(_, field)| names.contains(&field.name));
    columns.map(|(slot, field)| (field.name.clone(), slot)).collect()
}

/// The node of `port`, and all whose records reach it.
fn leading_to(nodes: &[Node], port: PortRef) -> BTreeSet<NodeId> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![port]);
    while let Some(port) = pending.pop() {
        if found.insert(port.node) {
            pending.extend(nodes[port.node.index()].record_inputs());
        }
    }
    found
}

/// Has the sources note where each message starts, if a transform has a `document` variable.
pub fn mark_messages(nodes: &mut [Node]) {
    let declares_one = |node: &Node| {
        matches!(&node.kind, NodeKind::Transform(transform)
            if transform.declares.iter().any(|(scope, _)| *scope == Scope::Document))
    };
    let is_needed = nodes.iter().any(declares_one);
    for node in nodes {
        if let NodeKind::Source(source) = &mut node.kind {
            source.documents.marks_messages = is_needed;
        }
    }
}
