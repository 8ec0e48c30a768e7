//! The headers that one source has had at one level, by the row from which each holds.
//!
//! A file may have millions, so they are stored in small pages that can spill. Only the first row of each page
//! stays in memory.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::RowOrigin;
use clinker_columns::error::Result;
use clinker_columns::memory::Frame;
use clinker_columns::memory::wire::{Reader, put_bytes, put_count};
use clinker_columns::sync::lock;
use clinker_formats::document::{Charset, Header, Mark, Syntax};
use clinker_plan::message::Standard;

/// Small enough that records in any order can afford a page each.
const PAGE_BYTES: usize = 2 << 10;

/// The first records of some documents, a list at a time.
pub type Starts = Box<dyn Iterator<Item = Result<Vec<RowOrigin>>> + Send>;

#[derive(Default)]
pub struct Timeline(Mutex<Vec<(RowOrigin, Arc<Frame>)>>);

/// A place in a timeline. Moving it a little way forward is cheap.
#[derive(Default)]
pub struct Position {
    /// Each entry is its first row, and its header as bytes.
    page: Vec<u8>,
    page_end: u64,
    /// Where the next entry starts.
    next: usize,
    /// Those of the present entry.
    pub rows: Range<u64>,
    stored: Range<usize>,
    header: Option<Arc<Header>>,
}

impl Timeline {
    /// Adds the marks of the block that starts at `first`.
    pub fn extend<'m>(
        &self,
        first: RowOrigin,
        marks: impl Iterator<Item = &'m Mark>,
        store: impl Fn(&[u8]) -> Result<Frame>,
    ) -> Result<()> {
        let (mut marks, mut page, mut header) = (marks.peekable(), Vec::new(), Vec::new());
        let row = |mark: &Mark| first.row + mark.record as u64;
        while let Some(start) = marks.peek().map(|mark| RowOrigin { row: row(mark), ..first }) {
            page.clear();
            while let Some(mark) = marks.next_if(|_| page.len() < PAGE_BYTES) {
                header.clear();
                mark.header.iter().for_each(|own| put_header(own, &mut header));
                put_count(row(mark), &mut page);
                put_bytes(&header, &mut page);
            }
            let frame = Arc::new(store(&page)?);
            lock(&self.0).push((start, frame));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// The first record of every entry, some at a time.
    pub fn starts(&self) -> Starts {
        const PAGES: usize = 64;
        let some = |pages: Vec<(RowOrigin, Arc<Frame>)>| {
            let mut starts = Vec::new();
            for (first, frame) in pages {
                let page = frame.read()?;
                let mut entries = Reader(&page);
                while !entries.0.is_empty() {
                    starts.push(RowOrigin { row: entries.count(), ..first });
                    entries.bytes();
                }
            }
            Ok(starts)
        };
        Box::new(Vec::from_iter(lock(&self.0).chunks(PAGES).map(<[_]>::to_vec)).into_iter().map(some))
    }

    /// Moves `position` to the entry of `row`.
    #[inline]
    pub fn seek(&self, position: &mut Position, row: u64) -> Result<()> {
        if position.rows.contains(&row) { Ok(()) } else { self.search(position, row) }
    }

    fn search(&self, position: &mut Position, row: u64) -> Result<()> {
        if !(position.rows.end..position.page_end).contains(&row) {
            let pages = lock(&self.0);
            let after = pages.partition_point(|(first, _)| first.row <= row);
            let page_end = pages.get(after).map_or(u64::MAX, |(first, _)| first.row);
            let frame = after.checked_sub(1).map(|index| pages[index].1.clone());
            drop(pages);
            *position = match frame {
                Some(frame) => Position { page: frame.read()?.into_owned(), page_end, ..Position::default() },
                None => Position { rows: 0..page_end, ..Position::default() },
            };
        }
        while row >= position.rows.end && position.next < position.page.len() {
            position.advance();
        }
        Ok(())
    }
}

impl Position {
    fn advance(&mut self) {
        let mut entries = Reader(&self.page[self.next..]);
        let (first_row, len) = (entries.count(), entries.bytes().len());
        self.next = self.page.len() - entries.0.len();
        self.rows = first_row..if entries.0.is_empty() { self.page_end } else { entries.count() };
        (self.stored, self.header) = (self.next - len..self.next, None);
    }

    pub fn header(&mut self, standard: Standard) -> Option<Arc<Header>> {
        let stored = Some(&self.page[self.stored.clone()]).filter(|stored| !stored.is_empty())?;
        Some(self.header.get_or_insert_with(|| Arc::new(header(&mut Reader(stored), standard))).clone())
    }
}

fn put_header(Header { syntax, text }: &Header, out: &mut Vec<u8>) {
    out.push(if let Charset::Iso(part) = syntax.charset { part } else { 0 });
    let [repetition, component, subcomponent] = syntax.separators;
    let [element, decimal_mark, terminator] =
        [syntax.element, syntax.decimal_mark, syntax.terminator].map(Some);
    for mark in [element, decimal_mark, terminator, repetition, component, subcomponent, syntax.escape] {
        put_count(mark.map_or(0, |mark| u64::from(mark) + 1), out);
    }
    put_bytes(text.as_bytes(), out);
}

fn header(input: &mut Reader<'_>, standard: Standard) -> Header {
    let charset = Some(input.byte()).filter(|&part| part > 0).map_or(Charset::Utf8, Charset::Iso);
    let mut mark = |_| char::from_u32((input.count() as u32).checked_sub(1)?);
    let [element, decimal_mark, terminator] = std::array::from_fn(&mut mark).map(Option::unwrap_or_default);
    let [repetition, component, subcomponent, escape] = std::array::from_fn(mark);
    let separators = [repetition, component, subcomponent];
    let syntax = Syntax { standard, charset, element, separators, escape, decimal_mark, terminator };
    Header { syntax, text: input.text().to_owned() }
}
