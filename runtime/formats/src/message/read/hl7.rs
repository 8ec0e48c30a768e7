//! The envelopes of HL7 v2: `[FHS] ([BHS] message* [BTS])* [FTS]`.

use clinker_columns::error::Result;
use clinker_plan::message::{MessageReading, Standard};
use clinker_semantics::text::excerpt;
use memchr::memchr3;

use super::collector::SegmentCollector;
use super::input::{Input, is_break, is_filler, shown, trim_end};
use super::{Grammar, Trailer};
use crate::document::{Charset, Header, Syntax};

/// The bytes with which MLLP opens and closes a frame.
const FRAME_START: u8 = 0x0b;
const FRAME_END: u8 = 0x1c;

/// Follows and checks the envelopes of an HL7 file.
pub struct Hl7 {
    checked: bool,
    /// This field and the next two come from the latest header. The separator is its first byte as saved.
    syntax: Syntax,
    separator: u8,
    ends_at_line_feed: bool,
    in_message: bool,
    has_ended: bool,
    /// How many messages the batch has had, if one has begun.
    batch: Option<u64>,
    batches: u64,
    batches_with_header: u64,
}

impl Hl7 {
    pub fn new(options: &MessageReading) -> Self {
        Self {
            checked: options.check_trailers,
            syntax: Syntax::usual(Standard::Hl7, Charset::declared(options.encoding)),
            separator: b'|',
            ends_at_line_feed: true,
            in_message: false,
            has_ended: false,
            batch: None,
            batches: 0,
            batches_with_header: 0,
        }
    }

    /// Where the segment that `bytes` start with ends. If they are `whole`, no more will come.
    fn end(&self, bytes: &[u8], at_line_feed: bool, whole: bool) -> Option<usize> {
        let mut at = 0;
        loop {
            at += memchr3(b'\r', b'\n', FRAME_END, &bytes[at..])?;
            if bytes[at] != b'\n' || at_line_feed {
                return Some(at);
            }
            match bytes[at + 1..].first_chunk::<4>() {
                Some([tag @ .., next]) if *next == self.separator && opens_or_closes(tag) => return Some(at),
                None if !whole => return None,
                _ => at += 1,
            }
        }
    }

    /// Where the line after the one that ends at `end` starts, if it continues that one's last field.
    fn continuation(input: &mut Input<'_>, end: usize, separator: u8) -> Result<Option<usize>> {
        let Some(gap) = input.find(|bytes| bytes[end..].iter().position(|&byte| !is_filler(byte)))? else {
            return Ok(None);
        };
        let (blank, line) = input.peek(end + gap + 4)?[end..].split_at(gap);
        let starts_segment = match line {
            [FRAME_START | FRAME_END, ..] => true,
            _ if three_letter_tag(line).is_some_and(is_envelope) => true,
            [_, _, _, rest @ ..] => {
                line[..3].iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
                    && rest
                        .first()
                        .is_none_or(|&next| next == separator || is_break(next) || next == FRAME_END)
            }
            _ => false,
        };
        Ok(blank
            .iter()
            .rposition(|&byte| is_break(byte))
            .filter(|_| !starts_segment)
            .map(|last| end + last + 1))
    }

