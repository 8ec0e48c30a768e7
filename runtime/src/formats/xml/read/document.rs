//! Follows the elements around the records, and measures each record. This is the sequential part of reading.

use std::mem;
use std::ops::Range;

use clinker_plan::convert::json::MAX_DEPTH;
use clinker_plan::source::XmlOptions;

use super::markup::Fault;
use super::token::{self, Kind, element_len, is_blank, name_len};
use crate::error::Result;
use crate::formats::chunks::Pending;
use crate::formats::reader::Reading;

pub struct Document<'a> {
    reading: Reading<'a>,
    options: &'a XmlOptions,
    /// The names of the open elements, and how many of them, from the outermost, are on the record path.
    open: Vec<Vec<u8>>,
    matched: usize,
    has_root: bool,
    has_markup: bool,
    records: Vec<Range<usize>>,
}

impl<'a> Document<'a> {
    pub fn new(reading: Reading<'a>, options: &'a XmlOptions) -> Self {
        Self {
            reading,
            options,
            open: Vec::new(),
            matched: 0,
            has_root: false,
            has_markup: false,
            records: Vec::new(),
        }
    }

    pub fn cut(&mut self, pending: Pending<'_>) -> Result<usize> {
        let reading = self.reading;
        pending.walk(|at| {
            self.step(pending, at).map_err(|fault| fault.error(reading, pending.line_at(fault.offset())))
        })
    }

    /// Those of the chunk just cut.
    pub fn take_records(&mut self) -> Vec<Range<usize>> {
        mem::take(&mut self.records)
    }

    fn step(&mut self, pending: Pending<'_>, at: usize) -> Result<Option<usize>, Fault> {
        let token = token::at(pending.bytes, at, pending.at_end);
        if pending.is_oversize_token(token.as_ref().map_or(pending.bytes.len(), |token| token.end) - at) {
            return Err(Fault::TooLong { at });
        }
        let Some(token) = token else { return self.check_end(pending, at).map(|()| None) };
        let content = &pending.bytes[token.content.clone()];
        match token.kind {
            Kind::Open | Kind::Empty => {
                let name = &content[..name_len(content)];
                let on_path = self.check_open(name, at)?;
                if on_path && self.open.len() + 1 >= self.options.record_path.len() {
                    return Ok(self.record(pending, at));
                }
                self.has_root = true;
                if token.kind == Kind::Open {
                    self.open.push(name.into());
                    self.matched += usize::from(on_path);
                }
            }
            Kind::Close => self.close(content.trim_ascii_end(), at)?,
            Kind::Text | Kind::CData if self.open.is_empty() => {
                let stray = pending.bytes[at..token.end].iter().position(|&byte| !is_blank(byte.into()));
                if let Some(stray) = stray {
                    return Err(Fault::ill_formed(at + stray, "there is text outside the document element"));
                }
            }
            Kind::Declaration if self.has_root => return Err(Fault::misplaced_declaration(at)),
            _ => self.has_markup = true,
        }
        Ok(Some(token.end))
    }

    fn record(&mut self, pending: Pending<'_>, at: usize) -> Option<usize> {
        let range = pending.record(at, element_len)?;
        self.has_root = true;
        self.records.push(range.clone());
        Some(range.end)
    }

    /// Whether an element of this name, opened here, is on the record path.
    fn check_open(&self, name: &[u8], at: usize) -> Result<bool, Fault> {
        if self.open.len() >= MAX_DEPTH {
            return Err(Fault::TooDeep { at });
        }
        if self.open.is_empty() && self.has_root {
            return Err(Fault::ill_formed(at, "a second element follows the document element"));
        }
        let name = match name.iter().position(|&byte| byte == b':') {
            Some(colon) if self.options.strip_namespaces => &name[colon + 1..],
            _ => name,
        };
        let wanted = self.options.record_path.get(self.open.len());
        Ok(self.matched == self.open.len() && wanted.is_none_or(|wanted| wanted.as_bytes() == name))
    }

    fn close(&mut self, name: &[u8], at: usize) -> Result<(), Fault> {
        if self.open.pop_if(|open| open == name).is_none() {
            let open = self.open.last().map(|open| String::from_utf8_lossy(open));
            return Err(Fault::mismatch(at, &String::from_utf8_lossy(name), open.as_deref()));
        }
        self.matched = self.matched.min(self.open.len());
        Ok(())
    }

    fn check_end(&self, pending: Pending<'_>, at: usize) -> Result<(), Fault> {
        match self.open.last() {
            _ if !pending.at_end => Ok(()),
            Some(open) => Err(Fault::Truncated { at, inside: String::from_utf8_lossy(open).into() }),
            None if at < pending.bytes.len() => {
                Err(Fault::ill_formed(at, "the file ends inside a tag or comment"))
            }
            None if self.has_markup && !self.has_root => {
                Err(Fault::ill_formed(at, "there is no document element"))
            }
            None => Ok(()),
        }
    }
}
