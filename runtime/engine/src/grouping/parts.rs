//! The rows by which the partial totals of a group go through a sort.
//!
//! A row's key is its group's, then the number of a *section*, then what orders it there. Section 0 has the partial
//! totals. Each further one has the values of one [holistic](super::holistic) call, a row for each. So a group comes back
//! as its totals and then each call's values in order, and need never be in memory as a whole.

use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_count};
use clinker_columns::memory::{BlockRows, Sorter, put_ordered};

use crate::scheduler::Flow;

/// One row, as it comes back.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    key: &'a [u8],
    group_len: usize,
    pub section: usize,
    pub payload: &'a [u8],
}

impl<'a> Part<'a> {
    /// The section of the partial totals.
    pub const TOTALS: usize = 0;

    #[inline]
    pub fn read((key, payload): (&'a [u8], &'a [u8])) -> Self {
        let mut input = Reader(payload);
        Self { key, group_len: input.size(), section: input.size(), payload: input.0 }
    }

    /// The key of its group.
    #[inline]
    pub fn group(&self) -> &'a [u8] {
        &self.key[..self.group_len]
    }

    /// Its whole key, which another part has only if it is of the same group and section, and ties with this one.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }
}

/// Adds the parts of one group after another to a sort.
pub struct PartWriter<'a> {
    rows: BlockRows<'a>,
    /// The key of the group at hand, and then the number of the section.
    prefix: Vec<u8>,
    group_len: usize,
    /// What the payloads of that section start with, and then the rest of the latest one.
    payload: Vec<u8>,
    head_len: usize,
}

impl<'a> PartWriter<'a> {
    pub fn new(sorter: &'a Sorter, flow: &Flow<'_>) -> Self {
        let rows = sorter.block(flow.worker(), flow.block());
        Self { rows, prefix: Vec::new(), group_len: 0, payload: Vec::new(), head_len: 0 }
    }

    /// Starts the group with this key, in the section of its totals.
    pub fn start_group(&mut self, key: &[u8]) {
        self.prefix.clear();
        self.prefix.extend_from_slice(key);
        self.group_len = key.len();
        self.start_section(Part::TOTALS);
    }

    pub fn start_section(&mut self, section: usize) {
        self.prefix.truncate(self.group_len);
        put_ordered(section as u64, &mut self.prefix);
        self.payload.clear();
        [self.group_len, section].into_iter().for_each(|number| put_count(number as u64, &mut self.payload));
        self.head_len = self.payload.len();
    }

    /// `write_order` appends what orders the part within its section.
    #[inline]
    pub fn push(
        &mut self,
        write_order: impl FnOnce(&mut Vec<u8>),
        write_payload: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        self.payload.truncate(self.head_len);
        write_payload(&mut self.payload);
        let write_key = |key: &mut Vec<u8>| {
            key.extend_from_slice(&self.prefix);
            write_order(key);
        };
        self.rows.push(write_key, &self.payload)
    }
}
