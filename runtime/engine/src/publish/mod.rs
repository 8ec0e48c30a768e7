//! Publishes a run's files as one set. Each is reserved, written out of sight, prepared, and then committed.
//!
//! No output is visible until all are complete. The [`Ledger`] keeps the list and applies `if_exists`, and a
//! [`Stager`] does the file operations.

mod commit;
mod compress;
mod earlier;
mod folders;
pub mod helpers;
mod history;
mod local;
mod paths;
mod printed;
mod protect;
mod remote;
mod segments;
mod staged;
mod stager;
#[cfg(test)]
mod tests;
mod workbooks;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Cause, Result, RunError};
use clinker_columns::log::Log;
use clinker_columns::sync::lock;
use clinker_formats::store::Store;
use clinker_plan::Creation;
use clinker_plan::file_names::extension_dot;
use clinker_plan::sink::IfExists;
use clinker_semantics::paths::{Base, OutputKind, OutputPaths, ProtectedFiles, is_remote};

pub use self::commit::{Account, AccountedFile};
pub use self::history::History;
pub use self::local::{PartialFile, Permissions, Replacement, reclaim_hidden_files};
pub use self::paths::{check_paths, dead_letter_path, dead_letter_paths, reject_paths, render};
pub use self::printed::Printed;
pub use self::protect::{check_auxiliary_path, protect_files};
pub use self::segments::SharedSuffix;
pub use self::staged::StagedFile;
pub use self::stager::{Claim, Reservation, Stager};
pub use self::workbooks::{Contents, Workbook, Workbooks};

use self::local::disk::Disk;
use self::local::{Journal, LocalStager};
use crate::context::{Options, Stores};
use crate::platform;

/// A file that the run wants to write.
#[derive(Clone, Copy, Debug)]
pub struct OutputRequest<'a> {
    /// Who writes it, as in "sink `orders`".
    pub producer: &'a str,
    /// As rendered from the pipeline. A relative one starts at the output base.
    pub path: &'a str,
    pub if_exists: IfExists,
    /// Whether the path was made from an input file's.
    pub fan_out: bool,
    pub creation: Creation,
}

impl<'a> OutputRequest<'a> {
    /// A private file in a folder that exists, whose path no input has a say in.
    pub fn new(producer: &'a str, path: &'a str, if_exists: IfExists) -> Self {
        Self { producer, path, if_exists, fan_out: false, creation: Creation::PRIVATE }
    }
}

/// A file that has been published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    pub path: String,
    /// `None` for a sidecar.
    pub records: Option<u64>,
    pub bytes: u64,
}

/// The list of the files that a run writes. Dropping it removes all that it staged and did not publish.
pub struct Ledger {
    base: Base,
    allow_absolute_paths: bool,
    force: bool,
    log: Log,
    cancellation: Cancellation,
    stager: Box<dyn Stager>,
    stores: Arc<Stores>,
    /// The first failure of a remote store to say whether an old output exists.
    unanswered: OnceLock<RunError>,
    /// How many threads may compress one file.
    threads: usize,
    /// Empty until the run has found its inputs.
    protected: ProtectedFiles,
    /// Empty unless the run is an increment, as is `journal`.
    history: History,
    journal: Option<Journal>,
    state: Mutex<LedgerState>,
}

#[derive(Default)]
struct LedgerState {
    /// In the order in which they will be committed.
    pending: Vec<Arc<PendingFile>>,
    by_path: OutputPaths<Arc<PendingFile>>,
    folders: folders::FolderChanges,
    published: Vec<Published>,
    /// Set by the commit.
    account: Option<commit::Account>,
}

/// An output that has been reserved and not yet published.
struct PendingFile {
    producer: String,
    /// Its path as messages give it.
    shown: String,
    claim: Claim,
    mode: u32,
    /// Whether `unique_suffix` chose its name.
    has_suffix: bool,
    /// Set when its writer is done: what will be published, or `None` if it was discarded.
    result: OnceLock<Option<Published>>,
}

impl Ledger {
    pub fn new(options: &Options) -> Self {
        let disk = Disk { fault_hook: None, cancellation: options.cancellation.clone() };
        Self {
            base: Base(options.output_base.clone()),
            allow_absolute_paths: options.allow_absolute_paths,
            force: options.force,
            log: Log { level: options.log_level },
            stager: Box::new(LocalStager::from(disk)),
            cancellation: options.cancellation.clone(),
            stores: Arc::default(),
            unanswered: OnceLock::new(),
            threads: 1,
            protected: ProtectedFiles::default(),
            history: History::default(),
            journal: None,
            state: Mutex::default(),
        }
    }

    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Read access to the place that the outputs go to.
    pub fn store(&self) -> &dyn Store {
        self.stager.store()
    }

