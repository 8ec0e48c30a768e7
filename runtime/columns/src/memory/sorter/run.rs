//! A sorted run, stored so that any range of keys can be read without the rest.
//!
//! A run is a list of *segments*, each resident or spilled as a whole. A segment is cut into *pages* of whole
//! rows, and has an index of each page's length, checksum and first key. The index spills as the rows do.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::Workspace;
use super::buffer::{ROW_OVERHEAD, RowBuffer};
use crate::error::Result;
use crate::memory::disk::Extent;
use crate::memory::wire::{Reader, put_bytes, put_count};
use crate::memory::{Frame, Reservation};

/// A segment is written while it is still in the second-level cache. The size is a power of two, which the
/// allocator does not round up.
const LARGEST_SEGMENT: usize = 512 << 10;

/// Rows in key order, in memory or on disk.
pub struct SortedRun {
    segments: Vec<(Arc<Segment>, Frame)>,
    pub bytes: u64,
    /// The most that reading one of its pages can take.
    pub heaviest_page: usize,
}

/// Consecutive pages of a run, which are stored together.
pub enum Segment {
    Resident { bytes: Vec<u8>, _reservation: Reservation },
    Spilled(Extent),
}

impl Segment {
    /// Appends consecutive pages to `out`.
    pub fn read(&self, pages: &[Page], out: &mut Vec<u8>) -> Result<()> {
        let range = pages[0].bytes.start..pages[pages.len() - 1].bytes.end;
        match self {
            Self::Resident { bytes, .. } => out.extend_from_slice(&bytes[range]),
            Self::Spilled(extent) => {
                let start = out.len();
                out.resize(start + range.len(), 0);
                extent.read(range.start, &mut out[start..])?;
                let mut read = Reader(&out[start..]);
                for page in pages {
                    extent.verify(read.take(page.bytes.len()), page.checksum)?;
                }
            }
        }
        Ok(())
    }
}

/// The least part of a segment that is read by itself.
#[derive(Clone)]
pub struct Page {
    /// Where the page lies in its segment.
    pub bytes: Range<usize>,
    checksum: u32,
}

/// Builds a [`SortedRun`] from rows that come in order.
pub struct RunWriter<'a> {
    workspace: &'a Workspace,
    run: SortedRun,
    segment_bytes: usize,
    bytes: Vec<u8>,
    /// Where each page of the open segment starts, and where its first key lies.
    pages: Vec<(usize, Range<usize>)>,
    page_weight: usize,
    last_key: Range<usize>,
}

impl<'a> RunWriter<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            run: SortedRun { segments: Vec::new(), bytes: 0, heaviest_page: 0 },
            segment_bytes: (1 << (workspace.buffer_bytes / 2).ilog2()).min(LARGEST_SEGMENT),
            bytes: Vec::new(),
            pages: Vec::new(),
            page_weight: 0,
            last_key: 0..0,
        }
    }

    /// Adds sorted rows that all come after those added before.
    pub fn extend(&mut self, rows: &RowBuffer) -> Result<()> {
        for row in rows.iter_from(0) {
            if self.bytes.len() + row.bytes.len() > self.bytes.capacity() {
                self.store_segment()?;
                self.bytes.reserve_exact(self.segment_bytes.max(row.bytes.len()));
            }
            let key_end = self.bytes.len() + row.bytes.len() - row.payload().len();
            self.last_key = key_end - row.unique_key().len()..key_end;
            if self.pages.is_empty() || self.page_weight >= self.workspace.page_bytes {
                self.start_page();
            }
            self.page_weight += row.bytes.len() + ROW_OVERHEAD;
            self.bytes.extend_from_slice(row.bytes);
        }
        Ok(())
    }

    /// The run ends in an empty page under its last key, which tells a merge when it is done with the run.
    pub fn finish(mut self) -> Result<SortedRun> {
        self.start_page();
        self.store_segment()?;
        Ok(self.run)
    }

    fn start_page(&mut self) {
        self.run.heaviest_page = self.run.heaviest_page.max(mem::take(&mut self.page_weight));
        self.pages.push((self.bytes.len(), self.last_key.clone()));
    }

    fn store_segment(&mut self) -> Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        let Workspace { memory, holder, .. } = self.workspace;
        self.run.bytes += self.bytes.len() as u64;
        let mostly_full = self.bytes.len() >= self.bytes.capacity() / 8 * 7;
        let reservation =
            holder.try_reserve(if mostly_full { self.bytes.capacity() } else { self.bytes.len() });
        let index = memory.store(holder, &self.index(reservation.is_none()))?;
        let segment = match reservation {
            Some(_reservation) if mostly_full => {
                Segment::Resident { bytes: mem::take(&mut self.bytes), _reservation }
            }
            Some(_reservation) => Segment::Resident { bytes: self.bytes.clone(), _reservation },
            None => Segment::Spilled(memory.disk.write(&self.bytes)?),
        };
        self.run.segments.push((Arc::new(segment), index));
        self.bytes.clear();
        self.pages.clear();
        Ok(())
    }

    fn index(&self, with_checksums: bool) -> Vec<u8> {
        let mut index = Vec::with_capacity(self.pages.len() * 48);
        let ends = self.pages.iter().skip(1).map(|(start, _)| *start).chain([self.bytes.len()]);
        for ((start, key), end) in self.pages.iter().zip(ends) {
            let checksum = if with_checksums { crc32fast::hash(&self.bytes[*start..end]) } else { 0 };
            put_count((end - start) as u64, &mut index);
            index.extend_from_slice(&checksum.to_le_bytes());
            put_bytes(&self.bytes[key.clone()], &mut index);
        }
        index
    }
}

/// Walks the pages of a run, letting go of each segment as it leaves it.
pub struct Cursor {
    later_segments: std::vec::IntoIter<(Arc<Segment>, Frame)>,
    index: Vec<u8>,
    /// Where the first key of `page` lies in the index. The next page's entry follows it.
    key: Range<usize>,
    pub segment: Arc<Segment>,
    pub page: Page,
}

impl Cursor {
    pub fn at_start(run: SortedRun) -> Result<Self> {
        let mut later_segments = run.segments.into_iter();
        let (segment, index) = later_segments.next().expect("a run has a row");
        let (index, page) = (index.read()?.into_owned(), Page { bytes: 0..0, checksum: 0 });
        let mut cursor = Self { later_segments, index, key: 0..0, segment, page };
        cursor.advance()?;
        Ok(cursor)
    }

    pub fn first_key(&self) -> &[u8] {
        &self.index[self.key.clone()]
    }

    /// False if this was the last page.
    pub fn advance(&mut self) -> Result<bool> {
        if self.key.end == self.index.len() {
            let Some((segment, index)) = self.later_segments.next() else { return Ok(false) };
            (self.segment, self.index) = (segment, index.read()?.into_owned());
            (self.key, self.page.bytes) = (0..0, 0..0);
        }
        let mut entry = Reader(&self.index[self.key.end..]);
        let start = self.page.bytes.end;
        self.page = Page { bytes: start..start + entry.size(), checksum: entry.fixed() };
        let key_len = entry.bytes().len();
        let key_end = self.index.len() - entry.0.len();
        self.key = key_end - key_len..key_end;
        Ok(true)
    }
}

#[cfg(test)]
impl SortedRun {
    pub fn damage(&self) {
        let Segment::Spilled(extent) = &*self.segments[0].0 else { panic!("the run is resident") };
        extent.damage(extent.len() / 2);
    }
}
