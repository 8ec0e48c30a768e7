//! Decompresses the pages of the next few row groups on all threads at once.
//!
//! Some writers put a whole column chunk in one page. If the block that first needed it decompressed it, all later
//! blocks would wait.

use std::sync::{Arc, Mutex};

use clinker_columns::sync::lock;

use super::leaf::Leaf;

/// The most that is decompressed ahead, in blocks: 8 MiB by default.
pub const AHEAD_BLOCKS: u64 = 32;

/// The column chunks of some row groups that no thread has begun to load.
pub struct ReadAhead {
    /// From the smallest.
    waiting: Mutex<Vec<Arc<Leaf>>>,
    /// If not, only the first page of each is loaded.
    loads_whole: bool,
}

impl ReadAhead {
    /// `limit` is the most bytes to load, beyond one page of each of the `leaves`.
    pub fn new(mut leaves: Vec<Arc<Leaf>>, limit: u64) -> Self {
        leaves.sort_by_key(|leaf| leaf.bytes());
        let total = leaves.iter().map(|leaf| leaf.bytes()).fold(0, u64::saturating_add);
        Self { waiting: Mutex::new(leaves), loads_whole: total <= limit }
    }

    /// Loads chunks until none is waiting. Every block of the row groups does this first.
    pub fn help(&self) {
        let next = || lock(&self.waiting).pop();
        while let Some(leaf) = next() {
            leaf.load(if self.loads_whole { leaf.bytes() as usize } else { 1 });
        }
    }
}
