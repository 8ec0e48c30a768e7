//! Where rows leave a task's stage.

use std::sync::Mutex;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::memory::batch_codec;
use clinker_columns::sync::{Counter, lock};
use clinker_engine::run::Run;
use clinker_engine::scheduler::{Flow, Stage};
use clinker_plan::PortRef;

use super::keys::KeyHasher;
use super::{TaskRun, TaskState, pipes};
use crate::layout::{self, Exit, Root};
use crate::task_output::Channel;

/// How much a writer buffers for all its partitions together.
const BUFFERED_BYTES: usize = 16 << 20;
/// Spark's cost is mostly for each block, and its memory for the largest.
const BLOCK_BYTES: std::ops::RangeInclusive<usize> = 8 << 10..=1 << 20;

/// Sends the rows of one port to the partitions of a later stage, or to the coordinator.
pub struct ShuffleWriter<'r> {
    shared: &'r Mutex<TaskState>,
    partitioner: Partitioner<'r>,
    /// The stage and the input that its blocks are for.
    address: [usize; 2],
    /// By partition.
    blocks: Mutex<Vec<Vec<u8>>>,
}

/// How a row's partition is chosen.
enum Partitioner<'r> {
    Coordinator(Channel),
    Fixed(usize),
    /// Each row also gets the next rank.
    ByKey(Box<KeyHasher<'r>>, Counter),
    ByRank,
}

impl<'r> ShuffleWriter<'r> {
    pub fn new(run: &'r Run<'r>, work: &'r TaskRun<'_>, port: PortRef, exit: Exit) -> Self {
        let Exit::Stage { stage, input } = exit else {
            let partitioner = Partitioner::Coordinator(Channel::Rows(port.node, port.port));
            return Self { shared: &work.shared, partitioner, address: [0; 2], blocks: Mutex::default() };
        };
        let target = &work.job.layout.stages[stage];
        let partitioner = match target.root {
            Root::Keyed(node) => {
                let (node, ranks) = (run.plan.node(node), Counter::default());
                ranks.add(layout::first_rank(node, input, work.partition));
                Partitioner::ByKey(Box::new(KeyHasher::new(run, node, input)), ranks)
            }
            Root::Restore(_) => Partitioner::ByRank,
            Root::Merge(_) | Root::Read(_) => Partitioner::Fixed(
                work.partition
                    + target.reads[..input].iter().map(|&earlier| work.counts[earlier]).sum::<usize>(),
            ),
        };
        Self {
            shared: &work.shared,
            partitioner,
            address: [stage, input],
            blocks: Mutex::new(vec![Vec::new(); work.counts[stage]]),
        }
    }

    fn send(&self, partition: usize, block: &mut Vec<u8>) -> Result<()> {
        let sent = pipes::send([self.address[0], partition, self.address[1]], &std::mem::take(block));
        lock(self.shared).checked(sent)
    }
}

impl Stage for ShuffleWriter<'_> {
    fn push(&self, _: usize, mut batch: Batch, _: &mut Flow<'_>) -> Result<()> {
        let mut blocks = lock(&self.blocks);
        let count = blocks.len();
        let partitions: Vec<usize> = match &self.partitioner {
            Partitioner::Coordinator(channel) => {
                return lock(self.shared).write_output(*channel, &[], &batch_codec::encode(&batch));
            }
            Partitioner::Fixed(partition) => vec![*partition; batch.len()],
            Partitioner::ByKey(hasher, ranks) => {
                let first = ranks.add(batch.len() as u64);
                batch.origins.set_ranks(|row| first + row as u64);
                hasher
                    .hashes(&batch)?
                    .into_iter()
                    .map(|hash| ((u64::from(hash) * count as u64) >> 32) as usize)
                    .collect()
            }
            Partitioner::ByRank => {
                batch.origins.iter().map(|origin| layout::partition_of_rank(origin.rank)).collect()
            }
        };
        let mut rows: Vec<u32> = (0..batch.len() as u32).collect();
        rows.sort_by_key(|&row| partitions[row as usize]);
        for rows in rows.chunk_by(|&a, &b| partitions[a as usize] == partitions[b as usize]) {
            let partition = partitions[rows[0] as usize];
            pipes::put_batch(&batch.clone().keep(rows), &mut blocks[partition]);
            if blocks[partition].len()
                >= (BUFFERED_BYTES / count).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end())
            {
                self.send(partition, &mut blocks[partition])?;
            }
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        let mut blocks = lock(&self.blocks);
        blocks
            .iter_mut()
            .enumerate()
            .filter(|(_, block)| !block.is_empty())
            .try_for_each(|(partition, block)| self.send(partition, block))
    }

    fn holds(&self, _: usize) -> bool {
        true
    }
}
