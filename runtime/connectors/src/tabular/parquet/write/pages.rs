//! The encoded pages of a column chunk, which wait in memory or on disk until their row group is written.

use std::io::{self, Write};

use clinker_columns::memory::Frame;
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::errors::Result;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::group::FileLayout;

/// Keeps what is written to it.
pub struct Pages<'l> {
    layout: &'l FileLayout,
    pub frames: Vec<Frame>,
}

impl<'l> Pages<'l> {
    pub fn new(layout: &'l FileLayout) -> Self {
        Self { layout, frames: Vec::new() }
    }

    /// Adds `page`, after its header.
    pub fn push(&mut self, page: CompressedPage) -> Result<PageWriteSpec> {
        let mut out = TrackedWrite::new(self);
        let mut writer = SerializedPageWriter::new(&mut out);
        let written = writer.write_page(page)?;
        writer.close().map(|()| written)
    }
}

impl Write for Pages<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stored = self.layout.memory.store(&self.layout.pages, bytes);
        self.frames.push(stored.map_err(|error| io::Error::other(error.message))?);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
