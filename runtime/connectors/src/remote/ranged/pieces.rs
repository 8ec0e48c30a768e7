//! Reads a remote file at any offset. A format's library makes many small reads, so they are served from larger pieces:
//! those that the reader has announced, which are fetched ahead, or else ones that grow while it reads on in order.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use clinker_columns::error::Result;
use clinker_columns::memory::Reservation;
use clinker_columns::sync::lock;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::{Fetcher, RANGE_BYTES, RangeSource, Sink, Target};
use crate::remote::runtime::spawn;

/// The least that is fetched at a place that was not announced.
const LEAST_BYTES: u64 = 16 << 10;

/// Announced ranges that touch are joined up to this size, and none is cut into smaller pieces.
const SMALL_BYTES: u64 = 256 << 10;

/// How many announced pieces, and how many others, are held at once.
const MAX_ANNOUNCED: usize = 64;
const MAX_GUESSED: usize = 3;

/// After this many reads elsewhere, the reader is taken to have skipped the rest of a piece.
const STALE_READS: u64 = 8 * MAX_ANNOUNCED as u64;

/// The parts of one file that are held or expected.
pub struct Pieces<S> {
    fetcher: Arc<Fetcher<S>>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// Announced but not yet asked for, in the order in which they will be read.
    waiting: VecDeque<Extent>,
    announced: Vec<Piece>,
    /// From the oldest.
    guessed: VecDeque<Piece>,
    /// How many reads there have been.
    clock: u64,
}

/// Some announced bytes that one request fetches.
struct Extent {
    range: Range<u64>,
    /// The end of each announced range in it that is still to be read.
    unread: Vec<u64>,
    /// Whether its range goes on in another extent.
    is_cut: bool,
}

/// Bytes that have arrived or are on their way.
struct Piece {
    extent: Extent,
    bytes: Shared<BoxFuture<'static, Result<Bytes>>>,
    /// The clock when it was started or last read.
    used: u64,
    _memory: Reservation,
}

impl<S: RangeSource> Pieces<S> {
    pub fn new(fetcher: Arc<Fetcher<S>>) -> Self {
        Self { fetcher, cache: Mutex::default() }
    }

    /// The reader will go through `ranges` side by side, each from its start, once it is done with those announced before.
    pub fn announce(&self, ranges: impl Iterator<Item = Range<u64>>) {
        let ranges =
            Vec::from_iter(ranges.filter(|range| range.start < range.end && range.end <= self.fetcher.len));
        // There must be room for the present piece of each range, and for its next.
        let share = self.fetcher.transfers.buffers.share() as u64;
        let most = (share / (2 * ranges.len() as u64).max(1)).clamp(SMALL_BYTES, RANGE_BYTES);
        let mut extents = Vec::new();
        for Range { start: first, end: last } in ranges {
            extents.extend((first..last).step_by(most as usize).map(|start| {
                let end = last.min(start + most);
                let progress = (start - first) as f64 / (last - first) as f64;
                (progress, Extent { range: start..end, unread: vec![end], is_cut: end < last })
            }));
        }
        extents.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let waiting = &mut lock(&self.cache).waiting;
        for (_, next) in extents {
            match waiting.back_mut() {
                Some(last)
                    if last.range.end == next.range.start
                        && next.range.end - last.range.start <= SMALL_BYTES
                        && !last.is_cut =>
                {
                    (last.range.end, last.is_cut) = (next.range.end, next.is_cut);
                    last.unread.extend(next.unread);
                }
                _ => waiting.push_back(next),
            }
        }
    }

