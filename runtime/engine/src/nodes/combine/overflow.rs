//! A step whose side does not fit in memory, done with three sorts.
//!
//! The side is sorted by key and cut into [`Segments`]. Each combination that reaches the step gets a sequence
//! number, and a copy of it goes to each segment that may have a match. The copies are sorted by segment and
//! paired there, as they would be with a whole table. Sorting the pairs by sequence number and by the ordinal of
//! the match then gives the order that a whole table would have.
//!
//! Under `order_by` one more sort comes first, which gives the side's rows new ordinals in that order.
//!
//! A combination that wants one match visits only the segments that have the earliest rows with which its links hold. A
//! further condition may rule those out, so its last copy knows where the other segments start. Unless that copy finds
//! a match before there, the combination visits them in a second pass. If the join goes in `rounds`, other combinations too
//! visit only the leading segments, and their last copy makes a pair that is cut short.

use std::sync::{Arc, Mutex};
use std::{iter, mem};

use clinker_columns::batch::{Batch, column_of_numbers, number, numbers};
use clinker_columns::error::Result;
use clinker_columns::memory::{Holder, Spool, put_ordered};
use clinker_columns::order::{BatchSorter, KeyEncoder};
use clinker_columns::sync::lock;
use clinker_plan::combine::JoinPredicate;
use clinker_plan::schema::SortKey;
use clinker_semantics::order::write_key;

use super::Join;
use super::combinations::{Combinations, MatchState, NO_ROW, Pairs};
use super::cutter::{Cutter, Stretch};
use super::index::LinkValues;
use super::segments::{Outline, Reach, SegmentSummary, Segments};
use super::side::{BuildTable, concat, link_values, ordinal_slot};
use super::step::Step;
use crate::eval::Evaluated;
use crate::grouping::Ordinals;
use crate::scheduler::{Feed, Flow, Job};

/// How many copies of combinations are flattened at a time.
const ROUTED_ROWS: usize = 4096;

/// In place of an ordinal, where no segment is left out.
const NONE_LEFT: u64 = u64::MAX;

/// One copy of a combination.
struct Visit {
    /// The combination's position.
    at: u32,
    segment: u32,
    /// The ordinal at which the segments start that the combination does not visit in this pass.
    unvisited: u64,
}

/// The segment that a worker has in memory, and its number.
type Loaded = Option<(u64, BuildTable)>;

/// Joins a build side that has spilled to disk.
pub struct SpilledJoin<'r> {
    join: Arc<Join<'r>>,
    links: &'r [JoinPredicate],
    order: &'r [SortKey],
    /// The side's rows, until they have their ordinals by `order`.
    unranked: Sorting,
    rows: Sorting,
    outline: Mutex<Outline>,
    /// One of the rows that need not stay.
    spare: Mutex<Option<Batch>>,
    spool: Spool,
    segments: Mutex<Option<Arc<Segments>>>,
    /// Keeps a share of the budget free for the segments that workers have loaded.
    workspace: Mutex<Option<Holder>>,
    sequence: Ordinals,
    routed: Sorting,
    paired: Sorting,
    /// The sequence number with which the pairs read so far end.
    reading: Mutex<(Option<u64>, Cutter)>,
}

/// A sorter that has a share of the budget only while it is in use.
#[derive(Default)]
pub struct Sorting(Mutex<Option<Arc<BatchSorter>>>);

impl Sorting {
    pub fn get(&self, join: &Join<'_>) -> Arc<BatchSorter> {
        lock(&self.0).get_or_insert_with(|| Arc::new(BatchSorter::new(&join.run.memory, &[]))).clone()
    }

    /// A pass in which `work` has the sorted rows, some batches in each block.
    pub fn feed<'a>(
        &self,
        join: &Join<'_>,
        work: impl Fn(&mut dyn Iterator<Item = Batch>, &mut Flow<'_>) -> Result<()> + Clone + Send + 'a,
    ) -> Result<Feed<'a>> {
        let chunks = self.get(join).finish()?;
        *lock(&self.0) = None;
        Ok(Box::new(chunks.map(move |sorted| {
            let (sorted, work) = (sorted?, work.clone());
            Ok(Box::new(move |flow: &mut Flow<'_>| work(&mut sorted.load()?, flow)) as Job<'a>)
        })))
    }
}

