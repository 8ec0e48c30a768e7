//! The keys that one `distinct` statement has seen.
//!
//! The keys are appended to pages, which go to disk once the memory budget is used up. A table of hashes stays in
//! memory and says where each key is, so only a likely duplicate costs a read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::Column;
use clinker_columns::cpu::prefetch;
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_count};
use clinker_columns::memory::{Frame, Holder, Memory, Reservation};
use clinker_columns::sync::lock;
use clinker_plan::Value;

use super::keys::DistinctKeys;
use crate::eval::Selection;
use crate::failures::{groups_in, groups_value};

/// Small, since a whole page is read back to compare one key.
const PAGE_BYTES: usize = 4 << 10;
const FIRST_CAPACITY: usize = 1 << 8;
/// Far enough to cover the latency of memory.
const PREFETCH_ROWS: usize = 16;

/// The keys that one `distinct` statement has seen.
pub struct Distinct(Mutex<Option<KeySet>>);

/// What the `distinct` statements have decided about the rows of one batch.
#[derive(Default)]
pub struct DistinctDecisions {
    /// By statement and row: whether its key was new. A row that is run again, because it was first tried among too
    /// many, must not be taken for its own duplicate.
    is_first: Vec<Vec<Option<bool>>>,
    /// The failure groups of each row, if the batch has any.
    groups: Option<Arc<Column>>,
    /// The duplicates whose original could be withdrawn without them, each with the failure groups of that original.
    pub displaced: BTreeMap<u32, Value>,
}

impl DistinctDecisions {
    pub fn new(groups: Option<Arc<Column>>) -> Self {
        Self { groups, ..Self::default() }
    }
}

impl Distinct {
    pub fn new(memory: &Memory) -> Self {
        let holder = memory.budget().holder();
        Self(Mutex::new(Some(KeySet {
            memory: memory.clone(),
            table: vec![Entry::default(); FIRST_CAPACITY],
            len: 0,
            table_reservation: holder.reserve(0),
            holder,
            pages: Vec::new(),
            open_page: Vec::new(),
        })))
    }

    /// The `rows` whose key is new to this statement, which is number `statement`. To be called in the block's turn.
    pub fn firsts(
        &self,
        keys: &DistinctKeys,
        rows: &Selection,
        statement: usize,
        decisions: &mut DistinctDecisions,
    ) -> Result<Selection> {
        let mut seen = lock(&self.0);
        let seen = seen.as_mut().expect("no record comes after the stage has finished");
        let DistinctDecisions { is_first, groups, displaced } = decisions;
        is_first.resize(is_first.len().max(statement + 1), Vec::new());
        let decisions = &mut is_first[statement];
        decisions.resize(decisions.len().max(rows.last().map_or(0, |&last| last as usize + 1)), None);
        let (mut firsts, mut payload) = (Vec::with_capacity(rows.len()), Vec::new());
        for (position, &row) in rows.iter().enumerate() {
            if position + 2 * PREFETCH_ROWS < rows.len() {
                prefetch(seen.home(keys.hash(position + 2 * PREFETCH_ROWS)));
                seen.prefetch_key(keys.hash(position + PREFETCH_ROWS));
            }
            let (key, hash) = keys.get(position);
            let is_first = match (decisions[row as usize], &groups) {
                (Some(known), _) => known,
                (None, None) => seen.insert(key, hash, &[], |_| {})?,
                (None, Some(groups)) => {
                    let own = || groups_in(groups.cell(row as usize));
                    payload.clear();
                    [own().count() as u64]
                        .into_iter()
                        .chain(own())
                        .for_each(|each| put_count(each, &mut payload));
                    seen.insert(key, hash, &payload, |stored| {
                        let mut stored = Reader(stored);
                        let theirs = (0..stored.count()).map(|_| stored.count());
                        let foreign =
                            groups_value(theirs.filter(|&group| own().all(|own| own != group)).collect());
                        if !matches!(foreign, Value::Null) {
                            displaced.insert(row, foreign);
                        }
                    })?
                }
            };
            decisions[row as usize] = Some(is_first);
            if is_first {
                firsts.push(row);
            }
        }
        Ok(firsts.into_iter().collect())
    }

    pub fn release(&self) {
        *lock(&self.0) = None;
    }
}

struct KeySet {
    memory: Memory,
    holder: Holder,
    /// Open addressing, a power of two long, and at most three quarters full.
    table: Vec<Entry>,
    len: usize,
    table_reservation: Reservation,
    pages: Vec<Frame>,
    open_page: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Zero in a free entry, and never in another.
    hash: u64,
    page: u32,
    offset: u32,
}

impl KeySet {
    /// The entry at which the search for a hash starts.
    #[inline]
    fn home(&self, hash: u64) -> &Entry {
        &self.table[hash as usize & (self.table.len() - 1)]
    }

    /// Asks for the stored key with this hash, if its entry is where the search starts, or next to that.
    #[inline]
    fn prefetch_key(&self, hash: u64) {
        for entry in [self.home(hash), self.home(hash.wrapping_add(1))] {
            if entry.hash == hash | 1 << 63
                && let Some(page) = self.pages.get(entry.page as usize).and_then(Frame::resident)
            {
                prefetch(page.as_ptr().wrapping_add(entry.offset as usize));
            }
        }
    }

    /// Returns whether `key` is new, and if so stores `payload` with it. Otherwise `found` is given bytes that begin
    /// with the payload stored earlier.
    fn insert(&mut self, key: &[u8], hash: u64, payload: &[u8], found: impl FnOnce(&[u8])) -> Result<bool> {
        let hash = hash | 1 << 63;
        let mask = self.table.len() - 1;
        let mut index = hash as usize & mask;
        while self.table[index].hash != 0 {
            let entry = self.table[index];
            if entry.hash == hash {
                let stored = self.pages.get(entry.page as usize).map(Frame::read).transpose()?;
                let page = stored.as_deref().unwrap_or(&self.open_page);
                if let Some([END, rest @ ..]) = page[entry.offset as usize..].strip_prefix(key) {
                    found(rest);
                    return Ok(false);
                }
            }
            index = (index + 1) & mask;
        }
        self.table[index] = self.store(key, hash, payload)?;
        self.len += 1;
        if self.len * 4 > self.table.len() * 3 {
            self.grow();
        }
        Ok(true)
    }

    fn store(&mut self, key: &[u8], hash: u64, payload: &[u8]) -> Result<Entry> {
        let entry = Entry { hash, page: self.pages.len() as u32, offset: self.open_page.len() as u32 };
        self.open_page.extend_from_slice(key);
        self.open_page.push(END);
        self.open_page.extend_from_slice(payload);
        if self.open_page.len() >= PAGE_BYTES {
            self.pages.push(self.memory.store(&self.holder, &self.open_page)?);
            self.open_page.clear();
        }
        Ok(entry)
    }

    #[cold]
    fn grow(&mut self) {
        let mut table = vec![Entry::default(); self.table.len() * 2];
        let mask = table.len() - 1;
        for entry in self.table.iter().filter(|entry| entry.hash != 0) {
            let mut index = entry.hash as usize & mask;
            while table[index].hash != 0 {
                index = (index + 1) & mask;
            }
            table[index] = *entry;
        }
        self.table_reservation = self.holder.reserve(size_of_val(table.as_slice()));
        self.table = table;
    }
}

/// Follows each stored key. No value's key starts with it, so a record's key never matches a longer one.
const END: u8 = 0;
