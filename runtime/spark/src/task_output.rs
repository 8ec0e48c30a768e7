//! What a task leaves for the coordinator, on the file system that they share.
//!
//! Each attempt writes one file under a name of its own, so a task that is run twice adds nothing: only the
//! attempt that Spark reports is read. The file holds frames of several channels, and a frame holds entries, each a
//! key and a payload.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::wire::{Reader, put_bytes};
use clinker_plan::NodeId;
use serde::{Deserialize, Serialize};

/// A merge holds one frame of each partition.
const FRAME_BYTES: usize = 64 << 10;

/// One of the streams of entries in a task's output file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Channel {
    Failures(NodeId),
    /// The batches of a port.
    Rows(NodeId, u32),
    /// What a sink has encoded.
    Records(NodeId),
    /// The source records that reached a sink.
    Reached,
}

/// Where a frame lies in its file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FrameLocation {
    offset: u64,
    len: usize,
    checksum: u32,
}

pub fn data_path(scratch: &Path, attempt: &str) -> PathBuf {
    scratch.join(format!("{attempt}.data"))
}

pub fn report_path(scratch: &Path, attempt: &str) -> PathBuf {
    scratch.join(format!("{attempt}.report"))
}

/// Writes the output file of one attempt.
pub struct TaskOutputWriter {
    file: File,
    len: u64,
    open: BTreeMap<Channel, Vec<u8>>,
    frames: BTreeMap<Channel, Vec<FrameLocation>>,
}

impl TaskOutputWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create_new(path)?, len: 0, open: BTreeMap::new(), frames: BTreeMap::new() })
    }

    pub fn add(&mut self, channel: Channel, key: &[u8], payload: &[u8]) -> io::Result<()> {
        let frame = self.open.entry(channel).or_default();
        put_entry(key, payload, frame);
        if frame.len() < FRAME_BYTES { Ok(()) } else { self.flush(channel) }
    }

    fn flush(&mut self, channel: Channel) -> io::Result<()> {
        let frame = self.open.entry(channel).or_default();
        if !frame.is_empty() {
            self.file.write_all(frame)?;
            let extent =
                FrameLocation { offset: self.len, len: frame.len(), checksum: crc32fast::hash(frame) };
            self.frames.entry(channel).or_default().push(extent);
            self.len += frame.len() as u64;
            frame.clear();
        }
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<BTreeMap<Channel, Vec<FrameLocation>>> {
        let channels: Vec<Channel> = self.open.keys().copied().collect();
        channels.into_iter().try_for_each(|channel| self.flush(channel))?;
        Ok(std::mem::take(&mut self.frames))
    }
}

fn put_entry(key: &[u8], payload: &[u8], out: &mut Vec<u8>) {
    put_bytes(key, out);
    put_bytes(payload, out);
}

/// One channel of one attempt.
#[derive(Clone, Copy)]
pub struct TaskOutput<'a> {
    pub path: &'a Path,
    pub frames: &'a [FrameLocation],
}

/// Entries that any thread can read, each with the partition that it is from.
pub enum EntryBlock<'a> {
    Stored(usize, &'a Path, FrameLocation),
    Merged(Vec<usize>, Vec<u8>),
}

impl EntryBlock<'_> {
    /// Calls `take` with the partition and the payload of each entry.
    pub fn each(self, mut take: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let (only, partitions, bytes) = match self {
            Self::Stored(partition, path, extent) => (partition, Vec::new(), read(path, extent)?),
            Self::Merged(partitions, bytes) => (0, partitions, bytes),
        };
        let (mut input, mut partitions) = (Reader(&bytes), partitions.into_iter());
        while !input.0.is_empty() {
            let (_, payload) = (input.bytes(), input.bytes());
            take(partitions.next().unwrap_or(only), payload)?;
        }
        Ok(())
    }
}

fn read(path: &Path, FrameLocation { offset, len, checksum }: FrameLocation) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        (crc32fast::hash(&bytes) == checksum)
            .then_some(())
            .ok_or(io::Error::other("it is not what its task wrote"))
    });
    read.map(|()| bytes).map_err(|cause| RunError::file("read", path.display(), &cause))
}

/// The entries of one channel, from all partitions.
pub type EntryBlocks<'a> = Box<dyn Iterator<Item = Result<EntryBlock<'a>>> + Send + 'a>;

/// The entries of one partition after those of another.
pub fn concatenated(partitions: Vec<TaskOutput<'_>>) -> EntryBlocks<'_> {
    Box::new(partitions.into_iter().enumerate().flat_map(|(partition, TaskOutput { path, frames })| {
        frames.iter().map(move |&extent| Ok(EntryBlock::Stored(partition, path, extent)))
    }))
}

/// The entries in order of key, and then of partition. The keys of each partition ascend.
pub fn merged_by_key(partitions: Vec<TaskOutput<'_>>) -> EntryBlocks<'_> {
    let cursors = partitions.into_iter().map(|rest| Cursor { rest, frame: Vec::new(), at: 0 }).collect();
    let mut merge = Merge { cursors, heads: None };
    Box::new(std::iter::from_fn(move || merge.next_block().transpose()))
}

/// A key and its partition, the least first.
type Head = Reverse<(Vec<u8>, usize)>;

struct Merge<'a> {
    cursors: Vec<Cursor<'a>>,
    /// The next key of each partition that has one. `None` until the first block is asked for.
    heads: Option<BinaryHeap<Head>>,
}

struct Cursor<'a> {
    rest: TaskOutput<'a>,
    frame: Vec<u8>,
    at: usize,
}

impl<'a> Merge<'a> {
    fn next_block(&mut self) -> Result<Option<EntryBlock<'a>>> {
        let heads = match &mut self.heads {
            Some(heads) => heads,
            none => {
                let heads = none.insert(BinaryHeap::new());
                for (partition, cursor) in self.cursors.iter_mut().enumerate() {
                    heads.extend(cursor.key()?.map(|key| Reverse((key.to_vec(), partition))));
                }
                heads
            }
        };
        let (mut partitions, mut bytes) = (Vec::new(), Vec::new());
        while bytes.len() < 4 * FRAME_BYTES
            && let Some(Reverse((mut key, partition))) = heads.pop()
        {
            let cursor = &mut self.cursors[partition];
            put_entry(&[], cursor.payload(), &mut bytes);
            partitions.push(partition);
            if let Some(next) = cursor.key()? {
                next.clone_into(&mut key);
                heads.push(Reverse((key, partition)));
            }
        }
        Ok((!partitions.is_empty()).then_some(EntryBlock::Merged(partitions, bytes)))
    }
}

impl Cursor<'_> {
    /// The key of the next entry, whose payload must be taken next.
    fn key(&mut self) -> Result<Option<&[u8]>> {
        if self.at == self.frame.len() {
            let Some(&extent) = self.rest.frames.split_off_first() else { return Ok(None) };
            (self.frame, self.at) = (read(self.rest.path, extent)?, 0);
        }
        Ok(Some(self.payload()))
    }

    fn payload(&mut self) -> &[u8] {
        let mut input = Reader(&self.frame[self.at..]);
        let bytes = input.bytes();
        self.at = self.frame.len() - input.0.len();
        bytes
    }
}
