//! The interface between a sink and its format: columns in, the bytes of each record out.
//!
//! A writer knows nothing of order, files or segments, and holds no state between calls, so workers encode
//! their blocks at once.

pub mod cells;
pub mod columnar;
pub mod simd_copy;
#[cfg(test)]
mod tests;
pub mod transcode;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use clinker_columns::batch::Column;
use clinker_plan::{Map, Name};
use clinker_semantics::charset::Charset;
use clinker_semantics::nesting::{self, Members, NestingRules};

/// Encodes records in a format that stores them one after another.
pub trait Writer: Send + Sync {
    /// Encodes every row, or gives the faults: every conflict, and at least the earliest of any other kind.
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>>;

    /// Whether the name of a column can be written, which a file with no records needs too.
    fn check_name(&self, _name: &Name) -> Written {
        Ok(())
    }

    fn frame(&self) -> Frame {
        Frame::default()
    }

    /// For a format in which all records have the same columns, whichever they came with.
    fn grid(&self) -> Option<&dyn Grid> {
        None
    }

    /// How many bytes a record takes whatever it holds, where that can be many.
    fn least_record_bytes(&self) -> usize {
        0
    }

    /// The counts that its warnings are made of.
    fn tallies(&self) -> Vec<&AtomicU64> {
        Vec::new()
    }

    /// What there is to tell the user once every record is encoded.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Encoded records as rows of cells, which can be moved under a wider header.
pub trait Grid: Sync {
    /// What every file starts with, whether or not it has the header.
    fn mark(&self) -> &[u8] {
        b""
    }

    /// The line that names the columns, or nothing.
    fn header(&self, names: &[Name]) -> Vec<u8>;

    /// Appends `record` with its cells rearranged: `picks` has, for each column of the result, the cell
    /// that fills it, if any. `cells` is scratch space.
    fn rearrange(
        &self,
        record: &[u8],
        picks: &[Option<usize>],
        cells: &mut Vec<Range<usize>>,
        out: &mut Vec<u8>,
    );

    /// Appends the next record of `input` to `record`, which is empty. Appends nothing at the end.
    fn read_record(&self, input: &mut dyn std::io::BufRead, record: &mut Vec<u8>) -> std::io::Result<()>;
}

/// Records that all have the same columns, under their output names.
#[derive(Clone, Debug)]
pub struct NamedColumns {
    pub columns: Vec<(Name, Arc<Column>)>,
    pub len: usize,
}

impl NamedColumns {
    /// The columns nested by their dotted names.
    pub fn nest(&self, dialect: NestingRules<'_>) -> Result<Members, Vec<Fault>> {
        let names: Vec<&str> = self.columns.iter().map(|(name, _)| &**name).collect();
        nesting::nest(&names, dialect).map_err(|mut bad| {
            let bad = bad.swap_remove(0);
            let column = self.columns[bad.column].0.clone();
            vec![Fault { row: 0, column, problem: Problem::new(bad.message, bad.help) }]
        })
    }
}

/// The bytes of some records, one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    /// Where each record ends.
    pub ends: Vec<usize>,
}

impl Encoded {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[u8] {
        &self.bytes[self.start(row)..self.ends[row]]
    }

    #[inline]
    pub fn rows(&self, rows: Range<usize>) -> &[u8] {
        &self.bytes[self.start(rows.start)..self.start(rows.end)]
    }

    /// Makes a record of the bytes appended since the last.
    #[inline]
    pub fn end_row(&mut self) {
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn push(&mut self, record: &[u8]) {
        self.bytes.extend_from_slice(record);
        self.end_row();
    }
}

/// What a file holds besides its records.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub open: Vec<u8>,
    /// Follows `open` in a file that has records.
    pub lead: Vec<u8>,
    /// Every encoded record starts with this many bytes of separator, which the first of a file loses.
    pub separator_len: usize,
    pub close: Vec<u8>,
    /// Takes the place of `close` in a file with no records.
    pub close_empty: Vec<u8>,
}

/// A value that was not written.
#[derive(Clone, Debug)]
pub struct Fault {
    pub row: usize,
    pub column: Name,
    pub problem: Box<Problem>,
}

/// Why a value cannot be written, and what to do about it.
#[derive(Clone, Debug)]
pub struct Problem {
    pub cause: String,
    pub help: String,
    pub code: Option<&'static str>,
    /// The element that holds its array's delimiter. Such a conflict rejects the record; any other problem
    /// stops the run.
    pub conflict: Option<String>,
}

/// The result of encoding one value.
pub type Written = Result<(), Box<Problem>>;

impl Problem {
    #[cold]
    pub fn new(cause: impl Into<String>, help: impl Into<String>) -> Box<Self> {
        Box::new(Self { cause: cause.into(), help: help.into(), code: None, conflict: None })
    }

    #[cold]
    pub fn unencodable(character: char, charset: Charset) -> Box<Self> {
        let (shown, code) = (character.escape_debug(), u32::from(character));
        let cause = format!("it holds `{shown}` (U+{code:04X}), which {} lacks", charset.name());
        Box::new(Self {
            code: Some("E441"),
            ..*Self::new(cause, "replace it with CXL, or choose another `encoding`")
        })
    }

    #[cold]
    pub fn undeclared_array(format: &str) -> Box<Self> {
        Self::new(
            format!("it holds an array, and {format} writes one only for a column declared `multiple: true`"),
            "declare it so in the sink's `schema`, join it into text with CXL, or `exclude` it",
        )
    }

    #[cold]
    pub fn too_deep() -> Box<Self> {
        let cause = format!("its value is nested more than {} deep", nesting::MAX_DEPTH);
        Self::new(cause, "flatten the value with CXL, or `exclude` the column")
    }
}

/// The key that JSON and XML write for `key` of `map`. One that loses a backslash has no XML role.
pub fn written_key<'k>(key: &'k str, map: &Map) -> Result<&'k str, Box<Problem>> {
    nesting::written_key(key, map).map_err(|(cause, help)| Problem::new(cause, help))
}
