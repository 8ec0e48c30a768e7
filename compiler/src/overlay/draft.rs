//! A pipeline while overlays edit it.

use std::collections::BTreeMap;

use clinker_grammar::Span;
use clinker_grammar::yaml::Item;

use super::file::holds;
use super::fragment::{Environment, Fragment};
use crate::config::{Document, Key, Setting, validate};
use crate::db::{self, Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::model::{Edit, Effective, Origin, OverlayReference, Report, VertexKind};
use crate::nodes::{self, COMMON, NODE};
use crate::pipeline::{FILE, ROOT};

/// The parts of the effective pipeline so far.
pub struct Draft<'a, 'r> {
    pub db: &'a dyn Db,
    pub unit: Unit,
    pub environment: &'a Environment,
    /// The pipeline's file without its nodes.
    pub head: Fragment<'a>,
    /// Where the file has the key `nodes`, if that holds a list.
    nodes_key: Option<Origin>,
    pub nodes: Vec<Node<'a>>,
    /// The edited nodes of bodies, by their names in a plan.
    pub body_nodes: BTreeMap<String, Fragment<'a>>,
    /// The names of the nodes that a mistake has kept from being added.
    pub lost_nodes: Vec<String>,
    /// All of the result but its tree.
    pub effective: Effective,
    pub report: &'r mut Report,
    /// Where the overlays have a wrong key or shape.
    unsound: Vec<Loc>,
}

/// A top-level node.
pub struct Node<'a> {
    pub name: String,
    pub kind: VertexKind,
    pub tree: Fragment<'a>,
}

/// Why an edit is left out. It has no diagnostic if the cause is reported elsewhere.
#[derive(Default)]
pub struct Failure(Option<Box<Diagnostic<Loc>>>);

pub type Attempt<T = ()> = Result<T, Failure>;

impl From<Diagnostic<Loc>> for Failure {
    fn from(diagnostic: Diagnostic<Loc>) -> Self {
        Self(Some(diagnostic.into()))
    }
}

/// `value`, which is missing only after a mistake that is reported elsewhere.
pub fn known<T>(value: Option<T>) -> Attempt<T> {
    value.ok_or_else(Failure::default)
}

impl<'a, 'r> Draft<'a, 'r> {
    /// The base of `unit`, whose tree is not empty. `report` has the mistakes in the overlays' keys.
    pub fn new(db: &'a dyn Db, unit: Unit, report: &'r mut Report) -> Self {
        let (file, environment) = (unit.file(db), &unit.options(db).environment);
        let document = Document::new(&db::tree(db, file).items, Owner::Pipeline, Some(environment));
        let (root, copy) = (document.root(&FILE), |setting| Fragment::copy(setting, file, Some(environment)));
        let list = Some(root.get(ROOT::nodes)).filter(|list| list.is_list());
        let head = list.map_or_else(
            || copy(root),
            |list| {
                let mut head = Fragment::map(Origin { file, item: 0 }, environment);
                let others = root.pairs().filter(|(_, value)| value.index() != list.index());
                others.flat_map(|(key, value)| [key, value]).for_each(|part| _ = head.push(0, copy(part)));
                head
            },
        );
        let errors = report.diagnostics.iter().filter(|found| found.is_error());
        let mut draft = Self {
            db,
            unit,
            environment,
            head,
            nodes_key: list.map(|list| Origin { file, item: list.index() as u32 - 1 }),
            nodes: Vec::new(),
            body_nodes: BTreeMap::new(),
            lost_nodes: Vec::new(),
            effective: Effective::default(),
            unsound: errors.map(|found| found.labels[0].at.clone()).collect(),
            report,
        };
        draft.nodes = list.into_iter().flat_map(Setting::items).map(|node| draft.node(copy(node))).collect();
        draft
    }

    /// Whether the base has a list of nodes.
    pub fn is_editable(&self) -> bool {
        self.nodes_key.is_some()
    }

    /// Lays the parts out as one tree.
    pub fn finish(self) -> Effective {
        let Self { mut head, mut effective, .. } = self;
        if let Some(key) = self.nodes_key {
            let mut list = Fragment::list(Origin { item: key.item + 1, ..key }, self.environment);
            for Node { tree, .. } in self.nodes {
                list.items.extend(tree.items);
                list.origins.extend(tree.origins);
            }
            list.items[0] = Item::List(list.items.len() as u32 - 1);
            head.put(0, Fragment::text(ROOT::nodes.name, key), list);
        }
        (effective.items, effective.origins) = (head.items, head.origins);
        for (name, tree) in self.body_nodes {
            effective.body_nodes.insert(name, effective.items.len());
            effective.items.extend(tree.items);
            effective.origins.extend(tree.origins);
        }
        effective
    }

