//! Publishes to remote stores. An output is written in the spill folder, sent out of sight when it is prepared, and
//! promoted when it is committed. There are no reservations: a store's own conditional write settles a race.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_formats::store::{FileKind, Store};
use clinker_semantics::paths::is_remote;
use foldhash::HashMap;

use super::local::disk::Disk;
use super::{Claim, Ledger, OutputRequest, PartialFile, Reservation, Stager, failure, folder_of};
use crate::context::connectors::remote::{Upload, Uploader};
use crate::context::{Context, Stores};

/// The [`Stager`] of every URL. It hands local paths on to another.
struct RemoteStager {
    local: Box<dyn Stager>,
    stores: Arc<Stores>,
    /// What the name of each local file starts with.
    spill_prefix: PathBuf,
    /// By the local file.
    uploads: Mutex<HashMap<PathBuf, SharedUpload>>,
}

type SharedUpload = Arc<Mutex<Box<dyn Upload>>>;

impl Ledger {
    /// Lets it write to the URLs that the run mounts.
    pub fn with_remote_stores(mut self, context: &Context<'_>) -> Self {
        let folder = context.options.spill_folder().map_or_else(std::env::temp_dir, Path::to_owned);
        let local = std::mem::replace(&mut self.stager, Box::new(super::LocalStager::default()));
        self.stager = Box::new(RemoteStager {
            local,
            stores: context.stores.clone(),
            spill_prefix: folder.join(format!("clinker-{}", context.execution_id)),
            uploads: Mutex::default(),
        });
        self.stores = context.stores.clone();
        self
    }

    /// Checks that the store of a URL can be reached, and that the URL can name a regular file there.
    pub(super) fn check_url(&self, request: OutputRequest<'_>) -> Result<()> {
        let (OutputRequest { producer, path: shown, .. }, store) = (request, self.store());
        let path = Path::new(shown);
        let owned = |error: RunError| RunError { message: format!("{producer}: {}", error.message), ..error };
        let failed = |cause| owned(failure("write", shown, &cause));
        let has_folders = upload_with(&self.stores, path, |uploader, key| {
            uploader.check_access(key).map(|()| uploader.has_folders())
        });
        if !has_folders.map_err(failed)? {
            return Ok(());
        }
        let kind = |path| match store.stat(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(|found| Some(found.kind)).map_err(failed),
        };
        let folder = kind(folder_of(path))?;
        if folder.is_none() && request.creation.makes_folders {
            return Ok(());
        }
        if folder != Some(FileKind::Folder) {
            let message =
                format!("the directory `{}` of `{shown}` does not exist", folder_of(path).display());
            return Err(owned(
                RunError::config(message).help("create it before the run, or set `create_dirs: true`"),
            ));
        }
        match kind(path)? {
            None | Some(FileKind::Regular) => Ok(()),
            Some(_) => Err(owned(
                RunError::config(format!("`{shown}` is not a regular file"))
                    .help("add a file name to `path`"),
            )),
        }
    }

    /// Whether `path` is in a store without folders, where there are none to make.
    pub(super) fn is_in_flat_store(&self, path: &Path) -> bool {
        is_remote(path)
            && upload_with(&self.stores, path, |uploader, _| Ok(!uploader.has_folders())).unwrap_or(false)
    }
}

/// Does `act` with the uploader and the key of the mounted URL `path`.
fn upload_with<T>(
    stores: &Stores,
    path: &Path,
    act: impl FnOnce(&dyn Uploader, &str) -> io::Result<T>,
) -> io::Result<T> {
    let (store, key) = stores.remote(path)?.ok_or(io::ErrorKind::InvalidInput)?;
    act(store.uploader().ok_or(io::ErrorKind::ReadOnlyFilesystem)?, key)
}

impl RemoteStager {
    /// `None` for a local output.
    fn upload(&self, claim: &Claim) -> Option<Arc<Mutex<Box<dyn Upload>>>> {
        lock(&self.uploads).get(&claim.partial).cloned()
    }
}

impl Stager for RemoteStager {
    fn store(&self) -> &dyn Store {
        &*self.stores
    }

    fn inspect(&self, path: &Path) -> io::Result<Option<FileKind>> {
        if is_remote(path) {
            upload_with(&self.stores, path, |uploader, key| uploader.inspect(key))
        } else {
            self.local.inspect(path)
        }
    }

    fn reserve(&self, path: &Path, replaces: bool) -> io::Result<Reservation> {
        if !is_remote(path) {
            return self.local.reserve(path, replaces);
        }
        if !replaces && self.inspect(path)?.is_some() {
            return Ok(Reservation::Exists);
        }
        let upload = upload_with(&self.stores, path, |uploader, key| uploader.begin(key, replaces))?;
        let uploads = &mut *lock(&self.uploads);
        let partial = self.spill_prefix.with_extension(format!("{}.upload", uploads.len()));
        uploads.insert(partial.clone(), Arc::new(Mutex::new(upload)));
        Ok(Reservation::Granted(Claim { path: path.to_owned(), partial, replaces }))
    }

    fn create(&self, claim: &Claim) -> io::Result<PartialFile> {
        if !is_remote(&claim.path) {
            return self.local.create(claim);
        }
        PartialFile::create(Disk::default(), claim.partial.clone()).map_err(|cause| {
            io::Error::other(format!(
                "its local copy `{}` cannot be made in the spill folder: {cause}",
                claim.partial.display()
            ))
        })
    }

    fn prepare(&self, claim: &Claim, len: u64, mode: u32) -> io::Result<()> {
        let Some(upload) = self.upload(claim) else { return self.local.prepare(claim, len, mode) };
        if claim.partial.metadata()?.len() != len {
            let message = format!("`{}` does not have the length written to it", claim.partial.display());
            return Err(io::Error::other(message));
        }
        lock(&upload).send(&claim.partial, mode)
    }

    fn commit(&self, claim: &Claim) -> io::Result<()> {
        self.upload(claim).map_or_else(|| self.local.commit(claim), |upload| lock(&upload).promote())
    }

    fn sync_folder(&self, folder: &Path, committed: &[&Claim]) -> io::Result<()> {
        if is_remote(folder) { Ok(()) } else { self.local.sync_folder(folder, committed) }
    }

    fn abandon(&self, claim: &Claim) -> io::Result<()> {
        self.upload(claim).map_or(Ok(()), |upload| lock(&upload).abort())
    }

    fn release(&self, claim: &Claim) -> Result<(), (Vec<PathBuf>, io::Error)> {
        if !is_remote(&claim.path) {
            return self.local.release(claim);
        }
        let upload = PathBuf::from(format!("{} (its upload)", claim.path.display()));
        let aborted = self.abandon(claim).map_err(|cause| (vec![upload], cause));
        aborted
            .and(self.local.remove_file(&claim.partial).map_err(|cause| (vec![claim.partial.clone()], cause)))
    }

    fn unlock(&self) {
        self.local.unlock();
    }

    fn create_folder(&self, folder: &Path, mode: Option<u32>) -> io::Result<()> {
        if !is_remote(folder) {
            return self.local.create_folder(folder, mode);
        }
        upload_with(&self.stores, folder, |uploader, key| uploader.create_folder(key, mode))
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        if !is_remote(folder) {
            return self.local.remove_folder(folder);
        }
        upload_with(&self.stores, folder, |uploader, key| uploader.remove_folder(key))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        if !is_remote(path) {
            return self.local.remove_file(path);
        }
        upload_with(&self.stores, path, |uploader, key| uploader.remove_file(key))
    }
}
