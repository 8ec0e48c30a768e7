//! The keys that one `distinct` statement has seen.
//!
//! The keys are appended to pages, which go to disk once the memory budget is used up. A table of hashes stays in
//! memory and says where each key is, so only a likely duplicate costs a read.

use std::sync::Mutex;

use super::keys::Keys;
use crate::error::Result;
use crate::eval::Selection;
use crate::memory::{Frame, Holder, Memory, Reservation};
use crate::run::lock;

/// Small, since a whole page is read back to compare one key.
const PAGE_BYTES: usize = 4 << 10;
const FIRST_CAPACITY: usize = 1 << 8;

pub struct Distinct(Mutex<Option<Seen>>);

/// For each statement, what it decided about the rows of one batch. A row that is run again, because it was first
/// tried among too many, must not be taken for its own duplicate.
#[derive(Default)]
pub struct Verdicts(Vec<Vec<Option<bool>>>);

impl Verdicts {
    pub fn of(&mut self, statement: usize) -> &mut Vec<Option<bool>> {
        self.0.resize(self.0.len().max(statement + 1), Vec::new());
        &mut self.0[statement]
    }
}

impl Distinct {
    pub fn new(memory: &Memory) -> Self {
        let holder = memory.budget().holder();
        Self(Mutex::new(Some(Seen {
            memory: memory.clone(),
            table: vec![Entry::default(); FIRST_CAPACITY],
            len: 0,
            table_reservation: holder.reserve(0),
            holder,
            pages: Vec::new(),
            open_page: Vec::new(),
        })))
    }

    /// Those of `rows` whose key is new. To be called in the block's turn.
    pub fn firsts(
        &self,
        keys: &Keys,
        rows: &Selection,
        verdicts: &mut Vec<Option<bool>>,
    ) -> Result<Selection> {
        let mut seen = lock(&self.0);
        let seen = seen.as_mut().expect("no record comes after the stage has finished");
        verdicts.resize(verdicts.len().max(rows.last().map_or(0, |&last| last as usize + 1)), None);
        let mut firsts = Vec::with_capacity(rows.len());
        for (position, &row) in rows.iter().enumerate() {
            let (key, hash) = keys.get(position);
            let is_first = verdicts[row as usize].map_or_else(|| seen.insert(key, hash), Ok)?;
            verdicts[row as usize] = Some(is_first);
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

struct Seen {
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

impl Seen {
    /// Whether `key` is new.
    fn insert(&mut self, key: &[u8], hash: u64) -> Result<bool> {
        let hash = hash | 1 << 63;
        let mask = self.table.len() - 1;
        let mut index = hash as usize & mask;
        while self.table[index].hash != 0 {
            if self.table[index].hash == hash && self.holds(self.table[index], key)? {
                return Ok(false);
            }
            index = (index + 1) & mask;
        }
        self.table[index] = self.store(key, hash)?;
        self.len += 1;
        if self.len * 4 > self.table.len() * 3 {
            self.grow();
        }
        Ok(true)
    }

    fn holds(&self, entry: Entry, key: &[u8]) -> Result<bool> {
        let stored = self.pages.get(entry.page as usize).map(Frame::read).transpose()?;
        let page = stored.as_deref().unwrap_or(&self.open_page);
        Ok(page[entry.offset as usize..].strip_prefix(key).is_some_and(|rest| rest.first() == Some(&END)))
    }

    fn store(&mut self, key: &[u8], hash: u64) -> Result<Entry> {
        let entry = Entry { hash, page: self.pages.len() as u32, offset: self.open_page.len() as u32 };
        self.open_page.extend_from_slice(key);
        self.open_page.push(END);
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
