//! What checking one node takes, and what it gives.

use std::path::PathBuf;
use std::sync::Arc;

use clinker_plan::node::Merge;
use clinker_plan::{Name, NodeKind};

use super::{Globals, Report, Stream};
use crate::db::{Db, File, Job};

/// What a node is checked against.
pub struct Check<'a> {
    pub db: &'a dyn Db,
    pub job: Job,
    pub globals: &'a Globals,
    pub name: &'a str,
    pub inputs: &'a [Option<Arc<Stream>>],
    pub report: Report,
}

impl<'a> Check<'a> {
    /// The stream of a node with one input.
    pub fn input(&self) -> Option<&'a Arc<Stream>> {
        self.inputs.first()?.as_ref()
    }

    /// The first of `places` that exists, or else the last. A plan stores the file as `name`, which must be the
    /// same on every machine.
    pub fn open(&mut self, name: &str, places: &[PathBuf]) -> File {
        let exists = |file: &File| !file.bytes(self.db).as_ref().is_err_and(|unreadable| unreadable.missing);
        let file = match places.split_last() {
            Some((last, others)) if !self.job.options(self.db).stored => others
                .iter()
                .map(|place| self.db.file(place))
                .find(exists)
                .unwrap_or_else(|| self.db.file(last)),
            _ => self.db.file(name.as_ref()),
        };
        self.report.files.insert(name.to_owned(), file.path(self.db).into());
        file
    }
}

/// What a kind of node makes of its configuration.
#[derive(Debug, Default, PartialEq)]
pub struct Lowered {
    /// `None` after a mistake, here or upstream.
    pub kind: Option<NodeKind>,
    /// Often known in spite of one.
    pub stream: Option<Arc<Stream>>,
    /// The names of its outputs, unless it has just one. An empty one is read by the node's name alone.
    pub ports: Option<Vec<Name>>,
    /// The merge that a sink with several inputs reads.
    pub merge: Option<Merge>,
}

#[derive(Debug, PartialEq)]
pub struct Checked {
    pub lowered: Lowered,
    pub report: Report,
}
