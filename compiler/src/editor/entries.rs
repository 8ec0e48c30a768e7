//! Walks a pipeline's YAML by its declarations, and on into the files that it names.

use crate::config::{Document, Key, Setting, Shape};
use crate::database::{self, Db, File, Job};
use crate::diagnostic::Owner;
use crate::nodes::NODE;
use crate::pipeline::{FILE, analyse};

/// A value, and where it stands.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub value: Setting<'a>,
    /// Its key, if it is in a map.
    pub name: Option<Setting<'a>>,
    /// The declaration of that key, or of the nearest one around it that has any.
    pub key: Option<&'static Key>,
    pub parent: Option<Setting<'a>>,
    /// The position of the node that it belongs to.
    pub node: Option<usize>,
    pub file: File,
    /// The file that it names.
    pub target: Option<File>,
}

pub fn walk(db: &dyn Db, job: Job, visit: &mut dyn FnMut(Entry<'_>)) {
    Walk { db, job, visit, nodes: 0 }.file(job.file(db), &FILE, None);
}

struct Walk<'w> {
    db: &'w dyn Db,
    job: Job,
    visit: &'w mut dyn FnMut(Entry<'_>),
    nodes: usize,
}

impl Walk<'_> {
    fn file(&mut self, file: File, shape: &'static Shape, node: Option<usize>) {
        let items = &database::tree(self.db, file).items;
        let document = match node {
            _ if items.is_empty() => return,
            None => Document::new(items, Owner::Pipeline, Some(&self.job.options(self.db).environment)),
            Some(_) => Document::new(items, Owner::File(file.path(self.db).into()), None),
        };
        self.entry(Entry {
            value: document.root(shape),
            name: None,
            key: None,
            parent: None,
            node,
            file,
            target: None,
        });
    }

    fn entry(&mut self, mut entry: Entry<'_>) {
        if matches!(entry.value.declared, Shape::Node) {
            entry.value = entry.value.read_as(&NODE);
            entry.node = entry.node.or(Some(self.nodes));
            self.nodes += usize::from(entry.file == self.job.file(self.db));
        }
        let value = entry.value;
        let target = self.target(entry);
        (self.visit)(Entry { target, ..entry });
        // Where a key takes either a value or a path, the file holds that value.
        if let (Some(file), Shape::Either(_)) = (target, value.declared) {
            self.file(file, value.declared, entry.node);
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

    fn target(&self, entry: Entry<'_>) -> Option<File> {
        let is_own = entry.file == self.job.file(self.db);
        let name = entry.value.raw_text().filter(|_| is_own && matches!(entry.value.shape(), Shape::Text))?;
        let report = &analyse(self.db, self.job).vertices.get(entry.node?)?.checked.as_ref()?.report;
        report.files.get(name).map(|path| self.db.file(path))
    }
}
