//! Streams the rows of a sheet. The library's reader borrows its workbook, so both live on a thread of their own.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock, mpsc};
use std::{mem, thread};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use clinker_plan::Value;
use clinker_plan::source::TextOptions;
use clinker_runtime::formats::reader::{MAX_FIELDS, positional_name};
use clinker_runtime::run::Counter;

use super::cell;
use crate::tabular::contain::contained;

/// Rows cross to the reading thread in parcels of about this size.
const PARCEL_BYTES: usize = 64 << 10;
/// The parts that are not sheets, above all the table of texts, are held in memory whole.
const MOST_SHARED_BYTES: u64 = 512 << 20;

/// The library holds a cell whole before its size is known. A real sheet unpacks to about ten times its size.
const MOST_INFLATION: u64 = 100;
const LARGE_PART_BYTES: u64 = 64 << 20;

pub struct Workbook {
    book: Xlsx<BufReader<Watched>>,
    read: Arc<OnceLock<Arc<Counter>>>,
}

/// A row that is not blank.
#[derive(Default)]
pub struct Row {
    /// As the sheet shows it, from 1.
    pub number: u64,
    /// Those that are not blank, by their column from 0.
    pub cells: Vec<(u32, Value)>,
    /// The columns of its formulas that have no result.
    pub uncalculated: Vec<u32>,
    pub bytes: usize,
}

pub enum Flaw {
    TooLong { row: u64 },
    Damage { row: u64, cause: String },
}

impl Workbook {
    /// The error says what the file is, as in "is not an xlsx workbook".
    pub fn open(mut file: File) -> Result<Self, String> {
        let mut magic = Vec::new();
        (&file).take(2).read_to_end(&mut magic).map_err(|cause| format!("cannot be read: {cause}"))?;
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
        if let Some(excess) = contained(|| excess(&file)).map_err(damaged)? {
            return Err(format!("has {excess}; export the sheet as CSV"));
        }
        file.rewind().map_err(|cause| damaged(cause.to_string()))?;
        let read = Arc::<OnceLock<_>>::default();
        let book = contained(|| Xlsx::new(BufReader::new(Watched(file, read.clone())))).map_err(damaged)?;
        Ok(Self { book, read })
    }

    pub fn sheets(&self) -> Vec<String> {
        self.names(|_| true)
    }

    pub fn visible_sheets(&self) -> Vec<String> {
        self.names(|visible| visible == SheetVisible::Visible)
    }

    /// The first `count` rows of `sheet`, or as many as can be read.
    pub fn head(self, sheet: String, count: usize) -> io::Result<Vec<Row>> {
        let rows = self.rows(sheet, 0, TextOptions::default().max_record_bytes, Arc::default())?;
        Ok(rows.map_while(Result::ok).take(count).collect())
    }

    fn names(&self, wanted: impl Fn(SheetVisible) -> bool) -> Vec<String> {
        let sheets = self.book.sheets_metadata().iter();
        sheets
            .filter(|sheet| sheet.typ == SheetType::WorkSheet && wanted(sheet.visible))
            .map(|sheet| sheet.name.clone())
            .collect()
    }

    /// Those after the first `skip`. None may have more than `limit` bytes. What is read of the file adds to `read`.
    pub(super) fn rows(
        mut self,
        sheet: String,
        skip: u64,
        limit: u64,
        read: Arc<Counter>,
    ) -> io::Result<impl Iterator<Item = Result<Row, Flaw>> + Send> {
        self.read.get_or_init(|| read);
        let (sender, receiver) = mpsc::sync_channel(4);
        thread::Builder::new().spawn(move || {
            let (mut parcel, mut bytes, mut row) = (Vec::new(), 0, Row::default());
            let ended = contained(|| {
                self.each_row(&sheet, &mut row, limit, |row| {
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
                number if row.bytes as u64 > limit => Err(Flaw::TooLong { row: number }),
                number => Err(Flaw::Damage { row: number, cause }),
            }));
            // If nobody receives it, the run has ended.
            sender.send(parcel).ok();
        })?;
        Ok(receiver.into_iter().flatten())
    }

    /// Goes on while `take` returns true. After an error, `row` is the one being read.
    fn each_row(
        &mut self,
        sheet: &str,
        row: &mut Row,
        limit: u64,
        mut take: impl FnMut(Row) -> bool,
    ) -> Result<(), String> {
        let mut cells = self.book.worksheet_cells_reader(sheet).map_err(|cause| cause.to_string())?;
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
            if let Some(value) = cell::value(cell.value) {
                row.bytes += value.as_str().map_or(8, str::len);
                row.cells.push((cell.pos.1, value));
            }
            if row.bytes as u64 > limit {
                return Err("a row is too long".to_owned());
            }
        }
    }
}

/// The limit that the workbook's parts break, if they break one.
fn excess(file: &File) -> zip::result::ZipResult<Option<&'static str>> {
    let (mut archive, mut shared) = (zip::ZipArchive::new(BufReader::new(file))?, 0_u64);
    for index in 0..archive.len() {
        let part = archive.by_index_raw(index)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        let is_shared =
            ["sharedstrings.xml", "styles.xml", "workbook.xml"].iter().any(|end| name.ends_with(end));
        shared = shared.saturating_add(if is_shared { part.size() } else { 0 });
        if part.size() > LARGE_PART_BYTES && part.size() / MOST_INFLATION > part.compressed_size() {
            return Ok(Some("a part that unpacks to more than the limit of 100 times its size"));
        }
    }
    Ok((shared > MOST_SHARED_BYTES).then_some("more than the limit of 512 MiB of shared texts and styles"))
}

impl Row {
    pub fn get(&self, place: u32) -> &Value {
        self.cells
            .binary_search_by_key(&place, |&(place, _)| place)
            .map_or(&Value::Null, |at| &self.cells[at].1)
    }

    /// The name that this row, as a header, gives to a column.
    pub fn heading(&self, place: u32) -> String {
        let text = Some(cell::text(self.get(place))).filter(|text| !text.trim().is_empty());
        text.unwrap_or_else(|| positional_name(place as usize).to_string())
    }
}

/// Counts what is read, once there is a counter.
struct Watched(File, Arc<OnceLock<Arc<Counter>>>);

impl Read for Watched {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        self.1.get().map(|read| read.add(count as u64));
        Ok(count)
    }
}

impl Seek for Watched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
