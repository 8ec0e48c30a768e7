//! SWIFT MT messages: in blocks, or bare as banks export their statements.
//!
//! A message is held until it ends, because its records can read the trailer block that follows them.

use clinker_columns::error::Result;
use clinker_plan::message::{LEVELS, MessageReading, Standard};
use memchr::{memchr, memchr_iter, memchr2_iter, memmem};

use super::Grammar;
use super::collector::SegmentCollector;
use super::input::{Input, is_filler, shown, trim_end};
use crate::document::{Charset, Header, Syntax, field_tag, is_statement, next_field_tag};

/// Enough to tell a field line, or the start of a block, from other text.
const LOOKAHEAD: usize = 8;

/// Reads the messages of a SWIFT file.
pub struct Swift {
    syntax: Syntax,
    most_fields: usize,
    /// The line on which the unread input starts.
    line: u64,
    /// Whether only filler and framing precede the unread input on its line.
    at_line_start: bool,
    has_text: bool,
    has_message: bool,
    message: Message,
}

#[derive(Default)]
struct Message {
    /// The header blocks, each with its line.
    headers: [Option<(Header, u64)>; LEVELS],
    has_body: bool,
    /// Each field as `tag:value`, one after another.
    text: Vec<u8>,
    /// Where each starts in `text`, and its line.
    fields: Vec<(usize, u64)>,
}

enum Next {
    /// A block, with the length of its `{ID:`.
    Block(usize),
    FieldLine,
    End,
}

impl Swift {
    pub fn new(options: &MessageReading) -> Self {
        Self {
            syntax: Syntax::usual(Standard::Swift, Charset::declared(options.encoding)),
            most_fields: options.width,
            line: 1,
            at_line_start: true,
            has_text: false,
            has_message: false,
            message: Message::default(),
        }
    }

    /// Passes over whatever lies between blocks and messages.
    fn seek(&mut self, input: &mut Input<'_>) -> Result<Next> {
        loop {
            let more = input.skip(|byte| {
                let may_begin = byte == b'{' || (byte == b':' && self.at_line_start);
                if !may_begin {
                    let is_framing = is_filler(byte) || matches!(byte, 1 | 3 | b'$');
                    self.line += u64::from(byte == b'\n');
                    self.at_line_start = byte == b'\n' || (self.at_line_start && is_framing);
                    self.has_text |= !is_filler(byte);
                }
                !may_begin
            })?;
            input.position = self.line;
            let start = input.peek(LOOKAHEAD)?;
            let id = start.iter().skip(1).take_while(|byte| byte.is_ascii_alphanumeric()).count();
            match start {
                _ if !more => return Ok(Next::End),
                [b'{', ..] if id > 0 && start.get(id + 1) == Some(&b':') => return Ok(Next::Block(id + 2)),
                _ if field_tag(start).is_some() => return Ok(Next::FieldLine),
                _ => (self.at_line_start, self.has_text) = (false, true),
            }
            input.consume(1);
        }
    }

    /// Reads the block that starts here, unless it belongs to the next message.
    fn block(&mut self, opener: usize, input: &mut Input<'_>) -> Result<bool> {
        let id = input.rest()[1..opener - 1].to_vec();
        let level = Standard::Swift.headers().iter().position(|name| name.as_bytes() == id);
        let is_repeat = match (level, &id[..]) {
            (Some(level), _) => self.message.headers[level].is_some(),
            (None, b"4") => self.message.has_body,
            (None, b"S") => false,
            (None, _) => {
                return Err(input
                    .stop(format_args!("expected block 1, 2, 3, 4, 5 or S, but found `{{{}:`", shown(&id))));
            }
        };
        if (level == Some(0) && !self.message.is_empty()) || (is_repeat && self.message.has_body) {
            return Ok(false);
        }
        if is_repeat {
            return Err(input.stop(format_args!("the message has block {} twice", shown(&id))));
        }
        let has_lines = id == b"4" && input.peek(4)? != b"{4:{";
        let search = if has_lines { text_len } else { braced_len };
        let len = input.find(search)?.ok_or_else(|| {
            let closer = if has_lines { "a line that starts with `-}`" } else { "its `}`" };
            let cause = format!("block {} is not closed: the file ends without {closer}", shown(&id));
            input.stop(cause).help("the file may be truncated")
        })?;
        input.check_len(len)?;
        let block = &input.rest()[..len];
        match level {
            Some(level) => {
                self.message.headers[level] =
                    Some((input.header(&block[1..len - 1], self.syntax)?, self.line));
            }
            None if has_lines => self.text_block(&block[opener..len - 2], input)?,
            None if id == b"4" => self.acknowledgement(&block[opener..len - 1], input)?,
            None => {}
        }
        self.message.has_body |= id == b"4";
        self.line += memchr_iter(b'\n', block).count() as u64;
        self.at_line_start = true;
        input.consume(len);
        Ok(true)
    }

    fn text_block(&mut self, text: &[u8], input: &Input<'_>) -> Result<()> {
        for (line, number) in
            text.split_inclusive(|&byte| byte == b'\n').map(without_line_end).zip(self.line..)
        {
            if field_tag(line).is_some() || !self.message.fields.is_empty() {
                self.add_line(line, number, input)?;
            } else if !line.iter().all(|&byte| is_filler(byte)) {
                return Err(input.stop(format_args!("block 4 has `{}` before its first field", shown(line))));
            }
        }
        Ok(())
    }

