//! Turns the UTF-8 that a writer makes into another character set.

use std::io::{self, BufRead};
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use clinker_plan::Name;
use clinker_semantics::charset::Charset;

use super::{Encoded, Fault, Frame, Grid, NamedColumns, Problem, Writer, Written};

/// A writer whose records, header and frame are in `charset`.
pub struct Transcoder<'p> {
    pub inner: Box<dyn Writer + 'p>,
    pub charset: Charset,
    /// Whether a row of column names is written, if the format has one.
    pub has_header: bool,
}

/// Appends the UTF-8 `text` in `charset`. The error is the first character that it lacks.
pub fn transcode(text: &[u8], charset: Charset, out: &mut Vec<u8>) -> Result<(), char> {
    charset.encode(&String::from_utf8_lossy(text), out)
}

/// The fault of the record `row` of `table`, in which `character` cannot be written.
pub fn blame(table: &NamedColumns, row: usize, character: char, charset: Charset) -> Fault {
    let columns = || table.columns.iter();
    let holder = columns().find(|(_, values)| values.value(row).to_string().contains(character));
    // What is in no value and no name comes from an option, such as the delimiter of a joined array.
    let column = holder.or_else(|| columns().find(|(name, _)| name.contains(character))).or(columns().next());
    let column = column.map(|(name, _)| name.clone()).unwrap_or_default();
    Fault { row, column, problem: Problem::unencodable(character, charset) }
}

impl Transcoder<'_> {
    /// `text`, whose characters have been checked.
    fn checked(&self, text: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        transcode(text, self.charset, &mut out).expect("the set has each character that it was checked for");
        out
    }

    fn inner_grid(&self) -> &dyn Grid {
        self.inner.grid().expect("it is a grid only if its writer is")
    }
}

impl Writer for Transcoder<'_> {
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>> {
        for (column, _) in &table.columns {
            self.check_name(column)
                .map_err(|problem| vec![Fault { row: 0, column: column.clone(), problem }])?;
        }
        let text = self.inner.encode(table)?;
        if self.charset.keeps(&text.bytes) {
            return Ok(text);
        }
        let mut encoded =
            Encoded { bytes: Vec::with_capacity(text.bytes.len()), ends: Vec::with_capacity(text.len()) };
        for row in 0..text.len() {
            transcode(text.row(row), self.charset, &mut encoded.bytes)
                .map_err(|character| vec![blame(table, row, character, self.charset)])?;
            encoded.end_row();
        }
        Ok(encoded)
    }

    fn check_name(&self, name: &Name) -> Written {
        let header = self.inner.grid().filter(|_| self.has_header && !name.is_ascii());
        let header = header.map(|grid| grid.header(std::slice::from_ref(name))).unwrap_or_default();
        transcode(&header, self.charset, &mut Vec::new())
            .map_err(|character| Problem::unencodable(character, self.charset))
    }

    fn frame(&self) -> Frame {
        let Frame { open, lead, separator_len, close, close_empty } = self.inner.frame();
        // A grid gives the mark itself.
        let mark = if self.inner.grid().is_some() { b"" } else { self.charset.required_mark() };
        Frame {
            open: [mark, &self.checked(&open)].concat(),
            lead: self.checked(&lead),
            separator_len: separator_len * self.checked(b",").len(),
            close: self.checked(&close),
            close_empty: self.checked(&close_empty),
        }
    }

    fn grid(&self) -> Option<&dyn Grid> {
        self.inner.grid().map(|_| self as _)
    }

    fn tallies(&self) -> Vec<&AtomicU64> {
        self.inner.tallies()
    }

    fn warnings(&self) -> Vec<String> {
        self.inner.warnings()
    }
}

impl Grid for Transcoder<'_> {
    fn mark(&self) -> &[u8] {
        self.charset.required_mark()
    }

    fn header(&self, names: &[Name]) -> Vec<u8> {
        if self.has_header { self.checked(&self.inner_grid().header(names)) } else { Vec::new() }
    }

    /// In some sets, the second byte of a character may be that of a delimiter.
    fn rearrange(
        &self,
        record: &[u8],
        picks: &[Option<usize>],
        cells: &mut Vec<Range<usize>>,
        out: &mut Vec<u8>,
    ) {
        let mut rearranged = Vec::new();
        self.inner_grid().rearrange(self.charset.decode(record).as_bytes(), picks, cells, &mut rearranged);
        out.extend(self.checked(&rearranged));
    }

    fn read_record(&self, input: &mut dyn BufRead, record: &mut Vec<u8>) -> io::Result<()> {
        let Charset::Utf16 { big_endian } = self.charset else {
            // In no other set can a part of a character be a quote or a line feed.
            return self.inner_grid().read_record(input, record);
        };
        let (mut unit, mut is_quoted) = ([0; 2], false);
        while !input.fill_buf()?.is_empty() {
            input.read_exact(&mut unit)?;
            record.extend(unit);
            let code = if big_endian { u16::from_be_bytes(unit) } else { u16::from_le_bytes(unit) };
            is_quoted ^= code == u16::from(b'"');
            if code == u16::from(b'\n') && !is_quoted {
                break;
            }
        }
        Ok(())
    }
}
