//! One pass: workers take blocks from a feed until it ends or a block fails.

use std::sync::Mutex;
use std::thread;

use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::Spool;
use clinker_columns::sync::lock;
use foldhash::HashMap;

use super::steps::{Edge, Steps};
use super::turns::Turns;
use super::{Feed, Flow, Job, Stage};
use crate::run::Run;

/// Enough for the deepest expression that the compiler lets through, in a debug build.
const BASE_STACK: usize = 64 << 20;
/// A block goes down a chain of stages by nested calls.
const STACK_PER_STEP: usize = 16 << 10;

pub struct Pass<'a> {
    pub run: &'a Run<'a>,
    pub stages: &'a [Box<dyn Stage + 'a>],
    pub spools: &'a HashMap<Edge, Spool>,
    pub steps: &'a Steps,
    /// Whether no record of this pass can reach a sink in another block, so that none need be remembered.
    pub finishes_records: bool,
    pub turns: Turns,
}

struct Queue<'f> {
    /// None once it has ended.
    feed: Option<Feed<'f>>,
    next_block: u64,
}

impl Pass<'_> {
    /// Runs the feed's blocks, numbering them from `next_block`. Of several errors, the earliest block's wins.
    pub fn execute(&self, feed: Feed<'_>, next_block: &mut u64) -> Result<()> {
        let queue = Mutex::new(Queue { feed: Some(feed), next_block: *next_block });
        let stack = BASE_STACK + STACK_PER_STEP * self.steps.count();
        let first_error = thread::scope(|scope| {
            let queue = &queue;
            let spawn = |worker| {
                thread::Builder::new().stack_size(stack).spawn_scoped(scope, move || self.work(worker, queue))
            };
            let first =
                spawn(0).map_err(|cause| RunError::transient(format!("cannot start a thread: {cause}")))?;
            // Fewer threads than asked for give the same output.
            let workers: Vec<_> = [first]
                .into_iter()
                .chain((1..self.run.threads).map_while(|worker| spawn(worker).ok()))
                .collect();
            let results = workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(results.filter_map(Result::err).min_by_key(|(block, _)| *block))
        })?;
        *next_block = lock(&queue).next_block;
        first_error.map_or(Ok(()), |(_, error)| Err(error))
    }

    fn work(&self, worker: usize, queue: &Mutex<Queue<'_>>) -> Result<(), (u64, RunError)> {
        while let Some((mut claim, job)) = self.claim(worker, queue) {
            job.and_then(|job| Flow::run(self, worker, claim.block, job))
                .map_err(|error| (claim.block, error))?;
            claim.succeeded = true;
        }
        Ok(())
    }

    fn claim<'f>(&self, worker: usize, queue: &Mutex<Queue<'f>>) -> Option<(Claim<'_>, Result<Job<'f>>)> {
        let mut queue = lock(queue);
        let mut feed = queue.feed.take().filter(|_| !self.turns.has_failed())?;
        let _charge = self.run.charge(self.steps.get(0).edge.node);
        let job = match self.run.check_cancelled() {
            Ok(()) => feed.next()?,
            Err(error) => Err(error),
        };
        queue.feed = job.is_ok().then_some(feed);
        let block = queue.next_block;
        queue.next_block += 1;
        self.turns.begin(worker, block);
        Some((Claim { turns: &self.turns, worker, block, succeeded: false }, job))
    }
}

/// A block in a worker's hands. However it ends, even by a panic, no other block is left waiting for it.
struct Claim<'a> {
    turns: &'a Turns,
    worker: usize,
    block: u64,
    succeeded: bool,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if !self.succeeded {
            self.turns.fail(self.block);
        }
        self.turns.end(self.worker);
    }
}
