//! Publishes a single file that belongs to no run's outputs, such as a plan, a preview or a fixed pipeline.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use clinker_semantics::paths::resolve;
use uuid::Uuid;

use super::{Claim, LocalStager, Stager, disk, hidden};

/// Who may use a file that a [`Replacement`] writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permissions {
    /// Only its owner, as for the outputs of a run. A symbolic link at its path is itself replaced.
    Private,
    /// Whoever could use the old file, which must be writable, and to which a symbolic link is followed.
    Inherited,
}

/// The new content of a file, kept under a hidden name until it is complete. Dropping it leaves the old file.
///
/// It reserves nothing, so of two that overlap the later wins.
pub struct Replacement {
    stager: LocalStager,
    claim: Claim,
    file: File,
}

impl Replacement {
    /// Replaces the file at `path` with `bytes`, atomically.
    pub fn write(path: &Path, permissions: Permissions, bytes: &[u8]) -> io::Result<()> {
        let mut replacement = Self::begin(path, permissions)?;
        replacement.append(bytes)?;
        replacement.commit()
    }

    pub fn begin(path: &Path, permissions: Permissions) -> io::Result<Self> {
        let (stager, inherits) = (LocalStager::default(), permissions == Permissions::Inherited);
        let path = if inherits { resolve(path) } else { path.to_owned() };
        let old = inherits.then(|| File::options().write(true).open(&path)?.metadata());
        let old = old.map_or(Ok(None), disk::unless_missing)?;
        // The low bits are random, which keeps apart the processes of two containers that have one id.
        let partial = hidden::partial(&path, Uuid::now_v7().as_u128() as u32 as usize);
        let file = if inherits && old.is_none() {
            File::create_new(&partial)
        } else {
            stager.disk.create(&partial)
        }?;
        let replacement = Self { stager, claim: Claim { path, partial, replaces: true }, file };
        if let Some(old) = old {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away, but any member may set its group.
                fchown(&replacement.file, Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(&replacement.file, None, Some(old.gid())))
                    .ok();
            }
            replacement.file.set_permissions(old.permissions())?;
        }
        Ok(replacement)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    pub fn commit(self) -> io::Result<()> {
        self.stager.disk.sync(&self.file, &self.claim.partial)?;
        self.stager.commit(&self.claim)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        self.stager.remove_file(&self.claim.partial).ok();
    }
}

/// Opens `path` for appending if it is a device or a pipe, which must not be replaced.
pub fn open_device(path: &Path) -> io::Result<Option<File>> {
    // `/dev/stdout` passes for a regular file while it is redirected to one.
    let is_device = path.starts_with("/dev/fd")
        || path.parent() == Some("/dev".as_ref())
        || (path.exists() && !path.is_file());
    is_device.then(|| File::options().append(true).open(path)).transpose()
}
