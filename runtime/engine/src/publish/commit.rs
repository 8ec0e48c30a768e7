//! The end of a run for its files: prepare and validate the whole set, commit each, and account for every one.

use std::fmt::Write;
use std::io;
use std::path::Path;

use clinker_columns::error::{Cause, Result, RunError};
use clinker_columns::sync::{concurrently, lock};
use clinker_formats::store::FileKind;
use clinker_semantics::paths::is_remote;
use indexmap::IndexMap;

use super::{Ledger, LedgerState, PendingFile, Published, Stager, failure, folder_of};
use crate::committer::Committer;
use crate::context::{ArtifactState, Context};

/// A sync waits rather than computes, and a journal commits those that wait together as one.
pub(super) const SYNC_THREADS: usize = 16;

impl Committer for Ledger {
    fn prepare(&self, _: &Context<'_>) -> Result<()> {
        self.prepare_files()
    }

    fn commit(&self) -> Result<()> {
        let state = &mut *lock(&self.state);
        let outcome = Outcome::of_committing(&*self.stager, &state.finished());
        let mut account = outcome.account();
        if let Some(error) = outcome.lost_race() {
            state.account = Some(account);
            self.abort(state);
            return Err(error);
        }
        let published = outcome.visible().filter_map(PendingFile::finished).cloned().collect();
        let result = outcome.conclude(&*self.stager, &mut account.cleanup_debt);
        state.account = Some(account);
        state.published = published;
        state.pending.retain(|file| file.finished().is_none());
        self.abort(state);
        result.and_then(|()| {
            self.apply_folder_changes(state).map_err(|error| error.because(Cause::Publication))
        })
    }

    /// Only the state of an incremental load is committed after the files.
    fn describe(&self) -> Option<String> {
        let count = self.published().len();
        (count > 0)
            .then(|| format!("{count} file(s), which a retry replaces unless the state has been stored"))
    }

    fn may_have_committed(&self) -> bool {
        self.account().files.iter().any(|file| file.state != ArtifactState::Unpublished)
    }
}

/// What has become of the complete files of a run.
#[derive(Clone, Default)]
pub struct Account {
    pub files: Vec<AccountedFile>,
    /// How many have left a hidden file behind.
    pub cleanup_debt: usize,
}

/// One file of an [`Account`].
#[derive(Clone)]
pub struct AccountedFile {
    /// Who wrote it, as in "sink `orders`".
    pub producer: String,
    pub content: Published,
    pub state: ArtifactState,
}

impl AccountedFile {
    /// `None` unless `file` is complete.
    fn of(file: &PendingFile, state: ArtifactState) -> Option<Self> {
        Some(Self { producer: file.producer.clone(), content: file.result.get()?.clone()?, state })
    }
}

impl Ledger {
    pub fn account(&self) -> Account {
        let state = lock(&self.state);
        let waiting =
            state.pending.iter().filter_map(|file| AccountedFile::of(file, ArtifactState::Unpublished));
        state.account.clone().unwrap_or_else(|| Account { files: waiting.collect(), cleanup_debt: 0 })
    }

    /// Prepares and commits the files by themselves.
    #[cfg(test)]
    pub fn publish(&self) -> Result<()> {
        self.prepare_files().and_then(|()| self.commit())
    }

    /// Makes every file durable, and checks that each may take its name. A failure here changes no output.
    fn prepare_files(&self) -> Result<()> {
        self.unanswered.get().cloned().map_or(Ok(()), Err)?;
        let state = lock(&self.state);
        let files = state.finished();
        let prepare = |file: &&PendingFile| {
            self.cancellation.check()?;
            let len = file.finished().map_or(0, |finished| finished.bytes);
            self.stager
                .prepare(&file.claim, len, file.mode)
                .map_err(|cause| failure("write", &file.shown, &cause))
        };
        concurrently(&files, SYNC_THREADS, prepare).into_iter().collect::<Result<()>>()?;
        files.iter().try_for_each(|file| self.check_name_is_free(file))?;
        self.cancellation.check()
    }

