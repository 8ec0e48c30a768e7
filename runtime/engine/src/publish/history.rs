//! What the ledger does for an incremental load: it keeps the files of earlier increments, lets a retry replace those
//! of a dead attempt, and has each hidden file listed before it exists.

use std::io;
use std::path::Path;

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::Name;
use clinker_plan::url::is_url;
use clinker_semantics::paths::Protection;
use foldhash::HashSet;

use super::folders::FolderEntry;
use super::local::Journal;
use super::{Ledger, OutputRequest, Reservation, dead_letter_paths, failure, reject_paths};
use crate::context::Context;

/// Which existing files an increment may replace.
#[derive(Default)]
pub struct History {
    /// The sinks that may replace no file but those of `replaceable`.
    pub guarded: Vec<Name>,
    /// The paths, from the output base, that any output may replace, whatever its `if_exists` says.
    pub replaceable: HashSet<String>,
}

impl Ledger {
    /// Applies `history` to every output from now on, and lists each in the file `journal`. None may replace `state`.
    pub fn keep_history(
        &mut self,
        context: &Context<'_>,
        history: History,
        journal: &Path,
        state: &Path,
    ) -> Result<()> {
        self.protected.add(state, Protection::Essential, "the pipeline's state".to_owned());
        (self.history, self.journal) = (history, Some(Journal::new(journal.to_owned())));
        // A run that has no dead letters would remove such a file.
        dead_letter_paths(context)
            .chain(reject_paths(context))
            .try_for_each(|file| file.and_then(|(owner, path)| self.spare(&owner, &path)))
    }

    /// Fails if the request of a guarded sink is for a file of an earlier increment.
    pub(super) fn guard_history(
        &self,
        OutputRequest { producer, path, .. }: OutputRequest<'_>,
    ) -> Result<()> {
        let is_guarded = self.history.guarded.iter().any(|sink| producer == format!("sink `{sink}`"));
        if is_guarded { self.spare(producer, path) } else { Ok(()) }
    }

    /// Fails if `shown` is a file of an earlier increment.
    pub(super) fn spare(&self, producer: &str, shown: &str) -> Result<()> {
        if self.force || self.history.replaceable.contains(shown) || !self.has_output(shown)? {
            return Ok(());
        }
        let message =
            format!("{producer}: `{shown}` exists, and the state does not show that this increment wrote it");
        Err(RunError::config(message).code("E409").help(
            "if the state was lost, restore it; if two inputs share a name, add `{increment}` to the path; `--force` \
             overwrites the file",
        ))
    }

    /// Reserves the output `shown`, which `replaces` an existing file or not.
    pub(super) fn reserve(&self, shown: &str, replaces: bool) -> io::Result<Reservation> {
        self.journal.iter().filter(|_| !is_url(shown)).try_for_each(|journal| journal.record(shown))?;
        self.stager.reserve(&self.base.join(shown), replaces || self.history.replaceable.contains(shown))
    }

    /// Whether a file has the path `shown`, from the output base.
    pub fn has_output(&self, shown: &str) -> Result<bool> {
        let found = self.stager.inspect(&self.base.join(shown));
        found.map(|found| found.is_some()).map_err(|cause| failure("look at", shown, &cause))
    }

    /// Marks the output `shown` for removal at the commit, unless the run writes it again.
    pub fn retire_output(&self, shown: &str) -> Result<()> {
        let entry =
            self.has_output(shown)?.then(|| FolderEntry { path: self.base.join(shown), is_folder: false });
        self.retire(Vec::from_iter(entry));
        Ok(())
    }

    /// The paths of the files that the commit will publish.
    pub fn pending_paths(&self) -> Vec<String> {
        let state = lock(&self.state);
        state.pending.iter().filter(|file| file.finished().is_some()).map(|file| file.shown.clone()).collect()
    }

    /// Removes the journal, once the commit has left no hidden file.
    pub fn close_journal(&self) {
        self.journal.iter().for_each(Journal::close);
    }
}
