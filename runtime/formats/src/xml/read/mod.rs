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
use self::token::TokenKind;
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
        Some(
            chunk.transpose()?.map(|chunk| Box::new(move || Ok(parser.counted(chunk, records))) as Block<'a>),
        )
    })))
}

struct Parser<'a> {
    reading: Reading<'a>,
    options: &'a XmlOptions,
    declared: Arc<Declared<'a>>,
}

impl<'a> Parser<'a> {
    fn counted(self, chunk: Chunk, records: Vec<Range<usize>>) -> Records<'a> {
        let (unsplit, mut parsed) = (records.len() as u64, self.parse(chunk, records));
        parsed.found.unsplit = unsplit;
        parsed
    }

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
            self.add_record(table, range.clone())?;
            if self.options.at_any_depth {
                self.records_within(block, range)
                    .try_for_each(|start| self.add_record(table, start..range.end))?;
            }
            checked = range.end;
        }
        markup::check_skipped(block, checked..block.len(), whole).map_err(|fault| stop(table, fault))
    }

    /// Adds the rows of the element that starts `range`.
    fn add_record(&self, table: &mut RecordCollector<'_>, range: Range<usize>) -> Result<()> {
        let splits = &self.reading.source.split_to_rows;
        let rows = match record::rows(range.clone(), splits, self.options, &mut table.names, &mut table.pool)
        {
            Ok(_) | Err(XmlError::Truncated { .. }) if range.len() > record_limit(self.reading) => {
                Err(XmlError::TooLong { at: range.start })
            }
            other => other,
        };
        let mut rows = rows.map_err(|fault| stop(table, fault))?;
        while let Some(row) = rows.next_row(&mut table.names) {
            table.push(range.start, row)?;
        }
        Ok(())
    }

    /// Where each element inside the record at `range` starts that has the record's own name, unless a column has too.
    fn records_within<'b>(
        &'b self,
        block: &'b str,
        range: &Range<usize>,
    ) -> impl Iterator<Item = usize> + 'b {
        let (bytes, tag) = (&block.as_bytes()[..range.end], &self.options.record_path[0]);
        let may_nest = block[range.clone()].matches(&**tag).nth(1).is_some()
            && self.reading.source.columns.iter().all(|column| *column.input != **tag);
        let at = move |start| Some((start, token::at(bytes, start, false)?));
        let tokens =
            iter::successors(may_nest.then(|| at(range.start)).flatten(), move |(_, token)| at(token.end));
        tokens.skip(1).filter_map(move |(start, token)| {
            let is_record = matches!(token.kind, TokenKind::Open | TokenKind::Empty)
                && outline::element_name(&bytes[token.content], self.options) == tag.as_bytes();
            is_record.then_some(start)
        })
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
