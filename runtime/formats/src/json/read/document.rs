//! Walks a JSON document a token at a time, checking all that is not a record and measuring all that is.
//! This is the sequential part of reading.

use std::mem;
use std::ops::Range;

use clinker_columns::error::{Result, RunError};
use clinker_plan::source::JsonLayout;
use clinker_semantics::convert::json::{Error, MAX_DEPTH};
use clinker_semantics::text::excerpt;
use foldhash::HashSet;
use jiter::Jiter;

use super::Found;
use super::malformed::{SLIP_BYTES, TRAILING_COMMA, slip, syntax_cause};
use super::scan::{record_len, skip_blanks, string_end};
use crate::chunks::Pending;
use crate::reader::Reading;

/// How far the walk through one JSON file has come.
pub struct Document<'a> {
    reading: Reading<'a>,
    layout: &'a JsonLayout,
    /// The keys that lead to the records.
    path: &'a [String],
    open: Vec<Container>,
    /// For each of `open`, a hash of each key that it has had.
    keys: Vec<HashSet<blake3::Hash>>,
    expecting: Expecting,
    records: Vec<Range<usize>>,
    lone: Vec<usize>,
    record_depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    SkippedArray,
    SkippedObject,
    /// An object on the path, and whether it has had the path's key yet.
    OnPath {
        found: bool,
    },
    Records,
}

#[derive(Clone, Copy, PartialEq)]
enum Expecting {
    Start,
    /// One of a run of objects that no array holds.
    LooseRecord,
    Value {
        on_path: bool,
    },
    FirstItem,
    FirstKey,
    Key,
    Colon {
        on_path: bool,
    },
    Comma,
    End,
}

/// A token's place, for messages.
#[derive(Clone, Copy)]
struct At<'p> {
    pending: Pending<'p>,
    offset: usize,
}

impl<'a> Document<'a> {
    pub fn new(reading: Reading<'a>, layout: &'a JsonLayout) -> Self {
        let path = if let JsonLayout::Path(keys) = layout { &keys[..] } else { &[] };
        let (open, records) = (Vec::new(), Vec::new());
        Self {
            reading,
            layout,
            path,
            open,
            keys: Vec::new(),
            expecting: Expecting::Start,
            records,
            lone: Vec::new(),
            record_depth: 0,
        }
    }

    pub fn cut(&mut self, pending: Pending<'_>) -> Result<usize> {
        pending.walk(|offset| self.step(At { pending, offset }))
    }

    /// The records that were found in the latest chunk.
    pub fn take_records(&mut self) -> Found {
        Found {
            ranges: mem::take(&mut self.records),
            lone: mem::take(&mut self.lone),
            depth: self.record_depth,
        }
    }