    /// Starts to fetch all of a file that is not empty, and keeps it. False if there is no room for it.
    pub fn fetch_whole(&self) -> bool {
        let len = self.fetcher.len;
        let memory = self.fetcher.transfers.buffers.try_reserve(len as usize).filter(|_| len > 0);
        let whole = Extent { range: 0..len, unread: Vec::new(), is_cut: false };
        memory.map(|memory| lock(&self.cache).guessed.push_back(self.start(whole, memory, 0))).is_some()
    }

    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        if offset >= self.fetcher.len || out.is_empty() {
            return Ok(0);
        }
        let (start, bytes) = self.find(offset..offset.saturating_add(out.len() as u64));
        let bytes = match bytes.peek() {
            Some(Ok(arrived)) => arrived.clone(),
            _ => self.fetcher.wait(bytes)?,
        };
        io::Read::read(&mut &bytes[(offset - start) as usize..], out)
    }

    /// The offset and the bytes of a piece that holds the start of `wanted`.
    fn find(&self, wanted: Range<u64>) -> (u64, Shared<BoxFuture<'static, Result<Bytes>>>) {
        let cache = &mut *lock(&self.cache);
        cache.clock += 1;
        let holds = |piece: &Piece| piece.extent.range.contains(&wanted.start);
        if !cache.announced.iter().chain(&cache.guessed).any(holds) {
            self.fetch_missing(cache, &wanted);
        }
        let piece = cache.announced.iter_mut().chain(&mut cache.guessed).find(|piece| holds(piece));
        let Piece { extent, bytes, used, .. } = piece.expect("the piece has just been started");
        let found = (extent.range.start, bytes.clone());
        *used = cache.clock;
        // Only an exact read ends a range. One that runs over is a look at a header, after which the page is read.
        extent.unread.retain(|&end| {
            end != wanted.end && !(extent.is_cut && end == extent.range.end && end < wanted.end)
        });
        cache.announced.retain(|piece| !piece.extent.unread.is_empty());
        while cache.announced.len() < MAX_ANNOUNCED && self.start_announced(cache, 0) {}
        found
    }

    fn fetch_missing(&self, cache: &mut Cache, wanted: &Range<u64>) {
        if let Some(index) = cache.waiting.iter().position(|extent| extent.range.contains(&wanted.start)) {
            let now = cache.clock;
            cache
                .announced
                .retain(|piece| piece.extent.range.start > wanted.start || now - piece.used < STALE_READS);
            if self.start_announced(cache, index) {
                return;
            }
            // With no room for it, it is read bit by bit, and so must not be fetched whole later.
            cache.waiting.remove(index);
        }
        let (buffers, len) = (&self.fetcher.transfers.buffers, self.fetcher.len);
        let before = cache.guessed.iter().position(|piece| piece.extent.range.end == wanted.start);
        let before = before.and_then(|index| cache.guessed.remove(index)).map(|piece| piece.extent.range);
        let grown =
            before.map_or(0, |before| 2 * (before.end - before.start)).min(buffers.share() as u64 / 8);
        let size = (wanted.end - wanted.start).max(grown).clamp(LEAST_BYTES, RANGE_BYTES);
        // A footer is read backwards from the end.
        let range = wanted.start.min(len.saturating_sub(LEAST_BYTES))..len.min(wanted.start + size);
        if cache.guessed.len() == MAX_GUESSED {
            cache.guessed.pop_front();
        }
        let memory = buffers.reserve((range.end - range.start) as usize);
        cache.guessed.push_back(self.start(
            Extent { range, unread: Vec::new(), is_cut: false },
            memory,
            cache.clock,
        ));
    }

    /// Starts the waiting extent at `index`, if there is one and there is room for it.
    fn start_announced(&self, cache: &mut Cache, index: usize) -> bool {
        let reserve = |Extent { range, .. }: &Extent| {
            self.fetcher.transfers.buffers.try_reserve((range.end - range.start) as usize)
        };
        let Some(memory) = cache.waiting.get(index).and_then(reserve) else { return false };
        let extent = cache.waiting.remove(index).expect("it has just been seen");
        cache.announced.push(self.start(extent, memory, cache.clock));
        true
    }

    fn start(&self, extent: Extent, memory: Reservation, now: u64) -> Piece {
        let (fetcher, missing) = (self.fetcher.clone(), extent.range.clone());
        let task = spawn(async move {
            let target = Target::Whole(Vec::with_capacity((missing.end - missing.start) as usize));
            let mut sink = Sink { missing, target };
            fetcher.fill(&mut sink).await?;
            let Target::Whole(whole) = sink.target else { unreachable!("a sink keeps its target") };
            Ok(Bytes::from(whole))
        });
        Piece { extent, bytes: task.boxed().shared(), used: now, _memory: memory }
    }
}
