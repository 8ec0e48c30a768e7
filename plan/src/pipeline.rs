//! A whole plan.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::incremental::StateSettings;
use crate::overlays::Overlays;
use crate::{Deferred, Node, NodeId, Place, Schema, Variable, errors};

/// A checked pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// The names of the files compiled, which a [`Place`] points into. The first is the pipeline's.
    pub files: Vec<String>,
    /// BLAKE3 of the pipeline file as written, followed by each of its overlays.
    pub source_hash: [u8; 32],
    pub overlays: Overlays,
    pub settings: Settings,
    /// `$vars`, which the command line may replace.
    pub vars: Vec<Variable>,
    pub errors: errors::ErrorHandling,
    /// In flow order: a node follows its inputs, and ties keep the order of declaration.
    pub nodes: Vec<Node>,
}

impl Plan {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + Clone {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u32), node))
    }

    /// The columns of the records that reach the first input of `node`.
    pub fn input_schema(&self, node: &Node) -> &Schema {
        &self.node(node.inputs[0].node).schema
    }

    /// `file:line`, for a message.
    pub fn locate(&self, place: Place) -> String {
        format!("{}:{}", self.files[place.file as usize], place.line)
    }
}

/// How a run uses the machine, and where it keeps what is not its output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub memory_limit: u64,
    pub threads: Option<NonZeroUsize>,
    pub metrics_spool: Option<Deferred>,
    /// Present if a source is incremental.
    pub state: Option<StateSettings>,
    /// Whether paths must stay below their base folder, unless the run allows otherwise.
    pub confines_paths: bool,
}
