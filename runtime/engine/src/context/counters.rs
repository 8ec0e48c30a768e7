//! How many records were read, written and lost.

use std::sync::Mutex;

use clinker_columns::batch::{FileId, RowOrigins};
use clinker_columns::sync::{Counter, lock};
use clinker_plan::{NodeId, Plan};
use foldhash::HashMap;

#[derive(Debug, Default)]
pub struct Counters {
    /// By node; only sources count.
    read: Vec<Counter>,
    /// Distinct source records that reached a sink.
    pub ok: Counter,
    pub written: Counter,
    pub null_dropped: Counter,
    pub filtered: Counter,
    pub duplicates: Counter,
    pub dead_letters: Counter,
    /// The records counted in `ok` that could still reach another sink.
    reached: Mutex<RowSet>,
}

impl Counters {
    pub(super) fn new(plan: &Plan) -> Self {
        Self { read: plan.nodes.iter().map(|_| Counter::default()).collect(), ..Self::default() }
    }

    pub fn read_by(&self, source: NodeId) -> &Counter {
        &self.read[source.index()]
    }

    pub fn total(&self) -> u64 {
        self.read.iter().map(Counter::get).sum()
    }

    /// Counts those of `rows` that no earlier call did.
    pub fn remember_ok(&self, rows: &RowSet) {
        self.ok.add(lock(&self.reached).absorb(rows));
    }

    /// The records remembered so far, as bytes for another process's [`add_reached`](Self::add_reached).
    pub fn take_reached(&self) -> Vec<u8> {
        let pages = std::mem::take(&mut lock(&self.reached).pages).into_iter();
        let words = pages.flat_map(|((file, page), words)| [file.0.into(), page].into_iter().chain(words));
        words.flat_map(u64::to_le_bytes).collect()
    }

    pub fn add_reached(&self, bytes: &[u8]) {
        let pages = bytes.as_chunks().0.as_chunks::<{ 2 + PAGE_WORDS }>().0.iter().map(|words| {
            let [file, page, words @ ..] = words.map(u64::from_le_bytes);
            ((FileId(file as u32), page), words)
        });
        self.remember_ok(&RowSet { pages: pages.collect() });
    }
}

const PAGE_WORDS: usize = 64;

/// A set of source records, at about a bit each.
#[derive(Debug, Default)]
pub struct RowSet {
    pages: HashMap<(FileId, u64), [u64; PAGE_WORDS]>,
}

impl RowSet {
    pub fn insert(&mut self, origins: &RowOrigins) {
        match origins {
            RowOrigins::Run { first, len } => {
                self.insert_rows(first.file, first.row..first.row + *len as u64)
            }
            RowOrigins::Picked { first, offsets } => {
                self.insert_rows(first.file, offsets.iter().map(|&offset| first.row + u64::from(offset)))
            }
            RowOrigins::Each(origins) => {
                for alike in origins.chunk_by(|a, b| a.file == b.file) {
                    self.insert_rows(alike[0].file, alike.iter().map(|origin| origin.row));
                }
            }
        }
    }

    /// Neighbouring rows are gathered in a register, and stored a word at a time.
    fn insert_rows(&mut self, file: FileId, rows: impl Iterator<Item = u64>) {
        let (mut word, mut bits) = (0, 0);
        for row in rows {
            if row / 64 != word {
                self.insert_word(file, word, bits);
                (word, bits) = (row / 64, 0);
            }
            bits |= 1 << (row % 64);
        }
        self.insert_word(file, word, bits);
    }

    fn insert_word(&mut self, file: FileId, word: u64, bits: u64) {
        // Row 0 is no record.
        let bits = bits & !u64::from(word == 0);
        if bits != 0 {
            let page = self.pages.entry((file, word / PAGE_WORDS as u64)).or_insert_with(|| [0; PAGE_WORDS]);
            page[word as usize % PAGE_WORDS] |= bits;
        }
    }

    /// The rows of each file, both in ascending order.
    pub fn by_file(&self) -> Vec<(FileId, impl Iterator<Item = u64> + '_)> {
        let mut pages = Vec::from_iter(&self.pages);
        pages.sort_unstable_by_key(|(key, _)| **key);
        let files = pages.chunk_by(|(a, _), (b, _)| a.0 == b.0).map(<[_]>::to_vec).map(|pages| {
            let (file, pages) = (pages[0].0.0, pages.into_iter());
            let words = pages.flat_map(|(&(_, page), words)| (page * PAGE_WORDS as u64..).zip(words));
            let rows = words.filter(|(_, bits)| **bits != 0).flat_map(|(word, &bits)| {
                (0..64).filter(move |bit| bits >> bit & 1 != 0).map(move |bit| word * 64 + bit)
            });
            (file, rows)
        });
        files.collect()
    }

    pub fn count(&self) -> u64 {
        self.pages.values().flatten().map(|word| u64::from(word.count_ones())).sum()
    }

    /// Adds `other`, and returns how many of its records are new.
    pub fn absorb(&mut self, other: &Self) -> u64 {
        let mut added = 0;
        for (key, theirs) in &other.pages {
            let ours = self.pages.entry(*key).or_insert([0; PAGE_WORDS]);
            for (ours, theirs) in ours.iter_mut().zip(theirs) {
                added += u64::from((theirs & !*ours).count_ones());
                *ours |= theirs;
            }
        }
        added
    }
}
