//! Finds the sections of a JSON file. It keeps only their declared fields, and leaves the checking of everything
//! else to the pass that reads the records.

use clinker_columns::error::Result;
use clinker_plan::conversion::Conversion;
use clinker_plan::document::{Extract, Section};
use clinker_plan::source::JsonLayout;
use clinker_plan::{Map, Value};
use clinker_semantics::convert::{Convert, json};
use jiter::Jiter;

use super::scan::{record_len, skip_blanks, string_end};
use crate::bytes;
use crate::chunks::{Chunks, Pending};
use crate::document::unconvertible;
use crate::reader::Reading;
use crate::sections::{Sections, convert_value, too_large};

pub fn find(reading: Reading<'_>, layout: &JsonLayout) -> Result<Sections> {
    let wanted = reading.source.documents.used().filter_map(|section| match &section.extract {
        Extract::JsonPointer(pointer) => Some(Wanted { section, pointer, fields: None }),
        _ => None,
    });
    let records = if let JsonLayout::Path(keys) = layout { Some(&keys[..]) } else { None };
    let mut search = Search {
        reading,
        records,
        wanted: wanted.collect(),
        path: Vec::new(),
        open: Vec::new(),
        skipped: 0,
        bytes: 0,
        is_done: false,
    };
    let mut chunks = Chunks::new(reading, bytes::open(reading)?);
    while !search.is_done && chunks.next(|pending| pending.walk(|at| search.step(pending, at)))?.is_some() {
        reading.cancellation.check()?;
    }
    Ok(search.wanted.into_iter().filter_map(|own| Some((own.section.name.clone(), own.fields?))).collect())
}

struct Wanted<'a> {
    section: &'a Section,
    pointer: &'a [String],
    /// Once its object has begun.
    fields: Option<Map>,
}

struct Search<'a> {
    reading: Reading<'a>,
    records: Option<&'a [String]>,
    wanted: Vec<Wanted<'a>>,
    /// For each of `open`, the key or index of its present value.
    path: Vec<String>,
    /// The containers that lead to a section, or are one.
    open: Vec<Container>,
    /// How deep the search is inside a value that leads to none.
    skipped: usize,
    /// The size of the sections so far, without the records inside them.
    bytes: u64,
    is_done: bool,
}

#[derive(Clone, Copy)]
enum Container {
    Object { expects_key: bool },
    Array { index: u64 },
}

