//! Walks a pipeline's YAML by its declarations, and on into the files that it names.

use foldhash::{HashMap, HashSet};

use crate::config::{Document, Key, Setting, Shape};
use crate::db::{self, Db, File, Unit};
use crate::diagnostic::Owner;
use crate::driver::{analyse, tree_in};
use crate::model::{Origin, VertexId};
use crate::nodes::{NODE, call};
use crate::overlay::keys::{EDITS, SET, SUBJECT, shapes_of_field};
use crate::overlay::{FileKind, is_named_as_overlay};
use crate::pipeline::FILE;
use crate::{composition, seatunnel};

/// A value, and where it stands.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub value: Setting<'a>,
    /// Its key, if it is in a map.
    pub name: Option<Setting<'a>>,
    /// The declaration of that key, or of the nearest one around it that has any.
    pub key: Option<&'static Key>,
    pub parent: Option<Setting<'a>>,
    /// The node that it belongs to.
    pub node: Option<VertexId>,
    /// The call whose file it is in.
    pub call: Option<VertexId>,
    pub file: File,
    /// The file that it names.
    pub target: Option<File>,
}

/// Visits the configuration values of a pipeline or job, of the compositions that it calls, and of its overlays. The
/// file `viewed` may be a further overlay, which a mistake keeps from applying.
pub fn walk(db: &dyn Db, unit: Unit, viewed: Option<File>, visit: &mut dyn FnMut(Entry<'_>)) {
    let (graph, own) = (&analyse(db, unit).graph, unit.file(db));
    let nodes = graph.vertices().filter(|(_, vertex)| !vertex.kind.is_port());
    let nodes =
        nodes.map(|(node, vertex)| ((vertex.call, graph.origin(db, unit, &vertex.owner, vertex.item)), node));
    let mut walk = Walk { db, unit, visit, nodes: nodes.collect(), compositions: HashSet::default() };
    let mut overlays =
        Vec::from_iter(graph.layers().iter().map(|layer| (layer.file, FileKind::of_layer(layer))));
    let further = match unit.options(db).is_overlay {
        true => viewed.or(Some(own)),
        false => viewed
            .filter(|&file| unit.plain(db).is_some() && file != own && is_named_as_overlay(file.path(db))),
    };
    if let Some(file) = further.filter(|file| overlays.iter().all(|(known, _)| known != file)) {
        overlays.push((file, FileKind::of_path(file.path(db))));
    }
    if !unit.options(db).is_overlay {
        walk.file(own, if db::is_seatunnel(db, unit) { &seatunnel::JOB } else { &FILE }, None, None);
    }
    overlays.into_iter().for_each(|(file, kind)| walk.file(file, kind.shape(), None, None));
}

struct Walk<'w> {
    db: &'w dyn Db,
    unit: Unit,
    visit: &'w mut dyn FnMut(Entry<'_>),
    /// The nodes, by the call whose body they are in and where they are written.
    nodes: HashMap<(Option<VertexId>, Origin), VertexId>,
    /// The composition files already walked. Each is walked as its first call sees it.
    compositions: HashSet<File>,
}

impl Walk<'_> {
    fn file(&mut self, file: File, shape: &'static Shape, node: Option<VertexId>, call: Option<VertexId>) {
        let items = &tree_in(self.db, self.unit, file).items;
        let document = match node.or(call) {
            _ if db::is_seatunnel(self.db, self.unit) => seatunnel::job_tree(self.db, self.unit).document(),
            _ if items.is_empty() => return,
            inner => {
                let environment = inner.is_none().then(|| &self.unit.options(self.db).environment);
                Document::new(items, Owner::File(file.path(self.db).into()), environment)
            }
        };
        self.entry(Entry {
            value: document.root(shape),
            name: None,
            key: None,
            parent: None,
            node,
            call,
            file,
            target: None,
        });
    }

    fn entry(&mut self, mut entry: Entry<'_>) {
        let is_node = matches!(entry.value.declared, Shape::Node);
        if is_node {
            entry.value = entry.value.read_as(&NODE);
        }
        let is_operation = entry.key == Some(&EDITS::overrides) && entry.value.is_map();
        if is_node
            || is_operation
            || (entry.value.is_in_job() && matches!(entry.value.declared, Shape::Tagged(_)))
        {
            let origin = Origin { file: entry.file, item: entry.value.index() as u32 };
            entry.node = self.nodes.get(&(entry.call, origin)).copied();
        }
        if entry.key == Some(&SET::value) {
            entry = self.value_of_set(entry).unwrap_or(entry);
        }
        let value = entry.value;
        let target = self.target(entry);
        (self.visit)(Entry { target, ..entry });
        match (target, value.declared) {
            // Where a key takes either a value or a path, the file holds that value.
            (Some(file), Shape::Either(_)) => self.file(file, value.declared, entry.node, entry.call),
            (Some(file), _) if is_use(entry) && self.compositions.insert(file) => {
                self.file(file, &composition::FILE, None, entry.node)
            }
            _ => {}
        }
        let inner = Entry { parent: Some(value), name: None, ..entry };
        value.items().for_each(|item| self.entry(Entry { value: item, ..inner }));
        for (name, held) in value.pairs() {
            let inner = Entry { name: Some(name), value: held, ..inner };
            match value.keys().find(|key| name.raw_text() == Some(key.name)) {
                Some(key) => self.entry(Entry { key: Some(key), value: held.read_as(&key.shape), ..inner }),
                None if matches!(value.shape(), Shape::Map(_)) => self.entry(inner),
                None => (self.visit)(Entry { key: None, ..inner }),
            }
        }
    }

    /// If `entry` is the `value` of a `set`, it as the key of a node that it sets.
    fn value_of_set<'e>(&self, entry: Entry<'e>) -> Option<Entry<'e>> {
        let (op, graph) =
            (entry.parent.filter(|op| op.variant() == Some("set"))?, &analyse(self.db, self.unit).graph);
        let node = graph
            .ids()
            .find(|&id| graph[id].call.is_none() && op.get(SUBJECT).text() == Some(&graph[id].name));
        let shapes = shapes_of_field(op.get(SET::field).text()?, node.map(|id| graph[id].kind.name()));
        Some(Entry { value: entry.value.read_as(shapes.first()?), node, ..entry })
    }

    fn target(&self, entry: Entry<'_>) -> Option<File> {
        let name = entry.value.raw_text().filter(|_| matches!(entry.value.shape(), Shape::Text))?;
        let vertex = &analyse(self.db, self.unit).graph[entry.node?];
        if is_use(entry) {
            return vertex.uses;
        }
        let files = &vertex.report()?.files;
        files.get(name).filter(|_| entry.file == self.unit.file(self.db)).map(|path| self.db.file(path))
    }
}

fn is_use(entry: Entry<'_>) -> bool {
    entry.key.is_some_and(|key| *key == call::NODE_KEYS::use_)
}
