//! The envelopes of an HL7 file: its messages, in at most one batch.

use clinker_plan::message::{HeaderFrom, Standard};

use super::pen::Pen;
use super::rows::Record;
use super::{Composed, Composer, Echoed, Field, Refusal, header_fields, own_header};
use crate::documents::Section;
use crate::error::excerpt;
use crate::formats::message::Syntax;

const USUAL_CHARACTERS: &str = r"^~\&";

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
    fn open(&mut self, syntax: Syntax, characters: &str, pen: &mut Pen) -> Composed {
        self.wrapper = Some(syntax);
        let section = self.section.as_ref();
        if let Some(from) = self.file_header
            && let Some(mut fields) = header_fields(from, section, Standard::Hl7)?
        {
            if own_header(from, section, Standard::Hl7).is_some_and(|header| !header.syntax.reads_as(&syntax))
            {
                fields[0] = characters.into();
            }
            wrapper_header("FHS", &fields, syntax.element, characters, pen)?;
            self.has_file_header = true;
        }
        let Some(batch) = self.batch_header else { return Ok(()) };
        wrapper_header(
            "BHS",
            &batch.iter().map(Field::from).collect::<Vec<_>>(),
            syntax.element,
            characters,
            pen,
        )
    }
}

fn declared(tag: &str, separator: char, characters: &str, pen: &Pen) -> Composed<Syntax> {
    Syntax::declared(separator, characters, pen.syntax().charset).ok_or_else(|| {
        let cause = format!("`{}` are not four or five distinct encoding characters", excerpt(characters));
        Refusal::of_column("f01", tag, cause, format!("leave it empty, or write `{USUAL_CHARACTERS}`"))
    })
}

/// Begins a header segment, which sets the delimiters.
fn declare(tag: &str, syntax: Syntax, characters: &str, pen: &mut Pen) -> Composed {
    pen.adopt(syntax);
    pen.tag(tag)?;
    pen.separator().and_then(|()| pen.verbatim(characters)).map_err(|unfit| pen.refusal_at(unfit, tag, 1))
}

fn wrapper_header(
    tag: &str,
    fields: &[Field<'_>],
    separator: char,
    otherwise: &str,
    pen: &mut Pen,
) -> Composed {
    let characters =
        fields.first().map(|field| &*field.text).filter(|text| !text.is_empty()).unwrap_or(otherwise);
    declare(tag, declared(tag, separator, characters, pen)?, characters, pen)?;
    fields.iter().zip(1..).skip(1).try_for_each(|(field, position)| pen.element(field, tag, position))?;
    pen.end(tag)
}

impl Composer for Hl7<'_> {
    fn begin_document(&mut self, echoed: &Echoed, _: &mut Pen) -> Composed {
        if self.wrapper.is_none() {
            self.section.clone_from(&echoed[0]);
        }
        Ok(())
    }

    fn record(&mut self, record: Record<'_>, pen: &mut Pen) -> Composed {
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
            let syntax = declared(tag, separator, characters, pen)?;
            if self.wrapper.is_none() {
                self.open(syntax, characters, pen)?;
                pen.adopt(syntax);
            }
            if is_header {
                self.messages += 1;
                declare(tag, syntax, characters, pen)?;
            }
        }
        if !is_header {
            pen.tag(tag)?;
        }
        record.write_elements(1 + usize::from(is_header), record.last_position(), tag, pen)?;
        pen.end(tag)
    }

    fn finish(&mut self, pen: &mut Pen) -> Composed {
        let Some(syntax) = self.wrapper else { return Ok(()) };
        pen.adopt(syntax);
        if self.batch_header.is_some() {
            pen.trailer("BTS", self.messages, &[])?;
        }
        if self.has_file_header {
            pen.trailer("FTS", self.batch_header.is_some().into(), &[])?;
        }
        Ok(())
    }
}
