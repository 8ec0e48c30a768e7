//! The store of a staged input: the bytes of its copy, under the name, size and time of its original.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_columns::cancel::Cancellation;
use clinker_formats::store::{FileCursor, FileKind, FileVersion, LocalStore, Metadata, OpenFile, Store};

use super::area::HeldCopy;

/// Stands for `inner` behind the inputs that are one staged file, and so is asked to open no other.
#[derive(Debug)]
pub struct StagedStore {
    pub inner: Arc<dyn Store>,
    pub copy: HeldCopy,
    /// The original, when it was copied.
    pub metadata: Metadata,
}

impl Store for StagedStore {
    fn stat(&self, _: &Path) -> io::Result<Metadata> {
        Ok(self.metadata)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        self.inner.list(folder)
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        self.inner.read_link(path)
    }

    fn open(&self, _: &Path) -> io::Result<Option<Arc<dyn OpenFile>>> {
        let (file, is_shared) = match &self.copy {
            HeldCopy::Linked(path) => (File::open(path)?, false),
            HeldCopy::Open(file) => (file.try_clone()?, true),
        };
        let version = FileVersion { len: self.metadata.len, modified: self.metadata.modified };
        Ok(Some(Arc::new(OpenCopy { file: LocalStore::opened(file), is_shared, version })))
    }

    fn open_stream(&self, path: &Path, _: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
        self.open(path)?.expect("a copy is a regular file").read_from(0)
    }
}

#[derive(Debug)]
struct OpenCopy {
    file: Arc<dyn OpenFile>,
    /// Whether other readers have the same position in `file`.
    is_shared: bool,
    /// The original's, whose time may be finer than the staging folder keeps.
    version: FileVersion,
}

impl OpenFile for OpenCopy {
    fn version(&self) -> io::Result<FileVersion> {
        Ok(FileVersion { len: self.file.version()?.len, ..self.version })
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(offset, out)
    }

    fn read_from(self: Arc<Self>, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        if self.is_shared {
            Ok(Box::new(FileCursor::new(self)?.at(offset)))
        } else {
            self.file.clone().read_from(offset)
        }
    }
}
