//! The names that are in scope for every node of a pipeline, or of one call's body.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_plan::expr::Scope;
use clinker_plan::{Deferred, Name, Value, Variable};

use crate::db::portable;

/// What every node is checked against. It changes only with the edits that bear on all nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Globals {
    pub vars: Vec<Variable>,
    /// The variables that transforms declare.
    pub declared: Vec<ScopedVariable>,
    /// Each name that a node can read, and the name in a plan of the node whose records it gives.
    pub node_names: BTreeMap<Name, Name>,
    /// The path of each source that reads one file, by its name in a plan. It is not in the source's stream, so that
    /// the nodes between it and a sink do not depend on it.
    pub source_paths: BTreeMap<Name, Deferred>,
    pub date_formats: Vec<String>,
    /// Where CXL modules are.
    pub rules_root: PathBuf,
    /// The id of the channel that the pipeline is compiled for.
    pub channel: Option<String>,
    /// Set for the nodes of a composition's body.
    pub body: Option<Body>,
}

/// [`Globals`], interned so that a node's query can be keyed by them cheaply.
#[salsa::interned(debug)]
pub struct GlobalsId<'db> {
    #[returns(ref)]
    pub get: Globals,
}

impl Globals {
    /// What comes before a name of this scope in a plan.
    pub fn prefix(&self) -> &str {
        self.body.as_ref().map_or("", |body| &body.prefix)
    }

    /// What a hidden column holds for a record that has not been given a value.
    pub fn hidden_default(&self, column: &str) -> Value {
        let is_it = |declared: &&ScopedVariable| declared.column().as_deref() == Some(column);
        let withheld = self.body.iter().flat_map(|body| &body.withheld);
        self.declared
            .iter()
            .chain(withheld)
            .find(is_it)
            .map(|declared| declared.variable.default.clone())
            .unwrap_or_default()
    }
}

/// What the nodes of one call's body are checked against, besides what any node is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Body {
    /// The prefix of its names in a plan: the call's name there, and a dot.
    pub prefix: String,
    pub path: Arc<Path>,
    /// The name under which a plan stores that file.
    pub stored: String,
    /// The composition's parameters, each with the call's value as its default.
    pub parameters: Vec<Variable>,
    /// Each resource slot, and the path from the workspace that the call binds to it.
    pub resources: Vec<(String, Option<String>)>,
    /// The callers' variables that `scoped_vars` does not list.
    pub withheld: Vec<ScopedVariable>,
}

impl Body {
    /// A file that the body names: what a plan stores it as, and where it is.
    pub fn beside(&self, name: &str) -> (String, PathBuf) {
        (portable(&Path::new(&self.stored).with_file_name(name)), self.path.with_file_name(name))
    }
}

/// A `$pipeline`, `$source`, `$document` or `$record` variable, which one transform declares and writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScopedVariable {
    pub scope: VariableScope,
    pub variable: Variable,
}

impl ScopedVariable {
    /// The hidden column in which later nodes find it, if it travels with its record.
    pub fn column(&self) -> Option<String> {
        self.scope.column(&self.variable.name)
    }

    /// Prefixes the variable's name, since a variable of a body belongs to one call alone.
    pub fn under(mut self, prefix: &str) -> Self {
        self.variable.name = format!("{prefix}{}", self.variable.name).into();
        self
    }
}

/// The name by which CXL reads `variable`.
pub fn own_name(variable: &Variable) -> &str {
    variable.name.rsplit('.').next().unwrap_or_default()
}

/// How long a variable keeps its value: for the run, one file, one message, or one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VariableScope {
    Pipeline,
    Source,
    Document,
    Record,
}

impl VariableScope {
    pub const ALL: [Self; 4] = [Self::Pipeline, Self::Source, Self::Document, Self::Record];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pipeline => "pipeline",
            Self::Source => "source",
            Self::Document => "document",
            Self::Record => "record",
        }
    }

    /// The scope in a plan. `None` for a `record` variable, which a plan has as a hidden column.
    pub fn lasting(self) -> Option<Scope> {
        match self {
            Self::Pipeline => Some(Scope::Pipeline),
            Self::Source => Some(Scope::Source),
            Self::Document => Some(Scope::Document),
            Self::Record => None,
        }
    }

    /// Whether later nodes see the value that it had for their record, and not its final one.
    pub fn travels(self) -> bool {
        matches!(self, Self::Document | Self::Record)
    }

    /// The hidden column of the variable `name`, if it [travels](Self::travels).
    pub fn column(self, name: &str) -> Option<String> {
        self.travels().then(|| format!("${}.{name}", self.name()))
    }
}
