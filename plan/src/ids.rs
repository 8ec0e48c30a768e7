//! How one part of a plan refers to another, or to the text that it came from.

use serde::{Deserialize, Serialize};

/// A position in [`crate::Plan::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An output of a node. A node with one output has only port 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PortRef {
    pub node: NodeId,
    pub port: u32,
}

/// A line of one of [`Plan::files`](crate::Plan::files), so that a failure at run time can point at what was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: u32,
    pub line: u32,
}
