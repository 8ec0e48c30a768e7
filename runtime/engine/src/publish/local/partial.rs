//! The hidden file that holds an output until it is published.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::disk::Disk;
use crate::platform;

/// Each time this much has been written, the disk is set to work on it, which leaves little for the sync.
const WRITE_BACK_BYTES: u64 = 8 << 20;

/// A local file that is appended to, and needs no descriptor between writes.
pub struct PartialFile {
    disk: Disk,
    path: PathBuf,
    /// Open from a write until `close`.
    file: Option<File>,
    len: u64,
    /// How much of it is on its way to the disk.
    written_back: u64,
}

impl PartialFile {
    pub(in crate::publish) fn create(disk: Disk, path: PathBuf) -> io::Result<Self> {
        match disk.create(&path) {
            // The name is reserved, so this is from a dead process with the same id, as in a container.
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                disk.remove(&path).and_then(|()| disk.create(&path))
            }
            created => created,
        }?;
        Ok(Self { disk, path, file: None, len: 0, written_back: 0 })
    }

    pub fn size(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                let mut file = self.disk.open(&self.path)?;
                file.seek(SeekFrom::Start(self.len))?;
                closed.insert(file)
            }
        };
        self.disk.write(file, &self.path, bytes)?;
        self.len += bytes.len() as u64;
        // Whole stretches only, as a page that is written to again would go to the disk twice.
        let whole = self.len - self.len % WRITE_BACK_BYTES;
        if whole > self.written_back {
            platform::start_write_back(file, self.written_back..whole);
            self.written_back = whole;
        }
        Ok(())
    }

    /// Gives back the descriptor, until the next write.
    pub fn close(&mut self) {
        self.file = None;
    }

    /// Starts again with an empty file, and returns a reader of the old content.
    pub fn restart(&mut self) -> io::Result<Box<dyn Read>> {
        let old = self.disk.open(&self.path)?;
        self.disk.remove(&self.path)?;
        (self.file, self.len, self.written_back) = (Some(self.disk.create(&self.path)?), 0, 0);
        Ok(Box::new(old))
    }
}
