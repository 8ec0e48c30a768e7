//! Streams the rows of a sheet. The library's reader borrows its workbook, so both live on a thread of their own.

use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock, mpsc};
use std::{mem, thread};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Style, Xlsx};
use clinker_columns::cancel::Cancellation;
use clinker_columns::memory::Memory;
use clinker_columns::sync::Counter;
use clinker_formats::bytes::HEAD_BYTES;
use clinker_formats::reader::{MAX_FIELDS, positional_name};
use clinker_formats::store::FileCursor;
use clinker_plan::Value;
use clinker_plan::source::TextOptions;

use super::archive::Archive;
use super::cell;
use super::shared::SharedTexts;
use crate::tabular::contain::contained;

/// Rows cross to the reading thread in parcels of about this size.
const PARCEL_BYTES: usize = 64 << 10;

/// The library may hold shared texts whose XML is no larger than the memory limit divided by this, or than the next.
/// They can take twice that, and a second reader of the sheet has its own.
const PARTS_OF_LIMIT: usize = 16;
const SMALL_TEXTS_BYTES: usize = 256 << 10;

/// An open xlsx file.
pub struct Workbook {
    book: Xlsx<BufReader<Archive>>,
    archive: Archive,
    /// Given if the library does not hold them.
    texts: Option<SharedTexts>,
    read: Arc<OnceLock<Arc<Counter>>>,
}

/// A row that is not blank.
#[derive(Clone, Default)]
pub struct Row {
    /// The row's number as the sheet shows it, from 1.
    pub number: u64,
    /// The cells that are not blank, by their column from 0.
    pub cells: Vec<(u32, Value)>,
    /// The columns of its formulas that have no result.
    pub uncalculated: Vec<u32>,
    /// The columns of its error cells, whose values are texts such as `#N/A`.
    pub errors: Vec<u32>,
    /// The whole numbers that the sheet shows with leading zeros: each one's column, and its digits in all.
    pub padded: Vec<(u32, usize)>,
    pub bytes: usize,
}

/// Why a sheet cannot be read beyond some row.
pub enum SheetError {
    TooLong {
        row: u64,
    },
    Damage {
        row: u64,
        cause: String,
    },
    /// The sheet ends with this row, before all that were to be skipped.
    Short {
        row: u64,
    },
}

impl Workbook {
    /// The error says what the file is, as in "is not an xlsx workbook".
    pub fn open(file: FileCursor, cancellation: &Cancellation, memory: &Memory) -> Result<Self, String> {
        let mut magic = Vec::new();
        file.at(0).take(2).read_to_end(&mut magic).map_err(|cause| format!("cannot be read: {cause}"))?;
        match magic[..] {
            [b'P', b'K'] => {}
            [] => return Err("is empty, so it is not an xlsx workbook; save or copy it again".to_owned()),
            [0xd0, 0xcf] => {
                return Err("is an xls workbook or has a password; save it as a plain xlsx".to_owned());
            }
            _ => {
                return Err(
                    "is not an xlsx workbook; save it as one, or give the source the `type` that it has"
                        .to_owned(),
                );
            }
        }
        let damaged = |cause| format!("is truncated, damaged or not an xlsx workbook ({cause})");
        let archive = Archive::new(file);
        if let Some(excess) = contained(|| archive.excess()).map_err(damaged)? {
            return Err(format!("has {excess}; export the sheet as CSV"));
        }
        contained(|| archive.verify(cancellation)).map_err(damaged)?;
        let room = (memory.limit() / PARTS_OF_LIMIT).max(SMALL_TEXTS_BYTES) as u64;
        let (texts, archive) = match contained(|| archive.only_part("sharedstrings.xml")).map_err(damaged)? {
            Some((index, size)) if size > room => {
                let extracted = contained(|| SharedTexts::extract(&archive, index, memory));
                let (texts, copy) = extracted.map_err(|cause| format!("cannot be read: {cause}"))?;
                (Some(texts), copy)
            }
            _ => (None, archive),
        };
        let counted = archive.reopened();
        let read = counted.counter.clone();
        let book = contained(|| Xlsx::new(BufReader::new(counted))).map_err(damaged)?;
        Ok(Self { book, archive, texts, read })
    }

    pub fn sheets(&self) -> Vec<String> {
        self.names(|_| true)
    }

    pub fn visible_sheets(&self) -> Vec<String> {
        self.names(|visible| visible == SheetVisible::Visible)
    }

    /// The first `count` rows of `sheet`, or as many as can be read in about a MiB. `pads` asks for `Row::padded`.
    pub fn head(&mut self, sheet: &str, count: usize, pads: bool) -> Vec<Row> {
        let (mut rows, mut bytes, limit) = (Vec::new(), 0, TextOptions::default().max_record_bytes);
        // Damage is reported when the sheet is read.
        let _ = contained(|| {
            self.each_row(sheet, &mut Row::default(), limit, pads, |row| {
                bytes += row.bytes;
                rows.push(row);
                rows.len() < count && bytes < HEAD_BYTES
            })
        });
        rows
    }

    fn names(&self, wanted: impl Fn(SheetVisible) -> bool) -> Vec<String> {
        let sheets = self.book.sheets_metadata().iter();
        sheets
            .filter(|sheet| sheet.typ == SheetType::WorkSheet && wanted(sheet.visible))
            .map(|sheet| sheet.name.clone())
            .collect()
    }

