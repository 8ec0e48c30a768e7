//! The zip archive that holds a workbook: its limits, its checksums, and reading it from several places at once.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock};

use clinker_columns::cancel::Cancellation;
use clinker_columns::sync::Counter;
use clinker_formats::store::FileCursor;
use zip::ZipArchive;

/// The parts that are not sheets, above all the table of texts, are read before any cell.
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

    /// The number and the size of the part whose name has this `ending`, if there is just one.
    pub fn only_part(&self, ending: &str) -> zip::result::ZipResult<Option<(usize, u64)>> {
        let (mut archive, mut found) = (ZipArchive::new(BufReader::new(self.reopened()))?, Vec::new());
        for index in 0..archive.len() {
            let part = archive.by_index_raw(index)?;
            if part.name_raw().to_ascii_lowercase().ends_with(ending.as_bytes()) {
                found.push((index, part.size()));
            }
        }
        Ok(found.pop().filter(|_| found.is_empty()))
    }

    /// Unpacks every part. A checksum is compared only at a part's end, which the reader of a sheet never reaches.
    pub fn verify(&self, cancellation: &Cancellation) -> Result<(), String> {
        let mut archive =
            ZipArchive::new(BufReader::new(self.reopened())).map_err(|cause| cause.to_string())?;
        for index in 0..archive.len() {
            let part = archive.by_index(index).map_err(|cause| cause.to_string())?;
            let (name, size) =
                (String::from_utf8_lossy(part.name_raw()).escape_debug().to_string(), part.size());
            let mut rest = part.take(size.saturating_add(1));
            while io::copy(&mut rest.by_ref().take(LARGE_PART_BYTES), &mut io::sink())
                .map_err(|cause| format!("in its part `{name}`: {cause}"))?
                > 0
            {
                cancellation.check().map_err(|cause| cause.message)?;
            }
            if rest.limit() == 0 {
                return Err(format!("its part `{name}` is longer than it says"));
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