    /// `text` is a run of `{tag:value}`.
    fn acknowledgement(&mut self, mut text: &[u8], input: &Input<'_>) -> Result<()> {
        while let Some(start) = text.iter().position(|&byte| !is_filler(byte)) {
            text = &text[start..];
            let field = braced_len(text).filter(|_| text[0] == b'{').map(|len| &text[1..len - 1]);
            let line = field.map(|field| [b":", field].concat()).filter(|line| field_tag(line).is_some());
            let Some(line) = line else {
                return Err(input
                    .stop(format_args!("expected `{{tag:value}}` in block 4, but found `{}`", shown(text))));
            };
            let mut lines = line.split_inclusive(|&byte| byte == b'\n');
            self.add_line(without_line_end(lines.next().unwrap_or_default()), self.line, input)?;
            lines.for_each(|more| self.message.continue_with(without_line_end(more)));
            text = &text[line.len() + 1..];
        }
        Ok(())
    }

    fn bare(&mut self, input: &mut Input<'_>) -> Result<()> {
        // Blank lines at the end are dropped.
        let (mut has_reference, mut kept) = (false, 0);
        while !input.peek(1)?.is_empty() {
            let len = input.find(|bytes| memchr(b'\n', bytes))?.map_or(input.rest().len(), |end| end + 1);
            let line = without_line_end(&input.rest()[..len]);
            if line.starts_with(b":20:") && std::mem::replace(&mut has_reference, true) {
                break;
            }
            let is_last = matches!(trim_end(line, |byte| matches!(byte, b' ' | 3)), b"-" | b"-XXX");
            if !is_last {
                self.add_line(line, self.line, input)?;
                input.check_len(self.message.text.len())?;
                if !line.iter().all(|&byte| is_filler(byte)) {
                    kept = self.message.text.len();
                }
            }
            input.consume(len);
            self.line += 1;
            if is_last {
                break;
            }
        }
        self.message.text.truncate(kept);
        (self.message.has_body, self.at_line_start) = (true, true);
        Ok(())
    }

    fn add_line(&mut self, line: &[u8], number: u64, input: &Input<'_>) -> Result<()> {
        let Some(tag) = next_field_tag(line, self.message.is_in_free_text()) else {
            self.message.continue_with(line);
            return Ok(());
        };
        if self.message.fields.len() == self.most_fields {
            let (tag, most) = (shown(tag), self.most_fields);
            let cause =
                format!("at `{tag}` on line {number}, the message has more fields than `max_fields: {most}`");
            return Err(input.stop(cause).help("raise `max_fields` in the source's `options`"));
        }
        self.message.fields.push((self.message.text.len(), number));
        self.message.text.extend_from_slice(&line[1..]);
        Ok(())
    }

    fn release(&mut self, collector: &mut SegmentCollector<'_>) -> Result<()> {
        let Message { headers, has_body, text, fields } = &mut self.message;
        for (level, header) in headers.iter_mut().enumerate() {
            match header.take() {
                Some((header, line)) => collector.enter(level, header, line)?,
                None => collector.leave(level),
            }
        }
        if !self.has_message {
            collector.describe(self.syntax, "4", "");
        }
        let ends = fields.iter().skip(1).map(|&(start, _)| start).chain([text.len()]);
        fields.iter().zip(ends).for_each(|(&(start, line), end)| collector.push(&text[start..end], line));
        text.clear();
        fields.clear();
        (*has_body, self.has_message) = (false, true);
        Ok(())
    }
}

impl Message {
    fn is_empty(&self) -> bool {
        !self.has_body && self.headers.iter().all(Option::is_none)
    }

    /// Whether the latest field is a statement's field 86.
    fn is_in_free_text(&self) -> bool {
        self.fields.last().is_some_and(|&(start, _)| self.text[start..].starts_with(b"86:"))
            && is_statement(self.headers[1].as_ref().and_then(|(header, _)| header.text.strip_prefix("2:")))
    }

    fn continue_with(&mut self, line: &[u8]) {
        self.text.push(b'\n');
        self.text.extend_from_slice(line);
    }
}

impl Grammar for Swift {
    fn step(&mut self, input: &mut Input<'_>, collector: &mut SegmentCollector<'_>) -> Result<bool> {
        loop {
            let goes_on = match self.seek(input)? {
                Next::Block(opener) => self.block(opener, input)?,
                Next::FieldLine if self.message.is_empty() => self.bare(input).map(|()| false)?,
                Next::End if self.message.is_empty() && self.has_text && !self.has_message => {
                    return Err(
                        input.stop("the file holds no message: expected `{1:` or a field such as `:20:`")
                    );
                }
                Next::End if self.message.is_empty() => return Ok(false),
                Next::FieldLine | Next::End => false,
            };
            if !goes_on {
                return self.release(collector).map(|()| true);
            }
        }
    }
}

fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// The length of the block that `bytes` start with, up to its matching brace.
fn braced_len(bytes: &[u8]) -> Option<usize> {
    let mut depth = 0;
    let closes = |&at: &usize| {
        depth += if bytes[at] == b'{' { 1 } else { -1 };
        depth <= 0
    };
    memchr2_iter(b'{', b'}', bytes).find(closes).map(|at| at + 1)
}

/// The length of the block 4 that `bytes` start with, up to its `-}`.
fn text_len(bytes: &[u8]) -> Option<usize> {
    if bytes.starts_with(b"{4:-}") { Some(5) } else { memmem::find(bytes, b"\n-}").map(|at| at + 3) }
}
