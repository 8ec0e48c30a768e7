//! The staging folder, which runs share.
//!
//! A run reads each copy through a hard link in a hidden folder of its own, so another run may replace or delete the
//! copy's public name at any time. It holds a lock beside that folder; a folder whose lock is free is a dead run's.
//!
//! A copy has the size and modification time of its original, and needs no other record of them.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_formats::store::Metadata;
use clinker_semantics::paths::FileIdentity;

/// Sources pass over names that start so.
const PREFIX: &str = ".clinker-staging-";
const LOCK_SUFFIX: &str = ".lock";

/// How many hex digits of a hash start a copy's name.
const HASH_DIGITS: usize = 32;
const MOST_EXTENSION_BYTES: usize = 200;

/// One run's part of the staging folder.
pub struct Area {
    shared: PathBuf,
    own: PathBuf,
    _lock: File,
    /// The public name of each copy that the run uses, and the file that had that name then.
    copies: Vec<(PathBuf, FileIdentity)>,
}

/// A copy that no other run can take away.
#[derive(Debug)]
pub enum HeldCopy {
    Linked(PathBuf),
    /// On a file system with no hard links.
    Open(Arc<File>),
}

/// The name of the copy of the file at `absolute`: a hash of that path and of a URL's `query`, and the file's
/// extensions.
pub fn copy_name(absolute: &Path, query: &str) -> String {
    let hash = blake3::hash(&[absolute.as_os_str().as_encoded_bytes(), query.as_bytes()].concat()).to_hex();
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let mut dots = name.match_indices('.').map(|(dot, _)| dot);
    let first = dots.find(|&dot| dot > 0 && name.len() - dot <= MOST_EXTENSION_BYTES);
    format!("{}{}", &hash[..HASH_DIGITS], &name[first.unwrap_or(name.len())..])
}

/// Whether `path` has a name that [`copy_name`] could have given.
pub fn is_copy(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default();
    stem.len() == HASH_DIGITS && stem.iter().all(u8::is_ascii_hexdigit)
}

impl Area {
    /// Deletes what dead runs have left unfinished in `shared`, and makes the folder of the run `id`.
    pub fn open(shared: &Path, id: &str) -> Result<Self> {
        let failed = |cause| RunError::file("stage inputs in", shared.display(), &cause);
        reclaim(shared).map_err(failed)?;
        let own = shared.join(format!("{PREFIX}{id}"));
        let lock = take_lock(&lock_path(&own)).map_err(failed)?;
        let area = Self { shared: shared.to_owned(), own, _lock: lock, copies: Vec::new() };
        fs::create_dir(&area.own).map_err(failed).map(|()| area)
    }

    /// Whether a copy called `name` is there, and no living run uses it.
    pub fn has_leftover(&self, name: &str) -> bool {
        fs::symlink_metadata(self.shared.join(name)).is_ok_and(|found| link_count(&found) == 1)
    }

    /// Takes hold of the copy called `name`, if it was made from the file that `original` describes.
    pub fn reuse(&mut self, name: &str, original: &Metadata) -> Option<HeldCopy> {
        let (public, private) = (self.shared.join(name), self.own.join(name));
        // It is looked at only once it is held, since its name may pass to another file.
        let (found, copy) = match fs::hard_link(&public, &private) {
            Ok(()) => (fs::symlink_metadata(&private).ok()?, HeldCopy::Linked(private.clone())),
            Err(_) => {
                let file = public.is_file().then(|| File::open(&public).ok())??;
                (file.metadata().ok()?, HeldCopy::Open(file.into()))
            }
        };
        let is_same_time = original.modified.is_some() && found.modified().ok() == original.modified;
        if !(found.is_file() && is_ours(&found) && found.len() == original.len && is_same_time) {
            fs::remove_file(private).ok();
            return None;
        }
        self.copies
            .push((public.clone(), FileIdentity::of(if private.exists() { &private } else { &public })));
        Some(copy)
    }

    /// Creates the hidden file in which the copy called `name` is written.
    pub fn create(&self, name: &str) -> io::Result<File> {
        private_file().create_new(true).open(self.unfinished(name))
    }

    /// Gives the complete `file`, which [`create`](Self::create) made, its public name.
    pub fn publish(&mut self, name: &str, file: File) -> io::Result<HeldCopy> {
        let (unfinished, private, public) =
            (self.unfinished(name), self.own.join(name), self.shared.join(name));
        let copy = match fs::hard_link(&unfinished, &private) {
            Ok(()) => HeldCopy::Linked(private),
            Err(_) => HeldCopy::Open(file.into()),
        };
        let identity = FileIdentity::of(&unfinished);
        fs::rename(&unfinished, &public)?;
        self.copies.push((public, identity));
        Ok(copy)
    }

    /// Deletes the public name of each copy, unless another run has given it to one of its own.
    pub fn remove_copies(&self, log: Log) {
        for (path, _) in self.copies.iter().filter(|(path, identity)| FileIdentity::of(path) == *identity) {
            if let Some(cause) =
                fs::remove_file(path).err().filter(|cause| cause.kind() != io::ErrorKind::NotFound)
            {
                log.warn(format_args!("cannot remove the staged copy `{}`: {cause}", path.display()));
            }
        }
    }

    fn unfinished(&self, name: &str) -> PathBuf {
        self.own.join(format!("new-{name}"))
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        remove_run(&self.own);
    }
}

fn lock_path(own: &Path) -> PathBuf {
    let mut path = own.as_os_str().to_owned();
    path.push(LOCK_SUFFIX);
    path.into()
}

fn take_lock(path: &Path) -> io::Result<File> {
    loop {
        let file = private_file().create_new(true).open(path)?;
        file.lock()?;
        // Until it was locked, another run could take it for a dead one's.
        if path.exists() {
            return Ok(file);
        }
    }
}

fn reclaim(shared: &Path) -> io::Result<()> {
    for entry in fs::read_dir(shared)? {
        let (entry, is_free) = (entry?, |file: &File| file.try_lock().is_ok());
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(own) = name.strip_suffix(LOCK_SUFFIX).filter(|own| own.starts_with(PREFIX))
            && let Some(_held) = private_file().open(entry.path()).ok().filter(is_free)
        {
            remove_run(&shared.join(own));
        }
    }
    Ok(())
}

/// Removes a run's folder, and then the lock by which a later run would find it.
fn remove_run(own: &Path) {
    if !fs::remove_dir_all(own).is_err_and(|cause| cause.kind() != io::ErrorKind::NotFound) {
        fs::remove_file(lock_path(own)).ok();
    }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).clone()
}

#[cfg(unix)]
fn link_count(file: &fs::Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::nlink(file)
}

/// In a folder that other users can write, a file of theirs must not pass for a copy.
#[cfg(unix)]
fn is_ours(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::uid(file) == rustix::process::geteuid().as_raw()
}

#[cfg(not(unix))]
fn link_count(_: &fs::Metadata) -> u64 {
    1
}

#[cfg(not(unix))]
fn is_ours(_: &fs::Metadata) -> bool {
    true
}
