//! The names that are in scope for every node of a pipeline, or of one call's body.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_plan::expr::Scope;
use clinker_plan::{Name, Value, Variable};

use crate::db::portable;

/// What every node is checked against. It changes only with the edits that bear on all nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Globals {
    pub vars: Vec<Variable>,
    /// The variables of all transforms.
    pub declared: Vec<Declared>,
    /// Each name that a node can read, and the name in a plan of the node whose records it gives.
    pub node_names: BTreeMap<Name, Name>,
    pub date_formats: Vec<String>,
    /// Where CXL modules are.
    pub rules_root: PathBuf,
    /// For the nodes of a composition.
    pub body: Option<Body>,
}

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
        let name = column.strip_prefix("$record.");
        let is_it = |declared: &&Declared| {
            declared.scope == VariableScope::Record && Some(&*declared.variable.name) == name
        };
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
    /// What makes its names its own in a plan: the call's name there, and a dot.
    pub prefix: String,
    pub path: Arc<Path>,
    /// The name under which a plan stores that file.
    pub stored: String,
    /// Each with the call's value as its default.
    pub parameters: Vec<Variable>,
    /// The callers' variables that `scoped_vars` does not list.
    pub withheld: Vec<Declared>,
}

impl Body {
    /// A file that the body names: what a plan stores it as, and where it is.
    pub fn beside(&self, name: &str) -> (String, PathBuf) {
        (portable(&Path::new(&self.stored).with_file_name(name)), self.path.with_file_name(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Declared {
    pub scope: VariableScope,
    pub variable: Variable,
}

impl Declared {
    /// A body's variable is its call's alone, so in a plan its name follows the call's `prefix`.
    pub fn under(mut self, prefix: &str) -> Self {
        self.variable.name = format!("{prefix}{}", self.variable.name).into();
        self
    }
}

/// The name by which CXL reads `variable`.
pub fn own_name(variable: &Variable) -> &str {
    variable.name.rsplit('.').next().unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VariableScope {
    Pipeline,
    Source,
    Record,
}

impl VariableScope {
    pub const ALL: [Self; 3] = [Self::Pipeline, Self::Source, Self::Record];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pipeline => "pipeline",
            Self::Source => "source",
            Self::Record => "record",
        }
    }

    /// `None` for a `record` variable, which a plan has as a hidden column.
    pub fn lasting(self) -> Option<Scope> {
        match self {
            Self::Pipeline => Some(Scope::Pipeline),
            Self::Source => Some(Scope::Source),
            Self::Record => None,
        }
    }
}
