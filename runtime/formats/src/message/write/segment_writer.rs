//! Writes segments: no value that goes through here can break out of its place.

use clinker_plan::message::Standard;
use clinker_semantics::text::excerpt;

use super::{EnvelopeResult, Field, Refusal};
use crate::document::Syntax;
use crate::document::syntax::{Piece, lead_byte};

/// Besides its delimiters, these end an HL7 segment.
const HL7_ENDS: [(char, &str); 3] = [('\r', "X0D"), ('\n', "X0A"), ('\x1c', "X1C")];

/// Appends segments to a buffer, and escapes their values.
pub struct SegmentWriter {
    pub out: Vec<u8>,
    syntax: Syntax,
    newline: bool,
    /// The bytes at which a text needs a closer look.
    is_special: [bool; 256],
}

/// A character that cannot be written, and why.
pub enum UnwritableChar {
    Delimiter(char),
    NotInCharset(char),
}

type WriteResult = Result<(), UnwritableChar>;

impl SegmentWriter {
    pub fn new(syntax: Syntax, newline: bool) -> Self {
        Self { out: Vec::new(), syntax, newline, is_special: specials(&syntax) }
    }

    pub fn syntax(&self) -> &Syntax {
        &self.syntax
    }

    /// Writes the later segments with these delimiters.
    pub fn adopt(&mut self, syntax: Syntax) {
        if syntax != self.syntax {
            (self.syntax, self.is_special) = (syntax, specials(&syntax));
        }
    }

