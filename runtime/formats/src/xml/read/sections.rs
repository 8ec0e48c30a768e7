//! Finds the sections of an XML file. It copies each one's element, without any records inside it, and leaves the
//! checking of everything else to the pass that reads the records.

use std::ops::Range;

use clinker_columns::error::Result;
use clinker_plan::document::{Extract, Section};
use clinker_plan::source::{SourceColumn, XmlOptions};
use clinker_plan::{Map, Type, Value};
use clinker_semantics::convert::json::MAX_DEPTH;

use super::record;
use super::token::{self, TokenKind, element_len, name_len};
use crate::bytes;
use crate::chunks::{Chunk, Chunks, LineFinder, Pending, TextPool};
use crate::fields::{Declared, Names, Raw};
use crate::reader::Reading;
use crate::sections::{Sections, convert_value, too_large};

pub fn find(reading: Reading<'_>, options: &XmlOptions) -> Result<Sections> {
    let wanted = reading.source.documents.used().filter_map(|section| match &section.extract {
        Extract::XmlPath(path) => Some(Wanted { section, path, copy: None }),
        _ => None,
    });
    let mut search = Search { reading, options, wanted: wanted.collect(), path: Vec::new() };
    let mut chunks = Chunks::new(reading, bytes::open(reading)?);
    while chunks.next(|pending| pending.walk(|at| search.step(pending, at)))?.is_some() {
        reading.cancellation.check()?;
    }
    let found = search.wanted.into_iter().filter_map(|own| Some((own.section, own.copy?)));
    found
        .map(|(section, copy)| Ok((section.name.clone(), fields(reading, options, section, copy)?)))
        .collect()
}

struct Wanted<'a> {
    section: &'a Section,
    path: &'a [String],
    /// The latest such element, as far as it has been read.
    copy: Option<Chunk>,
}

struct Search<'a> {
    reading: Reading<'a>,
    options: &'a XmlOptions,
    wanted: Vec<Wanted<'a>>,
    /// The open elements.
    path: Vec<String>,
}

impl Search<'_> {
    fn step(&mut self, pending: Pending<'_>, at: usize) -> Result<Option<usize>> {
        let Some(token) =
            token::at(pending.bytes, at, pending.at_end).filter(|_| self.path.len() < MAX_DEPTH)
        else {
            return match pending.is_oversize_token(pending.bytes.len() - at) {
                true => Err(self.reading.record_too_long(pending.line_at(at))),
                false => Ok(None),
            };
        };
        let (mut end, opens) = (token.end, matches!(token.kind, TokenKind::Open | TokenKind::Empty));
        let mut closes = matches!(token.kind, TokenKind::Empty | TokenKind::Close);
        if opens {
            let content = &pending.bytes[token.content];
            let name = String::from_utf8_lossy(&content[..name_len(content)]);
            let bare = name.split_once(':').filter(|_| self.options.strip_namespaces).map(|(_, bare)| bare);
            self.path.push(bare.unwrap_or(&name).to_owned());
            if !self.wanted.iter().any(|own| own.path.starts_with(&self.path))
                && let Some(len) = element_len(&pending.bytes[at..])
            {
                (end, closes) = (at + len, true);
            }
        }
        let copied = self.copy(pending, at..end, opens);
        if opens && copied.is_err() || closes && copied.is_ok() {
            self.path.pop();
        }
        copied.map(|()| Some(end))
    }

    /// Adds `range` to the sections that it is part of.
    fn copy(&mut self, pending: Pending<'_>, range: Range<usize>, opens: bool) -> Result<()> {
        let (path, records) = (&self.path, &self.options.record_path);
        let is_part = |own: &[String]| {
            path.starts_with(own) && !(records.len() > own.len() && path.starts_with(records))
        };
        for own in self.wanted.iter_mut().filter(|own| opens && own.path == path) {
            let first_line = pending.line_at(range.start);
            own.copy = Some(Chunk { bytes: Vec::new(), first_line });
        }
        let Some(growing) = self.wanted.iter().find(|own| is_part(own.path)) else { return Ok(()) };
        let held: usize = self.wanted.iter().flat_map(|own| &own.copy).map(|copy| copy.bytes.len()).sum();
        // The blanks between records would otherwise add up.
        let bytes = &pending.bytes[range.clone()];
        if records.starts_with(path) && bytes.trim_ascii().is_empty() {
            return Ok(());
        }
        if (held + bytes.len()) as u64 > self.reading.source.documents.max_index_bytes {
            return Err(too_large(self.reading, &growing.section.name, pending.line_at(range.start)));
        }
        let copies = self.wanted.iter_mut().filter(|own| is_part(own.path)).flat_map(|own| &mut own.copy);
        copies.for_each(|copy| copy.bytes.extend_from_slice(bytes));
        Ok(())
    }
}

fn fields(reading: Reading<'_>, options: &XmlOptions, section: &Section, copy: Chunk) -> Result<Map> {
    let (line, (text, undecodable)) = (copy.first_line, copy.into_text(reading));
    undecodable.map_or(Ok(()), Err)?;
    let columns = section
        .fields
        .iter()
        .flatten()
        .map(|(name, conversion)| SourceColumn::plain(name, conversion.clone()));
    let columns: Vec<_> = columns.collect();
    let declared = Declared::new(&columns);
    let (mut names, mut pool) = (Names::new(&declared), TextPool::new(&text));
    let rows = record::rows(0..text.len(), &[], options, &mut names, &mut pool);
    let found = rows
        .map_err(|fault| fault.error(reading, LineFinder::new(line).of(&text, fault.offset())))?
        .next_row(&mut names)
        .unwrap_or_default();
    let converted = section.fields.iter().flatten().map(|(name, conversion)| {
        let occurrences =
            found.iter().filter(|field| names[field.name].name == *name).map(|field| match field.value {
                Raw::Untyped(text) if conversion.ty != Type::Any => pool.get(text).into(),
                ref raw => raw.value(&pool),
            });
        let mut values: Vec<Value> = occurrences.collect();
        let value = if values.len() > 1 { values.into() } else { values.pop().unwrap_or_default() };
        let value = convert_value(&section.name, name, conversion, &value);
        Ok((name.clone(), value.map_err(|cause| reading.stop(line, cause))?))
    });
    converted.collect()
}
