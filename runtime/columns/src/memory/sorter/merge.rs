//! Cuts sorted runs into chunks of neighbouring keys, which workers then read and order in parallel.
//!
//! Only the indexes are merged in sequence. A chunk is the next pages by first key, and the page before them
//! in each run, which may reach into the chunk's range.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::mem;
use std::sync::Arc;

use super::buffer::RowBuffer;
use super::run::{Cursor, Page, RunWriter, Segment, SortedRun};
use super::{Workspace, in_parallel};
use crate::error::Result;

/// A chunk this small is ordered within the second-level cache. It is larger only when the runs are many.
const PREFERRED_CHUNK_BYTES: usize = 768 << 10;

/// Merges runs into longer ones until one chunk can hold a page of each.
pub fn merge(workspace: &Arc<Workspace>, mut runs: Vec<SortedRun>) -> Result<Chunks> {
    let room = workspace.buffer_bytes / 2;
    while runs.len() > 2 && page_weight(&runs) > room {
        let groups = groups_to_merge(&mut runs, room, workspace.memory.threads);
        runs.extend(in_parallel(groups, workspace.memory.threads, |group| {
            let mut writer = RunWriter::new(workspace);
            for chunk in Chunks::new(workspace, group)? {
                workspace.memory.cancellation.check()?;
                writer.extend(&chunk?.load()?.buffer)?;
            }
            writer.finish()
        })?);
    }
    Chunks::new(workspace, runs)
}

fn page_weight(runs: &[SortedRun]) -> usize {
    runs.iter().map(|run| run.heaviest_page).sum()
}

/// Takes out groups of the shortest runs: just enough for the rest to fit `room`, spread over the threads.
fn groups_to_merge(runs: &mut Vec<SortedRun>, room: usize, threads: usize) -> Vec<Vec<SortedRun>> {
    runs.sort_by_key(|run| std::cmp::Reverse(run.bytes));
    let mut excess = page_weight(runs) - room;
    let group_room = (excess / threads).clamp(room / 8, room / 2);
    let mut groups = Vec::new();
    while excess > 0 && runs.len() >= 2 {
        let mut group = runs.split_off(runs.len() - 2);
        let mut weight = page_weight(&group);
        while let Some(run) = runs.pop_if(|run| weight + run.heaviest_page <= group_room) {
            weight += run.heaviest_page;
            group.push(run);
        }
        let kept = group.iter().map(|run| run.heaviest_page).max().unwrap_or(0);
        excess = excess.saturating_sub(weight - kept);
        groups.push(group);
    }
    groups
}

/// The sorted rows, as consecutive chunks. Advancing is cheap, and the work is in [`Chunk::load`].
pub struct Chunks {
    workspace: Arc<Workspace>,
    /// The runs with pages left, the least first key on top.
    waiting: BinaryHeap<Waiting>,
    /// For each run, the last page that was handed out.
    last_pages: Vec<Option<(Arc<Segment>, Page)>>,
    chunk_bytes: usize,
}

struct Waiting {
    cursor: Box<Cursor>,
    run: usize,
}

impl Chunks {
    fn new(workspace: &Arc<Workspace>, runs: Vec<SortedRun>) -> Result<Self> {
        // Each chunk reads a page of every run a second time, so it is kept several times their size.
        let chunk_bytes = (page_weight(&runs) * 4).max(PREFERRED_CHUNK_BYTES).min(workspace.buffer_bytes / 2);
        let last_pages = vec![None; runs.len()];
        let wait = |(run, sorted)| Ok(Waiting { cursor: Box::new(Cursor::at_start(sorted)?), run });
        let waiting = runs.into_iter().enumerate().map(wait).collect::<Result<_>>()?;
        Ok(Self { workspace: workspace.clone(), waiting, last_pages, chunk_bytes })
    }

    fn next_key(&self) -> Option<Vec<u8>> {
        self.waiting.peek().map(|top| top.cursor.first_key().to_vec())
    }

    fn cut(&mut self, low: Vec<u8>) -> Result<Chunk> {
        let slice = |(segment, page)| Slice { segment, pages: vec![page] };
        let mut runs: Vec<Vec<Slice>> =
            self.last_pages.iter_mut().map(|last| last.take().map(slice).into_iter().collect()).collect();
        let mut bytes = 0;
        while let Some(mut top) = self.waiting.peek_mut() {
            // The empty page that ends a run repeats a key, and must stay with the page that has that key.
            let Cursor { segment, page, .. } = &*top.cursor;
            if bytes >= self.chunk_bytes && !page.bytes.is_empty() {
                break;
            }
            bytes += page.bytes.len().max(self.workspace.page_bytes);
            match runs[top.run].last_mut() {
                Some(last) if Arc::ptr_eq(&last.segment, segment) => last.pages.push(page.clone()),
                _ => runs[top.run].push(slice((segment.clone(), page.clone()))),
            }
            if !top.cursor.advance()? {
                PeekMut::pop(top);
            }
        }
        for Waiting { run, .. } in &self.waiting {
            self.last_pages[*run] =
                runs[*run].last().and_then(|last| Some((last.segment.clone(), last.pages.last()?.clone())));
        }
        Ok(Chunk { workspace: self.workspace.clone(), runs, low, high: self.next_key() })
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        let chunk = self.cut(self.next_key()?);
        if chunk.is_err() {
            self.waiting.clear();
        }
        Some(chunk)
    }
}

impl Ord for Waiting {
    fn cmp(&self, other: &Self) -> Ordering {
        other.cursor.first_key().cmp(self.cursor.first_key())
    }
}

impl PartialOrd for Waiting {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Waiting {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Waiting {}

/// Consecutive pages of one segment.
struct Slice {
    segment: Arc<Segment>,
    pages: Vec<Page>,
}

/// The rows whose unique keys are in `low..high`, not yet read.
pub struct Chunk {
    workspace: Arc<Workspace>,
    runs: Vec<Vec<Slice>>,
    low: Vec<u8>,
    high: Option<Vec<u8>>,
}

impl Chunk {
    pub fn load(self) -> Result<Rows> {
        let mut buffer = self.workspace.buffer();
        for Slice { segment, pages } in self.runs.into_iter().flatten() {
            let start = buffer.raw().len();
            segment.read(&pages, buffer.raw())?;
            buffer.admit(start, &self.low, self.high.as_deref());
        }
        buffer.sort();
        Ok(Rows { workspace: self.workspace, buffer })
    }
}

/// The rows of one chunk, in order.
pub struct Rows {
    workspace: Arc<Workspace>,
    buffer: RowBuffer,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// At least the total length of the payloads, for sizing a buffer.
    pub fn payload_bytes(&self) -> usize {
        self.buffer.byte_len()
    }

    /// Each row's key and payload.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.iter_from(0)
    }

    /// The key and payload of each row, from row `first` on.
    #[inline]
    pub fn iter_from(&self, first: usize) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.buffer.iter_from(first).map(|row| (row.key(), row.payload()))
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.workspace.recycle(mem::take(&mut self.buffer));
    }
}
