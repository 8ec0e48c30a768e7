//! What must hold of all the records that a sink writes, before anything is published.

use serde::{Deserialize, Serialize};

use crate::operators::Summary;
use crate::{Name, Slot};

/// One check of a data set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataCheck {
    /// The one that it was given, or else its rule in words.
    pub name: String,
    pub warn_only: bool,
    pub rule: Rule,
}

/// What a [`DataCheck`] demands. Its slots are those of the sink's [output columns](crate::sink::Checks::schema).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    /// No two records have one key.
    Unique(Vec<Slot>),
    NotNull(Vec<Slot>),
    /// Each key occurs as the `node_columns` of a record on the sink's input number `input`, which is called `node`.
    References {
        columns: Vec<Slot>,
        input: usize,
        node: Name,
        node_columns: Vec<Slot>,
    },
    /// The summary of all records emits true to slot 0. `calls` has the text of each of its aggregate calls.
    Condition {
        summary: Box<Summary>,
        calls: Vec<String>,
    },
}

impl DataCheck {
    pub fn summary(&self) -> Option<&Summary> {
        if let Rule::Condition { summary, .. } = &self.rule { Some(summary) } else { None }
    }

    pub fn summary_mut(&mut self) -> Option<&mut Summary> {
        if let Rule::Condition { summary, .. } = &mut self.rule { Some(summary) } else { None }
    }
}