    /// Reads the name and the kind of the node `tree`.
    pub fn node(&mut self, tree: Fragment<'a>) -> Node<'a> {
        if tree.items.iter().any(|item| matches!(item, Item::Scalar(scalar) if scalar.text.contains("${"))) {
            // Even if the node is deleted, a plan's sources need the variables that edits have read.
            let document = tree.document();
            let node = document.root(&NODE);
            let schema = nodes::config(node).get(nodes::source::KEYS::schema);
            let read = nodes::references(node).chain([node.get(COMMON::name), node.tag(), schema]);
            read.filter_map(Setting::given).for_each(|setting| self.note_variables(setting));
        }
        let name = tree.text_of(0, COMMON::name.name).unwrap_or_default().into_owned();
        Node { name, kind: VertexKind::of_type(tree.text_of(0, "type").as_deref()), tree }
    }

    fn note_variables(&mut self, setting: Setting<'_>) {
        let mut found = Report::default();
        validate(setting, "", &mut found);
        self.report.variables.extend(found.variables);
    }

    /// A copy of `setting`, which an overlay has.
    pub fn copy(&self, setting: Setting<'_>) -> Fragment<'a> {
        Fragment::copy(setting, self.origin(setting).file, Some(self.environment))
    }

    /// A copy of `setting`, which a composition or a schema file has.
    pub fn copy_verbatim(&self, setting: Setting<'_>) -> Fragment<'a> {
        Fragment::copy(setting, self.origin(setting).file, None)
    }

    /// Where `setting`, which is in a file, is written.
    pub fn origin(&self, setting: Setting<'_>) -> Origin {
        let file = if let Owner::File(path) = &setting.document().owner {
            self.db.file(path)
        } else {
            self.unit.file(self.db)
        };
        Origin { file, item: setting.index() as u32 }
    }

    /// An empty map that is made for `setting`.
    pub fn map(&self, setting: Setting<'_>) -> Fragment<'a> {
        Fragment::map(self.origin(setting), self.environment)
    }

    /// An empty list that is made for `setting`.
    pub fn list(&self, setting: Setting<'_>) -> Fragment<'a> {
        Fragment::list(self.origin(setting), self.environment)
    }

    /// Fails if `setting` holds a wrong key or shape.
    pub fn require_sound(&self, setting: Setting<'_>) -> Attempt {
        known((!self.unsound.iter().any(|at| holds(setting, at))).then_some(()))
    }

    /// Gives the map `map` of `tree` the entries of `changes`, but for those of the keys `except`.
    pub fn merge(&self, tree: &mut Fragment<'a>, map: usize, changes: Setting<'_>, except: &[Key]) {
        for (key, value) in
            changes.pairs().filter(|(key, _)| except.iter().all(|own| key.raw_text() != Some(own.name)))
        {
            tree.put(map, self.copy(key), self.copy(value));
        }
    }

    /// Notes an edit that has been made `at` a place, and the nodes or columns that it changes.
    pub fn note_edit(&mut self, at: Loc, names: impl IntoIterator<Item = impl Into<String>>) {
        self.effective.trail.edits.push(Edit { at, names: names.into_iter().map(Into::into).collect() });
    }

    /// Notes that the place `at` names what is declared at `target`.
    pub fn note_reference(&mut self, at: Loc, target: Origin) {
        self.effective.trail.references.push(OverlayReference { at, target, node: None });
    }

    /// Reports the failure of the edit that `parts` make up, if it has failed.
    pub fn settle<T>(&mut self, parts: &[Setting<'_>], attempt: Attempt<T>) -> Option<T> {
        attempt.map_err(|failure| self.give_up(parts, failure)).ok()
    }

    fn give_up(&mut self, parts: &[Setting<'_>], Failure(diagnostic): Failure) {
        self.report.diagnostics.extend(diagnostic.map(|diagnostic| *diagnostic));
        let trail = &mut self.effective.trail;
        trail.is_partial = true;
        for item in parts.iter().filter(|part| part.is_written()).flat_map(|part| part.own_items()) {
            if let Item::Scalar(scalar) = item {
                trail.lost_names.push(scalar.text.to_string());
            }
        }
    }

    /// The position of the node `name`, with which the text of `setting` starts.
    pub fn find(&mut self, setting: Setting<'_>, name: &str) -> Option<usize> {
        let index = self.nodes.iter().position(|node| node.name == name)?;
        let (at, target) = (setting.loc().within(Span::new(0, name.len())), self.nodes[index].name_origin());
        self.effective.trail.references.push(OverlayReference { at, target, node: Some(name.to_owned()) });
        Some(index)
    }

    /// Like [`find`](Self::find), for an operation that cannot do without the node.
    pub fn require(&mut self, setting: Setting<'_>, name: &str) -> Attempt<usize> {
        match self.find(setting, name) {
            Some(index) => Ok(index),
            None if self.lost_nodes.iter().any(|lost| lost == name) => Err(Failure::default()),
            None => {
                let at = setting.loc().within(Span::new(0, name.len()));
                let diagnostic = Diagnostic::new(Code::E114, at, format!("there is no node `{name}`"))
                    .here("no such node");
                Err(diagnostic
                    .choices(name, "the nodes are", self.nodes.iter().map(|node| &*node.name))
                    .into())
            }
        }
    }
}

impl Node<'_> {
    /// Where its name is written.
    pub fn name_origin(&self) -> Origin {
        self.tree.origins[self.tree.get(0, COMMON::name.name).unwrap_or(0)]
    }

    /// How a message names it.
    pub fn title(&self) -> String {
        format!("{} `{}`", self.kind.name(), self.name)
    }
}
