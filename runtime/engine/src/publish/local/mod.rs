//! Publishes on the local file system: a hidden file beside each output is synced, and then renamed.

pub(super) mod disk;
pub(super) mod hidden;
mod journal;
mod partial;
mod replace;
mod reservation;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use clinker_columns::sync::lock;
use clinker_formats::store::{FileKind, LocalStore, Store};

pub use self::journal::{Journal, reclaim_hidden_files};
pub use self::partial::PartialFile;
pub use self::replace::{Permissions, Replacement, open_device};

use self::disk::Disk;
use self::reservation::{Reservations, Reserved};
use super::stager::{Claim, Reservation, Stager};
use crate::platform;

/// The [`Stager`] of the local file system.
#[derive(Default)]
pub struct LocalStager {
    disk: Disk,
    reservations: Mutex<Reservations>,
    /// How many claims have been granted.
    claims: AtomicUsize,
}

impl From<Disk> for LocalStager {
    fn from(disk: Disk) -> Self {
        Self { disk, ..Self::default() }
    }
}

impl Stager for LocalStager {
    fn store(&self) -> &dyn Store {
        &LocalStore
    }

    fn inspect(&self, path: &Path) -> io::Result<Option<FileKind>> {
        Ok(self.disk.inspect(path)?.map(|found| found.file_type().into()))
    }

    fn reserve(&self, path: &Path, replaces: bool) -> io::Result<Reservation> {
        let (reservations, lock_file) = (&mut *lock(&self.reservations), hidden::reservation(path));
        let is_taken = || Ok::<_, io::Error>(!replaces && self.inspect(path)?.is_some());
        // A dead run's reservation beside an existing file is still worth clearing.
        if is_taken()? && self.inspect(&lock_file)?.is_none() {
            return Ok(Reservation::Exists);
        }
        if let Reserved::ByAnother(owner) = reservations.take(&self.disk, path)? {
            return Ok(Reservation::Busy(format!("{owner}, which holds `{}`", lock_file.display())));
        }
        // The run that held the reservation a moment ago may have published since.
        if let taken @ (Ok(true) | Err(_)) = is_taken() {
            reservations.give_back(&self.disk, path)?;
            return taken.map(|_| Reservation::Exists);
        }
        let number = self.claims.fetch_add(1, Relaxed);
        if number == 0 {
            platform::raise_open_file_limit();
        }
        let partial = hidden::partial(path, number);
        Ok(Reservation::Granted(Claim { path: path.to_owned(), partial, replaces }))
    }

    fn create(&self, claim: &Claim) -> io::Result<PartialFile> {
        PartialFile::create(self.disk.clone(), claim.partial.clone())
    }

    fn prepare(&self, Claim { partial, .. }: &Claim, len: u64, mode: u32) -> io::Result<()> {
        let file = self.disk.open(partial)?;
        self.disk.set_mode(&file, partial, mode)?;
        self.disk.sync(&file, partial)?;
        if file.metadata()?.len() == len {
            return Ok(());
        }
        Err(io::Error::other(format!("`{}` does not have the length written to it", partial.display())))
    }

    fn commit(&self, Claim { path, partial, replaces }: &Claim) -> io::Result<()> {
        if *replaces {
            return self.disk.rename(partial, path);
        }
        match self.disk.rename_no_replace(partial, path) {
            Err(cause) if platform::is_unsupported(&cause) => {}
            renamed => return renamed,
        }
        // As on NFS. A link refuses an existing name just as atomically, and the hidden name goes afterwards.
        match self.disk.link(partial, path) {
            Err(cause) if platform::is_unsupported(&cause) => {}
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
            linked => return linked,
        }
        // With no links either, the reservation still keeps every other run out between these two steps.
        match self.inspect(path)? {
            Some(_) => Err(io::ErrorKind::AlreadyExists.into()),
            None => self.disk.rename(partial, path),
        }
    }

    fn sync_folder(&self, folder: &Path, committed: &[&Claim]) -> io::Result<()> {
        let sync_file = |claim: &&Claim| self.disk.sync(&self.disk.open(&claim.path)?, &claim.path);
        match self.disk.sync_folder(folder) {
            // As on SMB and Windows, where syncing a file under its new name commits that name.
            Err(cause) if platform::is_unsupported(&cause) => committed.iter().try_for_each(sync_file),
            synced => synced,
        }
    }

    fn release(&self, claim: &Claim) -> Result<(), (Vec<PathBuf>, io::Error)> {
        // The reservation outlives a partial that cannot be removed, since it leads a later run to that partial.
        let (reservation, partial) = (hidden::reservation(&claim.path), &claim.partial);
        self.disk.remove(partial).map_err(|cause| (vec![reservation.clone(), partial.clone()], cause))?;
        self.disk.remove(&reservation).map_err(|cause| (vec![reservation], cause))
    }

    fn unlock(&self) {
        *lock(&self.reservations) = Reservations::default();
    }

    fn create_folder(&self, folder: &Path, mode: Option<u32>) -> io::Result<()> {
        self.disk.create_folder(folder, mode)
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        self.disk.remove_folder(folder)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }
}