    /// The length of the line at `start` without its end, and where that is, unless the file ends first.
    fn line(
        &self,
        input: &mut Input<'_>,
        start: usize,
        at_line_feed: bool,
    ) -> Result<(usize, Option<usize>)> {
        let end = input.find(|bytes| self.end(&bytes[start..], at_line_feed, false))?;
        let rest = &input.rest()[start..];
        let end = end.or_else(|| self.end(rest, at_line_feed, true));
        let len = match end {
            Some(end) => trim_end(&rest[..end], is_break).len(),
            // Spaces before the first other filler are data.
            None => {
                let text = trim_end(rest, is_filler).len();
                text + rest[text..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
            }
        };
        input.check_len(start + len)?;
        Ok((len, end.map(|end| start + end)))
    }

    /// Reads `MSH`, `BHS` or `FHS`, which sets the delimiters.
    fn header(&mut self, segment: &[u8], input: &Input<'_>) -> Result<Header> {
        let mut header = input.header(segment, self.syntax)?;
        let (tag, fields) = header.text.split_at(3);
        let separator = fields.chars().next().unwrap_or('|');
        let declared = fields.split(separator).nth(1).unwrap_or_default();
        self.syntax = Syntax::declared(separator, declared, self.syntax.charset).ok_or_else(|| {
            let cause = format!("the encoding characters of `{tag}` are `{}`", excerpt(declared));
            input.stop(cause).help(r"expected four or five distinct marks, as in `^~\&`")
        })?;
        (header.syntax, self.separator) = (self.syntax, segment[3]);
        Ok(header)
    }

    /// Reads `BTS` or `FTS`, whose count may be left out.
    fn trailer<'t>(&self, tag: &'static str, segment: &[u8], input: &'t Input<'t>) -> Result<Trailer<'t>> {
        let mut segment = input.header(segment, self.syntax)?;
        segment.syntax.element = segment.text[3..].chars().next().unwrap_or('|');
        let checked = self.checked && !segment.value(1).is_empty();
        Ok(Trailer { tag, segment, input, checked })
    }

    fn take(
        &mut self,
        segment: &[u8],
        input: &Input<'_>,
        collector: &mut SegmentCollector<'_>,
    ) -> Result<()> {
        let (tag, position) = (three_letter_tag(segment), input.position);
        if self.has_ended {
            return Err(input.misplaced(tag.unwrap_or(segment), "the file to end after `FTS`"));
        }
        match tag.unwrap_or_default() {
            b"MSH" => {
                let header = self.header(segment, input)?;
                collector.describe(self.syntax, &header.value(9), &header.value(8));
                collector.enter(2, header, position)?;
                collector.push(segment, position);
                self.batches += u64::from(self.batch.is_none());
                (self.batch, self.in_message) = (Some(self.batch.unwrap_or(0) + 1), true);
            }
            b"FHS" if position == 1 => collector.enter(0, self.header(segment, input)?, position)?,
            b"FHS" => return Err(input.stop("`FHS` must be the first segment of its file")),
            b"BHS" => {
                collector.enter(1, self.header(segment, input)?, position)?;
                (self.batches, self.batches_with_header) = (self.batches + 1, self.batches_with_header + 1);
                (self.batch, self.in_message) = (Some(0), false);
            }
            b"BTS" => {
                self.batches += u64::from(self.batch.is_none());
                let messages = self.batch.take().unwrap_or(0);
                self.trailer("BTS", segment, input)?.count(messages..=messages, "messages")?;
                self.in_message = false;
                collector.leave(1);
            }
            b"FTS" => {
                self.trailer("FTS", segment, input)?
                    .count(self.batches_with_header..=self.batches, "batches")?;
                self.has_ended = true;
            }
            _ if !self.in_message => {
                return Err(input.misplaced(tag.unwrap_or(segment), "`MSH`, which opens a message"));
            }
            _ => {
                let mut tag = segment.iter().take_while(|&&byte| byte != self.separator).peekable();
                if tag.peek().is_none() || tag.any(|&byte| is_break(byte)) {
                    let cause = format!("the tag of `{}` is empty or holds a line break", shown(segment));
                    return Err(input
                        .stop(cause)
                        .help("end every segment as the header ends; `unwrap_lines` is not for HL7"));
                }
                collector.push(segment, position);
            }
        }
        Ok(())
    }
}

fn opens_or_closes(tag: &[u8; 3]) -> bool {
    matches!(tag, b"MSH" | b"BHS" | b"BTS" | b"FTS")
}

fn is_envelope(tag: &[u8]) -> bool {
    matches!(tag, b"MSH" | b"BHS" | b"FHS" | b"BTS" | b"FTS")
}

fn three_letter_tag(segment: &[u8]) -> Option<&[u8]> {
    segment.get(..3).filter(|_| !segment.get(3).is_some_and(u8::is_ascii_alphanumeric))
}

impl Grammar for Hl7 {
    fn step(&mut self, input: &mut Input<'_>, collector: &mut SegmentCollector<'_>) -> Result<bool> {
        if !input.skip(|byte| is_filler(byte) || byte == FRAME_START || byte == FRAME_END)? {
            return match input.position {
                0 => Err(input.stop("the file holds no message: expected `MSH`")),
                _ => Ok(false),
            };
        }
        input.position += 1;
        let start = input.peek(4)?;
        let tag = three_letter_tag(start).unwrap_or_default();
        let (is_header, is_trailer) =
            (matches!(tag, b"MSH" | b"BHS" | b"FHS"), matches!(tag, b"BTS" | b"FTS"));
        let separator = start.get(3).copied().filter(|_| is_header).unwrap_or(self.separator);
        let (len, mut end) = self.line(input, 0, is_header || self.ends_at_line_feed)?;
        if let Some(end) = end.filter(|_| is_header) {
            self.ends_at_line_feed = input.rest()[end] == b'\n';
        }
        let mut continued = Vec::new();
        while let Some(line_end) = end.filter(|_| !is_trailer)
            && let Some(start) = Self::continuation(input, line_end, separator)?
        {
            let more;
            (more, end) = self.line(input, start, self.ends_at_line_feed)?;
            continued.extend([b"\n", &input.rest()[start..start + more]].concat());
        }
        let rest = input.rest();
        match continued.is_empty() {
            true => self.take(&rest[..len], input, collector)?,
            false => self.take(&[&rest[..len], &continued].concat(), input, collector)?,
        }
        input.consume(end.unwrap_or(rest.len()));
        Ok(true)
    }
}
