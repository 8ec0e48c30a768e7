//! What either front end makes of a whole file.

use clinker_plan::database::UnresolvedSource;
use clinker_plan::errors::ErrorHandling;
use clinker_plan::{Name, Node, Settings, Variable};

use super::{Graph, Report, VertexId};
use crate::diagnostic::Diagnostic;

#[derive(Default)]
pub struct Analysis {
    pub diagnostics: Vec<Diagnostic>,
    pub graph: Graph,
    /// The vertices in flow order.
    pub order: Vec<VertexId>,
    pub header: Option<Header>,
    /// The nodes of a SeaTunnel job, whose vertices need no further lowering.
    pub lowered: Vec<Node>,
    pub unlearned: Vec<Unlearned>,
    /// What the pipeline's own keys used.
    pub report: Report,
}

pub struct Header {
    pub name: String,
    pub settings: Settings,
    pub vars: Vec<Variable>,
    /// A source is named by its index in the graph.
    pub errors: ErrorHandling,
}

/// A database source whose columns only the database knows.
pub struct Unlearned {
    /// Its node's name, under which `Options::learned` takes the answer.
    pub name: Name,
    pub source: UnresolvedSource,
}
