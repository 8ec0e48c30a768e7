//! The totals of each document, for the fields of its footer.
//!
//! A few documents are totalled at a time. Their totals then go to a sort, which brings together the parts of a document
//! whose records did not come together.

use std::sync::Arc;

use clinker_columns::batch::{Column, RowOrigin};
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_count, put_origin};
use clinker_columns::memory::{Memory, Sorter};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::grouping::{Summarizer, Totals};
use crate::run::Run;

/// How many documents, or how many bytes of their totals, are open at once.
const OPEN_DOCUMENTS: usize = 1024;
const OPEN_BYTES: usize = 256 << 10;
/// Few jobs have many documents, so the sort takes no share of the limit.
const RESIDENT_BYTES: usize = 16 << 20;

/// The bytes of a document's key.
pub type Key = [u8; 16];

/// Adds up the rows of every document. It is used by one thread at a time, in the order of the rows.
pub struct FooterTotals<'r> {
    open: DocumentTotals<'r>,
    sorter: Sorter,
    rows: u64,
}

/// The totals of some documents.
pub struct DocumentTotals<'r> {
    /// The ordinal and the origin of each one's first record.
    pub firsts: IndexMap<Key, (u64, RowOrigin), RandomState>,
    /// One for each field.
    pub totals: Vec<Totals<'r>>,
}

impl<'r> FooterTotals<'r> {
    pub fn new(memory: &Memory, summarizers: &[Summarizer<'r>]) -> Self {
        let sorter = Sorter::with_holder(memory, memory.budget().capped_holder(RESIDENT_BYTES));
        Self { open: DocumentTotals::new(summarizers), sorter, rows: 0 }
    }

    /// Adds the next rows. Each of `stretches` has a document, its first row's origin, and how many rows it has.
    pub fn add(
        &mut self,
        stretches: impl Iterator<Item = (Key, RowOrigin, usize)>,
        arguments: &[Vec<Arc<Column>>],
    ) -> Result<()> {
        let (DocumentTotals { firsts, totals }, mut places) = (&mut self.open, Vec::new());
        for (document, origin, len) in stretches {
            let entry = firsts.entry(document);
            let (place, ordinal) = (entry.index() as u32, self.rows + places.len() as u64);
            entry.or_insert((ordinal, origin));
            places.resize(places.len() + len, place);
        }
        let ordinals: Vec<u64> = (self.rows..).take(places.len()).collect();
        self.rows += places.len() as u64;
        for (totals, arguments) in totals.iter_mut().zip(arguments) {
            totals.resize(firsts.len());
            totals.add(arguments, &places, &ordinals);
        }
        if self.open.is_full() { self.close() } else { Ok(()) }
    }

    /// Moves the open documents to the sort.
    fn close(&mut self) -> Result<()> {
        let (DocumentTotals { firsts, totals }, mut payload) = (&mut self.open, Vec::new());
        let mut rows = self.sorter.block(0, 0);
        for (place, (document, (ordinal, origin))) in firsts.drain(..).enumerate() {
            payload.clear();
            put_count(ordinal, &mut payload);
            put_origin(origin, &mut payload);
            totals.iter().for_each(|totals| totals.put(place, &mut payload));
            rows.push(|key| key.extend(document), &payload)?;
        }
        totals.iter_mut().for_each(|totals| totals.resize(0));
        Ok(())
    }

    /// Gives `take` the whole totals of every document, some at a time and in no promised order.
    pub fn finish(
        mut self,
        run: &Run<'_>,
        summarizers: &[Summarizer<'r>],
        mut take: impl FnMut(DocumentTotals<'r>) -> Result<()>,
    ) -> Result<()> {
        if self.sorter.is_started() {
            self.close()?;
            for chunk in self.sorter.finish()? {
                run.check_cancelled()?;
                for (key, payload) in chunk?.load()?.iter() {
                    let document: Key = key.try_into().expect("the key is a document's");
                    if self.open.is_full() && !self.open.firsts.contains_key(&document) {
                        take(std::mem::replace(&mut self.open, DocumentTotals::new(summarizers)))?;
                    }
                    self.open.merge(document, &mut Reader(payload));
                }
            }
        }
        if self.open.firsts.is_empty() { Ok(()) } else { take(self.open) }
    }
}

impl<'r> DocumentTotals<'r> {
    fn new(summarizers: &[Summarizer<'r>]) -> Self {
        Self { firsts: IndexMap::default(), totals: summarizers.iter().map(Summarizer::totals).collect() }
    }

    fn is_full(&self) -> bool {
        self.firsts.len() >= OPEN_DOCUMENTS
            || self.totals.iter().map(Totals::heap).sum::<usize>() >= OPEN_BYTES
    }

    /// Takes a part of `document`. The parts come in the order of their rows.
    fn merge(&mut self, document: Key, part: &mut Reader<'_>) {
        let entry = self.firsts.entry(document);
        let place = entry.index();
        entry.or_insert((part.count(), part.origin()));
        for totals in &mut self.totals {
            totals.resize(self.firsts.len());
            totals.merge(place, part);
        }
    }
}
