//! Reads fixed-width records, which are lines or runs of one length.

mod characters;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::Buffer;
use clinker_columns::error::{Result, RunError};
use clinker_plan::source::{
    Discriminator, FixedWidthOptions, LineSeparator, MultiRecord, ReadFormat, SourceColumn,
};
use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr_iter, memchr2, memrchr2};

use self::characters::CountedLine;
pub use self::characters::has_filler;
use crate::bytes;
use crate::chunks::{Chunks, Pending, record_limit};
use crate::positional::{self, Layout, Line, LineBlock, Unreadable};
use crate::reader::{Block, Reader, Reading};

const CTRL_Z: u8 = 0x1a;

/// Reads a file whose records all have one layout.
pub fn read(reading: Reading<'_>, options: FixedWidthOptions) -> Result<Reader<'_>> {
    let columns = &reading.source.columns;
    let layouts = Arc::new([Layout::single(columns)]);
    Ok(Box::new(cuts(reading, options, width(columns))?.map(move |cut| {
        let (cut, layouts) = (cut?, layouts.clone());
        Ok(Box::new(move || {
            let (mut line_block, mut lines) = (Lines::new(cut), Vec::new());
            let stop = loop {
                match line_block.next_line() {
                    Ok(Some(line)) => lines.push((line, Ok(0))),
                    ended => break ended.err(),
                }
            };
            Ok(positional::records(columns, &*layouts, line_block, lines, stop))
        }) as Block<'_>)
    })))
}

/// The length of a whole record.
pub fn width(columns: &[SourceColumn]) -> usize {
    columns.iter().filter_map(|column| Some(column.bytes.as_ref()?.end)).max().unwrap_or(1)
}

/// Whole records, in the bytes that positions count.
pub struct Cut<'a> {
    form: Form<'a>,
    bytes: Vec<u8>,
    first_line: u64,
}

#[derive(Clone, Copy)]
struct Form<'a> {
    reading: Reading<'a>,
    encoding: &'static Encoding,
    width: usize,
    /// Without line ends, each record counts as a line in messages.
    has_line_ends: bool,
    /// A blank record between others, with no line ends, is a record unless it would need a tag.
    skips_blanks: bool,
    /// Whether a line's length can show that its positions count characters.
    may_count_characters: bool,
    records: Option<&'a MultiRecord>,
}

/// The blocks of a file whose longest record has `width` bytes.
pub fn cuts(
    reading: Reading<'_>,
    options: FixedWidthOptions,
    width: usize,
) -> Result<impl Iterator<Item = Result<Cut<'_>>> + Send> {
    let (input, encoding) = bytes::open_for_positions(reading)?;
    let has_line_ends = options.separator != LineSeparator::None;
    let records = reading.source.format().and_then(ReadFormat::records);
    let (skips_blanks, may_count_characters) =
        (has_line_ends || records.is_some(), has_line_ends && !options.has_filler);
    let form = Form { reading, encoding, width, has_line_ends, skips_blanks, may_count_characters, records };
    let mut cutter = Cutter { form, chunks: Chunks::new(reading, input), line: reading.first_line() };
    cutter.skip_lines(reading.source.text.skip_rows.unwrap_or(0))?;
    Ok(iter::from_fn(move || cutter.next().transpose()))
}

struct Cutter<'a> {
    form: Form<'a>,
    chunks: Chunks<'a>,
    line: u64,
}