impl<'r> SpilledJoin<'r> {
    pub fn new(join: &Arc<Join<'r>>, step: usize) -> Self {
        Self {
            join: join.clone(),
            links: &join.combine.steps[step].links,
            order: &join.combine.steps[step].order,
            unranked: Sorting::default(),
            rows: Sorting::default(),
            outline: Mutex::default(),
            spare: Mutex::default(),
            spool: Spool::new(&join.run.memory),
            segments: Mutex::default(),
            workspace: Mutex::new(Some(join.run.memory.budget().holder())),
            sequence: Ordinals::new(join.run),
            routed: Sorting::default(),
            paired: Sorting::default(),
            reading: Mutex::default(),
        }
    }

    /// Takes rows of the side, with the columns of a table.
    pub fn push(&self, batch: &Batch, flow: &Flow<'_>) -> Result<()> {
        if self.order.is_empty() {
            return self.push_ranked(batch, flow);
        }
        // Both sorters are there from the start, so that the first leaves room for the second.
        let (unranked, _) = (self.unranked.get(&self.join), self.rows.get(&self.join));
        let (encoder, ordinals) = (KeyEncoder::new(self.order, batch), batch.column(ordinal_slot(batch)));
        unranked.push_with(flow.worker(), flow.block(), batch, |row, key| {
            encoder.write(row, key);
            put_ordered(number(ordinals, row), key);
        })
    }

