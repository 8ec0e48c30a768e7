//! A file that is being written under its hidden name, and compressed if its final name says so.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use clinker_plan::paths::Compression;

use super::compress::Compressor;
use super::disk::Disk;
use super::{Published, failure};
use crate::error::Result;
use crate::platform;

/// Each time this much has been written, the disk is set to work on it, which leaves little for the sync.
const WRITE_BACK_BYTES: u64 = 8 << 20;
const COPY_BUFFER_BYTES: usize = 1 << 16;

/// What the ledger knows of a staged file.
pub(super) struct Partial {
    pub path: PathBuf,
    /// The final's path, for messages.
    pub shown: String,
    /// Set when its writer is done: its length, or none if it is not wanted.
    ending: OnceLock<Option<u64>>,
    records: OnceLock<u64>,
}

impl Partial {
    pub fn new(path: PathBuf, shown: String) -> Self {
        Self { path, shown, ending: OnceLock::new(), records: OnceLock::new() }
    }

    pub fn published(&self) -> Published {
        let (records, bytes) = (self.records.get().copied(), self.finished_len().unwrap_or(0));
        Published { path: self.shown.clone(), records, bytes }
    }

    pub fn finished_len(&self) -> Option<u64> {
        *self.ending.get().expect("every staged file is finished or discarded before publication")
    }

    pub fn is_discarded(&self) -> bool {
        self.finished_len().is_none()
    }
}

pub struct Staged {
    disk: Disk,
    partial: Arc<Partial>,
    /// Open from a write until `close`.
    file: Option<File>,
    len: u64,
    /// How much of it is on its way to the disk.
    written_back: u64,
    compressor: Option<Box<Compressor>>,
}

impl Staged {
    pub(super) fn create(disk: Disk, partial: Arc<Partial>, threads: usize) -> Result<Self> {
        let created = match disk.create(&partial.path) {
            // The name is reserved, so this is from a dead process with the same id, as in a container.
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                disk.remove(&partial.path).and_then(|()| disk.create(&partial.path))
            }
            created => created,
        };
        created.map_err(|cause| failure("create", &partial.shown, &cause))?;
        let compressor =
            Compression::of(&partial.shown).map(|(format, _)| Box::new(Compressor::new(format, threads)));
        Ok(Self { disk, partial, file: None, len: 0, written_back: 0, compressor })
    }

    /// The path that it will have: the one asked for, with any unique suffix.
    pub fn path(&self) -> &str {
        &self.partial.shown
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes).map_err(|cause| failure("write", self.path(), &cause))
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.compressor {
            Some(_) => self.compress(|compressor, ready| compressor.write(bytes, ready)),
            None => self.store(bytes),
        }
    }

    /// Stores what `step` gets out of the compressor, if there is one.
    fn compress(
        &mut self,
        step: impl FnOnce(&mut Compressor, &mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut ready = Vec::new();
        if let Some(compressor) = &mut self.compressor {
            step(compressor, &mut ready)?;
        }
        if ready.is_empty() { Ok(()) } else { self.store(&ready) }
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                let mut file = self.disk.open(&self.partial.path)?;
                file.seek(SeekFrom::Start(self.len))?;
                closed.insert(file)
            }
        };
        self.disk.write(file, &self.partial.path, bytes)?;
        self.len += bytes.len() as u64;
        // Whole stretches only, as a page that is written to again would go to the disk twice.
        let whole = self.len - self.len % WRITE_BACK_BYTES;
        if whole > self.written_back {
            platform::start_write_back(file, self.written_back..whole);
            self.written_back = whole;
        }
        Ok(())
    }

    /// Gives back the file's descriptor and memory, until the next write.
    pub fn close(&mut self) -> Result<()> {
        self.compress(Compressor::flush).map_err(|cause| failure("write", self.path(), &cause))?;
        self.file = None;
        Ok(())
    }

    /// Replaces the content with what `copy` makes of it.
    pub fn rewrite(
        &mut self,
        copy: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let rewrite = || {
            self.compress(Compressor::finish)?;
            let path = &self.partial.path;
            let old: Box<dyn Read> = match (&self.compressor, self.disk.open(path)?) {
                (Some(compressor), file) => compressor.content(file)?,
                (None, file) => Box::new(file),
            };
            let mut old = BufReader::with_capacity(COPY_BUFFER_BYTES, old);
            self.disk.remove(path)?;
            (self.file, self.len, self.written_back) = (Some(self.disk.create(path)?), 0, 0);
            let mut new = BufWriter::with_capacity(COPY_BUFFER_BYTES, Appender(self));
            copy(&mut old, &mut new)?;
            new.flush()
        };
        rewrite().map_err(|cause| failure("write", self.path(), &cause))
    }

    /// The content is complete.
    pub fn finish(mut self) -> Result<()> {
        self.end().map(drop)
    }

    /// The same for a file of `records` records. Returns its size.
    pub fn finish_records(mut self, records: u64) -> Result<u64> {
        self.partial.records.get_or_init(|| records);
        self.end()
    }

    fn end(&mut self) -> Result<u64> {
        self.compress(Compressor::finish).map_err(|cause| failure("write", self.path(), &cause))?;
        self.partial.ending.get_or_init(|| Some(self.len));
        self.disk.cancellation.check().map(|()| self.len)
    }

    /// The file is not to be published after all.
    pub fn discard(self) {
        self.partial.ending.get_or_init(|| None);
    }
}

struct Appender<'a>(&'a mut Staged);

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.disk.cancellation.check().map_err(io::Error::other)?;
        self.0.append(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
