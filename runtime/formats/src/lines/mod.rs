//! Writes a line for each row, with values written in the text dialect.

mod cell;

use clinker_columns::batch::{Column, ColumnBuilder, Data};
use clinker_plan::dialect::DateFormats;
use clinker_plan::sink::{LineFormat, LineLayout, LineStyle};
use clinker_plan::{Cell, Name, Type};
use clinker_semantics::dialect::text;
use clinker_semantics::text::excerpt;
use memchr::memmem;

use crate::writer::cells::{CellEncoder, EncodedCells, nulls_are_empty};
use crate::writer::simd_copy::{Padded, SpecialBytes, interleave_columns};
use crate::writer::{Encoded, Fault, Frame, NamedColumns, Problem, Writer, Written};

/// Encodes records as lines of the text dialect.
pub struct LineWriter<'p> {
    writing: &'p LineFormat,
    /// The bytes that a cell which needs care has one of.
    specials: SpecialBytes<5, false>,
    /// Whether dates are written as they are held.
    iso_dates: bool,
}

impl<'p> LineWriter<'p> {
    pub fn new(writing: &'p LineFormat) -> Self {
        let first = |text: &str| text.bytes().next().unwrap_or(b'\n');
        let (specials, iso_dates) = match &writing.style {
            LineStyle::File {
                layout: LineLayout::Csv(delimiter) | LineLayout::Text(delimiter),
                row_delimiter,
                dates,
                ..
            } => (
                [b'"', b'\n', b'\r', first(delimiter), first(row_delimiter)],
                dates.date == DateFormats::default().date,
            ),
            _ => ([b'\n'; 5], true),
        };
        Self { writing, specials: SpecialBytes(specials), iso_dates }
    }

    /// The line that names the columns, with no line end.
    fn header(&self) -> Option<Vec<u8>> {
        let LineStyle::File {
            layout: LineLayout::Csv(delimiter) | LineLayout::Text(delimiter), header, ..
        } = &self.writing.style
        else {
            return None;
        };
        let cells = header.as_ref()?.iter().map(|name| {
            let mut cell = name.as_bytes().to_vec();
            self.quote(&mut cell, 0);
            cell
        });
        Some(cells.collect::<Vec<_>>().join(delimiter.as_bytes()))
    }

    #[inline]
    fn has_specials(&self, cell: &[u8]) -> bool {
        cell.iter().any(|byte| self.specials.0.contains(byte))
    }

    /// In CSV, quotes the cell that starts at `start` if it needs it.
    fn quote(&self, out: &mut Vec<u8>, start: usize) {
        let LineStyle::File { layout, row_delimiter, .. } = &self.writing.style else { return };
        let holds = |part: &str| !part.is_empty() && memmem::find(&out[start..], part.as_bytes()).is_some();
        // With `||` between cells, `a|` would end a character early.
        let is_confusable = |delimiter: &str| {
            holds(delimiter) || (delimiter.len() > 1 && out.last() == delimiter.as_bytes().first())
        };
        if let LineLayout::Csv(delimiter) = layout
            && (is_confusable(delimiter) || ["\"", "\n", "\r", row_delimiter].into_iter().any(holds))
        {
            let cell = out.split_off(start);
            text::quoted(out, |out| {
                cell.iter()
                    .for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
            });
        }
    }

    /// Text that is already what would be written stays where it lies.
    fn cells<'c>(
        &self,
        name: &Name,
        column: &'c Column,
        ty: &Type,
        is_last: bool,
        faults: &mut Vec<Fault>,
    ) -> EncodedCells<'c> {
        let is_json = matches!(self.writing.style, LineStyle::File { layout: LineLayout::Json, .. });
        let texts = match &column.data {
            Data::String(texts) if *ty == Type::String => Some(texts),
            Data::Printed(held, texts) if *held != Type::Date || self.iso_dates => Some(texts),
            _ => None,
        };
        match texts.filter(|texts| {
            !is_json && nulls_are_empty(column, texts) && self.specials.rows_in(texts).is_empty()
        }) {
            Some(texts) => EncodedCells::borrowed(texts),
            None => {
                let spelt = LineCellEncoder { writer: self, ty, is_last, is_refused: false.into() };
                let cells = EncodedCells::encode(name, column, &spelt, faults);
                if spelt.is_refused.get() {
                    let fault = |row| {
                        let problem = spelt.cell(&mut Vec::new(), column.cell(row)).err()?;
                        Some(Fault { row, column: name.clone(), problem })
                    };
                    faults.extend((0..column.len()).find_map(fault));
                }
                cells
            }
        }
    }

    /// Fails if a `text` file would not give `cell` back as one cell.
    fn check_unquoted(&self, cell: &[u8], is_last: bool) -> Written {
        let LineStyle::File { layout: LineLayout::Text(delimiter), row_delimiter, .. } = &self.writing.style
        else {
            return Ok(());
        };
        // With `||` after it, `a|` would end a character early.
        let followed = [cell, if is_last { row_delimiter } else { delimiter }.as_bytes()].concat();
        let holds = |part: &str| {
            !part.is_empty() && memmem::find(&followed, part.as_bytes()).is_some_and(|at| at < cell.len())
        };
        // Readers take any line end for any other.
        let breaks_line = row_delimiter.contains(['\n', '\r']) && (holds("\n") || holds("\r"));
        let option = match () {
            () if holds(delimiter) => "field_delimiter",
            () if holds(row_delimiter) || breaks_line => "row_delimiter",
            () => return Ok(()),
        };
        let value = excerpt(&String::from_utf8_lossy(cell));
        Err(Problem::new(
            format!("`{value}` holds the `{option}`, which `text` cannot quote"),
            format!("set `file_format_type = csv`, or choose another `{option}`"),
        ))
    }

    /// What stands before the value of column number `index`.
    fn before(&self, index: usize, name: &str) -> Vec<u8> {
        match (&self.writing.style, index) {
            (LineStyle::Numbered { .. }, _) => b", "[..2 * index.min(1)].to_vec(),
            (LineStyle::File { layout: LineLayout::Json, row_delimiter, .. }, _) => {
                let mut before =
                    if index == 0 { format!("{row_delimiter}{{").into_bytes() } else { vec![b','] };
                text::json_string(&mut before, name);
                before.push(b':');
                before
            }
            (
                LineStyle::File { layout: LineLayout::Csv(delimiter) | LineLayout::Text(delimiter), .. },
                1..,
            ) => delimiter.clone().into(),
            (LineStyle::File { row_delimiter, .. }, _) => row_delimiter.clone().into(),
        }
    }
}