    fn step(&mut self, at: At<'_>) -> Result<Option<usize>> {
        use {Container::*, Expecting::*};
        let rest @ &[byte, ..] = &at.pending.bytes[at.offset..] else { return self.at_end(at) };
        let (innermost, next) = (self.open.last().copied(), at.offset + 1);
        let in_array = matches!(innermost, Some(SkippedArray | Records));
        self.expecting = match (self.expecting, byte) {
            (_, b' ' | b'\t' | b'\r' | b'\n') => return Ok(Some(skip_blanks(at.pending.bytes, next))),
            (_, b'/' | b'#' | b'`') if rest.len() < SLIP_BYTES && !at.pending.at_end => return Ok(None),
            (_, b'/' | b'#' | b'`' | b'\'') if let Some(cause) = slip(rest) => {
                return Err(self.malformed(at, cause));
            }
            (Start, b'{') if *self.layout == JsonLayout::Detect => return Ok(self.record(at, LooseRecord)),
            (LooseRecord, b'{') => return Ok(self.record(at, LooseRecord)),
            (Start, _) => self.enter_path(at, byte)?,
            (FirstItem | Comma, b']') if in_array => self.close(at)?,
            (FirstKey | Comma, b'}') if !in_array => self.close(at)?,
            (Comma, b',') if in_array => Value { on_path: false },
            (Comma, b',') => Key,
            (FirstKey | Key, b'"') => return self.key(at),
            (Colon { on_path }, b':') => Value { on_path },
            (Value { .. }, b']') if in_array => return Err(self.malformed(at, TRAILING_COMMA)),
            (Key, b'}') => return Err(self.malformed(at, TRAILING_COMMA)),
            (Value { on_path: true }, b'n') if self.open.len() == self.path.len() => {
                return self.skip_scalar(at);
            }
            (Value { on_path: true }, b'{') if self.open.len() == self.path.len() => {
                return Ok(self.record(at, Comma).inspect(|_| self.lone.push(at.offset)));
            }
            (End, b'[' | b'{') if !self.path.is_empty() => self.enter_path(at, byte)?,
            (Value { on_path: true }, _) => self.enter_path(at, byte)?,
            (Value { .. } | FirstItem, b',' | b']' | b'}' | b':') => {
                return Err(self.unexpected(at, "a value"));
            }
            (Value { .. } | FirstItem, b'{') if innermost == Some(Records) => {
                return Ok(self.record(at, Comma));
            }
            (Value { .. } | FirstItem, _) if innermost == Some(Records) => {
                return Err(self.stop(at, "this record is not a JSON object"));
            }
            (Value { .. } | FirstItem, b'{') => self.enter(at, SkippedObject)?,
            (Value { .. } | FirstItem, b'[') => self.enter(at, SkippedArray)?,
            (Value { .. } | FirstItem, _) => return self.skip_scalar(at),
            (LooseRecord, _) => return Err(self.unexpected(at, "another record, which is a JSON object")),
            (FirstKey | Key, _) => return Err(self.unexpected(at, "a key in double quotes")),
            (Colon { .. }, _) => return Err(self.unexpected(at, "`:`")),
            (Comma, _) => return Err(self.unexpected(at, if in_array { "`,` or `]`" } else { "`,` or `}`" })),
            (End, b'[' | b'{') => {
                return Err(
                    self.malformed(at, "a second top-level value starts here; give each a file of its own")
                );
            }
            (End, _) => return Err(self.malformed(at, "text follows the top-level value; remove it")),
        };
        Ok(Some(next))
    }

    fn at_end(&self, at: At<'_>) -> Result<Option<usize>> {
        if at.pending.at_end && !self.open.is_empty() {
            return Err(self.stop(at, "the JSON is truncated: the file ends inside an array or object"));
        }
        Ok(None)
    }

    fn record(&mut self, at: At<'_>, then: Expecting) -> Option<usize> {
        let range = at.pending.record(at.offset, record_len)?;
        (self.expecting, self.record_depth) = (then, self.open.len());
        self.records.push(range.clone());
        Some(range.end)
    }

    /// Opens the root, or the value of one of the path's keys.
    fn enter_path(&mut self, at: At<'_>, byte: u8) -> Result<Expecting> {
        let depth = self.open.len();
        let (reached, whole) = (self.path[..depth].join("."), self.path.join("."));
        match byte {
            b'[' if depth == self.path.len() => self.enter(at, Container::Records),
            b'{' if depth < self.path.len() => self.enter(at, Container::OnPath { found: false }),
            b'{' if self.path.is_empty() => Err(self
                .stop(at, "the file starts with an object, but `format` is `array`")
                .help("leave `format` out to read a run of objects, or name the array inside with `record_path`")),
            _ if self.path.is_empty() => Err(self.unexpected(at, "the file to start with `[` or `{`")),
            _ if depth == self.path.len() => {
                Err(self.stop(at, format_args!("the value at `record_path` `{whole}` is not an array, an object or null")))
            }
            _ => {
                let holder = if depth == 0 { "the document".into() } else { format!("`{reached}`") };
                let key = &self.path[depth];
                Err(self.stop(at, format_args!("`record_path` is `{whole}`, but {holder} is not an object, so it has no key `{key}`")))
            }
        }
    }

