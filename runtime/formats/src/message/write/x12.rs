//! The envelopes of an X12 file: an interchange for each document.

use clinker_columns::batch::FileId;
use clinker_plan::message::{HeaderFrom, Standard};

use super::rows::Record;
use super::segment_writer::SegmentWriter;
use super::{
    Echoed, EnvelopeResult, EnvelopeWriter, Field, Open, Refusal, fields_as_read, header_fields,
    interchange_fields, own_header,
};
use crate::document::{Section, Syntax};

/// Writes the envelopes of an X12 file.
pub struct X12<'p> {
    header: &'p HeaderFrom,
    group_header: Option<&'p HeaderFrom>,
    set_type: Option<&'p str>,
    /// The section that the present document's `ISA` echoes. It is written with the first segment.
    section: Option<Section>,
    /// The same for each `GS`.
    group_section: Option<Section>,
    interchanges: u64,
    interchange: Option<Open>,
    group: Option<Open>,
    /// The source's group that the open one echoes.
    echoed_group: Option<(FileId, u64)>,
    set: Option<Open>,
}

impl<'p> X12<'p> {
    pub fn new(
        header: &'p HeaderFrom,
        group_header: Option<&'p HeaderFrom>,
        set_type: Option<&'p str>,
    ) -> Self {
        let (section, interchange, group, echoed_group, set) = (None, None, None, None, None);
        Self {
            header,
            group_header,
            set_type,
            section,
            group_section: None,
            interchanges: 0,
            interchange,
            group,
            echoed_group,
            set,
        }
    }

    fn open_interchange(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.interchanges += 1;
        let section = self.section.as_ref();
        let mut fields = interchange_fields(self.header, section, Standard::X12, self.interchanges)?;
        let adopted = own_header(self.header, section, Standard::X12).map(|header| header.syntax);
        let charset = writer.syntax().charset;
        writer.adopt(Syntax { charset, ..adopted.unwrap_or(Syntax::usual(Standard::X12, charset)) });
        if fields.len() != 16 || fields[15].text.chars().count() != 1 {
            let cause = "it must have 16 elements, of which the last is one character";
            return Err(Refusal::new("`ISA`", cause, "give the section the fields `e01` to `e16`"));
        }
        let is_new = |position| {
            let name = Standard::X12.position_name(position);
            adopted.is_none() || section.is_some_and(|section| section.changed.contains(&name))
        };
        for (position, width) in
            [(2, 10), (4, 10), (6, 15), (8, 15), (13, 9)].into_iter().filter(|&(at, _)| is_new(at))
        {
            let text = &fields[position - 1].text;
            let padded = if position == 13 { format!("{text:0>width$}") } else { format!("{text:width$}") };
            fields[position - 1] = padded.into();
        }
        let echo = writer.header("ISA", &fields, Some(12))?;
        self.interchange = Some(Open { reference: String::new(), echo, count: 0 });
        Ok(())
    }

    #[inline]
    fn leaves_group(&self, record: Record<'_>) -> bool {
        let own = record.provenance.group.as_ref().map(|group| group.id);
        self.group.as_ref().is_none_or(|group| group.excludes(record.group_ref()))
            || (self.group_header.is_none() && own != self.echoed_group)
    }

    fn open_group(&mut self, record: Record<'_>, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.close_group(writer)?;
        let interchange = self.interchange.as_mut().expect("a group opens in an interchange");
        interchange.count += 1;
        let own = record.provenance.group.as_ref();
        let mut fields = match (self.group_header, own) {
            (Some(from), _) => group_fields(from, self.group_section.as_ref())?,
            (None, Some(own)) => fields_as_read(&own.header),
            (None, None) => {
                let help = "set `group_header` in the sink's `options`";
                return Err(Refusal::new("`GS`", "the record was not read inside an X12 group", help));
            }
        };
        fields.resize(fields.len().max(6), Field::default());
        let is_numbered_here = self
            .group_header
            .is_some_and(|from| matches!(from, HeaderFrom::Literal(_)) || fields[5].text.is_empty());
        match record.group_ref() {
            "" if is_numbered_here => fields[5] = interchange.count.to_string().into(),
            "" => {}
            given => fields[5] = given.into(),
        }
        let echo = writer.header("GS", &fields, Some(5))?;
        self.group = Some(Open { reference: fields[5].text.to_string(), echo, count: 0 });
        self.echoed_group = own.map(|own| own.id);
        Ok(())
    }

