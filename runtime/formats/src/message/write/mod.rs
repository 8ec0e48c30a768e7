//! Writes a message file. `rows` finds a table's columns, an envelope writer follows the envelopes and counts, and the
//! `segment_writer` escapes and writes each segment.
//!
//! Envelopes depend on all that came before, so unlike a record format's writer this one is fed in order.

mod edifact;
mod hl7;
mod rows;
mod segment_writer;
mod swift;
mod x12;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::FileId;
use clinker_plan::message::{HeaderFrom, LEVELS, MessageWriting, Standard, Wrapping};
use clinker_plan::{Name, Value};
use clinker_semantics::text::excerpt;

use self::rows::Record;
pub use self::rows::Rows;
use self::segment_writer::SegmentWriter;
use crate::document::header::field_position;
use crate::document::{Charset, Header, Section, Syntax};

/// Writes one message file.
pub struct MessageWriter<'p> {
    envelopes: Box<dyn EnvelopeWriter + 'p>,
    writer: SegmentWriter,
}

/// The sections that a document's headers echo, by level.
pub type Echoed = [Option<Section>; LEVELS];

/// What some records were read under, if their source is of the sink's standard.
#[derive(Default)]
pub struct Provenance {
    pub syntax: Option<Syntax>,
    pub group: Option<Group>,
}

/// A `UNG` or `GS`.
pub struct Group {
    /// The group's file and first row.
    pub id: (FileId, u64),
    pub header: Arc<Header>,
}

/// Why something cannot be written.
#[derive(Debug)]
pub struct Refusal {
    /// What cannot be written, such as "`e02` of `NAD`".
    pub subject: String,
    pub cause: String,
    pub help: String,
}

type EnvelopeResult<T = ()> = Result<T, Box<Refusal>>;

/// The envelopes of one standard.
trait EnvelopeWriter: Send {
    /// Ends the document before, if there was one.
    fn begin_document(&mut self, echoed: &Echoed, writer: &mut SegmentWriter) -> EnvelopeResult;

    fn record(&mut self, record: Record<'_>, writer: &mut SegmentWriter) -> EnvelopeResult;

    fn finish(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult;
}

impl<'p> MessageWriter<'p> {
    pub fn new(format: &'p MessageWriting) -> Self {
        let envelopes: Box<dyn EnvelopeWriter> =
            match &format.wrapping {
                Wrapping::Edifact { interchange, message_type, write_una } => Box::new(
                    edifact::Edifact::new(interchange, message_type.as_deref(), *write_una, format.encoding),
                ),
                Wrapping::X12 { interchange, group, set_type } => {
                    Box::new(x12::X12::new(interchange, group.as_ref(), set_type.as_deref()))
                }
                Wrapping::Hl7 { file, batch } => Box::new(hl7::Hl7::new(file.as_ref(), batch.as_deref())),
                Wrapping::Swift(blocks) => Box::new(swift::Swift::new(blocks)),
            };
        let syntax = Syntax::usual(format.wrapping.standard(), Charset::declared(format.encoding));
        Self { envelopes, writer: SegmentWriter::new(syntax, format.segment_newline) }
    }

    pub fn begin_document(&mut self, echoed: &Echoed) -> EnvelopeResult {
        self.envelopes.begin_document(echoed, &mut self.writer)
    }

    /// The error comes with its row.
    pub fn write(
        &mut self,
        rows: &Rows,
        range: Range<usize>,
        provenance: &Provenance,
    ) -> Result<(), (usize, Box<Refusal>)> {
        range.into_iter().try_for_each(|row| {
            self.envelopes
                .record(rows.record(row, provenance), &mut self.writer)
                .map_err(|refusal| (row, refusal))
        })
    }

    pub fn finish(&mut self) -> EnvelopeResult {
        self.envelopes.finish(&mut self.writer)
    }

    /// What has been written and not yet taken away.
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.writer.out
    }
}

/// A value to write.
#[derive(Clone, Debug, Default)]
struct Field<'a> {
    text: Cow<'a, str>,
    /// If it is unchanged, and its text alone would lose its structure: how it stood in its source.
    as_read: Option<(&'a str, &'a Syntax)>,
}

impl<'a, T: Into<Cow<'a, str>>> From<T> for Field<'a> {
    fn from(text: T) -> Self {
        Self { text: text.into(), as_read: None }
    }
}