impl<'a> Cutter<'a> {
    fn skip_lines(&mut self, count: u64) -> Result<()> {
        let (reading, line) = (self.form.reading, &mut self.line);
        while *line <= count {
            let skipped = self.chunks.next(|pending| {
                let (whole, mut end) = (&pending.bytes[..whole_lines(pending)], 0);
                if whole.is_empty() && pending.is_oversize_token(pending.bytes.len()) {
                    return Err(reading.record_too_long(*line));
                }
                while end < whole.len() && *line <= count {
                    (end, *line) = (line_at(whole, end).1, *line + 1);
                }
                Ok(end)
            })?;
            match skipped {
                None if *line > 1 => return Err(reading.ends_within_skip_rows(*line - 1)),
                None => break,
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Cut<'a>>> {
        let (form, first_line) = (self.form, self.line);
        let mut is_last = false;
        let chunk = self.chunks.next(|pending| {
            is_last = pending.at_end;
            form.cut(pending, first_line)
        })?;
        let Some(mut bytes) = chunk.map(|chunk| chunk.bytes) else { return Ok(None) };
        if is_last && (form.has_line_ends || bytes.len() % form.width == 1) {
            bytes.pop_if(|last| *last == CTRL_Z);
        }
        self.line += if form.has_line_ends { line_ends(&bytes) } else { bytes.len() / form.width } as u64;
        Ok(Some(Cut { form, bytes, first_line }))
    }
}

impl Form<'_> {
    fn cut(self, pending: Pending<'_>, line: u64) -> Result<usize> {
        let len = pending.bytes.len();
        let end = match self.has_line_ends {
            true => whole_lines(pending),
            false if pending.at_end => len,
            false => len - len % self.width,
        };
        let limit = record_limit(self.reading);
        if end == 0 && len > limit + 1 {
            return Err(self.too_long(line));
        }
        let content = pending.bytes.strip_suffix(&[CTRL_Z]).unwrap_or(pending.bytes);
        let is_whole_file = self.has_line_ends && line == 1 && pending.at_end;
        if is_whole_file
            && (self.width.saturating_mul(2)..=limit).contains(&content.len())
            && memchr2(b'\n', b'\r', content).is_none()
            && !content.trim_ascii().is_empty()
        {
            let cause =
                format!("the file has no line end, but is at least two records of {} bytes long", self.width);
            return Err(self.reading.stop(1, cause).help(UNBROKEN_FIX));
        }
        Ok(end)
    }

    fn too_long(self, line: u64) -> RunError {
        let error = self.reading.record_too_long(line);
        if line > 1 || !self.has_line_ends || error.code.is_some() {
            return error;
        }
        error.help(format!("{UNBROKEN_FIX}; if the record is sound, raise `max_record_bytes` there"))
    }
}

const UNBROKEN_FIX: &str =
    "if nothing separates the records, add `line_separator: none` to the source's `options`";

/// How many of the pending bytes are whole lines. A final CR may be half of a line end.
fn whole_lines(pending: Pending<'_>) -> usize {
    let decided = pending.bytes.strip_suffix(b"\r").unwrap_or(pending.bytes);
    if pending.at_end {
        pending.bytes.len()
    } else {
        memrchr2(b'\n', b'\r', decided).map_or(0, |last| last + 1)
    }
}

/// Where the line at `start` ends, and where the next starts.
fn line_at(bytes: &[u8], start: usize) -> (usize, usize) {
    match memchr2(b'\n', b'\r', &bytes[start..]).map(|at| start + at) {
        Some(end) => (end, end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 }),
        None => (bytes.len(), bytes.len()),
    }
}

fn line_ends(bytes: &[u8]) -> usize {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', bytes).count() + lone_returns.count()
}

/// The lines of one block of a fixed-width file.
pub struct Lines<'a> {
    form: Form<'a>,
    content: Content,
    /// The length of the block, which is more than that of `content` if some of it does not decode.
    len: usize,
    next: usize,
    line: u64,
}

enum Content {
    Utf8(String),
    /// Each field is decoded once it has been cut out.
    Encoded(Vec<u8>),
}

impl<'a> Lines<'a> {
    pub fn new(Cut { form, bytes, first_line }: Cut<'a>) -> Self {
        let len = bytes.len();
        let content = if form.encoding == UTF_8 {
            let valid =
                |(bytes, valid): (Vec<u8>, usize)| String::from_utf8_lossy(&bytes[..valid]).into_owned();
            Content::Utf8(Buffer::validate(bytes).unwrap_or_else(valid))
        } else {
            Content::Encoded(bytes)
        };
        Self { form, content, len, next: 0, line: first_line }
    }

    fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Utf8(text) => text.as_bytes(),
            Content::Encoded(bytes) => bytes,
        }
    }

    /// `None` if the range cuts a character, or does not decode.
    #[inline]
    fn decode(&self, range: Range<usize>) -> Option<Cow<'_, str>> {
        match &self.content {
            Content::Utf8(text) => text.get(range).map(Cow::Borrowed),
            Content::Encoded(bytes) => {
                self.form.encoding.decode_without_bom_handling_and_without_replacement(&bytes[range])
            }
        }
    }

    /// The line, if it has characters of several bytes and its positions may count those.
    #[inline]
    fn counted(&self, line: &Line<Range<usize>>) -> Option<CountedLine<'_>> {
        let is_candidate = self.form.may_count_characters && !self.bytes()[line.place.clone()].is_ascii();
        CountedLine::new(is_candidate.then(|| self.decode(line.place.clone()))??, line.place.len())
    }

    fn next_range(&self) -> Result<(Range<usize>, usize)> {
        let (Form { reading, width, .. }, bytes, start) = (self.form, self.bytes(), self.next);
        let (end, next) =
            if self.form.has_line_ends { line_at(bytes, start) } else { (start + width, start + width) };
        if end > self.len {
            let cause = format!("the last record has {} bytes, but the layout has {width}", self.len - start);
            let help =
                "if records end in line ends, remove `line_separator: none` from the source's `options`";
            return Err(reading.stop(self.line, cause).help(help));
        }
        let runs_into_invalid =
            bytes.len() < self.len && end + usize::from(self.form.has_line_ends) > bytes.len();
        if runs_into_invalid || matches!(&self.content, Content::Utf8(text) if !text.is_char_boundary(end)) {
            return Err(reading.undecodable(self.line));
        }
        if end - start > record_limit(reading) {
            return Err(self.form.too_long(self.line));
        }
        Ok((start..end, next))
    }

    #[cold]
    fn bad_field(&self, line: &Line<Range<usize>>, what: &str, range: &Range<usize>) -> Unreadable {
        let (reading, len) = (self.form.reading, line.place.len());
        let field = format!("{what}, which takes bytes {} to {}", range.start, range.end - 1);
        Unreadable::Stop(match self.decode(line.place.clone()) {
            None => reading.undecodable(line.number),
            Some(_) if len < range.end => {
                reading.stop(line.number, format_args!("the line has {len} bytes, and ends inside {field}"))
            }
            Some(_) => {
                reading.stop(line.number, format_args!("a character is cut by the edge of {field}")).help(
                    "positions count bytes, and a character outside ASCII may take several; check `encoding`",
                )
            }
        })
    }
}

impl LineBlock for Lines<'_> {
    type Place = Range<usize>;

    fn next_line(&mut self) -> Result<Option<Line<Range<usize>>>> {
        while self.next < self.len {
            let ((place, next), number) = (self.next_range()?, self.line);
            (self.next, self.line) = (next, number + 1);
            let starts_visibly =
                self.bytes()[place.clone()].trim_ascii_start().first().is_some_and(u8::is_ascii_graphic);
            let is_blank =
                !starts_visibly && self.decode(place.clone()).is_some_and(|text| text.trim().is_empty());
            if !(is_blank && self.form.skips_blanks) {
                return Ok(Some(Line { number, place }));
            }
        }
        Ok(None)
    }

    fn tag(
        &self,
        line: &Line<Range<usize>>,
        discriminator: Discriminator,
    ) -> Result<Cow<'_, str>, Unreadable> {
        let Discriminator::Bytes { start, end } = discriminator else {
            unreachable!("the discriminator of a fixed-width file is a range of bytes")
        };
        let counted = self.counted(line).zip(self.form.records);
        if let Some(tag) = counted.and_then(|(counted, records)| counted.tag(start..end, records)) {
            return Ok(tag);
        }
        let within = |offset: usize| line.place.start + offset.min(line.place.len());
        self.decode(within(start)..within(end))
            .ok_or_else(|| self.bad_field(line, "the discriminator", &(start..end)))
    }

    fn fields<'s>(
        &'s self,
        line: &Line<Range<usize>>,
        columns: &[SourceColumn],
        fields: &mut Vec<Cow<'s, str>>,
    ) -> Result<(), Unreadable> {
        let (start, len) = (line.place.start, line.place.len());
        let counted = self.counted(line).filter(|counted| counted.len() == width(columns));
        for column in columns {
            let range = column.bytes.as_ref().expect("every column of a fixed-width layout has its bytes");
            let field = match range {
                _ if let Some(counted) = &counted => Some(counted.get(range.clone())),
                _ if range.start >= len => Some("".into()),
                // A line that has its line end was trimmed, and not cut off.
                _ if range.end > len && column.may_end_line && line.place.end < self.len => {
                    self.decode(start + range.start..line.place.end)
                }
                _ if range.end > len => None,
                _ => self.decode(start + range.start..start + range.end),
            };
            fields.push(
                field.ok_or_else(|| self.bad_field(line, &format!("the column `{}`", column.name), range))?,
            );
        }
        Ok(())
    }

    fn text(&self) -> &str {
        if let Content::Utf8(text) = &self.content { text } else { "" }
    }

    fn into_text(self) -> String {
        if let Content::Utf8(text) = self.content { text } else { String::new() }
    }
}