    /// A reservation keeps other runs away, but not other programs.
    fn check_name_is_free(&self, PendingFile { producer, shown, claim, .. }: &PendingFile) -> Result<()> {
        // The run may be allowed to write such an object, and not to look at it.
        if is_remote(&claim.path) && claim.replaces {
            return Ok(());
        }
        let problem =
            match self.stager.inspect(&claim.path).map_err(|cause| failure("look at", shown, &cause))? {
                Some(FileKind::Folder) => "became a directory",
                Some(_) if !claim.replaces => "was created by another program",
                _ => return Ok(()),
            };
        Err(RunError::config(format!(
            "{producer}: `{shown}` {problem} during the run; nothing was published"
        )))
    }
}

impl LedgerState {
    /// The pending files that were not discarded. First come those that another run can beat to their name, so that
    /// a run which loses has published nothing.
    fn finished(&self) -> Vec<&PendingFile> {
        let mut files =
            Vec::from_iter(self.pending.iter().map(|file| &**file).filter(|file| file.finished().is_some()));
        files.sort_by_key(|file| file.claim.replaces || !is_remote(&file.claim.path));
        files
    }
}

/// Where each file of the set stands after the commit.
#[derive(Default)]
struct Outcome<'f> {
    synced: Vec<&'f PendingFile>,
    unsynced: Vec<&'f PendingFile>,
    unpublished: Vec<&'f PendingFile>,
    /// The remote files whose promotion got no answer.
    unanswered: Vec<&'f PendingFile>,
    /// What went wrong first.
    problem: Option<String>,
    /// Why a commit failed, if one did.
    cause: Option<io::Error>,
}

impl<'f> Outcome<'f> {
    /// Commits up to the first failure, with nothing slow in between, and then syncs the folders that changed.
    fn of_committing(stager: &dyn Stager, files: &[&'f PendingFile]) -> Self {
        let (mut outcome, mut folders) = (Self::default(), IndexMap::<&Path, Vec<&PendingFile>>::new());
        let mut rest = files;
        while !rest.is_empty() && outcome.cause.is_none() {
            let batch;
            (batch, rest) = rest.split_at(batch_size(rest, files.len() - rest.len()));
            for (&file, result) in
                batch.iter().zip(concurrently(batch, SYNC_THREADS, |file| stager.commit(&file.claim)))
            {
                match result {
                    Ok(()) => folders.entry(folder_of(&file.claim.path)).or_default().push(file),
                    Err(cause) => outcome.add_failure(file, cause),
                }
            }
        }
        outcome.unpublished.extend(rest);
        let folders: Vec<_> = folders.into_iter().collect();
        let results = concurrently(&folders, SYNC_THREADS, |(folder, files)| {
            stager.sync_folder(folder, &files.iter().map(|file| &file.claim).collect::<Vec<_>>())
        });
        for ((folder, files), result) in folders.into_iter().zip(results) {
            match result {
                Ok(()) => outcome.synced.extend(files),
                Err(cause) => {
                    let problem = format!("cannot sync the directory `{}`: {cause}", folder.display());
                    outcome.problem.get_or_insert(problem);
                    outcome.unsynced.extend(files);
                }
            }
        }
        outcome
    }

    fn add_failure(&mut self, file: &'f PendingFile, cause: io::Error) {
        let is_unanswered = cause.kind() == io::ErrorKind::TimedOut && is_remote(&file.claim.path);
        if is_unanswered { &mut self.unanswered } else { &mut self.unpublished }.push(file);
        self.problem.get_or_insert_with(|| format!("cannot put `{}` in place: {cause}", file.shown));
        self.cause.get_or_insert(cause);
    }

    fn account(&self) -> Account {
        let groups = [
            (&self.synced, ArtifactState::Published),
            (&self.unsynced, ArtifactState::VisibleUnsynchronized),
            (&self.unanswered, ArtifactState::VisibleUnsynchronized),
            (&self.unpublished, ArtifactState::Unpublished),
        ];
        let files =
            groups.into_iter().flat_map(|(files, state)| files.iter().map(move |file| (*file, state)));
        Account {
            files: files.filter_map(|(file, state)| AccountedFile::of(file, state)).collect(),
            cleanup_debt: 0,
        }
    }

    fn visible(&self) -> impl Iterator<Item = &'f PendingFile> {
        self.synced.iter().chain(&self.unsynced).copied()
    }

