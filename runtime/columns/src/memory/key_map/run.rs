//! Records on disk, in the order of their hashes.
//!
//! Hashes are uniform, so a run needs no index of keys: each *page* takes an equal range of them. Consecutive pages are
//! stored together as a *segment*, which has a directory of where each page ends and of its checksum.

use std::borrow::Cow;

use super::filter::Filter;
use super::{HashedKeys, Record, range_of};
use crate::error::Result;
use crate::memory::wire::Reader;
use crate::memory::{Frame, Holder, Memory};

/// On average. A whole page is read and scanned to find one key.
const PAGE_BYTES: usize = 512;
const SEGMENT_BYTES: usize = 128 << 10;
/// The directories of a run stay in memory up to this size.
const DIRECTORY_BYTES: usize = 1 << 20;

/// What a directory has for each page: its end, then its checksum.
type Entry = [u8; 12];

pub struct Run {
    pub filter: Filter,
    pub count: usize,
    pub bytes: usize,
    /// How many merges its records have been through.
    pub level: u32,
    pages: usize,
    pages_in_segment: usize,
    segments: Vec<Segment>,
}

struct Segment {
    directory: Frame,
    pages: Frame,
}

impl Run {
    /// Looks for the `keys` at `positions`, and reads no page twice.
    pub fn search(
        &self,
        keys: &HashedKeys,
        mut positions: Vec<usize>,
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let page_of = |position: &usize| range_of(keys.hash(*position), self.pages);
        let segment_of = |position: &usize| page_of(position) / self.pages_in_segment;
        positions.sort_unstable_by_key(|&position| keys.hash(position));
        let mut buffer = Vec::new();
        for positions in positions.chunk_by(|a, b| segment_of(a) == segment_of(b)) {
            let segment = &self.segments[segment_of(&positions[0])];
            let directory = segment.directory.read()?;
            let entry = |page: usize| {
                let entry: &Entry = &directory.as_chunks().0[page];
                let mut entry = Reader(entry);
                (entry.fixed::<8, i64>() as usize, entry.fixed::<4, u32>())
            };
            for positions in positions.chunk_by(|a, b| page_of(a) == page_of(b)) {
                let page = page_of(&positions[0]) % self.pages_in_segment;
                let (start, (end, checksum)) =
                    (page.checked_sub(1).map_or(0, |last| entry(last).0), entry(page));
                let page = segment.pages.read_part(start..end, checksum, &mut buffer)?;
                for &position in positions {
                    if let Some(record) = records(page).find(|record| record.key == keys.key(position)) {
                        found(position, record.value);
                    }
                }
            }
        }
        Ok(())
    }
}

fn records(bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let mut input = Reader(bytes);
    std::iter::from_fn(move || (!input.0.is_empty()).then(|| Record::read(&mut input)))
}

/// Builds a [`Run`] from records that come in the order of the upper halves of their hashes.
pub struct RunWriter<'m> {
    memory: &'m Memory,
    /// The account of the directories, and one that has no room, for the pages.
    holders: [Holder; 2],
    run: Run,
    /// The open segment, and where its open page starts.
    directory: Vec<u8>,
    pages: Vec<u8>,
    page_start: usize,
    /// How many pages have ended.
    page: usize,
}

impl<'m> RunWriter<'m> {
    /// For `count` records, of `bytes` in all.
    pub fn new(memory: &'m Memory, filter: Filter, count: usize, bytes: usize, level: u32) -> Self {
        let pages = (bytes / PAGE_BYTES).min(count).clamp(1, u32::MAX as usize);
        let pages_in_segment = (SEGMENT_BYTES / (bytes / pages).max(PAGE_BYTES)).max(1);
        Self {
            memory,
            holders: [DIRECTORY_BYTES, 0].map(|cap| memory.budget().capped_holder(cap)),
            run: Run { filter, count, bytes, level, pages, pages_in_segment, segments: Vec::new() },
            directory: Vec::new(),
            pages: Vec::new(),
            page_start: 0,
            page: 0,
        }
    }

    pub fn push(&mut self, record: Record<'_>) -> Result<()> {
        self.push_hashed(record, record.hash())
    }

    fn push_hashed(&mut self, record: Record<'_>, hash: u64) -> Result<()> {
        self.end_pages_before(range_of(hash, self.run.pages))?;
        self.run.filter.add(hash);
        record.put(&mut self.pages);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Run> {
        self.end_pages_before(self.run.pages)?;
        Ok(self.run)
    }

    /// Takes all the records of `runs`.
    pub fn merge(mut self, runs: &[Run]) -> Result<Run> {
        let mut cursors = Vec::new();
        for run in runs {
            cursors.extend(
                Cursor { later: run.segments.iter(), bytes: Cow::default(), at: 0, hash: 0 }.settled()?,
            );
        }
        while let Some(least) = (0..cursors.len()).min_by_key(|&index| cursors[index].hash >> 32) {
            let mut cursor = cursors.swap_remove(least);
            let mut rest = Reader(&cursor.bytes[cursor.at..]);
            self.push_hashed(Record::read(&mut rest), cursor.hash)?;
            cursor.at = cursor.bytes.len() - rest.0.len();
            cursors.extend(cursor.settled()?);
        }
        self.finish()
    }

    fn end_pages_before(&mut self, page: usize) -> Result<()> {
        while self.page < page {
            self.directory.extend((self.pages.len() as i64).to_le_bytes());
            self.directory.extend(crc32fast::hash(&self.pages[self.page_start..]).to_le_bytes());
            self.page += 1;
            if self.page.is_multiple_of(self.run.pages_in_segment) || self.page == self.run.pages {
                self.memory.cancellation.check()?;
                let directory = self.memory.store(&self.holders[0], &self.directory)?;
                let pages = self.memory.store(&self.holders[1], &self.pages)?;
                self.run.segments.push(Segment { directory, pages });
                self.directory.clear();
                self.pages.clear();
            }
            self.page_start = self.pages.len();
        }
        Ok(())
    }
}

/// A place in a run that is being merged.
struct Cursor<'r> {
    later: std::slice::Iter<'r, Segment>,
    bytes: Cow<'r, [u8]>,
    /// Where the next record starts, and its hash.
    at: usize,
    hash: u64,
}

impl Cursor<'_> {
    /// Moves on to a segment that has a record left, and hashes that. `None` at the end of the run.
    fn settled(mut self) -> Result<Option<Self>> {
        while self.at == self.bytes.len() {
            let Some(segment) = self.later.next() else { return Ok(None) };
            (self.bytes, self.at) = (segment.pages.read()?, 0);
        }
        self.hash = Record::read(&mut Reader(&self.bytes[self.at..])).hash();
        Ok(Some(self))
    }
}
