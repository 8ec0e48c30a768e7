//! The blocks of a SWIFT file: a message for each document.

use clinker_plan::message::{HeaderFrom, LEVELS, Standard, has_balanced_braces};
use clinker_semantics::text::excerpt;

use super::rows::Record;
use super::segment_writer::SegmentWriter;
use super::{Echoed, EnvelopeResult, EnvelopeWriter, Refusal, header_fields};
use crate::document::{is_statement, next_field_tag};

/// Writes the blocks of a SWIFT file.
pub struct Swift<'p> {
    blocks: &'p [Option<HeaderFrom>; LEVELS],
    /// Block 5 of the open message, as it will be written.
    trailer: Option<Vec<u8>>,
    is_statement: bool,
}

impl<'p> Swift<'p> {
    pub fn new(blocks: &'p [Option<HeaderFrom>; LEVELS]) -> Self {
        Self { blocks, trailer: None, is_statement: true }
    }

    fn block(&mut self, level: usize, echoed: &Echoed, writer: &mut SegmentWriter) -> EnvelopeResult {
        let Some(from) = &self.blocks[level] else { return Ok(()) };
        let fields = header_fields(from, echoed[level].as_ref(), Standard::Swift)?.unwrap_or_default();
        let (Some(body), id) = (fields.first(), Standard::Swift.headers()[level]) else { return Ok(()) };
        if !has_balanced_braces(&body.text) {
            let cause = format!("the braces of `{}` do not match", excerpt(&body.text));
            return Err(Refusal::new(format!("block {id}"), cause, "a block ends at its matching brace"));
        }
        if id == "2" {
            self.is_statement = is_statement(Some(&body.text));
        }
        let spelt = ["{", id, ":", &body.text, "}"].iter().try_for_each(|text| writer.verbatim(text));
        spelt.map_err(|unwritable| writer.refusal(unwritable, "body", id))
    }
}

impl EnvelopeWriter for Swift<'_> {
    fn begin_document(&mut self, echoed: &Echoed, writer: &mut SegmentWriter) -> EnvelopeResult {
        if self.trailer.is_some() {
            self.finish(writer)?;
            writer.out.extend_from_slice(b"\r\n");
        }
        self.is_statement = is_statement(None);
        (0..LEVELS - 1).try_for_each(|level| self.block(level, echoed, writer))?;
        writer.out.extend_from_slice(b"{4:\r\n");
        let start = writer.out.len();
        self.block(LEVELS - 1, echoed, writer)?;
        self.trailer = Some(writer.out.split_off(start));
        Ok(())
    }

    fn record(&mut self, record: Record<'_>, writer: &mut SegmentWriter) -> EnvelopeResult {
        let [block, tag, mut value] = [0, 1, 2].map(|index| record.leading(index));
        if !matches!(block, "" | "4") {
            let help = "write headers with the sink's options, such as `basic_header`";
            return Err(Refusal::of_column("block", tag, format!("it is `{}`, not 4", excerpt(block)), help));
        }
        if !(1..=5).contains(&tag.len()) || !tag.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let cause = format!("`{}` is not one to five letters or digits", excerpt(tag));
            return Err(Refusal::new("`tag`", cause, "give each record the tag of its field, such as `32A`"));
        }
        writer.out.push(b':');
        writer.out.extend_from_slice(tag.as_bytes());
        writer.out.push(b':');
        loop {
            let end = memchr::memchr2(b'\r', b'\n', value.as_bytes());
            let (line, rest) = value.split_at(end.unwrap_or(value.len()));
            writer.verbatim(line).map_err(|unwritable| writer.refusal(unwritable, "value", tag))?;
            writer.out.extend_from_slice(b"\r\n");
            let Some(next) = rest.strip_prefix("\r\n").or_else(|| rest.get(1..)) else { return Ok(()) };
            if next.starts_with("-}")
                || next_field_tag(next.as_bytes(), self.is_statement && tag == "86").is_some()
            {
                let cause = format!(
                    "the line `{}` would end the field",
                    excerpt(next.lines().next().unwrap_or(next))
                );
                return Err(Refusal::of_column(
                    "value",
                    tag,
                    cause,
                    "begin the line with a space, in a transform",
                ));
            }
            value = next;
        }
    }

    fn finish(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        if let Some(trailer) = self.trailer.take() {
            writer.out.extend_from_slice(b"-}");
            writer.out.extend_from_slice(&trailer);
        }
        Ok(())
    }
}
