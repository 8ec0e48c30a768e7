//! The types that the compiler's passes share: what a node is checked against, what checking it gives, and the graph.

mod graph;
mod vertex;

pub use self::graph::{Graph, Link, VertexId};
pub use self::vertex::{Vertex, VertexKind};
