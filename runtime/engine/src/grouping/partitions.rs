//! Brings the rows of each key together and in order, however many keys or rows of one key there are.
//!
//! The sorter's output comes in chunks, which workers take side by side. The groups that lie wholly inside a
//! chunk are one [`Stretch`], of one batch. A group that reaches the end of a chunk is spooled until it is
//! complete, and is then a stretch of its own, of as many batches as it takes.

use std::borrow::Cow;
use std::iter;
use std::ops::Range;
use std::sync::Mutex;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::{Memory, Spool, SpooledBatch};
use clinker_columns::order::BatchSorter;
use clinker_columns::sync::lock;
use clinker_plan::Slot;
use clinker_plan::schema::SortKey;

use super::{Keys, ascending};
use crate::eval::{Abort, batch_in_parts};
use crate::scheduler::{Feed, Flow, Job};

/// Sorts rows by key, and gives them back in whole groups.
pub struct Partitions {
    sorter: BatchSorter,
    keys: Vec<Slot>,
    open: Mutex<Open>,
}

/// The group with which the chunks so far have ended.
struct Open {
    key: Vec<u8>,
    pieces: Spool,
    /// Where each piece starts, and where the last one ends.
    bounds: Vec<usize>,
}

/// Whole groups, in order. Its rows are counted from 0, across groups and pieces.
pub struct Stretch {
    /// Where each group starts, and where the last one ends.
    groups: Vec<usize>,
    /// Where each piece starts, and where the last ends.
    pieces: Vec<usize>,
    content: Content,
}

enum Content {
    Resident(Batch),
    Spooled(Vec<SpooledBatch>),
}

/// Consecutive rows of a stretch.
pub struct Piece<'a> {
    pub batch: Cow<'a, Batch>,
    /// The position of its first row in the stretch.
    pub start: usize,
    /// The group of each row.
    pub groups: Vec<u32>,
}

impl Partitions {
    /// A group is in `order`, and otherwise as it arrived. Groups ascend by key, with nulls last.
    pub fn new(memory: &Memory, keys: &[Slot], order: &[SortKey]) -> Self {
        let all: Vec<SortKey> = keys.iter().copied().map(ascending).chain(order.iter().copied()).collect();
        let open = Open { key: Vec::new(), pieces: Spool::new(memory), bounds: vec![0] };
        Self { sorter: BatchSorter::new(memory, &all), keys: keys.to_vec(), open: Mutex::new(open) }
    }

    pub fn push(&self, batch: &Batch, flow: &Flow<'_>) -> Result<()> {
        self.sorter.push(flow.worker(), flow.block(), batch)
    }

    /// A pass that gives every group to `work`, on any thread and in no promised order.
    pub fn feed<'a>(
        &'a self,
        work: impl Fn(&Stretch, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Result<Feed<'a>> {
        let chunks = self.sorter.finish()?.map(move |sorted| {
            let sorted = sorted?;
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let Some(batch) = sorted.whole()? else { return Ok(()) };
                self.cut(batch, flow)?.iter().flatten().try_for_each(|stretch| work(stretch, flow))
            }) as Job<'a>)
        });
        let last = iter::once_with(move || {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                flow.wait_turn()?;
                let closed = lock(&self.open).close();
                closed.map_or(Ok(()), |stretch| work(&stretch, flow))
            }) as Job<'a>)
        });
        Ok(Box::new(chunks.chain(last)))
    }

    /// The group that `batch` shows to be complete, and the groups inside it.
    fn cut(&self, batch: Batch, flow: &mut Flow<'_>) -> Result<[Option<Stretch>; 2]> {
        let keys = Keys::of_slots(&batch, self.keys.iter().copied());
        let runs = keys.runs();
        let slice =
            |rows: Range<usize>| batch.take(&(rows.start as u32..rows.end as u32).collect::<Vec<_>>());
        flow.wait_turn()?;
        let mut open = lock(&self.open);
        let mut runs = runs.as_slice();
        if open.bounds.len() > 1 && open.key == keys.get(0) {
            open.extend(&slice(0..runs[1]))?;
            runs = &runs[1..];
        }
        let [first, .., end] = *runs else { return Ok([None, None]) };
        let (closed, last) = (open.close(), runs[runs.len() - 2]);
        open.key = keys.get(last).to_vec();
        open.extend(&slice(last..end))?;
        drop(open);
        flow.end_turn();
        let inside = (first < last).then(|| {
            let groups = runs[..runs.len() - 1].iter().map(|start| start - first).collect();
            Stretch::resident(slice(first..last), groups)
        });
        Ok([closed, inside])
    }
}

impl Open {
    fn extend(&mut self, batch: &Batch) -> Result<()> {
        self.bounds.push(self.bounds[self.bounds.len() - 1] + batch.len());
        self.pieces.push(0, batch)
    }

    fn close(&mut self) -> Option<Stretch> {
        let pieces = std::mem::replace(&mut self.bounds, vec![0]);
        let len = pieces[pieces.len() - 1];
        (len > 0).then(|| Stretch {
            groups: vec![0, len],
            pieces,
            content: Content::Spooled(self.pieces.drain()),
        })
    }
}

impl Stretch {
    /// `groups` has where each group of `batch` starts, and where the last one ends.
    pub fn resident(batch: Batch, groups: Vec<usize>) -> Self {
        Self { groups, pieces: vec![0, batch.len()], content: Content::Resident(batch) }
    }

    pub fn group_count(&self) -> usize {
        self.groups.len() - 1
    }

    /// The positions of the rows of `group`.
    pub fn rows(&self, group: usize) -> Range<usize> {
        self.groups[group]..self.groups[group + 1]
    }

    /// May be called again, for another look at the rows.
    pub fn pieces(&self) -> impl Iterator<Item = Result<Piece<'_>>> {
        (0..self.pieces.len() - 1).map(|index| self.piece(index))
    }

    pub fn is_one_piece(&self) -> bool {
        self.pieces.len() == 2
    }

    /// The number of the piece that has the row at `position`.
    pub fn piece_at(&self, position: usize) -> usize {
        self.pieces.partition_point(|&start| start <= position) - 1
    }

    pub fn piece(&self, index: usize) -> Result<Piece<'_>> {
        let start = self.pieces[index];
        Ok(match &self.content {
            Content::Resident(batch) => {
                let groups =
                    (0..self.group_count()).flat_map(|group| self.rows(group).map(move |_| group as u32));
                Piece { batch: Cow::Borrowed(batch), start, groups: groups.collect() }
            }
            Content::Spooled(pieces) => {
                let batch = pieces[index].read()?;
                Piece { groups: vec![0; batch.len()], batch: Cow::Owned(batch), start }
            }
        })
    }
}

impl Piece<'_> {
    /// Gives `attempt` the whole piece or, while it finds the rows too many, some at a time.
    pub fn in_parts(
        &self,
        flow: &mut Flow<'_>,
        mut attempt: impl FnMut(&Piece<'_>, &mut Flow<'_>) -> Result<(), Abort>,
    ) -> Result<()> {
        batch_in_parts(&self.batch, flow, |batch, first, flow| {
            let groups = self.groups[first..][..batch.len()].to_vec();
            attempt(&Piece { batch: Cow::Borrowed(batch), start: self.start + first, groups }, flow)
        })
    }

    /// Each row of the batch, its position in the stretch, and its group.
    pub fn rows(&self) -> impl Iterator<Item = (usize, usize, usize)> + Clone {
        self.groups.iter().enumerate().map(|(row, &group)| (row, self.start + row, group as usize))
    }
}
