//! The one header that all of a CSV sink's files share: the union of its records' columns.
//!
//! Columns are only ever added at the end, so a record written early lacks only trailing cells.

use std::io::{self, BufRead, Write};

use clinker_columns::error::Result;
use clinker_formats::writer::{Encoded, Grid, Writer};
use clinker_plan::Name;
use clinker_plan::sink::Projection;
use indexmap::IndexSet;

use super::records::{Records, Shape};

/// The names of the columns that a sink has written so far.
#[derive(Clone, Debug)]
pub struct Header {
    names: IndexSet<Name>,
    /// How many of them every record has.
    listed: usize,
    is_settled: bool,
}

impl Header {
    pub fn new(projection: &Projection) -> Self {
        let names = projection.columns.iter().map(|column| column.name.clone()).collect();
        Self { names, listed: projection.columns.len(), is_settled: false }
    }

    pub fn widen(&mut self, shape: &Shape) {
        self.names.extend(shape.iter().cloned());
    }

    /// Fixes the header at the first shape that it ever meets. Returns the index of the first of `shapes` that has
    /// another name, and that name.
    pub fn settle<'s>(&mut self, shapes: &'s [Shape]) -> Option<(usize, &'s Name)> {
        if !std::mem::replace(&mut self.is_settled, true) {
            self.widen(&shapes[0]);
        }
        let mut names =
            shapes.iter().enumerate().flat_map(|(index, shape)| shape.iter().map(move |name| (index, name)));
        names.find(|(_, name)| !self.names.contains(*name))
    }

    /// Gives `take` the records, [conformed](Self::conform), in parts that have about `bytes` of cells that they lacked.
    pub fn conform_in_parts(
        &self,
        mut records: Records,
        grid: &dyn Grid,
        bytes: usize,
        mut take: impl FnMut(Records) -> Result<()>,
    ) -> Result<()> {
        let (len, width) = (records.encoded.len(), self.names.len());
        let lacked = records
            .shapes
            .iter()
            .map(|shape| width.saturating_sub(self.listed + shape.len()))
            .max()
            .unwrap_or(0);
        if len * lacked + records.shapes.len() * width * size_of::<Option<usize>>() <= bytes {
            self.conform(&mut records, grid);
            return take(records);
        }
        // Each row may have a shape, and so a list of picks, of its own.
        let step = (bytes / width / size_of::<Option<usize>>()).max(1);
        (0..len).step_by(step).try_for_each(|start| {
            let mut part = records.slice(start..len.min(start + step));
            self.conform(&mut part, grid);
            take(part)
        })
    }

    /// Gives each record exactly the header's cells. The header has been widened by their shapes.
    pub fn conform(&self, records: &mut Records, grid: &dyn Grid) {
        let fits = |shape: &Shape| shape.iter().eq(&self.names.as_slice()[self.listed..]);
        let picks: Vec<_> =
            records.shapes.iter().map(|shape| (!fits(shape)).then(|| self.picks(shape))).collect();
        if picks.iter().all(Option::is_none) {
            return;
        }
        let (mut conformed, mut cells) = (Encoded::default(), Vec::new());
        for row in 0..records.encoded.len() {
            let record = records.encoded.row(row);
            match &picks[records.shape_index(row)] {
                Some(picks) => grid.rearrange(record, picks, &mut cells, &mut conformed.bytes),
                None => conformed.bytes.extend_from_slice(record),
            }
            conformed.end_row();
        }
        records.encoded = conformed;
    }

    /// For each column, the cell of a record of `shape` that fills it.
    fn picks(&self, shape: &Shape) -> Vec<Option<usize>> {
        let mut picks: Vec<_> =
            (0..self.names.len()).map(|column| (column < self.listed).then_some(column)).collect();
        for (cell, name) in shape.iter().enumerate() {
            picks[self.names.get_index_of(name).expect("the header has every shape's names")] =
                Some(self.listed + cell);
        }
        picks
    }

    /// The header as `writer` writes it, if its format has one.
    pub fn of<'a>(&'a self, writer: &'a dyn Writer) -> Option<HeaderWriter<'a>> {
        writer.grid().map(|grid| HeaderWriter { header: self, grid })
    }
}

/// A header together with the format that writes it.
#[derive(Clone, Copy)]
pub struct HeaderWriter<'a> {
    header: &'a Header,
    grid: &'a dyn Grid,
}

impl<'a> HeaderWriter<'a> {
    pub fn mark(self) -> &'a [u8] {
        self.grid.mark()
    }

    pub fn width(self) -> usize {
        self.header.names.len()
    }

    pub fn line(self) -> Vec<u8> {
        self.grid.header(&self.header.names.iter().cloned().collect::<Vec<_>>())
    }

    /// Copies the records of a file that began under a narrower header, with every cell of this one.
    /// Returns the bytes written.
    pub fn pad_records(self, old: &mut dyn BufRead, new: &mut dyn Write) -> io::Result<u64> {
        let picks: Vec<_> = (0..self.width()).map(Some).collect();
        let (mut record, mut cells, mut padded, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
        loop {
            record.clear();
            self.grid.read_record(old, &mut record)?;
            if record.is_empty() {
                return Ok(bytes);
            }
            padded.clear();
            self.grid.rearrange(&record, &picks, &mut cells, &mut padded);
            new.write_all(&padded)?;
            bytes += padded.len() as u64;
        }
    }
}
