//! Stops an aggregate with no `scope` that several input files reach, since their totals have two readings.

use std::collections::BTreeSet;
use std::sync::Mutex;

use clinker_columns::batch::{FileId, RowOrigin};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::Node;

use crate::documents::DocumentKey;
use crate::run::Run;

/// The files that have reached the node, each with the file or joining node by which it would be totalled.
#[derive(Default)]
pub struct ScopeCheck(Mutex<BTreeSet<(FileId, DocumentKey)>>);

impl ScopeCheck {
    pub fn note(&self, run: &Run<'_>, origins: impl Iterator<Item = RowOrigin>) -> Result<()> {
        let (mut cursor, mut latest) = (run.document_cursor(), None);
        for origin in origins.filter(|origin| origin.file != FileId::NONE) {
            if latest.replace((origin.file, origin.view)) != Some((origin.file, origin.view)) {
                let unit = cursor.unit(origin)?;
                lock(&self.0)
                    .insert((origin.file, unit.file().map_or(unit, |file| DocumentKey::Read(file, 0))));
            }
        }
        Ok(())
    }

    /// To be called when the input has ended, so that the files named do not depend on thread timing.
    pub fn judge(&self, run: &Run<'_>, node: &Node) -> Result<()> {
        let reached = lock(&self.0);
        let Some(&(first, whole)) = reached.first() else { return Ok(()) };
        let is_divided = reached.iter().any(|&(_, other)| other != whole);
        let Some(&(second, _)) = reached.iter().find(|&&(file, _)| is_divided && file != first) else {
            return Ok(());
        };
        let [first, second] = [first, second].map(|file| &run.inputs.file(file).shown);
        Err(RunError::config(format!(
            "aggregate `{}` has no `scope`, and more than one input file reaches it: `{first}` and `{second}`",
            node.name
        ))
        .help("in its `config`, write `scope: all` to total across files, or `scope: document` to total each by itself"))
    }
}