impl AsRef<str> for Field<'_> {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl Refusal {
    #[cold]
    fn new(subject: impl Into<String>, cause: impl Into<String>, help: impl Into<String>) -> Box<Self> {
        Box::new(Self { subject: subject.into(), cause: cause.into(), help: help.into() })
    }

    #[cold]
    fn of_column(column: &str, tag: &str, cause: impl Into<String>, help: impl Into<String>) -> Box<Self> {
        Self::new(format!("`{column}` of `{}`", excerpt(tag)), cause, help)
    }
}

/// The elements of a header that is literal, or echoes `section`. `None` if the document lacks the section.
fn header_fields<'a>(
    from: &'a HeaderFrom,
    section: Option<&'a Section>,
    standard: Standard,
) -> EnvelopeResult<Option<Vec<Field<'a>>>> {
    let (name, section) = match (from, section) {
        (HeaderFrom::Literal(texts), _) => return Ok(Some(texts.iter().map(Field::from).collect())),
        (HeaderFrom::Section(name), Some(section)) => (name, section),
        (HeaderFrom::Section(_), None) => return Ok(None),
    };
    let header = own_header(from, Some(section), standard);
    let mut fields = header.map(fields_as_read).unwrap_or_default();
    for (field, value) in
        section.fields.iter().filter(|(field, _)| header.is_none() || section.changed.contains(field))
    {
        if let Some(position) = field_position(standard, field) {
            fields.resize(fields.len().max(position), Field::default());
            fields[position - 1] = section_text(name, field, value)?.into();
        }
    }
    Ok(Some(fields))
}

/// The header that is echoed, if a source of `standard` read it.
fn own_header<'a>(from: &HeaderFrom, section: Option<&'a Section>, standard: Standard) -> Option<&'a Header> {
    let header = section.filter(|_| matches!(from, HeaderFrom::Section(_)))?.header.as_deref();
    header.filter(|header| header.syntax.standard == standard)
}

fn fields_as_read(header: &Header) -> Vec<Field<'_>> {
    let syntax = &header.syntax;
    let elements = syntax.elements(&header.text).skip(1);
    let has_structure = syntax.standard.segment_column().is_some();
    let field = |element| Field {
        text: syntax.decode(element),
        as_read: has_structure.then_some((element.raw, syntax)),
    };
    elements.map(field).collect()
}

fn section_text(section: &Name, field: &Name, value: &Value) -> EnvelopeResult<String> {
    if matches!(value, Value::Array(_) | Value::Map(_)) {
        let subject = format!("the field `{field}` of the section `{section}`");
        return Err(Refusal::new(subject, rows::NOT_SCALAR, "declare it `string`"));
    }
    Ok(value.to_string())
}

/// The elements of `UNB` or `ISA`, which must be there, for the `count`th interchange of a file.
fn interchange_fields<'a>(
    from: &'a HeaderFrom,
    section: Option<&'a Section>,
    standard: Standard,
    count: u64,
) -> EnvelopeResult<Vec<Field<'a>>> {
    let subject = format!("`{}`", standard.headers()[0]);
    match (from, header_fields(from, section, standard)?) {
        (HeaderFrom::Literal(_), _) if count > 1 => Err(Refusal::new(
            subject,
            "a second interchange would repeat the control reference of the literal `interchange`",
            "echo each document's header with `interchange_from_doc`, or join them with a `concat` envelope node",
        )),
        (_, Some(fields)) if fields.iter().any(|field| field.text.contains(['\r', '\n'])) => {
            Err(Refusal::new(
                subject,
                "it holds a line break, and would read as a folded file",
                "remove the line break",
            ))
        }
        (_, Some(fields)) if !fields.is_empty() => Ok(fields),
        (HeaderFrom::Section(name), _) => Err(Refusal::new(
            subject,
            format!("this record's document has no section `{name}` with the fields `e01`, `e02`…"),
            "give the sink a literal `interchange`, or make the section with an envelope node",
        )),
        (HeaderFrom::Literal(_), _) => unreachable!("a literal interchange has elements"),
    }
}

/// An envelope that is open.
struct Open {
    /// The envelope's reference, to compare with a record's.
    reference: String,
    /// The reference as it was written, for the trailer.
    echo: Vec<u8>,
    /// How many of the things that its trailer counts it has had.
    count: u64,
}

impl Open {
    /// Whether a record with this reference belongs elsewhere. An empty one belongs anywhere.
    #[inline]
    fn excludes(&self, reference: &str) -> bool {
        !reference.is_empty() && reference != self.reference
    }
}
