//! Where files are kept. Sources find and read their files only through a [`Store`].

mod local;
pub mod pipe;
mod recording;
mod stream;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use clinker_columns::cancel::Cancellation;
use serde::{Deserialize, Serialize};

pub use self::local::LocalStore;
pub use self::recording::Recording;
pub use self::stream::Bytes;

/// Read access to a tree of files, such as the local file system.
pub trait Store: Debug + Send + Sync {
    /// Describes what `path` leads to, following symbolic links.
    fn stat(&self, path: &Path) -> io::Result<Metadata>;

    /// The names in `folder`, in any order. Symbolic links are not followed.
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>>;

    /// For a store without folders, the files whose paths start with `prefix`. Unless it is `recursive`, those with a
    /// further `/` may be left out. `None` from any other store.
    fn list_prefix(&self, _prefix: &str, _recursive: bool) -> io::Result<Option<Listing>> {
        Ok(None)
    }

    /// The target of `path`, if it is a symbolic link.
    fn read_link(&self, path: &Path) -> Option<PathBuf>;

    /// Announces that `path` will soon be opened and read whole, so that a remote store can start on it.
    fn will_open(&self, _path: &Path) {}

    /// Opens a file that can be read at any offset. `None` for anything else, such as a pipe.
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn OpenFile>>>;

    /// Opens a file that [`open`](Self::open) declined, to be read once from start to end.
    fn open_stream(&self, path: &Path, cancellation: &Cancellation) -> io::Result<Box<dyn Read + Send>>;

    /// Whether `path` leads to a folder.
    fn is_folder(&self, path: &Path) -> bool {
        self.stat(path).is_ok_and(|found| found.kind == FileKind::Folder)
    }
}

/// Some files with their paths, in any order.
pub type Listing = Vec<(String, Metadata)>;

/// An open regular file. It stays the same file even if another takes its name.
pub trait OpenFile: Debug + Send + Sync {
    /// The version that the file has now.
    fn version(&self) -> io::Result<FileVersion>;

    /// Reads some of the bytes at `offset`. Several threads may do so at once.
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize>;

    /// Announces the ranges that [`read_at`](Self::read_at) will read, in their order, so that a remote file can fetch
    /// them whole and ahead of time.
    fn will_read(&self, _ranges: &mut dyn Iterator<Item = Range<u64>>) {}

    /// A sequential reader from `offset`. Any number may be in use at once.
    fn read_from(self: Arc<Self>, offset: u64) -> io::Result<Box<dyn Read + Send>>;
}

/// What a name in a store stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    Special,
}

/// What a store knows about a file or folder.
#[derive(Clone, Copy, Debug)]
pub struct Metadata {
    pub kind: FileKind,
    pub len: u64,
    pub modified: Option<SystemTime>,
    pub created: Option<SystemTime>,
    /// A digest of the ETag of a remote file that has one. It changes whenever the content does.
    pub etag: Option<[u8; 16]>,
}

/// A file's size and modification time, which show whether it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    pub len: u64,
    pub modified: Option<SystemTime>,
}

/// A seekable reader of an open file. Each clone has a position of its own.
#[derive(Clone, Debug)]
pub struct FileCursor {
    file: Arc<dyn OpenFile>,
    size: u64,
    position: u64,
}

impl FileCursor {
    pub fn new(file: Arc<dyn OpenFile>) -> io::Result<Self> {
        Ok(Self { size: file.version()?.len, file, position: 0 })
    }

    /// Another reader of the same file, from `position`.
    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    /// See [`OpenFile::will_read`].
    pub fn will_read(&self, mut ranges: impl Iterator<Item = Range<u64>>) {
        self.file.will_read(&mut ranges);
    }

    /// The file's size when the first cursor was made.
    pub fn size(&self) -> u64 {
        self.size
    }
}

impl Read for FileCursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(self.position, out).inspect(|&count| self.position += count as u64)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