    /// The rows after the first `skip`. None may have more than `limit` bytes. What is read of the file adds to `read`.
    pub(super) fn rows(
        mut self,
        sheet: String,
        skip: u64,
        limit: u64,
        read: Arc<Counter>,
    ) -> io::Result<impl Iterator<Item = Result<Row, SheetError>> + Send> {
        self.read.get_or_init(|| read);
        let (sender, receiver) = mpsc::sync_channel(4);
        thread::Builder::new().spawn(move || {
            let (mut parcel, mut bytes, mut row) = (Vec::new(), 0, Row::default());
            let mut last = 0;
            let ended = contained(|| {
                self.each_row(&sheet, &mut row, limit, true, |row| {
                    last = row.number;
                    bytes += row.bytes;
                    parcel.extend((row.number > skip).then_some(Ok(row)));
                    if bytes < PARCEL_BYTES {
                        return true;
                    }
                    bytes = 0;
                    sender.send(mem::take(&mut parcel)).is_ok()
                })
            });
            parcel.extend(ended.err().map(|cause| match row.number.max(1) {
                number if row.bytes as u64 > limit => Err(SheetError::TooLong { row: number }),
                number => Err(SheetError::Damage { row: number, cause }),
            }));
            parcel.extend((1..skip).contains(&last).then_some(Err(SheetError::Short { row: last })));
            // If nobody receives it, the run has ended.
            sender.send(parcel).ok();
        })?;
        Ok(receiver.into_iter().flatten())
    }

    /// Goes on while `take` returns true. After an error, `row` is the one being read. `pads` asks for `Row::padded`.
    fn each_row(
        &mut self,
        sheet: &str,
        row: &mut Row,
        limit: u64,
        pads: bool,
        mut take: impl FnMut(Row) -> bool,
    ) -> Result<(), String> {
        let mut cells = self.book.worksheet_cells_reader(sheet).map_err(|cause| cause.to_string())?;
        // The library gives a cell with its formula or with its style, so the styles need a reader of their own.
        let widths: Vec<_> = cells.styles().iter().map(padded_width).collect();
        let twin = (pads && widths.iter().any(Option::is_some))
            .then(|| Xlsx::new(BufReader::new(self.archive.reopened())));
        let mut twin = twin.transpose().map_err(|cause| cause.to_string())?;
        let styles = twin.as_mut().map(|twin| twin.worksheet_cells_reader(sheet));
        let mut styles = styles.transpose().map_err(|cause| cause.to_string())?;
        let mut last = None;
        loop {
            let cell = cells.next_cell_with_formula_metadata().map_err(|cause| cause.to_string())?;
            let number = cell.as_ref().map_or(0, |cell| u64::from(cell.pos.0) + 1);
            if number != row.number {
                let done = mem::replace(row, Row { number, ..Row::default() });
                if (!done.cells.is_empty() || !done.uncalculated.is_empty()) && !take(done) {
                    return Ok(());
                }
            }
            let Some(cell) = cell else { return Ok(()) };
            if last.replace(cell.pos) >= Some(cell.pos) || cell.pos.1 as usize >= MAX_FIELDS {
                return Err("its cells are out of order, or beyond the last column".to_owned());
            }
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                row.uncalculated.push(cell.pos.1);
            }
            if let DataRef::Error(_) = cell.value {
                row.errors.push(cell.pos.1);
            }
            if let Some(styles) = &mut styles
                && let Some((_, style)) =
                    styles.next_cell_with_style_id().map_err(|cause| cause.to_string())?
                && let Some(&Some(width)) = widths.get(style)
            {
                row.padded.push((cell.pos.1, width));
            }
            let shared = match (&cell.value, &mut self.texts) {
                (DataRef::DateTimeIso(given), Some(texts)) => texts.resolve(given)?,
                _ => None,
            };
            if let Some(value) = cell::value(shared.map_or(cell.value, DataRef::SharedString)) {
                row.bytes += value.as_str().map_or(8, str::len);
                row.cells.push((cell.pos.1, value));
            }
            if row.bytes as u64 > limit {
                return Err("a row is too long".to_owned());
            }
        }
    }
}

/// How many digits a display format of only zeros gives to a whole number, if that is more than one.
fn padded_width(style: &Style) -> Option<usize> {
    let code = &style.number_format.as_ref()?.format_code;
    Some(code.len()).filter(|&width| (2..=255).contains(&width) && code.bytes().all(|byte| byte == b'0'))
}

impl Row {
    pub fn get(&self, place: u32) -> &Value {
        self.cells
            .binary_search_by_key(&place, |&(place, _)| place)
            .map_or(&Value::Null, |at| &self.cells[at].1)
    }

    /// The [`heading`](Self::heading) of each of its cells.
    pub fn headings(&self) -> Vec<String> {
        self.cells.iter().map(|&(place, _)| self.heading(place)).collect()
    }

    /// The name that this row, as a header, gives to a column.
    pub fn heading(&self, place: u32) -> String {
        let text = Some(cell::text(self.get(place))).filter(|text| !text.trim().is_empty());
        text.unwrap_or_else(|| positional_name(place as usize).to_string())
    }
}
