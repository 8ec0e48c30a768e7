//! The local file system as a store.

use std::ffi::OsString;
use std::fs::{self, File, FileType};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clinker_columns::cancel::Cancellation;

use super::{FileCursor, FileKind, FileVersion, Metadata, OpenFile, Store, pipe};

/// The files of this machine and of its mounted volumes.
#[derive(Debug)]
pub struct LocalStore;

impl Store for LocalStore {
    fn stat(&self, path: &Path) -> io::Result<Metadata> {
        let found = fs::metadata(path)?;
        let (modified, created) = (found.modified().ok(), found.created().ok());
        Ok(Metadata { kind: found.file_type().into(), len: found.len(), modified, created, etag: None })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        let describe = |entry: fs::DirEntry| Ok((entry.file_name(), entry.file_type()?.into()));
        fs::read_dir(folder)?.map(|entry| entry.and_then(describe)).collect()
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(path).ok()
    }

    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn OpenFile>>> {
        // Opening a pipe would wait for its writer.
        if path.is_file() { Self::if_regular(File::open(path)?) } else { Ok(None) }
    }

    fn open_stream(&self, path: &Path, cancellation: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
        pipe::open(path, cancellation)
    }
}

impl LocalStore {
    pub fn if_regular(file: File) -> io::Result<Option<Arc<dyn OpenFile>>> {
        Ok(file.metadata()?.is_file().then(|| Self::opened(file)))
    }

    /// `file`, which must be a regular one.
    pub fn opened(file: File) -> Arc<dyn OpenFile> {
        // On Windows, reading at an offset moves the position too.
        Arc::new(LocalFile { file, is_position_free: AtomicBool::new(cfg!(unix)) })
    }
}

#[derive(Debug)]
struct LocalFile {
    file: File,
    /// Whether no reader has taken the file's position, which all duplicates of it share.
    is_position_free: AtomicBool,
}

impl OpenFile for LocalFile {
    fn version(&self) -> io::Result<FileVersion> {
        self.file.metadata().map(|found| FileVersion { len: found.len(), modified: found.modified().ok() })
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(&self.file, out, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(&self.file, out, offset);
    }

    fn read_from(self: Arc<Self>, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        if !self.is_position_free.swap(false, Ordering::Relaxed) {
            return Ok(Box::new(FileCursor::new(self)?.at(offset)));
        }
        // A `File` fills a buffer without first zeroing it, which no reader built on `read_at` can.
        let mut file = self.file.try_clone()?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file))
    }
}

impl From<FileType> for FileKind {
    fn from(kind: FileType) -> Self {
        match () {
            _ if kind.is_file() => Self::Regular,
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Special,
        }
    }
}
