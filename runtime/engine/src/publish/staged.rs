//! A file that is being written under its hidden name, and compressed if its final name says so.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::sync::Arc;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::Result;
use clinker_plan::file_names::Compression;
use clinker_plan::url;

use super::compress::Compressor;
use super::{PartialFile, PendingFile, Published, failure};

const COPY_BUFFER_BYTES: usize = 1 << 16;

/// The writer of one output. It must be finished or discarded before the run publishes.
pub struct StagedFile {
    file: Arc<PendingFile>,
    partial: PartialFile,
    compressor: Option<Box<Compressor>>,
    cancellation: Cancellation,
}

impl StagedFile {
    pub(super) fn new(
        file: Arc<PendingFile>,
        partial: PartialFile,
        threads: usize,
        cancellation: Cancellation,
    ) -> Self {
        let compressor =
            Compression::of(&file.shown).map(|(format, _)| Box::new(Compressor::new(format, threads)));
        Self { file, partial, compressor, cancellation }
    }

    /// The path that it will have: the one asked for, with any unique suffix.
    pub fn path(&self) -> &str {
        &self.file.shown
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes).map_err(|cause| failure("write", self.path(), &cause))
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.compressor {
            Some(_) => self.compress(|compressor, ready| compressor.write(bytes, ready)),
            None => self.partial.append(bytes),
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
        if ready.is_empty() { Ok(()) } else { self.partial.append(&ready) }
    }

    /// Gives back the file's descriptor and memory, until the next write.
    pub fn close(&mut self) -> Result<()> {
        self.compress(Compressor::flush).map_err(|cause| failure("write", self.path(), &cause))?;
        self.partial.close();
        Ok(())
    }

    /// Replaces the content with what `copy` makes of it.
    pub fn rewrite(
        &mut self,
        copy: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let rewrite = || {
            self.compress(Compressor::finish)?;
            let mut old = self.partial.restart()?;
            if let Some(compressor) = &self.compressor {
                old = compressor.decompress(old)?;
            }
            let mut old = BufReader::with_capacity(COPY_BUFFER_BYTES, old);
            let mut new = BufWriter::with_capacity(COPY_BUFFER_BYTES, Appender(self));
            copy(&mut old, &mut new)?;
            new.flush()
        };
        rewrite().map_err(|cause| failure("write", self.path(), &cause))
    }

    /// Completes a file that holds no records, such as a sidecar.
    pub fn finish(self) -> Result<()> {
        self.complete(None).map(drop)
    }

    /// Completes a file of `records` records, and returns its size.
    pub fn finish_records(self, records: u64) -> Result<u64> {
        self.complete(Some(records))
    }

    fn complete(mut self, records: Option<u64>) -> Result<u64> {
        self.compress(Compressor::finish).map_err(|cause| failure("write", self.path(), &cause))?;
        let bytes = self.partial.size();
        self.file
            .result
            .get_or_init(|| Some(Published { path: url::shown(self.path()).into_owned(), records, bytes }));
        self.cancellation.check().map(|()| bytes)
    }

    /// Leaves the file out of the publication.
    pub fn discard(self) {
        self.file.result.get_or_init(|| None);
    }
}

struct Appender<'a>(&'a mut StagedFile);

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.cancellation.check().map_err(io::Error::other)?;
        self.0.append(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
