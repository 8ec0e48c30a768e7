//! The effective pipeline: the tree that overlays have made of a base, and where each part of it was written.

use std::collections::BTreeMap;
use std::ops::Range;

use clinker_grammar::yaml::Item;
use clinker_plan::overlays::Overlays;
use serde::{Deserialize, Serialize};

use super::ScopedVariable;
use crate::db::{Db, File};
use crate::diagnostic::{Loc, Owner};

/// A pipeline with its overlays applied. The passes read `items` as if it were the pipeline's file.
#[derive(Default)]
pub struct Effective {
    /// The pipeline's tree, followed by the trees of `body_nodes`.
    pub items: Vec<Item>,
    /// One for each item.
    pub origins: Vec<Origin>,
    /// The first item of each node that stands in for one of a composition's body, by its name in a plan.
    pub body_nodes: BTreeMap<String, usize>,
    /// The lowest first.
    pub layers: Vec<Layer>,
    /// What a run must know.
    pub overlays: Overlays,
    /// The variables that no transform declares.
    pub new_variables: Vec<ScopedVariable>,
    pub trail: Trail,
}

/// The item of a file that an item of the effective tree is a copy of, or was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub file: File,
    pub item: u32,
}

impl Origin {
    /// The item, as a place that a diagnostic can point at.
    pub fn loc(self, db: &dyn Db) -> Loc {
        Loc::Item { owner: Owner::File(self.file.path(db).into()), item: self.item, inner: None }
    }
}

/// An overlay that applies.
#[derive(Clone, Debug)]
pub struct Layer {
    pub file: File,
    pub kind: LayerKind,
}

/// Why an overlay applies. A plan stores it, to be compiled again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LayerKind {
    Group { name: String, is_derived: bool },
    Manifest,
    TargetFile,
}

/// What the overlays did, for diagnostics, `channels resolve` and the editor.
#[derive(Default)]
pub struct Trail {
    pub edits: Vec<Edit>,
    /// The diagnostics of the pipeline's report that are about these overlays. Those before are about the workspace.
    pub diagnostics: Range<usize>,
    /// Whether an edit of the nodes, or a whole overlay, was left out because of a mistake.
    pub is_partial: bool,
    /// The scalars of the edits that were left out. A mistake about one of these names may follow from that.
    pub lost_names: Vec<String>,
    pub values: Vec<ChosenValue>,
    pub references: Vec<OverlayReference>,
}

/// An edit of the nodes that has been carried out.
pub struct Edit {
    pub at: Loc,
    /// The nodes and columns that it changes.
    pub names: Vec<String>,
}

/// A parameter, variable or resource that an overlay sets.
pub struct ChosenValue {
    /// As in `config graded.floor`.
    pub subject: String,
    /// As it is written.
    pub value: String,
    pub file: File,
    /// The files of the other entries for it.
    pub beaten: Vec<File>,
    pub is_fixed: bool,
}

/// A name in an overlay, and where the thing that it names is declared.
pub struct OverlayReference {
    pub at: Loc,
    pub target: Origin,
    /// The name, if it is that of a top-level node.
    pub node: Option<String>,
}
