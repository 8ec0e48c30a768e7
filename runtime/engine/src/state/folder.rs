//! The folder that holds a state's documents and its lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clinker_columns::error::{Result, RunError};

use super::Document;
use crate::platform;

/// The storage of one state. Its files are `STEM.lock`, and `STEM.` followed by the name of each [`Document`].
pub trait StateFolder: Send + Sync {
    /// Where `document` is, for a message.
    fn locate(&self, document: Document) -> String;

    /// Keeps other runs out until this is dropped or the process ends. False if another run has the lock.
    ///
    /// It is not called for a state that a database holds and locks, whose folder has only the note.
    fn lock(&mut self) -> Result<bool>;

    /// Fails with E407 if another run has taken over the lock, which only a remote one can be. Storing does so too.
    fn confirm_lock(&self) -> Result<()> {
        Ok(())
    }

    /// `None` if there is no such document. It creates nothing, not even the folder.
    fn load(&self, document: Document) -> Result<Option<Vec<u8>>>;

    /// Replaces `document` atomically and durably. It creates the folder.
    fn store(&self, document: Document, bytes: &[u8]) -> Result<()>;

    /// Succeeds if there is no such document.
    fn remove(&self, document: Document) -> Result<()>;
}

/// A [`StateFolder`] on the local file system.
pub struct LocalFolder {
    folder: PathBuf,
    stem: String,
    lock: Option<File>,
}

impl LocalFolder {
    pub fn new(folder: PathBuf, stem: String) -> Self {
        Self { folder, stem, lock: None }
    }

    pub fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.stem))
    }

    /// Where the next content of a document is written. Only the run that has the lock writes, so one name will do.
    fn partial(&self) -> PathBuf {
        self.folder.join(format!(".clinker-{}.partial", self.stem))
    }

    fn create(&self) -> io::Result<()> {
        let folders = self.folder.ancestors().take_while(|folder| !folder.as_os_str().is_empty());
        let missing = Vec::from_iter(folders.take_while(|folder| !folder.is_dir()));
        fs::create_dir_all(&self.folder)?;
        missing.into_iter().try_for_each(sync_name)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.create()?;
        let partial = self.partial();
        let mut file = platform::private().write(true).create(true).truncate(true).open(&partial)?;
        file.write_all(bytes)?;
        platform::sync(&file)?;
        fs::rename(&partial, path)?;
        sync_name(path)
    }
}

impl StateFolder for LocalFolder {
    fn locate(&self, document: Document) -> String {
        format!("`{}`", self.path(document.name()).display())
    }

    fn lock(&mut self) -> Result<bool> {
        // The file stays, since removing it would let two runs lock different files of one name.
        let path = self.path("lock");
        let open = || platform::private().read(true).write(true).create(true).truncate(false).open(&path);
        let file = self.create().and_then(|()| open()).map_err(|cause| failure("create", &path, &cause))?;
        match file.try_lock() {
            Ok(()) => self.lock = Some(file),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(cause)) => return Err(failure("lock", &path, &cause)),
        }
        Ok(self.lock.is_some())
    }

    fn load(&self, document: Document) -> Result<Option<Vec<u8>>> {
        let path = self.path(document.name());
        match fs::read(&path) {
            // A link that leads nowhere is a state out of reach, not a missing one.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
            read => read.map(Some).map_err(|cause| failure("read", &path, &cause)),
        }
    }

    fn store(&self, document: Document, bytes: &[u8]) -> Result<()> {
        let path = self.path(document.name());
        self.replace(&path, bytes).map_err(|cause| {
            fs::remove_file(self.partial()).ok();
            failure("write", &path, &cause)
        })
    }

    fn remove(&self, document: Document) -> Result<()> {
        let remove = |path: PathBuf| match fs::remove_file(&path) {
            Err(cause) if path.symlink_metadata().is_ok() => Err(failure("remove", &path, &cause)),
            _ => Ok(()),
        };
        remove(self.partial()).and_then(|()| remove(self.path(document.name())))
    }
}

/// Makes the name `path` durable, where its folder can be synced.
fn sync_name(path: &Path) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match platform::sync_folder(folder) {
        Err(cause) if platform::is_unsupported(&cause) => Ok(()),
        synced => synced,
    }
}

fn failure(action: &str, path: &Path, cause: &io::Error) -> RunError {
    RunError::transient(format!("the state: cannot {action} `{}`: {cause}", path.display()))
}