    /// The pass that gives the side's rows their ordinals by `order_by`.
    pub fn rank(&self) -> Result<Feed<'_>> {
        self.unranked.feed(&self.join, move |batches, flow| {
            for mut batch in batches {
                let slot = ordinal_slot(&batch);
                batch.columns[slot.index()] = self.sequence.column(flow, batch.len());
                self.push_ranked(&batch, flow)?;
            }
            Ok(())
        })
    }

    fn push_ranked(&self, batch: &Batch, flow: &Flow<'_>) -> Result<()> {
        let (values, ordinals) = (link_values(batch, self.links), batch.column(ordinal_slot(batch)));
        let (keys, range) = (values.group_keys(), values.ranges().next());
        self.rows.get(&self.join).push_with(flow.worker(), flow.block(), batch, |row, key| {
            key.extend_from_slice(keys.get(row));
            range.iter().for_each(|(_, column)| write_key(column.cell(row), key));
            put_ordered(number(ordinals, row), key);
        })
    }

    /// The pass that makes the segments. `reduce` gives those of some sorted rows that are to stay.
    pub fn cut<'a>(
        &'a self,
        reduce: impl Fn(&Arc<Batch>, &mut Flow<'_>) -> Result<Vec<u32>> + Copy + Send + 'a,
    ) -> Result<Feed<'a>> {
        let segments = self.rows.feed(&self.join, move |batches, flow| {
            let sorted = Arc::new(concat(batches.collect(), self.join.keeps_origins(), 1));
            if sorted.is_empty() {
                return Ok(());
            }
            let kept = reduce(&sorted, flow)?;
            if kept.is_empty() {
                lock(&self.spare).get_or_insert_with(|| sorted.take(&[0]));
                return Ok(());
            }
            self.add_segment(&Arc::unwrap_or_clone(sorted).keep(&kept), flow)
        })?;
        // A miss is noticed in a segment, so there must be one.
        let last = iter::once_with(move || {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                flow.wait_turn()?;
                let spare = lock(&self.spare).take().filter(|_| lock(&self.outline).is_empty());
                spare.map_or(Ok(()), |row| self.add_segment(&row, flow))
            }) as Job<'a>)
        });
        Ok(Box::new(segments.chain(last)))
    }

    fn add_segment(&self, sorted: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        let (summary, rows) = SegmentSummary::of(sorted, self.links);
        self.spool.push(flow.block(), &rows)?;
        flow.wait_turn()?;
        lock(&self.outline).push(summary);
        Ok(())
    }

    fn segments(&self) -> Arc<Segments> {
        let gather =
            || Arc::new(Segments::new(mem::take(&mut *lock(&self.outline)), &self.spool, self.links));
        lock(&self.segments).get_or_insert_with(gather).clone()
    }

    /// Whether more than a few rows have one key.
    pub fn has_common_key(&self) -> bool {
        self.segments().has_common_key
    }

    /// Drops the segments, once nothing more is to be paired.
    pub fn release(&self) {
        (*lock(&self.segments), *lock(&self.workspace)) = (None, None);
    }

    /// Takes the next combinations that reach the step.
    pub fn route(&self, step: &Step<'_>, left: &Combinations, flow: &Flow<'_>) -> Result<()> {
        // Both sorters are there from the start, so that the first leaves room for the second.
        self.paired.get(&self.join);
        let first = self.sequence.take(flow, left.len());
        let segments = self.segments();
        let reach = |at: usize| match step.most_matches(left.states[at]) {
            Some(most) => Reach::Leading(segments.count_for(most)),
            None if step.wants_one(left.states[at]) => Reach::Leading(1),
            None => Reach::From(0),
        };
        self.send_copies(step, left, first..first + left.len() as u64, reach, flow)
    }

    /// Sends a copy of each of `left`, which have the numbers `sequence`, to each segment within its `reach`.
    fn send_copies(
        &self,
        step: &Step<'_>,
        left: &Combinations,
        sequence: impl Iterator<Item = u64>,
        reach: impl Fn(usize) -> Reach,
        flow: &Flow<'_>,
    ) -> Result<()> {
        let (routed, mut flat) = (self.routed.get(&self.join), left.flatten(&self.join));
        flat.columns.push(Arc::new(column_of_numbers(sequence)));
        let send = |copies: Vec<Visit>| {
            let mut batch = flat.take(&copies.iter().map(|copy| copy.at).collect::<Vec<_>>());
            batch.columns.push(Arc::new(column_of_numbers(copies.iter().map(|copy| copy.unvisited))));
            batch.columns.push(Arc::new(column_of_numbers(copies.iter().map(|copy| copy.segment.into()))));
            routed.push_with(flow.worker(), flow.block(), &batch, |row, key| {
                put_ordered(copies[row].segment.into(), key)
            })
        };

        step.with_link_values(left, flow.worker(), |part, first, Evaluated { rows, columns, .. }| {
            // Any segment will do for one that has nothing to look up.
            let idle = (0..part.len() as u32)
                .filter(|at| rows.len() < part.len() && rows.binary_search(at).is_err());
            let mut copies: Vec<_> =
                idle.map(|at| Visit { at: first + at, segment: 0, unvisited: NONE_LEFT }).collect();
            self.segments().choose(
                LinkValues { links: self.links, columns: &columns },
                |at| reach((first + rows[at]) as usize),
                |at, segment, unvisited| {
                    let may_matter = step.has_conditions() || !step.wants_one(part.states[rows[at] as usize]);
                    let unvisited = unvisited.filter(|_| may_matter).unwrap_or(NONE_LEFT);
                    copies.push(Visit { at: first + rows[at], segment, unvisited });
                    self.join.run.check_cancelled()?;
                    if copies.len() < ROUTED_ROWS { Ok(()) } else { send(mem::take(&mut copies)) }
                },
            )?;
            send(copies)
        })
    }

    /// The pass that pairs each copy with the rows of its segment.
    pub fn pair<'a>(&'a self, step: &'a Step<'r>) -> Result<Feed<'a>> {
        let segments = self.segments();
        let loaded: Arc<[Mutex<Loaded>]> = (0..self.join.run.threads).map(|_| Mutex::default()).collect();
        self.routed.feed(&self.join, move |batches, flow| {
            let mut loaded = lock(&loaded[flow.worker()]);
            for mut batch in batches {
                let [targets, unvisited, sequence] = [(); 3].map(|()| pop_numbers(&mut batch));
                let (copies, mut start) = (Combinations::unflatten(batch, &self.join), 0);
                let mut earliest = Vec::with_capacity(copies.len());
                for run in targets.chunk_by(|a, b| a == b) {
                    let table = match loaded.take().filter(|&(segment, _)| segment == run[0]) {
                        Some((_, table)) => table,
                        None => segments.load(run[0] as usize, self.links)?,
                    };
                    let (left, table) =
                        (copies.slice(start..start + run.len()), &loaded.insert((run[0], table)).1);
                    earliest.extend(self.pair_with(step, &left, &sequence[start..], table, flow)?);
                    self.cut_short(step, &left, [&sequence[start..], &unvisited[start..]], table, flow)?;
                    start += run.len();
                }
                let is_open = |&at: &u32| {
                    earliest[at as usize] > unvisited[at as usize]
                        && step.wants_one(copies.states[at as usize])
                };
                let open: Vec<u32> = (0..copies.len() as u32).filter(is_open).collect();
                if !open.is_empty() {
                    let sequence = open.iter().map(|&at| sequence[at as usize]);
                    let reach = |at: usize| Reach::From(unvisited[open[at] as usize]);
                    self.send_copies(step, &copies.take(&open), sequence, reach, flow)?;
                }
            }
            Ok(())
        })
    }

    /// Returns the ordinal of the earliest match of each of `left`, or `u64::MAX`.
    fn pair_with(
        &self,
        step: &Step<'_>,
        left: &Combinations,
        sequence: &[u64],
        table: &BuildTable,
        flow: &Flow<'_>,
    ) -> Result<Vec<u64>> {
        let mut earliest = vec![u64::MAX; left.len()];
        let ordinals = table.batch.column(ordinal_slot(&table.batch));
        step.pair(left, table, flow.worker(), &mut |pairs, _| {
            // The lowest bit marks a pair that counts only if it is the first of its combination.
            let places = pairs.lefts.iter().zip(&pairs.rights).map(|(&at, &right)| {
                let is_optional = right == NO_ROW || step.wants_one(left.states[at as usize]);
                let ordinal = if right == NO_ROW { u64::MAX } else { number(ordinals, right as usize) };
                earliest[at as usize] = ordinal.min(earliest[at as usize]);
                (sequence[at as usize] << 1 | u64::from(is_optional), ordinal)
            });
            let places: Vec<_> = places.collect();
            self.push_pairs(&left.extended(pairs, &table.batch), &places, flow).map(|()| None)
        })?;
        Ok(earliest)
    }

    /// Makes a pair for each of `left` that stands for its matches in the segments which it leaves out in this round.
    fn cut_short(
        &self,
        step: &Step<'_>,
        left: &Combinations,
        [sequence, unvisited]: [&[u64]; 2],
        table: &BuildTable,
        flow: &Flow<'_>,
    ) -> Result<()> {
        let (mut pairs, mut places) = (Pairs::default(), Vec::new());
        for at in (0..left.len()).filter(|&at| unvisited[at] != NONE_LEFT && !step.wants_one(left.states[at]))
        {
            pairs.cut_short(at as u32, NO_ROW);
            pairs.states.push(MatchState::Failed);
            places.push((sequence[at] << 1, unvisited[at]));
        }
        if places.is_empty() {
            Ok(())
        } else {
            self.push_pairs(&left.extended(pairs, &table.batch), &places, flow)
        }
    }

    /// `places` has the marked sequence number of each pair, and the ordinal of its match.
    fn push_pairs(&self, pairs: &Combinations, places: &[(u64, u64)], flow: &Flow<'_>) -> Result<()> {
        let mut batch = pairs.flatten(&self.join);
        batch.columns.push(Arc::new(column_of_numbers(places.iter().map(|&(marked, _)| marked))));
        self.paired.get(&self.join).push_with(flow.worker(), flow.block(), &batch, |row, key| {
            [places[row].0 >> 1, places[row].1].into_iter().for_each(|number| put_ordered(number, key))
        })
    }

    /// The pass that gives `work` the pairs in order, and those of one driver row in one block.
    pub fn read<'a>(
        &'a self,
        work: impl Fn(Vec<Stretch>, &mut Flow<'_>) -> Result<()> + Copy + Send + 'a,
    ) -> Result<Feed<'a>> {
        let chunks = self.paired.feed(&self.join, move |batches, flow| {
            let pieces = batches
                .map(|mut batch| (pop_numbers(&mut batch), Combinations::unflatten(batch, &self.join)));
            let (pieces, mut stretches): (Vec<_>, _) = (pieces.collect(), Vec::new());
            flow.wait_turn()?;
            let mut reading = lock(&self.reading);
            let (previous, cutter) = &mut *reading;
            for (marks, piece) in pieces {
                let counts = |&at: &u32| {
                    let marked = marks[at as usize];
                    previous.replace(marked >> 1) != Some(marked >> 1) || marked & 1 == 0
                };
                let kept: Vec<u32> = (0..piece.len() as u32).filter(counts).collect();
                stretches.extend(cutter.cut(piece.take(&kept), &self.join)?);
            }
            drop(reading);
            // A count of the output rows needs the turn again, and the unmatched rows wait until all are taken.
            if self.join.combine.max_output_rows.is_none() && self.join.unmatched.is_none() {
                flow.end_turn();
            }
            work(stretches, flow)
        })?;
        let last = iter::once_with(move || {
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                flow.wait_turn()?;
                let rest = lock(&self.reading).1.finish(None);
                work(vec![rest], flow)
            }) as Job<'a>)
        });
        Ok(Box::new(chunks.chain(last)))
    }
}

fn pop_numbers(batch: &mut Batch) -> Vec<u64> {
    batch.columns.pop().map(|column| numbers(&column)).unwrap_or_default()
}
