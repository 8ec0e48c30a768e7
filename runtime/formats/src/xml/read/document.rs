//! Follows the elements around the records, and measures each record. This is the sequential part of reading.

use std::mem;
use std::ops::Range;

use clinker_columns::error::Result;
use clinker_plan::source::XmlOptions;
use clinker_semantics::convert::json::MAX_DEPTH;
use clinker_semantics::text::excerpt;

use super::markup::XmlError;
use super::outline::{self, element_name};
use super::token::{self, TokenKind, element_len, is_blank, name_len};
use crate::bytes::HEAD_BYTES;
use crate::chunks::Pending;
use crate::reader::Reading;

/// How far the walk through one XML file has come.
pub struct Document<'a> {
    reading: Reading<'a>,
    options: &'a XmlOptions,
    /// The names of the open elements, and how many of them, from the outermost, are on the record path.
    open: Vec<Vec<u8>>,
    matched: usize,
    has_root: bool,
    has_markup: bool,
    has_doctype: bool,
    records: Vec<Range<usize>>,
    has_read_head: bool,
    /// What to advise, if the head has nothing at exactly the record path. Case is then ignored.
    unmatched: Option<String>,
    /// The most names of the record path that have matched.
    deepest: usize,
    off_path: Option<OffPathElement>,
}

/// The deepest element that leaves the record path, for the message when that path matches nothing.
struct OffPathElement {
    depth: usize,
    line: u64,
    name: String,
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
            has_doctype: false,
            records: Vec::new(),
            has_read_head: options.record_path.is_empty() || options.at_any_depth,
            unmatched: None,
            deepest: 0,
            off_path: None,
        }
    }

    pub fn cut(&mut self, pending: Pending<'_>) -> Result<usize> {
        if !self.has_read_head {
            let head = &pending.bytes[..pending.bytes.len().min(HEAD_BYTES)];
            if !outline::has_record(head, self.options) {
                if !pending.at_end && head.len() < HEAD_BYTES {
                    return Ok(0);
                }
                self.unmatched = Some(outline::advice(head, self.reading.source, self.options));
            }
            self.has_read_head = true;
        }
        if pending.at_end && pending.bytes.is_empty() && self.open.is_empty() {
            self.check_match()?;
        }
        let reading = self.reading;
        pending.walk(|at| {
            self.step(pending, at).map_err(|fault| fault.error(reading, pending.line_at(fault.offset())))
        })
    }

    /// The records that were found in the latest chunk.
    pub fn take_records(&mut self) -> Vec<Range<usize>> {
        mem::take(&mut self.records)
    }

    fn step(&mut self, pending: Pending<'_>, at: usize) -> Result<Option<usize>, XmlError> {
        let token = token::at(pending.bytes, at, pending.at_end);
        if pending.is_oversize_token(token.as_ref().map_or(pending.bytes.len(), |token| token.end) - at) {
            return Err(XmlError::TooLong { at });
        }
        let Some(token) = token else { return self.check_end(pending, at).map(|()| None) };
        let content = &pending.bytes[token.content.clone()];
        match token.kind {
            TokenKind::Open | TokenKind::Empty => {
                let name = &content[..name_len(content)];
                let on_path = self.check_open(name, at)?;
                let depth = self.open.len();
                if on_path {
                    self.deepest = self.deepest.max(depth + 1);
                } else if (self.matched == depth || self.options.at_any_depth)
                    && self.off_path.as_ref().is_none_or(|off_path| off_path.depth < depth)
                {
                    let name = excerpt(&String::from_utf8_lossy(name));
                    self.off_path = Some(OffPathElement { depth, line: pending.line_at(at), name });
                }
                if on_path && depth + 1 >= self.options.record_path.len() {
                    return Ok(self.record(pending, at));
                }
                self.has_root = true;
                if token.kind == TokenKind::Open {
                    self.open.push(name.into());
                    self.matched += usize::from(on_path);
                }
            }
            TokenKind::Close => self.close(content.trim_ascii_end(), at)?,
            TokenKind::Text | TokenKind::CData if self.open.is_empty() => {
                let stray = pending.bytes[at..token.end].iter().position(|&byte| !is_blank(byte.into()));
                if let Some(stray) = stray {
                    return Err(XmlError::ill_formed(
                        at + stray,
                        "there is text outside the document element",
                    ));
                }
            }
            TokenKind::Declaration if self.has_root || self.has_doctype => {
                return Err(XmlError::misplaced_declaration(at));
            }
            TokenKind::Declaration => (self.has_markup, self.has_doctype) = (true, true),
            TokenKind::Instruction
                if (self.has_root || self.has_markup) && token::is_xml_declaration(content) =>
            {
                return Err(XmlError::late_xml_declaration(at));
            }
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
    fn check_open(&self, name: &[u8], at: usize) -> Result<bool, XmlError> {
        if self.open.len() >= MAX_DEPTH {
            return Err(XmlError::TooDeep { at });
        }
        if self.open.is_empty() && self.has_root {
            return Err(XmlError::ill_formed(at, "a second element follows the document element"));
        }
        let name = element_name(name, self.options);
        if self.options.at_any_depth {
            return Ok(self.options.record_path[0].as_bytes() == name);
        }
        let is_named = |wanted: &String| {
            wanted.as_bytes() == name
                || (self.unmatched.is_some()
                    && wanted.to_lowercase() == String::from_utf8_lossy(name).to_lowercase())
        };
        Ok(self.matched == self.open.len()
            && self.options.record_path.get(self.open.len()).is_none_or(is_named))
    }

    /// A file with no record is empty only if the path ends in an element that has no children.
    fn check_match(&self) -> Result<()> {
        if self.options.at_any_depth {
            if self.deepest == 0 && self.off_path.as_ref().is_some_and(|other| other.depth > 0) {
                let tag = &self.options.record_path[0];
                self.reading
                    .warn(format_args!("it has elements, but none is a `<{tag}>`, so it gives no row"));
            }
            return Ok(());
        }
        let Some(OffPathElement { depth, line, name }) =
            self.off_path.as_ref().filter(|off_path| off_path.depth == self.deepest)
        else {
            return Ok(());
        };
        let path = &self.options.record_path;
        let cause = format!(
            "`record_path` is `{}`, which matches nothing: where it needs `<{}>`, the file has `<{name}>`",
            path.join("/"),
            path[*depth]
        );
        Err(self.reading.stop(*line, cause).help(self.unmatched.clone().unwrap_or_default()))
    }

    fn close(&mut self, name: &[u8], at: usize) -> Result<(), XmlError> {
        if self.open.pop_if(|open| open == name).is_none() {
            let open = self.open.last().map(|open| String::from_utf8_lossy(open));
            return Err(XmlError::mismatch(at, &String::from_utf8_lossy(name), open.as_deref()));
        }
        self.matched = self.matched.min(self.open.len());
        Ok(())
    }

    fn check_end(&self, pending: Pending<'_>, at: usize) -> Result<(), XmlError> {
        match self.open.last() {
            _ if !pending.at_end => Ok(()),
            Some(open) => Err(XmlError::Truncated { at, inside: String::from_utf8_lossy(open).into() }),
            None if at < pending.bytes.len() => {
                Err(XmlError::ill_formed(at, "the file ends inside a tag or comment"))
            }
            None if self.has_markup && !self.has_root => {
                Err(XmlError::ill_formed(at, "there is no document element"))
            }
            None => Ok(()),
        }
    }
}