    /// Begins a segment.
    #[inline]
    pub fn tag(&mut self, tag: &str) -> EnvelopeResult {
        if !tag.is_empty() && tag.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            self.out.extend_from_slice(tag.as_bytes());
            return Ok(());
        }
        let Syntax { standard, element, terminator, escape, .. } = self.syntax;
        let is_unfit =
            |mark: char| mark.is_control() || [Some(element), Some(terminator), escape].contains(&Some(mark));
        let help = "give each record the tag of its segment in `seg_id`";
        if tag.is_empty() {
            return Err(Refusal::new("`seg_id`", "it is empty", help));
        }
        if tag.starts_with(' ') || tag.contains(is_unfit) || standard == Standard::Hl7 {
            return Err(Refusal::of_column("seg_id", tag, "it would not read back as a tag", help));
        }
        self.verbatim(tag).map_err(|unwritable| self.refusal(unwritable, "seg_id", tag))
    }

    /// Writes the element at `position` of a segment, and the separator before it.
    #[inline]
    pub fn element(&mut self, field: &Field<'_>, tag: &str, position: usize) -> EnvelopeResult {
        let spelt = self.separator().and_then(|()| self.value(field, false));
        spelt.map_err(|unwritable| self.refusal_at(unwritable, tag, position))
    }

    /// Writes an element, and returns its bytes for a trailer to echo.
    pub fn reference(&mut self, field: &Field<'_>, tag: &str, position: usize) -> EnvelopeResult<Vec<u8>> {
        let start = self.out.len();
        self.element(field, tag, position)?;
        Ok(self.out[start..].to_vec())
    }

    /// Writes a whole header. Returns the bytes of the element at `echoed`, from 0.
    pub fn header(
        &mut self,
        tag: &str,
        fields: &[Field<'_>],
        echoed: Option<usize>,
    ) -> EnvelopeResult<Vec<u8>> {
        self.tag(tag)?;
        let mut echo = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            match echoed == Some(index) && !field.text.is_empty() {
                true => echo = self.reference(field, tag, index + 1)?,
                false => self.element(field, tag, index + 1)?,
            }
        }
        self.end(tag).map(|()| echo)
    }

    pub fn trailer(&mut self, tag: &str, count: u64, echo: &[u8]) -> EnvelopeResult {
        self.tag(tag)?;
        self.element(&itoa::Buffer::new().format(count).into(), tag, 1)?;
        self.out.extend_from_slice(echo);
        self.end(tag)
    }

    /// Ends a segment. A reader drops line breaks before a terminator, so an empty element protects them.
    #[inline]
    pub fn end(&mut self, tag: &str) -> EnvelopeResult {
        if matches!(self.out.last(), Some(b'\r' | b'\n')) {
            self.element(&Field::default(), tag, 1)?;
        }
        self.terminate(tag)
    }

    #[inline]
    pub fn terminate(&mut self, tag: &str) -> EnvelopeResult {
        let terminator = self.syntax.terminator;
        self.character(terminator).map_err(|unwritable| self.refusal(unwritable, "the terminator", tag))?;
        if self.newline && terminator != '\n' {
            self.out.push(b'\n');
        }
        Ok(())
    }

    #[inline]
    pub fn separator(&mut self) -> WriteResult {
        self.character(self.syntax.element)
    }

    /// In a leaf, the separators within an element are data too.
    #[inline]
    pub fn value(&mut self, field: &Field<'_>, is_leaf: bool) -> WriteResult {
        match field.as_read {
            Some((raw, source)) => self.as_understood(raw, source),
            None if !is_leaf && !field.text.bytes().any(|byte| self.is_special[usize::from(byte)]) => {
                self.out.extend_from_slice(field.text.as_bytes());
                Ok(())
            }
            None => field.text.chars().try_for_each(|character| {
                match self.syntax.separators.contains(&Some(character)) {
                    true if !is_leaf => self.character(character),
                    _ => self.data(character),
                }
            }),
        }
    }

    /// Writes `raw`, which was read under `source`, so that it means the same here.
    fn as_understood(&mut self, raw: &str, source: &Syntax) -> WriteResult {
        let mut spelt = Ok(());
        source.pieces(raw, |piece| {
            if spelt.is_ok() {
                spelt = self.piece(piece, source);
            }
        });
        spelt
    }

    fn piece(&mut self, piece: Piece<'_>, source: &Syntax) -> WriteResult {
        let (is_alike, own) = (self.syntax.reads_as(source), self.syntax);
        let is_safe = |text: &str| {
            !text.contains(HL7_ENDS.map(|(end, _)| end))
                && (is_alike
                    || text
                        .chars()
                        .all(|mark| [source, &own].iter().all(|syntax| syntax.escape_name(mark).is_none())))
        };
        match piece {
            Piece::Data(character) => self.data(character),
            Piece::Separator(axis, character) => match own.separators[axis] {
                Some(separator) => self.character(separator),
                None => self.data(character),
            },
            Piece::Sequence(text) => match text.trim_matches(|mark| Some(mark) == source.escape) {
                name if is_safe(name) => self.sequence(name),
                _ => text.chars().try_for_each(|character| self.data(character)),
            },
            Piece::Lone(character, rest) if is_alike && is_safe(rest) => self.character(character),
            Piece::Lone(character, _) => self.data(character),
        }
    }

    /// Writes a character that stands for itself.
    fn data(&mut self, character: char) -> WriteResult {
        let Syntax { standard, element, separators, escape, terminator, .. } = self.syntax;
        if standard == Standard::Hl7 {
            let end = || HL7_ENDS.iter().find(|(end, _)| *end == character).map(|(_, name)| *name);
            if let Some(name) = self.syntax.escape_name(character).or_else(end) {
                return self.sequence(name);
            }
        } else if [Some(element), Some(terminator), escape]
            .iter()
            .chain(&separators)
            .any(|&mark| mark == Some(character))
        {
            self.character(escape.ok_or(UnwritableChar::Delimiter(character))?)?;
        }
        self.character(character)
    }

    fn sequence(&mut self, name: &str) -> WriteResult {
        let escape = self.syntax.escape.expect("HL7 has an escape character");
        self.character(escape)?;
        self.verbatim(name)?;
        self.character(escape)
    }

    #[inline]
    pub fn character(&mut self, character: char) -> WriteResult {
        if character.is_ascii() {
            self.out.push(character as u8);
            return Ok(());
        }
        self.verbatim(character.encode_utf8(&mut [0; 4]))
    }

    /// Writes text that its caller has found safe.
    #[inline]
    pub fn verbatim(&mut self, text: &str) -> WriteResult {
        let start = self.out.len();
        self.out.extend_from_slice(text.as_bytes());
        self.syntax.charset.encode_tail(&mut self.out, start).map_err(UnwritableChar::NotInCharset)
    }

    #[cold]
    pub fn refusal_at(&self, unwritable: UnwritableChar, tag: &str, position: usize) -> Box<Refusal> {
        self.refusal(unwritable, &self.syntax.standard.position_name(position), tag)
    }

    #[cold]
    pub fn refusal(&self, unwritable: UnwritableChar, column: &str, tag: &str) -> Box<Refusal> {
        let shown = |character: char| excerpt(&character.to_string());
        let (cause, help) = match unwritable {
            UnwritableChar::Delimiter(character) => (
                format!("it holds the delimiter `{}`, and there is no way to escape one", shown(character)),
                "replace the character in a transform",
            ),
            UnwritableChar::NotInCharset(character) => (
                format!("it holds `{}`, which the encoding {} lacks", shown(character), self.syntax.charset),
                "set `encoding: utf-8` in the sink's `options`, or replace the character in a transform",
            ),
        };
        Refusal::of_column(column, tag, cause, help)
    }
}

fn specials(syntax: &Syntax) -> [bool; 256] {
    let checks_charset = syntax.charset != crate::document::Charset::Utf8;
    let mut is_special = std::array::from_fn(|byte| checks_charset && byte >= 0x80);
    let ends = HL7_ENDS.iter().map(|(end, _)| *end).filter(|_| syntax.standard == Standard::Hl7);
    for mark in ends.chain([syntax.element, syntax.terminator]).chain(syntax.escape) {
        is_special[usize::from(lead_byte(mark))] = true;
    }
    is_special
}
