//! Reads JSON. `document` finds the records of all but declared NDJSON; `predict` parses most records, with
//! `shred` for their arrays, and `tree` with `flatten` parses any.

mod document;
mod flatten;
mod malformed;
mod outline;
mod predict;
mod scan;
mod sections;
mod shred;
#[cfg(test)]
mod tests;
mod tree;

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Fields};
use clinker_columns::error::{Result, RunError};
use clinker_plan::source::JsonLayout;
use clinker_semantics::convert::json::Error;

use self::document::Document;
use self::malformed::{ends_early, malformed_line, syntax_cause};
pub use self::outline::outline;
use self::predict::Predictor;
use self::tree::RecordError;
use crate::bytes;
use crate::chunks::{Chunk, Chunks, Pending, TextPool, record_limit};
use crate::fields::{self, Declared, Names, RecordCollector};
use crate::reader::{Block, Reader, Reading, Records};
use crate::sections::with_sections;

pub fn read<'a>(reading: Reading<'a>, layout: &'a JsonLayout) -> Result<Reader<'a>> {
    with_sections(reading, || sections::find(reading, layout), || blocks(reading, layout))
}

fn blocks<'a>(reading: Reading<'a>, layout: &'a JsonLayout) -> Result<Reader<'a>> {
    let mut chunks = Chunks::new(reading, bytes::open(reading)?);
    chunks.skip_rows()?;
    let declared = Arc::new(Declared::new(&reading.source.columns));
    let mut document = (*layout != JsonLayout::Ndjson).then(|| Document::new(reading, layout));
    Ok(Box::new(iter::from_fn(move || {
        let chunk = chunks.next(|pending| match &mut document {
            Some(document) => document.cut(pending),
            None => cut_lines(reading, pending),
        });
        let (found, declared) = (document.as_mut().map(Document::take_records), declared.clone());
        let block = |chunk| Box::new(move || Ok(parse(reading, declared, chunk, found))) as Block<'a>;
        Some(chunk.transpose()?.map(block))
    })))
}

/// The records of a chunk of a document.
struct Found {
    ranges: Vec<Range<usize>>,
    /// The starts of those that stand at the record path themselves, in no array.
    lone: Vec<usize>,
    /// How many arrays and objects they lie in.
    depth: usize,
}

fn cut_lines(reading: Reading<'_>, pending: Pending<'_>) -> Result<usize> {
    match memchr::memrchr(b'\n', pending.bytes) {
        _ if pending.at_end => Ok(pending.bytes.len()),
        Some(last) => Ok(last + 1),
        None if pending.bytes.len() > record_limit(reading) + 1 => {
            Err(reading.record_too_long(pending.line_at(0)))
        }
        None => Ok(0),
    }
}

/// Parses the records of a chunk. With nothing `found`, each line is a record.
fn parse<'a>(
    reading: Reading<'a>,
    declared: Arc<Declared<'a>>,
    chunk: Chunk,
    found: Option<Found>,
) -> Records<'a> {
    let first_line = chunk.first_line;
    let (mut text, undecodable) = chunk.into_text(reading);
    if undecodable.is_some() && found.is_none() {
        text.truncate(text.rfind('\n').map_or(0, |last| last + 1));
    }
    let len = text.len();
    text.extend(iter::repeat_n('\0', Buffer::PADDING));
    let mut parser = Parser {
        table: RecordCollector::new(reading, &declared, &text[..len], first_line),
        predictor: reading
            .source
            .split_to_rows
            .is_empty()
            .then(|| Predictor::new(text.as_bytes(), reading.source.columns.len())),
        limit: record_limit(reading),
        unsplit: 0,
    };
    let stop = parser.parse(found.as_ref());
    if parser.table.load.is_exceeded {
        drop(parser);
        text.truncate(len);
        let lines = || text.lines().filter(|line| !line.trim().is_empty()).count();
        let unsplit = found.as_ref().map_or_else(lines, |found| found.ranges.len()) as u64;
        let mut records = fields::in_parts(reading, declared, (text, first_line), move |table| {
            let mut parser = Parser { table, predictor: None, limit: record_limit(reading), unsplit: 0 };
            let stop = parser.parse(found.as_ref()).err().or(undecodable);
            (parser.table, stop)
        });
        records.found.unsplit = unsplit;
        return records;
    }
    let (parsed, unsplit) = (parser.table.finish(), parser.unsplit);
    let shredded = parser.predictor.map(|predictor| predictor.shredded).unwrap_or_default();
    text.truncate(len);
    let mut records =
        parsed.records(text, stop.err().or(undecodable), move |record| reread(reading, &declared, record));
    for (column, (values, _)) in records.columns.iter_mut().zip(shredded) {
        column.nested = (values.len() > 0).then(|| values.finish(&records.buffer));
    }
    records.found.unsplit = unsplit;
    records
}

fn reread(reading: Reading<'_>, declared: &Declared<'_>, text: &str) -> Vec<Fields> {
    let (mut names, mut pool) = (Names::new(declared), TextPool::new(text));
    let record = &text[..scan::record_len(text.as_bytes()).unwrap_or(text.len())];
    let Ok(record) = tree::parse(record, 0, reading.source.text.verbatim, &mut pool) else {
        return Vec::new();
    };
    let mut rows = Vec::new();
    let read = flatten::each_row(&record, reading, &mut |row| {
        rows.push(fields::as_read(&row.fields(reading.source, &mut names, &pool)?, &names, &pool));
        Ok(())
    });
    read.map_or_else(|_| Vec::new(), |()| rows)
}

