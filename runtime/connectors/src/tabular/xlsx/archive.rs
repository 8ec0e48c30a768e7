//! The zip archive that holds a workbook: its limits, its checksums, and reading it from several places at once.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock};

use clinker_columns::cancel::Cancellation;
use clinker_columns::sync::Counter;
use clinker_formats::store::FileCursor;
use zip::ZipArchive;

/// The parts that are not sheets, above all the table of texts, are held in memory whole.
const MOST_SHARED_BYTES: u64 = 512 << 20;

/// The library holds a cell whole before its size is known. A real sheet unpacks to about ten times its size.
const MOST_INFLATION: u64 = 100;
const LARGE_PART_BYTES: u64 = 64 << 20;

/// Reads the file from a position of its own, and counts what it reads once it has a counter.
pub struct Archive {
    file: FileCursor,
    pub counter: Arc<OnceLock<Arc<Counter>>>,
}

impl Archive {
    pub fn new(file: FileCursor) -> Self {
        Self { file, counter: Arc::default() }
    }

    /// Another reader of the same file, from its start.
    pub fn reopened(&self) -> Self {
        Self::new(self.file.at(0))
    }

    /// The limit that the workbook's parts break, if they break one.
    pub fn excess(&self) -> zip::result::ZipResult<Option<&'static str>> {
        let (mut archive, mut shared) = (ZipArchive::new(BufReader::new(self.reopened()))?, 0_u64);
        for index in 0..archive.len() {
            let part = archive.by_index_raw(index)?;
            let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
            let is_shared =
                ["sharedstrings.xml", "styles.xml", "workbook.xml"].iter().any(|end| name.ends_with(end));
            shared = shared.saturating_add(if is_shared { part.size() } else { 0 });
            if part.size() > LARGE_PART_BYTES && part.size() / MOST_INFLATION > part.compressed_size() {
                return Ok(Some("a part that unpacks to more than the limit of 100 times its size"));
            }
        }
        Ok((shared > MOST_SHARED_BYTES)
            .then_some("more than the limit of 512 MiB of shared texts and styles"))
    }

    /// Unpacks every part. A checksum is compared only at a part's end, which the reader of a sheet never reaches.
    pub fn verify(&self, cancellation: &Cancellation) -> Result<(), String> {
        let mut archive =
            ZipArchive::new(BufReader::new(self.reopened())).map_err(|cause| cause.to_string())?;
        for index in 0..archive.len() {
            cancellation.check().map_err(|cause| cause.message)?;
            let part = archive.by_index(index).map_err(|cause| cause.to_string())?;
            let (name, size) =
                (String::from_utf8_lossy(part.name_raw()).escape_debug().to_string(), part.size());
            match io::copy(&mut part.take(size.saturating_add(1)), &mut io::sink()) {
                Ok(unpacked) if unpacked <= size => {}
                Ok(_) => return Err(format!("its part `{name}` is longer than it says")),
                Err(cause) => return Err(format!("in its part `{name}`: {cause}")),
            }
        }
        Ok(())
    }
}

impl Read for Archive {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(out)?;
        self.counter.get().map(|read| read.add(count as u64));
        Ok(count)
    }
}

impl Seek for Archive {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
