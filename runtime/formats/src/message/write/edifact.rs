//! The envelopes of an EDIFACT file: an interchange for each document.

use clinker_columns::batch::FileId;
use clinker_plan::message::{Encoding, HeaderFrom, Standard};

use super::rows::Record;
use super::segment_writer::{SegmentWriter, UnwritableChar};
use super::{
    Echoed, EnvelopeResult, EnvelopeWriter, Field, Group, Open, Refusal, fields_as_read, interchange_fields,
    own_header,
};
use crate::document::{Charset, Section, Syntax, control_references};

/// Writes the envelopes of an EDIFACT file.
pub struct Edifact<'p> {
    header: &'p HeaderFrom,
    message_type: Option<&'p str>,
    write_una: bool,
    encoding: Option<Encoding>,
    /// The section that the present document's `UNB` echoes. It is written with the first message.
    section: Option<Section>,
    interchanges: u64,
    interchange: Option<Interchange>,
    group: Option<((FileId, u64), Open)>,
    message: Option<Open>,
}

struct Interchange {
    echo: Vec<u8>,
    /// Whether its `UNB` is a source's, whose groups it keeps.
    is_adopted: bool,
    groups: u64,
    messages: u64,
}

impl<'p> Edifact<'p> {
    pub fn new(
        header: &'p HeaderFrom,
        message_type: Option<&'p str>,
        write_una: bool,
        encoding: Option<Encoding>,
    ) -> Self {
        let (section, interchange, group, message) = (None, None, None, None);
        Self {
            header,
            message_type,
            write_una,
            encoding,
            section,
            interchanges: 0,
            interchange,
            group,
            message,
        }
    }

    fn open_interchange(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult<Interchange> {
        self.interchanges += 1;
        let fields =
            interchange_fields(self.header, self.section.as_ref(), Standard::Edifact, self.interchanges)?;
        let usual = Syntax::usual(Standard::Edifact, Charset::Utf8);
        let adopted =
            own_header(self.header, self.section.as_ref(), Standard::Edifact).map(|header| header.syntax);
        let syntax = adopted.unwrap_or(usual);
        let identifier =
            fields[0].text.split(|mark| Some(mark) == syntax.separators[1]).next().unwrap_or_default();
        writer.adopt(Syntax {
            charset: Charset::of_interchange(identifier.as_bytes(), self.encoding),
            ..syntax
        });
        let but_repetition =
            |syntax: Syntax| Syntax { separators: [None, syntax.separators[1], None], ..syntax }.advice();
        if self.write_una || but_repetition(syntax) != but_repetition(usual) {
            write_advice(writer)?;
        }
        let echo = writer.header("UNB", &fields, control_references(&fields).next())?;
        Ok(Interchange { echo, is_adopted: adopted.is_some(), groups: 0, messages: 0 })
    }

    /// Writes `UNH`, after whatever must close and open before it.
    fn open_message(
        &mut self,
        record: Record<'_>,
        is_header: bool,
        writer: &mut SegmentWriter,
    ) -> EnvelopeResult {
        self.close_message(writer)?;
        let mut interchange = self.interchange.take().map_or_else(|| self.open_interchange(writer), Ok)?;
        let group = record.provenance.group.as_ref().filter(|_| interchange.is_adopted);
        if interchange.messages > 0 && group.is_some() != self.group.is_some() {
            let cause = "one interchange would hold messages both inside and outside groups";
            return Err(Refusal::new(
                "`UNG`",
                cause,
                "give the sink a literal `interchange`, which has no groups",
            ));
        }
        if let Some(Group { id, header }) = group.filter(|_| self.leaves_group(record)) {
            self.close_group(writer)?;
            let echo = writer.header("UNG", &fields_as_read(header), Some(4))?;
            self.group = Some((*id, Open { reference: String::new(), echo, count: 0 }));
            interchange.groups += 1;
        }
        interchange.messages += 1;
        self.group.iter_mut().for_each(|(_, group)| group.count += 1);

        let field = |text, position| {
            if is_header { record.field_like(text, position, writer) } else { Field::from(text) }
        };
        let reference = match record.leading(1) {
            "" => interchange.messages.to_string().into(),
            given => field(given, 1),
        };
        let kind = match (record.leading(2), self.message_type) {
            ("", Some(default)) => default.into(),
            ("", None) => {
                let help = "set `message_type` in the sink's `options`, or keep the `UNH` records";
                return Err(Refusal::of_column(
                    "msg_type",
                    "UNH",
                    "the record that opens the message has none",
                    help,
                ));
            }
            (given, _) => field(given, 2),
        };
        writer.tag("UNH")?;
        let echo = writer.reference(&reference, "UNH", 1)?;
        writer.element(&kind, "UNH", 2)?;
        if is_header {
            record.write_elements(3, record.last_position(), "UNH", writer)?;
        }
        self.message = Some(Open { reference: reference.text.into_owned(), echo, count: 1 });
        self.interchange = Some(interchange);
        writer.end("UNH")
    }

    #[inline]
    fn leaves_group(&self, record: Record<'_>) -> bool {
        let is_adopted = self.interchange.as_ref().is_none_or(|interchange| interchange.is_adopted);
        is_adopted
            && record.provenance.group.as_ref().map(|group| group.id)
                != self.group.as_ref().map(|(id, _)| *id)
    }

    fn close_message(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.message.take().map_or(Ok(()), |message| writer.trailer("UNT", message.count + 1, &message.echo))
    }

    fn close_group(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.group.take().map_or(Ok(()), |(_, group)| writer.trailer("UNE", group.count, &group.echo))
    }
}

/// Writes `UNA`, whose six characters are a byte each.
fn write_advice(writer: &mut SegmentWriter) -> EnvelopeResult {
    let (syntax, six) = (*writer.syntax(), writer.syntax().advice());
    let byte = |&mark: &char| {
        syntax
            .charset
            .byte(mark)
            .ok_or_else(|| writer.refusal(UnwritableChar::NotInCharset(mark), "a delimiter", "UNA"))
    };
    let bytes = six.iter().map(byte).collect::<EnvelopeResult<Vec<u8>>>()?;
    writer.tag("UNA")?;
    writer.out.extend_from_slice(&bytes[..5]);
    writer.terminate("UNA")
}

impl EnvelopeWriter for Edifact<'_> {
    fn begin_document(&mut self, echoed: &Echoed, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.section.clone_from(&echoed[0]);
        self.finish(writer)
    }

    fn record(&mut self, record: Record<'_>, writer: &mut SegmentWriter) -> EnvelopeResult {
        let tag = record.leading(0);
        match tag {
            "UNB" | "UNT" | "UNZ" | "UNG" | "UNE" => return Ok(()),
            "UNH" => return self.open_message(record, true, writer),
            "UNA" => {
                return Err(Refusal::of_column(
                    "seg_id",
                    tag,
                    "it is no segment",
                    "filter it out, and set `write_una`",
                ));
            }
            _ => {}
        }
        if self.message.as_ref().is_none_or(|message| message.excludes(record.leading(1)))
            || self.leaves_group(record)
        {
            self.open_message(record, false, writer)?;
        }
        self.message.iter_mut().for_each(|message| message.count += 1);
        writer.tag(tag)?;
        record.write_elements(1, record.last_position(), tag, writer)?;
        writer.end(tag)
    }

    fn finish(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.close_message(writer)?;
        self.close_group(writer)?;
        let Some(Interchange { echo, groups, messages, .. }) = self.interchange.take() else { return Ok(()) };
        writer.trailer("UNZ", if groups > 0 { groups } else { messages }, &echo)
    }
}