struct Parser<'t> {
    table: RecordCollector<'t>,
    predictor: Option<Predictor<'t>>,
    limit: usize,
    /// How many records it has been given.
    unsplit: u64,
}

impl Parser<'_> {
    /// With nothing `found`, each line is a record.
    fn parse(&mut self, found: Option<&Found>) -> Result<()> {
        match found {
            Some(found) => self.records(found),
            None => self.lines(),
        }
    }

    fn lines(&mut self) -> Result<()> {
        let block = self.table.pool.block;
        let bytes = block.as_bytes();
        let mut ends: Vec<usize> = match self.table.reading.source.text.verbatim {
            true => memchr::memchr2_iter(b'\n', b'\r', bytes).collect(),
            false => memchr::memchr_iter(b'\n', bytes).collect(),
        };
        // No more rows can be full than there is text for.
        self.table.reserve((ends.len() + 1).min(bytes.len() / (4 * self.table.columns.len() + 1)));
        ends.push(bytes.len());
        let mut next = 0;
        for end in ends {
            let line = next..end - usize::from(bytes[next..end].ends_with(b"\r"));
            next = end + 1;
            if line.len() > self.limit {
                return Err(self.too_long(line.start));
            }
            let start = line.end - bytes[line.clone()].trim_ascii_start().len();
            let record = start..start + bytes[start..line.end].trim_ascii_end().len();
            if record.is_empty() {
                continue;
            }
            match self.record(record, 0) {
                Ok(()) => {}
                Err(RecordError::Json(Error::Syntax(_)) | RecordError::NotObject)
                    if block[line.clone()].trim().is_empty() => {}
                Err(RecordError::Json(Error::Syntax(error))) => {
                    let column = block[line.start..]
                        .char_indices()
                        .take_while(|(at, _)| line.start + at < start + error.index);
                    let cause = malformed_line(
                        self.table.reading,
                        &error,
                        &bytes[start..line.end],
                        column.count() + 1,
                    );
                    self.table.push_malformed(start, &block[line], cause);
                }
                Err(RecordError::NotObject) => {
                    let fix = if bytes[start] == b'[' {
                        self.table.reading.advice(
                            "; to read an array of records, leave `format` out",
                            "; write one on each line",
                        )
                    } else {
                        ""
                    };
                    self.table.push_malformed(
                        start,
                        &block[line],
                        format!("the line is not a JSON object{fix}"),
                    );
                }
                Err(fault) => return Err(self.error(start, fault)),
            }
        }
        Ok(())
    }

    fn records(&mut self, &Found { ref ranges, ref lone, depth }: &Found) -> Result<()> {
        let valid = self.table.pool.block.len();
        self.table.reserve(ranges.len().min(valid / (4 * self.table.columns.len() + 1)));
        for range in ranges.iter().cloned().take_while(|range| range.end <= valid) {
            if range.len() > self.limit {
                return Err(self.overlong(range));
            }
            self.table.begin_record(lone.binary_search(&range.start).is_ok());
            self.record(range.clone(), depth).map_err(|fault| self.error(range.start, fault))?;
            if self.table.retract_if_all_absent() {
                let cause = "the value at `record_path` is an object that has none of the declared columns";
                return Err(self
                    .table
                    .stop(range.start, cause)
                    .help("if the records lie deeper, add their keys to `record_path`"));
            }
        }
        Ok(())
    }

    #[inline]
    fn record(&mut self, range: Range<usize>, depth: usize) -> Result<(), RecordError> {
        self.unsplit += 1;
        let table = &mut self.table;
        table.make_room().map_err(RecordError::Stop)?;
        if self.predictor.as_mut().is_some_and(|predictor| predictor.record(table, range.clone(), depth)) {
            return Ok(());
        }
        let record = tree::parse(
            &table.pool.block[range.clone()],
            depth,
            table.reading.source.text.verbatim,
            &mut table.pool,
        )?;
        let source = table.reading.source;
        flatten::each_row(&record, table.reading, &mut |row| {
            let fields = row.fields(source, &mut table.names, &table.pool)?;
            table.push(range.start, fields).map_err(RecordError::Stop)
        })
    }

    /// A stray quote or bracket makes a record seem endless, and is the better thing to report.
    fn overlong(&mut self, range: Range<usize>) -> RunError {
        let record = &self.table.pool.block[range.clone()];
        match tree::first_syntax_error(record) {
            Some(fault) => self.error(range.start, fault),
            None => self.too_long(range.start),
        }
    }

    fn too_long(&mut self, start: usize) -> RunError {
        let line = self.table.line(start);
        self.table.reading.record_too_long(line)
    }

    fn error(&mut self, start: usize, fault: RecordError) -> RunError {
        match fault {
            RecordError::Json(Error::Syntax(error)) if ends_early(&error) => self
                .table
                .stop(start, "the JSON is truncated: the file ends inside the record that starts here"),
            RecordError::Json(Error::Syntax(error)) => {
                let block = self.table.pool.block.as_bytes();
                let cause = syntax_cause(&error, &block[start..]);
                self.table
                    .stop((start + error.index).min(block.len()), format_args!("malformed JSON: {cause}"))
            }
            RecordError::Json(error) => {
                self.table.stop(start, format_args!("the record cannot be read: {error}"))
            }
            RecordError::NotObject => self.table.stop(start, "the record is not a JSON object"),
            RecordError::NamesTooLong => self.too_long(start),
            RecordError::Stop(error) => error,
        }
    }
}
