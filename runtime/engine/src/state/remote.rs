//! A state's folder in a remote store.
//!
//! No lock there ends with its process. So the holder keeps rewriting it, and one that has stood still is taken over.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_formats::store::FileKind;
use clinker_plan::url;

use super::{Document, StateFolder};
use crate::context::Context;
use crate::context::connectors::remote::{Condition, Documents, RemoteStore, Revision, Uploader};

const RENEWAL: Duration = Duration::from_secs(10);

/// A lock that has not been renewed for this long is a dead run's.
const EXPIRY: Duration = Duration::from_secs(60);

const LOCK: &str = "lock";

/// A [`StateFolder`] behind a URL.
pub struct RemoteFolder {
    files: Arc<StateFiles>,
    /// The revision of the state that was last read or written, which alone may be replaced.
    revision: Mutex<Option<Revision>>,
    /// The thread that renews the lock, which ends when the sender is dropped.
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// The files of one state.
struct StateFiles {
    store: Arc<dyn RemoteStore>,
    /// The key of the folder.
    folder: String,
    /// The folder's URL, for messages.
    shown: String,
    stem: String,
    execution_id: String,
    lease: Mutex<Lease>,
}

/// The lock as this run last wrote it.
#[derive(Default)]
struct Lease {
    /// `None` before it is taken, and once it is lost.
    revision: Option<Revision>,
    renewals: u64,
}

impl RemoteFolder {
    /// `mounted` is the folder's URL.
    pub fn new(context: &Context<'_>, mounted: &str, stem: String) -> Result<Self> {
        let shown = url::shown(mounted).into_owned();
        let found = context
            .stores
            .remote(Path::new(mounted))
            .and_then(|found| found.ok_or(io::ErrorKind::NotFound.into()));
        let (store, folder) = found.map_err(|cause| RunError::file("reach the state in", &shown, &cause))?;
        let (folder, execution_id) = (folder.to_owned(), context.execution_id.clone());
        let files = StateFiles { store, folder, shown, stem, execution_id, lease: Mutex::default() };
        Ok(Self { files: Arc::new(files), revision: Mutex::default(), renewer: None })
    }
}

impl StateFolder for RemoteFolder {
    fn locate(&self, document: Document) -> String {
        self.files.locate(document.name())
    }

    fn lock(&mut self) -> Result<bool> {
        if !self.files.take_lock().map_err(|cause| self.files.failure("create", LOCK, &cause))? {
            return Ok(false);
        }
        let ((sender, stop), files) = (mpsc::channel(), self.files.clone());
        // A renewal that fails is made up for by the next, and a lost lock shows when it is confirmed.
        let renew = move || {
            while stop.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout)
                && !matches!(files.renew_lock(), Ok(false))
            {}
        };
        let thread =
            thread::Builder::new().spawn(renew).map_err(|cause| self.files.failure("renew", LOCK, &cause))?;
        self.renewer = Some((sender, thread));
        Ok(true)
    }

    fn confirm_lock(&self) -> Result<()> {
        if self.renewer.is_none()
            || self.files.renew_lock().map_err(|cause| self.files.failure("renew", LOCK, &cause))?
        {
            return Ok(());
        }
        Err(lost(format!("another run has taken over the state's lock, {}", self.files.locate(LOCK))))
    }

    fn load(&self, document: Document) -> Result<Option<Vec<u8>>> {
        let (files, name) = (&self.files, document.name());
        let found =
            files.documents().load(&files.key(name)).map_err(|cause| files.failure("read", name, &cause))?;
        if document == Document::State {
            *lock(&self.revision) = found.as_ref().map(|found| found.revision.clone());
        }
        Ok(found.map(|found| found.bytes))
    }

    fn store(&self, document: Document, bytes: &[u8]) -> Result<()> {
        let (files, name, revision) = (&self.files, document.name(), &mut *lock(&self.revision));
        self.confirm_lock()?;
        let condition = match document {
            Document::State => revision.as_ref().map_or(Condition::Absent, Condition::Is),
            Document::Note => Condition::Any,
        };
        let stored =
            files.create_folder().and_then(|()| files.documents().store(&files.key(name), bytes, condition));
        let stored = stored.map_err(|cause| files.failure("write", name, &cause))?;
        let stored = stored
            .ok_or_else(|| lost(format!("another run has changed the state, {}", files.locate(name))))?;
        if document == Document::State {
            *revision = Some(stored);
        }
        Ok(())
    }

