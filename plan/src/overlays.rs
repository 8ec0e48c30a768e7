//! What a plan keeps of the channel and the groups that it was compiled for. Their edits are already in its nodes.

use serde::{Deserialize, Serialize};

use crate::expr::Scope;
use crate::{Name, Value};

/// It is empty for a pipeline that was compiled as it stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overlays {
    /// The channel's id.
    pub channel: Option<String>,
    /// The names of the groups, the lowest layer first.
    pub groups: Vec<String>,
    /// The entries of `$vars` that a run may not replace.
    pub fixed_vars: Vec<Name>,
    pub starting_values: Vec<StartingValue>,
}

/// The first value of a variable that no transform declares, or that differs by source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartingValue {
    pub scope: Scope,
    pub name: Name,
    /// The only source for whose files it holds.
    pub source: Option<Name>,
    pub value: Value,
}