    fn open_set(
        &mut self,
        record: Record<'_>,
        is_header: bool,
        writer: &mut SegmentWriter,
    ) -> EnvelopeResult {
        self.close_set(writer)?;
        let group = self.group.as_mut().expect("a set opens in a group");
        group.count += 1;
        let kind =
            Some(record.leading(2)).filter(|kind| !kind.is_empty()).or(self.set_type).ok_or_else(|| {
                let help = "set `set_type` in the sink's `options`";
                Refusal::of_column(
                    "set_type",
                    "ST",
                    "the record that opens the transaction set has none",
                    help,
                )
            })?;
        let reference = match record.leading(1) {
            "" => format!("{:04}", group.count),
            given => given.to_owned(),
        };
        writer.tag("ST")?;
        writer.element(&kind.into(), "ST", 1)?;
        let echo = writer.reference(&reference.as_str().into(), "ST", 2)?;
        if is_header {
            record.write_elements(3, record.last_position(), "ST", writer)?;
        }
        self.set = Some(Open { reference, echo, count: 1 });
        writer.end("ST")
    }

    fn close_set(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.set.take().map_or(Ok(()), |set| writer.trailer("SE", set.count + 1, &set.echo))
    }

    fn close_group(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.close_set(writer)?;
        self.group.take().map_or(Ok(()), |group| writer.trailer("GE", group.count, &group.echo))
    }
}

impl EnvelopeWriter for X12<'_> {
    fn begin_document(&mut self, echoed: &Echoed, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.section.clone_from(&echoed[0]);
        self.group_section.clone_from(&echoed[1]);
        self.finish(writer)
    }

    fn record(&mut self, record: Record<'_>, writer: &mut SegmentWriter) -> EnvelopeResult {
        let tag = record.leading(0);
        if matches!(tag, "ISA" | "IEA" | "GS" | "GE" | "SE") {
            return Ok(());
        }
        if self.interchange.is_none() {
            self.open_interchange(writer)?;
        }
        if self.group.is_none() && matches!(tag, "TA1" | "ISB" | "ISE") && record.leading(1).is_empty() {
            return segment(tag, record, writer);
        }
        if self.leaves_group(record) {
            self.open_group(record, writer)?;
        }
        if tag == "ST" {
            return self.open_set(record, true, writer);
        }
        if self.set.as_ref().is_none_or(|set| set.excludes(record.leading(1))) {
            self.open_set(record, false, writer)?;
        }
        self.set.iter_mut().for_each(|set| set.count += 1);
        segment(tag, record, writer)
    }

    fn finish(&mut self, writer: &mut SegmentWriter) -> EnvelopeResult {
        self.close_group(writer)?;
        self.interchange.take().map_or(Ok(()), |open| writer.trailer("IEA", open.count, &open.echo))
    }
}

/// The elements of a `GS` that the sink's options give.
fn group_fields<'a>(from: &'a HeaderFrom, section: Option<&'a Section>) -> EnvelopeResult<Vec<Field<'a>>> {
    let fields = header_fields(from, section, Standard::X12)?.unwrap_or_default();
    match from {
        HeaderFrom::Section(name) if fields.len() != 8 => Err(Refusal::new(
            "`GS`",
            format!("it has 8 elements, but this record's section `{name}` gives {}", fields.len()),
            "give the section the fields `e01` to `e08`",
        )),
        _ => Ok(fields),
    }
}

#[inline]
fn segment(tag: &str, record: Record<'_>, writer: &mut SegmentWriter) -> EnvelopeResult {
    writer.tag(tag)?;
    let last = record.last_position();
    if !matches!((tag, last), ("BIN", 2) | ("BDS", 3)) {
        record.write_elements(1, last, tag, writer)?;
        return writer.end(tag);
    }
    // Only its length keeps binary data in its place.
    let (syntax, data, stated) = (*writer.syntax(), record.text(last), record.text(last - 1));
    let len = syntax.charset.len_of(data);
    if data.contains([syntax.element, syntax.terminator]) && stated.trim().parse() != Ok(len) {
        let cause =
            format!("it holds a delimiter, and has {len} bytes, but the element before it says otherwise");
        let column = Standard::X12.position_name(last);
        return Err(Refusal::of_column(
            &column,
            tag,
            cause,
            "correct the length, or write the encoding that was read",
        ));
    }
    record.write_elements(1, last - 1, tag, writer)?;
    writer
        .separator()
        .and_then(|()| writer.verbatim(data))
        .map_err(|unwritable| writer.refusal_at(unwritable, tag, last))?;
    writer.terminate(tag)
}
