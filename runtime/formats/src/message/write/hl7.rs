//! The envelopes of an HL7 file: its messages, in at most one batch.

use clinker_plan::message::{HeaderFrom, Standard};
use clinker_semantics::text::excerpt;

use super::rows::Record;
use super::segment_writer::SegmentWriter;
use super::{Echoed, EnvelopeResult, EnvelopeWriter, Field, Refusal, header_fields, own_header};
use crate::document::{Section, Syntax};

const USUAL_CHARACTERS: &str = r"^~\&";

/// Writes the envelopes of an HL7 file.
pub struct Hl7<'p> {
    file_header: Option<&'p HeaderFrom>,
    batch_header: Option<&'p [String]>,
    /// The section that `FHS` echoes.
    section: Option<Section>,
    /// The delimiters of the first message, once it has come.
    wrapper: Option<Syntax>,
    has_file_header: bool,
    messages: u64,
}

impl<'p> Hl7<'p> {
    pub fn new(file_header: Option<&'p HeaderFrom>, batch_header: Option<&'p [String]>) -> Self {
        let (section, wrapper) = (None, None);
        Self { file_header, batch_header, section, wrapper, has_file_header: false, messages: 0 }
    }

    /// Writes `FHS` and `BHS`. The first message has `syntax`, which its `characters` declare.
    fn open(&mut self, syntax: Syntax, characters: &str, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.wrapper = Some(syntax);
        let section = self.section.as_ref();
        if let Some(from) = self.file_header
            && let Some(mut fields) = header_fields(from, section, Standard::Hl7)?
        {
            if own_header(from, section, Standard::Hl7).is_some_and(|header| !header.syntax.reads_as(&syntax))
            {
                fields[0] = characters.into();
            }
            wrapper_header("FHS", &fields, syntax.element, characters, writer)?;
            self.has_file_header = true;
        }
        let Some(batch) = self.batch_header else { return Ok(()) };
        wrapper_header(
            "BHS",
            &batch.iter().map(Field::from).collect::<Vec<_>>(),
            syntax.element,
            characters,
            writer,
        )
    }
}

fn declared(tag: &str, separator: char, characters: &str, writer: &SegmentWriter) -> EnvelopeResult<Syntax> {
    Syntax::declared(separator, characters, writer.syntax().charset).ok_or_else(|| {
        let cause = format!("`{}` are not four or five distinct encoding characters", excerpt(characters));
        Refusal::of_column("f01", tag, cause, format!("leave it empty, or write `{USUAL_CHARACTERS}`"))
    })
}

/// Begins a header segment, which sets the delimiters.
fn declare(tag: &str, syntax: Syntax, characters: &str, writer: &mut SegmentWriter) -> EnvelopeResult {
    writer.adopt(syntax);
    writer.tag(tag)?;
    writer
        .separator()
        .and_then(|()| writer.verbatim(characters))
        .map_err(|unwritable| writer.refusal_at(unwritable, tag, 1))
}

fn wrapper_header(
    tag: &str,
    fields: &[Field<'_>],
    separator: char,
    otherwise: &str,
    writer: &mut SegmentWriter,
) -> EnvelopeResult {
    let characters =
        fields.first().map(|field| &*field.text).filter(|text| !text.is_empty()).unwrap_or(otherwise);
    declare(tag, declared(tag, separator, characters, writer)?, characters, writer)?;
    fields.iter().zip(1..).skip(1).try_for_each(|(field, position)| writer.element(field, tag, position))?;
    writer.end(tag)
}

impl EnvelopeWriter for Hl7<'_> {
    fn begin_document(&mut self, echoed: &Echoed, _: &mut SegmentWriter) -> EnvelopeResult {
        if self.wrapper.is_none() {
            self.section.clone_from(&echoed[0]);
        }
        Ok(())
    }

    fn record(&mut self, record: Record<'_>, writer: &mut SegmentWriter) -> EnvelopeResult {
        let tag = record.leading(0);
        if matches!(tag, "FHS" | "FTS" | "BHS" | "BTS") {
            return Ok(());
        }
        let is_header = tag == "MSH";
        // Segments whose own `MSH` was dropped go on under the last one written.
        if is_header || self.wrapper.is_none() {
            let given = if is_header { record.text(1) } else { "" };
            let characters = if given.is_empty() { USUAL_CHARACTERS } else { given };
            let separator = record.provenance.syntax.map_or('|', |syntax| syntax.element);
            let syntax = declared(tag, separator, characters, writer)?;
            if self.wrapper.is_none() {
                self.open(syntax, characters, writer)?;
                writer.adopt(syntax);
            }
            if is_header {
                self.messages += 1;
                declare(tag, syntax, characters, writer)?;
            }
        }
        if !is_header {
            writer.tag(tag)?;
        }
        record.write_elements(1 + usize::from(is_header), record.last_position(), tag, writer)?;
        writer.end(tag)
    }

    fn finish(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        let Some(syntax) = self.wrapper else { return Ok(()) };
        writer.adopt(syntax);
        if self.batch_header.is_some() {
            writer.trailer("BTS", self.messages, &[])?;
        }
        if self.has_file_header {
            writer.trailer("FTS", self.batch_header.is_some().into(), &[])?;
        }
        Ok(())
    }
}
