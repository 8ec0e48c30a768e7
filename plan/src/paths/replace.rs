//! Replaces one file atomically, outside a run's publication.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::resolve;

/// The new content of a file, kept under a hidden name until it is complete. Dropping it leaves the old file.
pub struct Replacement {
    new: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// A link at `path` is followed. An existing file must be writable, and passes on its mode and, if it can, its owner.
    pub fn begin(path: &Path) -> io::Result<Self> {
        let path = resolve(path);
        let old = match File::options().write(true).open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?.metadata()?),
        };
        let create = |hidden: &Path| {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, if old.is_some() { 0o600 } else { 0o666 });
            options.write(true).create_new(true).open(hidden)
        };
        let new =
            tempfile::Builder::new().prefix(".clinker-").make_in(path.parent().unwrap_or(&path), create)?;
        if let Some(old) = old {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away, but any member may set its group.
                fchown(new.as_file(), Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(new.as_file(), None, Some(old.gid())))
                    .ok();
            }
            new.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { new, path })
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        io::Write::write_all(self.new.as_file_mut(), bytes)
    }

    pub fn commit(self) -> io::Result<()> {
        self.new.as_file().sync_all()?;
        self.new.persist(self.path).map(drop).map_err(|failed| failed.error)
    }
}