impl Writer for LineWriter<'_> {
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>> {
        let mut faults = Vec::new();
        let columns = table.columns.iter().zip(&self.writing.types).enumerate();
        let columns = columns.map(|(index, ((name, column), ty))| {
            (
                self.before(index, name),
                self.cells(name, column, ty, index + 1 == table.columns.len(), &mut faults),
            )
        });
        let columns: Vec<_> = columns.collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        let end: &[u8] = match self.writing.style {
            LineStyle::Numbered { .. } => b"\n",
            LineStyle::File { layout: LineLayout::Json, .. } => b"}",
            LineStyle::File { .. } => b"",
        };
        Ok(interleave_columns(
            &Vec::from_iter(columns.iter().map(|(before, cells)| cells.after(before))),
            end,
            table.len,
        ))
    }

    /// A file ends with its last row, or with its header.
    fn frame(&self) -> Frame {
        let LineStyle::File { row_delimiter, .. } = &self.writing.style else { return Frame::default() };
        match self.header() {
            Some(open) => Frame { open, ..Frame::default() },
            None => Frame { separator_len: row_delimiter.len(), ..Frame::default() },
        }
    }
}

struct LineCellEncoder<'a> {
    writer: &'a LineWriter<'a>,
    ty: &'a Type,
    is_last: bool,
    /// Whether a text failed. The methods that write one cannot say so.
    is_refused: std::cell::Cell<bool>,
}

impl LineCellEncoder<'_> {
    /// Quotes or refuses the cell of a file that starts at `start`, if it needs it.
    #[inline]
    fn guard(&self, out: &mut Vec<u8>, start: usize) -> Written {
        if self.writer.has_specials(&out[start..]) {
            self.writer.check_unquoted(&out[start..], self.is_last)?;
            self.writer.quote(out, start);
        }
        Ok(())
    }

    fn note(&self, written: Written) {
        self.is_refused.set(self.is_refused.get() | written.is_err());
    }
}

impl CellEncoder for LineCellEncoder<'_> {
    #[inline(always)]
    fn cell(&self, out: &mut Vec<u8>, cell: Cell<'_>) -> Written {
        match &self.writer.writing.style {
            LineStyle::Numbered { .. } => text::shown(out, cell, self.ty),
            LineStyle::File { layout: LineLayout::Json, .. } => text::json(out, cell),
            LineStyle::File { dates, .. } => {
                let start = out.len();
                cell::in_file(out, cell, self.ty, dates, 0)?;
                self.guard(out, start)?;
            }
        }
        Ok(())
    }

    fn string(&self, out: &mut Vec<u8>, text: Padded<'_>) {
        match self.writer.writing.style {
            LineStyle::File { layout: LineLayout::Json, .. }
                if SpecialBytes::<2, true>(*b"\"\\").find(text).is_none() =>
            {
                text::quoted(out, |out| text.append_to(out));
            }
            _ => self.note(self.cell(out, Cell::String(&String::from_utf8_lossy(text.bytes())))),
        }
    }

    fn printed(&self, out: &mut Vec<u8>, ty: Type, text: Padded<'_>) {
        let start = out.len();
        match (&self.writer.writing.style, ty) {
            (LineStyle::File { layout: LineLayout::Json, .. }, Type::Date) => {
                text::quoted(out, |out| text.append_to(out))
            }
            (_, Type::Date) if let Ok(date) = String::from_utf8_lossy(text.bytes()).parse() => {
                self.note(self.cell(out, Cell::Date(date)))
            }
            _ => {
                text.append_to(out);
                self.note(self.guard(out, start));
            }
        }
    }
}

/// `table`, with each value of the columns `names` as its JSON text.
pub fn with_json_text(table: &NamedColumns, names: &[Name]) -> NamedColumns {
    let mut columns = table.columns.clone();
    for (_, column) in columns.iter_mut().filter(|(name, _)| names.contains(name)) {
        let (mut texts, mut json) = (ColumnBuilder::with_capacity(column.len()), Vec::new());
        for row in 0..column.len() {
            json.clear();
            text::json(&mut json, column.cell(row));
            let spelt = String::from_utf8_lossy(&json);
            texts.push(if let Cell::Null = column.cell(row) { Cell::Null } else { Cell::String(&spelt) });
        }
        *column = texts.finish().into();
    }
    NamedColumns { columns, len: table.len }
}