    /// The error of a run whose very first remote file found its name taken.
    fn lost_race(&self) -> Option<RunError> {
        let PendingFile { producer, shown, claim, .. } = self.unpublished.first()?;
        let is_taken = self.cause.as_ref()?.kind() == io::ErrorKind::AlreadyExists && is_remote(&claim.path);
        let message = format!(
            "{producer}: `{shown}` already exists: it was created during the run; nothing was published"
        );
        (is_taken && self.visible().next().is_none()).then(|| RunError::config(message))
    }

    /// Releases the files that are in place, and reports anything short of success. An unpublished partial
    /// stays, with the reservation through which a later run reclaims it.
    fn conclude(self, stager: &dyn Stager, cleanup_debt: &mut usize) -> Result<()> {
        let debt = self.visible().filter_map(|file| {
            let (left, cause) = stager.release(&file.claim).err()?;
            let left: Vec<_> = left.iter().map(|path| path.to_string_lossy()).collect();
            Some(format!(
                "{} is in place, but {} could not be removed: {cause}",
                file.shown,
                left.join(" and ")
            ))
        });
        let open_uploads = self.unanswered.iter().chain(&self.unpublished).filter_map(|file| {
            Some(format!(
                "the upload of {} could not be removed: {}",
                file.shown,
                stager.abandon(&file.claim).err()?
            ))
        });
        let debt: Vec<_> = debt.chain(open_uploads).collect();
        *cleanup_debt = debt.len();
        let Some(problem) = &self.problem else {
            if debt.is_empty() {
                return Ok(());
            }
            let mut message = "every output was published, but hidden files remain".to_owned();
            list(&mut message, "cleanup debt", debt);
            let code = self.visible().any(|file| is_remote(&file.claim.path)).then_some("E771");
            return Err(RunError {
                code,
                ..RunError::transient(message).help("remove them; the outputs are complete")
            });
        };
        let names = |files: &[&PendingFile]| files.iter().map(|file| file.shown.clone()).collect();
        let partial = |file: &&PendingFile| format!("{} (for {})", file.claim.partial.display(), file.shown);
        let mut message = format!("publication stopped: {problem}");
        list(&mut message, "visible and synchronized", names(&self.synced));
        let second_group = match self.unanswered.is_empty() {
            true => "visible, but the directory sync failed",
            false => "perhaps visible, but not known to be synchronized",
        };
        list(
            &mut message,
            second_group,
            [names(&self.unsynced), self.unanswered.iter().map(partial).collect()].concat(),
        );
        list(&mut message, "unpublished partials", self.unpublished.iter().map(partial).collect());
        if !debt.is_empty() {
            list(&mut message, "cleanup debt", debt);
        }
        // A code such as E767 promises that nothing has changed.
        let is_untouched = self.visible().next().is_none() && self.unanswered.is_empty();
        let code = self
            .cause
            .as_ref()
            .filter(|_| is_untouched)
            .and_then(|cause| RunError::io("").caused_by(cause).code);
        let help = "nothing is rolled back: move each partial into place, or fix the cause and run again";
        Err(RunError { code, ..RunError::transient(message).help(help) })
    }
}

/// How many of `files` are committed at once, after `committed` others. A remote one takes a round trip, so they go
/// in growing batches. The first goes alone, as it settles any race.
fn batch_size(files: &[&PendingFile], committed: usize) -> usize {
    let is_alike =
        |file: &&&PendingFile| is_remote(&file.claim.path) && file.claim.replaces == files[0].claim.replaces;
    files.iter().take(committed.min(SYNC_THREADS)).take_while(is_alike).count().max(1)
}

fn list(message: &mut String, title: &str, lines: Vec<String>) {
    let none = if lines.is_empty() { " none" } else { "" };
    write!(message, "\n  {title}:{none}").expect("a string takes any text");
    message.extend(lines.iter().flat_map(|line| ["\n    ", line]));
}
