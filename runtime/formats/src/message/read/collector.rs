//! Gathers the segments that are records, as UTF-8, with what their envelopes say about them.

use std::mem;

use clinker_columns::batch::{Buffer, TextRange};
use clinker_columns::error::Result;
use clinker_plan::document::{Extract, Section};
use clinker_plan::message::{LEVELS, MessageReading};

use crate::document::{Charset, Header, Mark, Syntax};
use crate::reader::Reading;

/// The records of one block.
#[derive(Default)]
pub struct Segments {
    /// Still to be validated.
    pub text: Vec<u8>,
    pub rows: Vec<Row>,
    pub messages: Vec<Message>,
    pub marks: Vec<Mark>,
}

/// One segment that is a record.
#[derive(Clone, Copy)]
pub struct Row {
    pub text: TextRange,
    /// A place in `messages`.
    pub message: u32,
    pub position: u64,
}

/// What the records of a message share.
#[derive(Clone, Copy)]
pub struct Message {
    pub syntax: Syntax,
    pub reference: TextRange,
    pub kind: TextRange,
}

/// Gathers segments into blocks of records.
pub struct SegmentCollector<'a> {
    reading: Reading<'a>,
    options: &'a MessageReading,
    segments: Segments,
    syntax: Syntax,
    reference: String,
    kind: String,
    /// Whether the three above are the last of `segments.messages`.
    is_listed: bool,
    /// The headers that the next record is the first to have.
    entered: [Option<Option<Header>>; LEVELS],
}

impl<'a> SegmentCollector<'a> {
    pub fn new(reading: Reading<'a>, options: &'a MessageReading) -> Self {
        let mut collector = Self {
            reading,
            options,
            segments: Segments::default(),
            syntax: Syntax::usual(options.standard, Charset::Utf8),
            reference: String::new(),
            kind: String::new(),
            is_listed: false,
            entered: Default::default(),
        };
        (0..options.standard.headers().len()).for_each(|level| collector.leave(level));
        collector
    }

    pub fn is_full(&self, most_rows: usize) -> bool {
        self.segments.rows.len() >= most_rows || self.segments.text.len() >= self.reading.block_bytes
    }

    pub fn take(&mut self) -> Segments {
        self.is_listed = false;
        mem::take(&mut self.segments)
    }

    /// The records from here on are under `header`, which stands at `position`.
    pub fn enter(&mut self, level: usize, mut header: Header, position: u64) -> Result<()> {
        for section in self.sections(level).filter(|section| section.fields.is_some()) {
            header.fields(section).map_err(|cause| self.reading.stop(position, cause))?;
        }
        if !self.keeps_text(level) {
            header.text.clear();
        }
        self.note(level, Some(header));
        Ok(())
    }

    /// The records from here on have no header at `level`.
    pub fn leave(&mut self, level: usize) {
        self.note(level, None);
    }

    /// The next record starts a message that has no header among the levels.
    pub fn begin_message(&mut self) {
        if self.reading.source.documents.marks_messages {
            (self.entered[self.options.standard.message_level()], self.is_listed) = (Some(None), false);
        }
    }

    fn note(&mut self, level: usize, header: Option<Header>) {
        let standard = self.options.standard;
        if level == standard.document_level() || level == standard.unit_level() || self.keeps_text(level) {
            self.entered[level] = Some(header);
            self.is_listed = false;
        }
    }

    fn sections(&self, level: usize) -> impl Iterator<Item = &'a Section> + use<'a> {
        self.reading.source.documents.used().filter(move |section| section.extract == Extract::Header(level))
    }

    fn keeps_text(&self, level: usize) -> bool {
        let is_group = matches!(self.options.standard.headers()[level], "UNG" | "GS");
        (is_group && self.options.copied) || self.sections(level).next().is_some()
    }

    /// Sets the delimiters, and the second and third column, of the records from here on.
    pub fn describe(&mut self, syntax: Syntax, reference: &str, kind: &str) {
        (self.syntax, self.is_listed) = (syntax, false);
        reference.clone_into(&mut self.reference);
        kind.clone_into(&mut self.kind);
    }

    #[inline]
    pub fn push(&mut self, segment: &[u8], position: u64) {
        if !self.is_listed {
            self.list();
        }
        let Segments { text, rows, messages, .. } = &mut self.segments;
        let start = text.len();
        self.syntax.charset.decode_into(segment, text);
        rows.push(Row {
            text: TextRange::new(start, text.len()),
            message: messages.len() as u32 - 1,
            position,
        });
        // So that half a character cannot join with the next segment.
        text.push(b'\n');
    }

    fn list(&mut self) {
        let Segments { text, rows, messages, marks } = &mut self.segments;
        if text.is_empty() {
            text.reserve(self.reading.block_bytes + self.reading.block_bytes / 16 + Buffer::PADDING);
        }
        let [reference, kind] = [&self.reference, &self.kind].map(|value| {
            text.extend_from_slice(value.as_bytes());
            TextRange::new(text.len() - value.len(), text.len())
        });
        messages.push(Message { syntax: self.syntax, reference, kind });
        for (level, entered) in self.entered.iter_mut().enumerate() {
            marks.extend(entered.take().map(|header| Mark { level, record: rows.len(), header }));
        }
        self.is_listed = true;
    }
}