    /// Checks that a file could be written at the request's path, whatever has that name now. Creates nothing.
    pub fn check(&self, request: OutputRequest<'_>) -> Result<()> {
        self.check_path(request, self.allow_absolute_paths)?;
        self.check_protected(request.producer, OutputKind::Records, request.path)
    }

    /// Checks that the path `shown` is none of the user's own files.
    pub fn check_protected(&self, producer: &str, kind: OutputKind, shown: &str) -> Result<()> {
        self.protected.check(producer, kind, &self.base.join(shown), shown).map_err(protect::refusal)
    }

    /// Opens a dead-letter file or a sidecar, which overwrites anything but an input.
    pub fn open_auxiliary(&self, producer: &str, path: &str, creation: Creation) -> Result<StagedFile> {
        self.check_protected(producer, OutputKind::Auxiliary, path)?;
        self.open(OutputRequest { creation, ..OutputRequest::new(producer, path, IfExists::Overwrite) })
    }

    /// Opens a reject file, which may replace a file that `--input` gives, and no other input.
    pub fn open_rejects(&self, producer: &str, path: &str, creation: Creation) -> Result<StagedFile> {
        self.check_protected(producer, OutputKind::Rejects, path)?;
        self.journal.as_ref().map_or(Ok(()), |_| self.spare(producer, path))?;
        self.open(OutputRequest { creation, ..OutputRequest::new(producer, path, IfExists::Overwrite) })
    }

    fn replaces(&self, if_exists: IfExists) -> bool {
        match if_exists {
            IfExists::Overwrite | IfExists::ReplacePartitions => true,
            IfExists::Error => self.force,
            IfExists::UniqueSuffix { .. } => false,
        }
    }

    /// Reserves a name by the request's policy, and creates the hidden file that will take it.
    pub fn open(&self, request: OutputRequest<'_>) -> Result<StagedFile> {
        self.check(request)?;
        self.guard_history(request)?;
        self.make_folder_of(request)?;
        let state = &mut *lock(&self.state);
        let (shown, claim) = match request.if_exists {
            IfExists::UniqueSuffix { width } => self.reserve_free_name(request, width, state)?,
            _ => (request.path.to_owned(), self.reserve_exact_name(request, state)?),
        };
        self.stage(request, shown, claim, state)
    }

    /// Like [`open`](Self::open), but returns `None` if the name belongs to another output, to another run, or to a
    /// file that it may not replace.
    pub fn open_if_free(&self, request: OutputRequest<'_>, replaces: bool) -> Result<Option<StagedFile>> {
        let OutputRequest { producer, path: shown, .. } = request;
        self.check_path(request, true)?;
        if replaces {
            self.check_protected(producer, OutputKind::Records, shown)?;
        }
        self.make_folder_of(request)?;
        let (state, path) = (&mut *lock(&self.state), self.base.join(shown));
        if state.by_path.get(&path).is_some() {
            return Ok(None);
        }
        match self.reserve(shown, replaces).map_err(|cause| failure("reserve", shown, &cause))? {
            Reservation::Granted(claim) => self.stage(request, shown.to_owned(), claim, state).map(Some),
            Reservation::Exists | Reservation::Busy(_) => Ok(None),
        }
    }

    /// `shown` is the name that has been reserved.
    fn stage(
        &self,
        request: OutputRequest<'_>,
        shown: String,
        claim: Claim,
        state: &mut LedgerState,
    ) -> Result<StagedFile> {
        let (producer, has_suffix) = (request.producer.to_owned(), shown != request.path);
        let mode = request.creation.file_mode;
        let file =
            Arc::new(PendingFile { producer, shown, claim, mode, has_suffix, result: OnceLock::new() });
        state.by_path.insert(&file.claim.path, file.clone());
        state.pending.push(file.clone());
        let partial =
            self.stager.create(&file.claim).map_err(|cause| failure("create", &file.shown, &cause))?;
        Ok(StagedFile::new(file, partial, self.threads, self.cancellation.clone()))
    }

