//! What a pass finds, besides its result.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use clinker_plan::Name;

use crate::diagnostic::{Diagnostic, Loc};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub diagnostics: Vec<Diagnostic<Loc>>,
    /// The environment variables whose values went into the result.
    pub variables: BTreeMap<String, String>,
    /// The further files that it read, by the name that a plan stores them under.
    pub files: BTreeMap<String, Arc<Path>>,
    /// What only the whole graph can judge.
    pub needs: Vec<(Need, Loc)>,
    /// The columns that the node declares or emits.
    pub columns: Vec<(Name, Loc)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// A declared variable is read.
    Variable(crate::pipeline::VariableScope, Name),
    /// `$source.INPUT.NAME` is read.
    InputVariable { input: Name, name: Name },
    /// A column is read as `NODE.column`, so that node must be upstream.
    Upstream(Name),
    /// A log event, whose namesakes must list the same fields.
    LogEvent { name: String, fields: Vec<Name> },
    /// A source's path or glob with no placeholder, which must not leave its folder.
    InputPath(String),
    /// The same for a sink's path. If it has no token it is `exact`, and must be no other output's.
    OutputPath { path: String, exact: bool },
}

impl Report {
    pub fn add(&mut self, diagnostic: Diagnostic<Loc>) {
        self.diagnostics.push(diagnostic);
    }

    /// Adds `diagnostic` and gives up on the value at hand.
    pub fn fail<T>(&mut self, diagnostic: Diagnostic<Loc>) -> Option<T> {
        self.add(diagnostic);
        None
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}
