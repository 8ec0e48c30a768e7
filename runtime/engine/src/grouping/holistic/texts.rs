//! `string_agg`: the texts of each group, joined in the order in which they arrived.

use std::fmt::Write;

use clinker_columns::batch::Column;
use clinker_columns::error::Result;
use clinker_columns::memory::put_ordered;
use clinker_columns::memory::wire::{Reader, put_bytes, put_count};
use clinker_plan::{Cell, Value};
use clinker_semantics::fault::Outcome;

use crate::grouping::totals::{each, resize};
use crate::grouping::{Part, PartWriter};

/// The texts of each group.
pub struct Texts<'r> {
    separator: &'r str,
    groups: Vec<Pieces>,
    /// The memory of all their pieces, and what it takes to sort them.
    heap: usize,
    /// The total of their lengths.
    result_bytes: usize,
}

#[derive(Default)]
struct Pieces {
    /// The ordinal and the text of each, end to end and in no order.
    unordered: Vec<u8>,
    /// Those that have come back from a sort.
    joined: Option<String>,
    /// The length of all the texts, each with a separator.
    length: usize,
}

/// A piece's ordinal and its text.
type Piece<'a> = (u64, &'a str);

impl<'r> Texts<'r> {
    pub fn new(separator: &'r str) -> Self {
        Self { separator, groups: Vec::new(), heap: 0, result_bytes: 0 }
    }

    pub fn resize(&mut self, groups: usize) {
        resize(&mut self.groups, groups);
        if groups == 0 {
            (self.heap, self.result_bytes) = (0, 0);
        }
    }

    pub fn weight(&self) -> usize {
        self.heap + size_of_val(&self.groups[..])
    }

    pub fn result_bytes(&self) -> usize {
        self.result_bytes
    }

    pub fn add(&mut self, values: &Column, groups: &[u32], ordinals: &[u64]) {
        let mut printed = String::new();
        each(&mut self.groups, groups, |pieces, row| {
            let text = match values.cell(row) {
                Cell::Null => return,
                Cell::String(text) => text,
                other => {
                    printed.clear();
                    write!(printed, "{}", Value::from(other)).expect("a string takes any text");
                    &printed
                }
            };
            let (before, length) = (pieces.unordered.capacity(), text.len() + self.separator.len());
            put_count(ordinals[row], &mut pieces.unordered);
            put_bytes(text.as_bytes(), &mut pieces.unordered);
            self.heap += pieces.unordered.capacity() - before + size_of::<Piece<'_>>() + length;
            pieces.length += length;
            self.result_bytes += length;
        });
    }

    pub fn absorb(&mut self, groups: &[u32], other: &Texts<'_>, parts: &[u32]) {
        for (&group, &part) in groups.iter().zip(parts) {
            let (own, other) = (&mut self.groups[group as usize], &other.groups[part as usize]);
            own.unordered.extend_from_slice(&other.unordered);
            own.length += other.length;
            self.result_bytes += other.length;
        }
    }

    pub fn put(&self, group: usize, out: &mut Vec<u8>) {
        put_count(self.groups[group].length as u64, out);
    }

    pub fn merge(&mut self, group: usize, input: &mut Reader<'_>) {
        let length = input.size();
        self.groups[group].length += length;
        self.result_bytes += length;
    }

    pub fn spill(&self, group: usize, out: &mut PartWriter<'_>) -> Result<()> {
        read_pieces(&self.groups[group].unordered).try_for_each(|(ordinal, text)| {
            out.push(|key| put_ordered(ordinal, key), |payload| put_bytes(text.as_bytes(), payload))
        })
    }

    pub fn forget_values(&mut self) {
        self.groups.iter_mut().for_each(|pieces| pieces.unordered = Vec::new());
        self.heap = 0;
    }

    #[inline]
    pub fn take_sorted(&mut self, group: usize, part: &Part<'_>) {
        append(&mut self.groups[group].joined, self.separator, Reader(part.payload).text());
    }

    pub fn finish(self) -> impl Iterator<Item = Outcome<Value>> {
        let Self { separator, groups, .. } = self;
        groups.into_iter().map(move |Pieces { unordered, mut joined, .. }| {
            let mut pieces: Vec<_> = read_pieces(&unordered).collect();
            // A stable sort merges the workers' runs.
            pieces.sort_by_key(|&(ordinal, _)| ordinal);
            pieces.into_iter().for_each(|(_, text)| append(&mut joined, separator, text));
            Ok(joined.into())
        })
    }
}

fn read_pieces(bytes: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut input = Reader(bytes);
    std::iter::from_fn(move || (!input.0.is_empty()).then(|| (input.count(), input.text())))
}

fn append(joined: &mut Option<String>, separator: &str, text: &str) {
    match joined {
        Some(joined) => joined.extend([separator, text]),
        None => *joined = Some(text.to_owned()),
    }
}
