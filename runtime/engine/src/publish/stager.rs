//! What publication needs from the place that it writes to.

use std::io;
use std::path::{Path, PathBuf};

use clinker_formats::store::{FileKind, Store};

use super::local::PartialFile;

/// Write access to a store. Each output is reserved, written out of sight, prepared, committed and released.
/// Releasing one that was not committed aborts it.
///
/// The [`Ledger`](super::Ledger) decides the names, the order and what to report.
pub trait Stager: Send + Sync {
    /// Read access to the same files.
    fn store(&self) -> &dyn Store;

    /// What has the name `path` now, if anything. A symbolic link is not followed.
    fn inspect(&self, path: &Path) -> io::Result<Option<FileKind>>;

    /// Keeps other runs from publishing at `path`. Unless the output `replaces`, no file may have that name.
    fn reserve(&self, path: &Path, replaces: bool) -> io::Result<Reservation>;

    /// Creates the local file that takes the output's bytes.
    fn create(&self, claim: &Claim) -> io::Result<PartialFile>;

    /// Makes the `len` bytes that were written durable, but not yet visible, in a file with the permissions `mode`.
    fn prepare(&self, claim: &Claim, len: u64, mode: u32) -> io::Result<()>;

    /// Gives the output its name, atomically.
    fn commit(&self, claim: &Claim) -> io::Result<()>;

    /// Makes the new names in `folder` durable. `committed` are the outputs that were put there.
    fn sync_folder(&self, folder: &Path, committed: &[&Claim]) -> io::Result<()>;

    /// Gives up an output that publication did not reach, but keeps the local file with its bytes.
    fn abandon(&self, _claim: &Claim) -> io::Result<()> {
        Ok(())
    }

    /// Removes the output's working files. An error comes with those that remain, the one that failed last.
    fn release(&self, claim: &Claim) -> Result<(), (Vec<PathBuf>, io::Error)>;

    /// Lets other runs reclaim the names that were not released.
    fn unlock(&self);

    /// With exactly the permissions `mode`, or else with the usual ones.
    fn create_folder(&self, folder: &Path, mode: Option<u32>) -> io::Result<()>;

    /// Fails unless the folder is empty.
    fn remove_folder(&self, folder: &Path) -> io::Result<()>;

    /// Succeeds if there is no such file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
}

/// The result of trying to reserve a name.
pub enum Reservation {
    Granted(Claim),
    /// A file has the name, and may not be replaced.
    Exists,
    /// Another run has reserved it. The text says which, for a message.
    Busy(String),
}

/// The right to publish one file.
pub struct Claim {
    /// The name that it will have.
    pub path: PathBuf,
    /// The local file that holds its bytes until then.
    pub partial: PathBuf,
    /// Whether it may take the place of an existing file.
    pub replaces: bool,
}
