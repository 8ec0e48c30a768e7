//! What either front end makes of a whole file.

use std::collections::BTreeMap;

use clinker_plan::database::UnresolvedSource;
use clinker_plan::errors::ErrorHandling;
use clinker_plan::{Name, Node, Plan, Settings, Variable};

use super::{Globals, Graph, Report, VertexId};
use crate::diagnostic::Diagnostic;

/// The checked graph of a unit, and its diagnostics.
#[derive(Default)]
pub struct Analysis {
    pub diagnostics: Vec<Diagnostic>,
    pub graph: Graph,
    /// The vertices in flow order.
    pub order: Vec<VertexId>,
    /// What the nodes of each body were checked against, by the body's prefix. The pipeline's own have none.
    pub scopes: BTreeMap<String, Globals>,
    pub header: Option<PlanSettings>,
    /// The nodes of a SeaTunnel job, whose vertices need no further lowering.
    pub lowered: Vec<Node>,
    pub needing_schema: Vec<SourceNeedingSchema>,
    pub unseen_files: Vec<UnseenFiles>,
    /// What was found outside any node.
    pub report: Report,
}

/// The settings of a plan that belong to no node.
pub struct PlanSettings {
    pub name: String,
    pub settings: Settings,
    pub vars: Vec<Variable>,
    /// Here a source's id is its index in the graph, and not yet its id in the plan.
    pub errors: ErrorHandling,
}

/// A database source whose columns only the database knows.
pub struct SourceNeedingSchema {
    /// Its node's name, under which `Options::learned` takes the answer.
    pub name: Name,
    pub source: UnresolvedSource,
}

/// A job's file source that could learn columns from a file which the compiler cannot see.
pub struct UnseenFiles {
    /// Its node's name, under which `Options::first_files` takes the answer.
    pub name: Name,
    /// Its one node is a source that finds the same files, and has no columns.
    pub plan: Plan,
    /// Whether the first file's own columns are wanted, besides its folders.
    pub needs_columns: bool,
}