    fn reserve_exact_name(&self, request: OutputRequest<'_>, state: &LedgerState) -> Result<Claim> {
        let OutputRequest { producer, path: shown, .. } = request;
        let (path, replaces) = (self.base.join(shown), self.replaces(request.if_exists));
        if let Some(other) = state.by_path.get(&path) {
            return Err(collision(other, request));
        }
        match self.reserve(shown, replaces).map_err(|cause| failure("reserve", shown, &cause))? {
            Reservation::Granted(claim) => Ok(claim),
            Reservation::Exists => Err(RunError::config(format!("{producer}: `{shown}` already exists"))
                .help("`--force` overwrites it, or choose another `if_exists`")),
            Reservation::Busy(owner) => {
                let message = format!("{producer}: `{shown}` is being written by {owner}");
                let error = if replaces { RunError::io(message) } else { RunError::config(message) };
                Err(error
                    .because(Cause::Transient)
                    .help("wait for that run to end, or give this one another `path`"))
            }
        }
    }

    fn reserve_free_name(
        &self,
        request: OutputRequest<'_>,
        width: u8,
        state: &LedgerState,
    ) -> Result<(String, Claim)> {
        let OutputRequest { producer, path: asked, .. } = request;
        if let Some(other) = state.by_path.get(&self.base.join(asked)).filter(|other| !other.has_suffix) {
            return Err(collision(other, request));
        }
        for shown in (0..).map(|count| with_suffix(asked, count, width)) {
            let path = self.base.join(&shown);
            if state.by_path.get(&path).is_none()
                && let Reservation::Granted(claim) =
                    self.reserve(&shown, false).map_err(|cause| no_free_name(producer, asked, &cause))?
            {
                return Ok((shown, claim));
            }
        }
        unreachable!("a folder has fewer than 2^64 files")
    }

    /// The files that are in place, even if publication then failed.
    pub fn published(&self) -> Vec<Published> {
        lock(&self.state).published.clone()
    }

    /// Removes the working files of the pending outputs, and ends all reservations.
    fn abort(&self, state: &mut LedgerState) {
        for file in state.pending.drain(..) {
            if let Err((left, cause)) = self.stager.release(&file.claim) {
                let path = left.last().unwrap_or(&file.claim.partial);
                let warning = format!("cannot remove `{}`: {cause}", path.display());
                if is_remote(&file.claim.path) {
                    self.log.warn_with_code("E771", self.stores.as_written(RunError::io(warning)).message);
                } else {
                    self.log.warn(warning);
                }
            }
        }
        self.stager.unlock();
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        let state = &mut *lock(&self.state);
        self.abort(state);
        self.remove_new_folders(state);
    }
}

impl PendingFile {
    /// What will be published, or `None` if the file was discarded.
    fn finished(&self) -> Option<&Published> {
        self.result.get().expect("every staged file is finished or discarded before publication").as_ref()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The path of the sidecar that describes the output `path`.
pub fn sidecar_path(path: &str) -> String {
    format!("{path}.meta.json")
}

/// `path` with the suffix `count` of `unique_suffix`, where 0 stands for none.
pub fn with_suffix(path: &str, count: u64, width: u8) -> String {
    let ((stem, extension), width) = (around_suffix(path), usize::from(width));
    if count == 0 { path.to_owned() } else { format!("{stem}-{count:0width$}{extension}") }
}

/// The parts of `path` before and after the place of a suffix.
fn around_suffix(path: &str) -> (&str, &str) {
    let name = path.rsplit(std::path::is_separator).next().unwrap_or(path);
    let extension = extension_dot(name).filter(|&dot| dot > 0).map_or(0, |dot| name.len() - dot);
    path.split_at(path.len() - extension)
}

fn collision(first: &PendingFile, second: OutputRequest<'_>) -> RunError {
    paths::collision((&first.producer, &first.shown), (second.producer, second.path))
}

fn no_free_name(producer: &str, asked: &str, cause: &io::Error) -> RunError {
    match cause.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => RunError::transient(format!(
            "{producer}: cannot write `{asked}` under any suffix: the destination directory refuses new \
             files, whatever their name: {cause}"
        ))
        .help("fix the directory's permissions, or point `path` somewhere this run may write"),
        io::ErrorKind::InvalidFilename => RunError::config(format!(
            "{producer}: `{asked}` is taken, and is too long a name to add a suffix to"
        ))
        .help("shorten the name, or lower `unique_suffix_width`"),
        _ => failure("reserve a name for", asked, cause),
    }
}

/// A failed operation on the output `shown`.
fn failure(action: &str, shown: &str, cause: &io::Error) -> RunError {
    let error = RunError::file(action, shown, cause);
    match cause.kind() {
        _ if error.help.is_some() => error,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            error.help("free some space there; a file that is being replaced needs room for both versions")
        }
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            error.help("the run must be allowed to create files in that directory")
        }
        _ if platform::is_out_of_descriptors(cause) => {
            error.help("the run has reached the hard limit on open files; raise it (`ulimit -Hn`)")
        }
        _ => error,
    }
}
