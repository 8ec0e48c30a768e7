//! The contract between the compiler and the runtime: values, types, expressions, nodes, the file that stores
//! them, and pure [analyses](analysis) of a plan.
//!
//! A [`Plan`] is executable as it stands. Names are resolved to slots, and every combination that the
//! types below can hold has been checked, so the runtime validates nothing again.
//!
//! Plans are stored with bincode, which cannot decode `#[serde(tag)]`, `untagged`, `flatten` or
//! `skip_serializing_if`: none of these may appear here.

pub mod analysis;
pub mod assertions;
pub mod combine;
pub mod container;
pub mod convert;
pub mod database;
pub mod deferred;
pub mod dialect;
pub mod document;
pub mod errors;
pub mod exclusion;
pub mod expr;
pub mod folder;
pub mod generate;
pub mod hidden;
pub mod java_regex;
mod location;
pub mod message;
pub mod nesting;
pub mod node;
pub mod operators;
pub mod paths;
pub mod schema;
pub mod sink;
pub mod source;
pub mod suggest;
pub mod units;
pub mod value;

mod builtin;
mod type_set;
mod types;

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

pub use builtin::*;
pub use deferred::Deferred;
pub use location::Location;
pub use node::{Node, NodeId, NodeKind, PortRef};
pub use schema::{Field, Schema, Slot};
pub use type_set::TypeSet;
pub use types::{Digits, Interned, Type};
pub use value::{Map, Name, Value};

/// A checked pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// The names of the files compiled, which a [`Place`] points into. The first is the pipeline's.
    pub files: Vec<String>,
    /// BLAKE3 of the pipeline file as written.
    pub source_hash: [u8; 32],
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

/// How a run uses the machine. No setting changes its output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub memory_limit: u64,
    pub threads: Option<NonZeroUsize>,
    pub metrics_spool: Option<Deferred>,
    /// Whether paths must stay below their base folder, unless the run allows otherwise.
    pub confines_paths: bool,
}

/// A named value of a declared type: one of `$vars`, or one that a transform declares.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    pub name: Name,
    pub ty: Type,
    pub default: Value,
    /// Whether a run must set it. Only an entry of `pipeline.vars` with no `default` is.
    pub required: bool,
}

/// A line of one of [`Plan::files`], so that a failure at run time can point at what was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: u32,
    pub line: u32,
}

/// How much a line on standard error matters, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

impl Level {
    pub const ALL: [Self; 5] = [Self::Error, Self::Warn, Self::Info, Self::Debug, Self::Trace];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Info => "info",
            Self::Debug => "debug",
            Self::Trace => "trace",
        }
    }
}