    fn enter(&mut self, at: At<'_>, container: Container) -> Result<Expecting> {
        if self.open.len() >= MAX_DEPTH {
            return Err(self.stop(at, format_args!("the JSON cannot be read: {}", Error::TooDeep)));
        }
        self.open.push(container);
        self.keys.push(HashSet::default());
        let is_array = matches!(container, Container::SkippedArray | Container::Records);
        Ok(if is_array { Expecting::FirstItem } else { Expecting::FirstKey })
    }

    fn close(&mut self, at: At<'_>) -> Result<Expecting> {
        if self.open.last() == Some(&Container::OnPath { found: false }) {
            let (key, whole) = (&self.path[self.open.len() - 1], self.path.join("."));
            return Err(self.stop(
                at,
                format_args!("`record_path` is `{whole}`, but the object that ends here has no key `{key}`"),
            ));
        }
        self.open.pop();
        self.keys.pop();
        Ok(if self.open.is_empty() { Expecting::End } else { Expecting::Comma })
    }

    fn key(&mut self, at: At<'_>) -> Result<Option<usize>> {
        let Some(token) = self.scalar(at)? else { return Ok(None) };
        let depth = self.open.len() - 1;
        let mut parser = Jiter::new(token);
        let key = parser.next_str().map_or(token, str::as_bytes);
        if !self.keys[depth].insert(blake3::hash(key)) {
            let error = Error::RepeatedKey(String::from_utf8_lossy(key).into_owned());
            return Err(self.stop(at, format_args!("the JSON cannot be read: {error}")));
        }
        let on_path =
            matches!(self.open[depth], Container::OnPath { .. }) && key == self.path[depth].as_bytes();
        if on_path {
            self.open[depth] = Container::OnPath { found: true };
        }
        self.expecting = Expecting::Colon { on_path };
        Ok(Some(at.offset + token.len()))
    }

    fn skip_scalar(&mut self, at: At<'_>) -> Result<Option<usize>> {
        let Some(token) = self.scalar(at)? else { return Ok(None) };
        self.expecting = Expecting::Comma;
        Ok(Some(at.offset + token.len()))
    }

    /// The well-formed string, number or word here; `None` if more must be read.
    fn scalar<'p>(&self, at: At<'p>) -> Result<Option<&'p [u8]>> {
        let rest = &at.pending.bytes[at.offset..];
        let len = match rest[0] {
            b'"' => string_end(rest, 0),
            _ => rest.iter().position(|byte| b",]} \t\r\n".contains(byte)),
        };
        if at.pending.is_oversize_token(len.unwrap_or(rest.len())) {
            return Err(self.reading.record_too_long(at.pending.line_at(at.offset)));
        }
        let Some(len) = len.or(at.pending.at_end.then_some(rest.len())) else { return Ok(None) };
        let mut parser = Jiter::new(&rest[..len]);
        let checked = parser.next_skip().and_then(|()| parser.finish());
        checked.map_err(|error| self.malformed(at, syntax_cause(&error, rest)))?;
        Ok(Some(&rest[..len]))
    }

    fn unexpected(&self, at: At<'_>, expected: &str) -> RunError {
        let found = match at.pending.bytes[at.offset] {
            byte @ ..0x80 => format!("`{}`", excerpt(&char::from(byte).to_string())),
            _ => "a character that is not ASCII".into(),
        };
        self.malformed(at, format_args!("expected {expected}, but found {found}"))
    }

    fn malformed(&self, at: At<'_>, cause: impl std::fmt::Display) -> RunError {
        self.stop(at, format_args!("malformed JSON: {cause}"))
    }

    fn stop(&self, at: At<'_>, cause: impl std::fmt::Display) -> RunError {
        self.reading.stop(at.pending.line_at(at.offset), cause)
    }
}
