//! The one ordering primitive: take your turn in block order.
//!
//! The steps of a pass are numbered in the order in which a block visits them. Each worker publishes the
//! block that it has and how many steps that block has left behind. It is a block's turn at a step once
//! every earlier block is past it. The earliest block never waits, so a pass cannot deadlock.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};

use clinker_columns::sync::lock;

const IDLE: u64 = u64::MAX;

/// Most waits end within microseconds, well short of the cost of sleeping and being woken.
const SPINS: u32 = 2000;

pub struct Turns {
    workers: Vec<Progress>,
    /// The earliest block that failed. Later ones are abandoned, and earlier ones go on, as they may fail too.
    failed: AtomicU64,
    sleepers: AtomicUsize,
    sleep: Mutex<()>,
    wake: Condvar,
}

#[repr(align(128))]
struct Progress {
    block: AtomicU64,
    passed: AtomicUsize,
}

impl Turns {
    pub fn new(workers: usize) -> Self {
        let idle = |_| Progress { block: AtomicU64::new(IDLE), passed: AtomicUsize::new(0) };
        Self {
            workers: (0..workers).map(idle).collect(),
            failed: AtomicU64::new(IDLE),
            sleepers: AtomicUsize::new(0),
            sleep: Mutex::new(()),
            wake: Condvar::new(),
        }
    }

    /// To be called before any later block is handed out.
    pub fn begin(&self, worker: usize, block: u64) {
        self.workers[worker].passed.store(0, SeqCst);
        self.workers[worker].block.store(block, SeqCst);
    }

    /// The worker's block will not come back to any step before `step`.
    pub fn reach(&self, worker: usize, step: usize) {
        self.workers[worker].passed.fetch_max(step, SeqCst);
        self.notify();
    }

    pub fn end(&self, worker: usize) {
        self.workers[worker].block.store(IDLE, SeqCst);
        self.notify();
    }

    /// To be called before the block ends.
    pub fn fail(&self, block: u64) {
        self.failed.fetch_min(block, SeqCst);
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(SeqCst) != IDLE
    }

    /// Waits for the turn of `block` at `step`. False if an earlier block has failed.
    pub fn wait(&self, block: u64, step: usize) -> bool {
        let ready = || {
            self.workers
                .iter()
                .all(|other| other.block.load(SeqCst) >= block || other.passed.load(SeqCst) > step)
        };
        let spun = (0..SPINS).any(|_| {
            std::hint::spin_loop();
            ready()
        });
        if !spun {
            self.sleepers.fetch_add(1, SeqCst);
            drop(
                self.wake
                    .wait_while(lock(&self.sleep), |()| !ready())
                    .unwrap_or_else(PoisonError::into_inner),
            );
            self.sleepers.fetch_sub(1, SeqCst);
        }
        self.failed.load(SeqCst) >= block
    }

    fn notify(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            drop(lock(&self.sleep));
            self.wake.notify_all();
        }
    }
}
