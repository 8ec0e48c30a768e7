//! What a record format writes around the records of one document.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::Column;
use clinker_plan::sink::{ByteOutput, JsonFormat, Nulls, WriteFormat, XmlFormat};
use clinker_plan::source::LineSeparator;
use clinker_plan::{Map, Value};
use clinker_semantics::charset::Charset;
use clinker_semantics::text;

use crate::writer::transcode::{blame, transcode};
use crate::writer::{Encoded, Fault, NamedColumns, Problem, Writer};
use crate::xml::indent::line;
use crate::xml::write::XmlWriter;

/// Encodes the header and footer of a document.
pub struct DocumentWriter<'p> {
    format: &'p WriteFormat,
    nulls: Nulls,
    charset: Charset,
}

impl<'p> DocumentWriter<'p> {
    pub fn new(output: &'p ByteOutput) -> Self {
        Self {
            format: &output.format,
            nulls: output.nulls,
            charset: Charset::named(output.encoding.as_deref()),
        }
    }

    /// Appends the start of a document. Like a record, it starts with its format's separator.
    pub fn open(&self, header: Option<&Map>, out: &mut Vec<u8>) -> Result<(), Fault> {
        let (before, label, after, body): (&[u8], &[u8], &[u8], &[u8]) = match self.format {
            WriteFormat::Json(JsonFormat::Ndjson) => (b"{", b"\"header\":", b",", b"\"body\":["),
            WriteFormat::Json(_) => (b",\n{", b"\"header\":", b",", b"\"body\":["),
            WriteFormat::Xml(format) => (&xml_tag(b"<Document>", format), b"", b"", b""),
            _ => Default::default(),
        };
        self.markup(before, out);
        if let Some(fields) = header {
            self.markup(label, out);
            self.section("header", fields, out)?;
            self.markup(after, out);
        }
        self.markup(body, out);
        Ok(())
    }

    pub fn records(&self, encoded: &Encoded, rows: Range<usize>, are_first: bool, out: &mut Vec<u8>) {
        if !matches!(self.format, WriteFormat::Json(_)) {
            return out.extend_from_slice(encoded.rows(rows));
        }
        for row in rows.clone() {
            self.markup(if row > rows.start || !are_first { b"," } else { b"" }, out);
            match self.charset {
                Charset::Utf16 { .. } => {
                    self.markup(object(self.charset.decode(encoded.row(row)).as_bytes()), out)
                }
                _ => out.extend_from_slice(object(encoded.row(row))),
            }
        }
    }

    pub fn close(&self, footer: Option<&Map>, out: &mut Vec<u8>) -> Result<(), Fault> {
        let (body, label, after): (&[u8], &[u8], &[u8]) = match self.format {
            WriteFormat::Json(JsonFormat::Ndjson) => (b"]", b",\"footer\":", b"}\n"),
            WriteFormat::Json(_) => (b"]", b",\"footer\":", b"}"),
            WriteFormat::Xml(format) => (b"", b"", &xml_tag(b"</Document>", format)),
            _ => Default::default(),
        };
        self.markup(body, out);
        if let Some(fields) = footer {
            self.markup(label, out);
            self.section("footer", fields, out)?;
        }
        self.markup(after, out);
        Ok(())
    }

    /// Appends `text`, all of whose characters the sink's set has.
    fn markup(&self, text: &[u8], out: &mut Vec<u8>) {
        transcode(text, self.charset, out).expect("every set has ASCII, and what was decoded from it");
    }

    fn section(&self, element: &str, fields: &Map, out: &mut Vec<u8>) -> Result<(), Fault> {
        let columns =
            fields.iter().map(|(name, value)| (name.clone(), Arc::new(Column::constant(value.clone(), 1))));
        let table = NamedColumns { columns: columns.collect(), len: 1 };
        let text = self.section_text(element, fields, &table)?;
        transcode(&text, self.charset, out).map_err(|character| blame(&table, 0, character, self.charset))
    }

    /// A section in UTF-8. `table` has its `fields` as one record.
    fn section_text(&self, element: &str, fields: &Map, table: &NamedColumns) -> Result<Vec<u8>, Fault> {
        let encoded = match self.format {
            WriteFormat::FixedWidth(format) => return run_together(fields, format.separator),
            WriteFormat::Xml(format) => {
                let format = XmlFormat { record_element: element.to_owned(), ..format.clone() };
                XmlWriter { format: &format, nulls: self.nulls, depth: 2 }.encode(table)
            }
            format => crate::writer(format, self.nulls).encode(table),
        };
        let bytes = encoded.map_err(|mut faults| faults.swap_remove(0))?.bytes;
        Ok(if matches!(self.format, WriteFormat::Json(_)) { object(&bytes).to_vec() } else { bytes })
    }
}

/// A tag of the element around a document's records.
fn xml_tag(tag: &[u8], format: &XmlFormat) -> Vec<u8> {
    let mut out = Vec::new();
    line(tag, 1, format.layout.indent.into(), &mut out);
    out
}

/// An encoded JSON record without what sets it apart from its neighbours.
fn object(record: &[u8]) -> &[u8] {
    record.strip_prefix(b",").unwrap_or(record).trim_ascii()
}

fn run_together(fields: &Map, separator: LineSeparator) -> Result<Vec<u8>, Fault> {
    let mut line = Vec::new();
    for (name, value) in fields {
        let refuse = |cause| Err(Fault { row: 0, column: name.clone(), problem: Problem::new(cause, "") });
        match value {
            Value::Date(date) => text::compact_date(&mut line, *date),
            Value::DateTime(moment) => text::compact_date_time(&mut line, *moment),
            Value::String(text) if separator != LineSeparator::None && text.contains(['\r', '\n']) => {
                return refuse("it holds a line end, which would cut the line in two");
            }
            _ if text::scalar(&mut line, value.into(), b' ') => {}
            _ => return refuse("it holds an array or a map"),
        }
    }
    line.extend_from_slice(separator.bytes());
    Ok(line)
}