impl Search<'_> {
    fn step(&mut self, pending: Pending<'_>, at: usize) -> Result<Option<usize>> {
        let Some(&byte) = pending.bytes.get(at).filter(|_| !self.is_done) else { return Ok(None) };
        if byte.is_ascii_whitespace() {
            return Ok(Some(skip_blanks(pending.bytes, at + 1)));
        }
        let rest = &pending.bytes[at..];
        let len = match (byte, self.open.last_mut()) {
            (b'}' | b']', _) => {
                self.close();
                Some(1)
            }
            _ if self.skipped > 0 => self.skip(pending, at)?,
            (b',', Some(container)) => {
                match container {
                    Container::Object { expects_key } => *expects_key = true,
                    Container::Array { index } => {
                        *index += 1;
                        self.path.splice(self.path.len() - 1.., [index.to_string()]);
                    }
                }
                Some(1)
            }
            (b':', _) => Some(1),
            (b'"', Some(Container::Object { expects_key: expects_key @ true })) => string_end(rest, 0)
                .inspect(|&len| {
                    *expects_key = false;
                    let key = Jiter::new(&rest[..len]).next_str().map(str::to_owned).unwrap_or_default();
                    self.path.splice(self.path.len() - 1.., [key]);
                }),
            _ => self.value(pending, at)?,
        };
        let Some(len) = len else { return self.wait(pending, at) };
        if self.records != Some(&self.path) && self.inside().is_some() {
            self.bytes += len as u64;
        }
        Ok(Some(at + len))
    }

    /// The section whose object is open.
    fn inside(&self) -> Option<&Section> {
        let is_open =
            |own: &&Wanted<'_>| self.path.len() > own.pointer.len() && self.path.starts_with(own.pointer);
        self.wanted.iter().find(is_open).map(|own| own.section)
    }

    /// More must be read, unless that would be too much.
    fn wait(&self, pending: Pending<'_>, at: usize) -> Result<Option<usize>> {
        let len = pending.bytes.len() - at;
        match self.inside().filter(|_| self.skipped == 0) {
            Some(section) => self.check_size(section, len, pending, at).map(|()| None),
            None if pending.is_oversize_token(len) => Err(self.reading.record_too_long(pending.line_at(at))),
            None => Ok(None),
        }
    }

    fn check_size(&self, section: &Section, more: usize, pending: Pending<'_>, at: usize) -> Result<()> {
        if self.bytes + more as u64 > self.reading.source.documents.max_index_bytes {
            return Err(too_large(self.reading, &section.name, pending.line_at(at)));
        }
        Ok(())
    }

    fn close(&mut self) {
        if self.skipped > 0 {
            self.skipped -= 1;
        } else {
            self.open.pop();
            self.path.pop();
        }
        self.is_done = self.open.is_empty() && self.skipped == 0;
    }

    /// Passes over a value or, if its end has not been read yet, goes into it.
    fn skip(&mut self, pending: Pending<'_>, at: usize) -> Result<Option<usize>> {
        let len = value_len(&pending.bytes[at..], pending.at_end);
        if let Some(section) = self.inside().filter(|_| self.records != Some(&self.path)) {
            self.check_size(section, len.unwrap_or(1), pending, at)?;
        }
        let goes_in = len.is_none() && matches!(pending.bytes[at], b'{' | b'[');
        self.skipped += usize::from(goes_in);
        self.is_done = self.open.is_empty() && len.is_some() && self.skipped == 0;
        Ok(len.or(goes_in.then_some(1)))
    }

    /// Takes the value at `path`.
    fn value(&mut self, pending: Pending<'_>, at: usize) -> Result<Option<usize>> {
        let (rest, reading) = (&pending.bytes[at..], self.reading);
        for index in 0..self.wanted.len() {
            let Wanted { section, pointer, .. } = self.wanted[index];
            let declared = section.fields.as_deref().unwrap_or_default();
            match self.path.strip_prefix(pointer) {
                Some([]) if rest[0] == b'{' => {
                    self.wanted[index].fields =
                        Some(declared.iter().map(|(name, _)| (name.clone(), Value::Null)).collect());
                }
                Some([]) => {
                    let cause = format_args!(
                        "the value at the `json_pointer` of the section `{}` is not an object",
                        section.name
                    );
                    return Err(reading.stop(pending.line_at(at), cause));
                }
                Some([key])
                    if let Some((name, conversion)) = declared.iter().find(|(name, _)| **name == **key) =>
                {
                    let Some(len) = value_len(rest, pending.at_end) else { return Ok(None) };
                    self.check_size(section, len, pending, at)?;
                    let text =
                        str::from_utf8(&rest[..len]).map_err(|_| reading.undecodable(pending.line_at(at)))?;
                    let value = convert(&section.name, name, conversion, text)
                        .map_err(|cause| reading.stop(pending.line_at(at), cause))?;
                    self.wanted[index].fields.get_or_insert_default().insert(name.clone(), value);
                }
                _ => {}
            }
        }
        let (container, first) = match rest[0] {
            _ if !self.wanted.iter().any(|own| own.pointer.starts_with(&self.path)) => {
                return self.skip(pending, at);
            }
            b'{' => (Container::Object { expects_key: true }, ""),
            b'[' => (Container::Array { index: 0 }, "0"),
            _ => return self.skip(pending, at),
        };
        self.open.push(container);
        self.path.push(first.to_owned());
        Ok(Some(1))
    }
}

/// The length of the value that `bytes` start with, if they hold its end. Stray punctuation counts as one.
fn value_len(bytes: &[u8], at_end: bool) -> Option<usize> {
    match bytes[0] {
        b'{' | b'[' => record_len(bytes),
        b'"' => string_end(bytes, 0),
        b',' | b':' => Some(1),
        _ => bytes.iter().position(|byte| b",]} \t\r\n".contains(byte)).or(at_end.then_some(bytes.len())),
    }
}

fn convert(section: &str, field: &str, conversion: &Conversion, text: &str) -> Result<Value, String> {
    let refuse = |cause: &dyn std::fmt::Display| unconvertible(section, field, conversion, text, cause);
    match json::parse(text).map_err(|cause| refuse(&cause))? {
        Value::Int(_) | Value::Float(_) | Value::Numeral(_) => {
            conversion.number(text).map_err(|cause| refuse(&cause))
        }
        value => convert_value(section, field, conversion, &value),
    }
}
