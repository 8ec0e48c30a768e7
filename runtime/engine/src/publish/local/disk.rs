//! Every file operation of local publication passes here, so that a test can fail each in turn.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use clinker_columns::cancel::Cancellation;

use crate::platform;

/// The kinds of file operation that a test can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Inspect,
    List,
    Create,
    Open,
    Lock,
    Write,
    Sync,
    Link,
    Rename,
    RenameNoReplace,
    SyncFolder,
    Remove,
}

/// Sees each operation first, and may fail it.
pub type FaultHook = dyn Fn(Operation, &Path) -> io::Result<()> + Send + Sync;

/// The file operations of [`LocalStager`](super::LocalStager).
#[derive(Clone, Default)]
pub struct Disk {
    pub fault_hook: Option<Arc<FaultHook>>,
    pub cancellation: Cancellation,
}

impl Disk {
    fn inject_fault(&self, operation: Operation, path: &Path) -> io::Result<()> {
        self.fault_hook.as_ref().map_or(Ok(()), |hook| hook(operation, path))
    }

    /// What has the name `path`. A link is not followed.
    pub fn inspect(&self, path: &Path) -> io::Result<Option<Metadata>> {
        self.inject_fault(Operation::Inspect, path)?;
        unless_missing(fs::symlink_metadata(path))
    }

    /// The names in `folder` that are text, as those of all hidden files are.
    pub fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.inject_fault(Operation::List, folder)?;
        let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    /// A new file that only its owner may use.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        self.inject_fault(Operation::Create, path)?;
        platform::private().read(true).write(true).create_new(true).open(path)
    }

    /// An existing file, to read and write from its start.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.inject_fault(Operation::Open, path)?;
        platform::private().read(true).write(true).open(path)
    }

    pub fn lock(&self, file: &File, path: &Path) -> io::Result<()> {
        self.inject_fault(Operation::Lock, path)?;
        file.lock()
    }

    /// False if the file is locked through another handle.
    pub fn try_lock(&self, file: &File, path: &Path) -> io::Result<bool> {
        self.inject_fault(Operation::Lock, path)?;
        match file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    pub fn write(&self, mut file: &File, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.inject_fault(Operation::Write, path)?;
        file.write_all(bytes)
    }

    pub fn sync(&self, file: &File, path: &Path) -> io::Result<()> {
        self.inject_fault(Operation::Sync, path)?;
        platform::sync(file)
    }

    /// Fails if `to` exists.
    pub fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inject_fault(Operation::Link, to)?;
        fs::hard_link(from, to)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inject_fault(Operation::Rename, to)?;
        fs::rename(from, to)
    }

    pub fn rename_no_replace(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inject_fault(Operation::RenameNoReplace, to)?;
        platform::rename_no_replace(from, to)
    }

    pub fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.inject_fault(Operation::SyncFolder, folder)?;
        platform::sync_folder(folder)
    }

    pub fn create_folder(&self, folder: &Path, mode: Option<u32>) -> io::Result<()> {
        self.inject_fault(Operation::Create, folder)?;
        mode.map_or_else(|| fs::create_dir(folder), |mode| platform::create_folder(folder, mode))
    }

    pub fn set_mode(&self, file: &File, path: &Path, mode: u32) -> io::Result<()> {
        self.inject_fault(Operation::Write, path)?;
        platform::set_mode(file, mode)
    }

    /// Fails unless it is empty.
    pub fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        self.inject_fault(Operation::Remove, folder)?;
        fs::remove_dir(folder)
    }

    /// Succeeds if there is no such file.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.inject_fault(Operation::Remove, path)?;
        unless_missing(fs::remove_file(path)).map(drop)
    }
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