    fn remove(&self, document: Document) -> Result<()> {
        let (files, name) = (&self.files, document.name());
        files.uploader().remove_file(&files.key(name)).map_err(|cause| files.failure("remove", name, &cause))
    }
}

impl Drop for RemoteFolder {
    fn drop(&mut self) {
        let Some((sender, thread)) = self.renewer.take() else { return };
        drop(sender);
        thread.join().ok();
        // A lock that cannot be removed expires.
        if let Ok(Some(_)) = self.files.own_lock() {
            self.files.uploader().remove_file(&self.files.key(LOCK)).ok();
        }
    }
}

impl StateFiles {
    fn uploader(&self) -> &dyn Uploader {
        self.store.uploader().expect("a store that can only be read has no folders")
    }

    fn documents(&self) -> &dyn Documents {
        self.uploader().documents()
    }

    fn key(&self, extension: &str) -> String {
        format!("{}/{}.{extension}", self.folder, self.stem).trim_start_matches('/').to_owned()
    }

    fn locate(&self, extension: &str) -> String {
        format!("`{}/{}.{extension}`", self.shown, self.stem)
    }

    fn failure(&self, action: &str, extension: &str, cause: &io::Error) -> RunError {
        RunError::transient(format!("the state: cannot {action} {}: {cause}", self.locate(extension)))
            .caused_by(cause)
    }

    fn create_folder(&self) -> io::Result<()> {
        let exists = |folder: &Path| match self.store.stat(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            found => found.map(|found| found.kind == FileKind::Folder),
        };
        let mut missing = Vec::new();
        for folder in Path::new(&self.folder).ancestors().take_while(|_| self.uploader().has_folders()) {
            if exists(folder)? {
                break;
            }
            missing.push(folder);
        }
        missing.into_iter().rev().try_for_each(|folder| {
            // Another run may be making it too.
            let created = self.uploader().create_folder(&folder.to_string_lossy(), None);
            created.or_else(|cause| if exists(folder)? { Ok(()) } else { Err(cause) })
        })
    }

    /// False if another run has the lock.
    fn take_lock(&self) -> io::Result<bool> {
        let (lease, key) = (&mut *lock(&self.lease), &self.key(LOCK));
        self.create_folder()?;
        if self.write_lock(lease, Condition::Absent)? {
            return Ok(true);
        }
        // The age is taken second, so it is that of this revision or of a later one.
        match self.documents().load(key)? {
            Some(held) if self.documents().age(key)? >= Some(EXPIRY) => {
                self.write_lock(lease, Condition::Is(&held.revision))
            }
            Some(_) => Ok(false),
            None => self.write_lock(lease, Condition::Absent),
        }
    }

    /// False if the lock is not this run's.
    fn renew_lock(&self) -> io::Result<bool> {
        let lease = &mut *lock(&self.lease);
        let Some(revision) = lease.revision.clone() else { return Ok(false) };
        if self.write_lock(lease, Condition::Is(&revision))? {
            return Ok(true);
        }
        // An earlier renewal that seemed to fail may have taken place.
        lease.revision = self.own_lock()?;
        lease.revision.clone().map_or(Ok(false), |revision| self.write_lock(lease, Condition::Is(&revision)))
    }

    /// The lock's revision, if this run wrote it.
    fn own_lock(&self) -> io::Result<Option<Revision>> {
        let held = self.documents().load(&self.key(LOCK))?;
        Ok(held.filter(|held| held.bytes.starts_with(self.execution_id.as_bytes())).map(|held| held.revision))
    }

    /// Each content differs from the last, so that its revision does.
    fn write_lock(&self, lease: &mut Lease, condition: Condition<'_>) -> io::Result<bool> {
        lease.renewals += 1;
        let content = format!("{} {}\n", self.execution_id, lease.renewals);
        let stored = self.documents().store(&self.key(LOCK), content.as_bytes(), condition)?;
        Ok(stored.map(|revision| lease.revision = Some(revision)).is_some())
    }
}

fn lost(message: String) -> RunError {
    RunError::transient(message).code("E407").help(
        "this run was out of touch with the store for over a minute; run again once the other has ended",
    )
}
