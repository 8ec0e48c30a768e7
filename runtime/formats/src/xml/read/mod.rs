//! Reads XML. `document` finds the records among the `token`s, `markup` checks and decodes tokens, and
//! `record` makes fields of them.

mod document;
mod markup;
mod nil;
mod outline;
mod record;
mod sections;
#[cfg(test)]
mod tests;
mod token;

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::Fields;
use clinker_columns::error::{Result, RunError};
use clinker_plan::source::XmlOptions;

use self::document::Document;
use self::markup::XmlError;
pub use self::outline::outline;
use crate::bytes;
use crate::chunks::{Chunk, Chunks, TextPool, record_limit};
use crate::fields::{self, Declared, Names, RecordCollector};
use crate::reader::{Block, Reader, Reading, Records};
use crate::sections::with_sections;

pub fn read<'a>(reading: Reading<'a>, options: &'a XmlOptions) -> Result<Reader<'a>> {
    with_sections(reading, || sections::find(reading, options), || blocks(reading, options))
}

fn blocks<'a>(reading: Reading<'a>, options: &'a XmlOptions) -> Result<Reader<'a>> {
    let mut chunks = Chunks::new(reading, bytes::open(reading)?);
    let declared = Arc::new(Declared::new(&reading.source.columns));
    let mut document = Document::new(reading, options);
    Ok(Box::new(iter::from_fn(move || {
        let chunk = chunks.next(|pending| document.cut(pending));
        let (records, parser) =
            (document.take_records(), Parser { reading, options, declared: declared.clone() });
        Some(chunk.transpose()?.map(|chunk| Box::new(move || Ok(parser.parse(chunk, records))) as Block<'a>))
    })))
}

struct Parser<'a> {
    reading: Reading<'a>,
    options: &'a XmlOptions,
    declared: Arc<Declared<'a>>,
}

impl<'a> Parser<'a> {
    fn parse(self, chunk: Chunk, records: Vec<Range<usize>>) -> Records<'a> {
        let first_line = chunk.first_line;
        let (text, undecodable) = chunk.into_text(self.reading);
        let mut table = RecordCollector::new(self.reading, &self.declared, &text, first_line);
        let stop = self.fill(&mut table, &records, undecodable.is_none()).err();
        if table.load.is_exceeded {
            drop(table);
            return fields::in_parts(
                self.reading,
                self.declared.clone(),
                (text, first_line),
                move |mut table| {
                    let stop = self.fill(&mut table, &records, undecodable.is_none()).err();
                    (table, stop.or(undecodable))
                },
            );
        }
        table.finish().records(text, stop.or(undecodable), move |record| self.reread(record))
    }

    /// A block that is not `whole` has been cut short where it does not decode.
    fn fill(&self, table: &mut RecordCollector<'_>, records: &[Range<usize>], whole: bool) -> Result<()> {
        let block = table.pool.block;
        let mut checked = 0;
        for range in records {
            let before = checked..range.start.min(block.len());
            markup::check_skipped(block, before, whole).map_err(|fault| stop(table, fault))?;
            if range.end > block.len() {
                return Ok(());
            }
            let rows = record::rows(
                range.clone(),
                &self.reading.source.split_to_rows,
                self.options,
                &mut table.names,
                &mut table.pool,
            );
            let rows = match rows {
                Ok(_) | Err(XmlError::Truncated { .. }) if range.len() > record_limit(self.reading) => {
                    Err(XmlError::TooLong { at: range.start })
                }
                other => other,
            };
            let mut rows = rows.map_err(|fault| stop(table, fault))?;
            while let Some(row) = rows.next_row(&mut table.names) {
                table.push(range.start, row)?;
            }
            checked = range.end;
        }
        markup::check_skipped(block, checked..block.len(), whole).map_err(|fault| stop(table, fault))
    }

    fn reread(&self, text: &str) -> Vec<Fields> {
        let (mut names, mut pool) = (Names::new(&self.declared), TextPool::new(text));
        let rows = record::rows(
            0..text.len(),
            &self.reading.source.split_to_rows,
            self.options,
            &mut names,
            &mut pool,
        );
        let Ok(mut rows) = rows else { return Vec::new() };
        iter::from_fn(|| Some(fields::as_read(&rows.next_row(&mut names)?, &names, &pool))).collect()
    }
}

fn stop(table: &mut RecordCollector<'_>, fault: XmlError) -> RunError {
    let line = table.line(fault.offset());
    fault.error(table.reading, line)
}
