//! The one memory budget and the one spill mechanism, for every node that holds records back.
//!
//! Whether bytes stay resident or go to disk is decided here, and never shows in what is read back.

pub mod batch_codec;
mod budget;
mod disk;
mod growth;
mod key_map;
mod log;
mod sorter;
#[cfg(test)]
pub(crate) mod tests;
pub mod wire;

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use budget::{Budget, Holder, Reservation};
pub use disk::DiskShare;
pub use growth::make_room;
pub use key_map::{HashedKeys, KeyMap};
pub use log::{ByteLog, Spool, SpooledBatch};
pub use sorter::{BlockRows, Chunk, Chunks, Rows, Sorter, put_ordered};

use crate::cancel::Cancellation;
use crate::error::{Result, RunError};
use disk::{Disk, Extent};

/// What a worker needs for the block that it is streaming: its text, its columns and its encoded output.
const STREAMING_BYTES: usize = 3 << 19;

/// All the workers' [parts](Memory::part_bytes) together get the limit divided by this. A part exists in several forms
/// at once: as values, as a growing buffer and as output.
const PARTS_OF_LIMIT: usize = 16;
/// An ordinary block is one part under any limit.
const SMALLEST_PART: usize = 1 << 20;
const LARGEST_PART: usize = 16 << 20;

/// However low the limit, something that cannot spill may take this much.
const SMALLEST_WHOLE: usize = 16 << 20;

/// Under a lower limit, a table takes no more room than it will soon need.
const AMPLE_LIMIT: usize = 256 << 20;

/// A run's budget and its spill files. Clones share both.
#[derive(Clone)]
pub struct Memory {
    budget: Budget,
    disk: Arc<Disk>,
    threads: usize,
    limit: usize,
    cancellation: Cancellation,
}

impl Memory {
    /// Touches no file until something spills. The default folder is the system's temporary one.
    pub fn new(limit: u64, spill_dir: Option<PathBuf>, threads: usize) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let streaming = threads.saturating_mul(STREAMING_BYTES).min(limit / 2);
        let disk = Disk::new(spill_dir.unwrap_or_else(std::env::temp_dir), threads);
        // The allocator keeps some of what one phase of a node has freed while the next one fills up.
        let held = limit - streaming;
        Self {
            budget: Budget::new(held - held / 4),
            disk: Arc::new(disk),
            threads,
            limit,
            cancellation: Cancellation::default(),
        }
    }

    /// Limits what the spill files hold at one time.
    pub fn capped(self, bytes: Option<u64>) -> Self {
        bytes.inspect(|&bytes| self.disk.set_cap(bytes));
        self
    }

    /// Lets `cancellation` stop a long merge of spilled runs.
    pub fn cancelled_by(self, cancellation: &Cancellation) -> Self {
        Self { cancellation: cancellation.clone(), ..self }
    }

    /// Fails once the run has been cancelled.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.cancellation.check()
    }

    /// The memory limit in bytes, as the user gave it.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// How many workers the run has.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How much a worker may make of its block at a time. What would grow beyond that is done in parts.
    pub fn part_bytes(&self) -> usize {
        (self.limit / PARTS_OF_LIMIT / self.threads).clamp(SMALLEST_PART, LARGEST_PART)
    }

    /// The most that one thing which cannot spill may take, such as a value.
    pub fn largest_whole(&self) -> usize {
        self.limit.max(SMALLEST_WHOLE)
    }

    /// The longest record that may be read. It is held as input, as values and as output.
    pub fn largest_record(&self) -> usize {
        (self.limit / 4).max(SMALLEST_WHOLE / 2)
    }

    /// The refusal of something that cannot spill. `what` names it, after its node. `remedy` is the other way out.
    #[cold]
    pub fn refusal(&self, what: impl Display, remedy: &str) -> RunError {
        let units = [(30, "G"), (20, "M"), (10, "K")].into_iter();
        let mut units = units.filter(|(shift, _)| self.limit.trailing_zeros() >= *shift);
        let limit = units.next().map_or_else(
            || format!("{} bytes", self.limit),
            |(shift, suffix)| format!("{}{suffix}", self.limit >> shift),
        );
        RunError::config(format!("{what} cannot fit within the memory limit of {limit}"))
            .code("E310")
            .help(format!("raise `--memory-limit`, or {remedy}"))
    }

    /// Counts against the cap what a library keeps in the spill folder.
    pub fn disk_share(&self) -> DiskShare {
        self.disk.share()
    }

    /// A nameless file in the spill folder, for a library that needs a file of its own.
    pub fn scratch_file(&self) -> Result<File> {
        self.disk.create()
    }

    /// For a node that may build large tables with [`make_room`].
    pub fn expect_tables(&self) {
        if self.limit >= AMPLE_LIMIT {
            growth::allow_leaps();
        }
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// How much has gone to disk so far.
    pub fn spilled_bytes(&self) -> u64 {
        self.disk.written()
    }

    /// Keeps a copy of `bytes`: resident if `holder` has room for it, and otherwise on disk.
    pub fn store(&self, holder: &Holder, bytes: &[u8]) -> Result<Frame> {
        Ok(Frame(match holder.try_reserve(bytes.len()) {
            Some(reservation) => Place::Resident { bytes: bytes.into(), _reservation: reservation },
            None => Place::Spilled { extent: self.disk.write(bytes)?, checksum: crc32fast::hash(bytes) },
        }))
    }
}

/// Stored bytes. Dropping the frame gives back its memory, or its claim on a spill file.
pub struct Frame(Place);

enum Place {
    Resident { bytes: Box<[u8]>, _reservation: Reservation },
    Spilled { extent: Extent, checksum: u32 },
}

impl Frame {
    pub fn len(&self) -> usize {
        match &self.0 {
            Place::Resident { bytes, .. } => bytes.len(),
            Place::Spilled { extent, .. } => extent.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes, unless they are on disk.
    #[inline]
    pub fn resident(&self) -> Option<&[u8]> {
        if let Place::Resident { bytes, .. } = &self.0 { Some(bytes) } else { None }
    }

    pub fn read(&self) -> Result<Cow<'_, [u8]>> {
        match &self.0 {
            Place::Resident { bytes, .. } => Ok(Cow::Borrowed(bytes)),
            Place::Spilled { extent, checksum } => {
                let mut bytes = vec![0; extent.len()];
                extent.read(0, &mut bytes)?;
                extent.verify(&bytes, *checksum)?;
                Ok(Cow::Owned(bytes))
            }
        }
    }

    /// Some of the bytes, whose own CRC-32 is `checksum`. They are read into `buffer` if they are on disk.
    fn read_part<'a>(
        &'a self,
        range: Range<usize>,
        checksum: u32,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        match &self.0 {
            Place::Resident { bytes, .. } => Ok(&bytes[range]),
            Place::Spilled { extent, .. } => {
                buffer.resize(range.len(), 0);
                extent.read(range.start, buffer)?;
                extent.verify(buffer, checksum).map(|()| &buffer[..])
            }
        }
    }
}
