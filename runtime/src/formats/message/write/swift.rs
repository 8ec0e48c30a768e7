//! The blocks of a SWIFT file: a message for each document.

use clinker_plan::message::{HeaderFrom, LEVELS, Standard, has_balanced_braces};

use super::pen::Pen;
use super::rows::Record;
use super::{Composed, Composer, Echoed, Refusal, header_fields};
use crate::error::excerpt;
use crate::formats::message::field_tag;

pub struct Swift<'p> {
    blocks: &'p [Option<HeaderFrom>; LEVELS],
    /// Block 5 of the open message, as it will be written.
    trailer: Option<Vec<u8>>,
}

impl<'p> Swift<'p> {
    pub fn new(blocks: &'p [Option<HeaderFrom>; LEVELS]) -> Self {
        Self { blocks, trailer: None }
    }

    fn block(&self, level: usize, echoed: &Echoed, pen: &mut Pen) -> Composed {
        let Some(from) = &self.blocks[level] else { return Ok(()) };
        let fields = header_fields(from, echoed[level].as_ref(), Standard::Swift)?.unwrap_or_default();
        let (Some(body), id) = (fields.first(), Standard::Swift.headers()[level]) else { return Ok(()) };
        if !has_balanced_braces(&body.text) {
            let cause = format!("the braces of `{}` do not match", excerpt(&body.text));
            return Err(Refusal::new(format!("block {id}"), cause, "a block ends at its matching brace"));
        }
        let spelt = ["{", id, ":", &body.text, "}"].iter().try_for_each(|text| pen.verbatim(text));
        spelt.map_err(|unfit| pen.refusal(unfit, "body", id))
    }
}

impl Composer for Swift<'_> {
    fn begin_document(&mut self, echoed: &Echoed, pen: &mut Pen) -> Composed {
        if self.trailer.is_some() {
            self.finish(pen)?;
            pen.out.extend_from_slice(b"\r\n");
        }
        (0..LEVELS - 1).try_for_each(|level| self.block(level, echoed, pen))?;
        pen.out.extend_from_slice(b"{4:\r\n");
        let start = pen.out.len();
        self.block(LEVELS - 1, echoed, pen)?;
        self.trailer = Some(pen.out.split_off(start));
        Ok(())
    }

    fn record(&mut self, record: Record<'_>, pen: &mut Pen) -> Composed {
        let [block, tag, mut value] = [0, 1, 2].map(|index| record.leading(index));
        if !matches!(block, "" | "4") {
            let help = "write headers with the sink's options, such as `basic_header`";
            return Err(Refusal::of_column("block", tag, format!("it is `{}`, not 4", excerpt(block)), help));
        }
        if !(1..=5).contains(&tag.len()) || !tag.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let cause = format!("`{}` is not one to five letters or digits", excerpt(tag));
            return Err(Refusal::new("`tag`", cause, "give each record the tag of its field, such as `32A`"));
        }
        pen.out.push(b':');
        pen.out.extend_from_slice(tag.as_bytes());
        pen.out.push(b':');
        loop {
            let end = memchr::memchr2(b'\r', b'\n', value.as_bytes());
            let (line, rest) = value.split_at(end.unwrap_or(value.len()));
            pen.verbatim(line).map_err(|unfit| pen.refusal(unfit, "value", tag))?;
            pen.out.extend_from_slice(b"\r\n");
            let Some(next) = rest.strip_prefix("\r\n").or_else(|| rest.get(1..)) else { return Ok(()) };
            if next.starts_with("-}") || field_tag(next.as_bytes()).is_some() {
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

    fn finish(&mut self, pen: &mut Pen) -> Composed {
        if let Some(trailer) = self.trailer.take() {
            pen.out.extend_from_slice(b"-}");
            pen.out.extend_from_slice(&trailer);
        }
        Ok(())
    }
}
